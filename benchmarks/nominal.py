"""The default engine against the paper's recipe, in the paper's design, and its noise dimensions.

python benchmarks/nominal.py recipe    about 20 minutes; needs the svi extra
python benchmarks/nominal.py noise     about 2 minutes
"""

import time

import click
import pandas as pd

import foilscope as fs
from foilscope import simulate


@click.group()
def main() -> None:
    pass


def timed_recovery(truth: simulate.Simulation, engine: str) -> tuple[pd.DataFrame, float]:
    began = time.perf_counter()
    fit = fs.fit_nominal(truth.responses, max_dims=12, engine=engine)
    seconds = time.perf_counter() - began
    if not fit.converged:
        raise click.ClickException(f"The {engine} engine did not converge.")
    return simulate.recovery(truth, fit), seconds


@main.command()
@click.option("--seeds", default=3, show_default=True)
@click.option("--size", "sizes", multiple=True, default=(200, 2000, 10_000), show_default=True)
def recipe(seeds: int, sizes: tuple[int, ...]) -> None:
    """r squared and slope are means over the dimensions that both engines keep."""
    rows = []
    for size in sizes:
        for seed in range(101, 101 + seeds):
            truth = simulate.nominal(size, gamma=0.8, seed=seed)
            runs = {engine: timed_recovery(truth, engine) for engine in ("newton", "svi")}
            common = min(len(recovered) for recovered, _ in runs.values())
            for engine, (recovered, seconds) in runs.items():
                means = recovered.head(common).mean()
                rows.append(
                    {"people": size, "engine": engine, "dims": len(recovered), **means, "seconds": seconds}
                )
                click.echo(
                    f"{size} people, seed {seed}, {engine}: {recovered.r_squared.round(3).tolist()}", err=True
                )
    table = pd.DataFrame(rows).groupby(["people", "engine"]).mean().unstack()
    table["speed-up"] = table["seconds", "svi"] / table["seconds", "newton"]
    click.echo(table.round(3).to_string())


@main.command()
@click.option("--seeds", default=20, show_default=True)
def noise(seeds: int) -> None:
    """The lowest r squared of any dimension kept. A dimension of pure noise has about 0.01."""
    rows = []
    for gamma in (0.8, 0.512):
        for size in (50, 200, 600, 2000, 10_000):
            for seed in range(201, 201 + seeds):
                recovered, _ = timed_recovery(simulate.nominal(size, gamma=gamma, seed=seed), "newton")
                rows.append((gamma, size, len(recovered), recovered.r_squared.min()))
    runs = pd.DataFrame(rows, columns=["gamma", "people", "dims", "lowest"]).groupby(["gamma", "people"])
    click.echo(runs.agg(dims=("dims", "mean"), lowest_r_squared=("lowest", "min")).round(2).to_string())


if __name__ == "__main__":
    main()
