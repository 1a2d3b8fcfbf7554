"""Groups and occasions side by side, on one common set of misconceptions.

`contrasts` computes the figures. This module gathers them into tables, picks the changes to quote, and says
in words whom those rest on.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.groups import EVERYONE, Cells, read_cells
from foilscope.jackknife import FEWEST_PEOPLE, with_ends
from foilscope.misconceptions.comparison.contrasts import Contrasts
from foilscope.misconceptions.comparison.recurrence import recurrence
from foilscope.misconceptions.result import Misconceptions
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.summary import Summarised

# The most changes that are printed. Past it only those for everyone are, so that no misconception is cut off.
_MOST_PRINTED = 30
# The columns of each table, after the misconception's name.
_COLUMNS = {
    "levels": ["group", "occasion", "n", *with_ends("share", "adjusted")],
    "changes": [
        *("group", "from", "to", "students", "n_before", "n_after", "before", "after"),
        *with_ends("change", "gain", "adjusted"),
    ],
    "differences": ["group", "versus", "measure", "occasion", *with_ends("difference", "adjusted")],
    "recurrence": ["group", "occasion", "n", "slope", "evidence", "verdict"],
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """How common each misconception is in each group and on each occasion.

    All figures are of the share: of a misconception's items that a person answered, those answered with one
    of its options. `adjusted` is the same figure at equal total scores, and `gain` is 1 - after / before.
    Intervals are 95%. The group "(all)" is everyone. No table has rows for persons.

    groups       the groups' labels; empty without a group column
    occasions    the occasions' labels in order of time; empty without an occasion column
    levels       the mean share, with a row per misconception, group and occasion
    changes      its change from the first occasion to each later one, for several sets of `students`
    differences  the gaps between groups, in the share and in its change
    recurrence   whether each misconception's options still go together in each group on each occasion
    notes        what the user should know about the comparison
    headline     the rows of `changes` to quote: the matched students where ids pair up, and otherwise all
    basis        says in words whom those rest on, in a sentence for each later occasion
    cluster      the column whose units the intervals rest on, or None if they rest on the people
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
        """Return what goes into the tables folder, by file stem."""
        return {f"misconception_{name}": getattr(self, name) for name in _COLUMNS}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        """Show the headline changes or, without occasions, the differences between groups."""
        compared = [listing(labels) for labels in (self.groups, self.occasions) if labels]
        lines = [f"Misconceptions compared: {'; '.join(compared)}", *self.basis]
        lines += [note.message for note in self.notes]
        if not self.occasions:
            return lines, _for_printing(self.differences, ["group", "versus"], "difference")

        rows = self.headline
        if len(rows) > _MOST_PRINTED:
            rows = rows[rows["group"] == EVERYONE]
        columns = ["group", "to", "students", "before", "after", "gain"]
        if rows["students"].nunique() <= 1:
            columns.remove("students")
        return lines, _for_printing(rows, columns, "change")


def compare_misconceptions(
    found: Misconceptions,
    *,
    group: str | None = None,
    occasion: str | None = None,
    cluster: str | None = None,
    order: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compare groups and occasions among the people in whom the misconceptions were found.

    found     a result of `find_misconceptions`
    group     the person column that gives each row's group
    occasion  the person column that gives each row's occasion. This or `group` is needed
    cluster   a person column of units whose people are alike, such as courses; intervals then rest on the
              number of those. If it is also the group, each group's own intervals rest on its people. With
              occasions, a column of five or more courses, classes or the like is taken unless this is ""
    order     the occasions, earliest first; needed unless their labels make it plain
    progress  is told of each group as it is done
    """
    cells = read_cells(found.responses, group, occasion, cluster, order)
    frames: dict[str, Iterable[pd.DataFrame]] = dict.fromkeys(_COLUMNS, ())
    basis = []
    if found.names:
        contrasts = Contrasts(found, cells)
        frames = {
            "levels": contrasts.levels(),
            "changes": contrasts.changes(),
            "differences": contrasts.differences(),
            "recurrence": recurrence(found, cells, progress),
        }
        basis = [_basis(cells, later) for later in cells.later_occasions]
    tables = {name: _stacked(list(frames[name]), columns) for name, columns in _COLUMNS.items()}

    return Comparison(
        groups=cells.groups,
        occasions=[] if occasion is None else cells.occasions,
        levels=tables["levels"],
        changes=tables["changes"],
        differences=tables["differences"],
        recurrence=tables["recurrence"],
        notes=(*cells.notes, *_notes(cells, tables["levels"], tables["changes"])),
        headline=_headline(cells, tables["changes"]),
        basis=basis,
        cluster=cells.clustered_by,
    )


def _stacked(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    """Join frames that have a row per misconception, so that each misconception's rows stand together."""
    columns = ["misconception", *columns]
    if not frames:
        return pd.DataFrame(columns=columns)
    # Every frame numbers its rows from 0, so the index is the misconception's position.
    table = pd.concat(frames).sort_index(kind="stable", ignore_index=True)
    return table[columns]


def _headline(cells: Cells, changes: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `changes` to quote: one for each misconception, group and later occasion."""
    quoted = set()
    for group, members in cells.members().items():
        for later in cells.later_occasions:
            students = cells.headline_sittings(members, later).students
            quoted.add((group, cells.occasions[later], students))
    labels = pd.MultiIndex.from_frame(changes[["group", "to", "students"]])
    return changes[labels.isin(quoted)].reset_index(drop=True)


def _basis(cells: Cells, later: int) -> str:
    """Say whom the headline changes up to a `later` occasion rest on."""
    members = cells.members()
    is_matched = {group: cells.headline_sittings(rows, later).are_matched for group, rows in members.items()}
    n_matched = len(cells.matched_sittings(members[EVERYONE], later).before)
    sat_either = np.isin(cells.occasion, (0, later))
    n_people = len(np.unique(cells.person[sat_either]))

    if is_matched[EVERYONE]:
        whom = f"the {n_matched:,} people with both sittings"
        if n_matched < n_people:
            whom += f", of {n_people:,}"
    else:
        few = f"only {n_matched:,}" if n_matched else "none"
        whom = f"all {n_people:,} people, since {few} had both sittings"

    exceptions = [group for group in cells.groups if is_matched[group] != is_matched[EVERYONE]]
    if exceptions:
        instead = "all" if is_matched[EVERYONE] else "those with both"
        whom += f"; in {listing(exceptions)}, among {instead}"
    return f"Changes from {cells.occasions[0]} to {cells.occasions[later]} are among {whom}."


def _notes(cells: Cells, levels: pd.DataFrame, changes: pd.DataFrame) -> Iterator[Note]:
    """Say why any figures or intervals are missing from the tables."""
    if levels.empty:
        yield Note("nothing_to_compare", "There is no misconception to compare.")
        return

    small_groups = levels["group"][levels["n"] < FEWEST_PEOPLE].unique()
    if len(small_groups):
        message = f"Means of fewer than {FEWEST_PEOPLE} people are left out: {listing(small_groups)}."
        yield Note("small_group", message)

    in_one_cluster = []
    for group, rows in cells.members().items():
        clusters = cells.clusters_for(group)[rows]
        if clusters.min() == clusters.max():
            in_one_cluster.append(group)
    if cells.clustered_by and in_one_cluster:
        yield Note(
            "one_cluster", f"With a single cluster there is no interval for {listing(in_one_cluster)}."
        )

    if len(changes) and not (changes["students"] == "matched").any():
        yield Note("unmatched", "No id recurs between occasions, so they are compared as separate samples.")


def _for_printing(rows: pd.DataFrame, columns: list[str], measure: str) -> pd.DataFrame:
    """Return these `columns`, and then the `measure` as observed and at equal scores, with intervals."""
    table = rows.set_index("misconception")[columns]
    for heading, name in ((measure, measure), ("at equal scores", "adjusted")):
        intervals = rows[with_ends(name)].to_numpy(float)
        table[heading] = [_interval_text(*interval) for interval in intervals]
    return table


def _interval_text(value: float, low: float, high: float) -> str:
    """Write a figure as in "-0.120 (-0.150 to -0.090)", without whatever is missing."""
    if not np.isfinite(value):
        return ""
    if not np.isfinite(low):
        return f"{value:+.3f}"
    return f"{value:+.3f} ({low:+.3f} to {high:+.3f})"
