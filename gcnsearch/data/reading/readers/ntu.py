"""Raw NTU RGB+D 60 and 120 (Shahroudy, Liu, Ng and Wang, CVPR 2016; Liu and others, TPAMI 2020).

A `.skeleton` file is a sequence of tokens: the frame count, then for each frame its body count and its bodies.
A body is 10 fields, of which the first is the tracking id, then the joint count, then 12 fields per joint, of
which the first three are x, y and z.
"""

import codecs
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import NO_PERSON_REASON, Clip, Skeleton, Skipped
from gcnsearch.data.reading.annotations.ntu_names import NtuName, NtuProtocol
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats.decimals import parse_decimals
from gcnsearch.data.reading.identify import layout_for
from gcnsearch.data.reading.limits import MAX_TEXT_BYTES, require_file_size
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.source import Source, read_head
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.data.reading.tracking.tracker import Poses, compute_box_sides
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_JOINT_COUNT = 25
_JOINT_FIELD_COUNT = 12
_BODY_FIELD_COUNT = 10
_TOKENS_PER_BODY = _BODY_FIELD_COUNT + 1 + _JOINT_COUNT * _JOINT_FIELD_COUNT
# Token offsets from the start of a body.
_JOINT_OFFSETS = _BODY_FIELD_COUNT + 1 + _JOINT_FIELD_COUNT * np.arange(_JOINT_COUNT)
_COORDINATE_OFFSETS = (_JOINT_OFFSETS[:, None] + np.arange(3)).ravel()
_PADDING = b" " * 16  # required by `parse_decimals`
_ASCII_ZERO = ord("0")
_ASCII_SPACE = ord(" ")

# The published test for furniture: the ratio of width to height exceeds a limit in a fraction of the frames.
_MAX_ASPECT_RATIO = 0.8
_WIDE_FRAME_FRACTION = 0.69754
_MIN_MOTION_METRES = 0.01  # sensor noise moves some joint of a stationary person further than this
_DEFAULT_PROTOCOL = NtuProtocol("sub", None)
_TRUNCATION_HINT = "It may be truncated: copy it again."


class Ntu(FileReader):
    """Raw NTU RGB+D `.skeleton` files, excluding the clips in the authors' lists of missing skeletons."""

    suffixes = (".skeleton",)

    def matches(self, file: Path, head: bytes) -> bool:
        return True

    def find_recordings(self, source: Source) -> list[Recording]:
        exclusions = _read_exclusions(source)
        return [
            recording
            for recording in super().find_recordings(source)
            if recording.file.stem not in exclusions
        ]

    def read(self, source: Source, context: ReadContext) -> ClipStream:
        exclusions = _read_exclusions(source)
        for file in source.list_files(*self.suffixes):
            if file.stem in exclusions:
                yield Skipped(str(file), f"it is listed in {exclusions[file.stem]}")
        yield from super().read(source, context)

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        require_file_size(recording.file, MAX_TEXT_BYTES)
        frames, ids, poses = _parse_bodies(recording.file.read_bytes())
        if not len(frames):
            yield Skipped(str(recording.file), NO_PERSON_REASON)
            return
        skeleton = Skeleton(layout_for(_JOINT_COUNT, context, "ntu-25"), "xyz")
        detections = Detections(skeleton, poses, frames, ids=ids, is_ghost=_is_ghost)
        name = NtuName.parse(recording.file.stem)
        if name and not (context.options.split or context.options.expected):
            context.add_note(
                "Using NTU RGB+D's cross-subject split; "
                f"{format_option('split', 'xview')} or {format_option('split', 'xset')} selects another."
            )
        for clip in detections.to_clips(recording.name, context):
            if name and isinstance(clip, Clip):
                label = str(name.action - 1)  # 0-based, as in every other format of this dataset
                split = _DEFAULT_PROTOCOL.get_split(name)
                clip = replace(clip, label=label, subject=str(name.performer), split=split)
            yield clip


def _read_exclusions(source: Source) -> dict[str, str]:
    """Map each clip name in a `*missing*.txt` file, in or next to the source directory, to that file's name."""
    if not source.path.is_dir():
        return {}
    text_files = [*source.list_files(".txt"), *source.path.resolve().parent.glob("*.txt")]
    exclusion_files = [file for file in text_files if "missing" in file.name.lower() and file.is_file()]
    return {
        name.decode(): file.name
        for file in exclusion_files
        for name in re.findall(rb"(?:[SCPRA]\d{3}){5}", read_head(file))
    }


class _Tokens:
    """The whitespace-separated tokens of a file, located in one vectorized pass. Line breaks are not significant."""

    def __init__(self, content: bytes) -> None:
        # The sentinel token gives the last real token a successor, and therefore an end offset.
        self.text = b"".join([_PADDING, content.removeprefix(codecs.BOM_UTF8), _PADDING, b"end", _PADDING])
        self.characters = np.frombuffer(self.text, np.uint8)
        is_space = self.characters <= _ASCII_SPACE
        self.separator_offsets = np.flatnonzero(is_space[:-1] > is_space[1:])  # of the byte before each token
        self.count = len(self.separator_offsets) - 1

    def get_bytes(self, indices: NDArray[np.int64]) -> list[bytes]:
        starts = self.separator_offsets[indices].tolist()
        ends = self.separator_offsets[indices + 1].tolist()
        return [self.text[start:end].strip() for start, end in zip(starts, ends, strict=True)]

    def parse_floats(self, indices: NDArray[np.int64]) -> NDArray[np.float64]:
        starts = self.separator_offsets.take(indices) + 1
        ends = self.separator_offsets.take(indices + 1)
        try:
            return parse_decimals(self.text, starts, ends)
        except ValueError as error:
            raise InputError(f"a coordinate is not a number ({str(error)[:100]})", "Copy it again.") from None

    def create_error(self, index: int, problem: str) -> InputError:
        """Return an error that names the line of the token at `index`."""
        line_number = self.text.count(b"\n", 0, self.separator_offsets[index] + 1) + 1
        return InputError(f"line {line_number}: {problem}", "The file is corrupt: copy it again.")


def _parse_bodies(content: bytes) -> tuple[NDArray[np.float64], NDArray[np.int64], Poses]:
    """Return the frame indices (N,), the ids (N,) and the coordinates (N, 25, 3) of the bodies in a file."""
    tokens = _Tokens(content)
    body_counts = _parse_body_counts(tokens)
    frames = np.repeat(np.arange(len(body_counts)), body_counts)
    # A body is preceded by the frame count, the body counts up to its frame, and all earlier bodies.
    body_starts = 2 + frames + _TOKENS_PER_BODY * np.arange(len(frames))
    _require_joint_counts(tokens, body_starts + _BODY_FIELD_COUNT)
    index_by_id: dict[bytes, int] = {}  # tracking ids have too many digits for a float
    ids = [index_by_id.setdefault(body_id, len(index_by_id)) for body_id in tokens.get_bytes(body_starts)]
    coordinates = tokens.parse_floats((body_starts[:, None] + _COORDINATE_OFFSETS).ravel())
    return frames.astype(np.float64), np.array(ids, np.int64), coordinates.reshape(-1, _JOINT_COUNT, 3)


def _require_joint_counts(tokens: _Tokens, indices: NDArray[np.int64]) -> None:
    """Raise `InputError` unless every token at `indices` is `25`."""
    first, second, third = tokens.characters[tokens.separator_offsets[indices, None] + (1, 2, 3)].T
    is_invalid = (first != ord("2")) | (second != ord("5")) | (third > _ASCII_SPACE)
    if is_invalid.any():
        raise tokens.create_error(indices[is_invalid.argmax()], f"a body must have {_JOINT_COUNT} joints")


def _parse_body_counts(tokens: _Tokens) -> NDArray[np.int64]:
    """Return the body count of each frame. It is one digit, since the sensor tracks at most six bodies."""
    text = tokens.text
    offsets = tokens.separator_offsets.data  # a memoryview yields Python integers, which index faster
    frame_count_token = text[offsets[0] : offsets[min(1, tokens.count)]].strip()
    if not (frame_count_token.isdigit() and len(frame_count_token) < 10):
        raise tokens.create_error(0, "expected the frame count")
    body_counts = []
    index = 1
    for _ in range(int(frame_count_token)):
        if index >= tokens.count:
            raise InputError("ends before its last frame", _TRUNCATION_HINT)
        offset = offsets[index]
        body_count = text[offset + 1] - _ASCII_ZERO
        if not 0 <= body_count <= 9 or text[offset + 2] > _ASCII_SPACE:
            raise tokens.create_error(index, "expected the body count")
        body_counts.append(body_count)
        index += 1 + body_count * _TOKENS_PER_BODY
    if index > tokens.count:
        raise InputError("ends within its last frame", _TRUNCATION_HINT)
    if index < tokens.count:
        raise tokens.create_error(
            index, f"there are more frames than the {len(body_counts)} that line 1 declares"
        )
    return np.array(body_counts, np.int64)


def _is_ghost(poses: Poses) -> bool:
    """Return whether a track (T, V, 3) is too wide or too still to be a person."""
    sides = compute_box_sides(poses)
    wide_frame_count = np.count_nonzero(sides[:, 0] > _MAX_ASPECT_RATIO * sides[:, 1])
    if wide_frame_count >= _WIDE_FRAME_FRACTION * len(poses):
        return True
    return bool(len(poses) > 1 and np.abs(poses - poses[0]).max() < _MIN_MOTION_METRES)
