"""Answer strings, a character per item: as lines of text, or as one column of a table.

In lines without separators, the user gives the positions of the id and the answers, or they are found from
the kind of character that stands at each position.
"""

import re
from collections import Counter
from dataclasses import replace
from operator import itemgetter

import numpy as np
import pandas as pd

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MARK, Draft, check_size
from foilscope.readers.layouts import wide
from foilscope.readers.layouts.key_rows import with_unmarked_key
from foilscope.readers.layouts.layout import Layout
from foilscope.readers.limits import MAX_CELLS, MAX_COLUMNS, check_limit
from foilscope.readers.options import first_labels
from foilscope.readers.roles import role_by_name
from foilscope.readers.settings import FormMap, Settings
from foilscope.readers.table import Column, Role, Table, Texts
from foilscope.readers.text import named, squash, tidy, words
from foilscope.responses import Missing

_NAMES = set(words("answers responses answerstring responsestring string pattern response answer"))
# Iteman's control line: the items, the codes for omitted and not reached, and the length of the id.
_ITEMAN = r"\s*\d{1,4} +\S +\S +\d{1,3}\s*"

# Column name -> the character ranges that make it up.
Spans = dict[str, list[slice]]

_HOW = "Give the positions, as in --positions id=1-9,form=10,answers=11-55 (form is the version)."
_SPACE = ord(" ")
_ID_THEN_REST = re.compile(r"(\S*\d|key) (.*)", re.IGNORECASE)
_SHEET_WITHOUT_ID = re.compile(r"   [A-JTXa-jtx0-9 .*_?-]+")
_MARKS = " .*_-?"
_BLANK_CODES = " ._-9"
# If more lines than this share end early, that is the file's habit or a shorter form, and no accident.
_MOST_SHORT_LINES = 0.05
_LETTERS = "ABCDEFGHIJTabcdefghijt"


def recognises(table: Table) -> bool:
    """Whether the table is plain lines, or has one column of answer strings."""
    return table.names == [""] or _string_column(table) is not None


def _string_column(table: Table) -> Column | None:
    """The one column of answer strings, unless three columns or more look like single items."""
    coded = [c for c in table.columns if set(map(len, c.sample)) <= {1} and not role_by_name(c.name)]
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
    """A question for each position in the strings of answers."""
    if table.names == [""]:
        return _from_lines(table.leave_out(~table.columns[0].where(bool), "empty"), settings)
    table = table.leave_out(table.empty_rows(), "empty")
    column = _string_column(table)
    return None if column is None else with_unmarked_key(_as_wide(table, column), settings)


def _from_lines(table: Table, settings: Settings) -> Draft:
    if _is_iteman(table):
        return _iteman(table)
    length = settings.key_length or len(settings.expect) or None
    table, key = _without_preface(table, length, settings.positions)
    table = _noting_short_lines(table)
    lines = table.columns[0]
    if settings.positions:
        spans = _parse_positions(settings.positions)
        columns = _cut(lines, spans)
        if skipped := _skipped(lines, spans):
            advice = "If one names the version, add it to --positions as form=."
            table = table.noting("columns_left_out", f"Left out characters {skipped}. {advice}")
    else:
        columns = _guess_with_form(lines, len(key) or length, settings.forms or {})
    draft = _as_wide(replace(table, columns=columns), columns[-1])
    if not key:
        return with_unmarked_key(draft, settings)
    if len(key) != len(draft.questions):
        raise InputError(f"The key line has {len(key)} entries, but the answers have {len(draft.questions)}.")
    return draft.having(
        replace(q, right=Column.constant(label, len(draft)))
        for q, label in zip(draft.questions, key, strict=True)
    )


def _noting_short_lines(table: Table) -> Table:
    """With a warning on the few lines that end early, in a file that writes out its blanks to the end."""
    lines = table.columns[0]
    lengths = np.fromiter(map(len, lines.values), int, len(lines.values))
    usual = np.bincount(lengths, lines.counts, minlength=1).argmax()
    is_short = (lengths < usual)[lines.codes]
    if not 0 < is_short.sum() <= _MOST_SHORT_LINES * len(lines) or _aligned(lines) is not lines:
        return table
    if not any(line[-1] in _BLANK_CODES for line in lines.values[lengths == usual]):
        return table
    return table.noting(
        "short_lines",
        f"The lines have {usual:,} characters, but fewer on {named('row', table.rows[is_short])}. The "
        "missing end is read as blank. If a character was lost earlier in such a line, the answers after it "
        "are graded at the wrong positions.",
    )


def _guess_with_form(lines: Column, length: int | None, forms: FormMap) -> list[Column]:
    """A version's letter may run into the id and the answers. A form map tells its place and its values."""
    n_positions = max(map(len, forms.values()), default=0)
    at = max(map(len, lines.values), default=0) - n_positions - 1
    if at < 0 or len(forms) < 2 or not {line[at : at + 1] for line in lines.values} <= set(forms):
        return _guess_fields(lines, length)
    *others, answers = _guess_fields(lines.map(lambda line: f"{line[:at]} {line[at + 1 :]}"), n_positions)
    return [*others, replace(lines.map(lambda line: line[at]), name="form"), answers]


def _as_wide(table: Table, strings: Column) -> Draft:
    """The draft of a table whose column `strings` holds the answers, perhaps with spaces between them."""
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
    for chars in _code_points(strings.values).T:
        codes, used = pd.factorize(chars)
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
    columns = _cut(body.columns[0], spans | {"answers": [slice(start, start + n_items)]})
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


def _parse_positions(positions: str) -> Spans:
    """From a text such as id=1-9,answers=11-30,41-55."""
    spans: Spans = {}
    name = "answers"
    for part in positions.split(","):
        found = re.fullmatch(r"\s*(?:(\w+)\s*=\s*)?([1-9]\d{0,5})(?:-(\d{1,6}))?\s*", part)
        if not found or int(found[3] or found[2]) < int(found[2]):
            raise InputError(f"{part} is no range of characters. {_HOW}")
        name = (found[1] or name).lower()
        spans.setdefault(name, []).append(slice(int(found[2]) - 1, int(found[3] or found[2])))
    if "answers" not in spans:
        raise InputError(f"The positions do not say where the answers are. {_HOW}")
    return spans


def _cut(lines: Column, spans: Spans) -> list[Column]:
    """A column for each field of `spans`, the answers last."""
    end = max(span.stop for ranges in spans.values() for span in ranges)
    check_limit(end, MAX_COLUMNS, "characters on a line")
    padded, columns = [line.ljust(end) for line in lines.values], []
    for name in sorted(spans, key=lambda name: name == "answers"):
        pieces = [map(itemgetter(span), padded) for span in spans[name]]
        columns.append(Column.coded(name, lines.codes, list(map("".join, zip(*pieces, strict=True)))))
    return columns


def _skipped(lines: Column, spans: Spans) -> str:
    """The ranges of characters that hold something but are in no span."""
    used = (_code_points(lines.values[:5000]) != _SPACE).any(axis=0)
    for span in (span for ranges in spans.values() for span in ranges):
        used[span] = False
    runs = [(run[0] + 1, run[-1] + 1) for run in _runs(np.flatnonzero(used))]
    return listing(first if first == last else f"{first}-{last}" for first, last in runs)


def _code_points(strings: Texts) -> Ints:
    """(strings, positions), padded with spaces."""
    width = max(1, *map(len, strings)) if len(strings) else 1
    check_limit(width, MAX_COLUMNS, "characters on a line")
    check_limit(width * len(strings), MAX_CELLS, "characters")
    chars = strings.astype(f"U{width}").view(np.uint32).reshape(len(strings), width)
    chars[chars == 0] = _SPACE
    return chars


def _without_preface(table: Table, length: int | None, positions: str | None) -> tuple[Table, str]:
    """Set aside a title, a count or a key that stands above the people. Returns the key, or ""."""
    lines, key = table.columns[0], ""
    if len(table) < 4:
        return table, key
    body = lines.take(slice(2, 2000))
    preface = np.zeros(len(table), dtype=bool)
    for row in range(2):
        entries = "".join(lines[row].split())
        counts = {str(len(table) - 1), str(len(table) - 2), str(length)}
        if not set(lines[row].split()) <= counts and _is_like(lines[row], body):
            break
        # Answers after a gap are a sheet without an id, which may be a person's.
        if _SHEET_WITHOUT_ID.fullmatch(lines[row]) and len(entries) >= 3 and _aligned(body) is body:
            break
        preface[row] = True
        entries = re.sub(r"^(answer)?key:?", "", entries, flags=re.IGNORECASE)
        if _is_key(entries, body, length, positions):
            key = entries
    reason = "the key" if key and preface.sum() == 1 else "text above the answers"
    return table.leave_out(preface, reason), key


def _is_like(line: str, body: Column) -> bool:
    """Whether a line could be a person's: of the same characters, and filled where everyone's is."""
    if _aligned(body) is not body:
        return _ID_THEN_REST.fullmatch(line) is not None
    chars = _code_points(body.values)
    gaps = np.flatnonzero((chars == _SPACE).all(axis=0))
    fills_gap = len(gaps) > 0 and line[gaps[0] : gaps[0] + 1].strip()
    is_too_long = len(line.rstrip()) > chars.shape[1] + 2
    all_have_ids = (chars[:, 0] != _SPACE).all() and chr(chars[0, 0]) not in "ABCDEabcde"
    lacks_id = all_have_ids and len(gaps) > 0 and len(body) > 1 and not line[:1].strip()
    if fills_gap or is_too_long or lacks_id:
        return False
    first_kinds = {_kind(chr(point)) for point in np.unique(chars[:, 0])} | {"mark"}
    strange = set(line) - set(map(chr, np.unique(chars))) - set(_MARKS + _LETTERS + "0123456789")
    return _kind(line[:1]) in first_kinds and (len(gaps) > 0 or len(strange) < 2)


def _is_key(entries: str, body: Column, length: int | None, positions: str | None) -> bool:
    """Whether a line above the answers has a key's characters, one for each answer."""
    if not re.fullmatch(r"[A-JTXa-jtx]{3,}|[0-9]{3,}", entries):
        return False
    spans = _parse_positions(positions) if positions else None
    *_, answers = _cut(body, spans) if spans else _guess_fields(body, length or len(entries))
    width = len(answers[0])
    # Answers may have a space between them.
    return len(entries) in (width, (width + 1) // 2)


def _kind(character: str) -> str:
    if character in _MARKS:
        return "mark"
    return "digit" if character.isdigit() else "letter" if character in _LETTERS else "other"


def _guess_fields(lines: Column, length: int | None) -> list[Column]:
    """The id, if any, and the answers. What the characters do not settle is refused."""
    if not lines.sample:
        raise InputError("There are no rows of data.")
    lines = _aligned(lines)
    chars = _code_points(lines.values[[bool(line.strip("-")) for line in lines.values]])
    kinds = [_column_kind(column) for column in chars[:5000].T]
    used = np.flatnonzero((chars != _SPACE).any(axis=0))
    places = _answer_places(chars, kinds, used, length) if len(used) else None
    if places is None:
        raise InputError(f"These are lines of text, but it is unclear where the answers stand. {_HOW}")
    fields = _fields_before(chars, kinds, used[used < places[0]]) | {"answers": places}
    spans = {name: [slice(run[0], run[-1] + 1) for run in _runs(at)] for name, at in fields.items()}
    return _cut(lines, spans)


def _fields_before(chars: Ints, kinds: list[str], used: Ints) -> dict[str, Ints]:
    """An id, or a name and perhaps a number after it; and a lone character of few values is the version."""
    if not (runs := _runs(used)):
        return {}
    fields = {"id" if kinds[runs[0][-1]] == "digit" else "name": runs[0]}
    numbers = [run for run in _runs(used[np.array(kinds)[used] == "digit"]) if len(run) >= 4]
    if "name" in fields and numbers:
        fields["id"] = max(numbers, key=len)
    if len(runs) > 1 and len(runs[-1]) == 1 and len(np.unique(chars[:, runs[-1]])) <= 8:
        fields["form"] = runs[-1]
    return fields


def _aligned(lines: Column) -> Column:
    """Ids of different lengths, each followed by one space, are padded to one length."""
    first = lines.values[:5000]
    parts = [found.groups() for found in map(_ID_THEN_REST.fullmatch, first) if found]
    if len(parts) < len(first) or len({len(id) for id, _ in parts}) == 1 or len(set(map(len, first))) == 1:
        return lines
    lengths = [len(answers) for _, answers in parts]
    if lengths.count(max(lengths)) < len(lengths) / 2:
        return lines
    width = max(len(line.partition(" ")[0]) for line in lines.values)
    return lines.map(lambda line: "{:{width}} {}".format(*line.partition(" ")[::2], width=width))


def _column_kind(chars: Ints) -> str:
    """What stands at one position of the lines: "letter", "digit", "other", or only a "mark" for a blank."""
    counts = Counter(map(_kind, map(chr, chars.tolist())))
    n_filled = len(chars) - counts["mark"]
    usual = [kind for kind in ("letter", "digit") if counts[kind] > 0.75 * n_filled]
    return usual[0] if usual else "other" if n_filled else "mark"


def _runs(places: Ints) -> list[Ints]:
    """Rising places, split into stretches without a gap."""
    return np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(places) else []


def _answer_runs(chars: Ints, kinds: list[str], used: Ints, length: int | None) -> list[Ints]:
    """Stretches of positions that hold letters, or failing those digits, and are no part of an id."""
    n_letters = sum(kinds[place] == "letter" for place in used)
    # Letters are the answers if there are as many as the test has items, or nothing else comes nearer.
    enough = min((length or 0) - 1, len(used) - n_letters)
    kind = "letter" if n_letters >= max(3, enough) else "digit"
    runs = _runs(np.array([place for place in used if kinds[place] in (kind, "mark")], dtype=int))
    padded = [*kinds, "mark"]
    runs = [run for run in runs if "other" not in (padded[run[0] - 1], padded[run[-1] + 1])]
    if len(runs) < 2:
        return runs
    in_id = _is_id(chars, runs[0], used) if kind == "digit" else padded[runs[0][-1] + 1] == "digit"
    return runs[1:] if in_id else runs


def _answer_places(chars: Ints, kinds: list[str], used: Ints, length: int | None) -> Ints | None:
    """The positions of the answers, or None if they are in doubt.

    chars   (lines, positions) code points, and `kinds` what each position holds
    used    the positions at which some line has more than a space
    length  the number of items, if a key or a model tells it
    """
    if not (runs := _answer_runs(chars, kinds, used, length)):
        return None
    joined, start = np.concatenate(runs), runs[0][0]
    exact = [run for run in runs if len(run) == length]
    # An item that everyone left blank breaks a run, or shortens it.
    spans = [np.arange(start, joined[-1] + 1), np.arange(start if used[0] < start else 0, len(kinds))]
    for places in [*(exact if len(exact) == 1 else []), joined, *spans]:
        if len(places) == length:
            return places
    if len(runs) > 1:
        return joined if len(joined) == len(runs) > 2 else None
    # A space early in nearly every line ends an id; it is no blank.
    if len(joined) < 3 or (len(chars) > 5 and (chars[:, joined[:10]] == _SPACE).any(axis=1).mean() > 0.9):
        return None
    if kinds[start] == "letter" or not _starts_with_id(chars[:, joined]):
        return joined
    if not length or length > len(joined):
        return None
    ids, answers = joined[:-length], joined[-length:]
    distinct = len(np.unique(chars[:, ids], axis=0)) == len(chars)
    return answers if distinct and not _starts_with_id(chars[:, answers]) else None


def _is_id(chars: Ints, run: Ints, used: Ints) -> bool:
    return run[0] == used[0] and (len(run) > 1 or len(np.unique(chars[:, run])) == len(chars) > 5)


def _starts_with_id(chars: Ints) -> bool:
    """Digits of an id that run into digits of answers show by values that the later positions lack."""
    half = chars.shape[1] // 2
    later = [point for point in np.unique(chars[:, half:]) if chr(point).isdigit()]
    usual = [*map(ord, _MARKS + "12345"), *later]
    return bool((~np.isin(chars[:, :half], usual)).mean(axis=0).max() > 0.3)
