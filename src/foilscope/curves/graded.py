"""A second centre for a rating scale's prior: Samejima's graded model instead of straight logits.

Under straight logits an end option grows rare far faster than under the graded model. Too few choose it
there to tell the two apart item by item, yet that stretch makes much of the scope. All items together can
tell, from the bends of their middle options.
"""

import numpy as np
from scipy.special import log_expit, logit

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves.expectation import Expectation, Quadrature
from foilscope.curves.information import ItemBlocks
from foilscope.curves.prior import Prior


def choose_offset(
    point: Expectation, grid: Quadrature, prior: Prior, straight: Floats, covariance: ItemBlocks
) -> Floats:
    """The prior's offset: `straight`, or that plus the graded model's bends, whichever has more evidence.

    `point` is the fit under `prior`, and `covariance` its posterior's. In the Laplace approximation the log
    marginal likelihood is quadratic in the offset, so one fit serves for both.
    """
    graded = _less_item_slopes(_graded_curves(point, grid), point.layout, prior.keying)
    pulled = prior @ graded
    visible = pulled - prior @ (covariance @ pulled)
    gain = np.vdot(graded, prior.gradient(point.coefficients))
    gain += np.vdot(visible, prior.offset - straight - graded / 2)
    return straight + graded * (gain > 0)


def _graded_curves(point: Expectation, grid: Quadrature) -> Floats:
    """The slopes and bends of the graded curves nearest to each rating item's, as coefficients (rows, K)."""
    layout, graded = point.layout, np.zeros_like(point.coefficients)
    for group in layout.groups:
        rows = group.rows[layout.is_rating[group.rows[:, 0]]]
        if len(rows) and rows.shape[1] > 2:
            rows = np.take_along_axis(rows, layout.points[rows].argsort(axis=1, kind="stable"), axis=1)
            logits = _graded_logits(point.probabilities[rows], grid)
            graded[rows, 1:] = grid.project(logits - logits.mean(axis=1, keepdims=True))[..., 1:]
    return graded


def _graded_logits(probabilities: Floats, grid: Quadrature) -> Floats:
    """From parallel lines through the log odds of passing each step, up to a constant: (items, M, nodes)."""
    above = (1 - probabilities.cumsum(axis=1)[:, :-1]).clip(1e-9, 1 - 1e-9)
    weights, odds = grid.weights * above * (1 - above), logit(above)
    shares = weights / weights.sum(axis=2, keepdims=True)
    offsets = grid.nodes - (shares @ grid.nodes)[..., None]
    slopes = (weights * offsets * odds).sum(axis=(1, 2)) / (weights * offsets**2).sum(axis=(1, 2))
    lines = (shares * odds).sum(axis=2, keepdims=True) + slopes[:, None, None] * offsets
    logits = np.zeros_like(probabilities)
    logits[:, 1:] += log_expit(lines)
    logits[:, :-1] += log_expit(-lines)
    return logits


def _less_item_slopes(graded: Floats, layout: Layout, keying: Floats) -> Floats:
    """Take each item's discrimination out of the slopes, since the prior's mean and spread stand for it."""
    squares = layout.item_sums(keying**2)[layout.item_of]
    graded[:, 1] -= keying * layout.item_sums(keying * graded[:, 1])[layout.item_of] / squares.clip(min=1e-9)
    return graded * (squares > 0)[:, None]  # An anchor has no keying, and stays where it is.
