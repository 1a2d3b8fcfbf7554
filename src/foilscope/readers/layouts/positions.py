"""Cut lines of text without separators into fields: an id or a name, perhaps a version, and the answers.

The user may give the positions. Otherwise they are found from the kind of character that stands at each
position of the lines, and whatever the characters do not settle is refused. For that, the lines are held as
an array `chars` (lines, positions) of Unicode code points, padded with spaces. A *run* is a stretch of
neighbouring positions.

    LEE ANN    00101 1 BA.CADDB
    ROE BO     00102 2 CADCA*DB
    name       id  form answers
"""

import re
from collections import Counter
from dataclasses import replace
from operator import itemgetter
from typing import Literal

import numpy as np
import pandas as pd

from foilscope.arrays import Indices
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.limits import MAX_CELLS, MAX_COLUMNS, check_limit, check_test_size
from foilscope.readers.roles import MOST_VERSIONS
from foilscope.readers.settings import FormMap
from foilscope.readers.table import Column, Texts
from foilscope.readers.text import tidy

# Field -> the ranges of characters that make it up.
Spans = dict[str, list[slice]]
# The kinds of character. A mark is a sign for a blank or for several answers.
Kind = Literal["letter", "digit", "mark", "other"]

SPACE = ord(" ")
# A line that starts with an id, or with the word key, and one space.
ID_THEN_ANSWERS = re.compile(r"(\S*\d|key) (.*)", re.IGNORECASE)

# So many lines are enough to show what stands at each position.
_LINES_TRIED = 5000
# A position holds letters, or digits, if more than this share of its characters other than marks are such.
_USUAL_KIND = 0.75
# A run of so many digits after a name is that person's id.
_SHORTEST_ID = 4
# The most characters in an id that is sought at the start of a run of answers.
_LONGEST_ID = 10
# If more than this share of the lines have a space among those characters, it ends an id and is no blank.
_NEARLY_ALL_LINES = 0.9
# A position belongs to an id if more than this share of its digits are none that the answers have.
_MOST_FOREIGN_DIGITS = 0.3

_MARKS = " .*_-?"
# The options A to J, and T for true.
_LETTERS = "ABCDEFGHIJTabcdefghijt"
_RANGE = re.compile(r"\s*(?:(?P<field>\w+)\s*=\s*)?(?P<first>[1-9]\d{0,5})(?:-(?P<last>\d{1,6}))?\s*")
_GIVE_POSITIONS = "Give the positions, as in --positions id=1-9,form=10,answers=11-55 (form is the version)."


# Characters.


def code_points(lines: Texts) -> Indices:
    """Return the characters of some `lines` as (lines, positions), padded with spaces."""
    width = max([1, *map(len, lines)])
    check_limit(width, MAX_COLUMNS, "characters on a line")
    check_limit(width * len(lines), MAX_CELLS, "characters")
    chars = lines.astype(f"U{width}").view(np.uint32).reshape(len(lines), width)
    chars[chars == 0] = SPACE
    return chars


def kind_of(character: str) -> Kind:
    """Return what a `character` could be in a string of answers."""
    if character in _MARKS:
        return "mark"
    if character.isdigit():
        return "digit"
    return "letter" if character in _LETTERS else "other"


def split_characters(strings: Column) -> list[Column]:
    """Return a column for each position in some `strings`. One that ends early leaves the rest empty."""
    check_test_size(len(strings), max(map(len, strings.values), default=0))
    columns = []
    for characters in code_points(strings.values).T:
        codes, points = pd.factorize(characters)
        columns.append(Column.from_codes(codes[strings.codes], [tidy(chr(point)) for point in points]))
    return columns


def _runs(positions: Indices) -> list[Indices]:
    """Return rising positions, split into runs without a gap."""
    if not len(positions):
        return []
    return np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)


# Positions that are known.


def parse_positions(text: str) -> Spans:
    """Return the spans in a `text` such as id=1-9,answers=11-30,41-55, which counts from 1."""
    spans: Spans = {}
    field = "answers"
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        no_range = InputError(f"{part} is no range of characters. {_GIVE_POSITIONS}")
        if match is None:
            raise no_range
        first = int(match["first"])
        last = int(match["last"] or first)
        if last < first:
            raise no_range
        # A range without a name continues the field before it.
        field = (match["field"] or field).lower()
        spans.setdefault(field, []).append(slice(first - 1, last))
    if "answers" not in spans:
        raise InputError(f"The positions do not say where the answers are. {_GIVE_POSITIONS}")
    return spans


def cut_fields(lines: Column, spans: Spans) -> list[Column]:
    """Return a column of the `lines` for each field of `spans`, the answers last."""
    width = max(span.stop for ranges in spans.values() for span in ranges)
    check_limit(width, MAX_COLUMNS, "characters on a line")
    padded = [line.ljust(width) for line in lines.values]
    columns = []
    for field in sorted(spans, key=lambda field: field == "answers"):
        pieces = [map(itemgetter(span), padded) for span in spans[field]]
        texts = list(map("".join, zip(*pieces, strict=True)))
        columns.append(Column.from_codes(lines.codes, texts, field))
    return columns


def skipped_characters(lines: Column, spans: Spans) -> str:
    """Return the ranges of characters that hold something in the `lines` but are in none of the `spans`."""
    is_skipped = (code_points(lines.values[:_LINES_TRIED]) != SPACE).any(axis=0)
    for ranges in spans.values():
        for span in ranges:
            is_skipped[span] = False
    runs = _runs(np.flatnonzero(is_skipped) + 1)
    return listing(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


# Positions that must be found.


def has_uneven_ids(lines: Column) -> bool:
    """Return whether the `lines` start with ids of different lengths, each followed by one space."""
    first_lines = lines.values[:_LINES_TRIED]
    matches = list(filter(None, map(ID_THEN_ANSWERS.fullmatch, first_lines)))
    if len(matches) < len(first_lines):
        return False
    id_lengths = {len(match[1]) for match in matches}
    line_lengths = set(map(len, first_lines))
    if len(id_lengths) <= 1 or len(line_lengths) == 1:
        return False
    answer_lengths = [len(match[2]) for match in matches]
    return answer_lengths.count(max(answer_lengths)) >= len(answer_lengths) / 2


def _with_ids_padded(lines: Column) -> Column:
    """Return the lines with whatever stands before the first space padded to one length."""
    width = max(len(line.partition(" ")[0]) for line in lines.values)

    def padded(line: str) -> str:
        person, _, answers = line.partition(" ")
        return f"{person.ljust(width)} {answers}"

    return lines.map(padded)


def find_fields(lines: Column, n_items: int | None, form_map: FormMap | None = None) -> list[Column]:
    """Return a column for each field that the lines show, the answers last.

    lines     the people's lines
    n_items   the number of answers on a line, if a key or a model tells it
    form_map  the form map, if there is one
    """
    if form_map and (fields_with_version := _fields_around_version(lines, form_map)):
        return fields_with_version
    if not lines.sample:
        raise InputError("There are no rows of data.")
    if has_uneven_ids(lines):
        lines = _with_ids_padded(lines)
    # A line of dashes would fill the gaps between the fields.
    chars = code_points(lines.values[[bool(line.strip("-")) for line in lines.values]])
    kinds = [_usual_kind(characters) for characters in chars[:_LINES_TRIED].T]
    used = np.flatnonzero((chars != SPACE).any(axis=0))

    answers_at = _answer_positions(chars, kinds, used, n_items)
    if answers_at is None:
        raise InputError(
            f"These are lines of text, but it is unclear where the answers stand. {_GIVE_POSITIONS}"
        )
    fields = _person_fields(chars, kinds, used[used < answers_at[0]]) | {"answers": answers_at}
    return cut_fields(lines, {field: _as_slices(positions) for field, positions in fields.items()})


def _fields_around_version(lines: Column, form_map: FormMap) -> list[Column]:
    """Return the fields if one of the map's forms stands just before the answers of every line, or else none.

    The map tells where that letter stands and what it can be, so it may run into the id and the answers.
    """
    n_answers = max(map(len, form_map.values()))
    line_length = max(map(len, lines.values), default=0)
    start = line_length - n_answers
    if len(form_map) < 2 or start < 1:
        return []
    versions = lines.map(lambda line: line[start - 1 : start])
    if not set(versions.values) <= form_map.keys():
        return []
    without_versions = lines.map(lambda line: f"{line[: start - 1]} {line[start:]}")
    *person_fields, answers = find_fields(without_versions, n_answers)
    return [*person_fields, replace(versions, name="form"), answers]


def _as_slices(positions: Indices) -> list[slice]:
    return [slice(run[0], run[-1] + 1) for run in _runs(positions)]


def _usual_kind(characters: Indices) -> Kind:
    """Return what stands at one position of the lines. It is "mark" only if nothing else does."""
    counts = Counter(map(kind_of, map(chr, characters.tolist())))
    n_filled = len(characters) - counts["mark"]
    if n_filled == 0:
        return "mark"
    if counts["letter"] > _USUAL_KIND * n_filled:
        return "letter"
    return "digit" if counts["digit"] > _USUAL_KIND * n_filled else "other"


def _answer_positions(
    chars: Indices, kinds: list[Kind], used: Indices, n_items: int | None
) -> Indices | None:
    """Return the positions of the answers, or None if they are in doubt.

    chars    (lines, positions) the lines
    kinds    what each position holds
    used     the positions at which some line has more than a space
    n_items  the number of answers, if it is known
    """
    runs = _answer_runs(kinds, used, n_items)
    if not runs:
        return None
    all_runs = np.concatenate(runs)
    start = all_runs[0]

    # The first reading that gives the known number of items settles it: one run of that length, or all the
    # runs. An item that everyone left blank breaks a run or shortens it, so the gaps and ends are tried too.
    exact_runs = [run for run in runs if len(run) == n_items]
    with_gaps = np.arange(start, all_runs[-1] + 1)
    to_end_of_line = np.arange(start if used[0] < start else 0, len(kinds))
    readings = [all_runs, with_gaps, to_end_of_line]
    if len(exact_runs) == 1:
        readings.insert(0, exact_runs[0])
    for positions in readings:
        if len(positions) == n_items:
            return positions

    # Otherwise the answers must be one run, or single characters with spaces between them.
    if len(runs) > 1:
        are_spaced = len(runs) == len(all_runs) > 2
        return all_runs if are_spaced else None
    if len(all_runs) < 3 or _has_early_space(chars[:, all_runs[:_LONGEST_ID]]):
        return None
    if kinds[start] == "letter" or not _starts_with_id(chars[:, all_runs]):
        return all_runs

    # The digits of an id run into those of the answers, and only the number of items can part them.
    if not n_items or n_items > len(all_runs):
        return None
    ids, answers = all_runs[:-n_items], all_runs[-n_items:]
    if not _are_distinct(chars[:, ids]) or _starts_with_id(chars[:, answers]):
        return None
    # With a key that is too short, the id would end in a digit that it does not need and that only answers
    # have.
    could_be_answer = np.isin(chars[:, ids[-1]], chars[:, answers]).all()
    return None if could_be_answer and _are_distinct(chars[:, ids[:-1]]) else answers


def _are_distinct(fields: Indices) -> bool:
    """Return whether no two lines have the same characters in `fields` (lines, positions)."""
    return len(np.unique(fields, axis=0)) == len(fields)


def _answer_runs(kinds: list[Kind], used: Indices, n_items: int | None) -> list[Indices]:
    """Return the runs of positions that hold letters, or failing those digits, and are no part of an id."""
    # Letters are the answers if there are about as many as the test has items, or more than anything else.
    n_letters = sum(kinds[position] == "letter" for position in used)
    enough_letters = min((n_items or 0) - 1, len(used) - n_letters)
    answer_kind = "letter" if n_letters >= max(3, enough_letters) else "digit"
    positions = [position for position in used if kinds[position] in (answer_kind, "mark")]

    # The added kind stands for what lies beyond either end of the line.
    neighbours = [*kinds, "mark"]
    runs = []
    for run in _runs(np.array(positions, dtype=int)):
        before = neighbours[run[0] - 1]
        after = neighbours[run[-1] + 1]
        is_part_of_name = "other" in (before, after)
        if not is_part_of_name:
            runs.append(run)
    if len(runs) < 2:
        return runs

    # Of several runs, the first may be the id.
    first = runs[0]
    if answer_kind == "digit":
        is_id = first[0] == used[0] and len(first) > 1
    else:
        # Letters that digits follow at once are an id's prefix.
        is_id = neighbours[first[-1] + 1] == "digit"
    return runs[1:] if is_id else runs


def _has_early_space(first_chars: Indices) -> bool:
    """Return whether nearly every line has a space among its first characters, and the lines are many."""
    has_space = (first_chars == SPACE).any(axis=1)
    return len(has_space) > 5 and bool(has_space.mean() > _NEARLY_ALL_LINES)


def _starts_with_id(chars: Indices) -> bool:
    """Return whether some lines of digits start with an id, which shows by digits that no answer has.

    The answers' digits are taken to be 1 to 5, and any that occur in the second half of the lines.
    """
    half = chars.shape[1] // 2
    later_digits = [point for point in np.unique(chars[:, half:]) if chr(point).isdigit()]
    always_answers = [ord(character) for character in _MARKS + "12345"]
    is_foreign = ~np.isin(chars[:, :half], [*always_answers, *later_digits])
    return bool(is_foreign.mean(axis=0).max() > _MOST_FOREIGN_DIGITS)


def _person_fields(chars: Indices, kinds: list[Kind], used: Indices) -> dict[str, Indices]:
    """Return the positions of the id, the name and the version, among those `used` before the answers."""
    runs = _runs(used)
    if not runs:
        return {}
    first, last = runs[0], runs[-1]
    if kinds[first[-1]] == "digit":
        fields = {"id": first}
    else:
        # The line starts with a name, and the longest number after it is the id.
        fields = {"name": first}
        numbers = _runs(used[np.array(kinds)[used] == "digit"])
        longest_number = max(numbers, key=len, default=used[:0])
        if len(longest_number) >= _SHORTEST_ID:
            fields["id"] = longest_number
    # A lone character of few values is the version.
    ends_in_lone_character = len(runs) > 1 and len(last) == 1
    if ends_in_lone_character and len(np.unique(chars[:, last])) <= MOST_VERSIONS:
        fields["form"] = last
    return fields
