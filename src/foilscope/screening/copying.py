"""Sheets that share more wrong answers than ability explains: pair by pair.

Likeness says nothing of its cause. A row that was entered twice looks the same as a copy.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.compiled import f32, kernel
from foilscope.screening.sheets import Sheets

# A copy repeats each answer of its source with this chance. It serves only to choose the pairs to test.
_FIDELITY = 0.8
_SHEETS_AT_ONCE = 1024
# Wrong answers are judged at an ability this many nodes (0.6 SD) below the person's own, since two people who
# are weak on the same topic share more wrong answers than their general ability predicts.
_TOPIC_ALLOWANCE = 2
# A run of one letter this long may be a filled ending, which many people share without copying.
_FILLED_RUN = 4


@dataclass(frozen=True)
class Pairs:
    """Two sheets, the wrong answers that they share, and the chance of so many; each (pairs,)."""

    first: Ints
    second: Ints
    n_shared: Ints
    p_value: Floats


def likest_pairs(sheets: Sheets) -> tuple[Ints, Ints]:
    """For each sheet, the earlier one of another person that best explains it as a copy, if any does.

    Each wrong answer of the source adds log(1 - fidelity + fidelity * [same answer] / its chance).
    """
    n_sheets = len(sheets.choices)
    curves = np.exp(sheets.log_curves).astype(f32)
    source, best = np.zeros(n_sheets, dtype=int), np.full(n_sheets, 3, dtype=f32)
    for start in range(0, n_sheets, _SHEETS_AT_ONCE):
        block = slice(start, start + _SHEETS_AT_ONCE)
        choices, posterior = sheets.choices[block].T[:, None], sheets.posterior[block].T.astype(f32)
        same = choices == np.arange(curves.shape[1])[:, None]
        gains = np.log(1 - _FIDELITY + _FIDELITY * same / (curves @ posterior + 1e-3)) * (choices >= 0)
        _best_sources(sheets.choices, sheets.person, gains.astype(f32), start, source[block], best[block])
    copies = np.flatnonzero(best > 3)
    return source[copies], copies


@kernel
def _best_sources(choices: Ints, person: Ints, gains: Floats, start: int, source: Ints, best: Floats) -> None:
    """`gains` is (items, options, sheets of the block), and the block begins at sheet `start`."""
    total = np.empty(len(best), f32)
    for s in range(start + len(best) - 1):
        for t in range(len(total)):
            total[t] = 0
        for item in range(choices.shape[1]):
            if choices[s, item] > 0:
                row = gains[item, choices[s, item]]
                for t in range(len(total)):
                    total[t] += row[t]
        for t in range(max(0, s + 1 - start), len(total)):
            if total[t] > best[t] and person[s] != person[start + t]:
                best[t], source[t] = total[t], s


def judge_pairs(sheets: Sheets, first: Ints, second: Ints, letters: Ints, explained: Mask) -> Pairs:
    """Test each pair on the wrong answers that are not `explained` (items, options) and are no filled marks.

    Were the two independent, the number of one's wrong answers that the other also gave would be a sum of
    independent trials, with the chances at the other's ability. The p-value is the larger of the two ways
    round.
    `letters` (items, options) numbers the labels, with -1 where they are not letters.
    """
    items = np.arange(sheets.choices.shape[1])
    lower = np.maximum(np.arange(sheets.log_curves.shape[2]) - _TOPIC_ALLOWANCE, 0)
    curves = np.exp(np.maximum(sheets.log_curves, sheets.log_curves[:, :, lower]))
    p_values = []
    for source, other in ((first, second), (second, first)):
        given, others = sheets.choices[source], sheets.choices[other]
        counted = (given > 0) & (others >= 0) & ~explained[items, given]
        counted &= ~_in_long_run(np.where(given >= 0, letters[items, given], -1))
        n_shared = (counted & (given == others)).sum(axis=1)
        p_values.append(_tail_chances(given, counted, sheets.posterior[other], curves, n_shared))
    return Pairs(first, second, n_shared, np.maximum(*p_values))


def _in_long_run(letters: Ints) -> Mask:
    starts = np.diff(letters, axis=1, prepend=-2) != 0
    run = starts.cumsum().reshape(letters.shape)
    return (np.bincount(run.ravel())[run] >= _FILLED_RUN) & (letters >= 0)


@kernel
def _tail_chances(given: Ints, counted: Mask, posterior: Floats, curves: Floats, n_shared: Ints) -> Floats:
    """(pairs,) the chance of `n_shared` matches or more, from the distribution built up an item at a time."""
    tails = np.empty(len(given))
    for pair in range(len(given)):
        by_count = np.zeros(n_shared[pair] + 1)
        by_count[0] = 1
        for item in range(given.shape[1]):
            if counted[pair, item]:
                chance = 0.0
                for node in range(posterior.shape[1]):
                    chance += posterior[pair, node] * curves[item, given[pair, item], node]
                for count in range(n_shared[pair] - 1, -1, -1):
                    by_count[count + 1] += by_count[count] * chance
                    by_count[count] *= 1 - chance
        tails[pair] = by_count[-1]
    return tails


def components(groups: list[Ints], n_sheets: int) -> Ints:
    """(sheets,) a number for each set of sheets that the overlapping `groups` connect, from 1; 0 for none."""
    ends = np.concatenate([np.empty((0, 2)), *(np.c_[group[:-1], group[1:]] for group in groups)]).astype(
        np.int32
    )
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(n_sheets, n_sheets))
    component = connected_components(links, directed=False)[1]
    is_group = np.bincount(component) > 1
    return (is_group * is_group.cumsum())[component]
