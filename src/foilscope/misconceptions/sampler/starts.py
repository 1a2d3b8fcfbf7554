"""Starts for factors, from options whose residuals go together. The chain keeps each only on its merits.

A residual is 1 for the chosen option and 0 for another, less the option's chance in the current draw. Two
options of different items go together by

    z = sum over people of the product of their residuals / sqrt(variance of that sum + 1)

where the 1 keeps two very rare options from standing out through a single person.
"""

from itertools import pairwise

import numpy as np

from foilscope.arrays import Floats, Indices, Mask
from foilscope.core.compiled import f32
from foilscope.misconceptions.sampler.ability import draw_abilities, draw_curves
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.factors import FEWEST_ITEMS, STRENGTHS
from foilscope.misconceptions.sampler.holdings import GRADED, POLARITY, SHARING
from foilscope.misconceptions.sampler.kinds import Kind
from foilscope.misconceptions.sampler.state import BARRED, REQUIRED

# The slopes at which factors start, near those typical of their kinds. What is left unexplained in a later
# round is weaker than what stood out at first, and a topic lowers its keys.
FIRST_SLOPE = 1.2
LATER_SLOPE = 1.0
_TOPIC_SLOPE = -0.8
_LIKING_SLOPE = 0.4
# The z that a pair needs to start a set, which few pairs reach by chance. The chain comes upon weaker ones.
_LEAST_Z = 3.6
# A further option joins a set if its mean z with the members reaches this.
_LEAST_Z_TO_JOIN = _LEAST_Z - 1
# It must also reach this share of the first pair's z, which the option of a correlated misconception does
# not.
_SHARE_TO_JOIN = 0.6
# The most sets that are started at first, and in a later round, which leaves room among the factors.
_MOST_FIRST_STARTS = 24
_MOST_LATER_STARTS = 12

# From this z, the strongest set is taken to have distorted the abilities.
_STRONG_Z = 2 * _LEAST_Z
# An option counts as a part of that set if its mean z with the members exceeds this share of the largest z.
_SHARE_OF_STRONG = 1 / 3
# The Metropolis steps that draw the abilities anew without that set's items.
_ABILITY_STEPS = 4

# A set is split if the largest eigenvalue of its members' z exceeds this multiple of the root of their
# number. Noise alone gives about 2.
_SPLIT_MULTIPLE = 2.4
# A set of up to this many members is split at this lower multiple, since it soon grows together again if it
# is one.
_SMALL_SET = 12
_SMALL_SPLIT_MULTIPLE = 1.4

# Residuals are held for this many people at a time, which bounds the memory.
_PEOPLE_AT_ONCE = 4096


def start_factor(chain: Chain, members: Mask, kind: int, strength: float, shape: Floats | None = None) -> int:
    """Put exactly these options into an empty factor, where they stay until `Chain.release` is called.

    Returns the factor, or -1 if there is no room.

    members   (options,)
    kind      its `Kind`
    strength  the first slope of every member; a negative one lowers them
    shape     (4,) of the holding, which is normal by default
    """
    k = chain.empty_factor()
    if k < 0:
        return k
    if shape is None:
        shape = np.zeros(4)
        shape[SHARING] = chain.prior.mean_sharing if kind == Kind.MISCONCEPTION else 0

    factors = chain.factors
    factors.shape[k] = shape
    factors.kind[k] = kind
    factors.strength[k] = STRENGTHS[np.searchsorted(STRENGTHS, abs(strength))]
    factors.span[k] = len(np.unique(chain.answers.item_of[members]))
    factors.constraint[k] = np.where(members, REQUIRED, BARRED)
    # With holdings of zero, the slopes can be set without touching the weights.
    factors.holdings[k] = 0
    factors.slopes[k] = np.where(members, strength, 0)
    chain.refit(k)
    return k


def start_misconceptions(chain: Chain) -> None:
    """Start the sets of distractors that go together among the people who are wrong on their items.

    Ability cannot bring that about. All sets start at once, since one that grew alone would swallow those
    that correlate with it. A strong misconception is part of the total score, so ability is first drawn again
    from the items outside the strongest set.
    """
    products, variances = _residual_products(chain, among_wrong=True)
    is_distractor = chain.sample.categories.is_distractor
    z = products / np.sqrt(variances + 1) * np.outer(is_distractor, is_distractor)
    sets = _tight_sets(z, chain.answers.item_of)

    if z.max() > _STRONG_Z:
        strongest = sets[0]
        goes_with_it = z[strongest].mean(axis=0) > _SHARE_OF_STRONG * z.max()
        _draw_abilities_without(chain, strongest | goes_with_it)
    for members in sets:
        start_factor(chain, members, Kind.MISCONCEPTION, FIRST_SLOPE)


def start_from_residuals(chain: Chain) -> None:
    """Start the likings that people differ in, and the topics and sets that the factors leave unexplained."""
    categories, factors = chain.sample.categories, chain.factors
    products, variances = _residual_products(chain, among_wrong=False)

    for kind, is_liked in enumerate(categories.likings.values(), Kind.LIKING):
        # The block holds each pair twice, which doubles the variance of its sum.
        block = np.ix_(is_liked, is_liked)
        liking_z = products[block].sum() / np.sqrt(2 * variances[block].sum() + 1)
        exists = (factors.kind[factors.span > 0] == kind).any()
        if liking_z > _LEAST_Z and not exists:
            start_factor(chain, is_liked, kind, _LIKING_SLOPE)
            products[block] = 0

    # Keys that go together start a topic, and distractors a misconception.
    z = products
    z /= np.sqrt(variances + 1)
    is_key, is_distractor = categories.is_key, categories.is_distractor
    z *= np.outer(is_key, is_key) | np.outer(is_distractor, is_distractor)
    for members in _tight_sets(z, chain.answers.item_of)[:_MOST_LATER_STARTS]:
        if is_key[members].any():
            start_factor(chain, members, Kind.TOPIC, _TOPIC_SLOPE)
        else:
            start_factor(chain, members, Kind.MISCONCEPTION, LATER_SLOPE)


def split_large_factors(chain: Chain) -> None:
    """Start each large graded misconception again as two, if its members' residuals fall into two camps.

    One option at a time, two factors can become one, but one cannot become two.
    """
    factors = chain.factors
    is_graded = (factors.kind == Kind.MISCONCEPTION) & (factors.shape[:, POLARITY] < GRADED)
    large = np.flatnonzero(is_graded & (factors.span >= 2 * FEWEST_ITEMS))
    if not len(large):
        return

    products, variances = _residual_products(chain, among_wrong=False)
    for k in large.tolist():
        members = np.flatnonzero((factors.slopes[k] > 0) & chain.sample.categories.is_distractor)
        if len(members) < 2 * FEWEST_ITEMS:
            continue
        block = np.ix_(members, members)
        side = _two_camps(products[block] / np.sqrt(variances[block] + 1))
        if side is None:
            continue
        shape = factors.shape[k].copy()
        chain.remove(k)
        for camp in (members[side], members[~side]):
            in_camp = np.isin(np.arange(len(products)), camp)
            start_factor(chain, in_camp, Kind.MISCONCEPTION, FIRST_SLOPE, shape)


def _two_camps(z: Floats) -> Mask | None:
    """Return each option's camp by the leading eigenvector of the centred `z` (options, options).

    The result is None if the eigenvalue is small enough for noise, or if a camp would have only one option.
    """
    n_options = len(z)
    centring = np.eye(n_options) - 1 / n_options
    values, vectors = np.linalg.eigh(centring @ z @ centring)
    side = vectors[:, -1] > 0
    multiple = _SMALL_SPLIT_MULTIPLE if n_options <= _SMALL_SET else _SPLIT_MULTIPLE
    is_clear = values[-1] > multiple * np.sqrt(n_options)
    return side if is_clear and 2 <= side.sum() <= n_options - 2 else None


def _tight_sets(z: Floats, item_of: Indices) -> list[Mask]:
    """Return sets of options that all go together, from the closest pair down. No option starts two sets.

    z        (options, options)
    item_of  (options,)
    """
    sets = []
    is_unused = np.ones(len(z), dtype=bool)
    for first in np.argsort(-z.max(axis=1), kind="stable"):
        with_unused = z[first] * is_unused
        second = with_unused.argmax()
        if not is_unused[first] or with_unused[second] <= _LEAST_Z:
            continue
        members = _grow_set(z, item_of, first, second)
        # A set whose options were mostly used before would only repeat an earlier one.
        if is_unused[members].mean() > 0.5:
            sets.append(np.isin(np.arange(len(z)), members))
        is_unused[members] = False
        if len(sets) == _MOST_FIRST_STARTS:
            break
    return sets


def _grow_set(z: Floats, item_of: Indices, first: int, second: int) -> list[int]:
    """Grow a pair into a set, by adding the closest option of a further item for as long as it is close."""
    members = [first, second]
    needed = max(_SHARE_TO_JOIN * z[first, second], _LEAST_Z_TO_JOIN)
    while True:
        on_further_item = ~np.isin(item_of, item_of[members])
        closeness = z[members].mean(axis=0) * on_further_item
        if closeness.max() < needed:
            return members
        members.append(closeness.argmax())


def _draw_abilities_without(chain: Chain, options: Mask) -> None:
    """Draw the abilities from the items without these options, if enough are left, and then the curves."""
    answers, state = chain.answers, chain.state
    n_items = len(answers.first_option) - 1
    is_left_out = np.isin(np.arange(n_items), answers.item_of[options])
    if np.count_nonzero(~is_left_out) < FEWEST_ITEMS:
        return
    worked = state.worked.copy()
    state.worked[is_left_out[chain.sample.item_of_place]] = 0
    for _ in range(_ABILITY_STEPS):
        draw_abilities(answers, state, chain.factors, chain.rng)
    state.worked[:] = worked
    draw_curves(answers, state)


def _residual_products(chain: Chain, among_wrong: bool) -> tuple[Floats, Floats]:
    """Return the summed products of residuals between items, and their variances, as (options, options).

    The variance is that for independent residuals: the product of their mean squares, times the number of
    people who answered both items. With `among_wrong`, a distractor's residual is taken given that the answer
    is wrong.
    """
    item_of = chain.answers.item_of
    n_persons = len(chain.sample.rows)
    products = np.zeros((len(item_of), len(item_of)), f32)
    for start in range(0, n_persons, _PEOPLE_AT_ONCE):
        residuals = _residuals(chain, start, min(start + _PEOPLE_AT_ONCE, n_persons), among_wrong)
        products += residuals @ residuals.T

    answered = (chain.sample.choices >= 0).astype(f32)
    n_with_both = answered.T @ answered
    n_answers = np.maximum(n_with_both.diagonal(), 1)
    mean_squares = products.diagonal() / n_answers[item_of]
    variances = np.outer(mean_squares, mean_squares) * n_with_both[np.ix_(item_of, item_of)]
    between_items = item_of[:, None] != item_of
    return products * between_items, variances * between_items


def _residuals(chain: Chain, start: int, stop: int, among_wrong: bool) -> Floats:
    """Return the residuals of the worked answers of persons `start` up to `stop`, as (options, persons)."""
    answers, state = chain.answers, chain.state
    residuals = np.zeros((len(answers.item_of), stop - start), f32)
    for item, (first_option, end_option) in enumerate(pairwise(answers.first_option)):
        n_options = end_option - first_option
        first_place, end_place = answers.first_place[item : item + 2]
        first, end = np.searchsorted(answers.person[first_place:end_place], [start, stop])
        places = slice(first_place + first, first_place + end)
        cells = slice(answers.first_cell[first_option], answers.first_cell[end_option])
        weights = state.weights[cells].reshape(n_options, -1)[:, first:end]

        chose = answers.choice[places] == np.arange(n_options)[:, None]
        item_residuals = chose - weights / state.totals[places]
        if among_wrong:
            is_wrong, wrong_weights = ~chose[0], weights[1:]
            item_residuals[1:] = chose[1:] - is_wrong * wrong_weights / wrong_weights.sum(axis=0)
        columns = answers.person[places] - start
        residuals[first_option:end_option, columns] = item_residuals * state.worked[places]
    return residuals
