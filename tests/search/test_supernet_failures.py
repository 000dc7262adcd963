"""Supernet steps that fail are counted, and modules without a successful step are never ranked."""

import html

import pytest
import torch

import gcnsearch
from gcnsearch import InputError
from gcnsearch.nn import GraphModule
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.training.trainer import Trainer

from support import create_small_dataset, read_trials, write_small_dataset, write_space


class Oversized(GraphModule):
    """Runs out of memory in training only, so it would be scored without an error."""

    failure_count = 0

    def __init__(self, context):
        super().__init__()

    def forward(self, x):
        if self.training and x.dtype != torch.float64:  # float64 is the fast paths' probe
            Oversized.failure_count += 1
            raise torch.OutOfMemoryError("out of memory")
        return torch.eye(x.shape[1])


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.setattr(Oversized, "failure_count", 0)
    gcnsearch.use_plugin(Oversized)
    return write_space(tmp_path, "[learned, {one_of: [oversized, chebyshev, spatial_graph]}]")


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ceim", "random"])
def test_failed_steps_are_reported_and_their_module_is_not_ranked(space, command, tmp_path, strategy):
    options = ["--strategy", strategy, "--trials", 16, "--out", "search"]
    result = command("run", "--space", space, "--data", write_small_dataset(tmp_path), *options)
    search = gcnsearch.resume("search")
    assert search.details["failed_supernet_steps"] == Oversized.failure_count > 0
    assert search.details["supernet_failures"] == {"OutOfMemoryError: out of memory": Oversized.failure_count}
    expected = f"{Oversized.failure_count} of {search.details['supernet_steps']} supernet steps failed"
    assert expected in result.out
    assert expected in html.unescape((search.run / "report.html").read_text())

    trials = read_trials(search)
    uses_module = [0 in trial["point"].values() for trial in trials]
    assert [trial["loss"] is None for trial in trials] == uses_module
    assert any(uses_module)
    assert all("never trained" in trial["failure"] for trial in trials if trial["failure"])
    assert "oversized" not in search.best.read_text()


@pytest.mark.slow
def test_failed_step_count_survives_a_resume(space, monkeypatch):
    expected = gcnsearch.run(space, data=create_small_dataset(), trials=16).details
    append_event = RunDirectory.append

    def interrupt_at_trial_10(run, event):
        if event.get("number") == 10:
            raise KeyboardInterrupt
        append_event(run, event)

    with monkeypatch.context() as patch:
        patch.setattr(RunDirectory, "append", interrupt_at_trial_10)
        with pytest.raises(KeyboardInterrupt):
            gcnsearch.run(space, data=create_small_dataset(), trials=16, out="interrupted")
    resumed = gcnsearch.resume("interrupted", data=create_small_dataset()).details
    assert resumed["supernet_failures"] == expected["supernet_failures"] != {}
    assert resumed["supernet_steps"] == expected["supernet_steps"]


@pytest.mark.usefixtures("space")
def test_search_stops_if_every_supernet_step_fails(tmp_path):
    with pytest.raises(InputError, match=r"all failed: .*never trained.*out of memory"):
        gcnsearch.run(
            write_space(tmp_path, "[oversized, {any_of: [chebyshev]}]"), data=create_small_dataset()
        )


def test_short_schedule_trains_every_module_before_scoring(tmp_path, monkeypatch):
    graphs = ["chebyshev", "spatial_graph", "temporal_graph", "importance", "fixed", "gated_graph"]
    trained_modules = set()
    take_step = Trainer._take_step

    def record_modules(trainer, **options):
        layers = trainer.model.network.architecture.layers
        trained_modules.update((index, spec.type) for index in (0, 1) for spec in layers[index].graphs)
        return take_step(trainer, **options)

    monkeypatch.setattr(Trainer, "_take_step", record_modules)
    space = write_space(tmp_path, f"[{{one_of: [{', '.join(graphs)}]}}]")
    search = gcnsearch.run(space, "random", data=create_small_dataset(), overrides={"shared_epochs": 0.5})
    assert trained_modules == {(index, name) for index in (0, 1) for name in graphs}
    assert (search.details["failed_trials"], search.details["failed_supernet_steps"]) == (0, 0)
