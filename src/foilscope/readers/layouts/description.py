"""How a layout is described, and how the columns that it points out become a `Question`.

An export spreads each question over several columns, which are called its parts:

    answer    what the person chose or typed; the only part that is always there
    key       the right answer
    points    the points earned, and `manual` those given by hand in their place
    possible  the most points
    item      the question's id, and `stem` its wording
    kind      the question's type, such as multiple choice or essay
    options   the texts of its options, a line each

A layout may name further parts, so that their columns are not taken for columns on people.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from foilscope.readers.draft import AttemptOrder, Draft, Naming, Question
from foilscope.readers.privacy import FEW, quote
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import fold, natural_order, squash, tidy

# Part -> its column.
Parts = dict[str, Column]

# A comma that joins several answers. One inside an option has a space after it or a backslash before it.
BARE_COMMA = r"(?<!\\),(?! )"

# What exports call the types of question: one option, any number of options, and a typed number.
_CHOICE_KINDS = {"choice", "multiplechoice", "truefalse", "mc", "tf", ""}
_SELECT_ALL_KINDS = {"multianswer", "ms"}
_TYPED_KINDS = {"numeric"}


@dataclass(frozen=True)
class QuestionColumns:
    """The group of columns that holds one question, or one place in a quiz whose questions are drawn.

    name, stem  what the headings say of the question; either may be empty
    parts       the columns
    """

    name: str
    stem: str
    parts: Parts


@dataclass(frozen=True, eq=False)
class FileLayout:
    """The way in which one system arranges a test in a table. Patterns match whole squashed headings.

    name              what the user calls the layout
    read_shape        the function that reads its questions: `read_wide`, `read_column_groups` or the like
    signs             how it is recognised: patterns of headings, separated by spaces, all of which must
                      occur; or a function of the table
    headings          part -> its headings, as `find_column_groups` or `read_answer_rows` takes them
    find_groups       a function that finds the groups of columns, where `headings` cannot describe them
    roles             role -> the pattern of the columns that have it, where their words do not tell
    excluded          reason -> the patterns of a heading and of a cell under it that rule a row out
    blank             the pattern of a folded cell without an answer
    clean             a function that undoes what the export does to a text, such as adding HTML
    is_named_by_stem  whether items are named by their stems, since the export's ids mean nothing to a reader
    naming, joiner, attempt_order
                      as in `Draft`
    prepare           a function of the table, which is applied before the questions are read
    finish            a function of the draft, which is applied afterwards
    """

    name: str
    read_shape: Callable[[Table, "FileLayout", Settings], Draft | None]
    signs: str | Callable[[Table], object] = ""
    headings: Mapping[str, str] = field(default_factory=dict)
    find_groups: Callable[[Table, Settings], list[QuestionColumns]] | None = None
    roles: Mapping[Role, str] = field(default_factory=dict)
    excluded: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    blank: str = ""
    clean: Callable[[str], str] = tidy
    is_named_by_stem: bool = False
    naming: Naming = Naming.HEADINGS
    joiner: str = ""
    attempt_order: AttemptOrder = ""
    prepare: Callable[[Table], Table] | None = None
    finish: Callable[[Draft, Settings], Draft] | None = None

    def recognises(self, table: Table) -> bool:
        """Return whether the `table` has all the signs of this layout."""
        if callable(self.signs):
            return bool(self.signs(table))
        return all(map(table.matching, self.signs.split()))

    def read(self, table: Table, settings: Settings) -> Draft | None:
        """Return the draft of a `table` under the user's `settings`, or None if it has no questions."""
        if self.prepare:
            table = self.prepare(table)
        if not len(table):
            return None
        roles = {column: role for role, pattern in self.roles.items() for column in table.matching(pattern)}
        draft = self.read_shape(table.with_roles(roles), self, settings)
        if draft is None or not draft.questions:
            return None

        excluded = dict(draft.excluded)
        for reason, (heading, cell) in self.excluded.items():
            if columns := draft.people.matching(heading):
                excluded[reason] = columns[0].map(fold).where(re.compile(cell).fullmatch)
        draft = replace(
            draft,
            questions=[replace(question, number=n) for n, question in enumerate(draft.questions, 1)],
            excluded=excluded,
            joiner=self.joiner,
            attempt_order=self.attempt_order,
        )
        if self.finish:
            draft = self.finish(draft, settings)
        return draft if draft.questions else None

    def cleaned(self, parts: Parts) -> Parts:
        """Return the `parts` without the export's markup in their texts, and with its blanks made empty."""
        with_text = parts.keys() & {"answer", "key", "stem"}
        return parts | {part: parts[part].map(self._clean_cell) for part in with_text}

    def _clean_cell(self, cell: str) -> str:
        if self.blank and re.fullmatch(self.blank, fold(cell)):
            return ""
        return self.clean(cell)


def question_from_parts(parts: Parts) -> Question:
    """Return a question, as yet without a name, with the answers, the key and the points in its `parts`."""
    earned = parts.get("points")
    manual = parts.get("manual")
    if earned and manual and manual.sample:
        # With the points given by hand stacked below the system's, a row takes its lower cell if filled.
        rows = np.arange(len(earned))
        earned = stack([earned, manual]).take(rows + len(rows) * manual.filled)
    keys = parts.get("key")
    return Question(
        name="",
        answers=parts["answer"],
        stated_keys=keys if keys and keys.sample else None,
        earned=earned,
        possible=parts.get("possible"),
    )


def with_kind_and_options(question: Question, parts: Parts) -> Question:
    """Return the `question` with what its `parts` say of its type and its options, where they do."""
    if "options" in parts:
        question = replace(question, options=_listed_options(parts["options"]))
    if "kind" not in parts:
        return question
    kinds = parts["kind"].take(parts["kind"].filled)
    kind = squash(kinds.commonest)
    if kind not in _CHOICE_KINDS | _SELECT_ALL_KINDS | _TYPED_KINDS:
        quoted_kind = quote(kinds, [kinds.commonest])
        return replace(question, unusable=f"its type is {quoted_kind}, not multiple choice")
    return replace(question, is_select_all=kind in _SELECT_ALL_KINDS, is_typed=kind in _TYPED_KINDS)


def _listed_options(lists: Column) -> tuple[str, ...]:
    """Return a question's options, from a column whose cells list those that each person saw, a line each."""
    times_shown: Counter[str] = Counter()
    for cell, count in lists.tally().items():
        for option in set(cell.split("\n")) - {""}:
            times_shown[option] += count
    # An option that only one or two people were shown may be their own words, unless that holds for all.
    enough = min(FEW + 1, max(times_shown.values(), default=0))
    options = [option for option, count in times_shown.items() if count >= enough]
    return tuple(sorted(options, key=natural_order))
