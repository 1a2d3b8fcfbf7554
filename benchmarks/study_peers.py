"""A few of the study's replications, fitted by the paper's recipe and by R mirt as well.

python benchmarks/study_peers.py recipe FOLDER    about 4 minutes; resumes in FOLDER; needs the svi extra
python benchmarks/study_peers.py mirt             about 3 minutes; needs Rscript with mirt
"""

import subprocess
import tempfile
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
    """r squared and slope are means over the dimensions that both engines keep."""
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
def mirt(replications: int, sizes: tuple[int, ...], rscript: str) -> None:
    """Medians. mirt has no slope for an option that nobody chose, so all methods are judged without those."""
    rows = []
    for people in sizes:
        for replication in range(1, replications + 1):
            truth = Fit(ONE_DIMENSION, people, "mirt", replication).draw(seed=0)
            fitted = {"mirt": mirt_slopes(truth.responses, rscript)}
            for method in ("newton", MARGINAL):
                own = estimate(truth.responses, method)
                fitted[method] = own.slopes.iloc[:, 0], own.converged
            chosen = fitted["mirt"][0].index
            for method, (slopes, converged) in fitted.items():
                measures = agreement(truth.slopes["dim1"][chosen], slopes[chosen])
                rows.append({"people": people, "method": method, "converged": converged, **measures})
    cells = pd.DataFrame(rows).groupby(["people", "method"])
    table = cells.agg({"converged": "sum", "r_squared": "median", "slope": "median"})
    click.echo(table.round(3).to_string())


def mirt_slopes(responses: fs.Responses, rscript: str) -> tuple[pd.Series, bool]:
    """mirt anchors an item's first and last option, and can stop short unless they are its worst and best."""
    answers, scores = responses.to_frame(), pd.Series(responses.sum_scores, responses.persons)
    orders = {item: scores.groupby(column).mean().sort_values().index for item, column in answers.items()}
    coded = pd.DataFrame({item: order.get_indexer(answers[item]) for item, order in orders.items()})
    coded = coded.loc[:, coded.nunique() > 1]
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "answers.csv"), Path(folder, "slopes.csv")
        coded.to_csv(given, index=False)
        subprocess.run([rscript, Path(__file__).with_suffix(".R"), given, written], check=True)
        result = pd.read_csv(written)
    options = [(item, option) for item in coded for option in orders[item]]
    index = pd.MultiIndex.from_tuples(options, names=["item", "option"])
    return result["slope"].set_axis(index), bool(result["converged"].all())


def agreement(truth: pd.Series, estimated: pd.Series) -> dict[str, float]:
    """Both are centred within items. The direction of the scale is arbitrary."""
    x, y = (each - each.groupby(level="item").transform("mean") for each in (truth, estimated))
    return {"r_squared": float(simulate.r_squared(x, y)), "slope": np.abs(x @ y) / (x @ x)}


if __name__ == "__main__":
    main()
