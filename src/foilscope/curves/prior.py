"""The normal prior on the options' coefficients, centred on the key, and how it is learnt from the data.

An option's K coefficients are its intercept, its slope and its bends. For option m of an item,

    c_m = offset_m + keying_m * mean + departure_m,    departure_m ~ N(0, covariance of m's kind)

where `keying` is 1 for the key and 0 for a distractor, and `mean` is the curve of the test's typical key.
With no departures every key rises alike and the distractors fall together, so the number right is a
sufficient statistic. The score leaves the sum only as far as the covariances allow.

`learn_prior` improves the prior by empirical Bayes, with the Laplace approximation to its marginal
likelihood. It learns the covariances and, for a rating scale, whether the offset has straight logits or those
of Samejima's graded model.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.special import log_expit, logit

from foilscope.arrays import Floats, Indices, Mask, Probabilities
from foilscope.core.layout import Layout
from foilscope.curves.basis import Grid
from foilscope.curves.information import Covariance, observed_moments, posterior_covariance
from foilscope.curves.likelihood import Expectation

# Intercepts and bends are in logits, and slopes in logits per standard deviation of theta.

# The standard deviation of intercepts. It is nearly flat, and only keeps an option that nobody chose finite.
INTERCEPT_SD = 5.0
# The standard deviation of the slopes in Bock's model, which is wide for the same reason.
NOMINAL_SLOPE_SD = 2.5
# The slope of a typical test's typical key, and how far that differs from test to test.
MEAN_SLOPE = 1.0
MEAN_SLOPE_SD = 1.0
# The standard deviation of the typical key's bends, which leaves it nearly straight.
MEAN_BEND_SD = 0.3
# On a rating scale, the top category's slope exceeds the bottom one's by this many times a key's.
RATING_SPAN = 2.5
# The standard deviations from which learning starts: of keys' slopes about the typical key's, of a
# distractor's slope about those of its item's other distractors, and of any option's bends.
KEY_SLOPE_SD = 0.35
DISTRACTOR_SLOPE_SD = 0.2
BEND_SD = 0.15
# The same for blanks, which are not learnt. They are small because blanks come in runs from a few people, and
# so tell far less of their curves than their number suggests.
BLANK_SLOPE_SD = 0.15
BLANK_BEND_SD = 0.05
# A precision that no sample can overcome, which holds a coefficient fixed.
FIXED_PRECISION = 1e9

# In learning, the first covariances weigh as much as this many well-measured curves. Without that weight, a
# small class could learn a variance of zero.
FIRST_PRIOR_CURVES = 3.0
# The number of terms J in the information (see information.py) while the prior is learnt. Learning pools all
# options, so a rough matrix serves.
LEARNING_TERMS = 2


class Kind(IntEnum):
    """Options of one kind share a prior covariance. On a rating scale the top category is the key."""

    DISTRACTOR = 0
    KEY = 1
    BOTTOM_CATEGORY = 2
    BLANK = 3


@dataclass(frozen=True)
class Prior:
    """The prior of all options' coefficients.

    kinds           (rows,) each option's `Kind`
    precisions      (kinds, K, K) of the departures. Repeated over the rows, they make the matrix P.
    offset          (rows, K) the centre while `mean` is zero
    keying          (rows,) each option's multiple of `mean`. As a matrix that multiplies `mean`, it is Z.
    mean_precision  (K, K) of `mean` about zero, written P0
    fixed           (rows,) the options of anchor items, which are held at their offset

    `mean` is not stored. It always takes its best value, which leaves the coefficients with the precision

        P - P Z (Z' P Z + P0)^-1 Z' P
    """

    kinds: Indices
    precisions: Floats
    offset: Floats
    keying: Floats
    mean_precision: Floats
    fixed: Mask

    @property
    def has_bends(self) -> bool:
        """Whether the logits have terms beyond an intercept and a slope."""
        return self.offset.shape[1] > 2

    @cached_property
    def row_precisions(self) -> Floats:
        """The blocks of P, as (rows, K, K)."""
        precisions = self.precisions[self.kinds]
        precisions[self.fixed] = FIXED_PRECISION * np.eye(precisions.shape[1])
        return precisions

    @cached_property
    def mean_columns(self) -> Floats:
        """P Z, as (rows, K, K)."""
        return self.keying[:, None, None] * self.row_precisions

    @cached_property
    def mean_information(self) -> Floats:
        """Z' P Z + P0, the precision of `mean` given the coefficients, as (K, K)."""
        return np.tensordot(self.keying, self.mean_columns, 1) + self.mean_precision

    @cached_property
    def _mean_regression(self) -> Floats:
        """(Z' P Z + P0)^-1 Z' P, which takes coefficients to their best `mean`, as (K, rows K)."""
        columns = self.mean_columns.reshape(self.offset.size, -1)
        return np.linalg.inv(self.mean_information) @ columns.T

    def _less_mean(self, values: Floats) -> Floats:
        mean = self._mean_regression @ values.ravel()
        return values - np.outer(self.keying, mean)

    def precision_times(self, values: Floats) -> Floats:
        """Multiply `values` (rows, K) by the precision of the class's formula."""
        return np.einsum("rkl,rl->rk", self.row_precisions, self._less_mean(values))

    def departures(self, coefficients: Floats) -> Floats:
        """Return `coefficients` (rows, K) less the offset and their multiples of the best `mean`."""
        return self._less_mean(coefficients - self.offset)

    def penalty(self, coefficients: Floats) -> float:
        """Return minus the log density of `coefficients` (rows, K), up to a constant."""
        return float(np.vdot(coefficients - self.offset, self.gradient(coefficients))) / 2

    def gradient(self, coefficients: Floats) -> Floats:
        """Return the gradient of the penalty at `coefficients`, both as (rows, K)."""
        return self.precision_times(coefficients - self.offset)

    def tightened(self, precision: float) -> "Prior":
        """Return the prior with `precision` added for departures of slopes and bends, and the mean's bends.

        A very large one leaves every key the same straight slope, so that theta follows the sum score.
        """
        n_functions = len(self.mean_precision)
        precisions = self.precisions.copy()
        precisions[:, 1:, 1:] += precision * np.eye(n_functions - 1)
        is_bend = np.arange(n_functions) > 1
        mean_precision = self.mean_precision + precision * np.diag(is_bend)
        return replace(self, precisions=precisions, mean_precision=mean_precision)

    def widened(self, factor: float) -> "Prior":
        """Return the prior with the variance of the slopes' and bends' departures multiplied by `factor`."""
        precisions = self.precisions.copy()
        precisions[:, 1:, 1:] /= factor
        return replace(self, precisions=precisions)

    def holding(self, rows: Mask, coefficients: Floats) -> "Prior":
        """Return the prior with the marked `rows` (rows,) fixed at their `coefficients` (rows, K)."""
        return replace(
            self,
            fixed=self.fixed | rows,
            offset=np.where(rows[:, None], coefficients, self.offset),
            keying=np.where(rows, 0, self.keying),
        )

    def with_blank_rows(self, layout: Layout) -> "Prior":
        """Extend a prior on the real options to `layout`. A blank is expected to fall like a distractor."""

        def extend(values: np.ndarray, for_blank: float) -> np.ndarray:
            extended = np.full((layout.n_rows, *values.shape[1:]), for_blank, dtype=values.dtype)
            extended[layout.without_blanks] = values
            return extended

        return replace(
            self,
            kinds=extend(self.kinds, Kind.BLANK),
            offset=extend(self.offset, 0),
            keying=extend(self.keying, 0),
            fixed=extend(self.fixed, False),
        )


def keyed_prior(keying: Floats, is_rating: Mask, n_bends: int, smoothing: float | None) -> Prior:
    """Return the prior of the spline curves before anything is learnt.

    keying     (rows,) from 0 to 1: how far each option is expected to rise
    is_rating  (rows,) the options of rating items
    n_bends    the number of nonlinear terms
    smoothing  the bends' precision, if the user fixed it
    """
    kinds = np.full(len(keying), Kind.DISTRACTOR)
    kinds[keying == 1] = Kind.KEY
    kinds[is_rating & (keying == 0)] = Kind.BOTTOM_CATEGORY

    bend_precision = smoothing or BEND_SD**-2
    blank_bend_precision = bend_precision * (BEND_SD / BLANK_BEND_SD) ** 2
    precisions = {
        Kind.DISTRACTOR: _diagonal_precision(DISTRACTOR_SLOPE_SD, [bend_precision] * n_bends),
        Kind.KEY: _diagonal_precision(KEY_SLOPE_SD, [bend_precision] * n_bends),
        Kind.BOTTOM_CATEGORY: _diagonal_precision(KEY_SLOPE_SD, [bend_precision] * n_bends),
        Kind.BLANK: _diagonal_precision(BLANK_SLOPE_SD, [blank_bend_precision] * n_bends),
    }

    keying = np.where(is_rating, RATING_SPAN * (keying - 0.5), keying)
    offset = np.zeros((len(keying), 2 + n_bends))
    offset[:, 1] = MEAN_SLOPE * keying
    # The mean's intercept is fixed at zero, since each option has its own.
    mean_bend_precisions = [smoothing or MEAN_BEND_SD**-2] * n_bends
    mean_precision = np.diag([FIXED_PRECISION, MEAN_SLOPE_SD**-2, *mean_bend_precisions])
    return Prior(
        kinds=kinds,
        precisions=np.stack([precisions[kind] for kind in Kind]),
        offset=offset,
        keying=keying,
        mean_precision=mean_precision,
        fixed=np.zeros(len(keying), dtype=bool),
    )


def line_prior(n_rows: int) -> Prior:
    """Return a weak prior on the straight logits of `n_rows` options, which takes no notice of the key."""
    precision = _diagonal_precision(NOMINAL_SLOPE_SD, bend_precisions=[])
    return Prior(
        kinds=np.full(n_rows, Kind.DISTRACTOR),
        precisions=np.stack([precision] * len(Kind)),
        offset=np.zeros((n_rows, 2)),
        keying=np.zeros(n_rows),
        mean_precision=np.eye(2),
        fixed=np.zeros(n_rows, dtype=bool),
    )


def _diagonal_precision(slope_sd: float, bend_precisions: list[float]) -> Floats:
    return np.diag([INTERCEPT_SD**-2, slope_sd**-2, *bend_precisions])


def learn_prior(e_step: Expectation, grid: Grid, prior: Prior, first: Prior) -> tuple[Prior, float]:
    """Return a better prior, and about how many nats of marginal likelihood its covariances gain.

    e_step  of a fit under `prior`
    grid    on which it was taken
    prior   the present prior
    first   the prior before any learning
    """
    moments = observed_moments(e_step.function_means, grid.nodes)
    covariance = posterior_covariance(e_step, moments, prior.row_precisions, LEARNING_TERMS)
    # Intercepts keep their prior, so only the slopes and bends take part.
    departures = prior.departures(e_step.coefficients)[:, 1:]
    option_covariances = covariance.by_option()[:, 1:, 1:]

    precisions = prior.precisions.copy()
    total_gain = 0.0
    for kind in np.unique(prior.kinds[~prior.fixed]):
        rows = (prior.kinds == kind) & ~prior.fixed
        first_covariance = np.linalg.inv(first.precisions[kind, 1:, 1:])
        precisions[kind, 1:, 1:], gain = _update_precision(
            precision=prior.precisions[kind, 1:, 1:],
            squares=departures[rows].T @ departures[rows] + FIRST_PRIOR_CURVES * first_covariance,
            uncertainty=option_covariances[rows].sum(axis=0),
            n_curves=rows.sum() + FIRST_PRIOR_CURVES,
        )
        total_gain += gain

    offset = prior.offset
    if e_step.layout.is_rating.any():
        offset = _straight_or_graded(e_step, grid, prior, first.offset, covariance)
    return replace(prior, precisions=precisions, offset=offset), total_gain


def _update_precision(
    precision: Floats, squares: Floats, uncertainty: Floats, n_curves: float
) -> tuple[Floats, float]:
    """Take one step of MacKay's update for one kind's precision, and return it with its gain in nats.

    precision    (K - 1, K - 1) the present one
    squares      the departures' sum of squares and products, of the same shape
    uncertainty  the sum of their posterior covariances, of the same shape
    n_curves     the number of options of this kind

    The step is taken in coordinates where the present covariance is the identity. There the new variance is
    the sum of squares S over the number of well-determined coefficients, G = n_curves - uncertainty. For
    matrices, the step solves X G X = S and takes X² as the new covariance:

        X = G^-½ (G^½ S G^½)^½ G^-½        gain = trace((S - G) (X - X^-1)) / 4
    """
    whiten = _matrix_power(precision, 0.5)
    squares = whiten @ squares @ whiten
    determined = n_curves * np.eye(len(precision)) - whiten @ uncertainty @ whiten

    root = _matrix_power(determined, 0.5)
    inverse_root = _matrix_power(determined, -0.5)
    factor = inverse_root @ _matrix_power(root @ squares @ root, 0.5) @ inverse_root
    gain = float(np.vdot(squares - determined, factor - _matrix_power(factor, -1))) / 4
    return whiten @ _matrix_power(factor, -2) @ whiten, gain


def _matrix_power(matrix: Floats, exponent: float) -> Floats:
    """Raise a symmetric positive definite matrix to a power."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


def _straight_or_graded(
    e_step: Expectation, grid: Grid, prior: Prior, straight: Floats, covariance: Covariance
) -> Floats:
    """Return the offset (rows, K) with more evidence: `straight`, or that plus the graded model's shape d.

    Under straight logits an end category grows rare far faster than under the graded model. Too few choose it
    there to tell the two apart item by item, yet that stretch makes much of the scope. All items together can
    tell, from the bends of their middle categories.

    The log marginal likelihood is quadratic in the offset, so the one fit at hand serves for both. With the
    prior's precision P, its present offset o, the coefficients c and their `covariance` C, adding d gains

        d' P (c - o) + d' (P - P C P) (o - straight - d / 2)
    """
    graded = _graded_shape(e_step, grid, prior.keying)
    by_prior = prior.precision_times(graded)
    by_evidence = by_prior - prior.precision_times(covariance @ by_prior)
    gain = np.vdot(graded, prior.gradient(e_step.coefficients))
    gain += np.vdot(by_evidence, prior.offset - straight - graded / 2)
    return straight + graded if gain > 0 else straight


def _graded_shape(e_step: Expectation, grid: Grid, keying: Floats) -> Floats:
    """Return the slopes and bends (rows, K) that the graded model adds to each rating item's lines."""
    layout = e_step.layout
    shape = np.zeros_like(e_step.coefficients)
    for _, rows in layout.groups:
        rows = rows[layout.is_rating[rows[:, 0]]]
        # With two categories the graded model's logits are straight.
        if len(rows) and rows.shape[1] > 2:
            order = layout.points[rows].argsort(axis=1, kind="stable")
            rows = np.take_along_axis(rows, order, axis=1)
            logits = _graded_logits(e_step.probabilities[rows], grid)
            centred = logits - logits.mean(axis=1, keepdims=True)
            shape[rows, 1:] = grid.project(centred)[..., 1:]

    # Each item's discrimination is taken out of its slopes, since the prior's mean and spread stand for it.
    squared_keying = layout.item_sums(keying**2)[layout.item_of]
    products = layout.item_sums(keying * shape[:, 1])[layout.item_of]
    discriminations = products / squared_keying.clip(min=1e-9)
    shape[:, 1] -= keying * discriminations
    # An anchor has no keying, and stays where it is.
    return shape * (squared_keying > 0)[:, None]


def _graded_logits(probabilities: Probabilities, grid: Grid) -> Floats:
    """Return the logits of the graded model nearest to `probabilities`, both as (items, M, nodes).

    The categories are in order. Parallel lines z_m are fitted by weighted least squares to the log odds of
    rating above each category m. Up to a constant, the log probability of category m is then

        log expit(z_(m-1)) + log expit(-z_m)
    """
    above = 1 - probabilities.cumsum(axis=1)[:, :-1]
    above = above.clip(1e-9, 1 - 1e-9)
    log_odds = logit(above)
    weights = grid.weights * above * (1 - above)
    shares = weights / weights.sum(axis=2, keepdims=True)
    centred = grid.nodes - (shares @ grid.nodes)[..., None]

    covariances = (weights * centred * log_odds).sum(axis=(1, 2), keepdims=True)
    variances = (weights * centred**2).sum(axis=(1, 2), keepdims=True)
    levels = (shares * log_odds).sum(axis=2, keepdims=True)
    lines = levels + covariances / variances * centred

    logits = np.zeros_like(probabilities)
    logits[:, 1:] += log_expit(lines)
    logits[:, :-1] += log_expit(-lines)
    return logits
