"""System failures: each is reported with its cause, its location and the right exit code."""

import os
import platform
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from unittest.mock import Mock

import pytest
import torch

from gcnsearch import InputError
from gcnsearch.runtime.device import Runtime
from gcnsearch.storage.records import TrainingRecord
from gcnsearch.storage.run_directory import RunDirectory

from support import (
    MIXTURE,
    create_small_clips,
    write_faulty_plugin,
    write_small_dataset,
    write_space,
    write_table,
)

resource = pytest.importorskip("resource")


def create_unfinished_run(path):
    record = {
        "kind": "training",
        "preset": "quick",
        "data": {"name": "test data", "synthetic": True, "paths": [], "identity": {}},
        "runtime": {"device": "cpu", "precision": "float32", "threads": 1, "workers": 1},
        "files": {},
        "seed": 0,
        "init": None,
        "budget": None,
    }
    return RunDirectory.create(Path(path), TrainingRecord.model_validate(record))


@contextmanager
def limit_file_size(byte_count):
    """Writes beyond `byte_count` fail as on a full disk: with an OSError that has no filename."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original_limits[1]))
    try:
        # A lazy import would otherwise cache truncated bytecode, which breaks every later process.
        with mock.patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.mark.parametrize(
    ("byte_count", "expected_path"), [(100, "out/run.json"), (8000, "out/checkpoint.pt")]
)
def test_failed_write_names_its_path(command, tmp_path, byte_count, expected_path):
    arguments = ["retrain", write_space(tmp_path), "--data", write_small_dataset(tmp_path), "--out", "out"]
    with limit_file_size(byte_count):
        result = command(*arguments)
    assert f"error: {expected_path}: File too large" in result.err
    assert Path("out").exists() == (expected_path != "out/run.json")  # without a record, nothing can resume


def test_failed_log_append_names_the_log():
    run = create_unfinished_run("out")
    with limit_file_size(10), pytest.raises(OSError, match=r"out/log\.jsonl"):
        run.append({"event": "longer than the limit"})


def test_failed_import_names_the_file(command, tmp_path):
    table = write_table(tmp_path / "table.csv", create_small_clips(joints=17))
    with limit_file_size(100):
        result = command("import", table, "--layout", "coco-17", "--out", "imported")
    assert "imported" in result.err
    assert "keypoints.f32: File too large" in result.err


@pytest.mark.parametrize("subcommand", ["run", "retrain", "compare"])
def test_rerun_of_unfinished_run_mentions_resume(command, tmp_path, subcommand):
    run = create_unfinished_run("my run")
    arguments = [
        subcommand,
        *([] if subcommand == "run" else ["stgcn"]),
        "--data",
        write_small_dataset(tmp_path),
    ]
    assert "gcnsearch resume 'my run'" in command(*arguments, "--out", "my run").err
    run.write_result({})
    assert "resume" not in command(*arguments, "--out", "my run").err


@pytest.mark.parametrize("subcommand", ["run", "retrain"])
def test_worker_that_cannot_start_exits_with_1(command, tmp_path, monkeypatch, subcommand):
    monkeypatch.setattr(sys, "executable", "false")
    space = write_space(tmp_path, MIXTURE if subcommand == "run" else "[learned]")
    arguments = ["--space", space] if subcommand == "run" else [space]
    result = command(subcommand, *arguments, "--data", write_small_dataset(tmp_path), "--workers", 2)
    assert result.code == 1
    assert "exited with code 1" in result.err
    assert "Check the path" not in result.err


@pytest.mark.slow
def test_search_whose_workers_all_die_exits_with_1(command, tmp_path):
    plugin = write_faulty_plugin(tmp_path, "os._exit(3)")
    space = write_space(tmp_path, "[faulty, {any_of: [chebyshev]}]")
    options = ["--evaluator", "trained", "--trials", 1, "--plugin", plugin]
    result = command("run", "--space", space, "--data", write_small_dataset(tmp_path), *options)
    assert result.code == 1
    assert "exited with code 3" in result.err


def test_cuda_error_at_start_is_shown_with_its_cause(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", Mock(side_effect=RuntimeError("CUDA error: out of memory\nDetails")))
    with pytest.raises(InputError, match="'cuda' is not available: CUDA error: out of memory\n"):
        Runtime.choose()


@pytest.mark.parametrize(("device", "expected"), [("cuda:0", [7, 0]), ("cuda:1", [0, 7]), ("cuda", [0, 7])])
def test_seed_applies_only_to_the_selected_gpu(monkeypatch, device, expected):
    generators = [torch.Generator().manual_seed(0) for _ in range(2)]
    monkeypatch.setattr(torch.cuda, "default_generators", generators)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    with torch.random.fork_rng(devices=[]):
        Runtime(torch.device(device), torch.float32).seed(7)
    assert [generator.initial_seed() for generator in generators] == expected


ALLOCATOR_SCRIPT = """
import contextlib, sys
import numpy as np
import gcnsearch
from gcnsearch.cli import main

def is_served_from_heap():
    block = np.empty(100 << 20, np.uint8)  # glibc maps a block of this size separately by default
    heap_ranges = [line.split()[0].split("-") for line in open("/proc/self/maps") if "[heap]" in line]
    return any(int(start, 16) <= block.ctypes.data < int(end, 16) for start, end in heap_ranges)

gcnsearch.retrain("space.yaml", data="data", out="model")
gcnsearch.predict("model", "table.csv")
print(is_served_from_heap(), file=sys.stderr)
with contextlib.suppress(SystemExit):
    main(["evaluate", "model"])
print(is_served_from_heap(), file=sys.stderr)
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is configured")
def test_only_commands_configure_the_allocator(tmp_path):
    write_space(tmp_path)
    write_small_dataset(tmp_path)
    write_table(tmp_path / "table.csv", create_small_clips()[:1])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    process = subprocess.run(
        [sys.executable, "-c", ALLOCATOR_SCRIPT], capture_output=True, text=True, env=environment
    )
    assert process.stderr.split()[-2:] == ["False", "True"], process.stderr
