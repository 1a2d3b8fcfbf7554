"""How strongly people hold a factor: six ordered levels, whose distribution is learnt.

Level x, from -2.5 to 2.5, has a prior chance proportional to

    exp(-(precision - polarity) x^2 / 2 + skew x + x (link * ability + sharing * common) / spread)

With no polarity or skew this is a normal distribution, which is a matter of degree. With much polarity
nearly everyone is at one end or the other, which is a rule held outright. The values of the levels are
then shifted and scaled to mean 0 and SD 1, so that a slope means the same whatever the shape.
`_log_weights` derives the precision and the spread from the other parameters.
"""

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import (
    clip,
    dot,
    exp,
    f32,
    gather,
    kernel,
    log,
    normal,
    scatter,
    uniform,
    uniforms,
)
from foilscope.misconceptions.sampler.regression import cholesky, newton_step
from foilscope.misconceptions.sampler.state import Factors, Responding

N_LEVELS = 6
RAW_LEVELS = np.linspace(-2.5, 2.5, N_LEVELS)
SKEW, POLARITY, LINK, SHARING = range(4)

# Where a factor is not normal, polarity is uniform up to a value that leaves nobody between the ends, and
# the skew is normal about that of a rule held by a quarter of the people.
MOST_POLARITY, SKEW_MEAN, SKEW_SD = 4.0, -0.25, 0.4
# Below this polarity a holding is still a matter of degree.
GRADED = 1.0
# The sharing is normal about a mean that is learnt from all factors.
SHARING_SD = 0.15
# Five powers of e to this tilt still fit in single precision.
_MOST_TILT = f32(10)
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def sharing_for(correlation: float) -> float:
    """The sharing at which two normal holdings have this correlation."""
    return float(np.sqrt(correlation) / (1 - correlation))


@kernel
def link_sd(shape: Floats) -> float:
    """The link is normal about zero. For a normal holding it is small, as the curves do its work."""
    return 0.1 if shape[POLARITY] == 0 else 0.35


@kernel
def _moments(log_weights: Floats, tilt_sd: float) -> tuple[float, float]:
    """Mean and SD of the raw level, when its log chances are tilted by x times a normal of this SD."""
    mean = square = 0.0
    for node in range(len(_NODES)):
        total = first = second = 0.0
        for q in range(N_LEVELS):
            weight = np.exp(log_weights[q] + RAW_LEVELS[q] * tilt_sd * _NODES[node])
            total += weight
            first += weight * RAW_LEVELS[q]
            second += weight * RAW_LEVELS[q] ** 2
        share = _NODE_WEIGHTS[node] / np.sqrt(2 * np.pi) / total
        mean += share * first
        square += share * second
    return mean, np.sqrt(square - mean**2)


@kernel
def _log_weights(shape: Floats) -> tuple[Floats, float]:
    """The part of the levels' log chances (6,) that is the same for everyone, and the formula's `spread`."""
    explained = shape[LINK] ** 2 + shape[SHARING] ** 2
    # This precision leaves a normal holding with a variance of one, however much of it is explained.
    precision = (1 + np.sqrt(1 + 4 * explained)) / 2
    log_weights = np.empty(N_LEVELS)
    for q in range(N_LEVELS):
        x = RAW_LEVELS[q]
        log_weights[q] = shape[SKEW] * x - (precision - shape[POLARITY]) * x**2 / 2
    return log_weights, 1 + min(shape[POLARITY], 2.0) / 2


@kernel
def level_prior(shape: Floats, ability: Floats, common: Floats) -> tuple[Floats, Floats, float]:
    """The levels' standardised values (6,), their chances (6, persons), and the formula's `spread`.

    The raw levels are one apart, so a person's tilt multiplies each level's weight by one more power of
    exp(tilt), and a single exponential serves all six.
    """
    log_weights, spread = _log_weights(shape)
    link, sharing = f32(shape[LINK] / spread), f32(shape[SHARING] / spread)
    mean, sd = _moments(log_weights, np.sqrt(link**2 + sharing**2))

    n_persons = len(ability)
    tilt, power = np.empty(n_persons, f32), np.empty(n_persons, f32)
    for s in range(n_persons):
        tilt[s] = exp(clip(link * ability[s] + sharing * common[s], -_MOST_TILT, _MOST_TILT))
        power[s] = 1
    levels, chances = np.empty(N_LEVELS), np.empty((N_LEVELS, n_persons), f32)
    for q in range(N_LEVELS):
        levels[q] = (RAW_LEVELS[q] - mean) / sd
        weight, row = f32(np.exp(log_weights[q])), chances[q]
        for s in range(n_persons):
            row[s] = weight * power[s]
            power[s] *= tilt[s]
    normalise(chances)
    return levels, chances, spread


@kernel
def normalise(belief: Floats) -> Floats:
    """Scale each column to sum to one, keeping clear of underflow. Returns the scales (persons,)."""
    scale = np.zeros(belief.shape[1], f32)
    for q in range(len(belief)):
        row = belief[q]
        for s in range(len(scale)):
            scale[s] += row[s]
    for s in range(len(scale)):
        scale[s] = f32(1) / scale[s]
    for q in range(len(belief)):
        row = belief[q]
        for s in range(len(scale)):
            row[s] = row[s] * scale[s] + f32(1e-18)
    return scale


@kernel
def level_means(belief: Floats, levels: Floats) -> Floats:
    """(persons,) the mean level under `belief` (6, persons)."""
    means = np.zeros(belief.shape[1], f32)
    for q in range(len(levels)):
        level, row = f32(levels[q]), belief[q]
        for s in range(len(means)):
            means[s] += level * row[s]
    return means


@kernel
def level_posterior(
    answers: AnswersByItem, state: Responding, slopes: Floats, shape: Floats
) -> tuple[Floats, Floats, float]:
    """The levels, each person's posterior over them (6, persons), and the factor's gain in log-likelihood.

    The factor must have been taken out of the weights. At level x an item's answer becomes more likely by
    exp(slope of the chosen option * x) / (1 + sum over members of their chance * (exp(slope * x) - 1)).
    """
    levels, posterior, _ = level_prior(shape, state.terms[1], state.common)
    gain, last_item = 0.0, -1
    for member in range(len(slopes)):
        item = answers.item_of[member]
        if slopes[member] == 0 or item == last_item:
            continue
        last_item, first = item, answers.first_option[item]
        start, stop = answers.first_place[item], answers.first_place[item + 1]
        total, worked, choice = state.totals[start:stop], state.worked[start:stop], answers.choice[start:stop]
        belief = gather(posterior, answers.person[start:stop])
        above, below = np.empty(len(total), f32), np.empty(len(total), f32)
        for q in range(N_LEVELS):
            for s in range(len(total)):
                above[s] = below[s] = total[s]
            for o in range(member, answers.first_option[item + 1]):
                if slopes[o] != 0:
                    raised, position = exp(f32(slopes[o] * levels[q])), np.int8(o - first)
                    weight = state.weights[answers.first_cell[o] : answers.first_cell[o + 1]]
                    for s in range(len(total)):
                        below[s] += weight[s] * (raised - f32(1))
                        above[s] *= raised if choice[s] == position else f32(1)
            row = belief[q]
            for s in range(len(total)):
                # The small addition keeps a difference of nearly equal weights above zero.
                ratio = above[s] / (below[s] + f32(1e-6) * total[s])
                row[s] *= ratio if worked[s] > 0 else f32(1)
        scales = normalise(belief)
        scatter(belief, answers.person[start:stop], posterior)
        for s in range(len(scales)):
            scales[s] = log(scales[s])
        gain -= dot(scales, worked)
    return levels, posterior, gain


@kernel
def draw_form(shape: Floats, share_normal: float) -> None:
    """Draw skew and polarity from their prior."""
    is_normal = uniform() < share_normal
    shape[SKEW] = 0.0 if is_normal else SKEW_MEAN + SKEW_SD * normal()
    shape[POLARITY] = 0.0 if is_normal else MOST_POLARITY * uniform()


@kernel
def propose_form(shape: Floats, share_normal: float) -> float:
    """Change skew and polarity for a Metropolis step, and return the log-likelihood gain that accepts it.

    Half of the proposals come from the prior. The others are steps of any size from large to very small,
    since a large sample accepts only small ones.
    """
    skew, polarity, needed = shape[SKEW], shape[POLARITY], np.log(uniform())
    if uniform() < 0.5:
        sd = link_sd(shape)
        draw_form(shape, share_normal)
        needed += np.log(link_sd(shape) / sd) + shape[LINK] ** 2 * (1 / link_sd(shape) ** 2 - 1 / sd**2) / 2
        return np.inf if shape[POLARITY] == polarity else needed
    size = 0.1 ** uniform()
    shape[SKEW] += 0.3 * size * normal()
    shape[POLARITY] += size * normal()
    if polarity == 0 or not 0 < shape[POLARITY] < MOST_POLARITY:
        return np.inf
    return needed + ((shape[SKEW] - SKEW_MEAN) ** 2 - (skew - SKEW_MEAN) ** 2) / (2 * SKEW_SD**2)


@kernel
def draw_correlations(state: Responding, shape: Floats, posterior: Floats, mean_sharing: float) -> None:
    """Draw link and sharing from a normal about one Newton step, with the level summed out.

    A person's score for each is (posterior mean - prior mean of the level) times their ability or common
    part, and the information is the sum of the scores' products.
    """
    _, prior, spread = level_prior(shape, state.terms[1], state.common)
    after, before = level_means(posterior, RAW_LEVELS), level_means(prior, RAW_LEVELS)
    scores = np.empty((2, len(after)), f32)
    for s in range(len(after)):
        surprise = (after[s] - before[s]) / f32(spread)
        scores[0, s] = surprise * state.terms[1, s]
        scores[1, s] = surprise * state.common[s]
    system = np.empty((3, 2))
    system[0, 0] = dot(scores[0], scores[0]) + 1 / link_sd(shape) ** 2
    system[1, 0] = dot(scores[0], scores[1])
    system[1, 1] = dot(scores[1], scores[1]) + 1 / SHARING_SD**2
    system[2, 0] = dot(scores[0], state.terms[0]) - shape[LINK] / link_sd(shape) ** 2
    system[2, 1] = dot(scores[1], state.terms[0]) - (shape[SHARING] - mean_sharing) / SHARING_SD**2
    cholesky(system)
    step = newton_step(system, 1.0)
    shape[LINK] += step[0]
    shape[SHARING] += step[1]


@kernel
def draw_levels(factors: Factors, k: int, levels: Floats, posterior: Floats) -> None:
    """Draw everyone's level on factor k from `posterior` (6, persons), by inverting its running sum."""
    level, holding, left = factors.level[k], factors.holdings[k], uniforms(posterior.shape[1])
    for s in range(len(left)):
        level[s], holding[s] = 0, levels[0]
    for q in range(1, N_LEVELS):
        below, value = posterior[q - 1], f32(levels[q])
        for s in range(len(left)):
            left[s] -= below[s]
        for s in range(len(left)):
            level[s] += np.int8(left[s] > 0)
        for s in range(len(left)):
            lower = holding[s]
            holding[s] = value if left[s] > 0 else lower


@kernel
def log_prior_of_levels(factors: Factors, existing: Ints, ability: Floats, common: Floats) -> Floats:
    """(persons,) the log chance of each person's levels on the `existing` factors."""
    total = np.zeros(len(ability), f32)
    own = np.empty(len(ability), f32)
    for k in existing:
        chances, level = level_prior(factors.shape[k], ability, common)[1], factors.level[k]
        for s in range(len(total)):
            own[s] = chances[np.uint8(level[s]), s]
        for s in range(len(total)):
            total[s] += log(own[s])
    return total
