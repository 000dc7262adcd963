"""A synthetic dataset whose classes differ only in walking direction, for testing the default settings."""

import numpy as np

from gcnsearch import Dataset, open_dataset

DIRECTIONS = {"east": (1, 0, 0), "west": (-1, 0, 0), "north": (0, 0, 1), "south": (0, 0, -1)}


def create_walking_dataset(clip_count=200, subject_count=8, seed=0):
    """Return random demo clips that travel 1 to 3 m in their class's direction. The unit is millimetres."""
    rng = np.random.default_rng(seed)
    demo = open_dataset()
    classes = list(DIRECTIONS)
    labels = [classes[index // subject_count % len(classes)] for index in range(clip_count)]
    clips = []
    for label, demo_index in zip(labels, rng.choice(len(demo), clip_count, replace=False), strict=True):
        poses = demo.keypoints(demo_index)[:, 0]
        progress = np.linspace(-0.5, 0.5, len(poses))[:, None, None]
        trajectory = progress * rng.uniform(1, 3) * np.array(DIRECTIONS[label])
        floor_offset = rng.uniform(-2, 2, 3) * (1, 0, 1)
        clips.append(1000 * (poses + trajectory + floor_offset))
    subjects = np.arange(clip_count) % subject_count
    return Dataset.from_arrays(clips, labels, layout=demo.layout, axes="TVC", subjects=subjects)
