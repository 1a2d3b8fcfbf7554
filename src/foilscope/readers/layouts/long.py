"""A row per answer: person, item and response. Tables of the Item Response Warehouse are among these."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.readers.draft import Draft, pivot
from foilscope.readers.roles import role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, combinations, first_rows
from foilscope.readers.text import Matcher, counted, fold, named, tidy, vocabulary

_ITEM = vocabulary("""item itemid itemname itemnumber itemno itemcode questionname questionnumber questionno
    question questionid qid""")
_ANSWER = vocabulary(
    "response answer choice option chosen selected selectedoption studentanswer text resp value"
)
_SCORE = vocabulary("score points correct iscorrect autoscore resp")
_RIGHT = vocabulary("key correctanswer rightanswer correctoption")


def recognises(table: Table) -> bool:
    item = table.find(*_ITEM)
    return item is not None and table.find(*_ANSWER) is not None and item.n_distinct > 1


def read(table: Table, settings: Settings) -> Draft | None:
    item, answer = table.find(*_ITEM), table.find(*_ANSWER)
    if item is None or answer is None:
        return None
    table = table.leave_out(~item.filled, "no item is named")
    table = replace(table, columns=[replace(column, role=role_of(column)) for column in table.columns])
    sitting = _sitting_columns(table.without([table.find(*_ITEM), table.find(*_ANSWER)]), settings)
    return _pivoted(table, combinations((column.map(str.strip) for column in sitting), len(table)), settings)


def _sitting_columns(table: Table, settings: Settings) -> list[Column]:
    """The person, and whatever tells one sitting of theirs from another."""
    matcher = Matcher(table.names)
    by_name = dict(zip(table.names, table.columns, strict=True))
    ranked = [c for role in (Role.ID, Role.ACCOUNT, Role.PRIVATE) for c in table.columns if c.role is role]
    # A column that numbers the rows is no person's id.
    ranked.sort(key=lambda column: (not column.filled.all(), len(column.values) == len(table)))
    person = by_name.get(matcher.find(settings.id or "") or "") if settings.id else next(iter(ranked), None)
    if person is None:
        raise InputError("This table has a row per answer, but no column of persons. Name it with --id.")
    if not person.filled.all():
        raise InputError(
            f"Column {person.name} names no person on {named('row', table.rows[~person.filled])}."
        )
    occasion = matcher.find(settings.occasion) if settings.occasion else None
    return [
        person,
        *(c for c in table.columns if c.role in (Role.OCCASION, Role.ATTEMPT) or c.name == occasion),
    ]


def _pivoted(table: Table, sittings: Ints, settings: Settings) -> Draft:
    item, answer, right = table.find(*_ITEM), table.find(*_ANSWER), table.find(*_RIGHT)
    assert item is not None
    assert answer is not None
    score = table.without([answer]).find(*_SCORE)
    items = _one_spelling(item)
    keep = "last" if settings.attempts == "last" else "first"
    kept = ~pd.Series(sittings * len(items.values) + items.codes).duplicated(keep=keep).to_numpy()
    firsts = first_rows(sittings)
    questions = pivot(
        len(firsts),
        sittings[kept],
        items.take(kept),
        answer.take(kept),
        right=None if right is None else right.take(kept).map(tidy),
        earned=None if score is None else _points(score)[kept],
    )
    appearance = dict(zip(items.values, first_rows(items.codes), strict=True))
    questions.sort(key=lambda question: appearance[question.name])
    people = _person_columns(table.without([item, answer, score, right]), sittings, firsts)
    if not kept.all():
        message = f"Left out {counted(int((~kept).sum()), 'answer')} to an item that the person had answered"
        people = people.noting(
            "attempts", f"{message}, on {named('row', table.rows[~kept])}. The {keep} counts."
        )
    return Draft(questions, people, naming="identities", attempts="oldest first")


def _one_spelling(item: Column) -> Column:
    spelling = {fold(name): tidy(name) for name in sorted(item.values, reverse=True)}
    return item.map(lambda name: spelling[fold(name)])


def _points(score: Column) -> Ints:
    words = {"true": "1", "false": "0", "yes": "1", "no": "0"}
    return score.map(lambda cell: words.get(fold(cell), cell)).numbers()


def _person_columns(table: Table, sittings: Ints, firsts: Ints) -> Table:
    stripped = [column.map(str.strip) for column in table.columns]
    varying = [c for c in stripped if not np.array_equal(c.codes, c.codes[firsts][sittings])]
    people = replace(table, columns=stripped).without(varying).take(firsts)
    if not varying:
        return people
    names = named("column", (column.name for column in varying))
    return people.noting("columns_left_out", f"Left out {names}: the values vary within a person.")
