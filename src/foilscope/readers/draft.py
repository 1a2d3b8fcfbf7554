"""The draft, which every layout gives and every later step refines.

A draft has a `Question` for each thing that was asked, and a table of the columns that describe people. The
answers are still text: keys, versions and attempts are yet to be settled.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Literal

import numpy as np

from foilscope.arrays import Indices, Mask
from foilscope.readers.limits import check_test_size
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import mention, squash, tidy, unique
from foilscope.responses import Missing

# The text that stands in a cell for each kind of missing answer. Unicode reserves the first character, so
# no label starts with it. A blank is simply an empty cell.
MISSING_TEXT = {kind: f"\ufdd0{kind.name}" for kind in Missing} | {Missing.BLANK: ""}
MISSING_KIND = {text: kind for kind, text in MISSING_TEXT.items()}
NOT_SHOWN = MISSING_TEXT[Missing.NOT_SHOWN]
# The reason given for a question that the user wants neither analysed nor graded.
DROPPED = "as asked"

# The squashed words by which users and statistics files name each kind of missing answer.
_MISSING_WORDS = {
    Missing.BLANK: "blank omit omitted skipped unanswered noanswer noresponse notanswered missing",
    Missing.MULTIPLE: "multiple mult multi several multiplemarks severalmarks doublemark",
    Missing.INVALID: "invalid spoilt spoiled",
    Missing.NOT_REACHED: "notreached",
    Missing.NOT_SHOWN: "notshown notadministered notpresented notseen",
}
_MISSING_BY_WORD = {word: kind for kind, text in _MISSING_WORDS.items() for word in text.split()}
# A question's fields that have a cell for each row, with what they hold for someone who was not shown it.
_ROW_FIELDS = {"answers": NOT_SHOWN, "stated_keys": "", "earned": "", "possible": ""}
# Where more than this share of all answers is 0, that is an option: blanks are seldom so common.
_MOST_ZEROS_AS_BLANKS = 0.08

AttemptOrder = Literal["oldest first", "newest first", ""]


class Naming(Enum):
    """Where the names of a draft's questions come from, which decides how a key may refer to them."""

    # The headings of the columns name them.
    HEADINGS = auto()
    # Cells name them, by an id or a stem, so a question is the same wherever it stands.
    CELLS = auto()
    # The file numbers them by their place in the test.
    NUMBERS = auto()
    # The file gives no names, so they are numbered from 1 until a key names them.
    NONE = auto()


def missing_kind_named(label: str) -> Missing | None:
    """Return the kind of missing answer that a label such as `Not reached` names, or None."""
    return _MISSING_BY_WORD.get(squash(label))


@dataclass(frozen=True, eq=False)
class Question:
    """A question as a layout finds it, which the later steps turn into an `Item` or set aside.

    What was asked and answered:

    name              its label
    answers           each row's answer, or one of `MISSING_TEXT`
    stem              its wording
    number            its place in the file, from 1
    options           the options that the file or the key declares, in their order
    has_all_options   whether there are no other options than those
    option_texts      the wording of each option, where its label is only a code
    key_spellings     what the key calls an option, where that is not how the answers spell it
    is_select_all     whether people ticked any number of options
    is_typed          whether people wrote their answers
    pooled            the label of the option that stands for all rare wrong answers, if there is one
    unusable          why no model can take this question, or "" if one can

    How the file marked it, where it says so, with a cell for each row:

    stated_keys       the right answer
    earned            the points given
    possible          the most points

    What is right:

    key               the right answers
    has_user_key      whether the user's key has an entry for this question
    marked_key        the right answers by which the file was marked
    inferred_key      those of `key` that only the points earned, or the tolerance, show
    tolerance         how far a typed number may be from the key
    partial_credit    the points that the user's key gives to wrong options
    penalty           what any other wrong option loses
    credits_everyone  whether everyone gets full points
    """

    name: str
    answers: Column
    stem: str = ""
    number: int = 0
    options: tuple[str, ...] = ()
    has_all_options: bool = False
    option_texts: Mapping[str, str] = field(default_factory=dict)
    key_spellings: Mapping[str, str] = field(default_factory=dict)
    is_select_all: bool = False
    is_typed: bool = False
    pooled: str = ""
    unusable: str = ""

    stated_keys: Column | None = None
    earned: Column | None = None
    possible: Column | None = None

    key: tuple[str, ...] = ()
    has_user_key: bool = False
    marked_key: tuple[str, ...] = ()
    inferred_key: tuple[str, ...] = ()
    tolerance: float = 0.0
    partial_credit: Mapping[str, float] = field(default_factory=dict)
    penalty: float = 0.0
    credits_everyone: bool = False

    @cached_property
    def tally(self) -> dict[str, int]:
        """How often each option was chosen. Missing answers are not counted."""
        return {label: count for label, count in self.answers.tally().items() if label not in MISSING_KIND}

    @property
    def labels(self) -> list[str]:
        """The declared options, and then the others that were chosen."""
        return unique([*self.options, *self.tally])

    @property
    def answered(self) -> Mask:
        """Whether an option was chosen on each row."""
        return ~self.answers.among(MISSING_KIND)

    @property
    def shown(self) -> Mask:
        """Whether each row's person was shown the question."""
        return ~self.answers.among([NOT_SHOWN])

    @property
    def n_answered(self) -> int:
        """On how many rows an option was chosen."""
        return sum(self.tally.values())

    @property
    def n_coded(self) -> int:
        """On how many rows the answer is a single letter or digit."""
        return sum(count for label, count in self.tally.items() if len(label) == 1 and label.isalnum())

    def recode(self, changes: Mapping[str, str]) -> "Question":
        """Return the question with each answer that `changes` lists replaced."""
        return replace(self, answers=self.answers.recode(changes)) if changes else self

    def merge(self, answers: Iterable[str], into: str) -> "Question":
        """Return the question with all these `answers` replaced by the one text `into`."""
        return self.recode(dict.fromkeys(answers, into))

    def put(self, rows: Mask, answer: str) -> "Question":
        """Return the question with `answer` written over those of some `rows`."""
        return replace(self, answers=self.answers.put(rows, answer))

    def with_worth(self, points: float | str) -> "Question":
        """Return the question with the same most `points` on every row."""
        return replace(self, possible=Column.constant(str(points), len(self.answers)))

    def take(self, rows: Indices | Mask) -> "Question":
        """Return the question with some `rows`, in the order given."""
        columns = {name: getattr(self, name) for name in _ROW_FIELDS}
        taken = {name: column.take(rows) for name, column in columns.items() if column is not None}
        return replace(self, **taken)


def join_pieces(pieces: Sequence[tuple[Indices, Question]], n_rows: int) -> Question:
    """Return one question from pieces that each cover some of the rows, such as one version's or one file's.

    pieces  the rows that each piece fills, and the piece. The first gives the name, the stem and the key
    n_rows  the number of rows in all. On those that no piece fills, the question was not shown
    """
    questions = [question for _, question in pieces]
    covered = np.concatenate([rows for rows, _ in pieces])
    # The pieces are stacked, with one more cell below them that serves all the rows not covered.
    position_in_stack = np.full(n_rows, len(covered), dtype=np.int32)
    position_in_stack[covered] = np.arange(len(covered))

    joined: dict[str, Any] = {}
    for name, if_not_shown in _ROW_FIELDS.items():
        if all(getattr(question, name) is None for question in questions):
            continue
        columns = []
        for question in questions:
            columns.append(getattr(question, name) or Column.constant("", len(question.answers)))
        joined[name] = stack([*columns, Column.from_cells([if_not_shown])]).take(position_in_stack)

    options = unique(label for question in questions for label in question.options)
    is_select_all = any(question.is_select_all for question in questions)
    return replace(questions[0], options=tuple(options), is_select_all=is_select_all, **joined)


@dataclass(frozen=True, eq=False)
class Draft:
    """A test as a layout finds it, which each step of reading returns in a more settled form.

    questions       those that may become items
    people          every column that is no question, with the rows' numbers and the notes so far
    excluded        the rows that are no sitting of the test, by the reason
    naming          where the questions' names come from
    is_shuffled     whether people met the questions in different orders, so that a position means nothing
    joiner          the pattern that joins several answers in one cell, in an export that has one
    attempt_order   the order in which an export lists a person's attempts, if it lists several
    set_aside       the questions that no model takes, whose points count all the same
    person_numbers  (rows,) the people counted from 1, which still point into the file once rows are left out
    """

    questions: list[Question]
    people: Table
    excluded: Mapping[str, Mask] = field(default_factory=dict)
    naming: Naming = Naming.HEADINGS
    is_shuffled: bool = False
    joiner: str = ""
    attempt_order: AttemptOrder = ""
    set_aside: Sequence[Question] = ()
    person_numbers: Indices | None = None

    def __post_init__(self) -> None:
        check_test_size(len(self.people), len(self.questions))

    def __len__(self) -> int:
        return len(self.people)

    @property
    def names(self) -> list[str]:
        """The questions' names."""
        return [question.name for question in self.questions]

    @property
    def usable(self) -> list[Question]:
        """The questions that a model can take, as far as is known yet."""
        return [question for question in self.questions if not question.unusable]

    @property
    def has_option_texts(self) -> bool:
        """Whether a program wrote the options' own texts into the cells, so that none is a code or a sign."""
        return bool(self.joiner)

    @cached_property
    def counts_from_zero(self) -> bool:
        """Whether 0 is an option of this test, and not a code for a blank."""
        n_zeros = sum(question.tally.get("0", 0) for question in self.questions)
        n_answers = sum(question.n_answered for question in self.questions)
        return n_zeros > _MOST_ZEROS_AS_BLANKS * n_answers

    @cached_property
    def versions(self) -> Column | None:
        """The column that names each person's version of the test, if there is one."""
        columns = self.people.by_role(Role.VERSION)
        if not columns:
            return None
        return max(columns, key=lambda column: column.n_distinct).map(tidy)

    def with_questions(self, questions: Iterable[Question]) -> "Draft":
        """Return the draft with these `questions` in place of the present ones."""
        return replace(self, questions=list(questions))

    def with_names(self, names: Iterable[str]) -> "Draft":
        """Return the draft with these `names` for its questions, in their order."""
        pairs = zip(self.questions, names, strict=True)
        return self.with_questions(replace(question, name=name) for question, name in pairs)

    def with_people(self, people: Table) -> "Draft":
        """Return the draft with this table of `people` in place of the present one."""
        return replace(self, people=people)

    def with_note(self, kind: str, message: str) -> "Draft":
        """Return the draft with one more `Note`, of this `kind` and `message`."""
        return self.with_people(self.people.with_note(kind, message))

    def with_item_notes(self, kind: str, messages: Mapping[str, Sequence[str]]) -> "Draft":
        """Return the draft with a note for each message that applies to any items.

        kind      the kind of all the notes
        messages  message -> the names of the items to which it applies. `{items}` stands for them in it
        """
        draft = self
        for message, names in messages.items():
            if names:
                draft = draft.with_note(kind, message.replace("{items}", self._mention_items(names)))
        return draft

    def _mention_items(self, names: Sequence[str]) -> str:
        """Return `items Q1, Q2` or `all items` for a message."""
        if len(set(names)) > 3 and set(names) == set(self.names):
            return "all items"
        return mention("item", map(self._name_for_teacher, unique(names)))

    def _name_for_teacher(self, name: str) -> str:
        """Return a system's id with the question's place added, since a teacher knows it by that."""
        if name.isdecimal():
            for question in [*self.questions, *self.set_aside]:
                if question.name == name and question.stem and str(question.number) not in ("0", name):
                    return f"{name} (question {question.number})"
        return name

    def take(self, rows: Indices | Mask) -> "Draft":
        """Return the draft with some `rows`, in the order given."""
        return replace(
            self,
            questions=[question.take(rows) for question in self.questions],
            set_aside=[question.take(rows) for question in self.set_aside],
            people=self.people.take(rows),
            person_numbers=None if self.person_numbers is None else self.person_numbers[rows],
            excluded={reason: mask[rows] for reason, mask in self.excluded.items()},
        )

    def leave_out(self, rows: Mask, reason: str, kind: str = "rows_left_out") -> "Draft":
        """Return the draft without some `rows`, and with a note of this `kind` that gives the `reason`."""
        if not rows.any():
            return self
        message = f"Left out {self.people.mention_rows(rows)}: {reason}."
        return self.take(~rows).with_note(kind, message)
