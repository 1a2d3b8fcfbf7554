"""Checks that theta measures what the test is scored for.

Maximum likelihood follows whatever makes the answers go together most. That can be a second trait: one widely
held misconception, a topic, a way of guessing, or copied sheets. No prior learnt from the same likelihood
resists it in a large sample, so the fit is held against the sum score, in three ways:

    fold_length       the curves double back, to pass through the second trait
    missed_share      theta has turned towards it, and leaves part of the sum unexplained
    departure_weight  theta is sound, but the options' own slopes would score the second trait
"""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.curves.answers import Answers, add_up
from foilscope.curves.likelihood import Expectation, Likelihood

# Folds are measured within this many standard deviations of the mean. Further out, curves follow the prior.
FOLD_RANGE = 2.2
# Design effects of the departures. One trait gives up to about 1.5, and copied sheets or a strong
# misconception give 4 or more.
HARMLESS_DESIGN_EFFECT, FATAL_DESIGN_EFFECT = 1.5, 4.0


def fold_length(likelihood: Likelihood, point: Expectation, slopes: Floats, items: Mask) -> float:
    """How far the curves at `point` run sideways or backwards, in standard errors of a score.

    slopes  (rows,) the slopes of straight logits, whose direction is forwards
    items   (items,) those whose curves count

    Distances are in the metric of Fisher information. Each step between nodes adds
    max(length / 2 - distance forwards, 0), so one within 60° of forwards adds nothing.
    """
    answers, layout = likelihood.answers, point.layout
    share_answering = (items * layout.item_sums(answers.counts) / answers.size)[layout.item_of]
    inside = point.probabilities[:, np.abs(likelihood.grid.nodes) < FOLD_RANGE]
    chances = (inside[:, 1:] + inside[:, :-1]) / 2 + 1e-12
    moves = np.diff(inside)
    centred = slopes[:, None] - layout.item_sums(chances * slopes[:, None])[layout.item_of]

    lengths = np.sqrt(share_answering @ (moves**2 / chances))
    forward_speed = np.sqrt(share_answering @ (chances * centred**2) + 1e-12)
    forwards = share_answering @ (centred * moves) / forward_speed
    return float(np.maximum(lengths / 2 - forwards, 0).sum())


def missed_share(likelihood: Likelihood, point: Expectation, keying: Floats) -> float:
    """The sum score's true variance off theta, less one standard error, as a share of that on theta.

    With S a person's sum of `keying` (rows,), T(theta) its expectation at `point` and V(theta) its variance
    under independent items, the variance off theta is the mean over people of the posterior mean of
    (S - T)² - V. The variance on theta is that of T.
    """
    answers, model, density = likelihood.answers, likelihood.model_at(point), point.density
    sums = answers.person_sums(keying)
    expected, variances = (
        moment[answers.item_of_outcome].astype(np.float32) for moment in point.moments(keying)
    )

    def of_block(block: slice) -> Floats:
        choices, weights = answers.choices(block), answers.weights[block]
        true_scores = choices.sum_by_person(expected)
        error_variances = choices.sum_by_person(variances)
        excess_by_node = (sums[block, None] - true_scores) ** 2 - error_variances
        excess = weights * (likelihood.posterior(model, block).probabilities * excess_by_node).sum(axis=1)
        true_variances = (true_scores - (true_scores @ density)[:, None]) ** 2 @ density
        return np.array([excess.sum(), excess @ excess, weights @ true_variances])

    off_theta, squared_error, on_theta = add_up(answers.map(of_block, answers.blocks))
    return float((off_theta - np.sqrt(squared_error)) / (on_theta + 1e-9))


def departure_weight(answers: Answers, departures: Floats, keying: Floats) -> float:
    """From 1 down to 0: how much the options' departures from the key's curve should count in a score.

    To first order a score is the sum of `keying` (rows,) plus U, the summed slope `departures` (rows,) of the
    options chosen. Given the sum, the items' terms of U should be nearly independent. Their design effect D
    is the variance of U over the sum of their variances. It grows when they share a second trait, and the
    weight falls in step with 1 / D.
    """
    layout = answers.layout
    takers = answers.item_totals(answers.outcome_counts) + 1e-9

    def item_means(option_totals: Floats) -> Floats:
        return layout.item_sums(option_totals) / takers

    sums = answers.person_sums(keying) - answers.over_items(item_means(answers.counts * keying))
    sum_mean = answers.over_persons(sums) / takers
    sum_variance = np.maximum(answers.over_persons(sums**2) / takers - sum_mean**2, 1e-6)

    # Each item's term is regressed on the sum, among those who count on the item.
    mean = item_means(answers.counts * departures)
    slope = (item_means(answers.option_sums(sums) * departures) - mean * sum_mean) / sum_variance
    residual_variance = item_means(answers.counts * departures**2) - mean**2 - slope**2 * sum_variance
    fitted = answers.over_items(mean - slope * sum_mean) + answers.over_items(slope) * sums
    residuals = answers.person_sums(departures) - fitted

    inverse_effect = (takers @ residual_variance + 1e-9) / (answers.weights @ residuals**2 + 1e-9)
    return float(np.interp(inverse_effect, [1 / FATAL_DESIGN_EFFECT, 1 / HARMLESS_DESIGN_EFFECT], [0, 1]))
