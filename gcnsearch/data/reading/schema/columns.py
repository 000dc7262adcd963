"""Interpretation of the header of a keypoint table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from gcnsearch.data.clip import Channels, Coordinates
from gcnsearch.data.reading import names
from gcnsearch.data.reading.names import find_columns, normalize_column_name
from gcnsearch.utils.errors import InputError

_ROLE_COLUMNS = {
    "clip": names.CLIP_COLUMNS,
    "take": "take trial repetition rep",
    "frame": names.FRAME_COLUMNS,
    "time": names.TIME_COLUMNS,
    "image": "image imagename imageid imagepath img framename",
    "file": names.FILE_COLUMNS,  # names either an image or a clip
    "person": "person personid personindex personidx trackid track bodyid body handedness hand handid handindex "
    "handlabel handside handtype",
    "label": names.LABEL_COLUMNS,
    "subject": names.SUBJECT_COLUMNS,
    "split": names.SPLIT_COLUMNS,
}
_JOINT_COLUMNS = (
    "joint jointid jointindex jointidx jointname landmark landmarkid landmarkindex landmarkidx landmarkname "
    "keypoint keypointid keypointindex keypointname bodypart marker point node id"
)
_PART_COLUMNS = "type part landmarktype"  # of MediaPipe Holistic: the body, a hand or the face
_SCORE_COLUMNS = "score confidence conf visibility vis likelihood probability prob v presence"
_CHANNEL_COLUMNS = {"x": "x", "y": "y", "z": "z", "s": f"{_SCORE_COLUMNS} c s"}
_X_COLUMN_PATTERNS = [
    re.compile(pattern) for pattern in (r"(.*)x(\d*)", r"()x(.*)")
]  # nose_x, x0 and lh_x0; x_nose
_BOUNDING_BOX = re.compile(r"b?box|boundingbox")

Point = tuple[str, str]  # the prefix and suffix around the axis in a point's column names
_BARE_POINT: Point = ("", "")  # columns named just x and y


@dataclass(frozen=True)
class TableSchema:
    """The meaning of a table's columns.

    A long table has one row per joint, and a `joint` role. A wide table has one row per pose.
    """

    roles: dict[str, int]  # the column index of each role, such as `frame`
    joints: list[str]  # empty for a long table
    channels: Channels
    value_columns: list[int]  # column indices, ordered by joint and then by channel
    coordinates: Coordinates | None = None  # None unless the column names state it

    @classmethod
    def from_header(cls, header: Sequence[str], requested: Coordinates | None = None) -> "TableSchema":
        """Interpret a row that satisfies `is_header`.

        If it has both image and world coordinates, `requested` selects between them; the default is image.
        """
        roles = find_columns(header, _ROLE_COLUMNS | {"joint": _JOINT_COLUMNS, "part": _PART_COLUMNS})
        header, coordinates = _select_coordinates(header, roles, requested)
        points, is_long = _find_points(header)
        columns = _find_value_columns(header, points, is_long)
        channels = [
            channel for channel in _CHANNEL_COLUMNS if all((point, channel) in columns for point in points)
        ]
        return cls(
            roles={role: index for role, index in roles.items() if is_long or role in _ROLE_COLUMNS},
            joints=[] if is_long else ["".join(point) for point in points],
            channels=cast(Channels, "".join(channels)),
            value_columns=[columns[point, channel] for point in points for channel in channels],
            coordinates=coordinates,
        )


def is_header(row: Sequence[str]) -> bool:
    """Return whether `row` is the header of a long or wide keypoint table."""
    points, is_long = _find_points(row)
    return is_long or len(points) > 1


def _select_coordinates(
    header: Sequence[str], roles: dict[str, int], requested: Coordinates | None
) -> tuple[Sequence[str], Coordinates | None]:
    """Return `header` with the columns of the unused coordinate system blanked, and the selected system."""
    world_header = [re.sub("(?i)world", "", cell) if "world" in cell.lower() else "" for cell in header]
    image_header = ["" if world_cell else cell for cell, world_cell in zip(header, world_header, strict=True)]
    for index in roles.values():
        world_header[index] = header[index]
    if not is_header(world_header):
        return header, None
    if requested == "world" or not is_header(image_header):
        return world_header, "world"
    return image_header, requested or "image"


def _find_points(header: Sequence[str]) -> tuple[list[Point], bool]:
    """Return the points that have an x and a y column, and whether the table is long."""
    column_names = dict.fromkeys(map(normalize_column_name, header))
    points: list[Point] = []
    for pattern in _X_COLUMN_PATTERNS:
        candidates = [(match[1], match[2]) for match in map(pattern.fullmatch, column_names) if match]
        matched_points = [
            (prefix, suffix)
            for prefix, suffix in candidates
            if f"{prefix}y{suffix}" in column_names and not _BOUNDING_BOX.match(prefix + suffix)
        ]
        if len(matched_points) > len(points):
            points = matched_points
    if not column_names.keys().isdisjoint(_JOINT_COLUMNS.split()):
        if _BARE_POINT in points:
            return [_BARE_POINT], True
        if len(points) == 1:
            return points, True
    return [point for point in points if point != _BARE_POINT], False


def _find_value_columns(
    header: Sequence[str], points: list[Point], is_long: bool
) -> dict[tuple[Point, str], int]:
    """Return the column index of each (point, channel)."""
    aliases = {
        (point, channel): " ".join(name.join(point) for name in channel_names.split())
        for point in points
        for channel, channel_names in _CHANNEL_COLUMNS.items()
    }
    if is_long:
        score_aliases = [name.join(points[0]) for name in _SCORE_COLUMNS.split()]
        aliases[points[0], "s"] = " ".join([*score_aliases, _SCORE_COLUMNS])
    columns = find_columns(header, aliases)
    points_without_z = [point for point in points if (point, "z") not in columns]
    if 0 < len(points_without_z) < len(points):
        x_name = header[columns[points_without_z[0], "x"]]
        raise InputError(f"'{x_name}' has no z column, but other joints do", "Add the column.")
    return columns
