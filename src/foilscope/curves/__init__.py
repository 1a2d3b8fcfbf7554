"""Option curves, scope and information scores: the information manifold of a test."""

from foilscope.curves.fit import fit_curves
from foilscope.curves.model import CurveModel
from foilscope.curves.result import Curves

__all__ = ["CurveModel", "Curves", "fit_curves"]
