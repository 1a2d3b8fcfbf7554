"""The one data type that every model takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.summary import Summarised

MAX_OPTIONS = 100


class Missing(IntEnum):
    """Why a cell holds no single option. Options themselves are coded from zero up."""

    BLANK = -1
    MULTIPLE = -2
    INVALID = -3
    NOT_REACHED = -4
    NOT_SHOWN = -5

    @property
    def wording(self) -> str:
        return "several marks" if self is Missing.MULTIPLE else self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Item:
    """A question, under the user's own labels.

    `key` is empty for an unscored item. `texts` and `weights` are empty or run parallel to `options`.
    `weights` are a rating scale's points, already turned round if the item is `reversed`.
    `pooled` labels the option that stands for all rare wrong answers to a typed item, if there is one.
    """

    name: str
    options: tuple[str, ...]
    key: tuple[str, ...] = ()
    stem: str = ""
    texts: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    reversed: bool = False
    pooled: str = ""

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
        return np.array([label in self.key for label in self.options], dtype=bool)

    @property
    def points(self) -> Floats:
        """What each option adds to the sum score."""
        return np.array(self.weights or self.is_key, dtype=float)

    def text(self, option: str) -> str:
        return self.texts[self.options.index(option)] if self.texts else ""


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
    persons  a text label per row: the id, or else the row's number counted from 1
    people   person columns such as group or occasion, as text, with a row for each row of `codes`
    notes    the reader's account of what it left out, merged or inferred
    marks    the points as graded, where the export or the key gives any
    case_weights  (persons,) positive sampling weights, where a column of them was chosen
    """

    codes: Ints
    items: tuple[Item, ...]
    persons: pd.Index
    people: pd.DataFrame = field(default_factory=pd.DataFrame)
    scale: bool = False
    layout: str = ""
    notes: tuple[Note, ...] = ()
    marks: Marks | None = None
    case_weights: Floats | None = None

    def __post_init__(self) -> None:
        if self.codes.shape != (len(self.persons), len(self.items)):
            raise InputError("The codes need a row for each person and a column for each item.")
        if len(set(self.item_names)) < len(self.items):
            raise InputError("Two items have the same name.")

    @classmethod
    def from_codes(cls, codes: Ints, items: Sequence[Item], *, scale: bool = False) -> "Responses":
        """Wrap an array of option positions, numbering its rows from 1."""
        persons = pd.RangeIndex(1, len(codes) + 1, name="person").astype(str)
        return cls(np.asarray(codes, dtype=np.int8), tuple(items), persons, scale=scale)

    @property
    def n_persons(self) -> int:
        return len(self.persons)

    @property
    def n_items(self) -> int:
        return len(self.items)

    @property
    def item_names(self) -> list[str]:
        return [item.name for item in self.items]

    @property
    def n_options(self) -> Ints:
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
        pairs = [(item.name, label) for item in self.items for label in item.options]
        return pd.MultiIndex.from_tuples(pairs, names=["item", "option"])

    @cached_property
    def counts(self) -> list[Ints]:
        """For each item, how many people chose each option."""
        return [
            np.bincount(column[column >= 0], minlength=len(item.options))
            for item, column in zip(self.items, self.codes.T, strict=True)
        ]

    @cached_property
    def answered(self) -> Mask:
        """For each row, whether any option was chosen."""
        return np.count_nonzero(self.codes >= 0, axis=1) > 0

    @cached_property
    def sum_scores(self) -> Floats:
        """Right answers, or a scale's summed weights. A missing answer adds nothing."""
        total = np.zeros(self.n_persons)
        for item, column in zip(self.items, self.codes.T, strict=True):
            total += np.append(item.points, np.zeros(len(Missing)))[column]
        return total

    @cached_property
    def points(self) -> Floats:
        """The grade as the test was marked. Without marks, a right answer is worth one point."""
        return np.nansum(self.marks.earned, axis=1, dtype=float) if self.marks else self.sum_scores

    @cached_property
    def prorated_scores(self) -> Floats:
        """A scale's sum scores, with each unrated item as high in its range as the person's other ratings."""
        above, spans = np.zeros((2, self.n_persons))
        rated = [
            (item.points, column)
            for item, column in zip(self.items, self.codes.T, strict=True)
            if item.weights
        ]
        for points, column in rated:
            above += np.append(points - points.min(), np.zeros(len(Missing)))[column]
            spans += np.ptp(points) * (column >= 0)
        lowest, span = (sum(measure(points) for points, _ in rated) for measure in (np.min, np.ptp))
        return lowest + above * span / np.where(spans > 0, spans, np.nan)

    def describe_cells(self) -> str:
        """How many cells hold an answer, and how many each kind of none."""
        counts = {kind.wording: int(np.count_nonzero(self.codes == kind.value)) for kind in Missing}
        counts = {"answered": self.codes.size - sum(counts.values()), **counts}
        return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)

    def item(self, name: str) -> Item:
        for item in self.items:
            if item.name == name:
                return item
        raise InputError(f"There is no item {name}. The items are {listing(self.item_names)}.")

    def take(self, rows: Ints | Mask | slice) -> "Responses":
        """Some of the rows, in the order given, with all items and options."""
        people = self.people.iloc[rows].reset_index(drop=True) if len(self.people.columns) else self.people
        return replace(
            self,
            codes=self.codes[rows],
            persons=self.persons[rows],
            people=people,
            marks=replace(self.marks, earned=self.marks.earned[rows]) if self.marks else None,
            case_weights=None if self.case_weights is None else self.case_weights[rows],
        )

    def conform(self, items: Sequence[Item]) -> "Responses":
        """Recode to a fitted model's items, matched by name. Items absent here count as not shown."""
        position = {item.name: column for column, item in enumerate(items)}
        if unknown := [name for name in self.item_names if name not in position]:
            raise InputError(f"The model does not know these items: {listing(unknown)}.")
        codes = np.full((self.n_persons, len(items)), Missing.NOT_SHOWN, dtype=np.int8)
        for item, column, counts in zip(self.items, self.codes.T, self.counts, strict=True):
            known, pooled = items[position[item.name]].options, items[position[item.name]].pooled
            chosen = [label for label, count in zip(item.options, counts, strict=True) if count]
            if unknown := [label for label in chosen if label not in known and not pooled]:
                raise InputError(
                    f"Item {item.name} has answers that the model does not know: {listing(unknown)}. "
                    f"Its options in the model are {listing(known)}."
                )
            otherwise = known.index(pooled) if pooled else Missing.INVALID
            recode = [known.index(label) if label in known else otherwise for label in item.options]
            codes[:, position[item.name]] = np.array([*recode, *sorted(Missing)], dtype=np.int8)[column]
        return replace(self, codes=codes, items=tuple(items), scale=any(item.weights for item in items))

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
