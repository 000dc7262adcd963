import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gcnsearch import InputError, import_dataset, open_dataset
from gcnsearch.data.clip import Clip
from gcnsearch.data.store import Recordings, write_dataset

from data.factories import assert_clips_equal, create_body_poses, create_clips, create_long_rows, write_csv
from support import create_chain_layout, create_dataset

CLIPS = create_clips()


@pytest.fixture
def stored_dataset(layout):
    return import_dataset(write_csv("table.csv", create_long_rows(CLIPS)), "stored", layout=layout)


def test_batch_pads_frames_and_people_with_nan(layout):
    pair = np.stack([create_body_poses(3), create_body_poses(3, seed=1)], 1)
    single = create_body_poses(1)[:, None]
    batch, lengths = create_dataset([Clip("a", pair), Clip("b", single)], layout).load_batch([1, 0])
    assert lengths.tolist() == [1, 3]
    assert_clips_equal(batch[1], pair.transpose(3, 0, 2, 1))
    assert_clips_equal(batch[0, :, 0, :, 0], single[0, 0].T)
    assert np.isnan(batch[0]).sum() == batch[0].size - single.size


def test_fingerprint_depends_only_on_keypoints_and_labels(layout):
    def compute_fingerprint(**changes):
        return create_dataset([*CLIPS[:0:-1], replace(CLIPS[0], **changes)], layout).fingerprint

    values = CLIPS[0].keypoints
    original_fingerprint = create_dataset(CLIPS, layout).fingerprint
    assert compute_fingerprint(name="other", subject="other", split="test") == original_fingerprint
    assert (
        compute_fingerprint(keypoints=np.pad(values, [(0, 9), (0, 1), (0, 0), (0, 0)]).astype(float))
        == original_fingerprint
    )
    assert compute_fingerprint(label="Walk") != original_fingerprint
    assert compute_fingerprint(keypoints=np.nextafter(values, np.float32(9))) != original_fingerprint
    assert compute_fingerprint(keypoints=values[::-1]) != original_fingerprint


def test_duplicate_detection_ignores_person_order(layout):
    pair = np.stack([create_body_poses(), create_body_poses(seed=1)], 1)
    clips = [
        Clip("a", pair, split="train"),
        Clip("b", pair[:, ::-1], split="test"),
        Clip("c", pair + 1, split="test"),
    ]
    assert create_dataset(clips, layout).leaked_test_indices == {1}


def test_empty_clip_is_skipped(layout):
    dataset = create_dataset([*CLIPS, Clip("empty", np.zeros((3, 1, 4, 3)))], layout)
    assert (len(dataset), dataset.skipped) == (6, [("empty", "nobody is seen in it")])


def test_import_does_not_overwrite_dataset(stored_dataset, layout):
    with pytest.raises(InputError, match="never overwritten"):
        import_dataset(write_csv("other.csv", create_long_rows(CLIPS[:2])), "stored", layout=layout)
    assert open_dataset("stored").records == stored_dataset.records


@pytest.mark.parametrize("name", ["dataset.json", "keypoints.f32"])
def test_truncated_dataset_is_rejected(name, stored_dataset):
    file = Path("stored", name)
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(InputError, match=f"(?s){name}.*(cut off|truncated)"):
        open_dataset("stored")


def test_index_has_stored_keys_and_row_format(stored_dataset):
    index = json.loads(Path("stored/dataset.json").read_text())
    assert " ".join(index) == (
        "version name layout channels classes skipped own_split notes read_settings columns clips groups"
    )
    assert (
        " ".join(index["read_settings"]) == "reader channels axes people each_person frame_labels coordinates"
    )
    assert index["columns"] == ["name", "label", "subject", "split", "frames", "people", "digest"]
    record = stored_dataset.records[0]
    assert index["clips"][0] == ["clip0", "walk", "s0", record.split, 5, 1, record.digest]


def test_corrupt_index_error_names_key_path(stored_dataset):
    path = Path("stored/dataset.json")
    index = json.loads(path.read_text())
    index["clips"][2][4] = 0
    path.write_text(json.dumps(index))
    with pytest.raises(InputError, match=r"corrupt at clips\[2\]\[4\]"):
        open_dataset("stored")


def test_newer_format_version_is_rejected(stored_dataset):
    index = Path("stored/dataset.json")
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="newer gcnsearch"):
        open_dataset("stored")


@pytest.mark.slow
def test_demo_is_synthetic_and_deterministic(command):
    dataset = open_dataset()
    assert (len(dataset), len(dataset.classes), len(dataset.leaked_test_indices)) == (960, 8, 0)
    assert len({record.frames for record in dataset.records}) > 20
    statistics = command("inspect", "demo", "--json").json
    assert (statistics["name"], statistics["synthetic"], statistics["subjects"]) == (
        "synthetic demo",
        True,
        12,
    )
    assert statistics["fingerprint"] == dataset.fingerprint


def test_invalid_clip_field_raises_input_error(tmp_path):
    clips = [Clip(7, create_body_poses(4, 5)[:, None], "wave", split="train")]
    with pytest.raises(InputError, match=r"invalid value \(clips\.0\.0: Input should be a valid string"):
        write_dataset(Recordings("source", create_chain_layout(5), "xyz", clips), tmp_path)
