"""Progress of long jobs. The library always reports it, but it is displayed only inside `show_progress`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_INTERVAL_SECONDS = 15
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Display the progress and remaining time of gcnsearch calls inside the `with` block, on stderr.

    A terminal gets progress bars. Any other stream gets at most one line per job every 15 seconds.

    Example:
        with gcnsearch.show_progress():
            gcnsearch.run("nas_gcn.yaml")
    """
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    display = Progress(console=console, transient=True, redirect_stdout=False, refresh_per_second=4)
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def track(title: str, total: float | None, completed: int = 0) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which adds `amount` to the completed work of a job.

    Args:
        title: The label of the job.
        total: The total amount of work, or None if it is unknown.
        completed: The amount that was completed earlier, such as before a resume.
    """
    display = _display.get()
    if display is None:
        yield lambda amount: None
    elif display.console.is_terminal:
        task = display.add_task(title, total=total, completed=completed)
        display.start()
        try:
            yield lambda amount: display.advance(task, amount)
        finally:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
    else:
        yield _create_line_reporter(display, title, total, completed)


def _create_line_reporter(
    display: "Progress", title: str, total: float | None, initial_amount: float
) -> Callable[[float], None]:
    start_time = time.monotonic()
    last_line_time = start_time
    new_amount = 0.0  # excludes `initial_amount`, which would inflate the measured rate

    def advance(amount: float) -> None:
        nonlocal new_amount, last_line_time
        new_amount += amount
        now = time.monotonic()
        if now - last_line_time < _LINE_INTERVAL_SECONDS or not new_amount:
            return
        last_line_time = now
        if total:
            remaining_amount = max(0, total - initial_amount - new_amount)
            remaining_time = timedelta(seconds=round((now - start_time) * remaining_amount / new_amount))
            status = f"{(initial_amount + new_amount) / total:.0%}, {remaining_time} left"
        else:
            status = f"{new_amount:.0f} done"
        display.console.out(f"{title}: {status}", highlight=False)

    return advance
