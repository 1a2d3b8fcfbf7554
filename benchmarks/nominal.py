"""The default engine against the paper's recipe, in the paper's design.

python benchmarks/nominal.py    about 15 minutes; needs the svi extra
"""

import time

import click
import pandas as pd

import foilscope as fs
from foilscope import simulate


def timed_recovery(truth: simulate.Simulation, engine: str) -> tuple[pd.DataFrame, float]:
    began = time.perf_counter()
    fit = fs.fit_nominal(truth.responses, max_dims=12, engine=engine)
    seconds = time.perf_counter() - began
    if not fit.converged:
        raise click.ClickException(f"The {engine} engine did not converge.")
    return simulate.recovery(truth, fit), seconds


@click.command()
@click.option("--seeds", default=3, show_default=True)
@click.option("--size", "sizes", multiple=True, default=(200, 2000, 10_000), show_default=True)
def main(seeds: int, sizes: tuple[int, ...]) -> None:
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
    table["speed-up", ""] = table["seconds", "svi"] / table["seconds", "newton"]
    click.echo(table.round(3).to_string())


if __name__ == "__main__":
    main()
