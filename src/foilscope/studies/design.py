"""Which data sets a study draws, which fits it runs on them, and how one fit is compared with the truth."""

import warnings
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope import simulate
from foilscope.curves import fit_curves
from foilscope.errors import ConvergenceWarning, InputError
from foilscope.nominal import ENGINES, Nominal, fit_nominal
from foilscope.notes import listing
from foilscope.responses import Responses

ONE_DIMENSION = "one-dimension"
# Each design's true dimensions, and each one's strength as a multiple of the one before. A design's
# position here is part of the seed of its data, so a new one goes last.
DESIGNS = {"gamma-0.8": (9, 0.8), "gamma-0.512": (9, 0.512), ONE_DIMENSION: (1, 1.0)}
# The paper's sample sizes.
SIZES = (50, 100, 200, 600, 2_000, 10_000)
# The paper's data sets for each design and size.
REPLICATIONS = 100
# The paper's allowance of dimensions.
MAX_DIMS = 12
# The method that MNCM-Bayes is compared with on tests of one dimension.
MARGINAL = "marginal"
# Nine true dimensions need at least this many people.
FEWEST_PEOPLE = 10
# Larger studies than these are taken for a slip of the keyboard.
MOST_PEOPLE = 1_000_000
MOST_REPLICATIONS = 10_000


class Fit(NamedTuple):
    """One method on one data set.

    design       a name in `DESIGNS`
    people       the sample size
    method       an engine of `fit_nominal`, or `MARGINAL`
    replication  the data set's number, from 1
    """

    design: str
    people: int
    method: str
    replication: int

    def draw(self, seed: int) -> simulate.Simulation:
        """Simulate the data from the study's `seed`. They depend neither on the method nor on other fits."""
        n_dims, gamma = DESIGNS[self.design]
        entropy = [seed, list(DESIGNS).index(self.design), self.people, self.replication]
        (data_seed,) = np.random.SeedSequence(entropy).generate_state(1, np.uint64)
        return simulate.nominal(self.people, n_dims=n_dims, gamma=gamma, seed=int(data_seed))


@dataclass(frozen=True)
class Plan:
    """Everything that decides a study's results. The fields are the arguments of `run_study`."""

    designs: tuple[str, ...]
    sizes: tuple[int, ...]
    replications: int
    engine: str
    seed: int

    def __post_init__(self) -> None:
        if not self.designs or not set(self.designs) <= set(DESIGNS):
            asked = listing(self.designs) or "none"
            raise InputError(f"Choose designs from {listing(DESIGNS)}, not {asked}.")
        if self.engine not in ENGINES:
            raise InputError(f"There is no engine {self.engine}. Choose from {listing(ENGINES)}.")
        if not self.sizes or min(self.sizes) < FEWEST_PEOPLE or max(self.sizes) > MOST_PEOPLE:
            raise InputError(f"A study needs sizes from {FEWEST_PEOPLE} to {MOST_PEOPLE:,} people.")
        if not 1 <= self.replications <= MOST_REPLICATIONS:
            raise InputError(f"A study needs 1 to {MOST_REPLICATIONS:,} replications.")
        if self.seed < 0:
            raise InputError("The seed cannot be negative.")

    @property
    def fits(self) -> list[Fit]:
        """All fits, replication by replication, so that progress is even in time."""
        designs = [design for design in DESIGNS if design in self.designs]
        fits = []
        for replication, design in product(range(1, self.replications + 1), designs):
            methods = [self.engine, MARGINAL] if design == ONE_DIMENSION else [self.engine]
            for method, people in product(methods, self.sizes):
                fits.append(Fit(design, people, method, replication))
        return fits


@dataclass(frozen=True)
class Outcome:
    """How one fit went. The lists have an entry for each dimension kept, the strongest first.

    converged  whether the fit did
    r_squared  the squared correlation of the estimated with the true slopes
    slope      the regression slope of estimate on truth
    """

    converged: bool
    r_squared: list[float]
    slope: list[float]


@dataclass(frozen=True, eq=False)
class MarginalFit:
    """A one-dimensional fit, with the attributes of a `Nominal` that a study needs."""

    slopes: pd.DataFrame
    abilities: pd.DataFrame
    converged: bool


def replicate(fit: Fit, seed: int) -> Outcome:
    """Draw the data of `fit` from the study's `seed`, fit them, and measure the recovery of the slopes."""
    truth = fit.draw(seed)
    with warnings.catch_warnings():
        # The study counts these fits and says so once.
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimated = estimate(truth.responses, fit.method)
    recovered = simulate.recovery(truth, estimated).round(6)
    return Outcome(
        converged=bool(estimated.converged),
        r_squared=recovered["r_squared"].tolist(),
        slope=recovered["slope"].tolist(),
    )


def estimate(responses: Responses, method: str) -> Nominal | MarginalFit:
    """Fit one simulated data set.

    responses  the answers
    method     an engine of MNCM-Bayes, which is not told the true number of dimensions; or `MARGINAL`, for
               Bock's one-dimensional nominal model by marginal likelihood
    """
    if method != MARGINAL:
        return fit_nominal(responses, MAX_DIMS, method)
    curves = fit_curves(responses, method="nominal", blanks="ignore")
    # From ability 0 to 1, an option's log probability rises by its slope plus a constant for the item.
    log_probabilities = curves.model.log_probabilities(np.array([0.0, 1.0]))
    rises = pd.DataFrame(np.diff(log_probabilities), responses.option_index)
    slopes = rises - rises.groupby(level="item").transform("mean")
    return MarginalFit(slopes, curves.scores[["theta"]], curves.converged)
