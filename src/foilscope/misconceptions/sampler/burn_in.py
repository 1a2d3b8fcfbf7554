"""Bringing a new chain to the posterior. These larger moves would bias it, so they end before it is read."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from foilscope.arrays import Mask
from foilscope.core.compiled import f32
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.factors import FEWEST_ITEMS, log_bayes_factor, remove_factor, snapshot
from foilscope.misconceptions.sampler.habits import FARTHEST_LINK
from foilscope.misconceptions.sampler.holdings import POLARITY, SKEW
from foilscope.misconceptions.sampler.kinds import Kind
from foilscope.misconceptions.sampler.regression import draw_curves
from foilscope.misconceptions.sampler.starts import start_factor, start_from_residuals, start_misconceptions
from foilscope.misconceptions.sampler.state import BARRED, REQUIRED

# When new factors are started, as shares of the sweeps.
_ROUNDS = (0.07, 0.2, 0.35, 0.5, 0.7)
# Skew and polarity of a rule that a quarter of the people hold outright, and one that a twelfth do.
_OUTRIGHT = ((-0.22, 3.0), (-0.5, 3.0))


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
                _try_outright(chain)
            start_from_residuals(chain)
            chain.keep_spares()
        chain.sweep(shape_steps=2)
        chain.release()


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
    """Remove the factors that lie mostly within a few neighbouring items, so that a link can explain them.

    Links come after the factors that reach further, whose part they could otherwise take.
    """
    for k in np.flatnonzero(chain.factors.span >= 2).tolist():
        items = np.unique(chain.answers.item_of[chain.factors.slopes[k] != 0])
        near = max((items[(items >= first) & (items <= first + FARTHEST_LINK)] for first in items), key=len)
        if len(near) > 0.55 * len(items):
            for earlier, later in combinations(near, 2):
                chain.habits.may_link[later, later - earlier - 1] = True
        if len(near) == len(items):
            remove_factor(chain.answers, chain.state, chain.factors, k)
    for _ in range(2 if chain.habits.may_link.any() else 0):
        chain.draw_habits()
        draw_curves(chain.answers, chain.state)


def _try_outright(chain: Chain) -> None:
    """Refit each misconception as a rule held outright, and keep that if the evidence is higher.

    The members' intercepts must change along with the shape, which a single step of the chain cannot do.
    """
    model, factors = (chain.answers, chain.state, chain.factors), chain.factors
    for k in np.flatnonzero((factors.span >= FEWEST_ITEMS) & (factors.kind == Kind.MISCONCEPTION)).tolist():
        factors.rule[k] = np.where(factors.slopes[k] != 0, REQUIRED, BARRED)
        best = log_bayes_factor(*model, k)
        for form in _OUTRIGHT:
            restore = snapshot(*model, k)
            factors.shape[k, [SKEW, POLARITY]] = form
            for _ in range(2):
                chain.visit(np.array([k]), 0)
            if (evidence := log_bayes_factor(*model, k)) > best:
                best = evidence
            else:
                restore()
