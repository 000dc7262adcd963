"""Searches on local worker processes."""

import subprocess
import sys

import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.runtime.device import Runtime

from support import (
    MIXTURE,
    create_small_dataset,
    read_trials,
    summarize_search,
    write_conditional_space,
    write_faulty_plugin,
    write_space,
)


# test_strategies.py covers every combination, on an executor that starts no process.
@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "evaluator"), [("evolution", "shared"), ("tpe", "trained")])
def test_two_workers_complete_all_trials_and_the_winner_retrains(tmp_path, strategy, evaluator):
    space = write_conditional_space(tmp_path)
    search = gcnsearch.run(
        space, strategy, data=create_small_dataset(), evaluator=evaluator, trials=7, workers=2
    )
    assert sorted(trial["number"] for trial in read_trials(search)) == list(range(7))
    assert search.details["failed_trials"] == 0
    assert gcnsearch.retrain(search.run, data=create_small_dataset()).model.exists()


@pytest.mark.slow
def test_ceim_result_is_independent_of_worker_count(tmp_path):
    space = write_conditional_space(tmp_path)
    serial, parallel = (
        gcnsearch.run(space, data=create_small_dataset(), trials=18, workers=count) for count in (1, 4)
    )
    losses = [
        {trial["number"]: trial["loss"] for trial in read_trials(search)} for search in (serial, parallel)
    ]
    assert losses[0] == losses[1]
    assert serial.best.read_text() == parallel.best.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise ValueError('injected failure')", "ValueError: injected failure"),
        ("torch.empty(2**50)", "allocate"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL, perhaps for lack of memory"),
        ("time.sleep(1000)", "worker timed out"),
    ],
)
def test_failed_trial_is_recorded_and_search_continues(tmp_path, body, reason):
    gcnsearch.use_plugin(write_faulty_plugin(tmp_path, body))
    space = write_space(tmp_path, "[learned, {any_of: [faulty], name: fault}]")
    search = gcnsearch.run(
        space, "evolution", data=create_small_dataset(), evaluator="trained", overrides={"timeout": 4}
    )
    failures = [trial["failure"] for trial in read_trials(search) if trial["failure"]]
    assert 0 < len(failures) < 4
    assert all(reason in failure for failure in failures)
    assert "faulty" not in search.best.read_text()


@pytest.mark.slow
def test_trial_is_retried_after_one_worker_crash(tmp_path):
    marker = f"pathlib.Path({str(tmp_path / 'crashed')!r})"
    gcnsearch.use_plugin(
        write_faulty_plugin(tmp_path, f"{marker}.exists() or ({marker}.touch(), os._exit(3))")
    )
    space = write_space(tmp_path, "[faulty, {any_of: [chebyshev]}]")
    search = gcnsearch.run(space, data=create_small_dataset(), evaluator="trained")
    assert (tmp_path / "crashed").exists()
    assert search.details["failed_trials"] == 0


def test_module_exception_does_not_stop_supernet_training(tmp_path):
    gcnsearch.use_plugin(write_faulty_plugin(tmp_path, "pass\n        raise ValueError('injected failure')"))
    space = write_space(tmp_path, "[learned, {any_of: [faulty], name: fault}]")
    search = gcnsearch.run(space, "random", data=create_small_dataset())
    assert {trial["failure"] for trial in read_trials(search)} == {None, "ValueError: injected failure"}


def test_plugin_class_that_workers_cannot_import_is_named_in_the_error(tmp_path):
    class Local(gcnsearch.nn.GraphModule):
        pass

    gcnsearch.use_plugin(Local)
    with pytest.raises(InputError, match="workers cannot import Local"):
        gcnsearch.run(write_space(tmp_path, MIXTURE), data=create_small_dataset(), workers=2)


@pytest.mark.slow
def test_workers_start_from_a_script_without_main_guard_or_ray(tmp_path):
    space = write_space(tmp_path, MIXTURE)
    (tmp_path / "script.py").write_text(
        "import sys; sys.modules['ray'] = None\n"
        "import gcnsearch\n"
        f"search = gcnsearch.run({str(space)!r}, workers=2, trials=4, overrides={{'shared_epochs': 0.1}})\n"
        "print(search.details['trials'])"
    )
    assert subprocess.run([sys.executable, "script.py"], capture_output=True, text=True).stdout == "4\n"


@pytest.mark.slow
def test_supernet_training_on_two_replicas_is_deterministic(tmp_path):
    space = write_space(tmp_path, MIXTURE)
    single_replica, first, second = (
        gcnsearch.run(space, data=create_small_dataset(), overrides={"replicas": count})
        for count in (1, 2, 2)
    )
    assert summarize_search(first) == summarize_search(second) != summarize_search(single_replica)


@pytest.mark.parametrize(("thread_count", "expected"), [(1, None), (2, 2), (3, 3), (6, 3), (16, 4)])
def test_small_network_worker_count_leaves_fewest_threads_idle(monkeypatch, thread_count, expected):
    monkeypatch.setattr("torch.get_num_threads", lambda: thread_count)
    assert Runtime.choose("cpu").small_network_worker_count == expected
