"""A progress bar in a notebook, or on standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(title: str, shown: bool = True) -> Iterator[Callable[[str, float], None]]:
    console = Console(stderr=True)
    if shown and console.is_jupyter:
        yield from _notebook_bar(title)
        return
    columns = TextColumn("{task.description:30}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, redirect_stdout=False, disable=not (shown and console.is_terminal)) as bar:
        task = bar.add_task(title, total=1)
        yield lambda stage, share: bar.update(task, description=f"{title}: {stage}", completed=share)
        bar.update(task, description=title, completed=1)


def _notebook_bar(title: str) -> Iterator[Callable[[str, float], None]]:
    """Plain HTML, since Rich's own bar needs widgets that many notebooks lack. It goes once the work has ended."""
    from IPython.display import HTML, display

    handle, last = display(HTML(""), display_id=True), ""

    def announce(stage: str, share: float) -> None:
        nonlocal last
        bar = f'<progress max="100" value="{share * 100:.0f}"></progress> {escape(title)}: {escape(stage)}'
        if bar != last:
            handle.update(HTML(last := bar))

    try:
        yield announce
    finally:
        handle.update(HTML(""))
