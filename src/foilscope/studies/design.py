"""Which data sets a study draws, and which fits it runs on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foilscope import simulate
from foilscope.errors import InputError
from foilscope.nominal import ENGINES
from foilscope.notes import listing

ONE_DIMENSION = "one-dimension"
# Each design's true dimensions, and the factor by which each is weaker than the one before.
DESIGNS = {"gamma-0.8": (9, 0.8), "gamma-0.512": (9, 0.512), ONE_DIMENSION: (1, 1.0)}
# The paper's sample sizes, replications and allowance of dimensions.
SIZES = (50, 100, 200, 600, 2_000, 10_000)
REPLICATIONS = 100
MAX_DIMS = 12
MARGINAL = "marginal"
FEWEST_PEOPLE, MOST_PEOPLE, MOST_REPLICATIONS = 10, 1_000_000, 10_000


class Fit(NamedTuple):
    """One method on one data set."""

    design: str
    people: int
    method: str
    replication: int

    def draw(self, seed: int) -> simulate.Simulation:
        """The data depend neither on the method nor on what else the study holds."""
        n_dims, gamma = DESIGNS[self.design]
        entropy = [seed, list(DESIGNS).index(self.design), self.people, self.replication]
        own_seed = int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
        return simulate.nominal(self.people, n_dims=n_dims, gamma=gamma, seed=own_seed)


@dataclass(frozen=True)
class Plan:
    """Everything that decides a study's results."""

    designs: tuple[str, ...]
    sizes: tuple[int, ...]
    replications: int
    engine: str
    seed: int

    def __post_init__(self) -> None:
        if not self.designs or not set(self.designs) <= set(DESIGNS):
            raise InputError(
                f"Choose designs from {listing(DESIGNS)}, not {listing(self.designs) or 'none'}."
            )
        if self.engine not in ENGINES:
            raise InputError(f"There is no engine {self.engine}. Choose from {listing(ENGINES)}.")
        if not self.sizes or not all(FEWEST_PEOPLE <= size <= MOST_PEOPLE for size in self.sizes):
            raise InputError(f"A study needs sizes from {FEWEST_PEOPLE} to {MOST_PEOPLE:,} people.")
        if not 1 <= self.replications <= MOST_REPLICATIONS:
            raise InputError(f"A study needs 1 to {MOST_REPLICATIONS:,} replications.")
        if self.seed < 0:
            raise InputError("The seed cannot be negative.")

    @property
    def fits(self) -> list[Fit]:
        """Replication by replication, so that progress is even in time."""
        return [
            Fit(design, people, method, replication)
            for replication in range(1, self.replications + 1)
            for design in DESIGNS
            if design in self.designs
            for method in ([self.engine, MARGINAL] if design == ONE_DIMENSION else [self.engine])
            for people in self.sizes
        ]
