"""Marker trajectories in the TRC format, as OpenSim, OpenCap and Pose2Sim write them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gcnsearch.data.clip import NO_PERSON_REASON, Skipped
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats import sheets
from gcnsearch.data.reading.formats.cells import parse_timestamps
from gcnsearch.data.reading.identify import arrange_named_poses
from gcnsearch.data.reading.names import normalize_name, normalize_text
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.timeline import parse_frame_column
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.utils.errors import InputError

_FIRST_MARKER_COLUMN = 2


class Trc(FileReader):
    """TRC files of 3D markers, as from OpenCap, Pose2Sim or OpenSim."""

    suffixes = (".trc",)

    def matches(self, file: Path, head: bytes) -> bool:
        return True

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        tables = sheets.find_sheets(recording.file, _is_header)
        markers = [
            normalize_text(cell)
            for sheet in tables
            for cell in sheet.header[_FIRST_MARKER_COLUMN:]
            if cell.strip()
        ]
        if not markers:
            raise InputError("has no line that starts with Frame# and Time", "Check that it is a TRC file.")
        # The next line only numbers the axes. Writers differ in their trailing tabs, so the markers give the width.
        header = ["Frame#", "Time", *(f"{marker} {axis}" for marker in markers for axis in "XYZ")]
        sheet = replace(tables[0], header=header, start=tables[0].start + 1)
        cells = sheet.read_cells({"frame": 0, "time": 1}, range(_FIRST_MARKER_COLUMN, len(header)))
        if not len(cells.row_numbers):
            return [Skipped(recording.name, NO_PERSON_REASON)]
        skeleton, poses = arrange_named_poses(
            markers, cells.numbers.reshape(len(cells.row_numbers), 1, -1, 3), "xyz", context
        )
        time_column = cells.text["time"]
        times = np.array(parse_timestamps(time_column.values, is_integer=False), np.float64)[
            time_column.codes
        ]
        frames = parse_frame_column(cells.text["frame"], context)
        detections = Detections.from_array(
            skeleton, poses, frames, times if np.isfinite(times).all() else None
        )
        return replace(detections, time_unit=1).to_clips(recording.name, context)


def _is_header(row: list[str]) -> bool:
    return [normalize_name(cell) for cell in row[:2]] == ["frame", "time"]
