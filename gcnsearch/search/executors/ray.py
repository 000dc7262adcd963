"""Ray Tune as an executor: each job is one Tune trial, with its own CPUs and GPUs."""

import math
import pickle
import threading
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gcnsearch.runtime.device import Placement
from gcnsearch.search.executors.pool import Pool, WorkerMessage
from gcnsearch.search.executors.ray_cluster import connect_to_cluster
from gcnsearch.search.executors.resources import Resources
from gcnsearch.search.jobs import Job, WorkerContext
from gcnsearch.utils import registry
from gcnsearch.utils.errors import InputError, WorkerError
from gcnsearch.utils.option_names import format_option

_SHUTDOWN_TIMEOUT_SECONDS = 20


class RayTunePool(Pool):
    """A pool whose workers are Tune trials, identified by trial id.

    Tune always has `workers` trials running, and each blocks on a broker actor until it is assigned a job. Tune
    therefore keeps its actors while a supernet trains, and the search's log remains the only record of a run.
    """

    def __init__(
        self,
        worker_context: WorkerContext,
        timeout: float,
        resources: Resources,
        placements: Sequence[Placement],
        scratch: Path,
    ) -> None:
        with ExitStack() as stack:
            cpu_count = sum(placement.threads for placement in placements)
            stack.enter_context(connect_to_cluster(resources.address, cpu_count))
            # Ray reads its environment at import, so only `connect_to_cluster` may import it first.
            import ray

            from gcnsearch.search.executors import ray_trials

            worker_count, trial_resources = _allocate_resources(
                resources, ray.cluster_resources(), ray.nodes()
            )
            super().__init__(worker_count, timeout)
            worker_config = ray_trials.WorkerConfig(worker_context, _serialize_plugins(), timeout)
            self._ray = ray
            self._broker = ray_trials.start_broker()
            self._tuner = ray_trials.create_tuner(
                self._broker, worker_config, trial_resources, worker_count, scratch
            )
            self._connection = stack.pop_all()
        self._tuner_thread = threading.Thread(target=self._run_tuner, daemon=True)
        self._tuner_error: BaseException | None = None
        self._actors: dict[Hashable, Any] = {}
        self._terminated_workers: set[Hashable] = set()

    def _run_tuner(self) -> None:
        try:
            self._tuner.fit()
        except BaseException as error:
            self._tuner_error = error

    def start_workers(self) -> None:
        if self._tuner_thread.ident is None:
            self._tuner_thread.start()
        elif not self._tuner_thread.is_alive():
            raise WorkerError(f"Ray Tune stopped: {self._tuner_error!r}")

    def _get_result(self, reference: Any) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            raise WorkerError(f"the connection to the Ray workers was lost: {error}") from error

    def send_job(self, worker: str, job: Job) -> None:
        self._get_result(self._broker.assign_job.remote(worker, pickle.dumps(job)))

    def receive_message(self, timeout: float) -> WorkerMessage | None:
        message: WorkerMessage | None = self._get_result(self._broker.receive_message.remote(timeout))
        if message is None or message.worker in self._terminated_workers:
            return None
        if message.kind == "ready":
            self._actors[message.worker] = message.payload
        elif message.kind != "heartbeat":
            self._actors.pop(message.worker, None)
        return message

    def terminate_worker(self, worker: str) -> None:
        self._terminated_workers.add(worker)
        self._ray.kill(self._actors.pop(worker))

    def close(self) -> None:
        with self._connection:
            self._ray.get(self._broker.close.remote())
            for worker in self._running_jobs:
                self._ray.kill(self._actors[worker])
            if self._tuner_thread.ident is not None:
                self._tuner_thread.join(_SHUTDOWN_TIMEOUT_SECONDS)
            self._ray.kill(self._broker)


def _allocate_resources(
    resources: Resources, cluster_resources: dict[str, float], nodes: list[dict[str, Any]]
) -> tuple[int, dict[str, float]]:
    """Return the worker count, and the CPUs and GPUs that each trial reserves."""
    gpu_count = 0 if resources.device == "cpu" else cluster_resources.get("GPU", 0)
    worker_count = resources.workers or max(1, int(gpu_count / (resources.gpus_per_trial or 1)))

    cpus_per_trial = 1 if gpu_count else max(1, int(cluster_resources["CPU"] // worker_count))
    node_cpu_counts = [node["Resources"].get("CPU", 1) for node in nodes if node["Alive"]]
    cpus_per_trial = min(cpus_per_trial, *node_cpu_counts)

    gpus_per_trial = resources.gpus_per_trial
    if gpus_per_trial is None:
        # A unit fraction, because Ray cannot combine the remainders of two GPUs.
        gpus_per_trial = 1 / math.ceil(worker_count / gpu_count) if gpu_count else 0
    if gpus_per_trial and not cluster_resources.get("GPU"):
        raise InputError(
            f"gpus_per_trial must be 0 on a Ray cluster without a GPU, got {gpus_per_trial:g}",
            "Omit the option.",
            format_option("gpus_per_trial"),
        )
    return worker_count, {"CPU": cpus_per_trial, "GPU": gpus_per_trial}


def _serialize_plugins() -> list[Any]:
    """Return the workers' plugins, with each file as (name, content), because another node may not have it."""
    return [
        (plugin.name, plugin.read_bytes()) if isinstance(plugin, Path) else plugin
        for plugin in registry.list_worker_plugins()
    ]
