"""The restricted unpickler, archives, input limits, and the side effects of an import."""

import io
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gcnsearch import InputError, import_dataset, open_dataset
from gcnsearch.data.reading.formats.pickles import load_restricted_pickle

from data import formats
from data.factories import create_body_poses, create_pose_rows, read_clips, write_csv, write_file


class MkdirPayload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def write_pyskl_payload(payload):
    return formats.write_pickle("a.pkl", [{"keypoint": payload}])


def write_labels_payload(payload):
    return formats.write_agcn("d", "train", ["a"], [create_body_poses(3, 25)[:, None]], [payload])


def write_array_payload(payload):
    np.savez("a.npz", x=create_body_poses(9, 17, 2), y=np.array([payload], object))
    return "a.npz"


@pytest.mark.parametrize("write_source", [write_pyskl_payload, write_labels_payload, write_array_payload])
def test_pickle_with_function_reference_is_rejected_without_execution(write_source, command):
    result = command("import", write_source(MkdirPayload()), "--out", "out")
    assert result.code == 2
    assert not Path("ran").exists()
    assert not Path("out").exists()
    assert "mkdir', so it was rejected" in result.err


@pytest.mark.parametrize("protocol", range(6))
def test_restricted_unpickler_round_trips_plain_data_and_arrays(protocol):
    values = create_body_poses(4, 3, 2)
    arrays = [
        values,
        values.T,
        values.swapaxes(0, 1),
        values.astype(">f2"),
        np.array(["é", "ab"]),
        np.zeros((0, 2)),
    ]
    plain_data = {
        "text": "é",
        "numbers": (1, 2.5, None, [True]),
        "scalars": [np.int64(7), np.float32(0.5), np.str_("a")],
    }
    loaded = load_restricted_pickle(io.BytesIO(pickle.dumps([plain_data, *arrays], protocol)))
    assert loaded[0] == plain_data
    for array, expected in zip(loaded[1:], arrays, strict=True):
        np.testing.assert_array_equal(array, expected)


def create_npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def create_tar_header(size):
    member = tarfile.TarInfo("a.csv")
    member.size = size
    return member.tobuf()


def create_zip(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


OVER_LIMIT_INPUTS = {
    "deep.json": ('[{"x": 1, "landmarks": ' + "[" * 100_000, "recursion limit"),
    "deep.pkl": (b"\x80\x02})" + b"\x85" * 1_000_000 + b"Ns.", "nested too deeply"),
    "numbered.pkl": (b"\x80\x02]r\xff\xff\xff\x7f.", "out of range"),
    "huge.npy": (create_npy_header((10**9, 3, 300, 25, 2)), "too small for an array"),
    "crowd.json": (
        [{"image_id": 0, "keypoints": [n + 1] * 51} for n in range(65)],
        "65 people, over the limit of 64",
    ),
    "sparse.json": ([{"image_id": n, "keypoints": [1] * 51} for n in (0, 1, 2, 10**9)], "jump from 2 to"),
    "packed.tar": (create_tar_header(10**12), "extracts to over"),
    "outside.zip": (create_zip("../a.csv", "frame"), "points outside"),
    "a/" * 20 + "deep.csv": ("frame", "nested more than 16 levels deep"),
}


@pytest.mark.parametrize("name", OVER_LIMIT_INPUTS)
def test_input_over_limit_is_rejected(name):
    content, message = OVER_LIMIT_INPUTS[name]
    with pytest.raises(InputError, match=message):
        read_clips(write_file(name, content).parts[0])


def test_file_over_size_limit_is_rejected():
    with write_file("big.skeleton", "1").open("r+b") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(InputError, match="over the limit of 1,000,000,000"):
        read_clips("big.skeleton")


def write_class_directories():
    for number, label in enumerate(["run", "walk"] * 3):
        write_csv(f"data/{label}/{number}.csv", create_pose_rows(create_body_poses(4, 17, 2, number)))
    return Path("data")


@pytest.mark.parametrize("archive_format", ["zip", "xztar"])
def test_archive_gives_same_records_as_directory(archive_format):
    write_file(write_class_directories() / "run/empty.csv", "")
    archive = Path(shutil.make_archive("packed", archive_format, ".", "data")).name
    dataset = open_dataset(archive)
    assert dataset.records == open_dataset("data").records
    assert dataset.skipped == [(f"{archive}/run/empty.csv", "is empty")]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such a name")
def test_non_utf8_directory_name_is_valid_label(command):
    (write_class_directories() / "run").rename(os.fsdecode(b"data/caf\xe9"))
    assert command("import", "data", "--out", "out").code == 0
    assert "caf\\udce9" in command("inspect", "out", "--picture", "clips.png").out


def test_symlink_cycle_is_read_once():
    (write_class_directories() / "run/again").symlink_to("..")
    assert len(open_dataset("data")) == 6


def test_import_does_not_modify_source():
    def get_file_stats():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in Path("data").glob("**/*")}

    source = write_class_directories()
    before = get_file_stats()
    import_dataset(source, "out")
    assert get_file_stats() == before


def test_parallel_import_equals_serial_import(monkeypatch):
    write_file(write_class_directories() / "run/cut.csv", "frame,x0,y0,x1,y1\n0,1,2")
    serial = import_dataset("data", "serial")
    monkeypatch.setattr("gcnsearch.data.reading.filewise._JOB_BYTES", 1)
    assert import_dataset("data", "parallel").summary() == serial.summary()
    assert serial.notes


SLOW_IMPORT_SCRIPT = """
import time, gcnsearch
from gcnsearch.data.reading.readers.table import Table
from gcnsearch.data.reading import filewise

def parse_slowly(self, recording, context, parse=Table.parse):
    if recording.name == "walk/9":
        print(flush=True)
        time.sleep(60)
    return parse(self, recording, context)

filewise._JOB_BYTES = 1
filewise._SKELETON_SAMPLE_SIZE = 1
Table.parse = parse_slowly
gcnsearch.import_dataset("data", "out")
"""


@pytest.mark.slow
def test_killed_import_leaves_no_dataset_or_worker():
    write_csv(write_class_directories() / "walk/9.csv", create_pose_rows(create_body_poses(4, 17, 2)))
    with subprocess.Popen([sys.executable, "-c", SLOW_IMPORT_SCRIPT], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        time.sleep(0.2)
        process.kill()
        process.communicate(timeout=10)  # a surviving worker would keep the pipe open
    assert not Path("out").exists()
    assert len(import_dataset("data", "out")) == 7
    assert sorted(path.name for path in Path().iterdir()) == ["data", "out"]


@pytest.mark.slow
def test_table_import_loads_no_heavy_library():
    script = "import sys, gcnsearch; gcnsearch.open_dataset('data'); print(*sys.modules)"
    write_class_directories()
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    module_names = result.stdout.split()
    assert {"torch", "pandas", "matplotlib", "openpyxl"}.isdisjoint(module_names)
    assert "gcnsearch.data.reading.readers.ntu" in module_names
