"""Tests that start Ray. test_ray.py runs them in a network namespace; they refuse to run outside one."""

import fcntl
import os
import socket
import struct
import threading
import time
from pathlib import Path

import pytest

import gcnsearch
from gcnsearch.runtime.processes import use_environment
from gcnsearch.search.executors import ray_cluster
from gcnsearch.storage.run_directory import RunDirectory

from support import (
    MIXTURE,
    create_small_dataset,
    find_processes,
    read_trials,
    write_conditional_space,
    write_faulty_plugin,
    write_space,
)

SIOCSIFFLAGS = 0x8914  # the ioctl that sets an interface's flags
IFF_UP_AND_LOOPBACK = 0x9
TCP_LISTEN_STATE = "0A"
# 127.0.0.1, ::1 and ::ffff:127.0.0.1, as /proc/net/tcp and /proc/net/tcp6 print them.
LOOPBACK_ADDRESSES = ("0100007F", "00000000000000000000000001000000", "0000000000000000FFFF00000100007F")


@pytest.fixture(scope="module", autouse=True)
def _require_loopback_only_network():
    assert len(Path("/proc/self/net/route").read_text().splitlines()) <= 1, (
        "the routing table is not empty: run these tests through test_ray.py"
    )
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP_AND_LOOPBACK))


def run_on_ray(space, *arguments, **options):
    return gcnsearch.run(space, *arguments, data=create_small_dataset(), executor="ray", workers=2, **options)


class TestPrivateCluster:
    def test_cluster_uses_only_loopback_and_exits_with_the_run(self, tmp_path, monkeypatch):
        dump_prefix = tmp_path / "sockets"
        read_tcp_tables = (
            "pathlib.Path('/proc/net/tcp').read_text() + pathlib.Path('/proc/net/tcp6').read_text()"
        )
        gcnsearch.use_plugin(
            write_faulty_plugin(
                tmp_path,
                f"pathlib.Path({str(dump_prefix)!r} + str(os.getpid())).write_text({read_tcp_tables})",
            )
        )
        marker = f"marker-{os.getpid()}"
        monkeypatch.setenv("TEST_MARKER", marker)
        search = run_on_ray(write_space(tmp_path, "[faulty, {any_of: [chebyshev]}]"), evaluator="trained")
        assert search.details["failed_trials"] == 0

        rows = [line.split() for file in tmp_path.glob("sockets*") for line in file.read_text().splitlines()]
        listening_addresses = {row[1].partition(":")[0] for row in rows if row[3] == TCP_LISTEN_STATE}
        assert set() < listening_addresses <= set(LOOPBACK_ADDRESSES)
        names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
        assert counts[names.index("OutNoRoutes")] == "0"
        deadline = time.monotonic() + 20  # Ray's agents detect the shutdown by polling
        while find_processes(marker) and time.monotonic() < deadline:
            time.sleep(0.2)
        assert not find_processes(marker)


class TestOneNode:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def _start_cluster():
        with ray_cluster.connect_to_cluster(None, cpu_count=2):
            yield

    # test_strategies.py covers every combination, on an executor that starts no process.
    @pytest.mark.parametrize(("strategy", "evaluator"), [("random", "shared"), ("nsga2", "trained")])
    def test_all_trials_complete_and_the_winner_retrains(self, tmp_path, strategy, evaluator):
        search = run_on_ray(write_conditional_space(tmp_path), strategy, evaluator=evaluator, trials=7)
        assert sorted(trial["number"] for trial in read_trials(search)) == list(range(7))
        assert search.details["failed_trials"] == 0
        assert gcnsearch.retrain(search.run, data=create_small_dataset()).model.exists()

    def test_ceim_result_equals_local_result(self, tmp_path):
        space = write_space(tmp_path, MIXTURE)
        assert (
            run_on_ray(space).best.read_text()
            == gcnsearch.run(space, data=create_small_dataset()).best.read_text()
        )

    @pytest.mark.parametrize(
        ("body", "reason"), [("os._exit(3)", "was lost"), ("time.sleep(1000)", "worker timed out")]
    )
    def test_failed_trial_is_recorded_and_search_continues(self, tmp_path, body, reason):
        gcnsearch.use_plugin(write_faulty_plugin(tmp_path, body))
        space = write_space(tmp_path, "[learned, {any_of: [faulty], name: fault}]")
        search = run_on_ray(space, "evolution", evaluator="trained", overrides={"timeout": 5})
        failures = [trial["failure"] for trial in read_trials(search) if trial["failure"]]
        assert 0 < len(failures) < 4
        assert all(reason in failure for failure in failures)


class TestTwoNodes:
    def test_trials_use_a_gpu_on_each_node_and_survive_node_loss(self, tmp_path):
        marker_name = "f\"{ray.get_runtime_context().get_node_id()}-gpu{os.environ['CUDA_VISIBLE_DEVICES']}\""
        body = f"import ray; pathlib.Path({str(tmp_path)!r}, {marker_name}).touch(); time.sleep(0.02)"
        gcnsearch.use_plugin(write_faulty_plugin(tmp_path, body))
        space = write_space(tmp_path, "[faulty, {any_of: [chebyshev, spatial_graph, learned, fixed]}]")
        with ray_cluster.create_private_environment() as environment, use_environment(environment):
            from ray.cluster_utils import Cluster

            node_options = {
                "num_cpus": 1,
                "num_gpus": 1,
                "resources": {"TPU": 0},
                "object_store_memory": 2**27,
            }
            cluster = Cluster(
                initialize_head=True, head_node_args=node_options | {"include_dashboard": False}
            )
            second_node = cluster.add_node(**node_options)
            trials_before_loss = []

            def remove_node_after_both_ran_trials():
                while (
                    len(list(tmp_path.glob("*-gpu0"))) < 2
                    or len(RunDirectory("run").read_events("trial")) < 4
                ):
                    time.sleep(0.05)
                trials_before_loss.extend(RunDirectory("run").read_events("trial"))
                cluster.remove_node(second_node, allow_graceful=False)

            threading.Thread(target=remove_node_after_both_ran_trials, daemon=True).start()
            try:
                search = run_on_ray(
                    space, "random", evaluator="trained", trials=24, out="run", address=cluster.address
                )
            finally:
                cluster.shutdown()
        all_trials = RunDirectory(search.run).read_events("trial")
        assert 4 <= len(trials_before_loss) < 24
        assert all_trials[: len(trials_before_loss)] == trials_before_loss
        assert sorted(trial["number"] for trial in all_trials) == list(range(24))
        assert search.details["failed_trials"] == 0
