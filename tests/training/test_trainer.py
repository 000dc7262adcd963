"""The trainer and its parts."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch

import gcnsearch
from gcnsearch.data.splits import TrainingClips
from gcnsearch.runtime.device import Runtime
from gcnsearch.space.settings import Recipe
from gcnsearch.training import distributed
from gcnsearch.training.loaders import Batch, Replica, apply_mixup
from gcnsearch.training.schedulers import RecipeScheduler, compute_progress
from gcnsearch.training.tasks import TrainingTask
from gcnsearch.training.trainer import Trainer, create_trainer

from support import create_small_dataset, write_space


@pytest.fixture
def architecture_file(tmp_path):
    return write_space(tmp_path)


def create_small_trainer(architecture_file, **overrides):
    """Return a trainer whose schedule has 3 epochs of 3 steps."""
    architecture = gcnsearch.load_architecture(architecture_file, overrides=overrides)
    recipe = architecture.resolve_recipe("standard")
    clips = TrainingClips.from_dataset(create_small_dataset())
    return create_trainer(architecture, recipe, clips, 0, Runtime.choose("cpu", recipe.precision))


def replace_parts(trainer, **parts):
    """Return a new trainer of the same model, with `parts` instead of the corresponding parts of `trainer`."""
    default_parts = {name: getattr(trainer, name) for name in ("loader", "task", "scheduler", "step_runner")}
    return Trainer(
        trainer.model,
        **default_parts | parts,
        source=trainer.source,
        seed=trainer.seed,
        runtime=trainer.runtime,
    )


def train_and_find_updated_parameters(trainer, end_step):
    parameters = dict(trainer.model.network.named_parameters())
    initial_values = {name: parameter.clone() for name, parameter in parameters.items()}
    trainer.run(end_step)
    return {name for name, parameter in parameters.items() if not parameter.equal(initial_values[name])}


def test_trainer_optimizes_a_substitute_task(architecture_file):
    class HeadNormTask(TrainingTask):
        def __init__(self, network):
            super().__init__()
            self.network = network

        def forward(self, x, targets, person_mask=None, pretraining=False):
            return self.network.head.weight.square().sum()

    default_trainer = create_small_trainer(architecture_file)
    trainer = replace_parts(default_trainer, task=HeadNormTask(default_trainer.model.network))
    assert train_and_find_updated_parameters(trainer, 3) == {"head.weight"}


def test_trainer_passes_substitute_batches_and_rates_to_a_substitute_step_runner(architecture_file):
    loader = Mock(steps_per_epoch=2, load_batch=lambda step, replica, step_seed, progress: f"batch {step}")
    scheduler = Mock(compute_learning_rate=lambda progress: 12 * progress)
    step_runner = Mock()
    step_runner.run_step.return_value = torch.tensor(0.5)
    step_runner.state_dict.return_value = {"custom": 1}
    trainer = replace_parts(
        create_small_trainer(architecture_file), loader=loader, scheduler=scheduler, step_runner=step_runner
    )

    assert trainer.run(100) == 0.5
    _, batches, _, learning_rates, _ = zip(
        *(call.args for call in step_runner.run_step.mock_calls), strict=True
    )
    assert list(batches) == [f"batch {step}" for step in range(6)]
    assert learning_rates == pytest.approx([1, 3, 5, 7, 9, 11])
    assert set(trainer.state_dict()) == {"step", "model", "custom"}


def test_checkpoint_keys_are_stable(architecture_file):
    trainer = create_small_trainer(architecture_file, links={"type": "action_links", "pretraining": 0.2})
    assert set(trainer.state_dict()) == {"step", "model", "optimiser", "scaler", "pretrainer"}


def test_scheduler_warms_up_and_drops_tenfold():
    scheduler = RecipeScheduler(Recipe(learning_rate=1.0, warmup=0.1, drops=(0.5, 0.8)))
    rates = [scheduler.compute_learning_rate(progress) for progress in (0.05, 0.3, 0.6, 0.9)]
    assert rates == pytest.approx([0.5, 1, 0.1, 0.01])


def test_scheduler_without_drops_follows_a_cosine():
    scheduler = RecipeScheduler(Recipe(learning_rate=1.0, warmup=0.2))
    rates = [scheduler.compute_learning_rate(progress) for progress in (0.2, 0.6, 1)]
    assert rates == pytest.approx([1, 0.5, 0])


def test_refit_spreads_the_remaining_progress_over_the_new_step_count():
    segments = [(0, 10), (5, 7)]
    assert [compute_progress(step, segments) for step in (4, 5, 6)] == pytest.approx([0.45, 0.625, 0.875])


def test_mixup_interpolates_inputs_and_targets_with_the_same_weights():
    inputs = torch.randn(3, 3, 8, 5, 1, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(3)  # one clip of each class
    mixed = apply_mixup(Batch(inputs, labels, None, 1.0), 1, 3, np.random.default_rng(0))
    assert mixed.targets.argmax(1).tolist() == labels.tolist()
    assert mixed.targets.max() < 1
    torch.testing.assert_close(mixed.inputs, torch.tensordot(mixed.targets, inputs, 1))


def load_first_batch(architecture_file, progress, **overrides):
    loader = create_small_trainer(architecture_file, **overrides).loader
    batch = loader.load_batch(0, Replica(), 0, progress)
    return batch.inputs, batch.targets


def test_loader_applies_the_mixup_of_the_recipe(architecture_file):
    inputs, labels = load_first_batch(architecture_file, 0)
    mixed_inputs, targets = load_first_batch(architecture_file, 0, mixup=1)
    assert targets.argmax(1).tolist() == labels.tolist()
    assert targets.max(1).values.min() < 1
    assert not mixed_inputs.equal(inputs)


def test_taper_disables_mixup_and_halves_augmentation(architecture_file):
    augmentation = {"mixup": 1, "noise": 0.4, "hold": 1, "tempo": 1}
    torch.testing.assert_close(
        load_first_batch(architecture_file, 0.7, taper=0.25, **augmentation),
        load_first_batch(architecture_file, 1, **augmentation),
    )
    torch.testing.assert_close(
        load_first_batch(architecture_file, 0.8, taper=0.25, **augmentation),
        load_first_batch(architecture_file, 0, noise=0.2, hold=0.5, tempo=0.5),
    )


def test_frozen_graph_is_updated_only_after_its_frozen_fraction(tmp_path):
    trainer = create_small_trainer(write_space(tmp_path, "[{type: learned, frozen: 0.5}]"))
    assert "layers.0.graphs.learned.graph" not in train_and_find_updated_parameters(trainer, 4)
    assert "layers.0.graphs.learned.graph" in train_and_find_updated_parameters(trainer, 5)


def test_links_are_updated_only_during_pretraining(architecture_file):
    trainer = create_small_trainer(architecture_file, links={"type": "action_links", "pretraining": 0.2})
    during_pretraining = train_and_find_updated_parameters(trainer, 2)
    after_pretraining = train_and_find_updated_parameters(trainer, 4)
    assert {name.split(".")[0] for name in during_pretraining} == {"links"}
    assert {name.split(".")[0] for name in after_pretraining} == {"stem", "layers", "head"}


def test_extra_loss_of_a_module_is_optimized(architecture_file):
    class Regularized(gcnsearch.nn.GraphModule):
        def __init__(self, context):
            super().__init__()
            self.value = torch.nn.Parameter(torch.zeros(()))

        def forward(self, x):
            return torch.eye(x.shape[1])

        def extra_loss(self):
            return (self.value - 1) ** 2

    gcnsearch.use_plugin(Regularized)
    trainer = create_small_trainer(architecture_file, **{"block.graphs": ["regularized"]})
    trainer.run(9)
    assert trainer.model.network.layers[0].graphs["regularized"].value > 0.01


@pytest.mark.slow
def test_step_of_two_replicas_equals_the_mean_of_their_separate_steps(architecture_file, tmp_path):
    overrides = {"optimiser": "sgd", "precision": "float32", "warmup": 0, "learning_rate": 0.1}
    shard_trainers = [create_small_trainer(architecture_file, **overrides) for _ in range(2)]
    for rank, shard_trainer in enumerate(shard_trainers):
        shard_trainer.replica = Replica(rank, 2)
        shard_trainer.run(1)

    trainer = create_small_trainer(architecture_file, **overrides)
    with distributed.open_distributed_group(Runtime.choose("cpu").assign_workers(2)) as group:
        group.broadcast_trainer(trainer, tmp_path)
        group.run(trainer, 1, lambda step_count: None)

    shard_parameters = [shard_trainer.model.parameters() for shard_trainer in shard_trainers]
    for actual, first, second in zip(trainer.model.parameters(), *shard_parameters, strict=True):
        torch.testing.assert_close(actual, (first + second) / 2)
