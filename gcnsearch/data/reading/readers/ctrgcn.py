"""The NTU RGB+D arrays of CTR-GCN (Chen, Zhang, Yuan, Li, Deng and Hu, ICCV 2021)."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Skeleton
from gcnsearch.data.reading.annotations.split_option import select_named_split
from gcnsearch.data.reading.arrays import create_labelled_clips
from gcnsearch.data.reading.formats.npy import list_npz_arrays
from gcnsearch.data.reading.formats.values import to_float_array
from gcnsearch.data.reading.identify import layout_for
from gcnsearch.data.reading.reader import ClipStream, ReadContext, Reader
from gcnsearch.data.reading.source import Source
from gcnsearch.utils.errors import InputError

_JOINT_COUNT = 25
_FRAME_SHAPE = (2, _JOINT_COUNT, 3)  # (M, V, C)
_FRAME_SIZE = math.prod(_FRAME_SHAPE)
_PARTS = ("train", "test")
_MAX_SAMPLED_FILES = 10


class CtrGcn(Reader):
    """CTR-GCN's `.npz` files, such as `NTU60_CS.npz`."""

    suffixes = (".npz",)
    has_splits = True

    def can_read(self, source: Source) -> bool:
        return any(map(_is_ctrgcn_file, source.list_files(*self.suffixes)[:_MAX_SAMPLED_FILES]))

    def read(self, source: Source, context: ReadContext) -> ClipStream:
        file_by_split = {
            source.get_relative_name(file): file
            for file in source.list_files(*self.suffixes)
            if _is_ctrgcn_file(file)
        }
        if not file_by_split:
            raise InputError(
                f"has no x_train and x_test of shape (clips, frames, {_FRAME_SIZE}) with y_train and y_test",
                "Check that this is a CTR-GCN `.npz` file.",
            )
        skeleton = Skeleton(layout_for(_JOINT_COUNT, context, "ntu-25"), "xyz")

        def read_split(split_name: str | None) -> ClipStream:
            arrays = list_npz_arrays(file_by_split[split_name or ""])
            for part in _PARTS:
                keypoints = arrays[f"x_{part}"]
                metadata = {"label": arrays[f"y_{part}"].read_all(), "split": [part] * len(keypoints)}
                rows = map(_unflatten_clip, keypoints)
                yield from create_labelled_clips(part, rows, len(keypoints), metadata, context, skeleton)

        return select_named_split(file_by_split, read_split, context)


def _is_ctrgcn_file(file: Path) -> bool:
    try:
        arrays = list_npz_arrays(file)
        return all(
            f"y_{part}" in arrays and arrays[f"x_{part}"].shape[2:] == (_FRAME_SIZE,) for part in _PARTS
        )
    except (InputError, KeyError):
        return False


def _unflatten_clip(row: NDArray[Any]) -> NDArray[Any]:
    """Return `row` (T, 150) as (T, M, V, C), without the copy of a single actor that NTU 120's files add."""
    keypoints = to_float_array(row).reshape(len(row), *_FRAME_SHAPE)
    return keypoints[:, :1] if np.array_equal(keypoints[:, 0], keypoints[:, 1]) else keypoints
