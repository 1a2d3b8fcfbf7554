"""The categories that the model tells apart: an item's key, then its distractors, the commonest first.

A *category* is usually one option. All of an item's right options share one, and so do its rarest wrong ones.
An item is *modelled* if it has a key and somebody got it wrong.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Codes, Counts, Indices, Mask
from foilscope.core.compiled import kernel
from foilscope.responses import Item, Missing, Responses

# The position of an item in the test, and of an option in that item.
OptionPosition = tuple[int, int]

# An item's rarer distractors are pooled into one category, which can join no misconception.
MOST_DISTRACTORS = 12
# A letter that is never right is taken to stand for something else, such as a blank, and can join no
# misconception. That needs keys placed at random to avoid it this seldom.
_NEVER_BY_CHANCE = 0.01
# A liking shows only across this many options or more.
_FEWEST_LIKED = 3

_LETTER = re.compile(r"[^\W_]|\d\d")
_LONGEST = "the longest option"
_WORDINGS = {
    '"none of the above"': re.compile(r"\bnone of (the|these|those|them)\b|^none\W*$", re.IGNORECASE),
    '"all of the above"': re.compile(r"\ball of (the above|these|those|them)\b", re.IGNORECASE),
    '"I don\'t know"': re.compile(r"\b(do ?n[o'’]?t know|not sure|unsure|no idea)\b", re.IGNORECASE),
}


@dataclass(frozen=True, eq=False)
class Categories:
    """The categories of the modelled items, numbered through the test.

    items      (modelled items,) their positions in the test
    of_option  (items, most options) each option's position among its item's categories, or -1
    item       (categories,) the position of the item in the test
    option     (categories,) the position of the distractor in its item; -1 for the key, a pool or a
               letter that is never right
    letters    (categories,) a number for the label, shared between items, or -1 where labels are not letters
    n_usable   the number of items that could have been modelled; more than `items` on a long test
    likings    what people may favour whatever the question, by name: a (categories,) mask for each
    """

    items: Indices
    of_option: Codes
    item: Indices
    option: Indices
    letters: Indices
    n_usable: int
    likings: dict[str, Mask]

    @property
    def share_searched(self) -> float:
        """The share of the usable items that are modelled."""
        return len(self.items) / self.n_usable

    @cached_property
    def n_options(self) -> Counts:
        """The number of categories of each item; (modelled items,)."""
        return np.bincount(self.item)[self.items]

    @cached_property
    def is_key(self) -> Mask:
        """Which categories are keys, each of which is its item's first; (categories,)."""
        return np.diff(self.item, prepend=-1) > 0

    @cached_property
    def is_distractor(self) -> Mask:
        """Which categories are a single wrong option, and so can be in a misconception; (categories,)."""
        return self.option >= 0

    @cached_property
    def modelled_item(self) -> Indices:
        """The position of each category's item among the modelled items; (categories,)."""
        return self.is_key.cumsum() - 1

    @cached_property
    def position(self) -> Indices:
        """The position of each category within its item; (categories,)."""
        return np.arange(len(self.item)) - np.flatnonzero(self.is_key)[self.modelled_item]

    def by_item(self, values: np.ndarray, padding: float = 0) -> np.ndarray:
        """Arrange `values` (categories, ...) as (modelled items, most categories, ...), with `padding`."""
        shape = (len(self.items), self.n_options.max(), *values.shape[1:])
        table = np.full(shape, padding, values.dtype)
        table[self.modelled_item, self.position] = values
        return table

    def items_of(self, members: Mask) -> Mask:
        """Mark the items that have any of the `members`: from (..., categories) to (..., modelled items)."""
        return np.logical_or.reduceat(members, np.flatnonzero(self.is_key), axis=-1)

    def mask_of(self, options: Collection[OptionPosition]) -> Mask:
        """Mark the categories of these `options`, as (categories,)."""
        members = np.zeros(len(self.item), dtype=bool)
        for item, option in options:
            first_category = np.searchsorted(self.item, item)
            members[first_category + self.of_option[item, option]] = True
        return members

    def recode(self, codes: Codes) -> Codes:
        """Turn `codes` (persons, items) into positions among the categories, as (persons, modelled items)."""
        is_whole_test = len(self.items) == codes.shape[1]
        modelled = codes if is_whole_test else codes[:, self.items]
        return recode(modelled, self.of_option[self.items])


def recode(codes: Codes, of_option: Codes) -> Codes:
    """Look each of `codes` (persons, items) up in its item's row of `of_option`. A missing one becomes -1."""
    # The negative codes index the padding from its end.
    table = np.pad(of_option.astype(np.int8), ((0, 0), (0, len(Missing))), constant_values=-1)
    recoded = np.empty(codes.shape, dtype=np.int8)
    _look_up(np.require(codes, np.int8, ("C", "W")), table, recoded)
    return recoded


@kernel
def _look_up(codes: Codes, table: Codes, recoded: Codes) -> None:
    """Fill `recoded`. Unlike NumPy's indexing, this needs no eight-byte copy of the codes."""
    for person in range(len(codes)):
        for item in range(codes.shape[1]):
            recoded[person, item] = table[item, codes[person, item]]


class _Category(NamedTuple):
    """One category while the list is built.

    item      its item's position in the test
    option    its distractor's position in the item, or -1 for the key or a pool
    letter    its label if that only marks a position, or else empty
    wordings  the kinds of wording that it has
    """

    item: int
    option: int
    letter: str
    wordings: set[str]


def categorise(
    responses: Responses, wanted: Collection[OptionPosition] = (), items: Collection[int] | None = None
) -> Categories:
    """Sort the options of a test into categories.

    responses  the answers, whose counts decide the order and the pooling
    wanted     options that get a category of their own, however few chose them
    items      the positions of the items to model, by default all that can be
    """
    of_option = np.full((responses.n_items, responses.n_options.max()), -1, dtype=np.int8)
    listed: list[_Category] = []
    n_usable = 0
    for i, (item, counts) in enumerate(zip(responses.items, responses.counts, strict=True)):
        wanted_here = {option for of_item, option in wanted if of_item == i}
        wrong = _ranked_wrong_options(item, counts, wanted_here)
        if not item.key or not wrong:
            continue
        n_usable += 1
        if items is not None and i not in items:
            continue

        distractors = [option for option in wrong if item.options[option] != item.pooled][:MOST_DISTRACTORS]
        of_option[i, np.flatnonzero(item.is_key)] = 0
        of_option[i, wrong] = len(distractors) + 1
        of_option[i, distractors] = np.arange(len(distractors)) + 1

        letters = _letters(item)
        wordings = _wordings(item)
        key = item.options.index(item.key[0])
        listed.append(_Category(i, -1, letters[key], wordings[key]))
        listed += [_Category(i, option, letters[option], wordings[option]) for option in distractors]
        if len(distractors) < len(wrong):
            listed.append(_Category(i, -1, "", set()))
    return _as_arrays(listed, of_option, wanted, n_usable)


def _ranked_wrong_options(item: Item, counts: Counts, wanted: set[int]) -> list[int]:
    """Return the wrong options that were chosen or are `wanted`: the wanted first, then by popularity."""
    wrong = np.flatnonzero(~item.is_key).tolist()
    present = [option for option in wrong if counts[option] or option in wanted]
    return sorted(present, key=lambda option: (option not in wanted, -counts[option], item.options[option]))


def _as_arrays(
    listed: list[_Category], of_option: Codes, wanted: Collection[OptionPosition], n_usable: int
) -> Categories:
    """Number the letters of the `listed` categories, bar those never right, and gather the likings."""
    item = np.array([category.item for category in listed], dtype=int)
    option = np.array([category.option for category in listed], dtype=int)
    is_key = np.diff(item, prepend=-1) > 0
    is_wanted = np.array([(category.item, category.option) in wanted for category in listed], dtype=bool)

    letters = np.full(len(listed), -1)
    liked: dict[str, Mask] = {}
    for number, label in enumerate(sorted({category.letter for category in listed} - {""})):
        has_letter = np.array([category.letter == label for category in listed])
        letters[has_letter] = number
        liked[label] = has_letter
        chance_never_right = (1 - 1 / of_option.shape[1]) ** has_letter.sum()
        if not is_key[has_letter].any() and chance_never_right < _NEVER_BY_CHANCE:
            option[has_letter & ~is_wanted] = -1
    for name in (_LONGEST, *_WORDINGS):
        liked[name] = np.array([name in category.wordings for category in listed])

    # Two likings for the same options would halve each other's probability. A wording, which comes later,
    # says more than a letter and replaces it.
    name_of_mask = {mask.tobytes(): name for name, mask in liked.items() if mask.sum() >= _FEWEST_LIKED}
    likings = {name: liked[name] for name in name_of_mask.values()}
    return Categories(np.unique(item), of_option, item, option, letters, n_usable, likings)


def _letters(item: Item) -> list[str]:
    """Return the labels if they only mark positions, as A or 3 does. Other labels may be part of an idea."""
    if not item.pooled and all(_LETTER.fullmatch(label) for label in item.options):
        return list(item.options)
    return [""] * len(item.options)


def _wordings(item: Item) -> list[set[str]]:
    """Return, for each option, the names of the kinds of wording that it has."""
    texts = item.texts or item.options
    wordings = []
    for text in texts:
        wordings.append({name for name, pattern in _WORDINGS.items() if pattern.search(text)})

    # Typed answers were not offered side by side, and a single word or number does not stand out by length.
    lengths = [len(text) for text in texts]
    longest = lengths.index(max(lengths))
    is_phrase = " " in texts[longest].strip()
    if not item.pooled and is_phrase and lengths.count(max(lengths)) == 1:
        wordings[longest].add(_LONGEST)
    return wordings
