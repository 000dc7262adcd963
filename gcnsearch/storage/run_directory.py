"""A run directory holds settings, an append-only log, atomic checkpoints and results. It has one writer."""

import hashlib
import io
import json
import logging
import os
import platform
import secrets
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, get_args

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from gcnsearch.storage.records import ComparisonRecord, RunRecord, SearchRecord, TrainingRecord
from gcnsearch.utils import yaml_file
from gcnsearch.utils.errors import InputError, check_version
from gcnsearch.utils.files import (
    StrPath,
    atomic_write,
    attach_error_path,
    read_json,
    require_unused_path,
    write_json,
    write_text,
)
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.schema import describe_validation_error

log = logging.getLogger(__name__)

VERSION = 1
_DEFAULT_PARENT_DIRECTORY = Path("results/runs")
RECORD_FILE = "run.json"
RESULT_FILE = "result.json"
LOG_FILE = "log.jsonl"
CHECKPOINT_FILE = "checkpoint.pt"
REPORT_FILE = "report.html"
PLAN_FILE = "plan.yaml"
_LOCK_FILE = ".lock"
STEPS_BETWEEN_CHECKPOINTS = 50  # a minimum
_CHECKPOINT_OVERHEAD = 0.02  # the maximum fraction of a run's time that is spent on checkpoints


Record = TypeVar("Record", SearchRecord, TrainingRecord, ComparisonRecord)


class RunDirectory:
    """`record` holds the settings, which never change. Its `files` are also written as YAML, for people."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        hint = "Give a directory that gcnsearch wrote."
        if not is_run(self.path):
            raise InputError(f"not a run: it has no {RECORD_FILE}", hint, path)
        record_file = self.path / RECORD_FILE
        self._record_data = read_json(record_file)
        check_version(
            self._record_data.get("version") if isinstance(self._record_data, dict) else None,
            VERSION,
            record_file,
        )
        try:
            self.record: RunRecord = _create_record_adapter().validate_python(self._record_data)
        except ValidationError as error:
            raise InputError(
                f"not the record of a run ({describe_validation_error(error)})", hint, record_file
            ) from None
        self._next_checkpoint_time = 0.0

    def require_record(self, record_type: type[Record]) -> Record:
        """Return `record`, or raise `InputError` if the run is not of the kind that `record_type` describes."""
        if not isinstance(self.record, record_type):
            (expected,) = get_args(record_type.model_fields["kind"].annotation)
            raise InputError(
                f"this is a {self.record.kind}, not a {expected}",
                f"Give the directory of a {expected}.",
                self.path,
            )
        return self.record

    @classmethod
    def create(
        cls, path: Path, record: RunRecord, extra_files: Mapping[str, bytes] | None = None
    ) -> "RunDirectory":
        """Create a run in a new or empty directory, with the `extra_files` that a resume needs, by name."""
        _require_unused_run_path(path)
        directory_existed = path.exists()
        path.mkdir(parents=True, exist_ok=True)
        versions = {"python": platform.python_version()} | {
            name: version(name) for name in ("gcnsearch", "torch")
        }
        data = {"version": VERSION, **record.replace(versions=versions).to_json_data()}
        with _lock_directory(path):
            require_unused_path(path / RECORD_FILE)
            try:
                for name, content in (extra_files or {}).items():
                    with atomic_write(path / name) as temporary_path:
                        temporary_path.write_bytes(content)
                write_json(path / RECORD_FILE, data | {"hashes": _compute_hashes(data)})
            except BaseException:
                # Without its record the directory could be neither resumed nor reused as an output path.
                with suppress(OSError):
                    for name in (*(extra_files or {}), RECORD_FILE, _LOCK_FILE):
                        (path / name).unlink(missing_ok=True)
                    if not directory_existed:
                        path.rmdir()
                raise
        return cls(path)

    @property
    def scratch(self) -> Path:
        """A directory for files that workers on other machines must read. It is deleted when the writer ends."""
        (self.path / ".scratch").mkdir(exist_ok=True)
        return (self.path / ".scratch").resolve()

    @contextmanager
    def open_for_writing(self) -> Iterator[None]:
        """Lock the run, after checking that its settings are those that it started with."""
        with _lock_directory(self.path):
            self._require_unchanged_settings()
            with (self.path / LOG_FILE).open("a+b") as file:
                # A crash may have truncated the last line.
                file.truncate((self.path / LOG_FILE).read_bytes().rfind(b"\n") + 1)
            try:
                yield
            except (KeyboardInterrupt, OSError):
                log.warning("Stopped. To continue: %s", _format_resume_command(self.path))
                raise
            finally:
                shutil.rmtree(self.path / ".scratch", ignore_errors=True)

    def _require_unchanged_settings(self) -> None:
        settings = {key: value for key, value in self._record_data.items() if key != "hashes"}
        comparisons = {RECORD_FILE: (self._record_data.get("hashes"), _compute_hashes(settings))}
        for name, data in self.record.files.items():
            if not (self.path / name).exists():
                write_text(self.path / name, yaml_file.dump(data))
            comparisons[name] = (data, yaml_file.read(self.path / name).unwrap())
        for name, (expected, actual) in comparisons.items():
            if (key_path := _find_difference(expected, actual)) is not None:
                raise InputError(
                    f"'{yaml_file.format_key_path(key_path)}' has changed since the run began",
                    "Restore it. Other settings need a new run.",
                    self.path / name,
                )

    def append(self, event: dict[str, Any]) -> None:
        with (
            attach_error_path(self.path / LOG_FILE),
            (self.path / LOG_FILE).open("a", encoding="utf-8") as file,
        ):
            file.write(json.dumps(event, allow_nan=False) + "\n")

    def read_events(self, kind: str) -> list[dict[str, Any]]:
        """Return the log's events of one kind. An unterminated last line is ignored."""
        log_file = self.path / LOG_FILE
        if not log_file.exists():
            return []
        *lines, _ = log_file.read_bytes().split(b"\n")
        try:
            return [event for event in map(json.loads, lines) if event["event"] == kind]
        except (ValueError, KeyError, TypeError):
            raise InputError("the log is damaged", "Restore it from a copy.", self.path / LOG_FILE) from None

    def save_checkpoint(self, get_state: Callable[[], dict[str, Any]], *, force: bool = False) -> None:
        """Save the state, unless that was done so recently that saving would slow the run."""
        import torch

        started = time.monotonic()
        if force or started >= self._next_checkpoint_time:
            with attach_error_path(self.path / LOG_FILE), (self.path / LOG_FILE).open("ab") as file:
                os.fsync(file.fileno())  # weights must never be ahead of the log
            buffer = io.BytesIO()  # torch.save would hide a full disk behind an error of its own
            torch.save(get_state(), buffer)
            with atomic_write(self.path / CHECKPOINT_FILE) as temporary_path:
                temporary_path.write_bytes(buffer.getbuffer())
            self._next_checkpoint_time = started + (time.monotonic() - started) / _CHECKPOINT_OVERHEAD

    def load_checkpoint(self) -> dict[str, Any] | None:
        import torch

        if not (self.path / CHECKPOINT_FILE).exists():
            return None
        try:
            return torch.load(self.path / CHECKPOINT_FILE, map_location="cpu", weights_only=True)
        except Exception:  # torch raises many exception types for a damaged file
            hint = "Restore it, or delete it to have its training repeated."
            raise InputError("the checkpoint is damaged", hint, self.path / CHECKPOINT_FILE) from None

    def write_result(self, result: dict[str, Any]) -> None:
        write_json(self.path / RESULT_FILE, result)

    def read_result(self) -> dict[str, Any] | None:
        return read_json(self.path / RESULT_FILE) if (self.path / RESULT_FILE).is_file() else None


@cache
def _create_record_adapter() -> TypeAdapter[RunRecord]:
    return TypeAdapter(RunRecord)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold a lock that the system releases when the process ends, even after a crash."""
    lock = FileLock(directory / _LOCK_FILE)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            "another process is working on this run", "Wait for it, or stop it.", directory
        ) from None
    try:
        yield
    finally:
        lock.release()


def _compute_hashes(record: dict[str, Any]) -> dict[str, str]:
    return {
        key: hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
        for key, value in record.items()
    }


def _find_difference(expected: Any, actual: Any) -> list[str | int] | None:
    """Return the key path of the first value that differs, or None if there is none."""
    if isinstance(expected, list) and isinstance(actual, list):
        expected = dict(enumerate(expected))
        actual = dict(enumerate(actual))
    if not (isinstance(expected, dict) and isinstance(actual, dict)):
        return None if expected == actual else []
    for key in expected | actual:
        if (inner_path := _find_difference(expected.get(key), actual.get(key))) is not None:
            return [key, *inner_path]
    return None


def is_run(path: Path) -> bool:
    return (path / RECORD_FILE).is_file()


def find_enclosing_run(reference: StrPath) -> RunDirectory | None:
    """Return the run at `reference`, or the run that contains that file at most one subdirectory deep."""
    path = Path(reference)
    directories = [path.parent, path.resolve().parent.parent] if path.is_file() else [path]
    for directory in directories:
        # Other tools write a run.json too.
        if is_run(directory) and b'"gcnsearch"' in (directory / RECORD_FILE).read_bytes():
            return RunDirectory(directory)
    return None


def _format_resume_command(path: Path) -> str:
    return f"gcnsearch resume {shlex.quote(str(path))}"


def _require_unused_run_path(path: Path) -> None:
    if is_run(path) and not (path / RESULT_FILE).is_file():
        raise InputError(
            "already exists, and is never overwritten",
            f"It holds an unfinished run. To finish it: {_format_resume_command(path)}\n"
            f"To start a new run, give another path with {format_option('out')}.",
            path,
        )
    require_unused_path(path)


def choose_output_path(out: StrPath | None, name: str) -> Path:
    """Return `out` if it is unused, or by default a new directory under results/runs that starts with `name`."""
    if out is not None:
        _require_unused_run_path(Path(out))
        return Path(out)
    # The random suffix separates runs that start in the same second.
    return _DEFAULT_PARENT_DIRECTORY / f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
