"""One Markov chain over the whole model. `Chain.sweep` lists its conditional draws."""

import numpy as np

from foilscope.arrays import Indices
from foilscope.core.compiled import seed_kernels
from foilscope.misconceptions.sampler.ability import (
    draw_abilities,
    draw_curve_prior,
    draw_curves,
    draw_item_shifts,
    starting_state,
)
from foilscope.misconceptions.sampler.factors import (
    PAIR,
    Visit,
    draw_kind,
    remove_factor,
    take_out,
    visit_factors,
)
from foilscope.misconceptions.sampler.habits import Habits
from foilscope.misconceptions.sampler.holdings import draw_common, draw_levels, draw_shape_from_prior
from foilscope.misconceptions.sampler.kinds import KindPriors, prior_of_listed_sets
from foilscope.misconceptions.sampler.state import (
    FREE,
    MOST_FACTORS,
    Sample,
    apply_factor,
    compute_weights,
    empty_factors,
)

# The factors' members mix most slowly, and are drawn in every sweep. The habits are drawn once in this many.
SWEEPS_PER_HABITS = 6
# All the other unknowns are drawn once in this many.
_SWEEPS_PER_FULL = 2
# The number of first sweeps in which every unknown is drawn, since all are still far from the posterior.
_FULL_SWEEPS = 14
# The number of first sweeps in which λ and ρ are not drawn. The common part is still noise then, and ρ would
# fall to zero.
_UNCORRELATED_SWEEPS = 9
# A visit looks for new members among about this many cells, which bounds its cost in a large sample.
_CELLS_SCANNED = 4e5
# It looks at no smaller a share of the items than this.
_LEAST_SHARE_OPEN = 0.25
# A sweep visits some *spare* empty factors, in which new sets can grow: this many over the sample's cells. In
# a large sample they cost the most, and the starts have already found what is there.
_SPARE_CELLS = 1.5e6
_FEWEST_SPARES = 2
_MOST_SPARES = 8
# The visits in which one factor's slopes and curves adapt to new members or a new shape.
_VISITS_TO_REFIT = 2


class Chain:
    """The current draw of every unknown. It must stay on the thread that made it, whose generator it seeds.

    sample, answers  the data, and the same laid out item by item
    state            the curves, the abilities, the common part, and the options' weights
    factors          their members, kinds, shapes and holdings
    habits           the ways of answering other than working an item out
    kinds, prior     what draws the factors' prior, and its last draw
    n_sweeps         the number of sweeps so far
    n_factors        the number of factors that a sweep visits, which are the first ones; some are empty
    is_searching     whether new factors may grow
    """

    def __init__(self, sample: Sample, seed: int) -> None:
        """Start a chain without factors on `sample`. The `seed` fixes all its draws."""
        seed_kernels(seed)
        self.rng = np.random.default_rng(seed)
        self.sample = sample
        self.answers = sample.answers
        self.state = starting_state(sample, self.rng)
        self.factors = empty_factors(n_options=len(sample.shares), n_persons=len(sample.rows))
        self.habits = Habits(sample)
        self.kinds = KindPriors(sample.categories, sample.shares)
        self.prior = self.kinds.draw(self.factors, self.rng)
        self.n_sweeps = 0
        self.n_factors = 0
        self.is_searching = True
        self._share_open = float(np.clip(_CELLS_SCANNED / sample.n_cells, _LEAST_SHARE_OPEN, 1))
        compute_weights(self.answers, self.state, self.factors.slopes, self.factors.holdings)

    def sweep(self, *, shape_steps: int = 1, tied: bool = False) -> None:
        """Make one Gibbs sweep, in which each unknown that is due is drawn given all the others.

        shape_steps  the Metropolis steps for the form of each holding; with none, the shapes stay as they are
        tied         whether the distractors' slopes on ability are held at zero, as at the start. The
                     abilities then stay as they are until there is a factor.
        """
        answers, state, factors, rng = self.answers, self.state, self.factors, self.rng
        is_full = self._is_due(_SWEEPS_PER_FULL)

        if is_full:
            draw_item_shifts(answers, state, rng)
            draw_curve_prior(self.sample, state, tied, rng)
            draw_curves(answers, state)

        if self._is_due(SWEEPS_PER_HABITS):
            self.habits.draw(state, rng)

        visited = np.arange(self.n_factors) if self.is_searching else np.flatnonzero(factors.span)
        self._visit_factors(visited, shape_steps if is_full else 0)

        if is_full:
            draw_common(state, factors, rng)
            if self.n_factors or not tied:
                draw_abilities(answers, state, factors, rng)
            if self.is_searching:
                self.prior = self.kinds.draw(factors, rng)
        self.n_sweeps += 1

    def _is_due(self, period: int) -> bool:
        return self.n_sweeps < _FULL_SWEEPS or self.n_sweeps % period == 0

    def _visit_factors(self, visited: Indices, shape_steps: int) -> None:
        draws_loadings = self.n_sweeps >= _UNCORRELATED_SWEEPS
        visit = Visit(shape_steps, draws_loadings, self._share_open)
        visit_factors(self.answers, self.state, self.factors, self.prior, visited, visit)

    def moved_to(self, sample: Sample) -> "Chain":
        """Return a chain on the people of `sample`, which has this one's curves, factors and rates."""
        chain = Chain(sample, seed=int(self.rng.integers(2**31)))
        for name in ("coefficients", "prior_mean", "prior_precision"):
            getattr(chain.state, name)[:] = getattr(self.state, name)
        kept = np.flatnonzero(self.factors.span >= PAIR)
        for name in ("slopes", "span", "kind", "strength", "shape"):
            getattr(chain.factors, name)[: len(kept)] = getattr(self.factors, name)[kept]
        chain.habits.take_rates(self.habits)
        chain.kinds = self.kinds
        chain.prior = self.prior
        chain.n_sweeps = self.n_sweeps
        chain.n_factors = len(kept)
        chain._draw_new_people()
        return chain

    def _draw_new_people(self) -> None:
        """Draw the people's own unknowns three times, before the parameters can adapt to wrong ones.

        The ways of answering are drawn in the second turn, when the levels are about right.
        """
        answers, state, factors = self.answers, self.state, self.factors
        compute_weights(answers, state, factors.slopes, factors.holdings)
        for turn in range(3):
            for k in range(self.n_factors):
                posterior = take_out(answers, state, factors, k, factors.shape[k])
                draw_levels(factors, k, posterior)
                apply_factor(answers, state, factors, k, 1.0)
            if turn == 1:
                self.habits.draw_ways(state)
            draw_common(state, factors, self.rng)
            if turn < 2:
                draw_abilities(answers, state, factors, self.rng)

    def refit(self, k: int) -> None:
        """Let the slopes, curves and levels of factor k adapt, with its shape as it is."""
        for _ in range(_VISITS_TO_REFIT):
            self._visit_factors(np.array([k]), shape_steps=0)

    def remove(self, k: int) -> None:
        """Empty factor k."""
        remove_factor(self.answers, self.state, self.factors, k)

    def release(self) -> None:
        """Let options join and leave every factor."""
        self.factors.constraint[:] = FREE

    def empty_factor(self) -> int:
        """Return a factor that has no members and that the sweeps will visit, or -1 if none is left."""
        is_free = (self.factors.constraint == FREE).all(axis=1)
        empty = np.flatnonzero((self.factors.span == 0) & is_free)
        if not len(empty):
            return -1
        self._visit_at_least(empty[0] + 1)
        return int(empty[0])

    def keep_spares(self) -> None:
        """Have the sweeps visit some empty factors, in which new sets can grow."""
        n_spare = int(np.clip(_SPARE_CELLS / self.sample.n_cells, _FEWEST_SPARES, _MOST_SPARES))
        n_in_use = int(np.count_nonzero(self.factors.span >= PAIR))
        self._visit_at_least(min(n_in_use + n_spare, MOST_FACTORS))

    def _visit_at_least(self, n_factors: int) -> None:
        """Raise `n_factors`, and give each further factor a kind, a strength and a shape from the prior."""
        for k in range(self.n_factors, n_factors):
            draw_kind(self.factors, self.prior, k)
            draw_shape_from_prior(self.factors.shape[k], self.prior.share_normal, self.prior.mean_sharing)
        self.n_factors = max(self.n_factors, n_factors)

    def stop_searching(self, room: int) -> None:
        """Let no more factors grow, and give them all the one kind 0, for measuring the listed sets.

        room  the number of empty factors that are needed; the smallest factors give way if there are fewer
        """
        smallest = np.argsort(self.factors.span, kind="stable")[:room]
        for k in smallest[self.factors.span[smallest] > 0]:
            self.remove(k)
        self.is_searching = False
        self.prior = prior_of_listed_sets(self.prior)
        self.factors.kind[:] = 0
