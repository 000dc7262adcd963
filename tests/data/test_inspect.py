import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from gcnsearch import import_dataset, inspect
from gcnsearch.data.preview import draw_preview

from data.factories import create_clips, create_long_rows, write_csv
from support import create_dataset


def create_clips_with_defects():
    """Return 5 clips of 34 frames in total, with missing joints, an empty frame and a mislabelled duplicate."""
    clips = create_clips(4)
    clips[0].keypoints[:2, 0, 2] = np.nan
    clips[1].keypoints[1:4, 0, 2] = 0
    clips[2].keypoints[3] = np.nan
    return [*clips, replace(clips[3], name="copy", label="walk", subject="s2")]


def test_inspect_counts_classes_subjects_gaps_duplicates_and_leaks(layout, command):
    import_dataset(
        write_csv("t.csv", create_long_rows(create_clips_with_defects())),
        "d",
        layout=layout,
        split="subjects=s2",
    )
    statistics = command("inspect", "d", "--json").json
    assert statistics["clips_by_class"]["walk"] == {"train": 2, "validation": 0, "test": 1}
    assert statistics["clips_by_subject"] == {"s0": 2, "s1": 2, "s2": 1}
    assert statistics["frames"] == {"min": 5, "median": 7, "max": 8}
    assert (statistics["missing_poses"], statistics["missing_joints"]) == (1 / 34, {"left_hand": 5 / 33})
    assert (statistics["duplicates"], statistics["duplicates_with_other_labels"]) == ([["clip3", "copy"]], 1)
    assert (statistics["leaks"], statistics["leaked_test_clips"]) == (["copy"], 1)


def test_preview_draws_bones_except_to_missing_joints(layout):
    clip = create_clips_with_defects()[1]
    axes = draw_preview(create_dataset([clip], layout)).axes
    poses = clip.keypoints[:, 0, :, :2]
    np.testing.assert_allclose(axes[1].collections[0].get_segments(), poses[0][np.array(layout.edges)])
    assert axes[2].get_title() == "frame 1"
    assert [len(bone) for bone in axes[2].collections[0].get_segments()] == [2, 1, 2]


@pytest.mark.slow
def test_inspect_escapes_labels_in_preview_and_terminal(layout, command):
    label = "$\\bad{$ <b>\x1b[31m"
    import_dataset(
        write_csv("t.csv", create_long_rows([replace(create_clips()[0], label=label)])), "d", layout=layout
    )
    output = command("inspect", "d").out
    assert "$\\bad{$ <b>\\x1b[31m" in output
    picture = Path(re.search(r"their bones: (.*)", output)[1])
    assert picture.read_bytes().startswith(b"\x89PNG")
    picture.unlink()
    inspect("d", picture="clips.svg")
    assert not ElementTree.parse("clips.svg").findall(".//{*}b")
