"""Who belongs to which group, occasion and cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.misconceptions.comparison.estimates import FEWEST_PEOPLE
from foilscope.misconceptions.comparison.occasions import order_occasions
from foilscope.notes import Note, listing
from foilscope.responses import Responses

EVERYONE = "(all)"
MAX_GROUPS, MAX_OCCASIONS = 100, 12
# People who were taught together change together. A column is taken for such units if its name has one of
# these words, the earlier the better, and it has enough of them for an interval to rest on.
_TAUGHT_TOGETHER = ("course", "class", "classroom", "section", "teacher", "instructor", "school", "college")
_FEWEST_CLUSTERS = 5


@dataclass(frozen=True)
class Cells:
    """Numbers for each row of the responses; a group or occasion of -1 is an empty cell.

    `cluster` is the unit behind figures for everyone, and `cluster_in_group` that behind a group's own.
    """

    groups: list[str]
    occasions: list[str]
    group: Ints
    occasion: Ints
    cluster: Ints
    cluster_in_group: Ints
    person: Ints
    notes: tuple[Note, ...]
    clustered_by: str | None = None

    def members(self) -> dict[str, Ints]:
        """The rows of everyone, then of each group."""
        own = {label: np.flatnonzero(self.group == at) for at, label in enumerate(self.groups)}
        return {EVERYONE: np.arange(len(self.group)), **own}

    def units(self, group: str) -> Ints:
        return self.cluster if group == EVERYONE else self.cluster_in_group

    def at(self, rows: Ints, occasion: int) -> Ints:
        return rows[self.occasion[rows] == occasion]

    def matched(self, later: int) -> tuple[Ints, Ints]:
        """The rows at the first and a later occasion of people with exactly one at each, in step."""
        first, second = self._only_rows[[0, later]]
        both = (first >= 0) & (second >= 0)
        return first[both], second[both]

    @cached_property
    def _only_rows(self) -> Ints:
        """(occasions, persons): the person's row there; -1 for none or several."""
        found = np.full((len(self.occasions), self.person.max() + 1), -1)
        for occasion, own in enumerate(found):
            rows = np.flatnonzero(self.occasion == occasion)
            rows = rows[np.bincount(self.person[rows])[self.person[rows]] == 1]
            own[self.person[rows]] = rows
        return found

    def pairs(self, members: Ints, later: int) -> tuple[Ints, Ints] | None:
        """The matched rows of these members, if a change is best told by them.

        Among all, whoever stays away moves the mean though nobody changes. But if under half of the smaller
        sitting pairs up, the sittings are different samples, and the few cannot speak for them.
        """
        before, after = self.matched(later)
        own, smaller = np.isin(before, members), min(len(self.at(members, at)) for at in (0, later))
        return (before[own], after[own]) if own.sum() >= max(FEWEST_PEOPLE, smaller / 2) else None


def read_cells(
    responses: Responses,
    group: str | None,
    occasion: str | None,
    cluster: str | None,
    order: Sequence[str] | None,
) -> Cells:
    """Number the rows by these person columns. The arguments are those of `compare_misconceptions`."""
    if group is None and occasion is None:
        raise InputError("A comparison needs a group column, an occasion column, or both.")
    if group == occasion:
        raise InputError(f"Column {group} cannot be both the group and the occasion.")
    if order is not None and occasion is None:
        raise InputError("An order of occasions needs an occasion column.")
    n_rows, person = responses.n_persons, pd.factorize(responses.persons)[0]

    group_of, groups = np.full(n_rows, -1), list[str]()
    if group is not None:
        group_of, groups = _column(responses, group, MAX_GROUPS)
    occasion_of, occasions = np.zeros(n_rows, dtype=int), [EVERYONE]
    if occasion is not None:
        occasion_of, labels = _column(responses, occasion, MAX_OCCASIONS)
        occasions = order_occasions(labels, order)
        # The last entry keeps an empty cell, which is numbered -1, empty.
        occasion_of = np.array([*map(occasions.index, labels), -1])[occasion_of]

    notes = []
    for name, codes in ((group, group_of), (occasion, occasion_of)):
        if name is not None and (n_empty := np.count_nonzero(codes < 0)):
            message = f"{n_empty:,} rows have nothing in column {name}, and are in none of its categories."
            notes.append(Note("empty_cells", message))
    n_repeated = pd.Index(person * (MAX_OCCASIONS + 1) + occasion_of).duplicated().sum()
    if occasion is not None and n_repeated:
        message = f"{n_repeated:,} rows repeat an id within an occasion; those ids are not matched."
        notes.append(Note("repeated_id", message))

    is_chosen = cluster is not None
    if not is_chosen and occasion is not None:
        cluster = _teaching_units(responses.people.drop(columns=occasion))
    cluster = cluster or None
    cluster_of = person if cluster is None else _clusters(_column(responses, cluster, n_rows)[0], person)
    # Where the groups are the clusters, a group's figures describe that one cluster and no others like it.
    in_group = person if cluster == group else cluster_of
    if cluster is not None and not is_chosen:
        notes.append(Note("clustered", f"Intervals allow for people being alike within each {cluster}."))
        n_in_group = pd.Series(cluster_of).groupby(group_of).nunique()
        if n_in_group.min() < 3 and cluster != group:
            in_group = person
            message = "Some groups lie in only one or two of those"
            notes.append(
                Note("groups_are_clusters", f"{message}, so each group's intervals describe it alone.")
            )
    if group is not None and cluster == group:
        message = f"Intervals for everyone are clustered by {group}; those for one {group} describe it alone."
        notes.append(Note("groups_are_clusters", message))
    return Cells(
        groups, occasions, group_of, occasion_of, cluster_of, in_group, person, tuple(notes), cluster
    )


def _teaching_units(people: pd.DataFrame) -> str | None:
    """The column, if any, that names the courses or classes in which people were taught."""
    for word in _TAUGHT_TOGETHER:
        for name, column in people.items():
            words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
            is_named = word in words and set(words) <= {word, "id", "name", "number", "code", "no"}
            if is_named and _FEWEST_CLUSTERS <= column[column != ""].nunique() <= len(column) / 4:
                return str(name)
    return None


def _column(responses: Responses, name: str, most: int) -> tuple[Ints, list[str]]:
    if name not in responses.people.columns:
        there = (
            f"They are {listing(responses.people.columns)}." if responses.people.shape[1] else "It has none."
        )
        raise InputError(f"{name} is none of the file's person columns. {there}")
    column = responses.people[name].astype(object)
    codes, labels = pd.factorize(column.where(column != ""), sort=True)
    if not 2 <= len(labels) <= most:
        raise InputError(f"Column {name} has {len(labels):,} different values; it needs from 2 to {most:,}.")
    return codes, [str(label) for label in labels]


def _clusters(cluster: Ints, person: Ints) -> Ints:
    """All of a person's rows go to one of their clusters. Someone with none is a cluster alone."""
    of_person = np.full(person.max() + 1, -1)
    np.maximum.at(of_person, person, cluster)
    return np.where(of_person[person] >= 0, of_person[person], cluster.max() + 1 + person)
