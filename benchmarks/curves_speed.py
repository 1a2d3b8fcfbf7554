"""The three fits against R mirt's nominal fit in the same run, and their growth with the data.

python benchmarks/curves_speed.py mirt --rscript PATH    about a minute; needs ../shared and R with mirt
python benchmarks/curves_speed.py scale --people 1000000 --items 45
python benchmarks/curves_speed.py scale --people 20000 --items 1000 --shown 0.15
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import click
import numpy as np
import pandas as pd

import foilscope as fs
from foilscope.responses import Missing

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from curves.simulated import truth  # noqa: E402

LEAST_SPEED_UP = 10
R_FIT = (
    "answers <- read.csv(commandArgs(TRUE)[1]); suppressMessages(library(mirt)); "
    "took <- system.time(fit <- mirt(answers, 1, 'nominal', verbose = FALSE)); "
    "cat(took[['elapsed']], format(extract.mirt(fit, 'logLik'), nsmall = 1))"
)


@click.group()
def main() -> None:
    pass


def ordered_by_score(responses: fs.Responses) -> pd.DataFrame:
    """Each item's options numbered by their choosers' mean score, without which mirt misses the maximum."""
    answers, scores = responses.to_frame(), pd.Series(responses.sum_scores, responses.persons)
    return answers.apply(lambda column: column.map(scores.groupby(column).mean().rank()))


def time_mirt(responses: fs.Responses, rscript: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "answers.csv"
        ordered_by_score(responses).to_csv(file, index=False)
        run = subprocess.run([rscript, "-e", R_FIT, file], capture_output=True, text=True, check=True)
    seconds, log_likelihood = map(float, run.stdout.split()[-2:])
    return seconds, log_likelihood


def time_fit(responses: fs.Responses, method: str, blanks: str) -> tuple[float, float]:
    """Seconds for the fit, and for the fit with its scores, intervals and tables."""
    began = time.perf_counter()
    curves = fs.fit_curves(responses, method, blanks)
    fitted = time.perf_counter()
    curves.tables()
    curves.scope_interval()
    return fitted - began, time.perf_counter() - began


@main.command()
@click.option("--rscript", default="Rscript", show_default=True)
def mirt(rscript: str) -> None:
    """Fails unless each fit, with all its outputs, takes at most a tenth of mirt's time."""
    folder = ROOT.parent / "shared" / "data" / "swesat13b"
    responses = fs.read(folder / "responses.csv", key=folder / "key.csv")
    theirs, log_likelihood = time_mirt(responses, rscript)
    click.echo(f"R mirt: {theirs:.1f} s to a log-likelihood of {log_likelihood:.1f}")
    runs = {"marginal": "option", "cycle": "option", "nominal": "ignore"}
    seconds = {
        m: np.median([time_fit(responses, m, blanks) for _ in range(3)], axis=0) for m, blanks in runs.items()
    }
    table = pd.DataFrame(seconds, index=["fit", "with outputs"]).T
    click.echo(table.join((theirs / table).add_prefix("speed-up, ")).round(2).to_string())
    if theirs / table["with outputs"].max() < LEAST_SPEED_UP:
        raise click.ClickException(f"A fit is less than {LEAST_SPEED_UP} times as fast as mirt.")


@main.command()
@click.option("--people", default=100_000, show_default=True)
@click.option("--items", default=45, show_default=True)
@click.option("--shown", default=1.0, show_default=True, help="The share of the items that each person sees.")
@click.option("--method", default="marginal", show_default=True)
def scale(people: int, items: int, shown: float, method: str) -> None:
    """Time and peak memory on simulated answers, 1% of them blank."""
    true, rng, parts = truth("guessing", 0, items, n_options=5), np.random.default_rng(0), []
    for start in range(0, people, 2_000):
        part, _ = true.draw(min(2_000, people - start), start)
        part.codes[rng.random(part.codes.shape) < 0.01] = Missing.BLANK
        part.codes[rng.random(part.codes.shape) > shown] = Missing.NOT_SHOWN
        parts.append(part.codes)
    responses = fs.Responses.from_codes(np.concatenate(parts), part.items)
    tracemalloc.start()
    marks = [time.perf_counter()]

    def report(stage: str) -> None:
        marks.append(time.perf_counter())
        click.echo(
            f"{stage}: {marks[-1] - marks[-2]:.1f} s, peak {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
        )

    curves = fs.fit_curves(responses, method)
    report(f"Fit, {len(curves.history)} cycles")
    curves.tables()
    report("Scores and tables")
    report(f"Item pairs, {len(fs.item_dependence(curves).dependent)} named")


if __name__ == "__main__":
    main()
