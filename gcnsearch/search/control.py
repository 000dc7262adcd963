"""The control of a search: random search runs the same plan, and both winners are scored on reserved clips."""

import math
from dataclasses import replace

from gcnsearch.data.shared_memory import share_clips
from gcnsearch.data.splits import Folds, TrainingClips
from gcnsearch.evaluation.sampling_error import ValidationSets
from gcnsearch.runtime.device import derive_seed
from gcnsearch.search.budget.allocator import STAGE_FRACTIONS, TimeLimits, read_time_limits
from gcnsearch.search.budget.validation import VERDICT_REPEAT_COUNT
from gcnsearch.search.context import SearchContext
from gcnsearch.search.evaluators.trained import TrainingJob, create_trial_recipe
from gcnsearch.search.event_log import SPACE_FILE, EventLog, load_recorded_space
from gcnsearch.search.paired_difference import PairedDifference
from gcnsearch.search.partition import list_planned_stages
from gcnsearch.search.repeated_training import RepeatedResults, run_repeats
from gcnsearch.search.results import write_results
from gcnsearch.search.runner import SearchRunner
from gcnsearch.search.stages.factory import create_stages
from gcnsearch.search.state import SearchState
from gcnsearch.search.summary import ControlSummary, SearchSummary
from gcnsearch.space.architecture import Architecture
from gcnsearch.storage.records import SearchRecord
from gcnsearch.storage.run_directory import RunDirectory, is_run
from gcnsearch.utils.option_names import format_option

_CONTROL_DIRECTORY = "control"
_PROTECTED_FRACTION = 0.7  # of each stage's part of the control's time, which earlier stages cannot use
_MIN_VERDICT_GRACE_SECONDS = 2.0  # more than the searches get, since they may have used theirs


class Control:
    """Compares the finished search of `state` with random search."""

    def __init__(self, state: SearchState, context: SearchContext, event_log: EventLog) -> None:
        self._state = state
        self._context = context
        self._event_log = event_log
        self._record = event_log.directory.require_record(SearchRecord)
        self._time_limits = read_time_limits(event_log)

    def run(self, clips: TrainingClips) -> ControlSummary:
        """`clips` is the whole training split: the searches' clips and the reserved ones."""
        search_seconds = self._event_log.get_or_record("seconds", self._event_log.get_elapsed_seconds)
        random_state, random_summary = self._run_random_search()
        summary = ControlSummary(
            seconds=round(search_seconds, 1),
            random_seconds=random_summary.seconds,
            trial_count=random_summary.trial_count,
            budget_truncations=random_summary.budget_truncations,
            reserved_clip_count=len(self._record.data.reserved_rows or ()),
        )
        if self._record.data.reserved_rows is None:
            return summary.replace(
                verdict="There is no verdict against random search: this run was started by a release that reserved "
                "no clips for it. Start a new run, or give this run and its control directory to `compare` with "
                f"{format_option('test', True)}."
            )
        winners = [self._state.require_winner(), random_state.require_winner()]
        architectures = [self._state.resolve_architecture(winner.point) for winner in winners]
        return self._add_verdict(summary, architectures, clips.select_rows(self._record.data.reserved_rows))

    def _run_random_search(self) -> tuple[SearchState, SearchSummary]:
        path = self._event_log.directory.path / _CONTROL_DIRECTORY
        if not is_run(path):
            # The options under `strategy:` belong to the other strategy.
            plan = {key: value for key, value in self._state.space.to_data().items() if key != "strategy"}
            record = self._record.replace(
                strategy="random",
                deadline=None,
                budget_plan=None,
                has_control=False,
                files={SPACE_FILE: plan},
            )
            RunDirectory.create(path, record)
        directory = RunDirectory(path)
        with directory.open_for_writing():
            event_log = EventLog(directory)
            if self._event_log.extensions:
                event_log.extend_to_trial_count(self._state.proposal_count)
            space = load_recorded_space(directory)
            stages = create_stages(space, self._context, event_log, self._create_time_limits(event_log))
            state = SearchRunner(stages).run(space)
            summary = write_results(state, self._context, event_log)
            directory.write_result(summary.to_json_data())
        return state, summary

    def _create_time_limits(self, control_log: EventLog) -> TimeLimits:
        """Return limits that cancel the control before the verdict's time, but leave its settings unchanged.

        The cutoff is needed because random candidates may cost more than the strategy's did.
        """
        time_limits = read_time_limits(control_log)
        if self._time_limits.cutoff == math.inf:
            return time_limits
        plan = self._time_limits.plan
        seconds = plan.end - plan.verdict - self._event_log.get_elapsed_seconds()
        if seconds < math.inf:  # a run of release 0.1.0 has a cutoff but no planned end
            names = list_planned_stages(self._state.space)
            if self._state.space.search.finalists:
                names.append("finalists")
            protected_seconds = _PROTECTED_FRACTION * seconds / sum(STAGE_FRACTIONS[name] for name in names)
            minimums = {
                name: max(plan.get_minimum_seconds(name), STAGE_FRACTIONS[name] * protected_seconds)
                for name in names
            }
            plan = plan.replace(end=control_log.get_elapsed_seconds() + seconds, **minimums)
        return replace(time_limits, plan=plan, cutoff=plan.end + plan.grace)

    def _add_verdict(
        self, summary: ControlSummary, architectures: list[Architecture], reserved: TrainingClips
    ) -> ControlSummary:
        epochs, (strategy_results, random_results) = self._train_winners(architectures, reserved)
        subjects = Folds(self._context.worker_context.clips, reserved).validation_subjects
        summary = summary.replace(reserved_subjects=subjects, epochs=epochs)
        if failure := strategy_results.failure or random_results.failure:
            return summary.replace(verdict=f"There is no verdict, since a winner failed to train: {failure}")
        repeat_count = len(strategy_results.repeats)
        if repeat_count < 2:
            return summary.replace(
                verdict="There is no verdict against random search: the budget ran out before two seeds were "
                f"trained. Give more time with `resume` and {format_option('budget')}."
            )
        validation_sets = ValidationSets.from_clips([reserved] * repeat_count)
        difference = PairedDifference.from_results(strategy_results, random_results, validation_sets)
        return summary.replace(
            accuracies=strategy_results.accuracies,
            random_accuracies=random_results.accuracies,
            difference=difference.mean,
            interval=difference.interval,
            verdict=f"{difference.describe(self._record.strategy, 'random search')} Neither search saw those clips. "
            f"{validation_sets.describe_coverage()} It compares these two winners, not repeated searches.",
        )

    def _train_winners(
        self, architectures: list[Architecture], reserved: TrainingClips
    ) -> tuple[float, list[RepeatedResults]]:
        """Train on all the searches' clips and score on `reserved`. Return the epochs and each winner's results."""
        event_log = self._event_log
        plan = self._time_limits.plan
        end_time = plan.end if self._time_limits.cutoff < math.inf else math.inf
        seconds = end_time - plan.margin - event_log.get_elapsed_seconds()
        time_extension_count = sum(extension.deadline is not None for extension in event_log.extensions)
        epochs = event_log.get_or_record(
            f"verdict epochs {time_extension_count}", lambda: self._fit_epochs(architectures, seconds)
        )
        held_out = share_clips(reserved, event_log.directory.scratch)
        jobs = [
            [
                TrainingJob(
                    architecture,
                    create_trial_recipe(architecture, self._record.preset, epochs),
                    derive_seed(self._record.seed, "verdict", repeat),
                    held_out=held_out,
                )
                for architecture in architectures
            ]
            for repeat in range(VERDICT_REPEAT_COUNT)
        ]
        cutoff = end_time + max(plan.grace, _MIN_VERDICT_GRACE_SECONDS)
        return epochs, run_repeats(
            "Comparing with random search", jobs, self._context.executor, event_log, cutoff
        )

    def _fit_epochs(self, architectures: list[Architecture], seconds: float) -> float:
        """Return the finalists' epochs, or fewer if the verdict's trainings would exceed `seconds`."""
        finalist_epochs = self._state.space.search.finalist_epochs
        if seconds == math.inf:
            return finalist_epochs
        seconds -= self._context.get_startup_seconds(self._context.executor)
        fitted_epochs = self._context.planner.fit_verdict_epochs(architectures, VERDICT_REPEAT_COUNT, seconds)
        return min(finalist_epochs, fitted_epochs)
