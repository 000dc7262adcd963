"""Measure private memory while generated data of NTU 60's size is imported, and then trained on by two workers.

    python benchmarks/ntu_size.py SCRATCH_DIRECTORY

It needs Linux and 13 GB of temporary disk space.
"""

import pickle
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

CLIP_COUNTS = {"train": 40_091, "val": 16_487}
FRAME_COUNT = 300
CLASS_COUNT = 60
FIRST_TWO_PERSON_CLASS = 49

# A network of the size that the standard preset searches.
ARCHITECTURE = """
block: {basis: directed, graphs: [learned, spatial_graph], spatial: graph_conv, temporal: temporal_conv}
layers: [{width: 32, residual: none}, {width: 32}, {width: 64, stride: 2}, {width: 64}]
"""


def generate_clips(clip_count: int, *, pad_by_looping: bool) -> Iterator[np.ndarray]:
    """Yield clips (T, M, V, C) of 85 frames on average, padded to `FRAME_COUNT` by looping or with zeros."""
    rng = np.random.default_rng(clip_count)
    for index in range(clip_count):
        length = min(FRAME_COUNT, 30 + int(rng.gamma(2, 28)))
        clip = rng.random((length, 2, 25, 3), np.float32) - 0.5
        if index % CLASS_COUNT < FIRST_TWO_PERSON_CLASS:
            clip[:, 1] = 0
        if pad_by_looping:
            yield clip[np.arange(FRAME_COUNT) % length]
        else:
            yield np.pad(clip, [(0, FRAME_COUNT - length), (0, 0), (0, 0), (0, 0)])


def write_array(file: IO[bytes], shape: tuple[int, ...], rows: Iterator[np.ndarray]) -> None:
    """Write a float32 `.npy` file one row at a time."""
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    for row in rows:
        file.write(row.tobytes())


def format_ntu_name(index: int) -> str:
    setup = index // 4800 + 1
    subject = index // CLASS_COUNT % 40 + 1
    action = index % CLASS_COUNT + 1
    return f"S{setup:03}C001P{subject:03}R001A{action:03}.skeleton"


def write_agcn_source(directory: Path) -> Path:
    for split, clip_count in CLIP_COUNTS.items():
        names = [format_ntu_name(index) for index in range(clip_count)]
        labels = [index % CLASS_COUNT for index in range(clip_count)]
        (directory / f"{split}_label.pkl").write_bytes(pickle.dumps((names, labels)))
        rows = (clip.transpose(3, 0, 2, 1) for clip in generate_clips(clip_count, pad_by_looping=True))
        with (directory / f"{split}_data_joint.npy").open("wb") as file:
            write_array(file, (clip_count, 3, FRAME_COUNT, 25, 2), rows)
    return directory


def write_ctrgcn_source(directory: Path) -> Path:
    path = directory / "NTU60_CS.npz"
    with zipfile.ZipFile(path, "w") as archive:
        for split, clip_count in zip(("train", "test"), CLIP_COUNTS.values(), strict=True):
            rows = generate_clips(clip_count, pad_by_looping=False)
            with archive.open(f"x_{split}.npy", "w", force_zip64=True) as file:
                write_array(file, (clip_count, FRAME_COUNT, 150), rows)
            with archive.open(f"y_{split}.npy", "w") as file:
                np.save(file, np.eye(CLASS_COUNT)[np.arange(clip_count) % CLASS_COUNT])
    return path


def walk_process_tree(pid: int) -> Iterator[int]:
    yield pid
    for children_file in Path(f"/proc/{pid}/task").glob("*/children"):
        for child_pid in children_file.read_text().split():
            yield from walk_process_tree(int(child_pid))


def sample_memory(root_pid: int) -> Counter[str]:
    """Return the current memory use and the process count, summed over `root_pid` and its descendants."""
    totals = Counter[str]()
    with suppress(OSError):  # a process may exit while it is read
        for pid in walk_process_tree(root_pid):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
            megabytes = {line.split(":")[0]: int(line.split()[1]) * 1024 / 1e6 for line in lines}
            totals["private MB"] += megabytes["Anonymous"] + megabytes["Pss_Shmem"]
            totals["MB with mapped files"] += megabytes["Pss"]
            totals["processes"] += 1
    return totals


def measure_command(title: str, *arguments: object) -> None:
    """Run a command, and print its duration and the peak of each figure of `sample_memory`."""
    start_time = time.monotonic()
    peaks = Counter[str]()
    command = [sys.executable, "-m", "gcnsearch", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peaks |= sample_memory(process.pid)  # the union of counters keeps each maximum
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{title} failed with exit code {process.returncode}")
    figures = ", ".join(f"{value:.0f} {unit}" for unit, value in peaks.items())
    print(f"  {title}: {time.monotonic() - start_time:.0f} s, {figures}")


def measure_format(name: str, write_source: Callable[[Path], Path], directory: Path) -> None:
    source_directory = directory / "source"
    source_directory.mkdir()
    source = write_source(source_directory)
    print(f"{name}: {sum(file.stat().st_size for file in source_directory.iterdir()) / 1e9:.1f} GB")

    dataset = directory / "dataset"
    measure_command("import", "import", source, "--out", dataset)
    print(f"  stored: {(dataset / 'keypoints.f32').stat().st_size / 1e9:.1f} GB")
    measure_command("inspect", "inspect", dataset)

    architecture_file = directory / "network.yaml"
    architecture_file.write_text(ARCHITECTURE)
    options = ["--data", dataset, "--workers", 2, "--set", "epochs=0.2", "--out", directory / "run"]
    measure_command("250 training steps, then the test part", "retrain", architecture_file, *options)


def main(scratch_directory: str) -> None:
    for name, write_source in (("npy and pkl", write_agcn_source), ("npz", write_ctrgcn_source)):
        with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
            measure_format(name, write_source, Path(directory))


if __name__ == "__main__":
    main(sys.argv[1])
