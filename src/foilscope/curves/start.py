"""Where a fit starts: first scores, first curves, and which options are expected to rise with ability.

The first scores are the number right, turned into normal scores. A rating scale and a test with no key use a
principal component instead, and an adaptive test uses the level of the items given. From the mean first score
of each option's choosers follow a straight line for its logit, and a check of the key.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from foilscope.arrays import Floats, Mask, Probabilities
from foilscope.curves.answers import Answers

# The share of keys that are taken to be wrong before the answers are seen. It lets a clear case overturn its
# key, while an item that falls by chance in a small class keeps it.
WRONG_KEY_CHANCE = 0.03
# Sums are rounded to this many decimals before they are compared, so that rounding errors break no ties.
TIE_DECIMALS = 3
# The number of people added to every option's count, which keeps its log finite if nobody chose it.
PSEUDO_COUNT = 0.1
# The steps of the power method for a first principal component. A start needs no more precision than that.
POWER_STEPS = 12

# If people answer over this share of the items, little was left to choose for them. The search for routing
# would find none, and is skipped to save its passes over the people.
MOST_SHOWN_IF_ADAPTIVE = 0.9
# A test is adaptive if the level of the items given makes up this share of the variance in ability. Where
# items are handed out at random, the share is near zero.
LEAST_TARGETING = 0.1
# The abilities on an adaptive test are refined at most this many times, or until they move by this share of
# their standard deviation.
MOST_ROUTING_STEPS = 20
ROUTING_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Start:
    """What the answers show before any curve is fitted. The rows are the real options, without blanks.

    lines   (rows, 2) rough intercepts and slopes of the logits
    keying  (rows,) from 0 to 1: how far each option is expected to rise with ability. It is 1 for the key and
            0 for the distractors, and on a rating scale it follows the weights.
    """

    lines: Floats
    keying: Floats


def find_start(answers: Answers, with_blanks: Answers) -> Start:
    """Return the first curves and the keying.

    answers      the answers on a layout with no rows for blanks, whose rows the result has
    with_blanks  the same answers with such rows, if blanks count and there are any
    """
    layout = with_blanks.layout
    score_sums = with_blanks.sum_over_choosers(first_scores(with_blanks))
    keying = np.where(
        layout.is_rating,
        _rating_keying(with_blanks, score_sums),
        _likeliest_keys(with_blanks, score_sums),
    )
    is_real = layout.without_blanks
    return Start(lines=_first_lines(answers, score_sums[is_real]), keying=keying[is_real])


def first_scores(answers: Answers) -> Floats:
    """Return a rough standard normal score for each person of `answers`, as (persons,).

    A keyed test does not use the principal component, which in a small class follows chance and would turn
    keys over.
    """
    scores = routed_abilities(answers)
    if scores is None:
        is_keyed = has_points(answers) and not answers.layout.is_rating.any()
        scores = centred_sums(answers) if is_keyed else _first_component(answers)
    return ndtri(percent_ranks(scores.round(TIE_DECIMALS), answers.weights))


def routed_abilities(answers: Answers) -> Floats | None:
    """Return rough abilities (persons,) if the items of `answers` were chosen to suit people, or else None.

    In an adaptive test everyone gets about as many right, and ability shows in which items they were given.
    So these two equations are solved in turn:

        a person's ability = their mean centred points + the mean level of their items
        an item's level    = the mean ability of the people who answered it
    """
    layout = answers.layout
    takers = layout.item_sums(answers.counts)
    is_mostly_shown = answers.answers_per_person > MOST_SHOWN_IF_ADAPTIVE * np.count_nonzero(takers)
    if is_mostly_shown or not has_points(answers):
        return None

    n_answered = np.maximum(answers.sum_over_choices(np.ones(layout.n_rows)), 1)
    mean_points = centred_sums(answers) / n_answered
    abilities = mean_points
    for _ in range(MOST_ROUTING_STEPS):
        previous = abilities
        levels = layout.item_sums(answers.sum_over_choosers(abilities)) / np.maximum(takers, 1e-9)
        abilities = mean_points + answers.sum_over_choices(levels[layout.item_of]) / n_answered
        if (abilities - previous).std() < ROUTING_TOLERANCE * abilities.std():
            break

    mean_levels = abilities - mean_points
    return abilities if mean_levels.var() > LEAST_TARGETING * abilities.var() else None


def _first_component(answers: Answers) -> Floats:
    """Return the first principal component (persons,), by the power method starting from the sums.

    On a rating scale it is the component of the items' points, which reversed items do not disturb. With no
    key or weights it is that of the indicators of the options.
    """
    layout = answers.layout
    points = centred_points(answers)
    is_scored = has_points(answers)
    scores = centred_sums(answers)
    loadings: Floats
    for _ in range(POWER_STEPS):
        score_sums = answers.sum_over_choosers(scores)
        if is_scored:
            item_loadings = layout.item_sums(points * score_sums)
            loadings = points * item_loadings[layout.item_of]
        else:
            loadings = centre_within_items(answers, _cross_products(answers, score_sums))
        largest = max(np.abs(loadings).max(), 1e-12)
        scores = answers.sum_over_choices(loadings / largest)
    return scores


def _first_lines(answers: Answers, score_sums: Floats) -> Floats:
    """Return intercepts and slopes (rows, 2), as in linear discriminant analysis of standard normal scores.

    `score_sums` (rows,) is the sum of the first scores of each option's choosers. If there are n of them,
    with the mean score a, the option's logit is

        log n - a² / 2 + a theta

    A line that is added to all of an item's logits changes nothing, so they are centred within the item.
    """
    layout = answers.layout
    choosers = answers.counts + PSEUDO_COUNT
    slopes = centre_within_items(answers, score_sums / choosers)
    intercepts = np.log(choosers) - slopes**2 / 2
    lines = np.stack([intercepts, slopes], axis=1)
    mean_lines = layout.item_sums(lines) / layout.n_options[:, None]
    return lines - mean_lines[layout.item_of]


def _likeliest_keys(answers: Answers, score_sums: Floats) -> Mask:
    """Mark, as (rows,), each item's key or, if the answers outweigh it, the option that rises instead.

    Each option in turn is supposed to be the key, with a logistic curve of slope 1 in the first scores t. Let
    k be 1 for those of the item's n takers who chose it, and 0 for the others. To second order, the
    log-likelihood is

        sum over people of (k - mean k) t  -  n var(k) / 2

    The prior odds against a distractor are added to that. `score_sums` is as in `_first_lines`.
    """
    layout = answers.layout
    half_variances = answers.counts * (1 - _option_shares(answers)) / 2
    log_likelihoods = _cross_products(answers, score_sums) - half_variances
    distractor_odds = WRONG_KEY_CHANCE / layout.n_options[layout.item_of]
    log_prior_odds = np.where(layout.is_wrong, np.log(distractor_odds), 0)
    evidence = (log_likelihoods + log_prior_odds).round(TIE_DECIMALS)
    evidence[layout.is_blank] = -np.inf

    best_evidence = layout.item_maxima(evidence)[layout.item_of]
    is_best = (evidence == best_evidence) & ~layout.is_blank
    key_stands = layout.item_maxima(is_best & layout.is_key)[layout.item_of]
    return np.where(key_stands, layout.is_key, is_best)


def _rating_keying(answers: Answers, score_sums: Floats) -> Floats:
    """Return each item's points scaled from 0 to 1 (rows,), turned round if they fall with first scores."""
    layout = answers.layout
    points = np.where(layout.is_blank, np.nan, layout.points)
    lowest = np.fmin.reduceat(points, layout.starts)[layout.item_of]
    highest = np.fmax.reduceat(points, layout.starts)[layout.item_of]
    scaled = np.nan_to_num((points - lowest) / np.maximum(highest - lowest, 1e-9))
    return np.where(points_fall(answers, score_sums), 1 - scaled, scaled)


def points_fall(answers: Answers, score_sums: Floats) -> Mask:
    """Mark the rows of the items whose points correlate negatively with some scores, as (rows,).

    answers     the people's answers
    score_sums  (rows,) the sum of the scores of each option's choosers
    """
    layout = answers.layout
    covariances = layout.item_sums(centred_points(answers) * score_sums)
    return covariances[layout.item_of] < 0


def has_points(answers: Answers) -> bool:
    """Return whether a key or weights tell any of the people of `answers` apart."""
    return bool(np.abs(centred_points(answers)).max() > 1e-9)


def centred_points(answers: Answers) -> Floats:
    """Return each option's points less its item's mean among `answers`, as (rows,).

    A blank is wrong on a test, but says nothing on a rating scale. An option that nobody chose gets zero.
    """
    layout = answers.layout
    counts = np.where(layout.is_rating & layout.is_blank, 0, answers.counts)
    takers = np.maximum(layout.item_sums(counts), 1e-9)
    means = layout.item_sums(counts * layout.points) / takers
    return np.where(counts > 0, layout.points - means[layout.item_of], 0)


def centred_sums(answers: Answers) -> Floats:
    """Return each person's sum of `centred_points` over their `answers`, as (persons,).

    With no key or weights, an option's popularity stands in for its points.
    """
    if has_points(answers):
        return answers.sum_over_choices(centred_points(answers))
    return answers.sum_over_choices(centre_within_items(answers, _option_shares(answers)))


def centre_within_items(answers: Answers, values: Floats) -> Floats:
    """Return the options' `values` (rows,), less their mean over the `answers` to the same item."""
    layout = answers.layout
    means = layout.item_sums(values * _option_shares(answers))
    return values - means[layout.item_of]


def percent_ranks(values: Floats, weights: Floats | None = None) -> Probabilities:
    """Return the share of people below each person, with ties counting half, as (persons,).

    values   (persons,) what is ranked
    weights  (persons,) case weights, by default equal. SciPy's `rankdata` takes none.
    """
    _, tie_groups = np.unique(values, return_inverse=True)
    counts = np.bincount(tie_groups, weights)
    midranks = counts.cumsum() - counts / 2
    return midranks[tie_groups] / counts.sum()


def _option_shares(answers: Answers) -> Probabilities:
    """Return each option's share of its item's answers, as (rows,)."""
    layout = answers.layout
    takers = np.maximum(layout.item_sums(answers.counts), 1e-9)
    return answers.counts / takers[layout.item_of]


def _cross_products(answers: Answers, score_sums: Floats) -> Floats:
    """Return n times the covariance of choosing each option with the score, among its item's n takers."""
    layout = answers.layout
    item_score_sums = layout.item_sums(score_sums)[layout.item_of]
    return score_sums - _option_shares(answers) * item_score_sums
