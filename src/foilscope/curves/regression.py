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
from foilscope.curves.expectation import Expectation, Likelihood, Quadrature
from foilscope.curves.information import information, outer_products, preconditioner
from foilscope.curves.lbfgs import LONGEST_STEP
from foilscope.curves.prior import Kind, Prior

MAX_STEPS = 50
# The gain in nats, per item, under which a step ends the regression.
TOLERANCE = 2e-4


def with_blank_rows(prior: Prior, layout: Layout) -> Prior:
    """Extend a prior on the real options to `layout`. A blank is expected to fall like a distractor."""

    def extended(values: Floats, blank: float) -> Floats:
        rows = np.full((layout.n_rows, *values.shape[1:]), blank, dtype=values.dtype)
        rows[layout.without_blanks] = values
        return rows

    return replace(
        prior,
        kinds=extended(prior.kinds, Kind.BLANK),
        offset=extended(prior.offset, 0),
        keying=extended(prior.keying, 0),
        fixed=extended(prior.fixed, False),
    )


def regress(
    likelihood: Likelihood, held: Expectation, answers: Answers, prior: Prior
) -> tuple[Expectation, bool]:
    """Penalised multinomial regression by Newton's method, and whether it converged.

    The data are the expected counts (rows, nodes) of `answers`, which may have rows for blanks, under the
    posteriors that `likelihood` gives at `held`.
    """
    layout, grid = answers.layout, likelihood.grid
    counts = np.zeros((layout.n_rows, len(grid.nodes)))
    for block, posterior in zip(answers.blocks, likelihood.posteriors(held), strict=True):
        counts += block.choosers @ posterior
    point = _evaluate(counts, layout, grid, _start(counts, layout, grid, prior, held), held)
    central, moments = grid.design[:, np.abs(grid.nodes) < 2], outer_products(grid.design)
    for _ in range(MAX_STEPS):
        gradient = point.gradient - prior.gradient(point.coefficients)
        step = preconditioner(information(point, moments).inverse(prior), prior)(gradient)
        if np.vdot(gradient, step) / 2 < TOLERANCE * len(layout.items):
            return point, True
        largest = layout.item_maxima(np.abs(step @ central).max(axis=1))
        step *= (LONGEST_STEP / np.maximum(largest, LONGEST_STEP))[layout.item_of, None]
        before = point.log_likelihood - prior.penalty(point.coefficients)
        for length in 0.5 ** np.arange(12):
            trial = _evaluate(counts, layout, grid, point.coefficients + length * step, held)
            if trial.log_likelihood - prior.penalty(trial.coefficients) >= before:
                break
        point = trial
    return point, False


def _start(counts: Floats, layout: Layout, grid: Quadrature, prior: Prior, held: Expectation) -> Floats:
    """The EM's curves, and level ones for blanks at their observed odds."""
    start = np.zeros((layout.n_rows, len(grid.design)))
    start[layout.without_blanks] = held.coefficients
    added = ~layout.without_blanks
    chosen = counts.sum(axis=1) + 0.1
    odds = chosen / layout.item_sums(chosen * ~added)[layout.item_of]
    levels = held.layout.log_sums(held.coefficients @ grid.design) @ grid.weights
    start[added, 0] = (np.log(odds) + levels[layout.item_of])[added]
    return np.where(prior.fixed[:, None], prior.offset, start)


def _evaluate(
    counts: Floats, layout: Layout, grid: Quadrature, coefficients: Floats, held: Expectation
) -> Expectation:
    logits, totals = coefficients @ grid.design, layout.item_sums(counts)
    probabilities, log_sums = layout.softmax(logits)
    return replace(
        held,
        layout=layout,
        coefficients=coefficients,
        log_likelihood=float(np.vdot(counts, logits) - np.vdot(totals, log_sums)),
        gradient=(counts - probabilities * totals[layout.item_of]) @ grid.design.T,
        probabilities=probabilities,
        totals=totals,
    )
