"""Batch loaders: they select and augment the clips of each training step."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gcnsearch.data.splits import TrainingClips
from gcnsearch.models.model import Model
from gcnsearch.runtime.device import derive_seed


@dataclass(frozen=True)
class Replica:
    """One of `count` processes that each compute a shard of every batch."""

    rank: int = 0
    count: int = 1


class Batch(NamedTuple):
    """One replica's shard of a batch."""

    inputs: Tensor  # (N, C, T, V, M), preprocessed and on the model's device
    targets: Tensor  # class indices (N,), or class probabilities (N, classes)
    person_mask: Tensor | None  # (N, M) on the CPU; if None, the network derives it from `inputs`
    loss_weight: float  # makes the mean of the replicas' gradients equal the gradient of the whole batch


class BatchLoader(Protocol):
    """The source of a trainer's batches. A batch depends only on the arguments of `load_batch`, not on earlier
    calls, so a resumed training receives the same batches."""

    @property
    def clips(self) -> TrainingClips:
        """The training set."""

    @property
    def steps_per_epoch(self) -> int:
        """The batch count of one epoch, at the current `batch_size` of the model's recipe."""

    def load_batch(self, step: int, replica: Replica, step_seed: int, progress: float) -> Batch:
        """Return `replica`'s shard of the batch of `step`.

        Args:
            step: The step index, counted across epochs.
            replica: The calling process.
            step_seed: The seed for augmentation. It differs for each step and replica.
            progress: The completed fraction of the schedule, which sets the augmentation strength.
        """


class AugmentingLoader:
    """Shuffles the clips in each epoch, reads batches from host memory, and augments them by the model's recipe."""

    def __init__(self, model: Model, clips: TrainingClips, seed: int) -> None:
        self.clips = clips
        self._model = model
        self._seed = seed
        self._cache_key: tuple[int, int] | None = None
        self._epoch_batches: list[np.ndarray] = []

    @property
    def steps_per_epoch(self) -> int:
        return self._model.recipe.count_steps_per_epoch(len(self.clips))

    def load_batch(self, step: int, replica: Replica, step_seed: int, progress: float) -> Batch:
        batch_rows = self._select_rows(step)
        rows = batch_rows[replica.rank :: replica.count]
        loss_weight = len(rows) * replica.count / len(batch_rows)
        if not len(rows):  # every replica must join the gradient exchange, so it takes one clip at weight 0
            rows = batch_rows[:1]

        rng = np.random.default_rng(step_seed)
        inputs = self._model.augment_batch(self.clips, rows, rng, progress)
        labels = torch.from_numpy(self.clips.labels[rows]).to(inputs.device, non_blocking=True)
        person_mask = None if inputs.is_cpu else self._create_person_mask(rows)
        batch = Batch(inputs, labels, person_mask, loss_weight)
        mixup_alpha = self._model.recipe.apply_taper(progress).mixup
        if mixup_alpha:
            return apply_mixup(batch, mixup_alpha, len(self._model.classes), rng)
        return batch

    def _select_rows(self, step: int) -> np.ndarray:
        steps_per_epoch = self.steps_per_epoch
        epoch, batch_index = divmod(step, steps_per_epoch)
        if self._cache_key != (epoch, steps_per_epoch):
            rng = np.random.default_rng(derive_seed(self._seed, "epoch", epoch))
            self._epoch_batches = np.array_split(rng.permutation(len(self.clips)), steps_per_epoch)
            self._cache_key = (epoch, steps_per_epoch)
        return self._epoch_batches[batch_index]

    def _create_person_mask(self, rows: np.ndarray) -> Tensor:
        """Return the (N, M) mask from the clips' records. Deriving it from a GPU tensor would synchronize."""
        person_counts = torch.tensor([[self.clips.records[row].people] for row in rows])
        return torch.arange(self._model.signature.people) < person_counts


def apply_mixup(batch: Batch, alpha: float, class_count: int, rng: np.random.Generator) -> Batch:
    """Interpolate each clip and its label with the previous one in the batch (Zhang et al., ICLR 2018)."""
    inputs, labels, person_mask, loss_weight = batch
    samples = rng.beta(alpha, alpha, (len(inputs), 1))
    weights = torch.from_numpy(np.minimum(samples, 1 - samples)).to(inputs, non_blocking=True)
    targets = one_hot(labels, class_count).to(inputs.dtype)
    return Batch(
        inputs.lerp(inputs.roll(1, 0), weights[..., None, None, None]),
        targets.lerp(targets.roll(1, 0), weights),
        None if person_mask is None else person_mask | person_mask.roll(1, 0),
        loss_weight,
    )
