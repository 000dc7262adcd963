"""The arrays of ST-GCN, 2s-AGCN, MS-G3D and GCN-NAS: `<part>_data_joint.npy` with `<part>_label.pkl`."""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Skeleton
from gcnsearch.data.reading.annotations.split_option import select_named_split
from gcnsearch.data.reading.arrays import CHANNEL_SAMPLE_CLIP_COUNT, create_labelled_clips
from gcnsearch.data.reading.formats.npy import StoredArray
from gcnsearch.data.reading.formats.pickles import read_pickle
from gcnsearch.data.reading.formats.values import to_float_array, to_text_column
from gcnsearch.data.reading.identify import could_be_scores, infer_channels, layout_for
from gcnsearch.data.reading.reader import ClipStream, ReadContext, Reader
from gcnsearch.data.reading.schema.axes import transpose_clip
from gcnsearch.data.reading.source import Source
from gcnsearch.utils.errors import InputError, error_location
from gcnsearch.utils.option_names import format_option

_FILE_NAME = re.compile(r"(train|val|test)_(data_joint\.npy|data\.npy|label\.pkl)", re.IGNORECASE)
_MAX_PADDED_FRAMES = 1000  # longer arrays are not checked for loop padding; the published ones have 300


class Agcn(Reader):
    """`train_data_joint.npy` and `train_label.pkl`, and the same for `val`, as 2s-AGCN writes them."""

    suffixes = (".npy", ".pkl")
    has_splits = True

    def can_read(self, source: Source) -> bool:
        return bool(_find_array_files(source))

    def read(self, source: Source, context: ReadContext) -> ClipStream:
        files_by_directory = _find_array_files(source)
        if not files_by_directory:
            raise InputError("has no train_data_joint.npy or val_data_joint.npy", "Check the directory.")

        def read_split(directory: str | None) -> ClipStream:
            file_by_part = files_by_directory[directory or ""]
            # With only a training part, the clips get no split, and are split like any other data.
            has_split = list(file_by_part) != ["train"]
            for part in sorted(file_by_part):
                yield from _read_part(part, file_by_part[part], part if has_split else None, context)

        return select_named_split(files_by_directory, read_split, context)


def _find_array_files(source: Source) -> dict[str, dict[str, Path]]:
    """Return the array files by directory and part. Each directory, such as `xsub` or `xview`, is a split."""
    files_by_directory: dict[str, dict[str, Path]] = defaultdict(dict)
    for file in source.list_files(".npy", ".pkl"):
        if not (match := _FILE_NAME.fullmatch(file.name)):
            continue
        part = match[1]
        array_file = file.with_name(f"{part}_data_joint.npy")
        if not array_file.is_file():
            array_file = file.with_name(f"{part}_data.npy")  # a generic name, so it needs its labels file
            if not (array_file.is_file() and _get_labels_path(array_file).is_file()):
                continue
        directory = source.get_relative_name(file).rpartition("/")[0]
        files_by_directory[directory][part.lower()] = array_file
    return files_by_directory


def _get_labels_path(array_file: Path) -> Path:
    return array_file.with_name(f"{array_file.name.partition('_')[0]}_label.pkl")


def _read_part(part: str, file: Path, split: str | None, context: ReadContext) -> ClipStream:
    array = StoredArray(file)
    if len(array.shape) != 5:
        hint = "The axes must be (clips, channels, frames, joints, people)."
        raise InputError(f"has the shape {array.shape}, expected 5 axes", hint, file)
    metadata = _read_metadata(_get_labels_path(file), len(array), context) | {"split": [split] * len(array)}
    sample = np.concatenate(
        [transpose_clip(to_float_array(row), "CTVM") for row in islice(array, CHANNEL_SAMPLE_CLIP_COUNT)]
    )
    rows = (_remove_loop_padding(transpose_clip(row, "CTVM")) for row in array)
    return create_labelled_clips(part, rows, len(array), metadata, context, _infer_skeleton(sample, context))


def _read_metadata(file: Path, clip_count: int, context: ReadContext) -> dict[str, Any]:
    """Return the `name` and `label` columns from a labels pickle, or no columns if `file` does not exist."""
    if not file.is_file():
        context.add_note(f"There is no {file.name}, so the clips have no labels.")
        return {}
    content = read_pickle(file)
    if not (isinstance(content, tuple | list) and len(content) == 2):
        raise InputError("is not a pair of names and labels", "Check that this is the right file.", file)
    with error_location(file):
        names = to_text_column(content[0], "name", clip_count)
        labels = to_text_column(content[1], "label", clip_count)
    return {"name": [name.removesuffix(".skeleton") if name else None for name in names], "label": labels}


def _infer_skeleton(sample: NDArray[Any], context: ReadContext) -> Skeleton:
    """Return the skeleton of `sample` (T, M, V, C): usually NTU RGB+D's x, y, z or Kinetics' x, y, score."""
    joint_count, channel_count = sample.shape[2:]
    has_scores = channel_count == 3 and could_be_scores(sample)
    default_layouts = ["openpose-18"]
    if channel_count == 3 and not has_scores:
        default_layouts.append("ntu-25")
    layout = layout_for(joint_count, context, *default_layouts)
    if layout.name == "openpose-18" and has_scores and not context.options.channels:
        skeleton = Skeleton(layout, "xys")
    else:
        skeleton = Skeleton(layout, infer_channels(sample, layout, context))
    if not (context.layout or context.options.channels):
        context.add_note(
            f"Assuming that the arrays are {skeleton}; "
            f"{format_option('layout')} and {format_option('channels')} override this."
        )
    return skeleton


def _remove_loop_padding(keypoints: NDArray[Any]) -> NDArray[Any]:
    """Truncate `keypoints` (T, M, V, C) to one period of its first person. NTU clips are padded by looping."""
    if len(keypoints) > _MAX_PADDED_FRAMES or not keypoints[0, 0].any():
        return keypoints
    poses = keypoints[:, 0]
    for period in np.flatnonzero(poses[1:, 0, 0] == poses[0, 0, 0]) + 1:
        if np.array_equal(poses[period], poses[0]) and np.array_equal(poses[period:], poses[:-period]):
            return keypoints[:period]
    return keypoints
