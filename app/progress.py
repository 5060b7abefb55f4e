"""A progress bar in a notebook, or on standard error, which leaves standard output to results."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from app.time_left import TimeLeft


@contextmanager
def progress_bar(title: str, shown: bool = True) -> Iterator[Callable[[str, float], None]]:
    console = Console(stderr=True)
    if shown and console.is_jupyter:
        yield from _notebook_bar(title)
        return
    columns = TextColumn("{task.description:30}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    hidden, time_left = not (shown and console.is_terminal), TimeLeft()
    with Progress(
        *columns, TextColumn("{task.fields[left]}"), console=console, redirect_stdout=False, disable=hidden
    ) as bar:
        task = bar.add_task(title, total=1, left="")

        def announce(stage: str, share: float) -> None:
            bar.update(task, description=f"{title}: {stage}", completed=share, left=_in_words(time_left, stage, share))

        yield announce
        bar.update(task, description=title, completed=1, left="")


def _in_words(time_left: TimeLeft, stage: str, share: float) -> str:
    seconds = time_left.estimate(stage, share, time.monotonic())
    if seconds is None:
        return ""
    return f"about {math.ceil(seconds)} s left" if seconds < 90 else f"about {round(seconds / 60)} min left"


def _notebook_bar(title: str) -> Iterator[Callable[[str, float], None]]:
    """Plain HTML, since Rich's own bar needs widgets that many notebooks lack. It goes once the work has ended."""
    from IPython.display import HTML, display

    handle, last = display(HTML(""), display_id=True), ""
    time_left = TimeLeft()

    def announce(stage: str, share: float) -> None:
        nonlocal last
        bar = f'<progress max="100" value="{share * 100:.0f}"></progress> {escape(title)}: {escape(stage)}'
        if left := _in_words(time_left, stage, share):
            bar += f", {left}"
        if bar != last:
            handle.update(HTML(last := bar))

    try:
        yield announce
    finally:
        handle.update(HTML(""))
