"""Abilities on which groups can be compared fairly.

People with equal scores from unequal groups do not have equal ability: each score regresses towards its own
group's mean. Matching on the observed score therefore invents differences on every good item. Here people
are matched on their expected ability given their other answers and their group's distribution.
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout
from foilscope.diagnostics import strata

_NODES = strata.NODES.astype(np.float32)
_MOST_EM_STEPS = 30
# Each group's variance is drawn towards one, as by this many people.
_PRIOR_PEOPLE = 2


@dataclass(frozen=True)
class Matching:
    """`posteriors` is (persons, nodes). `curves` is (rows, nodes), and flat for items that took no part."""

    posteriors: Floats
    layout: Layout
    curves: Floats

    def ability(self, place: int, rows: Ints, choices: Ints) -> Floats:
        """The posterior mean of these people, with their choice on this item taken out again."""
        inverses = 1 / self.curves[self.layout.rows(place)].T
        numerators_and_denominators = np.hstack([inverses * _NODES[:, None], inverses])
        # Copying out the rows pays only where few people answered.
        few = 2 * len(rows) < len(self.posteriors)
        sums = (self.posteriors[rows] if few else self.posteriors) @ numerators_and_denominators
        persons = np.arange(len(rows)) if few else rows
        return sums[persons, choices] / sums[persons, choices + inverses.shape[1]]


def match(layout: Layout, probabilities: Floats, codes: Ints, groups: Ints, anchors: Mask) -> Matching:
    """Estimate each group's normal distribution of ability from the `anchors`, then everyone's posterior."""
    curves = np.where(anchors[layout.item_of, None], probabilities.clip(min=strata.LEAST_PROBABILITY), 1)
    posteriors = strata.likelihoods(layout, curves, codes)
    for group in np.unique(groups):
        members = groups == group
        posteriors[members] *= _fit_normal(posteriors[members])
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    return Matching(posteriors, layout, curves.astype(np.float32))


def _fit_normal(likelihoods: Floats) -> Floats:
    """(nodes,): the normal density that best explains these likelihoods (persons, nodes), by EM."""
    mean, variance = 0.0, 1.0
    for _ in range(_MOST_EM_STEPS):
        prior = _normal(mean, variance)
        counts = prior * ((1 / (likelihoods @ prior)) @ likelihoods)
        last, mean = mean, float(counts @ _NODES / counts.sum())
        variance = float((counts @ (_NODES - mean) ** 2 + _PRIOR_PEOPLE) / (counts.sum() + _PRIOR_PEOPLE))
        if abs(mean - last) < 1e-4:
            break
    return _normal(mean, variance)


def _normal(mean: float, variance: float) -> Floats:
    return np.exp((-((_NODES - mean) ** 2) / (2 * variance)).clip(min=-25))
