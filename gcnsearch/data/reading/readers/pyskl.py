"""The annotation pickles of pyskl (Duan, Wang, Chen and Lin, ACM Multimedia 2022) and MMAction2."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gcnsearch.data.clip import NO_PERSON_REASON, Clip, NamedSplit, Skeleton, Skipped
from gcnsearch.data.people import DEFAULT_MAX_PERSON_COUNT
from gcnsearch.data.reading.annotations.split_option import select_named_split
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats.pickles import read_pickle
from gcnsearch.data.reading.formats.values import to_float_array, to_text
from gcnsearch.data.reading.identify import infer_channels, layout_for
from gcnsearch.data.reading.names import parse_split_suffix
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.skipped_files import skip_failures, try_parse
from gcnsearch.data.reading.tracking.detections import regroup_people
from gcnsearch.utils.errors import InputError

_PartsByClip = dict[str | None, list[NamedSplit]]  # the parts of one split that list each clip id


class Pyskl(FileReader):
    """pyskl and MMAction2 pickles: `split` and `annotations`, a list of annotations, or a single annotation."""

    suffixes = (".pkl", ".pickle")
    is_generic = True
    has_splits = True

    def matches(self, file: Path, head: bytes) -> bool:
        return any(key in head for key in (b"keypoint", b"annotations", b"split"))

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        annotations, splits = _read_annotations(recording.file)
        # In older datasets, each file holds one part and is named after it.
        file_part = None
        if not context.is_single_file and len(annotations) != 1:
            split_and_part = parse_split_suffix(recording.file.stem)
            file_part = split_and_part[1] if split_and_part else None

        def read_annotation(index: int, split_name: str | None) -> ClipStream:
            default_name = recording.name if len(annotations) == 1 else f"{recording.name}_{index}"
            clip = _parse_annotation(annotations[index], default_name, context)
            if isinstance(clip, Skipped):
                yield clip
                return
            parts = [file_part] if split_name is None else splits[split_name].get(clip.name, [])
            if not parts:
                yield Skipped(clip.name, "the split does not list it")
            for part in parts:
                yield from _track_people(replace(clip, split=part), context)

        def read_split(split_name: str | None) -> ClipStream:
            results = (
                try_parse(partial(read_annotation, index, split_name), f"{recording.file}, clip {index}")
                for index in range(len(annotations))
            )
            return skip_failures(results, len(annotations), "clips", lenient=context.options.predicting)

        return select_named_split(splits, read_split, context)


def _read_annotations(file: Path) -> tuple[list[Any], dict[str, _PartsByClip]]:
    """Return the annotations of a pickle, and its splits by name."""
    content = read_pickle(file)
    if not isinstance(content, dict):
        content = {"annotations": content}
    annotations = [content] if "keypoint" in content else content.get("annotations")
    split_field = content.get("split", {})
    if not isinstance(annotations, list) or not isinstance(split_field, dict | str):
        raise InputError("is not a pickle of pyskl annotations", "It needs `annotations`, a list of clips.")
    return annotations, _parse_splits(split_field) if isinstance(split_field, dict) else {}


def _parse_splits(clip_ids_by_key: dict[Any, Any]) -> dict[str, _PartsByClip]:
    """Group the `split` field by split name: `xsub_train` and `xsub_val` are the parts of the split `xsub`."""
    splits: dict[str, _PartsByClip] = defaultdict(lambda: defaultdict(list))
    for key, clip_ids in clip_ids_by_key.items():
        if not isinstance(key, str) or not isinstance(clip_ids, list | tuple | set):
            raise InputError("`split` does not map names to lists of clips", "Correct it, or remove it.")
        if split_and_part := parse_split_suffix(key):
            split_name, part = split_and_part
            for clip_name in {to_text(clip_id, "clip id") for clip_id in clip_ids}:
                splits[split_name][clip_name].append(part)
    return splits


def _parse_annotation(annotation: Any, default_name: str, context: ReadContext) -> Clip | Skipped:
    if not isinstance(annotation, dict) or "keypoint" not in annotation:
        hint = "Store the keypoints in each annotation."
        if isinstance(annotation, dict) and "raw_file" in annotation:
            hint = f"Files that `raw_file` names are not opened. {hint}"
        raise InputError("an annotation has no `keypoint`", hint)
    name = to_text(annotation.get("frame_dir", annotation.get("filename")), "clip id") or default_name
    if isinstance(annotation["keypoint"], np.ndarray) and not annotation["keypoint"].size:
        return Skipped(name, NO_PERSON_REASON)

    values = to_float_array(annotation["keypoint"])  # (M, T, V, D)
    scores = annotation.get("keypoint_score")  # (M, T, V)
    if scores is not None:
        scores = to_float_array(scores, "the scores")
    has_valid_shape = values.ndim == 4 and values.shape[-1] in (2, 3)
    if not has_valid_shape or (scores is not None and scores.shape != values.shape[:3]):
        problem = f"`keypoint` has the shape {values.shape}"
        if scores is not None:
            problem += f", and `keypoint_score` {scores.shape}"
        raise InputError(problem, "It must be (people, frames, joints, 2 or 3), with one score per joint.")

    is_3d = values.shape[-1] == 3
    layout = layout_for(values.shape[2], context, "ntu-25" if is_3d else "coco-17")
    if scores is None:
        skeleton = Skeleton(layout, infer_channels(values, layout, context))
    else:
        skeleton = Skeleton(layout, "xyzs" if is_3d else "xys")
        values = np.concatenate([values, scores[..., None]], -1)
    return Clip(name, values.swapaxes(0, 1), to_text(annotation.get("label"), "label"), skeleton=skeleton)


def _track_people(clip: Clip, context: ReadContext) -> ClipStream:
    """Track the people of a clip that has more than two. pyskl then stores them in per-frame detection order."""
    if clip.keypoints.shape[1] > DEFAULT_MAX_PERSON_COUNT:
        return regroup_people(clip, context, is_tracked=False)
    return [clip]
