"""The answers that enter a fit, with their case weights, and the sums that the estimators take over them.

People are worked on in blocks of a fixed size, perhaps on several threads, so that no array of persons by
options is ever held.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from foilscope.arrays import Codes, Floats, Indices
from foilscope.core.layout import BLOCK_PERSONS, Layout, code_lookup, person_blocks
from foilscope.core.quadrature import Choices
from foilscope.responses import Missing

# This many blanks or more at the end of a sheet are taken for lack of time. Fewer are as likely to be skips.
SHORTEST_FINAL_RUN = 3
# The number of people in the pilot sample of a large fit. Whatever a fit learns besides its curves, such as
# the prior or the presence of a second trait, this many show as well as a million do.
PILOT_PEOPLE = 20_000
# A pilot sample is drawn from data at least this many times its size. In smaller data it would save no time.
LEAST_PILOT_RATIO = 1.5
# The most answers whose `Choices` are kept between passes over the people. Each takes four bytes.
MOST_KEPT_ANSWERS = 25_000_000


@dataclass(frozen=True)
class Answers:
    """People's answers to the items of a layout, as `encode_answers` prepares them.

    layout          the items' options
    codes           (persons, items)
    weights         (persons,) case weights, scaled to add up to Kish's effective sample size
    blank_is_wrong  whether a blank on a keyed item counts as a wrong answer of unknown kind
    map             runs a function on each block of people, in order, perhaps on threads

    An *outcome* is anything that a person can do on an item and that counts. The outcomes are the layout's
    rows and then, if `blank_is_wrong`, each item's blank. The *takers* of an item are the people who have an
    outcome on it.
    """

    layout: Layout
    codes: Codes
    weights: Floats
    blank_is_wrong: bool = False
    map: Callable = map
    _kept_choices: dict[int, Choices] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_persons(self) -> int:
        """The number of people, whatever their weights."""
        return len(self.weights)

    @cached_property
    def effective_size(self) -> float:
        """The number of equally weighted people who would tell as much as these do."""
        return float(self.weights.sum())

    @property
    def answers_per_person(self) -> float:
        """The weighted mean number of options that a person chose."""
        return self.counts.sum() / self.effective_size

    @cached_property
    def blocks(self) -> list[slice]:
        """The people, cut into the blocks that are worked on at a time."""
        return [slice(start, start + BLOCK_PERSONS) for start in range(0, self.n_persons, BLOCK_PERSONS)]

    @cached_property
    def item_of_outcome(self) -> Indices:
        """The item to which each outcome belongs, as (outcomes,)."""
        n_blanks = len(self.layout.items) if self.blank_is_wrong else 0
        return np.concatenate([self.layout.item_of, np.arange(n_blanks)])

    @property
    def n_outcomes(self) -> int:
        """The number of outcomes of all items together."""
        return len(self.item_of_outcome)

    @cached_property
    def lookup(self) -> Indices:
        """The outcome of each code of each item, or -1 if it does not count; see `code_lookup`."""
        layout = self.layout
        if not self.blank_is_wrong:
            return layout.lookup
        can_be_wrong = layout.item_maxima(layout.is_wrong)
        blank_outcomes = layout.n_rows + np.arange(len(layout.items))
        return code_lookup(layout.starts, layout.n_real_options, np.where(can_be_wrong, blank_outcomes, -1))

    def choices(self, block: slice) -> Choices:
        """Return the outcomes of the people in `block`, which is one of the `blocks`."""
        choices = self._kept_choices.get(block.start) or Choices(self.codes[block], self.lookup)
        answers_in_all = len(choices.rows) * self.n_persons / choices.n_persons
        if answers_in_all <= MOST_KEPT_ANSWERS:
            self._kept_choices[block.start] = choices
        return choices

    @cached_property
    def outcome_counts(self) -> Floats:
        """The weighted number of people with each outcome, as (outcomes,)."""
        return self._sums_by_outcome(np.broadcast_to(1.0, self.n_persons))

    @property
    def counts(self) -> Floats:
        """The weighted number of people who chose each option, as (rows,)."""
        return self.outcome_counts[: self.layout.n_rows]

    @cached_property
    def pilot_persons(self) -> Indices | None:
        """A fixed random sample of the people, or None if they are too few for a sample to save time."""
        if self.n_persons < LEAST_PILOT_RATIO * PILOT_PEOPLE:
            return None
        rng = np.random.default_rng(0)
        return np.sort(rng.choice(self.n_persons, PILOT_PEOPLE, replace=False))

    @cached_property
    def pilot(self) -> "Answers":
        """The answers of the `pilot_persons`, or of everyone if there is no such sample."""
        persons = self.pilot_persons
        if persons is None:
            return self
        return replace(self, codes=self.codes[persons], weights=_kish_weights(self.weights[persons]))

    def sum_over_choices(self, values: Floats) -> Floats:
        """Return each person's sum of `values` (rows,) over the options that they chose, as (persons,)."""
        with_blanks = np.pad(values, (0, self.n_outcomes - len(values)))
        return self._sums_by_person(with_blanks)

    def sum_over_items(self, values: Floats) -> Floats:
        """Return each person's sum of `values` (items,) over the items that they took, as (persons,)."""
        return self._sums_by_person(values[self.item_of_outcome])

    def sum_over_choosers(self, values: Floats) -> Floats:
        """Return each option's weighted sum of `values` (persons,) over those who chose it, as (rows,)."""
        return self._sums_by_outcome(values)[: self.layout.n_rows]

    def sum_over_takers(self, values: Floats) -> Floats:
        """Return each item's weighted sum of `values` (persons,) over its takers, as (items,)."""
        return self.item_totals(self._sums_by_outcome(values))

    def cross_table(self, classes: Indices, n_classes: int) -> Floats:
        """Return the weighted number of people with each outcome in each class, as (outcomes, classes).

        classes    (persons,) the number of each person's class
        n_classes  how many classes there are
        """
        indicators = np.eye(n_classes, dtype=np.float32)
        return self.outcome_sums(lambda block: indicators[classes[block]])

    def outcome_sums(self, block_values: Callable[[slice], Floats]) -> Floats:
        """Return the weighted sum of people's values over those with each outcome, as (outcomes, columns).

        `block_values` gives the values (persons, columns) of one block, so that they are never all held.
        """

        def sum_block(block: slice) -> Floats:
            weights = self.weights[block, None].astype(np.float32)
            return self.choices(block).sum_by_option(self.n_outcomes, block_values(block) * weights)

        # The start makes the total double precision. Blocks are added in order, whatever the threads.
        return sum(self.map(sum_block, self.blocks), start=np.zeros(1))

    def item_totals(self, by_outcome: Floats) -> Floats:
        """Add `by_outcome` (outcomes, ...) within each item, to (items, ...)."""
        n_rows = self.layout.n_rows
        totals = self.layout.item_sums(by_outcome[:n_rows])
        return totals + by_outcome[n_rows:] if self.blank_is_wrong else totals

    def _sums_by_outcome(self, by_person: Floats) -> Floats:
        return self.outcome_sums(lambda block: by_person[block, None])[:, 0]

    def _sums_by_person(self, by_outcome: Floats) -> Floats:
        table = by_outcome.astype(float)[:, None]
        sums = self.map(lambda block: self.choices(block).sum_by_person(table), self.blocks)
        return np.concatenate(list(sums))[:, 0]


def encode_answers(
    codes: Codes,
    layout: Layout,
    mapper: Callable = map,
    weights: Floats | None = None,
    blank_is_wrong: bool = False,
) -> Answers:
    """Prepare answers for a fit.

    codes           (persons, items), as in `Responses`
    layout          the items' options
    mapper          an ordered `map`, such as that of `block_threads`
    weights         (persons,) case weights in any unit, or None for equal ones
    blank_is_wrong  for a layout with no rows for blanks: count the blanks of keyed items as wrong answers
    """
    codes = np.ascontiguousarray(codes)
    if blank_is_wrong:
        codes = _mark_final_runs(codes, layout)
    weights = np.ones(len(codes)) if weights is None else _kish_weights(weights)
    return Answers(layout, codes, weights, blank_is_wrong, mapper)


def _kish_weights(weights: Floats) -> Floats:
    """Scale the weights w to add up to Kish's effective sample size, (sum of w)² / sum of w²."""
    return weights * weights.sum() / (weights @ weights)


def _mark_final_runs(codes: Codes, layout: Layout) -> Codes:
    """Return the codes, with a run of blanks at the end of a sheet marked as not reached.

    Such a run tells of time more than of ability. As is usual, it is left out of the fit, though not of the
    score. The codes are copied only if there is such a run.
    """
    last_items = codes[:, -SHORTEST_FINAL_RUN:]
    unfinished = np.flatnonzero((last_items < 0).all(axis=1))
    recoded = codes
    # `person_blocks` reads only the shape of its argument, so this cuts `unfinished` into blocks.
    for block in person_blocks(codes[: len(unfinished)]):
        persons = unfinished[block]
        sheets = codes[persons]
        answered_backwards = sheets[:, ::-1] >= 0
        has_later_answer = np.logical_or.accumulate(answered_backwards, axis=1)[:, ::-1]
        final_run = layout.wrong_blanks(sheets) & ~has_later_answer
        final_run &= np.count_nonzero(final_run, axis=1)[:, None] >= SHORTEST_FINAL_RUN
        if final_run.any():
            if recoded is codes:
                recoded = codes.copy()
            recoded[persons] = np.where(final_run, Missing.NOT_REACHED, sheets)
    return recoded
