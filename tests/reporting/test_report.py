import html
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import gcnsearch

from support import (
    create_chain_layout,
    create_dataset,
    create_small_clips,
    create_small_dataset,
    write_conditional_space,
    write_space,
)

MARKUP_LABEL = "<script>document.title='ran'</script> & <b>"
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def training_page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    clips = [
        replace(clip, label=clip.label.replace("class 0", MARKUP_LABEL)) for clip in create_small_clips()
    ]
    data = create_dataset(clips, create_chain_layout(5))
    return gcnsearch.retrain(write_space(directory), data=data, out=directory / "run").run / "report.html"


def read_headings(page):
    return [heading.partition(":")[0] for heading in re.findall("<h2>(.*?)</h2>", page.read_text())]


def test_training_report_has_all_sections_and_no_external_resource(training_page):
    assert read_headings(training_page) == [
        "Architecture",
        "Training loss",
        "Confusion",
        "By class",
        "Learned graphs",
    ]
    assert not re.search(r"https?:|<script|src=", training_page.read_text())
    assert MARKUP_LABEL in html.unescape(training_page.read_text())


@pytest.mark.slow
def test_search_report_has_all_sections_and_supports_unfinished_run(tmp_path):
    options = {"trials": 24, "minimise": "flops", "control": True, "executor": "inline"}
    search = gcnsearch.run(write_conditional_space(tmp_path), data=create_small_dataset(), **options)
    page = search.run / "report.html"
    assert {
        "Architecture",
        "Finalists",
        "Pareto front",
        "Module shares",
        "Best loss against time",
        "Which decisions mattered",
    } == set(read_headings(page))
    assert search.details["control"]["verdict"] in html.unescape(page.read_text())
    (search.run / "result.json").unlink()
    assert "has not finished" in gcnsearch.report(search.run).read_text()


@pytest.mark.slow
@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_browser_renders_class_names_as_text(training_page, tmp_path):
    offline_flags = [
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ]
    flags = [
        *offline_flags,
        "headless",
        "dump-dom",
        f"user-data-dir={tmp_path}/profile",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ]
    if os.geteuid() == 0:
        flags.append("no-sandbox")
    command = [BROWSER, *(f"--{flag}" for flag in flags), training_page.resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f"<td>{html.escape(MARKUP_LABEL, quote=False)}</td>" in dom
    assert "<title>ran</title>" not in dom
