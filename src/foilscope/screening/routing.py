"""Adaptive and routed tests show an item to people of like ability, which distorts its correlations.

An item's *audience* is the people who were shown it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import person_blocks
from foilscope.core.pairs import pair_counts
from foilscope.curves import CurveModel, Curves, encode, routed_abilities
from foilscope.responses import Missing

# The least rank correlation between the fitted scores and those that the routing implies. A sound fit of an
# adaptive test is well above it.
_LEAST_AGREEMENT = 0.85
# An audience counts as the whole of another if it holds this share of it.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Unrestricted:
    """An item's correlation with ability had everyone seen it, and the people that its evidence is worth."""

    correlation: float
    people: float


@dataclass(frozen=True)
class Routing:
    """How a test's items were given out.

    followed      whether the curves' scores agree with the routing. If not, the curves cannot be trusted
    targeted      (items,) whether only some people were shown the item
    unrestricted  for each targeted item, by its place
    linked_items  (items, items) whether the answer to one may have decided who saw the other
    """

    followed: bool
    targeted: Mask
    unrestricted: dict[int, Unrestricted]
    linked_items: Mask


def find_routing(curves: Curves) -> Routing | None:
    """The routing of the test that `curves` were fitted to; None unless items were chosen for people."""
    codes, answered = curves.responses.codes, curves.responses.answered
    if codes.min() > Missing.NOT_SHOWN:
        return None
    implied = routed_abilities(encode(codes[answered], curves.model.layout))
    if implied is None:
        return None
    name = curves.model.position_name
    position, error = curves.scores[[name, f"{name}_se"]].to_numpy().T

    # The size of each audience, and the mean and variance of its true positions.
    terms = np.nan_to_num([answered, position, position**2 + error**2])
    sums = np.sum([terms[:, rows] @ (codes[rows] != Missing.NOT_SHOWN) for rows in person_blocks(codes)], 0)
    people = sums[0]
    means, squares = sums[1:] / np.maximum(people, 1)
    variances = np.maximum(squares - means**2, 1e-6)
    targeted = (people > 0) & (people < _NEARLY_ALL * answered.sum())
    places = np.flatnonzero(targeted).tolist()

    agreement = pd.Series(implied).rank().corr(pd.Series(position[answered]).rank())
    if not agreement >= _LEAST_AGREEMENT:
        unknown = dict.fromkeys(places, Unrestricted(np.nan, 0))
        return Routing(False, targeted, unknown, np.ones((len(people),) * 2, dtype=bool))
    probabilities = curves.model.probabilities(curves.model.nodes)
    unrestricted = {
        place: _unrestricted(
            curves.model, probabilities, place, people[place], means[place], variances[place]
        )
        for place in places
    }
    return Routing(True, targeted, unrestricted, _linked_items(codes, people, targeted))


def _unrestricted(
    model: CurveModel, probabilities: Floats, place: int, people: float, mean: float, variance: float
) -> Unrestricted:
    """Thorndike's correction for range, for an audience of this size, mean and variance.

    `probabilities` (rows, nodes) are the model's curves. With b the slope of the item's points on ability in
    its audience, s² their variance there, and v and V the variances of ability in the audience and in
    everyone, the correlation is b sqrt(V / (s² + b² (V - v))).
    """
    nodes, rows = model.nodes, model.layout.rows(place)
    whole_variance = float(model.weights @ (nodes - model.weights @ nodes) ** 2)
    audience = np.exp(-((nodes - mean) ** 2) / (2 * variance)) + 1e-12
    audience /= audience.sum()
    centred = nodes - audience @ nodes
    own_variance = float(audience @ centred**2)

    points, shares = model.layout.points[rows], probabilities[rows] @ audience
    slope = points @ probabilities[rows] @ (audience * centred) / own_variance
    points_variance = shares @ (points - shares @ points) ** 2 + slope**2 * (whole_variance - own_variance)
    correlation = slope * np.sqrt(whole_variance / np.maximum(points_variance, 1e-12))
    return Unrestricted(float(correlation), people * min(own_variance / whole_variance, 1))


def _linked_items(codes: Ints, people: Floats, targeted: Mask) -> Mask:
    """(items, items): one of the two is `targeted`, and its audience is a part of the other's larger one."""
    # As if each item had one option, which its whole audience chose.
    shown = np.where(codes == Missing.NOT_SHOWN, codes, 0)
    shared = pair_counts(shown, np.ones(len(people), dtype=int))
    own = people[:, None]
    is_within = targeted[:, None] & (shared >= _NEARLY_ALL * own) & (own < _NEARLY_ALL * people)
    return is_within | is_within.T
