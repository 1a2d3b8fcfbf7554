"""The normal prior on the options' coefficients, centred on the key.

An option's K coefficients are its intercept, its slope and its bends. For option m of an item,

    c_m = offset_m + keying_m * mean + departure_m,    departure_m ~ N(0, covariance of m's kind)

where `keying` is 1 for the key and 0 for a distractor, and `mean` is the curve of the test's typical key.
With no departures every key rises alike and the distractors fall together, so the number right is a
sufficient statistic. The covariances are learnt (see empirical_bayes.py), and the score leaves the sum only
as far as they allow.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout

# All are in logits, or in logits per standard deviation of theta.
# The intercepts' prior is nearly flat. It only keeps an option that nobody chose finite.
INTERCEPT_SD = 5.0
# Bock's model gets a prior on its slopes for the same reason.
NOMINAL_SLOPE_SD = 2.5
# The typical key's logit rises by about 1, and is nearly straight.
MEAN_SLOPE, MEAN_SLOPE_SD, MEAN_BEND_SD = 1.0, 1.0, 0.3
# On a rating scale, the top category's slope exceeds the bottom one's by this many times a key's.
RATING_SPAN = 2.5
# Where learning starts: how far keys' slopes differ, how far a distractor's differs from those of its item's
# other distractors, and how large bends are.
KEY_SLOPE_SD, DISTRACTOR_SLOPE_SD, BEND_SD = 0.35, 0.2, 0.15
# Blanks come in runs from a few people, so they tell far less of their curves than their number suggests.
BLANK_SLOPE_SD, BLANK_BEND_SD = 0.15, 0.05
# A precision that no sample can overcome, which holds a coefficient fixed.
FIXED_PRECISION = 1e9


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
    precisions      (kinds, K, K) of the departures, written P
    offset          (rows, K) the centre while `mean` is zero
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
        """Whether the logits have terms beyond an intercept and a slope."""
        return self.offset.shape[1] > 2

    @cached_property
    def row_precisions(self) -> Floats:
        """P, as (rows, K, K)."""
        precisions = self.precisions[self.kinds]
        precisions[self.fixed] = FIXED_PRECISION * np.eye(precisions.shape[1])
        return precisions

    @cached_property
    def mean_columns(self) -> Floats:
        """P Z, as (rows, K, K)."""
        return self.keying[:, None, None] * self.row_precisions

    @cached_property
    def mean_information(self) -> Floats:
        """Z' P Z + P0, as (K, K)."""
        return np.tensordot(self.keying, self.mean_columns, 1) + self.mean_precision

    @cached_property
    def _to_mean(self) -> Floats:
        """(Z' P Z + P0)^-1 Z' P, which gives the best `mean` for some values, as (K, rows K)."""
        return np.linalg.inv(self.mean_information) @ self.mean_columns.reshape(self.offset.size, -1).T

    def _less_mean(self, values: Floats) -> Floats:
        return values - np.outer(self.keying, self._to_mean @ values.ravel())

    def __matmul__(self, values: Floats) -> Floats:
        return np.einsum("rkl,rl->rk", self.row_precisions, self._less_mean(values))

    def departures(self, coefficients: Floats) -> Floats:
        """What is left of `coefficients` (rows, K) once the offset and the best `mean` are taken out."""
        return self._less_mean(coefficients - self.offset)

    def penalty(self, coefficients: Floats) -> float:
        """Minus the log density of `coefficients` (rows, K), up to a constant."""
        return float(np.vdot(coefficients - self.offset, self.gradient(coefficients))) / 2

    def gradient(self, coefficients: Floats) -> Floats:
        """(rows, K): the gradient of the penalty."""
        return self @ (coefficients - self.offset)

    def tightened(self, precision: float) -> "Prior":
        """With this much more `precision` on all departures of slopes and bends, and on the mean's bends."""
        n_functions = len(self.mean_precision)
        precisions = self.precisions.copy()
        precisions[:, 1:, 1:] += precision * np.eye(n_functions - 1)
        is_bend = np.arange(n_functions) > 1
        mean_precision = self.mean_precision + precision * np.diag(is_bend)
        return replace(self, precisions=precisions, mean_precision=mean_precision)

    def widened(self, factor: float) -> "Prior":
        """With the variance of the slopes' and bends' departures multiplied by `factor`."""
        precisions = self.precisions.copy()
        precisions[:, 1:, 1:] /= factor
        return replace(self, precisions=precisions)

    def holding(self, rows: Mask, coefficients: Floats) -> "Prior":
        """With `rows` (rows,) held fixed at their `coefficients` (rows, K)."""
        return replace(
            self,
            fixed=self.fixed | rows,
            offset=np.where(rows[:, None], coefficients, self.offset),
            keying=np.where(rows, 0, self.keying),
        )

    def with_blank_rows(self, layout: Layout) -> "Prior":
        """Extend a prior on the real options to `layout`. A blank is expected to fall like a distractor."""

        def extended(values: np.ndarray, blank: float) -> np.ndarray:
            rows = np.full((layout.n_rows, *values.shape[1:]), blank, dtype=values.dtype)
            rows[layout.without_blanks] = values
            return rows

        return replace(
            self,
            kinds=extended(self.kinds, Kind.BLANK),
            offset=extended(self.offset, 0),
            keying=extended(self.keying, 0),
            fixed=extended(self.fixed, False),
        )


def keyed_prior(keying: Floats, is_rating: Mask, n_bends: int, smoothing: float | None) -> Prior:
    """The prior of the spline curves before anything is learnt.

    keying     (rows,) from 0 to 1: how far each option is expected to rise
    is_rating  (rows,) the options of rating items
    n_bends    the number of nonlinear terms
    smoothing  the bends' precision, if the user fixed it
    """
    kinds = np.select([keying == 1, is_rating & (keying == 0)], [Kind.KEY, Kind.BOTTOM_CATEGORY])
    slope_sds = [DISTRACTOR_SLOPE_SD, KEY_SLOPE_SD, KEY_SLOPE_SD, BLANK_SLOPE_SD]
    precisions = _diagonal_precisions(slope_sds, [smoothing or BEND_SD**-2] * n_bends)
    precisions[Kind.BLANK, 2:, 2:] *= (BEND_SD / BLANK_BEND_SD) ** 2

    keying = np.where(is_rating, RATING_SPAN * (keying - 0.5), keying)
    offset = np.zeros((len(keying), 2 + n_bends))
    offset[:, 1] = MEAN_SLOPE * keying
    # The mean has no intercept: each option has its own.
    mean_bends = [smoothing or MEAN_BEND_SD**-2] * n_bends
    mean_precision = np.diag([FIXED_PRECISION, MEAN_SLOPE_SD**-2, *mean_bends])
    return Prior(kinds, precisions, offset, keying, mean_precision, np.zeros(len(keying), dtype=bool))


def line_prior(n_rows: int) -> Prior:
    """A weak prior on the straight logits of `n_rows` options, which takes no notice of the key."""
    return Prior(
        kinds=np.full(n_rows, Kind.DISTRACTOR),
        precisions=_diagonal_precisions([NOMINAL_SLOPE_SD] * len(Kind), []),
        offset=np.zeros((n_rows, 2)),
        keying=np.zeros(n_rows),
        mean_precision=np.eye(2),
        fixed=np.zeros(n_rows, dtype=bool),
    )


def _diagonal_precisions(slope_sds: list[float], bend_precisions: list[float]) -> Floats:
    """(kinds, K, K), from each kind's standard deviation of slopes."""
    return np.stack([np.diag([INTERCEPT_SD**-2, sd**-2, *bend_precisions]) for sd in slope_sds])
