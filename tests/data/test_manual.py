"""The code blocks in docs/data.md."""

import re
from pathlib import Path

import numpy as np

from gcnsearch import load_layout, open_dataset

from data.factories import assert_clips_equal, create_body_poses, write_file

PAGE = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")


def find_examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_array_and_layout_examples_run(capsys):
    exec(find_examples("python")[0], {})
    assert capsys.readouterr().out == "4\n"
    assert load_layout(write_file("body.yaml", find_examples("yaml")[0])).edges == ((0, 1), (1, 2), (1, 3))


def test_example_reader_plugin_reads_class_directories_in_parallel(command, monkeypatch):
    monkeypatch.setattr("gcnsearch.data.reading.filewise._JOB_BYTES", 1)
    clips = [create_body_poses(4, 17, seed=seed) for seed in range(4)]
    for index, poses in enumerate(clips):
        file = write_file(f"data/{'ab'[index // 2]}/{index}.mocap", "")
        np.savetxt(file, poses.reshape(4, -1), header="MOCAP", comments="")
    plugin_file = write_file("mocap.py", find_examples("python")[1])
    assert command("import", "data", "--out", "out", "--plugin", plugin_file).code == 0
    dataset = open_dataset("out")
    assert [record.label for record in dataset.records] == ["a", "a", "b", "b"]
    assert_clips_equal(dataset.keypoints(3)[:, 0], clips[3])
