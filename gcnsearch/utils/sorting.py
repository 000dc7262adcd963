"""Natural sort order, in which runs of digits compare by numeric value."""

import re
from collections.abc import Iterable


def compute_natural_sort_key(name: str) -> tuple[str, str]:
    """Return a sort key that orders `clip2` before `clip10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def sort_naturally(names: Iterable[str]) -> list[str]:
    return sorted(names, key=compute_natural_sort_key)
