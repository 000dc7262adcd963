"""Assembling clips from the per-frame detections that most formats list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import NO_PERSON_REASON, Clip, Skeleton, Skipped, mark_missing, mask_placeholders
from gcnsearch.data.people import (
    DEFAULT_MAX_PERSON_COUNT,
    MAX_BRIEF_FRAMES,
    compute_extent,
    compute_prominence,
    is_brief,
)
from gcnsearch.data.reading.limits import MAX_PEOPLE, require_clip_size
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.time_units import infer_time_unit
from gcnsearch.data.reading.timeline import compute_frame_indices
from gcnsearch.data.reading.tracking import tracker
from gcnsearch.data.reading.tracking.tracker import NO_ID, Poses, RowIndices
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option


class _Timeline(NamedTuple):
    """The K distinct frames that a recording lists."""

    frame_indices: NDArray[np.int64]  # (K,), ascending positions on the evenly spaced frame axis
    first_rows: RowIndices  # (K,), the first detection of each frame
    time_unit: float  # seconds per unit of `Detections.times`

    def interpolate_values(self, values: NDArray[np.float64], span: NDArray[np.int64]) -> NDArray[np.float64]:
        """Interpolate per-detection `values` (N,) at the consecutive frame indices `span`."""
        listed = slice(*np.searchsorted(self.frame_indices, [span[0], span[-1] + 1]))
        return np.interp(span, self.frame_indices[listed], values[self.first_rows[listed]])


@dataclass(frozen=True)
class Detections:
    """The N detected poses of one recording, in any order. At least one of `frames` and `times` is required.

    Attributes:
        skeleton: The layout and the channels of `poses`.
        poses: (N, V, C) keypoints.
        frames: (N,) frame numbers.
        times: (N,) timestamps.
        ids: (N,) person ids. Detections without an id, or with NO_ID, are tracked by position.
        people: The name of each id, if the source names its people. They are all kept, in this order.
        is_ghost: A predicate for whether a track (T, V, D) is a false detection instead of a person.
        time_unit: Seconds per unit of `times`. None infers it.
    """

    skeleton: Skeleton
    poses: NDArray[np.floating]
    frames: NDArray[np.float64] | None
    times: NDArray[np.float64] | None = None
    ids: NDArray[np.int64] | None = None
    people: Sequence[str] | None = None
    is_ghost: Callable[[Poses], bool] | None = None
    time_unit: float | None = None

    @classmethod
    def from_array(
        cls,
        skeleton: Skeleton,
        poses: NDArray[np.floating],
        frames: NDArray[np.float64] | None,
        times: NDArray[np.float64] | None = None,
        people: Sequence[str] | None = None,
    ) -> "Detections":
        """Create detections from `poses` (T, M, V, C), in which each person keeps one index on the M axis."""
        frame_count, person_count = poses.shape[:2]
        frame_indices, ids = np.divmod(np.arange(frame_count * person_count), person_count)
        detections = cls(
            skeleton,
            poses[frame_indices, ids],
            None if frames is None else frames[frame_indices],
            None if times is None else times[frame_indices],
        )
        if person_count == 1:
            return detections
        return replace(detections, ids=ids, people=people or [str(index) for index in range(person_count)])

    def to_clips(self, name: str, context: ReadContext) -> ClipStream:
        """Yield one clip called `name`, or one clip per tracked person with the `each_person` option."""
        timestamps = self.times if self.frames is None else self.frames
        assert timestamps is not None
        distinct_timestamps, first_rows, ranks = np.unique(timestamps, return_index=True, return_inverse=True)
        frame_indices = compute_frame_indices(distinct_timestamps)
        poses = mark_missing(self.poses, self.skeleton.dimensions)
        masked_poses = mask_placeholders(poses, self.skeleton.dimensions)
        rows = _find_distinct_rows(ranks, masked_poses)
        if not len(rows):
            yield Skipped(name, NO_PERSON_REASON)
            return
        time_unit = self.time_unit or (1 if self.times is None else infer_time_unit(self.times, context))
        timeline = _Timeline(frame_indices, first_rows, time_unit)

        # From here on, the arrays have one element for each of `rows`.
        frames = frame_indices[ranks[rows]]
        poses = poses[rows]
        coordinates = masked_poses[rows, :, : self.skeleton.dimensions].astype(np.float64)
        ids = _complete_ids(frames, coordinates, None if self.ids is None else self.ids[rows])
        tracks = self._remove_ghost_tracks(tracker.group_rows(ids), frames, coordinates, context)
        if not context.options.each_person:
            slots = self._select_people(tracks, frames, coordinates, ids, context)
            yield self._create_clip(name, slots, frames, poses, timeline)
            return
        name_by_id = dict(enumerate(self.people or ()))
        for index, track in enumerate(tracks):
            person = name_by_id.get(ids[track[0]], f"untracked{index}" if name_by_id else str(index))
            clip = self._create_clip(f"{name}/{person}", [track], frames, poses, timeline)
            yield replace(clip, person=person, recording=name)

    def _create_clip(
        self,
        name: str,
        slots: Sequence[RowIndices],
        frames: NDArray[np.int64],
        poses: NDArray[np.floating],
        timeline: _Timeline,
    ) -> Clip:
        """Return a clip that spans the detections of `slots`, with one person per slot."""
        first_frame = min(frames[rows[0]] for rows in slots)
        last_frame = max(frames[rows[-1]] for rows in slots)
        span = np.arange(first_frame, last_frame + 1)
        shape = (len(span), len(slots), *poses.shape[1:])
        require_clip_size(*shape)
        keypoints = np.full(shape, np.nan, np.float32)
        for person_index, rows in enumerate(slots):
            keypoints[frames[rows] - first_frame, person_index] = poses[rows]
        frame_numbers = None if self.frames is None else timeline.interpolate_values(self.frames, span)
        times = None if self.times is None else timeline.interpolate_values(self.times, span)
        return Clip(
            name,
            keypoints,
            skeleton=self.skeleton,
            frame_numbers=frame_numbers,
            times=None if times is None else times * timeline.time_unit,
            time_unit=timeline.time_unit,
        )

    def _remove_ghost_tracks(
        self, tracks: list[RowIndices], frames: NDArray[np.int64], coordinates: Poses, context: ReadContext
    ) -> list[RowIndices]:
        """Drop the tracks that `is_ghost` rejects, unless no frame has two detections or no track would remain."""
        if self.is_ghost and np.bincount(frames).max() > 1:
            person_tracks = [track for track in tracks if not self.is_ghost(coordinates[track])]
            if 0 < len(person_tracks) < len(tracks):
                context.add_note("Ghost bodies, which are too wide or too still to be people, were removed.")
                return person_tracks
        return tracks

    def _select_people(
        self,
        tracks: list[RowIndices],
        frames: NDArray[np.int64],
        coordinates: Poses,
        ids: NDArray[np.int64],
        context: ReadContext,
    ) -> list[RowIndices]:
        """Return the detections of each slot on the person axis, within the person limit."""
        if len(tracks) == 1:
            return tracks
        limit = context.options.people or (MAX_PEOPLE if self.people else DEFAULT_MAX_PERSON_COUNT)
        # Prominence, which includes motion, decides who is kept. If everyone is kept, extent alone orders
        # them, as stored models expect.
        compute_score = compute_prominence if np.bincount(frames).max() > limit else compute_extent
        # Rounding to five significant digits leaves tied people in id order.
        ranked_tracks = sorted(tracks, key=lambda track: -float(f"{compute_score(coordinates[track]):.4e}"))
        slots = tracker.assign_slots(ranked_tracks, frames, coordinates, limit)
        if sum(map(len, slots)) < sum(map(len, tracks)):
            hint = "" if context.options.people else f"; {format_option('people')} changes the limit"
            context.add_note(f"Only the {limit} most prominent people of a clip are kept{hint}.")
        if self.people:
            return sorted(slots, key=lambda rows: ids[rows].min())
        kept_slots = [rows for rows in slots if not is_brief(len(rows), len(slots[0]))]
        if len(kept_slots) < len(slots):
            context.add_note(
                f"Additional people who appear for {MAX_BRIEF_FRAMES} frames or fewer were removed."
            )
        return kept_slots


def regroup_people(clip: Clip, context: ReadContext, *, is_tracked: bool = True) -> ClipStream:
    """Apply the `people` and `each_person` options to a clip that was read as an array.

    Args:
        clip: A clip with keypoints (T, M, V, C).
        context: The context of this read.
        is_tracked: Whether each person keeps one index on the M axis. If not, people are tracked by position.
    """
    assert clip.skeleton is not None
    frame_numbers = clip.slice_frames(slice(None)).frame_numbers  # from 0 if `clip` has none
    detections = Detections.from_array(clip.skeleton, clip.keypoints, frame_numbers, clip.times)
    detections = (
        replace(detections, time_unit=1) if is_tracked else replace(detections, ids=None, people=None)
    )
    for regrouped in detections.to_clips(clip.name, context):
        if isinstance(regrouped, Clip):
            regrouped = replace(
                regrouped,
                label=clip.label,
                subject=clip.subject,
                split=clip.split,
                file=clip.file,
                coordinates=clip.coordinates,
                time_unit=clip.time_unit,
            )
        yield regrouped


def _complete_ids(
    frames: NDArray[np.int64], coordinates: Poses, ids: NDArray[np.int64] | None
) -> NDArray[np.int64]:
    """Return an id for every detection: the estimator's where it is usable, and otherwise one from tracking."""
    person_counts = np.bincount(frames)
    if person_counts.max() > MAX_PEOPLE:
        raise InputError(
            f"a frame has {person_counts.max()} people, over the limit of {MAX_PEOPLE}",
            "Check that the frames are numbered, and that different clips have different names.",
        )
    if ids is not None:
        id_frame_keys = ids * len(person_counts) + frames
        _, inverse, counts = np.unique(id_frame_keys, return_inverse=True, return_counts=True)
        is_repeated = (counts[inverse] > 1) & (ids != NO_ID)
        # Some estimators assign the same id to everyone.
        is_constant = is_repeated.any() and len(set(ids.tolist()) - {NO_ID}) == 1
        ids = None if is_constant else np.where(is_repeated, NO_ID, ids)
    if ids is None or (ids == NO_ID).all():
        ids = np.full_like(frames, 0 if person_counts.max() == 1 else NO_ID)
    return tracker.assign_track_ids(frames, coordinates, ids) if (ids == NO_ID).any() else ids


def _find_distinct_rows(ranks: NDArray[np.int64], poses: Poses) -> RowIndices:
    """Return the non-empty detections in time order, without duplicates. `ranks` (N,) orders their timestamps."""
    rows = np.flatnonzero(~np.isnan(poses[..., 0]).all(1))
    rows = rows[np.argsort(ranks[rows], kind="stable")]
    # Fast path: distinct checksums rule out duplicates.
    checksums = poses.view(np.int32).sum((1, 2), np.int64)[rows] + (ranks[rows] << 40)
    if np.diff(np.sort(checksums)).all():
        return rows
    first_rows: dict[tuple[int, bytes], int] = {}
    for row, rank in zip(rows.tolist(), ranks[rows].tolist(), strict=True):
        first_rows.setdefault((rank, poses[row].tobytes()), row)
    return np.array(list(first_rows.values()))
