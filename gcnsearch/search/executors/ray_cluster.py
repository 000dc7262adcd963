"""Connecting to Ray. A cluster that gcnsearch starts listens on loopback only and contacts no other host.

Ray has no single option for that, so these settings depend on its internals, and its version is capped.
"""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gcnsearch.runtime.processes import format_python_path, use_environment
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_BASE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
# Ray reads this variable at import. Despite its name, it applies on Linux too.
_LOOPBACK_ENVIRONMENT = _BASE_ENVIRONMENT | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_LOGGING_OPTIONS: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def create_private_environment() -> Iterator[dict[str, str]]:
    """Yield the environment variables for starting a private cluster. Their HOME is deleted on exit."""
    with tempfile.TemporaryDirectory(prefix="gcnsearch-ray-") as home:
        # Ray does not query the cloud metadata services if this file exists.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield _LOOPBACK_ENVIRONMENT | {"HOME": home, "PYTHONPATH": format_python_path()}


@contextmanager
def connect_to_cluster(address: str | None, cpu_count: int) -> Iterator[None]:
    """Reuse the caller's Ray connection if there is one. Otherwise connect, and disconnect on exit.

    Args:
        address: The address of a running cluster, or None to start a private one.
        cpu_count: The CPU count of a private cluster.

    Raises:
        InputError: If Ray is not installed, `address` is unreachable, or a private cluster would listen
            beyond loopback.
    """
    with use_environment(_BASE_ENVIRONMENT if address else _LOOPBACK_ENVIRONMENT):
        try:
            import ray
        except ImportError:
            hint = f"Install ray[tune], or use {format_option('executor', 'local')}."
            raise InputError("Ray is not installed", hint) from None
        if ray.is_initialized():
            yield
            return
        with create_private_environment() as environment:
            if address:
                _join_cluster(address)
            else:
                _start_private_cluster(cpu_count, environment)
            try:
                yield
            finally:
                ray.shutdown()


def _join_cluster(address: str) -> None:
    import ray

    try:
        ray.init(address=address, **_LOGGING_OPTIONS)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot connect to a Ray cluster ({error})", "Check the address.", address
        ) from None


def _start_private_cluster(cpu_count: int, environment: Mapping[str, str]) -> None:
    import ray

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise InputError(
            "Ray was already imported, with settings that listen on external interfaces",
            "Set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing it, or call ray.init yourself.",
        )
    with use_environment(environment):
        ray.init(
            address="local",
            include_dashboard=False,
            num_cpus=cpu_count,
            resources={"TPU": 0},
            object_store_memory=512 * 2**20,
            **_LOGGING_OPTIONS,
        )
