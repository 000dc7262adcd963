"""Inferring the axis order of a keypoint array.

The axes are N (clips), C (channels), T (frames), V (joints), M (people) and F (joints and channels, flattened).
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from gcnsearch.data.reading.identify import list_possible_layouts
from gcnsearch.data.reading.limits import MAX_PEOPLE
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_COMMON_ORDERS = (
    "NCTVM",
    "NMTVC",
    "NTMVC",
    "NCTV",
    "NTVC",
    "TMVC",
    "MTVC",
    "CTVM",
    "TVC",
    "CTV",
    "NTF",
    "TF",
)
_CHANNEL_COUNTS = (2, 3, 4)
_MAX_LIKELY_PERSON_COUNT = 6  # a longer axis is more likely to be frames
_LEGEND = "N is clips, C channels, T frames, V joints, M people, and F flattened joints and channels."

AxisSizes = dict[str, int]
Heuristic = Callable[[str, AxisSizes], bool]  # whether an axis order, with its sizes, is likely


def infer_axes(shape: tuple[int, ...], context: ReadContext, *, is_batch: bool | None = None) -> str:
    """Return the axis order, such as `NCTVM`, of an array with `shape`. The `axes` option takes precedence.

    Args:
        shape: The shape of the array.
        context: The read options, and the list of notes to which the inferred order is added.
        is_batch: Whether the array has an N axis, or None if that is unknown.

    Raises:
        InputError: If the order is ambiguous, or the `axes` option is invalid or does not match `shape`.
    """
    if context.options.axes:
        return _validate_axes(context.options.axes.upper(), shape, is_batch)
    candidates = _list_possible_orders(shape, is_batch)
    for heuristic in _create_heuristics(context):
        # A heuristic that rejects every candidate is ignored.
        if matches := {axes: sizes for axes, sizes in candidates.items() if heuristic(axes, sizes)}:
            candidates = matches
    # Orders that differ only in axes of size 1 are equivalent.
    distinct_orders = {tuple(axis for axis in axes if sizes[axis] > 1) for axes, sizes in candidates.items()}
    if len(distinct_orders) != 1:
        if candidates:
            choices = " or ".join(format_option("axes", axes) for axes in candidates)
        else:
            choices = f"an order such as {format_option('axes', 'NCTVM')}"
        raise InputError(
            f"cannot infer the axes of an array of shape {shape}", f"Choose {choices}. {_LEGEND}"
        )
    axes = next(iter(candidates))
    context.add_note(f"Assuming the axis order {axes}; set {format_option('axes')} to override it. {_LEGEND}")
    return axes


def transpose_clip(clip: NDArray[Any], axes: str) -> NDArray[Any]:
    """Transpose `clip` from the order `axes`, in which N is ignored, to (T, M, V, C) or (T, M, F)."""
    axes = axes.removeprefix("N")
    if "M" not in axes:
        clip = clip[None]
        axes = "M" + axes
    return clip.transpose([axes.index(axis) for axis in "TMVCF" if axis in axes])


def _list_possible_orders(shape: tuple[int, ...], is_batch: bool | None) -> dict[str, AxisSizes]:
    """Return the common orders for which `shape` has valid channel and person counts."""
    orders = {}
    for axes in _COMMON_ORDERS:
        if len(axes) != len(shape) or (is_batch is not None and is_batch != ("N" in axes)):
            continue
        sizes = dict(zip(axes, shape, strict=True))
        has_valid_channels = (
            sizes["C"] in _CHANNEL_COUNTS if "C" in sizes else sizes["F"] > max(_CHANNEL_COUNTS)
        )
        if has_valid_channels and sizes.get("M", 1) <= MAX_PEOPLE:
            orders[axes] = sizes
    return orders


def _create_heuristics(context: ReadContext) -> list[Heuristic]:
    """Return the heuristics in order of decreasing priority."""
    options = context.options
    joint_counts = {len(layout) for layout in list_possible_layouts(context)}
    flat_sizes = {joint_count * count for joint_count in joint_counts for count in _CHANNEL_COUNTS}
    training_axes = (options.training_settings.axes or "").removeprefix("N")
    return [
        lambda _, sizes: sizes.get("V") in joint_counts or sizes.get("F") in flat_sizes,
        lambda axes, _: axes.removeprefix("N") == training_axes,
        lambda _, sizes: sizes.get("C") == len(options.channels or ""),
        lambda _, sizes: options.people != 1 and sizes.get("M", 0) == options.people,
        lambda _, sizes: _has_likely_person_count(sizes),
        lambda _, sizes: sizes["T"] > 4,
    ]


def _has_likely_person_count(sizes: AxisSizes) -> bool:
    person_count = sizes.get("M", 1)
    return person_count <= 2 or (person_count <= _MAX_LIKELY_PERSON_COUNT and sizes["T"] >= 4 * person_count)


def _validate_axes(axes: str, shape: tuple[int, ...], is_batch: bool | None) -> str:
    """Return the user's `axes`, without N if the array is a single clip."""
    if is_batch is False:
        axes = axes.removeprefix("N")
    required_axes = axes.removeprefix("N").replace("M", "", 1)
    if "".join(sorted(required_axes)) not in ("CTV", "FT"):
        raise InputError(
            f"'{axes}' is not a valid axis order",
            f"It needs T, and either V and C or F. M is optional, and so is a leading N. {_LEGEND}",
            format_option("axes"),
        )
    if len(axes) != len(shape):
        raise InputError(f"an array of shape {shape} cannot have the axes {axes}", _LEGEND)
    return axes
