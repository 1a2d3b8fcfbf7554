"""What is expected of an item beforehand. Most of it is learnt from the test's own items (empirical Bayes).

Each learnt prior starts from what is usual in real tests, which counts as a few items more. A *lure* is a
distractor that is far more attractive than the others, or that draws people of another ability than they do.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from foilscope.arrays import Floats
from foilscope.diagnostics.keys.hypotheses import Hypotheses, Kind
from foilscope.diagnostics.keys.likelihood import FLOOR_LEVELS, FLOORS, INTERCEPTS, SLOPE_LEVELS, SLOPES

# The usual shares of items with a wrong key and with a lure, and the number of items that these count for.
# These and the other usual values were set on resamples of real tests; docs/flags.md names them.
_USUAL_WRONG_KEYS = 0.04
_USUAL_LURES = 0.1
_USUAL_SHARES_WEIGHT = 20
# Wrong keys come in runs, as when a row of the key slips. Double answers do not, so their share is
# fixed. It includes keys that are near misses, described below.
_TWO_KEYS = 0.05

# A key's log slope and its easiness, intercept / slope, are jointly normal. The offset keeps both finite
# for a flat curve. A few items follow no such rule, and may have any curve that the strongest can answer.
_OFFSET = 0.15
_CURVE_TRAITS = np.column_stack([np.log(SLOPES + _OFFSET), INTERCEPTS / (SLOPES + _OFFSET)])
_USUAL_CURVE_MEANS = np.array([0.1, 0.0])
_USUAL_CURVE_SDS = np.array([0.5, 1.0])
_ODD_CURVES = 0.05
# The number of items that the usual curves and distractors count for.
_USUAL_SHAPES_WEIGHT = 5

# Standard deviations of an option's intercept, slope and bend: for a distractor, and for a pool of them.
_USUAL_DISTRACTOR_SDS = np.array([0.8, 0.4, 0.15])
_POOL_SDS = np.array([2.5, 0.6, 0.2])
# The same for an option of which nothing is assumed.
VAGUE_SDS = np.array([3.0, 2.0, 1.0])
# On an item with a lure, the distractors differ this many times as much as on others.
_LURE_SPREAD = 2.0


class Split(NamedTuple):
    """A way for the key and a second option to divide the able people, those one SD above the mean.

    lead  the second option's expected lead over the key, in logits
    sds   the standard deviations of each option's intercept, slope and bend
    """

    lead: float
    sds: tuple[float, float, float]


# The ability at which two options' leads are compared.
SPLIT_ABILITY = 1.0
# Two right answers may say the same thing, and divide everyone alike; or different things, so that weaker
# people lean to one. In the last way the second option is the right one, and the key a near miss that
# tempted the test's author as it tempts some able people.
SPLITS = (Split(0.0, (0.35, 0.04, 0.02)), Split(0.0, (0.6, 0.22, 0.2)), Split(1.3, (0.3, 0.15, 0.15)))
NEAR_MISS = 2

# *Mastery* is the share right that a typical key gives people this many SD above the mean: the top twentieth.
_STRONGEST = 2.0
# Among people who have not mastered a subject, a misconception can gain with ability just as a key does.
# No number of answers tells such a *mimic* from a key. The share of items that have one is taken to be
# _MIMICS * (1 - mastery) ** 4: 4% at a mastery of a half, 0.5% at 0.7 and 0.1% at 0.8.
_MIMICS = 0.6
# Whoever masters a test can usually answer all of it, so the hard tail of its curves is shorter than the
# normal's. A curve on which a share s under a half of the strongest know the answer has its prior multiplied
# by (2 s) ** (_SHORT_TAIL * mastery ** 4).
_SHORT_TAIL = 2.5
# For each curve, the share of the strongest who know the answer.
_KNOWN = expit(SLOPES * _STRONGEST + INTERCEPTS)


def _curve_prior(items_by_curve: Floats, mastery: float) -> Floats:
    """(grid,) the prior of a key's curve, from the expected number of the test's items that have each.

    It is a normal distribution of log slope and easiness, fitted by moments, times each floor's share. The
    odd curves are then mixed in, and the hard tail is shortened according to `mastery`.
    """
    weight = items_by_curve.sum() + _USUAL_SHAPES_WEIGHT
    means = (items_by_curve @ _CURVE_TRAITS + _USUAL_SHAPES_WEIGHT * _USUAL_CURVE_MEANS) / weight
    deviations = _CURVE_TRAITS - means
    squares = (deviations.T * items_by_curve) @ deviations
    covariance = (squares + _USUAL_SHAPES_WEIGHT * np.diag(_USUAL_CURVE_SDS**2)) / weight
    distances = np.einsum("gd,de,ge->g", deviations, np.linalg.inv(covariance), deviations)

    # The grid is uneven in these traits, so each point stands for a cell of its own area.
    widths = np.gradient(np.log(SLOPE_LEVELS + _OFFSET)) / (SLOPE_LEVELS + _OFFSET)
    areas = widths[np.searchsorted(SLOPE_LEVELS, SLOPES)]
    floor = np.searchsorted(FLOOR_LEVELS, FLOORS)
    items_by_floor = np.bincount(floor, items_by_curve) + _USUAL_SHAPES_WEIGHT / len(FLOOR_LEVELS)
    usual = softmax(np.log(areas * items_by_floor[floor]) - distances / 2)
    prior = (1 - _ODD_CURVES) * usual + _ODD_CURVES * _KNOWN / _KNOWN.sum()
    prior *= np.minimum(2 * _KNOWN, 1) ** (_SHORT_TAIL * mastery**4)
    return prior / prior.sum()


@dataclass(frozen=True)
class Priors:
    """Learnt from the test.

    wrong_keys   the share of items whose key is wrong
    lures        the share of items with a lure, whichever option is right
    curves       (grid,) the distribution of a key's curve
    distractors  (3, 3) the covariance of a distractor's intercept, slope and bend
    mastery      the share right among the strongest people, on the median item as it was keyed
    """

    wrong_keys: float = _USUAL_WRONG_KEYS
    lures: float = _USUAL_LURES
    curves: Floats = field(default_factory=lambda: _curve_prior(np.zeros(len(SLOPES)), 0.0))
    distractors: Floats = field(default_factory=lambda: np.diag(_USUAL_DISTRACTOR_SDS**2))
    mastery: float = 1.0

    @property
    def kinds(self) -> Floats:
        """The share of items of each `Kind`."""
        return np.array([1 - self.wrong_keys, self.wrong_keys, _TWO_KEYS]) / (1 + _TWO_KEYS)

    def mimics(self) -> Floats:
        """(kinds, grid): the share of items that are sound, but look like each kind because of a lure.

        A lure poses as the only key the less often, the more of the able people it would have to draw.
        """
        share = _MIMICS * (1 - self.mastery) ** 4
        mimics = np.zeros((len(Kind), len(SLOPES)))
        mimics[Kind.OTHER_KEY] = share * (1 - _KNOWN) ** 2
        mimics[Kind.TWO_KEYS] = share
        return mimics

    def wrong_options(self, hypotheses: Hypotheses, *, lure: bool) -> Floats:
        """(hypotheses, categories, 3, 3): the precision of each wrong option's coefficients."""
        single = np.linalg.inv(self.distractors * (_LURE_SPREAD**2 if lure else 1))
        return np.where(hypotheses.pool[:, :, None, None], np.diag(_POOL_SDS**-2), single)


@dataclass(frozen=True)
class Posterior:
    """Each array has a row per hypothesis, and all but the first are conditional on that hypothesis.

    weights    the probability that the item looks as the hypothesis says
    genuine    that this is no mimic: a sound item whose lure makes it look faulty
    lure       that the item has a lure
    near_miss  that, of two options that both gain with ability, the key is not right
    curves     (hypotheses, grid) the distribution of the key's curve
    moments    (hypotheses, categories, 3, 3) second moments of the wrong options' coefficients, with no lure
    """

    weights: Floats
    genuine: Floats
    lure: Floats
    near_miss: Floats
    curves: Floats
    moments: Floats


def learn(hypotheses: Hypotheses, posterior: Posterior) -> Priors:
    """One step of EM: each prior becomes the average of the items' posteriors and of its usual value."""
    weights = posterior.weights
    n_items = weights.sum() + _USUAL_SHARES_WEIGHT
    is_wrong_key = posterior.genuine * (hypotheses.kind == Kind.OTHER_KEY)
    wrong_keys = (weights @ is_wrong_key + _USUAL_SHARES_WEIGHT * _USUAL_WRONG_KEYS) / n_items
    lures = (weights @ posterior.lure + _USUAL_SHARES_WEIGHT * _USUAL_LURES) / n_items

    counted = (weights * (1 - posterior.lure))[:, None] * (hypotheses.wrong & ~hypotheses.pool)
    usual = 3 * _USUAL_SHAPES_WEIGHT  # An item has about three distractors.
    squares = np.tensordot(counted, posterior.moments) + usual * np.diag(_USUAL_DISTRACTOR_SDS**2)

    # Mastery follows the given key. Otherwise lures taken for keys would make a weak class look expert.
    as_keyed = hypotheses.kind == Kind.SOUND
    missed = (1 - hypotheses.chance[as_keyed, None] * FLOORS) * (1 - _KNOWN)
    mastery = 1 - np.median((posterior.curves[as_keyed] * missed).sum(axis=1))

    return Priors(
        wrong_keys=float(wrong_keys),
        lures=float(lures),
        curves=_curve_prior(weights.astype(np.float32) @ posterior.curves, mastery),
        distractors=squares / (counted.sum() + usual),
        mastery=float(mastery),
    )
