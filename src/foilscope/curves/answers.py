"""The answers that enter a fit, with their case weights, and sums over them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import BLOCK_PERSONS, SPOILT, Layout, code_lookup, person_blocks
from foilscope.core.quadrature import Choices
from foilscope.responses import Missing, Responses

# Three blanks or more at the end of a sheet are taken for lack of time. Fewer are as likely to be skips.
SHORTEST_FINAL_RUN = 3
# The people in the pilot sample of a large fit. Whatever a fit learns besides its curves, such as the prior
# or the presence of a second trait, this many show as well as a million do.
PILOT_PEOPLE = 20_000
# The most answers whose `Choices` are kept between passes, at four bytes each.
MOST_KEPT_ANSWERS = 25_000_000


@dataclass(frozen=True)
class Answers:
    """People's answers to the items of a layout.

    codes           (persons, items)
    weights         (persons,) case weights, scaled to add up to Kish's effective sample size
    blank_is_wrong  whether a blank on a keyed item counts as a wrong answer of unknown kind
    map             runs work on blocks of people, in order, perhaps on threads

    Sums run over *outcomes*. These are the layout's rows and then, if `blank_is_wrong`, each item's blank.
    """

    layout: Layout
    codes: Ints
    weights: Floats
    blank_is_wrong: bool = False
    map: Callable = map
    _kept: dict[int, Choices] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_persons(self) -> int:
        """The number of people, whatever their weights."""
        return len(self.weights)

    @cached_property
    def size(self) -> float:
        """The effective number of people."""
        return float(self.weights.sum())

    @cached_property
    def blocks(self) -> list[slice]:
        """The people, cut into the blocks that are worked on at a time."""
        return [slice(start, start + BLOCK_PERSONS) for start in range(0, self.n_persons, BLOCK_PERSONS)]

    @cached_property
    def item_of_outcome(self) -> Ints:
        """(outcomes,)"""
        blanks = np.arange(len(self.layout.items) if self.blank_is_wrong else 0)
        return np.concatenate([self.layout.item_of, blanks])

    @cached_property
    def lookup(self) -> Ints:
        """The outcome of each code of each item, as `core.quadrature` takes it."""
        layout = self.layout
        if not self.blank_is_wrong:
            return layout.lookup
        is_keyed = layout.item_maxima(layout.is_wrong)
        blanks = np.where(is_keyed, layout.n_rows + np.arange(len(layout.items)), -1)
        return code_lookup(layout.starts, layout.n_real_options, blanks)

    def choices(self, block: slice) -> Choices:
        """The outcomes of the people in one of the `blocks`."""
        choices = self._kept.get(block.start) or Choices(self.codes[block], self.lookup)
        if len(choices.rows) * self.n_persons <= MOST_KEPT_ANSWERS * choices.n_persons:
            self._kept[block.start] = choices
        return choices

    @cached_property
    def outcome_counts(self) -> Floats:
        """(outcomes,) the weighted number of people with each outcome."""
        return self.outcome_sums(lambda block: np.ones((len(self.weights[block]), 1)))[:, 0]

    @property
    def counts(self) -> Floats:
        """(rows,) the weighted number of people who chose each option."""
        return self.outcome_counts[: self.layout.n_rows]

    @cached_property
    def pilot_rows(self) -> Ints | None:
        """A fixed random sample of the people, or None if they are too few for a sample to save time."""
        if self.n_persons < 1.5 * PILOT_PEOPLE:
            return None
        return np.sort(np.random.default_rng(0).choice(self.n_persons, PILOT_PEOPLE, replace=False))

    @cached_property
    def pilot(self) -> "Answers":
        """The answers of the `pilot_rows`, or else of everyone."""
        rows = self.pilot_rows
        if rows is None:
            return self
        return replace(self, codes=self.codes[rows], weights=_kish_weights(self.weights[rows]))

    def person_sums(self, values: Floats) -> Floats:
        """(persons,) the sum of `values` (rows,) over the options that each person chose."""
        return self._sums_by_person(np.pad(values, (0, len(self.item_of_outcome) - len(values))))

    def over_items(self, values: Floats) -> Floats:
        """(persons,) the sum of `values` (items,) over the items on which each person counts."""
        return self._sums_by_person(values[self.item_of_outcome])

    def option_sums(self, values: Floats) -> Floats:
        """(rows,) the weighted sum of `values` (persons,) over each option's choosers."""
        return self.outcome_sums(lambda block: values[block, None])[: self.layout.n_rows, 0]

    def over_persons(self, values: Floats) -> Floats:
        """(items,) the weighted sum of `values` (persons,) over the people who count on each item."""
        return self.item_totals(self.outcome_sums(lambda block: values[block, None])[:, 0])

    def cross_table(self, classes: Ints, n_classes: int) -> Floats:
        """(outcomes, classes): the weighted number of people with each outcome, by `classes` (persons,)."""
        indicators = np.eye(n_classes, dtype=np.float32)
        return self.outcome_sums(lambda block: indicators[classes[block]])

    def outcome_sums(self, values_of: Callable[[slice], Floats]) -> Floats:
        """(outcomes, columns): the weighted sum of people's values over those with each outcome.

        `values_of` gives the values (persons, columns) of one block, so that all never have to be held.
        """

        def of_block(block: slice) -> Floats:
            weighted = values_of(block) * self.weights[block, None].astype(np.float32)
            return self.choices(block).sum_by_option(len(self.item_of_outcome), weighted)

        return add_up(self.map(of_block, self.blocks))

    def item_totals(self, by_outcome: Floats) -> Floats:
        """From (outcomes, ...) to (items, ...)."""
        n_rows = self.layout.n_rows
        totals = self.layout.item_sums(by_outcome[:n_rows])
        return totals + by_outcome[n_rows:] if self.blank_is_wrong else totals

    def _sums_by_person(self, by_outcome: Floats) -> Floats:
        table = by_outcome.astype(float)[:, None]
        sums = self.map(lambda block: self.choices(block).sum_by_person(table), self.blocks)
        return np.concatenate(list(sums))[:, 0]


def add_up(terms: Iterable[Floats]) -> Floats:
    """Add the blocks' sums in order and in double precision, so that threads cannot change the result."""
    remaining = iter(terms)
    total = next(remaining).astype(float)
    for term in remaining:
        total += term
    return total


def encode(
    codes: Ints,
    layout: Layout,
    mapper: Callable = map,
    weights: Floats | None = None,
    blank_is_wrong: bool = False,
) -> Answers:
    """Prepare answers for a fit.

    codes           (persons, items), as in `Responses`
    layout          the items' options
    mapper          an ordered `map`, as from `block_threads`
    weights         (persons,) case weights in any unit, or None for equal ones
    blank_is_wrong  for a layout with no rows for blanks: count the blanks of keyed items as wrong answers
    """
    codes = np.ascontiguousarray(codes)
    if blank_is_wrong:
        codes = _without_final_runs(codes, layout)
    weights = np.ones(len(codes)) if weights is None else _kish_weights(weights)
    return Answers(layout, codes, weights, blank_is_wrong, mapper)


def _kish_weights(weights: Floats) -> Floats:
    """Scaled so that they add up to (sum of w)² / sum of w², the effective sample size of Kish."""
    return weights * weights.sum() / (weights @ weights)


def _without_final_runs(codes: Ints, layout: Layout) -> Ints:
    """The codes, with a run of blanks at the end of a sheet marked as not reached.

    Such a run tells of time more than of ability. As is usual, it is left out of the fit, though not of the
    score.
    """
    recoded = codes
    ends_unanswered = np.flatnonzero((codes[:, -SHORTEST_FINAL_RUN:] < 0).all(axis=1))
    for block in person_blocks(codes[: len(ends_unanswered)]):
        rows = ends_unanswered[block]
        sheets = codes[rows]
        after_last_answer = ~np.logical_or.accumulate(sheets[:, ::-1] >= 0, axis=1)[:, ::-1]
        final_run = layout.wrong_blanks(sheets) & after_last_answer
        final_run &= np.count_nonzero(final_run, axis=1)[:, None] >= SHORTEST_FINAL_RUN
        if final_run.any():
            recoded = codes.copy() if recoded is codes else recoded
            recoded[rows] = np.where(final_run, Missing.NOT_REACHED, sheets)
    return recoded


def sampling_weights(responses: Responses) -> Floats:
    """(persons,) the case weights of `responses`, or ones."""
    return np.ones(responses.n_persons) if responses.case_weights is None else responses.case_weights


def item_points(responses: Responses, place: int) -> Floats:
    """(persons,) the points on the item at `place`, or NaN where it does not count.

    With a key, a blank earns no points. On a rating scale it does not count.
    """
    item = responses.items[place]
    if not (item.key or item.weights):
        return np.full(responses.n_persons, np.nan)
    # Missing answers have negative codes, which index these from the end.
    for_missing = [0 if item.key and kind in SPOILT else np.nan for kind in sorted(Missing)]
    return np.append(item.points, for_missing)[responses.codes[:, place]]
