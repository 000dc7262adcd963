"""Trials, their results and their ranking."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gcnsearch.space.decisions import Point


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """The score of one candidate on validation clips.

    Attributes:
        loss: The validation loss, or None if the candidate failed.
        accuracy: The validation accuracy, or None if the candidate failed.
        accuracy_without_leaks: The accuracy on the clips that copy no training clip. None if no clip does.
        failure: The reason for the failure, if there was one.
        cancelled: Whether the failure is the end of the time budget.
        worker_lost: Whether the failure is a worker process that died or hung.
        curve: The loss at each rung, which is a point of the training at which a trial can be pruned.
        stopped: Whether the trial was pruned, so that `loss` is an early estimate.
        seconds: The duration of the job. It is 0 if the result of an equal candidate was reused.
        clip_losses: The loss of each validation clip. Empty unless the result is for a paired comparison.
        clip_accuracies: 1 for each validation clip that was classified correctly, else 0. Empty likewise.
    """

    loss: float | None = None
    accuracy: float | None = None
    accuracy_without_leaks: float | None = None
    failure: str | None = None
    cancelled: bool = False
    worker_lost: bool = False
    curve: Sequence[float] = ()
    stopped: bool = False
    seconds: float = 0.0
    clip_losses: Sequence[float] = ()
    clip_accuracies: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class Trial(TrialResult):
    """A point that a strategy proposed, with the attributes of its `TrialResult`.

    Attributes:
        number: The trial's number, counted from 0 over all stages.
        point: The value of each decision, by name.
        costs: The value of each objective that the search minimises besides the loss.
    """

    number: int
    point: Point
    costs: Sequence[float] = ()

    @property
    def values(self) -> tuple[float, ...]:
        """The loss and the costs. Lower is better in each."""
        assert self.loss is not None
        return (self.loss, *self.costs)


def rank_trials(trials: Iterable[Trial]) -> list[Trial]:
    """Return the trials that did not fail, best first.

    Completed trials precede pruned ones. Within each group, trials are ordered by Pareto front, then by loss.
    """
    scored = [trial for trial in trials if trial.loss is not None]
    scored.sort(key=lambda trial: (trial.values, trial.number))
    completed = [trial for trial in scored if not trial.stopped]
    pruned = [trial for trial in scored if trial.stopped]
    return _sort_by_front(completed) + _sort_by_front(pruned)


def find_pareto_front(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that no other trial dominates: matches in every objective and beats in one."""
    all_values = np.array([trial.values for trial in trials])
    return [
        trial
        for trial, values in zip(trials, all_values, strict=True)
        if not ((all_values <= values).all(1) & (all_values < values).any(1)).any()
    ]


def _sort_by_front(trials: list[Trial]) -> list[Trial]:
    ordered: list[Trial] = []
    while trials and trials[0].costs:
        front = {trial.number: trial for trial in find_pareto_front(trials)}
        ordered += front.values()
        trials = [trial for trial in trials if trial.number not in front]
    return ordered + trials
