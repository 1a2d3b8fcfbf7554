"""The curves that are shown: each option's chance, regressed on theta once the scale is set.

This is one last M step, taken to convergence, with people's posteriors held as the EM left them. Here a blank
is an option with a curve of its own, and curves that were tightened towards the key are free again. Neither
can move the scale or anyone's score.
"""

from dataclasses import replace

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves.answers import Answers
from foilscope.curves.basis import Grid
from foilscope.curves.information import newton_solver
from foilscope.curves.lbfgs import LONGEST_STEP, largest_changes
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.curves.prior import Prior

MOST_STEPS, MOST_HALVINGS = 100, 12
# The regression ends when a step promises less than this many nats per item.
TOLERANCE = 2e-4


def regress(
    likelihood: Likelihood, held: Expectation, answers: Answers, prior: Prior
) -> tuple[Expectation, bool]:
    """Penalised multinomial regression by Newton's method, and whether it converged.

    likelihood, held  the EM's likelihood and its last E step, which give the posteriors
    answers           the same people's answers, perhaps with rows for blanks
    prior             on the rows of `answers`

    With n_r(q) the expected counts of `answers`, it maximises the sum of n_r(q) log P_r(q), less the penalty.
    """
    layout, grid = answers.layout, likelihood.grid
    counts = held.counts
    if answers is not likelihood.answers:
        model = likelihood.model_at(held)
        counts = answers.outcome_sums(lambda block: likelihood.posterior(model, block).probabilities)
    point = replace(held, layout=layout, counts=counts, totals=layout.item_sums(counts))
    point = _moved_to(_first_coefficients(counts, layout, grid, prior, held), point, grid)

    for _ in range(MOST_STEPS):
        gradient = point.gradient - prior.gradient(point.coefficients)
        step = newton_solver(point, grid.design, prior)(gradient)
        if np.vdot(gradient, step) / 2 < TOLERANCE * len(layout.items):
            return point, True
        largest = layout.item_maxima(largest_changes(step, grid))
        step *= (LONGEST_STEP / np.maximum(largest, LONGEST_STEP))[layout.item_of, None]
        before = point.log_likelihood - prior.penalty(point.coefficients)
        for length in 0.5 ** np.arange(MOST_HALVINGS):
            trial = _moved_to(point.coefficients + length * step, point, grid)
            if trial.log_likelihood - prior.penalty(trial.coefficients) >= before:
                break
        point = trial
    return point, False


def _first_coefficients(
    counts: Floats, layout: Layout, grid: Grid, prior: Prior, held: Expectation
) -> Floats:
    """(rows, K): the EM's curves, and level ones for blanks at their observed odds."""
    coefficients = np.zeros((layout.n_rows, len(grid.design)))
    coefficients[layout.without_blanks] = held.coefficients
    is_added = ~layout.without_blanks
    choosers = counts.sum(axis=1) + 0.1
    odds = choosers / layout.item_sums(choosers * ~is_added)[layout.item_of]
    levels = held.layout.log_sums(held.coefficients @ grid.design) @ grid.weights
    coefficients[is_added, 0] = (np.log(odds) + levels[layout.item_of])[is_added]
    return np.where(prior.fixed[:, None], prior.offset, coefficients)


def _moved_to(coefficients: Floats, point: Expectation, grid: Grid) -> Expectation:
    """The regression's log-likelihood and gradient at other coefficients, with the counts of `point`."""
    layout, logits = point.layout, coefficients @ grid.design
    probabilities, log_sums = layout.softmax(logits)
    return replace(
        point,
        coefficients=coefficients,
        log_likelihood=float(np.vdot(point.counts, logits) - np.vdot(point.totals, log_sums)),
        gradient=(point.counts - probabilities * point.totals[layout.item_of]) @ grid.design.T,
        probabilities=probabilities,
    )
