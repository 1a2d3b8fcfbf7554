"""The answers item by item, so that a loop's cost follows the answers given and not the size of the bank.

A *place* is one person's answer to one item, and a *cell* is one option at one place. Options, places and
cells are each numbered through the whole test, item after item.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Codes, Counts, Indices

# An item that this share of the people answered keeps a place for everyone. Its loops then read
# consecutive memory, which is faster than skipping the few gaps.
_NEARLY_ALL = 0.6


class AnswersByItem(NamedTuple):
    """The answers in flat arrays, which a kernel can take.

    first_option  (items + 1,) item i has the options from first_option[i] up to first_option[i + 1]
    item_of       (options,) each option's item
    first_place   (items + 1,) item i has the places from first_place[i] up to first_place[i + 1]
    person        (places,) whose answer it is, increasing within an item
    choice        (places,) the position of the answer among the item's options, or -1 for none
    first_cell    (options + 1,) where each option's cells start; it has one for each place of its item
    """

    first_option: Indices
    item_of: Indices
    first_place: Indices
    person: Indices
    choice: Codes
    first_cell: Indices


def by_item(codes: Codes, n_options: Counts) -> AnswersByItem:
    """Lay the answers out item by item.

    codes      (persons, items) with a negative number for no answer
    n_options  (items,)
    """
    answered = codes.T >= 0
    share_answered = answered.mean(axis=1, keepdims=True)
    has_place = answered | (share_answered >= _NEARLY_ALL)
    n_places = has_place.sum(axis=1)
    _, person = np.nonzero(has_place)
    item_of = np.repeat(np.arange(len(n_options)), n_options)
    return AnswersByItem(
        first_option=_offsets(n_options),
        item_of=item_of,
        first_place=_offsets(n_places),
        person=person.astype(np.uint32),
        choice=np.maximum(codes.T[has_place], -1).astype(np.int8),
        first_cell=_offsets(n_places[item_of]),
    )


def _offsets(lengths: Counts) -> Indices:
    """Return where each run of these `lengths` starts, and where the last one ends."""
    return np.r_[0, np.cumsum(lengths)]
