"""Option curves, scope and information scores: the information manifold of a test.

Start at fit.py, which calls one of two estimators: marginal.py, or cycle.py for that of Ramsay, Li, Wallmark
and Wiberg. Either gives an `Estimate` (estimate.py) of a `CurveModel` (model.py), which result.py labels.

The docstrings of this package name the axes of arrays as follows.

rows     the options of all items, stacked as in `core.layout.Layout`
M        the options of one item
nodes    the evenly spaced values of ability, theta, over which it is integrated
K        the functions of theta from which each option's logit is built (basis.py)
splines  the B-splines in which finished curves are stored

An item's *takers* are the people whose answer to it counts. An option's *keying* is how far it is expected to
rise with ability: 1 for the key and 0 for a distractor. An *M-bit* is the unit of a logarithm to the base M.
"""

from foilscope.curves.anchors import aligned_with, extend_bank, match_anchors
from foilscope.curves.answers import encode_answers
from foilscope.curves.density import shares_of_nodes
from foilscope.curves.estimate import confidence_band
from foilscope.curves.fit import check_settings, fit_curves, saved_curves
from foilscope.curves.model import CurveModel, ScoreScale, check_score_scale
from foilscope.curves.result import MARKERS, Curves
from foilscope.curves.start import routed_abilities

__all__ = [
    "MARKERS",
    "CurveModel",
    "Curves",
    "ScoreScale",
    "aligned_with",
    "check_score_scale",
    "check_settings",
    "confidence_band",
    "encode_answers",
    "extend_bank",
    "fit_curves",
    "match_anchors",
    "routed_abilities",
    "saved_curves",
    "shares_of_nodes",
]
