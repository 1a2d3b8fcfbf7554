"""The default engine of `fit_nominal`: its accuracy and its speed. Only `real` uses real answers.

python benchmarks/nominal.py real      prediction of held-out people in public data; needs ../shared
python benchmarks/nominal.py recipe    against the paper's recipe; about 15 minutes, and needs the svi extra
python benchmarks/nominal.py recipe --size 10000 --seeds 1
python benchmarks/nominal.py rate      against the machine's rate of matrix products
python benchmarks/nominal.py growth    more items, more options, and 15% of the items shown
python benchmarks/nominal.py large     300,000 and a million people, with the rotation
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import click
import numpy as np
import pandas as pd

import foilscope as fs
from foilscope import simulate
from foilscope.nominal import Nominal
from foilscope.responses import Missing

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@click.group()
def main() -> None:
    # Kernels are compiled, or loaded from their cache, before anything is timed.
    fs.fit_nominal(simulate.nominal(100).responses)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """Return the median wall time of `work`."""

    def seconds() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return float(np.median([seconds() for _ in range(repeats)]))


def timed_fit(responses: fs.Responses, repeats: int = 3, **settings: object) -> tuple[Nominal, float]:
    """Return a fit and its median time. The `settings` go to `fit_nominal`."""
    fits = []
    seconds = median_seconds(lambda: fits.append(fs.fit_nominal(responses, **settings)), repeats)
    # The recipe always takes its 30,000 steps, and with few people its bound is too noisy to seem settled.
    if not fits[0].converged and fits[0].engine != "svi":
        raise click.ClickException("The fit did not converge.")
    return fits[0], seconds


@main.command()
def real() -> None:
    """Print the gain over one dimension, in nats a person, on a quarter of the people that no fit saw."""
    for folder in sorted(DATA.glob("*/")):
        key = folder / "key.csv"
        responses = fs.read(folder / "responses.csv", key=key if key.exists() else None)
        fit, _ = timed_fit(responses, repeats=1)
        unseen = np.random.default_rng(0).permutation(responses.n_persons) % 4 == 0
        training = responses.take(~unseen)
        test = responses.take(unseen)
        one_dimension = fs.fit_nominal(training, max_dims=1)
        gains = fs.fit_nominal(training).log_likelihood(test) - one_dimension.log_likelihood(test)
        click.echo(
            f"{folder.name}: {responses.n_persons:,} x {responses.n_items}, {fit.n_dims} kept, "
            f"{len(fit.history)} sweeps, gain {gains.mean():.2f} +- {gains.sem():.2f}"
        )


@main.command()
@click.option("--seeds", default=3, show_default=True)
@click.option("--size", "sizes", multiple=True, default=(200, 2000, 10_000), show_default=True)
def recipe(seeds: int, sizes: tuple[int, ...]) -> None:
    """Compare the engines in the paper's design, by means over the dimensions that both keep."""
    rows = []
    for size in sizes:
        for seed in range(201, 201 + seeds):
            truth = simulate.nominal(size, gamma=0.8, seed=seed)
            runs = {
                "newton": timed_fit(truth.responses, repeats=5, max_dims=12),
                "svi": timed_fit(truth.responses, repeats=1, max_dims=12, engine="svi"),
            }
            common = min(fit.n_dims for fit, _ in runs.values())
            for engine, (fit, seconds) in runs.items():
                recovered = simulate.recovery(truth, fit)
                means = recovered.head(common).mean()
                rows.append(
                    {"people": size, "engine": engine, "dims": fit.n_dims, **means, "seconds": seconds}
                )
                by_dimension = recovered.r_squared.round(3).tolist()
                click.echo(f"{size} people, seed {seed}, {engine}: {by_dimension}", err=True)
    table = pd.DataFrame(rows).groupby(["people", "engine"]).mean().unstack()
    table["speed-up", ""] = table["seconds", "svi"] / table["seconds", "newton"]
    click.echo(table.round(3).to_string())


@main.command()
def rate() -> None:
    """Print the operations in the engine's products over a fit's whole time, against BLAS's rate."""
    square = np.ones((3000, 3000), dtype=np.float32)
    peak = 2 * 3000**3 / min(median_seconds(lambda: square @ square, 1) for _ in range(3))
    responses = simulate.nominal(10_000, seed=201).responses
    fit, seconds = timed_fit(responses, repeats=7, max_dims=12)

    # For each answer, a sweep takes four products of its options with packed moments and seven with vectors,
    # and three of a person's own matrix: two with a vector, and one update of rank one.
    size = fit.history["dims"] + 1
    packed = size * (size + 1) / 2
    multiplications = 5 * (4 * packed + 7 * size) + 2 * size**2 + packed
    operations = 2 * responses.codes.size * multiplications.sum()
    click.echo(f"{len(size)} sweeps, {operations / 1e9:.0f} GFLOP of products in {seconds:.3f} s")
    click.echo(f"{operations / seconds / peak:.0%} of the machine's {peak / 1e9:.0f} GFLOP/s")


@main.command()
@click.option("--repeats", default=3, show_default=True)
def growth(repeats: int) -> None:
    """Time tests of several shapes, with 10,000 people and three true dimensions in each."""

    @cache
    def seconds(n_items: int = 30, n_options: int = 5, shown: float = 1.0) -> float:
        responses = simulate.nominal(
            10_000, n_dims=3, n_items=n_items, n_options=n_options, seed=301
        ).responses
        hidden = np.random.default_rng(0).random(responses.codes.shape) > shown
        codes = np.where(hidden, Missing.NOT_SHOWN, responses.codes).astype(np.int8)
        fit, taken = timed_fit(replace(responses, codes=codes), repeats)
        design = f"{n_items:,} items of {n_options} options, {shown:.0%} shown"
        click.echo(f"{design}: {taken:.2f} s, {len(fit.history)} sweeps, {fit.n_dims} kept", err=True)
        return taken

    click.echo(f"ten times the items: {seconds(1000) / seconds(100):.1f} times as long")
    click.echo(f"15% of 1,000 items shown: {seconds(1000, shown=0.15) / seconds(1000):.0%} of the time")
    click.echo(f"twenty times the options: {seconds(n_options=100) / seconds():.1f} times as long")


@main.command()
@click.option("--size", "sizes", multiple=True, default=(300_000, 1_000_000), show_default=True)
def large(sizes: tuple[int, ...]) -> None:
    """Time very many people on 45 items, with a general ability and eight misconceptions."""
    for size in sizes:
        fit, fitting = timed_fit(simulate.planted(size, seed=301, n_items=45).responses, repeats=1)
        rotating = median_seconds(fit.rotate, 1)
        click.echo(f"{size:,} people: fit {fitting:.1f} s, rotation {rotating:.1f} s, {fit.n_dims} kept")


if __name__ == "__main__":
    main()
