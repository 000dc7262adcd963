"""Searches with broken modules, extended searches, and replayed plans."""

import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.nn import GraphModule

from support import create_small_dataset, read_trials, write_conditional_space, write_space


class Broken(GraphModule):
    def __init__(self, context, *, fail_in_init: bool = False):
        super().__init__()
        assert not fail_in_init, "injected failure"

    def forward(self, x):
        raise ValueError("injected failure")


def run_inline(space, *arguments, **options):
    return gcnsearch.run(space, *arguments, data=create_small_dataset(), executor="inline", **options)


def resume_inline(search, **options):
    return gcnsearch.resume(search.run, data=create_small_dataset(), executor="inline", **options)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"limit": {"flops": "1G"}}, {"minimise": "flops"}])
def test_flop_count_error_fails_only_the_affected_trials(tmp_path, options):
    gcnsearch.use_plugin(Broken)
    space = write_space(tmp_path, "[learned, {any_of: [broken], default: []}]")
    search = run_inline(space, "random", evaluator="trained", trials=8, **options)
    failures = [trial["failure"] for trial in read_trials(search) if trial["failure"]]
    assert 0 < len(failures) < 8
    assert all("injected failure" in failure for failure in failures)


def test_module_construction_error_names_the_module(tmp_path):
    gcnsearch.use_plugin(Broken)
    with pytest.raises(InputError, match=r"'broken' cannot be built.*injected failure"):
        run_inline(write_space(tmp_path, "[{one_of: [learned, {type: broken, fail_in_init: true}]}]"))


@pytest.mark.slow
def test_resume_with_budget_extends_a_staged_search_that_had_none(tmp_path):
    search = run_inline(write_conditional_space(tmp_path), trials=8)
    original_trials = read_trials(search)
    extended_trials = read_trials(resume_inline(search, budget="2s"))
    assert extended_trials[:8] == original_trials
    assert {trial["stage"] for trial in extended_trials[8:]} <= {"shared"}


@pytest.mark.slow
def test_resume_rejects_fewer_trials_than_planned(tmp_path):
    with pytest.raises(InputError, match=r"planned trial count \(8\)"):
        resume_inline(run_inline(write_conditional_space(tmp_path), trials=8), trials=6)


@pytest.mark.slow
def test_plan_of_short_budget_reproduces_the_trials(tmp_path):
    overrides = {"trained_population": 512, "finalists": 0}
    search = run_inline(
        write_conditional_space(tmp_path), evaluator="trained", budget="2s", overrides=overrides
    )
    assert read_trials(run_inline(search.run / "plan.yaml")) == read_trials(search)
