"""Abilities on which groups can be compared fairly.

People with equal scores from unequal groups do not have equal ability: each score regresses towards its own
group's mean. Matching on the observed score therefore invents differences on every good item. Here people
are matched on their expected ability given their other answers and their group's distribution.
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.curves import CurveModel
from foilscope.curves.layout import indicator, person_blocks

_NODES = np.linspace(-4, 4, 41, dtype=np.float32)
_EM_STEPS = 30
# Each group's distribution is drawn towards the pooled one as by this many people.
_PRIOR_PEOPLE = 2


@dataclass(frozen=True)
class Matching:
    """`posteriors` is (persons, nodes). `curves` holds each item's (options, nodes) probabilities."""

    posteriors: Floats
    curves: list[Floats]
    anchors: Mask

    def ability(self, position: int, rows: Ints, choices: Ints) -> Floats:
        """The posterior mean of these people, with their choice on this item taken out again."""
        posteriors = self.posteriors[rows]
        if not self.anchors[position]:
            return posteriors @ _NODES
        undo, chosen = 1 / self.curves[position].T, (np.arange(len(rows)), choices)
        return (posteriors @ (undo * _NODES[:, None]))[chosen] / (posteriors @ undo)[chosen]


def match(model: CurveModel, codes: Ints, groups: Ints, anchors: Mask) -> Matching:
    """Estimate each group's normal distribution of ability from the `anchors`, then everyone's posterior."""
    curves = _option_curves(model)
    posteriors = _likelihoods(curves, codes, anchors)
    for group in np.unique(groups):
        members = groups == group
        posteriors[members] *= _fit_normal(posteriors[members])
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    return Matching(posteriors, curves, anchors)


def _option_curves(model: CurveModel) -> list[Floats]:
    """Probabilities given that an option was chosen, since groups may differ in how readily they skip."""
    model = model.without_blanks()
    table = np.exp(model.log_probabilities(_NODES.astype(float))).clip(min=1e-6).astype(np.float32)
    return [table[model.layout.rows(place)][: len(item.options)] for place, item in enumerate(model.items)]


def _likelihoods(curves: list[Floats], codes: Ints, anchors: Mask) -> Floats:
    table = np.log(np.concatenate(curves))
    starts = np.cumsum([0, *map(len, curves[:-1])], dtype=np.int32)
    likelihoods = np.empty((len(codes), len(_NODES)), dtype=np.float32)
    for rows in person_blocks(codes):
        logs = indicator((codes[rows] >= 0) & anchors, codes[rows] + starts, len(table), np.float32) @ table
        # The floor keeps products clear of subnormal numbers, which are very slow.
        likelihoods[rows] = np.exp((logs - logs.max(axis=1, keepdims=True)).clip(min=-40))
    return likelihoods


def _fit_normal(likelihoods: Floats) -> Floats:
    mean, variance = 0.0, 1.0
    for _ in range(_EM_STEPS):
        prior = _normal(mean, variance)
        counts = prior * ((1 / (likelihoods @ prior)) @ likelihoods)
        last, mean = mean, float(counts @ _NODES / counts.sum())
        variance = float((counts @ (_NODES - mean) ** 2 + _PRIOR_PEOPLE) / (counts.sum() + _PRIOR_PEOPLE))
        if abs(mean - last) < 1e-4:
            break
    return _normal(mean, variance)


def _normal(mean: float, variance: float) -> Floats:
    return np.exp((-((_NODES - mean) ** 2) / (2 * variance)).clip(min=-25))
