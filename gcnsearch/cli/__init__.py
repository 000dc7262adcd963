"""The command-line interface. Commands parse arguments, call a public function and print its result.

Every module here is imported for `--help`, so each imports slow dependencies inside its functions.
"""

import errno
import logging
import signal
import sys
from typing import Annotated

import typer

from gcnsearch.cli import benchmark, comparison, data, inference, inspect, plugins, search, training
from gcnsearch.runtime.allocator import retain_freed_memory
from gcnsearch.runtime.processes import use_environment
from gcnsearch.utils.errors import InputError, WorkerError
from gcnsearch.utils.files import find_error_path
from gcnsearch.utils.option_names import CLI_VARIABLE
from gcnsearch.utils.progress import show_progress
from gcnsearch.utils.text import escape_lines

_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)

app = typer.Typer(
    help="Find the best graph convolutional network for your skeleton-action data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(search.run_search)
app.command("resume")(search.resume_run)
app.command("retrain")(training.retrain_architecture)
app.command("evaluate")(training.evaluate_models)
app.command("compare")(comparison.compare_architectures)
app.command("report")(comparison.write_report)
app.command("import")(data.import_dataset)
app.command("inspect")(inspect.inspect_target)
app.command("convert")(training.convert_checkpoint)
app.command("export")(inference.export_model)
app.command("predict")(inference.predict_labels)
app.add_typer(plugins.app, name="plugins")
app.command("bench")(benchmark.run_benchmarks)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(version("gcnsearch"))
        raise typer.Exit


@app.callback()
def _set_up_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    context.with_resource(show_progress())  # not in `main`, so that `gcnsearch --help` does not import rich
    if context.invoked_subcommand not in ("import", "inspect"):  # these train nothing, and read large files
        retain_freed_memory()


def _print_to_stderr(message: str) -> None:
    # `sys.stderr` is read on every call, since a progress bar temporarily replaces it.
    typer.echo(escape_lines(message), file=sys.stderr)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _print_to_stderr(record.getMessage())


_log_handler = _StderrHandler()


def main(args: list[str] | None = None) -> None:
    """Run the command in `args`, by default `sys.argv`, and exit.

    The exit code is 2 for invalid input or a file error, and 1 for a failure of a worker or the system.
    """
    logger = logging.getLogger("gcnsearch")
    logger.addHandler(_log_handler)
    logger.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM runs the same cleanup as Ctrl-C
    try:
        with use_environment({CLI_VARIABLE: "1"}):
            app(args, prog_name="gcnsearch")
    except InputError as error:
        _print_to_stderr(f"error: {error}")
        sys.exit(2)
    except WorkerError as error:
        _print_to_stderr(
            f"error: {error}\n  Any output of the worker is above. Check the free memory and any plugins, "
            "or use fewer --workers."
        )
        sys.exit(1)
    except OSError as error:
        cause = error.strerror or str(error)
        if error.filename is None and error.errno not in _STORAGE_ERRNOS:  # such as a failure to fork
            _print_to_stderr(f"error: {cause}")
            sys.exit(1)
        hint = "Check the path, its permissions and free space."
        _print_to_stderr(f"error: {InputError(cause, hint, find_error_path(error))}")
        sys.exit(2)
