"""Budgets of whole runs, on a simulated clock that advances only with the clips that a network processes."""

import re
import time
from pathlib import Path

import pytest
import torch

import gcnsearch
from gcnsearch import InputError
from gcnsearch.nn.network import Network
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.workflows import references

from support import MIXTURE, create_small_dataset, write_conditional_space, write_space


class SimulatedClock:
    def __init__(self):
        self.now = 0.0
        self.clip_seconds = 0.03  # of a forward pass; a training step takes three times as long
        self.slowdown_time = float("inf")  # after this time, everything takes three times as long

    def __call__(self):
        return self.now

    def measure_seconds(self, function, *arguments, **options):
        start_time = self.now
        result = function(*arguments, data=create_small_dataset(), **options)
        return result, self.now - start_time


@pytest.fixture
def clock(monkeypatch):
    clock = SimulatedClock()
    forward = Network.forward

    def forward_slowly(network, x, *arguments):
        factor = (3 if network.training else 1) * (3 if clock.now > clock.slowdown_time else 1)
        clock.now += factor * len(x) * clock.clip_seconds
        return forward(network, x, *arguments)

    monkeypatch.setattr(Network, "forward", forward_slowly)
    for name in ("monotonic", "perf_counter", "time"):
        monkeypatch.setattr(time, name, clock)
    return clock


def create_command(name, directory):
    """Return the function, its first argument and its options."""
    if name == "retrain":
        return gcnsearch.retrain, write_space(directory), {}
    space = write_space(directory, MIXTURE) if name == "shared" else write_conditional_space(directory)
    options = {
        "shared": {"overrides": {"shared_epochs": 30, "shared_trials": 40}},
        "control": {"control": True},
        "random": {"strategy": "random"},
        "trials": {"trials": 8},
        "trained": {"evaluator": "trained", "overrides": {"finalists": 0}},
    }
    return gcnsearch.run, space, {"executor": "inline"} | options.get(name, {})


def get_tolerance(budget):
    return max(3, 0.1 * budget)


def parse_minimum_budget(error):
    return int(re.search(r"at least (\d+)s", str(error.value))[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retrain", "shared", "trials", "control"])
def test_small_budget_is_refused_with_a_sufficient_minimum(clock, tmp_path, name):
    function, source, options = create_command(name, tmp_path)
    with pytest.raises(InputError, match=r"`budget`: budget must be at least \d+s .* got 0.5s") as error:
        clock.measure_seconds(function, source, budget="0.5s", out="out", **options)
    assert not Path("out").exists()

    minimum = parse_minimum_budget(error)
    _, seconds = clock.measure_seconds(function, source, budget=minimum, out="out", **options)
    assert seconds <= minimum + get_tolerance(minimum)
    with pytest.raises(InputError, match="budget must be at least"):
        clock.measure_seconds(function, source, budget=minimum / 3, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retrain", "staged", "control"])
def test_run_fills_its_budget(clock, tmp_path, name):
    function, source, options = create_command(name, tmp_path)
    result, seconds = clock.measure_seconds(function, source, budget=180, **options)
    assert 0.8 * 180 <= seconds <= 1.02 * 180
    assert not result.summary().get("budget_truncations")
    if name == "control":
        control = result.details["control"]
        assert (control["trials"], len(control["accuracies"])) == (result.details["trials"], 5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retrain", "shared", "random", "trained", "control"])
def test_run_keeps_its_budget_when_the_machine_slows_down(clock, tmp_path, name):
    function, source, options = create_command(name, tmp_path)
    clock.slowdown_time = 40
    result, seconds = clock.measure_seconds(function, source, budget=150, **options)
    assert seconds <= 150 + get_tolerance(150)
    if name == "shared":
        assert result.details["budget_truncations"]
        assert "The budget ran out" in (result.run / "report.html").read_text()
        assert result.details["failed_trials"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retrain", "shared"])
def test_reading_the_data_does_not_use_the_budget(clock, tmp_path, monkeypatch, name):
    def open_dataset_slowly(data):
        clock.now += 1000
        return data

    monkeypatch.setattr(references, "open_dataset", open_dataset_slowly)
    function, source, options = create_command(name, tmp_path)
    _, seconds = clock.measure_seconds(function, source, budget=50, **options)
    assert seconds - 1000 == pytest.approx(50, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shared", "control"])
def test_extension_is_refused_or_keeps_its_budget(clock, tmp_path, name):
    function, source, options = create_command(name, tmp_path)
    search, _ = clock.measure_seconds(function, source, **options | {"trials": 8, "overrides": {"epochs": 1}})
    files = {path: path.read_bytes() for path in search.run.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="budget must be at least") as error:
        clock.measure_seconds(gcnsearch.resume, search.run, budget=1, executor="inline")
    assert {path: path.read_bytes() for path in files} == files

    minimum = parse_minimum_budget(error)
    extended, seconds = clock.measure_seconds(gcnsearch.resume, search.run, budget=minimum, executor="inline")
    assert seconds <= minimum + get_tolerance(minimum)
    assert extended.details["trials"] > 8


@pytest.mark.slow
def test_unfinished_search_without_a_budget_is_truncated_to_the_resume_budget(clock, tmp_path, monkeypatch):
    def interrupt(run, state, force):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunDirectory, "save_checkpoint", interrupt)
        with pytest.raises(KeyboardInterrupt):
            gcnsearch.run(
                write_space(tmp_path, MIXTURE),
                data=create_small_dataset(),
                out="out",
                overrides={"shared_epochs": 999},
            )
    search, seconds = clock.measure_seconds(gcnsearch.resume, "out", budget=40)
    assert seconds <= 40 + get_tolerance(40)
    assert "the supernet stopped after" in " ".join(search.details["budget_truncations"])


@pytest.mark.slow
def test_training_of_less_than_one_epoch_warns_and_is_reproduced_by_its_plan(clock, tmp_path, caplog):
    training, _ = clock.measure_seconds(gcnsearch.retrain, write_space(tmp_path), budget=5)
    assert "of the 3 steps of one epoch" in caplog.text
    assert_plan_reproduces_weights(training)


@pytest.mark.slow
def test_refitted_training_is_reproduced_by_its_plan(clock, tmp_path):
    clock.slowdown_time = 20
    training, _ = clock.measure_seconds(gcnsearch.retrain, write_space(tmp_path), budget=60)
    assert training.recipe.epochs != 3  # the epoch count of the architecture file
    assert RunDirectory(training.run).read_events("refit")
    assert_plan_reproduces_weights(training)


def assert_plan_reproduces_weights(training):
    repeated = gcnsearch.retrain(training.run / "plan.yaml", data=create_small_dataset())
    weights = [gcnsearch.load_model(result.model).state_dict() for result in (training, repeated)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
