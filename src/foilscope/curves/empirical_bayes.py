"""Learning the prior from the data, by the Laplace approximation to its marginal likelihood.

Two things are learnt: the covariance of each kind of option about the prior's centre and, for a rating scale,
whether that centre has straight logits or those of Samejima's graded model.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_expit, logit

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves.basis import Grid
from foilscope.curves.information import PRIOR_TERMS, Covariance, observed_moments, posterior_covariance
from foilscope.curves.likelihood import Expectation
from foilscope.curves.prior import Prior

# The first covariances weigh as much as this many well-measured curves. Without that weight, a small class
# could learn a variance of zero.
PRIOR_CURVES = 3.0


def learn_prior(point: Expectation, grid: Grid, prior: Prior, first: Prior) -> tuple[Prior, float]:
    """A better prior, and about how many nats of marginal likelihood its covariances gain.

    point  the fit under `prior`, on `grid`
    first  the prior before any learning
    """
    covariance = posterior_covariance(point, observed_moments(point.means, grid.nodes), prior, PRIOR_TERMS)
    precisions, gain = _updated_precisions(prior, first, point.coefficients, covariance.by_option())
    offset = prior.offset
    if point.layout.is_rating.any():
        offset = _straight_or_graded(point, grid, prior, first.offset, covariance)
    return replace(prior, precisions=precisions, offset=offset), gain


def _updated_precisions(
    prior: Prior, first: Prior, coefficients: Floats, covariances: Floats
) -> tuple[Floats, float]:
    """One step of MacKay's update for each kind's precision (kinds, K, K), and its gain in nats.

    `covariances` (rows, K, K) are the options' posterior covariances. In coordinates where a kind's prior
    covariance is the identity, the new variance is the departures' sum of squares S over the number G of
    well-determined coefficients. For matrices, the step solves X G X = S and takes X². Intercepts keep
    their prior.
    """
    precisions, gain = prior.precisions.copy(), 0.0
    departures = prior.departures(coefficients)[:, 1:]
    for kind in np.unique(prior.kinds[~prior.fixed]):
        rows = (prior.kinds == kind) & ~prior.fixed
        whiten = _matrix_power(precisions[kind, 1:, 1:], 0.5)
        first_covariance = np.linalg.inv(first.precisions[kind, 1:, 1:])
        squares = whiten @ (departures[rows].T @ departures[rows] + PRIOR_CURVES * first_covariance) @ whiten
        undetermined = whiten @ covariances[rows, 1:, 1:].sum(axis=0) @ whiten
        determined = (rows.sum() + PRIOR_CURVES) * np.eye(len(whiten)) - undetermined

        root, inverse_root = _matrix_power(determined, 0.5), _matrix_power(determined, -0.5)
        solution = inverse_root @ _matrix_power(root @ squares @ root, 0.5) @ inverse_root
        precisions[kind, 1:, 1:] = whiten @ _matrix_power(solution, -2) @ whiten
        gain += float(np.vdot(squares - determined, solution - _matrix_power(solution, -1))) / 4
    return precisions, gain


def _matrix_power(matrix: Floats, exponent: float) -> Floats:
    """Of a symmetric positive definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


def _straight_or_graded(
    point: Expectation, grid: Grid, prior: Prior, straight: Floats, covariance: Covariance
) -> Floats:
    """The prior's offset (rows, K): `straight`, or that plus the graded model's bends d, by their evidence.

    Under straight logits an end option grows rare far faster than under the graded model. Too few choose it
    there to tell the two apart item by item, yet that stretch makes much of the scope. All items together can
    tell, from the bends of their middle options.

    The log marginal likelihood is quadratic in the offset, so the one fit at hand serves for both. With the
    prior's precision P, its present offset o, the coefficients c and their `covariance` C, adding d gains

        d' P (c - o) + d' (P - P C P) (o - straight - d / 2)
    """
    graded = _less_item_slopes(_graded_curves(point, grid), point.layout, prior.keying)
    by_prior = prior @ graded
    by_evidence = by_prior - prior @ (covariance @ by_prior)
    gain = np.vdot(graded, prior.gradient(point.coefficients))
    gain += np.vdot(by_evidence, prior.offset - straight - graded / 2)
    return straight + graded if gain > 0 else straight


def _graded_curves(point: Expectation, grid: Grid) -> Floats:
    """The slopes and bends of the graded curves nearest to each rating item's, as coefficients (rows, K)."""
    layout, graded = point.layout, np.zeros_like(point.coefficients)
    for group in layout.groups:
        rows = group.rows[layout.is_rating[group.rows[:, 0]]]
        # With two categories the graded model's logits are straight.
        if len(rows) and rows.shape[1] > 2:
            rows = np.take_along_axis(rows, layout.points[rows].argsort(axis=1, kind="stable"), axis=1)
            logits = _graded_logits(point.probabilities[rows], grid)
            graded[rows, 1:] = grid.project(logits - logits.mean(axis=1, keepdims=True))[..., 1:]
    return graded


def _graded_logits(probabilities: Floats, grid: Grid) -> Floats:
    """(items, M, nodes): the logits of the graded model nearest to `probabilities` of the same shape.

    Parallel lines z_m are fitted by weighted least squares to the log odds of rating above each category m.
    Up to a constant, the log probability of category m is then log expit(z_(m-1)) + log expit(-z_m).
    """
    above = (1 - probabilities.cumsum(axis=1)[:, :-1]).clip(1e-9, 1 - 1e-9)
    log_odds = logit(above)
    weights = grid.weights * above * (1 - above)
    shares = weights / weights.sum(axis=2, keepdims=True)
    centred = grid.nodes - (shares @ grid.nodes)[..., None]
    slopes = (weights * centred * log_odds).sum(axis=(1, 2)) / (weights * centred**2).sum(axis=(1, 2))
    lines = (shares * log_odds).sum(axis=2, keepdims=True) + slopes[:, None, None] * centred

    logits = np.zeros_like(probabilities)
    logits[:, 1:] += log_expit(lines)
    logits[:, :-1] += log_expit(-lines)
    return logits


def _less_item_slopes(graded: Floats, layout: Layout, keying: Floats) -> Floats:
    """Take each item's discrimination out of the slopes, since the prior's mean and spread stand for it."""
    squares = layout.item_sums(keying**2)[layout.item_of]
    discriminations = layout.item_sums(keying * graded[:, 1])[layout.item_of] / squares.clip(min=1e-9)
    graded[:, 1] -= keying * discriminations
    # An anchor has no keying, and stays where it is.
    return graded * (squares > 0)[:, None]
