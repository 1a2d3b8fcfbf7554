"""From a person's answers to their score: what each answer adds, and summaries over the grid.

Nothing here multiplies matrices of people. BLAS rounds a row differently according to its neighbours, and a
person's score must not depend on who else is scored.
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.compiled import fast_kernel, kernel
from foilscope.core.layout import Layout
from foilscope.core.quadrature import Posterior

# A right answer's log-likelihood rises by at least this much more than a wrong one's, per unit of theta. It
# is small beside a usual slope of 1, and makes every right answer raise the score.
LEAST_CREDIT = 0.1
# A second minimum of the fit function is a rival if it is worse by less than one M-bit, the surprisal of one
# blind guess, and lies at least 10 points of the index away.
RIVAL_GAP, RIVAL_DISTANCE = 1.0, 10.0


def answer_log_likelihoods(layout: Layout, logits: Floats, nodes: Floats, monotone: bool) -> Floats:
    """(rows of `layout`, nodes): what each answer adds to a person's log-likelihood, up to a constant.

    logits    (real options, nodes), on the even grid `nodes`
    monotone  make putting an answer right always raise a score. In a keyed test, an item that has no key then
              counts for nothing.

    A blank counts as some wrong answer, and says nothing where there is no key.
    """
    real = Layout(layout.items, blank_option=False)
    probabilities, log_sums = real.softmax(logits)
    table = real.log_chance_wrong(probabilities)[layout.item_of]
    table[layout.without_blanks] = logits - log_sums[real.item_of]
    if not monotone or not layout.is_key.any():
        return table
    weights = np.zeros((layout.n_rows, len(nodes) - 1))
    weights[layout.without_blanks] = probabilities[:, 1:] + probabilities[:, :-1]
    rises = _ordered_rises(layout, np.diff(table), weights, nodes[1] - nodes[0])
    is_scored = layout.is_rating | layout.item_maxima(layout.is_wrong)[layout.item_of]
    return np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0))) * is_scored[:, None]


def _ordered_rises(layout: Layout, rises: Floats, weights: Floats, spacing: float) -> Floats:
    """The nearest `rises` (rows, steps) in which no wrong answer gains on the key between two nodes.

    Then the likelihood ratio of right to wrong increases in theta, so the whole posterior moves up. This is
    isotonic regression: the keys, and the wrong answers that outrun them, are pooled to their mean, weighted
    by their chances `weights`.
    """
    is_key, is_wrong = layout.is_key[:, None], layout.is_wrong[:, None]
    margins = LEAST_CREDIT * spacing * is_wrong
    with_margins = rises + margins
    pooled = np.broadcast_to(is_key, rises.shape)
    for _ in range(layout.n_options.max()):
        shares = weights * pooled
        means = layout.item_sums(shares * with_margins) / layout.item_sums(shares).clip(min=1e-300)
        level = means[layout.item_of]
        before, pooled = pooled, is_key | (is_wrong & (with_margins > level))
        if (pooled == before).all():
            break
    return np.where(pooled, level - margins, rises)


def quantiles(posterior: Posterior, nodes: Floats, shares: tuple[float, ...]) -> Floats:
    """(shares, persons): quantiles at increasing `shares`, with each node's weight spread over its cell."""
    places = np.empty((len(shares), len(posterior.spans)))
    _find_quantiles(posterior.probabilities, posterior.spans, np.array(shares), places)
    return np.clip(nodes[0] + places * (nodes[1] - nodes[0]), nodes[0], nodes[-1])


@kernel
def _find_quantiles(probabilities: Floats, spans: Ints, shares: Floats, places: Floats) -> None:
    for person in range(len(probabilities)):
        node, below = spans[person, 0], 0.0
        for which in range(len(shares)):
            while below + probabilities[person, node] < shares[which] and node + 1 < spans[person, 1]:
                below += probabilities[person, node]
                node += 1
            places[which, person] = node - 0.5 + (shares[which] - below) / probabilities[person, node]


def root_mean_square_error(posterior: Posterior, values: Floats, estimates: Floats) -> Floats:
    """(persons,) the root of the posterior mean of (value - estimate)², for `values` (nodes,)."""
    squares = np.empty(len(estimates))
    _mean_squares(
        posterior.probabilities, posterior.spans, np.require(values, float, ["C", "W"]), estimates, squares
    )
    return np.sqrt(squares)


@fast_kernel
def _mean_squares(
    probabilities: Floats, spans: Ints, values: Floats, estimates: Floats, squares: Floats
) -> None:
    for person in range(len(probabilities)):
        total = 0.0
        for node in range(np.uint64(spans[person, 0]), np.uint64(spans[person, 1])):
            error = values[node] - estimates[person]
            total += probabilities[person, node] * error * error
        squares[person] = total


@dataclass(frozen=True)
class Minima:
    """The two lowest local minima of each person's fit function. All are (persons,).

    best, fit   where the lowest lies, and its value
    rival, gap  where the next lies, and how much higher it is; NaN if there is only one
    """

    best: Floats
    fit: Floats
    rival: Floats
    gap: Floats


def minima(fits: Floats, nodes: Floats) -> Minima:
    """From fit functions (persons, nodes) on an even grid."""
    cells = np.empty((2, len(fits)), dtype=np.int64)
    _find_two_minima(fits, cells)
    has_second = cells[1] >= 0
    first, first_fit = refine_minimum(fits, nodes, cells[0])
    second, second_fit = np.where(has_second, refine_minimum(fits, nodes, cells[1]), np.nan)
    # Between the nodes, the second can turn out to be lower.
    swapped = second_fit < first_fit
    return Minima(
        best=np.where(swapped, second, first),
        fit=np.fmin(first_fit, second_fit),
        rival=np.where(swapped, first, second),
        gap=np.abs(second_fit - first_fit),
    )


@kernel
def _find_two_minima(fits: Floats, cells: Ints) -> None:
    """Write the nodes of the lowest and the next local minimum to `cells` (2, persons), or -1 for none."""
    n_nodes = fits.shape[1]
    for person in range(len(fits)):
        lowest, second, lowest_fit, second_fit = -1, -1, np.inf, np.inf
        previous = np.inf
        for node in range(n_nodes):
            fit = fits[person, node]
            if fit < previous and (node + 1 == n_nodes or fit <= fits[person, node + 1]):
                if fit < lowest_fit:
                    lowest, lowest_fit, second, second_fit = node, fit, lowest, lowest_fit
                elif fit < second_fit:
                    second, second_fit = node, fit
            previous = fit
        cells[0, person], cells[1, person] = lowest, second


def refine_minimum(fits: Floats, nodes: Floats, cells: Ints) -> tuple[Floats, Floats]:
    """The place and value of the bottom of the parabola through a local minimum and its neighbours.

    `fits` is (persons, nodes), and `cells` (persons,) gives each minimum's node. An end stays an end.
    """
    persons, middle = np.arange(len(fits)), np.clip(cells, 1, len(nodes) - 2)
    left, centre, right = (fits[persons, middle + step] for step in (-1, 0, 1))
    curvature = left - 2 * centre + right
    shift = np.clip((left - right) / np.maximum(2 * curvature, 1e-12), -0.5, 0.5) * (cells == middle)
    return nodes[cells] + shift * (nodes[1] - nodes[0]), fits[persons, cells] - curvature * shift**2 / 2


def is_close_rival(gap: Floats, distance: Floats) -> Mask:
    """Whether a second minimum, `gap` M-bits higher and `distance` points of index away, is worth naming."""
    return (gap < RIVAL_GAP) & (distance >= RIVAL_DISTANCE)
