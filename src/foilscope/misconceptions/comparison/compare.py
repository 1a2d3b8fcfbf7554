"""Groups and occasions side by side, on one common set of misconceptions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.misconceptions.comparison.cells import EVERYONE, Cells, read_cells
from foilscope.misconceptions.comparison.contrasts import ENDS, Contrasts
from foilscope.misconceptions.comparison.estimates import FEWEST_PEOPLE
from foilscope.misconceptions.recurrence import recurrence
from foilscope.misconceptions.result import Misconceptions
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.summary import Summarised

_MOST_SHOWN = 30
_COLUMNS = {
    "levels": ["group", "occasion", "n", *(name + end for name in ("share", "adjusted") for end in ENDS)],
    "changes": [
        *("group", "from", "to", "students", "n_before", "n_after", "before", "after"),
        *(name + end for name in ("change", "gain", "adjusted") for end in ENDS),
    ],
    "differences": [
        *("group", "versus", "measure", "occasion"),
        *(name + end for name in ("difference", "adjusted") for end in ENDS),
    ],
    "recurrence": ["group", "occasion", "n", "slope", "evidence", "verdict"],
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """All figures are of the share: of a misconception's items answered, those with one of its options.

    `adjusted` is the same figure at equal total scores, and `gain` is 1 - after / before. Intervals are 95%.
    The group "(all)" is everyone. No table has rows for persons.

    headline  the rows of `changes` to quote: the matched students where ids pair up, and otherwise all
    basis     says in words whom those rest on, a sentence for each later occasion
    cluster   the column whose units the intervals rest on, if not the people
    """

    groups: list[str]
    occasions: list[str]
    levels: pd.DataFrame
    changes: pd.DataFrame
    differences: pd.DataFrame
    recurrence: pd.DataFrame
    notes: tuple[Note, ...]
    headline: pd.DataFrame
    basis: list[str]
    cluster: str | None

    def tables(self) -> dict[str, pd.DataFrame]:
        return {f"misconception_{name}": getattr(self, name) for name in _COLUMNS}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        across = [listing(labels) for labels in (self.groups, self.occasions) if len(labels) > 1]
        lines = [f"Misconceptions compared: {'; '.join(across)}", *self.basis]
        lines += [note.message for note in self.notes]
        if len(self.occasions) > 1:
            rows = self.headline
            if len(rows) > _MOST_SHOWN:
                rows = rows[rows["group"] == EVERYONE]
            columns, measure = ["group", "to", "before", "after", "gain"], "change"
            if rows["students"].nunique() > 1:
                columns.insert(2, "students")
        else:
            rows, columns, measure = self.differences, ["group", "versus"], "difference"
        shown = {measure: _with_interval(rows, measure), "at equal scores": _with_interval(rows, "adjusted")}
        return lines, rows[["misconception", *columns]].assign(**shown).set_index("misconception")


def _with_interval(rows: pd.DataFrame, name: str) -> list[str]:
    return [
        f"{value:+.3f}" + (f" ({low:+.3f} to {high:+.3f})" if np.isfinite(low) else "")
        if np.isfinite(value)
        else ""
        for value, low, high in rows[[name + end for end in ENDS]].to_numpy(float)
    ]


def compare_misconceptions(
    found: Misconceptions,
    *,
    group: str | None = None,
    occasion: str | None = None,
    cluster: str | None = None,
    order: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compare the people in whom `found` was found. The arguments name columns of `Responses.people`.

    cluster  units whose people are alike, such as courses; intervals then rest on the number of those.
             If it is also the group, each group's own intervals rest on its people. With occasions,
             a column of five or more courses, classes or the like is taken unless this is "".
    order    the occasions, earliest first; needed unless their labels make it plain
    """
    cells = read_cells(found.responses, group, occasion, cluster, order)
    parts: list[Iterable[pd.DataFrame]] = [[]] * len(_COLUMNS)
    if found.names:
        contrasts = Contrasts.of(found, cells)
        parts = [contrasts.levels(), contrasts.changes(), contrasts.differences()]
        parts.append(recurrence(found, cells, progress))
    levels, changes, differences, recurs = (
        _stacked(list(frames), columns, found.names)
        for frames, columns in zip(parts, _COLUMNS.values(), strict=True)
    )
    notes = (*cells.notes, *_notes(cells, levels, changes, clustered=cells.clustered_by is not None))
    occasions = cells.occasions if occasion is not None else []
    basis = [_basis(cells, later) for later in range(1, len(cells.occasions)) if found.names]
    tables = levels, changes, differences, recurs
    return Comparison(
        cells.groups, occasions, *tables, notes, _headline(cells, changes), basis, cells.clustered_by
    )


def _headline(cells: Cells, changes: pd.DataFrame) -> pd.DataFrame:
    quoted = {
        (group, cells.occasions[later], "matched" if cells.pairs(members, later) else "all")
        for group, members in cells.members().items()
        for later in range(1, len(cells.occasions))
    }
    rows = pd.MultiIndex.from_frame(changes[["group", "to", "students"]]).isin(quoted)
    return changes[rows].reset_index(drop=True)


def _basis(cells: Cells, later: int) -> str:
    opening = f"Changes from {cells.occasions[0]} to {cells.occasions[later]} are among"
    n_matched, members = len(cells.matched(later)[0]), cells.members()
    n_people = len(np.unique(cells.person[np.isin(cells.occasion, (0, later))]))
    paired = {group: bool(cells.pairs(rows, later)) for group, rows in members.items()}
    if paired[EVERYONE]:
        whom = f"the {n_matched:,} people with both sittings" + f", of {n_people:,}" * (n_matched < n_people)
    else:
        few = f"only {n_matched:,}" if n_matched else "none"
        whom = f"all {n_people:,} people, since {few} had both sittings"
    if apart := [group for group in cells.groups if paired[group] != paired[EVERYONE]]:
        whom += f"; in {listing(apart)}, among {'all' if paired[EVERYONE] else 'those with both'}"
    return f"{opening} {whom}."


def _stacked(frames: list[pd.DataFrame], columns: list[str], names: list[str]) -> pd.DataFrame:
    """Frames with a row per misconception, as one table in which each misconception's rows are together."""
    if not frames:
        return pd.DataFrame(columns=["misconception", *columns])
    by_name = np.arange(len(frames) * len(names)).reshape(len(frames), -1).T.ravel()
    return pd.concat(frames).iloc[by_name].reset_index(drop=True)[["misconception", *columns]]


def _notes(cells: Cells, levels: pd.DataFrame, changes: pd.DataFrame, *, clustered: bool) -> Iterator[Note]:
    if levels.empty:
        yield Note("nothing_to_compare", "There is no misconception to compare.")
        return
    if len(small := levels["group"][levels["n"] < FEWEST_PEOPLE].unique()):
        yield Note(
            "small_group", f"Means of fewer than {FEWEST_PEOPLE} people are left out: {listing(small)}."
        )
    lone = [group for group, rows in cells.members().items() if np.ptp(cells.units(group)[rows]) == 0]
    if clustered and lone:
        yield Note("one_cluster", f"With a single cluster there is no interval for {listing(lone)}.")
    if len(changes) and not (changes["students"] == "matched").any():
        yield Note("unmatched", "No id recurs between occasions, so they are compared as separate samples.")
