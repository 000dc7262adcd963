import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data import store
from gcnsearch.data.clip import Clip
from gcnsearch.utils import registry

from support import MIXTURE, create_small_dataset, write_space

EXAMPLE_PACKAGE = Path(__file__).parents[2] / "plugins/example"


@pytest.mark.slow
@pytest.mark.parametrize("name", [entry.name for entry in registry.list_entries("modules")])
def test_built_in_module_passes_contract_checks(name):
    assert [check for check in gcnsearch.check_plugin(name) if check.problem] == []


FAULTY_MODULE = """
import torch
from torch import nn
from gcnsearch.nn import GraphModule

class Faulty(GraphModule):
    def __init__(self, context):
        super().__init__()
        self.state = {state}

    def forward(self, x):
        eye = torch.eye(x.shape[1]).to(x)
        return {graph}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("state", "graph", "expected_check"),
    [
        ("None", "torch.eye(25).to(x)", "shapes"),
        ("nn.Parameter(torch.ones(1))", "eye", "gradients"),
        ("[nn.Linear(1, 1)]", "eye", "gradients"),
        ("None", "eye * x.mean()", "independence"),
        ("None", "eye * torch.rand_like(eye)", "independence"),
        ("torch.rand(()).item()", "eye * self.state", "saving"),
        ("torch.eye(context.joints)", "self.state", "devices"),
    ],
)
def test_faulty_module_fails_expected_check(tmp_path, command, state, graph, expected_check):
    (tmp_path / "faulty.py").write_text(FAULTY_MODULE.format(state=state, graph=graph))
    result = command("plugins", "check", "faulty", "--plugin", "faulty.py")
    assert result.code == 1
    first_failure = next(line for line in result.out.splitlines() if "FAILED" in line)
    assert first_failure.startswith(expected_check)


@pytest.fixture
def install_package(tmp_path, monkeypatch):
    """Return a function that installs a package with pip, and makes it visible to this test only."""

    def install(package_directory):
        site_directory = tmp_path / "site"
        options = ["-q", "--no-deps", "--no-build-isolation", "--target", site_directory]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, package_directory], check=True)
        monkeypatch.syspath_prepend(site_directory)
        entries = registry._list_installed_entries.__wrapped__()  # bypasses the cache
        monkeypatch.setattr(registry, "_list_installed_entries", lambda: entries)

    return install


@pytest.mark.slow
def test_new_plugin_installs_and_passes_its_generated_test(tmp_path, command, install_package):
    assert command("plugins", "new", "hub_graph").code == 0
    assert command("plugins", "new", "hub_graph").code == 2  # the directory exists
    install_package(tmp_path / "hub_graph")
    runpy.run_path("hub_graph/test_hub_graph.py")["test_hub_graph_passes_contract_checks"]()


def write_wrist_dataset(directory):
    """Write clips whose wrists, eight bones apart, swing in phase in one class and in antiphase in the other."""
    rng = np.random.default_rng(0)
    clips = []
    for index in range(240):
        keypoints = rng.normal(0, 0.03, (8, 1, 20, 3)) + np.arange(20)[:, None] / 20
        swing = np.sin(np.linspace(0, rng.uniform(3, 9), 8) + rng.uniform(0, 2 * np.pi))
        keypoints[:, 0, [7, 11], 1] += np.outer(swing, [1, (-1) ** index])
        clips.append(Clip(str(index), keypoints, str(index % 2), str(index // 30)))
    directory.mkdir()
    store.write_dataset(store.Recordings("wrists", gcnsearch.load_layout("ucla-20"), "xyz", clips), directory)


@pytest.mark.slow
def test_example_plugin_is_listed_selected_and_retrained(tmp_path, command, install_package):
    write_wrist_dataset(tmp_path / "data")
    package_directory = shutil.copytree(EXAMPLE_PACKAGE, tmp_path / "example")
    install_package(package_directory)
    assert "mirror_graph" in command("plugins", "list").out

    space = package_directory / "space.yaml"
    settings = "--preset quick --trials 60 --set frames=4 --set batch_size=8 --set shared_epochs=60"
    assert command("run", "--space", space, "--data", "data", "--out", "run", *settings.split()).code == 0
    assert "mirror_graph" in Path("run/best.yaml").read_text()
    assert command("retrain", "run", "--json").json["test_accuracy"] > 0.9


@pytest.fixture
def invalid_entries(monkeypatch):
    """Register a plugin that fails to load, and a second plugin named `fixed`."""

    def load_broken_plugin():
        raise SystemExit("needs a licence")

    entries = [
        *registry._list_installed_entries(),
        registry.Entry("modules", "broken", "pkg-a", load_broken_plugin),
        registry.Entry("modules", "fixed", "pkg-b", object),
    ]
    monkeypatch.setattr(registry, "_list_installed_entries", lambda: entries)


@pytest.mark.usefixtures("invalid_entries")
def test_broken_or_duplicate_plugin_fails_only_when_used(tmp_path):
    problems = {row["name"]: row["problem"] for row in gcnsearch.list_plugins() if row["problem"]}
    assert "needs a licence" in problems["broken"]
    assert "both gcnsearch and pkg-b" in problems["fixed"]
    search = gcnsearch.run(write_space(tmp_path, MIXTURE), data=create_small_dataset())
    assert search.summary()["failed_trials"] == 0
    for name, origin in [("broken", "pkg-a"), ("fixed", "pkg-b")]:
        with pytest.raises(InputError, match=origin):
            gcnsearch.build_model(write_space(tmp_path, f"[{name}]"))
