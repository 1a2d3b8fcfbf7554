"""What the user has said about a file, with each option in one form and the files that it names loaded.

The arguments of `read` come in several forms, since the command passes texts where a script passes dicts.
`Settings.from_arguments` turns each into one form, so that no later stage has to ask which it got.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from foilscope.errors import InputError, naming
from foilscope.notes import listing
from foilscope.readers.draft import missing_kind_named
from foilscope.readers.key_file import KeyEntry, load_key
from foilscope.readers.sources import Source, describe, key_sheet, load_people, load_tables
from foilscope.readers.table import Table
from foilscope.readers.text import as_labels, cell_text, fold, parse_number, tidy, unique
from foilscope.responses import Item, Missing

# Words that stand in place of a key, and say whether the first row of the answers is one.
_KEY_WORDS = {"first-row": True, "none": False}
# The parts of a question that `columns` may name.
_COLUMN_PARTS = ("answer", "key", "points", "possible", "item", "stem")


@dataclass
class Placement:
    """An item as it stands on one form.

    item     its name
    options  that form's letter -> the item's own option; empty if the options do not move
    """

    item: str
    options: dict[str, str] = field(default_factory=dict)


# Form -> position on that form -> the item there.
FormMap = dict[str, dict[str, Placement]]
# The label of a rating scale's option -> its points.
Weights = dict[str, float]


@dataclass(frozen=True)
class Settings:
    """The arguments of `read`, which documents them. These two fields are derived from its `key`:

    first_row_is_key  whether the answers' first row is the key; None if the user has said nothing of a key
    form_items        the items in their order on this form, if a key that comes beside a model names them
    """

    key: Sequence[KeyEntry]
    first_row_is_key: bool | None
    form_items: Sequence[str]
    layout: str | None
    columns: Mapping[str, str]
    id: str | None
    group: str | None
    occasion: str | None
    cluster: str | None
    case_weights: str | None
    people: Table | None
    items: Sequence[str]
    ignore: Sequence[str]
    only: Mapping[str, Sequence[str]]
    attempts: str | None
    missing: Mapping[str, Missing]
    n_options: int | None
    forms: FormMap | None
    form: str | None
    pool_forms: bool
    positions: str | None
    area: str | None
    scale: bool
    weights: Weights | None
    reverse: Sequence[str]
    rekey: Mapping[Any, Any]
    accept: Mapping[Any, Any]
    drop: Sequence[str]
    expect: Sequence[Item]

    @classmethod
    def from_arguments(cls, source: Source, key: Any, **options: Any) -> "Settings":
        """Return the settings for the arguments of `read`, refusing those that contradict each other.

        source   the first file of answers, which may be a workbook with a sheet for the key
        key      as for `read`
        options  the other fields, as `read` takes them
        """
        for name in ("items", "ignore", "reverse", "drop"):
            options[name] = _as_texts(options[name])
        for name in ("rekey", "accept", "only"):
            options[name] = options[name] or {}
        options["scale"] = options["scale"] or options["weights"] is not None
        _refuse_contradictions(key, options)

        options |= _key_fields(source, key, options["scale"], options["expect"])
        options["only"] = {column: as_labels(values) for column, values in options["only"].items()}
        options["missing"] = _parse_missing_codes(options["missing"])
        options["columns"] = _parse_columns(options["columns"])
        if options["weights"] is not None:
            options["weights"] = _parse_weights(options["weights"])
        if options["forms"] is not None:
            with naming(describe(options["forms"], "The form map")):
                options["forms"] = _load_form_map(options["forms"])
        if options["people"] is not None:
            with naming(describe(options["people"], "The table of people")):
                options["people"] = load_people(options["people"])
        return cls(**options)

    @property
    def person_columns(self) -> list[str]:
        """The columns that the user has given a part other than that of an item."""
        chosen = [self.id, self.group, self.occasion, self.cluster, self.form, self.case_weights, *self.only]
        return [name for name in chosen if name is not None]

    @property
    def known_items(self) -> list[str]:
        """The columns that the key or the model names. Under a form map, the key names no columns."""
        keyed = [] if self.forms else [entry.item for entry in self.key if entry.item]
        return [*keyed, *(item.name for item in self.expect)]

    @property
    def key_labels(self) -> list[str]:
        """All the right answers in the user's key, as written."""
        return [label for entry in self.key for label in entry.labels]

    @property
    def key_length(self) -> int | None:
        """How many items everyone has, if the key tells."""
        if self.forms or any(entry.form for entry in self.key):
            return None
        return len(self.key) or len(self.form_items) or None


def _as_texts(value: Any) -> list[str]:
    """Return None, one value or a collection of values as a list of texts."""
    if value is None:
        return []
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [str(value)]
    return [str(each) for each in value]


def _as_pairs(value: Any) -> list[tuple[Any, Any]]:
    """Return the pairs in a dict, or in texts such as "a=1,b=2". A name alone is paired with ""."""
    if isinstance(value, Mapping):
        return list(value.items())
    pairs = []
    for text in _as_texts(value):
        for entry in text.split(","):
            name, _, meaning = entry.partition("=")
            pairs.append((name, meaning))
    return pairs


def _refuse_contradictions(key: Any, options: dict[str, Any]) -> None:
    """Refuse options that have no meaning, alone or together."""
    if options["attempts"] not in (None, "first", "last", "all"):
        raise InputError(f"Attempts can be first, last or all, not {options['attempts']}.")
    if options["reverse"] and not options["scale"]:
        raise InputError("Only the items of a rating scale can be reversed. Give --scale.")
    if options["scale"] and (key is not None or options["rekey"] or options["accept"]):
        raise InputError("A rating scale has weights, not a key. Give one or the other.")
    if not isinstance(options["only"], Mapping):
        raise InputError('`only` must be a dict of column -> values, as in {"site": "south"}.')


def _key_fields(source: Source, key: Any, is_scale: bool, expected: Sequence[Item]) -> dict[str, Any]:
    """Return the fields `key`, `first_row_is_key` and `form_items`."""
    fields: dict[str, Any] = {"key": [], "first_row_is_key": None, "form_items": []}
    if is_scale:
        fields["first_row_is_key"] = False
    elif isinstance(key, str) and key in _KEY_WORDS:
        fields["first_row_is_key"] = _KEY_WORDS[key]
    elif expected and key is not None:
        # A model has its own key. One that comes beside it can only say which of its items this form has.
        names = unique(entry.item for entry in _load_entries(source, key) if not entry.form)
        if any(item.name in names for item in expected):
            fields["form_items"] = names
    elif not expected:
        fields["key"] = _load_entries(source, key)
        if fields["key"]:
            fields["first_row_is_key"] = False
    return fields


def _load_entries(source: Source, key: Any) -> list[KeyEntry]:
    """Return the entries of `key`. Without one, a sheet named Key in the workbook of answers serves."""
    if key is None:
        with naming(describe(source, "The key")):
            return load_key(source) if key_sheet(source) else []
    with naming(describe(key, "The key")):
        entries = load_key(key)
        says_nothing = not any(entry.labels or entry.stem or entry.options for entry in entries)
        # An empty dict or list is how a script says that there is no key.
        is_meant_empty = not entries and isinstance(key, Mapping | list)
        if says_nothing and not is_meant_empty:
            raise InputError("The key holds no right answers.")
        return entries


def _parse_missing_codes(codes: Any) -> dict[str, Missing]:
    """Return code -> kind, from `{"9": "invalid"}` or `["8,9", "N=not-reached"]`."""
    kinds = {}
    for code, meaning in _as_pairs(codes):
        kind = meaning if isinstance(meaning, Missing) else missing_kind_named(str(meaning) or "blank")
        if kind is None:
            known = listing(each.wording for each in Missing)
            raise InputError(f"{meaning} is no kind of missing answer. The kinds are {known}.")
        # The word "empty" names an empty cell.
        text = "" if fold(str(code)) == "empty" else tidy(str(code))
        kinds[text] = kind
    return kinds


def _parse_columns(description: Any) -> dict[str, str]:
    """Return part -> heading, from {"answer": "Resp *"} or from texts such as "answer=Resp *,key=Key *"."""
    columns = {part.strip().lower(): str(heading) for part, heading in _as_pairs(description)}
    is_valid = "answer" in columns and set(columns) <= set(_COLUMN_PARTS) and all(columns.values())
    if columns and not is_valid:
        raise InputError(
            f"--columns takes PART=NAME for answer, and for any of {listing(_COLUMN_PARTS[1:])}."
        )
    return columns


def _parse_weights(weights: Mapping[Any, Any] | Sequence[Any] | str) -> Weights:
    """Return label -> points, from a mapping, from labels in rising order, or from either as text."""
    if isinstance(weights, str):
        # Bars can separate labels that have commas of their own.
        entries = weights.split("|" if "|" in weights else ",")
        pairs = [entry.rpartition("=") for entry in entries]
        has_points = all(label for label, _, _ in pairs)
        weights = {label: points for label, _, points in pairs} if has_points else entries
    if not isinstance(weights, Mapping):
        weights = {label: rank for rank, label in enumerate(weights, 1)}

    parsed = {}
    faulty = []
    for label, points in weights.items():
        number = parse_number(str(points))
        if number is None:
            faulty.append(tidy(cell_text(label)))
        else:
            parsed[tidy(cell_text(label))] = number
    if faulty:
        raise InputError(f"The weight of {listing(faulty)} is no number.")
    return parsed


def _load_form_map(source: Source) -> FormMap:
    """Return the form map in a file or a frame with the columns form, position, item, letter and option."""
    table = load_tables(source)[0]
    table = table.take(~table.empty_rows())
    forms = table.find("form", "version", "booklet")
    positions, items, letters, options = map(table.find, ("position", "item", "letter", "option"))
    if forms is None or positions is None or items is None or (letters is None) != (options is None):
        raise InputError(
            "A form map has the columns form, position and item, and perhaps both letter and option."
        )

    form_map: FormMap = defaultdict(dict)
    for row, row_number in enumerate(table.row_numbers):
        item = tidy(items[row])
        placement = form_map[tidy(forms[row])].setdefault(tidy(positions[row]), Placement(item))
        if not item or placement.item != item:
            raise InputError(f"Row {row_number} names no item, or a second item for one position.")
        if letters and options and tidy(letters[row]):
            _add_letter(placement, tidy(letters[row]), tidy(options[row]), row_number)

    for form, placements in form_map.items():
        if len({placement.item for placement in placements.values()}) < len(placements):
            raise InputError(f"Form {form} has the same item at two positions.")
    return form_map


def _add_letter(placement: Placement, letter: str, option: str, row_number: int) -> None:
    """Record which option a letter stands for, refusing a row that contradicts an earlier one."""
    if placement.options.get(letter) == option:
        return
    if not option or letter in placement.options or option in placement.options.values():
        raise InputError(
            f"Row {row_number} must pair its letter with one option, which no other letter there has."
        )
    placement.options[letter] = option
