"""Checks that theta measures what the test is scored for.

Maximum likelihood follows whatever makes the answers go together most. That can be a second trait: one widely
held misconception, a topic, a way of guessing, or copied sheets. No prior learnt from the same likelihood
resists it in a large sample, so the fit is held against the sum score, in three ways:

    fold              the curves double back, to pass through the second trait
    missed_share      theta has turned towards it, and leaves part of the sum unexplained
    departure_weight  theta is sound, but the options' own slopes would score the second trait
"""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.curves.answers import Answers
from foilscope.curves.expectation import Expectation, Likelihood

# Folds are measured short of the tails, where curves follow the prior.
FOLD_RANGE = 2.2
# Design effects of the departures. One trait gives up to about 1.5; copied sheets and strong rules give 4 or
# more.
HARMLESS_DESIGN_EFFECT, FATAL_DESIGN_EFFECT = 1.5, 4.0


def fold(likelihood: Likelihood, point: Expectation, slopes: Floats, items: Mask) -> float:
    """How far the curves of `items` run sideways or backwards, in standard errors of a score.

    Forwards is the way that straight logits with `slopes` (rows,) go, in the metric of Fisher information.
    Each step between nodes adds max(length / 2 - distance forwards, 0), so one within 60° of forwards adds
    nothing.
    """
    answers, layout = likelihood.answers, point.layout
    inside = point.probabilities[:, np.abs(likelihood.grid.nodes) < FOLD_RANGE]
    answered = (items * layout.item_sums(answers.counts) / answers.size)[layout.item_of]
    chances, moves = (inside[:, 1:] + inside[:, :-1]) / 2 + 1e-12, np.diff(inside)
    centred = slopes[:, None] - layout.item_sums(chances * slopes[:, None])[layout.item_of]
    lengths = np.sqrt(answered @ (moves**2 / chances))
    forwards = answered @ (centred * moves) / np.sqrt(answered @ (chances * centred**2) + 1e-12)
    return float(np.maximum(lengths / 2 - forwards, 0).sum())


def missed_share(likelihood: Likelihood, point: Expectation, keying: Floats) -> float:
    """The sum score's true variance off theta, less one standard error, as a share of that on theta.

    With S a person's sum of `keying` (rows,), T(theta) its expectation and V(theta) its variance under
    independent items, the variance off theta is the mean over people of the posterior mean of (S - T)² - V.
    """
    expected, variances = (moment.astype(np.float32) for moment in point.moments(keying))
    density = point.people.sum(axis=0) / point.people.sum()
    off_theta, squares, on_theta = 0.0, 0.0, 1e-9
    for block, posterior in zip(likelihood.answers.blocks, likelihood.posteriors(point), strict=True):
        true_scores = block.over_items(expected).T
        residuals = (block.chosen @ keying.astype(np.float32))[:, None] - true_scores
        excess = (posterior * (residuals**2 - block.over_items(variances).T)).sum(axis=1, dtype=float)
        off_theta += excess.sum()
        squares += excess @ excess
        on_theta += block.weights @ ((true_scores - (true_scores @ density)[:, None]) ** 2 @ density)
    return float((off_theta - np.sqrt(squares)) / on_theta)


def departure_weight(answers: Answers, departures: Floats, keying: Floats) -> float:
    """From 1 down to 0: how much the options' departures from the key's curve should count in a score.

    To first order a score is the sum plus U, the summed slope `departures` (rows,) of the options chosen.
    Given the sum, the items' terms of U should be nearly independent. Their design effect D is the variance
    of U over the sum of their variances. It grows when they share a second trait, and the weight falls in
    step with 1 / D.
    """
    layout = answers.layout
    takers = answers.over_persons(np.ones(answers.n_persons)) + 1e-9

    def item_means(values: Floats) -> Floats:
        return layout.item_sums(values) / takers

    sums = answers.person_sums(keying) - answers.over_items(item_means(answers.counts * keying))
    sum_mean, sum_square = (answers.over_persons(sums**power) / takers for power in (1, 2))
    sum_variance = np.maximum(sum_square - sum_mean**2, 1e-6)

    # Each item's term is regressed on the sum, among those who count on the item.
    mean = item_means(answers.counts * departures)
    slope = (item_means(answers.option_sums(sums) * departures) - mean * sum_mean) / sum_variance
    variance = item_means(answers.counts * departures**2) - mean**2 - slope**2 * sum_variance
    fitted = answers.over_items(mean - slope * sum_mean) + answers.over_items(slope) * sums
    residuals = answers.person_sums(departures) - fitted

    inverse_effect = (takers @ variance + 1e-9) / (answers.weights @ residuals**2 + 1e-9)
    return float(np.interp(inverse_effect, [1 / FATAL_DESIGN_EFFECT, 1 / HARMLESS_DESIGN_EFFECT], [0, 1]))
