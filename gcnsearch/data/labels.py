"""Validation and normalization of the labels and subjects of a whole dataset."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

from gcnsearch.data.grouping import normalize_subject
from gcnsearch.utils.errors import InputError

AddNote = Callable[[str], None]

_MISSING_NUMBER_MARKERS = {"nan", "n/a", "#n/a", "<na>", "-", "?"}
_MISSING_SUBJECT_MARKERS = {*_MISSING_NUMBER_MARKERS, "none", "null", "unknown"}
_MIN_CLIPS_FOR_NOTE = 20
_MAX_RARE_LABEL_CLIPS = 2
# Numeric labels are continuous if they reach any of these (distinct label count, rare label fraction) pairs.
_CONTINUOUS_THRESHOLDS = ((5, 0.26), (20, 0.1), (50, 0))


def clean_labels(labels: Sequence[str | None], add_note: AddNote) -> list[str | None]:
    """Return `labels` with None for the markers of an unlabelled clip among numbers, such as -1 and `n/a`.

    Raises:
        InputError: If the labels are continuous scores.
    """
    numbers = {label: _parse_number(label) for label in dict.fromkeys(labels) if label is not None}
    _note_similar_labels(numbers, add_note)
    numeric_labels = {label: value for label, value in numbers.items() if value is not None}
    text_labels = [label for label, value in numbers.items() if value is None]
    if not numeric_labels or any(label.casefold() not in _MISSING_NUMBER_MARKERS for label in text_labels):
        return list(labels)

    if text_labels:
        add_note(f"The label '{text_labels[0]}' among numeric labels means unlabelled.")
        labels = [None if label in text_labels else label for label in labels]
    clip_counts = Counter(label for label in labels if label is not None)
    is_continuous = _is_continuous(clip_counts)
    description = f"{clip_counts.total()} clips have {len(clip_counts)} distinct labels"
    if fractional_labels := [label for label, value in numeric_labels.items() if value % 1]:
        if is_continuous:
            raise InputError(
                f"the labels are continuous scores, not classes: {description}, such as {fractional_labels[0]}",
                "gcnsearch only classifies. Bin the scores into a few classes, such as low, medium and high. "
                "If they are class codes, prefix them with a letter.",
            )
        return list(labels)
    if is_continuous and _MIN_CLIPS_FOR_NOTE <= clip_counts.total() < 2 * len(clip_counts):
        add_note(f"{description}. Each number is a class; if they are scores, bin them first.")

    if min(numeric_labels.values()) != -1 or 0 not in numeric_labels.values():
        return list(labels)
    add_note("The label -1 among labels that count from 0 means unlabelled.")
    return [None if label is None or numbers[label] == -1 else label for label in labels]


def merge_subjects(subjects: Sequence[str | None], add_note: AddNote) -> list[str | None]:
    """Return `subjects` with each replaced by its first spelling, and with None for markers such as `n/a`."""
    subjects = [
        None if (subject or "").casefold() in _MISSING_SUBJECT_MARKERS else subject for subject in subjects
    ]
    first_spellings: dict[object, str] = {}
    canonical_names = {
        subject: first_spellings.setdefault(normalize_subject(subject), subject)
        for subject in dict.fromkeys(subjects)
        if subject is not None
    }
    if merges := [f"'{subject}' is '{name}'" for subject, name in canonical_names.items() if subject != name]:
        add_note(
            "Subjects that differ only in letter case, spaces, punctuation or zero padding are merged: "
            f"{format_examples(merges)}."
        )
    return [canonical_names[subject] if subject else subject for subject in subjects]


def format_examples(items: Sequence[str], limit: int = 5) -> str:
    """Join the first `limit` items with commas, and append the count of the rest."""
    text = ", ".join(items[:limit])
    return f"{text} and {len(items) - limit} more" if len(items) > limit else text


def _is_continuous(clip_counts: Counter[str]) -> bool:
    rare_fraction = sum(count <= _MAX_RARE_LABEL_CLIPS for count in clip_counts.values()) / len(clip_counts)
    return any(
        len(clip_counts) >= min_label_count and rare_fraction >= min_rare_fraction
        for min_label_count, min_rare_fraction in _CONTINUOUS_THRESHOLDS
    )


def _parse_number(label: str) -> float | None:
    try:
        value = float(label.replace(",", ".").removesuffix("%"))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in label else None


def _note_similar_labels(numbers: dict[str, float | None], add_note: AddNote) -> None:
    """Add a note for labels such as `sit_down` and `Sit down`: two classes, which is rarely intended."""
    first_spellings: dict[object, str] = {}
    similar_pairs = []
    for label, value in numbers.items():
        normalized_label = re.sub(r"[\W_]", "", label.casefold()) or label
        first_spelling = first_spellings.setdefault(normalized_label if value is None else value, label)
        if first_spelling != label:
            similar_pairs.append(f"'{first_spelling}' and '{label}'")
    if similar_pairs:
        add_note(
            "Labels that differ only in letter case, punctuation or number format stay separate classes: "
            f"{format_examples(similar_pairs)}."
        )
