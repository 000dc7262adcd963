"""Building modules from their specs, and holding the alternatives of a supernet."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import nn

from gcnsearch.nn.contracts import CONTRACTS, Context, Module
from gcnsearch.space.architecture import ModuleSpec
from gcnsearch.space.space import Space
from gcnsearch.utils import registry
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.plugin_options import validate_options
from gcnsearch.utils.yaml_file import Node

PLUGIN_CHECK_HINT = "Check custom modules with `gcnsearch plugins check`."


def _load_module_class(slot: str, spec: ModuleSpec, node: Node) -> tuple[type[Module], dict[str, Any]]:
    """Return the plugin class of `spec` and its validated options. `node` gives the location for errors."""
    plugin = registry.load_plugin(CONTRACTS[slot], spec.type, node.location)
    options = {
        key: Node.wrap(value, node.find_nearest([key]).location)
        for key, value in (spec.options | spec.compat).items()
    }
    return plugin, validate_options(plugin, Node(options, node.location))


def check_modules(space: Space) -> None:
    """Load every module of `space`, and raise `InputError` if its kind or options are invalid."""
    for slot, spec, node in space.iter_modules():
        _load_module_class(slot, spec, node)


def build_module(slot: str, spec: ModuleSpec, context: Context) -> Any:
    """Construct the module that `spec` describes. Any failure is raised as `InputError`."""
    plugin, options = _load_module_class(slot, spec, Node(None, spec.type))
    try:
        return plugin(context, **options)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"'{spec.type}' cannot be built: {error!r}", PLUGIN_CHECK_HINT) from error


class Slot(nn.ModuleDict):
    """All candidate modules for one key of a layer. Only the (module, weight) pairs in `active` run."""

    def __init__(self, slot: str, alternatives: Iterable[Sequence[ModuleSpec]], context: Context) -> None:
        super().__init__()
        self._names: dict[tuple[str, int], str] = {}
        self.active: list[tuple[Any, float]] = []
        for specs in alternatives:
            for spec, key in zip(specs, _compute_keys(specs), strict=True):
                if key not in self._names:
                    self._names[key] = self._create_unique_name(spec.type)
                    self[self._names[key]] = build_module(slot, spec, context)

    def select(self, specs: Sequence[ModuleSpec]) -> None:
        """Activate the modules of `specs` that have a nonzero weight."""
        modules: list[Any] = [self[self._names[key]] for key in _compute_keys(specs)]
        self.active = [
            (module, spec.weight) for module, spec in zip(modules, specs, strict=True) if spec.weight
        ]

    def map_names(self, other: "Slot") -> dict[str, str]:
        """Map the name of each module in this slot to its name in `other`."""
        return {name: other._names[key] for key, name in self._names.items()}

    def _create_unique_name(self, plugin_name: str) -> str:
        base_name = plugin_name.replace(".", "_")
        name = base_name
        suffix = 1
        while hasattr(self, name):
            suffix += 1
            name = f"{base_name}_{suffix}"
        return name


def _compute_keys(specs: Sequence[ModuleSpec]) -> list[tuple[str, int]]:
    """Return (spec key, occurrence index) pairs, so that a spec listed twice gives two modules."""
    keys = [spec.key for spec in specs]
    return [(key, keys[:index].count(key)) for index, key in enumerate(keys)]
