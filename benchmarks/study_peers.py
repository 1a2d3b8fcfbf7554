"""A few of the study's replications, fitted by the paper's recipe and by R mirt as well.

python benchmarks/study_peers.py recipe FOLDER    about 4 minutes; resumes in FOLDER; needs the svi extra
python benchmarks/study_peers.py mirt             about 3 minutes; needs Rscript with mirt
python benchmarks/study_peers.py mirt --no-peer   seconds; foilscope's own rows alone
"""

import subprocess
import tempfile
from itertools import product
from pathlib import Path

import click
import numpy as np
import pandas as pd

import foilscope as fs
from foilscope import simulate
from foilscope.studies.design import MARGINAL, ONE_DIMENSION, Fit, estimate


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--replications", default=1, show_default=True)
def recipe(folder: Path, replications: int) -> None:
    """Print r squared and slope, as means over the dimensions that both engines keep."""
    part = {"designs": ["gamma-0.512", ONE_DIMENSION], "sizes": [50, 200, 600], "replications": replications}
    studies = [fs.run_study(folder, engine="svi", **part), fs.run_study(jobs=1, **part)]
    fits = pd.concat(study.fits for study in studies).query("method != @MARGINAL")
    recovery = pd.concat(study.recovery for study in studies).query("method != @MARGINAL")
    common = recovery[recovery.duplicated(["design", "people", "replication", "dimension"], keep=False)]
    cell = ["design", "people", "method"]
    table = fits.groupby(cell)[["converged", "kept", "spurious"]].mean()
    click.echo(table.join(common.groupby(cell)[["r_squared", "slope"]].mean()).round(3).to_string())


@main.command()
@click.option("--replications", default=5, show_default=True)
@click.option("--people", "sizes", multiple=True, default=(50, 200, 2000), show_default=True)
@click.option("--rscript", default="Rscript", show_default=True)
@click.option("--peer/--no-peer", default=True, help="Whether to run mirt itself.")
def mirt(replications: int, sizes: tuple[int, ...], rscript: str, peer: bool) -> None:
    """Print medians. mirt has no slope for an option that nobody chose, so all are judged without those."""
    rows = []
    for people, replication in product(sizes, range(1, replications + 1)):
        truth = Fit(ONE_DIMENSION, people, "mirt", replication).draw(seed=0)
        orders = options_by_score(truth.responses)
        fitted = {"mirt": mirt_slopes(truth.responses, orders, rscript)} if peer else {}
        for method in ("newton", MARGINAL):
            fit = estimate(truth.responses, method)
            fitted[method] = fit.slopes.iloc[:, 0], fit.converged

        chosen = option_index(orders)
        for method, (slopes, converged) in fitted.items():
            measures = agreement(truth.slopes["dim1"][chosen], slopes[chosen])
            rows.append({"people": people, "method": method, "converged": converged, **measures})
    cells = pd.DataFrame(rows).groupby(["people", "method"])
    table = cells.agg({"converged": "sum", "r_squared": "median", "slope": "median"})
    click.echo(table.round(3).to_string())


def options_by_score(responses: fs.Responses) -> dict[str, pd.Index]:
    """Return the chosen options of each item that has two or more, by the mean score of their choosers.

    mirt anchors an item's first and last option, and can stop short unless they are its worst and best.
    """
    scores = pd.Series(responses.sum_scores, responses.persons)
    orders = {}
    for item, answers in responses.to_frame().items():
        if answers.nunique() > 1:
            orders[item] = scores.groupby(answers).mean().sort_values().index
    return orders


def option_index(orders: dict[str, pd.Index]) -> pd.MultiIndex:
    pairs = [(item, option) for item, options in orders.items() for option in options]
    return pd.MultiIndex.from_tuples(pairs, names=["item", "option"])


def mirt_slopes(responses: fs.Responses, orders: dict[str, pd.Index], rscript: str) -> tuple[pd.Series, bool]:
    """Return mirt's slopes for the options in `orders`, and whether it converged."""
    answers = responses.to_frame()
    coded = pd.DataFrame({item: order.get_indexer(answers[item]) for item, order in orders.items()})
    with tempfile.TemporaryDirectory() as folder:
        answers_file = Path(folder, "answers.csv")
        slopes_file = Path(folder, "slopes.csv")
        coded.to_csv(answers_file, index=False)
        subprocess.run([rscript, Path(__file__).with_suffix(".R"), answers_file, slopes_file], check=True)
        result = pd.read_csv(slopes_file)
    return result["slope"].set_axis(option_index(orders)), bool(result["converged"].all())


def agreement(truth: pd.Series, estimated: pd.Series) -> dict[str, float]:
    """Compare two sets of slopes, centred within items. The direction of the scale is arbitrary."""
    x = truth - truth.groupby(level="item").transform("mean")
    y = estimated - estimated.groupby(level="item").transform("mean")
    return {"r_squared": float(simulate.r_squared(x, y)), "slope": np.abs(x @ y) / (x @ x)}


if __name__ == "__main__":
    main()
