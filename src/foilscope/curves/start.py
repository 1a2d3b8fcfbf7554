"""Where a fit starts: first scores, first curves, and which options are expected to rise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from foilscope.arrays import Floats
from foilscope.curves.answers import Answers
from foilscope.curves.prior import Prior

# Steps of the power method for a first principal component, and of the linking of an adaptive test's items.
POWER_STEPS, LINKING_STEPS = 12, 20
# A test is not adaptive if people answer over this share of its items.
MOST_SHOWN_IF_ADAPTIVE = 0.9
# It is adaptive if the level of the items given makes up this share of the variance in ability.
LEAST_TARGETING = 0.1
# The share of keys that are taken to be wrong before the answers are seen.
WRONG_KEY_CHANCE = 0.03
# Sums are rounded to this many decimals before they are compared, so that rounding errors break no ties.
TIE_DECIMALS = 3


@dataclass(frozen=True)
class Start:
    """What the answers show before any curve is fitted, for the real options.

    lines   (rows, 2) rough intercepts and slopes
    keying  (rows,) from 0 to 1: how far each option is expected to rise with ability
    """

    lines: Floats
    keying: Floats

    @classmethod
    def of(cls, real: Answers, full: Answers) -> "Start":
        """For the rows of `real`. `full` is the same answers, perhaps with rows for blanks."""
        score_sums = full.option_sums(first_scores(full))
        kept = full.layout.without_blanks
        return cls(_first_lines(real, score_sums[kept]), _choose_keying(full, score_sums)[kept])

    def coefficients(self, prior: Prior) -> Floats:
        """(rows, K). Bock's lines start from the data's slopes, and the splines from the prior's centre."""
        if not prior.has_bends:
            return self.lines
        coefficients = prior.offset.copy()
        coefficients[~prior.fixed, 0] = self.lines[~prior.fixed, 0]
        return coefficients


def percent_ranks(values: Floats, weights: Floats | None = None) -> Floats:
    """The share of the `weights` (by default equal) below each of `values`, with ties counting half."""
    tie_group = np.unique(values, return_inverse=True)[1]
    counts = np.bincount(tie_group, weights)
    return (counts.cumsum() - counts / 2)[tie_group] / counts.sum()


def _shares(answers: Answers) -> Floats:
    """(rows,) each option's share of its item's answers."""
    layout = answers.layout
    return answers.counts / np.maximum(layout.item_sums(answers.counts), 1e-9)[layout.item_of]


def centred(answers: Answers, values: Floats) -> Floats:
    """The options' `values` (rows,), less their mean over the people who answered the item."""
    layout = answers.layout
    return values - layout.item_sums(values * _shares(answers))[layout.item_of]


def centred_points(answers: Answers) -> Floats:
    """(rows,) points above the item's mean. A blank is wrong on a test, but says nothing on a scale."""
    layout = answers.layout
    counts = np.where(layout.is_rating & layout.is_blank, 0, answers.counts)
    means = layout.item_sums(counts * layout.points) / np.maximum(layout.item_sums(counts), 1e-9)
    return np.where(counts > 0, layout.points - means[layout.item_of], 0)


def has_points(answers: Answers) -> bool:
    """Whether a key or weights tell any of these people apart."""
    return bool(np.abs(centred_points(answers)).max() > 1e-9)


def centred_sums(answers: Answers) -> Floats:
    """(persons,) points above the items' means. With no key, popular options stand in for right ones."""
    points = centred_points(answers) if has_points(answers) else centred(answers, _shares(answers))
    return answers.person_sums(points)


def routed_abilities(answers: Answers) -> Floats | None:
    """(persons,) rough abilities on an adaptive test; None unless items were chosen to suit people.

    In such a test everyone gets about as many right, and ability shows in which items they were given. So a
    person's ability is their mean centred points plus the mean level of their items, and an item's level is
    the mean ability of its takers. The two are found in turn.
    """
    layout = answers.layout
    takers = layout.item_sums(answers.counts)
    mean_length = takers.sum() / answers.size
    if not has_points(answers) or mean_length > MOST_SHOWN_IF_ADAPTIVE * np.count_nonzero(takers):
        return None
    lengths = np.maximum(answers.person_sums(np.ones(layout.n_rows)), 1)
    abilities = mean_points = centred_sums(answers) / lengths
    for _ in range(LINKING_STEPS):
        levels = layout.item_sums(answers.option_sums(abilities)) / np.maximum(takers, 1e-9)
        previous, abilities = abilities, mean_points + answers.person_sums(levels[layout.item_of]) / lengths
        if (abilities - previous).std() < 1e-3 * abilities.std():
            break
    return abilities if (abilities - mean_points).var() > LEAST_TARGETING * abilities.var() else None


def first_scores(answers: Answers) -> Floats:
    """(persons,) normal scores of the number right or, where there is no key, of a principal component.

    A keyed test does not use the component: in a small class it follows chance, and would turn keys over.
    """
    scores = routed_abilities(answers)
    if scores is None:
        is_keyed = has_points(answers) and not answers.layout.is_rating.any()
        scores = centred_sums(answers) if is_keyed else _first_component(answers)
    return ndtri(percent_ranks(scores.round(TIE_DECIMALS), answers.weights))


def _first_component(answers: Answers) -> Floats:
    """(persons,) by the power method, starting from the sums.

    It is the component of a rating scale's points, which survives reversed items, or else of the options
    chosen.
    """
    layout, points, is_scored = answers.layout, centred_points(answers), has_points(answers)
    scores = centred_sums(answers)
    loadings: Floats
    for _ in range(POWER_STEPS):
        score_sums = answers.option_sums(scores)
        if is_scored:
            loadings = points * layout.item_sums(points * score_sums)[layout.item_of]
        else:
            loadings = centred(answers, _covariances(answers, score_sums))
        scores = answers.person_sums(loadings / max(np.abs(loadings).max(), 1e-12))
    return scores


def _covariances(answers: Answers, score_sums: Floats) -> Floats:
    """(rows,) n times the covariance of choosing an option with the score, among its item's n takers.

    `score_sums` (rows,) is the sum of the scores of each option's choosers.
    """
    layout = answers.layout
    return score_sums - _shares(answers) * layout.item_sums(score_sums)[layout.item_of]


def _first_lines(answers: Answers, score_sums: Floats) -> Floats:
    """Intercepts and slopes (rows, 2), as in linear discriminant analysis of standard normal scores.

    If an option's n choosers have the mean score a, its logit is log n - a² / 2 + a theta.
    """
    layout = answers.layout
    # A tenth of a person keeps the line finite for an option that nobody chose.
    choosers = answers.counts + 0.1
    slopes = centred(answers, score_sums / choosers)
    intercepts = np.log(choosers) - slopes**2 / 2
    lines = np.stack([intercepts, slopes], axis=1)
    return lines - (layout.item_sums(lines) / layout.n_options[:, None])[layout.item_of]


def _choose_keying(answers: Answers, score_sums: Floats) -> Floats:
    """(rows,) from 0 to 1: how far each option is expected to rise with ability.

    It is 1 for the key and 0 for the distractors, and on a rating scale it follows the weights. The key can
    be wrong, though, and a rating can be reversed. So each keying k of an item is weighed by its prior odds
    and, under a logistic curve of slope 1 in the standard normal scores t, by its log-likelihood to second
    order:

        sum over people of (k - mean k) t  -  n var(k) / 2
    """
    layout, item_of = answers.layout, answers.layout.item_of
    log_likelihoods = _covariances(answers, score_sums) - answers.counts * (1 - _shares(answers)) / 2
    log_odds = np.where(layout.is_wrong, np.log(WRONG_KEY_CHANCE / layout.n_options[item_of]), 0)
    evidence = np.where(layout.is_blank, -np.inf, (log_likelihoods + log_odds).round(TIE_DECIMALS))
    is_best = (evidence == layout.item_maxima(evidence)[item_of]) & ~layout.is_blank
    key_stands = layout.item_maxima(is_best & layout.is_key)[item_of]
    of_tests = np.where(key_stands, layout.is_key, is_best)

    points = np.where(layout.is_blank, np.nan, layout.points)
    lowest = np.fmin.reduceat(points, layout.starts)[item_of]
    highest = np.fmax.reduceat(points, layout.starts)[item_of]
    upright = np.nan_to_num((points - lowest) / np.maximum(highest - lowest, 1e-9))
    is_reversed = layout.item_sums(centred_points(answers) * score_sums)[item_of] < 0
    of_ratings = np.where(is_reversed, 1 - upright, upright)
    return np.where(layout.is_rating, of_ratings, of_tests)
