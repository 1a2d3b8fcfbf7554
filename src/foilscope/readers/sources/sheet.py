"""From the rows of a spreadsheet or a CSV file to tables whose columns have names.

People put titles above a table and totals or remarks below it, rule it with dashes, repeat its header, and
paste one export under another. `Sheet.tables` sets all this aside, with a note for each thing.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise

import numpy as np
import pandas as pd

from foilscope.arrays import Counts, Indices, Mask
from foilscope.errors import InputError
from foilscope.readers.limits import check_table_size
from foilscope.readers.roles import role_by_name
from foilscope.readers.table import SAMPLE_SIZE, Column, Table, narrowed
from foilscope.readers.text import fold, natural_order, parse_number, tidy

# The header is sought among so many of the first rows that hold anything.
_HEADER_SEARCH_ROWS = 40
# A header fills three cells or more, and this share of those that the fullest row fills. A title fills fewer.
_LEAST_HEADER_FILL = 0.6
# Headings such as id or name are sought in so many of the first columns.
_PERSON_SEARCH_COLUMNS = 50
# A heading may recur in this share of the rows, as where exports were pasted together. More makes it a value.
_MOST_HEADER_REPEATS = 0.1
# The headings are the right answers if more than this share of them are their column's commonest value.
_MOSTLY_COMMONEST = 0.7
# Totals and remarks are sought in so many of the last rows.
_FOOTER_ROWS = 10
# Rows are taken in blocks of about so many cells, which stay in the processor's cache.
_BLOCK_CELLS = 20_000

# The label of a row of totals or averages.
SUMMARY_LABEL = re.compile(
    r"((grand|overall|class|group|item) )?(totals?|sum|summe|mean|average|median|count|sd|std|max|min)"
    r"( score| points)?:?|(%|percent|number|n|#) correct:?"
)
# A cell of a ruled line or of a code fence.
_RULED_CELL = re.compile(r"\s*(```\w*|[-–—][-–— ]*|[-=_+|: ]{3,})?\s*")
# A whole sheet of answers in one cell, which no heading looks like.
_ANSWER_STRING = re.compile(r"[A-E .*]{4,}|[a-e .*]{5,}|[0-9 .*]{5,}")
# A cell of a row of units, as in (s) or %.
_UNIT_CELL = re.compile(r"|-|%|\[.*\]|\(.*\)")
# The empty text and the characters of ASCII, each at the position of its code.
_SHORT_TEXTS = ["", *map(chr, range(1, 128))]


@dataclass(frozen=True)
class Sheet:
    """A file's rows, before anything is known of a header.

    table   the rows as nameless columns, with empty cells after the end of a short row
    widths  (rows,) how many cells each row had in the file
    """

    table: Table
    widths: Counts

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Sheet":
        """Return the sheet of these `rows`, keeping each distinct text once and each cell as a number."""
        # A text gets the next free number when it is first looked up.
        text_numbers = defaultdict(count(len(_SHORT_TEXTS)).__next__, zip(_SHORT_TEXTS, count()))
        packed_cells = bytearray()
        row_widths = array("q")
        block: list[str] = []
        for row in rows:
            row_widths.append(len(row))
            block += row
            if len(block) > _BLOCK_CELLS:
                packed_cells += _number_cells(block, text_numbers).data
                block.clear()
        packed_cells += _number_cells(block, text_numbers).data

        texts = np.fromiter(text_numbers, object, len(text_numbers))
        text_numbers.clear()
        cells = np.frombuffer(packed_cells, np.int32)
        widths = np.asarray(row_widths)
        n_columns = int(widths.max(initial=0))
        check_table_size(len(widths), n_columns)

        row_starts = np.cumsum(widths) - widths
        columns = []
        for position in range(n_columns):
            # A row that is too short gets the number 0, which is the empty text.
            numbers = cells[position:].take(row_starts, mode="clip") * (widths > position)
            codes, used = pd.factorize(numbers, size_hint=SAMPLE_SIZE)
            columns.append(Column("", narrowed(codes, len(used)), texts[used], np.bincount(codes)))
        return cls(Table.from_columns(columns, len(widths)), widths)

    def tables(self) -> list[Table]:
        """Return the rows of people as one table, or as several where exports were pasted together."""
        table = without_ruled_lines(self.table)
        is_empty = table.empty_rows()
        if is_empty.all():
            return []
        table = self._from_header_on(table, is_empty)
        table = _without_remarks_below(table)

        starts = _starts_of_further_tables(table)
        if not starts:
            return [self._under_header(table)]
        tables = []
        for start, end in pairwise([0, *starts, len(table)]):
            part = table.take(slice(start, end))
            # The notes so far are given once, with the first table.
            tables.append(self._under_header(replace(part, notes=()) if start else part))
        return tables

    def _widths_of(self, table: Table) -> Counts:
        """Return how many cells each of a table's rows had in the file."""
        return self.widths[table.row_numbers - 1]

    def _from_header_on(self, table: Table, is_empty: Mask) -> Table:
        """Return the table without blank lines, and without the text above its header."""
        with_content = np.flatnonzero(~is_empty)
        header = with_content[_header_position(table, with_content[:_HEADER_SEARCH_ROWS])]
        if header > with_content[0]:
            message = f"Left out the text above the table, which starts on row {table.row_numbers[header]}."
            table = table.with_note("rows_left_out", message)
        # A row of bare separators may be a person who answered nothing; a blank line never is.
        is_blank_line = is_empty & (self._widths_of(table) <= 1)
        keep = (np.arange(len(table)) >= header) & ~is_blank_line
        return table if keep.all() else table.take(keep)

    def _under_header(self, table: Table) -> Table:
        """Return the table with its first row as the headings, if it is a header, and with only people."""
        if _has_header(table):
            table = self._with_headings(table)
            if _starts_with_units(table):
                table = table.leave_out(table.only_row(0), "units, not a person")
        table = table.leave_out(_summary_rows(table), "totals or averages, not a person")
        self._refuse_short_rows(table)
        return _without_margins(table)

    def _with_headings(self, table: Table) -> Table:
        """Return the table with its first row as the columns' names, and without that row's repeats."""
        headings = table.row(0)
        n_headings = self._widths_of(table)[0]
        # Where the headings are the right answers, a perfect sheet looks like the header.
        is_repeat = _rows_like_first(table)[1:] & (not _is_headed_by_right_answers(table))
        body = table.take(slice(1, None)).leave_out(is_repeat, "the header again")

        if self._has_row_names(body, n_headings):
            headings = ["", *headings[:-1]]
        else:
            _refuse_long_rows(body, n_headings)
        pairs = zip(body.columns, headings, strict=True)
        return body.with_columns(replace(column, name=heading) for column, heading in pairs)

    def _has_row_names(self, body: Table, n_headings: int) -> bool:
        """Return whether each row starts with a name of its own that has no heading, as R writes a table."""
        if not len(body) or (self._widths_of(body) != n_headings + 1).any():
            return False
        return bool(body.columns[n_headings].sample) and len(body.columns[0].values) == len(body)

    def _refuse_short_rows(self, table: Table) -> None:
        """Refuse a row that may have lost a cell, which would shift its answers.

        Some programs leave out the empty cells at the end of every row. Short rows pass only in such a file.
        """
        n_needed = max(_used_positions(table), default=-1) + 1
        widths = self._widths_of(table)
        is_short = (widths < n_needed) & ~table.empty_rows()
        if not is_short.any():
            return

        # A row that ends in an empty cell shows that this file writes such cells out.
        writes_empty_ends = False
        for width, column in enumerate(table.columns, 1):
            writes_empty_ends |= not column.filled[widths == width].all()
        if writes_empty_ends or is_short.sum() == 1:
            row = is_short.argmax()
            raise InputError(
                f"Row {table.row_numbers[row]} has {widths[row]} cells where {n_needed} are needed, so its "
                "answers cannot be placed. Give each missing answer an empty cell, or remove the row."
            )


def _number_cells(cells: list[str], text_numbers: dict[str, int]) -> Indices:
    """Return the number of each cell's text in `text_numbers`, which numbers new texts as it meets them.

    Most cells are one letter or digit, whose number is its code in ASCII. Those are read from the bytes of
    all the cells at once, and only the others are looked up.
    """
    # Every cell is followed by a zero byte, and a character outside ASCII becomes a question mark.
    joined = f"\0{chr(0).join(cells)}\0".encode("ascii", "replace")
    characters = np.frombuffer(joined, np.uint8)
    bounds = np.flatnonzero(characters == 0)
    if len(bounds) != len(cells) + 1:
        # There is no cell, or one holds a zero byte of its own.
        return np.fromiter(map(text_numbers.__getitem__, cells), np.int32, len(cells))

    # Each cell's first byte is its number, unless the cell is longer than that or outside ASCII.
    numbers = characters[1:].take(bounds[:-1]).astype(np.int32)
    to_look_up = np.flatnonzero((np.diff(bounds) > 2) | (numbers == ord("?")))
    texts = map(cells.__getitem__, to_look_up.tolist())
    numbers[to_look_up] = np.fromiter(map(text_numbers.__getitem__, texts), np.int32, len(to_look_up))
    return numbers


# Finding the header.


def _header_position(table: Table, rows: Indices) -> int:
    """Return the header's position among some first `rows`.

    It is the first row that is nearly as full as any, unless the next row names the columns better.
    """
    cells = [table.row(row) for row in rows]
    # The corner above a column of ids is often empty, so the first cell always counts as filled.
    n_filled = np.array([1 + sum(map(bool, row[1:])) for row in cells])
    enough = min(n_filled.max(), max(3, _LEAST_HEADER_FILL * n_filled.max()))
    position = int(np.argmax(n_filled >= enough))

    # It takes three rows of people to show that a row's words are headings and not answers.
    while position + 4 < len(cells):
        if not _is_better_header(cells[position + 1], above=cells[position], below=cells[position + 2 :]):
            break
        position += 1
    return position


def _is_better_header(row: list[str], above: list[str], below: list[list[str]]) -> bool:
    """Return whether `row` names the columns, while `above` only groups them or describes the export.

    Such a row is mostly words, has clearly more different cells, and shares no word with the rows `below`.
    """
    worded = [position for position, cell in enumerate(row) if cell and parse_number(cell) is None]
    n_distinct = len(set(row) - {""})
    n_distinct_above = len(set(above) - {""})
    if len(worded) < n_distinct / 2 or n_distinct <= n_distinct_above + 1:
        return False
    return all(row[position] != later[position] for position in worded for later in below)


def _has_header(table: Table) -> bool:
    """Return whether the first row is a header, and not a person."""
    columns = [column for column in table.columns if tidy(column[0])]
    if any(map(_starts_with_answer_string, columns)):
        return False
    if _is_headed_by_right_answers(table) or (_person_columns(table) and _starts_with_distinct_words(table)):
        return True

    # A person's answers are single characters, or recur in the rows below.
    n_copies_of_row = _rows_like_first(table).sum()
    n_recurring = 0
    like_answers = []
    for column in columns:
        cell = tidy(column[0])
        # A header may be repeated whole, and a heading of several characters may be typed once by accident.
        recurs = column.count_of(0) > n_copies_of_row + (len(cell) > 1)
        n_recurring += recurs
        if recurs or len(cell) == 1:
            like_answers.append(cell)
    if len(like_answers) <= len(columns) / 2:
        return True

    # Headings such as 1, 2, 3 look like answers, but are all different, and as a rule in order.
    if len(set(like_answers)) < len(like_answers):
        return False
    is_in_order = sorted(like_answers, key=natural_order) in (like_answers, like_answers[::-1])
    return is_in_order or n_recurring <= len(columns) / 2


def _starts_with_distinct_words(table: Table) -> bool:
    """Return whether the cells of the first row all differ, and none is a single character."""
    cells = table.row(0)
    return len(set(cells)) == len(cells) and all(len(cell) != 1 for cell in cells)


def _person_columns(table: Table) -> list[Column]:
    """Return the columns whose first cell is a heading such as id or name, which few later cells repeat."""
    columns = []
    for column in table.columns[:_PERSON_SEARCH_COLUMNS]:
        heading = column[0]
        # "Student 1" has the words of a heading, but is a person.
        is_heading = len(heading) > 1 and role_by_name(heading) and not re.search(r"\d", heading)
        if is_heading and column.count_of(0) <= 1 + _MOST_HEADER_REPEATS * len(table):
            columns.append(column)
    return columns


def _is_headed_by_right_answers(table: Table) -> bool:
    """Return whether the items are named by their right answers, as when children name pictures."""
    cells = table.row(0)
    if not all(map(str.isalpha, cells)) or not _starts_with_distinct_words(table):
        return False
    is_commonest = [column.counts.argmax() == column.codes[0] for column in table.columns]
    return bool(np.mean(is_commonest) > _MOSTLY_COMMONEST)


def _starts_with_answer_string(column: Column) -> bool:
    """Return whether the first cell is a string of answers, as long as most of those below it."""
    first = column[0]
    if not _ANSWER_STRING.fullmatch(first):
        return False
    lengths = [len(cell) for cell in column.values[:SAMPLE_SIZE] if cell != first]
    return lengths.count(len(first)) > len(lengths) / 2


def _rows_like_first(table: Table) -> Mask:
    """Return whether each row is the same as the first."""
    is_same = np.ones(len(table), dtype=bool)
    for column in table.columns:
        is_same &= column.codes == column.codes[0]
    return is_same


def _starts_of_further_tables(table: Table) -> list[int]:
    """Return the rows that start a pasted export: a header with the same person columns, but other items."""
    person_columns = _person_columns(table)
    # One heading alone proves little, unless its column tells people apart.
    if len(person_columns) == 1 and len(person_columns[0].values) < len(table) / 2:
        return []
    n_same_headings = np.zeros(len(table))
    for column in person_columns:
        n_same_headings += column.codes == column.codes[0]
    is_header = n_same_headings > len(person_columns) / 2
    # Several such rows together are one header.
    starts = np.flatnonzero(np.diff(is_header, prepend=0) > 0).tolist()
    return [start for previous, start in pairwise(starts) if table.row(start) != table.row(previous)]


# Rows and columns that hold no people or answers.


def without_ruled_lines(table: Table) -> Table:
    """Return the table without code fences and lines of dashes.

    Where other rows use those same dashes for blanks, the line is a person who answered nothing, and stays.
    """
    is_ruled = table.rows_where_all(_RULED_CELL.fullmatch)
    if is_ruled.any():
        is_ruled &= ~table.empty_rows()
    if not is_ruled.any():
        return table

    columns = table.take(~is_ruled).columns
    if len(columns) == 1:
        # These are answer strings, in which a blank sheet is all dashes.
        used_by_people = {"-" * len(line) for line in columns[0].values if "-" in line}
    else:
        used_by_people = {cell.strip() for column in columns for cell in column.values[:SAMPLE_SIZE]}
    could_be_person = table.rows_where_all(lambda cell: cell.strip() in used_by_people)
    return table.leave_out(is_ruled & ~could_be_person, "a rule, not a person")


def _without_remarks_below(table: Table) -> Table:
    """Return the table without last rows that hold only a sentence in the first cell, longer than any id."""
    # The header and the next three rows are never remarks, and show how long an id is.
    first_ids = table.columns[0].take(slice(1, 4)).values
    id_length = max(map(len, map(tidy, first_ids)), default=0)

    is_remark = np.zeros(len(table), dtype=bool)
    for position in reversed(range(4, len(table))[-_FOOTER_ROWS:]):
        first_cell, *other_cells = table.row(position)
        is_sentence = len(first_cell) > 2 * id_length and first_cell.count(" ") >= 2
        if any(other_cells) or (first_cell and not is_sentence):
            break
        is_remark[position] = is_sentence
    return table.leave_out(is_remark, "a remark below the table")


def _starts_with_units(table: Table) -> bool:
    """Return whether the first row holds only units, and is empty in a column that every other row fills."""
    if len(table) <= 2:
        return False
    cells = table.row(0)
    if not any(cells) or not all(map(_UNIT_CELL.fullmatch, cells)):
        return False
    return any(column.filled[1:].all() for column in table.columns if not tidy(column[0]))


def _summary_rows(table: Table) -> Mask:
    """Return the rows near the top or the end whose only words are Total or the like, each used once."""
    is_summary = np.zeros(len(table), dtype=bool)
    labels = set()
    rows = range(len(table))
    for row in {*rows[:2], *rows[-_FOOTER_ROWS:]}:
        worded = [column for column in table.columns if _holds_words(fold(column[row]))]
        texts = [fold(column[row]) for column in worded]
        are_unique = all(column.count_of(row) == 1 for column in worded)
        if texts and are_unique and all(map(SUMMARY_LABEL.fullmatch, texts)):
            is_summary[row] = True
            labels.update(texts)
    # Max and Min are also people's names, and such rows of statistics do not come alone.
    return is_summary & (labels not in ({"max"}, {"min"}))


def _holds_words(cell: str) -> bool:
    return bool(cell.strip("-")) and parse_number(cell.strip("%")) is None


def _refuse_long_rows(body: Table, n_headings: int) -> None:
    """Refuse a row that has something beyond the last heading."""
    for column in body.columns[n_headings:]:
        if column.filled.any():
            raise InputError(
                f"Row {body.row_numbers[column.filled][0]} has more cells than the header's {n_headings}. "
                "A cell that holds the separator needs quotation marks around it."
            )


def _used_positions(table: Table) -> list[int]:
    """Return the positions of the columns that have a heading or a filled cell."""
    return [position for position, column in enumerate(table.columns) if column.name or column.sample]


def _without_margins(table: Table) -> Table:
    """Return the table without its unused columns."""
    used = _used_positions(table)
    # Without a header, an empty column between others is an item that nobody answered.
    if used and not any(table.names):
        return table.with_columns(table.columns[used[0] : used[-1] + 1])
    return table.with_columns(table.columns[position] for position in used)
