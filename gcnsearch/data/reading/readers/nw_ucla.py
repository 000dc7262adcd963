"""Northwestern-UCLA Multiview Action 3D (Wang, Nie, Xia, Wu and Zhu, CVPR 2014)."""

import re
from pathlib import Path

from pydantic import BaseModel

from gcnsearch.data.clip import NO_PERSON_REASON, Clip, Skeleton, Skipped
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats.documents import OptionalFloat, convert_nested_lists, read_document
from gcnsearch.data.reading.identify import layout_for
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.utils.errors import InputError

_FILE_STEM = re.compile(r"a(\d\d)_s(\d\d)_e\d\d_v(\d\d)", re.IGNORECASE)  # action, subject, environment, view
_TEST_VIEW = 3
_ACTIONS = {
    1: "pick up with one hand",
    2: "pick up with two hands",
    3: "drop trash",
    4: "walk around",
    5: "sit down",
    6: "stand up",
    8: "donning",
    9: "doffing",
    11: "throw",
    12: "carry",
}


class _Document(BaseModel):
    skeletons: list[list[tuple[OptionalFloat, OptionalFloat, OptionalFloat]]]  # (T, V, 3)


class NwUcla(FileReader):
    """NW-UCLA's `all_sqe` directory of JSON files. Views 1 and 2 are for training, and view 3 for testing."""

    suffixes = (".json",)
    title = "NW-UCLA"
    class_order = tuple(_ACTIONS.values())

    def matches(self, file: Path, head: bytes) -> bool:
        return b'"skeletons"' in head

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        document = read_document(recording.file, _Document)
        if not document.skeletons:
            yield Skipped(recording.name, NO_PERSON_REASON)
            return
        keypoints = convert_nested_lists(document.skeletons, "`skeletons`", ndim=3)[:, None]
        skeleton = Skeleton(layout_for(keypoints.shape[2], context, "ucla-20"), "xyz")
        match = _FILE_STEM.fullmatch(recording.file.stem)
        if not match:
            yield Clip(recording.name, keypoints, skeleton=skeleton)
            return
        action, subject, view = map(int, match.groups())
        if action not in _ACTIONS:
            raise InputError(f"NW-UCLA has no action {action}", "Check the file name.")
        yield Clip(
            recording.file.stem,
            keypoints,
            label=_ACTIONS[action],
            subject=str(subject),
            split="test" if view == _TEST_VIEW else "train",
            skeleton=skeleton,
        )
