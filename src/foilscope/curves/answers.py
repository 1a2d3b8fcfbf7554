"""The answers as sparse blocks of people, and sums over them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from foilscope.arrays import Floats, Ints, Mask, row_patterns
from foilscope.core.layout import SPOILT, Layout, indicator, person_blocks
from foilscope.responses import Missing, Responses

# A set of items is worth treating as a form if this many people of a block were shown just those.
FEWEST_ON_A_FORM = 8
# Fewer blanks than this at the end of a sheet are as likely to have been skipped as not reached.
SHORTEST_FINAL_RUN = 3


@dataclass(frozen=True)
class Block:
    """The cells that count are `members @ forms + departures`, so that people on one form share the work.

    chosen      (persons, rows), the one-hot answers
    blanks      (persons, items): 1 for a blank that counts as a wrong answer of unknown kind
    weights     (persons,) case weights
    forms       (forms, items), and `members` (persons, forms), which marks each person's nearest form
    departures  (persons, items): 1 for an answer beyond that form, -1 for a gap in it
    """

    chosen: sparse.csr_array
    blanks: sparse.csr_array
    weights: Floats
    forms: Floats
    members: Floats
    departures: sparse.csr_array

    @cached_property
    def choosers(self) -> sparse.csc_array:
        return self.chosen.T

    def over_items(self, values: Floats) -> Floats:
        """Sum (items, points) over each person's counted items, to (points, persons)."""
        sums = np.dot((self.forms @ values).T, self.members.T)
        if self.departures.nnz:
            sums += (self.departures @ values).T
        return sums

    def over_persons(self, values: Floats) -> Floats:
        """Sum (persons, points) over those counted on each item, to (items, points)."""
        sums = np.dot(self.forms.T, self.members.T @ values)
        if self.departures.nnz:
            sums += self.departures.T @ values
        return sums


@dataclass(frozen=True)
class Answers:
    """
    counts   (rows,) the weighted number who chose each option
    weights  (persons,) case weights, scaled to add up to Kish's effective sample size
    map      runs work on the blocks, perhaps on threads
    """

    layout: Layout
    blocks: list[Block]
    counts: Floats
    weights: Floats
    map: Callable

    @property
    def n_persons(self) -> int:
        return len(self.weights)

    @cached_property
    def size(self) -> float:
        """The effective number of people."""
        return float(self.weights.sum())

    def split(self, values: Floats) -> list[Floats]:
        """Cut values, one for each person, into the blocks' shares."""
        return np.split(values, np.cumsum([len(block.members) for block in self.blocks])[:-1])

    def person_sums(self, values: Floats) -> Floats:
        """Sum the options' values over each person's choices."""
        values = values.astype(np.float32)
        return np.concatenate([block.chosen @ values for block in self.blocks]).astype(float)

    def over_items(self, values: Floats) -> Floats:
        """Sum the items' values over those on which each person counts."""
        return np.concatenate([block.over_items(values[:, None])[0] for block in self.blocks])

    def over_persons(self, values: Floats) -> Floats:
        """The weighted sum of the people's values over those who count on each item."""
        parts = zip(self.blocks, self.split(values * self.weights), strict=True)
        return np.sum([block.over_persons(part[:, None])[:, 0] for block, part in parts], axis=0)

    def option_sums(self, values: Floats) -> Floats:
        """The weighted sum of the people's values (persons,) over each option's choosers."""
        parts = self.split((values * self.weights).astype(np.float32))
        sums = [block.choosers @ part for block, part in zip(self.blocks, parts, strict=True)]
        return np.sum(sums, axis=0, dtype=float)


def sampling_weights(responses: Responses) -> Floats:
    """The case weights, or ones."""
    return np.ones(responses.n_persons) if responses.case_weights is None else responses.case_weights


def item_points(responses: Responses, place: int) -> Floats:
    """(persons,) an item's points, missing where it does not count. With a key, a blank earns none."""
    item = responses.items[place]
    for_none = [0 if item.key and kind in SPOILT else np.nan for kind in sorted(Missing)]
    points = np.append(item.points, for_none)[responses.codes[:, place]]
    return points if item.key or item.weights else np.full_like(points, np.nan)


def encode(
    codes: Ints,
    layout: Layout,
    mapper: Callable = map,
    weights: Floats | None = None,
    blank_is_wrong: bool = False,
) -> Answers:
    """`blank_is_wrong` is for a layout with no rows for blanks, and applies to its keyed items."""
    weights = np.ones(len(codes)) if weights is None else weights * weights.sum() / (weights @ weights)
    blocks, ones = [], np.empty(0, dtype=np.float32)
    for rows in person_blocks(codes):
        chosen = layout.one_hot(codes[rows], np.float32)
        ones = max(ones, chosen.data, key=len)
        chosen.data = ones[: chosen.nnz]  # Sharing the ones halves the memory.
        blank = _omitted(codes[rows], layout) if blank_is_wrong else np.zeros_like(codes[rows], dtype=bool)
        by_form = _by_form(layout.counted(codes[rows]) | blank, _common_forms(codes[rows]))
        blocks.append(Block(chosen, _marks(blank), weights[rows].astype(np.float32), *by_form))
    answers = Answers(layout, blocks, np.empty(0), weights, mapper)
    return replace(answers, counts=answers.option_sums(np.ones(len(codes))))


def _omitted(codes: Ints, layout: Layout) -> Mask:
    """The blanks of keyed items, but for a run of them at the end of the sheet.

    Such a run tells of time more than of ability. As is usual, it is left out of the fit, though not of the
    score.
    """
    blank = layout.wrong_blanks(codes)
    at_the_end = ~np.logical_or.accumulate(codes[:, ::-1] >= 0, axis=1)[:, ::-1]
    ran_out = np.count_nonzero(blank & at_the_end, axis=1) >= SHORTEST_FINAL_RUN
    return blank & ~(at_the_end & ran_out[:, None])


def _marks(cells: Mask) -> sparse.csr_array:
    items = np.broadcast_to(np.arange(cells.shape[1], dtype=np.int32), cells.shape)
    return indicator(cells, items, cells.shape[1], np.float32)


def _common_forms(codes: Ints) -> Mask:
    """No item, every item, and the sets of items that several people were shown."""
    shown = codes != Missing.NOT_SHOWN
    forms, which = row_patterns(shown)
    common = forms[np.bincount(which) >= FEWEST_ON_A_FORM]
    return np.vstack([np.zeros_like(shown[0]), np.ones_like(shown[0]), common])


def nearest_forms(cells: Mask, forms: Mask) -> Ints:
    """For each row of `cells` (persons, items), the row of `forms` that differs from it on fewest items."""
    overlaps = cells @ np.where(forms, np.float32(1), np.float32(-1)).T
    return (forms.sum(axis=1) - overlaps).argmin(axis=1)


def _by_form(counted: Mask, candidates: Mask) -> tuple[Floats, Floats, sparse.csr_array]:
    nearest = nearest_forms(counted, candidates)
    used, differs = np.unique(nearest), counted != candidates[nearest]
    departures = _marks(differs)
    departures.data[~counted[differs]] = -1
    return candidates[used].astype(np.float32), (nearest[:, None] == used).astype(np.float32), departures
