"""The three fits against R mirt's nominal fit in the same run, and their growth with the data.

python benchmarks/curves_speed.py mirt --rscript PATH    about a minute; needs ../shared and R with mirt
python benchmarks/curves_speed.py scale --people 1000000 --items 45
python benchmarks/curves_speed.py shown                  about half a minute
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

# How many times as fast as mirt each fit must be, with all its outputs.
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
    """Number each item's options by their choosers' mean score, without which mirt misses the maximum."""
    answers = responses.to_frame()
    scores = pd.Series(responses.sum_scores, responses.persons)
    return answers.apply(lambda column: column.map(scores.groupby(column).mean().rank()))


def time_mirt(responses: fs.Responses, rscript: str) -> tuple[float, float]:
    """Return the seconds that R mirt takes for the nominal model, and the log-likelihood that it reaches."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "answers.csv"
        ordered_by_score(responses).to_csv(file, index=False)
        run = subprocess.run([rscript, "-e", R_FIT, file], capture_output=True, text=True, check=True)
    seconds, log_likelihood = map(float, run.stdout.split()[-2:])
    return seconds, log_likelihood


def time_fit(responses: fs.Responses, method: str, blanks: str) -> tuple[float, float]:
    """Return the seconds for the fit, and for the fit with its scores, intervals and tables."""
    began = time.perf_counter()
    curves = fs.fit_curves(responses, method, blanks)
    fitted = time.perf_counter()
    curves.tables()
    curves.scope_interval()
    curves.scores  # noqa: B018 (computed on first use)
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
    seconds = {}
    for method, blanks in runs.items():
        repeats = [time_fit(responses, method, blanks) for _ in range(3)]
        seconds[method] = np.median(repeats, axis=0)
    table = pd.DataFrame(seconds, index=["fit", "with outputs"]).T
    speed_ups = (theirs / table).add_prefix("speed-up, ")
    click.echo(table.join(speed_ups).round(2).to_string())
    if theirs / table["with outputs"].max() < LEAST_SPEED_UP:
        raise click.ClickException(f"A fit is less than {LEAST_SPEED_UP} times as fast as mirt.")


def exam(n_persons: int, n_items: int) -> fs.Responses:
    """Simulate answers to items of five options, with guessing, and leave 1% of them blank."""
    true = truth("guessing", 0, n_items, n_options=5)
    rng = np.random.default_rng(0)
    parts = []
    for start in range(0, n_persons, 2_000):
        part, _ = true.draw(min(2_000, n_persons - start), start)
        part.codes[rng.random(part.codes.shape) < 0.01] = Missing.BLANK
        parts.append(part.codes)
    return fs.Responses.from_codes(np.concatenate(parts), part.items)


def stages(responses: fs.Responses, method: str = "marginal") -> pd.Series:
    """Return the seconds for the fit, for its scores and tables, and for the diagnostics."""
    marks = [time.perf_counter()]
    curves = fs.fit_curves(responses, method)
    marks.append(time.perf_counter())
    curves.tables()
    curves.scores  # noqa: B018 (computed on first use)
    marks.append(time.perf_counter())
    fs.diagnose(responses, curves)
    marks.append(time.perf_counter())
    return pd.Series(np.diff(marks), ["fit", "scores and tables", "diagnose"], name="seconds")


@main.command()
@click.option("--people", default=100_000, show_default=True)
@click.option("--items", default=45, show_default=True)
@click.option("--method", default="marginal", show_default=True)
def scale(people: int, items: int, method: str) -> None:
    """Seconds and peak memory, with memory tracing on."""
    responses = exam(people, items)
    tracemalloc.start()
    click.echo(stages(responses, method).round(1).to_string())
    click.echo(f"peak {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


@main.command()
def shown() -> None:
    """Seconds for 10,000 people who see all of 1,000 items, 15% at random, or 3 blocks out of 20."""
    whole = exam(10_000, 1_000)
    rng = np.random.default_rng(1)
    blocks = (np.arange(1_000) // 50 - rng.integers(20, size=(10_000, 1))) % 20
    designs = {"all": True, "random": rng.random(blocks.shape) < 0.15, "booklets": np.isin(blocks, (0, 1, 3))}
    table = pd.DataFrame()
    for name, is_shown in designs.items():
        codes = np.where(is_shown, whole.codes, Missing.NOT_SHOWN)
        table[name] = stages(fs.Responses.from_codes(codes, whole.items))
    table.loc["sum"] = table.sum()
    table.loc["share of all"] = table.loc["sum"] / table.loc["sum", "all"]
    click.echo(table.round(2).to_string())


if __name__ == "__main__":
    main()
