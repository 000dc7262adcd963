"""The `pattern` option: labels, subjects and splits from their positions in clip names."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cache

from gcnsearch.data.clip import Clip
from gcnsearch.data.labels import format_examples
from gcnsearch.data.reading.annotations.metadata import ClipMetadata
from gcnsearch.data.reading.names import SUBJECT_PREFIX, normalize_text, parse_split_name
from gcnsearch.data.reading.reader import ClipStream, ReadContext, map_clips
from gcnsearch.data.reading.source import Source
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

MATCH_ALL_PATTERN = "*"  # matches every name and extracts nothing

# If a name can be divided in several ways, the label is greedy: `07_sit_down_1` has the label `sit_down`.
_WILDCARDS = {"*": "[^/]*?", "{label}": "[^/]+", "{subject}": "[^/]+?", "{split}": "[^/]+?"}
# Alternative (wildcard, regular expression) pairs, which reveal ambiguous matches.
_SHORTEST_LABEL = ("{label}", "[^/]+?")
_NUMBERED_SUBJECT = ("{subject}", rf"(?i:{SUBJECT_PREFIX})?\d+")
_FIELD_TYPES = {"d": r"\d+", "l": r"[^\W\d_]+"}
_MAX_UNMATCHED_FRACTION = 0.1
_MAX_LEADING_UNMATCHED = 50  # reading stops early if this many clips at the start all fail to match
_MATCHING_HINT = (
    "A pattern matches the end of a clip's name, or of its file's path if it ends in the file's suffix.\n"
    "* does not match across directories."
)
_FIELD_TYPES_HINT = "In the pattern, {subject:d} matches only digits and {subject:l} only letters."


def annotate_from_pattern(
    clips: ClipStream, pattern: str, source: Source, suffixes: Sequence[str], context: ReadContext
) -> ClipStream:
    """Annotate `clips` by matching a pattern such as `{label}/{subject}_*` against the end of their names.

    If `pattern` ends in one of the format's `suffixes`, it is matched against the path of each clip's file,
    whichever of those suffixes the file has. Up to `_MAX_UNMATCHED_FRACTION` of the clips may fail to match,
    and are left unchanged.
    """
    name_regex = _compile_pattern(pattern)
    stem, dot, extension = pattern.rpartition(".")
    has_suffix = dot and any(suffix.endswith(dot + extension.lower()) for suffix in suffixes)
    file_regex = _compile_pattern(stem) if has_suffix else None
    unmatched_names: list[str] = []
    ambiguities: list[str] = []

    def annotate_clip(clip: Clip) -> Clip:
        clip_name = normalize_text(clip.name_without_person)
        file_name = normalize_text(source.get_relative_name(clip.file)) if clip.file else clip_name
        name_match = name_regex.fullmatch(clip_name)
        file_match = file_regex.fullmatch(file_name) if file_regex else None
        # If the source is a single table, its clips may themselves be named after files.
        match = (name_match or file_match) if source.path == clip.file else (file_match or name_match)
        if not match:
            unmatched_names.append(f"'{clip.name}'")
            return clip
        if ambiguity := _check_ambiguity(match, pattern if match is name_match else stem):
            ambiguities.append(ambiguity)
        # A trailing * may match either the file or a clip within it.
        is_clip_in_file = pattern.endswith("/*") and clip_name.rpartition("/")[0] == file_name
        if clip.file and is_clip_in_file and (alternative := name_regex.fullmatch(file_name)):
            hints = [
                format_pattern_hint(pattern + clip.file.suffix, alternative.groupdict()),
                format_pattern_hint(pattern.removesuffix("/*") + clip.file.suffix, match.groupdict()),
            ]
            problem = f"'{pattern}' matches the clip '{clip_name}' in two ways"
            raise InputError(problem, "\n".join(hints), format_option("pattern"))
        values = match.groupdict()
        split = parse_split_name(values.get("split"))
        return ClipMetadata(values.get("label"), values.get("subject"), split).apply_to(clip)

    clip_count = 0
    for item in map_clips(clips, annotate_clip):
        if isinstance(item, Clip):
            clip_count += 1
        if len(unmatched_names) == clip_count == _MAX_LEADING_UNMATCHED:
            break
        yield item
    if len(unmatched_names) > _MAX_UNMATCHED_FRACTION * clip_count:
        problem = f"the clip {unmatched_names[0]} does not match '{pattern}'"
        raise InputError(problem, _MATCHING_HINT, format_option("pattern"))
    if unmatched_names:
        context.add_note(
            f"The pattern does not match {format_examples(unmatched_names)}, and leaves them unchanged."
        )
    if ambiguities:
        context.add_note(
            f"The pattern is ambiguous for {len(ambiguities)} clips: {ambiguities[0]}. {_FIELD_TYPES_HINT}"
        )


def format_pattern_option(pattern: str) -> str:
    """Return the `pattern` option, quoted so that it can be pasted into a shell or into Python."""
    option = format_option("pattern", pattern)
    is_flag = option.startswith("-")
    return format_option("pattern", shlex.quote(pattern)) if is_flag else option


def format_pattern_hint(pattern: str, values: Mapping[str, str]) -> str:
    """Return a hint that suggests `pattern`, with the field `values` that it extracts from an example clip."""
    return f"Pass {format_pattern_option(pattern)} if {_describe_fields(values)}."


def _check_ambiguity(match: re.Match[str], pattern: str) -> str | None:
    """Describe an alternative match of `pattern`, if any. Raise `InputError` if it is more plausible."""
    for override in (_NUMBERED_SUBJECT, _SHORTEST_LABEL):
        alternative = _compile_pattern(pattern, override).fullmatch(match.string)
        if not alternative or alternative.groupdict() == match.groupdict():
            continue
        match_text = _describe_fields(match.groupdict())
        alternative_text = _describe_fields(alternative.groupdict())
        subject = alternative.groupdict().get("subject", "")
        if override == _NUMBERED_SUBJECT or re.fullmatch(rf"(?i){SUBJECT_PREFIX}\d+", subject):
            problem = (
                f"'{pattern}' is ambiguous for '{match.string}': either {match_text}, or {alternative_text}"
            )
            raise InputError(problem, _FIELD_TYPES_HINT, format_option("pattern"))
        return f"for '{match.string}' {match_text}, though it also matches if {alternative_text}"
    return None


def _describe_fields(values: Mapping[str, str]) -> str:
    return " and ".join(
        f"the {field} is {values[field]!r}" for field in ClipMetadata._fields if field in values
    )


@cache
def _compile_pattern(pattern: str, *wildcard_overrides: tuple[str, str]) -> re.Pattern[str]:
    fields = [re.sub(r":[dl]$", "", field) for field in re.findall(r"\{(.*?)\}", pattern)]
    has_valid_fields = set(fields) <= set(ClipMetadata._fields) and len(set(fields)) == len(fields)
    if pattern != MATCH_ALL_PATTERN and not (fields and has_valid_fields):
        hint = "Use {label}, {subject} and {split} at most once each, and * for anything else."
        raise InputError(
            f"'{pattern}' is not a pattern", f"{hint} {_FIELD_TYPES_HINT}", format_option("pattern")
        )
    wildcards = _WILDCARDS | dict(wildcard_overrides)

    def translate_token(token: str) -> str:
        field = re.fullmatch(r"\{(\w+)(?::(\w))?\}", token)
        if not field:
            return wildcards.get(token, re.escape(token))
        name, field_type = field.groups()
        return f"(?P<{name}>{_FIELD_TYPES[field_type] if field_type else wildcards[token]})"

    tokens = re.split(r"(\*|\{.*?\})", pattern)
    return re.compile("(?:.*/)?" + "".join(map(translate_token, tokens)))
