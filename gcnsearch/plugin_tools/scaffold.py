"""Creating a plugin package from the templates."""

import re
from pathlib import Path
from string import Template

from gcnsearch.utils import registry
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath

_TEMPLATE_DIRECTORY = Path(__file__).with_name("template")


def new_plugin(name: str, parent: StrPath = ".") -> Path:
    """Create an installable package with a working graph module, a space that uses it and a test.

    Args:
        name: The name of the module and of the new directory, such as `"hub_graph"`.
        parent: The directory in which to create the package.

    Returns:
        The path of the package's directory.

    Raises:
        InputError: `name` is invalid or is that of a registered module, or the directory exists.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise InputError(
            f"'{name}' is not a valid module name",
            "Start with a letter, and use letters, digits and underscores, as in hub_graph.",
        )
    if any(entry.name == name for entry in registry.list_entries("modules")):
        raise InputError(f"a module named '{name}' is already installed", "Choose another name.")
    directory = Path(parent, name)
    if directory.exists():
        raise InputError("already exists, and is never overwritten", "Choose another name.", directory)
    identifier = name.lower().replace("-", "_")
    package = f"gcnsearch_{identifier}_plugin"
    substitutions = {
        "name": name,
        "identifier": identifier,
        "package": package,
        "class_name": identifier.title().replace("_", ""),
    }
    file_names_by_template = {
        "pyproject.toml.txt": "pyproject.toml",
        "module.py.txt": f"{package}.py",
        "space.yaml.txt": "space.yaml",
        "test.py.txt": f"test_{identifier}.py",
    }
    directory.mkdir(parents=True)
    for template_name, file_name in file_names_by_template.items():
        template = Template((_TEMPLATE_DIRECTORY / template_name).read_text(encoding="utf-8"))
        (directory / file_name).write_text(template.substitute(substitutions), encoding="utf-8")
    return directory
