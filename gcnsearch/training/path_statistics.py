"""Tracking the trained modules and the failed steps of a supernet."""

import logging
from collections import Counter
from typing import Any

from gcnsearch.space.architecture import SHARED_SLOTS, Architecture, ModuleSpec

log = logging.getLogger(__name__)

_MAX_DISTINCT_REASONS = 8  # an out-of-memory message holds byte counts, which differ from step to step
_OTHER_REASONS = "other errors"

ModuleId = tuple[int, str, str, int]
"""A module of a supernet: its layer index, its slot, its spec's key, and its index among equal specs."""


def list_modules(architecture: Architecture, *, include_inactive: bool = False) -> dict[ModuleId, ModuleSpec]:
    """Return the modules in the shared slots. Those of weight 0 do not run, and need `include_inactive`."""
    modules = {}
    for layer_index, layer in enumerate(architecture.layers):
        for slot in SHARED_SLOTS:
            occurrences: Counter[str] = Counter()
            for spec in layer.get_modules(slot):
                if spec.weight or include_inactive:
                    modules[layer_index, slot, spec.key, occurrences[spec.key]] = spec
                occurrences[spec.key] += 1
    return modules


class PathStatistics:
    """The outcomes of a supernet's steps. They are saved in its checkpoint, and so survive a resume."""

    def __init__(self) -> None:
        self.step_count = 0
        self.failure_counts: Counter[str] = Counter()
        self.trained_modules: set[ModuleId] = set()
        self._last_failures: dict[ModuleId, str] = {}

    def record_step(self, path: Architecture, failure: str | None) -> None:
        """Count one step on `path`. `failure` is the reason that it failed, or None if it succeeded."""
        self.step_count += 1
        if failure is None:
            self.trained_modules.update(list_modules(path))
            return
        self._last_failures.update(dict.fromkeys(list_modules(path), failure))
        if failure not in self.failure_counts:
            if len(self.failure_counts) >= _MAX_DISTINCT_REASONS:
                failure = _OTHER_REASONS
            else:
                log.warning("A supernet step failed and was skipped: %s", failure)
        self.failure_counts[failure] += 1

    def describe_untrained_module(self, candidate: Architecture) -> str | None:
        """Return why `candidate` must not be ranked, or None if each of its modules had a successful step."""
        for module_id, spec in list_modules(candidate).items():
            if module_id not in self.trained_modules:
                cause = self._last_failures.get(module_id, "no step sampled it")
                layer_index, slot, _, _ = module_id
                return f"{spec} in layers[{layer_index}].{slot} was never trained: {cause}"
        return None

    def state_dict(self) -> dict[str, Any]:
        return {
            "step_count": self.step_count,
            "failure_counts": dict(self.failure_counts),
            "trained_modules": sorted(self.trained_modules),
            "last_failures": dict(self._last_failures),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step_count = state["step_count"]
        self.failure_counts = Counter(state["failure_counts"])
        self.trained_modules = set(state["trained_modules"])
        self._last_failures = dict(state["last_failures"])
