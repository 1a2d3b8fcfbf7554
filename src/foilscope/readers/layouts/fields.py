"""Where the id and the answers stand in lines of text without separators."""

import re

import numpy as np

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.readers.limits import MAX_CELLS, MAX_COLUMNS, check_limit
from foilscope.readers.table import Column, Table

# Column name -> the character ranges that make it up.
Spans = dict[str, list[slice]]

_HOW = "Give the character positions, as in --positions id=1-9,answers=11-55."
_SPACE = ord(" ")
_MARKS = " .*_-?"
_LETTERS = "ABCDEFGHIJTabcdefghijt"


def parse(positions: str) -> Spans:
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


def cut(lines: Column, spans: Spans) -> list[Column]:
    """A column for each span, the answers last."""
    columns = []
    for name in sorted(spans, key=lambda name: name == "answers"):
        cells = ["".join(line[s].ljust(s.stop - s.start) for s in spans[name]) for line in lines.values]
        columns.append(Column.coded(name, lines.codes, cells))
    return columns


def code_points(strings: Ints) -> Ints:
    """(strings, positions), padded with spaces."""
    width = max(1, *map(len, strings)) if len(strings) else 1
    check_limit(width, MAX_COLUMNS, "characters on a line")
    check_limit(width * len(strings), MAX_CELLS, "characters")
    points = strings.astype(f"U{width}").view(np.uint32).reshape(len(strings), width)
    points[points == 0] = _SPACE
    return points


def without_preface(table: Table, length: int | None, positions: str | None) -> tuple[Table, str]:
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
        preface[row] = True
        entries = re.sub(r"^(answer)?key:?", "", entries, flags=re.IGNORECASE)
        if _is_key(entries, body, length, positions):
            key = entries
    return table.leave_out(
        preface, "the key" if key and preface.sum() == 1 else "text above the answers"
    ), key


def _is_like(line: str, body: Column) -> bool:
    """Whether a line could be a person's: of the same characters, and filled where everyone's is."""
    points = code_points(body.values)
    always = int(np.logical_and.accumulate((points != _SPACE).all(axis=0)).sum())
    gaps = np.flatnonzero((points == _SPACE).all(axis=0))
    if any(line[gap : gap + 1].strip() for gap in gaps[:1]) or len(line.rstrip()) > points.shape[1] + 2:
        return False
    has_ids = len(gaps) > 0 or chr(points[0, 0]) not in _LETTERS
    if has_ids and always and len(body) > 1 and not line[:1].strip() and len(gaps):
        return False
    kinds = {_kind(chr(point)) for point in np.unique(points[:, 0])} | {"mark"}
    strange = set(line) - set(map(chr, np.unique(points))) - set(_MARKS + _LETTERS + "0123456789")
    return _kind(line[:1]) in kinds and (len(gaps) > 0 or len(strange) < 2)


def _is_key(entries: str, body: Column, length: int | None, positions: str | None) -> bool:
    if not re.fullmatch(r"[A-JTXa-jtx]{3,}|[0-9]{3,}", entries):
        return False
    answers = cut(body, parse(positions)) if positions else guess(body, length or len(entries))
    return len(entries) in (width := len(answers[-1][0]), (width + 1) // 2)


def _kind(character: str) -> str:
    if character in _MARKS:
        return "mark"
    return "digit" if character.isdigit() else "letter" if character in _LETTERS else "other"


def guess(lines: Column, length: int | None) -> list[Column]:
    """The id, if any, and the answers. What the characters do not settle is refused."""
    lines = _aligned(lines)
    points = code_points(lines.values)
    kinds = [_column_kind(column) for column in points[:5000].T]
    used = np.flatnonzero((points != _SPACE).any(axis=0))
    places = _answer_places(points, kinds, used, length) if len(used) else None
    if places is None:
        raise InputError(f"These are lines of text, but it is unclear where the answers stand. {_HOW}")
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    spans = {"answers": [slice(run[0], run[-1] + 1) for run in runs]}
    before = _runs(used[used < places[0]])
    if before:
        spans["id"] = [slice(before[0][0], before[0][-1] + 1)]
    if len(before) > 1 and len(last := before[-1]) == 1 and len(np.unique(points[:, last])) <= 8:
        spans["form"] = [slice(last[0], last[0] + 1)]
    if before and kinds[before[0][-1]] != "digit":
        spans["id or name"] = spans.pop("id")
    return cut(lines, spans)


def _aligned(lines: Column) -> Column:
    """Ids of different lengths, each followed by one space, are padded to one length."""
    parts = [re.fullmatch(r"(\S*\d|key) (.*)", line, re.IGNORECASE) for line in lines.values[:5000]]
    if not all(parts) or len({len(part[1]) for part in parts if part}) == 1:
        return lines
    lengths = [len(part[2]) for part in parts if part]
    if 2 * lengths.count(max(lengths)) < len(lengths) or len({len(part[0]) for part in parts if part}) == 1:
        return lines
    width = max(len(line.partition(" ")[0]) for line in lines.values)
    return lines.map(lambda line: "{:{width}} {}".format(*line.partition(" ")[::2], width=width))


def _column_kind(points: Ints) -> str:
    used, counts = np.unique(points, return_counts=True)
    shares = dict.fromkeys(("letter", "digit", "other", "mark"), 0)
    for point, count in zip(used, counts, strict=True):
        shares[_kind(chr(point))] += count
    filled = len(points) - shares["mark"]
    return next(
        (kind for kind in ("letter", "digit") if shares[kind] > 0.75 * filled), "other" if filled else "mark"
    )


def _runs(places: Ints) -> list[Ints]:
    return np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(places) else []


def _answer_places(points: Ints, kinds: list[str], used: Ints, length: int | None) -> Ints | None:
    letters = [place for place in used if kinds[place] == "letter"]
    kind = "letter" if len(letters) >= max(3, length or 0) - 1 and len(letters) > 2 else "digit"
    runs = _runs(np.array([place for place in used if kinds[place] in (kind, "mark")], dtype=int))
    # Letters at the edge of a name belong to the name.
    runs = [
        run
        for run in runs
        if not any(kinds[p] == "other" for p in (run[0] - 1, run[-1] + 1) if 0 <= p < len(kinds))
    ]
    if kind == "digit" and len(runs) > 1 and _is_id(points, runs[0], used):
        runs = runs[1:]
    if not runs:
        return None
    joined, spanned = np.concatenate(runs), np.arange(runs[0][0], runs[-1][-1] + 1)
    if length:
        exact = [run for run in runs if len(run) == length]
        from_start = np.arange(runs[0][0] if used[0] < runs[0][0] else 0, len(kinds))
        options = [*exact[: len(exact) == 1], joined, spanned, from_start]
        if (fitting := next((places for places in options if len(places) == length), None)) is not None:
            return fitting
    if len(runs) > 1:
        return joined if all(len(run) == 1 for run in runs) and len(runs) > 2 else None
    return None if len(joined) < 3 or (kind == "digit" and _starts_with_id(points[:, joined])) else joined


def _is_id(points: Ints, run: Ints, used: Ints) -> bool:
    return run[0] == used[0] and (len(run) > 1 or len(np.unique(points[:, run])) == len(points) > 5)


def _starts_with_id(points: Ints) -> bool:
    """Digits of an id that run into digits of answers show by values that the later positions lack."""
    half = points.shape[1] // 2
    later = np.unique(points[:, half:])
    return bool((~np.isin(points[:, :half], [*later, *map(ord, _MARKS)])).mean(axis=0).max() > 0.3)
