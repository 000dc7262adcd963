"""CPU inference: the cache of values derived from weights, and the size of a chunk of rows."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import nn

from gcnsearch.nn.backends import torch_internals

_MAX_CACHE_ENTRIES = 4096
_CHUNK_ELEMENTS_PER_THREAD = 2**19  # of one layer's features


class InferenceCache:
    """Values derived from one network's weights, such as folded and packed convolutions."""

    def __init__(self) -> None:
        self._weight_snapshots: list[bytes] = []
        self._entries: dict[Hashable, Any] = {}

    def get_valid_entries(self, modules: Iterable[nn.Module]) -> dict[Hashable, Any] | None:
        """Return the mutable entries, emptied if a parameter or buffer of `modules` changed since the last call.

        The bytes are compared, since a write through `.data` is not otherwise detectable. Returns None if a
        tensor has a dtype or layout that numpy does not support.
        """
        tensors = torch_internals.list_direct_tensors(modules)
        try:
            arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
        except (TypeError, RuntimeError):
            return None
        # `startswith` reads the array's buffer without copying it.
        is_unchanged = len(arrays) == len(self._weight_snapshots) and all(
            len(snapshot) == array.nbytes and snapshot.startswith(array)  # type: ignore[arg-type]
            for snapshot, array in zip(self._weight_snapshots, arrays, strict=True)
        )
        if not is_unchanged or len(self._entries) > _MAX_CACHE_ENTRIES:
            self._weight_snapshots = [array.tobytes() for array in arrays]
            self._entries = {}
        return self._entries


def compute_chunk_size(elements_per_row: int) -> int:
    """Return the number of rows whose features fit in the CPU cache."""
    return max(1, _CHUNK_ELEMENTS_PER_THREAD * torch.get_num_threads() // elements_per_row)
