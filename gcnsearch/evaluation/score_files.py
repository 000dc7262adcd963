"""Writing test scores in the formats that the published models' fusion scripts read."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from gcnsearch.evaluation.metrics import Evaluation
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.files import StrPath, atomic_write, require_unused_path

SCORE_FORMATS = ("agcn", "ctrgcn", "pyskl", "mmaction2")
# The flag and the Python argument have different names, so `format_option` does not apply.
_FORMAT_OPTION = "--scores-for (`form` in Python)"


class _PortableArray:
    """Unpickles as a float32 array in any numpy. Most 1.x releases cannot load an array pickled by numpy 2."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.values.tolist(), "float32")


def write_scores(evaluation: Evaluation, out: StrPath, form: str = "agcn") -> None:
    """Write a score pickle for a published project's fusion script.

    It has one entry for each test clip, in source order, because those scripts pair entries by index.

    Args:
        evaluation: The result of `evaluate`.
        out: The file to create.
        form: The project whose format to write: `agcn` (also read by ST-GCN, MS-G3D and GCN-NAS), `ctrgcn`,
            `pyskl` or `mmaction2`.

    Raises:
        InputError: If `form` is unknown, `out` exists, or `form` is `agcn` and clip names are not unique.
    """
    if form not in SCORE_FORMATS:
        raise InputError(
            f"unknown score format '{form}'", format_choices_hint(form, SCORE_FORMATS), _FORMAT_OPTION
        )
    path = Path(out)
    require_unused_path(path)
    scores = _format_scores(evaluation, form)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(pickle.dumps(scores, protocol=3))


def _format_scores(evaluation: Evaluation, score_format: str) -> object:
    logits = map(_PortableArray, evaluation.logits)
    probabilities = map(_PortableArray, softmax(evaluation.logits, 1))
    if score_format == "agcn":
        if len(set(evaluation.names)) < len(evaluation.names):
            raise InputError(
                "the agcn format needs unique clip names, but some test clips have the same name",
                f"Set {_FORMAT_OPTION} to ctrgcn, which numbers the clips.",
            )
        return dict(zip(evaluation.names, logits, strict=True))
    if score_format == "ctrgcn":
        return {f"test_{index}": row for index, row in enumerate(logits)}
    if score_format == "pyskl":
        return list(probabilities)
    return [
        {"pred_score": row, "gt_label": int(label)}
        for row, label in zip(probabilities, evaluation.labels, strict=True)
    ]
