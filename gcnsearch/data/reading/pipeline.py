"""The read pipeline: open a source, select its reader, then conform and label the clips."""

import logging
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from gcnsearch.data import store
from gcnsearch.data.clip import NO_PERSON_REASON, Clip, Skipped
from gcnsearch.data.layout import load_layout
from gcnsearch.data.reading.annotations import label_table, metadata, split_option
from gcnsearch.data.reading.annotations.directories import annotate_from_directories
from gcnsearch.data.reading.annotations.patterns import annotate_from_pattern
from gcnsearch.data.reading.formats import archives
from gcnsearch.data.reading.limits import MAX_PEOPLE
from gcnsearch.data.reading.reader import (
    PER_FRAME,
    ClipStream,
    ReadContext,
    Reader,
    ReadOptions,
    is_labels_array,
)
from gcnsearch.data.reading.reader_selection import select_reader
from gcnsearch.data.reading.schema.coordinates import CoordinateChecker
from gcnsearch.data.reading.schema.joint_selection import (
    convert_skeleton,
    select_target_skeleton,
    sort_coordinates,
)
from gcnsearch.data.reading.source import Source, find_sidecar_file, is_blank
from gcnsearch.data.reading.tracking.detections import regroup_people
from gcnsearch.data.store import Recordings, create_no_clips_error
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option

log = logging.getLogger(__name__)

_LAYOUT_FILE_NAMES = ("layout.yaml", "layout.yml")


def read_source(source: StrPath, options: ReadOptions | None = None) -> Recordings:
    """Open a source for reading.

    Args:
        source: A file, a directory or an archive.
        options: How to interpret the source. With `options.expected`, the clips are converted to that
            skeleton, and a source without any detected person is not an error.

    Returns:
        The recordings. Their clips are read lazily, and have the form in which a dataset stores them.

    Raises:
        InputError: If the source does not exist, is invalid, or does not fit `options`. Iterating over the
            clips can raise it too.
    """
    path = Path(source)
    options = options or ReadOptions()
    if not (path.is_file() or path.is_dir()):
        raise InputError("no such file or directory", "Check the path.", path)
    with ExitStack() as cleanup:
        content_path = path
        if archives.is_archive(path):
            directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gcnsearch-"))
            content_path = archives.extract_archive(path, Path(directory))
        context = _create_context(path, content_path, options)
        content = _create_source(path, content_path, context)
        if options.predicting and _has_only_blank_files(content):
            return create_recordings(path.name, [Skipped(path.stem, NO_PERSON_REASON)], context)

        reader_name, reader = select_reader(content, options.reader, options.training_settings.reader)
        stored_dataset = store.read_dataset(content_path) if store.is_stored_dataset(content_path) else None
        if stored_dataset is None:
            context = replace(context, options=options.apply_training_settings(reader_name))
        if is_labels_array(options.labels) and (
            reader_name != "arrays" or len(reader.list_recording_paths(content)) > 1
        ):
            hint = "Use a table that names each clip instead."
            raise InputError("a labels array requires a single array of keypoints", hint, options.labels)
        clips = _read_labelled_clips(reader, content, context)
        # The stream takes over the temporary directory, since it is consumed after this function returns.
        clips = _restore_user_paths(clips, path, content, cleanup.pop_all())

    recordings = create_recordings(reader.title or path.resolve().name, clips, context)
    settings = options.to_settings(reader_name)
    if stored_dataset is None:
        return replace(recordings, class_order=reader.class_order, read_settings=settings)
    changes = settings.model_dump(include={"people", "each_person"}, exclude_defaults=True)
    settings = stored_dataset.read_settings.model_copy(update=changes)
    return replace(recordings, class_order=stored_dataset.classes, read_settings=settings)


def create_recordings(name: str, clips: ClipStream, context: ReadContext) -> Recordings:
    """Wrap `clips` as `Recordings`. This reads up to the first clip, whose skeleton all the clips share."""
    remaining = iter(_log_notes(clips, context))
    consumed: list[Clip | Skipped] = []
    skeleton = context.options.expected
    for clip in remaining:
        consumed.append(clip)
        if isinstance(clip, Clip):
            skeleton = clip.skeleton
            break
    if skeleton is None:
        raise create_no_clips_error(name, [clip for clip in consumed if isinstance(clip, Skipped)])
    return Recordings(name, *skeleton, chain(consumed, remaining), notes=context.notes)


def conform_clips(clips: ClipStream, context: ReadContext) -> ClipStream:
    """Yield `clips` with the joints, channels and people that `context.options` requests."""
    options = context.options
    checker = CoordinateChecker(context)
    for clip in clips:
        if isinstance(clip, Skipped):
            yield clip
            continue
        if clip.skeleton is None:
            raise InputError(
                f"the reader returned the clip '{clip.name}' without a skeleton", "Set `Clip.skeleton`."
            )
        skeleton = select_target_skeleton(clip.skeleton, context)
        clip = checker.check_clip(sort_coordinates(clip, options.channels))
        clip = convert_skeleton(clip, skeleton)
        # Array readers do not apply the person limit themselves.
        exceeds_person_limit = clip.keypoints.shape[1] > (options.people or MAX_PEOPLE)
        if exceeds_person_limit or (options.each_person and not clip.person):
            yield from regroup_people(clip, context)
        else:
            yield clip


def _create_context(path: Path, content_path: Path, options: ReadOptions) -> ReadContext:
    """Load the layouts. `content_path` is the extracted content if `path` is an archive, and `path` otherwise."""
    is_single_file = content_path.is_file()
    if options.layout:
        return ReadContext(options, layout=load_layout(options.layout), is_single_file=is_single_file)
    file = find_sidecar_file(content_path, *_LAYOUT_FILE_NAMES) or find_sidecar_file(
        path, *_LAYOUT_FILE_NAMES
    )
    sidecar_layout = load_layout(file) if file else None
    return ReadContext(options, sidecar_layout=sidecar_layout, is_single_file=is_single_file)


def _create_source(path: Path, content_path: Path, context: ReadContext) -> Source:
    """Return the source at `content_path`, with the side table that was specified or else is found."""
    options = context.options
    if options.labels and options.labels != PER_FRAME:
        return Source(content_path, Path(options.labels))
    if options.labels or options.uncut:
        return Source(content_path)
    labels_file = label_table.find_label_table(content_path) or label_table.find_label_table(path)
    source = Source(content_path, labels_file)
    if labels_file:
        context.add_note(f"Using the side table {labels_file.name}.")
    if unused_tables := source.list_unused_tables():
        description = unused_tables[0].relative_to(content_path).as_posix()
        if len(unused_tables) > 1:
            description += f" and {len(unused_tables) - 1} more like it"
        context.add_note(
            f"Ignoring {description}. Only one side table is read: labels.csv in the top-level directory, "
            f"or the one passed to an import with {format_option('labels')}."
        )
    return source


def _has_only_blank_files(source: Source) -> bool:
    """Return whether `source` is estimator output without any detection, whose format cannot be identified."""
    files = source.list_files()
    if not files:
        return (source.path / "labels").is_dir()  # Ultralytics writes no file without a detection
    return all(is_blank(file) and (file.stat().st_size or file.suffix == ".txt") for file in files)


def _read_labelled_clips(reader: Reader, source: Source, context: ReadContext) -> ClipStream:
    """Yield the reader's clips, conformed, annotated with labels, subjects and splits, and trimmed."""
    options = context.options
    table = None
    if source.labels and not is_labels_array(source.labels):
        table = label_table.LabelTable(source.labels)
    clips = conform_clips(reader.read(source, context), context)
    clips = metadata.annotate_from_ntu_names(clips)
    if options.pattern:
        clips = annotate_from_pattern(clips, options.pattern, source, reader.suffixes, context)
    if table:
        clips = table.apply(clips, reader, source, context)
    if not options.predicting:
        has_labels = (table and table.has_labels) or "{label" in (options.pattern or "")
        paths = reader.list_recording_paths(source)
        clips = annotate_from_directories(clips, paths, source, context, assigns_labels=not has_labels)
    if options.split and (split_option.is_generic_split(options.split) or not reader.has_splits):
        clips = split_option.apply_split(clips, options.split)
    for clip in clips:
        if isinstance(clip, Clip) and clip.skeleton:
            clip = clip.trim_missing(clip.skeleton.dimensions) or Skipped(clip.name, NO_PERSON_REASON)
        yield clip


def _restore_user_paths(clips: ClipStream, path: Path, source: Source, cleanup: ExitStack) -> ClipStream:
    """Replace an archive's temporary directory with `path` in clips and errors, and close `cleanup` at the end.

    An error without a location gets `path` as its location.
    """
    is_extracted = source.path != path

    def restore_path(text: str) -> str:
        return text.replace(str(source.directory), str(path)) if is_extracted else text

    with cleanup:
        try:
            for clip in clips:
                if isinstance(clip, Skipped):
                    yield clip._replace(file=restore_path(clip.file))
                elif is_extracted:
                    yield replace(clip, file=Path(restore_path(str(clip.file or path))))
                else:
                    yield clip
        except InputError as error:
            location = restore_path(error.location) or path
            raise InputError(error.problem, restore_path(error.hint), location) from None


def _log_notes(clips: ClipStream, context: ReadContext) -> ClipStream:
    """Yield `clips`, and log each note of `context` as soon as reading has added it."""
    logged_count = 0
    for clip in chain(clips, [None]):  # the sentinel flushes the notes that follow the last clip
        for note in context.notes[logged_count:]:
            log.warning("%s", note)
        logged_count = len(context.notes)
        if clip is not None:
            yield clip
