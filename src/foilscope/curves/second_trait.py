"""Checks that theta measures what the test is scored for.

Maximum likelihood follows whatever makes the answers go together most. That can be a second trait: one widely
held misconception, a topic, a way of guessing, or copied sheets. No prior learnt from the same likelihood
resists it in a large sample, so the fit is compared with the sum score, in three ways:

    has_folded        the curves double back, so as to pass through the second trait
    has_turned        theta has turned towards the second trait, and leaves part of the sum unexplained
    departure_weight  theta is sound, but the options' individual slopes would score the second trait

After either of the first two, em.py tightens the prior. The third shrinks the curves that score people.
"""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.curves.answers import Answers
from foilscope.curves.likelihood import Expectation, Likelihood

# Folds are measured within this many standard deviations of the mean. Further out, curves follow the prior.
FOLD_RANGE = 2.2
# The longest fold allowed, in standard errors of a score, at two numbers of people and interpolated between
# them. Curves of a single trait stay under it, and a second trait takes them far past it.
FOLD_PEOPLE = (1_000, 4_000)
FOLD_LIMITS = (0.5, 2.0)
# The sum's true variance that theta may miss, over what it explains. It means a correlation of 0.99.
MOST_MISSED = 0.02
# The design effect up to which departures count in full. A single trait gives no more than about this.
HARMLESS_DESIGN_EFFECT = 1.5
# The design effect from which they do not count at all. Copied sheets or a strong misconception give more.
FATAL_DESIGN_EFFECT = 4.0


def has_folded(likelihood: Likelihood, e_step: Expectation, slopes: Floats, items: Mask) -> bool:
    """Return whether the curves run sideways or backwards for longer than those of one trait do.

    likelihood  of the fit
    e_step      its present state
    slopes      (rows,) the slopes of straight logits, whose direction is forwards
    items       (items,) those whose curves count

    Distances are in the metric of Fisher information, whose unit is the standard error of a score. Each step
    between two nodes adds this much to the fold, so that one within 60° of forwards adds nothing:

        max(length / 2 - distance forwards, 0)
    """
    answers, layout = likelihood.answers, e_step.layout
    share_answering = items * layout.item_sums(answers.counts) / answers.effective_size
    row_weights = share_answering[layout.item_of]
    curves = e_step.probabilities[:, np.abs(likelihood.grid.nodes) < FOLD_RANGE]
    chances = (curves[:, 1:] + curves[:, :-1]) / 2 + 1e-12
    moves = np.diff(curves)
    lengths = np.sqrt(row_weights @ (moves**2 / chances))

    mean_slopes = layout.item_sums(chances * slopes[:, None])
    direction = slopes[:, None] - mean_slopes[layout.item_of]
    direction_length = np.sqrt(row_weights @ (chances * direction**2) + 1e-12)
    forwards = row_weights @ (direction * moves) / direction_length

    fold = np.maximum(lengths / 2 - forwards, 0).sum()
    return bool(fold > np.interp(answers.effective_size, FOLD_PEOPLE, FOLD_LIMITS))


def has_turned(likelihood: Likelihood, e_step: Expectation, keying: Floats) -> bool:
    """Return whether theta misses too much of the sum score's true variance, by over a standard error.

    likelihood  of the fit
    e_step      its present state
    keying      (rows,) what each option adds to the sum

    Let S be a person's sum, T(theta) its expectation, and V(theta) its variance under independent items. The
    variance that theta explains is that of T. The variance that it misses is the mean over people of the
    posterior mean of

        (S - T)² - V
    """
    answers = likelihood.answers
    model = likelihood.model_at(e_step)
    density = e_step.density
    sums = answers.sum_over_choices(keying)
    item_means, item_variances = e_step.item_moments(keying)
    outcome_means = item_means[answers.item_of_outcome].astype(np.float32)
    outcome_variances = item_variances[answers.item_of_outcome].astype(np.float32)

    def sum_block(block: slice) -> Floats:
        """Return the block's missed variance, its error's variance, and the explained variance."""
        choices = answers.choices(block)
        weights = answers.weights[block]
        true_scores = choices.sum_by_person(outcome_means)
        error_variances = choices.sum_by_person(outcome_variances)
        excess_by_node = (sums[block, None] - true_scores) ** 2 - error_variances
        posteriors = likelihood.posterior(model, block).probabilities
        excess = weights * (posteriors * excess_by_node).sum(axis=1)

        centred = true_scores - (true_scores @ density)[:, None]
        true_variances = centred**2 @ density
        return np.array([excess.sum(), excess @ excess, weights @ true_variances])

    missed, squared_error, explained = np.sum(list(answers.map(sum_block, answers.blocks)), axis=0)
    least_share = (missed - np.sqrt(squared_error)) / (explained + 1e-9)
    return bool(least_share > MOST_MISSED)


def departure_weight(answers: Answers, departures: Floats, keying: Floats) -> float:
    """Return how much the options' departures from the key's curve should count in a score, from 0 to 1.

    answers     the people's answers
    departures  (rows,) each option's slope less that of the prior's centre
    keying      (rows,) what each option adds to the sum

    To first order a score is the sum plus U, the summed departures of the options chosen. Given the sum, the
    items' terms of U should be nearly independent. Their design effect is

        D = the variance of U given the sum / the sum of the terms' variances given the sum

    It grows when the terms share a second trait, and the weight falls in step with 1 / D.
    """
    layout, counts = answers.layout, answers.counts
    takers = answers.item_totals(answers.outcome_counts) + 1e-9

    def item_means(option_totals: Floats) -> Floats:
        return layout.item_sums(option_totals) / takers

    # Sums are centred on the items that each person took, so that they compare across forms.
    sums = answers.sum_over_choices(keying) - answers.sum_over_items(item_means(counts * keying))
    sum_means = answers.sum_over_takers(sums) / takers
    sum_squares = answers.sum_over_takers(sums**2) / takers
    sum_variances = np.maximum(sum_squares - sum_means**2, 1e-6)

    # Each item's term is regressed on the sum, among the item's takers.
    term_means = item_means(counts * departures)
    products = item_means(answers.sum_over_choosers(sums) * departures)
    slopes = (products - term_means * sum_means) / sum_variances
    intercepts = term_means - slopes * sum_means
    term_variances = item_means(counts * departures**2) - term_means**2
    residual_variances = term_variances - slopes**2 * sum_variances

    fitted = answers.sum_over_items(intercepts) + answers.sum_over_items(slopes) * sums
    residuals = answers.sum_over_choices(departures) - fitted
    if_independent = takers @ residual_variances + 1e-9
    observed = answers.weights @ residuals**2 + 1e-9
    limits = [1 / FATAL_DESIGN_EFFECT, 1 / HARMLESS_DESIGN_EFFECT]
    return float(np.interp(if_independent / observed, limits, [0, 1]))
