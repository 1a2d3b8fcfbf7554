"""Sheets that share more wrong answers than ability explains: pair by pair.

Likeness says nothing of its cause. A row that was entered twice looks the same as a copy.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.compiled import f32, kernel
from foilscope.parallel import block_threads
from foilscope.screening.sheets import Sheets

# A copy repeats each answer of its source with this chance. It serves only to choose the pairs to test.
_FIDELITY = 0.8
# A pair is tested only if copying explains it better by this log-likelihood ratio.
_LEAST_LOG_RATIO = 3
# No answer is taken to be rarer than this, so that a single one cannot decide.
_LEAST_CHANCE = 1e-3
_SHEETS_AT_ONCE = 512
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


def closest_pairs(sheets: Sheets) -> tuple[Ints, Ints]:
    """For each sheet, the earlier one of another person that best explains it as a copy, if any does.

    Each wrong answer of the source adds log(1 - fidelity + fidelity * [same answer] / its chance) to the
    log-likelihood ratio. All pairs are compared, so the terms are rounded to 16 bits, which add up fastest.
    Returns the sources and the copies, each (pairs,).
    """
    n_sheets, (_, most_options, _) = len(sheets.choices), sheets.log_curves.shape
    curves = np.exp(sheets.log_curves).astype(f32)
    is_wrong = sheets.choices > 0
    n_wrong = is_wrong.sum(axis=1)
    first_wrong = np.r_[0, np.cumsum(n_wrong)]
    wrong_options = (np.nonzero(is_wrong)[1] * most_options + sheets.choices[is_wrong]).astype(np.uint32)
    units = np.iinfo(np.int16).max / (1 - np.log(_LEAST_CHANCE)) / max(n_wrong.max(), _LEAST_LOG_RATIO)
    least = int(_LEAST_LOG_RATIO * units)
    # A person's sittings stand together, so their sources are the sheets before their first.
    n_sources = np.searchsorted(sheets.person, sheets.person).astype(np.int32)

    def sources_of(start: int) -> Ints:
        block = slice(start, start + _SHEETS_AT_ONCE)
        choices, posterior = sheets.choices[block].T[:, None], sheets.posterior[block].T.astype(f32)
        is_same = choices == np.arange(most_options)[:, None]
        ratios = f32(1 - _FIDELITY) + is_same * (f32(_FIDELITY) / (curves @ posterior + f32(_LEAST_CHANCE)))
        terms = np.rint(np.log(ratios) * (choices >= 0) * f32(units)).astype(np.int16)
        terms = terms.reshape(-1, terms.shape[2])
        return _best_sources(first_wrong, wrong_options, terms, n_sources[block], least)

    with block_threads() as spread:
        source = np.concatenate(list(spread(sources_of, range(0, n_sheets, _SHEETS_AT_ONCE))))
    copies = np.flatnonzero(source >= 0)
    return source[copies], copies


@kernel
def _best_sources(first_wrong: Ints, wrong_options: Ints, terms: Ints, n_sources: Ints, least: int) -> Ints:
    """(copies,) the sheet whose wrong options have the largest sum of `terms` (options, copies), or -1.

    Sheet s has the wrong options from first_wrong[s] up to first_wrong[s + 1]. A sum must exceed `least`.
    """
    n_copies = len(n_sources)
    total, best = np.empty(n_copies, np.int16), np.full(n_copies, least, np.int16)
    source = np.full(n_copies, -1, np.int32)
    for s in range(n_sources[-1]):
        for t in range(n_copies):
            total[t] = 0
        for place in range(first_wrong[s], first_wrong[s + 1]):
            option = wrong_options[place]
            for t in range(n_copies):
                total[t] += terms[option, t]
        sheet = np.int32(s)
        for t in range(n_copies):
            highest, chosen = best[t], source[t]
            is_better = (total[t] > highest) & (sheet < n_sources[t])
            best[t] = total[t] if is_better else highest
            source[t] = sheet if is_better else chosen
    return source


def judge_pairs(sheets: Sheets, first: Ints, second: Ints, letters: Ints, explained: Mask) -> Pairs:
    """Test each pair on the wrong answers that are not `explained` (items, options) and are no filled marks.

    Were the two independent, the number of one's wrong answers that the other also gave would be a sum of
    independent trials, with the chances at the other's ability. The p-value is the larger of the two ways
    round. `letters` (items, options) numbers the labels, with -1 where they are not letters.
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
    chains = [np.c_[group[:-1], group[1:]] for group in groups]
    ends = np.concatenate([np.empty((0, 2), dtype=int), *chains]).astype(np.int32)
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(n_sheets, n_sheets))
    component = connected_components(links, directed=False)[1]
    is_group = np.bincount(component) > 1
    return (is_group * is_group.cumsum())[component]
