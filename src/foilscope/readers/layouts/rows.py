"""The shape with a row per answer: person, item and response."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.arrays import Ints, Mask
from foilscope.errors import InputError
from foilscope.notes import counted
from foilscope.readers.draft import Draft
from foilscope.readers.layouts.layout import Layout, Parts, identified, pivoted
from foilscope.readers.roles import role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, combinations, first_rows
from foilscope.readers.text import Matcher, fold, named

# With so many repeated pairs of a person and an item, another column may explain them.
_MANY_REPEATS = 5
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0", "correct": "1", "incorrect": "0"}


def find(table: Table, layout: Layout) -> Parts:
    """Each part's column. Its pattern lists squashed headings, the likeliest first."""
    assert not callable(layout.parts)
    parts: Parts = {}
    for part, headings in layout.parts.items():
        if column := table.without(parts.values()).find(*headings.split()):
            parts[part] = column
    return parts


def read(table: Table, layout: Layout, settings: Settings) -> Draft | None:
    """A row of the draft for each sitting, and a question for each item. Of repeated answers, one counts."""
    parts = find(table, layout)
    item = parts.get("item") or parts.get("stem")
    if "answer" not in parts or not item or not item.sample:
        return None
    table = table.leave_out(~item.filled, "no item is named")
    parts = find(table, layout)
    others = table.without(parts.values())
    others = others.with_roles({column: role_of(column) for column in others.columns})

    telling = _sitting_columns(others.without(others.matching("(item|question|answer|option)id")), settings)
    sittings = combinations((column.map(str.strip) for column in telling), len(table))
    firsts = first_rows(sittings)
    people = _person_columns(others, sittings, firsts)
    parts = _with_own_points(layout.cleaned(parts), sittings, firsts)
    items, ambiguous = identified(sittings, parts, layout, settings)
    appearance = dict(zip(items.values, first_rows(items.codes), strict=True))

    keep = "last" if settings.attempts == "last" else "first"
    pairs = sittings * len(items.values) + items.codes
    repeats = pd.Series(pairs).duplicated(keep=keep).to_numpy()
    if repeats.sum() >= _MANY_REPEATS and not settings.attempts:
        _refuse_hidden_sittings(others, pairs, repeats)
    if repeats.any():
        answers, rows = counted(int(repeats.sum()), "answer"), named("row", table.rows[repeats])
        message = f"Left out {answers} to an item that the person had answered, on {rows}. The {keep} counts."
        people = people.noting("attempts", message)
        parts = {part: column.take(~repeats) for part, column in parts.items()}
        sittings, items = sittings[~repeats], items.take(~repeats)
    questions = pivoted(len(firsts), sittings, items, parts, ambiguous)
    questions.sort(key=lambda question: appearance[question.name])
    return Draft(questions, people, naming="identities", shuffled=_is_shuffled(sittings, items))


def _sitting_columns(table: Table, settings: Settings) -> list[Column]:
    """The person, and whatever tells one sitting of theirs from another."""
    matcher = Matcher(table.names)
    by_name = dict(zip(table.names, table.columns, strict=True))
    ranked = [column for role in (Role.ID, Role.ACCOUNT, Role.PRIVATE) for column in table.with_role(role)]
    # A column that numbers the rows is no person's id.
    ranked.sort(key=lambda column: (not column.filled.all(), len(column.values) == len(table)))
    person = by_name.get(matcher.find(settings.id) or "") if settings.id else next(iter(ranked), None)
    if person is None:
        raise InputError("This table has a row per answer, but no column of persons. Name it with --id.")
    if not person.filled.all():
        rows = named("row", table.rows[~person.filled])
        raise InputError(f"Column {person.name} names no person on {rows}.")
    occasion = matcher.find(settings.occasion) if settings.occasion else None
    also = [Role.OCCASION, Role.ATTEMPT]
    # Two people may share a first name or a last one.
    if person.role is Role.PRIVATE and not settings.id:
        also.append(Role.PRIVATE)
    return [person, *(column for column in table.columns if column.role in also or column.name == occasion)]


def _with_own_points(parts: Parts, sittings: Ints, firsts: Ints) -> Parts:
    """A column of points that is the same on all of each person's rows holds their totals."""
    if "points" not in parts:
        return parts
    points = parts["points"].map(lambda cell: _TRUTH.get(fold(cell), cell))
    are_totals = points.n_distinct > 2 and np.array_equal(points.codes, points.codes[firsts][sittings])
    others = {part: column for part, column in parts.items() if part != "points"}
    return others if are_totals else others | {"points": points}


def _refuse_hidden_sittings(others: Table, pairs: Ints, repeats: Mask) -> None:
    """If one column explains the repeats, they are other occasions, people or items, and not attempts."""
    for column in others.columns:
        if (
            column.role in (None, Role.GROUP, Role.VERSION, Role.ID)
            and 4 * column.n_distinct <= len(column)
            and not pd.Series(pairs * len(column.values) + column.codes).duplicated().any()
        ):
            raise InputError(
                f"The same person and item recur on {named('row', others.rows[repeats][:5])} and later, "
                f'each time with another {column.name}. Give --occasion "{column.name}" to keep them all, '
                "or --attempts first or last."
            )
    if repeats.mean() > 0.5:
        raise InputError(
            "Most rows repeat a person and an item. Name the column of persons with --id, or give "
            "--attempts first or last."
        )


def _is_shuffled(sittings: Ints, items: Column) -> bool:
    """Whether anyone's items are listed in another order than that in which they first appear."""
    order = np.argsort(sittings, kind="stable")
    places = first_rows(items.codes)[items.codes[order]]
    return bool(((np.diff(places) < 0) & (np.diff(sittings[order]) == 0)).any())


def _person_columns(table: Table, sittings: Ints, firsts: Ints) -> Table:
    """A row for each sitting, with the columns whose value is the same on all of its rows."""
    stripped = [column.map(str.strip) for column in table.columns]
    varying = [c for c in stripped if not np.array_equal(c.codes, c.codes[firsts][sittings])]
    people = replace(table, columns=stripped).without(varying).take(firsts)
    if not varying:
        return people
    names = named("column", (column.name for column in varying))
    return people.noting("columns_left_out", f"Left out {names}: the values vary within a person.")
