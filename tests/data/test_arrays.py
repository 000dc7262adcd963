import numpy as np
import pytest
import torch

from gcnsearch import Dataset, InputError, import_dataset, load_layout, open_dataset
from gcnsearch.data.clip import Clip
from gcnsearch.utils.option_names import CLI_VARIABLE

from data.factories import assert_clips_equal, create_body_poses, read_clips, read_single_clip
from support import create_dataset

POSES = np.stack([create_body_poses(9, 17, seed=seed) - 0.2 for seed in range(6)])  # (N, T, V, C)
LABELS = np.arange(6) % 2
COCO = load_layout("coco-17")
EXPECTED_FINGERPRINT = create_dataset(
    [Clip("", poses[:, None], str(label)) for poses, label in zip(POSES, LABELS, strict=True)], COCO
).fingerprint

ARRAY_VARIANTS = {
    "NTVC": POSES,
    "NCTV": POSES.transpose(0, 3, 1, 2),
    "NCTVM": np.stack([POSES, 0 * POSES], -1).transpose(0, 3, 1, 2, 4),
    "NMTVC": POSES[:, None],
    "NTF": POSES.reshape(6, 9, -1),
    "Fortran order": np.asfortranarray(POSES),
    "big-endian doubles": POSES.astype(">f8"),
}


@pytest.mark.slow
@pytest.mark.parametrize("keypoints", ARRAY_VARIANTS.values(), ids=ARRAY_VARIANTS)
def test_common_axis_orders_are_inferred_from_shape(keypoints):
    np.savez("a.npz", x=keypoints, y=LABELS)
    assert import_dataset("a.npz", "out", layout=COCO).fingerprint == EXPECTED_FINGERPRINT
    assert Dataset.from_arrays(keypoints, LABELS, layout=COCO).fingerprint == EXPECTED_FINGERPRINT


def test_from_arrays_accepts_ragged_clips_and_writes_no_file(tmp_path):
    ragged = [torch.from_numpy(poses[: 3 + index]) for index, poses in enumerate(POSES)]
    splits = ["train"] * 4 + ["test"] * 2
    dataset = Dataset.from_arrays(ragged, list("ababab"), layout="coco-17", subjects=range(6), splits=splits)
    assert dataset.records[4][1:6] == ("a", "4", "test", 7, 1)
    assert_clips_equal(dataset.keypoints(4)[:, 0], POSES[4, :7])
    truncated = Dataset.from_arrays(POSES, list("ababab"), lengths=range(3, 9))
    assert truncated.fingerprint == dataset.fingerprint
    assert not list(tmp_path.iterdir())


def test_npz_reader_handles_splits_one_hot_labels_and_ragged_clips():
    ragged = np.array([POSES[4, :5], POSES[5]], object)
    np.savez("a.npz", X_train=POSES[:4], y_train=np.eye(2)[LABELS[:4]], X_val=ragged, y_val=[0.0, 1.0])
    records = open_dataset("a.npz").records[3:]
    assert [(record.label, record.split, record.frames) for record in records] == [
        ("1", "train", 9),
        ("0", "test", 5),
        ("1", "test", 9),
    ]


def test_array_reader_combines_keypoint_and_label_files(tmp_path):
    np.save("X.npy", POSES)
    np.save("labels.npy", LABELS.astype(str).astype(object))
    assert open_dataset(tmp_path).fingerprint == EXPECTED_FINGERPRINT


def test_array_reader_takes_labels_from_class_directories(tmp_path):
    for index, poses in enumerate(POSES):
        (tmp_path / str(index % 2)).mkdir(exist_ok=True)
        np.save(f"{index % 2}/{index}.npy", poses)
    assert open_dataset(tmp_path).fingerprint == EXPECTED_FINGERPRINT


@pytest.mark.parametrize(
    ("values", "choices", "options"),
    [
        (create_body_poses(9, 17), "--channels xyz, or --channels xys", {"channels": "xys"}),
        (create_body_poses(9, 25), "--layout ntu-25 or --layout body-25", {"layout": "ntu-25"}),
        (POSES[:2], "--axes NTVC or --axes MTVC", {"axes": "mtvc"}),
        (create_body_poses(9, 33, 4).reshape(9, -1), "44 × 3 or 33 × 4", {"layout": "mediapipe-33"}),
    ],
)
def test_ambiguous_shape_error_lists_options(values, choices, options, monkeypatch):
    monkeypatch.setenv(CLI_VARIABLE, "1")
    np.save("a.npy", values)
    with pytest.raises(InputError, match=choices):
        read_clips("a.npy")
    assert_clips_equal(read_single_clip("a.npy", **options).keypoints.swapaxes(0, 1).ravel(), values.ravel())


def test_ambiguous_axes_error_names_python_argument():
    with pytest.raises(InputError, match="axes='NTVC' or axes='MTVC'"):
        Dataset.from_arrays(POSES[:2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, 1]}, "2 labels for 6 clips"),
        ({"labels": np.ones((6, 3))}, "more than one label"),
        ({"layout": "ntu-25"}, "has 17 joints, but the layout ntu-25 has 25"),
        ({"axes": "NCTVM"}, "cannot have the axes"),
        ({"axes": "NTVX"}, "not a valid axis order"),
        ({"lengths": [10] * 6}, r"frame count \(9\), got 10"),
        ({"splits": ["later"] * 6}, "'later' is not a split"),
        ({"channels": "xyzs"}, "has the channels xyz, not xyzs"),
    ],
)
def test_from_arrays_rejects_inconsistent_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(POSES, **arguments)
