"""What every layout yields: answers still as text, before keys, versions and attempts are settled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.readers.limits import MAX_CELLS, MAX_ITEMS, MAX_PEOPLE, check_limit
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import named, squash, tidy
from foilscope.responses import Missing

# Cells without an option hold these marks. Unicode reserves the first character, so no label starts with it.
MARK = {kind: f"\ufdd0{kind.name}" for kind in Missing} | {Missing.BLANK: ""}
KIND = {mark: kind for kind, mark in MARK.items()}
NOT_SHOWN = MARK[Missing.NOT_SHOWN]
Naming = Literal["own", "identities", "numbers", "none"]
_KIND_NAMES = {
    Missing.BLANK: "blank omit omitted skipped unanswered noanswer noresponse notanswered missing",
    Missing.MULTIPLE: "multiple mult multi several multiplemarks severalmarks doublemark",
    Missing.INVALID: "invalid spoilt spoiled",
    Missing.NOT_REACHED: "notreached",
    Missing.NOT_SHOWN: "notshown notadministered notpresented notseen",
}
_BY_NAME = {name: kind for kind, names in _KIND_NAMES.items() for name in names.split()}


def kind_named(label: str) -> Missing | None:
    """The kind of missing answer that a label such as `Not reached` names."""
    return _BY_NAME.get(squash(label))


@dataclass(frozen=True, eq=False)
class Question:
    """An item in the making.

    options   those that the file or the key declares, in their order; if `closed`, there are no others
    aliases   what a key calls an option, where that is not how the answers spell it
    right     the right answer, where the file gives one on every row
    earned    the points on every row, NaN where unknown
    credited  the part of the key that only the points earned, or a tolerance, show
    typed     whether people wrote their answers; `pooled` then labels the option for the rare wrong ones
    is_set    whether people ticked any number of options
    unusable  why this is no multiple-choice item, if it is not
    """

    name: str
    answers: Column
    stem: str = ""
    options: tuple[str, ...] = ()
    closed: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    right: Column | None = None
    earned: Floats | None = None
    credited: tuple[str, ...] = ()
    typed: bool = False
    pooled: str = ""
    is_set: bool = False
    unusable: str = ""

    @cached_property
    def tally(self) -> dict[str, int]:
        """How often each option was chosen."""
        return {label: count for label, count in self.answers.tally().items() if label not in KIND}

    @property
    def labels(self) -> list[str]:
        """Declared options, then the others that were chosen."""
        return list(dict.fromkeys([*self.options, *self.tally]))

    def recode(self, changes: Mapping[str, str]) -> "Question":
        return replace(self, answers=self.answers.recode(changes))

    def take(self, rows: Ints | Mask) -> "Question":
        right = None if self.right is None else self.right.take(rows)
        earned = None if self.earned is None else self.earned[rows]
        return replace(self, answers=self.answers.take(rows), right=right, earned=earned)


@dataclass(frozen=True, eq=False)
class Draft:
    """`people` holds every column that is no item, the rows' numbers and the notes.

    excluded  rows that are no sitting of the test, by the reason
    naming    "own" where columns name the items, "identities" where cells do, "numbers" where the file
              numbers them, and "none" where we do
    shuffled  whether people met the items in different orders, so that a position means nothing
    joiner    what joins several answers, in an export whose cells a program wrote
    attempts  the order in which an export lists a person's attempts, if it lists several
    serials   the people counted from 1, so that numbers still point into the file once rows are left out
    """

    questions: list[Question]
    people: Table
    excluded: Mapping[str, Mask] = field(default_factory=dict)
    naming: Naming = "own"
    shuffled: bool = False
    joiner: str = ""
    attempts: Literal["oldest first", "newest first", ""] = ""
    serials: Ints = field(default_factory=lambda: np.zeros(0, dtype=int))

    def __post_init__(self) -> None:
        check_size(len(self.people), len(self.questions))

    def __len__(self) -> int:
        return len(self.people)

    @cached_property
    def counts_from_zero(self) -> bool:
        """Whether 0 is an option of this test, and not a code for a blank."""
        zeros = sum(question.tally.get("0", 0) for question in self.questions)
        return zeros > 0.08 * sum(sum(question.tally.values()) for question in self.questions)

    @cached_property
    def versions(self) -> Column | None:
        """The column that names each person's version of the test."""
        found = self.people.with_role(Role.VERSION)
        return max(found, key=lambda column: column.n_distinct).map(tidy) if found else None

    def having(self, questions: Iterable[Question]) -> "Draft":
        return replace(self, questions=list(questions))

    def noting(self, kind: str, message: str) -> "Draft":
        return replace(self, people=self.people.noting(kind, message))

    def noting_items(self, kind: str, messages: Mapping[str, Sequence[str]]) -> "Draft":
        """A note for each message, in which `{items}` stands for the items listed under it."""
        draft, every = self, {question.name for question in self.questions}
        for message, names in messages.items():
            if names:
                is_all = len(every) > 3 and set(names) == every
                items = "all items" if is_all else named("item", dict.fromkeys(names))
                draft = draft.noting(kind, message.replace("{items}", items))
        return draft

    def leave_out(self, rows: Mask, reason: str, kind: str = "rows_left_out") -> "Draft":
        if not rows.any():
            return self
        return replace(
            self,
            questions=[question.take(~rows) for question in self.questions],
            people=self.people.leave_out(rows, reason, kind),
            serials=self.serials[~rows] if len(self.serials) else self.serials,
            excluded={why: mask[~rows] for why, mask in self.excluded.items()},
        )


def check_size(n_persons: int, n_items: int) -> None:
    check_limit(n_items, MAX_ITEMS, "items")
    check_limit(n_persons, MAX_PEOPLE, "people")
    check_limit(n_persons * n_items, MAX_CELLS, "pairs of a person and an item")


def pivot(
    n_persons: int,
    persons: Ints,
    items: Column,
    answers: Column,
    *,
    right: Column | None = None,
    earned: Floats | None = None,
) -> list[Question]:
    """Questions from a list of answers, in order of first appearance. A pair not listed was not shown.

    Entries with no item are skipped. Of a pair that is listed twice, the later entry counts.
    """
    check_size(n_persons, len(items.values) - ("" in items.values))
    by_item = np.split(np.argsort(items.codes, kind="stable"), np.cumsum(items.counts)[:-1])
    questions = []
    for name, entries in sorted(zip(items.values, by_item, strict=False), key=lambda pair: pair[1][0]):
        if not name:
            continue
        rows, points = persons[entries], None
        if earned is not None:
            points = np.full(n_persons, np.nan, dtype=np.float32)
            points[rows] = earned[entries].clip(-1e30, 1e30)
        chosen = _spread(answers.take(entries), rows, n_persons, NOT_SHOWN)
        keys = None if right is None else _spread(right.take(entries), rows, n_persons, "")
        questions.append(Question(name, chosen, right=keys, earned=points))
    return questions


def _spread(column: Column, rows: Ints, n_rows: int, elsewhere: str) -> Column:
    codes = np.full(n_rows, len(column.values), dtype=np.int32)
    codes[rows] = column.codes
    return Column.coded(column.name, codes, [*column.values, elsewhere])
