"""Each item's answers, counted in strata of the ability that the answerers showed on the other items.

These tables are all that the key model and the test of item fit need of the people. Ability lies on a grid
of *nodes*, and each stratum has a density over them: the mean of its people's posteriors. Since the item
itself takes no part in placing anyone, the share of a stratum that chooses option c is expected to be

    sum over nodes of  density[stratum, node] * P(c | node),

which allows for the error in everyone's ability. Orlando and Thissen's S-X² rests on the same idea.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from foilscope.arrays import Codes, Counts, Floats, Indices, LogProbabilities, Mask, Probabilities
from foilscope.core.answers import AnswersByItem, by_item
from foilscope.core.compiled import fast_kernel
from foilscope.core.layout import Layout, person_blocks
from foilscope.core.quadrature import GridModel
from foilscope.curves import Curves
from foilscope.parallel import block_threads
from foilscope.responses import Missing

# The grid of abilities, in standard deviations from the mean.
NODES = np.linspace(-4, 4, 33)
# The standard normal distribution on that grid.
_LOG_NORMAL = log_softmax(-(NODES**2) / 2)
# The number of strata. The lowest and the highest are open, and take everyone beyond them.
_N_STRATA = 10
# The width of a stratum, in standard deviations of the estimated abilities.
_STRATUM_WIDTH = 0.5
# The most answers to an item that are counted. They give each share to within a percentage point.
_MOST_ANSWERS = 10_000
# The floor under a curve, which keeps one very unlikely answer from deciding a person's ability.
_LEAST_PROBABILITY = 1e-5
# The strongest of n people are this many times sqrt(n), so that a larger sample gives both more and abler.
_STRONGEST_PER_ROOT = 2.5
# The least and the greatest share of everyone that they may be. The least is reached at 2,500 people.
_STRONGEST_SHARES = (1 / 20, 1 / 3)


@dataclass(frozen=True)
class OptionCurves:
    """The chance of each option on a grid of abilities, given that some option was chosen.

    layout         the items' options, which take one row each
    probabilities  (rows, nodes) each option's curve
    """

    layout: Layout
    probabilities: Probabilities

    @classmethod
    def from_fit(cls, curves: Curves) -> "OptionCurves":
        """Return fitted `curves` on `NODES`, leaving out blanks since people differ in how readily they skip.

        The nodes are centred on these people, who may stand anywhere on the scale of an earlier year.
        """
        centre = np.nan_to_num(curves.scores["theta"].mean()).round(1)
        probabilities = curves.model.without_blanks().probabilities(centre + NODES)
        return cls(Layout(curves.responses.items, blank_option=False), probabilities)

    @cached_property
    def reciprocals(self) -> Floats:
        """One over each curve, as (rows, nodes). Multiplying a posterior by it takes that answer out."""
        return (1 / self.probabilities.clip(min=_LEAST_PROBABILITY)).astype(np.float32)

    def ability_model(self, log_prior: LogProbabilities = _LOG_NORMAL) -> GridModel:
        """Return the model that gives posteriors of ability, under a `log_prior` (nodes,) or one a group."""
        log_curves = np.log(self.probabilities.clip(min=_LEAST_PROBABILITY)).astype(np.float32)
        return GridModel(self.layout.lookup, log_curves, log_prior)

    def ignoring(self, is_ignored: Mask) -> "OptionCurves":
        """Return these curves with those of some items (items,) made flat, to say nothing of ability."""
        flattened = np.where(is_ignored[self.layout.item_of, None], 1, self.probabilities)
        return replace(self, probabilities=flattened)


@dataclass(frozen=True)
class Sample:
    """The people whose answers are counted: all of them, or enough to give each item `_MOST_ANSWERS`.

    codes      (persons, items) their answers, in a random order of people
    n_options  (items,) each item's number of options
    """

    codes: Codes
    n_options: Counts

    @cached_property
    def answers(self) -> AnswersByItem:
        """The first `_MOST_ANSWERS` answers to each item."""
        counted = self.codes.copy()
        n_answers = (counted >= 0).sum(axis=0)
        for item in np.flatnonzero(n_answers > _MOST_ANSWERS):
            answerers = np.flatnonzero(counted[:, item] >= 0)
            counted[answerers[_MOST_ANSWERS:], item] = Missing.NOT_SHOWN
        return by_item(counted, self.n_options)


def draw_sample(codes: Codes, n_options: Counts) -> Sample:
    """Take people in a random order, skipping those who answered only items that have answers enough.

    codes      (persons, items) everyone's answers
    n_options  (items,) each item's number of options
    """
    order = np.random.default_rng(0).permutation(len(codes))
    n_answers = np.zeros(codes.shape[1], dtype=int)
    blocks = []
    for rows in person_blocks(codes):
        block = codes[order[rows]]
        needs_more = n_answers < _MOST_ANSWERS
        block = block[(block[:, needs_more] >= 0).any(axis=1)]
        blocks.append(block)
        n_answers += (block >= 0).sum(axis=0)
        if n_answers.min() >= _MOST_ANSWERS:
            break
    return Sample(np.concatenate(blocks), n_options)


@dataclass(frozen=True)
class Strata:
    """The answers to all items, by stratum of ability.

    counts     (items, strata, options) how many chose each option; zero beyond an item's last option
    densities  (items, strata, nodes) the distribution of true ability in each stratum; zeros if it is empty
    """

    counts: Floats
    densities: Probabilities

    @cached_property
    def sizes(self) -> Floats:
        """The number of answers in each stratum, as (items, strata)."""
        return self.counts.sum(axis=2)

    @cached_property
    def centres(self) -> Floats:
        """The mean ability of those who answered each item, as (items,)."""
        ability_sums = (self.sizes * (self.densities @ NODES)).sum(axis=1)
        return ability_sums / np.maximum(self.sizes.sum(axis=1), 1)

    @cached_property
    def abilities(self) -> Floats:
        """Each stratum's mean ability, measured from its item's centre, as (items, strata)."""
        return self.densities @ NODES - self.centres[:, None]

    def choices_of_strongest(self, item: int) -> Counts:
        """Return how many of the strongest people chose each option of the item at this position.

        They are the people of as many top strata as come nearest to the number wanted.
        """
        counts_from_top = self.counts[item, ::-1].cumsum(axis=0)
        sizes_from_top = counts_from_top.sum(axis=1)
        n_answers = sizes_from_top[-1]
        n_wanted = n_answers * np.clip(_STRONGEST_PER_ROOT / np.sqrt(n_answers), *_STRONGEST_SHARES)
        distances = np.where(sizes_from_top > 0, np.abs(sizes_from_top - n_wanted), np.inf)
        return counts_from_top[distances.argmin()].astype(int)

    def correlation(self, item: int, points: Floats) -> float:
        """Return the correlation of an item's points with ability on the other items; NaN if one is constant.

        item    the item's position
        points  (options,) what each of its options is worth
        """
        counts = self.counts[item, :, : len(points)]
        joint_shares = counts / max(counts.sum(), 1)
        option_shares = joint_shares.sum(axis=0)
        abilities = self.abilities[item]
        deviations = points - option_shares @ points

        ability_variance = joint_shares.sum(axis=1) @ abilities**2
        points_variance = option_shares @ deviations**2
        if ability_variance * points_variance <= 1e-12:
            return np.nan
        covariance = abilities @ joint_shares @ deviations
        return float(covariance / np.sqrt(ability_variance * points_variance))


def stratify(curves: OptionCurves, sample: Sample) -> Strata:
    """Count the `sample`'s answers by the ability that these `curves` give, under a standard normal prior."""
    layout = curves.layout
    posteriors = curves.ability_model().posterior(sample.codes).probabilities
    reciprocals = curves.reciprocals
    answers = sample.answers
    nodes = NODES.astype(np.float32)
    n_items = len(layout.items)
    counts = np.zeros((n_items, _N_STRATA, layout.n_options.max()))
    posterior_sums = np.zeros((n_items, _N_STRATA, len(NODES)), dtype=np.float32)

    def count(item: int) -> None:
        """Fill in one item's counts and sums of posteriors."""
        span = slice(*answers.first_place[item : item + 2])
        persons = answers.person[span]
        abilities, scales = np.zeros((2, len(persons)), dtype=np.float32)
        _count_item(
            persons=persons,
            choices=answers.choice[span],
            posteriors=posteriors,
            reciprocals=reciprocals[layout.rows(item)],
            nodes=nodes,
            abilities=abilities,
            scales=scales,
            counts=counts[item],
            posterior_sums=posterior_sums[item],
        )

    with block_threads() as mapper:
        list(mapper(count, range(n_items)))
    sizes = counts.sum(axis=2, keepdims=True)
    return Strata(counts, densities=posterior_sums / np.maximum(sizes, 1))


@fast_kernel
def _count_item(
    persons: Indices,
    choices: Codes,
    posteriors: Probabilities,
    reciprocals: Floats,
    nodes: Floats,
    abilities: Floats,
    scales: Floats,
    counts: Floats,
    posterior_sums: Floats,
) -> None:
    """Place each answer to one item in its stratum.

    A person's posterior given the other items is their whole posterior, divided by the curve of their choice
    and multiplied by the scale that makes it sum to one. Its mean is their ability.

    persons, choices   (answers,) who gave each answer, and the option chosen or -1 for none
    posteriors         (persons, nodes) given all items
    reciprocals        (options, nodes) one over the curves of this item
    nodes              (nodes,) the grid of abilities
    abilities, scales  (answers,) work space
    counts             (strata, options) is filled with the numbers of answers
    posterior_sums     (strata, nodes) is filled with the sums of the posteriors given the other items
    """
    n_answers = 1e-9
    ability_sum = square_sum = 0.0
    for answer in range(len(persons)):
        if choices[answer] >= 0:
            person = persons[answer]
            choice = np.uint8(choices[answer])
            mass = moment = np.float32(0)
            for node in range(len(nodes)):
                density = posteriors[person, node] * reciprocals[choice, node]
                mass += density
                moment += density * nodes[node]
            abilities[answer] = moment / mass
            scales[answer] = np.float32(1) / mass
            n_answers += 1
            ability_sum += abilities[answer]
            square_sum += np.float64(abilities[answer]) ** 2

    # If everyone has the same ability, rounding errors must not spread them over strata. So the variance has
    # a floor, and abilities are shifted a little, since the mean is the border between two strata.
    mean = ability_sum / n_answers
    variance = square_sum / n_answers - mean * mean
    width = _STRATUM_WIDTH * (variance if variance > 1e-4 else 1e-4) ** 0.5
    for answer in range(len(persons)):
        if choices[answer] >= 0:
            person = persons[answer]
            choice = np.uint8(choices[answer])
            scale = scales[answer]
            steps = (abilities[answer] - mean + 1e-4) / width + _N_STRATA // 2
            stratum = np.uint8(0 if steps < 0 else steps if steps < _N_STRATA else _N_STRATA - 1)
            counts[stratum, choice] += 1
            for node in range(len(nodes)):
                posterior_sums[stratum, node] += posteriors[person, node] * reciprocals[choice, node] * scale
