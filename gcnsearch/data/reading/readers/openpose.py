"""OpenPose (Cao, Hidalgo, Simon, Wei and Sheikh, TPAMI 2019)."""

import re
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from gcnsearch.data.reading.formats.documents import OptionalFloat, read_document
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.data.reading.tracking.pose_detections import FrameFileReader, PoseDetection
from gcnsearch.utils.option_names import format_option


class _Person(BaseModel):
    person_id: list[int] | int = -1
    pose_keypoints_2d: list[OptionalFloat] = Field(
        validation_alias=AliasChoices("pose_keypoints_2d", "pose_keypoints")
    )
    hand_left_keypoints_2d: list[OptionalFloat] = []
    hand_right_keypoints_2d: list[OptionalFloat] = []
    face_keypoints_2d: list[OptionalFloat] = []
    pose_keypoints_3d: list[OptionalFloat] = []


class _Document(BaseModel):
    people: list[_Person]


class OpenPose(FrameFileReader):
    """OpenPose's `--write_json` directories, with one file per frame."""

    suffixes = (".json",)
    stem_suffix = "_keypoints"
    default_layouts = ("body-25", "openpose-18")

    def matches(self, file: Path, head: bytes) -> bool:
        return b'"pose_keypoints' in head or bool(re.search(rb'"people"\s*:\s*\[\s*\]', head))

    def read_detections(self, file: Path, frame: int, context: ReadContext) -> list[PoseDetection]:
        return [_create_detection(person, frame, context) for person in read_document(file, _Document).people]


def _create_detection(person: _Person, frame: int, context: ReadContext) -> PoseDetection:
    """Return the body of `person`, with the hands and the face only if a candidate layout has that many joints."""
    track_id = None if person.person_id in (-1, [-1], []) else str(person.person_id)
    if person.pose_keypoints_3d and context.options.sorted_channels not in ("xy", "xys"):
        return PoseDetection(frame, person.pose_keypoints_3d, "xyzs", track_id)
    body = person.pose_keypoints_2d
    with_hands = body + person.hand_left_keypoints_2d + person.hand_right_keypoints_2d
    with_face = with_hands + person.face_keypoints_2d
    expected_lengths = [3 * len(layout) for layout in context.candidate_layouts]
    for values in (with_hands, with_face):
        if len(values) in expected_lengths:
            return PoseDetection(frame, values, "xys", track_id)
    if len(body) < len(with_face) and not expected_lengths:
        context.add_note(
            f"Hands and faces are ignored, unless {format_option('layout')} lists the joints of the body, "
            "left hand, right hand and face."
        )
    return PoseDetection(frame, body, "xys", track_id)
