"""The answers of people to a test, which is the one data type that every model takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope.arrays import Codes, Floats, Ints, Mask
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.summary import Summarised

MAX_OPTIONS = 100
# Passes over the codes take so many cells at a time, which then stay in the processor's cache.
_BLOCK_CELLS = 100_000


class Missing(IntEnum):
    """Why a cell holds no single option. Options themselves are coded from zero up."""

    BLANK = -1
    MULTIPLE = -2
    INVALID = -3
    NOT_REACHED = -4
    NOT_SHOWN = -5

    @property
    def wording(self) -> str:
        """The kind as messages name it."""
        return "several marks" if self is Missing.MULTIPLE else self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Item:
    """A question, under the user's own labels.

    name, options  the labels of the question and of its options
    key        the options that count as right; empty for an unscored item
    stem       the question's wording, and `texts` that of each option; either may be empty
    weights    each option's points on a rating scale, already turned round if the item is `reversed`
    pooled     the option that stands for all rare wrong answers to a typed item, if there is one
    tolerance  how far a typed number may be from the key
    credit     each option's points, if the key gives any
    number     the question's place in the export, from 1, where its name does not tell
    """

    name: str
    options: tuple[str, ...]
    key: tuple[str, ...] = ()
    stem: str = ""
    texts: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    reversed: bool = False
    pooled: str = ""
    tolerance: float = 0.0
    credit: tuple[float, ...] = ()
    number: int = 0

    def __post_init__(self) -> None:
        if len(self.options) > MAX_OPTIONS:
            raise InputError(f"Item {self.name} has {len(self.options)} options; the limit is {MAX_OPTIONS}.")
        if len(set(self.options)) < len(self.options):
            raise InputError(f"Item {self.name} lists an option twice.")
        if unknown := [label for label in self.key if label not in self.options]:
            raise InputError(f"The key of item {self.name}, {listing(unknown)}, is none of its options.")
        if {len(self.texts), len(self.weights)} - {0, len(self.options)}:
            raise InputError(f"Item {self.name} needs one text and one weight for each option, or none.")

    @property
    def is_key(self) -> Mask:
        """(options,) Whether each counts as right."""
        return np.array([label in self.key for label in self.options], dtype=bool)

    @property
    def points(self) -> Floats:
        """What each option adds to the sum score."""
        return np.array(self.weights or self.is_key, dtype=float)

    @property
    def is_typed(self) -> bool:
        """Whether any answer is possible. The 0 of a table of scores pools the wrong options too."""
        return self.pooled not in ("", "0")

    def text(self, option: str) -> str:
        """The wording of the option with this label, or "" if none is known."""
        return self.texts[self.options.index(option)] if self.texts else ""


def names_by_wording(questions: Sequence[tuple[str, str]], items: Sequence[Item]) -> list[str]:
    """For each (name, stem) of `questions`, the name of the item with that stem, or else its own.

    Systems renumber their questions, so the wording decides. A question that has an item's name but other
    words is renamed, so that it is not taken for that item. Where no stem matches at all, the stems come from
    different sources, and the names stand.
    """
    unmatched: dict[str, list[str]] = defaultdict(list)
    for item in items:
        if wording := _wording(item.stem):
            unmatched[wording].append(item.name)
    own_names = {name for name, _ in questions}
    matches: list[str | None] = []
    for name, stem in questions:
        alike = unmatched[_wording(stem)]
        # Of several items with one stem, each is kept for the question that has its name.
        free = [other for other in alike if len(alike) == 1 or other not in own_names]
        match = name if name in alike else next(iter(free), None)
        if match is not None:
            alike.remove(match)
        matches.append(match)
    worded = {item.name for item in items if _wording(item.stem)} if any(matches) else set()
    names = []
    for (name, stem), match in zip(questions, matches, strict=True):
        is_reworded = name in worded and (stem or name in matches)
        names.append(match or (f"{name} (reworded)" if is_reworded else name))
    return names


def _wording(stem: str) -> str:
    return " ".join(stem.casefold().split())


def _recoding(item: Item, model: Item) -> list[int | None]:
    """The place of each of an item's options among the model's, or None."""
    places = {label: place for place, label in enumerate(model.options)}
    if not model.is_typed:
        return [places.get(label) for label in item.options]
    # Right typed answers go by the commonest of them, which differs from one class to the next.
    right = model.key[0] if model.key else model.pooled
    return [places.get(label, places[right if label in item.key else model.pooled]) for label in item.options]


@dataclass(frozen=True, eq=False)
class Marks:
    """The points as the test was marked, for every graded question, essays included.

    questions  their names; one that a model takes has the name of its item
    worth      (questions,) the points that each can earn
    earned     (persons, questions) the points given, NaN where the question was not shown
    """

    questions: tuple[str, ...]
    worth: Floats
    earned: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Responses(Summarised):
    """Who chose what. A row is one sitting, so a person may recur on another occasion.

    codes    (persons, items) int8: a position in the item's options, or a `Missing` value
    items    an `Item` for each column
    persons  a text label per row: the id, or else the row's number counted from 1
    people   person columns such as group or occasion, as text, with a row for each row of `codes`
    scale    whether the items are those of a rating scale
    layout   the layout in which the file was read
    notes    the reader's account of what it left out, merged or inferred
    marks    the points as graded, where the export or the key gives any
    case_weights  (persons,) positive sampling weights, where a column of them was chosen
    form_column   the column of `people` that names each row's version, if there is one
    """

    codes: Codes
    items: tuple[Item, ...]
    persons: pd.Index
    people: pd.DataFrame = field(default_factory=pd.DataFrame)
    scale: bool = False
    layout: str = ""
    notes: tuple[Note, ...] = ()
    marks: Marks | None = None
    case_weights: Floats | None = None
    form_column: str = ""

    def __post_init__(self) -> None:
        if self.codes.shape != (len(self.persons), len(self.items)):
            raise InputError("The codes need a row for each person and a column for each item.")
        if len(set(self.item_names)) < len(self.items):
            raise InputError("Two items have the same name.")

    @classmethod
    def from_codes(cls, codes: Ints, items: Sequence[Item], *, scale: bool = False) -> "Responses":
        """Wrap an array, numbering its rows from 1.

        codes  (persons, items) positions among each item's options, or `Missing` values
        items  an `Item` for each column
        scale  whether the items are those of a rating scale
        """
        persons = pd.RangeIndex(1, len(codes) + 1, name="person").astype(str)
        return cls(np.asarray(codes, dtype=np.int8), tuple(items), persons, scale=scale)

    @property
    def n_persons(self) -> int:
        """The number of rows."""
        return len(self.persons)

    @property
    def n_items(self) -> int:
        """The number of items."""
        return len(self.items)

    @property
    def item_names(self) -> list[str]:
        """The items' names, in the order of the columns."""
        return [item.name for item in self.items]

    @property
    def n_options(self) -> Ints:
        """(items,) How many options each has."""
        return np.array([len(item.options) for item in self.items], dtype=int)

    @property
    def key(self) -> dict[str, tuple[str, ...]]:
        """The labels that count as right, for each item that has any."""
        return {item.name: item.key for item in self.items if item.key}

    @property
    def scored(self) -> bool:
        """Whether a key or a scale's weights define a sum score."""
        return any(item.key or item.weights for item in self.items)

    @cached_property
    def option_index(self) -> pd.MultiIndex:
        """Every (item, option) pair, item after item."""
        pairs = [(item.name, label) for item in self.items for label in item.options]
        return pd.MultiIndex.from_tuples(pairs, names=["item", "option"])

    @cached_property
    def _starts(self) -> Ints:
        """(items + 1,) Every item's kinds of missing answer and then its options, numbered along one axis."""
        return np.append(0, np.cumsum(len(Missing) + self.n_options))

    def _places(self) -> Iterator[Ints]:
        """The codes as places on that axis, in blocks of rows."""
        first_options = self._starts[:-1] + len(Missing)
        n_rows = 1 + _BLOCK_CELLS // max(1, self.n_items)
        for start in range(0, max(1, self.n_persons), n_rows):
            yield self.codes[start : start + n_rows] + first_options

    @cached_property
    def _tallies(self) -> list[Ints]:
        """For each item, how often each code occurs, from `Missing.NOT_SHOWN` up."""
        tally = sum(np.bincount(places.ravel(), minlength=self._starts[-1]) for places in self._places())
        return np.split(np.asarray(tally), self._starts[1:])[:-1]

    @cached_property
    def counts(self) -> list[Ints]:
        """For each item, how many people chose each option."""
        return [tally[len(Missing) :] for tally in self._tallies]

    def total(self, values: Sequence[Floats | Mask]) -> Floats:
        """(persons,) The sum over the items of what each row's choice is worth. A missing answer adds 0.

        values  for each item, an array with a number for each of its options
        """
        worth = np.zeros(self._starts[-1])
        for end, own in zip(self._starts[1:], values, strict=True):
            worth[end - len(own) : end] = own
        return np.concatenate([worth.take(places).sum(axis=1) for places in self._places()])

    @cached_property
    def answered(self) -> Mask:
        """For each row, whether any option was chosen."""
        return self.codes.max(axis=1, initial=-1) >= 0

    @cached_property
    def sum_scores(self) -> Floats:
        """Right answers, or a scale's summed weights. A missing answer adds nothing."""
        return self.total([item.points for item in self.items])

    @cached_property
    def points(self) -> Floats:
        """The grade as the test was marked. Without marks, a right answer is worth one point."""
        return np.nansum(self.marks.earned, axis=1, dtype=float) if self.marks else self.sum_scores

    @cached_property
    def prorated_scores(self) -> Floats:
        """A scale's sum scores, with each unrated item as high in its range as the person's other ratings.

        That is the lowest possible sum, plus the whole range of the sum times the share of their own items'
        ranges that the person's ratings reach. It is NaN for someone who rated nothing.
        """
        points = [item.points if item.weights else np.zeros(len(item.options)) for item in self.items]
        lowest = [own.min() if len(own) else 0.0 for own in points]
        ranges = [np.ptp(own) if len(own) else 0.0 for own in points]
        reached = self.total([own - low for own, low in zip(points, lowest, strict=True)])
        in_reach = self.total([np.full(len(own), span) for own, span in zip(points, ranges, strict=True)])
        return sum(lowest) + reached * sum(ranges) / np.where(in_reach > 0, in_reach, np.nan)

    @property
    def missing_counts(self) -> dict[Missing, int]:
        """How many cells hold each kind of missing answer."""
        return {kind: sum(int(tally[len(Missing) + kind]) for tally in self._tallies) for kind in Missing}

    def describe_cells(self) -> str:
        """How many cells hold an answer, and how many each kind of none."""
        counts = {kind.wording: count for kind, count in self.missing_counts.items()}
        counts = {"answered": self.codes.size - sum(counts.values()), **counts}
        return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)

    def item(self, name: str) -> Item:
        """The item with this name."""
        for item in self.items:
            if item.name == name:
                return item
        raise InputError(f"There is no item {name}. The items are {listing(self.item_names)}.")

    def take(self, rows: Ints | Mask | slice) -> "Responses":
        """Some `rows`, by position, mask or slice, in the order given. All items and options stay."""
        people = self.people.iloc[rows].reset_index(drop=True) if len(self.people.columns) else self.people
        return replace(
            self,
            codes=self.codes[rows],
            persons=self.persons[rows],
            people=people,
            marks=replace(self.marks, earned=self.marks.earned[rows]) if self.marks else None,
            case_weights=None if self.case_weights is None else self.case_weights[rows],
        )

    def named_as(self, items: Sequence[Item]) -> "Responses":
        """With the names of those of `items` that have the same wording. Nothing is left out."""
        names = names_by_wording([(item.name, item.stem) for item in self.items], items)
        if names == self.item_names:
            return self
        new = dict(zip(self.item_names, names, strict=True))
        renamed, marks = tuple(replace(item, name=new[item.name]) for item in self.items), self.marks
        if marks:
            marks = replace(marks, questions=tuple(new.get(name, name) for name in marks.questions))
        return replace(self, items=renamed, marks=marks)

    def conform(self, items: Sequence[Item], *, partial: bool = False) -> "Responses":
        """Recode to a fitted model's items, matched by wording or else by name.

        Items absent here count as not shown. A new answer joins the pooled option of a typed item; elsewhere
        a few in words count as invalid. An item that the model lacks, or that has other options, is refused
        or, with `partial`, left out and named in a note of the kind "unused_items".
        """
        own, position = self.named_as(items), {item.name: column for column, item in enumerate(items)}
        codes = np.full((self.n_persons, len(items)), Missing.NOT_SHOWN, dtype=np.int8)
        unknown = [name for name in own.item_names if name not in position]
        edited, invalid = list[str](), list[str]()
        if unknown and (not partial or len(unknown) == self.n_items):
            raise InputError(f"The model does not know these items: {listing(unknown)}.")
        for item, column, counts in zip(own.items, self.codes.T, self.counts, strict=True):
            if item.name not in position:
                continue
            model = items[position[item.name]]
            places = _recoding(item, model)
            chosen = zip(item.options, counts, places, strict=True)
            new = {label: count for label, count, place in chosen if count and place is None}
            # A few new texts are slips. Many, or a new letter among letters, mean another item.
            is_edited = sum(new.values()) > counts.sum() / 4
            has_new_letter = 1 in map(len, new) and all(len(label) == 1 for label in model.options)
            if has_new_letter or (is_edited and not partial):
                shown = [label for label, count in new.items() if len(label) == 1 or count > 2]
                raise InputError(
                    f"Item {item.name} has answers that the model does not know: "
                    f"{listing(shown) or 'rare texts'}. Its options there are {listing(model.options)}."
                )
            if new:
                (edited if is_edited else invalid).append(item.name)
            if not is_edited:
                # The negative codes index the kinds of missing answer from the end.
                recode = [Missing.INVALID if place is None else place for place in places]
                codes[:, position[item.name]] = np.array([*recode, *sorted(Missing)], dtype=np.int8)[column]
        remarks = {
            "Not used, since the model does not know them": unknown,
            "Not used, since their options are not the model's": edited,
            "A few answers that the model does not know count as invalid on": invalid,
        }
        notes = [
            Note("unused_items", f"{why}: {listing(names, 50)}.") for why, names in remarks.items() if names
        ]
        scale = any(item.weights for item in items)
        return replace(own, codes=codes, items=tuple(items), scale=scale, notes=(*self.notes, *notes))

    def to_frame(self) -> pd.DataFrame:
        """Persons by items: option labels, missing where no single option was chosen."""
        columns = {
            item.name: np.array([*item.options, *[None] * len(Missing)], dtype=object)[column]
            for item, column in zip(self.items, self.codes.T, strict=True)
        }
        return pd.DataFrame(columns, index=self.persons)

    def _summary(self) -> tuple[list[str], None]:
        kind = "rating scale" if self.scale else f"{len(self.key)} with a key"
        heading = f"Responses: {self.n_persons:,} people, {self.n_items:,} items ({kind})"
        return [heading, *(note.message for note in self.notes)], None
