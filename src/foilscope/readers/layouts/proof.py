"""A table that no layout recognises is read as a column an item only if nothing shows it to be more.

Each test here returns what it saw, in words for the user, or "" if it saw nothing.
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import permutations

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import Draft
from foilscope.readers.layouts.wide import family
from foilscope.readers.privacy import FEW, SMALL_CLASS, looks_like_name
from foilscope.readers.roles import is_numeric
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, combinations, first_rows
from foilscope.readers.text import Matcher, fold, named, squash

# So many rows and columns are enough to show how a table is built.
_ROWS_TRIED, _COLUMNS_TRIED = 400, 60
# One column follows from another if their agreement has a chance below e to the minus this.
_LEAST_EVIDENCE = 10
_ITEM_NAME = re.compile(r"(q|item|question)[ _.]?\d{1,3}\b.*", re.IGNORECASE)
_WORTH = re.compile(r"\d ?/ ?\d+[.,]\d\d$|\([\d.,]+ (pts|points?)\)$")
_AS_GROUPS = (
    'Name the items with --items, or the parts as in --columns "answer=Resp *,key=Key *,points=Pts *"'
)
_AS_ROWS = 'Name the person with --id, and the parts as in --columns "item=Task,answer=Given,key=Right"'


def refuse_unless_plain(draft: Draft, settings: Settings) -> None:
    """Refuse the draft with what was seen. A column that the key names is an item, whatever it looks like."""
    items = [replace(question.answers, name=question.name) for question in draft.questions]
    known = Matcher(settings.known_items)
    unsure = [column for column in items if known.find(column.name) is None]
    is_unscored = not (settings.scale or settings.key)
    for seen, advice in (
        (_turned_round(draft, unsure), "Turn it round, as with a spreadsheet's Paste Transposed"),
        (_person_on_many_rows(draft, items, settings), _AS_ROWS),
        (not settings.scale and (_following(items, unsure) or _families(unsure)), _AS_GROUPS),
        (is_unscored and _points(draft, unsure), "Export the answers, or give --scale"),
        (_foreign_rows(draft, items), "Remove what is no person's"),
    ):
        if seen:
            raise InputError(
                f"This is no plain table with a row per person and a column per item: {seen}. {advice}. "
                "If it is one after all, give --layout wide."
            )


def _turned_round(draft: Draft, unsure: list[Column]) -> str:
    """People may stand across the top, and their names must not become the items'."""
    labels = [c for c in [*draft.people.columns, *unsure[:2]] if c.n_distinct == len(draft) > 2]
    is_headed = any(squash(column.name) in ("item", "question") for column in labels)
    are_listed = is_headed or any(all(map(_ITEM_NAME.fullmatch, column.sample)) for column in labels)
    names = [column for column in unsure if looks_like_name(column.name) and column.name.count(" ") < 4]
    are_people = 2 * len(names) > len(unsure) > len(draft) > 2
    return "the rows are questions" if are_listed or are_people else ""


def _person_on_many_rows(draft: Draft, items: list[Column], settings: Settings) -> str:
    """In a row per answer, some column lists the same questions or options for every person."""
    persons = draft.people.with_role(Role.ID, Role.ACCOUNT, Role.PRIVATE)
    chosen = Matcher(settings.person_columns)
    are_distinct = any(2 * len(c.values) > len(draft) for c in persons if c.role is not Role.ID)
    if len(items) > 20 or len(draft) < SMALL_CLASS or are_distinct or draft.people.with_role(Role.COUNT):
        return ""
    unknown = [c for c in draft.people.with_role(Role.OTHER, Role.TEXT, Role.ID) if not chosen.find(c.name)]
    repeated = [c for c in {*persons, *unknown, *items} if 3 <= len(c.values) <= len(draft) / 3]
    repeated.sort(key=lambda column: (-len(column.values), column.name))
    for person, listed in permutations(repeated, 2):
        are_kin = family(listed.name) and family(listed.name) == family(person.name)
        if are_kin or not (listed in items or (listed in unknown and len(items) <= 3)):
            continue
        # By design, the pairs that occur all have the same number of rows. By chance they would not.
        n_rows = np.bincount(combinations([person, listed], len(draft)))
        is_crossed = len(n_rows) >= len(person.values) * max(3, len(listed.values) / 2)
        is_balanced = np.bincount(n_rows).max() >= max(12, 0.97 * len(n_rows))
        is_sparse = person in persons and len(items) <= 3 and len(n_rows) == len(draft)
        if is_sparse or (is_crossed and is_balanced):
            return f"each value of {person.name} is on several rows, one for each {listed.name}"
    return ""


def _following(items: list[Column], unsure: list[Column]) -> str:
    """Points and marks follow from the answers: rows that agree in one column agree in the other.

    Two rows agree by chance with probability sum(share^2). That has to happen once for each row beyond the
    source's number of values, which gives the evidence that it is no chance.
    """
    if not unsure:
        return ""
    codes = [column.take(slice(_ROWS_TRIED)).codes for column in items]
    # For each row and column, the first row with the same value in that column.
    alike = np.column_stack([first_rows(column)[column] for column in codes])
    n_values, found = np.array([len(column.values) for column in items]), []
    for column in unsure[:: len(unsure) // _COLUMNS_TRIED * 2 + 1]:
        place = items.index(column)
        own = codes[place]
        counts = np.bincount(own[column.filled[:_ROWS_TRIED]], minlength=1)
        agreement = np.sum((counts / max(1, counts.sum())) ** 2)
        evidence = -np.log(agreement or 1) * (counts.sum() - n_values)
        could_be_source = (n_values > n_values[place]) | (np.arange(len(items)) < place)
        is_source = could_be_source & (own[alike] == own[:, None]).all(axis=0)
        if np.any(is_source & (evidence > _LEAST_EVIDENCE)):
            found.append(column.name)
    is_many = len(found) >= max(2, min(len(items), _COLUMNS_TRIED / 2) / 6)
    return f"{named('column', found)} follow from others, as points do from answers" if is_many else ""


def _families(columns: list[Column]) -> str:
    """Families such as Q1 and Q1_key have the same numbers. Q1a and Q1b, or two scales, are items."""
    families: dict[tuple[str, str], dict[str, Column]] = defaultdict(dict)
    for column in columns:
        if found := re.fullmatch(r"(\D*)(\d+)[ _.-]*(\D*)", fold(column.name)):
            families[found[1], found[3]][found[2]] = column
    large = {kin: members for kin, members in families.items() if len(members) >= 3}
    for ((prefix, _), first), ((other_prefix, suffix), second) in permutations(large.items(), 2):
        if first.keys() != second.keys():
            continue
        labels = [{text for c in members.values() for text in c.sample} for members in (first, second)]
        # The second family may hold the key, a box for each option, or the points.
        are_constant = all(column.n_distinct == 1 for column in second.values()) and len(columns[0]) > FEW + 2
        both_ticked = (np.any(a.numbers() * second[n].numbers()) for n, a in first.items())
        are_boxes = labels[1] == {"0", "1"} and not any(both_ticked)
        are_numbers = all(map(str.isalpha, labels[0])) and all(map(str.isdecimal, labels[1]))
        if are_constant or are_boxes or are_numbers or (prefix == other_prefix and len(suffix) > 1):
            names = [next(iter(members.values())).name for members in (first, second)]
            return f"each question has several columns, such as {names[0]} and {names[1]}"
    return ""


def _points(draft: Draft, unsure: list[Column]) -> str:
    """Points show by a worth in each heading, or by adding up to the total. Scores of 0 and 1 can be read."""
    if any(_WORTH.search(column.name) and is_numeric(column) for column in unsure):
        return "the columns hold points, not answers"
    totals = draft.people.with_role(Role.TOTAL)
    if not totals or not unsure or not all(map(is_numeric, unsure)):
        return ""
    points = np.nan_to_num([column.take(slice(_ROWS_TRIED)).numbers() for column in unsure])
    gaps = [np.abs(points.sum(axis=0) - total.take(slice(_ROWS_TRIED)).numbers()) for total in totals]
    is_total = any(np.mean(gap < 0.05) > 0.8 for gap in gaps) and not np.isin(points, (0, 1)).all()
    return "the columns add up to the total, as points do" if is_total else ""


def _foreign_rows(draft: Draft, items: list[Column]) -> str:
    """A second header or a footer has values of its own in columns where people chose among a few."""
    offered = [column for column in items if 2 * (column.counts <= FEW).sum() <= len(column.values) + 2]
    if len(draft) < SMALL_CLASS or len(offered) < max(3, len(items) / 2):
        return ""
    rows = np.r_[:3, len(draft) - 5 : len(draft)]
    is_foreign = np.array([[_is_foreign(column, row) for column in offered[:_COLUMNS_TRIED]] for row in rows])
    most_by_chance = 0.5 if len(draft) >= 2 * SMALL_CLASS else 0.9
    rows = draft.people.rows[rows[is_foreign.mean(axis=1) > most_by_chance]]
    seen = f"the values on {named('row', rows)} are nobody else's, like a header's or a footer's"
    return seen if len(rows) else ""


def _is_foreign(column: Column, row: int) -> bool:
    text, usual = column[row].strip(), column.commonest
    return column.count_of(row) == 1 and (len(text) > 1 or (text.isdigit() and usual.isalpha()))
