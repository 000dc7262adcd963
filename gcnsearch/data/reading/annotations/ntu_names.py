"""NTU RGB+D clip names and standard splits, independent of the file format."""

import re
from typing import NamedTuple

from gcnsearch.data.clip import Split

_CLIP_NAME = re.compile(r"S(\d{3})C(\d{3})P(\d{3})R\d{3}A(\d{3})")
_PROTOCOL_NAME = re.compile(r"(?:ntu)?(60|120)?[xc](sub|view|set|s|v)(60|120)?")
_ABBREVIATIONS = {"s": "sub", "v": "view"}
_TRAINING_PERFORMERS = {
    1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38, 45, 46, 47, 49, 50, 52, 53, 54,
    55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83, 84, 85, 86, 89, 91, 92, 93, 94, 95, 97, 98, 100, 103,
}  # fmt: skip


class NtuName(NamedTuple):
    """The fields of a clip name such as `S001C002P003R002A013`."""

    setup: int
    camera: int
    performer: int
    action: int  # 1-based

    @classmethod
    def parse(cls, name: str) -> "NtuName | None":
        match = _CLIP_NAME.search(name)
        return cls(*map(int, match.groups())) if match else None


class NtuProtocol(NamedTuple):
    """A standard split."""

    criterion: str  # sub, view or set
    action_count: int | None  # 60 or 120, if the protocol's name includes it

    @classmethod
    def parse(cls, name: str) -> "NtuProtocol | None":
        """Parse `xsub`, `xview` or `xset`, with an optional prefix or suffix of 60 or 120."""
        match = _PROTOCOL_NAME.fullmatch(re.sub(r"[-_ ]", "", name.lower()))
        if not match:
            return None
        prefix, criterion, suffix = match.groups()
        action_count = prefix or suffix
        return cls(_ABBREVIATIONS.get(criterion, criterion), int(action_count) if action_count else None)

    def get_split(self, name: NtuName) -> Split:
        """Return the split to which this protocol assigns the clip `name`."""
        is_training = {
            "sub": name.performer in _TRAINING_PERFORMERS,
            "view": name.camera != 1,
            "set": name.setup % 2 == 0,
        }
        return "train" if is_training[self.criterion] else "test"
