"""Loading the authors' weights of a published model, by the architecture's `compat.checkpoint` rules.

A rule maps a prefix of the network's keys (the target) to a prefix of the checkpoint's keys (the source).
`<i>`, `<j>` and `<k>` match indices in the target key; `<n>` is i + 1 and `<m>` is j + 1. `{a,b}` lists several
source tensors, which are concatenated into one target tensor. The first matching rule is used.
"""

import math
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

import torch
from torch import Tensor

from gcnsearch.nn.layers import Conv
from gcnsearch.nn.network import Network
from gcnsearch.space.architecture import Compat
from gcnsearch.utils.errors import InputError

_BATCH_COUNTER = "num_batches_tracked"
_CONV_AXES = (0, 2, 1)  # torch stores (outputs, inputs, taps)
_PLACEHOLDER = re.compile(r"<(\w)>")


def load_published_weights(network: Network, state: Mapping[str, Any]) -> None:
    """Load the authors' state dict into `network`, or raise `InputError` naming the first mismatch."""
    compat = network.architecture.compat
    source_state = _strip_prefixes(state, compat)
    target_state = network.state_dict()
    used_keys = set()
    for key, tensor in target_state.items():
        if key.endswith(_BATCH_COUNTER):
            continue
        source_keys, axes = _map_key(key, compat)
        module_name, _, tensor_name = key.rpartition(".")
        if axes is None or tensor_name == "bias":
            is_kernel = tensor_name == "weight" and isinstance(network.get_submodule(module_name), Conv)
            axes = _CONV_AXES if is_kernel else tuple(range(tensor.ndim))
        target_state[key] = _assemble_tensor(source_keys, source_state, tensor.shape, axes)
        used_keys.update(source_keys)
    ignored_patterns = (f"*{_BATCH_COUNTER}", *compat.ignore)
    for key in source_state:
        if key not in used_keys and not any(fnmatchcase(key, pattern) for pattern in ignored_patterns):
            raise _create_mismatch_error(f"unexpected key '{key}'")
    network.load_state_dict(target_state)


def count_source_values(target_key: str, state: Mapping[str, Any], compat: Compat) -> int:
    """Return the element count of the first tensor in `state` from which `target_key` is loaded."""
    source_keys, _ = _map_key(target_key, compat)
    return math.prod(_get_source_value(_strip_prefixes(state, compat), source_keys[0]).shape)


def _strip_prefixes(state: Mapping[str, Any], compat: Compat) -> dict[str, Any]:
    """Remove `DataParallel`'s prefix and those of `compat.strip` from the keys."""
    alternatives = "|".join(map(re.escape, ("module.", *compat.strip)))
    prefixes = re.compile(f"^({alternatives})+")
    return {prefixes.sub("", str(key)): value for key, value in state.items()}


def _map_key(target_key: str, compat: Compat) -> tuple[list[str], tuple[int, ...] | None]:
    """Return the source keys of `target_key`, and the source's axis order if the rule gives one."""
    for target_prefix, rule in compat.checkpoint.items():
        pattern = _PLACEHOLDER.sub(r"(?P<\1>\\d+)", re.escape(target_prefix)) + r"(?=\.|$)"
        if match := re.match(pattern, target_key):
            source_prefix = _substitute_indices(rule.keys, match.groupdict())
            return _expand_braces(source_prefix + target_key[match.end() :]), rule.axes
    raise InputError(
        f"no rule in `compat.checkpoint` matches '{target_key}'",
        "Only published models can load their authors' weights.",
    )


def _substitute_indices(template: str, indices: dict[str, str]) -> str:
    one_based = {"n": str(int(indices.get("i", 0)) + 1), "m": str(int(indices.get("j", 0)) + 1)}
    values = indices | one_based
    return _PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], template)


def _expand_braces(pattern: str) -> list[str]:
    """Expand `x.{a,b}.y` to `x.a.y` and `x.b.y`."""
    alternatives = [part.split(",") for part in re.split(r"[{}]", pattern)]
    return ["".join(parts) for parts in product(*alternatives)]


def _assemble_tensor(
    source_keys: list[str], source_state: Mapping[str, Any], shape: torch.Size, axes: tuple[int, ...]
) -> Tensor:
    """Concatenate the source tensors into one of `shape`. `axes` lists the target's axes in source order."""
    parts = [torch.as_tensor(_get_source_value(source_state, key)) for key in source_keys]
    values = torch.cat([part.flatten() for part in parts])
    if len(values) != shape.numel():
        raise _create_mismatch_error(
            f"'{source_keys[0]}' has shape {tuple(parts[0].shape)}, "
            f"expected {shape.numel() // len(parts):,} values"
        )
    inverse_axes = [axes.index(axis) for axis in range(len(axes))]
    return values.view([shape[axis] for axis in axes]).permute(inverse_axes)


def _get_source_value(source_state: Mapping[str, Any], key: str) -> Any:
    if key not in source_state:
        raise _create_mismatch_error(f"missing key '{key}'")
    return source_state[key]


def _create_mismatch_error(problem: str) -> InputError:
    return InputError(
        f"the weights do not match the architecture: {problem}", "Check the model's name and the layout."
    )
