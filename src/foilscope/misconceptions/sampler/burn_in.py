"""Bringing a new chain to the posterior. These larger moves would bias it, so they end before it is read."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.compiled import draw_index, f32
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.factors import FEWEST_ITEMS, log_bayes_factor, remove_factor, snapshot
from foilscope.misconceptions.sampler.habits import FARTHEST_LINK
from foilscope.misconceptions.sampler.holdings import POLARITY, SHARING, SKEW, sharing_for
from foilscope.misconceptions.sampler.kinds import Kind
from foilscope.misconceptions.sampler.regression import draw_curves
from foilscope.misconceptions.sampler.starts import (
    split_large_factors,
    start_factor,
    start_from_residuals,
    start_misconceptions,
)
from foilscope.misconceptions.sampler.state import BARRED, REQUIRED

# When new factors are started, as shares of the sweeps.
_ROUNDS = (0.07, 0.2, 0.35, 0.5, 0.7)
# Sweeps after a move to more people.
_SETTLING_SWEEPS = 8
# Skew and polarity of a rule that a quarter of the people hold outright, and one that a twelfth do.
_OUTRIGHT = ((-0.22, 3.0), (-0.5, 3.0))
_NORMAL = ((0.0, 0.0),)
# Two neighbouring items need so many factors of their own to be offered a link.
_PAIRINGS = 3
# The correlations between misconceptions that are compared.
_CORRELATIONS = np.linspace(0.04, 0.6, 9)
# Factors that fit better with this correlation than with any of those are pieces of one.
_AS_ONE = 0.85


def burn_in(chain: Chain, n_sweeps: int, candidates: Sequence[Mask] = ()) -> None:
    """`candidates` (categories,) are further sets to start.

    At first the distractors of an item share one slope, so that ability cannot take the place of a strong
    misconception. Nor may a factor raise a key, by which it could take over a part of ability.
    """
    for _ in range(5):
        chain.sweep(tied=True)
    start_misconceptions(chain)
    for members in candidates:
        start_factor(chain, members, Kind.MISCONCEPTION, 1.2)
    for sweep in range(4):
        _reset_sharing(chain)
        chain.sweep(shape_steps=4, tied=True)
        if sweep == 1:
            chain.release()

    rounds = [round(share * n_sweeps) for share in _ROUNDS]
    for sweep in range(n_sweeps):
        chain.kinds.raises_keys = sweep >= rounds[1]
        if sweep in rounds:
            _drop_duplicates(chain)
            if sweep >= rounds[2]:
                _offer_links(chain)
            if sweep == rounds[3]:
                _try_forms(chain, _misconceptions(chain), _OUTRIGHT)
            if sweep < rounds[-1]:
                split_large_factors(chain)
            start_from_residuals(chain)
            chain.keep_spares()
        if sweep % 4 == 0:
            _reset_sharing(chain)
        chain.sweep(shape_steps=2)
        chain.release()


def settle(chain: Chain) -> None:
    """After a move to more people: start what only they can show, and let the factors adapt."""
    for sweep in range(_SETTLING_SWEEPS):
        if sweep == 1:
            sets = _misconceptions(chain)
            _try_forms(chain, sets[chain.factors.shape[sets, POLARITY] > 0], _NORMAL)
        if sweep == 2:
            split_large_factors(chain)
            start_from_residuals(chain)
            chain.keep_spares()
        if sweep == _SETTLING_SWEEPS - 2:
            _drop_duplicates(chain)
            _offer_links(chain)
        chain.sweep()
        chain.release()


def _misconceptions(chain: Chain) -> Ints:
    return np.flatnonzero((chain.factors.span >= FEWEST_ITEMS) & (chain.factors.kind == Kind.MISCONCEPTION))


def _reset_sharing(chain: Chain) -> None:
    """Draw how much the misconceptions correlate, with both their holdings and their common part summed out.

    Given those, the correlation moves only slowly, and while it is too low correlated sets merge. A person's
    answers are taken to give each holding h the likelihood exp(b h - t h^2 / 2), with h = sqrt(r) * common +
    sqrt(1 - r) * own, which makes the integrals normal ones.
    """
    state, factors = chain.state, chain.factors
    own = _misconceptions(chain)
    if len(own) < 2:
        return
    t, b = np.empty((2, len(own), len(state.common)), f32)
    for row, k in enumerate(own):
        levels, posterior = chain.take_out(k, shape=np.zeros(4))
        chain.put_back(k)
        first, second = np.array([levels, levels**2], dtype=f32) @ posterior
        variance = np.clip(second - first**2, 0.1, 1)
        t[row], b[row] = 1 / variance - 1, first / variance

    def given(r: float) -> tuple[float, Floats, Floats]:
        """The log-likelihood of correlation r, and the common part's posterior mean and precision."""
        blur = 1 + t * (1 - r)
        precision, pull = 1 + r * (t / blur).sum(axis=0), r**0.5 * (b / blur).sum(axis=0)
        by_person = ((1 - r) * b**2 / blur - np.log(blur)).sum(axis=0)
        by_person += pull**2 / precision - np.log(precision)
        return by_person.sum(dtype=float) / 2, pull / precision, precision

    fits = np.array([given(r)[0] for r in _CORRELATIONS.tolist()])
    if given(_AS_ONE)[0] > fits.max() + 1:
        _join(chain, own)
        return
    correlation = _CORRELATIONS[draw_index(fits)]
    _, mean, precision = given(float(correlation))
    state.common[:] = mean + chain.rng.standard_normal(len(mean)) / np.sqrt(precision)
    sharing = sharing_for(correlation)
    factors.shape[own, SHARING] += sharing - factors.shape[own, SHARING].mean()
    chain.prior = chain.prior._replace(mean_sharing=sharing)


def _join(chain: Chain, parts: Ints) -> None:
    members = chain.factors.slopes[parts].max(axis=0) > 0
    for k in parts.tolist():
        remove_factor(chain.answers, chain.state, chain.factors, k)
    start_factor(chain, members, Kind.MISCONCEPTION, 1.0, np.zeros(4))


def _drop_duplicates(chain: Chain) -> None:
    """Where two factors share most of their members, remove the smaller. The other then takes up its part.

    Two factors on one set fit as well as one, and in a large sample no single member can leave either.
    """
    members = (chain.factors.slopes != 0).astype(f32)
    shared, sizes = members @ members.T, members.sum(axis=1)
    for k in np.argsort(sizes, kind="stable").tolist():
        others = (np.arange(len(sizes)) != k) & (chain.factors.span > 0)
        if sizes[k] >= 2 and (shared[k, others] > 0.6 * np.maximum(sizes[k], sizes[others] / 2)).any():
            remove_factor(chain.answers, chain.state, chain.factors, k)


def _offer_links(chain: Chain) -> None:
    """Let a link explain neighbouring items that share a factor of three or several of two, and remove those.

    Links come after the factors that reach further, and leave the answers of those alone. One distractor
    elsewhere may have joined by chance, but a topic that goes beyond the neighbours is no sign of a link.
    """
    factors, confined = chain.factors, []
    reserved = chain.habits.links.reserved
    reserved[:] = False
    votes = np.zeros(chain.habits.may_link.shape, dtype=int)
    for k in np.flatnonzero(factors.span >= 2).tolist():
        items = np.unique(chain.answers.item_of[factors.slopes[k] != 0])
        near = max((items[(items >= first) & (items <= first + FARTHEST_LINK)] for first in items), key=len)
        n_beyond, lowers_keys = len(items) - len(near), (factors.slopes[k] < 0).any()
        if n_beyond >= 2:
            options = np.flatnonzero((factors.slopes[k] > 0) & chain.sample.categories.is_distractor)
            reserved[chain.answers.item_of[options], chain.sample.categories.position[options]] = True
        elif not n_beyond or (len(near) >= FEWEST_ITEMS and not lowers_keys):
            for earlier, later in combinations(near, 2):
                votes[later, later - earlier - 1] += 1 if len(near) == 2 else _PAIRINGS
        if not n_beyond:
            confined.append((k, items[-1]))
    chain.habits.may_link |= votes >= _PAIRINGS
    for k, last in confined:
        if chain.habits.may_link[last].any():
            remove_factor(chain.answers, chain.state, factors, k)
    for _ in range(2 if chain.habits.may_link.any() else 0):
        chain.draw_habits()
        draw_curves(chain.answers, chain.state)


def _try_forms(chain: Chain, which: Ints, forms: Sequence[tuple[float, float]]) -> None:
    """Refit these factors with each skew and polarity, and keep the form with the highest evidence.

    The members' intercepts must change along with the shape, which a single step of the chain cannot do.
    """
    model, factors = (chain.answers, chain.state, chain.factors), chain.factors
    for k in which.tolist():
        factors.rule[k] = np.where(factors.slopes[k] != 0, REQUIRED, BARRED)
        best = log_bayes_factor(*model, k)
        for form in forms:
            restore = snapshot(*model, k)
            factors.shape[k, [SKEW, POLARITY]] = form
            for _ in range(2):
                chain.visit(np.array([k]), 0)
            if (evidence := log_bayes_factor(*model, k)) > best:
                best = evidence
            else:
                restore()
