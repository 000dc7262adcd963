import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import MIXTURE, write_small_dataset, write_space


@pytest.fixture
def search_output(tmp_path, command):
    """Run a search into the directory `my run`, and return its stdout."""
    space = write_space(tmp_path, MIXTURE)
    return command("run", "--space", space, "--data", write_small_dataset(tmp_path), "--out", "my run").out


@pytest.mark.slow
def test_run_prints_module_table_then_architecture_then_next_command(search_output):
    headings = ("Module shares, by layer", "Exported architecture", "Next: ")
    offsets = [search_output.index(heading) for heading in headings]
    assert offsets == sorted(offsets)
    assert search_output.endswith("Next: gcnsearch retrain 'my run'\n")


@pytest.mark.slow
@pytest.mark.usefixtures("search_output")
def test_best_architecture_retrains_on_recorded_data_and_reloads_in_new_process(command):
    search = command("resume", "my run", "--json").json
    assert {"run", "best", "trials", "validation_accuracy"} <= search.keys()
    training = command("retrain", "my run/best.yaml", "--json").json
    assert {"test_accuracy_without_leaks", "parameters", "flops"} <= training.keys()
    process = subprocess.run(
        [sys.executable, "-m", "gcnsearch", "evaluate", training["model"], "--json"],
        capture_output=True,
        check=True,
    )
    assert json.loads(process.stdout)["accuracy"] == training["test_accuracy"]
    for target, kind in [
        ("my run", "search"),
        (training["run"], "training"),
        (training["model"], "model"),
        ("ctrgcn", "architecture"),
        ("edge.yaml", "space"),
    ]:
        assert command("inspect", target, "--json").json["kind"] == kind
        assert command("inspect", target).code == 0


def test_inspect_counts_published_model_for_ntu(command):
    description = command("inspect", "ctrgcn", "--json").json
    assert round(description["parameters"], -4) == 1_450_000  # the authors' code has 1,446,672
    assert [description["counted_for"][key] for key in ("layout", "classes", "people")] == ["ntu-25", 60, 2]


def test_inspect_counts_run_architecture_for_its_data_unless_missing(command, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/1", tmp_path, dirs_exist_ok=True)
    training = json.loads(Path("training/result.json").read_text())
    description = command("inspect", "search/best.yaml", "--json").json
    assert (description["parameters"], description["flops"]) == (training["parameters"], training["flops"])
    assert description["counted_for"]["data"] == "test data"
    shutil.rmtree("data")
    result = command("inspect", "search/best.yaml")
    assert "is no longer at" in result.err
    assert "layout ntu-25, channels xyz, classes 60, people 2, frames 8" in result.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("run --strategy ciem", "Did you mean 'ceim'?"),
        ("run --space nasgcn.yaml", "Did you mean 'nas_gcn'?"),
        ("run --space ctrgcn", "no choice to search"),
        ("run --data nowhere", "nowhere: no such file"),
        ("run --budget 10", "Give a unit"),
        ("run --preset fast", "unknown preset 'fast'"),
        ("run --trials 0", "trials must be >= 1"),
        ("run --seed -1", "seed must be >= 0"),
        ("run --workers 0", "Give 1 or more"),
        ("run --device tpu", "not available"),
        ("run --executor slurm", "unknown executor"),
        ("run --evaluator fast", "'staged', 'shared' or 'trained'"),
        ("run --minimise speed", "'latency'"),
        ("run --start-from ctrgcn", "is not a point of nas_gcn"),
        ("run --set frames", "no value is given"),
        ("run --set strategy.varience=2", "Did you mean 'variance'?"),
        ("run --plugin missing.py", "not a Python file"),
        ("retrain ctrgnc", "Did you mean 'ctrgcn'?"),
        ("retrain stgcn --stream bones", "'bone'"),
        ("retrain stgcn --init nothing", "model file not found"),
        ("resume .", "not a run"),
        ("evaluate nothing", "model file not found"),
        ("evaluate nothing --weights 1,x", "comma-separated numbers, got '1,x'"),
        ("compare stgcn stgcn", "different architectures"),
        ("convert agcn nothing.pt --out model", "no such file"),
        ("plugins check chebyshv", "Did you mean 'chebyshev'?"),
    ],
)
def test_invalid_input_exits_with_2_and_writes_no_file(command, tmp_path, command_line, expected_message):
    result = command(*command_line.split())
    assert (result.code, result.out) == (2, "")
    assert expected_message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command_line", "option"),
    [
        ("run --limit flops=5ms", "--limit"),
        ("run --limit flop=5M", "--limit"),
        ("run --evaluator fast", "--evaluator"),
        ("run --minimise flops,speed", "--minimise"),
        ("run --minimise flops --set evaluator=fast", "--set evaluator"),
        ("retrain stgcn --stream joint,bones", "--stream"),
        ("convert agcn nothing.pt --stream bones --out model", "--stream"),
    ],
)
def test_invalid_value_error_is_located_at_its_option(command, command_line, option):
    assert command(*command_line.split()).err.startswith(f"error: {option}: ")


def run_with_import_log(*arguments):
    """Run a command in a new process. Return the process and the names of the modules that it imported."""
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gcnsearch", *arguments], capture_output=True, text=True
    )
    return process, {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_no_slow_module(arguments):
    process, module_names = run_with_import_log(*arguments)
    assert "Usage" in process.stdout
    assert not module_names & {"torch", "numpy", "ray", "yaml", "gcnsearch.utils.schema"}


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["run", "--space"], ["retrain"], ["inspect"]])
def test_unknown_module_is_reported_before_slow_imports(tmp_path, arguments):
    process, module_names = run_with_import_log(*arguments, write_space(tmp_path, "[lerned]"))
    assert "Did you mean 'learned'" in process.stderr
    assert not module_names & {"torch", "numpy", "ray"}
