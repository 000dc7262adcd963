"""The base class of readers whose recordings can be parsed independently, and therefore in parallel."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from gcnsearch.data.clip import Clip, Skipped
from gcnsearch.data.reading.parallel import map_in_parallel
from gcnsearch.data.reading.reader import ClipStream, ReadContext, Reader
from gcnsearch.data.reading.skipped_files import skip_failures, try_parse
from gcnsearch.data.reading.source import Source, is_blank, read_head
from gcnsearch.data.reading.timeline import parse_frame_name
from gcnsearch.utils.errors import InputError

ParseResult = list[Clip | Skipped] | InputError

_FORMAT_SAMPLE_SIZE = 12  # files that `can_read` tests
_SKELETON_SAMPLE_SIZE = 9  # recordings whose majority decides the skeleton
_JOB_BYTES = 4_000_000  # the minimum input size that is worth sending to a worker


class Recording(NamedTuple):
    """The unit of parsing: one file, or the per-frame files of one video.

    Attributes:
        name: The path relative to the source, without a suffix. It is the default clip name.
        files: The files of the recording, in natural order.
        directory: For per-frame files, their directory relative to the source.
    """

    name: str
    files: Sequence[Path]
    directory: str = ""

    @property
    def file(self) -> Path:
        """The first file, which for most formats is the only one."""
        return self.files[0]

    def get_relative_name(self, file: Path) -> str:
        """Return the name that `file`, one of `files`, has if it holds a whole recording instead of a frame."""
        return f"{self.directory}/{file.stem}".lstrip("/")


class FileReader(Reader):
    """A reader that parses each recording independently.

    A subclass sets `suffixes` and implements `matches` and `parse`. The base class finds the files, parses
    them in parallel, and skips the invalid ones unless there are too many.

    Attributes:
        suffixes: The file suffixes of the format, in lower case, such as `(".mocap",)`.
    """

    @abstractmethod
    def matches(self, file: Path, head: bytes) -> bool:
        """Return whether a file is in this reader's format.

        It is called on a sample of files to select a reader, so it should be fast and should not raise.

        Args:
            file: A file with one of `suffixes`.
            head: The first 256 KiB of `file`. Empty if the file cannot be opened.

        Returns:
            True if `parse` understands the format of `file`.
        """

    @abstractmethod
    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        """Parse one recording. This may run in a worker process, so it must not modify the reader.

        Args:
            recording: The input. `recording.file` is its path, and `recording.name` the default clip name.
            context: The options of this read. Pass it to `layout_for`.

        Returns:
            An iterable of clips, each with `keypoints` (T, M, V, C) and a `skeleton`. A `Skipped` in place
            of a clip records why it was not used.

        Raises:
            InputError: If the file is invalid. The file is then skipped and listed, unless too many fail.
        """

    def find_recordings(self, source: Source) -> list[Recording]:
        """Return the recordings of `source`. By default, each file with one of `suffixes` is one."""
        return [
            Recording(source.get_relative_name(file), [file]) for file in source.list_files(*self.suffixes)
        ]

    def list_recording_paths(self, source: Source) -> Sequence[str]:
        return [source.get_relative_name(recording.file) for recording in self.find_recordings(source)]

    def list_names(self, source: Source) -> Sequence[str]:
        names = []
        for recording in self.find_recordings(source):
            names.append(recording.name)
            names.extend(map(recording.get_relative_name, recording.files[1:]))
            names.append(source.get_relative_name(recording.file))
        return names

    def can_read(self, source: Source) -> bool:
        files = source.list_files(*self.suffixes)
        step = max(1, len(files) // _FORMAT_SAMPLE_SIZE)
        sample = (_find_non_blank_file(files[start : start + step]) for start in range(0, len(files), step))
        return any(self.matches(file, read_head(file)) for file in sample)

    def read(self, source: Source, context: ReadContext) -> ClipStream:
        recordings = self.find_recordings(source)
        if len(recordings) == 1:  # it may be large, so its clips are streamed instead of buffered
            return self._parse_recording(recordings[0], context)
        results = _reject_minority_skeletons(self._parse_in_parallel(recordings, context))
        return skip_failures(results, len(recordings), lenient=context.options.predicting)

    def _parse_recording(self, recording: Recording, context: ReadContext) -> ClipStream:
        """Call `parse`, and default each clip's `file` to that of `recording`."""
        for clip in self.parse(recording, context):
            yield replace(clip, file=clip.file or recording.file) if isinstance(clip, Clip) else clip

    def _parse_in_parallel(self, recordings: list[Recording], context: ReadContext) -> Iterator[ParseResult]:
        jobs = _group_into_jobs(recordings)
        for results, notes in map_in_parallel(partial(self._parse_job, context), jobs):
            for note in notes:
                context.add_note(note)
            yield from results

    def _parse_job(self, context: ReadContext, job: list[Recording]) -> tuple[list[ParseResult], list[str]]:
        """Return the result of each recording, and the notes, since a worker cannot modify the parent's context."""
        context = replace(context, notes=[])
        results = [
            try_parse(partial(self._parse_recording, recording, context), recording.file) for recording in job
        ]
        return results, context.notes


def split_frame_name(file: Path, stem_suffix: str = "") -> tuple[str, int]:
    """Return the video name and the frame number of a file named `<video>_<frame><stem_suffix>`."""
    return parse_frame_name(file.stem.removesuffix(stem_suffix)) or (file.stem, 0)


def group_frame_files(files: Sequence[Path], source: Source, stem_suffix: str = "") -> list[Recording]:
    """Group per-frame files named `<video>_<frame><stem_suffix>` into one recording per directory and video."""
    files_by_video = defaultdict(list)
    for file in files:
        video, _ = split_frame_name(file, stem_suffix)
        files_by_video[file.parent, video].append(file)
    recordings = []
    for (directory, video), frame_files in files_by_video.items():
        parent_names = source.get_relative_name(frame_files[0]).split("/")[:-1]
        name = "/".join(parent_names if video in ("", directory.name) else [*parent_names, video])
        name = name or video or source.path.resolve().stem
        recordings.append(Recording(name, frame_files, "/".join(parent_names)))
    return recordings


def _find_non_blank_file(files: Sequence[Path]) -> Path:
    """Return the first non-blank file, or else the first file. A blank file does not identify its format."""
    return next((file for file in files if not is_blank(file)), files[0])


def _group_into_jobs(recordings: list[Recording]) -> list[list[Recording]]:
    """Split `recordings` into consecutive groups of about `_JOB_BYTES`."""
    jobs: list[list[Recording]] = []
    job_bytes = 0
    for recording in recordings:
        if not jobs or job_bytes >= _JOB_BYTES:
            jobs.append([])
            job_bytes = 0
        jobs[-1].append(recording)
        job_bytes += recording.file.stat().st_size * len(recording.files)
    return jobs


def _get_clips(result: ParseResult) -> list[Clip]:
    if isinstance(result, InputError):
        return []
    return [clip for clip in result if isinstance(clip, Clip)]


def _reject_minority_skeletons(results: Iterator[ParseResult]) -> Iterator[ParseResult]:
    """Replace a result with an error if its skeleton is not the most common one among the first results."""
    sample = list(islice(results, _SKELETON_SAMPLE_SIZE))
    counts = Counter(clips[0].skeleton for clips in map(_get_clips, sample) if clips)
    expected = max(counts, key=counts.__getitem__, default=None)
    for result in chain(sample, results):
        clips = _get_clips(result)
        if expected is None and clips:
            expected = clips[0].skeleton
        if mismatch := next((clip for clip in clips if clip.skeleton != expected), None):
            problem = f"has the layout {mismatch.skeleton}, but the other files have {expected}"
            result = InputError(
                problem, "Put recordings of each layout in a separate directory.", mismatch.file
            )
        yield result
