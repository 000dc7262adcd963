"""Training tasks: they compute the loss of a batch."""

from abc import ABC, abstractmethod

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gcnsearch.nn.backends.context import ExecutionContext, are_fast_paths_allowed, use_execution_context
from gcnsearch.nn.network import Network, to_channels_last


class TrainingTask(nn.Module, ABC):
    """A loss function. It is a module that contains the network, so that DistributedDataParallel can wrap it."""

    @abstractmethod
    def forward(
        self, x: Tensor, targets: Tensor, person_mask: Tensor | None = None, pretraining: bool = False
    ) -> Tensor:
        """Return the scalar loss of a batch.

        Args:
            x: The preprocessed clips, (N, C, T, V, M).
            targets: Class indices (N,), or class probabilities (N, classes).
            person_mask: Which people are present, (N, M). If None, it is derived from `x`.
            pretraining: Whether this step trains only the network's link module.
        """


class ClassificationTask(TrainingTask):
    """Classification: cross-entropy, plus the auxiliary head's loss and each active module's `extra_loss`."""

    def __init__(self, network: Network, label_smoothing: float) -> None:
        super().__init__()
        self.network = network
        self.label_smoothing = label_smoothing

    def forward(
        self, x: Tensor, targets: Tensor, person_mask: Tensor | None = None, pretraining: bool = False
    ) -> Tensor:
        network = self.network
        if pretraining and network.links:
            return network.links.compute_pretraining_loss(to_channels_last(x).flatten(0, 1))

        extra_losses = []
        auxiliary = network.auxiliary
        if auxiliary:
            visible_frame_count = x.shape[2] - auxiliary.count_withheld_frames(x.shape[2])
            with use_execution_context(ExecutionContext(fast=are_fast_paths_allowed())):
                state = network.forward_features(x[:, :, :visible_frame_count])
                extra_losses.append(auxiliary(state.joints, state.links, to_channels_last(x)))
            logits = network.classify(network.pool(state), len(x))
        else:
            logits = network(x, person_mask)
        extra_losses += [module.extra_loss() for module in network.iterate_active_modules()]
        loss = cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        return sum((extra_loss for extra_loss in extra_losses if extra_loss is not None), loss)
