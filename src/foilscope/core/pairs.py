"""The two-way tables of all pairs of items, as one square table of options.

With X the answers as a (persons, options) table of ones and zeros, that is X'X. An option's row of it is the
sum of its choosers' rows of X. Adding those up costs in proportion to the answers given, and since they
are small whole numbers, one instruction adds many of them.
"""

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.answers import AnswersByItem, by_item
from foilscope.core.compiled import kernel
from foilscope.parallel import block_threads

# X is held for this many people and options at a time, which fits the processor's cache. The counts of so
# few people also fit in 16 bits.
_PEOPLE_AT_ONCE = 5_000
_OPTIONS_AT_ONCE = 512
# The blocks of people that are held at a time, so that threads have work even on a test of one strip.
_BLOCKS_AT_ONCE = 8
# Single precision counts exactly up to here.
_MOST_IN_SINGLE_PRECISION = 2**24


def pair_counts(codes: Ints, n_options: Ints, weights: Floats | None = None) -> Floats:
    """How many people chose both of two options, as a symmetric (options, options) table.

    codes      (persons, items) each answer's position among its item's options, or negative for none
    n_options  (items,) options are numbered through the whole test, item after item
    weights    (persons,) what each person counts for, by default one. Weights make it a few times slower
    """
    size = int(n_options.sum())
    counts = np.zeros((size, size), np.float32 if len(codes) < _MOST_IN_SINGLE_PRECISION else np.float64)
    strips = [slice(start, min(start + _OPTIONS_AT_ONCE, size)) for start in range(0, size, _OPTIONS_AT_ONCE)]
    values = np.ones(len(codes), np.uint8) if weights is None else weights.astype(np.float32)
    blocks = [slice(start, start + _PEOPLE_AT_ONCE) for start in range(0, len(codes), _PEOPLE_AT_ONCE)]

    def lay_out(rows: slice) -> tuple[AnswersByItem, Ints | Floats]:
        return by_item(codes[rows], n_options), values[rows]

    with block_threads() as mapper:
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            laid_out = mapper(lay_out, blocks[start : start + _BLOCKS_AT_ONCE])
            tasks = [(*block, strip) for block in laid_out for strip in strips]
            for (*_, strip), sums in zip(tasks, mapper(lambda task: _count_strip(*task), tasks), strict=True):
                counts[: len(sums), strip] += sums
    for strip in strips:
        counts[strip, : strip.start] = counts[: strip.start, strip].T
    return counts


def _count_strip(answers: AnswersByItem, values: Ints | Floats, strip: slice) -> Floats:
    """A strip of columns of the table for one block of people, from the top down to the diagonal."""
    first_item, last_item = answers.item_of[[strip.start, strip.stop - 1]]
    height, width = answers.first_option[last_item + 1], strip.stop - strip.start
    chosen = np.zeros((len(values), width), values.dtype)
    sums = np.zeros((height, width), np.result_type(values, np.uint16))
    layout = (answers.first_option, answers.first_place, answers.person, answers.choice)
    _sum_choosers(*layout, values, first_item, last_item, strip.start, chosen, sums)
    return sums


@kernel
def _sum_choosers(
    first_option: Ints,
    first_place: Ints,
    person: Ints,
    choice: Ints,
    values: Floats,
    first_item: int,
    last_item: int,
    first_column: int,
    chosen: Floats,
    sums: Floats,
) -> None:
    """Fill `chosen` (persons, strip) with a strip of X, and `sums` (options, strip) with X' times that."""
    width = chosen.shape[1]
    for item in range(first_item, last_item + 1):
        for place in range(first_place[item], first_place[item + 1]):
            column = first_option[item] + choice[place] - first_column
            if choice[place] >= 0 and 0 <= column < width:
                chosen[person[place], column] = values[person[place]]

    for item in range(last_item + 1):
        for place in range(first_place[item], first_place[item + 1]):
            if choice[place] >= 0:
                option, chooser = np.uint64(first_option[item] + choice[place]), person[place]
                for column in range(width):
                    sums[option, column] += chosen[chooser, column]
