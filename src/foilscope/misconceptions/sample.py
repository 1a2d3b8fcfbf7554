"""The sheets that are searched: in a fixed order, drawn at random if very many, and screened for copies."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.quadrature import NODES
from foilscope.curves import fit_curves
from foilscope.errors import ConvergenceWarning, NotApplicable
from foilscope.misconceptions.categories import Categories, categorise
from foilscope.misconceptions.sampler import Sample
from foilscope.misconceptions.shortlist import MOST_ITEMS, shortlist
from foilscope.responses import Item, Missing, Responses
from foilscope.screening import check_versions
from foilscope.screening.copying import Pairs, closest_pairs, components, judge_pairs
from foilscope.screening.repeats import Repeats, find_repeats
from foilscope.screening.sheets import Sheets, hash_sheets

# Beyond this many people or answers, more hardly change the list, and the time grows with them.
MOST_PEOPLE, MOST_ANSWERS = 20_000, 600_000
# Choosing the items of a long test takes a square table with a row for each option.
MOST_OPTIONS = 7_000
# A larger group of like sheets stays in the sample, since it may be people who share an idea. The model gives
# it a factor, which is then tested for copying.
_LARGEST_GROUP_THINNED = 4
# The log chance of a category that an item does not have.
IMPOSSIBLE = -40.0


@dataclass(frozen=True, eq=False)
class Searched:
    """rows     (sheets,) their rows in the file
    sheets   their answers by category, with the option curves from `fit_curves`
    ability  (sheets,) by those curves
    n_drawn  the number of people, if they are a random part of the file
    """

    categories: Categories
    rows: Ints
    sheets: Sheets
    ability: Floats
    n_drawn: int | None = None

    @cached_property
    def repeats(self) -> Repeats:
        return find_repeats(self.sheets)

    @cached_property
    def _closest(self) -> tuple[Ints, Ints]:
        return closest_pairs(self.sheets)

    @property
    def n_pairs(self) -> float:
        return len(self.rows) * (len(self.rows) - 1) / 2

    def pairs(self, explained: Mask, most_expected: float) -> Pairs:
        """The pairs of sheets so alike that chance would give `most_expected` such pairs in the whole sample.

        The `explained` categories are those that a misconception or a liking accounts for.
        """
        by_item = self.categories.by_item
        # Two people in a pool of rare answers did not give the same answer.
        explained = explained | ~self.categories.is_distractor
        pairs = judge_pairs(self.sheets, *self._closest, by_item(self.categories.letters), by_item(explained))
        kept = pairs.p_value * self.n_pairs < most_expected
        return Pairs(pairs.first[kept], pairs.second[kept], pairs.n_shared[kept], pairs.p_value[kept])

    def screened(self, copy_groups: list[Ints]) -> Sample:
        """Without the rows that count someone's answers twice: repeats, pairs of copies and `copy_groups`.

        One sheet of each group stays.
        """
        pairs = self.pairs(np.zeros_like(self.categories.is_key), most_expected=1)
        group = components(list(np.c_[pairs.first, pairs.second]), len(self.rows))
        kept = (group == 0) | (np.bincount(group)[group] > _LARGEST_GROUP_THINNED)
        kept[np.unique(group, return_index=True)[1]] = True
        kept[self.repeats.surplus] = False
        for copies in copy_groups:
            kept[copies[1:]] = False
        return self.sample(kept)

    def sample(self, kept: Mask | slice = slice(None)) -> Sample:
        """The `kept` sheets as the sampler takes them."""
        person = self.sheets.person[kept]
        is_later_sitting = np.diff(person, prepend=-1) == 0
        earlier = np.where(is_later_sitting, np.arange(len(person)) - 1, -1)
        return Sample(
            self.categories, self.rows[kept], self.sheets.choices[kept], earlier, self.ability[kept]
        )


def sheets_to_search(responses: Responses, wanted: Collection[tuple[int, int]] = ()) -> Searched:
    """Choose the items and the people. `wanted` are the (item, option) positions of known misconceptions."""
    categories = categorise(responses, wanted)
    if len(categories.item) > MOST_OPTIONS:
        raise NotApplicable(
            f"The items have {len(categories.item):,} options in all; the search's limit is {MOST_OPTIONS:,}."
        )
    # People who sat another version would make a misconception of that version's key.
    codes = check_versions(responses).usable(responses).codes
    choices = categories.recode(codes)
    if len(categories.items) > MOST_ITEMS:
        rows, _ = usable_rows(choices, responses.persons, MOST_PEOPLE)
        items = shortlist(categories, choices[rows], np.unique([item for item, _ in wanted]))
        categories = categorise(responses, wanted, items)
        choices = categories.recode(codes)
    rows, n_drawn = usable_rows(choices, responses.persons)
    if len(rows) < 2:
        raise NotApplicable(
            "Finding misconceptions needs two people or more, and two keyed items that have wrong answers."
        )
    return with_curves(categories, rows, choices, responses.persons, n_drawn)


def usable_rows(choices: Ints, persons: pd.Index, most_people: int | None = None) -> tuple[Ints, int | None]:
    """The rows of `choices` (rows, items) with two answers or more, and how many people, if not all.

    Their order and the draw are set by the answers alone, so that neither the order of the file nor a seed
    can change a result. A person's sittings stay together.
    """
    n_answered = np.count_nonzero(choices >= 0, axis=1)
    rows = np.flatnonzero(n_answered >= 2)
    if not len(rows):
        return rows, None
    hashes = hash_sheets(choices)[rows]
    person = np.arange(len(rows)) if persons.is_unique else pd.factorize(persons[rows])[0]
    n_people = person.max() + 1
    hash_of_person = np.zeros(n_people, dtype=np.uint64)
    np.add.at(hash_of_person, person, hashes)
    place = np.empty(n_people, dtype=int)
    place[np.argsort(hash_of_person, kind="stable")] = np.arange(n_people)

    most_people = most_people or _enough_people(n_answered[rows], choices.shape[1], n_people)
    is_drawn = np.random.default_rng(0).permutation(n_people)[place[person]] < most_people
    order = np.lexsort((hashes[is_drawn], place[person[is_drawn]]))
    return rows[is_drawn][order], most_people if n_people > most_people else None


def _enough_people(n_answered: Ints, n_items: int, n_people: int) -> int:
    """Where few people have any two items in common, more are needed, and each costs less."""
    share_with_both = ((n_answered / n_items) ** 2).mean()
    by_people = MOST_PEOPLE * np.clip(0.1 / share_with_both, 1, 2.5)
    by_answers = MOST_ANSWERS * n_people / n_answered.sum()
    return int(float(f"{min(by_people, by_answers):.2g}"))


def with_curves(
    categories: Categories, rows: Ints, choices: Ints, persons: pd.Index, n_drawn: int | None = None
) -> Searched:
    """Fit the option curves to these `rows` of `choices` (persons, modelled items)."""
    choices, n_options = choices[rows], categories.n_options
    items = [Item(str(place), tuple(map(str, range(n))), ("0",)) for place, n in enumerate(n_options)]
    recoded = Responses.from_codes(np.where(choices >= 0, choices, Missing.NOT_SHOWN), items)
    # The curves serve as a start and a yardstick, for which a fit that stopped short is good enough.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        curves = fit_curves(recoded, blanks="ignore")
    log_curves = categories.by_item(curves.model.log_probabilities(NODES), IMPOSSIBLE)
    sheets = Sheets(choices, pd.factorize(persons[rows])[0], log_curves)
    return Searched(categories, rows, sheets, curves.scores["theta"].to_numpy(float), n_drawn)
