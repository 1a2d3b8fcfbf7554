"""The time and memory of whole commands, on simulated answers. It does not run on Windows.

python benchmarks/scale.py people --earlier FOLDER   from a class to a million, beside the source in FOLDER
python benchmarks/scale.py people --size 5000000
python benchmarks/scale.py growth                    more items, more options, and 15% of the items shown
python benchmarks/scale.py compiling                 the first run of the demo against a later one
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import pandas as pd

import foilscope as fs

SEED = 401
# A process inherits its parent's peak of memory, so the command is started by a small one in between.
MEASURING = (
    "import resource, subprocess, sys; "
    "subprocess.check_output([sys.executable, '-m', 'foilscope', *sys.argv[1:]]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


@click.group()
def main() -> None:
    # Kernels are compiled before anything is timed.
    cost_of("demo")


def cost_of(*arguments: object, repeats: int = 1, **environment: str) -> Cost:
    """The median run of a command, each time in an empty folder."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", MEASURING, *map(str, arguments)]
            began = time.perf_counter()
            done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True)
            seconds = time.perf_counter() - began
        if done.returncode:
            raise click.ClickException(done.stderr.decode())
        costs.append(Cost(seconds, int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e9))
    return sorted(costs)[repeats // 2]


@contextmanager
def exam(n_persons: int, **design: float) -> Iterator[tuple]:
    """The arguments that read a CSV file of a test with a general ability and eight misconceptions.

    Only the paper's simulator offers 100 options, so it serves wherever their number is varied.
    """
    draw = partial(fs.simulate.nominal, n_dims=3) if "n_options" in design else fs.simulate.planted
    responses = draw(n_persons, seed=SEED, **design).responses
    with tempfile.TemporaryDirectory() as name:
        answers, key = Path(name, "answers.csv"), Path(name, "key.csv")
        responses.to_frame().to_csv(answers)
        keys = pd.Series({item: right for item, (right,) in responses.key.items()})
        keys.to_csv(key, index_label="item", header=["key"])
        yield answers, "--key", key


@main.command()
@click.option("--earlier", type=Path, help="The src folder of another release, to run on the same files.")
@click.option("--size", "sizes", multiple=True, default=(30, 300, 10_000, 300_000, 1_000_000))
def people(earlier: Path | None, sizes: tuple[int, ...]) -> None:
    for size in sizes:
        n_items, repeats = (30, 3) if size <= 10_000 else (45, 1)
        with exam(size, n_items=n_items) as files:
            now = cost_of("analyze", *files, repeats=repeats)
            line = f"{size:,} x {n_items}: check {cost_of('check', *files).seconds:.1f} s; analyze {now}"
            if earlier:
                before = cost_of("analyze", *files, repeats=repeats, PYTHONPATH=str(earlier.resolve()))
                line += f"; earlier {before}, {before.seconds / now.seconds:.2f} times as long"
        click.echo(line)


@main.command()
def growth() -> None:
    designs = {
        "100 items": {"n_items": 100},
        "1,000 items": {"n_items": 1000},
        "1,000 items, each shown to 15%": {"n_items": 1000, "seen": 0.15},
        "30 items of 5 options": {"n_options": 5},
        "30 items of 100 options": {"n_options": 100},
    }
    for name, design in designs.items():
        with exam(10_000, **design) as files:
            click.echo(f"{name}: check {cost_of('check', *files)}; analyze {cost_of('analyze', *files)}")


@main.command()
def compiling() -> None:
    with tempfile.TemporaryDirectory() as empty:
        first, later = (cost_of("demo", repeats=n, NUMBA_CACHE_DIR=empty).seconds for n in (1, 3))
    click.echo(f"first {first:.0f} s, later {later:.1f} s: compiling is {first / later - 1:.1f} later runs")


if __name__ == "__main__":
    main()
