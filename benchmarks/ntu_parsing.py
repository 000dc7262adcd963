"""Time the import of raw NTU RGB+D files, alternating with other parsers.

    python benchmarks/ntu_parsing.py SKELETON_DIRECTORY PARSERS.py [FILE_COUNT]

The directory's clips are copied until there are FILE_COUNT of them. PARSERS.py defines `PARSERS`, which maps
a name to a function that takes a file's path and returns one array (T, 25, 3) for each person.
"""

import logging
import os
import runpy
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import gcnsearch

ROUND_COUNT = 5

Parser = Callable[[Path], Iterable[np.ndarray]]


def copy_samples(samples: list[Path], directory: Path, file_count: int) -> list[Path]:
    """Fill `directory` with `file_count` files by cycling through `samples`, and return them in order."""
    directory.mkdir()
    files = []
    for index in range(file_count):
        sample = samples[index % len(samples)]
        files.append(shutil.copyfile(sample, directory / f"{index:06}_{sample.name}"))
    return files


def check_equal_coordinates(source: Path, files: list[Path], parsers: dict[str, Parser]) -> None:
    """Exit unless every parser reads the same float32 coordinates as gcnsearch from the first `files` of `source`."""
    dataset = gcnsearch.open_dataset(source)
    for name, parse_file in parsers.items():
        for index, file in enumerate(files):
            expected = {np.float32(person).tobytes() for person in parse_file(file) if person.any()}
            actual = {person.tobytes() for person in dataset.keypoints(index).swapaxes(0, 1)}
            if actual != expected:
                sys.exit(f"{name} and gcnsearch read different coordinates from {file.name}")


def time_import(source: Path, output_directory: Path) -> float:
    start_time = time.perf_counter()
    gcnsearch.import_dataset(source, output_directory)
    seconds = time.perf_counter() - start_time
    shutil.rmtree(output_directory)
    return seconds


def time_parser(parse_file: Parser, files: list[Path]) -> float:
    start_time = time.perf_counter()
    for file in files:
        parse_file(file)
    return time.perf_counter() - start_time


def main(sample_directory: str, parsers_file: str, file_count: str = "1800") -> None:
    logging.disable()
    parsers = runpy.run_path(parsers_file)["PARSERS"]
    samples = sorted(Path(sample_directory).glob("*.skeleton"))
    ratios: dict[str, list[float]] = {name: [] for name in parsers}
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "source")
        files = copy_samples(samples, source, int(file_count))
        check_equal_coordinates(source, files[: len(samples)], parsers)
        for _ in range(ROUND_COUNT):
            import_seconds = time_import(source, Path(directory, "dataset"))
            line = f"load {os.getloadavg()[0]:.1f}: import {import_seconds:.2f} s"
            for name, parse_file in parsers.items():
                seconds = time_parser(parse_file, files)
                ratios[name].append(seconds / import_seconds)
                line += f", {name} {seconds:.2f} s"
            print(line)
    for name, values in ratios.items():
        median = statistics.median(values)
        print(f"{name}: {median:.1f}x ({min(values):.1f} to {max(values):.1f}), equal coordinates")


if __name__ == "__main__":
    main(*sys.argv[1:])
