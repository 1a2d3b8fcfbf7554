"""What every layout yields: answers still as text, before keys, versions and attempts are settled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.readers.limits import MAX_CELLS, MAX_ITEMS, MAX_PEOPLE, check_limit
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import named, squash, tidy, unique
from foilscope.responses import Missing

# Cells without an option hold these marks. Unicode reserves the first character, so no label starts with it.
MARK = {kind: f"\ufdd0{kind.name}" for kind in Missing} | {Missing.BLANK: ""}
KIND = {mark: kind for kind, mark in MARK.items()}
NOT_SHOWN = MARK[Missing.NOT_SHOWN]
# A question's columns, each with what it holds for those who were not shown the question.
_BY_ROW = {"answers": NOT_SHOWN, "right": "", "earned": "", "possible": ""}
# The reason given for a question that the user wants neither analysed nor graded.
DROPPED = "as asked"
Order = Literal["oldest first", "newest first", ""]
Naming = Literal["own", "identities", "numbers", "none"]
# The squashed words by which users and statistics files name each kind of missing answer.
_KIND_NAMES = {
    Missing.BLANK: "blank omit omitted skipped unanswered noanswer noresponse notanswered missing",
    Missing.MULTIPLE: "multiple mult multi several multiplemarks severalmarks doublemark",
    Missing.INVALID: "invalid spoilt spoiled",
    Missing.NOT_REACHED: "notreached",
    Missing.NOT_SHOWN: "notshown notadministered notpresented notseen",
}
_BY_NAME = {name: kind for kind, names in _KIND_NAMES.items() for name in names.split()}

# Where more than this share of all answers is 0, that is an option: blanks are seldom so common.
_MOST_ZEROS_AS_BLANKS = 0.08


def kind_named(label: str) -> Missing | None:
    """The kind of missing answer that a label such as `Not reached` names."""
    return _BY_NAME.get(squash(label))


@dataclass(frozen=True, eq=False)
class Question:
    """A question as a layout finds it, which the later steps turn into an `Item` or set aside.

    texts       the wording of each option, where its label is only a code
    options     those that the file or the key declares, in their order; if `closed`, there are no others
    aliases     what a key calls an option, where that is not how the answers spell it
    number      its place in the file, from 1
    right, earned, possible
                the right answer, the points and the most points on every row, where they are given
    key         the right answers; `is_keyed` if the user gave them
    marked_key  those by which the file was marked
    credited    those that only the points earned, or a `tolerance` about a number, show
    credit      the points that the key gives to wrong options, which otherwise lose the `penalty`
    is_free     whether everyone gets full points
    typed       whether people wrote their answers; `pooled` then labels the option for the rare wrong ones
    is_set      whether people ticked any number of options
    unusable    why no model can take this question, if none can
    """

    name: str
    answers: Column
    stem: str = ""
    options: tuple[str, ...] = ()
    closed: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    number: int = 0
    right: Column | None = None
    earned: Column | None = None
    possible: Column | None = None
    key: tuple[str, ...] = ()
    is_keyed: bool = False
    marked_key: tuple[str, ...] = ()
    credited: tuple[str, ...] = ()
    tolerance: float = 0.0
    credit: Mapping[str, float] = field(default_factory=dict)
    penalty: float = 0.0
    is_free: bool = False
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
        return unique([*self.options, *self.tally])

    @property
    def answered(self) -> Mask:
        """The rows on which an option was chosen."""
        return ~self.answers.where(KIND.__contains__)

    @property
    def n_answered(self) -> int:
        """On how many rows an option was chosen."""
        return sum(self.tally.values())

    def recode(self, changes: Mapping[str, str]) -> "Question":
        """With each answer that `changes` lists replaced."""
        return replace(self, answers=self.answers.recode(changes)) if changes else self

    def take(self, rows: Ints | Mask) -> "Question":
        """With some of the rows, in the order given."""
        columns = {part: getattr(self, part) for part in _BY_ROW}
        return replace(self, **{part: c.take(rows) for part, c in columns.items() if c is not None})


@dataclass(frozen=True, eq=False)
class Draft:
    """A test as a layout finds it, which each step of reading returns in a more settled form.

    people    every column that is no item, with the rows' numbers and the notes so far
    excluded  rows that are no sitting of the test, by the reason
    naming    "own" where columns name the items, "identities" where cells do, "numbers" where the file
              numbers them, and "none" where we do
    shuffled  whether people met the items in different orders, so that a position means nothing
    joiner    what joins several answers, in an export whose cells a program wrote
    attempts  the order in which an export lists a person's attempts, if it lists several
    aside     the questions that no model takes, whose points count all the same
    serials   the people counted from 1, so that numbers still point into the file once rows are left out
    """

    questions: list[Question]
    people: Table
    excluded: Mapping[str, Mask] = field(default_factory=dict)
    naming: Naming = "own"
    shuffled: bool = False
    joiner: str = ""
    attempts: Order = ""
    aside: Sequence[Question] = ()
    serials: Ints = field(default_factory=lambda: np.zeros(0, dtype=int))

    def __post_init__(self) -> None:
        check_size(len(self.people), len(self.questions))

    def __len__(self) -> int:
        return len(self.people)

    @cached_property
    def counts_from_zero(self) -> bool:
        """Whether 0 is an option of this test, and not a code for a blank."""
        zeros = sum(question.tally.get("0", 0) for question in self.questions)
        return zeros > _MOST_ZEROS_AS_BLANKS * sum(question.n_answered for question in self.questions)

    @cached_property
    def versions(self) -> Column | None:
        """The column that names each person's version of the test."""
        found = self.people.with_role(Role.VERSION)
        return max(found, key=lambda column: column.n_distinct).map(tidy) if found else None

    def having(self, questions: Iterable[Question]) -> "Draft":
        """With these questions in place of the present ones."""
        return replace(self, questions=list(questions))

    def noting(self, kind: str, message: str) -> "Draft":
        """With one more note."""
        return replace(self, people=self.people.noting(kind, message))

    def noting_items(self, kind: str, messages: Mapping[str, Sequence[str]]) -> "Draft":
        """With a note for each message under which items are listed. `{items}` stands for their names."""
        draft, every = self, {question.name for question in self.questions}
        for message, names in messages.items():
            if names:
                is_all = len(every) > 3 and set(names) == every
                items = "all items" if is_all else named("item", map(self._title, unique(names)))
                draft = draft.noting(kind, message.replace("{items}", items))
        return draft

    def _title(self, name: str) -> str:
        """A teacher knows a question by its place, so that is added to a system's id."""
        for question in [*self.questions, *self.aside] if name.isdecimal() else ():
            if question.name == name and question.stem and str(question.number) not in ("0", name):
                return f"{name} (question {question.number})"
        return name

    def with_people(self, people: Table) -> "Draft":
        """With these columns on people."""
        return replace(self, people=people)

    def take(self, rows: Ints | Mask) -> "Draft":
        """With some of the rows, in the order given."""
        return replace(
            self,
            questions=[question.take(rows) for question in self.questions],
            aside=[question.take(rows) for question in self.aside],
            people=self.people.take(rows),
            serials=self.serials[rows] if len(self.serials) else self.serials,
            excluded={why: mask[rows] for why, mask in self.excluded.items()},
        )

    def leave_out(self, rows: Mask, reason: str, kind: str = "rows_left_out") -> "Draft":
        """Without some rows, and with a note that names them and gives the reason."""
        if not rows.any():
            return self
        return self.take(~rows).noting(kind, f"Left out {named('row', self.people.rows[rows])}: {reason}.")


def check_size(n_persons: int, n_items: int) -> None:
    """Refuse a test that is past the limits."""
    check_limit(n_items, MAX_ITEMS, "items")
    check_limit(n_persons, MAX_PEOPLE, "people")
    check_limit(n_persons * n_items, MAX_CELLS, "pairs of a person and an item")


def assemble(pieces: Sequence[tuple[Ints, Question]], n_rows: int) -> Question:
    """One question from pieces, each with the rows that it fills. On the other rows it was not shown."""
    questions = [question for _, question in pieces]
    filled = np.concatenate([rows for rows, _ in pieces])
    # Each row's place in the pieces stacked up, which are followed by one cell for all the other rows.
    source = np.full(n_rows, len(filled), dtype=np.int32)
    source[filled] = np.arange(len(filled))
    changes: dict[str, Any] = {}
    for part, elsewhere in _BY_ROW.items():
        if any(getattr(question, part) is not None for question in questions):
            columns = [getattr(q, part) or Column.constant("", len(q.answers)) for q in questions]
            changes[part] = stack([*columns, Column.of("", [elsewhere])]).take(source)
    options = tuple(unique(label for question in questions for label in question.options))
    return replace(questions[0], options=options, is_set=any(q.is_set for q in questions), **changes)
