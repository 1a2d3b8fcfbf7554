"""In a table with a column per item, tell the items from everything else.

Names and values settle most columns. For the rest, the columns that the key names, or else the largest
family of names such as Q1 to Q30, show what an item looks like in this file.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

from foilscope.readers.draft import KIND
from foilscope.readers.roles import is_free_text, is_numeric, role_by_values, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import Matcher, fold, number, select, tidy


def assign_roles(table: Table, settings: Settings) -> Table:
    """The same table, in which only the items have no role."""
    names = table.names
    set_aside = select(names, [*settings.person_columns, *settings.ignore], strict=False)
    chosen = set(select(names, settings.items)) if any(names) else set()
    matcher = Matcher(names)
    known = {matcher.find(name) for name in settings.known_items} - {None}
    roles: dict[Column, Role | None] = {}
    for column in table.columns:
        if column.name in set_aside or (chosen and column.name not in chosen):
            roles[column] = role_of(column) or Role.OTHER
        elif column.name in chosen or column.name in known:
            roles[column] = None
        else:
            roles[column] = _evident_role(column)
    if not chosen:
        candidates = [column for column in table.columns if roles[column] is None]
        roles |= dict.fromkeys(_unlike_items(candidates, known, settings), Role.OTHER)
    return replace(table, columns=[replace(column, role=role) for column, role in roles.items()])


def _evident_role(column: Column) -> Role | None:
    if role := role_of(column):
        return role
    if not is_free_text(column):
        return None
    if column.n_distinct >= 0.9 * len(column) and not column.name and _are_codes(column.sample):
        return Role.ID
    return Role.OTHER if is_numeric(column) else role_by_values(column) or Role.TEXT


def _are_codes(values: list[str]) -> bool:
    return 2 * sum(re.fullmatch(r"[\w-]*\d\w*", value) is not None for value in values) > len(values)


def _family(name: str) -> str:
    """Q1, Q12 and Q3b are one family. A name without a number is in none."""
    found = re.match(r"(\D*)\d", fold(name))
    return found[1] + "#" if found else ""


def _labels(column: Column) -> dict[str, int]:
    """How often each label occurs. A to E count as one, since a small class may not use them all."""
    counts: Counter[str] = Counter()
    for value, count in zip(column.values[:300], column.counts.tolist(), strict=False):
        if tidy(value) not in KIND:
            label = fold(value) if (digits := number(value)) is None else f"{digits:g}"
            counts["a" if label in ("b", "c", "d", "e") else label] += count
    return counts


@dataclass(frozen=True)
class _Likeness:
    """What the sure items have in common. `labels` is empty if each has options of its own."""

    families: set[str]
    labels: set[str]

    @classmethod
    def of(cls, core: list[Column]) -> "_Likeness":
        answers = [labels for column in core if (labels := _labels(column))]
        uses = Counter(label for labels in answers for label in labels)
        shared = {label for label, count in uses.items() if count > 1 or label == "a"}
        fitting = sum(_share(labels, shared) >= 0.5 for labels in answers)
        return cls({_family(c.name) for c in core} - {""}, shared if fitting >= 0.7 * len(answers) else set())

    def fits(self, column: Column) -> bool:
        return _share(_labels(column), self.labels) >= 0.5


def _share(counts: dict[str, int], labels: set[str]) -> float:
    return sum(count for label, count in counts.items() if label in labels) / max(1, sum(counts.values()))


def _unlike_items(candidates: list[Column], known: set[str | None], settings: Settings) -> list[Column]:
    core = [column for column in candidates if column.name in known] or _largest_family(candidates)
    unlike = (
        _outside(core, candidates) if core else [c for c in _odd_ones(candidates) if not _is_question(c.name)]
    )
    # A key without names has as many entries as there are items.
    return [] if settings.key_length == len(candidates) and not core else unlike


def _is_question(name: str) -> bool:
    return name.endswith(("?", ":")) or name.count(" ") >= 4


def _largest_family(candidates: list[Column]) -> list[Column]:
    sizes = Counter(_family(column.name) for column in candidates)
    sizes.pop("", None)
    family, size = sizes.most_common(1)[0] if sizes else ("", 0)
    numbered = size >= 2 and 2 * sizes.total() >= len(candidates) and 2 * size >= sizes.total()
    return [column for column in candidates if _family(column.name) == family] if numbered else []


def _outside(core: list[Column], candidates: list[Column]) -> list[Column]:
    likeness = _Likeness.of(core)
    sizes = Counter(_family(column.name) for column in candidates)
    first, last, sure = candidates.index(core[0]), candidates.index(core[-1]), set(core)

    def is_item(place: int, column: Column) -> bool:
        family = _family(column.name)
        if family in likeness.families or (family and sizes[family] >= 2 and not _is_measure(column)):
            return True
        plausible = likeness.fits(column) if likeness.labels else not _is_measure(column)
        return plausible and (first < place < last or bool(family) or not likeness.families)

    return [c for place, c in enumerate(candidates) if c not in sure and not is_item(place, c)]


def _odd_ones(candidates: list[Column]) -> list[Column]:
    likeness = _Likeness.of(candidates)
    if likeness.labels and len(candidates) >= 4:
        return [
            column
            for column in candidates
            if column.sample and (not likeness.fits(column) or _sprawls(column, likeness))
        ]
    return [column for column in candidates if _is_measure(column)]


def _sprawls(column: Column, likeness: _Likeness) -> bool:
    """A total shares its low values with the options, but has many more."""
    return is_numeric(column) and column.n_distinct > 2 * len(likeness.labels) and _is_measure(column)


def _is_measure(column: Column) -> bool:
    return column.n_distinct > 12 and is_numeric(column) and not column.order
