"""Runs ray_scenarios.py in a loopback-only network namespace, so that Ray cannot reach any other host."""

import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net"]


def supports_network_namespaces():
    try:
        return subprocess.run([*UNSHARE_COMMAND, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


@pytest.mark.slow
@pytest.mark.skipif(not supports_network_namespaces(), reason="needs Linux network namespaces")
@pytest.mark.parametrize("scenario", ["TestPrivateCluster", "TestOneNode", "TestTwoNodes"])
def test_ray_scenario_passes_in_network_namespace(scenario):
    node_id = f"{Path(__file__).with_name('ray_scenarios.py')}::{scenario}"
    command = [
        *UNSHARE_COMMAND,
        sys.executable,
        "-m",
        "pytest",
        "-x",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        node_id,
    ]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stdout[-6000:] + process.stderr[-2000:]
