"""Comparing architectures under one recipe, on the same seeds and splits."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcnsearch.data.dataset import Dataset
from gcnsearch.data.shared_memory import share_clips
from gcnsearch.data.splits import Clips, TrainingClips
from gcnsearch.evaluation import scoring
from gcnsearch.evaluation.baselines import predict_nearest_labels
from gcnsearch.evaluation.sampling_error import ValidationSets
from gcnsearch.evaluation.symmetry import warn_about_mirrored_classes
from gcnsearch.models.model import Signature
from gcnsearch.nn.slots import check_modules
from gcnsearch.reporting.comparison_table import create_row_names, write_tables
from gcnsearch.runtime.device import Runtime
from gcnsearch.search.comparison import ComparisonSummary, rank_rows
from gcnsearch.search.constraints import CostCache
from gcnsearch.search.evaluators.trained import TrainingJob
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.executors import Resources, open_executor
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.repeated_training import RepeatedResults, run_repeats
from gcnsearch.search.trial import TrialResult
from gcnsearch.space.loading import Overrides, load_architecture_space, parse_space, resolve_architecture
from gcnsearch.space.settings import Recipe, SearchSettings
from gcnsearch.storage.records import ComparisonRecord
from gcnsearch.storage.run_directory import RunDirectory, choose_output_path, find_enclosing_run
from gcnsearch.training.trainer import create_trainer
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.sorting import sort_naturally
from gcnsearch.workflows.data_records import create_data_record
from gcnsearch.workflows.import_dataset import DataSource
from gcnsearch.workflows.lifecycle import Run, create_runtime_record
from gcnsearch.workflows.references import open_references, resolve_data_and_preset

log = logging.getLogger(__name__)

_SETTINGS_FILE = "comparison.yaml"


@dataclass(frozen=True)
class ComparisonResult:
    """A finished comparison.

    Attributes:
        run: The run directory, which holds the table as table.md, table.csv and table.tex.
        details: The content of its `result.json`.
    """

    run: Path
    details: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        """Return the object that `gcnsearch compare --json` prints."""
        return {"run": str(self.run), **self.details}


def compare(
    *architectures: StrPath,
    data: DataSource | None = None,
    out: StrPath | None = None,
    seeds: int = 3,
    test: bool = False,
    preset: str | None = None,
    overrides: Overrides | None = None,
    device: str | None = None,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
    gpus_per_trial: float | None = None,
) -> ComparisonResult:
    """Train each architecture with each seed, all with the recipe of the first, and compare their accuracies.

    Args:
        *architectures: Search directories, architecture files, models or published names.
        data: A dataset, or a path that imports without options. By default, the data of the first run or
            model among `architectures`, or else the synthetic demo.
        out: A new directory for the run. By default, a new one under results/runs.
        seeds: The number of trainings of each architecture. They cycle through the validation folds, or
            share the validation split if the data has one.
        test: Whether to train on the whole training split and score on the test split. Do this once, when
            nothing is left to choose.
        preset: `quick`, `standard` or `paper`. By default, that of the run whose data is used.
        overrides: Values that replace those of every architecture, by dotted key, such as `{"epochs": 50}`.
        device: `cpu`, `cuda` or `cuda:N`. By default, CUDA when it is available.
        workers: The number of worker processes, spread over the GPUs or the cores.
        executor: Where trainings run: `local`, `ray`, or `inline` for debugging.
        address: The address of a Ray cluster, or `auto`.
        gpus_per_trial: The GPUs of one training on Ray. It may be a fraction.

    Returns:
        The finished comparison.

    Raises:
        InputError: If an argument, an architecture or the data is invalid.
    """
    references = [str(reference) for reference in architectures]
    if not references or len(set(references)) < len(references):
        raise InputError(f"a comparison needs different architectures, got {references}")
    if seeds < 1:
        raise InputError(f"seeds must be >= 1, got {seeds}", location=format_option("seeds"))
    resources = Resources(device, workers, executor, address, gpus_per_trial)
    path = choose_output_path(out, "compare")
    resolved_references, data, run = open_references(references, data)
    dataset, preset = resolve_data_and_preset(data, preset, run)
    spaces = [
        load_architecture_space(reference, preset, overrides, dataset.layout.name)
        for reference in resolved_references
    ]
    loaded_architectures = [resolve_architecture(space) for space in spaces]
    for space in spaces:
        check_modules(space)
    recipe = loaded_architectures[0].resolve_recipe(preset)
    clips = TrainingClips.from_dataset(dataset)
    if not test:
        _create_worker_context(clips, "cpu").get_folds()  # raises if there are too few clips
    elif not _select_test_clips(dataset, clips):
        raise InputError("has no labelled test clips", f"Omit {format_option('test', True)}.", dataset.name)
    warn_about_mirrored_classes(recipe, clips)

    runtime = Runtime.choose(device, recipe.precision)
    architecture_data = {
        name: architecture.model_copy(update={"recipe": Recipe()}).to_data()
        for name, architecture in zip(create_row_names(references), loaded_architectures, strict=True)
    }
    source_runs = filter(None, map(find_enclosing_run, references))
    record = ComparisonRecord(
        kind="comparison",
        preset=preset,
        seed_count=seeds,
        scores_test_clips=bool(test),
        includes_winner=any(source.record.kind == "search" for source in source_runs),
        data=create_data_record(dataset, path),
        runtime=create_runtime_record(runtime, len(runtime.assign_workers(workers))),
        files={
            _SETTINGS_FILE: {"recipe": recipe.model_dump(mode="json"), "architectures": architecture_data}
        },
    )
    return ComparisonRun(RunDirectory.create(path, record), dataset, resources).complete()


class ComparisonRun(Run[ComparisonResult]):
    def __init__(self, directory: RunDirectory, dataset: Dataset, resources: Resources) -> None:
        super().__init__(directory)
        self._dataset = dataset
        self._resources = resources
        self._record = directory.require_record(ComparisonRecord)
        settings = self._record.files[_SETTINGS_FILE]
        self._recipe_data = settings["recipe"]
        self._recipe = Recipe(**self._recipe_data)
        settings_path = directory.path / _SETTINGS_FILE
        self._architectures = {
            name: resolve_architecture(parse_space(data, settings_path)).with_recipe(**self._recipe_data)
            for name, data in settings["architectures"].items()
        }
        self._runtime = Runtime.choose(resources.device, self._recipe.precision)
        self._worker_context = _create_worker_context(
            TrainingClips.from_dataset(dataset), str(self._runtime.device)
        )

    def execute(self) -> ComparisonSummary:
        jobs = self._create_jobs()
        results = self._run_jobs(jobs)
        splits = [seed_jobs[0].get_clips(self._worker_context) for seed_jobs in jobs]
        validation_sets = ValidationSets.from_clips([scored for _, scored in splits])
        signature = Signature.from_clips(self._worker_context.clips)
        costs = CostCache(signature, self._record.preset, self._worker_context.device)
        rows, verdict = rank_rows(
            self._architectures, results, self._score_baseline(splits), validation_sets, costs
        )

        shared_subjects = {
            subject for train, scored in splits for subject in scored.find_shared_subjects(train)
        }
        if shared_subjects:
            verdict += f" The networks also trained on {len(shared_subjects)} of the scored subjects."
        if self._record.includes_winner and not self._record.scores_test_clips:
            verdict += " A search's winner may have been chosen on these clips, which favours it."
        summary = ComparisonSummary(
            data_name=self._dataset.name,
            is_synthetic=self._dataset.synthetic,
            scored_on="test" if self._record.scores_test_clips else "validation",
            seed_count=self._record.seed_count,
            epochs=self._recipe.epochs,
            frame_count=self._recipe.frames,
            split_description=self._describe_split(len(splits[0][1]), validation_sets),
            distinct_fold_count=validation_sets.fold_count,
            interval_coverage=validation_sets.describe_coverage(),
            recipe=self._recipe_data,
            recipe_from=next(iter(self._architectures)),
            rows=rows,
            verdict=verdict,
            subjects_in_training=sort_naturally(shared_subjects),
        )
        write_tables(self.directory.path, summary.to_json_data())
        return summary

    def load_result(self, stored: dict[str, Any]) -> ComparisonResult:
        return ComparisonResult(self.directory.path, stored)

    def _create_jobs(self) -> list[list[TrainingJob]]:
        """Return `jobs[seed][architecture]`."""
        test_clips = None
        if self._record.scores_test_clips:
            test_clips = _select_test_clips(self._dataset, self._worker_context.clips)
            test_clips = share_clips(test_clips, self.directory.scratch)
        return [
            [
                _TimedTrainingJob(
                    architecture, self._recipe, seed, 0 if test_clips else seed, held_out=test_clips
                )
                for architecture in self._architectures.values()
            ]
            for seed in range(self._record.seed_count)
        ]

    def _run_jobs(self, jobs: list[list[TrainingJob]]) -> list[RepeatedResults]:
        log.info(
            "Comparing on %s: %d trainings of %g epochs, in %s",
            self._dataset.name,
            sum(map(len, jobs)),
            self._recipe.epochs,
            self.directory.path,
        )
        placements = self._runtime.assign_workers(
            self._resources.workers or self._record.runtime.worker_count
        )
        with open_executor(
            self._resources,
            placements,
            self._worker_context,
            self.directory.scratch,
            SearchSettings().timeout,
        ) as executor:
            return run_repeats("Comparing", jobs, executor, EventLog(self.directory))

    def _score_baseline(self, splits: list[tuple[TrainingClips, Clips]]) -> RepeatedResults:
        """Return the nearest-neighbour result for each seed's split."""

        def score_split(train: TrainingClips, scored: Clips) -> TrialResult:
            is_correct = predict_nearest_labels(train, scored, self._recipe) == scored.labels
            return TrialResult(
                accuracy=float(is_correct.mean()), clip_accuracies=is_correct.astype(int).tolist()
            )

        if self._record.scores_test_clips:  # every seed has the same split
            return RepeatedResults([score_split(*splits[0])] * len(splits))
        return RepeatedResults([score_split(*split) for split in splits])

    def _describe_split(self, first_clip_count: int, validation_sets: ValidationSets) -> str:
        if self._record.scores_test_clips:
            return f"the test split ({first_clip_count} clips)"
        folds = [self._worker_context.get_folds(seed) for seed in range(self._record.seed_count)]
        records = [record for fold in folds for record in fold.validation.records]
        if all(record.split == "validation" for record in records):
            return f"the data's own validation split ({first_clip_count} clips)"
        unit = "subject" if all(fold.validation_subjects for fold in folds) else "clip"
        clip_count = len({record.digest for record in records})
        description = validation_sets.describe_folds() if validation_sets.fold_count > 1 else "1 fold"
        return f"the validation split ({description} of the training part, by {unit}; {clip_count} clips)"


@dataclass(frozen=True, eq=False)
class _TimedTrainingJob(TrainingJob):
    def warm_up(self, worker_context: WorkerContext) -> None:
        """Run each operation once in this process, since the first row would otherwise pay for building kernels."""
        train, validation = self.get_clips(worker_context)
        cache_key = ("warmed up", self.architecture.key)
        if cache_key in worker_context.cache:
            return
        worker_context.cache[cache_key] = True
        runtime = Runtime.choose(worker_context.device, self.recipe.precision)
        trainer = create_trainer(self.architecture, self.recipe, train, self.seed, runtime)
        trainer.run(1)
        scoring.recalibrate_batch_norm(
            trainer.model, train.select_rows(range(min(len(train), scoring.BATCH_SIZE // 2)))
        )
        scoring.compute_logits(trainer.model, scoring.sample_clips(validation, scoring.BATCH_SIZE))


def _create_worker_context(clips: TrainingClips, device: str) -> WorkerContext:
    """Return a context with the folds of a search that has the default settings and seed."""
    return WorkerContext(clips, SearchSettings().validation_share, 0, device)


def _select_test_clips(dataset: Dataset, training_clips: TrainingClips) -> Clips:
    indices = [index for index in dataset.get_indices("test") if dataset.records[index].label is not None]
    return Clips(dataset, indices, training_clips.classes)
