"""`foilscope study`: the simulation studies of Segado et al. (2025)."""

from pathlib import Path
from typing import Any

import click

from foilscope.cli.options import engine_option, folder_option, seed_option
from foilscope.cli.terminal import progress_bars

_PAGE = "study.html"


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
    journal.check([_PAGE, *(f"{name}.csv" for name in TABLES)])
    given = {name: value for name, value in options.items() if value != ()}
    try:
        with progress_bars() as progress:
            done = run_study(output, progress=progress, **given)
    except (KeyboardInterrupt, ConnectionError):
        click.echo(f"The finished fits are kept in {output}. The same command resumes.", err=True)
        raise
    tables = {
        f"{name}.csv": table.to_csv(index=False, float_format="%.6g", lineterminator="\r\n")
        for name, table in done.tables().items()
    }
    journal.write({**tables, _PAGE: render("study.html", title="Simulation study", study=done)})
    click.echo(f"{done}\nFigures: {output / _PAGE}")
