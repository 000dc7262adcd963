"""The actors and the searcher that Ray runs. Import this module only after connecting to a cluster."""

import asyncio
import math
import pickle
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import ray
import torch
from ray import tune
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gcnsearch.runtime.allocator import retain_freed_memory
from gcnsearch.runtime.device import import_lazy_modules
from gcnsearch.search.executors.pool import WorkerMessage, execute_job
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.utils import registry


class WorkerConfig(NamedTuple):
    """The values that each actor receives once, at setup."""

    worker_context: WorkerContext
    plugins: list[Any]  # a plugin file is given as (name, content)
    timeout: float


class _Broker:
    """Routes each pickled job to its assigned trial, and every trial's messages to the driver."""

    def __init__(self) -> None:
        self._messages: asyncio.Queue[WorkerMessage] = asyncio.Queue()
        self._job_queues: dict[str, asyncio.Queue[bytes | None]] = defaultdict(asyncio.Queue)
        self._is_closed = False

    async def post_message(self, trial_id: str, kind: str, payload: Any) -> None:
        self._messages.put_nowait(WorkerMessage(trial_id, kind, payload))

    async def receive_message(self, timeout: float) -> WorkerMessage | None:
        try:
            return await asyncio.wait_for(self._messages.get(), timeout)
        except TimeoutError:
            return None

    async def assign_job(self, trial_id: str, pickled_job: bytes) -> None:
        self._job_queues[trial_id].put_nowait(pickled_job)

    async def wait_for_job(self, trial_id: str) -> bytes | None:
        """Return the job assigned to `trial_id`, or None once the broker is closed."""
        pickled_job = None if self._is_closed else await self._job_queues[trial_id].get()
        self._job_queues.pop(trial_id, None)
        return pickled_job

    async def close(self) -> None:
        self._is_closed = True
        for job_queue in self._job_queues.values():
            job_queue.put_nowait(None)

    async def is_closed(self) -> bool:
        return self._is_closed


def start_broker() -> Any:
    """Start the broker actor on the driver's node, so that the loss of another node does not affect it."""
    driver_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(_Broker).options(num_cpus=0, scheduling_strategy=driver_node).remote()


class _Searcher(tune.search.Searcher):
    """Requests new trials until the broker closes, and reports each trial that fails as a lost worker."""

    def __init__(self, broker: Any) -> None:
        super().__init__("loss", "min")
        self.broker = broker

    def suggest(self, trial_id: str) -> Any:
        return self.FINISHED if ray.get(self.broker.is_closed.remote()) else {}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if error:
            ray.get(self.broker.post_message.remote(trial_id, "lost", "Ray worker or node was lost"))

    def save(self, checkpoint_path: str) -> None:
        """Save nothing: a search resumes from its event log."""


class _JobTrainable(tune.Trainable):
    """An actor that runs one job per trial. It keeps its `WorkerContext`, and so its cache, between trials."""

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], broker: Any, worker_config: WorkerConfig, thread_count: int
    ) -> None:
        self.broker = broker
        self.timeout = worker_config.timeout
        device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        self.worker_context = replace(worker_config.worker_context, device=device)
        torch.set_num_threads(thread_count)
        retain_freed_memory()
        self.plugin_directory = tempfile.TemporaryDirectory()
        for index, plugin in enumerate(worker_config.plugins):
            if isinstance(plugin, tuple):
                name, content = plugin
                plugin = Path(self.plugin_directory.name, f"{index}_{name}")
                plugin.write_bytes(content)
            registry.use_plugin(plugin)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Allow Tune to reuse this actor for another trial."""
        return True

    def step(self) -> dict[str, Any]:
        def send(message: tuple[str, Any]) -> None:
            ray.get(self.broker.post_message.remote(self.trial_id, *message))

        import_lazy_modules()  # before the worker is ready, so that it does not count against a job's timeout
        send(("ready", ray.get_runtime_context().current_actor))
        pickled_job = ray.get(self.broker.wait_for_job.remote(self.trial_id))
        losses = []
        if pickled_job is not None:
            results = execute_job(pickle.loads(pickled_job), self.worker_context, send, self.timeout)
            losses = [result.loss for result in results if result.loss is not None]
        return {"loss": min(losses, default=math.nan), "done": True}


def create_tuner(
    broker: Any,
    worker_config: WorkerConfig,
    trial_resources: dict[str, float],
    worker_count: int,
    scratch: Path,
) -> tune.Tuner:
    """Create a tuner that keeps `worker_count` trials running until `broker` closes."""
    trainable = tune.with_parameters(
        _JobTrainable, broker=broker, worker_config=worker_config, thread_count=int(trial_resources["CPU"])
    )
    return tune.Tuner(
        tune.with_resources(trainable, trial_resources),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(broker),
            num_samples=-1,
            max_concurrent_trials=worker_count,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=str(scratch),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
