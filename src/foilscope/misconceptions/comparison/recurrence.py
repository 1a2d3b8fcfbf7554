"""Whether a misconception's options still go together within one group on one occasion.

Pooling people who were taught differently can make options go together that do not within any group. Each
cell of the comparison therefore gets a fit of its own, with the listed sets held fixed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Indices, Mask
from foilscope.groups import EVERYONE, Cells
from foilscope.misconceptions.categories import Categories, categorise
from foilscope.misconceptions.refit import STRONG_EVIDENCE, estimate, is_supported
from foilscope.misconceptions.result import Misconceptions
from foilscope.misconceptions.sample import usable_rows, with_curves
from foilscope.misconceptions.sampler import LEAST_SLOPE, Chain
from foilscope.progress import Progress

# Fewer people than this say nothing about a set, and more than the next do not change the verdict.
_FEWEST_ROWS = 30
_MOST_ROWS = 5_000
# A set is absent if the odds are twenty to one against its being as strong here as it is overall.
_ABSENT = 1 / 21
# The curves get so many sweeps on their own before the sets are put in.
_FIRST_SWEEPS = 2


class _Verdict(NamedTuple):
    """What one cell says of one set: its mean slope, its log Bayes factor, and those in a word."""

    slope: float = np.nan
    evidence: float = np.nan
    verdict: str = "cannot tell"


def recurrence(found: Misconceptions, cells: Cells, progress: Progress) -> Iterator[pd.DataFrame]:
    """Yield a frame for each group and occasion, with a row per misconception.

    found     the misconceptions, as found in all the rows
    cells     each row's group and occasion
    progress  is told as each group ends
    """
    rows_by_group = cells.members()
    if cells.groups:
        del rows_by_group[EVERYONE]
    categories, sets = _categories_and_sets(found)
    for n_done, (group, group_rows) in enumerate(rows_by_group.items()):
        progress("Comparing", n_done, len(rows_by_group))
        for position, occasion in enumerate(cells.occasions):
            rows = cells.at(group_rows, position)
            frame = pd.DataFrame(_verdicts(found, rows, categories, sets))
            yield frame.assign(misconception=found.names, group=group, occasion=occasion, n=len(rows))
    progress("Comparing", len(rows_by_group), len(rows_by_group))


def _categories_and_sets(found: Misconceptions) -> tuple[Categories, list[Mask]]:
    """Return the categories of the searched items, and a mask over them for each misconception."""
    model = found.model
    options = [list(zip(*model.options_of(k), strict=True)) for k in range(len(found.names))]
    searched_items = np.flatnonzero((model.categories >= 0).any(axis=1))
    categories = categorise(found.responses, set().union(*options), searched_items)
    return categories, [categories.mask_of(of_set) for of_set in options]


def _verdicts(
    found: Misconceptions, rows: Indices, categories: Categories, sets: list[Mask]
) -> list[_Verdict]:
    """Judge each of the `sets` by a fit to these `rows` alone, where similar sheets count once."""
    sheet_groups = found.sheet_groups.to_numpy()[rows]
    is_kept = sheet_groups == 0
    is_kept[np.unique(sheet_groups, return_index=True)[1]] = True
    choices = categories.recode(found.responses.codes[rows[is_kept]])
    persons = found.responses.persons[rows[is_kept]]
    usable, _ = usable_rows(choices, persons, _MOST_ROWS)
    if len(usable) < _FEWEST_ROWS:
        return [_Verdict()] * len(sets)

    chain = Chain(with_curves(categories, usable, choices, persons).sample(), seed=0)
    for _ in range(_FIRST_SWEEPS):
        chain.sweep(tied=True)
    estimates = estimate(chain, sets, list(found.holding_shapes))
    by_set = zip(estimates.mean_slopes.T, estimates.log_bayes_factors, found.summary["slope"], strict=True)
    return [_verdict(slopes, evidence, overall) for slopes, evidence, overall in by_set]


def _verdict(slopes: Floats, evidence: float, overall_slope: float) -> _Verdict:
    """Judge one set by the draws of its mean slope, `slopes` (draws,), and its log Bayes factor."""
    slope = slopes.mean()
    if evidence >= STRONG_EVIDENCE:
        return _Verdict(slope, evidence, "recurs" if is_supported(evidence, slope) else "faint")
    # No sample can rule out a slope near zero, so absence is tested against the strength in all the rows.
    chance_as_strong = np.mean(slopes >= max(overall_slope, LEAST_SLOPE))
    return _Verdict(slope, evidence, "absent" if chance_as_strong < _ABSENT else "cannot tell")
