"""Cutting labelled intervals out of a long recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Clip, Skipped
from gcnsearch.data.reading.annotations.metadata import ClipMetadata
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_TIME_TOLERANCE = 1e-6
_MAX_OVERSHOOT = 5  # an interval that ends this many times later than its recording is in another unit
_MIN_PLAUSIBLE_FRAMES = 8
_UNIT_HINT = (
    "State the unit in the names of the interval columns, such as `start_frame`, `start_s` or `start_ms`."
)


class Interval(NamedTuple):
    """An annotated range of a recording."""

    start: float
    end: float  # inclusive
    is_time: bool | None  # False for frame numbers; None to infer it from the recording
    metadata: ClipMetadata
    time_unit: float | None = None  # seconds per unit; None if the table does not state it


def cut_intervals(
    clip: Clip, intervals: Sequence[Interval], context: ReadContext
) -> Iterator[Clip | Skipped]:
    """Yield the part of `clip` in each interval, or `Skipped` for an interval that contains no frame."""
    frames, times = _get_frames_and_times(clip, context.options.fps)
    inferred_unit = None
    for start, end, is_time, metadata, time_unit in intervals:
        if is_time is None:
            is_time = _infer_is_time(clip, frames, end, context)
        timestamps = times if is_time else frames
        if timestamps is None:
            mismatch = "time, but it has only frame numbers" if is_time else "frames, but it has only times"
            hint = f"Pass its frame rate with {format_option('fps')}."
            raise InputError(f"its intervals are in {mismatch}", hint, clip.name)
        if is_time:
            if time_unit is None:
                inferred_unit = inferred_unit or _infer_interval_unit(clip, timestamps, intervals, context)
                time_unit = inferred_unit
            timestamps = timestamps / time_unit
        name = f"{clip.name}@{start:.15g}-{end:.15g}"
        tolerance = max(_TIME_TOLERANCE, 4 * np.spacing(abs(end)))
        start_index, stop_index = np.searchsorted(timestamps, [start - tolerance, end + tolerance])
        if start_index < stop_index:
            segment = clip.slice_frames(slice(start_index, stop_index))
            recording = clip.recording or clip.name
            yield metadata.apply_to(replace(segment, name=name, recording=recording, unmasked_digest=None))
        else:
            yield Skipped(
                name, f"people are detected only from {timestamps[0]:.15g} to {timestamps[-1]:.15g}"
            )


def _get_frames_and_times(
    clip: Clip, fps: float | None
) -> tuple[NDArray[np.float64] | None, NDArray[np.float64] | None]:
    """Return a clip's frame numbers and times in seconds. With `fps`, one is derived from the other."""
    frames = clip.frame_numbers
    if frames is None:
        if clip.times is not None:
            return (np.round(clip.times * fps) if fps else None), clip.times
        frames = np.arange(len(clip.keypoints), dtype=np.float64)
    return frames, (frames / fps if fps else clip.times)


def _infer_is_time(clip: Clip, frames: NDArray[np.float64] | None, end: float, context: ReadContext) -> bool:
    """Return whether an interval without a stated unit, which ends at `end`, is in time rather than frames."""
    if frames is None or context.options.fps:
        context.add_note("Intervals are taken to be in time, both ends included.")
        return True
    if end > _MAX_OVERSHOOT * (frames[-1] + _MIN_PLAUSIBLE_FRAMES):
        problem = f"ends at frame {frames[-1]:.15g}, but an interval ends at {end:.15g}"
        raise InputError(problem, _UNIT_HINT, clip.name)
    context.add_note("Intervals are taken to be in frames, both ends included.")
    return False


def _infer_interval_unit(
    clip: Clip, times: NDArray[np.float64], intervals: Sequence[Interval], context: ReadContext
) -> float:
    """Return seconds per interval unit: 1, or the recording's time unit if only that fits the intervals."""
    last_end = max(interval.end for interval in intervals)
    if clip.time_unit != 1 and len(times) > 1:
        units_per_frame = (times[-1] - times[0]) / (len(times) - 1) / clip.time_unit
        frame_count = np.median([interval.end - interval.start for interval in intervals]) / units_per_frame
        fits_seconds = last_end <= 1.05 * times[-1] + 1
        if fits_seconds and frame_count >= _MIN_PLAUSIBLE_FRAMES:
            problem = "its intervals could be in seconds or in the recording's time unit"
            raise InputError(problem, _UNIT_HINT, clip.name)
        if not fits_seconds and frame_count >= _MIN_PLAUSIBLE_FRAMES / 2:
            context.add_note("Intervals are taken to be in the recording's time unit.")
            return clip.time_unit
        context.add_note("Intervals are taken to be in seconds.")
    if last_end > _MAX_OVERSHOOT * (times[-1] + 1):
        problem = f"ends at {times[-1]:.15g} s, but an interval ends at {last_end:.15g}"
        raise InputError(problem, _UNIT_HINT, clip.name)
    return 1
