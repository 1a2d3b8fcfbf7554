"""From the sampler's draws to patterns: clusters of like sets, each with the share of draws that hold one.

Factors have no fixed labels, so a set is followed from draw to draw by its members. The likeness of two sets
is their Jaccard index: the members that they share, over those in either. A *row* is one factor in one draw.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Counts, Floats, Indices, Mask, Probabilities
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.sampler import FEWEST_ITEMS, GRADED, LEAST_SLOPE, POLARITY, SKEW, Draws, Kind

# A pattern is a finding from this probability up.
FINDING = 0.6
# A less probable one is a lead from this probability up.
LEAD = 0.1
# Two sets belong to the same pattern from this Jaccard index up.
_SAME = 0.3
# From this index up they are nearly equal, which is what a pattern's stability counts.
_NEARLY_EQUAL = 0.6
# A finding lists the options that more than this share of its sets hold. A lead is there to be read, and so
# lists more.
_LISTED_IN_FINDING = 0.5
_LISTED_IN_LEAD = 0.3
# A pattern needs members on three items that are each in this share of its sets, since a mere pair of options
# picks up a different third in every draw.
_STEADY_MEMBER = 0.3
# An item follows from another if it does so in this share of the draws.
_USUALLY_LINKED = 0.5
# The distractors of a topic count as a misconception from this mean slope up. Every real topic moves some
# distractors more than others, so a smaller one means nothing.
_LEAST_SLOPE_IN_TOPIC = 1.1
# A set on more items than this is a style of answering, if they are also most of the test. A rule that is
# held outright can reach further than an idea that is a matter of degree.
_MOST_ITEMS_GRADED = 12
_MOST_ITEMS_OUTRIGHT = 22
# About this many of the drawn sets are tried as the centre of a cluster, which bounds the time.
_MOST_CENTRES = 200


@dataclass(frozen=True, eq=False)
class Pattern:
    """A cluster of like sets. Its *elements* are categories, or items for a pattern of whole items.

    members       (elements,) those that it lists
    probability   the share of draws that hold a set like it
    stability     the share that hold a nearly equal one
    inclusion     (elements,) the share of all draws in which each is in the set
    slopes        (categories,) the mean of each slope, over the draws that have it
    slope_errors  (categories,) its SD
    slope         the mean of all its slopes
    shape         (4,) the typical parameters of its holding's distribution
    """

    members: Mask
    probability: float
    stability: float
    inclusion: Probabilities
    slopes: Floats
    slope_errors: Floats
    slope: float
    shape: Floats

    @property
    def membership(self) -> Probabilities:
        """The `inclusion` among only the draws that hold the pattern."""
        return self.inclusion / self.probability

    def restates_any(self, sets: Iterable[Mask]) -> bool:
        """Whether it is the same idea as any of these `sets`."""
        return any(restates(self.members, members) for members in sets)


class DistractorPatterns(NamedTuple):
    """The patterns of distractors, by what they are taken for.

    misconceptions  findings and leads
    small           sets as probable as a finding, whose slopes are too small to be read as an idea
    broad           sets as probable as a finding, which run through much of the test
    """

    misconceptions: list[Pattern]
    small: list[Pattern]
    broad: list[Pattern]


def distractor_patterns(draws: Draws, categories: Categories) -> DistractorPatterns:
    """Cluster the sets of distractors in the `draws`, whose slopes refer to these `categories`."""
    sets = (draws.slopes > 0) & categories.is_distractor
    is_misconception, is_small, is_broad = _classify(draws, sets, categories)
    return DistractorPatterns(
        misconceptions=cluster(draws, sets, is_misconception, LEAD, categories.item),
        small=cluster(draws, sets, is_small, FINDING, categories.item),
        broad=cluster(draws, sets, is_broad, FINDING, categories.item),
    )


def remaining_patterns(listed: list[Pattern], draws: Draws, categories: Categories) -> list[Pattern]:
    """Cluster the misconceptions in the `draws` again, without the options of the `listed` patterns.

    The result is in order of probability. `categories` are those that the slopes refer to.
    """
    is_listed = np.any([pattern.members for pattern in listed], axis=0)
    sets = (draws.slopes > 0) & categories.is_distractor & ~is_listed
    is_misconception, _, _ = _classify(draws, sets, categories)
    patterns = cluster(draws, sets, is_misconception, LEAD, categories.item)
    return sorted(patterns, key=lambda pattern: -pattern.probability)


def _classify(draws: Draws, sets: Mask, categories: Categories) -> tuple[Mask, Mask, Mask]:
    """Say which of the `sets` (rows, categories) are misconceptions, small and broad, each as (rows,).

    A set on fewer than three items, not counting linked ones, is none of them.
    """
    items = categories.items_of(sets)
    spans_enough = _n_unlinked(items, draws.linked) >= FEWEST_ITEMS

    n_members = np.maximum(sets.sum(axis=1), 1)
    mean_slopes = (draws.slopes * sets).sum(axis=1) / n_members
    is_strong = (draws.kind == Kind.MISCONCEPTION) & (mean_slopes >= LEAST_SLOPE)
    is_strong |= (draws.kind == Kind.TOPIC) & (mean_slopes >= _LEAST_SLOPE_IN_TOPIC)
    is_small = np.isin(draws.kind, (Kind.MISCONCEPTION, Kind.SMALL)) & ~is_strong

    is_graded = draws.shape[:, POLARITY] < GRADED
    most_items = np.where(is_graded, _MOST_ITEMS_GRADED, _MOST_ITEMS_OUTRIGHT)
    half_the_test = items.shape[1] / 2
    is_long = items.sum(axis=1) > np.maximum(most_items, half_the_test)
    is_broad = (draws.kind == Kind.BROAD) | (is_strong & is_long)
    return spans_enough & is_strong & ~is_broad, spans_enough & is_small, spans_enough & is_broad


def _n_unlinked(items: Mask, linked: Probabilities) -> Counts:
    """Count the `items` (rows, items) of each set that do not follow from another of its items."""
    follows = (linked >= _USUALLY_LINKED).astype(np.float32)
    n_sources_in_set = items.astype(np.float32) @ follows.T
    return (items & (n_sources_in_set == 0)).sum(axis=1)


def cluster(draws: Draws, sets: Mask, eligible: Mask, least: float, item_of: Indices) -> list[Pattern]:
    """Group like sets into patterns, until no cluster of the `least` probability is left.

    The centre of a cluster is the drawn set that the most draws come close to. Each draw gives its closest
    set to the cluster, and the sets that are left are clustered anew.

    draws     the sampler's draws
    sets      (rows, elements) each row's members
    eligible  (rows,) the rows to cluster
    least     the probability at which to stop
    item_of   (elements,) each element's item
    """
    patterns = []
    unassigned = np.flatnonzero(eligible)
    while len(unassigned) >= least * draws.n_draws:
        centre, likeness, is_closest = _best_centre(sets[unassigned], draws.draw[unassigned])
        is_taken = is_closest & (likeness >= _SAME)
        probability = _share_of_draws(draws, unassigned[is_taken])
        stability = _share_of_draws(draws, unassigned[likeness >= _NEARLY_EQUAL])
        if probability < least:
            break
        rows = unassigned[is_taken]
        unassigned = unassigned[~is_taken]

        membership = sets[rows].mean(axis=0)
        if len(set(item_of[membership >= _STEADY_MEMBER])) < FEWEST_ITEMS:
            continue
        listed_from = _LISTED_IN_FINDING if probability >= FINDING else _LISTED_IN_LEAD
        # A slope of zero is no member's, and is left out of the means.
        slopes = np.ma.masked_equal(np.abs(draws.slopes[rows]), 0)
        pattern = Pattern(
            members=_listed_members(membership, listed_from, centre, item_of),
            probability=probability,
            stability=stability,
            inclusion=membership * probability,
            slopes=slopes.mean(axis=0).filled(0),
            slope_errors=slopes.std(axis=0).filled(0),
            slope=float(slopes.mean()),
            shape=_typical_shape(draws.shape[rows]),
        )
        patterns.append(pattern)
    return patterns


def _share_of_draws(draws: Draws, rows: Indices) -> float:
    return len(np.unique(draws.draw[rows])) / draws.n_draws


def _best_centre(sets: Mask, draw: Indices) -> tuple[Mask, Floats, Mask]:
    """Choose the set with the largest sum, over the draws, of J + [J >= _SAME] for the draw's closest set.

    sets  (rows, elements)
    draw  (rows,) each one's draw, in increasing order

    Returns the centre (elements,), each row's Jaccard index J with it, and whether the row is its draw's
    closest.
    """
    members = sets.astype(np.float32)
    centres = members[:: len(sets) // _MOST_CENTRES + 1]
    n_shared = members @ centres.T
    n_in_either = members.sum(axis=1)[:, None] + centres.sum(axis=1) - n_shared
    jaccard = n_shared / n_in_either

    _, first_rows, draw_of_row = np.unique(draw, return_index=True, return_inverse=True)
    closest = np.maximum.reduceat(jaccard, first_rows)
    best = ((closest >= _SAME) + closest).sum(axis=0).argmax()
    is_closest = jaccard[:, best] == closest[draw_of_row, best]
    return centres[best] > 0, jaccard[:, best], is_closest


def _listed_members(membership: Probabilities, least: float, centre: Mask, item_of: Indices) -> Mask:
    """Return the elements whose `membership` exceeds `least`, filled up from the `centre` to three items."""
    members = membership > least
    likeliest_first = np.argsort(-membership * centre, kind="stable")
    for element in likeliest_first[: centre.sum()]:
        if len(set(item_of[members])) >= FEWEST_ITEMS:
            break
        members[element] = True
    return members


def _typical_shape(shapes: Floats) -> Floats:
    """Return the median of `shapes` (rows, 4).

    A normal holding has no skew and no polarity at all, so those two are taken among the normal shapes or
    among the others, whichever are more.
    """
    typical = np.median(shapes, axis=0)
    is_normal = shapes[:, POLARITY] == 0
    majority = shapes[is_normal] if is_normal.mean() >= 0.5 else shapes[~is_normal]
    typical[SKEW] = np.median(majority[:, SKEW])
    typical[POLARITY] = np.median(majority[:, POLARITY])
    return typical


def restates(members: Mask, other: Mask) -> bool:
    """Whether two sets, `members` and `other`, are the same idea, give or take some options.

    They must share more than half of the smaller, and a quarter of the options in either.
    """
    n_shared = (members & other).sum()
    n_in_smaller = min(members.sum(), other.sum())
    n_in_either = (members | other).sum()
    return bool(n_shared > n_in_smaller / 2 and n_shared >= n_in_either / 4)
