"""Refuse input that is too large or damaged. Each check runs before the memory that it guards is taken."""

from collections.abc import Iterator
from contextlib import contextmanager

from foilscope.errors import InputError

MAX_PEOPLE = 10_000_000
# The rows of any table. Only one with a row for each answer may have more rows than there may be people.
MAX_LONG_ROWS = 100_000_000
MAX_ITEMS = 5_000
# Blackboard spends six columns on an item, and further ones describe the people.
MAX_COLUMNS = 6 * MAX_ITEMS + 1_000
MAX_CELLS = 1_000_000_000
MAX_FILE_BYTES = 4_000_000_000
# The size of a workbook or a zip archive once it is unpacked.
MAX_UNPACKED_BYTES = 500_000_000
# The cells between the corners of a workbook's sheet, the empty ones included.
MAX_SHEET_CELLS = 20_000_000


def check_limit(count: int, limit: int, what: str, advice: str = "") -> None:
    """Refuse a `count` of `what` that is above `limit`, adding `advice` to the message."""
    if count > limit:
        raise InputError(f"There are {count:,} {what}; the limit is {limit:,}. {advice}".strip())


def check_table_size(n_rows: int, n_columns: int) -> None:
    """Refuse a table with too many rows, columns or cells."""
    check_limit(n_columns, MAX_COLUMNS, "columns", f"A test may have {MAX_ITEMS:,} items.")
    check_limit(n_rows, MAX_LONG_ROWS, "rows")
    check_limit(n_rows * n_columns, MAX_CELLS, "cells")


def check_test_size(n_persons: int, n_items: int) -> None:
    """Refuse a test with too many people, items or answers."""
    check_limit(n_items, MAX_ITEMS, "items")
    check_limit(n_persons, MAX_PEOPLE, "people")
    check_limit(n_persons * n_items, MAX_CELLS, "pairs of a person and an item")


@contextmanager
def refusing_damage(message: str) -> Iterator[None]:
    """Turn whatever a format's library raises into an InputError with this `message`."""
    try:
        yield
    except (InputError, KeyboardInterrupt, MemoryError):
        raise
    # A panic in a Rust library derives from BaseException.
    except BaseException as error:
        raise InputError(message) from error
