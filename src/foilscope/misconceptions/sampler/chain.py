"""A Markov chain over the whole model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.answers import AnswersByItem, by_item
from foilscope.core.compiled import f32, seed_kernels
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.sampler.factors import draw_new_factor, remove_factor, visit_factors
from foilscope.misconceptions.sampler.habits import Habits
from foilscope.misconceptions.sampler.holdings import draw_levels, level_posterior
from foilscope.misconceptions.sampler.kinds import KindPriors, prior_of_listed_sets
from foilscope.misconceptions.sampler.people import chances_of_answers, draw_abilities, draw_common
from foilscope.misconceptions.sampler.regression import draw_curves
from foilscope.misconceptions.sampler.state import (
    FREE,
    MOST_FACTORS,
    N_TERMS,
    Factors,
    Responding,
    ability_terms,
    apply_factor,
    compute_weights,
)

# Empty factors are kept for new sets to grow in, as many as this number of cells pays for. In a large sample
# the starts have already found what is there.
_SPARE_CELLS = 1.5e6
# In this many first sweeps every unknown is drawn each time, since all are still far from the posterior.
_FULL_SWEEPS = 14
# A visit to a factor looks for new members among about so many cells, and at least a quarter of the items.
_CELLS_SCANNED = 4e5
# Until the common part has been drawn a few times, the factors would learn to ignore it.
_UNCORRELATED_SWEEPS = 9

# The curves' coefficients are normal, with a mean and SD for keys (row 0) and for distractors (row 1) that
# are learnt from these first guesses; row 2 is for pooled answers. A distractor's slope and bends have mean
# zero and a small SD: ability says whether someone is right, and little about which wrong answer they give.
_GUESSED_MEANS = np.array([[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0]])
_GUESSED_SDS = np.array([[1.2, 0.45, 0.08, 0.05], [1.0, 0.25, 0.05, 0.03], [2.0, 0.6, 0.1, 0.1]])
# A guessed SD counts as much as this many options. A distractor's learnt SDs stay below the next.
_WEIGHT_OF_GUESS = 4
_MOST_DISTRACTOR_SDS = np.array([0.5, 0.2, 0.2])


@dataclass(frozen=True, eq=False)
class Sample:
    """The sittings that the model is fitted to.

    rows     (persons,) their rows in the file
    choices  (persons, modelled items) positions among the categories, or -1
    earlier  (persons,) the position of another sitting of the same person that counts as the earlier, or -1
    ability  (persons,) from the option curves alone, where the chain starts
    """

    categories: Categories
    rows: Ints
    choices: Ints
    earlier: Ints
    ability: Floats

    @cached_property
    def answers(self) -> AnswersByItem:
        return by_item(self.choices, self.categories.n_options)

    @cached_property
    def item_of_place(self) -> Ints:
        return np.repeat(np.arange(self.choices.shape[1], dtype=np.int16), np.diff(self.answers.first_place))

    @cached_property
    def shares(self) -> Floats:
        """(categories,) of the item's answers, with half an answer added so that none is zero."""
        counts = [
            np.bincount(column[column >= 0], minlength=n) + 0.5
            for column, n in zip(self.choices.T, self.categories.n_options, strict=True)
        ]
        return np.concatenate([count / count.sum() for count in counts])

    def thinned(self, step: int, offset: int) -> "Sample":
        """Every `step`th person with all their sittings, which stand together."""
        person = np.cumsum(self.earlier < 0)
        kept = np.flatnonzero(person % step == offset % step)
        earlier = np.where(self.earlier[kept] >= 0, np.searchsorted(kept, self.earlier[kept]), -1)
        return Sample(self.categories, self.rows[kept], self.choices[kept], earlier, self.ability[kept])

    @cached_property
    def as_before(self) -> Ints:
        """(places,) 1 where the earlier sitting has the same answer, 0 where another, and -1 where none."""
        earlier = self.earlier[self.answers.person]
        before = np.where(earlier >= 0, self.choices[earlier, self.item_of_place], -1)
        return np.where(before >= 0, before == self.answers.choice, -1).astype(np.int8)


class Chain:
    """The current draw of every unknown. A chain must be used on the thread that made it."""

    def __init__(self, sample: Sample, seed: int) -> None:
        seed_kernels(seed)
        self.sample, self.answers, self.rng = sample, sample.answers, np.random.default_rng(seed)
        self.state, self.factors = _first_state(sample, self.rng), _no_factors(sample)
        choices = np.ascontiguousarray(sample.choices.T)
        self.habits = Habits(self.answers, choices, sample.categories.letters, sample.as_before)
        self.kinds = KindPriors(sample.categories, sample.shares)
        self.prior = self.kinds.draw(self.factors, self.rng)
        self.share_open = float(np.clip(_CELLS_SCANNED / self.answers.first_cell[-1], 0.25, 1))
        self.n_sweeps, self.n_factors, self.is_searching = 0, 0, True
        compute_weights(self.answers, self.state, self.factors.slopes, self.factors.holdings)

    def moved_to(self, sample: Sample) -> "Chain":
        """A chain on other people, which has this one's items, factors and rates.

        The people's own unknowns are drawn first, since the parameters would otherwise adapt to wrong ones.
        """
        chain = Chain(sample, int(self.rng.integers(2**31)))
        answers, state, factors = chain.answers, chain.state, chain.factors
        existing = np.flatnonzero(self.factors.span >= 2)
        for name in ("coefficients", "prior_mean", "prior_precision"):
            getattr(state, name)[:] = getattr(self.state, name)
        for name in ("slopes", "span", "kind", "strength", "shape"):
            getattr(factors, name)[: len(existing)] = getattr(self.factors, name)[existing]
        chain.habits.take_rates(self.habits)
        chain.kinds, chain.prior = self.kinds, self.prior
        chain.n_sweeps, chain.n_factors = self.n_sweeps, len(existing)
        compute_weights(answers, state, factors.slopes, factors.holdings)
        for turn in range(3):
            for k in range(len(existing)):
                levels, posterior = chain.take_out(k)
                draw_levels(factors, k, levels, posterior)
                chain.put_back(k)
            if turn == 1:
                chain.habits.draw_ways(chances_of_answers(answers, state), state.worked)
            draw_common(state, factors, chain.rng)
            if turn < 2:
                draw_abilities(answers, state, factors, chain.rng)
        return chain

    def take_out(self, k: int, shape: Floats | None = None) -> tuple[Floats, Floats]:
        """Take factor k out of the weights. Returns its levels (6,) and their posterior (6, persons)."""
        slopes = self.factors.slopes[k]
        apply_factor(self.answers, self.state, slopes, self.factors.holdings[k : k + 1], -1.0)
        shape = self.factors.shape[k] if shape is None else shape
        return level_posterior(self.answers, self.state, slopes, shape)[:2]

    def put_back(self, k: int) -> None:
        apply_factor(self.answers, self.state, self.factors.slopes[k], self.factors.holdings[k : k + 1], 1.0)

    def sweep(self, *, shape_steps: int = 1, tied: bool = False) -> None:
        """Draw every unknown once. With `tied`, ability stays as it is and distractors share their slope."""
        # The factors' members mix most slowly, so after the first sweeps the rest is drawn less often.
        turn = 0 if self.n_sweeps < _FULL_SWEEPS else self.n_sweeps
        if turn % 2 == 0:
            self._draw_curve_prior(tied)
            draw_curves(self.answers, self.state)
        if turn % 6 == 0:
            self.draw_habits()
        active = np.arange(self.n_factors) if self.is_searching else np.flatnonzero(self.factors.span)
        self.visit(active, shape_steps if turn % 2 == 0 else 0)
        if turn % 2 == 0:
            draw_common(self.state, self.factors, self.rng)
            if self.n_factors or not tied:
                draw_abilities(self.answers, self.state, self.factors, self.rng)
            if self.is_searching:
                self.prior = self.kinds.draw(self.factors, self.rng)
        self.n_sweeps += 1

    def draw_habits(self) -> None:
        self.habits.draw(chances_of_answers(self.answers, self.state), self.state.worked, self.rng)

    def visit(self, which: Ints, shape_steps: int) -> None:
        visit_factors(
            self.answers,
            self.state,
            self.factors,
            self.prior,
            which,
            shape_steps,
            self.n_sweeps >= _UNCORRELATED_SWEEPS,
            self.share_open,
        )

    def empty_factor(self) -> int:
        """One that has no members, or -1 if the limit is reached."""
        empty = np.flatnonzero((self.factors.span == 0) & (self.factors.rule == FREE).all(axis=1))
        if not len(empty):
            return -1
        self._use(empty[0] + 1)
        return int(empty[0])

    def release(self) -> None:
        """Let options join and leave every factor."""
        self.factors.rule[:] = FREE

    def stop_searching(self, room: int) -> None:
        """From now on no factor is born and nothing is learnt of their kinds. Leaves `room` empty factors."""
        by_size = np.argsort(self.factors.span, kind="stable")
        for k in by_size[:room][self.factors.span[by_size[:room]] > 0]:
            remove_factor(self.answers, self.state, self.factors, k)
        self.is_searching, self.prior = False, prior_of_listed_sets(self.prior)
        self.factors.kind[:] = 0

    def keep_spares(self) -> None:
        n_spare = int(np.clip(_SPARE_CELLS / self.answers.first_cell[-1], 2, 8))
        self._use(min(int(np.count_nonzero(self.factors.span >= 2)) + n_spare, MOST_FACTORS))

    def _use(self, n_factors: int) -> None:
        for k in range(self.n_factors, n_factors):
            draw_new_factor(self.factors, self.prior, k)
        self.n_factors = max(self.n_factors, n_factors)

    def _draw_curve_prior(self, tied: bool) -> None:
        """Draw the means and SDs of the coefficients, and the amount that all of an item's options share.

        That amount changes no chance, so the likelihood would hold each coefficient in place against it.
        """
        coefficients, mean, precision = self.state[:3]
        starts = self.answers.first_option[:-1]
        is_key, is_distractor = self.sample.categories.is_key, self.sample.categories.is_distractor
        total = np.add.reduceat(precision, starts)
        shift = np.add.reduceat(precision * (mean - coefficients), starts) / total
        shift = (shift + self.rng.standard_normal(total.shape) / np.sqrt(total))[self.answers.item_of]
        # The weights are stale by a factor common to each item, until they are next computed.
        coefficients += shift
        for row, own in enumerate((is_key, is_distractor)):
            n = np.count_nonzero(own)
            squares = ((coefficients[own] - mean[own]) ** 2).sum(axis=0)
            squares += _WEIGHT_OF_GUESS * _GUESSED_SDS[row] ** 2
            precision[own] = learnt = self.rng.chisquare(n + _WEIGHT_OF_GUESS, N_TERMS) / squares
            if row == 0:
                centre = (coefficients[own].sum(axis=0) + _GUESSED_MEANS[0]) / (n + 1)
                mean[own] = centre + self.rng.standard_normal(N_TERMS) / np.sqrt((n + 1) * learnt)
        least = np.full(N_TERMS - 1, 1e4) if tied else _MOST_DISTRACTOR_SDS**-2
        precision[is_distractor, 1:] = np.maximum(precision[is_distractor, 1:], least)


def _first_state(sample: Sample, rng: np.random.Generator) -> Responding:
    answers, categories = sample.answers, sample.categories
    row = np.select([categories.is_key, categories.is_distractor], [0, 1], 2)
    coefficients = _GUESSED_MEANS[row]
    coefficients[:, 0] = np.log(sample.shares) + 2
    return Responding(
        coefficients=coefficients,
        prior_mean=_GUESSED_MEANS[row],
        prior_precision=_GUESSED_SDS[row] ** -2,
        terms=ability_terms(sample.ability)[0],
        common=rng.standard_normal(len(sample.rows), dtype=f32),
        worked=(answers.choice >= 0).astype(f32),
        weights=np.empty(answers.first_cell[-1], f32),
        totals=np.empty(len(answers.choice), f32),
    )


def _no_factors(sample: Sample) -> Factors:
    by_option, by_person = (MOST_FACTORS, len(sample.shares)), (MOST_FACTORS, len(sample.rows))
    return Factors(
        slopes=np.zeros(by_option),
        rule=np.full(by_option, FREE, np.int8),
        span=np.zeros(MOST_FACTORS, dtype=np.int64),
        kind=np.zeros(MOST_FACTORS, dtype=np.int64),
        strength=np.ones(MOST_FACTORS),
        shape=np.zeros((MOST_FACTORS, 4)),
        level=np.zeros(by_person, np.int8),
        holdings=np.zeros(by_person, f32),
    )
