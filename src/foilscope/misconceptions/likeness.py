"""Sheets that are too alike: keeping them out of the search, and listing them afterwards.

Repeated rows, and groups of a few like sheets, are found before the search. Many copies of one sheet first
show as a pattern of the model, and are then tested as a group. The pairs that are reported are tested last,
when the findings can account for what two people share.
"""

from functools import cached_property

import numpy as np

from foilscope.arrays import Indices, Mask
from foilscope.misconceptions.posterior import Pattern
from foilscope.misconceptions.sample import Searched
from foilscope.misconceptions.sampler import Sample
from foilscope.screening.copy_groups import copy_group, is_handful_alike
from foilscope.screening.repeats import find_repeats
from foilscope.screening.sheets import join_groups
from foilscope.screening.similar_pairs import Pairs, closest_pairs, judge_pairs

# A group of like sheets up to this size counts once from the start, since it is too small to show as a
# pattern. A larger one stays in the sample, as it may be people who share an idea.
_LARGEST_SMALL_GROUP = 4
# A sheet is a *suspect* for a pattern if it has the pattern's options on this share of its items.
_SUSPECT_SHARE = 0.7
# The bar is lowered until there are this many suspects.
_FEWEST_SUSPECTS = 5
# A pattern is put down to copying if this many of its suspects, and this share of them, are copies. With
# fewer, their source may hold a real misconception, which its other holders then bear out.
_FEWEST_COPIES = 3
_SHARE_COPIES = 0.25
# Where some people copied, others will have copied in part. A pattern on more items than this is then put
# down to those partial copies.
_MOST_ITEMS_AMONG_COPIES = 11
# The chance that a sample in which nobody copied has any pair of sheets listed.
_FALSE_PAIR_RATE = 0.01


class Likeness:
    """What has been found so far of the likeness among the `searched` sheets.

    repeats      the rows that were entered again
    copy_groups  for each source that many people copied, those people's sheets
    """

    def __init__(self, searched: Searched) -> None:
        self.searched = searched
        self.repeats = find_repeats(searched.sheets)
        self.copy_groups: list[Indices] = []
        self._sources, self._copies = closest_pairs(searched.sheets)

    def independent_sample(self) -> Sample:
        """Return the sample without surplus repeats, and with one sheet of each group of copies."""
        small_groups = self._small_groups
        kept = small_groups == 0
        _, first_sheets = np.unique(small_groups, return_index=True)
        kept[first_sheets] = True
        kept[self.repeats.surplus] = False
        for copies in self.copy_groups:
            kept[copies[1:]] = False
        return self.searched.sample(kept)

    def find_copies(self, patterns: list[Pattern]) -> list[Pattern]:
        """Return those of the `patterns` that come from copies, and add any new group to `copy_groups`."""
        copied = []
        for pattern in patterns:
            suspects = self._suspects(pattern)
            items = self.searched.categories.items_of(pattern.members)
            copies = copy_group(self.searched.sheets, suspects, items, others_copied=bool(self.copy_groups))
            if set(copies).difference(*self.copy_groups):
                self.copy_groups.append(copies)
            n_suspects_copying = np.isin(suspects, copies).sum()
            if n_suspects_copying >= max(_FEWEST_COPIES, _SHARE_COPIES * len(suspects)):
                copied.append(pattern)
        doubtful = [pattern for pattern in patterns if pattern not in copied and self._may_be_copied(pattern)]
        return copied + doubtful

    def _may_be_copied(self, pattern: Pattern) -> bool:
        """Whether some people did copy, and this `pattern` cannot be told from further, partial copies."""
        if not self.copy_groups:
            return False
        items = self.searched.categories.items_of(pattern.members)
        if items.sum() > _MOST_ITEMS_AMONG_COPIES:
            return True
        return is_handful_alike(self.searched.sheets, self._suspects(pattern), items)

    def similar_pairs(self, explained: Mask, most_expected: float = _FALSE_PAIR_RATE) -> Pairs:
        """Return the pairs of sheets that are too alike for chance, by Bonferroni's bound over all pairs.

        explained      (categories,) the answers that a misconception or a liking accounts for
        most_expected  the number of such pairs that chance may give in the whole sample
        """
        categories = self.searched.categories
        sheets = self.searched.sheets
        letters = categories.by_item(categories.letters)
        # Two people in a pool of rare answers did not give the same answer.
        left_out = categories.by_item(explained | ~categories.is_distractor)
        pairs = judge_pairs(sheets, self._sources, self._copies, letters, left_out)
        return pairs.below(most_expected / sheets.n_pairs)

    def sheet_groups(self, pairs: Pairs) -> Indices:
        """Number the groups that the repeats, the copies and these `pairs` form, as (sheets,); 0 is none."""
        groups = [*self.repeats.groups, *self.copy_groups, *pairs.sheets]
        return join_groups(groups, len(self.searched.sheets))

    @cached_property
    def _small_groups(self) -> Indices:
        """The number of each sheet's small group of like sheets, or 0 for none; (sheets,).

        The bar for a pair is low, since a sheet that is wrongly left out of the search costs little.
        """
        nothing = np.zeros_like(self.searched.categories.is_key)
        pairs = self.similar_pairs(explained=nothing, most_expected=1)
        groups = join_groups(list(pairs.sheets), len(self.searched.sheets))
        sizes = np.bincount(groups)
        return np.where(sizes[groups] <= _LARGEST_SMALL_GROUP, groups, 0)

    def _suspects(self, pattern: Pattern) -> Indices:
        """Return the sheets that have most of the pattern's options, or else the few that have the most."""
        items = self.searched.categories.modelled_item[pattern.members]
        options = self.searched.categories.position[pattern.members]
        n_chosen = (self.searched.sheets.choices[:, items] == options).sum(axis=1)
        least_of_top_few = np.sort(n_chosen)[-_FEWEST_SUSPECTS:][0]
        least = min(_SUSPECT_SHARE * len(set(items)), least_of_top_few)
        return np.flatnonzero(n_chosen >= least)
