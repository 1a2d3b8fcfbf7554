"""What every estimator hands to the result."""

from dataclasses import dataclass

from foilscope.arrays import Floats
from foilscope.curves.curvature import ItemBlocks
from foilscope.curves.model import CurveModel


@dataclass(frozen=True)
class Estimate:
    """
    history      a row per cycle: mean fit and scope, in M-bits
    covariance   of the error in each item's coefficients on `transform @ basis`, given the score scale
    noise        the part of `covariance` that is sampling noise; the rest is what smoothing may have hidden
    anchoring    how many people's worth of information ties the score scale to the population
    flexibility  effective parameters per curve; a well-measured straight line has two
    stiffened    whether the curves had to be kept from folding back
    """

    model: CurveModel
    history: list[tuple[float, float]]
    transform: Floats
    covariance: ItemBlocks
    noise: ItemBlocks
    anchoring: float
    flexibility: float
    converged: bool = True
    stiffened: bool = False
