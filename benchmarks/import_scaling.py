"""Measure how an import's time and memory grow with ten times the clips, and with clips ten times as long.

    PYTHONPATH=tests python benchmarks/import_scaling.py

It runs on one core, so that this process's CPU time and traced memory cover all the work.
"""

import logging
import os
import shutil
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

import gcnsearch
from gcnsearch.data.clip import Clip

from data import formats
from data.factories import create_body_poses, create_long_rows, create_pose_rows, write_csv, write_file

CLIP_COUNT = 100
FRAME_COUNT = 60
CLASS_COUNT = 4
REPEAT_COUNT = 3

SourceWriter = Callable[[Path, list[np.ndarray]], None]  # takes a directory and clips (T, M, V, C)


def create_per_clip_writer(write_clip: Callable[[Path, np.ndarray], object], suffix: str) -> SourceWriter:
    """Return a writer that puts each clip in its own file, inside a directory for its class."""

    def write_source(directory: Path, clips: list[np.ndarray]) -> None:
        for index, clip in enumerate(clips):
            write_clip(directory / f"c{index % CLASS_COUNT}/clip{index}x{suffix}", clip)

    return write_source


def write_wide_table(file: Path, clip: np.ndarray) -> None:
    write_csv(file, create_pose_rows(clip[:, 0, :, :2]))


def write_coco_results(file: Path, clip: np.ndarray) -> None:
    write_file(file, formats.format_coco_results(clip))


def write_long_table(directory: Path, clips: list[np.ndarray]) -> None:
    labelled = [Clip(str(index), clip, str(index % CLASS_COUNT), "s") for index, clip in enumerate(clips)]
    write_csv(directory / "a.csv", create_long_rows(labelled))


def write_pyskl_pickle(directory: Path, clips: list[np.ndarray]) -> None:
    annotations = [
        formats.create_pyskl_annotation(str(index), clip, index % CLASS_COUNT)
        for index, clip in enumerate(clips)
    ]
    formats.write_pickle(directory / "a.pkl", annotations)


def write_npz(directory: Path, clips: list[np.ndarray]) -> None:
    np.savez(directory / "a.npz", x=np.stack(clips) - 1, y=np.arange(len(clips)) % CLASS_COUNT)


# Each format's joint count and writer. Clips have two people, but the tables store only the first.
FORMATS: dict[str, tuple[int, SourceWriter]] = {
    "long table": (17, write_long_table),
    "wide tables": (17, create_per_clip_writer(write_wide_table, ".csv")),
    "raw NTU": (25, create_per_clip_writer(formats.write_ntu, ".skeleton")),
    "OpenPose, tracked": (18, create_per_clip_writer(formats.write_openpose, "")),
    "COCO results, tracked": (17, create_per_clip_writer(write_coco_results, ".json")),
    "pyskl": (17, write_pyskl_pickle),
    "npz": (17, write_npz),
}


def create_two_person_clip(frame_count: int, joint_count: int, index: int) -> np.ndarray:
    people = [
        create_body_poses(frame_count, joint_count, seed=2 * index + person, x_offset=person)
        for person in (0, 1)
    ]
    return np.stack(people, 1)


def time_import(source: Path, output_directory: Path, expected_clip_count: int) -> float:
    """Return the CPU seconds of one import, and delete its output."""
    start_time = time.process_time()
    clip_count = len(gcnsearch.import_dataset(source, output_directory))
    seconds = time.process_time() - start_time
    if clip_count != expected_clip_count:
        raise SystemExit(f"expected {expected_clip_count} imported clips, got {clip_count}")
    shutil.rmtree(output_directory)
    return seconds


def measure_import(format_name: str, clip_count: int, frame_count: int) -> tuple[float, float]:
    """Return the minimum CPU seconds of `REPEAT_COUNT` imports, and the peak megabytes of a further one."""
    joint_count, write_source = FORMATS[format_name]
    clips = [create_two_person_clip(frame_count, joint_count, index) for index in range(clip_count)]
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "source")
        output_directory = Path(directory, "dataset")
        source.mkdir()
        write_source(source, clips)
        seconds = min(time_import(source, output_directory, clip_count) for _ in range(REPEAT_COUNT))
        tracemalloc.start()  # tracing slows the import, so this run's time is discarded
        time_import(source, output_directory, clip_count)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return seconds, peak_bytes / 1e6


def main() -> None:
    logging.disable()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    base_size = f"{CLIP_COUNT} clips of {FRAME_COUNT} frames"
    print(f"| Format | {base_size} | 10x clips: time, memory | 10x length: time, memory |")
    for format_name in FORMATS:
        base_seconds, base_megabytes = measure_import(format_name, CLIP_COUNT, FRAME_COUNT)
        cells = [format_name, f"{base_seconds:.2f} s, {base_megabytes:.1f} MB"]
        for clip_count, frame_count in [(10 * CLIP_COUNT, FRAME_COUNT), (CLIP_COUNT, 10 * FRAME_COUNT)]:
            seconds, megabytes = measure_import(format_name, clip_count, frame_count)
            cells.append(f"{seconds / base_seconds:.1f}x, {megabytes / base_megabytes:.1f}x")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
