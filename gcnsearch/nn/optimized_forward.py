"""The fast forward pass of a whole network.

Absent people are identical all-zero rows, so they are deduplicated and computed once. CPU inference also caches
values derived from the weights, and processes the rows in chunks that fit in the CPU cache.
"""

import copy
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from gcnsearch.nn.backends import torch_internals
from gcnsearch.nn.backends.context import (
    ExecutionContext,
    are_fast_paths_allowed,
    get_compute_dtype,
    use_execution_context,
)
from gcnsearch.nn.backends.inference import InferenceCache, compute_chunk_size
from gcnsearch.nn.block import State
from gcnsearch.nn.contracts import Module
from gcnsearch.nn.layers import Norm
from gcnsearch.space.architecture import Architecture


class StagedNetwork(Protocol):
    """An `nn.Module` whose forward pass can be run in stages. `Network` implements it."""

    architecture: Architecture
    selection_version: int

    def iterate_active_modules(self) -> Iterator[Module]: ...

    def apply_stem(self, x: Tensor) -> State: ...

    def apply_layers(self, state: State) -> State: ...

    def pool(self, state: State) -> Tensor: ...


@dataclass
class _FastPathState:
    """The cached state of one network. It is stored outside the network, which can then be copied and pickled."""

    inference_cache: InferenceCache = field(default_factory=InferenceCache)
    # By `id`: the modules for which deduplication is exact in training, and the paths for which it is not.
    exact_modules: set[int] = field(default_factory=set)
    inexact_paths: set[frozenset[int]] = field(default_factory=set)


_fast_path_states: WeakKeyDictionary[StagedNetwork, _FastPathState] = WeakKeyDictionary()


def compute_pooled_features(network: StagedNetwork, x: Tensor, present: Tensor | None) -> Tensor:
    """Return each person's pooled features (N·M, C) for clips (N, C, T, V, M). See `Network.forward`."""
    if not are_fast_paths_allowed():
        return _compute_pooled(network, network.apply_stem(x))
    modules = torch_internals.list_modules(cast(nn.Module, network))
    if torch_internals.has_hooks(modules):  # a hook expects its layer to be called, and with every row
        return _compute_pooled(network, network.apply_stem(x))

    if network not in _fast_path_states:
        _fast_path_states[network] = _FastPathState()
    fast_path_state = _fast_path_states[network]
    # The gradient with respect to an absent person's input differs between clips.
    if x.requires_grad or x.shape[-1] == 1:
        present = None
    elif present is None:
        present = _detect_present_people(x)

    if any(module.training or torch_internals.is_untracked_batch_norm(module) for module in modules):
        if present is not None and not _can_deduplicate_in_training(network, fast_path_state, x):
            present = None
        return _run_deduplicated(network, x, present)
    if torch.is_grad_enabled() or not x.is_cpu:
        return _run_deduplicated(network, x, present)
    return _run_cpu_inference(network, x, present, fast_path_state.inference_cache.get_valid_entries(modules))


def _compute_pooled(network: StagedNetwork, state: State) -> Tensor:
    return network.pool(network.apply_layers(state))


def _detect_present_people(x: Tensor) -> Tensor:
    return x.flatten(1, 3).any(1).cpu()


def _group_absent_rows(network: StagedNetwork, present: Tensor) -> list[Tensor]:
    """Return groups of identical rows: one with a shared stem, and otherwise one for each person index."""
    rows = torch.arange(present.numel()).view(present.shape)
    if network.architecture.stem == "shared":
        return [rows[~present]]
    return [column[~mask] for column, mask in zip(rows.T, present.T, strict=True)]


def _run_deduplicated(network: StagedNetwork, x: Tensor, present: Tensor | None) -> Tensor:
    """Compute one row for each group of absent people. With `present=None`, compute every row."""
    with use_execution_context(ExecutionContext(fast=True)):
        state = network.apply_stem(x)
        groups = [] if present is None else _group_absent_rows(network, present)
        groups = [rows for rows in groups if len(rows) > 1]
        if not groups:
            return _compute_pooled(network, state)

    # The reduced batch holds the unique rows, then one row of each group. `inverse` maps each row into it.
    inverse = torch.full((len(state.joints),), -1)
    for group_index, rows in enumerate(groups):
        inverse[rows] = group_index
    unique_rows = (inverse < 0).nonzero()[:, 0]
    inverse += len(unique_rows)
    inverse[unique_rows] = torch.arange(len(unique_rows))
    reduced_rows = torch.cat([unique_rows, *(rows[:1] for rows in groups)]).to(x.device, non_blocking=True)
    with use_execution_context(ExecutionContext(fast=True, multiplicities=tuple(map(len, groups)))):
        pooled = _compute_pooled(network, state.select_rows(reduced_rows))
    return pooled[inverse.to(x.device, non_blocking=True)]


def _can_deduplicate_in_training(network: StagedNetwork, fast_path_state: _FastPathState, x: Tensor) -> bool:
    """Return whether identical rows stay identical in training, and are weighted by their multiplicity."""
    active_modules = list(network.iterate_active_modules())
    for active_module in active_modules:
        if any(map(_prevents_deduplication, torch_internals.list_modules(active_module))):
            return False
    # Deduplication changes the rounding, so the result must not depend on which paths were verified earlier.
    path = frozenset(map(id, active_modules))
    if not (path <= fast_path_state.exact_modules or path in fast_path_state.inexact_paths):
        if _verify_deduplication(network, x):
            fast_path_state.exact_modules |= path
        else:
            fast_path_state.inexact_paths.add(path)
    return path <= fast_path_state.exact_modules


def _prevents_deduplication(module: nn.Module) -> bool:
    is_unweighted_norm = torch_internals.is_batch_norm(module) and not isinstance(module, Norm)
    has_extra_loss = isinstance(module, Module) and type(module).extra_loss is not Module.extra_loss
    return is_unweighted_norm or has_extra_loss or torch_internals.is_nonzero_dropout(module)


@torch.no_grad()
def _verify_deduplication(network: StagedNetwork, x: Tensor) -> bool:
    """Run a float64 copy with and without deduplication, to detect noise or batch dependence in any plugin."""
    devices = [x.device] if x.is_cuda else []
    with torch.random.fork_rng(devices), torch.autocast(x.device.type, enabled=False):
        try:
            replica: Any = copy.deepcopy(network)
            replica.double().train()
            for parameter in replica.parameters():  # a gate that is still zero would mask its branch
                parameter.add_(torch.randn_like(parameter), alpha=0.05)
            shape = (3, x.shape[1], min(4, x.shape[2]), *x.shape[3:])
            clips = torch.randn(shape, dtype=torch.float64, device=x.device)
            clips[..., 1:] = 0
            actual = _run_deduplicated(replica, clips, _detect_present_people(clips))
            expected = _run_deduplicated(replica, clips, None)
        except Exception:  # a module that cannot be copied or run in float64 is not deduplicated
            return False
    return torch.allclose(actual, expected, rtol=1e-7, atol=1e-7)


def _run_cpu_inference(
    network: StagedNetwork, x: Tensor, present: Tensor | None, cache: dict[Hashable, Any] | None
) -> Tensor:
    """Compute the present people in chunks, and take the features of absent people from `cache`."""
    _, _, frame_count, joint_count, _ = x.shape
    chunk_size = compute_chunk_size(frame_count * joint_count * network.architecture.layers[0].width)
    context = ExecutionContext(fast=True, cache=cache)
    with use_execution_context(context):
        state = network.apply_stem(x)

        def compute_rows(rows: Tensor) -> Tensor:
            chunks = rows.tensor_split(math.ceil(len(rows) / chunk_size))
            return torch.cat([_compute_pooled(network, state.select_rows(chunk)) for chunk in chunks])

        if present is None or present.all():
            return compute_rows(torch.arange(len(state.joints)))
        row_features = []
        present_rows = present.flatten().nonzero()[:, 0]
        if len(present_rows):
            row_features.append((present_rows, compute_rows(present_rows)))
        for group_index, rows in enumerate(_group_absent_rows(network, present)):
            if len(rows):
                key = ("absent", group_index, frame_count, get_compute_dtype(x), network.selection_version)
                row_features.append((rows, context.get_or_compute(key, partial(compute_rows, rows[:1]))))

    _, first_features = row_features[0]
    pooled = first_features.new_empty(len(state.joints), first_features.shape[1])
    for rows, features in row_features:
        pooled[rows] = features
    return pooled
