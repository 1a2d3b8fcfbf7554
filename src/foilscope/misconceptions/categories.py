"""The categories that the model tells apart: an item's key, then its distractors, the commonest first."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.core.compiled import kernel
from foilscope.responses import Item, Missing, Responses

# Rarer distractors share one category, which can join no misconception.
MOST_DISTRACTORS = 12
# A label is taken for a code if keys placed at random would avoid it this seldom.
_NEVER_BY_CHANCE = 0.01
_LETTER = re.compile(r"[^\W_]|\d\d")
_WORDINGS = {
    '"none of the above"': re.compile(r"\bnone of (the|these|those|them)\b|^none\W*$", re.IGNORECASE),
    '"all of the above"': re.compile(r"\ball of (the above|these|those|them)\b", re.IGNORECASE),
    '"I don\'t know"': re.compile(r"\b(do ?n[o'’]?t know|not sure|unsure|no idea)\b", re.IGNORECASE),
}
LONGEST = "the longest option"


@dataclass(frozen=True, eq=False)
class Categories:
    """Categories are numbered through the test. An item without a key or a wrong answer has none.

    items      (modelled items,) their positions in the test
    of_option  (items, most options) each option's position among its item's categories, or -1
    item       (categories,) the position of the item in the test
    option     (categories,) the position of the distractor in its item; -1 for the key, a pool or a code
    letters    (categories,) a number for the label, shared between items, or -1 where labels are not letters
    n_usable   the number of items that could have been modelled; more than `items` on a long test
    likings    what people may favour whatever the question, by name: a (categories,) mask for each
    """

    items: Ints
    of_option: Ints
    item: Ints
    option: Ints
    letters: Ints
    n_usable: int
    likings: dict[str, Mask]

    @property
    def share_searched(self) -> float:
        return len(self.items) / self.n_usable

    @cached_property
    def n_options(self) -> Ints:
        """(modelled items,)"""
        return np.bincount(self.item)[self.items]

    @cached_property
    def is_key(self) -> Mask:
        return np.diff(self.item, prepend=-1) > 0

    @cached_property
    def is_distractor(self) -> Mask:
        return self.option >= 0

    @cached_property
    def place(self) -> Ints:
        """(categories,) the position of the item among the modelled ones."""
        return self.is_key.cumsum() - 1

    @cached_property
    def position(self) -> Ints:
        """(categories,) the position among the item's categories."""
        return np.arange(len(self.item)) - np.flatnonzero(self.is_key)[self.place]

    def by_item(self, values: np.ndarray, padding: float = 0) -> np.ndarray:
        """(modelled items, most categories, ...) from (categories, ...)."""
        table = np.full((len(self.items), self.n_options.max(), *values.shape[1:]), padding, values.dtype)
        table[self.place, self.position] = values
        return table

    def number(self, item: int, option: int) -> int:
        return int(np.searchsorted(self.item, item) + self.of_option[item, option])

    def recode(self, codes: Ints) -> Ints:
        """(persons, modelled items) positions among the categories, and -1 for no usable answer."""
        modelled = codes if len(self.items) == codes.shape[1] else codes[:, self.items]
        return recode(modelled, self.of_option[self.items])


def recode(codes: Ints, of_option: Ints) -> Ints:
    """Look each of `codes` (persons, items) up in its item's row of `of_option`. A missing one becomes -1."""
    table = np.pad(of_option.astype(np.int8), ((0, 0), (0, len(Missing))), constant_values=-1)
    recoded = np.empty(codes.shape, dtype=np.int8)
    _look_up(np.require(codes, np.int8, ("C", "W")), table, recoded)
    return recoded


@kernel
def _look_up(codes: Ints, table: Ints, recoded: Ints) -> None:
    for s in range(len(codes)):
        for item in range(codes.shape[1]):
            recoded[s, item] = table[item, codes[s, item]]


class _Category(NamedTuple):
    """`option` is -1 for the key or a pool. `letter` is empty unless the label only marks a position."""

    item: int
    option: int
    letter: str
    wordings: set[str]


def categorise(
    responses: Responses, wanted: Collection[tuple[int, int]] = (), items: Collection[int] | None = None
) -> Categories:
    """The categories of the `items` at these positions, by default all.

    The `wanted` (item, option) positions get a category of their own, however few chose them.
    """
    of_option = np.full((responses.n_items, responses.n_options.max()), -1, dtype=np.int8)
    rows: list[_Category] = []
    n_usable = 0
    for i, (item, counts) in enumerate(zip(responses.items, responses.counts, strict=True)):
        wrong = [c for c in np.flatnonzero(~item.is_key).tolist() if counts[c] or (i, c) in wanted]
        if not item.key or not wrong:
            continue
        n_usable += 1
        if items is not None and i not in items:
            continue
        ranked = sorted(wrong, key=lambda c: ((i, c) not in wanted, -counts[c], item.options[c]))
        distinct = [c for c in ranked if item.options[c] != item.pooled][:MOST_DISTRACTORS]
        of_option[i, np.flatnonzero(item.is_key)] = 0
        of_option[i, wrong] = len(distinct) + 1
        of_option[i, distinct] = np.arange(len(distinct)) + 1

        letters, wordings = _letters(item), _wordings(item)
        key = item.options.index(item.key[0])
        rows.append(_Category(i, -1, letters[key], wordings[key]))
        rows += [_Category(i, c, letters[c], wordings[c]) for c in distinct]
        if len(distinct) < len(wrong):
            rows.append(_Category(i, -1, "", set()))

    item_of = np.array([row.item for row in rows], dtype=int)
    option_of = np.array([row.option for row in rows], dtype=int)
    labels = sorted({row.letter for row in rows} - {""})
    letter_of = np.array([labels.index(row.letter) if row.letter else -1 for row in rows], dtype=int)
    masks = {label: letter_of == number for number, label in enumerate(labels)}

    # A letter that is offered throughout and is never right is a code for something else, such as a blank.
    is_key = np.diff(item_of, prepend=-1) > 0
    is_wanted = np.array([(row.item, row.option) in wanted for row in rows], dtype=bool)
    for has_letter in masks.values():
        chance_never_right = (1 - 1 / of_option.shape[1]) ** has_letter.sum()
        if not (has_letter & is_key).any() and chance_never_right < _NEVER_BY_CHANCE:
            option_of[has_letter & ~is_wanted] = -1

    masks |= {name: np.array([name in row.wordings for row in rows]) for name in (LONGEST, *_WORDINGS)}
    # Two likings for the same options would halve each other's probability. The later name says more.
    distinct_names = {mask.tobytes(): name for name, mask in masks.items() if mask.sum() >= 3}
    likings = {name: masks[name] for name in distinct_names.values()}
    return Categories(np.unique(item_of), of_option, item_of, option_of, letter_of, n_usable, likings)


def _letters(item: Item) -> list[str]:
    """Labels that only mark a position, such as A or 3. One that says something may be part of an idea."""
    positional = not item.pooled and all(_LETTER.fullmatch(label) for label in item.options)
    return [label if positional else "" for label in item.options]


def _wordings(item: Item) -> list[set[str]]:
    """For each option, the kinds of wording that it belongs to."""
    texts = item.texts or item.options
    likings = [{name for name, pattern in _WORDINGS.items() if pattern.search(text)} for text in texts]
    lengths = np.array([len(text) for text in texts])
    # Typed answers were not offered side by side, and a single word or number does not stand out by length.
    if not item.pooled and (lengths == lengths.max()).sum() == 1 and " " in texts[lengths.argmax()].strip():
        likings[lengths.argmax()].add(LONGEST)
    return likings
