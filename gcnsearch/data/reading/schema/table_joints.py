"""Mapping of a table's values to the joints of a layout."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Skeleton
from gcnsearch.data.layout import Layout
from gcnsearch.data.reading import holistic
from gcnsearch.data.reading.formats.cells import TextColumn
from gcnsearch.data.reading.holistic import HAND_JOINTS, OMITTED, Part
from gcnsearch.data.reading.identify import find_populated_channels, map_joints_to_layout
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.data.reading.schema.columns import TableSchema
from gcnsearch.utils.errors import InputError

Indices = NDArray[np.int64]  # (rows, joints per row): each value's joint index in the layout, or OMITTED


class JointMapping(NamedTuple):
    """The position of each table value in a skeleton."""

    skeleton: Skeleton
    joint_indices: Indices
    channel_indices: list[int]  # of the table's non-empty channels
    merges_people: bool  # whether the `person` column names the parts of one skeleton


def map_table_joints(
    schema: TableSchema, text: dict[str, TextColumn], values: NDArray[np.floating], context: ReadContext
) -> JointMapping:
    """Identify the layout of a table whose `values` are (rows, joints per row, channels)."""
    joint_column = text.get("joint")
    joint_names = set(joint_column.values if joint_column else schema.joints) - {""}
    expects_two_hands = any(len(layout) == 2 * HAND_JOINTS for layout in context.candidate_layouts)
    merges_people = (
        expects_two_hands and len(joint_names) <= HAND_JOINTS and bool(_parse_parts(text.get("person")))
    )
    part_column = text["person"] if merges_people else text.get("part")
    parts = _parse_parts(part_column)
    if part_column and parts and (merges_people or _is_numbered_per_part(joint_column, part_column, parts)):
        layout, joint_indices = _map_parts(schema, joint_column, part_column, parts, context)
    else:
        layout, joint_indices = _map_rows(schema, joint_column, np.arange(len(values)), context)
    is_mapped = joint_indices != OMITTED
    channels = find_populated_channels(values if is_mapped.all() else values[is_mapped], schema.channels)
    channel_indices = [schema.channels.index(channel) for channel in channels]
    return JointMapping(Skeleton(layout, channels), joint_indices, channel_indices, merges_people)


def _parse_parts(column: TextColumn | None) -> list[Part | None] | None:
    """Return the MediaPipe Holistic part of each distinct value, if every non-empty value names one."""
    if column is None:
        return None
    parts = [holistic.parse_part(value) for value in column.values]
    return parts if any(parts) and parts.count(None) == column.values.count("") else None


def _is_numbered_per_part(
    joint_column: TextColumn | None, part_column: TextColumn, parts: list[Part | None]
) -> bool:
    """Return whether the parts reuse joint numbers, or are all hands. Otherwise they only describe joints."""
    if joint_column is None:
        return False
    pair_count = len(np.unique(joint_column.codes.astype(np.int64) * len(parts) + part_column.codes))
    return pair_count > len(joint_column.values) or {"pose", "face"}.isdisjoint(parts)


def _map_rows(
    schema: TableSchema, joint_column: TextColumn | None, rows: Indices, context: ReadContext
) -> tuple[Layout, Indices]:
    if joint_column is None:
        layout, indices = map_joints_to_layout(schema.joints, context, may_omit=True)
        return layout, np.broadcast_to(indices, (len(rows), len(indices)))
    codes, row_counts = np.unique(joint_column.codes[rows], return_counts=True)
    is_named = [bool(joint_column.values[code]) for code in codes]  # a row without a joint is a missing frame
    names = [joint_column.values[code] for code in codes[is_named]]
    layout, indices = map_joints_to_layout(names, context, sparse=len(set(row_counts[is_named])) > 1)
    index_by_code = np.full(len(joint_column.values), OMITTED)
    index_by_code[codes[is_named]] = indices
    return layout, index_by_code[joint_column.codes[rows], None]


def _map_parts(
    schema: TableSchema,
    joint_column: TextColumn | None,
    part_column: TextColumn,
    parts: list[Part | None],
    context: ReadContext,
) -> tuple[Layout, Indices]:
    layout, layout_parts = holistic.choose_layout({part for part in parts if part}, context)
    indices = np.full((len(part_column.codes), len(schema.joints) or 1), OMITTED)
    offset = 0
    for part in layout_parts:
        rows = np.flatnonzero(np.array([value == part for value in parts])[part_column.codes])
        if len(rows):
            part_context = replace(context, layout=holistic.get_part_layout(part))
            try:
                _, part_indices = _map_rows(schema, joint_column, rows, part_context)
            except InputError as error:
                raise InputError(f"{part}: {error.problem}", "Number each part's points from 0.") from None
            indices[rows] = np.where(part_indices == OMITTED, OMITTED, part_indices + offset)
        offset += holistic.JOINT_COUNTS[part]
    return layout, indices
