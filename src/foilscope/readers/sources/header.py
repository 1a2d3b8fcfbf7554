"""Find the header among a sheet's rows, and set aside titles, totals and the like."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.errors import InputError
from foilscope.readers.roles import role_by_name
from foilscope.readers.sources.grid import Grid
from foilscope.readers.table import SAMPLE, Column, Table
from foilscope.readers.text import fold, natural, number, tidy

# The header is sought among so many of the first rows that hold anything.
_LOOK_AHEAD = 40
# A cell of a ruled line or of a code fence.
_RULE = re.compile(r"\s*(```\w*|[-–—][-–— ]*|[-=_+|: ]{3,})?\s*")
_ANSWER_STRING = re.compile(r"[A-E .*]{4,}|[a-e .*]{5,}|[0-9 .*]{5,}")
# The label of a row of totals or averages.
SUMMARY = re.compile(
    r"((grand|overall|class|group|item) )?(totals?|sum|summe|mean|average|median|count|sd|std|max|min)"
    r"( score| points)?:?|(%|percent|number|n|#) correct:?"
)


def under_headers(grid: Grid) -> list[Table]:
    """The grid as one table, or as several where exports were pasted together, each with its header."""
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
    """The columns whose first cell is a heading such as id or name, which few later cells repeat."""
    headed = [column for column in table.columns[:50] if len(column[0]) > 1 and role_by_name(column[0])]
    return [c for c in headed if c.count_of(0) <= 1 + len(table) / 10 and not re.search(r"\d", c[0])]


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
    """With the first row as the columns' names, if it is a header, and without rows that are no people."""
    if not _lacks_header(table):
        table = _named(table, widths)
        if _starts_with_units(table):
            table = table.leave_out(np.arange(len(table)) == 0, "units, not a person")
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
        blanks = {cell.strip() for column in others for cell in column.values[:SAMPLE]}
    could_be_people = table.rows_of(lambda cell: cell.strip() in blanks)
    return table.leave_out(rules & ~could_be_people, "a rule, not a person")


def _is_margin(table: Table, column: Column) -> bool:
    """Without a header, an empty column between others is an item that nobody answered."""
    if column.sample or any(table.names):
        return not column.sample
    place = table.columns.index(column)
    return not all(any(c.sample for c in side) for side in (table.columns[:place], table.columns[place:]))


def _header_position(table: Table, content: Ints) -> int:
    """The header's place among the rows `content`: the first that is nearly as full as the fullest."""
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
    """Whether the first row is a person's: its cells are single characters, or recur below as answers do."""
    columns = [column for column in table.columns if tidy(column[0])]
    cells = [tidy(column[0]) for column in columns]
    if any(map(_starts_with_answer_string, columns)):
        return True
    is_headed = _person_headings(table) and len(set(table.row(0))) == len(table.columns)
    if (is_headed and min(map(len, cells)) > 1) or _names_right_answers(table):
        return False
    # A header may be repeated whole, and a name of several characters may be given once by accident.
    n_copies = _like_first_row(table).sum()
    recurs = [c.count_of(0) > n_copies + (len(cell) > 1) for c, cell in zip(columns, cells, strict=True)]
    answers = [cell for cell, again in zip(cells, recurs, strict=True) if again or len(cell) == 1]
    if len(answers) <= len(cells) / 2:
        return False
    # Headings such as 1, 2, 3 look like answers, but are all different and in order.
    in_order = sorted(answers, key=natural) in (answers, answers[::-1])
    return len(set(answers)) < len(answers) or (not in_order and sum(recurs) > len(cells) / 2)


def _names_right_answers(table: Table) -> bool:
    """Whether the items are named by their right answers, as when children name pictures."""
    cells = table.row(0)
    are_words = all(cell.isalpha() and len(cell) > 1 for cell in cells)
    are_commonest = [column.counts.argmax() == column.codes[0] for column in table.columns]
    return are_words and len(set(cells)) == len(cells) > 2 and bool(np.mean(are_commonest) > 0.7)


def _starts_with_answer_string(column: Column) -> bool:
    """Whether the first cell is a string of answers, as long as most of those below it."""
    first, *others = column.values[:50]
    n_as_long = sum(len(other) == len(first) for other in others)
    return bool(first.strip() and _ANSWER_STRING.fullmatch(first) and n_as_long > len(others) / 2)


def _named(table: Table, widths: Ints) -> Table:
    """With the first row as the columns' names, and without its repeats further down."""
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
    """Whether the first row holds only units, as in (s) or %, and is empty where no other row is."""
    cells = table.row(0) if len(table) > 2 else []
    if not any(cells) or not all(re.fullmatch(r"|-|%|\[.*\]|\(.*\)", cell) for cell in cells):
        return False
    return any(column.filled[1:].all() for column in table.columns if not tidy(column[0]))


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
    """Without remarks in the last rows: three words or more in the first cell, far longer than an id."""
    if len(table.columns) <= 2:
        return table
    longest_id = max(map(len, map(tidy, table.columns[0].take(slice(1, 4)).values)), default=0)
    footer = np.zeros(len(table), dtype=bool)
    for position in range(len(table) - 1, max(len(table) - 10, 3), -1):
        first, *others = table.row(position)
        is_remark = len(first) > 2 * longest_id and first.count(" ") >= 2
        if any(others) or (first and not is_remark):
            break
        footer[position] = is_remark
    return table.leave_out(footer, "a remark below the table")


def _summary_rows(table: Table) -> Mask:
    """The rows near the top or the end whose only words are Total, Mean or the like, each given once."""
    found, labels = np.zeros(len(table), dtype=bool), set[str]()
    for row in {*range(len(table))[:2], *range(len(table))[-10:]}:
        cells = {column: fold(column[row]) for column in table.columns}
        texts = {c: cell for c, cell in cells.items() if cell.strip("-") and number(cell.strip("%")) is None}
        if texts and all(SUMMARY.fullmatch(text) and c.count_of(row) == 1 for c, text in texts.items()):
            found[row] = True
            labels.update(texts.values())
    # Max and Min are also people's names, and such rows of statistics do not come alone.
    return found & (labels not in ({"max"}, {"min"}))
