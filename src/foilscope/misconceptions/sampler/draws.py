"""Running the chains, and keeping what each draw says of the factors.

Real answers allow several solutions, so the draws of several chains are pooled. Small samples have the widest
posteriors, and get more and longer chains. In a large sample a chain is slow and stays near its start, so it
burns in on a part of the people and moves on to all of them in steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from foilscope.arrays import Counts, Floats, Indices, Mask, Probabilities
from foilscope.misconceptions.sampler.burn_in import burn_in, settle
from foilscope.misconceptions.sampler.chain import SWEEPS_PER_HABITS, Chain
from foilscope.misconceptions.sampler.factors import PAIR
from foilscope.misconceptions.sampler.state import Sample
from foilscope.parallel import block_threads, independent_fits
from foilscope.progress import Progress
from foilscope.screening.endings import has_stretch

# All chains together make budget / (cells + fixed cost)^power sweeps. The fixed cost is the part of a sweep
# that does not grow with the sample, in cells. A power under one lets a larger sample take somewhat longer.
_BUDGET = 4e5
_FIXED_COST = 3e4
_COST_POWER = 0.59
# The fewest sweeps of a chain.
_FEWEST_SWEEPS = 40
# A third of a chain's sweeps are burn-in, and at least this many.
_FEWEST_TO_BURN = 30
# The sweeps are shared out among chains of about this length.
_SWEEPS_PER_CHAIN = 130
# The bounds on the number of chains. Where the budget does not pay for the fewest, there are two.
_FEWEST_CHAINS = 4
_MOST_CHAINS = 8
# A chain burns in on this many people or up to twice as many, among whom it can still move between solutions.
_PEOPLE_AT_FIRST = 1200
# The most that the sample grows in one step, so that each step starts near its posterior.
_MOST_GROWTH = 4.5


@dataclass(frozen=True, eq=False)
class Draws:
    """The draws after the burn-in, with a row for each factor on two items or more in each draw.

    n_draws  the number of draws, of which some may have no row
    draw     (rows,) the draw that the factor is from
    kind     (rows,) its `Kind`
    span     (rows,) the number of its items
    slopes   (rows, options)
    shape    (rows, 4) the distribution of its holding
    linked   (items, items) the share of draws in which the first item follows from the second
    filling  (persons,) the share of draws in which the sheet has a filled stretch
    """

    n_draws: int
    draw: Indices
    kind: Indices
    span: Counts
    slopes: Floats
    shape: Floats
    linked: Probabilities
    filling: Probabilities


def run_chains(
    sample: Sample, candidates: Sequence[Mask], scheduler: str | None, progress: Progress
) -> tuple[Draws, Chain]:
    """Return the pooled draws of all chains, and the first chain as it ended. The seeds are fixed.

    sample      the sittings to fit
    candidates  further sets to start from, each (options,)
    scheduler   the address of a Dask scheduler, or None to run the chains on threads
    progress    is told as each chain ends
    """
    n_chains, n_sweeps = _plan_chains(sample)
    run_one = partial(_run_chain, sample, _thinning_steps(sample), candidates, n_sweeps)
    seeds = range(n_chains)
    results = {}
    with block_threads() as map_on_threads:
        if scheduler:
            running = independent_fits(run_one, seeds, scheduler=scheduler)
        else:
            running = enumerate(map_on_threads(run_one, seeds))
        for seed, result in running:
            results[seed] = result
            progress("Searching for misconceptions", len(results), n_chains)

    _, first_chain = results[0]
    assert first_chain is not None
    return _pool([results[seed][0] for seed in seeds]), first_chain


def _plan_chains(sample: Sample) -> tuple[int, int]:
    """Return the number of chains, which is even so that two cores share them, and the sweeps of each."""
    all_sweeps = _BUDGET / (sample.n_cells + _FIXED_COST) ** _COST_POWER
    n_chains = 2
    if all_sweeps >= _FEWEST_CHAINS * _FEWEST_SWEEPS:
        n_pairs = round(all_sweeps / (2 * _SWEEPS_PER_CHAIN))
        n_chains = int(np.clip(2 * n_pairs, _FEWEST_CHAINS, _MOST_CHAINS))
    return n_chains, max(round(all_sweeps / n_chains), _FEWEST_SWEEPS)


def _thinning_steps(sample: Sample) -> list[int]:
    """Return the samples that a chain goes through, as steps: 4 takes every fourth person, and 1 everyone.

    What counts is the mean number of people who answered both of two items, since only they show a factor.
    """
    n_items = sample.choices.shape[1]
    n_answered = np.count_nonzero(sample.choices >= 0, axis=1)
    n_with_both = (n_answered**2).sum() / n_items**2
    first_step = max(int(n_with_both / _PEOPLE_AT_FIRST), 1)
    n_moves = int(np.ceil(np.log(first_step) / np.log(_MOST_GROWTH)))
    return np.geomspace(first_step, 1, n_moves + 1).round().astype(int).tolist()


def _run_chain(
    sample: Sample, steps: list[int], candidates: Sequence[Mask], n_sweeps: int, seed: int
) -> tuple[Draws, Chain | None]:
    """Burn one chain in, move it on to the whole sample, and return its draws.

    Only the first chain is returned itself, since the others would be costly to send back from a cluster.
    """
    thinned = [sample.thinned(step, offset=seed) for step in steps[:-1]]
    first_sample, *larger_samples = [*thinned, sample]
    n_burnt = max(n_sweeps // 3, _FEWEST_TO_BURN)

    chain = Chain(first_sample, seed)
    burn_in(chain, n_burnt, candidates)
    for larger_sample in larger_samples:
        chain = chain.moved_to(larger_sample)
        settle(chain)
    draws = _record(chain, n_sweeps - n_burnt)
    return draws, chain if seed == 0 else None


def _record(chain: Chain, n_draws: int) -> Draws:
    """Sweep `n_draws` times, and keep each draw."""
    factors = chain.factors
    n_persons, n_items = chain.sample.choices.shape
    draw_of_row, kinds, spans, slopes, shapes, filling = [], [], [], [], [], []
    linked = np.zeros((n_items, n_items), np.float32)
    for draw in range(n_draws):
        chain.sweep()
        kept = np.flatnonzero(factors.span >= PAIR)
        draw_of_row.append(np.full(len(kept), draw))
        kinds.append(factors.kind[kept])
        spans.append(factors.span[kept])
        slopes.append(factors.slopes[kept].astype(np.float32))
        shapes.append(factors.shape[kept])

        source = chain.habits.links.source
        followers = np.flatnonzero(source >= 0)
        linked[followers, source[followers]] += 1 / n_draws
        if draw % SWEEPS_PER_HABITS == 0:
            filling.append(has_stretch(chain.answers, chain.habits.states, n_persons))
    return Draws(
        n_draws=n_draws,
        draw=np.concatenate(draw_of_row),
        kind=np.concatenate(kinds),
        span=np.concatenate(spans),
        slopes=np.concatenate(slopes),
        shape=np.concatenate(shapes),
        linked=linked,
        filling=np.mean(filling, axis=0),
    )


def _pool(chains: list[Draws]) -> Draws:
    """Join the draws of equally long chains, and number them through."""
    n_draws = chains[0].n_draws
    return Draws(
        n_draws=len(chains) * n_draws,
        draw=np.concatenate([chain.draw + number * n_draws for number, chain in enumerate(chains)]),
        kind=np.concatenate([chain.kind for chain in chains]),
        span=np.concatenate([chain.span for chain in chains]),
        slopes=np.concatenate([chain.slopes for chain in chains]),
        shape=np.concatenate([chain.shape for chain in chains]),
        linked=np.mean([chain.linked for chain in chains], axis=0),
        filling=np.mean([chain.filling for chain in chains], axis=0),
    )
