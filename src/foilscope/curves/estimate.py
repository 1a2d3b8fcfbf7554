"""What every estimator hands to the result."""

from dataclasses import dataclass

import pandas as pd

from foilscope.arrays import Floats
from foilscope.curves.information import ItemBlocks
from foilscope.curves.model import CurveModel


@dataclass(frozen=True)
class Estimate:
    """
    history            a row per cycle: mean fit and scope, in M-bits
    to_splines         (K, splines): the functions that were fitted, in terms of the model's basis
    covariance         of the error in each item's coefficients on those functions, given the score scale
    noise              the part of `covariance` that is sampling noise; the rest is the bias of smoothing
    scale_information  how many people's worth of information ties the score scale to the population
    flexibility        effective parameters per curve; a well-measured straight line has two
    populations        as `Curves.populations`, or None for the cycle
    anchors            as `Curves.anchors`, or None without an anchor
    tightened          whether the prior had to be tightened towards the key
    """

    model: CurveModel
    history: list[tuple[float, float]]
    to_splines: Floats
    covariance: ItemBlocks
    noise: ItemBlocks
    scale_information: float
    flexibility: float
    populations: pd.DataFrame | None = None
    anchors: pd.DataFrame | None = None
    converged: bool = True
    tightened: bool = False
