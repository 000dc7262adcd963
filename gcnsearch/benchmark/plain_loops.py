"""The baseline's loops: clips prepared one by one through a DataLoader, and the released GCN-NAS search."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from gcnsearch.benchmark import plain_models
from gcnsearch.benchmark.plain_layers import PlainNetwork
from gcnsearch.data.splits import Clips

# The settings of the released search.
_EPOCH_COUNT = 61
_WARMUP_EPOCH_COUNT = 11
_LEARNING_RATE_MILESTONES = (30, 45, 60)
_BATCH_SIZE = 40
_POPULATION_SIZE = 50
_ELITE_COUNT = 25
_MODULE_COUNT = 8


class PlainDataset(Dataset[tuple[Tensor, int]]):
    """Centred clips in memory. Each is resized on access, after a random crop and rotation if `augment`."""

    def __init__(self, clips: Clips, frames: int, people: int, augment: bool) -> None:
        self.frames = frames
        self.augment = augment
        self.labels = clips.labels
        self.clips = []
        for index in range(len(clips)):
            clip = clips.load_batch([index])[0][0]
            centred = np.nan_to_num(clip - clip[:, :1, 1:2, :1])
            self.clips.append(np.pad(centred, ((0, 0), (0, 0), (0, 0), (0, people - clip.shape[3]))))

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        clip = torch.from_numpy(self.clips[index])
        if self.augment:
            crop_length = math.ceil(clip.shape[1] * torch.empty(()).uniform_(0.5, 1))
            clip = clip.narrow(1, int(torch.randint(clip.shape[1] - crop_length + 1, ())), crop_length)
            rotation = Rotation.from_euler("xyz", torch.empty(3).uniform_(-0.3, 0.3).numpy()).as_matrix()
            clip = torch.tensordot(torch.from_numpy(rotation).float(), clip, 1)
        resized = functional.interpolate(
            clip.flatten(2)[None], (self.frames, clip[0, 0].numel()), mode="bilinear"
        )
        return resized.view(3, self.frames, *clip.shape[2:]), self.labels[index]


def create_optimizer(parameters: Iterable[Tensor], learning_rate: float) -> torch.optim.SGD:
    return torch.optim.SGD(parameters, learning_rate, momentum=0.9, nesterov=True, weight_decay=1e-4)


def train_epoch(
    forward: Callable[[Tensor], Tensor],
    loader: DataLoader[tuple[Tensor, int]],
    optimizer: torch.optim.Optimizer,
) -> None:
    device = optimizer.param_groups[0]["params"][0].device
    for x, labels in loader:
        loss = functional.cross_entropy(forward(x.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()


@torch.no_grad()
def compute_accuracy(
    forward: Callable[[Tensor], Tensor], loader: DataLoader[tuple[Tensor, int]], device: torch.device
) -> float:
    is_correct = [forward(x.to(device)).argmax(1).cpu() == labels for x, labels in loader]
    return float(torch.cat(is_correct).float().mean())


def run_released_search(
    clips: Clips, block_sizes: plain_models.BlockSizes, frames: int, device: torch.device
) -> np.ndarray:
    """Run GCN-NAS's cross-entropy search, and return the mixture weights (layers, 8) of its final mean.

    The supernet trains for 61 epochs on half of `clips`. After each of the last 50 epochs, 50 candidates are
    scored on all of the other half.
    """
    rng = np.random.default_rng(0)
    people = max(record.people for record in clips.records)
    dataset = PlainDataset(clips, frames, people, augment=False)
    halves: list[Any] = [
        [dataset[index] for index in indices] for indices in np.array_split(rng.permutation(len(clips)), 2)
    ]
    train_loader = DataLoader(halves[0], _BATCH_SIZE, shuffle=True)
    validation_loader = DataLoader(halves[1], _BATCH_SIZE)
    graphs = plain_models.create_fixed_graphs(clips.layout, device)
    network = PlainNetwork(
        partial(plain_models.run_supernet, block_sizes=block_sizes), graphs, len(clips.classes)
    )

    def bind_mixture(logits: np.ndarray) -> Callable[[Tensor], Tensor]:
        mixture_weights = torch.from_numpy(logits).float().softmax(1).to(device)
        return lambda x: network(x, mixture_weights)

    mean = np.full((len(block_sizes), _MODULE_COUNT), 1 / _MODULE_COUNT)
    variance = np.full_like(mean, 1e-3)
    variance_floor = 1e-3
    rank_weights = np.log((_ELITE_COUNT + 1) / np.arange(1, _ELITE_COUNT + 1))
    rank_weights /= rank_weights.sum()
    compute_accuracy(bind_mixture(mean), validation_loader, device)  # the first pass creates the parameters
    optimizer = create_optimizer(network.list_parameters(), 0.1)
    for epoch in range(_EPOCH_COUNT):
        decay_count = sum(epoch >= milestone for milestone in _LEARNING_RATE_MILESTONES)
        optimizer.param_groups[0]["lr"] = 0.1 * 0.1**decay_count
        samples = rng.normal(mean, np.sqrt(variance), (_POPULATION_SIZE + 1, *mean.shape))
        population, training_sample = samples[:-1], samples[-1]
        is_warmup = epoch < _WARMUP_EPOCH_COUNT
        network.train()
        train_epoch(bind_mixture(mean if is_warmup else training_sample), train_loader, optimizer)
        if is_warmup:
            continue
        network.eval()
        losses = [-compute_accuracy(bind_mixture(sample), validation_loader, device) for sample in population]
        elites = population[np.argsort(losses)[:_ELITE_COUNT]]
        variance_floor += 0.05 * (1e-5 - variance_floor)
        # The variance is measured around the previous mean.
        variance = np.tensordot(rank_weights, (elites - mean) ** 2, 1) / _ELITE_COUNT + variance_floor
        mean = np.tensordot(rank_weights, elites, 1)
    return torch.from_numpy(mean).softmax(1).numpy()
