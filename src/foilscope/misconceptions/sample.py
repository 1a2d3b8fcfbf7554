"""The sheets that are searched: in a fixed order, drawn at random if very many, and with their own curves."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.arrays import Codes, Counts, Floats, Indices, Mask
from foilscope.core.quadrature import NODES
from foilscope.curves import fit_curves
from foilscope.errors import ConvergenceWarning, NotApplicable
from foilscope.misconceptions.categories import Categories, OptionPosition, categorise
from foilscope.misconceptions.sampler import Sample
from foilscope.misconceptions.shortlist import MOST_ITEMS, shortlist
from foilscope.responses import Item, Missing, Responses
from foilscope.screening import check_versions
from foilscope.screening.sheets import Sheets, hash_sheets

# The search takes at most so many people and answers. More hardly change the list, and the time grows with
# them.
MOST_PEOPLE = 20_000
MOST_ANSWERS = 600_000
# The *overlap* is the share of the people who answered both of two items. Below this overlap, MOST_PEOPLE
# rises in inverse proportion, since more people are needed and each costs less.
_USUAL_OVERLAP = 0.1
# It rises to at most this multiple.
_MOST_MULTIPLE = 2.5
# A test may have this many options, since choosing the items of a long one takes a square table of them.
MOST_OPTIONS = 7_000
# This stands for the log chance of a category that an item does not have.
IMPOSSIBLE = -40.0


@dataclass(frozen=True, eq=False)
class Searched:
    """The part of a file that the search sees.

    categories  those of the searched items
    rows        (sheets,) the rows of the file
    sheets      their answers by category, with option curves from `fit_curves`
    ability     (sheets,) by those curves
    n_drawn     the number of people, if they are a random part of the file
    """

    categories: Categories
    rows: Indices
    sheets: Sheets
    ability: Floats
    n_drawn: int | None = None

    def sample(self, kept: Mask | slice = slice(None)) -> Sample:
        """Return the `kept` sheets, by default all, as the sampler takes them."""
        person = self.sheets.person[kept]
        is_later_sitting = np.diff(person, prepend=-1) == 0
        earlier_sitting = np.where(is_later_sitting, np.arange(len(person)) - 1, -1)
        choices = self.sheets.choices[kept]
        return Sample(self.categories, self.rows[kept], choices, earlier_sitting, self.ability[kept])


def sheets_to_search(responses: Responses, wanted: Collection[OptionPosition] = ()) -> Searched:
    """Choose the items and the people of `responses`. The `wanted` options are always taken."""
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
        required = np.unique([item for item, _ in wanted])
        items = shortlist(categories, choices[rows], required)
        categories = categorise(responses, wanted, items)
        choices = categories.recode(codes)

    rows, n_drawn = usable_rows(choices, responses.persons)
    if len(rows) < 2:
        raise NotApplicable(
            "Finding misconceptions needs two people or more, and two keyed items that have wrong answers."
        )
    return with_curves(categories, rows, choices, responses.persons, n_drawn)


def usable_rows(
    choices: Codes, persons: pd.Index, most_people: int | None = None
) -> tuple[Indices, int | None]:
    """Order the rows that have two answers or more, and draw some of the people if they are too many.

    The order and the draw are set by the answers alone, so that neither the order of the file nor a seed can
    change a result. A person's sittings stay together.

    choices      (rows, items)
    persons      each row's label, which the sittings of one person share
    most_people  how many to draw, by default as many as the search can use

    Returns the rows, and the number of people drawn, or None if all are taken.
    """
    n_answered = np.count_nonzero(choices >= 0, axis=1)
    rows = np.flatnonzero(n_answered >= 2)
    if not len(rows):
        return rows, None
    person = np.arange(len(rows)) if persons.is_unique else pd.factorize(persons[rows])[0]
    n_people = person.max() + 1

    # A person's rank depends on their answers alone, and a fixed lottery then draws among the ranks.
    hashes = hash_sheets(choices)[rows]
    hash_of_person = np.zeros(n_people, dtype=np.uint64)
    np.add.at(hash_of_person, person, hashes)
    rank_of_person = np.empty(n_people, dtype=int)
    rank_of_person[np.argsort(hash_of_person, kind="stable")] = np.arange(n_people)
    rank = rank_of_person[person]

    most_people = most_people or _enough_people(n_answered[rows], choices.shape[1], n_people)
    lottery = np.random.default_rng(0).permutation(n_people)
    is_drawn = lottery[rank] < most_people
    order = np.lexsort((hashes[is_drawn], rank[is_drawn]))
    n_drawn = most_people if n_people > most_people else None
    return rows[is_drawn][order], n_drawn


def _enough_people(n_answered: Counts, n_items: int, n_people: int) -> int:
    """Return how many people the search can use, to two digits, from the answers in each row."""
    overlap = ((n_answered / n_items) ** 2).mean()
    by_people = MOST_PEOPLE * np.clip(_USUAL_OVERLAP / overlap, 1, _MOST_MULTIPLE)
    by_answers = MOST_ANSWERS * n_people / n_answered.sum()
    return to_two_digits(min(by_people, by_answers))


def to_two_digits(number: float) -> int:
    """Round a `number` of people to two significant digits."""
    return int(float(f"{number:.2g}"))


def with_curves(
    categories: Categories, rows: Indices, choices: Codes, persons: pd.Index, n_drawn: int | None = None
) -> Searched:
    """Fit option curves to some rows, as a start for the sampler and a yardstick for the tests of sheets.

    categories  those in which the answers are coded
    rows        the rows to take, as `usable_rows` orders them
    choices     (all rows, modelled items)
    persons     the labels of all rows
    n_drawn     the number of people, if they are a random part of the file
    """
    choices = choices[rows]
    items = []
    for number, n_categories in enumerate(categories.n_options):
        labels = tuple(map(str, range(n_categories)))
        items.append(Item(str(number), labels, key=("0",)))
    codes = np.where(choices >= 0, choices, Missing.NOT_SHOWN)
    # For these two purposes, a fit that stopped short is good enough.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        curves = fit_curves(Responses.from_codes(codes, items), blanks="ignore")

    log_curves = categories.by_item(curves.model.log_probabilities(NODES), IMPOSSIBLE)
    person, _ = pd.factorize(persons[rows])
    ability = curves.scores["theta"].to_numpy(float)
    return Searched(categories, rows, Sheets(choices, person, log_curves), ability, n_drawn)
