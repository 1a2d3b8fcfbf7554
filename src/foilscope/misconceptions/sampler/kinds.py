"""The kinds of factor. All have the same likelihood, and differ in their priors on members and strength."""

from enum import IntEnum

import numpy as np
from scipy.special import binom, gammaln, log_softmax

from foilscope.arrays import Floats, Mask
from foilscope.core.compiled import draw_index
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.sampler.factors import FEWEST_ITEMS, STRENGTHS, FactorPrior
from foilscope.misconceptions.sampler.holdings import POLARITY, SHARING, SHARING_SD
from foilscope.misconceptions.sampler.state import MOST_FACTORS, Factors


class Kind(IntEnum):
    """A kind for each liking of `Categories.likings` follows these, from LIKING up."""

    MISCONCEPTION = 0
    SMALL = 1
    TOPIC = 2
    BROAD = 3
    LIKING = 4


# A set with a lower mean slope is real but slight. Every large sample has many.
LEAST_SLOPE = 0.55

# The shares of a factor's members that are raised distractors, raised keys and lowered keys, by kind.
_ROLES = {
    Kind.MISCONCEPTION: (0.9, 0.04, 0.06),
    Kind.SMALL: (0.8, 0.05, 0.15),
    Kind.TOPIC: (0.2, 0.02, 0.78),
    Kind.BROAD: (0.75, 0.2, 0.05),
}
# The odds that an item in a factor has a second member, were all its options equally likely.
_SECOND_MEMBER = 0.15
# The number of factors of each kind is negative binomial with these shapes and means. For misconceptions,
# these chances of none and of one are mixed in. The first in a test thus needs more evidence than later ones.
_COUNT_SHAPES, _COUNT_MEANS = np.array([5.0, 1.0, 1.0, 0.05]), np.array([11.0, 2.0, 2.5, 0.5])
_NONE_OR_ONE = np.array([0.45, 0.035])
# The expected numbers on one item and on two. Those on one item change nothing, but sets grow from them.
_ON_ONE_ITEM, _ON_TWO_ITEMS = np.array([4.0, 0.5, 1.0, 0]), np.array([1.0, 0.2, 0.3, 0])
# A liking exists with these odds, and then takes in each of its options, or any other, with these.
_LIKING_ODDS, _OWN_OPTION_ODDS, _OTHER_OPTION_ODDS = 0.2, 20.0, 0.002
# Members are chosen in proportion to a power of their popularity.
_POWERS = np.linspace(-0.5, 1.25, 8)
# The loading on the common part that is expected beforehand: factors then correlate about 0.2.
USUAL_SHARING = 0.5
# The misconceptions of one test are about equally strong, at one of these values, which is learnt.
_TYPICAL_STRENGTHS = np.geomspace(0.9, 3.0, 13)


class KindPriors:
    """Builds the factors' prior, and learns its free parts from the factors that exist."""

    def __init__(self, categories: Categories, shares: Floats) -> None:
        """`shares` (categories,) says how often each was chosen."""
        n_items, n_kinds = len(categories.items), Kind.LIKING + len(categories.likings)
        # Where there is one way to be wrong, choosing it is the same as missing the key.
        telling = categories.is_distractor & (categories.n_options.repeat(categories.n_options) > 2)
        self._telling, self._coverage = telling, len(np.unique(categories.item[telling])) / n_items
        self._by_power = (
            log_softmax(np.outer(_POWERS, np.log(shares[telling])), axis=1) if telling.any() else None
        )

        self._is_key, self.raises_keys = categories.is_key, False
        self._share_searched = categories.share_searched
        self._log_weights = np.full((n_kinds, 2, len(shares)), -np.inf)
        for kind, (distractors, raised, lowered) in _ROLES.items():
            self._log_weights[kind, 0, telling] = np.log(distractors / max(telling.sum(), n_items))
            self._log_weights[kind, 0, categories.is_key] = np.log(raised / n_items)
            self._log_weights[kind, 1, categories.is_key] = np.log(lowered / n_items)
        self._log_sizes = np.full((n_kinds, n_items + 1), -np.inf)
        self._log_sizes[: Kind.LIKING] = _log_size_chances(n_items) + gammaln(np.arange(n_items + 1) + 1)
        for row, liked in enumerate(categories.likings.values(), Kind.LIKING):
            self._log_weights[row, 0] = np.log(np.where(liked, _OWN_OPTION_ODDS, _OTHER_OPTION_ODDS))
            self._log_weights[row, 1, categories.is_key] = np.log(_OTHER_OPTION_ODDS)
            log_total = np.logaddexp(0, self._log_weights[row]).sum()
            self._log_sizes[row, FEWEST_ITEMS:] = np.log(_LIKING_ODDS) - log_total
        self._log_rates = np.zeros((n_kinds, MOST_FACTORS))
        self._log_rates[: Kind.LIKING] = _log_odds_of_one_more()
        self._log_second = np.zeros(n_kinds)
        self._log_second[: Kind.LIKING] = np.log(_SECOND_MEMBER * categories.n_usable)

        slight = STRENGTHS < LEAST_SLOPE
        self._by_typical = np.array(
            [_log_strengths(typical, 0.15, ~slight) for typical in _TYPICAL_STRENGTHS]
        )
        # Each kind's strengths: the typical value, the spread of its logarithm, and the range.
        self._log_strengths = np.tile(_log_strengths(0.5, 0.7, STRENGTHS > 0), (n_kinds, 1))
        self._log_strengths[Kind.SMALL] = _log_strengths(0.45, 0.4, slight & (STRENGTHS > 0.3))
        self._log_strengths[Kind.TOPIC] = _log_strengths(0.75, 0.45, STRENGTHS > 0.3)
        self._log_strengths[Kind.BROAD] = _log_strengths(0.6, 0.5, (STRENGTHS > 0.2) & (STRENGTHS < 1.25))

    def draw(self, factors: Factors, rng: np.random.Generator) -> FactorPrior:
        """Draw what the factors have in common."""
        whole = factors.span >= FEWEST_ITEMS
        misconceptions = whole & (factors.kind == Kind.MISCONCEPTION)
        log_weights = self._log_weights.copy()
        if not self.raises_keys:
            log_weights[: Kind.LIKING, 0, self._is_key] -= 100
        if self._by_power is not None:
            n_members = np.count_nonzero(factors.slopes[misconceptions][:, self._telling], axis=0)
            power = draw_index(self._by_power @ n_members - ((_POWERS - 0.4) / 0.4) ** 2 / 2)
            share = _ROLES[Kind.MISCONCEPTION][0] * self._coverage
            log_weights[Kind.MISCONCEPTION, 0, self._telling] = self._by_power[power] + np.log(share)

        # Where the items are a shortlist, a set is as improbable beforehand as it is in the whole test.
        log_weights[: Kind.LIKING] += np.log(self._share_searched)

        log_strengths = self._log_strengths.copy()
        fits = self._by_typical[:, np.searchsorted(STRENGTHS, factors.strength[misconceptions])].sum(axis=1)
        typical = draw_index(fits - (np.log(_TYPICAL_STRENGTHS / 1.25) / 0.2) ** 2 / 2)
        log_strengths[Kind.MISCONCEPTION] = self._by_typical[typical]

        shapes = factors.shape[factors.span >= 2]
        n_normal = np.count_nonzero(shapes[:, POLARITY] == 0)
        share_normal = rng.beta(3 + n_normal, 1 + len(shapes) - n_normal)
        sharings = factors.shape[misconceptions, SHARING]
        precision = len(sharings) / SHARING_SD**2 + 1 / 0.5**2
        mean = (sharings.sum() / SHARING_SD**2 + USUAL_SHARING / 0.5**2) / precision
        mean_sharing = abs(mean + rng.standard_normal() / np.sqrt(precision))
        shuns = np.arange(len(log_weights)) < Kind.BROAD
        return FactorPrior(
            log_weights,
            self._log_sizes,
            self._log_rates,
            self._log_second,
            log_strengths,
            shuns,
            share_normal,
            mean_sharing,
        )


def prior_of_listed_sets(prior: FactorPrior) -> FactorPrior:
    """One kind, which has no preference among members and little among strengths."""
    weights, sizes = np.zeros_like(prior.log_weights[:1]), np.zeros_like(prior.log_sizes[:1])
    strengths = _log_strengths(1.0, 0.5, STRENGTHS > 0)[None]
    return FactorPrior(
        weights,
        sizes,
        np.zeros_like(prior.log_rates[:1]),
        np.zeros(1),
        strengths,
        np.zeros(1, dtype=bool),
        prior.share_normal,
        prior.mean_sharing,
    )


def log_prior_odds(prior: FactorPrior, members: Mask, n_items: int, n_others: int) -> float:
    """That this very set of distractors, on `n_items`, is a misconception, before the answers are seen."""
    kind = Kind.MISCONCEPTION
    by_size = prior.log_sizes[kind, n_items] + (members.sum() - n_items) * prior.log_second[kind]
    weights = prior.log_weights[kind, 0, members]
    return float(by_size + prior.log_rates[kind, n_others] + weights[np.isfinite(weights)].sum())


def _log_odds_of_one_more() -> Floats:
    """(4, MOST_FACTORS): log of (n + 1) P(n + 1) / P(n) for n factors, as the log mean is for a Poisson."""
    n, shapes = np.arange(MOST_FACTORS + 1), _COUNT_SHAPES[:, None]
    p = _COUNT_MEANS[:, None] / (shapes + _COUNT_MEANS[:, None])
    chances = binom(n + shapes - 1, n) * p**n * (1 - p) ** shapes
    chances[Kind.MISCONCEPTION] *= 1 - _NONE_OR_ONE.sum()
    chances[Kind.MISCONCEPTION, :2] += _NONE_OR_ONE
    return np.log(n[1:] * chances[:, 1:] / chances[:, :-1])


def _log_size_chances(n_items: int) -> Floats:
    """(4, items + 1): from three items up, the chance of each number; below, the expected count."""
    sizes = np.arange(max(n_items, FEWEST_ITEMS) + 1)
    chances = np.zeros((Kind.LIKING, len(sizes)))
    chances[[Kind.MISCONCEPTION, Kind.SMALL]] = 1 / (1 + (sizes / 6.5) ** 4)
    chances[Kind.TOPIC] = 1 / (1 + (sizes / 8) ** 2)
    chances[Kind.BROAD] = sizes > max(12, min(n_items / 2, 40))
    chances[:, :FEWEST_ITEMS] = 0
    chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-12)
    chances[:, :FEWEST_ITEMS] = np.c_[_ON_ONE_ITEM / _ON_ONE_ITEM.sum(), _ON_ONE_ITEM, _ON_TWO_ITEMS]
    with np.errstate(divide="ignore"):
        return np.log(chances[:, : n_items + 1])


def _log_strengths(typical: float, spread: float, allowed: Mask) -> Floats:
    """Student's t with four degrees of freedom for the logarithm of the strength, over STRENGTHS."""
    density = -2.5 * np.log1p((np.log(STRENGTHS / typical) / spread) ** 2 / 4)
    return log_softmax(np.where(allowed, density, -np.inf))
