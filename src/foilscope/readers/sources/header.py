"""Find the header among a sheet's rows, and set aside titles, totals and the like."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.errors import InputError
from foilscope.readers.roles import role_by_name
from foilscope.readers.sources.grid import Grid
from foilscope.readers.table import Column, Table
from foilscope.readers.text import fold, natural, number, tidy

_LOOK_AHEAD = 40
_RULE = re.compile(r"\s*(```\w*|[-–—][-–— ]*|[-=_+|: ]{3,})?\s*")
SUMMARY = re.compile(
    r"((grand|overall|class|group|item) )?(totals?|sum|summe|mean|average|median|count|sd|std|max|min)"
    r"( score| points)?:?|(%|percent|number|n|#) correct:?"
)


def under_headers(grid: Grid) -> list[Table]:
    """One table, or several where exports were pasted together, each with its own header."""
    table, widths = without_rules(grid.table), grid.widths
    empty = table.empty_rows()
    content = np.flatnonzero(~empty)
    if not len(content):
        return [table.take(content)]
    top = content[_header_position(table, content)]
    if top > content[0]:
        message = f"Left out the text above the table, which starts on row {table.rows[top]}."
        table = table.noting("rows_left_out", message)
    # A row of bare separators may be a person who answered nothing; a blank line never is.
    body = (np.arange(len(table)) >= top) & ~(empty & (widths[table.rows - 1] <= 1))
    table = table if body.all() else table.take(body)
    table = _without_footer(table)
    if not (starts := _other_headers(table)):
        return [_under_header(table, widths)]
    parts = [table.take(slice(start, end)) for start, end in pairwise([0, *starts, len(table)])]
    return [_under_header(replace(part, notes=()) if n else part, widths) for n, part in enumerate(parts)]


def _person_headings(table: Table) -> list[Column]:
    """The columns whose first cell is a heading such as id or name, and no value of theirs."""
    headed = [column for column in table.columns[:50] if len(column[0]) > 1 and role_by_name(column[0])]
    return [c for c in headed if c.counts[c.codes[0]] <= 1 + len(table) / 10 and not re.search(r"\d", c[0])]


def _other_headers(table: Table) -> list[int]:
    """Where a header starts that has the first one's columns on people, but other questions."""
    anchors = _person_headings(table)
    agreeing = sum((column.codes == column.codes[0] for column in anchors), np.zeros(len(table)))
    # Several such rows together are one header.
    headers = np.flatnonzero(np.diff(agreeing > len(anchors) / 2, prepend=0) > 0).tolist()
    if len(headers) < 2 or (len(anchors) < 2 and len(anchors[0].values) < len(table) / 2):
        return []
    return [row for before, row in pairwise(headers) if table.row(row) != table.row(before)]


def _under_header(table: Table, widths: Ints) -> Table:
    if not _lacks_header(table):
        table = _named(table, widths)
        table = table.leave_out(
            (np.arange(len(table)) == 0) & _starts_with_units(table), "units, not a person"
        )
    table = table.leave_out(_summary_rows(table), "totals or averages, not a person")
    _check_widths(table, widths)
    return table.without(column for column in table.columns if not column.name and _is_margin(table, column))


def without_rules(table: Table) -> Table:
    """Without code fences and lines of dashes, unless the same dashes stand for blanks in other rows."""
    rules = table.rows_of(_RULE.fullmatch)
    if not rules.any() or not (rules := rules & ~table.empty_rows()).any():
        return table
    others = table.take(~rules).columns
    if len(others) == 1:
        blanks = {"-" * len(line) for line in others[0].values if "-" in line}
    else:
        blanks = {cell.strip() for column in others for cell in column.values[:300]}
    could_be_people = table.rows_of(lambda cell: cell.strip() in blanks)
    return table.leave_out(rules & ~could_be_people, "a rule, not a person")


def _is_margin(table: Table, column: Column) -> bool:
    """Without a header, an empty column between others is an item that nobody answered."""
    if column.sample or any(table.names):
        return not column.sample
    place = table.columns.index(column)
    return not all(any(c.sample for c in side) for side in (table.columns[:place], table.columns[place:]))


def _header_position(table: Table, content: Ints) -> int:
    columns = (map(tidy, column.values[column.codes[content[:_LOOK_AHEAD]]]) for column in table.columns)
    rows = [list(row) for row in zip(*columns, strict=True)]
    # The corner above a column of ids is often empty.
    sizes = [sum(map(bool, row[1:])) + 1 for row in rows]
    fullest = max(sizes)
    place = next(i for i, size in enumerate(sizes) if size == fullest or size >= max(3, 0.6 * fullest))
    while place + 4 < len(rows) and _names_columns_better(rows[place + 1], rows[place], rows[place + 2 :]):
        place += 1
    return place


def _names_columns_better(row: list[str], above: list[str], below: list[list[str]]) -> bool:
    """Whether `above` only groups the columns, or describes the export, and `row` names them."""
    names = [(place, cell) for place, cell in enumerate(row) if cell and number(cell) is None]
    distinct = len(set(row) - {""})
    unseen = all(cell != later[place] for place, cell in names for later in below)
    return unseen and 2 * len(names) >= distinct and distinct > len(set(above) - {""}) + 1


def _like_first_row(table: Table) -> Mask:
    same = np.ones(len(table), dtype=bool)
    for column in table.columns:
        same &= column.codes == column.codes[0]
    return same


def _lacks_header(table: Table) -> bool:
    columns = [column for column in table.columns if tidy(column[0])]
    if any(map(_starts_with_answer_string, columns)):
        return True
    is_headed = _person_headings(table) and len(set(table.row(0))) == len(table.columns)
    if (is_headed and min(len(tidy(column[0])) for column in columns) > 1) or _names_right_answers(table):
        return False
    copies = _like_first_row(table).sum()
    cells = [tidy(column[0]) for column in columns]
    recurs = [column.counts[column.codes[0]] > copies + (len(tidy(column[0])) > 1) for column in columns]
    answers = [cell for cell, again in zip(cells, recurs, strict=True) if again or len(cell) == 1]
    if 2 * len(answers) <= len(cells):
        return False
    in_order = sorted(answers, key=natural) in (answers, answers[::-1])
    return len(set(answers)) < len(answers) or (not in_order and 2 * sum(recurs) > len(cells))


def _names_right_answers(table: Table) -> bool:
    """Items may be named by their right answers, as when children name pictures."""
    cells = table.row(0)
    are_commonest = [column.counts.argmax() == column.codes[0] for column in table.columns]
    return (
        len(set(cells)) == len(cells) > 2
        and all(map(str.isalpha, cells))
        and min(map(len, cells)) > 1
        and np.mean(are_commonest) > 0.7
    )


def _starts_with_answer_string(column: Column) -> bool:
    first, *others = column.values[:50]
    alike = sum(len(other) == len(first) for other in others) > len(others) / 2
    return (
        alike
        and re.fullmatch(r"[A-E .*]{4,}|[a-e .*]{5,}|[0-9 .*]{5,}", first) is not None
        and bool(first.strip())
    )


def _named(table: Table, widths: Ints) -> Table:
    names = table.row(0)
    repeats = _like_first_row(table)[1:] & (not _names_right_answers(table))
    width = widths[table.rows[0] - 1]
    table = table.take(slice(1, None)).leave_out(repeats, "the header again")
    one_longer = len(table) > 0 and (widths[table.rows - 1] == width + 1).all()
    if one_longer and table.columns[width].sample and len(table.columns[0].values) == len(table):
        # R writes no name above its row names.
        names = ["", *names[:-1]]
    else:
        _check_overflow(table, width)
    columns = [replace(column, name=name) for column, name in zip(table.columns, names, strict=True)]
    return replace(table, columns=columns)


def _starts_with_units(table: Table) -> bool:
    cells = table.row(0) if len(table) > 2 else []
    if not any(cells) or not all(re.fullmatch(r"|-|%|\[.*\]|\(.*\)", cell) for cell in cells):
        return False
    return any(
        not cell and column.filled[1:].all() for cell, column in zip(cells, table.columns, strict=True)
    )


def _check_overflow(table: Table, width: int) -> None:
    for column in table.columns[width:]:
        if column.filled.any():
            raise InputError(
                f"Row {table.rows[column.filled][0]} has more cells than the header's {width}. "
                "A cell that holds the separator needs quotation marks around it."
            )


def _check_widths(table: Table, widths: Ints) -> None:
    """A cell lost from a row would shift its answers, so short rows pass only where all are trimmed."""
    used = [place for place, column in enumerate(table.columns) if column.name or column.sample]
    if not used:
        return
    found, needed = widths[table.rows - 1], used[-1] + 1
    short = found < needed
    if not short.any():
        return
    short &= ~table.empty_rows()
    ends_empty = any((~column.filled[found == place + 1]).any() for place, column in enumerate(table.columns))
    if short.sum() == 1 or (short.any() and ends_empty):
        raise InputError(
            f"Row {table.rows[short][0]} has {found[short][0]} cells where {needed} are needed, so its "
            "answers cannot be placed. Give each missing answer an empty cell, or remove the row."
        )


def _without_footer(table: Table) -> Table:
    footer = np.zeros(len(table), dtype=bool)
    if len(table.columns) > 2:
        longest = max(
            (len(cell) for i in range(1, min(len(table), 4)) for cell in table.row(i)[:1]), default=0
        )
        for position in range(len(table) - 1, max(len(table) - 10, 3), -1):
            first, *others = table.row(position)
            if any(others) or (first and (len(first) <= 2 * longest or first.count(" ") < 2)):
                break
            footer[position] = bool(first)
    return table.leave_out(footer, "a remark below the table")


def _summary_rows(table: Table) -> Mask:
    found, words = np.zeros(len(table), dtype=bool), set()
    for position in {*range(min(2, len(table))), *range(max(len(table) - 10, 0), len(table))}:
        cells = [(column, fold(column[position])) for column in table.columns]
        labels = [
            (column, cell) for column, cell in cells if cell.strip("-") and number(cell.strip("%")) is None
        ]
        found[position] = bool(labels) and all(
            SUMMARY.fullmatch(cell) and column.counts[column.codes[position]] == 1 for column, cell in labels
        )
        words |= {cell for _, cell in labels if found[position]}
    # Max and Min are also people's names, and such rows of statistics do not come alone.
    return found & (words not in ({"max"}, {"min"}))
