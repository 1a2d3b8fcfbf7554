"""Whether a misconception's options still go together within one group on one occasion."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foilscope.arrays import Ints, Mask
from foilscope.misconceptions.categories import Categories, categorise
from foilscope.misconceptions.comparison import EVERYONE, Cells
from foilscope.misconceptions.estimates import STRONG_EVIDENCE, estimate, is_supported
from foilscope.misconceptions.known import known_members
from foilscope.misconceptions.result import Misconceptions
from foilscope.misconceptions.sample import usable_rows, with_curves
from foilscope.misconceptions.sampler import LEAST_SLOPE, Chain
from foilscope.progress import Progress

# Fewer people say nothing about a set, and more do not change the verdict.
_FEWEST_ROWS, _MOST_ROWS = 30, 5_000
# A set is absent if the odds are twenty to one against its being as strong here as it is overall.
_ABSENT = 1 / 21


def recurrence(found: Misconceptions, cells: Cells, progress: Progress) -> Iterator[pd.DataFrame]:
    """A frame for each group and occasion, with a row per misconception."""
    members = cells.members()
    if cells.groups:
        del members[EVERYONE]
    places = {
        name: [(i, c) for own, i, c in found.model.members.tolist() if own == k]
        for k, name in enumerate(found.names)
    }
    searched_items = np.flatnonzero((found.model.categories >= 0).any(axis=1))
    categories = categorise(found.responses, set().union(*places.values()), searched_items)
    sets = known_members(places, categories)
    for done, (group, own) in enumerate(members.items()):
        progress("Comparing", done, len(members))
        for at, occasion in enumerate(cells.occasions):
            rows = cells.at(own, at)
            frame = pd.DataFrame(
                _verdicts(found, rows, categories, sets), columns=["slope", "evidence", "verdict"]
            )
            yield frame.assign(misconception=found.names, group=group, occasion=occasion, n=len(rows))
    progress("Comparing", len(members), len(members))


def _verdicts(
    found: Misconceptions, rows: Ints, categories: Categories, sets: list[Mask]
) -> list[tuple[float, float, str]]:
    """Slope, log Bayes factor and verdict for each misconception, from a fit to these rows alone."""
    sheets = found.sheet_groups.to_numpy()[rows]
    rows = rows[(sheets == 0) | np.isin(np.arange(len(rows)), np.unique(sheets, return_index=True)[1])]
    choices, persons = categories.recode(found.responses.codes[rows]), found.responses.persons[rows]
    rows, _ = usable_rows(choices, persons, _MOST_ROWS)
    if len(rows) < _FEWEST_ROWS:
        return [(np.nan, np.nan, "cannot tell")] * len(sets)
    chain = Chain(with_curves(categories, rows, choices, persons).sample(), seed=0)
    for _ in range(2):
        chain.sweep(tied=True)
    fit = estimate(chain, sets, list(found._shapes))
    verdicts = []
    for slopes, evidence, pooled in zip(
        fit.mean_slopes.T, fit.log_bayes_factors, found.summary["slope"], strict=True
    ):
        if evidence >= STRONG_EVIDENCE:
            verdict = "recurs" if is_supported(evidence, slopes.mean()) else "faint"
        else:
            # No sample can rule out a slope near zero, so absence is tested against the pooled strength.
            as_strong = slopes >= max(pooled, LEAST_SLOPE)
            verdict = "absent" if as_strong.mean() < _ABSENT else "cannot tell"
        verdicts.append((slopes.mean(), evidence, verdict))
    return verdicts
