"""How many people show a misconception, beside how many would if only general ability were at work."""

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.misconceptions.likelihood import Members, distinct_rows
from foilscope.misconceptions.sample import Sample

Z_95 = 1.959964


def prevalence(sample: Sample, members: Members) -> tuple[float, float, float, float]:
    """The share who chose its options on half or more of its items that they answered, and on two at least.

    Returns that share, the ends of its 95% interval (Wilson's), and the share that ability alone predicts.
    People who answered fewer than two of the items are not counted.
    """
    items, place = np.unique(members.items, return_inverse=True)
    answered = sample.answers[:, items] >= 0
    rows = np.flatnonzero(answered.sum(axis=1) >= 2)
    if not len(rows):
        return np.nan, np.nan, np.nan, np.nan
    chosen = (sample.answers[np.ix_(rows, members.items)] == members.slots).sum(axis=1)
    share = float((chosen >= _enough(answered[rows])).mean())
    curves = np.zeros((len(items), sample.ability.log_curves.shape[2]))
    np.add.at(curves, place, np.exp(sample.ability.log_curves[members.items, members.slots]))
    patterns, which = distinct_rows(answered[rows])
    by_chance = (
        (_chance_of_enough(patterns, curves)[which] * sample.ability.posterior[rows]).sum(axis=1).mean()
    )
    n_people = len(np.unique(sample.person[rows]))
    centre = share + Z_95**2 / (2 * n_people)
    reach = Z_95 * np.sqrt(share * (1 - share) / n_people + Z_95**2 / (2 * n_people) ** 2)
    low, high = np.array([centre - reach, centre + reach]) / (1 + Z_95**2 / n_people)
    return share, max(low, 0.0), min(high, 1.0), float(by_chance)


def _enough(answered: Floats) -> Ints:
    return np.maximum(2, answered.sum(axis=1) / 2)


def _chance_of_enough(patterns: Floats, curves: Floats) -> Floats:
    """(patterns, ability grid), from the distribution of the count, built up an item at a time."""
    counts = np.zeros((len(curves) + 1, len(patterns), curves.shape[1]))
    counts[0] = 1
    for answered, curve in zip(patterns.T, curves, strict=True):
        moved = counts[:-1] * answered[:, None] * curve
        counts[:-1] -= moved
        counts[1:] += moved
    return np.einsum("cpq,cp->pq", counts, np.arange(len(counts))[:, None] >= _enough(patterns))
