"""MediaPipe Holistic, whose body, hands and face each number their own points from 0."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Skeleton
from gcnsearch.data.layout import Layout, load_layout
from gcnsearch.data.reading.names import normalize_name
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

Part = Literal["pose", "left_hand", "right_hand", "face"]

HAND_JOINTS = 21
JOINT_COUNTS: dict[Part, int] = {"pose": 33, "left_hand": HAND_JOINTS, "right_hand": HAND_JOINTS}
LAYOUT_PARTS: dict[str, tuple[Part, ...]] = {
    "holistic-75": ("pose", "left_hand", "right_hand"),
    "hands-42": ("left_hand", "right_hand"),
    "mediapipe-33": ("pose",),
}
OMITTED = -1  # the index of a point that is not in the layout

_PART_PATTERNS: dict[Part, str] = {
    "pose": "pose|body",
    "left_hand": "(l|left)(h|hand)?|hand(l|left)",
    "right_hand": "(r|right)(h|hand)?|hand(r|right)",
    "face": "face",
}


def parse_part(name: str) -> Part | None:
    """Return the part for a name such as `left_hand`, `lh` or `pose_landmarks`, or None."""
    key = re.sub(r"landmarks?|keypoints?|points?|lm|kp", "", normalize_name(name))
    return next((part for part, pattern in _PART_PATTERNS.items() if re.fullmatch(pattern, key)), None)


def parse_points(keys: Sequence[str]) -> list[tuple[Part, int]] | None:
    """Return the part and number of each key such as `lefthand4`, if all parse and span several parts."""
    points = []
    for key in keys:
        match = re.fullmatch(r"(\D+)(\d{1,4})", key)
        part = parse_part(match[1]) if match else None
        if match is None or part is None:
            return None
        points.append((part, int(match[2])))
    return points if len({part for part, _ in points}) > 1 else None


def get_part_layout(part: Part) -> Layout:
    """Return the built-in layout of the body or of one hand."""
    return load_layout("mediapipe-33" if part == "pose" else "hand-21")


def clear_unset_scores(poses: NDArray[np.floating], skeleton: Skeleton) -> None:
    """Set the hands' scores in poses (D, V, C) to NaN if all are zero, which MediaPipe writes for no score."""
    scores = poses[:, JOINT_COUNTS["pose"] :, -1]
    if skeleton.layout.name == "holistic-75" and "s" in skeleton.channels and not (scores > 0).any():
        scores[:] = np.nan


def choose_layout(parts: set[Part], context: ReadContext) -> tuple[Layout, tuple[Part, ...]]:
    """Return the layout for a source that has `parts`, and that layout's parts in joint order."""
    builtin_layouts = [(load_layout(name), layout_parts) for name, layout_parts in LAYOUT_PARTS.items()]
    for candidate in context.candidate_layouts:
        for layout, layout_parts in builtin_layouts:
            if len(candidate) == len(layout) and not parts.isdisjoint(layout_parts):
                return candidate, layout_parts
    matches = [(layout, required) for layout, required in builtin_layouts if parts.issuperset(required)]
    if not matches:
        # No layout is complete, so use the smallest one that covers all parts except the face.
        matches = [min(builtin_layouts, key=lambda item: (not parts <= {*item[1], "face"}, len(item[0])))]
    names = [layout.name for layout, _ in matches]
    if context.layout:
        raise InputError(
            f"has MediaPipe's {', '.join(sorted(parts))}, which the layout {context.layout.name} does not fit",
            f"These layouts fit: {', '.join(names)}.",
        )
    if not context.options.expected:
        context.add_note(
            f"Reading MediaPipe's parts as {names[0]}; {format_option('layout')} accepts {', '.join(names)}."
        )
    return matches[0]


def map_points_to_layout(
    points: Sequence[tuple[Part, int]], context: ReadContext
) -> tuple[Layout, list[int]]:
    """Return the layout for `points`, and each point's joint index in it, or OMITTED."""
    layout, layout_parts = choose_layout({part for part, _ in points}, context)
    offsets: dict[Part, int] = {}
    part_start = 0
    for part in layout_parts:
        joint_count = JOINT_COUNTS[part]
        numbers = [number for point_part, number in points if point_part == part]
        is_one_based = min(numbers, default=0) > 0 and max(numbers) >= joint_count
        first_number = 1 if is_one_based else 0
        if max(numbers, default=0) - first_number >= joint_count:
            problem = f"has point {max(numbers)} of {part}, but MediaPipe has {joint_count} points"
            raise InputError(problem, "Number each part's points from 0.")
        offsets[part] = part_start - first_number
        part_start += joint_count
    return layout, [offsets[part] + number if part in offsets else OMITTED for part, number in points]
