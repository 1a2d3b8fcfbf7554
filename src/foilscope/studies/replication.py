"""One replication: draw, fit, and compare with the truth."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope import simulate
from foilscope.curves import fit_curves
from foilscope.errors import ConvergenceWarning
from foilscope.nominal import Nominal, fit_nominal
from foilscope.responses import Responses
from foilscope.studies.design import MARGINAL, MAX_DIMS, Fit


@dataclass(frozen=True)
class Outcome:
    """`r_squared` and `slope` have an entry for each dimension kept, the strongest first."""

    converged: bool
    r_squared: list[float]
    slope: list[float]


@dataclass(frozen=True, eq=False)
class Lines:
    """A one-dimensional fit, labelled like a `Nominal`."""

    slopes: pd.DataFrame
    abilities: pd.DataFrame
    converged: bool


def replicate(fit: Fit, seed: int) -> Outcome:
    truth = fit.draw(seed)
    with warnings.catch_warnings():
        # The study counts these fits and says so once.
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimated = estimate(truth.responses, fit.method)
    recovered = simulate.recovery(truth, estimated).round(6)
    return Outcome(bool(estimated.converged), recovered["r_squared"].tolist(), recovered["slope"].tolist())


def estimate(responses: Responses, method: str) -> Nominal | Lines:
    """MNCM-Bayes on the engine named, not told the true dimensions; or Bock's by marginal likelihood."""
    if method != MARGINAL:
        return fit_nominal(responses, MAX_DIMS, method)
    curves = fit_curves(responses, method="nominal", blanks="ignore")
    rises = pd.DataFrame(
        np.diff(curves.model.log_probabilities(np.array([0.0, 1.0]))), responses.option_index
    )
    slopes = rises - rises.groupby(level="item").transform("mean")
    return Lines(slopes, curves.scores[["theta"]], curves.converged)
