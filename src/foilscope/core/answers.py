"""The answers item by item, so that a loop's cost follows the answers given and not the size of the bank."""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Ints

# An item that this share of the people answered keeps a place for everyone. Its loops then read
# consecutive memory, which is faster than skipping the few gaps.
_NEARLY_ALL = 0.6


class AnswersByItem(NamedTuple):
    """Options are numbered through the whole test, and so are places, each of which is one person's answer.

    first_option  (items + 1,) item i has the options first_option[i] up to first_option[i + 1]
    item_of       (options,)
    first_place   (items + 1,) likewise for its places
    person        (places,) increasing within an item
    choice        (places,) the position of the answer among the item's options, or -1 for none
    first_cell    (options + 1,) where an option starts in an array with a value for each place of its item
    """

    first_option: Ints
    item_of: Ints
    first_place: Ints
    person: Ints
    choice: Ints
    first_cell: Ints


def by_item(codes: Ints, n_options: Ints) -> AnswersByItem:
    """Lay out `codes` (persons, items), in which a negative number is no answer."""
    answered = codes.T >= 0
    kept = answered | (answered.mean(axis=1, keepdims=True) >= _NEARLY_ALL)
    n_places = kept.sum(axis=1)
    item_of = np.repeat(np.arange(len(n_options)), n_options)
    return AnswersByItem(
        first_option=np.r_[0, np.cumsum(n_options)],
        item_of=item_of,
        first_place=np.r_[0, np.cumsum(n_places)],
        person=np.nonzero(kept)[1].astype(np.uint32),
        choice=np.maximum(codes.T[kept], -1).astype(np.int8),
        first_cell=np.r_[0, np.cumsum(n_places[item_of])],
    )
