"""Dividing a space's decisions and trials between the trained stage and the shared stage."""

from gcnsearch.space.space import Space
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option


def partition_decisions(space: Space) -> dict[str, list[str]]:
    """Return the decision names of each stage that has any, in the order in which the stages run."""
    evaluator = space.search.evaluator
    shared = [decision.name for decision in space.decisions if decision.shared and evaluator != "trained"]
    trained = [
        decision.name for decision in space.decisions if decision.name not in shared and evaluator != "shared"
    ]
    return {stage_name: names for stage_name, names in (("trained", trained), ("shared", shared)) if names}


def get_trial_count(space: Space, stage_name: str) -> int:
    return space.search.trained_trials if stage_name == "trained" else space.search.shared_trials


def list_planned_stages(space: Space) -> list[str]:
    """Return the names of the stages that have both decisions and trials."""
    return [stage_name for stage_name in partition_decisions(space) if get_trial_count(space, stage_name) > 0]


def fit_population(trial_count: int, max_population: int) -> int:
    """Return a population size that gives at least two generations, so that a strategy can learn."""
    return min(max_population, max(2, trial_count // 2))


def distribute_trials(space: Space, trial_count: int | None) -> Space:
    """Return `space` with `trial_count` trials divided between its stages. None keeps the space's own counts.

    Raises:
        InputError: If no stage has both a decision and a trial.
    """
    stage_names = partition_decisions(space)
    location = space.document.location
    if not space.decisions:
        raise InputError("there is no choice to search", "Train it with `gcnsearch retrain`.", location)
    if not stage_names:
        hint = f"Use {format_option('evaluator', 'trained')}."
        raise InputError("shared weights cover none of its choices", hint, location)
    if trial_count is not None:
        settings = space.search
        trained_count = trial_count if "trained" in stage_names else 0
        if len(stage_names) == 2:
            trained_count = min(settings.trained_trials, (trial_count + 1) // 2)
        shared_count = trial_count - trained_count
        space = space.with_search(
            trained_trials=trained_count,
            trained_population=fit_population(trained_count, settings.trained_population),
            shared_trials=shared_count,
            population=fit_population(shared_count, settings.population),
        )
    if not list_planned_stages(space):
        raise InputError(f"trials must be >= 1, got {trial_count or 0}", location=format_option("trials"))
    return space
