"""Data-parallel training. Rank zero writes the run and broadcasts commands; the workers only execute them."""

import os
import queue
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from gcnsearch.data.shared_memory import share_clips
from gcnsearch.runtime.device import Placement, Runtime, use_thread_count
from gcnsearch.runtime.processes import Inbox, Receive, Send, Worker, use_environment
from gcnsearch.space.architecture import Architecture
from gcnsearch.training.loaders import Replica
from gcnsearch.training.trainer import StepCallback, Trainer, create_trainer
from gcnsearch.utils import registry
from gcnsearch.utils.errors import WorkerError

# Workers block on the next command for as long as rank zero scores candidates.
PROCESS_GROUP_TIMEOUT = timedelta(days=7)


class DistributedGroup:
    """Rank zero's interface to the workers. A group of size 1 calls the trainer directly.

    Args:
        size: The process count, including rank zero.
        thread_count: Rank zero's thread count during training, or None to keep the current one.
        backend: The torch.distributed backend for gradients. Commands always use gloo.
    """

    def __init__(self, size: int = 1, thread_count: int | None = None, backend: str = "gloo") -> None:
        self.size = size
        self._thread_count = thread_count
        self._backend = backend

    @property
    def speedup(self) -> float:
        """A conservative estimate of the throughput relative to one process, for planning a budget."""
        if self._backend == "nccl":
            return self.size**0.7
        return 1 if self.size == 1 else 0.8  # processes that share the cores or a GPU gain nothing

    def broadcast_trainer(self, trainer: Trainer, scratch: Path) -> None:
        """Rebuild `trainer` in every worker with `create_trainer`, and load its current state there.

        Args:
            trainer: A trainer with the default parts.
            scratch: A directory for the clips, if they must be written out for the workers.
        """
        if self.size == 1:
            return
        clips = share_clips(trainer.clips, scratch)
        state = _move_to_cpu(trainer.state_dict())
        with _translate_distributed_errors():
            _broadcast_command(
                "create_trainer",
                trainer.source,
                trainer.model.recipe,
                clips,
                trainer.seed,
                state,
                self._backend,
            )
            trainer.join_process_group(Replica(0, self.size), distributed.new_group(backend=self._backend))

    def run(
        self, trainer: Trainer, end_step: int, on_step: StepCallback, paths: Sequence[Architecture] = ()
    ) -> float:
        """Call `Trainer.run` on every rank, and return rank zero's mean loss."""
        if self.size == 1:
            return trainer.run(end_step, on_step, paths)
        with _translate_distributed_errors(), use_thread_count(self._thread_count):
            _broadcast_command("run", end_step, paths, trainer.model.recipe.refits)
            return trainer.run(end_step, on_step, paths)

    def repeat_last_step(self, trainer: Trainer, path: Architecture) -> None:
        """Call `Trainer.repeat_last_step` on every rank."""
        if self.size == 1:
            trainer.repeat_last_step(path)
            return
        with _translate_distributed_errors(), use_thread_count(self._thread_count):
            _broadcast_command("repeat_last_step", path)
            trainer.repeat_last_step(path)


def resolve_rank_zero_device(device: str | None) -> str | None:
    """Return the device of this process. Under torchrun, only rank zero returns.

    Every other rank executes rank zero's commands inside this call, and then exits.
    """
    if not _is_launched_by_torchrun():
        return device
    if torch.cuda.is_available() and device in (None, "cuda"):
        device = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=PROCESS_GROUP_TIMEOUT)
    if distributed.get_rank() != 0:
        _execute_commands(device)
        distributed.destroy_process_group()
        # Gloo's threads may still hold a tensor, and abort the process if they free it while Python shuts down.
        sys.stdout.flush()
        os._exit(0)
    return device


def open_distributed_group(placements: Sequence[Placement]) -> AbstractContextManager[DistributedGroup]:
    """Open the group of torchrun's ranks if there is one. Otherwise start a worker for each of `placements[1:]`."""
    if _is_launched_by_torchrun():
        return _open_torchrun_group(placements[0].is_cuda)
    return _open_local_group(placements)


def _is_launched_by_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ and "MASTER_ADDR" in os.environ


@contextmanager
def _open_torchrun_group(is_cuda: bool) -> Iterator[DistributedGroup]:
    has_gpu_per_rank = is_cuda and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
    yield DistributedGroup(distributed.get_world_size(), None, "nccl" if has_gpu_per_rank else "gloo")
    _broadcast_command("stop")
    distributed.destroy_process_group()


@contextmanager
def _open_local_group(placements: Sequence[Placement]) -> Iterator[DistributedGroup]:
    world_size = len(placements)
    if world_size == 1:
        yield DistributedGroup()
        return
    device_count = len({placement.device for placement in placements})
    backend = "nccl" if placements[0].is_cuda and device_count == world_size else "gloo"
    plugins = registry.list_worker_plugins()
    inbox: Inbox = queue.Queue()
    with tempfile.TemporaryDirectory() as directory:
        store_path = f"{directory}/store"
        workers = [
            Worker(inbox, _run_worker, store_path, world_size, rank, placements[rank], plugins)
            for rank in range(1, world_size)
        ]
        try:
            for _ in workers:
                worker, has_started = inbox.get()
                if not has_started:
                    raise WorkerError(f"a training worker failed to start: it {worker.describe_exit()}")
            with _open_process_group(store_path, world_size, rank=0):
                yield DistributedGroup(world_size, placements[0].threads, backend)
        finally:
            for worker in workers:
                worker.kill()


@contextmanager
def _open_process_group(store_path: str, world_size: int, rank: int) -> Iterator[None]:
    """Join a process group on this machine. It listens on loopback, unless the environment names an interface."""
    loopback = "lo" if sys.platform == "linux" else "lo0"
    interface_variables = {
        name: loopback for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if name not in os.environ
    }
    with use_environment(interface_variables):
        store = distributed.FileStore(store_path, world_size)  # type: ignore[attr-defined]
        distributed.init_process_group(
            "gloo", store=store, rank=rank, world_size=world_size, timeout=PROCESS_GROUP_TIMEOUT
        )
        try:
            yield
        finally:
            distributed.destroy_process_group()


def _run_worker(
    receive: Receive,
    send: Send,
    store_path: str,
    world_size: int,
    rank: int,
    placement: Placement,
    plugins: list[Any],
) -> None:
    placement.configure_process()
    for plugin in plugins:
        registry.use_plugin(plugin)
    send(True)
    with _open_process_group(store_path, world_size, rank):
        _execute_commands(placement.device)


def _broadcast_command(name: str, *arguments: Any) -> None:
    distributed.broadcast_object_list([(name, *arguments)], src=0)


def _receive_command() -> tuple[Any, ...]:
    commands = [("stop",)]
    with suppress(RuntimeError):  # rank zero has exited, and reports the cause itself
        distributed.broadcast_object_list(commands, src=0)
    return commands[0]


def _execute_commands(device: str | None) -> None:
    """Execute rank zero's commands until it sends "stop" or exits."""
    while True:
        match _receive_command():
            case ("create_trainer", source, recipe, clips, seed, state, backend):
                runtime = Runtime.choose(device, recipe.precision)
                trainer = create_trainer(source, recipe, clips, seed, runtime)
                trainer.load_state_dict(state)
                replica = Replica(distributed.get_rank(), distributed.get_world_size())
                trainer.join_process_group(replica, distributed.new_group(backend=backend))
            case ("run", end_step, paths, refits):
                trainer.set_refits(refits)
                trainer.run(end_step, paths=paths)
            case ("repeat_last_step", path):
                trainer.repeat_last_step(path)
            case _:
                return


@contextmanager
def _translate_distributed_errors() -> Iterator[None]:
    """Raise WorkerError for the RuntimeError that a collective operation raises when a peer has exited."""
    try:
        yield
    except RuntimeError as error:
        if "gloo" in str(error).lower() or isinstance(error, distributed.DistError):
            raise WorkerError("the connection to a training worker was lost") from error
        raise


def _move_to_cpu(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _move_to_cpu(value) for key, value in state.items()}
    return state.cpu() if isinstance(state, torch.Tensor) else state
