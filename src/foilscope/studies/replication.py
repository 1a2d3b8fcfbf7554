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
class MarginalFit:
    """A one-dimensional fit, labelled like a `Nominal`."""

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
    return Outcome(bool(estimated.converged), recovered["r_squared"].tolist(), recovered["slope"].tolist())


def estimate(responses: Responses, method: str) -> Nominal | MarginalFit:
    """Fit one simulated data set.

    Args:
        responses: The answers.
        method: An engine of MNCM-Bayes, which is not told the true number of dimensions; or `MARGINAL`, for
            Bock's one-dimensional nominal model by marginal likelihood.
    """
    if method != MARGINAL:
        return fit_nominal(responses, MAX_DIMS, method)
    curves = fit_curves(responses, method="nominal", blanks="ignore")
    # From ability 0 to 1, an option's log probability rises by its slope plus a constant for the item.
    log_probabilities = curves.model.log_probabilities(np.array([0.0, 1.0]))
    rises = pd.DataFrame(np.diff(log_probabilities), responses.option_index)
    slopes = rises - rises.groupby(level="item").transform("mean")
    return MarginalFit(slopes, curves.scores[["theta"]], curves.converged)
