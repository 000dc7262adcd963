"""Recognized names of columns, directories and splits, and the normalization of names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from gcnsearch.data.clip import NamedSplit
from gcnsearch.utils.errors import InputError

Role = TypeVar("Role")

# Space-separated normalized column names, in order of precedence.
CLIP_COLUMNS = (
    "clip clipid clipname video videoid videoname sequence sequenceid seq recording recordingid "
    "sample sampleid"
)
FILE_COLUMNS = "file filename filepath path"
FRAME_COLUMNS = "frame frameid frameindex frameidx framenumber framenum frameno framecount"
# Seconds per unit.
TIME_UNITS = {
    name: seconds
    for seconds, names in {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec millis millisecond milliseconds",
        1e-6: "us μs usec micros microseconds",
        1e-9: "ns nsec nanos nanoseconds",
        60.0: "min minutes",
    }.items()
    for name in names.split()
}


def add_time_units(names: str) -> str:
    """Return every combination of one of the space-separated `names` and a time unit suffix."""
    return " ".join(name + unit for name in names.split() for unit in TIME_UNITS)


TIME_COLUMNS = f"time timestamp {add_time_units('time timestamp')} seconds milliseconds ms t tms tsec"
LABEL_COLUMNS = (
    "label labelname class classname action activity gesture exercise sign category labelid classid target"
)
SUBJECT_COLUMNS = "subject subjectid participant participantid performer actor signer patient user userid"
SUBJECT_PREFIX = "(?:s|p|sub|subj|subject|participant|person|user|signer|actor)[-_ ]?"  # a regular expression
SPLIT_COLUMNS = "split subset partition set"

SPLIT_ALIASES: dict[str, NamedSplit] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
    "val": "val",
}
_SPLIT_SUFFIX = re.compile(
    rf"(?:(.*)[-_ ])?({'|'.join(SPLIT_ALIASES)})(?:[-_ ]?(?:set|data))?[-_ ]?(\d*)", re.I | re.A
)


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC form, without NUL characters and surrounding whitespace."""
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


def normalize_name(name: str) -> str:
    """Return `name` in lower case and without punctuation: `Left Hip` becomes `lefthip`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def normalize_column_name(cell: str) -> str:
    """Return a normalized header cell without its unit: `Hip X (mm)` becomes `hipx`."""
    return normalize_name(re.sub(r"(?i)(?<=.)[(\[](?![xyz][)\]])[^\d()\[\]]{0,20}[)\]]\s*$", "", cell))


def find_columns(header: Sequence[str], roles: Mapping[Role, str]) -> dict[Role, int]:
    """Return the column index of each role that `header` has.

    Args:
        header: The header row.
        roles: The space-separated normalized column names of each role, in order of precedence.

    Raises:
        InputError: If several columns have the name that a role selects.
    """
    indices_by_name = defaultdict(list)
    for index, cell in enumerate(header):
        indices_by_name[normalize_column_name(cell)].append(index)
    columns = {}
    for role, aliases in roles.items():
        indices = next((indices_by_name[alias] for alias in aliases.split() if alias in indices_by_name), [])
        if len(indices) > 1:
            raise InputError(f"two columns are named '{header[indices[0]]}'", "Rename or remove one.")
        if indices:
            columns[role] = indices[0]
    return columns


def parse_split_suffix(name: str) -> tuple[str, NamedSplit] | None:
    """Return the remainder and the split of a name such as `kinetics_train` or `val1`, or None."""
    match = _SPLIT_SUFFIX.fullmatch(name)
    return ((match[1] or "") + match[3], SPLIT_ALIASES[match[2].lower()]) if match else None


def parse_split_name(text: str | None) -> NamedSplit | None:
    """Return the split that `text` names, or None if it is empty. Raise `InputError` for other text."""
    if not text:
        return None
    name = normalize_name(text)
    if name not in SPLIT_ALIASES:
        raise InputError(
            f"'{text}' is not a split",
            "Use train, validation or test. If the column means something else, rename it.",
        )
    return SPLIT_ALIASES[name]
