"""Shared code for reading pose estimator output, which lists detections, often in one file per frame."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import NO_PERSON_REASON, Channels, Skeleton, Skipped
from gcnsearch.data.layout import Layout
from gcnsearch.data.reading.filewise import FileReader, Recording, group_frame_files, split_frame_name
from gcnsearch.data.reading.formats.documents import convert_nested_lists
from gcnsearch.data.reading.identify import find_populated_channels, layout_for
from gcnsearch.data.reading.reader import ClipStream, ReadContext, map_clips
from gcnsearch.data.reading.skipped_files import skip_failures, try_parse
from gcnsearch.data.reading.source import Source, is_blank, read_head
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.data.reading.tracking.tracker import NO_ID
from gcnsearch.utils.errors import InputError

_MAX_SAMPLED_FILES = 3  # to decide whether files hold whole recordings


class PoseDetection(NamedTuple):
    """One person in one frame."""

    frame: float
    values: Sequence[Any] | NDArray[np.floating]  # (V × C,), joint-major
    channels: Channels
    track_id: Hashable | None = None  # from the estimator's tracker
    layout: Layout | None = None  # if the file states it


def assemble_clips(
    name: str,
    detections: Sequence[PoseDetection],
    context: ReadContext,
    *default_layouts: str,
    frames_are_seconds: bool = False,
) -> ClipStream:
    """Track the people in `detections`, and return the clips of the recording.

    Args:
        name: The name of the recording.
        detections: Its detections, in any order.
        context: The context of this read.
        *default_layouts: The names of the layouts that the estimator is known to write.
        frames_are_seconds: Whether `PoseDetection.frame` is a time in seconds instead of a frame number.
    """
    detections = [detection for detection in detections if len(detection.values)]
    if not detections:
        return [Skipped(name, NO_PERSON_REASON)]
    frames, values, all_channels, track_ids, layouts = zip(*detections, strict=True)
    rows = convert_nested_lists(values, "the keypoints", ndim=2)
    declared_channels = all_channels[0]
    if rows.shape[1] % len(declared_channels) or len(set(all_channels)) > 1:
        problem = f"a pose has {rows.shape[1]} values, expected {len(declared_channels)} per joint"
        raise InputError(problem, "Check that the file is unmodified pose estimator output.")
    poses = rows.reshape(len(rows), -1, len(declared_channels))
    if not np.nan_to_num(poses[..., :2]).any():
        return [Skipped(name, NO_PERSON_REASON)]

    channels = find_populated_channels(poses, declared_channels)
    layout = layouts[0] or layout_for(poses.shape[1], context, *default_layouts)
    index_by_id = {
        track_id: index
        for index, track_id in enumerate(dict.fromkeys(track_ids))
        if track_id not in (None, NO_ID)
    }
    timestamps = np.array(frames, np.float64)
    recording_detections = Detections(
        Skeleton(layout, channels),
        poses[..., [declared_channels.index(channel) for channel in channels]],
        frames=None if frames_are_seconds else timestamps,
        times=timestamps if frames_are_seconds else None,
        ids=np.array([index_by_id.get(track_id, NO_ID) for track_id in track_ids]),
        time_unit=1,
    )
    clips = recording_detections.to_clips(name, context)
    return clips if "z" in channels else map_clips(clips, lambda clip: replace(clip, coordinates="image"))


class FrameFileReader(FileReader):
    """A reader for one file per frame, named `<video>_<frame>`. A subclass implements `read_detections`.

    Attributes:
        default_layouts: The names of the layouts that the estimator is known to write.
        stem_suffix: The text that follows the frame number in a file's stem.
    """

    default_layouts: tuple[str, ...] = ()
    stem_suffix = ""

    @abstractmethod
    def read_detections(self, file: Path, frame: int, context: ReadContext) -> list[PoseDetection]:
        """Return the detections in `file`, which holds frame number `frame` unless it `holds_recording`."""

    def holds_recording(self, file: Path, head: bytes) -> bool:
        """Return whether `file`, which starts with `head`, holds a whole recording instead of one frame."""
        return False

    def find_recordings(self, source: Source) -> list[Recording]:
        recordings = []
        for video in group_frame_files(source.list_files(*self.suffixes), source, self.stem_suffix):
            if len(video.files) > 1 and self._any_holds_recording(video.files):
                recordings += [
                    Recording(video.get_relative_name(file), [file], video.directory) for file in video.files
                ]
            else:
                recordings.append(video)
        return recordings

    def _any_holds_recording(self, files: Sequence[Path]) -> bool:
        non_blank_files = (file for file in files if not is_blank(file))
        for file in islice(non_blank_files, _MAX_SAMPLED_FILES):
            with suppress(InputError, OSError):  # parsing reports an invalid file later
                if self.holds_recording(file, read_head(file)):
                    return True
        return False

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        if len(recording.files) == 1 and self._any_holds_recording(recording.files):
            detections = self.read_detections(recording.file, 0, context)
            return self.create_file_clips(recording, recording.file, detections, context)
        return self.parse_frames(recording, self.read_detections, context)

    def parse_frames(
        self,
        recording: Recording,
        read_frame: Callable[[Path, int, ReadContext], list[PoseDetection]],
        context: ReadContext,
    ) -> ClipStream:
        """Call `read_frame` on each file of `recording`, and yield the skipped files and then the clips."""
        results = (
            try_parse(partial(read_frame, file, self.parse_frame_number(file), context), file)
            for file in recording.files
        )
        items = list(skip_failures(results, len(recording.files), lenient=context.options.predicting))
        yield from (item for item in items if isinstance(item, Skipped))
        detections = [item for item in items if isinstance(item, PoseDetection)]
        yield from self.create_clips(recording, detections, context)

    def create_clips(
        self, recording: Recording, detections: list[PoseDetection], context: ReadContext
    ) -> ClipStream:
        """Return the clips for the detections from all files of `recording`."""
        return assemble_clips(recording.name, detections, context, *self.default_layouts)

    def create_file_clips(
        self, recording: Recording, file: Path, detections: list[PoseDetection], context: ReadContext
    ) -> ClipStream:
        """Return the clips for the detections from one `file` that holds a whole recording."""
        clips = assemble_clips(recording.get_relative_name(file), detections, context, *self.default_layouts)
        return map_clips(clips, lambda clip: replace(clip, file=file))

    def parse_frame_number(self, file: Path) -> int:
        return split_frame_name(file, self.stem_suffix)[1]
