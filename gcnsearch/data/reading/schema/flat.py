"""Inference of the person, joint and channel counts of rows of unnamed values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Channels, Skeleton
from gcnsearch.data.layout import Layout, load_builtin_layouts
from gcnsearch.data.reading import holistic
from gcnsearch.data.reading.identify import could_be_scores, infer_channels, note_layout
from gcnsearch.data.reading.limits import MAX_PEOPLE
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_CHANNEL_NAMES = {2: ["xy"], 3: ["xyz", "xys"], 4: ["xyzs"]}
_HOLISTIC_BODY_VALUES = 4 * holistic.JOINT_COUNTS["pose"]
_HOLISTIC_HAND_VALUES = 3 * holistic.HAND_JOINTS
# The body with visibility, a face of 468 or 478 points or none, and then the left and the right hand.
_HOLISTIC_WIDTHS = {_HOLISTIC_BODY_VALUES + 3 * face + 2 * _HOLISTIC_HAND_VALUES for face in (468, 478, 0)}
_NO_COLUMN = -1


class FlatFormat(NamedTuple):
    """The mapping from a flat row to poses."""

    skeleton: Skeleton
    columns: NDArray[np.int64]  # (M, V, C): each value's index in a row, or _NO_COLUMN

    def unflatten(self, rows: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return rows (T, F) or (T, M, F) as (T, M, V, C)."""
        values = np.where(self.columns == _NO_COLUMN, np.nan, rows[..., self.columns])
        return values.reshape(len(rows), -1, *self.columns.shape[1:])


def is_supported_width(width: int, context: ReadContext) -> bool:
    """Return whether rows of `width` values can be read."""
    return width in _HOLISTIC_WIDTHS or any(
        _list_shapes(width, layout) for layout in context.candidate_layouts
    )


def identify_flat_format(rows: NDArray[np.floating], context: ReadContext) -> FlatFormat:
    """Identify rows (R, F) whose values are ordered by person, then joint, then channel."""
    width = rows.shape[-1]
    for layout in context.candidate_layouts:
        if shapes := _list_shapes(width, layout):
            person_count, channel_count = _choose_shape(shapes, rows, layout, context)
            columns = np.arange(width).reshape(person_count, len(layout), channel_count)
            channels = infer_channels(rows[:, columns], layout, context)
            return FlatFormat(Skeleton(note_layout(layout, context), channels), columns[..., : len(channels)])
    if width in _HOLISTIC_WIDTHS:
        return _identify_holistic_format(width, context)
    problem = f"cannot infer the meaning of the {width} unnamed values per frame"
    factorizations = [f"{width // count} × {count}" for count in (2, 3, 4) if width % count == 0]
    if factorizations:
        problem += f": joints × channels could be {' or '.join(factorizations)}"
    if context.layout:
        hint = f"The layout {context.layout.name} has {len(context.layout)} joints, each with 2 to 4 values."
    else:
        hint = f"Pass a matching layout with {format_option('layout')}, such as {', '.join(load_builtin_layouts())}."
    raise InputError(problem, hint)


def _list_shapes(width: int, layout: Layout) -> list[tuple[int, int]]:
    """Return each (person count, channel count) that gives `width` values, the fewest people first."""
    shapes = []
    for channel_count in (4, 3, 2):
        person_count, remainder = divmod(width, channel_count * len(layout))
        if not remainder and 0 < person_count <= MAX_PEOPLE:
            shapes.append((person_count, channel_count))
    return shapes


def _choose_shape(
    shapes: list[tuple[int, int]], rows: NDArray[np.floating], layout: Layout, context: ReadContext
) -> tuple[int, int]:
    """Choose among `shapes` by the `channels` and `people` options, and otherwise by the values in `rows`."""
    options = context.options
    channels = options.channels or (options.expected.channels if options.expected else "")
    channel_matches = [shape for shape in shapes if shape[1] == len(channels)]
    people_matches = [shape for shape in shapes if shape[0] == options.people]
    if len(channels) == 2:
        # xy may select two of the stored channels instead of describing all of them.
        is_single_xyzs = shapes[0] == (1, 4) and _has_depth_and_score(rows.reshape(-1, 4))
        if is_single_xyzs and options.people in (None, 1):
            return shapes[0]
        if people_matches:
            return people_matches[0]
    matches = channel_matches + people_matches if options.channels else people_matches + channel_matches
    if matches:
        return matches[0]
    person_count, channel_count = shapes[0]
    if person_count == 1 and (channel_count < 4 or _has_depth_and_score(rows.reshape(-1, 4))):
        return shapes[0]
    raise _create_ambiguous_shape_error(shapes, rows.shape[-1], layout, context)


def _create_ambiguous_shape_error(
    shapes: list[tuple[int, int]], width: int, layout: Layout, context: ReadContext
) -> InputError:
    factorizations = ", or ".join(f"{people} × {len(layout)} × {channels}" for people, channels in shapes)
    hints = []
    if not context.options.channels:
        choices = [format_option("channels", name) for _, count in shapes for name in _CHANNEL_NAMES[count]]
        hints.append(f"Pass {' or '.join(choices)}.")
    if not context.options.people:
        choices = [format_option("people", person_count) for person_count, _ in shapes]
        hints.append(f"Pass {' or '.join(choices)}.")
    return InputError(
        f"the {width} values of a frame could be people × joints × channels = {factorizations}",
        "\n".join(hints) or "Neither the specified channels nor the specified number of people fits.",
    )


def _has_depth_and_score(quadruples: NDArray[np.floating]) -> bool:
    """Return whether rows (N, 4) look like xyzs. As two xy joints, both halves would be distributed alike."""
    quadruples = quadruples[np.isfinite(quadruples).all(1) & quadruples.any(1)].astype(np.float64)
    if not len(quadruples):
        return True
    means = quadruples.mean(0)
    deviations = quadruples.std(0)
    differs = np.abs(means[:2] - means[2:]) > (deviations[:2] + deviations[2:]) / 4
    return could_be_scores(quadruples) and bool(differs.any())


def _identify_holistic_format(width: int, context: ReadContext) -> FlatFormat:
    layout, parts = holistic.choose_layout({*holistic.JOINT_COUNTS}, context)
    context.add_note(
        f"Interpreting {width} values as MediaPipe Holistic's body, face if any, left hand and right hand."
    )
    hands = np.arange(width - 2 * _HOLISTIC_HAND_VALUES, width).reshape(2, -1, 3)
    left, right = np.pad(hands, ((0, 0), (0, 0), (0, 1)), constant_values=_NO_COLUMN)
    columns = {
        "pose": np.arange(_HOLISTIC_BODY_VALUES).reshape(-1, 4),
        "left_hand": left,
        "right_hand": right,
    }
    channels: Channels = "xyzs" if "pose" in parts else "xyz"
    selected = np.concatenate([columns[part] for part in parts])
    return FlatFormat(Skeleton(layout, channels), selected[None, :, : len(channels)])
