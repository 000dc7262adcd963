"""Selecting devices and precision, assigning workers to devices, and seeding."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import torch

from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_MAX_DEFAULT_CPU_WORKERS = 4  # each one uses about 0.5 GB of memory


class Placement(NamedTuple):
    """The device and the thread count of one worker."""

    device: str
    threads: int

    @property
    def is_cuda(self) -> bool:
        return self.device.startswith("cuda")

    def configure_process(self) -> None:
        """Set the thread count and the current CUDA device of this process."""
        torch.set_num_threads(self.threads)
        if self.device.startswith("cuda:"):
            torch.cuda.set_device(self.device)


@dataclass(frozen=True)
class Runtime:
    """The device and the precision of a computation."""

    device: torch.device
    dtype: torch.dtype  # the autocast dtype; float32 disables autocast

    @classmethod
    def choose(cls, device: str | None = None, precision: str = "mixed") -> "Runtime":
        """Select a device, check that it works, and select its dtype.

        Args:
            device: A torch device name. Defaults to CUDA if it is available, and otherwise to the CPU.
            precision: "mixed" for a 16-bit dtype on hardware where that is faster, or "float32".

        Raises:
            InputError: If the device is unknown or unavailable.
        """
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            torch_device = torch.device(device)
            torch.zeros(1, device=torch_device).item()
        except (RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError) as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(
                f"device '{device}' is not available: {cause}",
                f"Use cpu, cuda or cuda:N. CUDA devices visible to torch: {torch.cuda.device_count()}.",
                format_option("device"),
            ) from error
        dtype = _select_autocast_dtype(torch_device) if precision == "mixed" else torch.float32
        return cls(torch_device, dtype)

    def assign_workers(self, worker_count: int | None) -> list[Placement]:
        """Assign workers to the GPUs round-robin, and divide the threads evenly among them.

        Args:
            worker_count: Defaults to one per GPU if the device is "cuda", and otherwise to 1.

        Raises:
            InputError: If `worker_count` is less than 1.
        """
        if worker_count is not None and worker_count < 1:
            raise InputError(
                f"workers must be >= 1, got {worker_count}", "Give 1 or more.", format_option("workers")
            )
        gpu_count = torch.cuda.device_count() if self.device == torch.device("cuda") else 0
        devices = [f"cuda:{index}" for index in range(gpu_count)] or [str(self.device)]
        worker_count = worker_count or len(devices)
        thread_count = max(1, torch.get_num_threads() // worker_count)
        return [Placement(devices[index % len(devices)], thread_count) for index in range(worker_count)]

    @property
    def small_network_worker_count(self) -> int | None:
        """The CPU worker count that leaves the fewest threads idle, or None on a GPU or with one thread.

        A small network gains little from more threads, so it is faster to train several in parallel.
        """
        thread_count = torch.get_num_threads()
        if self.device.type != "cpu" or thread_count == 1:
            return None
        worker_counts = range(_MAX_DEFAULT_CPU_WORKERS, 1, -1)
        return min(worker_counts, key=lambda worker_count: thread_count % worker_count)

    def autocast(self) -> AbstractContextManager[Any]:
        is_mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if is_mixed else None, enabled=is_mixed)

    def seed(self, seed: int) -> None:
        """Seed torch's default generators for the CPU and for this device."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            index = torch.cuda.current_device() if self.device.index is None else self.device.index
            torch.cuda.default_generators[index].manual_seed(seed)

    @contextmanager
    def use_seed(self, seed: int) -> Iterator[None]:
        """Seed the generators and make cuDNN deterministic. Restore both on exit."""
        cudnn = torch.backends.cudnn
        was_deterministic = cudnn.deterministic
        cudnn.deterministic = True
        try:
            with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
                self.seed(seed)
                yield
        finally:
            cudnn.deterministic = was_deterministic

    def synchronize(self) -> None:
        """Wait for the device's queued kernels, so that a timing includes them."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    def describe(self) -> dict[str, Any]:
        """Return the device, the precision and the thread count, under their stored keys."""
        precision = str(self.dtype).removeprefix("torch.")
        return {"device": str(self.device), "precision": precision, "threads": torch.get_num_threads()}


def _select_autocast_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        # torch checks the current GPU, so select the requested one. An index of -1 keeps the current one.
        with torch.cuda.device(-1 if device.index is None else device.index):
            has_native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_native_bfloat16 else torch.float16
    if device.type == "cpu" and hasattr(torch.cpu, "get_capabilities"):  # older torch versions lack it
        capabilities = torch.cpu.get_capabilities()
        if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
            return torch.bfloat16
    return torch.float32


@contextmanager
def use_thread_count(count: int | None) -> Iterator[None]:
    """Set torch's thread count, and restore it on exit. None keeps the current count."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count or previous_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def import_lazy_modules() -> None:
    """Import what torch loads with the first optimizer, which takes seconds and would distort any timing."""
    import_module("torch._dynamo")


def derive_seed(seed: int, *labels: str | int) -> int:
    """Return an independent seed for the random stream that `labels` identify, such as `("trial", 7)`.

    Raises:
        InputError: If `seed` is outside [0, 2**64).
    """
    if not 0 <= seed < 2**64:
        raise InputError(f"seed must be >= 0 and < 2**64, got {seed}", location=format_option("seed"))
    spawn_key = [zlib.crc32(label.encode()) if isinstance(label, str) else label for label in labels]
    return int(np.random.SeedSequence(seed, spawn_key=spawn_key).generate_state(1)[0])
