"""AS-GCN's action links (Li, Chen, Chen, Zhang, Wang and Tian, CVPR 2019).

Pairs of joints have shape (N, V source, V - 1 targets, ...), which omits the pair of a joint with itself.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from gcnsearch.nn import Context, Dropout, Links
from gcnsearch_plugins.matrices import normalize_columns
from gcnsearch_plugins.options import ProperFraction

_FRAME_COUNT = 50
_WIDTH = 128
_PRIOR = (0.95, 0.025, 0.025)  # the probabilities of no link and of the two link types
_VARIANCE = 5e-4  # of the decoder's Gaussian likelihood
_TEMPERATURE = 0.5  # of the Gumbel-softmax
_STRENGTH = 0.05  # the released code's 0.1 on each link, times its 0.5 on their sum


class ActionLinks(Links):
    """Two graphs for each person, which an encoder infers from the motion (Li et al., CVPR 2019).

    The encoder is pretrained through a decoder that predicts each next frame along sampled links. Afterwards
    each pair takes its most probable link type, whereas the released code continues to sample.

    Args:
        pretraining: The fraction of training spent on pretraining.
        soft: Whether links are the paper's probabilities instead of one-hot types.
    """

    subsets = len(_PRIOR) - 1

    def __init__(self, context: Context, *, pretraining: ProperFraction = 0.1, soft: bool = False) -> None:
        super().__init__()
        self.pretraining = pretraining
        self.soft = soft
        self.pairs = _JointPairs(context.joints)
        self.encoder = _Encoder(context)
        self.decoder = _Decoder(context.in_channels)

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        logits = self.encoder(_resample_frames(x), self.pairs)
        link_types = logits.softmax(-1) if self.soft else _encode_argmax(logits)
        links = self.pairs.expand_to_matrix(link_types[..., 1:]).permute(0, 3, 1, 2)
        return _STRENGTH * normalize_columns(
            links + torch.eye(x.shape[1], dtype=links.dtype, device=x.device)
        )

    def compute_pretraining_loss(self, x: Tensor) -> Tensor:
        """Return the sum of both losses. A short clip is not upsampled: repeated frames are trivial to predict."""
        if x.shape[2] > _FRAME_COUNT:
            x = _resample_frames(x)
        return sum(self.compute_losses(x, noisy=True), torch.zeros(()))

    def compute_losses(self, x: Tensor, *, noisy: bool) -> tuple[Tensor, Tensor]:
        """Return the decoder's negative log-likelihood and the links' KL divergence from their prior.

        Link types are straight-through Gumbel-softmax samples if `noisy`, and otherwise the most probable types.
        """
        logits = self.encoder(_resample_frames(x), self.pairs).to(x.dtype)
        scores = logits - torch.empty_like(logits).exponential_().log() if noisy else logits
        relaxed = (scores / _TEMPERATURE).softmax(-1)
        prediction = self.decoder(x, _encode_argmax(scores) + relaxed - relaxed.detach(), self.pairs)
        node_count = x.shape[0] * x.shape[1]
        negative_log_likelihood = (prediction - x[:, :, 1:]).square().sum() / (2 * _VARIANCE * node_count)
        log_prior = logits.new_tensor(_PRIOR).log()
        divergence = (logits.softmax(-1) * (logits.log_softmax(-1) - log_prior)).sum() / node_count
        return negative_log_likelihood, divergence


def _resample_frames(x: Tensor) -> Tensor:
    return x.index_select(2, torch.arange(_FRAME_COUNT, device=x.device) * x.shape[2] // _FRAME_COUNT)


def _encode_argmax(logits: Tensor) -> Tensor:
    type_indices = torch.arange(len(_PRIOR), device=logits.device)
    return (logits.argmax(-1, keepdim=True) == type_indices).to(logits.dtype)


class _JointPairs(nn.Module):
    """Index operations between joints (N, V, ...) and ordered pairs of distinct joints (N, V, V - 1, ...)."""

    target_indices: Tensor  # (pairs,)
    target_incidence: Tensor  # (V, pairs)
    matrix_indices: Tensor  # (V·V,): 1 + the pair's index, or 0 on the diagonal

    def __init__(self, joint_count: int) -> None:
        super().__init__()
        off_diagonal = ~torch.eye(joint_count, dtype=torch.bool)
        target_indices = off_diagonal.nonzero()[:, 1]
        matrix_indices = off_diagonal.flatten().cumsum(0) * off_diagonal.flatten()
        self.register_buffer("target_indices", target_indices, persistent=False)
        self.register_buffer(
            "target_incidence", functional.one_hot(target_indices).T.float(), persistent=False
        )
        self.register_buffer("matrix_indices", matrix_indices, persistent=False)

    def apply_linear(self, weight: Tensor, bias: Tensor, x: Tensor) -> Tensor:
        """Apply a linear layer to each pair's (target ‖ source) features, computing each half once per joint."""
        target_weight, source_weight = weight.chunk(2, 1)
        targets = functional.linear(x, target_weight).index_select(1, self.target_indices)
        return targets.unflatten(1, (x.shape[1], -1)) + functional.linear(x, source_weight, bias)[:, :, None]

    def sum_incoming(self, values: Tensor) -> Tensor:
        """Sum `values` (N, V, V - 1, C) over the sources of each target, giving (N, V, C)."""
        return self.target_incidence @ values.flatten(1, 2)

    def expand_to_matrix(self, values: Tensor) -> Tensor:
        """Map (N, V, V - 1, C) to (N, V, V, C), with zeros on the diagonal."""
        padded = functional.pad(values.flatten(1, 2), (0, 0, 1, 0))
        return padded.index_select(1, self.matrix_indices).unflatten(1, (values.shape[1], -1))


class _Perceptron(nn.Module):
    def __init__(self, context: Context, in_channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(in_channels, _WIDTH)
        self.fc2 = nn.Linear(_WIDTH, _WIDTH)
        self.dropout = Dropout(0.5)
        self.bn = context.norm(_WIDTH)

    def forward(self, fc1_output: Tensor) -> Tensor:
        """Take the output of `fc1`. The caller applies it, since on pairs `_JointPairs.apply_linear` is cheaper."""
        return self.bn(functional.elu(self.fc2(self.dropout(functional.elu(fc1_output)))))


class _Encoder(nn.Module):
    """Maps clips (N, V, _FRAME_COUNT, C) to the logits of each pair's link type (N, V, V - 1, 3)."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        context = replace(context, init="uniform")
        self.mlp1 = _Perceptron(context, _FRAME_COUNT * context.in_channels)
        self.mlp2 = _Perceptron(context, 2 * _WIDTH)
        self.mlp3 = _Perceptron(context, _WIDTH)
        self.mlp4 = _Perceptron(context, 3 * _WIDTH)
        self.fc_out = nn.Linear(_WIDTH, len(_PRIOR))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
                nn.init.constant_(layer.bias, 0.1)

    def forward(self, x: Tensor, pairs: _JointPairs) -> Tensor:
        joints = self.mlp1(self.mlp1.fc1(x.flatten(2)))
        edges = self.mlp2(pairs.apply_linear(self.mlp2.fc1.weight, self.mlp2.fc1.bias, joints))
        joints = self.mlp3(self.mlp3.fc1(pairs.sum_incoming(edges) / x.shape[1]))
        joint_weight, edge_weight = self.mlp4.fc1.weight.split(2 * _WIDTH, 1)
        fc1_output = pairs.apply_linear(joint_weight, self.mlp4.fc1.bias, joints) + functional.linear(
            edges, edge_weight
        )
        return self.fc_out(self.mlp4(fc1_output))


class _Decoder(nn.Module):
    """A gated recurrent unit at each joint, fed by messages along the links."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(nn.Linear(2 * _WIDTH, _WIDTH) for _ in _PRIOR[1:])
        self.second = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in _PRIOR[1:])
        self.input = nn.Linear(channels, 3 * _WIDTH)
        self.hidden = nn.Linear(_WIDTH, 3 * _WIDTH, bias=False)
        self.dropout = Dropout(0.5)
        self.output = nn.Sequential(
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
            self.dropout,
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
            self.dropout,
            nn.Linear(_WIDTH, channels),
        )

    def forward(self, x: Tensor, link_types: Tensor, pairs: _JointPairs) -> Tensor:
        """Predict each frame of `x` (N, V, T, C) except the first from the frames before it."""
        states = [x.new_zeros(*x.shape[:2], _WIDTH)]
        for frame in self.input(x[:, :, :-1]).unbind(2):
            # Recomputing the messages in the backward pass avoids saving every pair's activations for every frame.
            messages = (
                checkpoint(self._aggregate_messages, states[-1], link_types, pairs, use_reentrant=False)
                / x.shape[-1]
            )
            input_reset, input_update, input_candidate = frame.chunk(3, -1)
            hidden_reset, hidden_update, hidden_candidate = self.hidden(messages).chunk(3, -1)
            update = (input_update + hidden_update).sigmoid()
            reset = (input_reset + hidden_reset).sigmoid()
            candidate = (input_candidate + reset * hidden_candidate).tanh()
            states.append((1 - update) * candidate + update * states[-1])
        return x[:, :, :-1] + self.output(torch.stack(states[1:], 2))

    def _aggregate_messages(self, state: Tensor, link_types: Tensor, pairs: _JointPairs) -> Tensor:
        layers: list[Any] = list(zip(self.first, self.second, strict=True))
        messages = [
            second(self.dropout(pairs.apply_linear(first.weight, first.bias, state).tanh())).tanh()
            * link_types[..., type_index, None]
            for type_index, (first, second) in enumerate(layers, 1)
        ]
        return pairs.sum_incoming(messages[0] + messages[1]) / 2
