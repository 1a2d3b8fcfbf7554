"""The shape with a row per person and a group of columns per item."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foilscope.arrays import Mask
from foilscope.readers.draft import NOT_SHOWN, Draft, Question
from foilscope.readers.layouts.layout import (
    Group,
    Layout,
    Parts,
    as_question,
    described,
    identified,
    numbered_by_use,
    pivoted,
)
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Table, stack
from foilscope.readers.text import folded, made_distinct, tidy


def find(table: Table, patterns: Mapping[str, str]) -> list[Group]:
    """The groups of columns, given a pattern of squashed headings for each part.

    Columns belong together by what `#` (a number) or `*` (any text) stands for in their headings.
    Headings may repeat: the nth column of one part then goes with the nth of another. A pattern that is
    only `*` matches whatever is left, so it counts only together with another part.
    """
    found: dict[tuple[str, int], Parts] = defaultdict(dict)
    free = dict(zip(table.columns, table.squashed, strict=True))
    for part, pattern in sorted(patterns.items(), key=lambda pair: -len(pair[1])):
        regex = re.compile(pattern.replace("*", "(.*)").replace("#", r"0*(\d{1,6})"))
        uses: Counter[str] = Counter()
        for column, heading in list(free.items()):
            if match := regex.fullmatch(heading):
                token = match[match.lastindex or 0]
                found[token, uses[token]][part] = column
                uses[token] += 1
                del free[column]
    fewest = min(2, len(patterns))
    whole = [(token, own) for (token, _), own in found.items() if "answer" in own and len(own) >= fewest]
    places = {column: place for place, column in enumerate(table.columns)}
    if "#" in patterns["answer"]:
        return [Group(token, "", parts) for token, parts in sorted(whole, key=lambda pair: int(pair[0]))]
    groups = []
    for token, parts in sorted(whole, key=lambda pair: places[pair[1]["answer"]]):
        bare = next((parts[part].name for part in parts if patterns[part] == "*"), None)
        name = bare or (token if token.isdecimal() else parts["answer"].name)
        groups.append(Group(name, name if patterns["answer"] == "*" else "", parts))
    return groups


def read(table: Table, layout: Layout, settings: Settings) -> Draft | None:
    """A question for each group of columns, or for each id or stem if a group holds different questions."""
    groups = layout.parts(table, settings) if callable(layout.parts) else find(table, layout.parts)
    if not groups:
        return None
    people = table.without(column for group in groups for column in group.parts.values())
    unseen = [_unseen(group.parts, layout) for group in groups]
    groups = [group._replace(parts=layout.cleaned(group.parts)) for group in groups]
    excluded = {"absent": np.all(unseen, axis=0)}
    identities = [group.parts[part] for group in groups for part in ("item", "stem") if part in group.parts]
    if any(len(folded(column.sample)) > 1 for column in identities):
        questions = _by_identity(groups, len(table), layout, settings)
        return Draft(questions, people, excluded, naming="identities", shuffled=True)
    questions = [_by_place(group, rows, layout) for group, rows in zip(groups, unseen, strict=True)]
    names = made_distinct(question.name for question in questions)
    questions = [replace(question, name=name) for question, name in zip(questions, names, strict=True)]
    return Draft(questions, people, excluded, layout.naming)


def _by_place(group: Group, unseen: Mask, layout: Layout) -> Question:
    """The one question that everyone met in this group of columns."""
    name, stem, parts = group
    stem = stem or _constant(parts.get("stem"))
    if layout.naming != "numbers":
        name = stem if layout.by_stem else _constant(parts.get("item")) or name
    answers = parts["answer"].put(unseen, NOT_SHOWN)
    return described(as_question(name or stem, stem, parts | {"answer": answers}), parts)


def _by_identity(groups: list[Group], n_persons: int, layout: Layout, settings: Settings) -> list[Question]:
    """Where questions were drawn or shuffled, the groups are stacked into one list of answers."""
    empty = Column.constant("", n_persons)
    present = {part for group in groups for part in group.parts}
    entries = {part: stack([group.parts.get(part, empty) for group in groups]) for part in present}
    persons = np.tile(np.arange(n_persons), len(groups))
    items, ambiguous = identified(persons, entries, layout, settings)
    items, twice = numbered_by_use(persons, items)
    return pivoted(n_persons, persons, items, entries, ambiguous | twice)


def _unseen(parts: Parts, layout: Layout) -> Mask:
    """The rows that were not shown a question. A skipped one still has its points, key, stem or a sign."""
    signs = [parts[part].filled for part in ("answer", "key", "points", "item", "stem") if part in parts]
    return ~np.any(signs, axis=0) & bool(len(signs) > 1 or layout.blank)


def _constant(column: Column | None) -> str:
    return tidy(min(column.sample)) if column and column.sample else ""
