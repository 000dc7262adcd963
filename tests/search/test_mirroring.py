import numpy as np
import pytest

import gcnsearch
from gcnsearch.storage.run_directory import RunDirectory

from support import write_space

LAYOUT = gcnsearch.load_layout("coco-17")
LEFT_WRIST, RIGHT_WRIST, LEFT_KNEE = 9, 10, 13


def create_lifting_clip(joints, rng):
    """Return poses (T, V, 2) of a symmetric body that lifts one of `joints`."""
    pose = np.stack([np.zeros(17), (np.arange(17) + 1) // 2], 1)
    for left, right in LAYOUT.pairs:
        pose[left, 0], pose[right, 0] = -1, 1
    poses = pose + 5 + rng.normal(0, 0.05, (10, 17, 2))
    poses[:, rng.choice(joints), 1] += np.linspace(0, 3, 10)
    return poses


def create_lifting_dataset(classes, roll=0.0):
    rng = np.random.default_rng(0)
    labels = np.arange(48) % len(classes)
    rotation = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]])
    poses = [create_lifting_clip(classes[label], rng) @ rotation for label in labels]
    return gcnsearch.Dataset.from_arrays(poses, labels, layout=LAYOUT, axes="TVC")


@pytest.mark.slow
@pytest.mark.parametrize("roll", [0, 0.2])
def test_mirroring_recipe_warns_about_mirrored_classes(tmp_path, caplog, roll):
    data = create_lifting_dataset([[LEFT_KNEE], [LEFT_WRIST], [RIGHT_WRIST]], roll)
    gcnsearch.retrain(write_space(tmp_path), data=data, overrides={"mirror": True})
    assert "'1' and '2' look like mirror images" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "expected_values"),
    [
        ([[LEFT_WRIST], [RIGHT_WRIST], [LEFT_KNEE]], {None}),
        ([[LEFT_WRIST, RIGHT_WRIST], [LEFT_KNEE], [0]], {0, 1}),
    ],
)
def test_search_tries_mirroring_unless_it_merges_classes(tmp_path, classes, expected_values):
    data = create_lifting_dataset(classes)
    choice = {"mirror": {"one_of": [False, True], "name": "mirror"}}
    space = write_space(tmp_path, "{any_of: [learned, fixed]}")
    search = gcnsearch.run(
        space, "random", data=data, overrides=choice, evaluator="trained", trials=8, executor="inline"
    )
    assert {
        trial["point"].get("mirror") for trial in RunDirectory(search.run).read_events("trial")
    } == expected_values
    assert None not in expected_values or not search.architecture.recipe.mirror
