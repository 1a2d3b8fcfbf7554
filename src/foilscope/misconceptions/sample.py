"""The sittings that the model is fitted to: in a fixed order, drawn if very many, and screened."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.quadrature import NODES
from foilscope.curves import fit_curves
from foilscope.errors import ConvergenceWarning
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.sampler.chain import Sample
from foilscope.responses import Item, Missing, Responses
from foilscope.screening.copying import Pairs, components, judge_pairs, likest_pairs
from foilscope.screening.repeats import Repeats, find_repeats
from foilscope.screening.sheets import Sheets, hash_codes

# Beyond these, more people hardly change the list, and the time grows with them.
MOST_PEOPLE, MOST_ANSWERS = 20_000, 2_000_000
# A larger group of like sheets stays in the sample, since it may be people who share an idea. The model gives
# it a factor, which is then tested for copying.
_LARGEST_GROUP_THINNED = 4


@dataclass(frozen=True, eq=False)
class Drawn:
    """Rows of the file, with their option curves and abilities from `fit_curves`."""

    categories: Categories
    rows: Ints
    sheets: Sheets
    ability: Floats

    @cached_property
    def repeats(self) -> Repeats:
        return find_repeats(self.sheets)

    @cached_property
    def _likest(self) -> tuple[Ints, Ints]:
        return likest_pairs(self.sheets)

    def pairs(self, explained: Mask, most_expected: float) -> Pairs:
        """The pairs of sheets so alike that chance would give `most_expected` such pairs in the whole sample.

        The `explained` categories are those that a misconception or a liking accounts for.
        """
        by_item = self.categories.by_item
        # Two people in a pool of rare answers did not give the same answer.
        explained = explained | ~self.categories.is_distractor
        pairs = judge_pairs(self.sheets, *self._likest, by_item(self.categories.letters), by_item(explained))
        kept = pairs.p_value * self.n_pairs < most_expected
        return Pairs(pairs.first[kept], pairs.second[kept], pairs.n_shared[kept], pairs.p_value[kept])

    @property
    def n_pairs(self) -> float:
        return len(self.rows) * (len(self.rows) - 1) / 2

    def screened(self, crowds: list[Ints]) -> Sample:
        """Without the rows that count someone's answers twice: repeats, and copies in pairs or `crowds`."""
        pairs = self.pairs(np.zeros(len(self.categories.item), dtype=bool), most_expected=1)
        group = components(list(np.c_[pairs.first, pairs.second]), len(self.rows))
        kept = (group == 0) | (np.bincount(group)[group] > _LARGEST_GROUP_THINNED)
        kept[np.unique(group, return_index=True)[1]] = True
        for surplus in (self.repeats.surplus, *(crowd[1:] for crowd in crowds)):
            kept[surplus] = False
        return self.sample(kept)

    def sample(self, kept: Mask) -> Sample:
        earlier = pd.Series(np.arange(kept.sum())).groupby(self.sheets.person[kept]).shift(fill_value=-1)
        choices = self.sheets.choices[kept]
        return Sample(self.categories, self.rows[kept], choices, earlier.to_numpy(), self.ability[kept])


def usable_rows(choices: Ints, persons: pd.Index, most_people: int | None = None) -> tuple[Ints, int | None]:
    """The rows with two answers or more, and how many people were drawn, if not all.

    Their order and the draw are set by the answers alone, so that neither the order of the file nor a seed
    can change a result.
    """
    n_answered = np.count_nonzero(choices >= 0, axis=1)
    rows = np.flatnonzero(n_answered >= 2)
    if not len(rows):
        return rows, None
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for codes, column in zip(hash_codes(choices.shape[1]), choices.T, strict=True):
        hashes += codes[column[rows]]
    person, labels = pd.factorize(persons[rows])
    of_person = np.zeros(len(labels), dtype=np.uint64)
    np.add.at(of_person, person, hashes)
    order = np.lexsort((hashes, person, of_person[person]))
    rows, person = rows[order], pd.factorize(person[order])[0]

    # Where few people have any two items in common, more are needed, and each costs less.
    in_common = ((n_answered[rows] / choices.shape[1]) ** 2).mean()
    enough = MOST_PEOPLE * np.clip(0.1 / in_common, 1, 2.5)
    most = most_people or int(float(f"{min(enough, MOST_ANSWERS * len(labels) / n_answered.sum()):.2g}"))
    if len(labels) <= most:
        return rows, None
    return rows[np.random.default_rng(0).permutation(len(labels))[person] < most], most


def with_curves(categories: Categories, rows: Ints, choices: Ints, persons: pd.Index) -> Drawn:
    """Fit the option curves to these `rows` of `choices` (persons, modelled items)."""
    choices, n_options = choices[rows], categories.n_options
    items = [Item(str(place), tuple(map(str, range(n))), ("0",)) for place, n in enumerate(n_options)]
    recoded = Responses.from_codes(np.where(choices >= 0, choices, Missing.NOT_SHOWN), items)
    # The curves serve as a start and a yardstick, for which a fit that stopped short is good enough.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        curves = fit_curves(recoded, blanks="ignore")
    log_curves = categories.by_item(curves.model.log_probabilities(NODES), -40.0)
    sheets = Sheets(choices, pd.factorize(persons[rows])[0], log_curves)
    return Drawn(categories, rows, sheets, curves.scores["theta"].to_numpy())
