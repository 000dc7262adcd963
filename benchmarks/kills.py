"""Kill a run 20 times at random moments, move and resume it each time, and compare it with an uninterrupted run.

python benchmarks/kills.py [ceim] [tpe] [training]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file

KILL_COUNT = 20
COMMANDS = {
    "ceim": "run --strategy ceim --set shared_epochs=10 --set finalists=0",
    "tpe": "run --strategy tpe --space edge.yaml --set trained_epochs=1 --trials 60 --set finalists=0",
    "training": "retrain stgcnpp --set epochs=6 --set frames=2",
}


def start_command(*arguments):
    """Start a command, and return its process after its first line on stderr, which says that work has begun."""
    command = [sys.executable, "-m", "gcnsearch", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    process.stderr.readline()
    return process


def read_events(run_directory):
    """Return the logged events, without a last line that is only partly written."""
    log_file = run_directory / "log.jsonl"
    if not log_file.exists():
        return []
    return [json.loads(line) for line in log_file.read_text().split("\n")[:-1]]


def read_weights(run_directory):
    """Return the weights of the model, or else of the checkpoint, as lists."""
    state_dict = {}
    if (run_directory / "model.safetensors").exists():
        state_dict = load_file(run_directory / "model.safetensors")
    elif (run_directory / "checkpoint.pt").exists():
        state_dict = torch.load(run_directory / "checkpoint.pt")["model"]
    return {key: tensor.tolist() for key, tensor in state_dict.items()}


def read_deterministic_outputs(run_directory):
    """Return the outputs that interruptions must not change, with their durations set to zero."""
    result = json.loads((run_directory / "result.json").read_text())
    best_file = run_directory / "best.yaml"
    return {
        "log": [event | {"seconds": 0, "elapsed": 0} for event in read_events(run_directory)],
        "result": result | {"seconds": 0, "total_seconds": 0},
        "best": best_file.read_text() if best_file.exists() else None,
        "weights": read_weights(run_directory),
    }


def check_resume(name, parent_directory):
    arguments = COMMANDS[name].split()
    reference_directory = parent_directory / name
    process = start_command(*arguments, "--out", reference_directory)
    start_time = time.monotonic()
    assert process.wait() == 0
    max_delay = (time.monotonic() - start_time) / KILL_COUNT / 2
    total_event_count = len(read_events(reference_directory))

    rng = random.Random(0)
    kill_thresholds = sorted(rng.uniform(0, 0.8) * total_event_count for _ in range(KILL_COUNT))
    run_directory = parent_directory / f"{name}-0"
    process = start_command(*arguments, "--out", run_directory)
    event_counts = []
    for kill_number, min_event_count in enumerate(kill_thresholds, 1):
        while len(read_events(run_directory)) < min_event_count and process.poll() is None:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, max_delay))
        assert process.poll() is None, f"the run ended before kill {kill_number} of {KILL_COUNT}"
        process.kill()
        process.wait()
        event_counts.append(len(read_events(run_directory)))
        run_directory = run_directory.rename(parent_directory / f"{name}-{kill_number}")
        process = start_command("resume", run_directory)
    assert process.wait() == 0
    assert event_counts == sorted(event_counts), "a finished trial was lost"
    assert read_deterministic_outputs(run_directory) == read_deterministic_outputs(reference_directory)
    print(f"{name}: equal to the uninterrupted run.")
    print(f"Events logged at each kill: {event_counts}, of {total_event_count}")


def main(names):
    with tempfile.TemporaryDirectory() as directory:
        for name in names:
            check_resume(name, Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:] or COMMANDS)
