"""Reserving the clips of a control's verdict, before either search can train or validate on them."""

from collections.abc import Collection

from gcnsearch.data.splits import Folds, TrainingClips, select_held_out_rows
from gcnsearch.runtime.device import derive_seed
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_RESERVED_FRACTION = 0.2
_MIN_RESERVED_CLIPS = 6  # with fewer, even winning on every clip is not significant at 5% in a sign test
_MAX_DRAWS = 5


def select_reserved_rows(clips: TrainingClips, validation_fraction: float, seed: int) -> list[int]:
    """Return the rows to reserve: whole subjects if they are known, or else some clips of each class.

    Raises:
        InputError: If no draw gives enough clips and leaves a validation fold for the searches.
    """
    marked_rows = {row for row, record in enumerate(clips.records) if record.split == "validation"}
    draws = [
        select_held_out_rows(clips.records, _RESERVED_FRACTION, derive_seed(seed, "verdict"), draw_index)
        for draw_index in range(_MAX_DRAWS)
    ]
    # Prefer a draw that leaves the searches most of the validation clips that the data marks.
    draws.sort(key=lambda rows: 2 * len(rows & marked_rows) > len(marked_rows))
    for rows in draws:
        if len(rows) >= _MIN_RESERVED_CLIPS and _can_validate(
            exclude_rows(clips, rows), validation_fraction, seed
        ):
            return sorted(rows)
    raise InputError(
        f"{len(clips)} training clips are too few: the verdict needs {_MIN_RESERVED_CLIPS} reserved clips or more "
        f"(found {max(map(len, draws))}), and the searches need a validation fold in the rest",
        f"Add clips or subjects, or omit {format_option('control', True)}.",
        format_option("control"),
    )


def exclude_rows(clips: TrainingClips, rows: Collection[int]) -> TrainingClips:
    return clips.select_rows(sorted(set(range(len(clips))).difference(rows)))


def _can_validate(clips: TrainingClips, validation_fraction: float, seed: int) -> bool:
    try:
        Folds.from_clips(clips, validation_fraction, derive_seed(seed, "folds"))
    except InputError:
        return False
    return True
