"""How strongly people hold a factor: six ordered levels, whose distribution is learnt.

Level x, from -2.5 to 2.5, has a prior chance proportional to

    exp(-(τ - π) x² / 2 + σ x + x (λ θ + ρ u) / s)

The factor's *shape* (4,) holds

    σ  SKEW             negative where few people hold it; σ and π together are the *form*
    π  POLARITY         0 for a normal holding, which is a matter of degree; large for a rule held outright
    λ  ABILITY_LOADING  how it follows ability θ
    ρ  SHARING          its loading on the common part u, through which the factors correlate

The precision τ = (1 + sqrt(1 + 4 (λ² + ρ²))) / 2 leaves a normal holding with a variance of one, and the
divisor s = 1 + min(π, 2) / 2 damps the pull of θ and u on a polarised one. The holding h is x shifted and
scaled to mean 0 and SD 1, so that a slope means the same whatever the shape.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, LogProbabilities, Probabilities
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import (
    clip,
    dot,
    exp,
    f32,
    gather,
    kernel,
    kernel_step,
    log,
    normal,
    scatter,
    uniform,
    uniforms,
)
from foilscope.misconceptions.sampler.regression import NormalApproximation, factorise, newton_step
from foilscope.misconceptions.sampler.state import (
    ABILITY,
    CONSTANT,
    Factors,
    State,
    cells_of,
    places_of,
)

N_LEVELS = 6
_RAW_LEVELS = np.linspace(-2.5, 2.5, N_LEVELS)
# The positions in a shape.
SKEW, POLARITY, ABILITY_LOADING, SHARING = range(4)
# The polarity below which a holding is still a matter of degree.
GRADED = 1.0

# A holding is either normal or polarised. If it is polarised, π is uniform up to this value, which leaves
# nobody between the ends.
_MOST_POLARITY = 4.0
# Its σ is then normal with this mean and SD, about that of a rule which a quarter of the people hold.
_SKEW_MEAN = -0.25
_SKEW_SD = 0.4
# The prior SD of λ about zero. It is small for a normal holding, since the members' curves do the same work.
_NORMAL_LOADING_SD = 0.1
_POLARISED_LOADING_SD = 0.35
# The prior SD of ρ about a mean that is learnt from all factors, so that they correlate about equally.
SHARING_SD = 0.15

# The largest steps in σ and π of a Metropolis proposal. Each is shrunk by up to ten times, at random, since a
# large sample accepts only small steps.
_SKEW_STEP = 0.3
_POLARITY_STEP = 1.0
# The bound on (λ θ + ρ u) / s, within which the fifth power of its exponential fits in single precision.
_MOST_TILT = f32(10)
# A floor under a level's chance, which keeps products of chances clear of underflow.
_LEAST_CHANCE = f32(1e-18)
# The share of an item's total that is added to a difference of nearly equal weights, to keep it above zero.
_ROUNDING = f32(1e-6)
# A quadrature rule for the standard normal distribution.
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


class LevelPrior(NamedTuple):
    """The distribution of a holding before the answers are seen.

    values   (levels,) the holding h at each level
    chances  (levels, persons) given each person's θ and u
    divisor  the s of the formula
    """

    values: Floats
    chances: Probabilities
    divisor: float


class LevelPosterior(NamedTuple):
    """The distribution of a holding given the answers.

    values   (levels,) the holding h at each level
    chances  (levels, persons)
    gain     the log-likelihood with the factor, its levels summed out, less that without the factor
    """

    values: Floats
    chances: Probabilities
    gain: float


def sharing_for(correlation: float) -> float:
    """Return the ρ at which two normal holdings have this `correlation` r, which is sqrt(r) / (1 - r)."""
    return float(np.sqrt(correlation) / (1 - correlation))


# The distribution of the levels


@kernel_step
def _mean_and_sd(log_weights: Floats, tilt_sd: float) -> tuple[float, float]:
    """Return the mean and SD of x over all people, by Gauss-Hermite quadrature.

    log_weights  (levels,) the first two terms of the module's formula
    tilt_sd      the SD of (λ θ + ρ u) / s
    """
    mean = mean_square = 0.0
    for node in range(len(_NODES)):
        total = first_moment = second_moment = 0.0
        for q in range(N_LEVELS):
            x = _RAW_LEVELS[q]
            weight = np.exp(log_weights[q] + x * tilt_sd * _NODES[node])
            total += weight
            first_moment += weight * x
            second_moment += weight * x**2
        share = _NODE_WEIGHTS[node] / np.sqrt(2 * np.pi) / total
        mean += share * first_moment
        mean_square += share * second_moment
    return mean, np.sqrt(mean_square - mean**2)


@kernel
def level_prior(shape: Floats, ability: Floats, common: Floats) -> LevelPrior:
    """Return the levels' values, and their chances for each person by the module's formula.

    A person's *tilt* is (λ θ + ρ u) / s. The levels are one apart, so each level's weight takes one more
    power of exp(tilt) than the last, and a single exponential serves all six.

    shape            (4,)
    ability, common  (persons,) θ and u
    """
    explained = shape[ABILITY_LOADING] ** 2 + shape[SHARING] ** 2
    precision = (1 + np.sqrt(1 + 4 * explained)) / 2
    log_weights = np.empty(N_LEVELS)
    for q in range(N_LEVELS):
        x = _RAW_LEVELS[q]
        log_weights[q] = shape[SKEW] * x - (precision - shape[POLARITY]) * x**2 / 2

    divisor = 1 + min(shape[POLARITY], 2.0) / 2
    on_ability = f32(shape[ABILITY_LOADING] / divisor)
    on_common = f32(shape[SHARING] / divisor)
    mean, sd = _mean_and_sd(log_weights, np.sqrt(on_ability**2 + on_common**2))

    n_persons = len(ability)
    exp_tilt, power = np.empty(n_persons, f32), np.empty(n_persons, f32)
    for j in range(n_persons):
        tilt = on_ability * ability[j] + on_common * common[j]
        exp_tilt[j] = exp(clip(tilt, -_MOST_TILT, _MOST_TILT))
        power[j] = 1

    values, chances = np.empty(N_LEVELS), np.empty((N_LEVELS, n_persons), f32)
    for q in range(N_LEVELS):
        values[q] = (_RAW_LEVELS[q] - mean) / sd
        weight = f32(np.exp(log_weights[q]))
        row = chances[q]
        for j in range(n_persons):
            row[j] = weight * power[j]
            power[j] *= exp_tilt[j]
    normalise(chances)
    return LevelPrior(values, chances, divisor)


@kernel
def level_posterior(answers: AnswersByItem, state: State, slopes: Floats, shape: Floats) -> LevelPosterior:
    """Return the full conditional of each person's level on a factor that has been taken out of the weights.

    It is the prior times a likelihood ratio for each worked answer to an item with a member. With P_c the
    chances without the factor, that ratio is

        exp(a_chosen h) / (1 + sum over the item's members of P_c (exp(a_c h) - 1))

    slopes  (options,)
    shape   (4,)
    """
    values, posterior, _ = level_prior(shape, state.terms[ABILITY], state.common)
    gain = 0.0
    last_item = -1
    for first_member in range(len(slopes)):
        item = answers.item_of[first_member]
        if slopes[first_member] == 0 or item == last_item:
            continue
        last_item = item
        places = places_of(answers, item)
        total, worked, choice = state.totals[places], state.worked[places], answers.choice[places]
        chances = gather(posterior, answers.person[places])

        # Both sides of the ratio are multiplied by the item's total, which turns chances into weights.
        n_places = len(total)
        numerator, denominator = np.empty(n_places, f32), np.empty(n_places, f32)
        for q in range(N_LEVELS):
            for j in range(n_places):
                numerator[j] = denominator[j] = total[j]
            for option in range(first_member, answers.first_option[item + 1]):
                if slopes[option] != 0:
                    boost = exp(f32(slopes[option] * values[q]))
                    position = np.int8(option - answers.first_option[item])
                    weight = state.weights[cells_of(answers, option)]
                    for j in range(n_places):
                        denominator[j] += weight[j] * (boost - f32(1))
                        numerator[j] *= boost if choice[j] == position else f32(1)
            row = chances[q]
            for j in range(n_places):
                ratio = numerator[j] / (denominator[j] + _ROUNDING * total[j])
                row[j] *= ratio if worked[j] > 0 else f32(1)

        # What normalising divides out is the ratio averaged over the levels, which is the answer's gain.
        scales = normalise(chances)
        scatter(chances, answers.person[places], posterior)
        for j in range(n_places):
            scales[j] = log(scales[j])
        gain -= dot(scales, worked)
    return LevelPosterior(values, posterior, gain)


@kernel
def normalise(chances: Probabilities) -> Floats:
    """Scale each column of `chances` (levels, persons) to sum to one, and return the scales (persons,)."""
    n_levels, n_persons = chances.shape
    scale = np.zeros(n_persons, f32)
    for q in range(n_levels):
        row = chances[q]
        for j in range(n_persons):
            scale[j] += row[j]
    for j in range(n_persons):
        scale[j] = f32(1) / scale[j]
    for q in range(n_levels):
        row = chances[q]
        for j in range(n_persons):
            row[j] = row[j] * scale[j] + _LEAST_CHANCE
    return scale


@kernel
def level_means(chances: Probabilities, values: Floats) -> Floats:
    """Return each person's mean of `values` (levels,) under `chances` (levels, persons)."""
    means = np.zeros(chances.shape[1], f32)
    for q in range(len(values)):
        value, row = f32(values[q]), chances[q]
        for j in range(len(means)):
            means[j] += value * row[j]
    return means


@kernel
def draw_levels(factors: Factors, k: int, posterior: LevelPosterior) -> None:
    """Draw everyone's level on factor k from `posterior`, and set their holding to its value.

    The levels' chances are taken off a uniform number in turn, and the person moves up while some is left.
    Each step has a loop of its own, so that all three vectorise.
    """
    level, holding = factors.level[k], factors.holdings[k]
    n_persons = len(level)
    remainder = uniforms(n_persons)
    lowest = posterior.values[0]
    for j in range(n_persons):
        level[j] = 0
        holding[j] = lowest
    for q in range(1, N_LEVELS):
        chance_below = posterior.chances[q - 1]
        value = f32(posterior.values[q])
        for j in range(n_persons):
            remainder[j] -= chance_below[j]
        for j in range(n_persons):
            level[j] += np.int8(remainder[j] > 0)
        for j in range(n_persons):
            so_far = holding[j]
            holding[j] = value if remainder[j] > 0 else so_far


# The shape


@kernel_step
def _loading_sd(shape: Floats) -> float:
    return _NORMAL_LOADING_SD if shape[POLARITY] == 0 else _POLARISED_LOADING_SD


@kernel_step
def _draw_form_from_prior(shape: Floats, share_normal: float) -> None:
    """Draw σ and π from their prior, under which a holding is normal with the chance `share_normal`."""
    if uniform() < share_normal:
        shape[SKEW] = shape[POLARITY] = 0.0
    else:
        shape[SKEW] = _SKEW_MEAN + _SKEW_SD * normal()
        shape[POLARITY] = _MOST_POLARITY * uniform()


@kernel
def draw_shape_from_prior(shape: Floats, share_normal: float, mean_sharing: float) -> None:
    """Draw all of `shape` from its prior, in which ρ has the mean `mean_sharing`."""
    _draw_form_from_prior(shape, share_normal)
    shape[ABILITY_LOADING] = _loading_sd(shape) * normal()
    shape[SHARING] = mean_sharing + SHARING_SD * normal()


@kernel_step
def propose_form(shape: Floats, share_normal: float) -> float:
    """Change σ and π in `shape` for a Metropolis step, and return the rise in log-likelihood that accepts it.

    Half of the proposals come from the prior, and can switch between normal and polarised. The others are a
    random walk among the polarised forms. The result is infinite for a proposal that changes nothing or
    leaves the prior's range. `share_normal` is the prior chance of a normal holding.
    """
    old_skew, old_polarity = shape[SKEW], shape[POLARITY]
    needed = np.log(uniform())
    if uniform() < 0.5:
        old_sd = _loading_sd(shape)
        _draw_form_from_prior(shape, share_normal)
        if shape[POLARITY] == old_polarity:
            return np.inf
        # The form's prior cancels against the proposal. That of λ remains, since its SD depends on the form.
        new_sd = _loading_sd(shape)
        extra_precision = 1 / new_sd**2 - 1 / old_sd**2
        return needed + (np.log(new_sd / old_sd) + shape[ABILITY_LOADING] ** 2 * extra_precision / 2)

    shrinking = 0.1 ** uniform()
    shape[SKEW] += _SKEW_STEP * shrinking * normal()
    shape[POLARITY] += _POLARITY_STEP * shrinking * normal()
    if old_polarity == 0 or not 0 < shape[POLARITY] < _MOST_POLARITY:
        return np.inf
    extra_square = (shape[SKEW] - _SKEW_MEAN) ** 2 - (old_skew - _SKEW_MEAN) ** 2
    return needed + extra_square / (2 * _SKEW_SD**2)


@kernel_step
def draw_loadings(state: State, shape: Floats, posterior: LevelPosterior, mean_sharing: float) -> None:
    """Draw λ and ρ in `shape` from a normal about one Newton step, with the levels summed out.

    Person j has the scores (θ_j, u_j) (posterior mean of x - prior mean of x) / s. Their sum is the gradient
    of the log-likelihood, and the sum of their products stands for the information.
    """
    ability, common, one = state.terms[ABILITY], state.common, state.terms[CONSTANT]
    prior = level_prior(shape, ability, common)
    # A constant is read-only, for which `level_means` would be compiled again.
    raw_levels = _RAW_LEVELS.copy()
    prior_mean = level_means(prior.chances, raw_levels)
    posterior_mean = level_means(posterior.chances, raw_levels)
    ability_score, common_score = np.empty(len(one), f32), np.empty(len(one), f32)
    for j in range(len(one)):
        surprise = (posterior_mean[j] - prior_mean[j]) / f32(prior.divisor)
        ability_score[j] = surprise * ability[j]
        common_score[j] = surprise * common[j]

    loading_variance, sharing_variance = _loading_sd(shape) ** 2, SHARING_SD**2
    precision, gradient = np.empty((2, 2)), np.empty(2)
    precision[0, 0] = dot(ability_score, ability_score) + 1 / loading_variance
    precision[1, 0] = dot(ability_score, common_score)
    precision[1, 1] = dot(common_score, common_score) + 1 / sharing_variance
    gradient[0] = dot(ability_score, one) - shape[ABILITY_LOADING] / loading_variance
    gradient[1] = dot(common_score, one) - (shape[SHARING] - mean_sharing) / sharing_variance

    factorise(precision, gradient)
    step = newton_step(NormalApproximation(precision, gradient), 1.0)
    shape[ABILITY_LOADING] += step[0]
    shape[SHARING] += step[1]


# The common part


def draw_common(state: State, factors: Factors, rng: np.random.Generator) -> None:
    """Draw everyone's common part u by an independence Metropolis-Hastings step.

    The full conditional is N(u; 0, 1) × the chances of the person's levels. The proposal is close to what
    that is for normal holdings:

        precision = 1 + sum_k ρ_k² / (1 + ρ_k² / 2),    mean = sum_k ρ_k h_k / precision
    """
    ability = state.terms[ABILITY]
    existing = np.flatnonzero(factors.span)
    sharing = factors.shape[existing, SHARING]
    precision = 1 + (sharing**2 / (1 + sharing**2 / 2)).sum()
    mean = sharing @ factors.holdings[existing] / precision
    proposed = (mean + rng.standard_normal(len(ability)) / np.sqrt(precision)).astype(f32)

    def log_posterior_over_proposal(common: Floats) -> Floats:
        log_posterior = log_prior_of_levels(factors, ability, common) - common**2 / 2
        return log_posterior + precision * (common - mean) ** 2 / 2

    log_ratio = log_posterior_over_proposal(proposed) - log_posterior_over_proposal(state.common)
    accepted = np.log(rng.random(len(ability))) < log_ratio
    state.common[accepted] = proposed[accepted]


@kernel
def log_prior_of_levels(factors: Factors, ability: Floats, common: Floats) -> LogProbabilities:
    """Return the log chance of each person's levels on all factors, given θ and u; each is (persons,)."""
    n_persons = len(ability)
    total, chance = np.zeros(n_persons, f32), np.empty(n_persons, f32)
    for k in range(len(factors.span)):
        if factors.span[k] == 0:
            continue
        chances = level_prior(factors.shape[k], ability, common).chances
        level = factors.level[k]
        for j in range(n_persons):
            chance[j] = chances[np.uint8(level[j]), j]
        for j in range(n_persons):
            total[j] += log(chance[j])
    return total
