"""Extra supernet steps for the modules that sampling has not reached."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from gcnsearch.space.architecture import SHARED_SLOTS, Architecture, ModuleSpec
from gcnsearch.space.space import Space
from gcnsearch.training.path_statistics import ModuleId, list_modules

_SINGLE_MODULE_SLOTS = ("temporal", "merge")
_MAX_MODULES_PER_SLOT = 4  # in one step, so that it needs little more memory than a sampled path


def list_supernet_modules(space: Space) -> dict[ModuleId, ModuleSpec]:
    return {
        module_id: spec
        for variant in (space.resolve({}), *space.list_variants())
        for module_id, spec in list_modules(variant, include_inactive=True).items()
    }


def generate_coverage_paths(space: Space, trained_modules: Collection[ModuleId]) -> Iterator[Architecture]:
    """Yield paths until every module outside `trained_modules` has been tried.

    The caller trains on each path and updates `trained_modules` before it takes the next. Modules are tried
    in groups, and then alone if their group failed, so that a broken module does not exclude the others.
    """
    modules = list_supernet_modules(space)
    for group in group_modules([module_id for module_id in modules if module_id not in trained_modules]):
        yield _build_path(space, modules, group, trained_modules)
    for module_id in modules:
        if module_id not in trained_modules:
            yield _build_path(space, modules, [module_id], trained_modules)


def group_modules(module_ids: Collection[ModuleId]) -> list[list[ModuleId]]:
    """Divide modules into the fewest groups that each fit in one path."""
    groups: dict[int, list[ModuleId]] = defaultdict(list)
    slot_sizes: dict[tuple[int, str], int] = defaultdict(int)
    for module_id in module_ids:
        capacity = 1 if module_id[1] in _SINGLE_MODULE_SLOTS else _MAX_MODULES_PER_SLOT
        groups[slot_sizes[module_id[:2]] // capacity].append(module_id)
        slot_sizes[module_id[:2]] += 1
    return list(groups.values())


def _build_path(
    space: Space,
    modules: dict[ModuleId, ModuleSpec],
    targets: Sequence[ModuleId],
    trained_modules: Collection[ModuleId],
) -> Architecture:
    """Return a path with `targets` in their slots, and a module that has already trained in each other slot."""
    default = space.resolve({})
    layers = []
    for layer_index, layer in enumerate(default.layers):
        slots: dict[str, object] = {}
        for slot in SHARED_SLOTS:
            in_slot = [module_id for module_id in modules if module_id[:2] == (layer_index, slot)]
            selected = [module_id for module_id in in_slot if module_id in targets]
            selected = selected or [module_id for module_id in in_slot if module_id in trained_modules][:1]
            # The nth of several equal specs runs only if the spec is listed n times.
            required = {(key, index) for *_, key, last_index in selected for index in range(last_index + 1)}
            specs = tuple(
                modules[module_id].model_copy(update={"weight": modules[module_id].weight or 1.0})
                for module_id in in_slot
                if module_id[2:] in required
            )
            if slot not in _SINGLE_MODULE_SLOTS:
                slots[slot] = specs
            elif specs or slot == "merge":
                slots[slot] = specs[0] if specs else None
        layers.append(layer.model_copy(update=slots))
    return default.model_copy(update={"layers": tuple(layers)})
