"""What commands say on standard error: progress, notes and warnings."""

import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from foilscope.errors import ConvergenceWarning
from foilscope.notes import Note
from foilscope.progress import Progress

# Nearly every file gets notes of these kinds. Only `inspect` and the report list them, since in a terminal
# they would hide the others.
_ROUTINE = {
    *("key", "ids", "person_columns", "columns_left_out", "unchosen_option", "all_correct", "simulated"),
    *("pooled_answers", "points", "counts", "case_weights"),
}


def print_notes(notes: Iterable[Note]) -> None:
    """Print each note once, unless it is a routine one."""
    for note in dict.fromkeys(notes):
        if note.kind not in _ROUTINE:
            click.echo(f"{'Warning' if note.is_warning else 'Note'}: {note.message}", err=True)


@contextmanager
def plain_output() -> Iterator[None]:
    """Warnings come without a line of source, and a character that the console lacks as its code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A result's notes say the same as its convergence warnings.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        yield


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars in a terminal, and a line per stage in a log. A new stage completes the last."""
    from rich import progress
    from rich.console import Console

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
