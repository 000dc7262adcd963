"""Compare the validation accuracy of mixed precision on the fast paths with that of plain float32, over five seeds.

python benchmarks/precision.py ARCH DATA EPOCHS
"""

import sys
import tempfile

import numpy as np

import gcnsearch
from gcnsearch.data.splits import TrainingClips
from gcnsearch.evaluation.sampling_error import ValidationSets
from gcnsearch.nn import plain_paths
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.paired_difference import PairedDifference
from gcnsearch.space.settings import SearchSettings
from gcnsearch.storage.run_directory import RunDirectory

SEED_COUNT = 5


def train_seeds(architecture, data_path, epochs, precision):
    """Print the accuracies, and return the result of each seed."""
    with tempfile.TemporaryDirectory() as directory:
        comparison = gcnsearch.compare(
            architecture,
            data=data_path,
            seeds=SEED_COUNT,
            overrides={"epochs": epochs, "precision": precision},
            executor="inline",  # `plain_paths` affects only this process
            out=directory,
        )
        results = list(EventLog(RunDirectory(comparison.run)).read_trainings().values())
    print(precision, np.round([result.accuracy for result in results], 3), flush=True)
    return results


def create_validation_sets(data_path):
    """Return the folds on which `compare` scores the seeds."""
    clips = TrainingClips.from_dataset(gcnsearch.open_dataset(data_path))
    worker_context = WorkerContext(clips, SearchSettings().validation_share, 0, "cpu")
    return ValidationSets.from_clips(
        [worker_context.get_folds(seed).validation for seed in range(SEED_COUNT)]
    )


def main(architecture, data_path, epochs):
    mixed_results = train_seeds(architecture, data_path, float(epochs), "mixed")
    with plain_paths():
        float32_results = train_seeds(architecture, data_path, float(epochs), "float32")
    validation_sets = create_validation_sets(data_path)
    difference = PairedDifference.from_outcomes(mixed_results, float32_results, validation_sets)
    print(difference.describe("the defaults", "plain float32"))


if __name__ == "__main__":
    main(*sys.argv[1:])
