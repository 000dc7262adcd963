"""UTD-MHAD's skeleton modality (Chen, Jafari and Kehtarnavaz, ICIP 2015)."""

import re
from pathlib import Path

import numpy as np

from gcnsearch.data.clip import Clip, Skeleton
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats.matlab import read_matrix
from gcnsearch.data.reading.formats.values import to_float_array
from gcnsearch.data.reading.identify import layout_for
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.source import Source
from gcnsearch.utils.errors import InputError

_JOINT_COUNT = 20
_FILE_STEM = re.compile(r"(a(\d+)_s(\d+)_t\d+)_skeleton", re.IGNORECASE)  # action, subject, trial
_ACTIONS = (
    "swipe left", "swipe right", "wave", "clap", "throw", "cross arms", "basketball shoot", "draw x",
    "circle clockwise", "circle counter-clockwise", "triangle", "bowling", "boxing", "baseball swing",
    "tennis forehand", "arm curl", "tennis serve", "push", "knock", "catch", "pick up and throw", "jog",
    "walk", "sit to stand", "stand to sit", "lunge", "squat",
)  # fmt: skip


class UtdMhad(FileReader):
    """UTD-MHAD's `Skeleton` directory of MATLAB files. Odd subjects are for training, and even ones for testing."""

    suffixes = (".mat",)
    title = "UTD-MHAD"
    class_order = _ACTIONS

    def find_recordings(self, source: Source) -> list[Recording]:
        # The depth and inertial recordings are MATLAB files too.
        return [
            recording
            for recording in super().find_recordings(source)
            if _FILE_STEM.fullmatch(recording.file.stem)
        ]

    def can_read(self, source: Source) -> bool:
        return any(self.matches(file, b"") for file in source.list_files(*self.suffixes))

    def matches(self, file: Path, head: bytes) -> bool:
        return bool(_FILE_STEM.fullmatch(file.stem))

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        # MATLAB drops the frame axis of a one-frame clip.
        values = to_float_array(np.atleast_3d(read_matrix(recording.file, "d_skel")))
        if values.shape[:-1] != (_JOINT_COUNT, 3):
            problem = f"`d_skel` has shape {values.shape}, expected ({_JOINT_COUNT}, 3, frames)"
            raise InputError(problem, "Copy it again.")
        name, action, subject = _FILE_STEM.findall(recording.file.stem)[0]
        if not 1 <= int(action) <= len(_ACTIONS):
            raise InputError(f"UTD-MHAD has no action {action}", "Check the file name.")
        yield Clip(
            name,
            values.transpose(2, 0, 1)[:, None],
            label=_ACTIONS[int(action) - 1],
            subject=str(int(subject)),
            split="train" if int(subject) % 2 else "test",
            skeleton=Skeleton(layout_for(_JOINT_COUNT, context, "utd-20"), "xyz"),
        )
