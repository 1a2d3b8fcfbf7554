"""Groups and occasions side by side, on one common set of misconceptions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.misconceptions.cells import EVERYONE, Cells, read_cells
from foilscope.misconceptions.contrasts import Contrasts
from foilscope.misconceptions.estimates import FEWEST_PEOPLE
from foilscope.misconceptions.recurrence import recurrence
from foilscope.misconceptions.result import Misconceptions
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.summary import Summarised

_ENDS = ("", "_low", "_high")
_COLUMNS = {
    "levels": ["group", "occasion", "n", *(name + end for name in ("share", "adjusted") for end in _ENDS)],
    "changes": [
        *("group", "from", "to", "students", "n_before", "n_after", "before", "after"),
        *(name + end for name in ("change", "gain", "adjusted") for end in _ENDS),
    ],
    "differences": [
        *("group", "versus", "measure", "occasion"),
        *(name + end for name in ("difference", "adjusted") for end in _ENDS),
    ],
    "recurrence": ["group", "occasion", "n", "slope", "evidence", "verdict"],
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """All figures are of the share: of a misconception's items answered, those with one of its options.

    `adjusted` is the same figure at equal total scores, and `gain` is 1 - after / before. Intervals are 95%.
    The group "(all)" is everyone. No table has rows for persons.
    """

    groups: list[str]
    occasions: list[str]
    levels: pd.DataFrame
    changes: pd.DataFrame
    differences: pd.DataFrame
    recurrence: pd.DataFrame
    notes: tuple[Note, ...]

    def tables(self) -> dict[str, pd.DataFrame]:
        return {f"misconception_{name}": getattr(self, name) for name in _COLUMNS}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        across = [listing(labels) for labels in (self.groups, self.occasions) if len(labels) > 1]
        lines = [f"Misconceptions compared: {'; '.join(across)}", *(note.message for note in self.notes)]
        if len(self.occasions) > 1:
            shown = self.changes[self.changes["students"] == "all"]
            columns = ["group", "to", "before", "after", "change", "change_low", "change_high", "gain"]
        else:
            shown = self.differences
            columns = ["group", "versus", "difference", "difference_low", "difference_high", "adjusted"]
        return lines, shown.set_index("misconception")[columns]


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

    cluster  units whose people are alike, such as courses; intervals then rest on the number of those
    order    the occasions, earliest first; needed unless their labels make it plain
    """
    cells = read_cells(found.responses, group, occasion, cluster, order)
    parts: list[Iterable[pd.DataFrame]] = [[]] * len(_COLUMNS)
    if found.names:
        contrasts = Contrasts.of(found, cells)
        parts = [contrasts.levels(), contrasts.changes(), contrasts.differences()]
        parts.append(_recurrence(found, cells, progress))
    levels, changes, differences, recurs = (
        _stacked(list(frames), columns, found.names)
        for frames, columns in zip(parts, _COLUMNS.values(), strict=True)
    )
    notes = (*cells.notes, *_notes(cells, levels, changes, clustered=cluster is not None))
    occasions = cells.occasions if occasion is not None else []
    return Comparison(cells.groups, occasions, levels, changes, differences, recurs, notes)


def _recurrence(found: Misconceptions, cells: Cells, progress: Progress) -> Iterator[pd.DataFrame]:
    members = cells.members()
    if cells.groups:
        del members[EVERYONE]
    for done, (group, own) in enumerate(members.items()):
        progress("Comparing", done, len(members))
        for at, occasion in enumerate(cells.occasions):
            rows = cells.at(own, at)
            frame = pd.DataFrame(
                recurrence(found, rows, cells.person), columns=["slope", "evidence", "verdict"]
            )
            yield frame.assign(misconception=found.names, group=group, occasion=occasion, n=len(rows))
    progress("Comparing", len(members), len(members))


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
    if clustered and (
        lone := [g for g, rows in cells.members().items() if len(np.unique(cells.cluster[rows])) == 1]
    ):
        yield Note("one_cluster", f"With a single cluster there is no interval for {listing(lone)}.")
    if len(changes) and not (changes["students"] == "matched").any():
        yield Note("unmatched", "No id recurs between occasions, so they are compared as separate samples.")
