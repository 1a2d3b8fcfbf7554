"""From the draws to patterns: clusters of like sets, each with the share of draws that hold one."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.sampler import FEWEST_ITEMS, GRADED, LEAST_SLOPE, POLARITY, SKEW, Draws, Kind

# A set is a finding from this probability up, and a lead from the next.
FINDING, LEAD = 0.6, 0.1
# Two sets are the same pattern if they overlap by this Jaccard index, and nearly equal from the next.
_SAME, _NEARLY_EQUAL = 0.3, 0.6
# A pattern lists the options that this share of its sets hold. A lead, which is there to be read, lists more.
_IN_FINDING, _IN_LEAD = 0.5, 0.3
# A pair of options picks up a different third in every draw. A pattern must keep to one this often.
_THIRD_ITEM = 0.3
# Every real topic moves some distractors more than others. Only a slope this large makes them an idea.
_LEAST_SLOPE_IN_TOPIC = 1.1
# This many of the drawn sets are tried as the centre of a cluster.
_MOST_CENTRES = 200
# No one idea decides the answers to more items than this, if they are also most of the test. A rule held
# outright can reach further than a leaning, which on so many items is a style of answering.
_MOST_ITEMS_GRADED, _MOST_ITEMS_OUTRIGHT = 12, 22


@dataclass(frozen=True, eq=False)
class Pattern:
    """members      (categories,), or (items,) for a pattern of whole items
    probability  the share of draws that hold a set like it
    stability    the share that hold a nearly equal one
    inclusion    as `members`: the share of draws in which each is in the set
    slopes, slope_errors  (categories,) the mean and SD of each one's slope, in the draws that hold it
    slope        the mean of all its slopes
    shape        (4,) the typical distribution of its holding
    """

    members: Mask
    probability: float
    stability: float
    inclusion: Floats
    slopes: Floats
    slope_errors: Floats
    slope: float
    shape: Floats

    @property
    def membership(self) -> Floats:
        """`inclusion` among the draws that hold the pattern."""
        return self.inclusion / self.probability


def distractor_sets(
    draws: Draws, categories: Categories
) -> tuple[list[Pattern], list[Pattern], list[Pattern]]:
    """The sets of distractors: misconceptions down to LEAD, slight ones and broad ones."""
    members = (draws.slopes > 0) & categories.is_distractor
    strong, slight, broad = _sorts(draws, members, categories)
    return (
        cluster(draws, members, strong, LEAD, categories.item),
        cluster(draws, members, slight, FINDING, categories.item),
        cluster(draws, members, broad, FINDING, categories.item),
    )


def patterns_beside(listed: list[Pattern], draws: Draws, categories: Categories) -> list[Pattern]:
    """The likeliest misconceptions among the options that the `listed` patterns leave over."""
    left_over = categories.is_distractor & ~np.any([own.members for own in listed], axis=0)
    members = (draws.slopes > 0) & left_over
    patterns = cluster(draws, members, _sorts(draws, members, categories)[0], LEAD, categories.item)
    return sorted(patterns, key=lambda own: -own.probability)


def _sorts(draws: Draws, members: Mask, categories: Categories) -> tuple[Mask, Mask, Mask]:
    """(rows,) whether these `members` of each drawn factor are a misconception, a slight set or a broad one.

    A topic that also strongly favours particular distractors holds a misconception, and counts for one.
    """
    items = items_of(members, categories)
    n_items = items.sum(axis=1)
    slopes = (draws.slopes * members).sum(axis=1) / np.maximum(members.sum(axis=1), 1)
    whole = _n_unlinked(items, draws.linked) >= FEWEST_ITEMS
    strong = ((draws.kind == Kind.MISCONCEPTION) & (slopes >= LEAST_SLOPE)) | (
        (draws.kind == Kind.TOPIC) & (slopes >= _LEAST_SLOPE_IN_TOPIC)
    )
    slight = np.isin(draws.kind, (Kind.MISCONCEPTION, Kind.SMALL)) & ~strong
    most = np.where(draws.shape[:, POLARITY] < GRADED, _MOST_ITEMS_GRADED, _MOST_ITEMS_OUTRIGHT)
    broad = (draws.kind == Kind.BROAD) | (strong & (n_items > np.maximum(most, items.shape[1] / 2)))
    return whole & strong & ~broad, whole & slight, whole & broad


def items_of(members: Mask, categories: Categories) -> Mask:
    """(sets, modelled items) from (sets, categories)."""
    return np.logical_or.reduceat(members, np.flatnonzero(categories.is_key), axis=-1)


def _n_unlinked(items: Mask, linked: Floats) -> Ints:
    """(sets,) how many of each set's `items` do not follow from another of them in most of the draws."""
    follows = (linked >= 0.5).astype(np.float32)
    return (items & (items.astype(np.float32) @ follows.T == 0)).sum(axis=1)


def cluster(draws: Draws, sets: Mask, counted: Mask, least: float, item: Ints) -> list[Pattern]:
    """Group the `counted` rows of `sets` (rows, elements), the most probable first, down to `least`.

    The centre of a cluster is the drawn set that the most draws come close to. Each draw gives its closest
    set to the cluster, and the rest are clustered anew. `item` (elements,) says which item each element is
    of. Closeness is the Jaccard index: the members that two sets share, over those in either.
    """
    patterns, left = [], np.flatnonzero(counted)
    while len(left) >= least * draws.n_draws:
        pool = sets[left].astype(np.float32)
        centres = pool[:: len(left) // _MOST_CENTRES + 1]
        shared = pool @ centres.T
        jaccard = shared / (pool.sum(axis=1)[:, None] + centres.sum(axis=1) - shared)
        _, starts, which_draw = np.unique(draws.draw[left], return_index=True, return_inverse=True)
        closest = np.maximum.reduceat(jaccard, starts)
        centre = ((closest >= _SAME) + closest).sum(axis=0).argmax()
        probability = np.count_nonzero(closest[:, centre] >= _SAME) / draws.n_draws
        stability = np.count_nonzero(closest[:, centre] >= _NEARLY_EQUAL) / draws.n_draws
        if probability < least:
            break
        taken = (jaccard[:, centre] >= _SAME) & (jaccard[:, centre] == closest[which_draw, centre])
        rows, left = left[taken], left[~taken]
        usual = sets[rows].mean(axis=0)
        members = _likeliest_members(
            usual, _IN_FINDING if probability >= FINDING else _IN_LEAD, centres[centre] > 0, item
        )
        if len(set(item[usual >= _THIRD_ITEM])) < FEWEST_ITEMS:
            continue
        drawn = np.ma.masked_equal(np.abs(draws.slopes[rows]), 0)
        slopes = drawn.mean(axis=0).filled(0), drawn.std(axis=0).filled(0), float(drawn.mean())
        shape = _typical_shape(draws.shape[rows])
        patterns.append(Pattern(members, probability, stability, usual * probability, *slopes, shape))
    return patterns


def _likeliest_members(usual: Floats, least: float, centre: Mask, item: Ints) -> Mask:
    """Those in more than `least` of the cluster's sets, filled up from its centre to span three items."""
    members = usual > least
    for element in np.argsort(-usual * centre, kind="stable")[: centre.sum()]:
        members[element] |= len(set(item[members])) < FEWEST_ITEMS
    return members


def _typical_shape(shapes: Floats) -> Floats:
    """The median, among the normal shapes or among the others, whichever are more."""
    is_normal = shapes[:, POLARITY] == 0
    typical = np.median(shapes, axis=0)
    own = shapes[is_normal == (is_normal.mean() >= 0.5)]
    typical[[SKEW, POLARITY]] = np.median(own[:, [SKEW, POLARITY]], axis=0)
    return typical
