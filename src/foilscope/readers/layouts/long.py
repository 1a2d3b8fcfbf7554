"""A row per answer: person, item and response. Tables of the Item Response Warehouse are among these."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.errors import InputError
from foilscope.notes import counted
from foilscope.readers.draft import Draft, Question, pivot
from foilscope.readers.roles import role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, combinations, first_rows
from foilscope.readers.text import Matcher, fold, named, unwrapped, vocabulary

_ITEM = vocabulary("""item itemid itemname itemnumber itemno itemcode questionname questionnumber questionno
    question questionid qid""")
_ANSWER = vocabulary(
    "response answer choice option chosen selected selectedoption studentanswer text resp value"
)
_SCORE = vocabulary("score points correct iscorrect autoscore resp")
_RIGHT = vocabulary("key correctanswer rightanswer correctoption")
_MANY_REPEATS = 5


def recognises(table: Table) -> bool:
    item = table.find(*_ITEM)
    return item is not None and table.find(*_ANSWER) is not None and item.n_distinct > 1


def read(table: Table, settings: Settings) -> Draft | None:
    item, answer = table.find(*_ITEM), table.find(*_ANSWER)
    if item is None or answer is None:
        return None
    table = table.leave_out(~item.filled, "no item is named")
    table = replace(table, columns=[replace(column, role=role_of(column)) for column in table.columns])
    sitting = _sitting_columns(
        table.without(
            [table.find(*_ITEM), table.find(*_ANSWER), *table.matching("(item|question|answer|option)id")]
        ),
        settings,
    )
    return _pivoted(table, combinations((column.map(str.strip) for column in sitting), len(table)), settings)


def _sitting_columns(table: Table, settings: Settings) -> list[Column]:
    """The person, and whatever tells one sitting of theirs from another."""
    matcher = Matcher(table.names)
    by_name = dict(zip(table.names, table.columns, strict=True))
    ranked = [column for role in (Role.ID, Role.ACCOUNT, Role.PRIVATE) for column in table.with_role(role)]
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
    items = item.map(unwrapped).in_one_spelling()
    keep = "last" if settings.attempts == "last" else "first"
    pairs, others = sittings * len(items.values) + items.codes, table.without([item, answer, score, right])
    kept = ~pd.Series(pairs).duplicated(keep=keep).to_numpy()
    if (~kept).sum() >= _MANY_REPEATS and not settings.attempts:
        _refuse_hidden_sittings(others, pairs, ~kept)
    firsts = first_rows(sittings)
    questions = pivot(
        len(firsts),
        sittings[kept],
        items.take(kept),
        Question("", answer.map(unwrapped), right=right, earned=score and _points(score)).take(kept),
    )
    appearance = dict(zip(items.values, first_rows(items.codes), strict=True))
    questions.sort(key=lambda question: appearance[question.name])
    people = _person_columns(others, sittings, firsts)
    if not kept.all():
        message = f"Left out {counted(int((~kept).sum()), 'answer')} to an item that the person had answered"
        people = people.noting(
            "attempts", f"{message}, on {named('row', table.rows[~kept])}. The {keep} counts."
        )
    shuffled = _is_shuffled(sittings[kept], items.take(kept))
    return Draft(questions, people, naming="identities", shuffled=shuffled, attempts="oldest first")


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
    places = first_rows(items.codes)[items.codes[order := np.argsort(sittings, kind="stable")]]
    return bool(((np.diff(places) < 0) & (np.diff(sittings[order]) == 0)).any())


def _points(score: Column) -> Floats:
    words = {"true": "1", "false": "0", "yes": "1", "no": "0"}
    return score.map(lambda cell: words.get(fold(cell), cell))


def _person_columns(table: Table, sittings: Ints, firsts: Ints) -> Table:
    stripped = [column.map(str.strip) for column in table.columns]
    varying = [c for c in stripped if not np.array_equal(c.codes, c.codes[firsts][sittings])]
    people = replace(table, columns=stripped).without(varying).take(firsts)
    if not varying:
        return people
    names = named("column", (column.name for column in varying))
    return people.noting("columns_left_out", f"Left out {names}: the values vary within a person.")
