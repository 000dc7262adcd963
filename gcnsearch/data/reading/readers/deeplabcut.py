"""DeepLabCut (Mathis et al., Nature Neuroscience 2018)."""

import re
from pathlib import Path

import numpy as np

from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats import sheets
from gcnsearch.data.reading.formats.sheets import Sheet
from gcnsearch.data.reading.identify import arrange_named_poses
from gcnsearch.data.reading.names import normalize_name, normalize_text
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.timeline import parse_frame_column
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.utils.errors import InputError

_CHANNELS = ("x", "y", "z", "likelihood")
_SCENE_INDIVIDUAL = "single"  # a multi-animal project lists static scene points under this individual
_FORMAT_HINT = "Check that DeepLabCut wrote it."


class DeepLabCut(FileReader):
    """DeepLabCut's CSV output in 2D or 3D, for one animal or several."""

    suffixes = (".csv", ".xlsx")

    def matches(self, file: Path, head: bytes) -> bool:
        try:
            is_candidate = file.suffix.lower() == ".xlsx" or re.search(rb"(?i)bodyparts", head)
            return bool(
                is_candidate and _find_header_row(file, "bodyparts") and _find_header_row(file, "coords")
            )
        except (InputError, OSError):
            return False

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        individuals = _find_header_row(recording.file, "individuals")
        bodyparts = _find_header_row(recording.file, "bodyparts")
        sheet = _find_header_row(recording.file, "coords")
        if not (bodyparts and sheet and len(bodyparts.header) == len(sheet.header)):
            raise InputError("has no `bodyparts` and `coords` rows of equal length", _FORMAT_HINT)
        individual_row = individuals.header if individuals else [""] * len(sheet.header)
        columns = _index_columns(individual_row, bodyparts.header, sheet.header)
        people = list(dict.fromkeys(individual for individual, _, _ in columns))
        joints = list(dict.fromkeys(joint for _, joint, _ in columns))
        cells = sheet.read_cells({"frame": min(columns.values()) - 1}, list(columns.values()))
        poses = np.full(
            (len(cells.row_numbers), len(people), len(joints), len(_CHANNELS)), np.nan, np.float32
        )
        for (individual, joint, channel), values in zip(columns, cells.numbers.T, strict=True):
            poses[:, people.index(individual), joints.index(joint), _CHANNELS.index(channel)] = values
        frames = parse_frame_column(cells.text["frame"], context)
        skeleton, poses = arrange_named_poses(joints, poses, "xyzs", context)
        return Detections.from_array(skeleton, poses, frames, people=people).to_clips(recording.name, context)


def _find_header_row(file: Path, first_cell: str) -> Sheet | None:
    tables = sheets.find_sheets(file, lambda row: len(row) > 2 and normalize_name(row[0]) == first_cell)
    return tables[0] if tables else None


def _index_columns(
    individuals: list[str], bodyparts: list[str], channels: list[str]
) -> dict[tuple[str, str, str], int]:
    """Return the column index of each (individual, joint, channel), from the three header rows."""
    columns = {}
    for index, (individual, bodypart, channel) in enumerate(
        zip(individuals, bodyparts, channels, strict=False)
    ):
        if normalize_name(channel) in _CHANNELS and individual != _SCENE_INDIVIDUAL:
            columns[normalize_text(individual), " ".join(bodypart.split()), normalize_name(channel)] = index
    if not columns:
        raise InputError("has no x and y columns", _FORMAT_HINT)
    for individual, joint, _ in columns:
        if (individual, joint, "x") not in columns or (individual, joint, "y") not in columns:
            raise InputError(f"has no x and y columns for the bodypart '{joint}'", _FORMAT_HINT)
    return columns
