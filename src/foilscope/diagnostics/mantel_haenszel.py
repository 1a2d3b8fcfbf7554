"""Mantel and Haenszel's comparison of groups: matching people in strata, and the tests on those strata.

Each stratum gives a two-by-two table of n people:

                    chose it   did not
    one group          a          b
    the other side     c          d

    common odds ratio = sum(a d / n) / sum(b c / n)

If the groups do not differ, a is hypergeometric given the table's margins. The test sets the summed excess of
a over its expected value against the summed variances.

That takes every answer to be a different person's. Someone who sits the test twice tends to repeat their
answers, so their two sittings tell less than two people would. Each count therefore comes with a *design
effect*, the factor by which this raises its variance, and the tests treat n answers as n / design effect.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, log_softmax, ndtr, ndtri

from foilscope.arrays import Codes, Counts, Floats, Indices, LogProbabilities, Probabilities
from foilscope.diagnostics.fit import skewed_upper_tail
from foilscope.diagnostics.strata import NODES, OptionCurves
from foilscope.parallel import block_threads
from foilscope.responses import Item, Missing

# The number of bands of ability that the figures show. Each is a whole number of strata.
N_BANDS = 5
# The most strata in all. Beyond this, finer matching gains nothing.
_MOST_STRATA = 100
# The fewest people in a stratum, unless there are too few for one stratum a band.
_PEOPLE_PER_STRATUM = 20
# A group's distribution of ability is fitted on at most this many people, which gives its mean to 0.005.
_MOST_FITTED = 50_000
_MOST_EM_STEPS = 30
# Each group's variance is drawn towards one, as by this many people, so that it cannot collapse.
_PRIOR_PEOPLE = 2
_PERSONS_AT_ONCE = 25_000
# The least summed weight of the strata for which a group is compared. Ten people matched with twenty have
# twice this. Groups with less barely overlap in ability, or in having seen the item.
_LEAST_OVERLAP = 10 / 3

# The scale of delta, the level of its tests and the limits of its classes are those of the Educational
# Testing Service (ETS).
_DELTA_PER_LOGIT = -2.35
_LEVEL = 0.05
# The size of delta from which an item is in class B, if it is significantly above zero.
_MODERATE = 1.0
# The size from which it is in class C, if it is significantly above `_MODERATE`.
_LARGE = 1.5


class GroupedAnswers(NamedTuple):
    """The answers of the people who are compared.

    codes     (persons, items) their answers, with a row for each sitting
    groups    (persons,) each row's group, numbered from zero
    n_groups  the number of groups
    clusters  (persons,) a number that one person's sittings in one group share; None if nobody sat twice
    """

    codes: Codes
    groups: Indices
    n_groups: int
    clusters: Indices | None


class Matched(NamedTuple):
    """One item's answers, counted in strata. With a first axis more, these are the answers to many items.

    counts          (strata, groups, options) how many chose each option
    design_effects  (groups, options) the design effect of each group's share of each option
    """

    counts: Counts
    design_effects: Floats


# Matching


def match_on_total(items: Sequence[Item], answers: GroupedAnswers) -> Matched:
    """Count the wrong and the right answers to each keyed item by total score. A missing answer is wrong.

    items    the test's items
    answers  the answers and the groups

    The result has a first axis of keyed items, a stratum for each total, and the two options wrong and right.
    """
    right_by_item = []
    for item, column in zip(items, answers.codes.T, strict=True):
        if item.key:
            is_right_by_code = np.append(item.is_key, [False] * len(Missing))
            right_by_item.append(is_right_by_code.take(column))
    totals = np.sum(right_by_item, axis=0)
    shape = (totals.max() + 1, answers.n_groups, 2)
    cells_if_wrong = 2 * (totals * answers.n_groups + answers.groups)
    by_item = [_count(cells_if_wrong + is_right, shape, answers.clusters) for is_right in right_by_item]
    return Matched(*map(np.array, zip(*by_item, strict=True)))


def match_on_ability(curves: OptionCurves, answers: GroupedAnswers) -> list[Matched]:
    """Count each item's answers in strata of the ability that the other items show.

    curves   the curves of the options
    answers  the answers and the groups

    People with equal scores from unequal groups do not have equal ability: each score regresses towards its
    own group's mean. Matching on the observed score therefore invents differences on every good item. Here
    people are matched on their expected ability given their other answers and their group's distribution.
    """
    codes, groups, n_groups, clusters = answers
    layout = curves.layout
    log_priors = [
        _fit_group_prior(curves, codes, np.flatnonzero(groups == group)) for group in range(n_groups)
    ]
    model = curves.ability_model(np.array(log_priors))
    reciprocals = curves.reciprocals
    posteriors = np.empty((len(codes), len(NODES)), dtype=np.float32)

    def fill_posteriors(start: int) -> None:
        rows = slice(start, start + _PERSONS_AT_ONCE)
        posteriors[rows] = model.posterior(codes[rows], groups[rows]).probabilities

    def count_item(item: int) -> Matched:
        """Return one item's counts."""
        persons = np.flatnonzero(codes[:, item] >= 0)
        choices = codes[persons, item]
        abilities = _abilities_without_item(posteriors, persons, choices, reciprocals[layout.rows(item)])
        strata, n_strata = _equal_strata(abilities)
        n_options = len(layout.items[item].options)
        cells = (strata * n_groups + groups[persons]) * n_options + choices
        return _count(cells, (n_strata, n_groups, n_options), None if clusters is None else clusters[persons])

    with block_threads() as mapper:
        list(mapper(fill_posteriors, range(0, len(codes), _PERSONS_AT_ONCE)))
        return list(mapper(count_item, range(len(layout.items))))


def right_and_wrong(items: Sequence[Item], matched: Sequence[Matched]) -> Matched:
    """Return the `matched` answers of the keyed ones among the `items`, in the form of `match_on_total`."""
    keyed = [(item, answers) for item, answers in zip(items, matched, strict=True) if item.key]
    n_groups = matched[0].counts.shape[1]
    counts = np.zeros((len(keyed), _MOST_STRATA, n_groups, 2), dtype=int)
    design_effects = np.empty((len(keyed), n_groups, 2))
    for index, (item, answers) in enumerate(keyed):
        counts[index, : len(answers.counts)] = answers.counts @ np.column_stack([~item.is_key, item.is_key])
        # Being right has the design effect of the key. Of several keys, the largest stands in for it.
        design_effects[index] = answers.design_effects[:, item.is_key].max(axis=1, keepdims=True)
    return Matched(counts, design_effects)


def _count(cells: Indices, shape: tuple[int, int, int], clusters: Indices | None) -> Matched:
    """Count one item's answers, and find their design effects.

    cells     (answers,) each answer's position in the flattened table
    shape     the table's numbers of strata, groups and options
    clusters  (answers,) as in `GroupedAnswers`

    This is Kish's design effect, 1 + m rho. Here m is the mean number of other sittings by the same person,
    over a group's answers. And rho is the correlation between two sittings of one person in choosing the
    option, once each stratum's share of it is taken off. All groups share one rho, which is never negative.
    """
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    _, n_groups, n_options = shape
    if clusters is None or not len(cells):
        return Matched(counts, np.ones((n_groups, n_options)))

    strata, groups, choices = np.unravel_index(cells, shape)
    n_other_sittings = np.bincount(clusters)[clusters] - 1
    choosers = counts.sum(axis=1)
    shares = choosers / np.maximum(choosers.sum(axis=1, keepdims=True), 1)
    correlations = np.zeros(n_options)
    for option in range(n_options):
        residuals = (choices == option) - shares[strata, option]
        others_residuals = np.bincount(clusters, residuals)[clusters] - residuals
        covariance = residuals @ others_residuals / max(n_other_sittings.sum(), 1)
        variance = residuals @ residuals / len(residuals)
        correlations[option] = covariance / variance if variance else 0

    group_sizes = np.maximum(counts.sum(axis=(0, 2)), 1)
    mean_other_sittings = np.bincount(groups, n_other_sittings, minlength=n_groups) / group_sizes
    return Matched(counts, 1 + np.outer(mean_other_sittings, correlations.clip(0, 1)))


def _fit_group_prior(curves: OptionCurves, codes: Codes, members: Indices) -> LogProbabilities:
    """Fit a normal distribution of ability to a group's answers by EM, and return its log on the nodes."""
    fitted = members[:: len(members) // _MOST_FITTED + 1]
    # Under a flat prior the posteriors are the likelihoods, each up to a factor.
    flat_model = curves.ability_model(log_prior=np.zeros(len(NODES)))
    likelihoods = flat_model.posterior(codes[fitted]).probabilities

    mean, variance = 0.0, 1.0
    for _ in range(_MOST_EM_STEPS):
        prior = np.exp(_log_normal(mean, variance), dtype=np.float32)
        marginals = likelihoods @ prior
        people_by_node = prior * ((1 / marginals) @ likelihoods)
        n_people = people_by_node.sum()

        last_mean = mean
        mean = float(people_by_node @ NODES / n_people)
        squares = people_by_node @ (NODES - mean) ** 2
        variance = float((squares + _PRIOR_PEOPLE) / (n_people + _PRIOR_PEOPLE))
        if abs(mean - last_mean) < 1e-4:
            break
    return _log_normal(mean, variance)


def _log_normal(mean: float, variance: float) -> LogProbabilities:
    """Return a normal distribution's log on the nodes, with a floor that keeps it within single precision."""
    return log_softmax(-((NODES - mean) ** 2) / (2 * variance)).clip(min=-25)


def _abilities_without_item(
    posteriors: Probabilities, persons: Indices, choices: Codes, reciprocals: Floats
) -> Floats:
    """Return some people's posterior mean ability, once the curve of their answer to one item is divided out.

    posteriors        (all persons, nodes) given all items
    persons, choices  (answers,) who answered the item, and the option that they chose
    reciprocals       (options, nodes) one over the item's curves
    """
    nodes = NODES.astype(np.float32)
    abilities = np.empty(len(persons))
    for option, reciprocal in enumerate(reciprocals):
        choosers = np.flatnonzero(choices == option)
        factors = np.column_stack([reciprocal * nodes, reciprocal])
        moments, masses = (posteriors.take(persons[choosers], axis=0) @ factors).T
        abilities[choosers] = moments / masses
    return abilities


def _equal_strata(abilities: Floats) -> tuple[Indices, int]:
    """Cut people into strata of equal size by their `abilities`. Return their strata, and how many."""
    n_persons = len(abilities)
    strata_per_band = n_persons // (_PEOPLE_PER_STRATUM * N_BANDS)
    n_strata = N_BANDS * int(np.clip(strata_per_band, 1, _MOST_STRATA // N_BANDS))

    # Rounding to a thousandth makes equal abilities tie, whatever the order of the rows. People on one such
    # level share a stratum: that of the first of them, in the order of ability.
    levels = np.round(1000 * (abilities - NODES[0])).astype(int)
    n_on_level = np.bincount(levels)
    n_below_level = n_on_level.cumsum() - n_on_level
    stratum_of_level = (n_below_level * n_strata - 1) // max(n_persons - 1, 1)
    return np.maximum(stratum_of_level, 0).take(levels), n_strata


# The tests


class OptionTests(NamedTuple):
    """Each group against everyone else on one item. Each array is (groups, options), NaN if not comparable.

    share         the group's share of the option, at equal ability
    others_share  the other groups' share, at the same abilities
    odds_ratio    the common odds ratio of choosing it
    p_value       the two-sided p-value
    """

    share: Probabilities
    others_share: Probabilities
    odds_ratio: Floats
    p_value: Probabilities


def compare_options(counts: Counts, design_effects: Floats | float = 1.0) -> OptionTests:
    """Test each group against all others on each option of one item.

    counts, design_effects  as in `Matched`

    The two shares are means over the strata, in which a stratum weighs (a + b)(c + d) / n. Their difference
    times the summed weight is the excess of a over its expected value.
    """
    # The margins of each two-by-two table.
    in_group = counts.sum(axis=2, keepdims=True).astype(float)
    everyone = in_group.sum(axis=1, keepdims=True)
    outside_group = everyone - in_group
    choosers = counts.sum(axis=1, keepdims=True)
    n = np.maximum(everyone, 1)
    # Its cells.
    a = counts
    b = in_group - a
    c = choosers - a
    d = outside_group - c

    weight = (in_group * outside_group / n).sum(axis=0)
    weight[weight < _LEAST_OVERLAP] = np.nan
    share = (a * outside_group / n).sum(axis=0) / weight
    others_share = (c * in_group / n).sum(axis=0) / weight
    with np.errstate(divide="ignore", invalid="ignore"):
        odds_ratio = (a * d / n).sum(axis=0) / (b * c / n).sum(axis=0)
    odds_ratio = np.where(np.isnan(weight), np.nan, odds_ratio)

    # The second and third central moments of the hypergeometric distribution of a.
    margin_product = in_group * outside_group * choosers * (everyone - choosers)
    variances = margin_product / (n**2 * np.maximum(everyone - 1, 1))
    third_moments = variances * (everyone - 2 * choosers) * (outside_group - in_group)
    third_moments /= n * np.maximum(everyone - 2, 1)

    # The design effect of the other groups together is their mean, by size.
    group_sizes = in_group.sum(axis=0)
    others_sizes = outside_group.sum(axis=0)
    weighted_effects = group_sizes * design_effects
    others_effects = (weighted_effects.sum(axis=0) - weighted_effects) / np.maximum(others_sizes, 1)
    design_effect = _design_effect_of_gap(design_effects, group_sizes, others_effects, others_sizes)

    p_value = _two_sided_p(
        excess=(share - others_share) * weight / design_effect,
        variance=variances.sum(axis=0) / design_effect,
        third_moment=third_moments.sum(axis=0) / design_effect,
    )
    return OptionTests(share, others_share, odds_ratio, p_value)


def _design_effect_of_gap(
    first_effect: Floats | float, first_size: Floats, second_effect: Floats | float, second_size: Floats
) -> Floats:
    """Return the design effect of the gap between two shares: (D1 / n1 + D2 / n2) / (1 / n1 + 1 / n2)."""
    weighted_sum = first_effect * second_size + second_effect * first_size
    return np.maximum(weighted_sum / np.maximum(first_size + second_size, 1), 1)


def _two_sided_p(excess: Floats, variance: Floats, third_moment: Floats) -> Probabilities:
    """Return the p-value of a count's excess, corrected for continuity and for a rare option's long tail."""
    variance = np.maximum(variance, 1e-12)
    z = np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(variance)
    skew_towards_excess = np.sign(excess) * third_moment / variance**1.5
    return 2 * np.maximum(ndtr(-z), skewed_upper_tail(z, skew_towards_excess))


def deltas(
    reference: Counts,
    focal: Counts,
    reference_effect: Floats | float = 1.0,
    focal_effect: Floats | float = 1.0,
) -> pd.DataFrame:
    """Return delta and its class for each comparison of two groups on one item.

    reference, focal                (comparisons, strata, 2) each group's numbers wrong and right
    reference_effect, focal_effect  (comparisons,) the design effect of each group's share right

    The result has a row per comparison, which is missing where no stratum has both groups and both outcomes:

    delta                  -2.35 times the log of the common odds ratio; negative if harder for `focal`
    delta_low, delta_high  its 95% interval
    p_value                that of the Mantel-Haenszel chi-square, with its continuity correction
    class                  "A", "B" or "C" by the rules of ETS
    """
    b, a = np.moveaxis(reference.astype(float), 2, 0)
    d, c = np.moveaxis(focal.astype(float), 2, 0)
    n = np.maximum(a + b + c + d, 1)
    n_reference = a + b
    n_focal = c + d
    n_right = a + c
    design_effect = _design_effect_of_gap(
        reference_effect, n_reference.sum(axis=1), focal_effect, n_focal.sum(axis=1)
    )

    margin_product = n_reference * n_focal * n_right * (b + d)
    variance = (margin_product / (n**2 * np.maximum(n - 1, 1))).sum(axis=1) / design_effect
    variance[variance == 0] = np.nan
    excess = (a - n_reference * n_right / n).sum(axis=1) / design_effect
    p_value = chdtrc(1, np.maximum(np.abs(excess) - 0.5, 0) ** 2 / variance)

    log_odds_ratio, log_variance = _common_log_odds_ratio(a, b, c, d)
    delta = np.where(np.isnan(variance), np.nan, _DELTA_PER_LOGIT * log_odds_ratio)
    standard_error = np.abs(_DELTA_PER_LOGIT) * np.sqrt(log_variance * design_effect)
    margin = ndtri(1 - _LEVEL / 2) * standard_error

    size = np.abs(delta)
    is_negligible = (size < _MODERATE) | (p_value >= _LEVEL)
    is_large = (size >= _LARGE) & (size - _MODERATE > ndtri(1 - _LEVEL) * standard_error)
    return pd.DataFrame(
        {
            "delta": delta,
            "delta_low": delta - margin,
            "delta_high": delta + margin,
            "p_value": p_value,
            "class": np.select([np.isnan(delta), is_negligible, is_large], ["", "A", "C"], "B"),
        }
    )


def _common_log_odds_ratio(a: Floats, b: Floats, c: Floats, d: Floats) -> tuple[Floats, Floats]:
    """Return the log of the common odds ratio and its variance, from the cells (comparisons, strata).

    The variance is Robins, Breslow and Greenland's, in their letters. With r = a d / n, s = b c / n,
    p = (a + d) / n and q = (b + c) / n in each stratum, and R and S the sums of r and s, it is

        sum(p r) / 2 R²  +  sum(p s + q r) / 2 R S  +  sum(q s) / 2 S²
    """
    # Where R or S is zero, one more stratum with half a person in each cell keeps the ratio finite.
    is_infinite = (a * d).sum(axis=1) * (b * c).sum(axis=1) == 0
    a, b, c, d = (np.column_stack([cell, 0.5 * is_infinite]) for cell in (a, b, c, d))

    n = np.maximum(a + b + c + d, 1)
    r = a * d / n
    s = b * c / n
    p = (a + d) / n
    q = (b + c) / n
    r_sum = r.sum(axis=1)
    s_sum = s.sum(axis=1)
    variance = (
        (p * r).sum(axis=1) / (2 * r_sum**2)
        + (p * s + q * r).sum(axis=1) / (2 * r_sum * s_sum)
        + (q * s).sum(axis=1) / (2 * s_sum**2)
    )
    return np.log(r_sum / s_sum), variance
