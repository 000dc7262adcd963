"""Measure trials per minute with one and two single-threaded workers, and the fraction of time outside trials.

python benchmarks/workers.py [local|ray]
"""

import sys
import tempfile
from pathlib import Path

import torch

import gcnsearch
from gcnsearch.storage.run_directory import RunDirectory

# Trials of equal cost, about ten seconds each, that differ only in their learning rate.
SPACE = """
block: {basis: directed, graphs: [learned], spatial: graph_conv, temporal: temporal_conv}
layers: [{width: 16, residual: none}, {width: 32, stride: 2}, {width: 32}]
recipe: {learning_rate: {range: [0.001, 0.1], log: true}}
search: {trained_epochs: 30, stop_early: false, finalists: 0}
"""
TRIALS_PER_WORKER = 12


def measure_throughput(executor, worker_count):
    """Run a search, print its timings, and return its trials per minute."""
    torch.set_num_threads(worker_count)  # the workers divide these threads, so each gets one
    trial_count = TRIALS_PER_WORKER * worker_count
    with tempfile.TemporaryDirectory() as directory:
        space_file = Path(directory, "space.yaml")
        space_file.write_text(SPACE)
        run_path = Path(directory, "search")
        gcnsearch.run(
            space_file, "random", trials=trial_count, workers=worker_count, executor=executor, out=run_path
        )
        events = RunDirectory(run_path).read_events("trial")
    wall_seconds = events[-1]["elapsed"]
    trial_seconds = sum(event["seconds"] for event in events)
    startup_seconds = events[0]["elapsed"] - events[0]["seconds"]
    overhead_fraction = 1 - trial_seconds / worker_count / wall_seconds
    trials_per_minute = 60 * trial_count / wall_seconds
    print(
        f"{executor}, workers={worker_count}: {trials_per_minute:.2f} trials per minute, "
        f"of {trial_seconds / trial_count:.1f} s each. "
        f"Outside trials: {overhead_fraction:.1%}, of which {startup_seconds:.1f} s is start-up."
    )
    return trials_per_minute


def main(executor="local"):
    one_worker_rate = measure_throughput(executor, 1)
    two_worker_rate = measure_throughput(executor, 2)
    print(f"Speed-up of two workers over one: {two_worker_rate / one_worker_rate:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
