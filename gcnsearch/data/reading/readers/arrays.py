"""The reader of plain NumPy arrays, in files or in memory."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsearch.data.clip import NO_PERSON_REASON, Skipped
from gcnsearch.data.dataset import ArrayReader, Dataset
from gcnsearch.data.layout import MAX_JOINTS, Layout, load_layout
from gcnsearch.data.reading import names
from gcnsearch.data.reading.annotations.metadata import ClipMetadata
from gcnsearch.data.reading.arrays import create_labelled_clips, read_array_clips
from gcnsearch.data.reading.filewise import FileReader, Recording, group_frame_files, split_frame_name
from gcnsearch.data.reading.formats.npy import StoredArray, list_npz_arrays
from gcnsearch.data.reading.formats.values import to_float_array
from gcnsearch.data.reading.names import SPLIT_ALIASES, normalize_name
from gcnsearch.data.reading.pipeline import conform_clips, create_recordings
from gcnsearch.data.reading.reader import ClipStream, ReadContext, ReadOptions, is_labels_array, map_clips
from gcnsearch.data.reading.skipped_files import skip_failures, try_parse
from gcnsearch.data.reading.source import Source, resolve_letter_case
from gcnsearch.data.reading.timeline import parse_frame_name
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.data.store import create_in_memory_dataset
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.sorting import compute_natural_sort_key

# The normalized array names, separated by spaces, that denote each field.
_FIELD_ALIASES = {
    "keypoints": "x keypoint data pose skeleton joint landmark arr0",
    "label": f"y {names.LABEL_COLUMNS} classes",
    "subject": names.SUBJECT_COLUMNS,
    "split": names.SPLIT_COLUMNS,
    "name": "name",
    "length": "length",
    "parents": "parent",
}
_FIELD_BY_ALIAS = {alias: field for field, aliases in _FIELD_ALIASES.items() for alias in aliases.split()}
_MAX_PROBED_FRAME_FILES = 8
_NO_SPLIT = ""


class _ArrayRole(NamedTuple):
    """The meaning of an array's name: `X_train` is the field `keypoints` of the split `train`."""

    field: str
    split_name: str


_UNSPLIT_KEYPOINTS = _ArrayRole("keypoints", _NO_SPLIT)


class Arrays(FileReader, ArrayReader):
    """Plain `.npy` and `.npz` arrays: one clip or frame per file, or `x` with `y`, or `x_train` and so on."""

    suffixes = (".npy", ".npz")
    is_generic = True

    def matches(self, file: Path, head: bytes) -> bool:
        return head.startswith((b"\x93NUMPY", b"PK"))

    def find_recordings(self, source: Source) -> list[Recording]:
        files = source.list_files(*self.suffixes)
        if len(files) > 1 and all(
            _parse_role(file.stem) and file.parent == source.directory for file in files
        ):
            return [Recording(source.path.resolve().name, files)]  # such as X.npy and y.npy
        sequences = [group for group in group_frame_files(files, source) if _is_frame_sequence(group)]
        frame_files = {file for sequence in sequences for file in sequence.files}
        array_files = [file for file in files if file not in frame_files]
        labels_files = {_find_labels_file(file) for file in array_files}
        recordings = [
            Recording(source.get_relative_name(file), [file])
            for file in array_files
            if file not in labels_files
        ]
        if not sequences:
            return recordings
        return sorted(
            [*sequences, *recordings], key=lambda recording: compute_natural_sort_key(str(recording.file))
        )

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        if _is_frame_sequence(recording):
            yield from _read_frame_sequence(recording, context)
            return
        arrays = _open_arrays(recording)
        if arrays and all(array.is_empty for array in arrays.values()):
            yield Skipped(recording.name, NO_PERSON_REASON)
            return

        fields_by_split = _group_arrays_by_split(arrays)
        unsplit_fields = fields_by_split[_NO_SPLIT]
        if labels_file := _choose_labels_file(recording, len(arrays), context):
            unsplit_fields["label"] = StoredArray(labels_file)
        if "parents" in unsplit_fields and not (context.layout or context.sidecar_layout):
            context.add_note("The layout comes from `parents`.")
            context = replace(context, layout=_create_tree_layout(unsplit_fields["parents"]))

        if not any("keypoints" in fields for fields in fields_by_split.values()):
            raise InputError(
                f"has no keypoints among the arrays {', '.join(arrays)[:200]}",
                "Name the keypoint array `x` or `keypoints`.",
            )
        for split_name, fields in fields_by_split.items():
            if "keypoints" not in fields:
                continue
            metadata = {
                field: array.read_all()
                for field, array in fields.items()
                if field not in ("keypoints", "parents")
            }
            name = context.get_clip_name(recording.name, split_name)
            clips = read_array_clips(name, fields["keypoints"], metadata, context)
            yield from map_clips(clips, ClipMetadata(split=SPLIT_ALIASES.get(split_name)).apply_to)

    def create_dataset(
        self,
        name: str,
        keypoints: ArrayLike | Sequence[ArrayLike],
        metadata: Mapping[str, ArrayLike | None],
        *,
        layout: Layout | StrPath | None,
        channels: str | None,
        axes: str | None,
    ) -> Dataset:
        options = ReadOptions(layout=layout, channels=channels, axes=axes)
        context = ReadContext(options, load_layout(layout) if layout else None)
        arrays = (
            [np.asarray(clip) for clip in keypoints]
            if isinstance(keypoints, list | tuple)
            else np.asarray(keypoints)
        )
        columns = {field: np.asarray(values) for field, values in metadata.items() if values is not None}
        clips = conform_clips(read_array_clips("clip", arrays, columns, context), context)
        recordings = replace(
            create_recordings(name, clips, context), read_settings=options.to_settings("arrays")
        )
        return create_in_memory_dataset(recordings)


def _open_arrays(recording: Recording) -> dict[str, StoredArray]:
    if recording.file.suffix.lower() == ".npz":
        return list_npz_arrays(recording.file)
    return {file.stem: StoredArray(file) for file in recording.files}


def _parse_role(array_name: str) -> _ArrayRole | None:
    """Return the role of an array name such as `X_train` or `test_labels`, or None if it is unknown."""
    name = normalize_name(array_name)
    for split_name in (*SPLIT_ALIASES, _NO_SPLIT):
        for alias in (name.removeprefix(split_name), name.removesuffix(split_name)):
            if split_name and alias == name:
                continue
            if field := _FIELD_BY_ALIAS.get(alias) or _FIELD_BY_ALIAS.get(alias.removesuffix("s")):
                return _ArrayRole(field, split_name)
    return None


def _group_arrays_by_split(arrays: dict[str, StoredArray]) -> defaultdict[str, dict[str, StoredArray]]:
    """Return `arrays` by split name and field. A single array is the keypoints, whatever its name."""
    fields_by_split: defaultdict[str, dict[str, StoredArray]] = defaultdict(dict)
    for name, array in arrays.items():
        role = _UNSPLIT_KEYPOINTS if len(arrays) == 1 else _parse_role(name)
        if role is None:
            continue
        if role.field in fields_by_split[role.split_name]:
            raise InputError(f"`{name}` and another array could both be the {role.field}", "Keep only one.")
        fields_by_split[role.split_name][role.field] = array
    return fields_by_split


def _choose_labels_file(recording: Recording, array_count: int, context: ReadContext) -> Path | None:
    """Return the `.npy` file in the `labels` option, or else the labels file next to a single array."""
    options = context.options
    if options.labels and is_labels_array(options.labels):
        return Path(options.labels)
    if array_count != 1 or options.predicting:
        return None
    labels_file = _find_labels_file(recording.file)
    if labels_file:
        context.add_note(
            "Reading each array's labels from the file with a matching name, such as `*_labels.npy`."
        )
    return labels_file


def _find_labels_file(file: Path) -> Path | None:
    """Return the labels file in the directory of the `.npy` file `file`, if there is one.

    It is `fall_labels.npy` for `fall_data.npy` or `fall.npy`, and `y_fall.npy` for `X_fall.npy`.
    """
    if file.suffix.lower() != ".npy":
        return None
    tokens = re.split(r"([-_. ])", file.stem)
    stems = [f"{file.stem}_labels"] + [
        "".join([*tokens[:index], label_token, *tokens[index + 1 :]])
        for index, token in enumerate(tokens)
        if _parse_role(token) == _UNSPLIT_KEYPOINTS
        for label_token in ("labels", "label", "y")
    ]
    candidates = resolve_letter_case(file.parent, [f"{stem}.npy" for stem in stems])
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _create_tree_layout(parents_array: StoredArray) -> Layout:
    """Create a layout from each joint's parent index, which is negative for a root."""
    parents = (
        np.nan_to_num(to_float_array(parents_array.read_all(), "the parents"))
        .ravel()
        .tolist()[: MAX_JOINTS + 1]
    )
    joints = [str(joint) for joint in range(len(parents))]
    edges = [[joint, int(parent)] for joint, parent in enumerate(parents) if parent >= 0]
    return Layout.from_data({"joints": joints, "edges": edges}, "`parents`")


def _is_frame_sequence(recording: Recording) -> bool:
    """Return whether the recording's files are numbered and contain one pose each, as (F,) or (V, C)."""
    if not all(file.suffix.lower() == ".npy" and parse_frame_name(file.stem) for file in recording.files[:2]):
        return False
    for file in recording.files[:_MAX_PROBED_FRAME_FILES]:
        with suppress(InputError):  # the first readable file decides
            array = StoredArray(file)
            if len(array.shape) == 1:
                return len(array) > 4 and array.read_all().dtype.kind == "f"
            squeezed_shape = [size for size in array.shape if size > 1]
            is_pose = len(squeezed_shape) == 2 and squeezed_shape[1] <= 4 and len(array.shape) != 3
            return is_pose and len(recording.files) > 1
    return False


def _read_frame(file: Path) -> list[tuple[int, NDArray[np.floating]]]:
    """Return a list of one (frame number, pose) pair, or an empty list for an empty array."""
    array = StoredArray(file)
    return [] if array.is_empty else [(split_frame_name(file)[1], to_float_array(array.read_all()).squeeze())]


def _read_frame_sequence(recording: Recording, context: ReadContext) -> ClipStream:
    attempts = (try_parse(partial(_read_frame, file), file) for file in recording.files)
    results = list(skip_failures(attempts, len(recording.files), lenient=context.options.predicting))
    yield from (result for result in results if isinstance(result, Skipped))
    context.add_note("Reading numbered single-pose arrays as the frames of one clip.")
    frame_numbers, poses = zip(
        *(result for result in results if not isinstance(result, Skipped)), strict=True
    )
    shapes = {pose.shape for pose in poses}
    if len(shapes) > 1:
        raise InputError(
            f"frames have different shapes: {sorted(shapes)}",
            "Save every frame with the same shape.",
            recording.name,
        )
    (clip,) = create_labelled_clips(recording.name, [np.stack(poses)[:, None]], 1, {}, context)
    assert clip.skeleton is not None
    detections = Detections.from_array(clip.skeleton, clip.keypoints, np.array(frame_numbers, np.float64))
    yield from detections.to_clips(recording.name, context)
