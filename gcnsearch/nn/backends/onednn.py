"""Routes to oneDNN that torch does not take by default. Each is verified at run time before its first use."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
from torch import Tensor

from gcnsearch.nn.backends import torch_internals


class _OnednnMatmulScope:
    """Routes float32 matrix products to oneDNN by allowing bfloat16, which oneDNN uses only with AMX.

    torch's precision setting is process-wide, so it is restored when the last thread exits the scope.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._previous_precision = ""

    def __enter__(self) -> None:
        with self._lock:
            if self._entry_count == 0:
                self._previous_precision = torch_internals.get_onednn_matmul_precision()
                torch_internals.set_onednn_matmul_precision("bf16")
            self._entry_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if self._entry_count == 0:
                torch_internals.set_onednn_matmul_precision(self._previous_precision)


_matmul_scope = _OnednnMatmulScope()


@cache
def supports_fast_matmul() -> bool:
    """Return whether oneDNN multiplies in full float32 on this CPU. MKL, the default, is half as fast on AMD."""
    try:
        capabilities = torch.cpu.get_capabilities()
        if not capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
            return False
        probe = torch.full((4, 64, 64), 1 + 2**-20)  # bfloat16 would round this to 1
        identity = torch.eye(64).repeat(4, 1, 1)
        with _matmul_scope, torch.autocast("cpu", enabled=False):
            return torch.equal(probe @ identity, probe)
    except (AttributeError, RuntimeError):
        return False


def use_fast_matmul() -> AbstractContextManager[None]:
    """Return a context manager that routes CPU matrix products to oneDNN, if `supports_fast_matmul()`."""
    return _matmul_scope if supports_fast_matmul() else nullcontext()


def matmul(a: Tensor, b: Tensor) -> Tensor:
    with use_fast_matmul():
        return a @ b


@cache
def supports_packed_convolution(dtype: torch.dtype) -> bool:
    """Return whether oneDNN's convolution with a packed weight, fused addition and ReLU is correct in `dtype`."""
    try:
        x = torch.arange(-8.0, 8, dtype=dtype).view(1, 2, 2, 4).permute(0, 3, 1, 2)
        geometry = ([0, 0], [1, 1], [1, 1], 1)
        identity = torch.eye(4, dtype=dtype).view(4, 4, 1, 1)
        weight = torch_internals.pack_onednn_weight(identity, geometry, x.shape)

        def apply_identity(add: Tensor | None, relu: bool) -> Tensor:
            return torch_internals.run_onednn_convolution(x, weight, None, geometry, add, relu)

        fuses_correctly = torch.equal(apply_identity(x, relu=True), 2 * apply_identity(None, relu=True))
        return fuses_correctly and torch.equal(apply_identity(None, relu=False), x)
    except (AttributeError, RuntimeError, TypeError):
        return False
