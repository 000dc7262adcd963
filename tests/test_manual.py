"""Run the manual's examples as written, with less data and training. tests/data/test_manual.py covers docs/data.md."""

import re
import shlex
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from gcnsearch.data import demo
from gcnsearch.space import settings

from data.factories import create_body_poses
from data.formats import write_kinetics, write_ntu

ROOT = Path(__file__).parents[1]
PAGES = ["spaces", "search", "plugins", "deployment", "models", "commands"]
TINY_SEARCH_SETTINGS = {
    "shared_trials": 8,
    "trained_trials": 3,
    "shared_epochs": 0.2,
    "trained_epochs": 0.1,
    "finalist_epochs": 0.1,
    "inherited_epochs": 0.1,
}


def read_code_blocks(page, *languages):
    """Return the (language, code) of each fenced block of `page` that is in one of `languages`."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```({'|'.join(languages)})\n(.*?)```", text, re.DOTALL)


def read_last_text_block(page):
    _, code = read_code_blocks(page, "text")[-1]
    return code


def run_command_line(command, line, *extra_arguments):
    """Run a line that starts with `gcnsearch`, and assert that it succeeds."""
    _, *arguments = shlex.split(line, comments=True)
    result = command(*arguments, *extra_arguments)
    assert result.code == 0, f"{line}\n{result.err}"


def list_anchors(file):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def write_mediapipe_table(file, seed):
    columns = [f"L{joint}_{channel}" for joint in range(33) for channel in ("x", "y", "z", "visibility")]
    rows = create_body_poses(20, 33, 4, seed=seed).reshape(20, -1)
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(file, rows, delimiter=",", header=",".join(columns), comments="")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_page_examples_run_in_order(page, command, monkeypatch):
    monkeypatch.setitem(settings.SEARCH_PRESETS, "quick", TINY_SEARCH_SETTINGS)
    monkeypatch.setitem(settings.RECIPE_PRESETS, "quick", settings.Recipe(epochs=0.1))
    if page != "models":  # its `--budget 5s` must be accepted on the whole demo
        monkeypatch.setattr(demo, "_REPETITION_COUNT", 1)
    blocks = read_code_blocks(f"docs/{page}.md", "sh", "python", "yaml")
    assert blocks
    namespace = {}
    for language, code in blocks:
        # A block whose first line is a comment with a file name is that file's content.
        if match := re.match(r"# (\w+\.(?:py|yaml))\n", code):
            Path(match[1]).write_text(code)
        elif language == "python":
            exec(code, namespace)
        else:
            for line in code.splitlines():
                run_command_line(command, re.sub(r"--set epochs=\d+", "--set epochs=0.1", line))


@pytest.mark.slow
def test_readme_commands_export_onnx_from_mediapipe_tables(command, monkeypatch):
    monkeypatch.setitem(settings.SEARCH_PRESETS, "standard", TINY_SEARCH_SETTINGS)
    files = [f"recordings/{label}/{subject}/take.csv" for label in ("wave", "squat") for subject in "abcd"]
    for seed, file in enumerate([*files, "new_recording.csv"]):
        write_mediapipe_table(Path(file), seed)
    for line in read_last_text_block("README.md").splitlines():
        run_command_line(command, re.sub(r"--budget \w+", "--set epochs=1", line))
    assert Path("model.onnx").exists()


def test_relative_links_resolve_to_files_and_headings():
    pages = [
        ROOT / "README.md",
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("results/*.md"),
        ROOT / "results/lookup/README.md",
    ]
    for page in pages:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to a missing file: {link}"
            if anchor:
                assert anchor in list_anchors(target), f"{page.name} links to a missing heading: {link}"


@pytest.mark.slow
def test_ntu_and_kinetics_commands_run_on_generated_files(command):
    for index, (subject, label) in enumerate(product((1, 2, 3, 4), (1, 2))):
        ntu_name = f"S00{1 + subject % 2}C001P00{subject}R001A00{label}"
        ntu_poses = create_body_poses(12, 25, seed=index, step=0.01)[:, None] + 1
        write_ntu(f"nturgb+d_skeletons/{ntu_name}.skeleton", ntu_poses)
        split = "val" if subject == 3 else "train"
        kinetics_poses = create_body_poses(12, 18, seed=index)[:, None]
        write_kinetics(f"kinetics-skeleton/kinetics_{split}/{index}.json", kinetics_poses, str(label))
    short_training = ["--set", "epochs=0.1", "--set", "frames=8"]
    extra_arguments = {
        "import": [],
        "retrain": short_training,
        "run": [*short_training, "--set", "shared_epochs=1", "--trials", "4"],
    }
    for line in read_last_text_block("docs/models.md").splitlines():
        subcommand = line.split()[1]
        run_command_line(command, line, *extra_arguments[subcommand])
    assert len(list(Path().glob("*/model.safetensors"))) == 3
