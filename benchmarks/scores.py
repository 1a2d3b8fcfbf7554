"""The default score against the sum, and the links between forms against the truth.

python benchmarks/scores.py real       scores from 16 items predict the rest; about 2 minutes; needs ../shared
python benchmarks/scores.py captured   a habit of leaving blanks, and one strong rule; about 30 seconds
python benchmarks/scores.py linking    gaps between cohorts, and drift; about 2 minutes; needs ../shared
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata, spearmanr

import foilscope as fs
from foilscope.responses import Missing

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
sys.path.insert(0, str(ROOT / "tests"))

from curves.simulated import cohort, columns, truth, two_forms, with_a_rule, with_omitters  # noqa: E402

TESTS = ("swesat13b", "swesat22b_quant", "sat12", "sphere_fci", "sphere_fmce")
# The number of items from which the others are predicted.
SHORT_TEST = 16
# For linking: the items on a form, those that two forms share, those of both, and the people in a cohort.
FORM = 35
SHARED_ITEMS = 10
BOTH_FORMS = 2 * FORM - SHARED_ITEMS
COHORT = 1_000


@click.group()
@click.option("--seeds", default=20, show_default=True)
@click.option("--first-seed", default=900, show_default=True)
@click.pass_context
def main(context: click.Context, seeds: int, first_seed: int) -> None:
    context.obj = range(first_seed, first_seed + seeds)


def load(name: str) -> fs.Responses:
    return fs.read(SHARED / "data" / name / "responses.csv", key=SHARED / "data" / name / "key.csv")


def lead(scores: pd.DataFrame, responses: fs.Responses, criterion: np.ndarray) -> float:
    """Return the score's rank correlation with the criterion, less the sum's."""
    # An empty sheet comes last in both.
    thetas = scores["theta"].fillna(-9)
    return spearmanr(thetas, criterion)[0] - spearmanr(responses.sum_scores, criterion)[0]


def prediction(test: fs.Responses, n_persons: int, seed: int) -> dict[str, float]:
    """Fit some random items on `n_persons`, and see how well the scores predict the other items' sum."""
    rng = np.random.default_rng([seed, n_persons])
    items = rng.permutation(test.n_items)
    short = columns(test, items[:SHORT_TEST])
    criterion = columns(test, items[SHORT_TEST:]).sum_scores
    persons = rng.permutation(test.n_persons)
    seen_rows, unseen_rows = persons[:n_persons], persons[n_persons:][:1_000]
    seen, unseen = short.take(seen_rows), short.take(unseen_rows)
    curves = fs.fit_curves(seen)
    before = curves.model.score(unseen)

    # One random answer of each unseen person is put right.
    keys = np.array([item.is_key.argmax() for item in short.items], dtype=np.int8)
    mended_items = rng.integers(SHORT_TEST, size=unseen.n_persons)
    cells = np.arange(unseen.n_persons), mended_items
    was_wrong = unseen.codes[cells] != keys[mended_items]
    codes = unseen.codes.copy()
    codes[cells] = keys[mended_items]
    change = curves.model.score(replace(unseen, codes=codes))["theta"] - before["theta"]
    return {
        "lead, new people": lead(before, unseen, criterion[unseen_rows]),
        "lead, own people": lead(curves.scores, seen, criterion[seen_rows]),
        "lowered": (change[was_wrong] < 0).mean(),
    }


@main.command()
@click.pass_obj
def real(seeds: range) -> None:
    """The score's lead over the sum in predicting the other items; how often a right answer lowers it."""
    rows = []
    for name in TESTS:
        test = load(name)
        for size in (20, 30, 60, 150, 1_000):
            if size < test.n_persons:
                rows += [{"test": name, "people": size} | prediction(test, size, seed) for seed in seeds]
    table = pd.DataFrame(rows).groupby(["test", "people"], sort=False).mean()
    for name, column in table.items():
        click.echo(f"{name}\n{column.unstack().round(3).to_string()}")


@main.command()
@click.pass_obj
def captured(seeds: range) -> None:
    """The score's lead over the sum in rank correlation with simulated ability."""
    designs = {"blanks": with_omitters, "rule on 8": lambda *a: with_a_rule(*a, 8), "rule on 12": with_a_rule}
    rows = []
    for name, design in designs.items():
        for size in (150, 1_000):
            for seed in seeds:
                responses, theta = design(size, seed)
                gain = lead(fs.fit_curves(responses).scores, responses, theta)
                rows.append({"design": name, "people": size, "lead": gain})
    click.echo(pd.DataFrame(rows).groupby(["design", "people"])["lead"].agg(["mean", "min"]).round(3))


def real_cohorts(test: fs.Responses, seed: int) -> tuple[fs.Responses, fs.Responses]:
    """Draw two cohorts, made unequal by their score on items that neither form uses."""
    rng = np.random.default_rng(seed)
    items = rng.permutation(test.n_items)
    used, spare = columns(test, items[:BOTH_FORMS]), columns(test, items[BOTH_FORMS:])
    level = ndtri(rankdata(spare.sum_scores) / (test.n_persons + 1))
    strong = level + rng.normal(0, 1.3, test.n_persons) > 0
    weak_rows = rng.permutation(np.flatnonzero(~strong))[:COHORT]
    strong_rows = rng.permutation(np.flatnonzero(strong))[:COHORT]
    return used.take(weak_rows), used.take(strong_rows)


def gap(populations: pd.DataFrame) -> float:
    """Return the last population's effect size."""
    return populations["effect_size"].iloc[-1]


def mirt_gap(pooled: fs.Responses, rscript: str) -> float:
    """Return the effect size under R mirt's two-parameter logistic model, with the cohorts' items equal."""
    right = pooled.codes == [item.is_key.argmax() for item in pooled.items]
    program = """
        library(mirt)
        x <- read.csv(commandArgs(TRUE)[1])
        equal <- c("slopes", "intercepts", "free_means", "free_var")
        cohorts <- gl(2, nrow(x) / 2)
        fit <- multipleGroup(x, 1, cohorts, invariance = equal, quadpts = 25, TOL = 5e-4, verbose = FALSE)
        second <- coef(fit, simplify = TRUE)[[2]]
        cat(second$means / sqrt((1 + second$cov) / 2))
    """
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder) / "right.csv", Path(folder) / "link.R"
        pd.DataFrame(np.where(pooled.codes == Missing.NOT_SHOWN, np.nan, right)).to_csv(data, index=False)
        script.write_text(program)
        return float(subprocess.run([rscript, script, data], capture_output=True, check=True).stdout)


def link(first: fs.Responses, second: fs.Responses, rscript: str | None = None) -> dict[str, float]:
    """Link two real cohorts by pooling and by anchoring. The truth is their gap on all the items."""
    old, new, pooled, whole = two_forms(first, second, SHARED_ITEMS)
    anchored = fs.fit_curves(new, anchor=fs.fit_curves(old))
    return {
        "all items": gap(fs.fit_curves(whole, group="cohort").populations),
        "pooled": gap(fs.fit_curves(pooled).populations),
        "anchored": gap(anchored.populations),
        "any freed": not anchored.anchors["held"].all(),
    } | ({"mirt": mirt_gap(pooled, rscript)} if rscript else {})


def simulated_link(seed: int) -> dict[str, float]:
    """Link two simulated cohorts that lie 0.8 apart, and then look for an anchor that was made harder."""
    true = truth("guessing", seed, BOTH_FORMS)
    first = cohort(true, COHORT, mean=0, seed=[seed, 1])
    second = cohort(true, COHORT, mean=0.8, seed=[seed, 2])
    old, new, pooled, _ = two_forms(first, second, SHARED_ITEMS)
    saved = fs.fit_curves(old)
    anchored = fs.fit_curves(new, anchor=saved)
    figures = {}
    for name, fit in (("pooled", fs.fit_curves(pooled)), ("anchored", anchored)):
        row = fit.populations.iloc[-1]
        figures |= {
            name: row["effect_size"],
            f"{name} covers": row["effect_size_low"] < 0.8 < row["effect_size_high"],
        }

    drifting = FORM - 1
    harder = cohort(true, COHORT, mean=0.8, seed=[seed, 2], drifts={drifting: 0.6})
    _, drifted, _, _ = two_forms(first, harder, SHARED_ITEMS)
    found = not fs.fit_curves(drifted, anchor=saved).anchors["held"][first.item_names[drifting]]
    return figures | {"any freed": not anchored.anchors["held"].all(), "drift found": found}


@main.command()
@click.option("--rscript", help="The Rscript of an R that has mirt, to compare with its multipleGroup.")
@click.pass_obj
def linking(seeds: range, rscript: str | None) -> None:
    """Effect sizes between two cohorts of 1,000, whose forms of 35 items share ten."""
    for name in TESTS[:2]:
        test = load(name)
        table = pd.DataFrame([link(*real_cohorts(test, seed), rscript) for seed in seeds]).astype(float)
        for column in table.columns.intersection(["pooled", "anchored"]):
            for reference in table.columns.intersection(["all items", "mirt"]):
                table[f"{column} / {reference}"] = table[column] / table[reference]
        click.echo(f"{name}\n{table.agg(['mean', 'std']).T.round(3)}")
    table = pd.DataFrame([simulated_link(seed) for seed in seeds]).astype(float)
    click.echo(f"Simulated, with a gap of 0.8\n{table.agg(['mean', 'std']).T.round(3)}")


if __name__ == "__main__":
    main()
