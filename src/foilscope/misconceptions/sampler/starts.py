"""Starts for factors, from options whose residuals go together. The chain keeps each only on its merits."""

from itertools import pairwise

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.compiled import f32
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.factors import FEWEST_ITEMS, STRENGTHS, remove_factor
from foilscope.misconceptions.sampler.holdings import GRADED, POLARITY
from foilscope.misconceptions.sampler.kinds import Kind
from foilscope.misconceptions.sampler.people import draw_abilities
from foilscope.misconceptions.sampler.regression import draw_curves
from foilscope.misconceptions.sampler.state import BARRED, REQUIRED

# Residuals that go together by fewer SDs than this are left for the chain to come upon.
_LEAST_Z = 3.6
# A tight set takes in an option that goes with its members by this share of how its first two go together.
# That is more than the options of two correlated misconceptions do.
_TIGHT = 0.6
# Sets that are started at once. Later rounds start half as many.
_MOST_STARTS = 24
# A set is split if the largest eigenvalue of its unexplained z-scores exceeds a multiple of the root of its
# size. Noise alone gives about 2. A small set is split below that, as it soon grows together again.
_SMALL_SET, _SPLIT_SMALL, _SPLIT_LARGE = 12, 1.4, 2.4
_PEOPLE_AT_ONCE = 4096


def start_factor(chain: Chain, members: Mask, kind: int, strength: float, shape: Floats | None = None) -> int:
    """Put exactly these options (categories,) into an empty factor, until the chain is told to `release` it.

    A negative `strength` lowers them. The holding is normal unless a `shape` is given. Returns the factor, or
    -1 if there is no room.
    """
    k, factors = chain.empty_factor(), chain.factors
    if k >= 0:
        sharing = chain.prior.mean_sharing if kind == Kind.MISCONCEPTION else 0
        factors.shape[k] = (0, 0, 0, sharing) if shape is None else shape
        factors.kind[k], factors.strength[k] = kind, STRENGTHS[np.searchsorted(STRENGTHS, abs(strength))]
        factors.span[k] = len(np.unique(chain.answers.item_of[members]))
        factors.rule[k] = np.where(members, REQUIRED, BARRED)
        # With a holding of zero, slopes can be set without touching the weights.
        factors.holdings[k], factors.slopes[k] = 0, np.where(members, strength, 0)
        for _ in range(2):
            chain.visit(np.array([k]), 0)
    return k


def start_misconceptions(chain: Chain) -> None:
    """Start the sets that go together among the people who are wrong on their items.

    Ability cannot bring that about. A strong misconception is part of the total score, so ability is first
    taken from the other items. All sets start at once, since one that grew
    alone would swallow those that go with it.
    """
    products, variances = _residual_products(chain, given_wrong=True)
    is_distractor = chain.sample.categories.is_distractor
    z = products / np.sqrt(variances + 1) * np.outer(is_distractor, is_distractor)
    sets = _tight_sets(z, chain.answers.item_of)
    if z.max() > 2 * _LEAST_Z:
        _draw_abilities_without(chain, sets[0] | (z[sets[0]].mean(axis=0) > z.max() / 3))

    for members in sets:
        start_factor(chain, members, Kind.MISCONCEPTION, 1.2)


def start_from_residuals(chain: Chain) -> None:
    """Start the likings that people differ in, and the topics and sets that the factors leave unexplained."""
    categories, factors = chain.sample.categories, chain.factors
    products, variances = _residual_products(chain, given_wrong=False)
    for kind, liked in enumerate(categories.likings.values(), Kind.LIKING):
        among = np.ix_(liked, liked)
        z = products[among].sum() / np.sqrt(2 * variances[among].sum() + 1)
        if z > _LEAST_Z and not (factors.kind[factors.span > 0] == kind).any():
            start_factor(chain, liked, kind, 0.4)
            products[among] = 0

    products /= np.sqrt(variances + 1)
    products *= np.outer(categories.is_key, categories.is_key) | np.outer(*[categories.is_distractor] * 2)
    for members in _tight_sets(products, chain.answers.item_of)[: _MOST_STARTS // 2]:
        is_topic = categories.is_key[members].any()
        start_factor(chain, members, *((Kind.TOPIC, -0.8) if is_topic else (Kind.MISCONCEPTION, 1.0)))


def split_large_factors(chain: Chain) -> None:
    """Start each large graded set again as two, divided by what it leaves unexplained among its members.

    One option at a time, two factors can become one, but one cannot become two.
    """
    factors = chain.factors
    is_graded = (factors.kind == Kind.MISCONCEPTION) & (factors.shape[:, POLARITY] < GRADED)
    if not (is_graded & (factors.span >= 2 * FEWEST_ITEMS)).any():
        return
    products, variances = _residual_products(chain, given_wrong=False)
    for k in np.flatnonzero(is_graded & (factors.span >= 2 * FEWEST_ITEMS)).tolist():
        members = np.flatnonzero((factors.slopes[k] > 0) & chain.sample.categories.is_distractor)
        if len(members) < 2 * FEWEST_ITEMS:
            continue
        among = np.ix_(members, members)
        z = products[among] / np.sqrt(variances[among] + 1)
        centring = np.eye(len(members)) - 1 / len(members)
        values, vectors = np.linalg.eigh(centring @ z @ centring)
        side = vectors[:, -1] > 0
        multiple = _SPLIT_SMALL if len(members) <= _SMALL_SET else _SPLIT_LARGE
        if values[-1] > multiple * np.sqrt(len(members)) and 2 <= side.sum() <= len(side) - 2:
            shape = factors.shape[k].copy()
            remove_factor(chain.answers, chain.state, factors, k)
            for half in (members[side], members[~side]):
                start_factor(chain, np.isin(np.arange(len(products)), half), Kind.MISCONCEPTION, 1.2, shape)


def _tight_sets(z: Floats, item: Ints) -> list[Mask]:
    """Tight sets of options, from the closest pair down. No option of one starts another."""
    sets, free = [], np.ones(len(z), dtype=bool)
    for first in np.argsort(-z.max(axis=1), kind="stable"):
        second = (z[first] * free).argmax()
        if not free[first] or z[first, second] * free[second] <= _LEAST_Z:
            continue
        members = [first, second]
        while True:
            closeness = z[members].mean(axis=0) * ~np.isin(item, item[members])
            if closeness.max() < max(_TIGHT * z[first, second], _LEAST_Z - 1):
                break
            members.append(closeness.argmax())
        # A set whose newcomers were all taken before would only repeat an earlier one.
        if free[members].mean() > 0.5:
            sets.append(np.isin(np.arange(len(z)), members))
        free[members] = False
        if len(sets) == _MOST_STARTS:
            break
    return sets


def _draw_abilities_without(chain: Chain, options: Mask) -> None:
    answers, state = chain.answers, chain.state
    left_out = np.isin(np.arange(len(answers.first_option) - 1), answers.item_of[options])
    if np.count_nonzero(~left_out) >= FEWEST_ITEMS:
        worked = state.worked.copy()
        state.worked[left_out[chain.sample.item_of_place]] = 0
        for _ in range(4):
            draw_abilities(answers, state, chain.factors, chain.rng)
        state.worked[:] = worked
        draw_curves(answers, state)


def _residual_products(chain: Chain, given_wrong: bool) -> tuple[Floats, Floats]:
    """Summed products of residuals between items, and about their variance; each (categories, categories).

    A residual is 1 for the chosen option and 0 for another, less the option's chance in this draw. With
    `given_wrong`, a distractor's is taken among the wrong answers only.
    """
    item_of, n_persons = chain.answers.item_of, len(chain.sample.rows)
    products = np.zeros((len(item_of), len(item_of)), f32)
    for start in range(0, n_persons, _PEOPLE_AT_ONCE):
        residuals = _residuals(chain, start, min(start + _PEOPLE_AT_ONCE, n_persons), given_wrong)
        products += residuals @ residuals.T
    answered = (chain.sample.choices >= 0).astype(f32)
    n_with_both = answered.T @ answered
    mean_squares = products.diagonal() / np.maximum(n_with_both.diagonal(), 1)[item_of]
    variances = np.outer(mean_squares, mean_squares) * n_with_both[np.ix_(item_of, item_of)]
    between_items = item_of[:, None] != item_of
    return products * between_items, variances * between_items


def _residuals(chain: Chain, start: int, stop: int, given_wrong: bool) -> Floats:
    """(categories, persons) for the people from `start` up to `stop`."""
    answers, state = chain.answers, chain.state
    residuals = np.zeros((len(answers.item_of), stop - start), f32)
    for item, (first, last) in enumerate(pairwise(answers.first_option)):
        places = slice(*answers.first_place[item : item + 2])
        part = slice(*np.searchsorted(answers.person[places], [start, stop]))
        weights = state.weights[answers.first_cell[first] : answers.first_cell[last]]
        weights = weights.reshape(last - first, -1)[:, part]
        chose = answers.choice[places][part] == np.arange(last - first)[:, None]
        own = chose - weights / state.totals[places][part]
        if given_wrong:
            own[1:] = chose[1:] - ~chose[0] * weights[1:] / weights[1:].sum(axis=0)
        residuals[first:last, answers.person[places][part] - start] = own * state.worked[places][part]
    return residuals
