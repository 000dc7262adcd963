"""Labels, subjects and splits from the names of the directories that contain the recordings."""

import re
from collections.abc import Sequence
from itertools import islice, permutations
from typing import NamedTuple

from gcnsearch.data.clip import Clip
from gcnsearch.data.reading.annotations.metadata import ClipMetadata
from gcnsearch.data.reading.annotations.patterns import (
    MATCH_ALL_PATTERN,
    format_pattern_hint,
    format_pattern_option,
)
from gcnsearch.data.reading.names import SUBJECT_PREFIX, normalize_text, parse_split_suffix
from gcnsearch.data.reading.reader import ClipStream, ReadContext, map_clips
from gcnsearch.data.reading.source import Source
from gcnsearch.utils.errors import InputError

DirectoryPath = tuple[str, ...]  # a recording's parent directories, outermost first

_MAX_PATTERN_HINTS = 6
_SUBJECT_DIRECTORY = re.compile(rf"{SUBJECT_PREFIX}\d+", re.IGNORECASE)


class _CandidateDepths(NamedTuple):
    """The directory depths that could supply each field of `ClipMetadata`."""

    label: list[int]
    subject: list[int]
    split: list[int]


def annotate_from_directories(
    clips: ClipStream,
    recordings: Sequence[str],
    source: Source,
    context: ReadContext,
    *,
    assigns_labels: bool,
) -> ClipStream:
    """Fill in each clip's missing label, subject and split from directories such as `train/walk/s01`.

    Args:
        clips: The clips to annotate.
        recordings: The paths of all recordings, relative to `source`.
        source: The source that contains the clips' files.
        context: The options, and the destination of notes.
        gives_labels: False if a table or pattern supplies the labels. Clips that it omits stay unlabelled.
    """
    paths = [tuple(name.split("/")[:-1]) for name in recordings]
    if not any(paths):
        return clips
    candidates = _find_candidate_depths(paths)
    if not assigns_labels:
        candidates = candidates._replace(label=[])
    depth_by_field = {field: depths[0] for field, depths in candidates._asdict().items() if len(depths) == 1}
    examples: dict[str, str] = {}

    def annotate_clip(clip: Clip) -> Clip:
        if clip.file is None:
            return clip
        if len(candidates.label) > 1 and not clip.label:
            if not (context.options.pattern or source.labels):
                raise _create_ambiguous_label_error(paths, candidates, clip.file.suffix)
            context.add_note("Several levels of directories could be the labels, so none is used.")
        directories = [normalize_text(name) for name in source.get_relative_name(clip.file).split("/")[:-1]]
        values = {
            field: directories[depth]
            for field, depth in depth_by_field.items()
            if depth < len(directories) and not getattr(clip, field)
        }
        for field, directory in values.items():
            example = examples.setdefault(field, directory)
            context.add_note(f"Each clip's {field} is the name of its directory, such as {example!r}.")
        split_suffix = parse_split_suffix(values.get("split", ""))
        split = split_suffix[1] if split_suffix else None
        return ClipMetadata(values.get("label"), values.get("subject"), split).apply_to(clip)

    return map_clips(clips, annotate_clip)


def _find_candidate_depths(paths: Sequence[DirectoryPath]) -> _CandidateDepths:
    depths = range(max(map(len, paths)))
    names = [{path[depth] for path in paths if depth < len(path)} for depth in depths]
    split_depths = [depth for depth in depths if all(map(parse_split_suffix, names[depth]))]
    varying_depths = [depth for depth in depths if depth not in split_depths and len(names[depth]) > 1]
    subject_depths = [
        depth for depth in varying_depths if all(map(_SUBJECT_DIRECTORY.fullmatch, names[depth]))
    ]
    label_depths = [depth for depth in varying_depths if depth not in subject_depths]
    # A directory with a single recording, such as `take3`, names that recording and not a class.
    # A repeated name, as in `wave/anna` and `sit/anna`, may still be a class or a subject.
    for depth in label_depths[::-1]:
        directories = [path[: depth + 1] for path in paths if depth < len(path)]
        has_single_recordings = len(set(directories)) == len(directories)
        has_repeated_names = len(names[depth]) < len(directories)
        is_numbered = all(re.search(r"\d", name) for name in names[depth])
        if has_single_recordings and (is_numbered or (len(label_depths) > 1 and not has_repeated_names)):
            label_depths.remove(depth)
    return _CandidateDepths(label_depths, subject_depths, split_depths)


def _create_ambiguous_label_error(
    paths: Sequence[DirectoryPath], candidates: _CandidateDepths, suffix: str
) -> InputError:
    """Suggest a pattern for each interpretation, since `wave/anna` and `anna/wave` are indistinguishable."""
    example = max(paths, key=len)
    fields = ("label",) if candidates.subject else ("label", "subject")
    hints = []
    for depths in islice(permutations(candidates.label, len(fields)), _MAX_PATTERN_HINTS):
        components = ["*"] * len(example)
        values = {}
        for depth, field in zip(depths, fields, strict=True):
            components[depth] = f"{{{field}}}"
            values[field] = example[depth]
        hints.append(format_pattern_hint("/".join([*components, f"*{suffix}"]), values))
    hints.append(
        "Write * for a directory that is neither. "
        f"Importing with {format_pattern_option(MATCH_ALL_PATTERN)} assigns no labels."
    )
    if any(len(path) < len(example) for path in paths):
        hints.append(
            "A pattern counts directories from the file upward, so first put every file at this depth."
        )
    return InputError(f"cannot infer which directory of {'/'.join(example)!r} is the class", "\n".join(hints))
