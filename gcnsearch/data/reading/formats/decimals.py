"""Vectorized parsing of short decimal numbers, which dominates the time to read raw NTU RGB+D."""

import numpy as np
from numpy.typing import NDArray

_MAX_FRACTION_DIGITS = 14  # so that all the digits form an integer that float64 represents exactly
_POWERS_OF_TEN = 10.0 ** np.arange(_MAX_FRACTION_DIGITS + 1)
# Element n selects the last n bytes of a little-endian 64-bit word.
_TRAILING_BYTE_MASKS = np.array([2**64 - 256 ** (8 - count) for count in range(9)], np.uint64)
_BYTE_BROADCAST = 0x0101010101010101  # multiplying a byte by this repeats it across a word


def parse_decimals(text: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return `float(text[start:end])` for each pair of offsets, bit for bit.

    Numbers with one integer digit, such as `-0.1234567`, are converted eight digits at a time. All others
    fall back to `float`. `text` must have 16 bytes before the first number, and 2 after the last.
    """
    characters = np.frombuffer(text, np.uint8)
    words = np.ndarray(len(text) - 7, "<u8", text, strides=1)  # the eight bytes from each offset
    is_negative = characters.take(starts) == ord("-")
    digit_starts = starts + is_negative
    integer_parts = characters.take(digit_starts) - np.uint8(ord("0"))
    fraction_lengths = ends - digit_starts - 2
    has_fast_form = (
        (integer_parts <= 9)
        & (characters[1:].take(digit_starts) == ord("."))
        & (fraction_lengths > 0)
        & (fraction_lengths <= _MAX_FRACTION_DIGITS)
    )
    fraction_lengths *= has_fast_form  # zero for the others, which keeps the lookups below in range

    fractions, is_valid = _parse_trailing_digits(words[ends - 8], fraction_lengths)
    long_indices = np.flatnonzero(fraction_lengths > 8)
    leading_digits, is_leading_valid = _parse_trailing_digits(
        words[ends[long_indices] - 16], fraction_lengths[long_indices] - 8
    )
    fractions[long_indices] += leading_digits * 10**8
    is_valid[long_indices] &= is_leading_valid
    scales = _POWERS_OF_TEN.take(fraction_lengths)
    signs = 1 - 2 * is_negative.view(np.int8)
    values = (integer_parts * scales + fractions) / (scales * signs)

    fallback_indices = np.flatnonzero(~(has_fast_form & is_valid))
    spans = zip(starts[fallback_indices].tolist(), ends[fallback_indices].tolist(), strict=True)
    values[fallback_indices] = [float(text[start:end]) for start, end in spans]
    return values


def _parse_trailing_digits(
    words: NDArray[np.uint64], lengths: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return the integer in the last `min(length, 8)` bytes of each word, and whether those are all digits."""
    digits = (words ^ ord("0") * _BYTE_BROADCAST) & _TRAILING_BYTE_MASKS.take(lengths, mode="clip")
    is_valid = ((digits + (0x80 - 10) * _BYTE_BROADCAST) | digits) & 0x80 * _BYTE_BROADCAST == 0
    # Each multiplication adds 10, 100 or 10,000 times every lane to the adjacent lane.
    pairs = (digits * (10 << 8 | 1) >> 8) & 0x00FF00FF00FF00FF
    quads = (pairs * (100 << 16 | 1) >> 16) & 0x0000FFFF0000FFFF
    return (quads * (10_000 << 32 | 1) >> 32).view(np.int64), is_valid
