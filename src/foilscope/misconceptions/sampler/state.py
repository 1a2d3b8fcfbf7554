"""The answers and the unknowns as plain arrays, and the options' chances that follow from them.

An option's *weight* is exp(f_ic(θ) + sum_k a_ick h_k), and its chance P_ic is that over the item's total. The
weights are kept from one draw to the next, so that changing an option or a factor touches only its items.

The arrays have these axes. `AnswersByItem` defines the last two.

    persons  the rows of the sample; someone who sat the test twice has two
    options  numbered through the whole test
    factors  always MOST_FACTORS, of which those without members are empty
    places   one for each person's answer to each item, item by item
    cells    one for each option at each place of its item, option by option

Arrays over persons, places and cells have single precision, which doubles the speed of the loops over them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Codes, Counts, Floats, Indices, Probabilities
from foilscope.core.answers import AnswersByItem, by_item
from foilscope.core.compiled import exp, f32, gather, kernel, kernel_step
from foilscope.misconceptions.categories import Categories

# The number of terms in a curve, and the rows of the first two. The others are bends.
N_TERMS = 4
CONSTANT, ABILITY = 0, 1
# The number of factors, which leaves room for 40 known sets and for what the search adds to them.
MOST_FACTORS = 64
# The values of `Factors.constraint`: an option may be a member or not, must be one, or must not be.
FREE, REQUIRED, BARRED = 0, 1, -1


@dataclass(frozen=True, eq=False)
class Sample:
    """The sittings that the model is fitted to. The sittings of one person stand together.

    categories  the options that the model tells apart
    rows        (persons,) their rows in the file
    choices     (persons, items) the position of each answer among its item's categories, or -1
    earlier     (persons,) the position of the same person's earlier sitting, or -1
    ability     (persons,) by the option curves alone, which is where a chain starts
    """

    categories: Categories
    rows: Indices
    choices: Codes
    earlier: Indices
    ability: Floats

    @cached_property
    def answers(self) -> AnswersByItem:
        """The choices laid out item by item."""
        return by_item(self.choices, self.categories.n_options)

    @property
    def n_cells(self) -> int:
        """The number of cells, to which the cost of a sweep is proportional."""
        return self.answers.first_cell[-1]

    @cached_property
    def item_of_place(self) -> Indices:
        """The item that each place belongs to, as (places,)."""
        items = np.arange(self.choices.shape[1], dtype=np.int16)
        return np.repeat(items, np.diff(self.answers.first_place))

    @cached_property
    def shares(self) -> Probabilities:
        """Each option's share of its item's answers, as (options,). Half an answer keeps it above zero."""
        shares = []
        for column, n_options in zip(self.choices.T, self.categories.n_options, strict=True):
            counts = np.bincount(column[column >= 0], minlength=n_options) + 0.5
            shares.append(counts / counts.sum())
        return np.concatenate(shares)

    @cached_property
    def earlier_choice(self) -> Codes:
        """The same person's answer to the item in their earlier sitting, or -1, as (places,)."""
        earlier = self.earlier[self.answers.person]
        return np.where(earlier >= 0, self.choices[earlier, self.item_of_place], -1).astype(np.int8)

    def thinned(self, step: int, offset: int) -> "Sample":
        """Return the sample of every `step`th person, counted from `offset`, with all their sittings."""
        person = np.cumsum(self.earlier < 0)
        kept = np.flatnonzero(person % step == offset % step)
        earlier = self.earlier[kept]
        renumbered = np.where(earlier >= 0, np.searchsorted(kept, earlier), -1)
        return Sample(self.categories, self.rows[kept], self.choices[kept], renumbered, self.ability[kept])


class State(NamedTuple):
    """The unknowns that belong to no one factor, and the weights with all factors included.

    coefficients     (options, 4) of each curve f_ic: its intercept, its slope on ability and two bends
    prior_mean       (options, 4) the means of the coefficients' normal priors
    prior_precision  (options, 4) their precisions
    terms            (4, persons) the `ability_terms` of each person, whose row ABILITY is θ itself
    common           (persons,) the common part u, through which the factors correlate
    worked           (places,) 1 for an answer that was worked out, and 0 for any other or none
    weights          (cells,) each option's weight at each place
    totals           (places,) the sum of the item's weights
    """

    coefficients: Floats
    prior_mean: Floats
    prior_precision: Floats
    terms: Floats
    common: Floats
    worked: Floats
    weights: Floats
    totals: Floats


class Factors(NamedTuple):
    """The unknowns of each factor.

    slopes      (factors, options) the slopes a, which are zero but for the members
    constraint  (factors, options) FREE, REQUIRED or BARRED
    span        (factors,) the number of items that have a member, which is zero for an empty factor
    kind        (factors,) its `Kind`
    strength    (factors,) the mean about which the sizes of its slopes scatter
    shape       (factors, 4) the distribution of its holding: σ, π, λ and ρ; see `holdings`
    level       (factors, persons) which of the six levels each person is at
    holdings    (factors, persons) the value h of that level, in SDs
    """

    slopes: Floats
    constraint: Indices
    span: Counts
    kind: Indices
    strength: Floats
    shape: Floats
    level: Indices
    holdings: Floats


def empty_factors(n_options: int, n_persons: int) -> Factors:
    """Return factors of which none has a member, for a sample of `n_options` and `n_persons`."""
    return Factors(
        slopes=np.zeros((MOST_FACTORS, n_options)),
        constraint=np.full((MOST_FACTORS, n_options), FREE, np.int8),
        span=np.zeros(MOST_FACTORS, np.int64),
        kind=np.zeros(MOST_FACTORS, np.int64),
        strength=np.ones(MOST_FACTORS),
        shape=np.zeros((MOST_FACTORS, 4)),
        level=np.zeros((MOST_FACTORS, n_persons), np.int8),
        holdings=np.zeros((MOST_FACTORS, n_persons), f32),
    )


def ability_terms(ability: Floats) -> tuple[Floats, Floats]:
    """Return the four terms of a curve at each `ability` (persons,), and their derivatives, as (4, persons).

    They are 1, θ, and the bends sqrt(1 + θ²) and θ / sqrt(1 + θ²). The numbers below make the terms
    orthonormal when θ is standard normal. Both bends straighten out, so that no curve runs wild in a tail.
    """
    root = np.sqrt(1 + ability**2)
    even_bend = 2.460 * (root - 1.3545)
    odd_bend = 3.557 * ability - 6.297 * ability / root
    even_derivative = 2.460 * ability / root
    odd_derivative = 3.557 - 6.297 / root**3

    one = np.ones_like(ability)
    terms = np.array([one, ability, even_bend, odd_bend], dtype=f32)
    derivatives = np.array([0 * one, one, even_derivative, odd_derivative], dtype=f32)
    return terms, derivatives


@kernel_step
def options_of(answers: AnswersByItem, item: int) -> range:
    """Return the options of an item."""
    return range(answers.first_option[item], answers.first_option[item + 1])


@kernel_step
def places_of(answers: AnswersByItem, item: int) -> slice:
    """Return an item's part of an array over places."""
    return slice(answers.first_place[item], answers.first_place[item + 1])


@kernel_step
def cells_of(answers: AnswersByItem, option: int) -> slice:
    """Return an option's part of an array over cells, which runs parallel to its item's places."""
    return slice(answers.first_cell[option], answers.first_cell[option + 1])


@kernel
def compute_weights(answers: AnswersByItem, state: State, slopes: Floats, holdings: Floats) -> None:
    """Set every weight to exp(coefficients · terms + slopes · holdings), and the totals to match.

    slopes    (factors, options)
    holdings  (factors, persons)
    """
    for item in range(len(answers.first_place) - 1):
        persons = answers.person[places_of(answers, item)]
        terms = gather(state.terms, persons)
        for option in options_of(answers, item):
            # The option's cells hold its logits until the last loop.
            cells = state.weights[cells_of(answers, option)]
            curve = state.coefficients[option]
            intercept, on_ability = f32(curve[0]), f32(curve[1])
            even_bend, odd_bend = f32(curve[2]), f32(curve[3])
            for j in range(len(cells)):
                line = intercept + on_ability * terms[1, j]
                cells[j] = line + even_bend * terms[2, j] + odd_bend * terms[3, j]

            for k in range(len(slopes)):
                if slopes[k, option] != 0:
                    slope = f32(slopes[k, option])
                    holding = gather(holdings[k : k + 1], persons)
                    for j in range(len(cells)):
                        cells[j] += slope * holding[0, j]

            for j in range(len(cells)):
                cells[j] = exp(cells[j])
        sum_weights(answers, state, item)


@kernel
def apply_factor(answers: AnswersByItem, state: State, factors: Factors, k: int, sign: float) -> None:
    """Multiply the weights by exp(sign a h): put factor k into them with `sign` 1, or take it out with -1."""
    slopes = factors.slopes[k]
    for option in range(len(slopes)):
        if slopes[option] != 0:
            item = answers.item_of[option]
            slope = f32(sign * slopes[option])
            persons = answers.person[places_of(answers, item)]
            holding = gather(factors.holdings[k : k + 1], persons)
            weight = state.weights[cells_of(answers, option)]
            for j in range(len(weight)):
                weight[j] *= exp(slope * holding[0, j])
            sum_weights(answers, state, item)


@kernel
def sum_weights(answers: AnswersByItem, state: State, item: int) -> None:
    """Renew the totals of an item whose weights have changed."""
    total = state.totals[places_of(answers, item)]
    for j in range(len(total)):
        total[j] = 0
    for option in options_of(answers, item):
        weight = state.weights[cells_of(answers, option)]
        for j in range(len(total)):
            total[j] += weight[j]


@kernel
def chances_of_answers(answers: AnswersByItem, state: State) -> Probabilities:
    """Return the chance P_ic of each answer, were it worked out, as (places,). It is 1 for no answer."""
    all_chances = np.ones(len(answers.choice), f32)
    for option in range(len(answers.item_of)):
        item = answers.item_of[option]
        position = np.int8(option - answers.first_option[item])
        places = places_of(answers, item)
        chance, total, choice = all_chances[places], state.totals[places], answers.choice[places]
        weight = state.weights[cells_of(answers, option)]
        for j in range(len(chance)):
            chance[j] *= weight[j] / total[j] if choice[j] == position else f32(1)
    return all_chances
