"""MMPose's JSON, from its inferencer and from its demo scripts."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue

from gcnsearch.data.clip import Channels
from gcnsearch.data.layout import Layout, load_layout
from gcnsearch.data.reading.formats.documents import (
    OptionalFloat,
    Timestamp,
    convert_nested_lists,
    read_document,
)
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.data.reading.tracking.pose_detections import FrameFileReader, PoseDetection
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_MIN_SCORE = 0.3  # MMPose's own threshold for drawing a joint
# The built-in layouts within Halpe's 26 and 136 joints and COCO-WholeBody's 133.
_JOINT_SUBSETS = {
    26: {"coco-17": slice(17)},
    133: {"coco-17": slice(17), "hands-42": slice(91, 133)},
    136: {"halpe-26": slice(26), "coco-17": slice(17), "hands-42": slice(94, 136)},
}


class _Instance(BaseModel):
    keypoints: list[list[OptionalFloat]]
    keypoint_scores: list[OptionalFloat]
    bbox: JsonValue = None
    bbox_score: JsonValue = None
    track_id: int | None = None

    @property
    def mean_score(self) -> float:
        return sum(score or 0 for score in self.keypoint_scores) / max(1, len(self.keypoint_scores))

    @property
    def is_whole_image(self) -> bool:
        """Whether the box is the whole image, which a top-down model falls back to without a detection."""
        box = self.bbox[0] if isinstance(self.bbox, list) and self.bbox else None
        return self.bbox_score == 1 and isinstance(box, list) and box[:2] == [0, 0]


_NumberedInstance = tuple[float, _Instance]  # with its frame number


class _Frame(BaseModel):
    frame_id: Timestamp
    instances: list[_Instance]


class _Metadata(BaseModel):
    dataset_name: str = "mmpose"
    keypoint_id2name: dict[int, str] = {}
    skeleton_links: list[tuple[int, int]] = []


class _DemoDocument(BaseModel):
    meta_info: _Metadata = _Metadata()
    instance_info: list[_Frame] | list[_Instance]


class MMPose(FrameFileReader):
    """MMPose predictions as JSON: one file per video or image, from the inferencer or a demo script."""

    suffixes = (".json",)
    default_layouts = ("coco-17", "halpe-26")

    def matches(self, file: Path, head: bytes) -> bool:
        return b'"keypoint_scores"' in head or b'"instance_info"' in head or self.holds_recording(file, head)

    def holds_recording(self, file: Path, head: bytes) -> bool:
        return b'"frame_id"' in head and b'"instances"' in head

    def read_detections(self, file: Path, frame: int, context: ReadContext) -> list[PoseDetection]:
        document = read_document(file, list[_Frame] | list[_Instance] | _DemoDocument)
        is_demo = isinstance(document, _DemoDocument)
        instances: list[_NumberedInstance] = []
        for item in document.instance_info if is_demo else document:
            if isinstance(item, _Frame):
                instances += [(item.frame_id, instance) for instance in item.instances]
            else:
                instances.append((frame, item))
        instances = _remove_whole_image_instances(instances, context)
        if not instances:
            return []
        poses = _stack_poses([instance for _, instance in instances])
        _, joint_count, channel_count = poses.shape
        metadata = document.meta_info if is_demo else _Metadata()
        layout, joint_slice = _select_layout(joint_count, channel_count - 1, metadata, context)
        channels: Channels = "xys" if channel_count == 3 else "xyzs"
        return [
            PoseDetection(frame_number, pose.ravel(), channels, instance.track_id, layout)
            for (frame_number, instance), pose in zip(instances, poses[:, joint_slice], strict=True)
        ]


def _remove_whole_image_instances(
    instances: list[_NumberedInstance], context: ReadContext
) -> list[_NumberedInstance]:
    """Drop the poses that were estimated without a detector box, or only the low-scoring ones if all were."""
    detected = [(frame, instance) for frame, instance in instances if not instance.is_whole_image]
    if not detected:
        # Either the model ran without a detector, or nobody was present and the scores are low.
        return [(frame, instance) for frame, instance in instances if instance.mean_score >= _MIN_SCORE]
    if len(detected) < len(instances):
        context.add_note("Poses that MMPose estimated on frames without a detection are ignored.")
    return detected


def _stack_poses(instances: list[_Instance]) -> NDArray[np.float64]:
    """Return the coordinates and the score of each joint, as (N, V, 3) or (N, V, 4)."""
    coordinates = convert_nested_lists([instance.keypoints for instance in instances], "`keypoints`", ndim=3)
    score_lists = [instance.keypoint_scores for instance in instances]
    scores = convert_nested_lists(score_lists, "`keypoint_scores`", ndim=2)
    if coordinates.shape[:2] != scores.shape or coordinates.shape[2] not in (2, 3):
        problem = f"`keypoints` has the shape {coordinates.shape[1:]}, with {scores.shape[1]} scores"
        raise InputError(problem, "Each joint needs 2 or 3 coordinates and a score.")
    return np.concatenate([coordinates, scores[..., None]], -1)


def _select_layout(
    joint_count: int, dimensions: int, metadata: _Metadata, context: ReadContext
) -> tuple[Layout | None, slice]:
    """Return the layout, or None to infer it from the joint count, and the slice of the joints that it uses."""
    subsets = _JOINT_SUBSETS.get(joint_count, {})
    for layout in context.candidate_layouts:
        if layout.name in subsets and layout == load_layout(layout.name):
            return layout, subsets[layout.name]
    names = [name for _, name in sorted(metadata.keypoint_id2name.items())]
    has_default_layout = joint_count in (17, 26) and (names[0] == "nose" if names else dimensions == 2)
    if has_default_layout or context.layout or context.sidecar_layout:
        return None, slice(None)
    if len(names) == joint_count and metadata.skeleton_links:
        edges = [list(link) for link in metadata.skeleton_links]
        layout_data = {"name": metadata.dataset_name, "joints": names, "edges": edges}
        return Layout.from_data(layout_data, "`meta_info`"), slice(None)
    if subsets and joint_count not in map(len, context.candidate_layouts):
        choices = " or ".join(format_option("layout", name) for name in subsets)
        hint = f"Choose {choices}, or a layout file that lists all of them."
        raise InputError(f"has {joint_count} whole-body joints", hint)
    if joint_count == 17 and all(layout == load_layout("coco-17") for layout in context.candidate_layouts):
        raise InputError(
            "has 17 joints in 3D, which MMPose writes in Human3.6M order, not in coco-17 order",
            f"Set {format_option('layout')} to a YAML file that lists their `joints` and `edges`.",
        )
    return None, slice(None)
