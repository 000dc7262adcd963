import csv
import shutil
import time
from pathlib import Path

import pytest
from scipy import stats

import gcnsearch
from gcnsearch.reporting.comparison_table import create_row_names
from gcnsearch.search.paired_difference import PairedDifference
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.training.trainer import Trainer

from support import create_small_dataset, write_small_dataset, write_space

NAMES = "=a_b|c", "other"


@pytest.fixture
def files(tmp_path):
    return (
        write_space(tmp_path, "[learned]", name="=a_b|c.yaml"),
        write_space(tmp_path, "[chebyshev]", name="other.yaml"),
    )


def compare(*files, **options):
    return gcnsearch.compare(*files, data=create_small_dataset(), executor="inline", **options)


@pytest.mark.slow
def test_comparison_has_baseline_and_escaped_tables(files):
    comparison = compare(*files)
    rows = {row["name"]: row for row in comparison.details["rows"]}
    assert [len(rows[name]["accuracies"]) for name in (*NAMES, "nearest neighbour")] == [3, 3, 3]
    assert rows["nearest neighbour"]["mean"] == 1
    assert rows[NAMES[0]]["parameters"] == rows[NAMES[1]]["parameters"] + 2 * 3 * 5 * 5
    assert r"=a\_b\|c " in (comparison.run / "table.md").read_text()
    assert r"=a\_b\textbar{}c " in (comparison.run / "table.tex").read_text()
    with (comparison.run / "table.csv").open() as file:
        assert "'=a_b|c" in [row["name"] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("references", "names"),
    [
        ("runs/lr0.1/ runs/lr0.1/ablated.yaml ctrgcn", "lr0.1 ablated ctrgcn"),
        ("runs/a/search runs/b/search/best.yaml", "a/search b/search"),
        ("runs/a/search/model.safetensors runs/best.yaml", "search best"),
        ("ctrgcn runs/mine/ctrgcn.yaml", "ctrgcn mine/ctrgcn"),
        ("net.yaml net.safetensors", "net.yaml net.safetensors"),
    ],
)
def test_row_names_are_shortest_unique_suffixes(references, names):
    for run in ("lr0.1", "a/search", "b/search"):
        Path("runs", run).mkdir(parents=True)
        Path("runs", run, "run.json").touch()
    assert create_row_names(references.split()) == names.split()


@pytest.mark.slow
def test_model_and_training_supply_architecture_and_data(files, tmp_path):
    data = write_small_dataset(tmp_path)
    short = {"epochs": 0.5}
    trainings = [gcnsearch.retrain(file, data=data, out=file.stem, overrides=short) for file in files]
    shutil.copy(trainings[0].model, "sent.safetensors")
    sizes = {"sent": trainings[0].parameters, "other": trainings[1].parameters}
    for references in (["sent.safetensors"], ["sent.safetensors", "other"]):
        details = gcnsearch.compare(*references, seeds=1, executor="inline", overrides=short).details
        assert (details["data"], details["frames"]) == ("test data", 8)
        actual = {row["name"]: row["parameters"] for row in details["rows"][:-1]}
        assert actual == dict([*sizes.items()][: len(references)])


@pytest.mark.slow
def test_test_split_accuracy_equals_retrain(files):
    row = next(
        row for row in compare(files[1], test=True, seeds=2).details["rows"] if row["name"] == NAMES[1]
    )
    assert row["accuracies"] == [
        gcnsearch.retrain(files[1], data=create_small_dataset(), seed=seed).test_accuracy for seed in (0, 1)
    ]


@pytest.mark.slow
def test_resumed_comparison_reuses_logged_trainings(files):
    original = compare(*files)
    log = original.run / "log.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:4]))
    (original.run / "result.json").unlink()
    resumed = gcnsearch.resume(original.run, data=create_small_dataset(), executor="inline")
    assert len(RunDirectory(original.run).read_events("training")) == 6
    assert [row["accuracies"] for row in resumed.details["rows"]] == [
        row["accuracies"] for row in original.details["rows"]
    ]


def test_independent_pairs_use_students_interval():
    first, second, third = [0.91, 0.95, 0.90], [0.92, 0.93, 0.90], [0.81, 0.86, 0.80]
    assert PairedDifference.from_independent_pairs(first, second).interval == pytest.approx(
        tuple(stats.ttest_rel(first, second).confidence_interval())
    )
    assert "no clear difference" in PairedDifference.from_independent_pairs(first, second).describe("a", "b")
    assert (
        PairedDifference.from_independent_pairs(third, first)
        .describe("a", "b")
        .startswith("a did worse than b")
    )


@pytest.mark.slow
def test_single_seed_gives_no_significance(files):
    table = (compare(*files, seeds=1, overrides={"epochs": 0.1}).run / "table.md").read_text()
    assert "With one seed" in table
    assert "clear difference" not in table


def test_equal_differences_on_few_clips_are_not_significant():
    assert not PairedDifference.from_independent_pairs([1, 1], [7 / 9, 7 / 9], clip_count=9).is_significant
    assert PairedDifference.from_independent_pairs([1, 1], [7 / 9, 7 / 9], clip_count=900).is_significant


@pytest.mark.slow
def test_verdict_compares_networks_when_baseline_wins(files):
    details = compare(*files, overrides={"epochs": 0.1}).details
    assert all(name in details["verdict"] for name in NAMES)
    assert details["verdict"].endswith("No network beat the nearest neighbour.")


def test_best_row_has_no_interval_against_itself(files):
    comparison = compare(*files, overrides={"epochs": 0.1})
    best, second, _ = comparison.details["rows"]
    assert (best["difference"], best["interval"], best["clear"]) == (None, None, None)
    assert second["interval"][0] < second["interval"][1]
    with (comparison.run / "table.csv").open() as file:
        best_line = next(csv.DictReader(file))
    assert [best_line[key] for key in ("difference", "clear", "interval_low", "interval_high")] == [""] * 4
    assert (
        f"± {100 * best['deviation']:.1f}</td><td>best network<"
        in (comparison.run / "report.html").read_text()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_split", "expected_folds"),
    [
        (
            {"seeds": 5},
            "validation split (3 disjoint folds of the training part, by subject; 36 clips)",
            "3 disj",
        ),
        ({"seeds": 2, "test": True}, "the test split (12 clips)", "the same 12 clips"),
    ],
)
def test_caption_names_split_and_shared_recipe(files, options, expected_split, expected_folds):
    comparison = compare(*reversed(files), overrides={"epochs": 0.1}, **options)
    for file_name in ("table.tex", "report.html"):
        text = (comparison.run / file_name).read_text()
        assert expected_split in text
        assert "share the recipe of other: 0.1 epochs of 8 frames, adamw, learning rate 0.01" in text
    assert f"over {options['seeds']} seeds on {expected_folds}" in comparison.details["verdict"]


def test_first_row_is_not_charged_for_warm_up(files, monkeypatch):
    """The first training step of the process takes 1,000 s on a simulated clock."""
    clock_offset = [0]
    read_clock = time.perf_counter
    take_step = Trainer._take_step

    def take_slow_first_step(trainer):
        clock_offset[0] = 1000
        return take_step(trainer)

    monkeypatch.setattr(time, "perf_counter", lambda: read_clock() + clock_offset[0])
    monkeypatch.setattr(Trainer, "_take_step", take_slow_first_step)
    rows = compare(*files, seeds=1, overrides={"epochs": 0.1}).details["rows"]
    assert max(row["training_seconds"] for row in rows[:2]) < 1000
