"""Who belongs to which group, occasion and cluster, as the person columns say.

A row of the responses is one sitting, and a person's sittings share an id. A cell is one group on one
occasion. A cluster is a set of rows that are alike, such as one course's, and intervals rest on the number of
clusters. Both the gains in the total score and the comparison of misconceptions start from here.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Indices
from foilscope.errors import InputError
from foilscope.jackknife import FEWEST_PEOPLE
from foilscope.notes import Note, listing
from foilscope.responses import Responses

# The label of the group that holds all rows, and of the only occasion where no column gives any.
EVERYONE = "(all)"
# The most groups and occasions. Each cell adds rows to every table, and costs a fit.
MAX_GROUPS = 100
MAX_OCCASIONS = 12
# The share of the smaller sitting that must pair up for a change to rest on the matched people. Below it the
# sittings are different samples, and the few who pair up cannot speak for them.
_LEAST_SHARE_MATCHED = 0.5

# The words by which a column's name says that its people were taught together, in order of preference. Such
# people change together, so the column is taken as the cluster unasked.
_TAUGHT_TOGETHER = ("course", "class", "classroom", "section", "teacher", "instructor", "school", "college")
# The other words that such a name may have. "Course ID" names courses, but "course grade" does not.
_IDENTIFYING_WORDS = {"id", "name", "number", "code", "no"}
# The fewest values in such a column. Intervals that rest on fewer clusters are too wide to impose unasked.
_FEWEST_CLUSTERS = 5
# The fewest rows to a value, on average. A column with fewer, such as a "school ID", names the students.
_FEWEST_ROWS_PER_CLUSTER = 4
# The fewest of those clusters in every group, for the groups' own intervals to rest on them too.
_FEWEST_CLUSTERS_PER_GROUP = 3

# Patterns for the labels of occasions, each list in order of time.
_STAGES = (
    "pre|before|baseline|start|initial|entry|first",
    "mid|middle|midterm|during|second",
    "post|after|end|final|exit|third|last",
    "delayed|delayedpost|followup|retention",
)
_TERMS = ("spring", "summer", "fall|autumn")


class Sittings(NamedTuple):
    """The rows on which a change between two occasions rests.

    before, after  the rows at the first occasion, and those at the later one
    are_matched    whether they are the same people's rows, in the same order
    """

    before: Indices
    after: Indices
    are_matched: bool

    @property
    def students(self) -> str:
        """The word for these people in the tables' column `students`."""
        return "matched" if self.are_matched else "all"


@dataclass(frozen=True)
class Cells:
    """The group, occasion, cluster and person of each row of the responses, as numbers.

    groups, occasions  their labels. Occasions are in order of time
    group, occasion    (rows,) positions among those labels, or -1 where the row has none
    cluster            (rows,) the clusters on which the intervals for everyone rest
    cluster_in_group   (rows,) the clusters on which a single group's intervals rest
    person             (rows,) the same number for all rows with one id
    notes              what the user should know about the columns
    clustered_by       the column that gives the clusters, or None if each person is one
    """

    groups: list[str]
    occasions: list[str]
    group: Indices
    occasion: Indices
    cluster: Indices
    cluster_in_group: Indices
    person: Indices
    notes: tuple[Note, ...]
    clustered_by: str | None

    @property
    def later_occasions(self) -> range:
        """The positions of the occasions after the first, each of which is compared with the first."""
        return range(1, len(self.occasions))

    def members(self) -> dict[str, Indices]:
        """Return the rows of everyone and then of each group, by label."""
        members: dict[str, Indices] = {EVERYONE: np.arange(len(self.group))}
        for position, label in enumerate(self.groups):
            members[label] = np.flatnonzero(self.group == position)
        return members

    def clusters_for(self, group: str) -> Indices:
        """Return every row's cluster, for the intervals of the `group` with this label."""
        return self.cluster if group == EVERYONE else self.cluster_in_group

    def at(self, rows: Indices, occasion: int) -> Indices:
        """Return those of the `rows` that are at the `occasion` with this position."""
        return rows[self.occasion[rows] == occasion]

    def all_sittings(self, rows: Indices, later: int) -> Sittings:
        """Return all of the `rows` at the first occasion and at a `later` one."""
        return Sittings(self.at(rows, 0), self.at(rows, later), are_matched=False)

    def matched_sittings(self, rows: Indices, later: int) -> Sittings:
        """Return the sittings of the people with exactly one at the first occasion and one at a `later`.

        A person counts if their first sitting is among the `rows`.
        """
        before, after = self._only_rows[[0, later]]
        has_both = (before >= 0) & (after >= 0)
        before, after = before[has_both], after[has_both]
        is_member = np.isin(before, rows)
        return Sittings(before[is_member], after[is_member], are_matched=True)

    def headline_sittings(self, rows: Indices, later: int) -> Sittings:
        """Return the sittings by which the change of these `rows` up to a `later` occasion is best told.

        They are the matched ones if there are enough. Among all, whoever stays away moves the mean though
        nobody changes.
        """
        everyone = self.all_sittings(rows, later)
        matched = self.matched_sittings(rows, later)
        smaller_sitting = min(len(everyone.before), len(everyone.after))
        enough = max(FEWEST_PEOPLE, _LEAST_SHARE_MATCHED * smaller_sitting)
        return matched if len(matched.before) >= enough else everyone

    @cached_property
    def _only_rows(self) -> Indices:
        """Each person's row at each occasion, as (occasions, persons); -1 for none or for several."""
        only_rows = np.full((len(self.occasions), self.person.max() + 1), -1)
        for occasion in range(len(self.occasions)):
            rows = np.flatnonzero(self.occasion == occasion)
            persons = self.person[rows]
            sat_once = np.bincount(persons)[persons] == 1
            only_rows[occasion, persons[sat_once]] = rows[sat_once]
        return only_rows


def read_cells(
    responses: Responses,
    group: str | None,
    occasion: str | None,
    cluster: str | None,
    order: Sequence[str] | None,
) -> Cells:
    """Number the rows of the responses by their person columns.

    responses        the answers, with their `people`
    group, occasion  the names of those columns. One of the two may be None
    cluster          the name of that column, or "" for none. With None and occasions, a column that names
                     courses or the like is taken if there is one
    order            the occasions, earliest first, or None if their labels make it plain
    """
    if group is None and occasion is None:
        raise InputError("A comparison needs a group column, an occasion column, or both.")
    if group == occasion:
        raise InputError(f"Column {group} cannot be both the group and the occasion.")
    if order is not None and occasion is None:
        raise InputError("An order of occasions needs an occasion column.")

    person_of = pd.factorize(responses.persons)[0]
    group_of, groups = _read_groups(responses, group)
    occasion_of, occasions = _read_occasions(responses, occasion, order)
    notes = [*_empty_cell_notes(group, group_of), *_empty_cell_notes(occasion, occasion_of)]
    if occasion is not None:
        notes += _repeated_id_notes(person_of, occasion_of)

    is_unasked = cluster is None
    if is_unasked and occasion is not None:
        cluster = _column_of_courses(responses.people.drop(columns=occasion))
    cluster_of = cluster_in_group = person_of
    if cluster:
        cluster_of = _read_clusters(responses, cluster, person_of)
        if is_unasked:
            notes.append(Note("clustered", f"Intervals allow for people being alike within each {cluster}."))
        # A group that is one cluster, or nearly, cannot show how clusters vary. Its intervals then rest on
        # its people, and describe that group and no others like it.
        if cluster == group:
            message = (
                f"Intervals for everyone are clustered by {group}; those for one {group} describe it alone."
            )
            notes.append(Note("groups_are_clusters", message))
        elif is_unasked and _has_group_in_few_clusters(group_of, cluster_of):
            message = (
                "Some groups lie in only one or two of those, so each group's intervals describe it alone."
            )
            notes.append(Note("groups_are_clusters", message))
        else:
            cluster_in_group = cluster_of

    return Cells(
        groups=groups,
        occasions=occasions,
        group=group_of,
        occasion=occasion_of,
        cluster=cluster_of,
        cluster_in_group=cluster_in_group,
        person=person_of,
        notes=tuple(notes),
        clustered_by=cluster or None,
    )


def _read_groups(responses: Responses, name: str | None) -> tuple[Indices, list[str]]:
    """Return each row's group and the groups' labels. Without a column there are no groups."""
    if name is None:
        return np.full(responses.n_persons, -1), []
    return _read_column(responses, name, MAX_GROUPS)


def _read_occasions(
    responses: Responses, name: str | None, order: Sequence[str] | None
) -> tuple[Indices, list[str]]:
    """Return each row's occasion and the labels in order of time. Without a column there is one occasion."""
    if name is None:
        return np.zeros(responses.n_persons, dtype=int), [EVERYONE]
    label_of, labels = _read_column(responses, name, MAX_OCCASIONS)
    occasions = order_occasions(labels, order)
    in_time = np.array([occasions.index(label) for label in labels])
    return np.where(label_of >= 0, in_time[label_of], -1), occasions


def _read_clusters(responses: Responses, name: str, person_of: Indices) -> Indices:
    """Return each row's cluster. Someone with none is a cluster alone.

    All of a person's rows go to one of their clusters, since the pairing of their sittings reaches the
    intervals only through the cluster that they share.
    """
    as_written, labels = _read_column(responses, name, most=responses.n_persons)
    by_person = np.full(person_of.max() + 1, -1)
    np.maximum.at(by_person, person_of, as_written)
    cluster_of = by_person[person_of]
    return np.where(cluster_of >= 0, cluster_of, len(labels) + person_of)


def _read_column(responses: Responses, name: str, most: int) -> tuple[Indices, list[str]]:
    """Return each row's position among a person column's labels, or -1 if it is empty; and those labels."""
    column = responses.person_column(name).astype(object)
    positions, labels = pd.factorize(column.where(column != ""), sort=True)
    if not 2 <= len(labels) <= most:
        raise InputError(f"Column {name} has {len(labels):,} different values; it needs from 2 to {most:,}.")
    return positions, [str(label) for label in labels]


def _column_of_courses(people: pd.DataFrame) -> str | None:
    """Return the name of the column, if any, that gives the courses in which people were taught."""
    for word in _TAUGHT_TOGETHER:
        for name, column in people.items():
            if _words(str(name)) - _IDENTIFYING_WORDS != {word}:
                continue
            n_clusters = column[column != ""].nunique()
            if _FEWEST_CLUSTERS <= n_clusters <= len(column) / _FEWEST_ROWS_PER_CLUSTER:
                return str(name)
    return None


def _words(name: str) -> set[str]:
    """Return the words of a name such as "Course ID", "course_id" or "courseId", in lower case."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall("[a-z]+", spaced.lower()))


def _has_group_in_few_clusters(group_of: Indices, cluster_of: Indices) -> bool:
    """Return whether some group lies in too few clusters. The rows without a group are no such group."""
    has_group = group_of >= 0
    n_clusters = pd.Series(cluster_of[has_group]).groupby(group_of[has_group]).nunique()
    return bool((n_clusters < _FEWEST_CLUSTERS_PER_GROUP).any())


def _empty_cell_notes(name: str | None, positions: Indices) -> Iterator[Note]:
    """Say how many rows have nothing in the column `name`, if there is such a column."""
    n_empty = np.count_nonzero(positions < 0)
    if name is not None and n_empty:
        message = f"{n_empty:,} rows have nothing in column {name}, and are in none of its categories."
        yield Note("empty_cells", message)


def _repeated_id_notes(person_of: Indices, occasion_of: Indices) -> Iterator[Note]:
    """Say how many rows repeat an id within an occasion, and so cannot be matched."""
    sittings = pd.DataFrame({"person": person_of, "occasion": occasion_of})
    if n_repeated := sittings.duplicated().sum():
        message = f"{n_repeated:,} rows repeat an id within an occasion; those ids are not matched."
        yield Note("repeated_id", message)


class _Time(NamedTuple):
    """When an occasion was, as its label says.

    series  what all the labels must have in common, such as the "wave " of "wave 3"
    rank    what sorts the labels of one series
    """

    series: str
    rank: int | str | tuple[int, int]


def order_occasions(labels: Sequence[str], order: Sequence[str] | None = None) -> list[str]:
    """Return the occasions in order of time. It is never guessed, since a wrong order turns gains to losses.

    labels  the occasions' labels, in any order
    order   the user's own order, as a list or as one text with commas; None if the labels make it plain
    """
    if order is not None:
        if isinstance(order, str):
            order = [label.strip() for label in order.split(",")]
        ordered = [str(label) for label in order]
        if sorted(ordered) != sorted(labels):
            raise InputError(f"The order must name each occasion once. They are {listing(labels)}.")
        return ordered

    for read_time in (_as_stage, _as_term, _as_iso_date, _as_number):
        label_at = {}
        for label in labels:
            if time := read_time(label.strip().casefold()):
                label_at[time] = label
        each_has_its_own_time = len(label_at) == len(labels)
        if each_has_its_own_time and len({time.series for time in label_at}) == 1:
            return [label_at[time] for time in sorted(label_at)]
    raise InputError(
        f"The order in time of the occasions {listing(labels)} is not plain. "
        "Give it, earliest first, with --order (order= in Python)."
    )


def _as_stage(label: str) -> _Time | None:
    """Read a label such as "pre", "post-test" or "follow up"."""
    letters = re.sub(r"[\W_]", "", label)
    stage = re.sub(r"(test|instruction|teaching|course|survey|quiz|exam)$", "", letters)
    for rank, pattern in enumerate(_STAGES):
        if re.fullmatch(pattern, stage):
            return _Time("", rank)
    return None


def _as_term(label: str) -> _Time | None:
    """Read a label such as "fall 2025" or "2026 spring"."""
    for season, pattern in enumerate(_TERMS):
        if match := re.fullmatch(rf"(?:{pattern})\W?(\d{{4}})|(\d{{4}})\W?(?:{pattern})", label):
            year = int(match[1] or match[2])
            return _Time("", (year, season))
    return None


def _as_iso_date(label: str) -> _Time | None:
    """Read a label such as "2025-09" or "2025-09-01 14:30", which sorts as text."""
    is_date = re.fullmatch(r"\d{4}-\d\d(-\d\d([ t][\d:]+)?)?", label)
    return _Time("", label) if is_date else None


def _as_number(label: str) -> _Time | None:
    """Read a label such as "1", "t2" or "wave 3". A number before a word may be a day, and is not read."""
    match = re.fullmatch(r"([^\d-]*|[^\d]+-)(\d{1,4})(\.0)?", label)
    return _Time(series=match[1], rank=int(match[2])) if match else None
