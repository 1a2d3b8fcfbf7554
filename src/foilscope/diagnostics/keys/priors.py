"""The hypotheses about each item's key, and what is expected of an item before its answers are seen.

Most priors are learnt from the test's own items (empirical Bayes). Each starts from a *usual* value, which
counts as a few items more. The usual values were set on resamples of the real tests that docs/flags.md names.

lure       a distractor that is far more attractive than the others, or draws people of another ability
mastery    the share right that the median item's key gives the strongest people
mimic      a lure that gains with ability just as a key does, so that a sound item looks faulty
near miss  a key that tempts some able people, as it tempted the test's author, but is not right
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from foilscope.arrays import Floats, Indices, Mask, Probabilities
from foilscope.diagnostics.keys.likelihood import FLOOR_LEVELS, FLOORS, INTERCEPTS, SLOPE_LEVELS, SLOPES
from foilscope.responses import Item

# The fewest answers to an item, and keyed items in a test, for which a key is judged. With fewer, the
# posterior would only repeat the prior.
MIN_PERSONS = 10
MIN_ITEMS = 5
# The most distractors of an item that can be proposed as right. The cost grows with its fourth power.
_MOST_CANDIDATES = 6

# The usual share of items with a wrong key. It is learnt, since wrong keys come in runs when a key slips.
_USUAL_WRONG_KEYS = 0.04
# The number of items that this usual share counts for.
_USUAL_WRONG_KEYS_WEIGHT = 20
# The share of items with a second right answer or a near miss. These do not come in runs, so it is fixed.
_TWO_KEYS = 0.05

# The usual mean and standard deviation of a key's log slope, and of its easiness, intercept / slope.
_USUAL_CURVE_MEANS = np.array([0.1, 0.0])
_USUAL_CURVE_SDS = np.array([0.5, 1.0])
# This is added to a slope first, which keeps both of those moderate for a flat curve.
_SLOPE_OFFSET = 0.15
# The share of items whose curve is not from that normal distribution, but any that the strongest can answer.
_ODD_CURVES = 0.05
# The number of items that the usual curves and the usual distractors count for.
_USUAL_SHAPES_WEIGHT = 5

# The usual standard deviations of a distractor's intercept, slope and bend.
_USUAL_DISTRACTOR_SDS = np.array([0.8, 0.4, 0.15])
# The same for the pool of an item's remaining wrong answers, which may be very rare or very common.
_POOL_SDS = np.array([2.5, 0.6, 0.2])
# The same for an option of which nothing is assumed.
VAGUE_SDS = np.array([3.0, 2.0, 1.0])
# The share of items with a lure, whichever option is right.
LURES = 0.1
# On an item with a lure, the distractors' standard deviations are this many times as large.
_LURE_SPREAD = 2.0

# The ability of the strongest people, in standard deviations. It is about the mean of the top twentieth.
_STRONGEST = 2.0
# The share of items with a mimic is this times (1 - mastery)⁴: 4% at a mastery of a half, and 0.5% at 0.7.
# Misconceptions gain with ability mostly among people who have not mastered the subject.
_MIMICS = 0.6
# The strength with which very hard curves are made unlikely on a test that people master. Whoever masters a
# test can usually answer all of it, so its hard tail is shorter than the normal distribution's.
_SHORT_TAIL = 2.5


class Split(NamedTuple):
    """A way for the key and a second right option to divide the people who choose either.

    lead  the second option's expected lead over the key, in logits, at `SPLIT_ABILITY`
    sds   the standard deviations of each option's intercept, slope and bend
    """

    lead: float
    sds: tuple[float, float, float]


# The ability at which the lead is measured, in standard deviations. What able people choose matters most.
SPLIT_ABILITY = 1.0
SPLITS = (
    # The two options say the same thing, and divide everyone alike.
    Split(lead=0.0, sds=(0.35, 0.04, 0.02)),
    # They say different things, so that weaker people lean to one of them.
    Split(lead=0.0, sds=(0.6, 0.22, 0.2)),
    # The second option leads by about 4 to 1 and is the right one. The key is a near miss.
    Split(lead=1.3, sds=(0.3, 0.15, 0.15)),
)
# The position of that last split.
NEAR_MISS = 2

# Each curve's log slope and easiness, as (curves, 2).
_CURVE_TRAITS = np.column_stack([np.log(SLOPES + _SLOPE_OFFSET), INTERCEPTS / (SLOPES + _SLOPE_OFFSET)])
# For each curve, the share of the strongest people who know the answer without guessing.
_STRONGEST_KNOW = expit(SLOPES * _STRONGEST + INTERCEPTS)


class Kind(IntEnum):
    """What a hypothesis says of the key."""

    SOUND = 0  # The key is right.
    OTHER_KEY = 1  # Another option is right instead.
    TWO_KEYS = 2  # Another option is right as well.


@dataclass(frozen=True)
class Hypotheses:
    """The hypotheses about all items that can be judged, item after item.

    An item's options are gathered into *categories*: first its key or keys, then each candidate for another
    key, then the *pool* of any remaining wrong answers.

    item        (hypotheses,) the position of the item that it is about
    kind        (hypotheses,) its `Kind`
    option      (hypotheses,) the option that it proposes, or 0 if it proposes none
    share       (hypotheses,) its part of the prior of its kind, which the item's candidates divide equally
    chance      (hypotheses,) the chance that a blind guess is right under it
    right       (hypotheses, categories) the categories that are right under it
    wrong       (hypotheses, categories) the item's other categories, the pool included
    pool        (hypotheses, categories) the pool, if the item has one
    categories  (items, options) each option's category, or -1 if the item is not judged or has no such option
    """

    item: Indices
    kind: Indices
    option: Indices
    share: Probabilities
    chance: Probabilities
    right: Mask
    wrong: Mask
    pool: Mask
    categories: Indices

    @property
    def is_sound(self) -> Mask:
        """Whether each hypothesis says that the key is right. Every item has exactly one that does."""
        return self.kind == Kind.SOUND

    def take(self, rows: Mask | slice) -> "Hypotheses":
        """Return the hypotheses in these `rows`."""
        names = [field.name for field in fields(self) if field.name != "categories"]
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def by_category(self, counts: Floats) -> Floats:
        """Add up `counts` (items, strata, options) into (items, strata, categories)."""
        n_categories = self.right.shape[1]
        is_in_category = self.categories[:, :, None] == np.arange(n_categories)
        return counts @ is_in_category


def distractors(item: Item) -> list[int]:
    """Return the positions of an item's wrong options, but for the pooled rare answers of a typed item."""
    excluded = (*item.key, item.pooled)
    return [option for option, label in enumerate(item.options) if label not in excluded]


def list_hypotheses(items: Sequence[Item], counts: Floats) -> Hypotheses:
    """List the hypotheses about every item that has a key, a distractor and answers enough.

    items   the test's items
    counts  (items, options) how many chose each option
    """
    has_enough_items = sum(bool(item.key) for item in items) >= MIN_ITEMS
    categories = np.full(counts.shape, -1)
    n_candidates = np.zeros(len(items), dtype=int)
    # Each row holds a hypothesis's item, its kind, the option proposed, and the number of right options.
    rows = []
    for index, item in enumerate(items):
        wrong_options = distractors(item)
        if not (has_enough_items and item.key and wrong_options and counts[index].sum() >= MIN_PERSONS):
            continue
        most_chosen_first = np.argsort(-counts[index, wrong_options], kind="stable")
        candidates = np.array(wrong_options)[most_chosen_first[:_MOST_CANDIDATES]]
        n_candidates[index] = len(candidates)
        categories[index, : len(item.options)] = np.where(item.is_key, 0, len(candidates) + 1)
        categories[index, candidates] = 1 + np.arange(len(candidates))

        n_keys = len(item.key)
        rows.append((index, Kind.SOUND, 0, n_keys))
        rows += [(index, Kind.OTHER_KEY, option, 1) for option in candidates]
        # A further right option must leave at least one that is wrong.
        if n_keys + 1 < len(item.options):
            rows += [(index, Kind.TWO_KEYS, option, n_keys + 1) for option in candidates]
    item_of, kind, option, n_right = np.array(rows, dtype=int).reshape(-1, 4).T

    all_categories = np.arange(max(categories.max(), 0) + 1)
    is_proposed = all_categories == categories[item_of, option, None]
    right = is_proposed & (kind != Kind.SOUND)[:, None]
    right[:, 0] = kind != Kind.OTHER_KEY
    last_category = categories.max(axis=1)[item_of, None]
    wrong = ~right & (all_categories <= last_category)
    n_options = np.array([len(item.options) for item in items])
    return Hypotheses(
        item=item_of,
        kind=kind,
        option=option,
        share=np.where(kind == Kind.SOUND, 1, 1 / n_candidates[item_of]),
        chance=n_right / n_options[item_of],
        right=right,
        wrong=wrong,
        pool=wrong & (all_categories > n_candidates[item_of, None]),
        categories=categories,
    )


@dataclass(frozen=True)
class Priors:
    """The priors that are learnt from the test. The defaults are the usual values.

    wrong_keys             the share of items whose key is wrong
    curves                 (curves,) the distribution of a right answer's curve
    distractor_covariance  (3, 3) the covariance of a distractor's intercept, slope and bend, without a lure
    mastery                the share right among the strongest people, on the median item as it was keyed
    """

    wrong_keys: float = _USUAL_WRONG_KEYS
    curves: Probabilities = field(default_factory=lambda: _curve_prior(np.zeros(len(SLOPES)), mastery=0.0))
    distractor_covariance: Floats = field(default_factory=lambda: np.diag(_USUAL_DISTRACTOR_SDS**2))
    mastery: float = 1.0

    @property
    def kind_shares(self) -> Probabilities:
        """The share of items of each `Kind`."""
        return np.array([1 - self.wrong_keys, self.wrong_keys, _TWO_KEYS]) / (1 + _TWO_KEYS)

    @property
    def mimic_shares(self) -> Probabilities:
        """The share of items that are sound but look like each kind, as (kinds, curves).

        To pose as the only key, a lure must take the strongest people from the true one. That is the rarer,
        the more of them its curve would have it draw.
        """
        share = _MIMICS * (1 - self.mastery) ** 4
        shares = np.zeros((len(Kind), len(SLOPES)))
        shares[Kind.OTHER_KEY] = share * (1 - _STRONGEST_KNOW) ** 2
        shares[Kind.TWO_KEYS] = share
        return shares

    def precisions(self, hypotheses: Hypotheses, *, lure: bool) -> Floats:
        """Return the prior precision of each wrong option's coefficients, as (hypotheses, categories, 3, 3).

        hypotheses  they say which category is the pool
        lure        whether the item is taken to have a lure
        """
        spread = _LURE_SPREAD if lure else 1
        of_distractor = np.linalg.inv(self.distractor_covariance * spread**2)
        of_pool = np.diag(_POOL_SDS**-2)
        return np.where(hypotheses.pool[:, :, None, None], of_pool, of_distractor)


@dataclass(frozen=True)
class HypothesisPosterior:
    """The posterior. Each array has a row per hypothesis, and all but the first are conditional on it.

    weights    the probability that the item looks as the hypothesis says
    genuine    the probability that it truly is so, and has no mimic
    lure       the probability that the item has a lure
    near_miss  the probability that, of two options that both gain with ability, the key is not right
    curves     (hypotheses, curves) the distribution of the right answer's curve
    moments    (hypotheses, categories, 3, 3) second moments of the wrong options' coefficients, with no lure
    """

    weights: Probabilities
    genuine: Probabilities
    lure: Probabilities
    near_miss: Probabilities
    curves: Probabilities
    moments: Floats


def learn_priors(hypotheses: Hypotheses, posterior: HypothesisPosterior) -> Priors:
    """Take the M step of EM: each prior becomes the mean of the items' posteriors and of its usual value.

    hypotheses  the hypotheses about all items
    posterior   their posterior under the last priors
    """
    weights = posterior.weights
    n_items = weights.sum() + _USUAL_WRONG_KEYS_WEIGHT
    key_is_wrong = posterior.genuine * (hypotheses.kind == Kind.OTHER_KEY)
    n_wrong_keys = weights @ key_is_wrong + _USUAL_WRONG_KEYS_WEIGHT * _USUAL_WRONG_KEYS

    # The covariance is learnt from the single distractors of items without a lure. A usual item has three.
    is_distractor = hypotheses.wrong & ~hypotheses.pool
    distractor_weights = (weights * (1 - posterior.lure))[:, None] * is_distractor
    n_usual = 3 * _USUAL_SHAPES_WEIGHT
    usual_squares = n_usual * np.diag(_USUAL_DISTRACTOR_SDS**2)
    squares = np.tensordot(distractor_weights, posterior.moments) + usual_squares

    # Mastery follows the given key. Otherwise lures taken for keys would make a weak class look expert.
    as_keyed = hypotheses.is_sound
    guess_is_wrong = 1 - hypotheses.chance[as_keyed, None] * FLOORS
    wrong_by_curve = guess_is_wrong * (1 - _STRONGEST_KNOW)
    wrong_by_item = (posterior.curves[as_keyed] * wrong_by_curve).sum(axis=1)
    mastery = 1 - np.median(wrong_by_item)

    items_by_curve = weights.astype(np.float32) @ posterior.curves
    return Priors(
        wrong_keys=float(n_wrong_keys / n_items),
        curves=_curve_prior(items_by_curve, mastery),
        distractor_covariance=squares / (distractor_weights.sum() + n_usual),
        mastery=float(mastery),
    )


def _curve_prior(items_by_curve: Floats, mastery: float) -> Probabilities:
    """Return the prior (curves,) of a right answer's curve, from how many items are expected to have each.

    It is a normal distribution of log slope and easiness, fitted by moments, times the share of each floor.
    The odd curves are mixed in. Then a curve on which only a share s under a half of the strongest people
    know the answer is multiplied by (2 s) ** (_SHORT_TAIL * mastery⁴).
    """
    n_items = items_by_curve.sum() + _USUAL_SHAPES_WEIGHT
    means = (items_by_curve @ _CURVE_TRAITS + _USUAL_SHAPES_WEIGHT * _USUAL_CURVE_MEANS) / n_items
    deviations = _CURVE_TRAITS - means
    squares = (deviations.T * items_by_curve) @ deviations
    covariance = (squares + _USUAL_SHAPES_WEIGHT * np.diag(_USUAL_CURVE_SDS**2)) / n_items
    squared_distances = np.einsum("cd,de,ce->c", deviations, np.linalg.inv(covariance), deviations)

    # The grid is uneven in log slope and easiness, so each curve stands for a cell of its own area.
    offset_slopes = SLOPE_LEVELS + _SLOPE_OFFSET
    area_by_slope = np.gradient(np.log(offset_slopes)) / offset_slopes
    areas = area_by_slope[np.searchsorted(SLOPE_LEVELS, SLOPES)]
    floor_of_curve = np.searchsorted(FLOOR_LEVELS, FLOORS)
    items_by_floor = np.bincount(floor_of_curve, items_by_curve) + _USUAL_SHAPES_WEIGHT / len(FLOOR_LEVELS)
    normal = softmax(np.log(areas * items_by_floor[floor_of_curve]) - squared_distances / 2)

    prior = (1 - _ODD_CURVES) * normal + _ODD_CURVES * _STRONGEST_KNOW / _STRONGEST_KNOW.sum()
    prior *= np.minimum(2 * _STRONGEST_KNOW, 1) ** (_SHORT_TAIL * mastery**4)
    return prior / prior.sum()
