"""What describes a layout, and how the parts of a question become a `Question` in every shape.

The parts, each a column: `answer`, `key`, `points`, `manual` (points given by hand), `possible`, `item` (an
id), `stem`, `kind` (the question's type) and `options` (their texts, a line each).
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Ints
from foilscope.readers.draft import Draft, Naming, Order, Question, assemble, check_size
from foilscope.readers.privacy import FEW, SMALL_CLASS, quoted
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, combinations, first_rows, stack
from foilscope.readers.text import fold, made_distinct, natural, squash, tidy

Parts = dict[str, Column]
# What exports call the types of question: one option, any number of options, and a typed number.
_CHOICE = {"choice", "multiplechoice", "truefalse", "mc", "tf", ""}
_SET = {"multianswer", "ms"}
_TYPED = {"numeric"}


class Group(NamedTuple):
    """The columns of one question, with the name and the stem that their headings give."""

    name: str
    stem: str
    parts: Parts


@dataclass(frozen=True)
class Layout:
    """A vendor's export, as a description on one of the shapes.

    shape     reads a table: `wide.read` (a column an item), `groups.read` or `rows.read` (a row an answer)
    signs     patterns of squashed headings, all of which the export has; or a test of the table
    parts     part -> the pattern of its squashed headings; or a function that finds the groups
    roles     role -> the pattern of the headings that have it, where their words do not tell
    excluded  reason -> (heading, cell), patterns that show a row to be no sitting
    blank     the pattern of a cell without an answer
    clean     undoes what the export does to a text
    by_stem   whether items are named by their stems, their ids being places or too long to read
    prepare, finish
              what else is to be done to the table before the shape, and to the draft after it
    `naming`, `joiner` and `attempts` are those of the `Draft`.
    """

    name: str
    shape: Callable[[Table, "Layout", Settings], Draft | None]
    signs: str | Callable[[Table], object] = ""
    parts: Mapping[str, str] | Callable[[Table, Settings], list[Group]] = field(default_factory=dict)
    roles: Mapping[Role, str] = field(default_factory=dict)
    excluded: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    blank: str = ""
    clean: Callable[[str], str] = tidy
    by_stem: bool = False
    naming: Naming = "own"
    joiner: str = ""
    attempts: Order = ""
    prepare: Callable[[Table], Table] = lambda table: table
    finish: Callable[[Draft, Settings], Draft] = lambda draft, _: draft

    def recognises(self, table: Table) -> bool:
        """Whether the table has all the signs of this layout."""
        if callable(self.signs):
            return bool(self.signs(table))
        return all(map(table.matching, self.signs.split()))

    def read(self, table: Table, settings: Settings) -> Draft | None:
        """The table's draft, or None if it has no questions in this layout."""
        table = self.prepare(table)
        roles = {column: role for role, pattern in self.roles.items() for column in table.matching(pattern)}
        draft = self.shape(table.with_roles(roles), self, settings) if len(table) else None
        if draft is None or not draft.questions:
            return None
        excluded = dict(draft.excluded)
        for reason, (heading, cell) in self.excluded.items():
            for column in draft.people.matching(heading)[:1]:
                excluded[reason] = column.map(fold).where(re.compile(cell).fullmatch)
        questions = [replace(question, number=n) for n, question in enumerate(draft.questions, 1)]
        draft = replace(draft, excluded=excluded, joiner=self.joiner, attempts=self.attempts)
        return self.finish(draft.having(questions), settings)

    def cleaned(self, parts: Parts) -> Parts:
        """The parts with the export's marks taken out of their texts, and its sign for a blank made empty."""

        def text(cell: str) -> str:
            return "" if self.blank and re.fullmatch(self.blank, fold(cell)) else self.clean(cell)

        return parts | {part: parts[part].map(text) for part in ("answer", "key", "stem") if part in parts}


def as_question(name: str, stem: str, parts: Parts) -> Question:
    """A question from its parts. Points given by hand take the place of those that the system gave."""
    earned = parts.get("points")
    if earned is not None and "manual" in parts and parts["manual"].sample:
        rows = np.arange(len(earned))
        in_stack = np.where(parts["manual"].filled, len(rows) + rows, rows)
        earned = stack([earned, parts["manual"]]).take(in_stack)
    right = parts["key"] if "key" in parts and parts["key"].sample else None
    return Question(name, parts["answer"], stem, right=right, earned=earned, possible=parts.get("possible"))


def described(question: Question, parts: Parts) -> Question:
    """With what the columns of its type and its options say, on the rows of those who met it."""
    if "options" in parts:
        listed: Counter[str] = Counter()
        for texts, count in parts["options"].tally().items():
            listed.update(dict.fromkeys(filter(None, texts.split("\n")), count))
        # An option that one or two people alone were shown may be their own words.
        enough = min(FEW + 1, max(listed.values(), default=0))
        options = sorted((text for text, count in listed.items() if count >= enough), key=natural)
        question = replace(question, options=tuple(options))
    kinds = parts["kind"].take(parts["kind"].filled) if "kind" in parts else None
    kind = kinds.commonest if kinds else ""
    if kinds and squash(kind) not in _CHOICE | _SET | _TYPED:
        return replace(question, unusable=f"its type is {quoted(kinds, [kind])}, not multiple choice")
    return replace(question, is_set=squash(kind) in _SET, typed=squash(kind) in _TYPED)


def identified(persons: Ints, parts: Parts, layout: Layout, settings: Settings) -> tuple[Column, set[str]]:
    """The name of each entry's item, and the names of the items that cannot be told from another.

    An entry is one person's answer to one question: `persons` and each of the `parts` have a row for it.
    An id that always comes with one stem tells equal stems apart. Otherwise it is only a place on the page.
    """
    ids = (parts.get("item") or parts["stem"]).map(layout.clean).in_one_spelling()
    ambiguous: set[str] = set()
    if layout.by_stem and "stem" in parts:
        stems = parts["stem"].in_one_spelling()
        firsts = sorted(first_rows(ids.codes), key=lambda row: natural(ids[row]))
        has_one_stem_an_id = "item" in parts and combinations([ids, stems], len(ids)).max() < len(firsts)
        if has_one_stem_an_id:
            names = made_distinct(stems[row] or ids[row] for row in firsts)
            ids = ids.recode({ids[row]: name for row, name in zip(firsts, names, strict=True) if ids[row]})
        else:
            ids, ambiguous = numbered_by_use(persons, stems)
    # A text that stands where others have their question, for one or two people, is no question's name.
    known = {*settings.known_items, *(item.stem for item in settings.expect)}
    is_class = persons.max() >= SMALL_CLASS
    rare = [name for name, count in ids.tally().items() if is_class and count <= FEW and name not in known]
    in_words = [name for name in rare if " " in name or (name and not any(map(str.isdigit, name)))]
    return ids.recode({name: f"(rare question {n})" for n, name in enumerate(in_words, 1)}), ambiguous


def numbered_by_use(persons: Ints, stems: Column) -> tuple[Column, set[str]]:
    """With a number on a person's further entries under one name, and all the names concerned."""
    uses = pd.Series(persons).groupby([persons, stems.codes]).cumcount().to_numpy() * stems.filled
    if not uses.any():
        return stems, set()
    names = [f"{stem} ({use + 1})" if use else stem for stem, use in zip(stems.cells(), uses, strict=True)]
    shared = np.isin(stems.codes, stems.codes[uses > 0])
    return Column.of(stems.name, names), set(np.array(names, dtype=object)[shared])


def pivoted(
    n_persons: int, persons: Ints, items: Column, parts: Parts, ambiguous: set[str]
) -> list[Question]:
    """A question for each item of a list of answers, in order of first appearance.

    `persons` and `items` say whose each entry is, and to which item. Entries without an item are skipped,
    and the items named in `ambiguous` are unusable.
    """
    check_size(n_persons, len(items.values) - ("" in items.values))
    entries, questions = as_question("", "", parts), []
    by_item = np.split(np.argsort(items.codes, kind="stable"), np.cumsum(items.counts)[:-1])
    for name, rows in sorted(zip(items.values, by_item, strict=False), key=lambda pair: pair[1][0]):
        if not name:
            continue
        own: Parts = {part: parts[part].take(rows) for part in ("stem", "kind", "options") if part in parts}
        stem = own["stem"].commonest if "stem" in own and not name.startswith("(rare") else ""
        question = described(assemble([(persons[rows], entries.take(rows))], n_persons), own)
        unusable = "different questions share this text" if name in ambiguous else question.unusable
        questions.append(replace(question, name=name, stem=stem, unusable=unusable))
    return questions
