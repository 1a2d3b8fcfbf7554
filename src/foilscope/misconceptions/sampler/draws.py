"""Running the chains, and keeping what each draw says of the factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.misconceptions.sampler.burn_in import burn_in, settle
from foilscope.misconceptions.sampler.chain import Chain, Sample
from foilscope.parallel import block_threads, independent_fits
from foilscope.progress import Progress
from foilscope.screening.endings import has_stretch

# The number of sweeps is this budget over a power of the cost of one, which is the cells plus a fixed part.
# Small samples have the widest posteriors and need the most draws; a large one's is nearly a point.
_BUDGET, _FIXED_COST = 4e5, 3e4
_FEWEST_SWEEPS, _FEWEST_TO_BURN = 40, 30
# In a large sample a chain is slow, and stays near its start. It therefore burns in on about this many
# people, and moves on to all of them in steps of at most the next factor.
_PEOPLE_AT_FIRST, _MOST_GROWTH = 1200, 4.5


@dataclass(frozen=True, eq=False)
class Draws:
    """A row for each factor on two items or more in each draw.

    draw, kind, span  (rows,)
    slopes            (rows, categories)
    shape             (rows, 4)
    linked            (items, items) the share of draws in which the first item follows from the second
    filling           (persons,) the share of draws in which the sheet has a filled stretch
    """

    n_draws: int
    draw: Ints
    kind: Ints
    span: Ints
    slopes: Floats
    shape: Floats
    linked: Floats
    filling: Floats


def run_chains(
    sample: Sample, candidates: Sequence[Mask], scheduler: str | None, progress: Progress
) -> tuple[Draws, Chain]:
    """Pool the draws of several chains, as real answers allow several solutions; and return one chain.

    `candidates` (categories,) are further sets to start from. The seeds are fixed, so there is one result.
    """
    steps = _thinning_steps(sample)
    n_sweeps = _BUDGET / (sample.answers.first_cell[-1] + _FIXED_COST) ** 0.59
    n_chains = 2 if n_sweeps < 4 * _FEWEST_SWEEPS else int(np.clip(2 * round(n_sweeps / 260), 4, 8))
    work = partial(_run_chain, sample, steps, candidates, max(round(n_sweeps / n_chains), _FEWEST_SWEEPS))
    results = {}
    with block_threads() as spread:
        seeds = range(n_chains)
        running = (
            independent_fits(work, seeds, scheduler=scheduler)
            if scheduler
            else enumerate(spread(work, seeds))
        )
        for seed, result in running:
            results[seed] = result
            progress("Searching for misconceptions", len(results), n_chains)
    parts = [results[seed][0] for seed in seeds]
    pooled = Draws(
        n_chains * parts[0].n_draws,
        np.concatenate([part.draw + seed * part.n_draws for seed, part in enumerate(parts)]),
        *(
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("kind", "span", "slopes", "shape")
        ),
        *(np.mean([getattr(part, name) for part in parts], axis=0) for name in ("linked", "filling")),
    )
    chain = results[0][1]
    assert chain is not None
    return pooled, chain


def _thinning_steps(sample: Sample) -> list[int]:
    """The samples that a chain goes through, as steps: 4 takes every fourth person, and 1 everyone."""
    n_items = sample.choices.shape[1]
    n_on_a_pair = (np.count_nonzero(sample.choices >= 0, axis=1) ** 2).sum() / n_items**2
    first = max(int(n_on_a_pair / _PEOPLE_AT_FIRST), 1)
    n_moves = int(np.ceil(np.log(first) / np.log(_MOST_GROWTH)))
    return np.geomspace(first, 1, n_moves + 1).round().astype(int).tolist()


def _run_chain(
    sample: Sample, steps: list[int], candidates: Sequence[Mask], n_sweeps: int, seed: int
) -> tuple[Draws, Chain | None]:
    first, *larger = [sample.thinned(step, seed) for step in steps[:-1]] + [sample]
    chain, (n_persons, n_items) = Chain(first, seed), sample.choices.shape
    n_burnt = max(n_sweeps // 3, _FEWEST_TO_BURN)
    burn_in(chain, n_burnt, candidates)
    for people in larger:
        chain = chain.moved_to(people)
        settle(chain)
    factors, n_draws = chain.factors, n_sweeps - n_burnt
    rows, linked, filling = [], np.zeros((n_items, n_items), np.float32), []
    for draw in range(n_draws):
        chain.sweep()
        kept = np.flatnonzero(factors.span >= 2)
        slopes = factors.slopes[kept].astype(np.float32)
        rows.append(
            (np.full(len(kept), draw), factors.kind[kept], factors.span[kept], slopes, factors.shape[kept])
        )
        followers = np.flatnonzero(chain.habits.links.source >= 0)
        linked[followers, chain.habits.links.source[followers]] += 1 / n_draws
        if draw % 6 == 0:
            filling.append(has_stretch(sample.answers, chain.habits.states, n_persons))
    of_draw, kind, span, slopes, shape = (np.concatenate(column) for column in zip(*rows, strict=True))
    draws = Draws(n_draws, of_draw, kind, span, slopes, shape, linked, np.mean(filling, axis=0))
    # Only the first chain is carried on, and the others would be costly to send back from a cluster.
    return draws, chain if seed == 0 else None
