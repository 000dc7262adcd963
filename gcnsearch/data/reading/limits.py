"""Input size limits. They exceed real use, and stop a corrupt file from exhausting memory or disk."""

import math
from pathlib import Path

from gcnsearch.utils.errors import InputError

MAX_FILES = 20_000_000
MAX_DIRECTORY_DEPTH = 16
MAX_TIMESTAMP = 1e20  # applies to frame numbers too
MAX_PEOPLE = 64  # per frame
MAX_CLIP_VALUES = 250_000_000  # frames × people × joints × channels
MAX_TEXT_BYTES = 10**9  # for files that are parsed in memory: JSON, text, and a decompressed workbook
MAX_TABLE_BYTES = 20 * 10**9
MAX_TABLE_CELLS = 2 * 10**9  # for Parquet, whose file size does not bound its content
MAX_PICKLE_BYTES = 20 * 10**9
MAX_EXTRACTED_BYTES = 200 * 10**9
MAX_COMPRESSION_RATIO = 1000


def require_file_size(file: Path, max_bytes: int) -> None:
    """Raise `InputError` if `file` is empty or larger than `max_bytes`."""
    size = file.stat().st_size
    if not size:
        raise InputError("is empty", "Write or copy it again.", file)
    if size > max_bytes:
        raise InputError(
            f"has {size:,} bytes, over the limit of {max_bytes:,}", "Split it into several files.", file
        )


def compute_extraction_limit(archive: Path) -> int:
    """Return the maximum number of bytes that `archive` may decompress to."""
    return min(MAX_EXTRACTED_BYTES, 10**9 + MAX_COMPRESSION_RATIO * archive.stat().st_size)


def require_clip_size(*shape: int) -> None:
    """Raise `InputError` if a clip of `shape` exceeds MAX_CLIP_VALUES. Call it before allocating the clip."""
    if math.prod(shape) > MAX_CLIP_VALUES:
        raise InputError(
            f"a clip of shape {shape} is over the limit of {MAX_CLIP_VALUES:,} values",
            "Split the recording, or keep fewer people.",
        )
