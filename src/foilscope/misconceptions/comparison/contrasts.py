"""The tables of a comparison: levels, changes over time and differences between groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints
from foilscope.misconceptions.comparison.cells import EVERYONE, Cells
from foilscope.misconceptions.comparison.estimates import Adjustment, Estimate, fit_adjustment, mean
from foilscope.misconceptions.model import share_right
from foilscope.misconceptions.result import Misconceptions

BANDS = ("lowest third", "middle third", "highest third")
ENDS = ("", "_low", "_high")
THE_REST = "(the rest)"
_MOST_FOR_ALL_PAIRS = 5


@dataclass(frozen=True)
class _Share:
    """A mean share or a contrast of such, as observed and at equal total scores."""

    observed: Estimate
    adjusted: Estimate
    mean_terms: Floats

    def __sub__(self, other: "_Share") -> "_Share":
        return _Share(
            self.observed - other.observed, self.adjusted - other.adjusted, self.mean_terms - other.mean_terms
        )


@dataclass(frozen=True)
class Contrasts:
    """Each method yields frames with a row for each misconception.

    shares, adjusted  (rows, misconceptions) each person's share, as observed and at equal total scores
    """

    found: Misconceptions
    cells: Cells
    shares: Floats
    adjusted: Floats
    adjustment: Adjustment

    @classmethod
    def of(cls, found: Misconceptions, cells: Cells) -> "Contrasts":
        shares = found.shares.to_numpy(float)
        cell = cells.group * (len(cells.occasions) + 1) + cells.occasion
        adjustment = fit_adjustment(shares, found.shares_right, cell, cells.cluster)
        return cls(found, cells, shares, adjustment.applied(shares), adjustment)

    def levels(self) -> Iterator[pd.DataFrame]:
        """The mean share in each group on each occasion."""
        for group, members in self.cells.members().items():
            for at, occasion in enumerate(self.cells.occasions):
                rows = self.cells.at(members, at)
                labels = {"group": group, "occasion": occasion, "n": self._count(self.shares[rows])}
                yield self._frame(labels, self._both("share", self._share(group, rows)))

    def changes(self) -> Iterator[pd.DataFrame]:
        """From the first occasion to each later one: for all, for the matched, and for these by band."""
        cells = self.cells
        for later in range(1, len(cells.occasions)):
            before, after = cells.matched(later)
            band = self._bands(before)
            for group, members in cells.members().items():
                labels = {"group": group, "from": cells.occasions[0], "to": cells.occasions[later]}
                yield self._change(
                    {**labels, "students": "all"}, cells.at(members, 0), cells.at(members, later)
                )
                if not (own := np.isin(before, members)).any():
                    continue
                paired = ~np.isnan(self.shares[before[own]] + self.shares[after[own]])
                yield self._change({**labels, "students": "matched"}, before[own], after[own], paired)
                for at, name in enumerate(BANDS):
                    counted = paired & (band[own] == at)
                    frame = self._change({**labels, "students": name}, before[own], after[own], counted)
                    # People picked by their first score cannot be compared at equal scores.
                    yield frame.assign(adjusted=np.nan, adjusted_low=np.nan, adjusted_high=np.nan)

    def differences(self) -> Iterator[pd.DataFrame]:
        """Between groups: on each occasion, and in the change from the first to each later one."""
        occasions = self.cells.occasions
        for group, versus, rows, others in self._pairs():
            gaps = [
                self._share(group, self.cells.at(rows, at)) - self._share(versus, self.cells.at(others, at))
                for at in range(len(occasions))
            ]
            measured = [("share", occasion, gap) for occasion, gap in zip(occasions, gaps, strict=True)]
            for at in range(1, len(gaps)):
                gap = self._headline_change(group, rows, at) - self._headline_change(versus, others, at)
                measured.append(("change", f"{occasions[0]} to {occasions[at]}", gap))
            for measure, occasion, gap in measured:
                labels = {"group": group, "versus": versus, "measure": measure, "occasion": occasion}
                yield self._frame(labels, self._both("difference", gap))

    def _headline_change(self, group: str, members: Ints, later: int) -> _Share:
        pairs = self.cells.pairs(members, later)
        before, after = pairs or (self.cells.at(members, 0), self.cells.at(members, later))
        counted = ~np.isnan(self.shares[before] + self.shares[after]) if pairs else True
        return self._share(group, after, counted) - self._share(group, before, counted)

    def _pairs(self) -> Iterator[tuple[str, str, Ints, Ints]]:
        members = {group: rows for group, rows in self.cells.members().items() if group != EVERYONE}
        if len(members) <= _MOST_FOR_ALL_PAIRS:
            for first, second in combinations(members, 2):
                yield second, first, members[second], members[first]
        else:
            grouped = np.flatnonzero(self.cells.group >= 0)
            for at, (group, rows) in enumerate(members.items()):
                yield group, THE_REST, rows, grouped[self.cells.group[grouped] != at]

    def _bands(self, rows: Ints) -> Ints:
        """Thirds by the score on the other items. With a misconception's own items in the score, chance
        alone would give the lowest third the largest gain."""
        responses = self.found.responses.take(rows)
        band = np.zeros((len(rows), len(self.found.names)), dtype=int)
        for k in range(band.shape[1]):
            own = self.found.model.items_of(k)
            score = share_right(responses, own if len(responses.key) - len(own) >= 3 else ())
            band[:, k] = 3 * (pd.Series(score).rank().to_numpy() - 0.5) / max(len(score), 1)
        return band

    def _change(self, labels: dict, before: Ints, after: Ints, counted: Floats | bool = True) -> pd.DataFrame:
        first, second = (self._share(labels["group"], rows, counted) for rows in (before, after))
        # The gain is 1 - after / before, so the ratio's upper end is the gain's lower one.
        log_ratio = second.observed.log() - first.observed.log()
        gain = 1 - np.exp(log_ratio.interval()[[0, 2, 1]])
        gain[0, (second.observed.value == 0) & (first.observed.value > 0)] = 1
        sizes = {
            "n_before": self._count(np.where(counted, self.shares[before], np.nan)),
            "n_after": self._count(np.where(counted, self.shares[after], np.nan)),
        }
        means = {"before": first.observed.value, "after": second.observed.value}
        return self._frame(
            {**labels, **sizes, **means}, {**self._both("change", second - first), "gain": gain}
        )

    def _share(self, group: str, rows: Ints, counted: Floats | bool = True) -> _Share:
        observed, adjusted = (
            mean(np.where(counted, values[rows], np.nan), self.cells.units(group)[rows])
            for values in (self.shares, self.adjusted)
        )
        return _Share(observed, adjusted, self.adjustment.mean_terms(rows))

    def _both(self, name: str, share: _Share) -> dict[str, Floats]:
        adjusted = share.adjusted.interval(self.adjustment.variance(share.mean_terms))
        return {name: share.observed.interval(), "adjusted": adjusted}

    def _frame(self, labels: dict, intervals: dict[str, Floats]) -> pd.DataFrame:
        columns = {
            name + end: values
            for name, interval in intervals.items()
            for end, values in zip(ENDS, interval, strict=True)
        }
        return pd.DataFrame({"misconception": self.found.names, **labels, **columns})

    @staticmethod
    def _count(values: Floats) -> Ints:
        return (~np.isnan(values)).sum(axis=0)
