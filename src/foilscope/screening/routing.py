"""Adaptive and routed tests show an item to people of like ability, which distorts its correlations."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import person_blocks
from foilscope.curves import Curves
from foilscope.curves.answers import encode
from foilscope.curves.start import percent_ranks, routed_merit
from foilscope.responses import Missing

# The least rank correlation between the fitted scores and those that the routing implies.
_LEAST_AGREEMENT = 0.85
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Routing:
    """By item: how many were shown it, and the mean and variance of their true positions.

    `targeted` items were shown to only some. `followed` says whether the curves' scores agree with the
    routing; if they do not, the curves cannot be trusted.
    """

    people: Floats
    means: Floats
    variances: Floats
    targeted: Mask
    followed: bool


@dataclass(frozen=True)
class Unrestricted:
    """An item's correlation with ability had everyone seen it, and the people that its evidence is worth."""

    correlation: float
    people: float


def find_routing(curves: Curves) -> Routing | None:
    """None unless items were chosen to suit people."""
    codes, answered, name = curves.responses.codes, curves.responses.answered, curves.model.position_name
    if codes.min() > Missing.NOT_SHOWN:
        return None
    implied = routed_merit(encode(codes[answered], curves.model.layout))
    if implied is None:
        return None
    position, error = curves.scores[[name, f"{name}_se"]].to_numpy().T
    terms = np.nan_to_num([answered, position, position**2, error**2])
    sums = np.sum([terms[:, rows] @ _shown(codes[rows]) for rows in person_blocks(codes)], axis=0)
    _, means, squares, errors = sums / np.maximum(sums[0], 1)
    ranks = [percent_ranks(values) - 0.5 for values in (implied, position[answered])]
    return Routing(
        people=sums[0],
        means=means,
        variances=np.maximum(squares - means**2 + errors, 1e-6),
        targeted=(sums[0] > 0) & (sums[0] < _NEARLY_ALL * answered.sum()),
        followed=bool(12 * np.mean(ranks[0] * ranks[1]) >= _LEAST_AGREEMENT),
    )


def unrestricted(curves: Curves, routing: Routing) -> dict[int, Unrestricted]:
    """For targeted items, by place: Thorndike's correction, from the curve's slope within the audience."""
    places = np.flatnonzero(routing.targeted).tolist()
    if not routing.followed:
        return dict.fromkeys(places, Unrestricted(np.nan, 0))
    model, found = curves.model, {}
    nodes, probabilities = model.nodes, model.probabilities(model.nodes)
    whole = model.weights @ (nodes - model.weights @ nodes) ** 2
    for place in places:
        weights = np.exp(-((nodes - routing.means[place]) ** 2) / (2 * routing.variances[place])) + 1e-12
        weights /= weights.sum()
        centred, rows = nodes - weights @ nodes, model.layout.rows(place)
        points, variance = model.layout.points[rows], weights @ centred**2
        slope = points @ probabilities[rows] @ (weights * centred) / variance
        shares = probabilities[rows] @ weights
        spread = shares @ (points - shares @ points) ** 2 + slope**2 * (whole - variance)
        correlation = slope * np.sqrt(whole / max(spread, 1e-12))
        found[place] = Unrestricted(correlation, routing.people[place] * min(variance / whole, 1))
    return found


def routed_pairs(curves: Curves) -> Mask:
    """Pairs in which the answer to one item may have decided who saw the other, as in `np.triu_indices`.

    The other is targeted, and its audience is a part of the first's.
    """
    routing, codes = find_routing(curves), curves.responses.codes
    routed = np.full((codes.shape[1],) * 2, bool(routing and not routing.followed))
    if routing and routing.followed:
        blocks = (_shown(codes[rows]) for rows in person_blocks(codes))
        shared = sum(shown[:, routing.targeted].T @ shown for shown in blocks)
        own = routing.people[routing.targeted, None]
        routed[routing.targeted] = (shared >= _NEARLY_ALL * own) & (own < _NEARLY_ALL * routing.people)
    return (routed | routed.T)[np.triu_indices(len(routed), 1)]


def _shown(codes: Ints) -> Floats:
    return (codes != Missing.NOT_SHOWN).astype(np.float32)
