import re

import numpy as np
import pytest

from gcnsearch import InputError, Layout, load_layout
from gcnsearch.data.layout import load_builtin_layouts

from data.factories import LAYOUT, write_file
from support import SHARED, needs_shared


@needs_shared
def test_builtin_layouts_match_format_specification():
    text = (SHARED / "FORMATS.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\S+-(\d+)) \| ([\d, -]+) \| (.+?) \| (.+?) \|$", text, re.MULTILINE)
    assert len(rows) == 9
    for name, joint_count, chains, centre, pairs in rows:
        layout = load_layout(name)
        edges = {(*sorted(map(int, edge)),) for edge in re.findall(r"\b(?=(\d+)-(\d+))", chains)}
        assert (len(layout), {*layout.edges}) == (int(joint_count), edges)
        assert {*layout.pairs} == {
            (int(left), int(right)) for left, right in re.findall(r"(\d+):(\d+)", pairs)
        }
        assert centre == "none defined" or layout.centre == int(centre.split()[0])


@pytest.mark.parametrize("name", load_builtin_layouts())
def test_builtin_layout_has_named_joint_count_and_round_trips(name):
    layout = load_layout(name.upper())
    assert len(layout) == int(name.rpartition("-")[2])
    assert Layout.from_data(layout.to_data()) == layout


def test_layout_file_requires_only_joints_and_edges():
    layout = load_layout(write_file("body.yaml", LAYOUT))
    assert (layout.name, layout.edges) == ("body", ((0, 1), (1, 2), (1, 3)))
    assert (layout.centre, layout.pairs, layout.parents) == (1, ((2, 3),), (1, 1, 1, 1))


def test_parents_handle_cycles_and_disconnected_components():
    text = "joints: [a, b, c, d, e, f]\nedges: [[a, b, c, a], [d, e]]\ncentre: b"
    layout = load_layout(write_file("components.yaml", text))
    assert layout.parents == (1, 1, 1, 3, 3, 5)
    assert layout.distances()[0].tolist() == [0, 1, 1, np.inf, np.inf, np.inf]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("joints: [hip, neck]\nedges: [[hip, nek]]", r":2:15: there is no joint 'nek'.*Did you mean 'neck'"),
        ("joints: [hip, neck]\nedges: [[1, 2]]", r":2:13: there is no joint 2.*from 0 to 1"),
        ("joints: [hip, hip]\nedges: [[0, 1]]", "'hip' is listed twice"),
        ("joints: [hip, neck]\nedge: [[0, 1]]", "unknown key 'edge'.*Did you mean 'edges'"),
        ("joints: [hip, neck]\nedges: [[0, 0]]", "no edge joins two different joints"),
        ("joints: [hip, neck]\nedges: [[0, 1]]\ncentre: head", "there is no joint 'head'"),
        ("joints: [hip, neck", "not valid YAML"),
        ("", "must be a mapping"),
    ],
)
def test_layout_file_error_names_location(text, message):
    with pytest.raises(InputError, match=f"(?s)^body.yaml.*{message}"):
        load_layout(write_file("body.yaml", text))


def test_unknown_layout_name_suggests_closest_match():
    with pytest.raises(InputError, match="Did you mean 'coco-17'"):
        load_layout("coco17")


def test_mirror_pairs_are_inferred_case_insensitively():
    joints = ["Hips", "LeftHand", "RightHand", "FOOT_RIGHT", "FOOT_LEFT", "left_tail"]
    assert Layout.from_data({"joints": joints, "edges": [joints]}).pairs == ((1, 2), (4, 3))
