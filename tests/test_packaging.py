import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_is_listed_for_installation():
    """An editable install hides a missing entry, so that only users would see it."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("gcnsearch/**/*.py")}
    assert packages - set(listed) == set()
