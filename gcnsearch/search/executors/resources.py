"""The user's choice of executor, device and worker count."""

from dataclasses import dataclass

from gcnsearch.utils import registry
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.option_names import format_option

EXECUTORS = ("local", "ray", "inline")
# The time until the first job runs. A budget is checked before any worker exists, so it cannot be measured.
_STARTUP_SECONDS = {"local": 5.0, "ray": 15.0}


@dataclass(frozen=True)
class Resources:
    """The options that determine where jobs run. None of them changes what a job computes.

    Raises:
        InputError: If `executor` is unknown, or an option for Ray is given with another executor.
    """

    device: str | None = None
    workers: int | None = None
    executor: str = "local"
    address: str | None = None  # of a Ray cluster
    gpus_per_trial: float | None = None  # only for Ray

    def __post_init__(self) -> None:
        if self.executor not in EXECUTORS:
            raise InputError(
                f"unknown executor '{self.executor}'",
                format_choices_hint(self.executor, EXECUTORS),
                format_option("executor"),
            )
        if self.address:
            self._require_ray("address")
        if self.gpus_per_trial is not None:
            self._require_ray("gpus_per_trial")

    def _require_ray(self, option_name: str) -> None:
        if self.executor != "ray":
            raise InputError(
                f"{format_option(option_name)} requires executor 'ray', got '{self.executor}'",
                f"Add {format_option('executor', 'ray')}.",
            )

    def is_inline(self, worker_count: int) -> bool:
        """Return whether jobs run in this process, as they must with plugins that a worker cannot import."""
        if self.executor == "local" and worker_count == 1:
            return bool(registry.list_local_plugins())
        return self.executor == "inline"

    def estimate_startup_seconds(self, worker_count: int) -> float:
        return 0.0 if self.is_inline(worker_count) else _STARTUP_SECONDS[self.executor]
