"""The two-way tables of all pairs of items, as one square table of options.

With X the answers as a (persons, options) table of ones and zeros, that is X'X. An option's row of it is the
sum of its choosers' rows of X. Adding those up costs in proportion to the answers given, and since they
are small whole numbers, one instruction adds many of them. The work is cut into *blocks* of people and
*strips* of the table's columns.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Codes, Counts, Floats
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


class _Block(NamedTuple):
    """The answers of some people, and what each of them counts for, as (persons,)."""

    answers: AnswersByItem
    values: Counts | Floats


def pair_counts(codes: Codes, n_options: Counts, weights: Floats | None = None) -> Floats:
    """Count the people who chose both of two options, as a symmetric (options, options) table.

    codes      (persons, items) each answer's position among its item's options, or negative for none
    n_options  (items,) options are numbered through the whole test, item after item
    weights    (persons,) what each person counts for, by default one. Weights make it a few times slower
    """
    size = int(n_options.sum())
    precision = np.float32 if len(codes) < _MOST_IN_SINGLE_PRECISION else np.float64
    counts = np.zeros((size, size), precision)
    values = np.ones(len(codes), np.uint8) if weights is None else weights.astype(np.float32)
    strips = _slices(size, _OPTIONS_AT_ONCE)
    blocks = _slices(len(codes), _PEOPLE_AT_ONCE)

    def lay_out(rows: slice) -> _Block:
        return _Block(by_item(codes[rows], n_options), values[rows])

    with block_threads() as spread:
        for batch in _slices(len(blocks), _BLOCKS_AT_ONCE):
            tasks = list(product(spread(lay_out, blocks[batch]), strips))
            results = spread(lambda task: _count_strip(*task), tasks)
            for (_, strip), sums in zip(tasks, results, strict=True):
                counts[: len(sums), strip] += sums

    # Only the part from the top down to the diagonal was counted.
    for strip in strips:
        counts[strip, : strip.start] = counts[: strip.start, strip].T
    return counts


def _slices(total: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, total)) for start in range(0, total, length)]


def _count_strip(block: _Block, strip: slice) -> Floats:
    """Return a `strip` of the table's columns for one `block` of people, from the top to the diagonal."""
    answers = block.answers
    last_item = answers.item_of[strip.stop - 1]
    height = answers.first_option[last_item + 1]
    width = strip.stop - strip.start
    chosen = np.zeros((len(block.values), width), block.values.dtype)
    sums = np.zeros((height, width), np.result_type(block.values, np.uint16))
    _sum_choosers(answers, block.values, strip.start, chosen, sums)
    return sums


@kernel
def _sum_choosers(
    answers: AnswersByItem, values: Floats, first_column: int, chosen: Floats, sums: Floats
) -> None:
    """Fill `chosen` (persons, strip) with a strip of X times `values`, and `sums` with X' times that."""
    first_option, item_of, first_place, person, choice, _ = answers
    width = chosen.shape[1]
    first_item = item_of[first_column]
    last_item = item_of[first_column + width - 1]
    for item in range(first_item, last_item + 1):
        for place in range(first_place[item], first_place[item + 1]):
            column = first_option[item] + choice[place] - first_column
            if choice[place] >= 0 and 0 <= column < width:
                chosen[person[place], column] = values[person[place]]

    for item in range(last_item + 1):
        for place in range(first_place[item], first_place[item + 1]):
            if choice[place] >= 0:
                # An unsigned index spares the test for a negative one, which would stop the loop vectorising.
                option = np.uint64(first_option[item] + choice[place])
                chooser = person[place]
                for column in range(width):
                    sums[option, column] += chosen[chooser, column]
