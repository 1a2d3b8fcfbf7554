"""The subcommands on simulated answers: `simulate` writes them, and `study` measures what is recovered."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from foilscope.cli.options import choice_option, engine_option, folder_option, seed_option, was_typed
from foilscope.cli.terminal import progress_bars
from foilscope.errors import InputError

# The options of `simulate` that apply to each design.
_SETTINGS_BY_DESIGN = {
    "paper": ("people", "seed", "items", "options", "dims", "gamma"),
    "planted": ("people", "seed", "items", "options", "misconceptions"),
    "quiz": ("people", "seed"),
}
# The most people times items, since the answers are drawn and written in memory.
_MOST_ANSWERS = 50_000_000
_STUDY_PAGE = "study.html"


def _count_option(flag: str, *, default: int, least: int, most: int, help_text: str) -> Callable:
    kind = click.IntRange(least, most)
    return click.option(flag, type=kind, default=default, metavar="N", show_default=True, help=help_text)


@click.command()
@folder_option("foilscope-simulated", "The files' folder.")
@choice_option(
    "--design",
    list(_SETTINGS_BY_DESIGN),
    "The dense slopes of Segado et al. (2025), misconceptions planted on a few distractors each, "
    "or the demo's quiz, which also comes as a Canvas export.",
)
@_count_option("--people", default=1000, least=2, most=2_000_000, help_text="Rows of answers.")
@_count_option("--items", default=30, least=1, most=5000, help_text="Items in the test.")
@_count_option("--options", default=5, least=2, most=26, help_text="Options of an item.")
@_count_option("--dims", default=9, least=1, most=50, help_text="Paper: dimensions.")
@click.option(
    "--gamma", default=0.8, show_default=True, help="Paper: a dimension's strength over the previous one's."
)
@_count_option("--misconceptions", default=8, least=0, most=50, help_text="Planted: how many.")
@seed_option
def simulate(output: Path, design: str, **options: Any) -> None:
    """Write simulated answers, their key and the truth behind them."""
    from foilscope.report.simulation import write_simulation

    if options["people"] * options["items"] > _MOST_ANSWERS:
        raise InputError(f"--people times --items can be at most {_MOST_ANSWERS:,}.")
    if not 0 < options["gamma"] <= 1:
        raise InputError(f"--gamma must be over 0 and at most 1, not {options['gamma']}.")
    settings = {name: options[name] for name in _SETTINGS_BY_DESIGN[design]}
    for name in options:
        if name not in settings and was_typed(name):
            raise InputError(f"--{name} does not apply to --design {design}.")

    write_simulation(output, design, settings)
    click.echo(f"Simulated answers of {settings['people']:,} people, and the truth: {output}")
    click.echo(f'Next: foilscope analyze "{output / "responses.csv"}" --key "{output / "key.csv"}"')


@click.command()
@folder_option("foilscope-study", "The study's folder.")
@click.option(
    "--design",
    "designs",
    type=click.Choice(["gamma-0.8", "gamma-0.512", "one-dimension"]),
    multiple=True,
    help="Run only this design; may be repeated.",
)
@click.option(
    "--people",
    "sizes",
    type=int,
    metavar="N",
    multiple=True,
    help="A sample size; may be repeated.  [default: 50, 100, 200, 600, 2000, 10000]",
)
@click.option("--replications", default=100, metavar="N", show_default=True, help="Per design and size.")
@engine_option
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Processes.  [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster.")
@seed_option
def study(output: Path, **options: Any) -> None:
    """Measure on simulated tests what a sample size recovers.

    By default both studies of Segado et al. (2025) run in full. After an interrupt, the same command resumes.
    """
    from foilscope.report.rendering import render
    from foilscope.studies import TABLES, Journal, run_study

    journal = Journal(output)
    journal.check([_STUDY_PAGE, *(f"{name}.csv" for name in TABLES)])

    # Click passes () for a repeatable option that was not given, and the study's own default then holds.
    settings = {name: value for name, value in options.items() if value != ()}
    try:
        with progress_bars() as progress:
            results = run_study(output, progress=progress, **settings)
    except (KeyboardInterrupt, ConnectionError):
        click.echo(f"The finished fits are kept in {output}. The same command resumes.", err=True)
        raise

    contents = {}
    for name, table in results.tables().items():
        contents[f"{name}.csv"] = table.to_csv(index=False, float_format="%.6g", lineterminator="\r\n")
    contents[_STUDY_PAGE] = render("study.html", title="Simulation study", study=results)
    journal.write(contents)
    click.echo(f"{results}\nFigures: {output / _STUDY_PAGE}")
