"""A table that no layout recognises is read as a column an item only if nothing shows it to be more."""

import re
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import Draft
from foilscope.readers.layouts.columns import family
from foilscope.readers.privacy import FEW, SMALL_CLASS
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, combinations
from foilscope.readers.text import Matcher, named

_ROWS_TRIED, _COLUMNS_TRIED = 400, 60
# The log of the odds against a column following from another by chance.
_LEAST_EVIDENCE = 10
_AS_GROUPS = 'Describe its columns, as in --columns "answer=Resp *,key=Key *,points=Pts *"'
_AS_ROWS = 'Describe its columns, as in --columns "item=Task,answer=Given,key=Right" with --id for the person'


def proven(draft: Draft, settings: Settings) -> Draft:
    """The draft, with a note if it has points that go unread. Columns that the key names are items."""
    items = [replace(question.answers, name=question.name) for question in draft.questions]
    known = Matcher(settings.known_items)
    unsure = [column for column in items if known.find(column.name) is None]
    if any(re.search(r"\d ?/ ?\d+[.,]\d\d$", column.name) for column in unsure):
        raise InputError("The columns hold points, not answers. Export the students' responses.")
    for seen, advice in (
        (_person_on_many_rows(draft, items, settings), _AS_ROWS),
        (not settings.scale and _following(items, unsure), _AS_GROUPS),
        (_constant_family(items, unsure), _AS_GROUPS),
        (_foreign_rows(draft, items), "Remove what is no person's"),
    ):
        if seen:
            raise InputError(
                f"This is no plain table with a row per person and a column per item: {seen}. {advice}. "
                "If it is one after all, give --layout wide."
            )
    points = [column.name for column in draft.people.with_role(Role.TOTAL) if family(column.name)]
    if len(points) >= max(2, len(items)):
        return draft.noting(
            "export", f"Each question seems to have its points, which go unread. {_AS_GROUPS}."
        )
    return draft


def _person_on_many_rows(draft: Draft, items: list[Column], settings: Settings) -> str:
    """In a row per answer, some column lists the same questions or options for every person."""
    columns = [*draft.people.columns, *items]
    if len(items) > 20 or len(draft) < SMALL_CLASS or draft.people.with_role(Role.COUNT):
        return ""
    chosen, persons = (
        Matcher(settings.person_columns),
        draft.people.with_role(Role.ID, Role.ACCOUNT, Role.PRIVATE),
    )
    if any(2 * len(column.values) > len(draft) for column in persons if column.role is not Role.ID):
        return ""
    unknown = [
        c for c in columns if c.role in (None, Role.OTHER, Role.TEXT, Role.ID) and not chosen.find(c.name)
    ]
    repeated = [c for c in {*persons, *unknown} if 3 <= len(c.values) <= len(draft) / 3]
    for person in sorted(repeated, key=lambda column: (-len(column.values), column.name)):
        for listed in (column for column in repeated if column in unknown and column is not person):
            if family(listed.name) == family(person.name) != "":
                continue
            if listed.role is not None and len(items) > 3:
                continue
            sizes = np.bincount(combinations([person, listed], len(draft)))
            is_crossed = len(sizes) >= max(
                3 * len(person.values), len(person.values) * len(listed.values) / 2
            )
            is_sparse = person in persons and len(items) <= 3 and len(sizes) == len(draft)
            if is_sparse or (is_crossed and np.bincount(sizes).max() >= max(12, 0.97 * len(sizes))):
                return f"each value of {person.name} is on several rows, one for each {listed.name}"
    return ""


def _following(items: list[Column], unsure: list[Column]) -> str:
    """Points and marks follow from the answers: rows that agree in one column agree in the other."""
    codes = np.column_stack([column.codes[:_ROWS_TRIED] for column in items])
    alike = np.column_stack(
        [np.unique(c, return_index=True)[1][np.unique(c, return_inverse=True)[1]] for c in codes.T]
    )
    sizes = np.array([len(column.values) for column in items])
    found = {}
    for column in unsure[: _COLUMNS_TRIED // 2] + unsure[_COLUMNS_TRIED // 2 :][-_COLUMNS_TRIED // 2 :]:
        own, place = column.codes[:_ROWS_TRIED], items.index(column)
        counts = np.bincount(own[column.filled[:_ROWS_TRIED]], minlength=1)
        surprise = -np.log(np.sum((counts / max(1, counts.sum())) ** 2) or 1)
        richer = (sizes > sizes[place]) | (np.arange(len(items)) < place)
        sources = (own[alike] == own[:, None]).all(axis=0) & richer
        sources &= (counts.sum() - sizes) * surprise > _LEAST_EVIDENCE
        if sources.any():
            found[column.name] = items[sources.argmax()].name
    if len(found) < max(2, min(len(items), _COLUMNS_TRIED) / 6):
        return ""
    return f"{named('column', found)} follow from others, as points do from answers"


def _constant_family(items: list[Column], unsure: list[Column]) -> str:
    """Keys and points possible are the same for everyone, in a whole family of numbered columns."""
    varying = {family(column.name) for column in items if column.n_distinct > 1}
    constant = [c.name for c in unsure if c.n_distinct == 1 and family(c.name) not in {"", *varying}]
    if len(constant) < 2 or len(items[0]) < SMALL_CLASS // 2:
        return ""
    return f"{named('column', constant)} are the same for everyone, as keys are"


def _foreign_rows(draft: Draft, items: list[Column]) -> str:
    """A second header or a footer has values of its own in columns where people chose among a few."""
    offered = [column for column in items if 2 * (column.counts <= FEW).sum() <= len(column.values) + 2]
    if len(draft) < SMALL_CLASS or len(offered) < max(3, len(items) / 2):
        return ""
    rows = np.r_[:3, len(draft) - 5 : len(draft)]
    texts = [[c.counts[c.codes[row]] == 1 and len(c[row].strip()) > 1 for c in offered] for row in rows]
    foreign = np.mean(texts, axis=1) > (0.5 if len(draft) >= 2 * SMALL_CLASS else 0.9)
    rows = draft.people.rows[rows[foreign]]
    return f"{named('row', rows)} has values that nobody else has, as a header or a footer does" * bool(
        len(rows)
    )
