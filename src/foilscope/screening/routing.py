"""Adaptive and routed tests, which choose items to suit each person.

An item's *audience* is the people who were shown it. Routing gives an item an audience of like ability, which
distorts two checks. The item correlates little with the other items, however sound it is. And it seems to
depend on any item whose answer helped to route people to it. This module gives what the checks need to allow
for both.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Codes, Floats, Mask, Probabilities
from foilscope.core.layout import person_blocks
from foilscope.core.pairs import pair_counts
from foilscope.curves import CurveModel, Curves, encode_answers, routed_abilities
from foilscope.responses import Missing

# The least rank correlation between the fitted scores and the abilities that the routing implies. A sound
# fit of an adaptive test is well above it.
_LEAST_AGREEMENT = 0.85
# One audience counts as the whole of another, or as everyone, if it holds this share of those people.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Unrestricted:
    """The discrimination that a routed item would show if everyone had seen it.

    correlation  the correlation of its points with ability, corrected for the range of its audience
    people       the number of unselected people who would give that as precisely as its audience does
    """

    correlation: float
    people: float


@dataclass(frozen=True)
class Routing:
    """How a test's items were given out.

    followed      whether the fitted scores agree with the routing. If not, the curves cannot be trusted
    targeted      (items,) whether only some people were shown the item
    unrestricted  the discrimination of each targeted item, by the item's position
    linked_items  (items, items) whether the answer to one may have decided who saw the other
    """

    followed: bool
    targeted: Mask
    unrestricted: dict[int, Unrestricted]
    linked_items: Mask


def find_routing(curves: Curves) -> Routing | None:
    """Return the routing of the test that `curves` were fitted to; None if it was not routed."""
    codes = curves.responses.codes
    answered = curves.responses.answered
    if codes.min() > Missing.NOT_SHOWN:
        return None
    implied_abilities = routed_abilities(encode_answers(codes[answered], curves.model.layout))
    if implied_abilities is None:
        return None

    name = curves.model.position_name
    scores, errors = curves.scores[[name, f"{name}_se"]].to_numpy().T
    audiences = _audiences(codes, answered, scores, errors)
    targeted = (audiences.sizes > 0) & (audiences.sizes < _NEARLY_ALL * answered.sum())
    targeted_items = np.flatnonzero(targeted).tolist()

    implied_ranks = pd.Series(implied_abilities).rank()
    agreement = implied_ranks.corr(pd.Series(scores[answered]).rank())
    if not agreement >= _LEAST_AGREEMENT:
        # With curves that cannot be trusted, no targeted item and no pair can be judged.
        return Routing(
            followed=False,
            targeted=targeted,
            unrestricted=dict.fromkeys(targeted_items, Unrestricted(correlation=np.nan, people=0)),
            linked_items=np.ones((len(targeted), len(targeted)), dtype=bool),
        )

    model = curves.model
    probabilities = model.probabilities(model.nodes)
    return Routing(
        followed=True,
        targeted=targeted,
        unrestricted={item: _unrestricted(model, probabilities, audiences, item) for item in targeted_items},
        linked_items=_linked_items(codes, audiences.sizes, targeted),
    )


class _Audiences(NamedTuple):
    """The size of each item's audience, and the mean and the variance of its true abilities; all (items,)."""

    sizes: Floats
    means: Floats
    variances: Floats


def _audiences(codes: Codes, answered: Mask, scores: Floats, errors: Floats) -> _Audiences:
    """Describe each item's audience, from each person's posterior mean score and its standard error."""
    # A true ability's expected square is the score's square plus the error's. Empty rows have no score.
    moments = np.nan_to_num([answered, scores, scores**2 + errors**2])
    block_sums = [moments[:, rows] @ (codes[rows] != Missing.NOT_SHOWN) for rows in person_blocks(codes)]
    sizes, score_sums, square_sums = np.sum(block_sums, axis=0)
    means = score_sums / np.maximum(sizes, 1)
    mean_squares = square_sums / np.maximum(sizes, 1)
    return _Audiences(sizes, means, variances=np.maximum(mean_squares - means**2, 1e-6))


def _unrestricted(
    model: CurveModel, probabilities: Probabilities, audiences: _Audiences, item: int
) -> Unrestricted:
    """Apply Thorndike's correction for range to one item, given the model's curves (rows, nodes).

    With b the slope of the item's points on ability in its audience, s² their variance there, and v and V the
    variances of ability in the audience and in everyone,

        correlation = b sqrt(V / (s² + b² (V - v)))

    A slope is as precise as n v is large, so an audience of n is worth n v / V unselected people.
    """
    nodes = model.nodes
    whole_variance = float(model.weights @ (nodes - model.weights @ nodes) ** 2)
    # The audience is taken to be normal.
    density = np.exp(-((nodes - audiences.means[item]) ** 2) / (2 * audiences.variances[item])) + 1e-12
    density /= density.sum()
    deviations = nodes - density @ nodes
    audience_variance = float(density @ deviations**2)

    rows = model.layout.rows(item)
    points = model.layout.points[rows]
    shares = probabilities[rows] @ density
    points_variance = shares @ (points - shares @ points) ** 2
    slope = points @ probabilities[rows] @ (density * deviations) / audience_variance

    unrestricted_variance = points_variance + slope**2 * (whole_variance - audience_variance)
    correlation = slope * np.sqrt(whole_variance / np.maximum(unrestricted_variance, 1e-12))
    people = audiences.sizes[item] * min(audience_variance / whole_variance, 1)
    return Unrestricted(float(correlation), people)


def _linked_items(codes: Codes, sizes: Floats, targeted: Mask) -> Mask:
    """Return the pairs (items, items) in which one is `targeted`, with an audience inside the other's.

    The item with the larger audience may then have come first, and routed people to the other.
    """
    # The audiences are counted as if each item had one option, which everyone chose who was shown it.
    shown = np.where(codes == Missing.NOT_SHOWN, codes, 0)
    saw_both = pair_counts(shown, np.ones(len(sizes), dtype=int))
    is_inside = saw_both >= _NEARLY_ALL * sizes[:, None]
    is_smaller = sizes[:, None] < _NEARLY_ALL * sizes
    may_follow = targeted[:, None] & is_inside & is_smaller
    return may_follow | may_follow.T
