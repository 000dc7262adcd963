import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.utils.option_names import CLI_VARIABLE, format_option, format_override


@pytest.mark.parametrize(
    ("formatter", "arguments", "expected_keyword", "expected_flag"),
    [
        (format_option, ["start_from"], "`start_from`", "--start-from"),
        (format_option, ["start_from", "ctrgcn"], "start_from='ctrgcn'", "--start-from ctrgcn"),
        (format_option, ["each_person", True], "each_person=True", "--each-person"),
        (format_override, ["epochs"], "overrides={'epochs': ...}", "--set epochs=..."),
        (format_override, ["mirror", False], "overrides={'mirror': False}", "--set mirror=false"),
    ],
)
def test_option_spelling_depends_on_caller(
    monkeypatch, formatter, arguments, expected_keyword, expected_flag
):
    assert formatter(*arguments) == expected_keyword
    monkeypatch.setenv(CLI_VARIABLE, "1")
    assert formatter(*arguments) == expected_flag


@pytest.mark.slow
def test_error_names_flag_in_command_and_keyword_in_python(command):
    assert command("run", "--set", "epoch=3").err.startswith("error: --set epoch: unknown key 'epoch'")
    # The call follows the command, so this also checks that the command restores the environment.
    with pytest.raises(InputError, match=r"^overrides\['epoch'\]: unknown key 'epoch'"):
        gcnsearch.run("nas_gcn.yaml", overrides={"epoch": 3})
