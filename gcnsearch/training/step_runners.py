"""Step runners: they execute the forward pass, the backward pass and the weight update of one step."""

from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from gcnsearch.models.model import Model
from gcnsearch.nn.contracts import Module
from gcnsearch.runtime.device import Runtime
from gcnsearch.space.settings import Recipe
from gcnsearch.training.loaders import Batch

_PRETRAINING_LEARNING_RATE = 5e-4


class NonFiniteStepError(Exception):
    """A step's loss or gradient is NaN or infinite. Its backward pass has finished, and no weight was updated."""


class StepRunner(Protocol):
    """Updates the weights of one model, and owns its optimizer state."""

    def run_step(
        self, task: nn.Module, batch: Batch, progress: float, learning_rate: float, check_finite: bool
    ) -> Tensor:
        """Train on `batch`, and return the detached scalar loss.

        Args:
            task: A `TrainingTask`, which may be wrapped in DistributedDataParallel.
            batch: This replica's shard.
            progress: The completed fraction of the schedule. It is negative while the links are pretrained.
            learning_rate: The scheduled rate. It does not apply to pretraining.
            check_finite: Whether to check the step for NaN and infinity, which synchronizes a GPU.

        Raises:
            NonFiniteStepError: If that check fails.
        """

    def state_dict(self) -> dict[str, Any]:
        """Return top-level checkpoint entries. The keys "step", "model" and "paths" belong to the trainer."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore this runner's entries from a whole checkpoint."""


class EagerStepRunner:
    """Runs each step in eager mode under autocast, with loss scaling for float16."""

    def __init__(
        self, model: Model, optimizer: Optimizer, pretraining_optimizer: Optimizer | None, runtime: Runtime
    ) -> None:
        self._network = model.network
        self._plugin_modules = [module for module in model.modules() if isinstance(module, Module)]
        self._optimizer = optimizer
        self._pretraining_optimizer = pretraining_optimizer
        self._runtime = runtime
        self._scaler = torch.GradScaler(runtime.device.type, enabled=runtime.dtype == torch.float16)
        self._checkpointed: dict[str, Any] = {"optimiser": optimizer, "scaler": self._scaler}
        if pretraining_optimizer is not None:
            self._checkpointed["pretrainer"] = pretraining_optimizer

    def run_step(
        self, task: nn.Module, batch: Batch, progress: float, learning_rate: float, check_finite: bool
    ) -> Tensor:
        is_pretraining = progress < 0
        with self._runtime.autocast():
            loss = task(batch.inputs, batch.targets, batch.person_mask, is_pretraining)
        self._scaler.scale(loss * batch.loss_weight).backward()

        if is_pretraining:
            assert self._pretraining_optimizer is not None
            optimizer = self._pretraining_optimizer
        else:
            optimizer = self._optimizer
            optimizer.param_groups[0]["lr"] = learning_rate
            self._clear_frozen_gradients(progress)

        is_scaled = self._scaler.is_enabled()
        if check_finite and not is_scaled:  # an enabled scaler skips a step with non-finite gradients itself
            self._require_finite_gradient()
        self._scaler.step(optimizer)
        self._scaler.update()
        optimizer.zero_grad()
        # Scaled gradients overflow routinely, so with a scaler only a non-finite loss counts as a failure.
        if check_finite and is_scaled and not loss.isfinite():
            raise NonFiniteStepError("the loss is NaN or infinite")
        return loss.detach()

    def _clear_frozen_gradients(self, progress: float) -> None:
        for module in self._plugin_modules:
            if not module.trains_at(progress):
                module.zero_grad()

    def _require_finite_gradient(self) -> None:
        # Every gradient passes through the stem, and all replicas hold the same value there.
        gradient = self._network.stem.weight.grad
        if gradient is not None and not gradient.isfinite().all():
            raise NonFiniteStepError("the gradient is NaN or infinite")

    def state_dict(self) -> dict[str, Any]:
        return {key: component.state_dict() for key, component in self._checkpointed.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, component in self._checkpointed.items():
            if state.get(key):  # the state of a disabled scaler is empty
                component.load_state_dict(state[key])


def create_optimizer(model: Model, recipe: Recipe) -> Optimizer:
    """Create the optimizer that `recipe` specifies, over all parameters of `model`."""
    parameters = list(model.parameters())
    if recipe.optimiser == "adamw":
        return torch.optim.AdamW(
            parameters, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
    optimizer = torch.optim.SGD(
        parameters,
        recipe.learning_rate,
        momentum=0.9,
        nesterov=True,
        weight_decay=recipe.weight_decay,
        fused=True,
    )
    # Fused SGD cannot initialize the momentum of a parameter whose first gradient comes after the first step.
    for parameter in parameters:
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def create_pretraining_optimizer(model: Model) -> Optimizer | None:
    """Create the optimizer that pretrains the link module, or return None if `model` needs no pretraining."""
    links = model.network.links
    if links and links.pretraining:
        return torch.optim.Adam(links.parameters(), _PRETRAINING_LEARNING_RATE, fused=True)
    return None
