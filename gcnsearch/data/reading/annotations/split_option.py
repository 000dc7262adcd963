"""The `split` option: a split stored in the source, a standard NTU RGB+D split, or a split by subject."""

from collections.abc import Callable, Collection
from dataclasses import replace

from gcnsearch.data.clip import Clip, Skipped
from gcnsearch.data.grouping import normalize_subject
from gcnsearch.data.reading.annotations.ntu_names import NtuName, NtuProtocol
from gcnsearch.data.reading.names import normalize_text
from gcnsearch.data.reading.reader import ClipStream, ReadContext, map_clips
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.sorting import compute_natural_sort_key

_SINGLE_SPLITS = ("train", "test")  # assign all clips to that split
_BY_SUBJECT = ("subject", "subjects")
_TEST_SUBJECTS_PREFIX = "subjects="


def is_generic_split(split: str) -> bool:
    """Return whether the `split` option applies to any data, rather than naming a stored or standard split."""
    return split.lower() in (*_SINGLE_SPLITS, *_BY_SUBJECT) or split.lower().startswith(_TEST_SUBJECTS_PREFIX)


def select_named_split(
    split_names: Collection[str], read_split: Callable[[str | None], ClipStream], context: ReadContext
) -> ClipStream:
    """Return the clips of the stored split that the `split` option names. The default prefers xsub.

    Args:
        split_names: The names of the splits that the source stores.
        read_split: Reads the clips with the named split, or with none if `split_names` is empty.
        context: The options, and the destination of notes.
    """
    requested = context.options.split
    if not requested or is_generic_split(requested):
        default_name = min(
            split_names,
            key=lambda name: (not _matches_protocol(name, "xsub"), compute_natural_sort_key(name)),
            default=None,
        )
        if len(split_names) > 1:
            choices = ", ".join(sorted(split_names))
            context.add_note(
                f"Using the split {default_name}; {format_option('split')} chooses among {choices}."
            )
        return read_split(default_name)
    matches = [name for name in split_names if name.lower() == requested.lower()]
    if not matches:
        matches = [name for name in split_names if _matches_protocol(name, requested)]
    if len(matches) == 1:
        return read_split(matches[0])
    if len(split_names) > 1 and (matches or not NtuProtocol.parse(requested)):
        raise InputError(
            f"'{requested}' does not name one of the data's splits",
            format_choices_hint(requested, split_names),
            format_option("split"),
        )
    return apply_split(read_split(min(split_names, default=None)), requested)


def apply_split(clips: ClipStream, split: str) -> ClipStream:
    """Override the source's split of `clips` according to the `split` option."""
    keyword = split.lower()
    if keyword.startswith(_TEST_SUBJECTS_PREFIX):
        subjects = split[len(_TEST_SUBJECTS_PREFIX) :].split(",")
        return _assign_test_subjects(clips, {normalize_text(subject) for subject in subjects})
    if keyword in _SINGLE_SPLITS:
        return map_clips(clips, lambda clip: replace(clip, split="test" if keyword == "test" else "train"))
    if keyword in _BY_SUBJECT:
        return map_clips(clips, _clear_split)
    return _apply_ntu_protocol(clips, split)


def _matches_protocol(split_name: str, requested: str) -> bool:
    """Return whether a `split_name` such as `NTU60_CS` or `ntu/xsub` is the `requested` standard split."""
    protocol = NtuProtocol.parse(split_name.rpartition("/")[2])
    if protocol is None:
        return False
    return NtuProtocol.parse(requested) in (protocol, protocol._replace(action_count=None))


def _apply_ntu_protocol(clips: ClipStream, split: str) -> ClipStream:
    protocol = NtuProtocol.parse(split)

    def assign_split(clip: Clip) -> Clip | Skipped:
        name = NtuName.parse(clip.name)
        if not protocol or not name:
            raise InputError(
                f"the data has no split '{split}'",
                f"Choose `subject`, `{_TEST_SUBJECTS_PREFIX}A,B` to name the test subjects, "
                "or `train` or `test` for all clips.\n"
                "Clips with NTU RGB+D names also accept xsub, xview and xset.",
                format_option("split"),
            )
        if protocol.action_count and name.action > protocol.action_count:
            return Skipped(clip.name, f"it is not part of NTU {protocol.action_count}")
        return replace(clip, split=protocol.get_split(name))

    return map_clips(clips, assign_split)


def _assign_test_subjects(clips: ClipStream, test_subjects: set[str]) -> ClipStream:
    test_keys = {normalize_subject(subject) for subject in test_subjects}
    seen_subjects: set[str] = set()

    def assign_split(clip: Clip) -> Clip:
        subject = _require_subject(clip)
        seen_subjects.add(subject)
        return replace(clip, split="test" if normalize_subject(subject) in test_keys else "train")

    yield from map_clips(clips, assign_split)
    seen_keys = {normalize_subject(subject) for subject in seen_subjects}
    unknown_subjects = sorted(
        subject for subject in test_subjects if normalize_subject(subject) not in seen_keys
    )
    if unknown_subjects:
        raise InputError(
            f"no clip has the subject '{unknown_subjects[0]}'",
            format_choices_hint(unknown_subjects[0], seen_subjects, "The subjects are"),
            format_option("split"),
        )


def _clear_split(clip: Clip) -> Clip:
    """Remove the clip's split, so that the dataset is split by subject when it is stored."""
    _require_subject(clip)
    return replace(clip, split=None)


def _require_subject(clip: Clip) -> str:
    if clip.subject is None:
        hint = "Provide every clip's subject in a `subject` column of its file or a side table, or in the pattern."
        raise InputError(f"the clip '{clip.name}' has no subject", hint, format_option("split"))
    return clip.subject
