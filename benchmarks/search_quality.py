"""Time gcnsearch's search and the released GCN-NAS procedure on real data, and retrain both winners with three seeds.

python benchmarks/search_quality.py DATA
"""

import sys
import tempfile
from pathlib import Path

import gcnsearch
from gcnsearch.benchmark.loops import benchmark_searches
from gcnsearch.runtime.device import Runtime
from gcnsearch.search.event_log import load_recorded_space
from gcnsearch.storage.run_directory import RunDirectory


def write_baseline_winner(file, space, module_weights):
    """Write the architecture that the released procedure found. `module_weights` has one row per decision."""
    point = {
        decision.name: weights.tolist()
        for decision, weights in zip(space.decisions, module_weights, strict=True)
    }
    file.write_text(space.resolve_pruned(point).to_yaml())


def main(data_path):
    dataset = gcnsearch.open_dataset(data_path)
    runtime = Runtime.choose(precision="float32")
    with tempfile.TemporaryDirectory() as directory:
        row, search, baseline_weights = benchmark_searches(dataset, Path(directory, "ours"), runtime)
        times = f"{row['ours_s']:.0f} s against {row['baseline_s']:.0f} s"
        print(f"{times}: {row['ratio']:.1f}x ({row['scale']})", flush=True)

        baseline_file = Path(directory, "released.yaml")
        write_baseline_winner(baseline_file, load_recorded_space(RunDirectory(search.run)), baseline_weights)
        comparison = gcnsearch.compare(
            search.run, baseline_file, data=dataset, test=True, workers=2, out=Path(directory, "table")
        )
        print((comparison.run / "table.md").read_text())


if __name__ == "__main__":
    main(sys.argv[1])
