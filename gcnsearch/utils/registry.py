"""Looking up plugins by name. Entries come from package metadata; a plugin is imported only when it is used."""

import hashlib
import importlib.metadata
import importlib.util
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import ClassVar, TypeVar

from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.files import StrPath

_ENTRY_POINT_PREFIX = "gcnsearch."
# Each entry-point group, and the noun for one of its plugins in messages.
_GROUP_NOUNS = {"modules": "module", "strategies": "strategy", "readers": "reader"}
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Plugin:
    """The base class of every contract. A plugin is a subclass of one of the contracts."""

    group: ClassVar[str]


Contract = TypeVar("Contract", bound=Plugin)


@dataclass(frozen=True)
class Entry:
    """A registered plugin, which may not be imported yet."""

    group: str
    name: str
    origin: str  # the name of its distribution or Python module, or the path of its file
    load: Callable[[], object]


# The entries that `use_plugin` registered in this process, by (group, name, origin), and its arguments.
_added_entries: dict[tuple[str, str, str], Entry] = {}
_added_sources: list[Path | type[Plugin]] = []


@cache
def _list_installed_entries() -> list[Entry]:
    entries: dict[tuple[str, str, str], Entry] = {}
    for distribution in importlib.metadata.distributions():
        try:
            entry_points = distribution.entry_points
        except (TypeError, ValueError):  # an unrelated package with a malformed entry_points.txt
            continue
        for entry_point in entry_points:
            if entry_point.group.startswith(_ENTRY_POINT_PREFIX):
                group = entry_point.group.removeprefix(_ENTRY_POINT_PREFIX)
                entry = Entry(group, entry_point.name, distribution.name, entry_point.load)
                entries.setdefault((group, entry.name, entry.origin), entry)
    return list(entries.values())


def list_entries(group: str) -> list[Entry]:
    """Return the entries of `group`, sorted by name. Entries of different origins may have the same name."""
    entries = [
        entry for entry in (*_list_installed_entries(), *_added_entries.values()) if entry.group == group
    ]
    return sorted(entries, key=lambda entry: (entry.name, entry.origin))


def find_entry(group: str, name: str, location: object = None) -> Entry:
    """Return the entry `name` without importing it. Raise InputError if `name` is unknown or ambiguous."""
    entries = list_entries(group)
    matches = [entry for entry in entries if entry.name == name]
    if not matches:
        raise InputError(
            f"unknown {_GROUP_NOUNS[group]} '{name}'",
            format_choices_hint(name, {entry.name for entry in entries}, "Installed")
            + "\nA new entry point appears after its package is reinstalled."
            + " Register a file with --plugin FILE.py, or with gcnsearch.use_plugin in Python.",
            location,
        )
    if len(matches) > 1:
        origins = " and ".join(entry.origin for entry in matches)
        raise InputError(
            f"the {_GROUP_NOUNS[group]} '{name}' is registered by both {origins}",
            "Remove or rename one.",
            location,
        )
    return matches[0]


def load_plugin(contract: type[Contract], name: str, location: object = None) -> type[Contract]:
    """Import the plugin `name` and return its class, which must be a subclass of `contract`."""
    return _load_entry(find_entry(contract.group, name, location), contract, location)


def _load_entry(entry: Entry, contract: type[Contract], location: object = None) -> type[Contract]:
    try:
        plugin = entry.load()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"'{entry.name}' from {entry.origin} failed to load: {error!r}",
            "Repair or reinstall it.",
            location,
        ) from error
    if not (isinstance(plugin, type) and issubclass(plugin, contract)):
        raise InputError(
            f"'{entry.name}' from {entry.origin} is not a {contract.__name__}",
            f"Use a subclass of {contract.__name__}. See `gcnsearch plugins list`.",
            location,
        )
    return plugin


def use_plugin(source: StrPath | type[Plugin]) -> list[str]:
    """Register plugins in this process, without packaging them.

    A plugin's name is its class name in snake case: `HubGraph` becomes `hub_graph`, and `RBFGraph` becomes
    `rbf_graph`.

    Args:
        source: A plugin class, or the path of a Python file. The file is executed, and every public plugin
            class that it defines is registered. Worker processes cannot import a class that is defined in a
            script, a notebook or a function.

    Returns:
        The names of the registered plugins.

    Raises:
        InputError: The path is not a Python file, or the file fails to load or defines no plugin.
    """
    if isinstance(source, type):
        plugins = [source]
        origin = source.__module__
    else:
        source = Path(source).resolve()
        plugins = _import_plugin_file(source)
        origin = str(source)
    _added_sources.append(source)
    return [_register_plugin(plugin, origin) for plugin in plugins]


def _register_plugin(plugin: type[Plugin], origin: str) -> str:
    """Add an entry for `plugin`, and return its name."""
    name = _CAMEL_CASE_BOUNDARY.sub("_", plugin.__name__).lower()
    _added_entries[plugin.group, name, origin] = Entry(plugin.group, name, origin, lambda: plugin)
    return name


def _import_plugin_file(path: Path) -> list[type[Plugin]]:
    """Execute the file at `path`, and return the public plugin classes that it defines."""
    module_name = f"gcnsearch_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError("not a Python file", "Give the path of an existing .py file.", path)
    module = importlib.util.module_from_spec(spec)
    sys.modules[module_name] = module
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"failed to load: {error!r}", "Run it with Python to see the traceback.", path
        ) from error
    plugins = [
        value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Plugin)
        if value.__module__ == module_name and not name.startswith("_")
    ]
    if not plugins:
        raise InputError("defines no plugin", "Subclass a contract, such as gcnsearch.nn.GraphModule.", path)
    return plugins


def list_local_plugins() -> list[str]:
    """Return the names of the classes passed to `use_plugin` that other processes cannot import."""
    return [
        source.__name__
        for source in _added_sources
        if isinstance(source, type) and not _is_importable(source)
    ]


def _is_importable(plugin: type) -> bool:
    package_name = plugin.__module__.partition(".")[0]
    if package_name == "__main__" or "<locals>" in plugin.__qualname__:
        return False
    return PathFinder.find_spec(package_name) is not None


def list_worker_plugins() -> list[Path | type[Plugin]]:
    """Return the sources that a worker must pass to `use_plugin`. Raise InputError if it cannot import one."""
    if names := list_local_plugins():
        raise InputError(
            f"workers cannot import {names[0]}", "Move it to a file, and pass the file's path to use_plugin."
        )
    return list(_added_sources)


def list_plugins() -> list[dict[str, str | None]]:
    """Import and describe every registered module, strategy and reader.

    Returns:
        One dictionary per plugin, with the keys `group`, `name`, `origin`, `kind`, `summary` (the first line
        of its docstring) and `problem`. If the plugin fails to load or its name is ambiguous, `problem` is
        the reason, and `kind` and `summary` are None. Otherwise `problem` is None.
    """
    return [_describe_entry(entry) for group in _GROUP_NOUNS for entry in list_entries(group)]


def _describe_entry(entry: Entry) -> dict[str, str | None]:
    identity = {"group": entry.group, "name": entry.name, "origin": entry.origin}
    try:
        plugin = _load_entry(find_entry(entry.group, entry.name), Plugin)  # the lookup detects duplicates
    except InputError as error:
        return {**identity, "kind": None, "summary": None, "problem": error.problem}
    kind = getattr(plugin, "kind", _GROUP_NOUNS[entry.group])
    summary = (plugin.__doc__ or "").strip().partition("\n")[0]
    return {**identity, "kind": kind, "summary": summary, "problem": None}
