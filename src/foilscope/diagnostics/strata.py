"""Each item's answers, counted by the answerers' ability on the other items.

These tables are all that the key model and the test of item fit need of the people. Since the item itself
takes no part in placing anyone, the share of a stratum that chooses option c is expected to be

    sum over nodes of  density[stratum, node] * P(c | node),

which allows for the error in everyone's ability. Orlando and Thissen's S-X² rests on the same idea.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from foilscope.arrays import Floats, Ints
from foilscope.core.answers import AnswersByItem, by_item
from foilscope.core.compiled import fast_kernel
from foilscope.core.layout import Layout, person_blocks
from foilscope.core.quadrature import GridModel
from foilscope.parallel import block_threads
from foilscope.responses import Missing

# The grid of abilities, and the standard normal distribution on it.
NODES = np.linspace(-4, 4, 33)
LOG_PRIOR = log_softmax(-(NODES**2) / 2)
# The number of strata, and their width in standard deviations of estimated ability. The outer two are open.
N_STRATA = 10
_STRATUM_WIDTH = 0.5
# The most answers to an item that are counted. They give each share to within a point, which is enough.
MOST_ANSWERS = 10_000
# The floor under a curve, which keeps one very unlikely answer from deciding a person's ability.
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
        """(items, strata) the numbers of answers."""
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
        """(options,) how many of the strongest people chose each option of the item at this place.

        Of n people they are about 2.5 sqrt(n): a third of a small class, and a twentieth from 2,500 up.
        """
        from_the_top = self.counts[place, ::-1].cumsum(axis=0)
        sizes = from_the_top.sum(axis=1)
        wanted = sizes[-1] * np.clip(2.5 / np.sqrt(sizes[-1]), 1 / 20, 1 / 3)
        misses = np.where(sizes > 0, np.abs(sizes - wanted), np.inf)
        return from_the_top[misses.argmin()].astype(int)

    def correlation(self, place: int, points: Floats) -> float:
        """The correlation of an item's `points` (options,) with ability on the other items, or NaN."""
        counts = self.counts[place, :, : len(points)]
        shares = counts / max(counts.sum(), 1)
        abilities = self.abilities[place]
        deviations = points - shares.sum(axis=0) @ points
        variances = (shares.sum(axis=1) @ abilities**2) * (shares.sum(axis=0) @ deviations**2)
        return float(abilities @ shares @ deviations / np.sqrt(variances)) if variances > 1e-12 else np.nan


@dataclass(frozen=True)
class Sample:
    """The people whose answers are counted: all of them, or enough to give each item `MOST_ANSWERS`.

    codes      (persons, items) their answers, in a random order of people
    n_options  (items,)
    """

    codes: Ints
    n_options: Ints

    @classmethod
    def of(cls, codes: Ints, n_options: Ints) -> "Sample":
        """Draw from everyone's `codes`. One order serves all items, so they share what people they can."""
        order = np.random.default_rng(0).permutation(len(codes))
        n_answers = np.zeros(codes.shape[1], dtype=int)
        blocks = []
        for rows in person_blocks(codes):
            block = codes[order[rows]]
            is_needed = (block[:, n_answers < MOST_ANSWERS] >= 0).any(axis=1)
            blocks.append(block[is_needed])
            n_answers += (blocks[-1] >= 0).sum(axis=0)
            if n_answers.min() >= MOST_ANSWERS:
                break
        return cls(np.concatenate(blocks), n_options)

    @cached_property
    def answers(self) -> AnswersByItem:
        """The first `MOST_ANSWERS` answers to each item."""
        counted = self.codes.copy()
        for place in np.flatnonzero((counted >= 0).sum(axis=0) > MOST_ANSWERS):
            answerers = np.flatnonzero(counted[:, place] >= 0)
            counted[answerers[MOST_ANSWERS:], place] = Missing.NOT_SHOWN
        return by_item(counted, self.n_options)


def ability_model(layout: Layout, probabilities: Floats, log_prior: Floats = LOG_PRIOR) -> GridModel:
    """What gives people's posteriors of ability, from each option's curve (rows, nodes) and a prior."""
    log_curves = np.log(probabilities.clip(min=LEAST_PROBABILITY)).astype(np.float32)
    return GridModel(layout.lookup, log_curves, log_prior)


def stratify(layout: Layout, probabilities: Floats, sample: Sample) -> Strata:
    """Count the sample's answers, given each option's curve (rows, nodes) and a standard normal ability."""
    posteriors = ability_model(layout, probabilities).posterior(sample.codes).probabilities
    inverse_curves = (1 / probabilities.clip(min=LEAST_PROBABILITY)).astype(np.float32)
    answers, nodes = sample.answers, NODES.astype(np.float32)
    n_items = len(layout.items)
    counts = np.zeros((n_items, N_STRATA, layout.n_options.max()))
    densities = np.zeros((n_items, N_STRATA, len(NODES)), dtype=np.float32)

    def count(item: int) -> None:
        own = slice(*answers.first_place[item : item + 2])
        persons, choices, inverses = (
            answers.person[own],
            answers.choice[own],
            inverse_curves[layout.rows(item)],
        )
        abilities, scales = np.zeros((2, len(persons)), dtype=np.float32)
        sums = (abilities, scales, counts[item], densities[item])
        _count_item(persons, choices, posteriors, inverses, nodes, *sums)

    with block_threads() as mapper:
        list(mapper(count, range(n_items)))
    return Strata(counts, densities / np.maximum(counts.sum(axis=2, keepdims=True), 1))


@fast_kernel
def _count_item(
    persons: Ints,
    choices: Ints,
    posteriors: Floats,
    inverse_curves: Floats,
    nodes: Floats,
    abilities: Floats,
    scales: Floats,
    counts: Floats,
    densities: Floats,
) -> None:
    """Add one item's answers to `counts` (strata, options), and their posteriors to `densities`.

    A person's posterior given the other items is their whole posterior over the curve of their choice, times
    the scale that makes it sum to one. Its mean is their ability. `abilities` and `scales` are work space.
    """
    n_answers, total, total_square = 1e-9, 0.0, 0.0
    for answer in range(len(persons)):
        if choices[answer] >= 0:
            person, choice = persons[answer], np.uint8(choices[answer])
            mass, moment = np.float32(0), np.float32(0)
            for node in range(len(nodes)):
                height = posteriors[person, node] * inverse_curves[choice, node]
                mass += height
                moment += height * nodes[node]
            abilities[answer], scales[answer] = moment / mass, np.float32(1) / mass
            n_answers += 1
            total += abilities[answer]
            total_square += np.float64(abilities[answer]) ** 2

    # The shift and the least variance keep equal abilities in one stratum, whatever their rounding errors.
    mean = total / n_answers
    variance = total_square / n_answers - mean * mean
    width = _STRATUM_WIDTH * (variance if variance > 1e-4 else 1e-4) ** 0.5
    for answer in range(len(persons)):
        if choices[answer] >= 0:
            person, choice, scale = persons[answer], np.uint8(choices[answer]), scales[answer]
            steps = (abilities[answer] - mean + 1e-4) / width + N_STRATA // 2
            stratum = np.uint8(0 if steps < 0 else steps if steps < N_STRATA else N_STRATA - 1)
            counts[stratum, choice] += 1
            for node in range(len(nodes)):
                densities[stratum, node] += posteriors[person, node] * inverse_curves[choice, node] * scale
