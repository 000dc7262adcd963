"""Reading a run as an Optuna study, for Optuna's plots and importances."""

import optuna
from optuna.trial import FrozenTrial, TrialState

from gcnsearch.search.event_log import EventLog, load_recorded_space
from gcnsearch.search.optuna_encoding import create_distributions, create_study, encode_value
from gcnsearch.search.trial import Trial
from gcnsearch.space.space import Space
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.utils.files import StrPath


def load_study(run: StrPath, stage: str | None = None) -> optuna.Study:
    """Load the trials of one stage of a search, by any strategy, as an in-memory study.

    Args:
        run: The directory of a search, finished or not.
        stage: `trained` or `shared`, since losses are comparable only within a stage. By default, the last
            stage that ran.

    Returns:
        A study that minimises the validation loss and each cost in the search's `minimise`.

    Raises:
        InputError: If `run` is not the directory of a search.
    """
    directory = RunDirectory(run)
    space = load_recorded_space(directory)
    event_log = EventLog(directory)
    stage = stage or next((name for name in ("shared", "trained") if event_log.list_trials(name)), "shared")
    study = create_study(space, name=directory.path.name)
    trials = [trial for trial, _ in event_log.list_trials(stage)]
    for trial in sorted(trials, key=lambda trial: trial.number):
        study.add_trial(_convert_trial(trial, space, stage))
    return study


def _convert_trial(trial: Trial, space: Space, stage_name: str) -> FrozenTrial:
    decisions = [
        decision for decision in space.list_active_decisions(trial.point) if decision.name in trial.point
    ]
    distributions = {
        name: distribution
        for decision in decisions
        for name, distribution in create_distributions(decision).items()
    }
    parameters = [
        value for decision in decisions for value in encode_value(decision, trial.point[decision.name])
    ]
    state = TrialState.COMPLETE
    if trial.loss is None:
        state = TrialState.FAIL
    elif trial.stopped and stage_name == "trained":  # on shared weights, a pruned loss estimates the full one
        state = TrialState.PRUNED
    return optuna.trial.create_trial(
        state=state,
        values=trial.values if state == TrialState.COMPLETE else None,
        params=dict(zip(distributions, parameters, strict=True)),
        distributions=distributions,
        intermediate_values={} if trial.costs else dict(enumerate(trial.curve)),
        user_attrs={"number": trial.number, "accuracy": trial.accuracy, "failure": trial.failure},
    )
