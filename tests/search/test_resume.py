import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import gcnsearch
from gcnsearch import InputError
from gcnsearch.storage.run_directory import RunDirectory

from support import (
    MIXTURE,
    create_chain_layout,
    create_dataset,
    create_small_clips,
    find_processes,
    summarize_search,
    write_conditional_space,
    write_small_dataset,
    write_space,
)


class FullDisk:
    """Truncates the log's nth write and raises, as on a full disk."""

    def __init__(self, monkeypatch):
        self.remaining_writes = None
        append = RunDirectory.append

        def append_or_fail(directory, event):
            self.remaining_writes = None if self.remaining_writes is None else self.remaining_writes - 1
            if self.remaining_writes == 0:
                with (directory.path / "log.jsonl").open("a") as file:
                    file.write(json.dumps(event)[:20])
                raise OSError(errno.ENOSPC, "No space left on device")
            append(directory, event)

        monkeypatch.setattr(RunDirectory, "append", append_or_fail)


def finish_with_interruptions(start_run, disk, write_count):
    """Fail at every `write_count`th write, and move the run directory before training resume."""
    disk.remaining_writes = write_count
    path = Path("attempt0")
    with pytest.raises(OSError, match="No space"):
        start_run(path)
    for number in range(1, 100):
        disk.remaining_writes = write_count
        path = path.rename(f"attempt{number}")
        try:
            return gcnsearch.resume(path, executor="inline")
        except OSError:
            continue
    raise AssertionError("the run made no progress in 100 attempts")


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ceim", "tpe", "evolution"])
def test_repeatedly_interrupted_search_equals_uninterrupted(tmp_path, monkeypatch, strategy):
    space = write_conditional_space(tmp_path)
    data = write_small_dataset(tmp_path)

    def start_run(out):
        return gcnsearch.run(space, strategy, data=data, trials=16, out=out, executor="inline")

    uninterrupted = start_run("uninterrupted")
    assert summarize_search(
        finish_with_interruptions(start_run, FullDisk(monkeypatch), write_count=4)
    ) == summarize_search(uninterrupted)


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_repeatedly_interrupted_training_gives_equal_weights(tmp_path, monkeypatch, optimiser):
    architecture = write_space(tmp_path)
    data = write_small_dataset(tmp_path)
    overrides = {"epochs": 9, "optimiser": optimiser, "block.temporal.dropout": 0.3}

    def start_run(out):
        return gcnsearch.retrain(architecture, data=data, out=out, overrides=overrides)

    uninterrupted = start_run("uninterrupted")
    interrupted = finish_with_interruptions(start_run, FullDisk(monkeypatch), write_count=3)
    weights = [gcnsearch.load_model(training.model).state_dict() for training in (uninterrupted, interrupted)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert [event["epoch"] for event in RunDirectory(interrupted.run).read_events("progress")] == list(
        range(1, 10)
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="looks for workers in /proc")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signalled_search_leaves_no_worker_and_resumes(tmp_path, signal_number):
    space = write_conditional_space(tmp_path)
    data = write_small_dataset(tmp_path)
    marker = f"marker-{os.getpid()}-{signal_number}"
    arguments = [
        "run",
        "--space",
        space,
        "--data",
        data,
        "--evaluator",
        "trained",
        "--trials",
        24,
        "--workers",
        2,
    ]
    process = subprocess.Popen(
        [sys.executable, "-m", "gcnsearch", *map(str, arguments), "--out", "run"],
        env=os.environ | {"TEST_MARK": marker},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
    )
    while not (Path("run/run.json").exists() and len(RunDirectory("run").read_events("trial")) > 2):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGSTOP)
    assert len(find_processes(marker)) == 3
    with pytest.raises(InputError, match="another process is working on this run"):
        gcnsearch.resume("run")
    process.send_signal(signal_number)
    process.send_signal(signal.SIGCONT)
    message = process.communicate()[1].decode()  # which also waits for the workers, since they share the pipe
    assert not find_processes(marker)
    assert "Traceback" not in message
    assert signal_number == signal.SIGKILL or "gcnsearch resume run" in message

    before = RunDirectory("run").read_events("trial")
    after = RunDirectory(gcnsearch.resume("run", executor="inline").run).read_events("trial")
    assert after[: len(before)] == before
    assert sorted(trial["number"] for trial in after) == list(range(24))


@pytest.fixture
def search(tmp_path):
    return gcnsearch.run(
        write_space(tmp_path, MIXTURE), data=write_small_dataset(tmp_path), out="runs/search"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("space.yaml", "stride: 2", "stride: 1", r"'layers\[1\].stride' has changed"),
        ("run.json", '"seed": 0', '"seed": 1', "'seed' has changed"),
    ],
)
def test_resume_names_changed_setting(search, file, old, new, message):
    (search.run / file).write_text((search.run / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        gcnsearch.resume(search.run, trials=12)


def test_resume_names_changed_data(search):
    with pytest.raises(InputError, match="changed since it was recorded, in its clips or labels"):
        gcnsearch.resume(search.run, data=create_dataset(create_small_clips(seed=1), create_chain_layout(5)))


def test_run_finds_data_after_both_move(search, tmp_path):
    for name in ("runs", "data"):
        shutil.move(name, tmp_path / "elsewhere" / name)
    assert gcnsearch.resume("elsewhere/runs/search", trials=12).details["trials"] == 12
