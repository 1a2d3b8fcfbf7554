"""`foilscope study`: the simulation studies of Segado et al. (2025)."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foilscope.cli.output import folder_option

if TYPE_CHECKING:
    from foilscope.studies import Study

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
@click.option(
    "--engine",
    type=click.Choice(["newton", "svi"]),
    default="newton",
    show_default=True,
    help="The nominal model's engine.",
)
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Processes.  [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="For all random draws.")
def study(output: Path, **options: Any) -> None:
    """Measure on simulated tests what a sample size recovers.

    By default both studies of Segado et al. (2025) run in full. After an interrupt, the same command resumes.
    """
    from foilscope.cli.bars import progress_bars
    from foilscope.studies import run_study
    from foilscope.studies.journal import Journal
    from foilscope.studies.result import TABLES

    journal = Journal(output)
    journal.check([_PAGE, *(f"{name}.csv" for name in TABLES)])
    given = {name: value for name, value in options.items() if value != ()}
    try:
        with progress_bars() as progress:
            done = run_study(output, progress=progress, **given)
    except (KeyboardInterrupt, ConnectionError):
        click.echo(f"The finished fits are kept in {output}. The same command resumes.", err=True)
        raise
    for name, table in done.tables().items():
        journal.write(f"{name}.csv", table.to_csv(index=False, float_format="%.6g", lineterminator="\r\n"))
    journal.write(_PAGE, _page(done))
    click.echo(f"{done}\nFigures: {output / _PAGE}")


def _page(done: "Study") -> str:
    from plotly.offline import get_plotlyjs

    from foilscope.plots import study_dimensions, study_recovery

    sections = {
        "Dimensions kept": (
            study_dimensions(done),
            "Means over the fits. By the paper's norms, single slopes can be read where r² is over 0.9, "
            "and sets of slopes where it is over 0.7.",
        ),
        "Agreement with the true slopes": (
            study_recovery(done, "r_squared"),
            "Medians over the fits that kept the dimension, shown where at least half did. "
            "Marginal likelihood is Bock's model with a weak normal penalty.",
        ),
        "Shrinkage": (
            study_recovery(done, "slope"),
            "Under 1, estimates are too small, which r² cannot show.",
        ),
    }
    config = {"displaylogo": False, "toImageButtonOptions": {"format": "svg"}}
    body = "".join(
        f"<h2>{heading}</h2><p>{caption}</p>"
        + chart.to_html(config, full_html=False, include_plotlyjs=False, div_id=f"figure{place}")
        for place, (heading, (chart, caption)) in enumerate(sections.items())
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,"><title>Simulation study · foilscope</title>
<style>body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: auto; padding: 1rem }}</style>
<script>{get_plotlyjs()}</script></head>
<body><h1>Simulation study</h1>
<p>The design of Segado et al. (2025): 30 items of five options, and each dimension γ times as strong as the
last. Engine: {done.plan.engine}. Replications: {done.plan.replications:,}. Seed: {done.plan.seed}.
{" ".join(note.message for note in done.notes)} Bars span the middle 80% of fits.</p>
{body}</body></html>
"""
