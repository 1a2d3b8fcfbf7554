"""What subcommands say on standard error: progress, notes and warnings."""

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
_ROUTINE_KINDS = {
    "all_correct",
    "case_weights",
    "columns_left_out",
    "counts",
    "ids",
    "key",
    "person_columns",
    "points",
    "pooled_answers",
    "simulated",
    "unchosen_option",
}


def print_notes(notes: Iterable[Note]) -> None:
    """Print each of the `notes` once, unless it is a routine one."""
    for note in dict.fromkeys(notes):
        if note.kind not in _ROUTINE_KINDS:
            heading = "Warning" if note.is_warning else "Note"
            click.echo(f"{heading}: {note.message}", err=True)


@contextmanager
def plain_output() -> Iterator[None]:
    """Print warnings without their line of source, and characters that the console lacks as codes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A result's notes say the same as its convergence warnings.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        yield


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a `Progress` that draws a bar for each stage in a terminal, and prints a line for it in a log."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        disable=not console.is_terminal,
    )

    def complete_last_bar() -> None:
        if bars.tasks:
            bars.update(bars.task_ids[-1], completed=1, total=1)

    def show_progress(stage: str, done: int, total: int | None) -> None:
        """Move the stage's bar. A stage never says that it has ended, so a new one completes the last."""
        is_new_stage = not bars.tasks or bars.tasks[-1].description != stage
        if is_new_stage:
            complete_last_bar()
            bars.add_task(stage, total=total)
            if not console.is_terminal:
                console.print(f"{stage} ...", markup=False, highlight=False)
        bars.update(bars.task_ids[-1], completed=done, total=total)

    with bars:
        yield show_progress
        complete_last_bar()
