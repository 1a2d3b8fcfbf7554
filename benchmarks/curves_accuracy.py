"""How well the curves recover simulated truth, and the figures on real data.

python benchmarks/curves_accuracy.py simulated    about 2 minutes
python benchmarks/curves_accuracy.py pairs        about 2 minutes
python benchmarks/curves_accuracy.py real         about 30 seconds; needs ../shared
"""

import sys
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import ndtr

import foilscope as fs

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
sys.path.insert(0, str(ROOT / "tests"))

from curves.simulated import SHAPES, band_coverage, truth  # noqa: E402

FIRST_SEED = 400
# The items whose entropies Ramsay et al. give in their Table 1.
TABLE_1_ITEMS = ["Item41", "Item43", "Item46", "Item61"]


@click.group()
def main() -> None:
    pass


def recovery(shape: str, n_persons: int, n_items: int, seed: int, method: str) -> dict[str, float]:
    """Fit one simulated test, and compare its scope, bands and scores with the truth."""
    true = truth(shape, seed, n_items)
    responses, theta = true.draw(n_persons, seed)
    curves = fs.fit_curves(responses, method)
    scope = true.scope(0.05, 0.95)
    low, high = curves.scope_interval(central=True)
    shortest, longest = curves.scope_interval()

    scores = curves.scores
    percentile = pd.Series(100 * ndtr(theta), index=scores.index)
    is_covered = percentile.between(scores["index_low"], scores["index_high"], inclusive="neither")
    errors = (scores["index"] - percentile).abs()
    return {
        "scope ratio": curves.central_scope / scope,
        "within 10%": abs(curves.central_scope / scope - 1) < 0.1,
        "central interval": low < scope < high,
        "whole interval": shortest < true.scope(*ndtr([-3, 3])) < longest,
        "bands": band_coverage(curves, true),
        "score intervals": is_covered.mean(),
        "1.96 se": (errors < 1.96 * scores["index_se"]).mean(),
        "median index": scores["index"].median(),
        "converged": curves.converged,
    }


@main.command()
@click.option("--seeds", default=10, show_default=True)
@click.option("--items", default=30, show_default=True)
@click.option("--size", "sizes", multiple=True, default=(40, 100, 1_000, 5_000), show_default=True)
@click.option("--method", default="marginal", type=click.Choice(["marginal", "nominal"]))
def simulated(seeds: int, items: int, sizes: tuple[int, ...], method: str) -> None:
    """Central scope over its true value, and the coverage of the 95% bands and intervals."""
    rows = [
        {"people": size, "shape": shape} | recovery(shape, size, items, seed, method)
        for size in sizes
        for shape in (*SHAPES, "credit")
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    ]
    means = pd.DataFrame(rows).groupby(["people", "shape"], sort=False).mean()
    click.echo(means.round(3).to_string())


def pair_trial(shape: str, n_persons: int, n_items: int, seed: int) -> dict[str, bool]:
    """Look for dependent pairs in one simulated test: first with none, then with the first pair planted."""
    responses, _ = truth(shape, seed, n_items).draw(n_persons, seed)
    curves = fs.fit_curves(responses)
    null = fs.item_dependence(curves).pairs["dependent"]
    top = fs.item_dependence(curves, band=(80, 100)).pairs["dependent"]

    copying = np.random.default_rng(seed).random(n_persons) < 0.3
    codes = responses.codes.copy()
    codes[copying, 1] = codes[copying, 0]
    copied = fs.Responses.from_codes(codes, responses.items, scale=responses.scale)
    found = fs.item_dependence(copied).pairs["dependent"]
    return {
        "false": null.any(),
        "false in top fifth": top.any(),
        "found": found[0],
        "false beside it": found[1:].any(),
    }


@main.command()
@click.option("--seeds", default=10, show_default=True)
def pairs(seeds: int) -> None:
    """Shares of tests with any false pair; and with a pair found in which 30% of people repeat an answer."""
    rows = [
        {"people": size, "items": items} | pair_trial(shape, size, items, seed)
        for size, items in ((40, 30), (150, 30), (600, 30), (1_000, 8), (5_000, 30))
        for shape in SHAPES
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    ]
    click.echo(pd.DataFrame(rows).groupby(["people", "items"]).mean().round(2).to_string())


def spearman(first: pd.Series, second: pd.Series) -> float:
    """Return the rank correlation of two columns, paired by row and not by label."""
    return pd.Series(first.to_numpy()).corr(pd.Series(second.to_numpy()), method="spearman")


def report_cycle(responses: fs.Responses) -> None:
    """Print the cycle's figures for ten seeds, which TestGardener and the paper also give."""
    reference = pd.read_csv(SHARED / "reference" / "testgardener_index.csv")["index"]
    rows = []
    for seed in range(10):
        curves = fs.fit_curves(responses, "cycle", seed=seed)
        first = curves.history.loc[1].add_suffix(" 1")
        last = curves.history.loc[20].add_suffix(" 20")
        agreement = spearman(curves.scores["index"], reference)
        entropies = fs.item_dependence(curves, band=(80, 100)).entropy[TABLE_1_ITEMS]
        rows.append({**first, **last, "rank correlation": agreement, **entropies})
    table = pd.DataFrame(rows)
    summary = pd.DataFrame({"seed 0": table.loc[0], "least": table.min(), "most": table.max()})
    click.echo(summary.round(3).to_string())


def report_nominal(responses: fs.Responses) -> None:
    """Print the nominal model's log-likelihood, and how far its probabilities are from R mirt's."""
    curves = fs.fit_curves(responses, "nominal", "ignore")
    ours = curves.probabilities(curves.model.index_at(np.arange(-2.0, 3)))
    mirt = pd.read_csv(SHARED / "reference" / "mirt_probabilities.csv", dtype={"option": str})
    theirs = mirt.set_index(["item", "option"]).loc[ours.index]
    gap = np.abs(ours.to_numpy() - theirs.to_numpy()).max()
    click.echo(f"Nominal log-likelihood {curves.log_likelihood().sum():.1f}; largest gap to mirt {gap:.4f}")


def report_marginal(responses: fs.Responses) -> None:
    """Print how well each method predicts every fifth person, and how stable the marginal curves are."""
    is_held_out = np.arange(responses.n_persons) % 5 == 0
    seen, unseen = responses.take(~is_held_out), responses.take(is_held_out)

    def held_out(training: fs.Responses, method: str) -> float:
        return fs.fit_curves(training, method, "ignore").log_likelihood(unseen).mean()

    for method in ("marginal", "cycle", "nominal"):
        click.echo(f"Held out, {method}: {held_out(seen, method):.3f}")

    leads, ratios = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + 10):
        few = seen.take(np.random.default_rng(seed).permutation(seen.n_persons)[:300])
        leads.append(held_out(few, "marginal") - held_out(few, "nominal"))
        order = np.random.default_rng(seed).permutation(responses.n_persons)
        scopes = [fs.fit_curves(responses.take(order[half::2])).central_scope for half in (0, 1)]
        ratios.append(max(scopes) / min(scopes))
    click.echo(f"Lead over the nominal model from 300 people: {min(leads):.3f} to {max(leads):.3f}")
    click.echo(f"Largest gap between halves' central scopes: {max(ratios) - 1:.1%}")

    curves = fs.fit_curves(responses)
    top = curves.probabilities(97.5).loc["Item39", 97.5]
    click.echo(f"{curves}\nItem 39 at index 97.5: {top.round(2).to_dict()}")


def report_height() -> None:
    """Print how well each method's index on the height inventory follows people's reported height."""
    folder = SHARED / "data" / "height_inventory"
    responses = fs.read(folder / "responses.csv", scale=True)
    height = pd.read_csv(folder / "people.csv")["HeightCM"]
    scores = {}
    for method in ("marginal", "cycle", "nominal"):
        scores[method] = fs.fit_curves(responses, method).scores["index"]
    scores["mean rating"] = responses.to_frame().astype(float).mean(axis=1)
    for name, values in scores.items():
        click.echo(f"Rank correlation with height, {name}: {spearman(values, height):.3f}")


@main.command()
def real() -> None:
    """swesat13b against TestGardener, R mirt and held-out people; the height inventory against height."""
    folder = SHARED / "data" / "swesat13b"
    responses = fs.read(folder / "responses.csv", key=folder / "key.csv")
    report_cycle(responses)
    report_nominal(responses)
    report_marginal(responses)
    report_height()


if __name__ == "__main__":
    main()
