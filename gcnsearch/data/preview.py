"""A figure of sample clips with their bones, in which a wrong layout shows as crossing bones."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import count_dimensions
from gcnsearch.data.dataset import ClipRecord, Dataset
from gcnsearch.data.layout import IMAGE_LAYOUTS, Layout
from gcnsearch.data.statistics import find_missing_joints
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import atomic_write, require_unused_path
from gcnsearch.utils.text import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_IMAGE_FORMATS = ("png", "svg", "pdf")
_CLIP_COUNT = 4
_FRAME_COUNT = 5  # per clip
_MEDIAN_POSE_CLIP_COUNT = 32
_MAX_NUMBERED_JOINTS = 40
_MAX_TITLE_LENGTH = 30
_LEFT_COLOUR = "#0072b2"
_RIGHT_COLOUR = "#e69f00"
_MIDDLE_COLOUR = "#444444"


class _Projection(NamedTuple):
    """The coordinate axes that are plotted horizontally and vertically."""

    horizontal_axis: int
    vertical_axis: int
    vertical_sign: int  # 1 if the vertical axis points up, -1 if it points down

    def project_points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Map `points` (..., D) to plot coordinates (..., 2)."""
        return points[..., [self.horizontal_axis, self.vertical_axis]] * [1, self.vertical_sign]

    def __str__(self) -> str:
        direction = "up" if self.vertical_sign > 0 else "down"
        return f"{'xyz'[self.horizontal_axis]} points right, and {'xyz'[self.vertical_axis]} {direction}"


def save_preview(dataset: Dataset, path: Path) -> None:
    """Write the figure of `draw_preview` to the new file `path`, in the format of its suffix."""
    image_format = path.suffix[1:].lower()
    if image_format not in _IMAGE_FORMATS:
        suffixes = ", ".join(f".{name}" for name in _IMAGE_FORMATS)
        raise InputError(f"unsupported picture suffix '{path.suffix}'", f"Use one of {suffixes}.", path)
    require_unused_path(path)
    with atomic_write(path) as temporary_path, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # characters that the font lacks are drawn as boxes
        draw_preview(dataset).savefig(temporary_path, format=image_format)


def draw_preview(dataset: Dataset) -> "Figure":
    """Draw a few clips of different classes, one per row: a pose with numbered joints, then sample frames."""
    from matplotlib.figure import Figure

    indices = _select_clips(dataset)
    clips = [_load_coordinates(dataset, index) for index in indices]
    projection = _choose_projection(clips, dataset.layout)
    figure = Figure(figsize=(2.4 * (_FRAME_COUNT + 1), 2.9 * len(clips) + 0.5), layout="constrained")
    title = f"{dataset.name}, layout {dataset.layout.name}: left is blue and right is orange; {projection}"
    figure.suptitle(_escape_text(title))
    rows = figure.subplots(len(clips), _FRAME_COUNT + 1, squeeze=False)
    for index, clip, row in zip(indices, clips, rows, strict=True):
        points = projection.project_points(clip)
        _draw_numbered_pose(row[0], points, dataset.records[index], dataset.layout)
        _draw_frames(row[1:], points, dataset.layout)
    return figure


def compute_median_pose(dataset: Dataset) -> list[list[float]]:
    """Return the median (V, 2) of the centred first poses of sample clips, projected as in `draw_preview`."""
    indices = _sample_evenly(range(len(dataset)), _MEDIAN_POSE_CLIP_COUNT)
    clips = [_load_coordinates(dataset, index) for index in indices]
    projection = _choose_projection(clips, dataset.layout)
    poses = np.ma.masked_invalid([projection.project_points(clip[0, 0]) for clip in clips])
    return np.ma.median(poses - poses.mean(1, keepdims=True), 0).filled(0).tolist()


def _escape_text(text: str) -> str:
    """Escape user-provided `text`, so that Matplotlib does not parse it as mathtext."""
    return escape_control_characters(text).replace("$", r"\$")


def _sample_evenly(indices: Sequence[int], count: int) -> list[int]:
    return [indices[row] for row in np.unique(np.linspace(0, len(indices) - 1, count).astype(int))]


def _select_clips(dataset: Dataset) -> list[int]:
    """Return up to `_CLIP_COUNT` clip indices, with distinct labels if there are enough labels."""
    first_indices: dict[str | None, int] = {}
    for index, record in enumerate(dataset.records):
        first_indices.setdefault(record.label, index)
    candidates = list(first_indices.values()) if len(first_indices) >= _CLIP_COUNT else range(len(dataset))
    return _sample_evenly(candidates, _CLIP_COUNT)


def _load_coordinates(dataset: Dataset, index: int) -> NDArray[np.float64]:
    """Return the coordinates (T, M, V, D) of the clip at `index`, with NaN for missing joints."""
    clip = dataset.keypoints(index).astype(np.float64)
    poses = clip.reshape(-1, *clip.shape[2:])
    poses[find_missing_joints(poses, dataset.channels)] = np.nan
    return clip[..., : count_dimensions(dataset.channels)]


def _choose_projection(clips: list[NDArray[np.float64]], layout: Layout) -> _Projection:
    """Return a projection in which the shoulders are above the hips."""
    poses = np.concatenate([clip[:, 0] for clip in clips])
    shoulders = [index for index, joint in enumerate(layout.joints) if "shoulder" in joint.lower()]
    hips = [index for index, joint in enumerate(layout.joints) if "hip" in joint.lower()]
    spine = np.nansum(poses[:, shoulders[:2], None] - poses[:, None, hips[:2]], (0, 1, 2))  # (D,)
    is_image = poses.shape[-1] == 2 or layout.name in IMAGE_LAYOUTS
    vertical_axis = 1 if is_image or not spine.any() else int(np.abs(spine).argmax())
    vertical_sign = int(np.sign(spine[vertical_axis]))
    if vertical_sign == 0:
        vertical_sign = -1 if is_image else 1
    horizontal_axis = 1 if vertical_axis == 0 else 0
    return _Projection(horizontal_axis, vertical_axis, vertical_sign)


def _draw_numbered_pose(
    axes: "Axes", points: NDArray[np.float64], record: ClipRecord, layout: Layout
) -> None:
    """Draw the pose of `points` (T, M, V, 2) that has the most joints, with their indices."""
    joint_counts = np.isfinite(points[..., 0]).sum(2)  # (T, M)
    pose = points[np.unravel_index(joint_counts.argmax(), joint_counts.shape)]
    _draw_poses(axes, pose[None], pose, layout)
    name = _escape_text(record.name[-_MAX_TITLE_LENGTH:])
    label = _escape_text((record.label or "no label")[:_MAX_TITLE_LENGTH])
    axes.set_title(f"{name}\n{label}", fontsize=9)
    if len(pose) <= _MAX_NUMBERED_JOINTS:
        for joint, point in enumerate(pose):
            axes.annotate(str(joint), point, xytext=(2, 2), textcoords="offset points", fontsize=6)


def _draw_frames(row: Sequence["Axes"], points: NDArray[np.float64], layout: Layout) -> None:
    """Draw evenly spaced non-empty frames of `points` (T, M, V, 2), all with the same axis limits."""
    is_occupied = np.isfinite(points[..., 0]).any((1, 2))
    occupied_frames = np.flatnonzero(is_occupied) if is_occupied.any() else np.zeros(1, int)
    frames = occupied_frames[np.linspace(0, len(occupied_frames) - 1, len(row)).round().astype(int)]
    for axes, frame in zip(row, frames, strict=True):
        _draw_poses(axes, points[frame], points[frames], layout)
        axes.set_title(f"frame {frame}", fontsize=9)


def _draw_poses(
    axes: "Axes", poses: NDArray[np.float64], limit_points: NDArray[np.float64], layout: Layout
) -> None:
    """Draw `poses` (M, V, 2), with axis limits that include `limit_points` (..., 2)."""
    from matplotlib.collections import LineCollection

    joint_colours = {left: _LEFT_COLOUR for left, _ in layout.pairs}
    joint_colours |= {right: _RIGHT_COLOUR for _, right in layout.pairs}
    bone_colours = []
    for edge in layout.edges:
        colours = {joint_colours[joint] for joint in edge if joint in joint_colours}
        bone_colours.append(colours.pop() if len(colours) == 1 else _MIDDLE_COLOUR)
    for pose in poses:
        axes.add_collection(LineCollection(list(pose[np.array(layout.edges)]), colors=bone_colours))
        axes.plot(*pose.T, ".", color=_MIDDLE_COLOUR, markersize=3)
    axes.update_datalim(limit_points.reshape(-1, 2))
    axes.margins(0.1)
    axes.set_aspect("equal", "datalim")
    axes.set(xticks=[], yticks=[])
