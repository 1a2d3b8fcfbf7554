"""Each item's answers, counted by the answerers' ability on the other items.

These tables are all that the key model and the test of item fit need of the people. Since the item itself
takes no part in placing anyone, the share of a stratum that chooses option c is expected to be

    sum over nodes of  density[stratum, node] * P(c | node),

which allows for the error in everyone's ability. Orlando and Thissen's S-X² rests on the same idea.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout, person_blocks

NODES = np.linspace(-4, 4, 33)
# Strata are half a standard deviation of estimated ability wide, and the outer two are open.
N_STRATA = 10
_STRATUM_WIDTH = 0.5
# This many answers give each of an item's shares to within a point, so more would only cost time.
MOST_ANSWERS = 10_000
LEAST_PROBABILITY = 1e-5


@dataclass(frozen=True)
class Strata:
    """The answers to all items.

    counts     (items, strata, options) how many chose each option; padded with zeros
    densities  (items, strata, nodes) the distribution of true ability in each stratum; zeros if it is empty
    """

    counts: Floats
    densities: Floats

    @cached_property
    def sizes(self) -> Floats:
        """(items, strata)"""
        return self.counts.sum(axis=2)

    @cached_property
    def centres(self) -> Floats:
        """(items,) the mean ability of those who answered each item."""
        totals = (self.sizes * (self.densities @ NODES)).sum(axis=1)
        return totals / np.maximum(self.sizes.sum(axis=1), 1)

    @cached_property
    def abilities(self) -> Floats:
        """(items, strata) each stratum's mean ability, measured from the item's centre."""
        return self.densities @ NODES - self.centres[:, None]

    def strongest(self, place: int) -> Ints:
        """The choices of the strongest: about a third of a small class, and a twentieth from 2,500 up."""
        from_the_top = self.counts[place, ::-1].cumsum(axis=0)
        sizes = from_the_top.sum(axis=1)
        wanted = sizes[-1] * np.clip(2.5 / np.sqrt(sizes[-1]), 1 / 20, 1 / 3)
        misses = np.where(sizes > 0, np.abs(sizes - wanted), np.inf)
        return from_the_top[misses.argmin()].astype(int)

    def correlation(self, place: int, points: Floats) -> float:
        """Of an item's points, given by option, with ability on the other items; missing if fixed."""
        counts = self.counts[place, :, : len(points)]
        shares = counts / max(counts.sum(), 1)
        abilities, deviations = self.abilities[place], points - shares.sum(axis=0) @ points
        variances = (shares.sum(axis=1) @ abilities**2) * (shares.sum(axis=0) @ deviations**2)
        return float(abilities @ shares @ deviations / np.sqrt(variances)) if variances > 1e-12 else np.nan


@dataclass(frozen=True)
class Sample:
    """The people whose answers are counted: all of them, or `MOST_ANSWERS` to each item, drawn at random.

    codes      (persons, items) of everyone who is counted for some item
    answerers  for each item, its rows of `codes`
    """

    codes: Ints
    answerers: list[Ints]

    @classmethod
    def of(cls, codes: Ints) -> "Sample":
        # One order serves all items, so that they share their people wherever they can.
        order = np.random.default_rng(0).permutation(len(codes))
        counted = np.zeros(codes.shape[1], dtype=int)
        blocks = []
        for rows in person_blocks(codes):
            block = codes[order[rows]]
            block = block[(block[:, counted < MOST_ANSWERS] >= 0).any(axis=1)]
            counted += (block >= 0).sum(axis=0)
            blocks.append(block)
            if counted.min() >= MOST_ANSWERS:
                break
        kept = np.concatenate(blocks)
        answered = np.ascontiguousarray(kept.T >= 0)
        return cls(kept, [np.flatnonzero(column)[:MOST_ANSWERS] for column in answered])


def likelihoods(layout: Layout, probabilities: Floats, codes: Ints) -> Floats:
    """(persons, nodes): each sheet's likelihood, scaled to sum to one. `probabilities` is (rows, nodes)."""
    table = np.log(probabilities.clip(min=LEAST_PROBABILITY)).astype(np.float32)
    blocks = [layout.one_hot(codes[rows], np.float32) @ table for rows in person_blocks(codes)]
    logs = np.concatenate(blocks)
    # The floor keeps single precision clear of subnormal numbers, which are slow.
    return softmax(np.maximum(logs - logs.max(axis=1, keepdims=True), -50), axis=1)


def stratify(layout: Layout, probabilities: Floats, sample: Sample) -> Strata:
    """Count the answers, given each option's curve as (rows, nodes) and a standard normal ability."""
    nodes = NODES.astype(np.float32)
    posteriors = likelihoods(layout, probabilities, sample.codes) * np.exp(-(nodes**2) / 2)
    inverses = (1 / probabilities.clip(min=LEAST_PROBABILITY)).astype(np.float32)
    n_items, width = len(layout.items), int(layout.n_options.max())
    counts = np.zeros((n_items, N_STRATA, width))
    densities = np.zeros((n_items, N_STRATA, len(nodes)))
    for place, rows in enumerate(sample.answerers):
        if not len(rows):
            continue
        choices = sample.codes[rows, place]
        # Dividing by the likelihood of this answer leaves the posterior given the other items.
        others = posteriors.take(rows, axis=0) * inverses[layout.rows(place)].take(choices, axis=0)
        totals = others @ np.ones_like(nodes)
        strata = _strata_of(others @ nodes / totals)
        counts[place] = np.bincount(strata * width + choices, minlength=N_STRATA * width).reshape(-1, width)
        densities[place] = ((strata == np.arange(N_STRATA)[:, None]) / totals) @ others
    densities /= np.maximum(counts.sum(axis=2, keepdims=True), 1)
    return Strata(counts, densities)


def _strata_of(abilities: Floats) -> Ints:
    # The least spread keeps equal abilities together, whatever their rounding errors.
    deviations = abilities - abilities.mean() + 1e-4
    steps = np.floor(deviations / (_STRATUM_WIDTH * max(deviations.std(), 0.01)))
    return np.clip(steps + N_STRATA // 2, 0, N_STRATA - 1).astype(int)
