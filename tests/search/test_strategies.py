import math

import optuna
import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.nn.cost import count_flops, count_parameters
from gcnsearch.search import Trial, rank_trials
from gcnsearch.search.evaluators.trained import TrainedEvaluator
from gcnsearch.search.executors import InlineExecutor
from gcnsearch.storage.run_directory import RunDirectory

from support import (
    create_chain_layout,
    create_small_dataset,
    read_trials,
    summarize_search,
    write_conditional_space,
    write_space,
)

STRATEGIES = ["ceim", "random", "tpe", "nsga2", "evolution"]


def run_search(space, *arguments, **options):
    return gcnsearch.run(space, *arguments, data=create_small_dataset(), executor="inline", **options)


@pytest.fixture
def space(tmp_path):
    return write_conditional_space(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_staged_search_runs_both_stages_and_loads_as_study(space, strategy):
    search = run_search(space, strategy, trials=12)
    assert [trial["stage"] for trial in read_trials(search)] == ["trained"] * 6 + ["shared"] * 6
    assert gcnsearch.load_space(space).contains(search.architecture)
    assert [finalist["won"] for finalist in search.details["finalists"]].count(True) == 1
    study = gcnsearch.load_study(search.run, "trained")
    finished = [trial["loss"] for trial in read_trials(search)[:6] if not trial["stopped"]]
    assert study.best_value == min(finished)
    assert "recipe.learning_rate" in optuna.importance.get_param_importances(study)


@pytest.mark.parametrize("evaluator", ["shared", "trained"])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.slow
def test_out_of_order_results_complete_all_trials_and_winner_retrains(
    space, monkeypatch, strategy, evaluator
):
    """The inline executor runs its newest job first, so with two slots results arrive out of order."""
    monkeypatch.setattr(InlineExecutor, "workers", 2)
    monkeypatch.setattr(InlineExecutor, "has_capacity", property(lambda executor: len(executor._jobs) < 2))
    search = run_search(space, strategy, evaluator=evaluator, trials=7, overrides={"finalist_epochs": 1})
    numbers = [trial["number"] for trial in read_trials(search)]
    assert numbers != sorted(numbers) == list(range(7))
    assert search.details["failed_trials"] == 0
    assert gcnsearch.retrain(search.run, data=create_small_dataset()).model.exists()


def test_repeated_architecture_is_trained_once(tmp_path):
    search = run_search(
        write_space(tmp_path, "[learned, {any_of: [chebyshev]}]"), "random", evaluator="trained", trials=12
    )
    events = RunDirectory(search.run).read_events("trial")
    assert len(events) == 12
    assert (
        sum(event["seconds"] > 0 for event in events) == len({str(event["point"]) for event in events}) <= 4
    )


@pytest.mark.slow
def test_weak_trials_are_pruned_unless_disabled(space):
    search = run_search(space, "random", evaluator="trained", trials=15)
    assert 0 < search.details["stopped_trials"] < 12
    assert (
        run_search(space, "random", evaluator="trained", trials=15, overrides={"stop_early": False}).details[
            "stopped_trials"
        ]
        == 0
    )


def test_cheap_trial_is_not_pruned_by_expensive_peers(space):
    space = gcnsearch.load_space(space)
    peers = [Trial(number=n, point={}, loss=0.1, curve=[0.3, 0.2], costs=[5]) for n in range(3)]
    cheap, expensive = (
        TrainedEvaluator(space, 0).create_job([Trial(number=9, point={}, costs=[cost])], peers)
        for cost in (1, 9)
    )
    assert (cheap.pruning_thresholds, expensive.pruning_thresholds) == ([math.inf, math.inf], [0.3, 0.2])


def test_ranking_orders_by_front_with_pruned_trials_last():
    rows = [(0.5, 1, False), (0.1, 9, False), (0.3, 9, False), (0.0, 0, True), (None, 0, False)]
    trials = [
        Trial(number=n, point={}, loss=loss, costs=[cost], stopped=stop)
        for n, (loss, cost, stop) in enumerate(rows)
    ]
    assert [trial.number for trial in rank_trials(trials)] == [1, 0, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("evaluator", ["shared", "trained", None])
@pytest.mark.parametrize(("cost", "limit"), [("flops", 60_000), ("parameters", 900)])
def test_trials_and_winner_meet_limit(space, evaluator, cost, limit):
    search = run_search(space, trials=6, evaluator=evaluator, limit={cost: limit})
    loaded = gcnsearch.load_space(space)
    for architecture in [
        search.architecture,
        *(loaded.resolve_pruned(t["point"]) for t in read_trials(search)),
    ]:
        network = gcnsearch.build_model(architecture, create_chain_layout(5), classes=3, people=1)
        assert (count_flops(network, 8) if cost == "flops" else count_parameters(network)) <= limit


@pytest.mark.slow
@pytest.mark.parametrize("limit", [{"flops": "1k"}, {"latency": "1us"}])
def test_infeasible_limit_is_refused_before_run_starts(space, tmp_path, limit):
    with pytest.raises(InputError, match="The cheapest found has"):
        run_search(space, limit=limit, out="run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("limit", [{"flop": "1M"}, {"flops": "5ms"}, {"latency": "many"}])
def test_malformed_limit_is_refused(space, limit):
    with pytest.raises(InputError, match="limit"):
        run_search(space, limit=limit)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_minimised_cost_gives_front_of_trainable_files(space, strategy):
    front = run_search(space, strategy, evaluator="trained", trials=9, minimise="flops").summary()["front"]
    assert [point["flops"] for point in front] == sorted(point["flops"] for point in front)
    assert [point["loss"] for point in front] == sorted((point["loss"] for point in front), reverse=True)
    assert gcnsearch.retrain(front[0]["file"], data=create_small_dataset()).flops == front[0]["flops"]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_search_extended_by_trials_equals_longer_search(space, strategy):
    first = run_search(space, strategy, evaluator="trained", trials=6)
    before = read_trials(first)
    extended = gcnsearch.resume(first.run, trials=9, data=create_small_dataset(), executor="inline")
    assert read_trials(extended)[:6] == before
    assert summarize_search(extended) == summarize_search(
        run_search(space, strategy, evaluator="trained", trials=9)
    )


@pytest.mark.slow
def test_search_extended_by_time_adds_trials(space):
    first = run_search(space, trials=6)
    extended = gcnsearch.resume(first.run, budget="2s", data=create_small_dataset(), executor="inline")
    assert extended.details["trials"] > 6
    assert gcnsearch.resume(first.run, data=create_small_dataset()).details == extended.details


@pytest.mark.slow
def test_plan_repeats_budgeted_staged_search(space):
    first = run_search(space, budget="4s")
    assert summarize_search(run_search(first.run / "plan.yaml"))[0] == summarize_search(first)[0]


@pytest.mark.slow
def test_search_starts_from_published_models():
    options = {"trials": 2, "start_from": "ctrgcn,dgnn", "preset": "quick", "overrides": {"epochs": 1}}
    search = run_search("unified.yaml", **options)
    starts = gcnsearch.load_space(search.run / "plan.yaml").search.start_points
    small = gcnsearch.load_space("unified.yaml", "quick").resolve(starts["ctrgcn"])
    assert [graph.type for graph in small.layers[0].graphs] == ["learned", "channel_refinement"]
    assert {"ctrgcn", "dgnn"} <= {finalist["name"] for finalist in search.details["finalists"]}
    assert summarize_search(run_search(search.run / "plan.yaml", preset="quick")) == summarize_search(search)


@pytest.mark.slow
def test_control_runs_same_plan_and_gives_verdict(space):
    search = run_search(space, trials=6, control=True)
    control = gcnsearch.inspect(search.run / "control")
    assert (control["strategy"], control["trials"]) == ("random", 6)
    assert len(search.details["control"]["accuracies"]) == 5
    assert "random search" in search.details["control"]["verdict"]


@pytest.mark.slow
def test_budgeted_control_gets_fitted_trial_count(space):
    search = run_search(space, budget="6s", control=True)
    assert gcnsearch.inspect(search.run / "control")["trials"] == search.details["trials"] > 0
    assert len(search.details["control"]["random_accuracies"]) == 5
