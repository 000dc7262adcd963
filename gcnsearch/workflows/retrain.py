"""Training an architecture on the whole training split, and scoring its final weights on the test split."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import save

from gcnsearch.data.dataset import Dataset
from gcnsearch.data.preview import compute_median_pose
from gcnsearch.data.splits import TrainingClips
from gcnsearch.evaluation.metrics import Evaluation, evaluate_model, select_test_indices
from gcnsearch.evaluation.symmetry import warn_about_mirrored_classes
from gcnsearch.models.model import MODEL_FILE, Model, load_model
from gcnsearch.models.transfer import transfer_weights
from gcnsearch.nn.cost import count_flops, count_parameters
from gcnsearch.nn.slots import check_modules
from gcnsearch.runtime.budget import Budget
from gcnsearch.runtime.device import Runtime, import_lazy_modules
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.loading import (
    ARCHITECTURE_FILE,
    Overrides,
    load_architecture_space,
    resolve_architecture,
)
from gcnsearch.space.settings import Recipe
from gcnsearch.storage.records import TrainingRecord
from gcnsearch.storage.run_directory import (
    CHECKPOINT_FILE,
    RESULT_FILE,
    RunDirectory,
    choose_output_path,
)
from gcnsearch.training import distributed
from gcnsearch.training.loop import INITIAL_WEIGHTS_FILE, read_last_progress, train_model
from gcnsearch.training.records import TrainingResultRecord, TrainingSummary
from gcnsearch.training.time_budget import fit_schedule
from gcnsearch.training.trainer import create_trainer
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.yaml_file import Node
from gcnsearch.workflows.data_records import create_data_record
from gcnsearch.workflows.import_dataset import DataSource
from gcnsearch.workflows.lifecycle import Run, create_runtime_record
from gcnsearch.workflows.references import open_references, resolve_data_and_preset


@dataclass(frozen=True)
class TrainingResult:
    """A finished training.

    Attributes:
        run: The run directory.
        data: The name of the dataset.
        synthetic: Whether the dataset is synthetic.
        recipe: The recipe, with the epoch count that ran.
        parameters: The model's parameter count.
        flops: The FLOPs of one clip's forward pass.
        seconds: The wall time, including the time before any resume.
        evaluation: The scores on the test clips, or None if there are no labelled test clips.
        init: The parts of the initial model that were kept and those that were reset, or None without one.
    """

    run: Path
    data: str
    synthetic: bool
    recipe: Recipe
    parameters: int
    flops: int
    seconds: float
    evaluation: Evaluation | None
    init: dict[str, list[str]] | None

    @property
    def model(self) -> Path:
        """The path of the model file."""
        return self.run / MODEL_FILE

    @property
    def test_accuracy(self) -> float | None:
        """The accuracy on the test clips, or None if there are no labelled test clips."""
        return self.evaluation.accuracy if self.evaluation else None

    def summary(self) -> dict[str, Any]:
        """Return the JSON-compatible figures that `gcnsearch retrain --json` prints."""
        test_metrics: dict[str, Any] = {"test_accuracy": None, "test_accuracy_without_leaks": None}
        if self.evaluation:
            test_metrics = {f"test_{key}": value for key, value in self.evaluation.summary().items()}
        return TrainingSummary(
            dataset_name=self.data,
            synthetic=self.synthetic,
            parameter_count=self.parameters,
            flops=self.flops,
            epochs=self.recipe.epochs,
            seconds=round(self.seconds, 1),
            transferred_parts=self.init,
            **test_metrics,
        ).to_json_data()


class TrainingRun(Run[TrainingResult]):
    """A new or resumed training. `start_time` is the `time.monotonic` value at which this call's work began."""

    def __init__(
        self,
        directory: RunDirectory,
        dataset: Dataset,
        runtime: Runtime,
        distributed_group: distributed.DistributedGroup,
        start_time: float,
    ) -> None:
        super().__init__(directory)
        self._dataset = dataset
        self._runtime = runtime
        self._distributed_group = distributed_group
        self._start_time = start_time
        self._new_result: TrainingResult | None = None

    def prepare(self) -> None:
        if not self._has_model_file():  # a deleted model is trained again
            (self.directory.path / RESULT_FILE).unlink(missing_ok=True)

    def execute(self) -> TrainingResultRecord:
        last_progress = read_last_progress(self.directory)
        start_time = self._start_time - (last_progress.elapsed_seconds if last_progress else 0)
        if not self._has_model_file():
            train_model(self.directory, self._dataset, self._runtime, self._distributed_group, start_time)
        (self.directory.path / CHECKPOINT_FILE).unlink(missing_ok=True)

        model, evaluation = self._evaluate_saved_model()
        self._new_result = self._create_result(model, evaluation, time.monotonic() - start_time)
        return TrainingResultRecord(
            **self._new_result.summary(),
            confusion_matrix=evaluation.compute_confusion_matrix() if evaluation else None,
            median_pose=compute_median_pose(self._dataset),
        )

    def load_result(self, stored: dict[str, Any]) -> TrainingResult:
        if self._new_result is not None:
            return self._new_result
        # `result.json` holds no logits, so the model of an already finished run is evaluated again.
        model, evaluation = self._evaluate_saved_model()
        return self._create_result(model, evaluation, TrainingResultRecord.model_validate(stored).seconds)

    def _has_model_file(self) -> bool:
        return (self.directory.path / MODEL_FILE).exists()

    def _evaluate_saved_model(self) -> tuple[Model, Evaluation | None]:
        """Return the saved model, and its evaluation if the dataset has labelled test clips."""
        model = load_model(self.directory.path).to(self._runtime.device)
        if not select_test_indices(self._dataset, model):
            return model, None
        return model, evaluate_model(model, self._dataset)

    def _create_result(self, model: Model, evaluation: Evaluation | None, seconds: float) -> TrainingResult:
        return TrainingResult(
            run=self.directory.path,
            data=self._dataset.name,
            synthetic=self._dataset.synthetic,
            recipe=model.recipe,
            parameters=count_parameters(model),
            flops=count_flops(model.network, model.recipe.frames),
            seconds=seconds,
            evaluation=evaluation,
            init=self.directory.require_record(TrainingRecord).transferred_parts,
        )


def retrain(
    architecture: Architecture | StrPath,
    *,
    data: DataSource | None = None,
    out: StrPath | None = None,
    seed: int = 0,
    preset: str | None = None,
    budget: str | float | None = None,
    stream: str | None = None,
    init: StrPath | None = None,
    overrides: Overrides | None = None,
    device: str | None = None,
    workers: int | None = None,
) -> TrainingResult:
    """Train an architecture on the whole training split, and score it on the test split.

    Args:
        architecture: An `Architecture`, a search's run directory, an architecture file, a model file, or the
            name of a published model.
        data: A `Dataset`, or the path of one. Defaults to the data that the run or the model records, and
            otherwise to the synthetic demo.
        out: The new run directory. Defaults to a new directory under `results/runs`.
        seed: The seed of the initial weights, the clip order and the augmentation.
        preset: The preset that supplies the recipe's defaults. Defaults to the search's preset on the search's
            data, and otherwise to "quick" on synthetic data and "standard" on real data.
        budget: A wall-time limit, in seconds or as text such as "10m". It determines the epoch count.
        stream: Replaces the architecture's inputs: "joint", "bone", "joint_motion" or "bone_motion", or
            several separated by commas.
        init: A model to start from. Its weights are kept wherever they fit, and the others are initialized
            randomly. By default, the training starts from scratch.
        overrides: Values that replace those of the architecture or its recipe, such as `{"epochs": 40}`.
        device: "cpu", "cuda" or "cuda:N". Defaults to CUDA if it is available.
        workers: The number of data-parallel processes. Defaults to one per GPU, or one on the CPU.

    Returns:
        The paths of the run and the model, the model's size, and its scores on the test clips.

    Raises:
        InputError: If an argument or an input file is invalid, `out` is in use, `budget` does not cover a
            minimal training, or the loss becomes NaN or infinite.
        WorkerError: If a worker process fails to start or is lost.
    """
    time_budget = None if budget is None else Budget(budget)
    device = distributed.resolve_rank_zero_device(device)
    if stream is not None:
        overrides = {"inputs": _parse_streams(stream), **(overrides or {})}
    (architecture,), data, source_run = open_references([architecture], data)
    space_name = load_architecture_space(architecture, overrides=overrides).name
    base_name = source_run.path.resolve().name if source_run else space_name
    output_directory = choose_output_path(out, f"{base_name}-retrain")
    dataset, preset = resolve_data_and_preset(data, preset, source_run)
    space = load_architecture_space(architecture, preset, overrides, dataset.layout.name)
    architecture = resolve_architecture(space)
    check_modules(space)

    # The budget starts here, so that it excludes reading the data.
    start_time = time_budget.start_clock(import_lazy_modules) if time_budget else time.monotonic()
    recipe = _resolve_recipe(architecture, preset, overrides or {})
    runtime = Runtime.choose(device, recipe.precision)
    probe = create_trainer(architecture, recipe, TrainingClips.from_dataset(dataset), seed, runtime)
    warn_about_mirrored_classes(recipe, probe.clips)
    extra_files, transferred_parts = _prepare_initial_weights(init, probe.model)
    # This runs the network, so a broken module fails before the run directory is created.
    clip_flops = count_flops(probe.model.network, recipe.frames)

    with distributed.open_distributed_group(runtime.assign_workers(workers)) as group:
        scheduler_settings = None
        if time_budget:
            epochs, scheduler_settings = fit_schedule(probe, dataset, group.speedup, time_budget, clip_flops)
            recipe = recipe.with_epochs(epochs)
        record = TrainingRecord(
            kind="training",
            preset=preset,
            seed=seed,
            data=create_data_record(dataset, output_directory),
            runtime=create_runtime_record(runtime, group.size),
            files={ARCHITECTURE_FILE: architecture.with_recipe(**dict(recipe)).to_data()},
            transferred_parts=transferred_parts,
            budget_seconds=time_budget.seconds if time_budget else None,
            scheduler_settings=scheduler_settings,
        )
        directory = RunDirectory.create(output_directory, record, extra_files)
        return TrainingRun(directory, dataset, runtime, group, start_time).complete()


def resume_training(
    directory: RunDirectory, dataset: Dataset, device: str | None, workers: int | None
) -> TrainingResult:
    """Finish the training in `directory`. `workers` defaults to the recorded worker count."""
    runtime = Runtime.choose(device, directory.record.files[ARCHITECTURE_FILE]["recipe"]["precision"])
    placements = runtime.assign_workers(workers or directory.record.runtime.worker_count)
    with distributed.open_distributed_group(placements) as group:
        return TrainingRun(directory, dataset, runtime, group, time.monotonic()).complete()


def _parse_streams(stream: str) -> Node:
    names = [name.strip().replace("-", "_") for name in stream.split(",")]
    return Node.wrap(names, format_option("stream"))


def _resolve_recipe(architecture: Architecture, preset: str, overrides: Overrides) -> Recipe:
    recipe = architecture.resolve_recipe(preset)
    if "epochs" in overrides or "recipe.epochs" in overrides:
        # This drops a plan's refits, which would override the epoch count.
        return recipe.with_epochs(recipe.epochs)
    return recipe


def _prepare_initial_weights(
    init: StrPath | None, model: Model
) -> tuple[dict[str, bytes], dict[str, list[str]] | None]:
    """Return the run's extra files, with the weights of `init` that fit `model`, and the kept and reset parts."""
    if not init:
        return {}, None
    initial_model = load_model(init)
    weights, transferred_parts = transfer_weights(initial_model, model)
    return {INITIAL_WEIGHTS_FILE: save(weights | initial_model.provenance.to_tensors())}, transferred_parts
