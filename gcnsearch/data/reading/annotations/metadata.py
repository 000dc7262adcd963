"""A clip's label, subject and split, independent of their source."""

from dataclasses import replace
from typing import NamedTuple

from gcnsearch.data.clip import Clip, NamedSplit
from gcnsearch.data.reading.annotations.ntu_names import NtuName
from gcnsearch.data.reading.reader import ClipStream, map_clips


class ClipMetadata(NamedTuple):
    """The annotations of a clip or an interval."""

    label: str | None = None
    subject: str | None = None
    split: NamedSplit | None = None

    def apply_to(self, clip: Clip) -> Clip:
        """Return a copy of `clip` with the non-empty fields set."""
        return replace(clip, **{key: value for key, value in self._asdict().items() if value})


def annotate_from_ntu_names(clips: ClipStream) -> ClipStream:
    """Set each missing subject to the performer in the clip's NTU RGB+D name, if it has one."""

    def annotate_clip(clip: Clip) -> Clip:
        name = None if clip.subject else NtuName.parse(clip.name)
        return replace(clip, subject=str(name.performer)) if name else clip

    return map_clips(clips, annotate_clip)
