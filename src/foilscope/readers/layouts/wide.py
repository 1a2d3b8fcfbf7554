"""The shape with a row per person and a column per item."""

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
from foilscope.readers.roles import is_free_text, is_numeric, role_by_name, role_by_values, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import Matcher, fold, number, select, squash, tidy


def read(table: Table, layout: Layout, settings: Settings) -> Draft:
    has_header = any(table.names)
    table = _without_question_row(table) if has_header else table
    table = assign_roles(_with_stray_columns_marked(table, has_header), settings)
    table = table if has_header else _numbered(table)
    draft = from_columns(table, bool(settings.first_row_is_key))
    return _with_details(draft) if has_header else replace(draft, naming="none")


def from_columns(table: Table, first_row_is_key: bool = False) -> Draft:
    """The columns without a role are the items."""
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
        if len(found := [column for column in columns if column]) == len(columns) > 0:
            are_points = all(map(is_numeric, found))
            are_keys = all(column.n_distinct == 1 for column in found) and suffix == "correct"
            pairs = zip(draft.questions, found, strict=True)
            if are_keys or are_points:
                draft = draft.having(
                    replace(q, right=c) if are_keys else replace(q, earned=c) for q, c in pairs
                )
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
    alone = [
        c for c in columns if c.counts[c.codes[0]] == 1 and len(tidy(c[0])) > 1 and len(c.values) < len(c)
    ]
    coded = [column for column in alone if sum(len(value) > 1 for value in column.sample) == 1]
    if len(columns) < 3 or len(alone) < len(columns) or (len(coded) < len(alone) / 2 and len(table) < 12):
        return table
    titled = [
        replace(column, title=tidy(column[0])) if column in alone else column for column in table.columns
    ]
    return replace(table, columns=titled).leave_out(np.arange(len(table)) == 0, "a second header, with texts")


def is_void(cell: str) -> bool:
    return not cell.strip().strip("-–—")


def _spacer_rows(table: Table) -> Mask:
    """Without ids an empty row is a person who answered nothing, unless several end the file."""
    empty = table.rows_of(is_void)
    if not empty.any() or any(column.role and column.filled[~empty].all() for column in table.columns):
        return empty
    trailing = np.logical_and.accumulate(table.empty_rows()[::-1])[::-1]
    return trailing & (trailing.sum() > 1)


def assign_roles(table: Table, settings: Settings) -> Table:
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
    if role := role_of(column):
        return role
    if not is_free_text(column):
        return None
    if column.n_distinct >= 0.9 * len(column) and not column.name and _are_codes(column.sample):
        return Role.ID
    return Role.OTHER if is_numeric(column) else role_by_values(column) or Role.TEXT


def _are_codes(values: list[str]) -> bool:
    return 2 * sum(re.fullmatch(r"[\w-]*\d\w*", value) is not None for value in values) > len(values)


def family(name: str) -> str:
    """Q1, Q12 and Q3b are one family. A name without a number is in none."""
    found = re.match(r"(\D*)\d", fold(name))
    return found[1] + "#" if found else ""


def _labels(column: Column) -> dict[str, int]:
    """How often each label occurs. A to E count as one, since a small class may not use them all."""
    counts: Counter[str] = Counter()
    for value, count in zip(column.values[:300], column.counts.tolist(), strict=False):
        if tidy(value) not in KIND:
            label = fold(value) if (digits := number(value)) is None else f"{digits:g}"
            counts["a" if label in ("b", "c", "d", "e") else label] += count
    return counts


@dataclass(frozen=True)
class _Likeness:
    """What the sure items have in common. `labels` is empty if each has options of its own."""

    families: set[str]
    labels: set[str]

    @classmethod
    def of(cls, core: list[Column]) -> "_Likeness":
        answers = [labels for column in core if (labels := _labels(column))]
        uses = Counter(label for labels in answers for label in labels)
        shared = {label for label, count in uses.items() if count > 1 or label == "a"}
        fitting = sum(_share(labels, shared) >= 0.5 for labels in answers)
        return cls({family(c.name) for c in core} - {""}, shared if fitting >= 0.7 * len(answers) else set())

    def fits(self, column: Column) -> bool:
        return _share(_labels(column), self.labels) >= 0.5


def _share(counts: dict[str, int], labels: set[str]) -> float:
    return sum(count for label, count in counts.items() if label in labels) / max(1, sum(counts.values()))


def _unlike_items(candidates: list[Column], known: set[str | None], settings: Settings) -> list[Column]:
    core = [column for column in candidates if column.name in known] or _in_families(candidates)
    unlike = (
        _outside(core, candidates, bool(known))
        if core
        else [c for c in _odd_ones(candidates) if not _is_question(c.name)]
    )
    # A key without names has as many entries as there are items.
    return [] if settings.key_length == len(candidates) and not core else unlike


def _is_question(name: str) -> bool:
    return name.endswith(("?", ":")) or name.count(" ") >= 4


def _in_families(candidates: list[Column]) -> list[Column]:
    sizes = Counter(family(column.name) for column in candidates)
    members = [column for column in candidates if family(column.name) and sizes[family(column.name)] >= 2]
    members = [column for column in members if not _is_measure(column)] or members
    return members if 2 * len(members) >= len(candidates) else []


def _outside(core: list[Column], candidates: list[Column], keyed: bool) -> list[Column]:
    likeness = _Likeness.of(core)
    sizes = Counter(family(column.name) for column in candidates)
    first, last, sure = candidates.index(core[0]), candidates.index(core[-1]), set(core)
    names = {column.name for column in core}

    def is_item(place: int, column: Column) -> bool:
        own = family(column.name)
        # Q1_confidence says something about an item that the key names.
        if keyed and (found := re.fullmatch(r"(.*\d)[ _.-]*[^\W\d]{2,}", column.name)) and found[1] in names:
            return False
        if len(column.values) == 1 and len(column) >= SMALL_CLASS and sizes[own] < 2:
            return False
        # Among lettered items, a column of words that the key passes over asks for names or remarks.
        if keyed and likeness.labels and _is_answer_in_words(column) and not likeness.fits(column):
            return False
        if own in likeness.families or (own and sizes[own] >= 2 and not _is_measure(column)):
            return True
        plausible = likeness.fits(column) if likeness.labels else not _is_measure(column)
        return plausible and (first < place < last or bool(own) or not likeness.families)

    return [c for place, c in enumerate(candidates) if c not in sure and not is_item(place, c)]


def _odd_ones(candidates: list[Column]) -> list[Column]:
    constant = [c for c in candidates if len(c.values) == 1 and len(c) >= SMALL_CLASS and len(c[0]) > 1]
    likeness = _Likeness.of(candidates)
    if likeness.labels and len(candidates) >= 4:
        return [
            column
            for column in candidates
            if column.sample and (not likeness.fits(column) or _sprawls(column, likeness))
        ]
    return [column for column in candidates if _is_measure(column) or column in constant]


def _sprawls(column: Column, likeness: _Likeness) -> bool:
    """A total shares its low values with the options, but has many more."""
    return is_numeric(column) and column.n_distinct > 2 * len(likeness.labels) and _is_measure(column)


def _is_measure(column: Column) -> bool:
    return column.n_distinct > 12 and is_numeric(column) and not column.order
