"""Fusing the evaluations of several models by a weighted sum of their logits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gcnsearch.evaluation.metrics import Evaluation, FusionMember
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.sorting import sort_naturally


def fuse_evaluations(
    evaluations: Sequence[Evaluation], weights: Sequence[float], model_paths: Sequence[StrPath]
) -> Evaluation:
    """Return the fused evaluation, in the first one's order. Clips and classes are matched by name.

    Raises:
        InputError: If the evaluations differ in their classes, clips or labels.
    """
    reference = evaluations[0]
    aligned = [
        _align_evaluation(evaluation, reference, path)
        for evaluation, path in zip(evaluations, model_paths, strict=True)
    ]
    members = [
        FusionMember(path=str(path), weight=weight, accuracy=evaluation.accuracy).to_json_data()
        for path, weight, evaluation in zip(model_paths, weights, evaluations, strict=True)
    ]
    subjects = {subject for evaluation in aligned for subject in evaluation.subjects_in_training}
    return replace(
        reference,
        logits=np.tensordot(np.array(weights, np.float32), [evaluation.logits for evaluation in aligned], 1),
        leaked=np.any([evaluation.leaked for evaluation in aligned], 0),
        subjects_in_training=sort_naturally(subjects),
        members=members,
    )


def _align_evaluation(evaluation: Evaluation, reference: Evaluation, model_path: StrPath) -> Evaluation:
    """Return `evaluation` with its clips and classes in the order of `reference`."""
    _require_same_names("class", evaluation.classes, reference.classes, model_path)
    rows = _match_clips(evaluation, reference, model_path)
    columns = [evaluation.classes.index(name) for name in reference.classes]
    # The appended entry maps the label -1, an unknown class, to itself.
    label_map = np.append(np.argsort(columns), -1)
    is_mislabelled = label_map[evaluation.labels[rows]] != reference.labels
    if is_mislabelled.any():
        name = reference.names[is_mislabelled.argmax()]
        raise _create_fusion_error(f"its data has a different label for the clip '{name}'", model_path)
    return replace(
        reference,
        logits=evaluation.logits[rows][:, columns],
        leaked=evaluation.leaked[rows],
        subjects_in_training=evaluation.subjects_in_training,
    )


def _match_clips(evaluation: Evaluation, reference: Evaluation, model_path: StrPath) -> list[int]:
    """Return the row in `evaluation` of each clip of `reference`."""
    if evaluation.names == reference.names:
        return list(range(len(reference.names)))
    name, count = Counter(evaluation.names).most_common(1)[0]
    if count > 1:
        raise _create_fusion_error(f"{count} of its test clips are named '{name}'", model_path)
    _require_same_names("test clip", evaluation.names, reference.names, model_path)
    row_by_name = {name: row for row, name in enumerate(evaluation.names)}
    return [row_by_name[name] for name in reference.names]


def _require_same_names(
    kind: str, names: Sequence[str], reference_names: Sequence[str], model_path: StrPath
) -> None:
    if unmatched := set(names) ^ set(reference_names):
        raise _create_fusion_error(f"only some of the models have the {kind} '{min(unmatched)}'", model_path)


def _create_fusion_error(problem: str, model_path: StrPath) -> InputError:
    hint = f"Fuse models with the same classes, and give one dataset for all with {format_option('data')}."
    return InputError(problem, hint, model_path)
