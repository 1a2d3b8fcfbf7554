"""The normal prior on the options' coefficients, centred on the key, and how the data choose its spread.

An option's K coefficients are its intercept, its slope and its bends. For option m of an item,

    c_m = offset_m + keying_m * mean + departure_m,    departure_m ~ N(0, covariance of m's kind)

where `keying` is 1 for the key and 0 for a distractor, and `mean` is the curve of the test's typical key.
With no departures every key rises alike and the distractors fall together, so the number right is a
sufficient statistic. The covariances are learnt by empirical Bayes, and the score leaves the sum only as far
as they allow.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from foilscope.arrays import Floats, Ints, Mask

INTERCEPT_SD = 5.0
# Bock's model gets a prior only to keep the slopes of rare options finite.
NOMINAL_SLOPE_SD = 2.5
# The typical key's logit rises by about 1 per standard deviation of ability, and is nearly straight.
MEAN_SLOPE, MEAN_SLOPE_SD, MEAN_BEND_SD = 1.0, 1.0, 0.3
# A rating's logits are this much steeper, from its bottom category to its top.
RATING_SPAN = 2.5
# Before the data speak: how far keys' slopes differ, how far a distractor's differs from its item's other
# distractors', and how large bends are.
KEY_SLOPE_SD, DISTRACTOR_SLOPE_SD, BEND_SD = 0.35, 0.2, 0.15
# Blanks come in runs from a few people, so they tell far less of their curves than their number suggests.
BLANK_SLOPE_SD, BLANK_BEND_SD = 0.15, 0.05
# The first values weigh as much as this many well-measured curves.
PRIOR_CURVES = 3.0
# A precision that no sample can overcome.
FIXED_PRECISION = 1e9


class Kind(IntEnum):
    """Options of one kind share a prior covariance. On a rating scale the top category is the key."""

    DISTRACTOR = 0
    KEY = 1
    BOTTOM_CATEGORY = 2
    BLANK = 3


@dataclass(frozen=True)
class Prior:
    """
    kinds           (rows,) each option's `Kind`
    precisions      (kinds, K, K) of the departures, written P
    offset          (rows, K)
    keying          (rows,), written Z as a matrix that repeats `mean` over the rows
    mean_precision  (K, K) of `mean` about zero, written P0
    fixed           (rows,) the anchors' options, which are held at their offset

    `mean` is profiled out, which leaves the precision P - P Z (Z' P Z + P0)^-1 Z' P. `@` multiplies by that.
    """

    kinds: Ints
    precisions: Floats
    offset: Floats
    keying: Floats
    mean_precision: Floats
    fixed: Mask

    @property
    def has_bends(self) -> bool:
        return self.offset.shape[1] > 2

    @cached_property
    def row_precisions(self) -> Floats:
        precisions = self.precisions[self.kinds]
        precisions[self.fixed] = FIXED_PRECISION * np.eye(precisions.shape[1])
        return precisions

    @cached_property
    def mean_columns(self) -> Floats:
        """P Z, as (K, rows, K)."""
        return np.ascontiguousarray((self.keying[:, None, None] * self.row_precisions).transpose(1, 0, 2))

    @cached_property
    def mean_information(self) -> Floats:
        """Z' P Z + P0"""
        return self.keying @ self.mean_columns + self.mean_precision

    @cached_property
    def _to_mean(self) -> Floats:
        return np.linalg.solve(self.mean_information, self.mean_columns.reshape(len(self.mean_columns), -1))

    def _less_mean(self, values: Floats) -> Floats:
        return values - np.outer(self.keying, self._to_mean @ values.ravel())

    def __matmul__(self, values: Floats) -> Floats:
        return np.einsum("rkl,rl->rk", self.row_precisions, self._less_mean(values))

    def departures(self, coefficients: Floats) -> Floats:
        return self._less_mean(coefficients - self.offset)

    def gradient(self, coefficients: Floats) -> Floats:
        """Of the penalty."""
        return self @ (coefficients - self.offset)

    def penalty(self, coefficients: Floats) -> float:
        """Minus the log density, up to a constant."""
        return float(np.vdot(coefficients - self.offset, self.gradient(coefficients))) / 2

    def tightened(self, precision: float) -> "Prior":
        """With this much more precision on all departures of slopes and bends, and on the mean's bends."""
        precisions = self.precisions.copy()
        precisions[:, 1:, 1:] += precision * np.eye(precisions.shape[1] - 1)
        mean_precision = self.mean_precision + precision * np.diag(np.arange(len(self.mean_precision)) > 1)
        return replace(self, precisions=precisions, mean_precision=mean_precision)

    def widened(self, factor: float) -> "Prior":
        """With the variance of the slopes' and bends' departures multiplied by `factor`."""
        precisions = self.precisions.copy()
        precisions[:, 1:, 1:] /= factor
        return replace(self, precisions=precisions)

    def holding(self, rows: Mask, coefficients: Floats) -> "Prior":
        """With `rows` held fixed at their `coefficients` (rows, K)."""
        return replace(
            self,
            fixed=self.fixed | rows,
            offset=np.where(rows[:, None], coefficients, self.offset),
            keying=np.where(rows, 0, self.keying),
        )


def keyed_prior(keying: Floats, is_rating: Mask, n_bends: int, smoothing: float | None) -> Prior:
    """The prior of the spline curves before anything is learnt. `smoothing` is the bends' precision."""
    kinds = np.select([keying == 1, is_rating & (keying == 0)], [Kind.KEY, Kind.BOTTOM_CATEGORY])
    bends = [smoothing or BEND_SD**-2] * n_bends
    precisions = _precisions([DISTRACTOR_SLOPE_SD, KEY_SLOPE_SD, KEY_SLOPE_SD, BLANK_SLOPE_SD], bends)
    precisions[Kind.BLANK, 2:, 2:] *= (BEND_SD / BLANK_BEND_SD) ** 2
    mean_bends = [smoothing or MEAN_BEND_SD**-2] * n_bends
    keying = np.where(is_rating, RATING_SPAN * (keying - 0.5), keying)
    offset = np.zeros((len(keying), 2 + n_bends))
    offset[:, 1] = MEAN_SLOPE * keying
    mean_precision = np.diag([FIXED_PRECISION, MEAN_SLOPE_SD**-2, *mean_bends])
    return Prior(
        kinds,
        precisions,
        offset,
        keying,
        mean_precision,
        np.zeros(len(keying), dtype=bool),
    )


def line_prior(n_rows: int) -> Prior:
    """A weak prior on straight logits, which takes no notice of the key."""
    precisions = _precisions([NOMINAL_SLOPE_SD] * len(Kind), [])
    zeros = np.zeros(n_rows)
    return Prior(zeros.astype(int), precisions, np.zeros((n_rows, 2)), zeros, np.eye(2), zeros.astype(bool))


def _precisions(slope_sds: list[float], bends: list[float]) -> Floats:
    return np.stack([np.diag([INTERCEPT_SD**-2, sd**-2, *bends]) for sd in slope_sds])


def learn(prior: Prior, first: Prior, coefficients: Floats, covariances: Floats) -> tuple[Prior, float]:
    """One step up the Laplace approximation to the marginal likelihood of the covariances, and its gain.

    `covariances` (rows, K, K) are the options' posterior covariances, and `first` is the prior before
    learning. In coordinates where a kind's prior covariance is the identity, the step is MacKay's: the
    departures' sum of squares S over the number of well-determined coefficients G. For matrices it solves X G
    X = S and takes X².
    """
    precisions, departures, gain = prior.precisions.copy(), prior.departures(coefficients)[:, 1:], 0.0
    for kind in np.unique(prior.kinds[~prior.fixed]):
        rows = (prior.kinds == kind) & ~prior.fixed
        whiten = _power(precisions[kind, 1:, 1:], 0.5)
        first_covariance = np.linalg.inv(first.precisions[kind, 1:, 1:])
        squares = whiten @ (departures[rows].T @ departures[rows] + PRIOR_CURVES * first_covariance) @ whiten
        undetermined = whiten @ covariances[rows, 1:, 1:].sum(axis=0) @ whiten
        determined = (rows.sum() + PRIOR_CURVES) * np.eye(len(whiten)) - undetermined
        root, inverse_root = _power(determined, 0.5), _power(determined, -0.5)
        half_step = inverse_root @ _power(root @ squares @ root, 0.5) @ inverse_root
        precisions[kind, 1:, 1:] = whiten @ _power(half_step, -2) @ whiten
        gain += np.vdot(squares - determined, half_step - _power(half_step, -1)) / 4
    return replace(prior, precisions=precisions), float(gain)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T
