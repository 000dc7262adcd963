"""The execution context: per-forward-pass state that selects the fast paths."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from gcnsearch.nn.backends import torch_internals

Value = TypeVar("Value")


@dataclass(frozen=True)
class ExecutionContext:
    """The settings of one forward pass.

    Attributes:
        fast: Whether layers may take fast paths.
        multiplicities: For each of the batch's last rows, the number of identical rows that it represents.
        cache: Values derived from the current weights. None except in CPU inference.
    """

    fast: bool = False
    multiplicities: tuple[int, ...] = ()
    cache: dict[Hashable, Any] | None = None

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached under `key` if this context has a cache."""
        if self.cache is None:
            return compute()
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]


_PLAIN_CONTEXT = ExecutionContext()
_execution_context: ContextVar[ExecutionContext] = ContextVar("execution_context", default=_PLAIN_CONTEXT)
_fast_paths_disabled: ContextVar[bool] = ContextVar("fast_paths_disabled", default=False)


@contextmanager
def _set_variable(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def get_execution_context() -> ExecutionContext:
    return _PLAIN_CONTEXT if torch.compiler.is_compiling() else _execution_context.get()


def use_execution_context(context: ExecutionContext) -> AbstractContextManager[None]:
    return _set_variable(_execution_context, context)


def plain_paths() -> AbstractContextManager[None]:
    """Disable every fast path, for example to take second derivatives.

    Returns:
        A context manager inside which networks run only standard torch operators.
    """
    return _set_variable(_fast_paths_disabled, True)


def are_fast_paths_allowed() -> bool:
    """Return False under `plain_paths`, and while a tool traces, counts or transforms the operators."""
    return not (
        torch.compiler.is_compiling()
        or _fast_paths_disabled.get()
        or torch.jit.is_tracing()  # type: ignore[attr-defined]
        or torch_internals.is_intercepting_operators()
    )


def get_compute_dtype(x: Tensor) -> torch.dtype:
    """Return the dtype in which a matrix product of `x` runs, taking autocast into account."""
    is_autocast = x.dtype != torch.float64 and not x.is_meta and torch.is_autocast_enabled(x.device.type)
    return torch.get_autocast_dtype(x.device.type) if is_autocast else x.dtype
