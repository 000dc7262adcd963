"""Identifying the layout and the channels of keypoints. An ambiguity is an error, and an assumption a note."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Channels, Skeleton
from gcnsearch.data.layout import MAX_JOINTS, Layout, load_builtin_layouts
from gcnsearch.data.reading import holistic
from gcnsearch.data.reading.holistic import OMITTED
from gcnsearch.data.reading.names import normalize_name
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.option_names import format_option

_DEPTH_CAMERA_LAYOUTS = ("ntu-25", "ntu_edge-24", "ucla-20", "utd-20", "shrec-22")
_MAX_SCORE = 2  # heat map scores slightly exceed 1, and COCO's visibility flags reach 2
_JOINT_ALIASES = {"spinemiddle": "spinemid", "midhip": "hipcentre"}
_ENUM_PREFIX = re.compile(r"^((pose|hand)landmark|jointtype|nuiskeletonposition)(?=\D)")
_LAYOUT_FILE_HINT = "a YAML file that lists `joints` (names) and `edges` (pairs of names)"


def list_possible_layouts(context: ReadContext) -> list[Layout]:
    """Return the candidates of `context`, followed by the built-in layouts unless the user specified one."""
    if context.layout:
        return [context.layout]
    return [*context.candidate_layouts, *load_builtin_layouts().values()]


def layout_for(joint_count: int, context: ReadContext, *default_layouts: str) -> Layout:
    """Return the layout of keypoints whose joints have no names.

    The `layout` option is used if it is set. Otherwise, the result is the first of these that has
    `joint_count` joints: the `layout.yaml` next to the data, the model's layout when predicting, one of
    `default_layouts`, and the only built-in layout of that size.

    Args:
        joint_count: The length of the joint axis, V.
        context: The context that was passed to `FileReader.parse`.
        *default_layouts: The names of the built-in layouts that the file format is known to use.

    Returns:
        A layout with `joint_count` joints.

    Raises:
        InputError: If the `layout` option has another joint count, or if no layout or several layouts fit.
    """
    if context.layout:
        if len(context.layout) != joint_count:
            raise InputError(
                f"has {joint_count} joints, but the layout {context.layout.name} has {len(context.layout)}",
                _format_layout_hint(joint_count, context),
            )
        return context.layout
    builtins = [layout for layout in load_builtin_layouts().values() if len(layout) == joint_count]
    defaults = [layout for layout in builtins if layout.name in default_layouts]
    for layout in context.candidate_layouts:
        if len(layout) != joint_count:
            continue
        # The format's default overrides a model's built-in layout: OpenPose's 25 joints are not Kinect's.
        if layout is context.sidecar_layout or not defaults or layout not in builtins:
            return note_layout(layout, context)
    if defaults:
        return defaults[0]
    if len(builtins) != 1:
        raise _create_unknown_layout_error(joint_count, context)
    context.add_note(
        f"Assuming the layout {builtins[0].name} for {joint_count} joints; "
        f"{format_option('layout')} overrides this."
    )
    return builtins[0]


def map_joints_to_layout(
    names: Sequence[str],
    context: ReadContext,
    *default_layouts: str,
    sparse: bool = False,
    may_omit: bool = False,
) -> tuple[Layout, list[int]]:
    """Identify the layout of named or numbered joints.

    Args:
        names: The joint names or numbers, as the source spells them.
        context: The context of this read.
        *default_layouts: As for `layout_for`.
        sparse: Whether the source omits undetected joints, so that some may never appear.
        may_omit: Whether the source may have joints that a candidate layout lacks.

    Returns:
        The layout, and the index in it of each of `names`. The index is OMITTED for a joint that the
        layout lacks, and for MediaPipe's face landmarks.

    Raises:
        InputError: If no layout fits, or if the specified layout lacks one of `names`.
    """
    mappings = [(layout, _find_joint_indices(names, layout)) for layout in list_possible_layouts(context)]
    for layout, indices in mappings:
        if set(indices) == set(range(len(layout))):
            if layout not in context.candidate_layouts:
                context.add_note(f"The joint names match the layout {layout.name}.")
            return note_layout(layout, context), indices

    # A partial match is accepted only by name, and only for a layout from the user or the model.
    keys = [_normalize_joint_name(name) for name in names]
    partial_mappings = [] if all(map(str.isdecimal, keys)) else mappings[: len(context.candidate_layouts)]
    for layout, indices in partial_mappings:
        if OMITTED not in indices:
            context.add_note(
                f"Some joints of the layout {layout.name} never appear, and are marked as missing."
            )
            return note_layout(layout, context), indices
    if points := holistic.parse_points(keys):
        return holistic.map_points_to_layout(points, context)
    for layout, indices in partial_mappings:
        if may_omit and set(indices) > set(range(len(layout))):
            context.add_note(f"Points that are not in the layout {layout.name} are ignored.")
            return note_layout(layout, context), indices
    if (numbers := _parse_joint_numbers(keys)) is not None:
        return _map_joint_numbers(numbers, context, default_layouts, sparse)

    layout, indices = mappings[0]
    if layout not in (context.layout, context.sidecar_layout) or OMITTED not in indices:
        raise _create_unknown_layout_error(len(set(keys)), context, names)
    unknown_name = names[indices.index(OMITTED)]
    raise InputError(
        f"the layout {layout.name} has no joint '{unknown_name}'",
        format_choices_hint(unknown_name, layout.joints, "Its joints"),
    )


def _find_joint_indices(names: Sequence[str], layout: Layout) -> list[int]:
    """Return the index of each name in `layout`, or OMITTED. An exact match precedes a normalized one."""
    index_by_name = {joint: index for index, joint in enumerate(layout.joints)}
    index_by_key = {alias: index for joint, index in index_by_name.items() for alias in _list_aliases(joint)}
    index_by_key |= {_normalize_joint_name(joint): index for joint, index in index_by_name.items()}
    return [index_by_name.get(name, index_by_key.get(_normalize_joint_name(name), OMITTED)) for name in names]


@lru_cache(4 * MAX_JOINTS)
def _list_aliases(joint: str) -> list[str]:
    """Return the normalized names that OpenPose and Kinect use for `joint`: `left_hip` is `LHip` and `HipLeft`."""
    key = _normalize_joint_name(joint)
    if match := re.fullmatch(r"(left|right)(\D+)", key):
        side, body_part = match.groups()
        return [side[0] + body_part, body_part + side, body_part + side[0]]
    return [_JOINT_ALIASES[key]] if key in _JOINT_ALIASES else []


@lru_cache(4 * MAX_JOINTS)
def _normalize_joint_name(name: str) -> str:
    """Return one key for all spellings of a name, such as `PoseLandmark.LEFT_HIP`, `leftHip` and `left hip`."""
    if match := re.fullmatch(r"(-?\d+)([.,]0*)?", name):
        return match[1]
    return _ENUM_PREFIX.sub("", normalize_name(name)).replace("center", "centre") or name


def _parse_joint_numbers(keys: Sequence[str]) -> list[int] | None:
    """Return the numbers of keys such as `0, 1, 2` or `L1, L2, L3`, or None if they have another form."""
    matches = [match for key in keys if (match := re.fullmatch(r"(\D*?)(-?\d{1,9})", key))]
    has_common_prefix = len(matches) == len(keys) and len({match[1] for match in matches}) == 1
    return [int(match[2]) for match in matches] if has_common_prefix else None


def _map_joint_numbers(
    numbers: list[int], context: ReadContext, default_layouts: Sequence[str], sparse: bool
) -> tuple[Layout, list[int]]:
    """Return the layout and the joint indices for `numbers`, which may be 0-based or 1-based."""
    lowest, highest = min(numbers), max(numbers)
    user_layout = context.layout or context.sidecar_layout
    if lowest < 0 or (context.layout and highest > len(context.layout)):
        problem = f"there is no joint {lowest if lowest < 0 else highest}"
        if user_layout:
            problem += f" among the {len(user_layout)} joints of {user_layout.name}"
        raise InputError(problem, _format_layout_hint(highest + 1, context))
    joint_counts = {len(layout) for layout in context.candidate_layouts}
    is_one_based = lowest > 0 and (highest in joint_counts or highest + 1 not in joint_counts)
    first_number = int(is_one_based)
    joint_count = highest + 1 - first_number
    if sparse and user_layout and joint_count < len(user_layout):
        layout = note_layout(user_layout, context)
    else:
        layout = layout_for(joint_count, context, *default_layouts)
    if len(set(numbers)) < len(layout):
        context.add_note(
            f"Some joints of the layout {layout.name} never appear; the rest are counted from {first_number}."
        )
    return layout, [number - first_number for number in numbers]


def note_layout(layout: Layout, context: ReadContext) -> Layout:
    """Return `layout`, and add a note if it came from a sidecar file."""
    if layout is context.sidecar_layout:
        context.add_note(f"Using the layout file next to the data ({layout.name}, {len(layout)} joints).")
    return layout


def _create_unknown_layout_error(
    joint_count: int, context: ReadContext, names: Sequence[str] = ()
) -> InputError:
    problem = f"cannot identify the layout of its {joint_count} joints"
    if names:
        problem += f" ({', '.join(names[:3])}, ...)"
    for layout in context.candidate_layouts:
        origin = "the layout file next to it" if layout is context.sidecar_layout else "the model"
        problem += f"; {origin} has {layout.name}, with {len(layout)} joints"
    return InputError(problem, _format_layout_hint(joint_count, context))


def _format_layout_hint(joint_count: int, context: ReadContext) -> str:
    names = [name for name, layout in load_builtin_layouts().items() if len(layout) == joint_count]
    if context.layout:
        return f"The layout must have {joint_count} joints: {' or '.join([*names, _LAYOUT_FILE_HINT])}."
    if names:
        choices = " or ".join(format_option("layout", name) for name in names)
        return f"Choose {choices}, or set {format_option('layout')} to {_LAYOUT_FILE_HINT}."
    return (
        f"Set {format_option('layout')} to {_LAYOUT_FILE_HINT}, or save it next to the data as layout.yaml.\n"
        f"Built-in layouts: {', '.join(load_builtin_layouts())}."
    )


def infer_channels(values: NDArray[np.floating], layout: Layout, context: ReadContext) -> Channels:
    """Return the channels that the unnamed last axis of `values` (..., V, C) holds."""
    channel_count = values.shape[-1]
    requested = context.options.sorted_channels
    if requested and len(requested) == channel_count:
        return requested
    if channel_count not in (2, 3, 4):
        raise InputError(
            f"has {channel_count} values per joint, expected 2, 3 or 4",
            "A joint has x and y, and optionally z and a score.",
        )
    if channel_count == 2:
        return "xy"
    if channel_count == 4:
        if could_be_scores(values) or (requested and "s" in requested):
            return "xyzs"
        if not requested:
            raise InputError(
                f"the fourth value of a joint is outside the score range [0, {_MAX_SCORE}]",
                f"If it is a score, use {format_option('channels', 'xyzs')}.",
            )
        return "xyz"  # the caller drops the fourth value

    model_skeleton = context.options.expected
    if not requested and model_skeleton and len(model_skeleton.channels) == channel_count:
        return model_skeleton.channels
    if layout.name in _DEPTH_CAMERA_LAYOUTS or not could_be_scores(values):
        return "xyz"
    if requested:  # the third value is dropped later, or the missing channel is reported later
        return "xys"
    raise InputError(
        "cannot determine whether the third value of a joint is z or a confidence",
        f"Choose {format_option('channels', 'xyz')}, or {format_option('channels', 'xys')} for a confidence.",
    )


def could_be_scores(values: NDArray[np.floating]) -> bool:
    """Return whether the last channel of `values` (..., C) is within the range of scores."""
    return not ((values[..., -1] < 0) | (values[..., -1] > _MAX_SCORE)).any()


def find_populated_channels(values: NDArray[np.floating], declared_channels: Channels) -> Channels:
    """Return the channels of `values` (..., C) that hold data. MediaPipe's hand landmarks all have visibility 0."""
    channels = "xy"
    if "z" in declared_channels and not np.isnan(values[..., 2]).all():
        channels += "z"
    if "s" in declared_channels and (values[..., -1] > 0).any():
        channels += "s"
    return cast(Channels, channels)


def arrange_named_poses(
    names: Sequence[str], poses: NDArray[np.floating], declared_channels: Channels, context: ReadContext
) -> tuple[Skeleton, NDArray[np.floating]]:
    """Return the skeleton, and `poses` (..., len(names), C) in its joint order with only the populated channels."""
    layout, indices = map_joints_to_layout(names, context, may_omit=True)
    # The extra last joint receives the values whose index is OMITTED.
    padded = np.full((*poses.shape[:-2], len(layout) + 1, len(declared_channels)), np.nan, poses.dtype)
    padded[..., indices, :] = poses
    channels = find_populated_channels(padded[..., :-1, :], declared_channels)
    channel_indices = [declared_channels.index(channel) for channel in channels]
    return Skeleton(layout, channels), padded[..., :-1, channel_indices]
