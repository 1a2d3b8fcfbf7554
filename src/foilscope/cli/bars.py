"""Progress on standard error: bars in a terminal, and a line per stage in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from foilscope.progress import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Stages run one after another, so a new one completes the last."""
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bars:

        def finish() -> None:
            if bars.tasks:
                bars.update(bars.task_ids[-1], completed=1, total=1)

        def report(stage: str, done: int, total: int | None) -> None:
            if not bars.tasks or bars.tasks[-1].description != stage:
                finish()
                bars.add_task(stage, total=total)
                if not console.is_terminal:
                    console.print(f"{stage} ...", markup=False, highlight=False)
            bars.update(bars.task_ids[-1], completed=done, total=total)

        yield report
        finish()
