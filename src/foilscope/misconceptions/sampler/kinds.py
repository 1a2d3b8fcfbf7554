"""The kinds of factor. All have the same likelihood, and differ in their priors on members and strength.

Under the prior, a test has a random number of factors of each kind. Each draws its span n, then n members
independently by their weights, and then its strength. Since the members can come in any order, a set has n!
times the chance of one sequence. `FactorPrior` holds the resulting tables.

Four things that the factors have in common are learnt: how much misconceptions favour popular distractors,
their typical strength, their mean loading on the common part, and the share of holdings that are normal.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import binom, gammaln, log_softmax

from foilscope.arrays import Floats, LogProbabilities, Mask, Probabilities
from foilscope.core.compiled import draw_index
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.sampler.factors import FEWEST_ITEMS, PAIR, STRENGTHS, FactorPrior, is_of_kind
from foilscope.misconceptions.sampler.holdings import POLARITY, SHARING, SHARING_SD
from foilscope.misconceptions.sampler.state import MOST_FACTORS, Factors


class Kind(IntEnum):
    """What a factor stands for.

    MISCONCEPTION  the same people choose certain distractors
    SMALL          the same, but with slopes too small to be read as an idea
    TOPIC          the same people miss certain items, whichever distractors they choose
    BROAD          a style of answering or a second ability, on many items
    LIKING         people differ in favouring a letter or a kind of wording. Each of `Categories.likings` has
                   a kind of its own, numbered from here up
    """

    MISCONCEPTION = 0
    SMALL = 1
    TOPIC = 2
    BROAD = 3
    LIKING = 4


class _Members(NamedTuple):
    """The shares of a kind's members that are raised distractors, raised keys and lowered keys."""

    distractors: float
    raised_keys: float
    lowered_keys: float


class _Number(NamedTuple):
    """How many factors of a kind a test has.

    mean, shape                 of the negative binomial number on three items or more
    on_one_item, on_two_items   the expected numbers of smaller ones, from which the larger grow
    """

    mean: float
    shape: float
    on_one_item: float
    on_two_items: float


class _Strength(NamedTuple):
    """A kind's strengths: the typical one, the spread of their logarithm, and their range."""

    typical: float
    spread: float
    least: float = 0.0
    most: float = np.inf


# The least strength of a misconception. A weaker set is real but slight, and every large sample has many.
LEAST_SLOPE = 0.55

# Misconceptions and small effects raise distractors, a topic lowers keys, and a broad pattern takes anything.
_MEMBERS = {
    Kind.MISCONCEPTION: _Members(distractors=0.9, raised_keys=0.04, lowered_keys=0.06),
    Kind.SMALL: _Members(distractors=0.8, raised_keys=0.05, lowered_keys=0.15),
    Kind.TOPIC: _Members(distractors=0.2, raised_keys=0.02, lowered_keys=0.78),
    Kind.BROAD: _Members(distractors=0.75, raised_keys=0.2, lowered_keys=0.05),
}
# The odds that an item in a factor has a second member, were all its options equally likely.
_SECOND_MEMBER = 0.15
# A misconception chooses distractors in proportion to one of these powers of their popularity. The power has
# a normal prior with this mean and SD, since an idea that many hold makes its answers common.
_POWERS = np.linspace(-0.5, 1.25, 8)
_POWER_MEAN = 0.4
_POWER_SD = 0.4
# The log weight that a raised key loses early in the burn-in, which rules it out.
_KEY_PENALTY = 100

# A test that has misconceptions tends to have many. Broad patterns are rare, and do not grow from small sets.
_NUMBERS = {
    Kind.MISCONCEPTION: _Number(mean=11.0, shape=5.0, on_one_item=4.0, on_two_items=1.0),
    Kind.SMALL: _Number(mean=2.0, shape=1.0, on_one_item=0.5, on_two_items=0.2),
    Kind.TOPIC: _Number(mean=2.5, shape=1.0, on_one_item=1.0, on_two_items=0.3),
    Kind.BROAD: _Number(mean=0.5, shape=0.05, on_one_item=0.0, on_two_items=0.0),
}
# The extra chances that a test has no misconception, and one. They make the first need more evidence than
# later ones, so that a test without any seldom gets a finding.
_NONE_OR_ONE = np.array([0.45, 0.035])

# A span n has a chance proportional to 1 / (1 + (n / scale)^power). These are the scales and powers: an idea
# shows on a few items, and a topic may cover many.
_SPANS = {Kind.MISCONCEPTION: (6.5, 4), Kind.SMALL: (6.5, 4), Kind.TOPIC: (8, 2)}
# A broad pattern spans more than half of the items. That half counts as at least 12 items and at most 40.
_BROAD_SPAN = (12, 40)

# The misconceptions of one test are about equally strong. Their typical strength is one of these values.
_TYPICAL_STRENGTHS = np.geomspace(0.9, 3.0, 13)
# Its prior is log-normal, with this median and this SD of the logarithm.
_TYPICAL_MEDIAN = 1.25
_TYPICAL_LOG_SD = 0.2
# The spread of a misconception's log strength about that of the typical one.
_MISCONCEPTION_SPREAD = 0.15
# The strengths of the other kinds. The lower bounds keep out factors too faint to change any answer.
_OTHER_STRENGTHS = {
    Kind.SMALL: _Strength(typical=0.45, spread=0.4, least=0.3, most=LEAST_SLOPE),
    Kind.TOPIC: _Strength(typical=0.75, spread=0.45, least=0.3),
    Kind.BROAD: _Strength(typical=0.6, spread=0.5, least=0.2, most=1.25),
}
_LIKING_STRENGTH = _Strength(typical=0.5, spread=0.7)
# The strength of a set that is listed and measured, which is vague so that its slopes follow the answers.
_LISTED_STRENGTH = _Strength(typical=1.0, spread=0.5)

# The prior odds that people differ in a given liking.
_LIKING_ODDS = 0.2
# The odds that an option is then a member, if it has the liked letter or wording and if it has not.
_LIKED_OPTION_ODDS = 20.0
_OTHER_OPTION_ODDS = 0.002

# The prior mean and SD of the factors' mean loading ρ on the common part. They then correlate about 0.2.
USUAL_SHARING = 0.5
_MEAN_SHARING_SD = 0.5
# The Beta prior of the share of holdings that are normal, as counts of normal and of polarised ones.
_PRIOR_NORMAL = 3
_PRIOR_POLARISED = 1


class KindPriors:
    """Builds the prior of every kind for one test, and draws its free parts given the factors that exist.

    raises_keys  whether a factor other than a liking may raise a key; the burn-in switches this on
    """

    def __init__(self, categories: Categories, shares: Probabilities) -> None:
        """Build the fixed parts. `shares` (options,) says how often each option was chosen."""
        self.raises_keys = False
        self._categories = categories
        n_items = len(categories.items)

        # Where there is one way to be wrong, choosing it is the same as missing the key, and names no idea.
        n_on_item = categories.n_options.repeat(categories.n_options)
        self._is_eligible = categories.is_distractor & (n_on_item > 2)

        # The log share of the prior weight that each eligible distractor has, as (powers, distractors).
        self._log_weights_by_power = None
        if self._is_eligible.any():
            log_popularity = np.outer(_POWERS, np.log(shares[self._is_eligible]))
            share_of_items = len(np.unique(categories.item[self._is_eligible])) / n_items
            self._log_weights_by_power = log_softmax(log_popularity, axis=1)
            self._log_share_eligible = np.log(_MEMBERS[Kind.MISCONCEPTION].distractors * share_of_items)

        self._log_strengths_by_typical = np.array(
            [
                _log_strengths(_Strength(typical, _MISCONCEPTION_SPREAD, least=LEAST_SLOPE))
                for typical in _TYPICAL_STRENGTHS
            ]
        )
        self._fixed = _fixed_prior(categories, self._is_eligible)

    def draw(self, factors: Factors, rng: np.random.Generator) -> FactorPrior:
        """Draw what the factors have in common, and return the prior that follows."""
        misconceptions = is_of_kind(factors, Kind.MISCONCEPTION)
        log_raising, log_lowering = self._fixed.log_raising.copy(), self._fixed.log_lowering.copy()
        if not self.raises_keys:
            log_raising[: Kind.LIKING, self._categories.is_key] -= _KEY_PENALTY
        if self._log_weights_by_power is not None:
            n_members = np.count_nonzero(factors.slopes[misconceptions][:, self._is_eligible], axis=0)
            log_weights = _draw_distractor_weights(self._log_weights_by_power, n_members)
            log_raising[Kind.MISCONCEPTION, self._is_eligible] = log_weights + self._log_share_eligible

        # Where the items are a shortlist, a set is as improbable beforehand as it is in the whole test.
        log_share_searched = np.log(self._categories.share_searched)
        log_raising[: Kind.LIKING] += log_share_searched
        log_lowering[: Kind.LIKING] += log_share_searched

        log_strengths = self._fixed.log_strengths.copy()
        log_strengths[Kind.MISCONCEPTION] = self._draw_strength_prior(factors.strength[misconceptions])
        return self._fixed._replace(
            log_raising=log_raising,
            log_lowering=log_lowering,
            log_strengths=log_strengths,
            share_normal=_draw_share_normal(factors.shape[factors.span >= PAIR, POLARITY], rng),
            mean_sharing=_draw_mean_sharing(factors.shape[misconceptions, SHARING], rng),
        )

    def _draw_strength_prior(self, strengths: Floats) -> LogProbabilities:
        """Draw the typical strength given the misconceptions' own, and return its chances of STRENGTHS."""
        steps = np.searchsorted(STRENGTHS, strengths)
        log_likelihood = self._log_strengths_by_typical[:, steps].sum(axis=1)
        z = np.log(_TYPICAL_STRENGTHS / _TYPICAL_MEDIAN) / _TYPICAL_LOG_SD
        return self._log_strengths_by_typical[draw_index(log_likelihood - z**2 / 2)]


def _draw_distractor_weights(log_weights_by_power: LogProbabilities, n_members: Floats) -> LogProbabilities:
    """Draw the power of popularity, and return its row of `log_weights_by_power` (powers, distractors).

    n_members  (distractors,) the number of misconceptions that each is a member of
    """
    z = (_POWERS - _POWER_MEAN) / _POWER_SD
    return log_weights_by_power[draw_index(log_weights_by_power @ n_members - z**2 / 2)]


def _draw_share_normal(polarities: Floats, rng: np.random.Generator) -> float:
    """Draw the chance that a holding is normal from its Beta posterior."""
    n_normal = np.count_nonzero(polarities == 0)
    return rng.beta(_PRIOR_NORMAL + n_normal, _PRIOR_POLARISED + len(polarities) - n_normal)


def _draw_mean_sharing(sharings: Floats, rng: np.random.Generator) -> float:
    """Draw the mean of ρ from its normal posterior. It is kept positive, as u has no sign of its own."""
    precision = len(sharings) / SHARING_SD**2 + 1 / _MEAN_SHARING_SD**2
    mean = (sharings.sum() / SHARING_SD**2 + USUAL_SHARING / _MEAN_SHARING_SD**2) / precision
    return abs(mean + rng.standard_normal() / np.sqrt(precision))


def prior_of_listed_sets(prior: FactorPrior) -> FactorPrior:
    """Return `prior` with a single kind, which has no preference among members and little among strengths."""
    return prior._replace(
        log_raising=np.zeros_like(prior.log_raising[:1]),
        log_lowering=np.zeros_like(prior.log_lowering[:1]),
        log_sizes=np.zeros_like(prior.log_sizes[:1]),
        log_second=np.zeros(1),
        log_rates=np.zeros_like(prior.log_rates[:1]),
        log_strengths=_log_strengths(_LISTED_STRENGTH)[None],
        is_exclusive=np.zeros(1, dtype=bool),
    )


def log_prior_odds(prior: FactorPrior, members: Mask, n_items: int, n_others: int) -> float:
    """Return the log odds that this very set of distractors is a misconception, before the answers are seen.

    prior     as a chain last drew it
    members   (options,)
    n_items   the number of items that they lie on
    n_others  the number of other misconceptions
    """
    kind = Kind.MISCONCEPTION
    n_second_members = members.sum() - n_items
    log_size = prior.log_sizes[kind, n_items] + n_second_members * prior.log_second[kind]
    log_weights = prior.log_raising[kind, members]
    # A set that was given may hold an option that the prior rules out.
    return float(log_size + prior.log_rates[kind, n_others] + log_weights[np.isfinite(log_weights)].sum())


def _fixed_prior(categories: Categories, is_eligible: Mask) -> FactorPrior:
    """Return the prior before its free parts are drawn. Only the `is_eligible` distractors can be raised."""
    n_items, n_options = len(categories.items), len(categories.item)
    n_kinds = Kind.LIKING + len(categories.likings)
    is_key = categories.is_key
    prior = FactorPrior(
        log_raising=np.full((n_kinds, n_options), -np.inf),
        log_lowering=np.full((n_kinds, n_options), -np.inf),
        log_sizes=np.full((n_kinds, n_items + 1), -np.inf),
        log_second=np.zeros(n_kinds),
        log_rates=np.zeros((n_kinds, MOST_FACTORS)),
        log_strengths=np.tile(_log_strengths(_LIKING_STRENGTH), (n_kinds, 1)),
        is_exclusive=np.arange(n_kinds) < Kind.BROAD,
        share_normal=np.nan,
        mean_sharing=np.nan,
    )

    log_orders = gammaln(np.arange(n_items + 1) + 1)
    for kind, members in _MEMBERS.items():
        prior.log_raising[kind, is_eligible] = np.log(members.distractors / max(is_eligible.sum(), n_items))
        prior.log_raising[kind, is_key] = np.log(members.raised_keys / n_items)
        prior.log_lowering[kind, is_key] = np.log(members.lowered_keys / n_items)
        prior.log_sizes[kind] = _log_span_weights(kind, n_items) + log_orders
        prior.log_second[kind] = np.log(_SECOND_MEMBER * categories.n_usable)
        prior.log_rates[kind] = _log_odds_of_one_more(kind)
    for kind, strength in _OTHER_STRENGTHS.items():
        prior.log_strengths[kind] = _log_strengths(strength)

    # A liking takes in each option independently, so its sets are normalised by the product of (1 + odds).
    for row, is_liked in enumerate(categories.likings.values(), Kind.LIKING):
        prior.log_raising[row] = np.log(np.where(is_liked, _LIKED_OPTION_ODDS, _OTHER_OPTION_ODDS))
        prior.log_lowering[row, is_key] = np.log(_OTHER_OPTION_ODDS)
        log_total = np.logaddexp(0, [prior.log_raising[row], prior.log_lowering[row]]).sum()
        prior.log_sizes[row, FEWEST_ITEMS:] = np.log(_LIKING_ODDS) - log_total
    return prior


def _log_odds_of_one_more(kind: Kind) -> Floats:
    """Return log((n + 1) P(n + 1) / P(n)) for each number n of factors. For a Poisson it is the log mean."""
    mean, shape = _NUMBERS[kind].mean, _NUMBERS[kind].shape
    n = np.arange(MOST_FACTORS + 1)
    p = mean / (shape + mean)
    chances = binom(n + shape - 1, n) * p**n * (1 - p) ** shape
    if kind == Kind.MISCONCEPTION:
        chances *= 1 - _NONE_OR_ONE.sum()
        chances[:2] += _NONE_OR_ONE
    return np.log(n[1:] * chances[1:] / chances[:-1])


def _log_span_weights(kind: Kind, n_items: int) -> LogProbabilities:
    """Return the log weight of each span, as (items + 1,).

    From three items up it is the span's chance, and at one and two it is the expected number of such factors.
    At zero it is the chance that an empty factor is of this kind.
    """
    spans = np.arange(max(n_items, FEWEST_ITEMS) + 1)
    if kind == Kind.BROAD:
        weights = (spans > np.clip(n_items / 2, *_BROAD_SPAN)).astype(float)
    else:
        scale, power = _SPANS[kind]
        weights = 1 / (1 + (spans / scale) ** power)
    weights[:FEWEST_ITEMS] = 0
    if weights.any():
        weights /= weights.sum()

    number = _NUMBERS[kind]
    share_of_empty = number.on_one_item / sum(other.on_one_item for other in _NUMBERS.values())
    weights[:FEWEST_ITEMS] = share_of_empty, number.on_one_item, number.on_two_items
    with np.errstate(divide="ignore"):
        return np.log(weights[: n_items + 1])


def _log_strengths(strength: _Strength) -> LogProbabilities:
    """Return the log chances of STRENGTHS, whose logarithm is Student's t with four degrees of freedom."""
    t = np.log(STRENGTHS / strength.typical) / strength.spread
    log_density = -2.5 * np.log1p(t**2 / 4)
    is_allowed = (strength.least < STRENGTHS) & (strength.most > STRENGTHS)
    return log_softmax(np.where(is_allowed, log_density, -np.inf))
