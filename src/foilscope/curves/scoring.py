"""From a person's answers to their scores. Two functions of the position t are tabulated for each person:

    posterior(t) ∝ density(t) * (product over their answers of L_answer(t)) ^ tempering
    F(t)         = sum over their answers of the surprisal S_answer(t)

The default score is the median of the posterior, whose L come from the model's scoring curves. F is the fit
function of Ramsay, Li, Wallmark and Wiberg, from the curves that are shown. Its lowest minimum is the best
index, which is the score of their cycle.

Nothing here multiplies matrices of people. BLAS rounds a row differently according to its neighbours, and a
person's score must not depend on who else is scored.
"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from foilscope.arrays import Codes, Floats, Indices, LogProbabilities, Mask, Probabilities
from foilscope.core.compiled import fast_kernel, kernel
from foilscope.core.layout import Layout, person_blocks
from foilscope.core.quadrature import Choices, GridModel, Posterior
from foilscope.parallel import block_threads

if TYPE_CHECKING:
    from foilscope.curves.model import CurveModel

# The shares of the posterior below the lower end of a score's 95% interval, the score, and the upper end.
SCORE_QUANTILES = (0.025, 0.5, 0.975)
# Scores are rounded to this many decimals, so that rounding errors do not break the ties of equal sums.
SCORE_DECIMALS = 9
# A right answer's log-likelihood rises by at least this much more than a wrong one's, per unit of theta. It
# is small beside a usual slope of 1, and makes every right answer raise the score.
LEAST_CREDIT = 0.1
# A second minimum of F is named in `has_rival` if it is worse by under this many M-bits, which is the
# surprisal of one blind guess.
RIVAL_GAP = 1.0
# It must also lie this many points of the index away. A nearer one tells the same story about the person.
RIVAL_DISTANCE = 10.0


class Scorer:
    """Scores people under a `model`. Its tables are in double precision, so that equal sums tie."""

    def __init__(self, model: "CurveModel") -> None:
        self._model = model
        layout, log_likelihoods = _answer_log_likelihoods(model)
        self._grid_model = GridModel(layout.lookup, model.tempering * log_likelihoods, np.log(model.weights))

        # F is searched only between the ends of the basis, where the index runs from 0 to 100.
        low, high = model.basis.ends
        is_inside = (model.nodes > low - 1e-9) & (model.nodes < high + 1e-9)
        self._fit_nodes = model.nodes[is_inside]
        self._surprisals = model.surprisals(self._fit_nodes) * model.seen[:, None]

    def score(self, codes: Codes) -> dict[str, np.ndarray]:
        """Return the columns of `Curves.scores` for the people with these `codes` (persons, items)."""
        # Scoring nobody gives the columns' types, and fills the model's tables before any thread needs them.
        no_scores = self._score_block(codes[:0])
        columns = {name: np.empty(len(codes), values.dtype) for name, values in no_scores.items()}

        def fill(block: slice) -> None:
            for name, values in self._score_block(codes[block]).items():
                columns[name][block] = values

        with block_threads() as mapper:
            list(mapper(fill, list(person_blocks(codes))))
        return columns

    def _score_block(self, codes: Codes) -> dict[str, np.ndarray]:
        """Return the columns for one block of people."""
        model = self._model
        posterior = self._grid_model.posterior(codes)
        low, median, high = _score_quantiles(posterior, model.nodes)
        median = median.round(SCORE_DECIMALS)
        fits = Choices(codes, model.layout.lookup).sum_by_person(self._surprisals)
        minima = find_minima(fits, self._fit_nodes)

        position = minima.best if model.method == "cycle" else median
        index = model.index_at(position)
        information = model.information_at(position)
        best_index = model.index_at(minima.best)
        rival_index = model.index_at(minima.rival)
        error = partial(_root_mean_square_error, posterior)
        columns = {
            "index": index,
            "index_se": error(model.index_at(model.nodes), index),
            "index_low": model.index_at(np.minimum(low, position)),
            "index_high": model.index_at(np.maximum(high, position)),
            "information": information,
            "information_se": error(model.information_at(model.nodes), information),
            "expected_score": model.expected_score_at(position),
            "best_index": best_index,
            "best_fit": minima.fit,
            "rival_index": rival_index,
            "rival_gap": minima.gap,
        }
        if model.method != "cycle":
            columns["theta"] = median
            columns["theta_se"] = error(model.nodes, median)

        has_answers = ((codes >= 0) & model.seen_items).any(axis=1)
        scores = {name: np.where(has_answers, values, np.nan) for name, values in columns.items()}
        scores["has_rival"] = has_answers & is_close_rival(minima.gap, np.abs(rival_index - best_index))
        return scores


def _answer_log_likelihoods(model: "CurveModel") -> tuple[Layout, LogProbabilities]:
    """Return the answers that count in a score, and the log L (rows, nodes) of each, up to a constant.

    A blank counts as some wrong answer, and says nothing where there is no key. The marginal method's scores
    must rise with every right answer, which `_ordered_rises` ensures, and in a keyed test an item that has no
    key counts for nothing.
    """
    if model.scoring is None:
        return model.layout, model.log_curves
    layout = Layout(model.items, blank_option=model.blank_is_wrong)
    real_options = Layout(model.items, blank_option=False)
    logits = model.scoring @ model.basis.values(model.nodes)
    probabilities, log_sums = real_options.softmax(logits)
    log_likelihoods = real_options.log_chance_wrong(probabilities)[layout.item_of]
    log_likelihoods[layout.without_blanks] = logits - log_sums[real_options.item_of]

    is_counted = model.seen_items[layout.item_of]
    if model.method == "marginal" and layout.is_key.any():
        weights = np.zeros((layout.n_rows, len(model.nodes) - 1))
        weights[layout.without_blanks] = probabilities[:, 1:] + probabilities[:, :-1]
        margin = LEAST_CREDIT * (model.nodes[1] - model.nodes[0])
        rises = _ordered_rises(layout, np.diff(log_likelihoods), weights, margin)
        log_likelihoods = np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0)))
        is_counted &= layout.is_rating | layout.item_maxima(layout.is_wrong)[layout.item_of]
    return layout, log_likelihoods * is_counted[:, None]


def _ordered_rises(layout: Layout, rises: Floats, weights: Floats, margin: float) -> Floats:
    """Return the nearest `rises` (rows, steps) in which the key gains a `margin` on every wrong answer.

    The rises are those of log L from node to node. Once they are in this order, the likelihood ratio of right
    to wrong increases in theta, so putting an answer right moves the whole posterior up.

    This is isotonic regression: the keys, and the wrong answers that outrun them, are pooled to their mean,
    weighted by their chances `weights` (rows, steps). SciPy's version takes only one chain at a time.
    """
    is_key = layout.is_key[:, None]
    is_wrong = layout.is_wrong[:, None]
    margins = margin * is_wrong
    with_margins = rises + margins
    is_pooled = np.broadcast_to(is_key, rises.shape)
    for _ in range(layout.n_options.max()):
        shares = weights * is_pooled
        item_means = layout.item_sums(shares * with_margins) / layout.item_sums(shares).clip(min=1e-300)
        pooled_rises = item_means[layout.item_of]
        was_pooled = is_pooled
        is_pooled = is_key | (is_wrong & (with_margins > pooled_rises))
        if (is_pooled == was_pooled).all():
            break
    return np.where(is_pooled, pooled_rises - margins, rises)


def _score_quantiles(posterior: Posterior, nodes: Floats) -> Floats:
    """Return the `SCORE_QUANTILES` as (3, persons). A node's weight is spread evenly over its cell."""
    in_nodes = np.empty((len(SCORE_QUANTILES), len(posterior.spans)))
    _find_quantiles(posterior.probabilities, posterior.spans, np.array(SCORE_QUANTILES), in_nodes)
    spacing = nodes[1] - nodes[0]
    return np.clip(nodes[0] + in_nodes * spacing, nodes[0], nodes[-1])


@kernel
def _find_quantiles(posteriors: Probabilities, spans: Indices, shares: Probabilities, out: Floats) -> None:
    """Write the quantiles to `out` (shares, persons), counted in nodes from the first."""
    for person in range(len(posteriors)):
        node = spans[person, 0]
        last_node = spans[person, 1] - 1
        below = 0.0
        for quantile in range(len(shares)):
            share = shares[quantile]
            while below + posteriors[person, node] < share and node < last_node:
                below += posteriors[person, node]
                node += 1
            out[quantile, person] = node - 0.5 + (share - below) / posteriors[person, node]


def _root_mean_square_error(posterior: Posterior, values: Floats, estimates: Floats) -> Floats:
    """Return the root of each posterior mean of (value - estimate)², for `values` (nodes,), as (persons,)."""
    # Any other kind of array would make Numba compile the kernel again.
    values = np.require(values, float, ["C", "W"])
    squares = np.empty(len(estimates))
    _mean_squares(posterior.probabilities, posterior.spans, values, estimates, squares)
    return np.sqrt(squares)


@fast_kernel
def _mean_squares(
    posteriors: Probabilities, spans: Indices, values: Floats, estimates: Floats, out: Floats
) -> None:
    """Write each person's mean square error to `out` (persons,). Unsigned indices let the loop vectorise."""
    for person in range(len(posteriors)):
        total = 0.0
        for node in range(np.uint64(spans[person, 0]), np.uint64(spans[person, 1])):
            error = values[node] - estimates[person]
            total += posteriors[person, node] * error * error
        out[person] = total


@dataclass(frozen=True)
class Minima:
    """The two lowest local minima of each person's fit function. All fields are (persons,).

    best   the position of the lowest
    fit    its value
    rival  the position of the next, or NaN if there is only one
    gap    how much higher that is, or NaN
    """

    best: Floats
    fit: Floats
    rival: Floats
    gap: Floats


def find_minima(fits: Floats, nodes: Floats) -> Minima:
    """Return the two lowest minima of the fit functions `fits` (persons, nodes) on evenly spaced `nodes`."""
    cells = np.empty((2, len(fits)), dtype=np.int64)
    _find_two_minima(fits, cells)
    first_cells, second_cells = cells
    first, first_fit = refine_minimum(fits, nodes, first_cells)
    second, second_fit = np.where(second_cells >= 0, refine_minimum(fits, nodes, second_cells), np.nan)
    # Between the nodes, the second can turn out to be lower.
    is_swapped = second_fit < first_fit
    return Minima(
        best=np.where(is_swapped, second, first),
        fit=np.fmin(first_fit, second_fit),
        rival=np.where(is_swapped, first, second),
        gap=np.abs(second_fit - first_fit),
    )


@kernel
def _find_two_minima(fits: Floats, out: Indices) -> None:
    """Write the nodes of the lowest and the next local minimum to `out` (2, persons), or -1 for none."""
    last_node = fits.shape[1] - 1
    for person in range(len(fits)):
        lowest, lowest_fit = -1, np.inf
        second, second_fit = -1, np.inf
        previous_fit = np.inf
        for node in range(last_node + 1):
            fit = fits[person, node]
            if fit < previous_fit and (node == last_node or fit <= fits[person, node + 1]):
                if fit < lowest_fit:
                    second, second_fit = lowest, lowest_fit
                    lowest, lowest_fit = node, fit
                elif fit < second_fit:
                    second, second_fit = node, fit
            previous_fit = fit
        out[0, person] = lowest
        out[1, person] = second


def refine_minimum(fits: Floats, nodes: Floats, cells: Indices) -> tuple[Floats, Floats]:
    """Return the position and the value of the bottom of the parabola through a minimum and its neighbours.

    fits   (persons, nodes) the fit functions
    nodes  (nodes,) evenly spaced positions
    cells  (persons,) the node of a local minimum of each. One at an end of the grid stays there.
    """
    persons = np.arange(len(fits))
    inner_cells = np.clip(cells, 1, len(nodes) - 2)
    left = fits[persons, inner_cells - 1]
    right = fits[persons, inner_cells + 1]
    curvature = left - 2 * fits[persons, inner_cells] + right
    shift = (left - right) / np.maximum(2 * curvature, 1e-12)
    shift = np.clip(shift, -0.5, 0.5) * (cells == inner_cells)

    positions = nodes[cells] + shift * (nodes[1] - nodes[0])
    return positions, fits[persons, cells] - curvature * shift**2 / 2


def is_close_rival(gap: Floats, distance: Floats) -> Mask:
    """Return whether a second minimum, `gap` M-bits higher and `distance` points away, is worth naming."""
    return (gap < RIVAL_GAP) & (distance >= RIVAL_DISTANCE)
