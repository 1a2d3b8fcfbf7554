"""The shape with a row per person and a column per item, in which the items must be told from the rest.

Names and values settle most columns. For the others, the columns that the key names, or else the families of
names such as Q1 to Q30, show what an item looks like in this file.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from foilscope.arrays import Mask
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import KIND, Draft, Question
from foilscope.readers.layouts.key_rows import KEY_ID, with_key_rows
from foilscope.readers.layouts.layout import Layout
from foilscope.readers.privacy import SMALL_CLASS, is_code
from foilscope.readers.roles import is_free_text, is_numeric, role_by_name, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import SAMPLE, Column, Role, Table
from foilscope.readers.text import Matcher, fold, number, select, squash, tidy


def read(table: Table, layout: Layout, settings: Settings) -> Draft:
    """A question for each column that is an item. The other columns describe the people."""
    has_header = any(table.names)
    table = _without_question_row(table) if has_header else table
    table = _with_roles(_with_stray_columns_marked(table, has_header), settings)
    table = table if has_header else _numbered(table)
    draft = from_columns(table, bool(settings.first_row_is_key))
    return _with_details(draft) if has_header else replace(draft, naming="none")


def from_columns(table: Table, first_row_is_key: bool = False) -> Draft:
    """The draft of a table in which just the items have no role. Rows that hold a key are taken out."""
    table = table.leave_out(_spacer_rows(table), "empty")
    items = [column for column in table.columns if column.role is None]
    if repeated := [name for name, count in Counter(column.name for column in items).items() if count > 1]:
        raise InputError(f"Two columns have the same name: {listing(repeated)}. Give each item its own.")
    questions = [Question(c.name, c, stem=c.title, options=c.order, texts=c.labels) for c in items]
    return with_key_rows(Draft(questions, table.without(items)), first_row_is_key)


def _with_details(draft: Draft) -> Draft:
    """Columns such as Q1_score and Q1_correct, if every item has one, hold its points or its key."""
    details = {squash(column.name): column for column in draft.people.with_role(Role.TOTAL)}
    for suffix in ("score", "points", "mark", "correct"):
        columns = [details.get(squash(question.name) + suffix) for question in draft.questions]
        found = [column for column in columns if column]
        if not found or len(found) < len(columns):
            continue
        pairs = zip(draft.questions, found, strict=True)
        if suffix == "correct" and all(column.n_distinct == 1 for column in found):
            draft = draft.having(replace(question, right=column) for question, column in pairs)
        elif all(map(is_numeric, found)):
            draft = draft.having(replace(question, earned=column) for question, column in pairs)
    return draft


def _with_stray_columns_marked(table: Table, has_header: bool) -> Table:
    """A first column of distinct values without a name holds ids; other nameless columns are remarks."""
    columns = list(table.columns)
    for place, column in enumerate(columns):
        if column.name or column.role:
            continue
        distinct = column.n_distinct >= column.filled.sum() > 1
        if place == 0 and distinct and (has_header or max(map(len, column.sample)) > 1):
            columns[place] = replace(column, name="id" if has_header else "", role=Role.ID)
        elif has_header:
            columns[place] = replace(column, name=f"no. {place + 1} (no name)", role=Role.OTHER)
    return replace(table, columns=columns)


def _numbered(table: Table) -> Table:
    """A table without a header, with its items numbered from 1."""
    columns, n_items = [], 0
    for place, column in enumerate(table.columns, 1):
        n_items += column.role is None
        name = column.name or (str(n_items) if column.role is None else f"column {place}")
        columns.append(replace(column, name=name))
    message = "There is no header, so the items are numbered from 1."
    return replace(table, columns=columns).noting("no_header", message)


def _without_question_row(table: Table) -> Table:
    """A second header row holds the questions' texts, or units: words that nobody gave as an answer."""
    if len(table) < 4 or any(map(KEY_ID.fullmatch, table.row(0))):
        return table
    columns = [column for column in table.columns if tidy(column[0]) and role_by_name(column.name) is None]
    are_titled = all(c.count_of(0) == 1 and len(tidy(c[0])) > 1 and len(c.values) < len(c) for c in columns)
    # In a small class a person's words can be unique too, unless everyone else answered in letters.
    n_coded = sum(sum(len(value) > 1 for value in column.sample) == 1 for column in columns)
    if len(columns) < 3 or not are_titled or (n_coded < len(columns) / 2 and len(table) < 12):
        return table
    titled = [replace(c, title=tidy(c[0])) if c in columns else c for c in table.columns]
    return replace(table, columns=titled).leave_out(np.arange(len(table)) == 0, "a second header, with texts")


def is_void(cell: str) -> bool:
    """Whether a cell holds nothing but spaces and dashes."""
    return not cell.strip().strip("-–—")


def _spacer_rows(table: Table) -> Mask:
    """Without ids an empty row is a person who answered nothing, unless several end the file."""
    empty = table.rows_of(is_void)
    if not empty.any() or any(column.role and column.filled[~empty].all() for column in table.columns):
        return empty
    trailing = np.logical_and.accumulate(table.empty_rows()[::-1])[::-1]
    return trailing & (trailing.sum() > 1)


def _with_roles(table: Table, settings: Settings) -> Table:
    """The same table, in which only the items have no role."""
    names = table.names
    set_aside = select(names, [*settings.person_columns, *settings.ignore], strict=False)
    chosen = set(select(names, settings.items)) if any(names) else set()
    matcher = Matcher(names)
    known = {matcher.find(name) for name in settings.known_items} - {None}
    roles: dict[Column, Role | None] = {}
    for column in table.columns:
        if column.name in set_aside or (chosen and column.name not in chosen):
            roles[column] = role_of(column) or Role.OTHER
        elif column.name in chosen or column.name in known:
            roles[column] = None
        else:
            roles[column] = _evident_role(column)
    if not chosen:
        candidates = [column for column in table.columns if roles[column] is None]
        for column in _unlike_items(candidates, known, settings):
            roles[column] = Role.TEXT if _is_answer_in_words(column) else Role.OTHER
    return table.with_roles(roles)


def _is_answer_in_words(column: Column) -> bool:
    return bool(family(column.name)) and not all(map(is_code, column.sample)) and not is_numeric(column)


def _evident_role(column: Column) -> Role | None:
    """The role that a column shows by itself, without a look at the others."""
    if (role := role_of(column)) or not is_free_text(column):
        return role
    n_codes = sum(re.fullmatch(r"[\w-]*\d\w*", value) is not None for value in column.sample)
    if not column.name and column.n_distinct >= 0.9 * len(column) and n_codes > len(column.sample) / 2:
        return Role.ID
    return Role.OTHER if is_numeric(column) else Role.TEXT


def family(name: str) -> str:
    """Q1, Q12 and Q3b are one family. A name without a number is in none."""
    found = re.match(r"(\D*)\d", fold(name))
    return found[1] + "#" if found else ""


def _labels(column: Column) -> dict[str, int]:
    """How often each label occurs. A to E count as one, since a small class may not use them all."""
    counts: Counter[str] = Counter()
    for value, count in zip(column.values[:SAMPLE], column.counts.tolist(), strict=False):
        if tidy(value) not in KIND:
            label = fold(value) if (digits := number(value)) is None else f"{digits:g}"
            counts["a" if label in ("b", "c", "d", "e") else label] += count
    return counts


@dataclass(frozen=True)
class _ItemProfile:
    """What the sure items have in common. `labels` is empty if each has options of its own."""

    families: set[str]
    labels: set[str]

    @classmethod
    def of(cls, sure: list[Column]) -> "_ItemProfile":
        answers = [labels for column in sure if (labels := _labels(column))]
        uses = Counter(label for labels in answers for label in labels)
        shared = {label for label, count in uses.items() if count > 1 or label == "a"}
        fitting = sum(_share(labels, shared) >= 0.5 for labels in answers)
        families = {family(column.name) for column in sure} - {""}
        return cls(families, shared if fitting >= 0.7 * len(answers) else set())

    def fits(self, column: Column) -> bool:
        """Whether half of the column's answers or more are among the items' labels."""
        return _share(_labels(column), self.labels) >= 0.5


def _share(counts: dict[str, int], labels: set[str]) -> float:
    return sum(count for label, count in counts.items() if label in labels) / max(1, sum(counts.values()))


def _unlike_items(candidates: list[Column], known: set[str | None], settings: Settings) -> list[Column]:
    """The candidates that are no items, judged by those that the key knows or that form families."""
    if sure := [column for column in candidates if column.name in known] or _in_families(candidates):
        return _outside(sure, candidates, bool(known))
    # A key without names has as many entries as there are items.
    if settings.key_length == len(candidates):
        return []
    return [column for column in _odd_ones(candidates) if not _is_question(column.name)]


def _is_question(name: str) -> bool:
    return name.endswith(("?", ":")) or name.count(" ") >= 4


def _in_families(candidates: list[Column]) -> list[Column]:
    sizes = Counter(family(column.name) for column in candidates)
    members = [column for column in candidates if family(column.name) and sizes[family(column.name)] >= 2]
    members = [column for column in members if not _is_measure(column)] or members
    return members if 2 * len(members) >= len(candidates) else []


def _outside(sure: list[Column], candidates: list[Column], keyed: bool) -> list[Column]:
    """The candidates that resemble the `sure` items too little. With `keyed`, the key named those."""
    profile = _ItemProfile.of(sure)
    sizes = Counter(family(column.name) for column in candidates)
    first, last = candidates.index(sure[0]), candidates.index(sure[-1])
    certain, names = set(sure), {column.name for column in sure}

    def is_item(place: int, column: Column) -> bool:
        own = family(column.name)
        # Q1_confidence says something about an item that the key names.
        if keyed and (found := re.fullmatch(r"(.*\d)[ _.-]*[^\W\d]{2,}", column.name)) and found[1] in names:
            return False
        if len(column.values) == 1 and len(column) >= SMALL_CLASS and sizes[own] < 2:
            return False
        # Among lettered items, a column of words that the key passes over asks for names or remarks.
        if keyed and profile.labels and _is_answer_in_words(column) and not profile.fits(column):
            return False
        if own in profile.families or (own and sizes[own] >= 2 and not _is_measure(column)):
            return True
        plausible = profile.fits(column) if profile.labels else not _is_measure(column)
        return plausible and (first < place < last or bool(own) or not profile.families)

    return [c for place, c in enumerate(candidates) if c not in certain and not is_item(place, c)]


def _odd_ones(candidates: list[Column]) -> list[Column]:
    """Without sure items, the candidates that are unlike most of the others."""
    profile = _ItemProfile.of(candidates)
    if profile.labels and len(candidates) >= 4:
        # A total shares its low values with the options, but has many more.
        totals = [c for c in candidates if _is_measure(c) and c.n_distinct > 2 * len(profile.labels)]
        return [c for c in candidates if c.sample and (not profile.fits(c) or c in totals)]
    constant = [c for c in candidates if len(c.values) == 1 and len(c) >= SMALL_CLASS and len(c[0]) > 1]
    return [column for column in candidates if _is_measure(column) or column in constant]


def _is_measure(column: Column) -> bool:
    """Whether a column has more different numbers than an item has options."""
    return column.n_distinct > 12 and is_numeric(column) and not column.order
