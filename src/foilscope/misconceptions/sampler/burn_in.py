"""Bringing a new chain to the posterior, by moves that are larger than those of a sweep.

A sweep changes one option at a time, so in all but small samples it cannot start, split, join or reshape a
whole factor. The moves here can. They are greedy and would bias the chain, so they end before its draws are
kept.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Indices, Mask
from foilscope.core.compiled import draw_index, f32
from foilscope.misconceptions.sampler.ability import draw_curves
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.factors import (
    FEWEST_ITEMS,
    PAIR,
    is_of_kind,
    log_bayes_factor,
    snapshot,
    take_out,
)
from foilscope.misconceptions.sampler.habits import FARTHEST_LINK
from foilscope.misconceptions.sampler.holdings import POLARITY, SHARING, SKEW, sharing_for
from foilscope.misconceptions.sampler.kinds import Kind
from foilscope.misconceptions.sampler.starts import (
    FIRST_SLOPE,
    LATER_SLOPE,
    split_large_factors,
    start_factor,
    start_from_residuals,
    start_misconceptions,
)
from foilscope.misconceptions.sampler.state import BARRED, REQUIRED, apply_factor


class _Round(NamedTuple):
    """A round of larger moves. Each drops duplicates and starts factors from what is still unexplained.

    when            the share of the burn-in's sweeps that come before it
    splits          whether large sets are split
    offers_links    whether neighbouring items are offered a link
    tries_outright  whether each misconception is tried as a rule held outright
    """

    when: float
    splits: bool = True
    offers_links: bool = False
    tries_outright: bool = False


# Links wait until the wider factors have formed, and forms until the members have. The last round splits
# nothing, since the halves of a true set need time to grow together again.
_ROUNDS = (
    _Round(0.07),
    _Round(0.2),
    _Round(0.35, offers_links=True),
    _Round(0.5, offers_links=True, tries_outright=True),
    _Round(0.7, offers_links=True, splits=False),
)
# The share of the sweeps before a factor may raise a key, by which it could take over a part of ability.
_KEYS_RAISED_FROM = 0.2
# The first sweeps, which fit the curves alone.
_CURVE_SWEEPS = 5
# The sweeps after those, in which the first sets keep their members.
_HELD_SWEEPS = 2
# The sweeps after those, in which the members are free but the distractors' slopes on ability still tied.
_TIED_SWEEPS = 2
# The Metropolis steps for each holding's form in the held and tied sweeps, and in the later ones. The forms
# all start normal, and so have further to go at first.
_FIRST_SHAPE_STEPS = 4
_LATER_SHAPE_STEPS = 2
# The sweeps from one draw of the misconceptions' correlation to the next.
_SWEEPS_PER_CORRELATION = 4

# The skew and polarity of a rule that a quarter of the people hold outright, and of one that a twelfth do.
_OUTRIGHT_FORMS = ((-0.22, 3.0), (-0.5, 3.0))
# Those of a normal holding.
_NORMAL_FORMS = ((0.0, 0.0),)

# The correlations between misconceptions that are compared.
_CORRELATIONS = np.linspace(0.04, 0.6, 9)
# Factors are pieces of one if this correlation fits better than any of those, by this much log-likelihood.
_CORRELATION_OF_PIECES = 0.85
_MARGIN_TO_JOIN = 1
# The bounds on the posterior variance of a holding, within which its likelihood is taken to be normal.
_LEAST_VARIANCE = 0.1
_MOST_VARIANCE = 1

# A factor is a duplicate if more than this share of its members are another's too. They must also make up
# more than half this share of the other's, so that a broad factor does not swallow a small one.
_DUPLICATE_SHARE = 0.6
# The number of two-item factors that earns two neighbouring items the offer of a link. One alone may be an
# idea.
_VOTES_FOR_LINK = 3


def burn_in(chain: Chain, n_sweeps: int, candidates: Sequence[Mask] = ()) -> None:
    """Start the first factors of a new chain, and then sweep it with rounds of larger moves.

    n_sweeps    the sweeps after the first factors have settled
    candidates  further sets to start, each (options,)
    """
    _start_first_factors(chain, candidates)
    for sweep in range(n_sweeps):
        chain.kinds.raises_keys = sweep >= round(_KEYS_RAISED_FROM * n_sweeps)
        for moves in _ROUNDS:
            if sweep == round(moves.when * n_sweeps):
                _make_round(chain, moves)
        if sweep % _SWEEPS_PER_CORRELATION == 0:
            _draw_correlation(chain)
        chain.sweep(shape_steps=_LATER_SHAPE_STEPS)
        chain.release()


def settle(chain: Chain) -> None:
    """Let a chain that has moved to more people adapt, and start what only they can show.

    A form that a few people favoured by chance is one that the many would be slow to leave, so each polarised
    misconception is tried as a normal one.
    """
    _sweep_freely(chain, 1)
    misconceptions = _misconceptions(chain)
    is_polarised = chain.factors.shape[misconceptions, POLARITY] > 0
    _try_forms(chain, misconceptions[is_polarised], _NORMAL_FORMS)
    _sweep_freely(chain, 1)

    split_large_factors(chain)
    start_from_residuals(chain)
    chain.keep_spares()
    _sweep_freely(chain, 4)

    _drop_duplicates(chain)
    _offer_links(chain)
    _sweep_freely(chain, 2)


def _sweep_freely(chain: Chain, n_sweeps: int) -> None:
    """Sweep, holding the members of any new factor for the first sweep only."""
    for _ in range(n_sweeps):
        chain.sweep()
        chain.release()


def _start_first_factors(chain: Chain, candidates: Sequence[Mask]) -> None:
    """Fit the curves, start the first misconceptions, and let their shapes adapt.

    Throughout, the distractors' slopes on ability are tied, so that ability cannot take the place of a
    strong misconception.
    """
    for _ in range(_CURVE_SWEEPS):
        chain.sweep(tied=True)
    start_misconceptions(chain)
    for members in candidates:
        start_factor(chain, members, Kind.MISCONCEPTION, FIRST_SLOPE)
    for sweep in range(_HELD_SWEEPS + _TIED_SWEEPS):
        if sweep == _HELD_SWEEPS:
            chain.release()
        _draw_correlation(chain)
        chain.sweep(shape_steps=_FIRST_SHAPE_STEPS, tied=True)


def _make_round(chain: Chain, moves: _Round) -> None:
    """Make one round of larger moves."""
    _drop_duplicates(chain)
    if moves.offers_links:
        _offer_links(chain)
    if moves.tries_outright:
        _try_forms(chain, _misconceptions(chain), _OUTRIGHT_FORMS)
    if moves.splits:
        split_large_factors(chain)
    start_from_residuals(chain)
    chain.keep_spares()


def _misconceptions(chain: Chain) -> Indices:
    return np.flatnonzero(is_of_kind(chain.factors, Kind.MISCONCEPTION))


class _CorrelationFit(NamedTuple):
    """The log-likelihood of a correlation, and the posterior mean and precision (persons,) of u under it."""

    log_likelihood: float
    common_mean: Floats
    common_precision: Floats


def _draw_correlation(chain: Chain) -> None:
    """Draw how much the misconceptions correlate, with their holdings and common part u summed out; then u.

    Given those, the correlation moves only slowly, and while it is too low, correlated sets merge. If they
    correlate almost perfectly, they are pieces of one set, and are joined.
    """
    misconceptions = _misconceptions(chain)
    if len(misconceptions) < 2:
        return
    score, information = _normal_likelihoods(chain, misconceptions)
    fits = [_fit_correlation(r, score, information) for r in _CORRELATIONS.tolist()]
    log_likelihoods = np.array([fit.log_likelihood for fit in fits])

    as_pieces = _fit_correlation(_CORRELATION_OF_PIECES, score, information)
    if as_pieces.log_likelihood > log_likelihoods.max() + _MARGIN_TO_JOIN:
        _join(chain, misconceptions)
        return

    drawn = draw_index(log_likelihoods)
    _, mean, precision = fits[drawn]
    chain.state.common[:] = mean + chain.rng.standard_normal(len(mean)) / np.sqrt(precision)
    sharing = sharing_for(_CORRELATIONS[drawn])
    shapes = chain.factors.shape
    shapes[misconceptions, SHARING] += sharing - shapes[misconceptions, SHARING].mean()
    chain.prior = chain.prior._replace(mean_sharing=sharing)


def _normal_likelihoods(chain: Chain, misconceptions: Indices) -> tuple[Floats, Floats]:
    """Return b and t, as (misconceptions, persons), of a likelihood exp(b h - t h² / 2) for each holding.

    They are those that give the holding's posterior mean and variance under a standard normal prior.
    """
    answers, state, factors = chain.answers, chain.state, chain.factors
    score, information = np.empty((2, len(misconceptions), len(state.common)), f32)
    for row, k in enumerate(misconceptions):
        posterior = take_out(answers, state, factors, k, shape=np.zeros(4))
        apply_factor(answers, state, factors, k, 1.0)
        powers = np.array([posterior.values, posterior.values**2], dtype=f32)
        mean, mean_square = powers @ posterior.chances
        variance = np.clip(mean_square - mean**2, _LEAST_VARIANCE, _MOST_VARIANCE)
        score[row] = mean / variance
        information[row] = 1 / variance - 1
    return score, information


def _fit_correlation(r: float, score: Floats, information: Floats) -> _CorrelationFit:
    """Integrate the normal likelihoods over h_k = sqrt(r) u + sqrt(1 - r) e_k, for standard normal u and e.

    With the score b, the information t and w_k = 1 + (1 - r) t_k, a person's u has the precision
    p = 1 + r sum_k t_k / w_k and the mean m / p, where m = sqrt(r) sum_k b_k / w_k. Twice their
    log-likelihood is

        sum_k ((1 - r) b_k² / w_k - log w_k) + m² / p - log p
    """
    widening = 1 + information * (1 - r)
    precision = 1 + r * (information / widening).sum(axis=0)
    pull = r**0.5 * (score / widening).sum(axis=0)
    from_specific_parts = ((1 - r) * score**2 / widening - np.log(widening)).sum(axis=0)
    from_common_part = pull**2 / precision - np.log(precision)
    log_likelihood = (from_specific_parts + from_common_part).sum(dtype=float) / 2
    return _CorrelationFit(log_likelihood, pull / precision, precision)


def _join(chain: Chain, pieces: Indices) -> None:
    """Replace the factors `pieces` by one normal factor with all the options that they raise."""
    members = chain.factors.slopes[pieces].max(axis=0) > 0
    for k in pieces.tolist():
        chain.remove(k)
    start_factor(chain, members, Kind.MISCONCEPTION, LATER_SLOPE, shape=np.zeros(4))


def _drop_duplicates(chain: Chain) -> None:
    """Where two factors share most of their members, remove the smaller. The other then takes up its part.

    Two factors on one set fit as well as one, and in a large sample no single member can leave either.
    """
    members = (chain.factors.slopes != 0).astype(f32)
    n_shared = members @ members.T
    sizes = members.sum(axis=1)
    for k in np.argsort(sizes, kind="stable").tolist():
        if sizes[k] < 2:
            continue
        is_other = chain.factors.span > 0
        is_other[k] = False
        needed = _DUPLICATE_SHARE * np.maximum(sizes[k], sizes[is_other] / 2)
        if (n_shared[k, is_other] > needed).any():
            chain.remove(k)


def _try_forms(chain: Chain, tried: Indices, forms: Sequence[tuple[float, float]]) -> None:
    """Refit the `tried` factors with each skew and polarity in `forms`, and keep the highest Bayes factor.

    The members' intercepts must change along with the form, which a single step of the chain cannot do.
    """
    answers, state, factors = chain.answers, chain.state, chain.factors
    for k in tried.tolist():
        factors.constraint[k] = np.where(factors.slopes[k] != 0, REQUIRED, BARRED)
        best = log_bayes_factor(answers, state, factors, k)
        for form in forms:
            restore = snapshot(answers, state, factors, k)
            factors.shape[k, [SKEW, POLARITY]] = form
            chain.refit(k)
            evidence = log_bayes_factor(answers, state, factors, k)
            if evidence > best:
                best = evidence
            else:
                restore()


def _offer_links(chain: Chain) -> None:
    """Let a link explain neighbouring items that share a factor of three or several of two, and remove those.

    Links come after the factors that reach further, and leave the answers of those alone. One distractor
    elsewhere may have joined by chance, but a topic that goes beyond the neighbours is no sign of a link.
    """
    factors, links, categories = chain.factors, chain.habits.links, chain.sample.categories
    links.reserved[:] = False
    votes = np.zeros(links.offered.shape, dtype=int)
    last_item_of_confined = {}
    for k in np.flatnonzero(factors.span >= PAIR).tolist():
        items = np.unique(chain.answers.item_of[factors.slopes[k] != 0])
        neighbours = _most_neighbours(items)
        n_beyond = len(items) - len(neighbours)
        lowers_keys = (factors.slopes[k] < 0).any()
        if n_beyond >= 2:
            options = np.flatnonzero((factors.slopes[k] > 0) & categories.is_distractor)
            links.reserved[chain.answers.item_of[options], categories.position[options]] = True
        elif n_beyond == 0 or (len(neighbours) >= FEWEST_ITEMS and not lowers_keys):
            for earlier, later in combinations(neighbours, 2):
                votes[later, later - earlier - 1] += 1 if len(neighbours) == PAIR else _VOTES_FOR_LINK
        if n_beyond == 0:
            last_item_of_confined[k] = items[-1]
    links.offered[votes >= _VOTES_FOR_LINK] = True

    for k, last_item in last_item_of_confined.items():
        if links.offered[last_item].any():
            chain.remove(k)
    if links.offered.any():
        for _ in range(2):
            chain.habits.draw(chain.state, chain.rng)
            draw_curves(chain.answers, chain.state)


def _most_neighbours(items: Indices) -> Indices:
    """Return the largest group among the sorted `items` that lie within the reach of a link."""
    groups = [items[(items >= first) & (items <= first + FARTHEST_LINK)] for first in items]
    return max(groups, key=len)
