"""The answers of people to a test, which is the one data type that every model takes.

`Responses` holds a small integer for each person and item, and an `Item` for each column that says what the
integers mean. `Responses.conform` recodes new answers to the items of a fitted model.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope.arrays import Codes, Counts, Floats, Indices, Mask
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.summary import Summarised

# The most options that an item may have. Their positions must fit into one signed byte.
MAX_OPTIONS = 100
# The cells that a pass over the codes takes at a time, so that they stay in the processor's cache.
_BLOCK_CELLS = 100_000
# The share of an item's answers that may be new to a model. With more, the item must have been edited.
_MOST_NEW_ANSWERS = 0.25
# A text that no more than so many people gave may name one of them, and is not quoted in a message.
_FEW_PEOPLE = 2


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


# The codes of an item that was met but not answered. They are consecutive.
SPOILT = (Missing.BLANK, Missing.MULTIPLE, Missing.INVALID)


@dataclass(frozen=True)
class Item:
    """A question, under the user's own labels.

    name       the label of the question
    options    the labels of its options
    key        the options that count as right; empty for an unscored item
    stem       the question's wording, which may be empty
    texts      each option's wording, or none at all
    weights    each option's points on a rating scale, already turned round if the item is `reversed`
    reversed   whether a high rating on this item means a low score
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
        n_options = len(self.options)
        if n_options > MAX_OPTIONS:
            raise InputError(f"Item {self.name} has {n_options} options; the limit is {MAX_OPTIONS}.")
        if len(set(self.options)) < n_options:
            raise InputError(f"Item {self.name} lists an option twice.")
        unknown = [label for label in self.key if label not in self.options]
        if unknown:
            raise InputError(f"The key of item {self.name}, {listing(unknown)}, is none of its options.")
        if len(self.texts) not in (0, n_options) or len(self.weights) not in (0, n_options):
            raise InputError(f"Item {self.name} needs one text and one weight for each option, or none.")

    @property
    def is_key(self) -> Mask:
        """Whether each option counts as right, as (options,)."""
        return np.array([label in self.key for label in self.options], dtype=bool)

    @property
    def points(self) -> Floats:
        """What each option adds to the sum score, as (options,)."""
        return np.array(self.weights or self.is_key, dtype=float)

    @property
    def is_typed(self) -> bool:
        """Whether people wrote their answers, so that any answer is possible."""
        # In a table of scores the 0 also pools the wrong options, although nobody typed it.
        return self.pooled not in ("", "0")

    def text(self, option: str) -> str:
        """Return the wording of the option with the label `option`, or "" if none is known."""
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

    codes         (persons, items) int8: a position in the item's options, or a `Missing` value
    items         an `Item` for each column
    persons       a text label per row: the id, or else the row's number counted from 1
    people        person columns such as group or occasion, as text, with a row for each row of `codes`
    scale         whether the items are those of a rating scale
    layout        the layout in which the file was read
    notes         the reader's account of what it left out, merged or inferred
    marks         the points as graded, where the export or the key gives any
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
        if self.codes.shape != (self.n_persons, self.n_items):
            raise InputError("The codes need a row for each person and a column for each item.")
        if len(set(self.item_names)) < self.n_items:
            raise InputError("Two items have the same name.")

    @classmethod
    def from_codes(cls, codes: Indices, items: Sequence[Item], *, scale: bool = False) -> "Responses":
        """Return the responses that an array holds, with its rows numbered from 1.

        codes  (persons, items) positions among each item's options, or `Missing` values
        items  an `Item` for each column
        scale  whether the items are those of a rating scale
        """
        persons = pd.RangeIndex(1, len(codes) + 1, name="person").astype(str)
        return cls(np.asarray(codes, dtype=np.int8), tuple(items), persons, scale=scale)

    # The items.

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
    def n_options(self) -> Counts:
        """How many options each item has, as (items,)."""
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

    def item(self, name: str) -> Item:
        """Return the item called `name`. If there is none, the error lists the others."""
        for item in self.items:
            if item.name == name:
                return item
        raise InputError(f"There is no item {name}. The items are {listing(self.item_names)}.")

    def position(self, name: str) -> int:
        """Return the position of the item called `name`, from 0."""
        return self.item_names.index(self.item(name).name)

    def person_column(self, name: str) -> pd.Series:
        """Return the column of `people` called `name`. If there is none, the error lists the others."""
        if name not in self.people.columns:
            columns = listing(self.people.columns) or "none"
            raise InputError(f"There is no person column {name}. The person columns are: {columns}.")
        return self.people[name]

    @property
    def person_weights(self) -> Floats:
        """What each person counts for: the case weights, or ones; (persons,)."""
        return np.ones(self.n_persons) if self.case_weights is None else self.case_weights

    def item_points(self, position: int) -> Floats:
        """Return each person's points on the item at `position`, with NaN where it does not count.

        With a key, a blank earns no points. On a rating scale it does not count.
        """
        item = self.items[position]
        if not (item.key or item.weights):
            return np.full(self.n_persons, np.nan)
        # Missing answers have negative codes, which index these from the end.
        missing_points = [0 if item.key and kind in SPOILT else np.nan for kind in sorted(Missing)]
        points_by_code = np.append(item.points, missing_points)
        return points_by_code[self.codes[:, position]]

    # Counts and scores. All the outcomes of all the items are numbered along one axis: an item's kinds of
    # missing answer, its options, and then those of the next item. One look-up then serves a whole block of
    # rows, which is several times faster than a pass over each column.

    @cached_property
    def _outcome_starts(self) -> Indices:
        """The number of each item's first outcome, and then the number of outcomes, as (items + 1,)."""
        return np.append(0, np.cumsum(len(Missing) + self.n_options))

    def _outcome_blocks(self) -> Iterator[Indices]:
        """Yield the outcome of each cell, as (persons, items), for one block of rows after another."""
        first_options = self._outcome_starts[:-1] + len(Missing)
        block_rows = 1 + _BLOCK_CELLS // max(1, self.n_items)
        for start in range(0, max(1, self.n_persons), block_rows):
            yield self.codes[start : start + block_rows] + first_options

    @cached_property
    def _outcome_counts(self) -> list[Counts]:
        """For each item, how often each code occurs, from `Missing.NOT_SHOWN` up."""
        n_outcomes = self._outcome_starts[-1]
        counts = np.zeros(n_outcomes, dtype=int)
        for outcomes in self._outcome_blocks():
            counts += np.bincount(outcomes.ravel(), minlength=n_outcomes)
        return np.split(counts, self._outcome_starts[1:])[:-1]

    @cached_property
    def counts(self) -> list[Counts]:
        """For each item, how many people chose each option."""
        return [counts[len(Missing) :] for counts in self._outcome_counts]

    @property
    def missing_counts(self) -> dict[Missing, int]:
        """How many cells hold each kind of missing answer."""
        totals = dict.fromkeys(Missing, 0)
        for counts in self._outcome_counts:
            for kind in Missing:
                totals[kind] += int(counts[len(Missing) + kind])
        return totals

    def describe_cells(self) -> str:
        """Return a phrase that says how many cells hold an answer, and how many each kind of none."""
        missing = {kind.wording: count for kind, count in self.missing_counts.items()}
        counts = {"answered": self.codes.size - sum(missing.values()), **missing}
        return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)

    def total(self, values: Sequence[Floats | Mask]) -> Floats:
        """Return the sum over the items of what each row's choice is worth, as (persons,).

        values  for each item, an array with a number for each of its options; a missing answer adds 0
        """
        worth = np.zeros(self._outcome_starts[-1])
        for end, item_values in zip(self._outcome_starts[1:], values, strict=True):
            worth[end - len(item_values) : end] = item_values
        sums = [worth.take(outcomes).sum(axis=1) for outcomes in self._outcome_blocks()]
        return np.concatenate(sums)

    @cached_property
    def answered(self) -> Mask:
        """Whether any option was chosen on each row, as (persons,)."""
        return self.codes.max(axis=1, initial=-1) >= 0

    @cached_property
    def sum_scores(self) -> Floats:
        """Each row's number of right answers, or a scale's summed weights. A missing answer adds nothing."""
        return self.total([item.points for item in self.items])

    @cached_property
    def points(self) -> Floats:
        """Each row's grade as the test was marked. Without marks, a right answer is worth one point."""
        if self.marks is None:
            return self.sum_scores
        return np.nansum(self.marks.earned, axis=1, dtype=float)

    @cached_property
    def prorated_scores(self) -> Floats:
        """A scale's sum scores, with each unrated item as high in its range as the person's other ratings.

        With x_i the rating of item i, l_i its lowest weight and r_i the range of its weights, that is

            sum_all l_i + sum_all r_i * sum_rated (x_i - l_i) / sum_rated r_i

        It is NaN for someone who rated nothing.
        """
        lowest_sum = whole_range = 0.0
        above_lowest, ranges = [], []
        for item in self.items:
            weights = item.points if item.weights else np.zeros(len(item.options))
            lowest = min(weights, default=0.0)
            item_range = max(weights, default=0.0) - lowest
            lowest_sum += lowest
            whole_range += item_range
            above_lowest.append(weights - lowest)
            ranges.append(np.full(len(weights), item_range))

        rated_range = self.total(ranges)
        rated_range[rated_range == 0] = np.nan
        return lowest_sum + self.total(above_lowest) * whole_range / rated_range

    # Other rows, other labels and other forms of the same answers.

    def take(self, rows: Indices | Mask | slice) -> "Responses":
        """Return some `rows`, by position, mask or slice, in the order given. All items and options stay."""
        people = self.people
        if len(people.columns):
            people = people.iloc[rows].reset_index(drop=True)
        return replace(
            self,
            codes=self.codes[rows],
            persons=self.persons[rows],
            people=people,
            marks=replace(self.marks, earned=self.marks.earned[rows]) if self.marks else None,
            case_weights=None if self.case_weights is None else self.case_weights[rows],
        )

    def named_as(self, items: Sequence[Item]) -> "Responses":
        """Return the responses with the names of those `items` that have the same wording. All items stay."""
        names = names_by_wording([(item.name, item.stem) for item in self.items], items)
        if names == self.item_names:
            return self
        new_name = dict(zip(self.item_names, names, strict=True))
        renamed = tuple(replace(item, name=new_name[item.name]) for item in self.items)
        marks = self.marks
        if marks:
            questions = tuple(new_name.get(name, name) for name in marks.questions)
            marks = replace(marks, questions=questions)
        return replace(self, items=renamed, marks=marks)

    def conform(self, items: Sequence[Item], *, partial: bool = False) -> "Responses":
        """Return the responses recoded to a fitted model's items, matched by wording or else by name.

        Items absent here count as not shown. A new answer joins the pooled option of a typed item; elsewhere
        a few in words count as invalid.

        items    the model's items
        partial  whether to leave out an item that the model lacks, or that has other options, and to name it
                 in a note of the kind "unused_items"; otherwise such an item is refused
        """
        renamed = self.named_as(items)
        model_columns = {item.name: column for column, item in enumerate(items)}
        unknown = [name for name in renamed.item_names if name not in model_columns]
        if unknown and (not partial or len(unknown) == self.n_items):
            raise InputError(f"The model does not know these items: {listing(unknown)}.")

        codes = np.full((self.n_persons, len(items)), Missing.NOT_SHOWN, dtype=np.int8)
        edited, with_invalid = [], []
        for item, answers, counts in zip(renamed.items, self.codes.T, self.counts, strict=True):
            if item.name in unknown:
                continue
            column = model_columns[item.name]
            model_codes = _codes_in_model(item, items[column])
            is_new = (model_codes == Missing.INVALID) & (counts > 0)
            is_edited = counts[is_new].sum() > _MOST_NEW_ANSWERS * counts.sum()
            new_answers = {item.options[option]: counts[option] for option in np.flatnonzero(is_new)}
            if _has_new_letter(new_answers, items[column]) or (is_edited and not partial):
                raise _unknown_answers_error(new_answers, items[column])
            if is_edited:
                edited.append(item.name)
                continue
            if new_answers:
                with_invalid.append(item.name)
            # The negative codes index the kinds of missing answer from the end.
            codes[:, column] = np.append(model_codes, sorted(Missing))[answers]

        notes = list(self.notes)
        for remark, names in (
            ("Not used, since the model does not know them", unknown),
            ("Not used, since their options are not the model's", edited),
            ("A few answers that the model does not know count as invalid on", with_invalid),
        ):
            if names:
                notes.append(Note("unused_items", f"{remark}: {listing(names, 50)}."))
        is_scale = any(item.weights for item in items)
        return replace(renamed, codes=codes, items=tuple(items), scale=is_scale, notes=tuple(notes))

    def to_frame(self) -> pd.DataFrame:
        """Return a frame of persons by items with the options' labels, missing where none was chosen."""
        columns = {}
        for item, answers in zip(self.items, self.codes.T, strict=True):
            # The negative codes index the Nones from the end.
            labels = np.array([*item.options, *[None] * len(Missing)], dtype=object)
            columns[item.name] = labels[answers]
        return pd.DataFrame(columns, index=self.persons)

    def _summary(self) -> tuple[list[str], None]:
        kind = "rating scale" if self.scale else f"{len(self.key)} with a key"
        heading = f"Responses: {self.n_persons:,} people, {self.n_items:,} items ({kind})"
        return [heading, *(note.message for note in self.notes)], None


def names_by_wording(questions: Sequence[tuple[str, str]], items: Sequence[Item]) -> list[str]:
    """Return for each question the name of the item that has its stem, or else a name that is no such item's.

    Systems renumber their questions, so the wording decides. A question that has an item's name but other
    words is renamed, so that it is not taken for that item. Where no stem matches at all, the stems come from
    different sources, and the names stand.

    questions  the name and the stem of each new question
    items      the items of a model
    """
    matches = _matches_by_wording(questions, items)
    if not any(matches):
        return [name for name, _ in questions]
    with_stem = {item.name for item in items if _wording(item.stem)}
    names = []
    for (name, stem), match in zip(questions, matches, strict=True):
        if match:
            names.append(match)
        elif name in with_stem and (stem or name in matches):
            names.append(f"{name} (reworded)")
        else:
            names.append(name)
    return names


def _matches_by_wording(questions: Sequence[tuple[str, str]], items: Sequence[Item]) -> list[str]:
    """Return for each question the name of an item with the same stem, or "". No item is matched twice."""
    unmatched: dict[str, list[str]] = defaultdict(list)
    for item in items:
        if _wording(item.stem):
            unmatched[_wording(item.stem)].append(item.name)

    question_names = {name for name, _ in questions}
    matches = []
    for name, stem in questions:
        same_stem = unmatched[_wording(stem)]
        # Of several items with one stem, each is kept for the question that has its name.
        available = [other for other in same_stem if len(same_stem) == 1 or other not in question_names]
        match = name if name in same_stem else next(iter(available), "")
        if match:
            same_stem.remove(match)
        matches.append(match)
    return matches


def _wording(stem: str) -> str:
    return " ".join(stem.casefold().split())


def _codes_in_model(item: Item, model_item: Item) -> Codes:
    """Return each option's position among those of the model's item, or `Missing.INVALID`, as (options,)."""
    positions = {label: position for position, label in enumerate(model_item.options)}
    codes = np.full(len(item.options), Missing.INVALID, dtype=np.int8)
    for option, label in enumerate(item.options):
        if label in positions:
            codes[option] = positions[label]
        elif model_item.is_typed and model_item.key and label in item.key:
            # Right typed answers go by the commonest of them, which differs from one class to the next.
            codes[option] = positions[model_item.key[0]]
        elif model_item.is_typed:
            codes[option] = positions[model_item.pooled]
    return codes


def _has_new_letter(new_answers: dict[str, int], model_item: Item) -> bool:
    """Return whether a lettered item has gained a letter. Unlike a few new texts, that is no slip."""
    is_lettered = all(len(label) == 1 for label in model_item.options)
    return is_lettered and any(len(label) == 1 for label in new_answers)


def _unknown_answers_error(new_answers: dict[str, int], model_item: Item) -> InputError:
    """Return the error for answers, each given with its count, that are none of the model's options."""
    quotable = [label for label, count in new_answers.items() if len(label) == 1 or count > _FEW_PEOPLE]
    return InputError(
        f"Item {model_item.name} has answers that the model does not know: "
        f"{listing(quotable) or 'rare texts'}. Its options there are {listing(model_item.options)}."
    )
