"""Answer strings, a character per item: as lines of text, or as one column of a table."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.readers.answers.options import first_labels
from foilscope.readers.draft import MARK, Draft, check_size
from foilscope.readers.layouts import fields, wide
from foilscope.readers.layouts.key_rows import with_unmarked_key
from foilscope.readers.layouts.layout import Layout
from foilscope.readers.roles import role_by_name
from foilscope.readers.settings import FormMap, Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import squash, tidy, vocabulary
from foilscope.responses import Missing

_NAMES = vocabulary("answers responses answerstring responsestring string pattern response answer")
_ITEMAN = r"\s*\d{1,4} +\S +\S +\d{1,3}\s*"


def recognises(table: Table) -> bool:
    return table.names == [""] or _string_column(table) is not None


def _string_column(table: Table) -> Column | None:
    coded = [
        c for c in table.columns if all(len(value) == 1 for value in c.sample) and not role_by_name(c.name)
    ]
    candidates = table.columns if any(table.names) else table.columns[-1:]
    found = [column for column in candidates if _holds_strings(column)] if len(coded) <= 2 else []
    return found[0] if len(found) == 1 else None


def _holds_strings(column: Column) -> bool:
    values = [value for value in column.values[:100] if value.strip()]
    if not values or role_by_name(column.name):
        return False
    is_named = not column.name or squash(column.name) in _NAMES
    pattern = r"[A-JTFNOXa-j0-9 .*_?-]{3,}" if is_named else r"[A-JTF .*_-]{5,}|[a-j .*_-]{5,}"
    longest = max(map(len, values))
    matching = sum(re.fullmatch(pattern, value) is not None for value in values)
    return matching >= 0.8 * len(values) and 2 * sum(len(value) == longest for value in values) >= len(values)


def read(table: Table, layout: Layout, settings: Settings) -> Draft | None:
    if table.names == [""]:
        return _from_lines(table.leave_out(~table.columns[0].where(bool), "empty"), settings)
    table = table.leave_out(table.empty_rows(), "empty")
    column = _string_column(table)
    return None if column is None else with_unmarked_key(_as_wide(table, column), settings)


def _from_lines(table: Table, settings: Settings) -> Draft:
    if _is_iteman(table):
        return _iteman(table)
    length = settings.key_length or len(settings.expect) or None
    table, key = fields.without_preface(table, length, settings.positions)
    lines = table.columns[0]
    if settings.positions:
        spans = fields.parse(settings.positions)
        columns = fields.cut(lines, spans)
        if skipped := fields.skipped(lines, spans):
            message = (
                f"Left out characters {skipped}. If one names the version, add it to --positions as form=."
            )
            table = table.noting("columns_left_out", message)
    else:
        columns = _guess(lines, len(key) or length, settings.forms or {})
    draft = _as_wide(replace(table, columns=columns), columns[-1])
    if not key:
        return with_unmarked_key(draft, settings)
    if len(key) != len(draft.questions):
        raise InputError(f"The key line has {len(key)} entries, but the answers have {len(draft.questions)}.")
    return draft.having(
        replace(q, right=Column.constant(label, len(draft)))
        for q, label in zip(draft.questions, key, strict=True)
    )


def _guess(lines: Column, length: int | None, forms: FormMap) -> list[Column]:
    """A version's letter may run into the id and the answers. A form map tells its place and its values."""
    n_positions = max(map(len, forms.values()), default=0)
    at = max(map(len, lines.values), default=0) - n_positions - 1
    if at < 0 or len(forms) < 2 or not {line[at : at + 1] for line in lines.values} <= set(forms):
        return fields.guess(lines, length)
    *others, answers = fields.guess(lines.map(lambda line: f"{line[:at]} {line[at + 1 :]}"), n_positions)
    return [*others, replace(lines.map(lambda line: line[at]), name="form"), answers]


def _as_wide(table: Table, strings: Column) -> Draft:
    spaced = not any(value[1::2].strip() for value in strings.values) and max(map(len, strings.values)) > 2
    answers = strings.map(lambda value: value[::2]) if spaced else strings
    items = [replace(column, name=str(n)) for n, column in enumerate(characters(answers), 1)]
    people = []
    for place, column in enumerate(table.without([strings]).columns, 1):
        name = column.name or ("id" if place == 1 else f"column {place}")
        people.append(replace(column, name=name, role=role_by_name(name) or Role.OTHER))
    return replace(wide.from_columns(replace(table, columns=[*people, *items])), naming="none")


def characters(strings: Column) -> list[Column]:
    """A column for each position. A string that ends early leaves the rest empty."""
    width = max(map(len, strings.values), default=0)
    check_size(len(strings), width)
    columns = []
    for points in fields.code_points(strings.values).T:
        codes, used = pd.factorize(points)
        columns.append(Column.coded("", codes[strings.codes], [tidy(chr(point)) for point in used]))
    return columns


def _is_iteman(table: Table) -> bool:
    patterns = [_ITEMAN, r".+", r"\s*[0-9]+\s*", r"\s*[YNyn0-9]+\s*"]
    return len(table) > 4 and all(re.fullmatch(p, table.columns[0][row]) for row, p in enumerate(patterns))


def _iteman(table: Table) -> Draft:
    """Older Iteman: a control line, then the key, the options per item and the flags for including each."""
    length, omitted, not_reached, id_length = table.columns[0][0].split()
    n_items, start = int(length), int(id_length)
    key, counts, flags = (table.columns[0][row].strip() for row in (1, 2, 3))
    if {len(key), len(counts), len(flags)} != {n_items}:
        raise InputError(f"Lines 2 to 4 need a character for each of the {n_items} items of line 1.")
    body = table.leave_out(np.arange(len(table)) < 4, "the control lines")
    spans = {"id": [slice(0, start)]} if start else {}
    columns = fields.cut(body.columns[0], spans | {"answers": [slice(start, start + n_items)]})
    draft = _as_wide(replace(body, columns=columns), columns[-1])
    return draft.having(
        replace(
            question.recode({not_reached: MARK[Missing.NOT_REACHED], omitted: ""}),
            right=Column.constant(label, len(draft)),
            options=first_labels(int(count), "1" if label.isdigit() else "A" if label.isupper() else "a"),
            closed=True,
            unusable="its flag says not to include it" if flag in "Nn0" else "",
        )
        for question, label, count, flag in zip(draft.questions, key, counts, flags, strict=True)
    )
