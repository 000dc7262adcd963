"""MediaPipe's pose and hand landmarks as JSON. MediaPipe defines no file format, so this reads common dumps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, BaseModel, Field

from gcnsearch.data.clip import NO_PERSON_REASON, Coordinates, Skeleton, Skipped
from gcnsearch.data.layout import Layout
from gcnsearch.data.reading import holistic
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats.documents import OptionalFloat, Timestamp, read_document, validate_value
from gcnsearch.data.reading.holistic import HAND_JOINTS, Part
from gcnsearch.data.reading.identify import find_populated_channels, map_joints_to_layout
from gcnsearch.data.reading.names import FRAME_COLUMNS, TIME_COLUMNS, normalize_name
from gcnsearch.data.reading.reader import ClipStream, ReadContext, map_clips
from gcnsearch.data.reading.source import read_head
from gcnsearch.data.reading.time_units import parse_time_unit
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_SIGNATURE = re.compile(rb'"x"\s*:\s*"?[-\d]|[lL]andmarks"|"keypoints"\s*:\s*\[\s*\]')
_HOLISTIC_JOINT_COUNT = 75
_HANDS: tuple[Part, Part] = ("left_hand", "right_hand")
_UNKNOWN_HAND = "hand"  # the part of a hand whose side is not known yet

# Key names are normalized and separated by spaces. Of several that an object has, the first is read.
_FRAME_LIST_KEYS = (
    "frames data poselandmarks pose landmarks landmark keypoints joints points "
    "poseworldlandmarks worldlandmarks"
)
_HANDEDNESS_KEYS = "handedness handednesses multihandedness"
_SIDE_KEYS = f"{_HANDEDNESS_KEYS} hand side label type categoryname displayname classification"
# The keys that hold points, with the part and the coordinate system that they imply.
_POINT_KEYS: list[tuple[str | None, Coordinates | None, str]] = [
    (None, "image", "poselandmarks"),
    (None, None, "pose landmarks landmark keypoints joints points"),
    (None, "world", "poseworldlandmarks worldlandmarks"),
    (_UNKNOWN_HAND, "image", "multihandlandmarks handlandmarks"),
    (_UNKNOWN_HAND, None, "hands"),
    (_UNKNOWN_HAND, "world", "multihandworldlandmarks handworldlandmarks"),
    ("left_hand", "image", "lefthandlandmarks"),
    ("left_hand", None, "lefthand left"),
    ("left_hand", "world", "lefthandworldlandmarks"),
    ("right_hand", "image", "righthandlandmarks"),
    ("right_hand", None, "righthand right"),
    ("right_hand", "world", "righthandworldlandmarks"),
]


class _Point(BaseModel):
    id: int | str | None = Field(None, validation_alias=AliasChoices("name", "id", "index", "landmark_id"))
    x: OptionalFloat
    y: OptionalFloat
    z: OptionalFloat = None
    visibility: OptionalFloat = Field(
        None, validation_alias=AliasChoices("visibility", "score", "confidence", "v")
    )


class _Pose(NamedTuple):
    """A body or a hand. Its points are validated only if it is selected."""

    frame_index: int
    points: list[Any]
    part: str | None = None  # a hand, or None for a body or for points that the file does not describe
    coordinates: Coordinates | None = None


class MediaPipe(FileReader):
    """MediaPipe pose, hand or Holistic landmarks as JSON: a list of frames, each with points that have x and y."""

    suffixes = (".json",)
    is_generic = True

    def matches(self, file: Path, head: bytes) -> bool:
        return bool(_SIGNATURE.search(head))

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        frames = self._read_frames(recording.file)
        poses = [pose for index, frame in enumerate(frames) for pose in _find_poses(frame, _Pose(index, []))]
        poses = _select_coordinates(_select_parts(poses, context), context)
        if not poses:
            return [Skipped(recording.name, NO_PERSON_REASON)]
        has_merged_layout = any(
            len(layout) in (2 * HAND_JOINTS, _HOLISTIC_JOINT_COUNT) for layout in context.candidate_layouts
        )
        merges_parts = has_merged_layout and any(pose.part for pose in poses)
        if merges_parts:
            layout, values, frame_indices = _merge_parts(poses, context)
        else:
            layout, values, frame_indices = _stack_poses(poses, context)

        skeleton = Skeleton(layout, find_populated_channels(values, "xyzs"))
        frame_numbers, times, time_unit = _read_timestamps(frames, frame_indices)
        values = values[..., ["xyzs".index(channel) for channel in skeleton.channels]]
        holistic.clear_unset_scores(values, skeleton)
        detections = Detections(skeleton, values, frame_numbers, times, time_unit=time_unit)
        if not merges_parts:
            detections = _assign_hand_ids(detections, poses, context)
        coordinates = next((pose.coordinates for pose in poses if pose.coordinates), None)
        clips = detections.to_clips(recording.name, context)
        return map_clips(clips, lambda clip: replace(clip, coordinates=coordinates))

    def _read_frames(self, file: Path) -> list[Any]:
        document = read_document(file, Any)
        frames = _get_field(document, _FRAME_LIST_KEYS) if isinstance(document, dict) else document
        has_only_empty_frames = isinstance(frames, list) and not any(frames)
        if not (has_only_empty_frames or self.matches(file, read_head(file))):
            hint = "`gcnsearch plugins list` describes the format of each reader."
            raise InputError("has no keypoints in a JSON format that any reader recognises", hint)
        if not isinstance(frames, list):
            raise InputError(
                "is not a list of frames", "Write a list, or an object with the list as `frames`."
            )
        return frames


def _find_key(node: Any, names: str) -> str | None:
    """Return the original spelling of the first of `names` that is a key of `node`."""
    key_by_name = {normalize_name(key): key for key in node} if isinstance(node, dict) else {}
    return next((key_by_name[name] for name in names.split() if name in key_by_name), None)


def _get_field(node: Any, names: str) -> Any:
    key = _find_key(node, names)
    return None if key is None else node[key]


def _read_timestamps(
    frames: list[Any], frame_indices: Sequence[int]
) -> tuple[NDArray[np.float64] | None, NDArray[np.float64] | None, float | None]:
    """Return the numbers and the times of the frames at `frame_indices`, and the time unit if the key states it."""

    def read_column(names: str) -> NDArray[np.float64] | None:
        values = [_get_field(frames[index], names) for index in frame_indices]
        return None if None in values else np.array(validate_value(values, list[Timestamp], "frame"))

    frame_numbers = read_column(FRAME_COLUMNS)
    try:
        times = read_column(TIME_COLUMNS)
    except InputError:  # non-numeric times, such as dates, are ignored if the frames are numbered
        if frame_numbers is None:
            raise
        times = None
    if frame_numbers is None and times is None:
        frame_numbers = np.array(frame_indices, np.float64)
    return frame_numbers, times, parse_time_unit(_find_key(frames[frame_indices[0]], TIME_COLUMNS) or "")


def _find_poses(node: Any, parent: _Pose) -> Iterator[_Pose]:
    """Yield the bodies and hands at any depth of `node`. They inherit frame, part and coordinates from `parent`."""
    if isinstance(node, dict):
        yield from _find_object_poses(node, parent)
    elif isinstance(node, list) and node and _is_point(node[0]):
        yield parent._replace(points=node)
    elif isinstance(node, list):
        for item in node:
            yield from _find_poses(item, parent)
    elif node is not None:
        raise InputError(
            f"frame {parent.frame_index}: a point is not an object",
            'Write each point as {"x": ..., "y": ..., "z": ...}.',
        )


def _find_object_poses(node: dict[str, Any], parent: _Pose) -> Iterator[_Pose]:
    """Yield the poses under the `_POINT_KEYS` of a JSON object, then the pose of its named points, if any."""
    fields = {normalize_name(key): value for key, value in node.items()}
    handedness = next((fields[name] for name in _HANDEDNESS_KEYS.split() if name in fields), None)
    if handedness is None and (parent.part == _UNKNOWN_HAND or _find_side(fields.get("label"))):
        handedness = fields
    has_body = "poselandmarks" in fields or "pose" in fields
    default_part = parent.part or (_UNKNOWN_HAND if handedness and not has_body else None)
    for part, coordinates, names in _POINT_KEYS:
        name = next((name for name in names.split() if name in fields), None)
        if name is None:
            continue
        child = parent._replace(part=part or default_part, coordinates=coordinates or parent.coordinates)
        for index, pose in enumerate(_find_poses(fields[name], child)):
            if pose.part == _UNKNOWN_HAND:
                pose_handedness = (
                    handedness[index : index + 1] if isinstance(handedness, list) else handedness
                )
                pose = pose._replace(part=_find_side(pose_handedness) or _UNKNOWN_HAND)
            yield pose
    if points := [point | {"name": name} for name, point in node.items() if _is_point(point)]:
        yield parent._replace(points=points)


def _find_side(node: Any) -> Part | None:
    """Return the hand that a handedness value names, such as `[{"category_name": "Left"}]`."""
    if isinstance(node, dict):
        node = [_get_field(node, name) for name in _SIDE_KEYS.split()]
    if isinstance(node, list):
        return next(filter(None, map(_find_side, node)), None)
    part = holistic.parse_part(node) if isinstance(node, str) else None
    return part if part in _HANDS else None


def _is_point(node: Any) -> bool:
    return isinstance(node, dict) and "x" in node


def _select_parts(poses: list[_Pose], context: ReadContext) -> list[_Pose]:
    """Return the bodies, the hands or both, as the candidate layouts require. The default is the bodies."""
    bodies = [pose for pose in poses if pose.part is None]
    hands = [pose for pose in poses if pose.part]
    joint_counts = {len(layout) for layout in context.candidate_layouts}
    if _HOLISTIC_JOINT_COUNT in joint_counts or not hands or (not bodies and not joint_counts):
        return poses
    if joint_counts & {HAND_JOINTS, 2 * HAND_JOINTS}:
        return hands
    if not joint_counts:
        context.add_note(
            f"The hands are ignored. {format_option('layout', 'holistic-75')} adds them, "
            f"and {format_option('layout', 'hands-42')} reads only them."
        )
    return bodies or hands


def _select_coordinates(poses: list[_Pose], context: ReadContext) -> list[_Pose]:
    """If the file has both systems, return the requested one, by default image. A mismatch is reported later."""
    world_poses = [pose for pose in poses if pose.coordinates == "world"]
    image_poses = [pose for pose in poses if pose.coordinates != "world"]
    if not (world_poses and image_poses):
        return poses
    requested = context.options.coordinates or context.options.training_settings.coordinates
    if requested == "world":
        return world_poses
    if requested is None and not context.options.expected:
        option = format_option("coordinates", "world")
        context.add_note(f"Reading image coordinates. {option} reads the world landmarks instead.")
    return [pose._replace(coordinates="image") for pose in image_poses]


def _assign_hand_ids(detections: Detections, poses: Sequence[_Pose], context: ReadContext) -> Detections:
    """If every pose is a hand of known side, make the left hand person 0 and the right hand person 1."""
    # A model without read settings was trained on hands in order of size.
    orders_by_size = context.options.expected and not context.options.training_settings.reader
    if orders_by_size or not all(pose.part in _HANDS for pose in poses):
        return detections
    ids = np.array([_HANDS.index(pose.part) for pose in poses])
    if ids.any() and not ids.all() and not context.candidate_layouts:
        option = format_option("layout", "hands-42")
        context.add_note(
            f"Each hand is read as a person, the left first. {option} merges both into one skeleton."
        )
    return replace(detections, ids=ids, people=["left", "right"])


def _stack_poses(
    poses: Sequence[_Pose], context: ReadContext
) -> tuple[Layout, NDArray[np.float64], list[int]]:
    """Return the layout, the poses as (N, V, 4), and the frame index of each pose."""
    point_lists: list[list[_Point]] = [
        validate_value(pose.points, list[_Point], f"frame {pose.frame_index}") for pose in poses
    ]
    name_lists = [
        [str(index if point.id is None else point.id) for index, point in enumerate(points)]
        for points in point_lists
    ]
    distinct_names = list(dict.fromkeys(name for names in name_lists for name in names))
    layout, joint_indices = map_joints_to_layout(distinct_names, context, "mediapipe-33", "hand-21")
    index_by_name = dict(zip(distinct_names, joint_indices, strict=True))
    values = np.full((len(poses), len(layout) + 1, 4), np.nan)  # the extra last joint receives omitted points
    for row, points, names in zip(values, point_lists, name_lists, strict=True):
        row[[index_by_name[name] for name in names]] = np.array(
            [(point.x, point.y, point.z, point.visibility) for point in points], np.float64
        )
    return layout, values[:, :-1], [pose.frame_index for pose in poses]


def _merge_parts(
    poses: Sequence[_Pose], context: ReadContext
) -> tuple[Layout, NDArray[np.float64], list[int]]:
    """Like `_stack_poses`, with one pose per frame: the body if the layout has it, the left hand, the right hand."""
    layout, parts = holistic.choose_layout({"pose", *_HANDS}, context)
    frame_indices = list(dict.fromkeys(pose.frame_index for pose in poses))
    row_by_frame = {frame_index: row for row, frame_index in enumerate(frame_indices)}
    assigned_poses = []
    for _, frame_poses in groupby(poses, attrgetter("frame_index")):
        assigned_poses += _assign_parts(list(frame_poses), context)
    blocks = []
    for part in parts:
        block = np.full((len(frame_indices), holistic.JOINT_COUNTS[part], 4), np.nan)
        if part_poses := [pose for pose in assigned_poses if pose.part == part]:
            part_context = replace(context, layout=holistic.get_part_layout(part))
            _, values, part_frame_indices = _stack_poses(part_poses, part_context)
            block[[row_by_frame[index] for index in part_frame_indices]] = values
        blocks.append(block)
    return layout, np.concatenate(blocks, 1), frame_indices


def _assign_parts(poses: list[_Pose], context: ReadContext) -> list[_Pose]:
    """Return at most one of a frame's poses per part. Of two hands of one side, the second gets the other side."""
    pose_by_part: dict[str, _Pose] = {}
    for pose in poses:
        if pose.part == _UNKNOWN_HAND:
            raise InputError(
                f"frame {pose.frame_index}: a hand has no handedness, so it could be the left or the right",
                f"Save MediaPipe's `handedness` with the landmarks, or use {format_option('layout', 'hand-21')}.",
            )
        candidate_parts = [pose.part, *_HANDS] if pose.part else ["pose"]
        part = next((part for part in candidate_parts if part not in pose_by_part), None)
        if part:
            pose_by_part[part] = pose._replace(part=part)
        if part != candidate_parts[0]:
            context.add_note(
                "A frame repeats a part: a second hand of one side is assigned to the other side, "
                "and other duplicates are ignored."
            )
    return list(pose_by_part.values())
