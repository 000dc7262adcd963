"""Conversion of frame numbers, times and image names to evenly spaced frame indices."""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.reading.formats.cells import TextColumn, parse_timestamps
from gcnsearch.data.reading.limits import MAX_TIMESTAMP
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError

# A clip's length is limited to MAX_EMPTY_FRAMES + MAX_EMPTY_PER_FRAME × the number of frames in the source.
MAX_EMPTY_FRAMES = 10_000
MAX_EMPTY_PER_FRAME = 200
MAX_FRAME_STEP = 4  # integers with a larger median step are milliseconds, not frame numbers
_MAX_GAP_SECONDS = 10
_MAX_NAME_LENGTH = 500

IMAGE_SUFFIX = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp)$", re.IGNORECASE)
_NUMBERED_NAME = re.compile(r"(.*?)[-_. /\\]*(?:frame[-_ ]?)?(\d{1,15})\)?(\D*)", re.IGNORECASE)
_TIMESTAMPED_NAME = re.compile(
    r"(.*?)(?:(\d{4}-\d\d-\d\d)[T_ ]|^)(\d\d?)[:_-](\d\d)[:_-](\d\d(?:\.\d+)?)Z?(?: \(\d+\))?"
)


def compute_frame_indices(timestamps: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the frame index of each of the increasing `timestamps`. Gaps leave frames empty."""
    gaps = np.diff(timestamps)
    if (gaps == gaps[:1]).all():
        return np.arange(len(timestamps))
    step = np.quantile(gaps, 0.5, method="lower")
    if (gaps == gaps.round()).all() and gaps.max() < 2**53:
        divisor = np.gcd.reduce(gaps.astype(np.int64))
        if step <= MAX_FRAME_STEP * divisor:
            step = divisor
    with np.errstate(over="ignore", invalid="ignore"):
        frame_steps = np.maximum(1, (gaps / step).round())
        if not frame_steps.sum() <= MAX_EMPTY_FRAMES + MAX_EMPTY_PER_FRAME * len(timestamps):
            gap_index = gaps.argmax()
            raise InputError(
                f"the frames jump from {timestamps[gap_index]:.15g} to {timestamps[gap_index + 1]:.15g}, "
                "which leaves nearly all of the clip empty",
                "Correct the number, or split the clip in two.",
            )
    return np.concatenate([[0], frame_steps.cumsum()]).astype(np.int64)


def parse_frame_name(name: str) -> tuple[str, int] | None:
    """Return the video name and frame number of a name such as `walk_frame012.jpg`, or None."""
    match = _match_image_name(_NUMBERED_NAME, name)
    if not match:
        return None
    prefix, number, suffix = match.groups()
    return prefix.rstrip("( ") + suffix, int(number)


def parse_image_names(
    names: Sequence[str], context: ReadContext
) -> tuple[list[str], NDArray[np.float64], bool]:
    """Return each image's video name, its frame number or time in seconds, and whether those are times."""
    timestamps = [timestamp for name in names if (timestamp := _parse_timestamped_name(name))]
    if names and len(timestamps) == len(names):
        times = np.array([seconds for _, seconds in timestamps])
        return _group_images_by_time(names, timestamps, context), times, True
    videos = []
    frame_numbers = []
    for name in names:
        parsed = parse_frame_name(name)
        if not parsed:
            raise InputError(
                f"the frame '{name[:80]}' has no number",
                "Name each frame by a number, a time, or a name that ends in a number, such as walk_012.jpg.",
            )
        video, frame_number = parsed
        videos.append(video)
        frame_numbers.append(frame_number)
    return videos, np.array(frame_numbers, np.float64), False


def parse_frame_column(column: TextColumn, context: ReadContext) -> NDArray[np.float64]:
    """Return each row's frame number, from a column of numbers or of the image names of one video."""
    numbers = np.array(parse_timestamps(column.values, is_integer=True), np.float64)
    if not (np.abs(numbers) < MAX_TIMESTAMP).all():
        videos, numbers, _ = parse_image_names(column.values, context)
        video_count = len(set(videos))
        if video_count > 1:
            raise InputError(f"contains the frames of {video_count} videos", "Write one file per video.")
    return numbers[column.codes]


def _match_image_name(pattern: re.Pattern[str], name: str) -> re.Match[str] | None:
    return pattern.fullmatch(IMAGE_SUFFIX.sub("", name)) if len(name) <= _MAX_NAME_LENGTH else None


def _parse_timestamped_name(name: str) -> tuple[str, float] | None:
    """Return the camera prefix and the time in seconds of a name such as `cam_2024-05-03_10-15-02.jpg`."""
    match = _match_image_name(_TIMESTAMPED_NAME, name)
    if not match:
        return None
    camera, day, hours, minutes, seconds = match.groups()
    try:
        days = (date.fromisoformat(day) - date(1970, 1, 1)).days if day else 0
    except ValueError:
        return None
    return camera, ((days * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds)


def _group_images_by_time(
    names: Sequence[str], timestamps: Sequence[tuple[str, float]], context: ReadContext
) -> list[str]:
    """Return each image's video name. A long gap starts a new video, which is named after its first image."""
    videos = [""] * len(names)
    video = ""
    previous_camera = None
    previous_seconds = 0.0
    for index in sorted(range(len(names)), key=timestamps.__getitem__):
        camera, seconds = timestamps[index]
        if camera != previous_camera or seconds - previous_seconds > _MAX_GAP_SECONDS:
            video = IMAGE_SUFFIX.sub("", names[index])
        videos[index] = video
        previous_camera = camera
        previous_seconds = seconds
    if len(set(videos)) == 1:
        return [""] * len(names)
    context.add_note(f"Frames are named by their time; a gap of over {_MAX_GAP_SECONDS} s starts a new clip.")
    return videos
