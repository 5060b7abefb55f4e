"""A progress bar on standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[str, float], None]]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description:30}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda stage, share: bar.update(task, description=f"{title}: {stage}", completed=share)
        bar.update(task, description=title, completed=1)
