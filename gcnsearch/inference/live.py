"""Segmenting a stream of poses into actions, one frame at a time and in constant memory."""

import logging
from collections import deque
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsearch.data.activity import ActivityProfile, compute_bone_length, compute_movement
from gcnsearch.data.clip import Clip, mark_missing
from gcnsearch.inference.prediction import read_input_clips
from gcnsearch.inference.voting import split_into_actions
from gcnsearch.models.predictor import Predictor, load_predictor
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option

log = logging.getLogger(__name__)

_MAX_FRAME_DISPLACEMENT = 1.5  # of the median joint between consecutive frames, in bone lengths

Pose = NDArray[np.float32]  # (V, coordinates + score), NaN where missing


@dataclass(frozen=True)
class Segment:
    """One action of one person.

    Attributes:
        person: The person's track id or index.
        start: The first frame.
        end: The frame after the last.
        label: The most probable class.
        probability: The probability of `label`.
        file: The file that contains the recording. None for a live stream.
        clip: The name of the recording. None for a live stream.
        start_time: The time of the first frame in seconds, if the recording has times or `fps` was given.
        end_time: The time of the last frame, likewise.
    """

    person: str
    start: int
    end: int
    label: str
    probability: float
    file: str | None = None
    clip: str | None = None
    start_time: float | None = None
    end_time: float | None = None


class LiveLabeller:
    """Takes one frame at a time, and returns each action when it ends. Idle periods get no label.

    A period of movement that is no longer than a training clip is classified as one action. A longer one is
    split by the votes of sliding windows.

    Args:
        model: A model file, a training directory, or a loaded model or other `Predictor`.
        device: The device onto which a path is loaded. By default CUDA if it is available.

    Raises:
        InputError: If the model cannot be loaded, or was converted and so has no recorded clip lengths.
    """

    def __init__(self, model: Predictor | StrPath, *, device: str | None = None) -> None:
        self._predictor = load_predictor(model, device)
        profile = self._predictor.provenance.activity_profile
        if profile is None:
            raise InputError(
                "segmentation needs the lengths of the training clips, which a converted model does not record",
                f"Fine-tune it with `retrain` and {format_option('init')}.",
            )
        self._profile = profile
        self._frame_count = 0
        self._segmenters: dict[str, _PersonSegmenter] = {}

    def push(self, poses: ArrayLike | dict[Any, ArrayLike]) -> list[Segment]:
        """Process the next frame.

        Args:
            poses: (V, C) for one person, (M, V, C) for people whose indices are the same in every frame, or
                a dictionary from track id to (V, C).

        Returns:
            The actions that are complete as of this frame.

        Raises:
            InputError: If the shape of a pose does not match the model.
        """
        if not isinstance(poses, dict):
            array = np.asarray(poses)
            poses = dict(enumerate([array] if array.ndim == 2 else array))
        pose_by_person = {str(person): self._normalize_pose(pose) for person, pose in poses.items()}
        for person, pose in pose_by_person.items():
            if person not in self._segmenters and np.isfinite(pose).any():
                self._segmenters[person] = _PersonSegmenter(
                    self._predictor, self._profile, person, self._frame_count
                )
        self._frame_count += 1
        segments = []
        for person, segmenter in list(self._segmenters.items()):
            segments += segmenter.push(pose_by_person.get(person))
            if segmenter.is_expired:
                del self._segmenters[person]
        return segments

    def ongoing(self) -> list[Segment]:
        """Return each person's action in progress, with its provisional label."""
        return [
            segment
            for segmenter in self._segmenters.values()
            for segment in segmenter.compute_segments()[-1:]
        ]

    def finish(self) -> list[Segment]:
        """End the stream, and return the actions that `push` has not yet returned."""
        segmenters = self._segmenters.values()
        self._segmenters = {}
        return [segment for segmenter in segmenters for segment in segmenter.flush()]

    def _normalize_pose(self, pose: ArrayLike) -> Pose:
        """Validate the shape of `pose`, add a score of 1 if it has none, and set missing joints to NaN."""
        signature = self._predictor.signature
        joint_count = len(signature.layout)
        dimensions = signature.skeleton.dimensions
        pose = np.asarray(pose, np.float32)
        if pose.shape not in ((joint_count, dimensions), (joint_count, dimensions + 1)):
            raise InputError(
                f"a pose must have shape ({joint_count}, {dimensions} or {dimensions + 1}), got {pose.shape}",
                f"The model takes {signature.skeleton}.",
            )
        pose = np.pad(pose, ((0, 0), (0, dimensions + 1 - pose.shape[1])), constant_values=1)
        is_missing = pose[:, -1:] <= 0
        if signature.origin is None:  # in centred data, a joint at zero is a real position
            is_missing |= (pose[:, :-1] == 0).all(1, keepdims=True)
        return mark_missing(np.where(is_missing, np.nan, pose), dimensions)


class _PersonSegmenter:
    """Segments one person's poses. Frame indices are those of the stream, and ends are exclusive."""

    def __init__(self, predictor: Predictor, profile: ActivityProfile, person: str, first_frame: int) -> None:
        self._predictor = predictor
        self._profile = profile
        self._person = person
        self._buffer: deque[Pose] = deque(maxlen=6 * profile.long_clip_frames + 4 * profile.window_frames)
        self._buffer_end = first_frame
        self._visible_end = first_frame  # the end of the last frame in which the person was detected
        self._min_start = first_frame  # earlier frames belong to segments that are already decided
        self._movement_start: int | None = None  # of the current period of movement; None while idle
        self._movement_end = first_frame  # of the last window with movement
        self._partial_segment: Segment | None = None  # the part before `_min_start` of a very long action

    @property
    def is_expired(self) -> bool:
        """Whether the person has been undetected for over half the length of a median training clip."""
        return self._buffer_end - self._visible_end > self._profile.median_clip_frames // 2 + 1

    def push(self, pose: Pose | None) -> list[Segment]:
        """Append the next frame's pose, None if the person is absent, and return the completed segments."""
        segments = []
        if pose is None:
            pose = np.full_like(self._buffer[-1], np.nan)
        elif np.isfinite(pose).any():
            if self._is_discontinuous(pose):
                segments = self.flush()
            self._visible_end = self._buffer_end + 1
        self._buffer.append(pose)
        self._buffer_end += 1
        self._update_movement()

        if self.is_expired or self._has_movement_ended():
            return segments + self.flush()
        max_movement_length = 5 * self._profile.long_clip_frames  # the buffer contains little more
        if self._movement_start is not None and self._buffer_end - self._movement_start > max_movement_length:
            return segments + self._flush_decided_segments()
        return segments

    def flush(self) -> list[Segment]:
        """End the current period of movement, and return its segments."""
        segments = self.compute_segments()
        if segments and self._buffer_end - self._movement_end > self._profile.trailing_idle_frames:
            self._min_start = segments[-1].end
        else:
            self._min_start = self._buffer_end
        self._movement_start = None
        self._partial_segment = None
        return segments

    def compute_segments(self) -> list[Segment]:
        """Classify the current period of movement, with the idle margins that the training clips have."""
        if self._movement_start is None:
            return []
        profile = self._profile
        partial_segment = self._partial_segment
        is_too_short = (
            self._movement_end - self._movement_start < profile.window_frames + profile.short_clip_frames / 8
        )
        if is_too_short and partial_segment is None:
            return []
        buffer_start = self._buffer_end - len(self._buffer)
        start = max(self._movement_start - profile.leading_idle_frames, self._min_start, buffer_start)
        end = max(start + 1, min(self._movement_end + profile.trailing_idle_frames, self._visible_end))
        segments = [
            Segment(
                person=self._person,
                start=start + span.start,
                end=start + span.end,
                label=self._predictor.classes[span.probabilities.argmax()],
                probability=float(span.probabilities.max()),
            )
            for span in split_into_actions(self._predictor, profile, self._get_poses(start, end)[:, None])
        ]
        if partial_segment is None:
            return segments
        if partial_segment.label == segments[0].label:
            return [replace(segments[0], start=partial_segment.start), *segments[1:]]
        return [partial_segment, *segments]

    def _is_discontinuous(self, pose: Pose) -> bool:
        """Return whether `pose` is implausibly far from the last one, as after a track switch or a cut."""
        if not self._buffer:
            return False
        displacements = np.linalg.norm(pose[:, :-1] - self._buffer[-1][:, :-1], axis=1)
        displacements = displacements[np.isfinite(displacements)]
        if not len(displacements):
            return False
        bone_length = compute_bone_length(pose[None, :, :-1], self._predictor.signature.layout)
        return bool(np.median(displacements) > _MAX_FRAME_DISPLACEMENT * bone_length)

    def _update_movement(self) -> None:
        """Start or extend the period of movement if the latest window exceeds the idle threshold."""
        window = self._profile.window_frames
        window_start = self._buffer_end - window
        if window_start < self._min_start:
            return
        coordinates = self._get_poses(window_start, self._buffer_end)[..., :-1]
        if (
            compute_movement(coordinates, window, self._predictor.signature.layout)[0]
            > self._profile.idle_threshold
        ):
            if self._movement_start is None:
                self._movement_start = window_start
            self._movement_end = self._buffer_end

    def _has_movement_ended(self) -> bool:
        profile = self._profile
        # An action may pause where its movement reverses.
        max_pause = max(profile.trailing_idle_frames, profile.window_frames, profile.median_clip_frames // 3)
        return self._movement_start is not None and self._buffer_end - self._movement_end > max_pause

    def _flush_decided_segments(self) -> list[Segment]:
        """Return the segments whose ends are final, and release their frames, while the movement continues."""
        segments = self.compute_segments()
        # A boundary is final once every window that covers it has voted.
        max_final_end = self._buffer_end - self._profile.median_clip_frames
        decided_segments = [segment for segment in segments[:-1] if segment.end <= max_final_end]
        current_segment = segments[len(decided_segments)]
        new_start = max(current_segment.start, self._buffer_end - 2 * self._profile.long_clip_frames)
        if new_start > current_segment.start:
            self._partial_segment = replace(current_segment, end=new_start)
        else:
            self._partial_segment = None
        self._movement_start = new_start
        self._min_start = new_start
        return decided_segments

    def _get_poses(self, start: int, end: int) -> NDArray[np.float32]:
        """Return the buffered poses (end - start, V, C)."""
        newest_first = islice(reversed(self._buffer), self._buffer_end - end, self._buffer_end - start)
        return np.stack(list(newest_first)[::-1])


def find_segments(
    model: Predictor | StrPath, *files: StrPath, device: str | None = None, **options: Any
) -> list[Segment]:
    """Find the actions of each tracked person in long recordings.

    Args:
        model: A model file, a training directory, or a loaded model or other `Predictor`.
        *files: Files or directories in any format that `import_dataset` reads.
        device: The device onto which a path is loaded. By default CUDA if it is available.
        **options: Reading options of `import_dataset`. With `fps`, the segments of a recording without
            timestamps get times in seconds.

    Returns:
        The segments of each recording in turn, with frames numbered as in its file.

    Raises:
        InputError: If the model cannot be loaded or was converted, a path does not exist, or no file can be
            read.
    """
    predictor = load_predictor(model, device)
    read_options = {"each_person": True, "uncut": True, **options}
    segments = []
    for file, clip in read_input_clips(predictor, files, read_options):
        if not isinstance(clip, Clip):
            log.warning("Skipped %s: %s", clip.file, clip.reason)
            continue
        labeller = LiveLabeller(predictor)
        clip_segments = [segment for poses in clip.keypoints for segment in labeller.push(poses)]
        clip_segments += labeller.finish()
        segments += [_locate_segment(segment, file, clip, options.get("fps")) for segment in clip_segments]
    return segments


def _locate_segment(segment: Segment, file: str, clip: Clip, fps: float | None) -> Segment:
    """Return `segment` with the source's file, person, frame numbers and times."""
    frame_numbers = np.arange(len(clip.keypoints)) if clip.frame_numbers is None else clip.frame_numbers
    times = frame_numbers / fps if clip.times is None and fps else clip.times
    last_index = segment.end - 1
    return replace(
        segment,
        file=file,
        clip=clip.name,
        person=clip.person or segment.person,
        start=round(frame_numbers[segment.start]),
        end=round(frame_numbers[last_index]) + 1,
        start_time=None if times is None else float(times[segment.start]),
        end_time=None if times is None else float(times[last_index]),
    )
