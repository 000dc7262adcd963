"""Compare fine-tuning with training from scratch, on three training clips per class and over five seeds.

python benchmarks/fine_tuning.py MODEL DATA
"""

import sys
import tempfile

import numpy as np

import gcnsearch
from gcnsearch.data.clip import Clip
from gcnsearch.data.store import Recordings, create_in_memory_dataset
from gcnsearch.search.paired_difference import PairedDifference

CLIPS_PER_CLASS = 3
SEED_COUNT = 5


def sample_few_shot_dataset(dataset, seed):
    """Return a dataset with every test clip and `CLIPS_PER_CLASS` random training clips of each class."""
    rng = np.random.default_rng(seed)
    indices = dataset.get_indices("test")
    for label in dataset.classes:
        class_indices = [
            index for index in dataset.get_indices("train") if dataset.records[index].label == label
        ]
        indices += rng.choice(class_indices, CLIPS_PER_CLASS, replace=False).tolist()
    clips = []
    for index in indices:
        record = dataset.records[index]
        clips.append(Clip(record.name, dataset.keypoints(index), record.label, record.subject, record.split))
    return create_in_memory_dataset(Recordings(dataset.name, dataset.layout, dataset.channels, clips))


def measure_accuracies(name, model_path, init, dataset):
    """Print and return the test accuracy for each seed. `init` is the initial model, or None."""
    accuracies = []
    for seed in range(SEED_COUNT):
        with tempfile.TemporaryDirectory() as directory:
            few_shot_dataset = sample_few_shot_dataset(dataset, seed)
            training = gcnsearch.retrain(
                model_path, init=init, data=few_shot_dataset, seed=seed, out=directory
            )
            accuracies.append(training.test_accuracy)
    print(f"{name}: {np.mean(accuracies):.1%} ± {np.std(accuracies, ddof=1):.1%}", np.round(accuracies, 3))
    return accuracies


def main(model_path, data_path):
    dataset = gcnsearch.open_dataset(data_path)
    fine_tuned = measure_accuracies("fine-tuned", model_path, model_path, dataset)
    from_scratch = measure_accuracies("from scratch", model_path, None, dataset)
    print(
        PairedDifference.from_independent_pairs(fine_tuned, from_scratch).describe(
            "Fine-tuning", "training from scratch"
        )
    )
    print("Every seed has the same test clips, so that interval does not cover their sampling.")


if __name__ == "__main__":
    main(*sys.argv[1:])
