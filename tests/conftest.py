import json
from types import SimpleNamespace

import pytest
import torch
from hypothesis import Phase, settings

from gcnsearch.cli import main
from gcnsearch.runtime.allocator import retain_freed_memory
from gcnsearch.utils import registry

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the networks are tiny, and threads only contend
retain_freed_memory()  # as the commands do; page faults would slow every training


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    """Give each test its own working directory and plugin registry."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_added_entries", {})
    monkeypatch.setattr(registry, "_added_sources", [])


@pytest.fixture
def command(capsys):
    """Run a command in this process."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in arguments and not exit_info.value.code else None
        return SimpleNamespace(code=exit_info.value.code, out=out, err=err, json=parsed)

    return run_command
