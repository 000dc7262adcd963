"""Kinetics-skeleton (Yan, Xiong and Lin, AAAI 2018)."""

from pathlib import Path

from pydantic import BaseModel

from gcnsearch.data.reading.annotations.metadata import ClipMetadata
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats.documents import OptionalFloat, Timestamp, read_document
from gcnsearch.data.reading.formats.values import to_text
from gcnsearch.data.reading.reader import ClipStream, ReadContext, map_clips
from gcnsearch.data.reading.source import Source
from gcnsearch.data.reading.tracking.pose_detections import PoseDetection, assemble_clips
from gcnsearch.utils.errors import InputError


class _Person(BaseModel):
    pose: list[OptionalFloat]
    score: list[OptionalFloat]

    def interleave_scores(self) -> list[OptionalFloat]:
        """Return x, y and score for each joint in turn."""
        if len(self.pose) != 2 * len(self.score):
            problem = f"a person has {len(self.pose)} values in `pose` and {len(self.score)} in `score`"
            raise InputError(problem, "Each joint needs an x, a y and a score.")
        return [
            value
            for joint in zip(self.pose[::2], self.pose[1::2], self.score, strict=True)
            for value in joint
        ]


class _Frame(BaseModel):
    frame_index: Timestamp
    skeleton: list[_Person]


class _Document(BaseModel):
    data: list[_Frame]
    label: str | int | None = None
    label_index: str | int | None = None


class Kinetics(FileReader):
    """Kinetics-skeleton: one JSON file per clip, in directories such as `kinetics_train` and `kinetics_val`."""

    suffixes = (".json",)

    def matches(self, file: Path, head: bytes) -> bool:
        return b'"frame_index"' in head and b'"skeleton"' in head

    def find_recordings(self, source: Source) -> list[Recording]:
        # The label files duplicate the labels in the clip files.
        return [
            recording
            for recording in super().find_recordings(source)
            if not recording.file.name.endswith("_label.json")
        ]

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        document = read_document(recording.file, _Document)
        detections = [
            PoseDetection(frame.frame_index, person.interleave_scores(), "xys")
            for frame in document.data
            for person in frame.skeleton
        ]
        metadata = ClipMetadata(to_text(document.label, "label") or to_text(document.label_index, "label"))
        clips = assemble_clips(recording.name, detections, context, "openpose-18")
        return map_clips(clips, metadata.apply_to)
