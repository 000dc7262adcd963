"""Detection of clips that must stay in one split: exact copies, near copies and overlapping windows.

Relations are computed from the keypoints, so they also cover windows that were cut before the import.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Keypoints = NDArray[np.float32]  # (T, M, V, D), NaN where missing

_DESCRIPTOR_SIZE = 8
_NEIGHBOUR_COUNT = 4
_MAX_DECIMALS = 5
_RELATIVE_TOLERANCE = 5.1e-4  # the rounding error of float16, and of four significant digits
_MAX_SIZE_FRACTION = 0.002  # caps that tolerance, as a fraction of the body size
_MAX_MOVEMENT_FRACTION = 0.002
_MAX_NOISE_RATIO = 0.5  # two independent recordings differ by at least 1.4 times their noise
_MIN_FRAMES_FOR_NOISE = 6
_MAX_FRAMES_FOR_NOISE = 256
# If more clips than this start with the same frames, those are a calibration pose and not an overlap.
_MAX_CLIPS_PER_START = 32
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class FrameRange(NamedTuple):
    """The inclusive range of frames that a clip covers in its recording."""

    recording: str
    first: float
    last: float


@lru_cache(maxsize=4096)
def normalize_subject(subject: str) -> tuple[str | int, ...]:
    """Return a key that ignores letter case, spaces, punctuation and zero padding: `S 01` equals `s1`."""
    text = re.sub(r"^(\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", subject).casefold())
    matches = re.findall(r"(\d{1,30})|(\D+)", text)
    tokens = (int(digits) if digits else re.sub(r"[\s_.,-]", "", letters) for digits, letters in matches)
    return tuple(token for token in tokens if token != "") or (text,)


def label_components(item_count: int, linked_sets: Iterable[Sequence[int]]) -> list[int]:
    """Return the connected component of each item, identified by the lowest index in it (union-find)."""
    parents = list(range(item_count))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for linked_indices in linked_sets:
        roots = {find_root(index) for index in linked_indices}
        lowest_root = min(roots)
        for root in roots:
            parents[root] = lowest_root
    return [find_root(index) for index in range(item_count)]


def group_indices(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the indices of each distinct key, in order of first occurrence. The key None is ignored."""
    indices_by_key = defaultdict(list)
    for index, key in enumerate(keys):
        if key is not None:
            indices_by_key[key].append(index)
    return list(indices_by_key.values())


def find_related_clips(clips: Sequence[Keypoints], digests: Sequence[str]) -> list[Sequence[int]]:
    """Return sets of clip indices. The clips of one set are copies, or have frames in common."""
    exact_copies = group_indices(digests)
    near_copies = _find_near_copies(clips, [indices[0] for indices in exact_copies])
    copy_sets = group_indices(label_components(len(clips), [*exact_copies, *near_copies]))
    return [indices for indices in (*copy_sets, *_find_shared_frames(clips)) if len(indices) > 1]


def find_overlapping_ranges(ranges: Sequence[FrameRange | None]) -> Iterator[tuple[int, int]]:
    """Yield pairs of indices whose `ranges` overlap by more than the boundary frame of adjacent intervals."""
    sorted_ranges = sorted((frame_range, index) for index, frame_range in enumerate(ranges) if frame_range)
    latest_ends: dict[str, tuple[float, int]] = {}  # by recording: the last frame so far, and its range
    for (recording, first, last), index in sorted_ranges:
        latest_end, earlier_index = latest_ends.get(recording, (-np.inf, index))
        if first < latest_end:
            yield earlier_index, index
        latest_ends[recording] = max((latest_end, earlier_index), (last, index))


def _find_shared_frames(clips: Sequence[Keypoints]) -> Iterator[tuple[int, int]]:
    """Yield pairs of clips in which the second starts within the first, and equals it until either ends."""
    frame_hashes = [_hash_frames(clip) for clip in clips]
    starts_by_hash = _index_first_movements(frame_hashes)
    start_hashes = [key for key, starts in starts_by_hash.items() if len(starts) <= _MAX_CLIPS_PER_START]
    if not start_hashes:
        return
    sorted_hashes = np.sort(np.array(start_hashes, np.uint64))
    for index, hashes in enumerate(frame_hashes):
        offsets, movements = _hash_movements(hashes)
        is_start = sorted_hashes.take(np.searchsorted(sorted_hashes, movements), mode="clip") == movements
        for offset, key in zip(offsets[is_start].tolist(), movements[is_start].tolist(), strict=True):
            for other_index, other_offset in starts_by_hash[key]:
                other_hashes = frame_hashes[other_index][other_offset:]
                if other_index != index and _have_equal_prefix(hashes[offset:], other_hashes):
                    yield index, other_index


def _index_first_movements(frame_hashes: Sequence[NDArray[np.uint64]]) -> dict[int, list[tuple[int, int]]]:
    """Map the hash of each clip's first movement to its (clip index, frame offset) pairs."""
    starts_by_hash = defaultdict(list)
    for index, hashes in enumerate(frame_hashes):
        offsets, movements = _hash_movements(hashes)
        if len(offsets):
            starts_by_hash[int(movements[0])].append((index, int(offsets[0])))
    return starts_by_hash


def _have_equal_prefix(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> bool:
    """Return whether the arrays are equal up to the length of the shorter one."""
    return first[: len(second)].tobytes() == second[: len(first)].tobytes()


def _hash_frames(clip: Keypoints) -> NDArray[np.uint64]:
    bits = np.where(np.isnan(clip), np.float32(0), clip).reshape(*clip.shape[:2], -1).view(np.uint32)
    # The sum over people is independent of their order, and an absent person contributes zero.
    return (bits @ _create_hash_weights(bits.shape[-1])).sum(1)


def _hash_movements(frame_hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """Return the offset and the hash of each movement: three consecutive frames that all differ.

    Repeated frames are excluded, because unrelated clips may contain the same rest pose.
    """
    first = frame_hashes[:-2]
    second = frame_hashes[1:-1]
    third = frame_hashes[2:]
    offsets = np.flatnonzero((first != second) & (second != third) & (first != third))
    return offsets, ((first * _HASH_MULTIPLIER + second) * _HASH_MULTIPLIER + third)[offsets]


@cache
def _create_hash_weights(size: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)


def _find_near_copies(clips: Sequence[Keypoints], indices: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the pairs of near copies among `indices`.

    A nearest-neighbour search on short descriptors selects the candidate pairs, to avoid a quadratic cost.
    """
    from scipy.spatial import KDTree

    for rows in group_indices(clips[index].shape for index in indices):
        if len(rows) == 1:
            continue
        members = [indices[row] for row in rows]
        descriptors, tolerances = zip(*(_compute_descriptor(clips[index]) for index in members), strict=True)
        bounds = np.array(tolerances)
        distances, neighbours = KDTree(descriptors).query(
            descriptors, _NEIGHBOUR_COUNT + 1, p=np.inf, distance_upper_bound=2 * bounds.max() + 1e-12
        )
        for row, column in zip(*np.nonzero(distances <= 2 * bounds[:, None]), strict=True):
            index = members[row]
            other_index = members[np.asarray(neighbours)[row, column]]
            if index != other_index and _are_near_copies(clips[index], clips[other_index], bounds[row]):
                yield index, other_index


def _compute_descriptor(clip: Keypoints) -> tuple[NDArray[np.floating], float]:
    """Return a sample of the clip's values, and a bound on the mean absolute error of a near copy."""
    values = clip[~np.isnan(clip)]
    # Multiples of the golden ratio do not align with any period in the data.
    fractions = np.arange(1, _DESCRIPTOR_SIZE + 1) * 0.618034 % 1
    sample = values[(fractions * len(values)).astype(np.int64)] if len(values) else np.zeros(len(fractions))
    frame_differences = np.abs(clip[1:] - clip[:-1])
    frame_differences = frame_differences[~np.isnan(frame_differences)]
    total_difference = float(frame_differences.sum(dtype=np.float64))
    rounding_tolerance = _find_rounding_unit(sample) + _RELATIVE_TOLERANCE * float(np.abs(sample).max())
    noise_tolerance = _MAX_NOISE_RATIO * total_difference / max(1, len(frame_differences))
    return sample, rounding_tolerance + noise_tolerance


def _find_rounding_unit(values: NDArray[np.floating]) -> float:
    """Return the largest of 1, 0.1, 0.01, ... that divides all `values`, or 0 if there is none."""
    scaled = np.multiply.outer(10.0 ** np.arange(_MAX_DECIMALS + 1), values.astype(np.float64))
    is_integral = (np.abs(scaled - scaled.round()) <= np.abs(scaled) * 2.0**-23).all(1)
    return 10.0 ** -int(is_integral.argmax()) if is_integral.any() else 0


def _are_near_copies(first: Keypoints, second: Keypoints, max_mean_error: float) -> bool:
    """Return whether the clips differ only in precision, or by much less than their own noise."""
    is_present = ~np.isnan(first)
    values = first[is_present].astype(np.float64)
    errors = np.abs(values - second[is_present])
    if not errors.sum() <= max_mean_error * len(errors):  # also true if the sum is NaN
        return False
    if np.isnan(second).sum() != first.size - len(values):
        return False

    points = values.reshape(-1, first.shape[-1])
    body_size = float(np.ptp(points, axis=0).max()) if len(points) else 0
    units = {_find_rounding_unit(values), _find_rounding_unit(second[is_present])}
    rounding_tolerance = max(units) if len(units) > 1 and max(units) < body_size / 10 else 0
    float_tolerances = np.minimum(_RELATIVE_TOLERANCE * np.abs(values), _MAX_SIZE_FRACTION * body_size)
    if (errors <= rounding_tolerance + float_tolerances).all():
        return True

    movement = np.sqrt(np.nansum(np.square(first - first[0].astype(np.float64))) / len(values))
    threshold = max(_MAX_NOISE_RATIO * _estimate_noise(first), _MAX_MOVEMENT_FRACTION * movement)
    return bool(np.sqrt(np.square(errors).mean()) < threshold)


def _estimate_noise(clip: Keypoints) -> float:
    """Estimate the standard deviation of the jitter.

    Movement has a low rank, so the median singular value depends on the jitter alone.
    """
    frames = clip[:_MAX_FRAMES_FOR_NOISE]
    matrix = frames.reshape(len(frames), -1).astype(np.float64)
    matrix = matrix[:, ~np.isnan(matrix).any(0)]
    if min(matrix.shape) < _MIN_FRAMES_FOR_NOISE:
        return 0
    return float(np.median(np.linalg.svdvals(matrix - matrix.mean(0))) / np.sqrt(max(matrix.shape)))
