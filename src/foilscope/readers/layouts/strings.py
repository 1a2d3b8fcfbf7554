"""Answer strings, a character per item: as lines of text, or as one column of a table."""

import re
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import MARK, Draft, check_size
from foilscope.readers.layouts import fields, wide
from foilscope.readers.roles import role_by_name
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import squash, tidy
from foilscope.responses import Missing

_NAMES = set(
    [
        "answers",
        "responses",
        "answerstring",
        "responsestring",
        "string",
        "pattern",
        "responsepattern",
        "response",
        "answer",
    ]
)
_ITEMAN = re.compile(r"\s*(\d{1,4}) +(\S) +(\S) +(\d{1,3})\s*")


def recognises(table: Table) -> bool:
    return table.names == [""] or _string_column(table) is not None


def _string_column(table: Table) -> Column | None:
    if sum(all(len(value) == 1 for value in column.sample) for column in table.columns) > 6:
        return None
    found = [column for column in table.columns if _holds_strings(column)]
    return found[0] if len(found) == 1 else None


def _holds_strings(column: Column) -> bool:
    values = [value for value in column.values[:100] if value.strip()]
    if not values or (column.name and squash(column.name) not in _NAMES and role_by_name(column.name)):
        return False
    if squash(column.name) in _NAMES:
        pattern = r"[A-JTFNOXa-j0-9 .*_?-]{3,}"
    else:
        pattern = r"[A-JTFa-j .*_-]{5,}" if column.name else r"[A-JTFa-j .*_-]{5,}|[0-9 .*_-]{12,}"
    matching = sum(re.fullmatch(pattern, value) is not None for value in values)
    return matching >= 0.8 * len(values) and 2 * sum(len(v) == max(map(len, values)) for v in values) >= len(
        values
    )


def read(table: Table, settings: Settings) -> Draft | None:
    if table.names == [""]:
        return _from_lines(table.leave_out(~table.columns[0].where(bool), "empty"), settings)
    table = table.leave_out(table.empty_rows(), "empty")
    column = _string_column(table)
    return None if column is None else _as_wide(table, column, settings)


def _from_lines(table: Table, settings: Settings) -> Draft:
    if len(table) > 4 and (control := _ITEMAN.fullmatch(table.columns[0][0])) and _has_flags(table):
        return _iteman(table, control, settings)
    length = settings.key_length or len(settings.expect) or None
    table, key = fields.without_preface(table, length, settings.positions)
    lines = table.columns[0]
    spans = fields.parse(settings.positions) if settings.positions else None
    columns = fields.cut(lines, spans) if spans else fields.guess(lines, len(key) or length)
    draft = _as_wide(replace(table, columns=columns), columns[-1], settings)
    if not key:
        return draft
    if len(key) != len(draft.questions):
        raise InputError(f"The key line has {len(key)} entries, but the answers have {len(draft.questions)}.")
    return draft.having(
        replace(q, right=_constant(label, len(draft))) for q, label in zip(draft.questions, key, strict=True)
    )


def _constant(label: str, n_rows: int) -> Column:
    return Column.coded("", np.zeros(n_rows, dtype=np.int8), [label])


def _as_wide(table: Table, strings: Column, settings: Settings) -> Draft:
    if all(not value[1::2].strip() for value in strings.values) and max(map(len, strings.values)) > 2:
        answers = strings.map(lambda value: value[::2])
    else:
        answers = strings
    items = [replace(column, name=str(n)) for n, column in enumerate(characters(answers), 1)]
    others = [
        replace(
            column,
            name=column.name or f"column {place}",
            role=column.role or (Role.ID if place == 1 and not column.name else None),
        )
        for place, column in enumerate(table.columns, 1)
        if column is not strings
    ]
    people = [
        replace(column, role=column.role or role_by_name(column.name) or Role.OTHER) for column in others
    ]
    draft = wide.from_columns(replace(table, columns=[*people, *items]))
    return replace(draft, naming="none")


def characters(strings: Column) -> list[Column]:
    """A column for each position. A string that ends early leaves the rest empty."""
    width = max(map(len, strings.values), default=0)
    check_size(len(strings), width)
    columns = []
    for points in fields.code_points(strings.values).T:
        used, codes = np.unique(points, return_inverse=True)
        columns.append(Column.coded("", codes[strings.codes], [tidy(chr(point)) for point in used]))
    return columns


def _has_flags(table: Table) -> bool:
    return (
        re.fullmatch(r"\s*[YN0-9]+\s*", table.columns[0][3], re.IGNORECASE) is not None
        and len(table.columns[0][2].strip()) > 2
        and table.columns[0][2].strip().isdecimal()
    )


def _iteman(table: Table, control: re.Match[str], settings: Settings) -> Draft:
    """Older Iteman: a control line, then the key, the options per item and the flags for including each."""
    n_items, omitted, not_reached, id_width = int(control[1]), control[2], control[3], int(control[4])
    key, counts, flags = (table.columns[0][row].strip() for row in (1, 2, 3))
    if {len(key), len(counts), len(flags)} != {n_items}:
        raise InputError(
            f"Lines 2 to 4 need a character for each of the {n_items} items that line 1 announces."
        )
    body = table.leave_out(np.arange(len(table)) < 4, "the control lines")
    spans = {"id": [slice(0, id_width)]} if id_width else {}
    columns = fields.cut(body.columns[0], spans | {"answers": [slice(id_width, id_width + n_items)]})
    draft = _as_wide(replace(body, columns=columns), columns[-1], settings)
    codes = {not_reached: MARK[Missing.NOT_REACHED], omitted: ""}
    return draft.having(
        replace(
            question.recode(codes),
            right=_constant(label, len(draft)),
            options=tuple(
                chr(ord("1" if label.isdigit() else "A" if label.isupper() else "a") + i)
                for i in range(int(count))
            ),
            closed=True,
            unusable="its flag says not to include it" if flag in "Nn0" else "",
        )
        for question, label, count, flag in zip(draft.questions, key, counts, flags, strict=True)
    )
