"""Extracting a zip or tar archive of recordings."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from gcnsearch.data.reading.limits import MAX_DIRECTORY_DEPTH, MAX_FILES, compute_extraction_limit
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
# zipfile raises RuntimeError for an encrypted member, and its subclass NotImplementedError for an unknown codec.
ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def extract_archive(archive: Path, output_directory: Path) -> Path:
    """Extract the regular files of `archive` into the empty `output_directory`.

    Returns:
        The only top-level entry if there is exactly one, and otherwise `output_directory`.

    Raises:
        InputError: If the archive is corrupt, exceeds a limit, or has a path outside `output_directory`.
    """
    max_bytes = compute_extraction_limit(archive)
    total_bytes = 0
    try:
        with progress.track("Extracting", None) as advance:
            for index, (name, size, stream) in enumerate(_iterate_members(archive)):
                total_bytes += size
                path = PurePosixPath(name.replace("\\", "/"))
                if total_bytes > max_bytes or index > MAX_FILES or len(path.parts) > MAX_DIRECTORY_DEPTH:
                    raise InputError(
                        f"extracts to over {max_bytes:,} bytes, {MAX_FILES:,} files "
                        f"or {MAX_DIRECTORY_DEPTH} directory levels",
                        "If you trust it, extract it and pass the directory.",
                        archive,
                    )
                target = output_directory / path
                if ".." in path.parts or not target.is_relative_to(output_directory):
                    problem = f"the member path {name!r} points outside the archive"
                    raise InputError(problem, "Create the archive again.", archive)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(stream, file)
                advance(1)
    except (*ARCHIVE_ERRORS, OSError) as error:
        problem = f"cannot be extracted ({error})"
        raise InputError(problem, "It may be truncated: copy it again.", archive) from None
    entries = [path for path in output_directory.iterdir() if path.name != "__MACOSX"]
    return entries[0] if len(entries) == 1 else output_directory


def _iterate_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Yield the name, the uncompressed size and an open stream of each regular file."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zip_file:
            for entry in zip_file.infolist():
                if not entry.is_dir():
                    with zip_file.open(entry) as zip_stream:
                        yield entry.filename, entry.file_size, zip_stream
        return
    with tarfile.open(archive) as tar_file:
        for member in tar_file:
            if member.isfile() and (tar_stream := tar_file.extractfile(member)):
                yield member.name, member.size, tar_stream
