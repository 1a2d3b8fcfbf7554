"""What every estimator hands to the result."""

from dataclasses import dataclass

from foilscope.arrays import Floats
from foilscope.curves.curvature import ItemBlocks
from foilscope.curves.model import CurveModel


@dataclass(frozen=True)
class Estimate:
    """
    history     a row per cycle: mean fit and scope, in M-bits
    covariance  of each item's coefficients on the functions `transform @ basis`, given the score scale
    noise       the part of `covariance` that is sampling noise; the rest is what smoothing may have hidden
    anchoring   how many people's worth of information fixes the centre and spread of the score scale
    smoothing   the weight of the roughness penalty: zero for `cycle`, infinite for `nominal`
    """

    model: CurveModel
    history: list[tuple[float, float]]
    transform: Floats
    covariance: ItemBlocks
    noise: ItemBlocks
    anchoring: float
    smoothing: float
    converged: bool
