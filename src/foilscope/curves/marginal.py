"""Curves with the score integrated out: penalised splines, or Bock's straight lines.

An option's logit is b + a theta + bends, and theta is normal in each population. A fit has four steps:

1. The EM (em.py) sets the scale. With anchors it runs again until none has drifted (anchors.py).
2. Its curves, drawn towards the key's as far as a second trait demands (second_trait.py), score people.
3. A regression on its posteriors (regression.py) gives the curves that are shown, the blank's among them.
4. Unless anchors fix the scale, all curves are restated over a theta on which the people are standardised.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves import anchors as anchoring
from foilscope.curves import density
from foilscope.curves.anchors import Anchors
from foilscope.curves.answers import Answers
from foilscope.curves.basis import (
    LINES,
    SCORING_NODES,
    SCORING_WEIGHTS,
    SPLINES,
    Basis,
    Grid,
    spline_coefficients,
)
from foilscope.curves.em import Solution, Step, maximise
from foilscope.curves.estimate import Bins, Estimate, choose_n_bins
from foilscope.curves.information import ERROR_TERMS, Covariance, observed_moments, posterior_covariance
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.curves.linking import population_table
from foilscope.curves.model import CurveModel, arc_lengths
from foilscope.curves.populations import Design, Populations
from foilscope.curves.prior import Prior, keyed_prior, line_prior
from foilscope.curves.regression import regress
from foilscope.curves.second_trait import departure_weight
from foilscope.curves.start import Start, percent_ranks
from foilscope.progress import Progress, silent

# The factor on the prior's variance for the curves that are shown. The prior that predicts best shortens the
# curves. With twice its variance, the length that noise adds makes up for that, to first order.
WIDENING = 2.0
# How much each parameter per person widens a score's interval. This value brought intervals nearest to their
# stated coverage over simulated classes of 40 to 150.
ERROR_PER_PARAMETER = 1 / 12
# The scale is standardised by quantiles within two standard deviations, beyond which there are too few
# people. They are smoothed by a kernel about as wide as the splines' knots are apart.
KNOWN_THETA, QUANTILE_BANDWIDTH = 2.0, 0.6
# The points on which the history measures each step's scope.
HISTORY_POINTS = 31
# The most points that are drawn beside a curve.
MOST_BINS = 20


@dataclass(frozen=True)
class Problem:
    """What is to be fitted. `method`, `smoothing` and `max_steps` are as in `fit_curves`.

    real            the answers without rows for blanks, which set the scale
    full            the same with a row for each item's blank, if blanks count and there are any
    blank_is_wrong  whether blanks count, in the fit or in scoring
    design          the people's populations
    """

    method: str
    real: Answers
    full: Answers
    blank_is_wrong: bool
    design: Design
    smoothing: float | None
    max_steps: int

    @property
    def basis(self) -> Basis:
        """The functions of theta that make up a logit: lines for Bock's model, and otherwise splines."""
        return LINES if self.method == "nominal" else SPLINES

    @property
    def learns_prior(self) -> bool:
        """Whether the data choose the smoothing, since the user has not."""
        return self.method == "marginal" and self.smoothing is None


def fit_marginal(problem: Problem, anchors: Anchors | None, progress: Progress) -> Estimate:
    """The four steps of this module for `problem`, with the curves of any `anchors` held fixed."""
    real, full = problem.real, problem.full
    grid = Grid.of(problem.basis, real.counts.sum() / real.size)
    populations = Populations.of(problem.design.members, real.weights, anchored=anchors is not None)
    likelihood, start = Likelihood(real, grid, populations), Start.of(real, full)

    drift = None
    if anchors:
        solution, anchors, drift = _solve_without_drifted(problem, likelihood, start, anchors, progress)
    else:
        solution = _solve(problem, likelihood, start, None, progress)

    scoring = _scoring_curves(solution, start)

    learnt = solution.prior.with_blank_rows(full.layout)
    if anchors:
        rows = anchors.rows(full.layout, anchors.saved.layout)
        logits = anchors.saved.coefficients[rows] @ SPLINES.values(grid.nodes)
        learnt = learnt.holding(rows >= 0, grid.project(logits))
    widened = learnt.widened(WIDENING) if problem.learns_prior else learnt
    shown, converged = solution.point, True
    if problem.method == "marginal" or full is not real:
        shown, converged = regress(solution.likelihood, solution.point, full, widened)

    to_splines, final_thetas = grid.to_splines, grid.nodes
    if problem.method == "marginal" and not anchors:
        fitted_thetas = _standardised(likelihood, solution.point)
        functions = to_splines @ SPLINES.values(fitted_thetas)
        to_splines = spline_coefficients(SPLINES, functions, SCORING_NODES, SCORING_WEIGHTS)
        final_thetas = np.interp(grid.nodes, fitted_thetas, SCORING_NODES)

    covariance, noise, n_parameters = _errors(shown, grid, widened, learnt)
    n_estimated = n_parameters[~anchors.held].sum() if anchors else n_parameters.sum()
    model = CurveModel(
        method=problem.method,
        layout=full.layout,
        basis=problem.basis,
        coefficients=shown.coefficients @ to_splines,
        chosen=full.counts > 0,
        nodes=SCORING_NODES,
        weights=SCORING_WEIGHTS,
        takers=solution.point.totals.sum(axis=1),
        tempering=_tempering(likelihood, solution.point, n_estimated),
        scoring=scoring @ to_splines,
        blank_is_wrong=problem.blank_is_wrong,
    )
    saved_takers, scatter = None, 0.0
    if anchors:
        model, saved_takers, scatter = anchors.restore(model), anchors.takers, anchoring.link_scatter(drift)
    return Estimate(
        model=model,
        history=_history(model, to_splines, solution, shown, full),
        to_splines=to_splines,
        covariance=covariance,
        noise=noise,
        scale_information=max(real.size * shown.mean_square, 1.0),
        flexibility=float(n_parameters.sum() / max(full.layout.n_free, 1)),
        bins=_bins(shown, final_thetas, real.n_persons),
        populations=population_table(
            likelihood, solution.point, problem.design, final_thetas, saved_takers, scatter
        ),
        anchors=drift,
        converged=solution.converged and converged,
        tightened=solution.tightenings > 0,
    )


def nominal_ranks(real: Answers) -> Floats:
    """(persons,) from 0 to 100: the percent ranks of the posterior means under Bock's model."""
    grid = Grid.of(LINES, real.counts.sum() / real.size)
    likelihood = Likelihood(real, grid, Populations.of(np.zeros(real.n_persons, dtype=int), real.weights))
    prior = line_prior(real.layout.n_rows)
    solution = maximise(likelihood, Start.of(real, real), prior, False, 100, silent)
    model = likelihood.model_at(solution.point)
    means = [likelihood.posterior(model, block).probabilities @ grid.nodes for block in real.blocks]
    return 100 * percent_ranks(np.concatenate(means))


def _solve(
    problem: Problem, likelihood: Likelihood, start: Start, anchors: Anchors | None, progress: Progress
) -> Solution:
    """Run the EM under the method's prior, with the anchors held."""
    layout, grid = problem.real.layout, likelihood.grid
    if problem.method == "nominal":
        prior = line_prior(layout.n_rows)
    else:
        prior = keyed_prior(start.keying, layout.is_rating, len(grid.design) - 2, problem.smoothing)
    if anchors:
        rows = anchors.rows(layout, Layout(anchors.saved.items, blank_option=False))
        logits = anchoring.real_logits(anchors.saved, grid.nodes, problem.blank_is_wrong)
        prior = prior.holding(rows >= 0, grid.project(logits[rows]))
    return maximise(likelihood, start, prior, problem.learns_prior, problem.max_steps, progress)


def _solve_without_drifted(
    problem: Problem, likelihood: Likelihood, start: Start, anchors: Anchors, progress: Progress
) -> tuple[Solution, Anchors, pd.DataFrame]:
    """Fit, set free the anchors that drifted, and repeat until none has.

    Returns the last solution, the anchors that are still held, and a table of all shared items with their
    drift when it was last measured.
    """
    shared, layout = anchors.held, problem.real.layout
    points = np.where(layout.is_key | layout.is_wrong, layout.points, start.keying)
    measured = np.zeros((2, len(shared)))
    while True:
        solution = _solve(problem, likelihood, start, anchors, progress)
        shifts, variances = anchoring.measure_drift(likelihood, solution.point, points, anchors)
        drifted = anchoring.find_drifted(shifts, variances, anchors.held, int(shared.sum()))
        drift_and_error = anchoring.against_the_rest(shifts, variances, anchors.held & ~drifted)
        measured = np.where(anchors.held, drift_and_error, measured)
        if not drifted.any():
            break
        anchors = anchors.without(drifted)
    names = pd.Index([item.name for item in layout.items], name="item")
    table = pd.DataFrame({"drift": measured[0], "drift_se": measured[1], "held": anchors.held}, index=names)
    table["distractors_moved"] = anchoring.distractors_moved(likelihood, solution.point, anchors)
    return solution, anchors, table[shared]


def _scoring_curves(solution: Solution, start: Start) -> Floats:
    """(rows, K): the EM's coefficients, with their departures from the key's curve shrunk if need be."""
    likelihood, point = solution.likelihood, solution.point
    if not solution.prior.has_bends:
        return point.coefficients
    departures = solution.used_prior.departures(point.coefficients)
    # An item keeps its level among the people who took it, whatever happens to its slopes.
    densities = point.totals / point.totals.sum(axis=1, keepdims=True).clip(min=1e-9)
    function_means = (densities @ likelihood.grid.design.T)[point.layout.item_of]
    departures[:, 0] = -(departures * function_means)[:, 1:].sum(axis=1)
    if solution.is_the_sum:
        return point.coefficients - departures
    weight = departure_weight(likelihood.answers.pilot, departures[:, 1], start.keying)
    return point.coefficients - (1 - weight) * departures


def _standardised(likelihood: Likelihood, point: Expectation) -> Floats:
    """The fit's theta at the `SCORING_NODES` of a new theta, on which people follow their populations.

    With many items to few people, or a tightened prior, the priors on the curves outweigh that on theta: they
    shift, stretch and skew the scale. The map matches the quantiles of the people's pooled posterior to those
    of the populations, smoothed. So the index is a percentile among the people fitted.
    """
    nodes, populations, pooled = likelihood.grid.nodes, likelihood.populations, point.density
    spread = float(np.sqrt(pooled @ (nodes - pooled @ nodes) ** 2))
    known = np.clip(SCORING_NODES, -KNOWN_THETA, KNOWN_THETA)
    shares_below = ndtr(known)
    if populations.are_free:
        assumed = populations.shares @ np.exp(populations.log_weights(point.parameters, nodes))
        shares_below = np.interp(known, nodes, assumed.cumsum() - assumed / 2)
    departures = density.quantiles(pooled, nodes, shares_below) - spread * known
    distances = (SCORING_NODES[:, None] - SCORING_NODES) / QUANTILE_BANDWIDTH
    return spread * SCORING_NODES + softmax(-(distances**2) / 2, axis=1) @ departures


def _errors(
    point: Expectation, grid: Grid, used: Prior, learnt: Prior
) -> tuple[Covariance, Covariance, Floats]:
    """The coefficients' error covariance, its part that is noise, and each item's effective parameters.

    Let H be the information, P the `used` prior's precision, S the covariance that was `learnt`, and
    C = (H + P)^-1. The noise is C H C = C - C P C, the bias of smoothing adds C P S P C, and the effective
    parameters are the trace of C H. An anchor is treated as if it were not fixed, so its bands show what
    these people alone could tell of its curves.
    """
    used = replace(used, fixed=np.zeros_like(used.fixed))
    bias = (used.precisions @ np.linalg.solve(learnt.precisions, used.precisions))[used.kinds]
    inverse = posterior_covariance(point, observed_moments(point.means, grid.nodes), used, ERROR_TERMS)
    by_option = len(grid.design) - (inverse.by_option() * used.row_precisions).sum(axis=(1, 2))
    covariance = inverse.less_sandwich(used.row_precisions - bias)
    noise = inverse.less_sandwich(used.row_precisions)
    return covariance, noise, point.layout.item_sums(by_option)


def _tempering(likelihood: Likelihood, point: Expectation, n_parameters: float) -> float:
    """The power to which a person's likelihood is raised, so that their interval allows for two more errors.

        1 / (1 + (p / 12 + 1.5 r / (1 - r)) / N)

    The first error is that of the curves, with their p effective parameters. The second is that of the scale,
    if the N people set it: their mean and spread add a variance of 1.5 / N to a score's own. That is measured
    against the likelihood's variance (1 - r) / r, for the reliability r.
    """
    extra_variance = ERROR_PER_PARAMETER * n_parameters
    if not likelihood.populations.anchored:
        reliability = point.mean_square / float(point.density @ likelihood.grid.nodes**2)
        extra_variance += 1.5 * reliability / max(1 - reliability, 0.005)
    return float(1 / (1 + extra_variance / likelihood.answers.size))


def _bins(point: Expectation, thetas: Floats, n_persons: int) -> Bins:
    """The expected counts at the nodes, which lie at `thetas`, gathered into bins of equal frequency.

    So a person is shared among bins by their posterior. Bins of estimated scores would show steeper points
    than any true curve. The central bins are narrower than the grid, so the counts are interpolated first.
    """
    n_nodes, n_bins = len(thetas), min(choose_n_bins(n_persons), MOST_BINS)
    places = np.linspace(0, n_nodes - 1, 4 * n_nodes)
    to_fine = np.maximum(1 - np.abs(places - np.arange(n_nodes)[:, None]), 0)
    to_fine /= to_fine.sum(axis=1, keepdims=True)
    shares = point.density @ to_fine + 1e-12
    to_bins = density.shares_of_nodes(shares, np.linspace(0, 1, n_bins + 1))
    positions = (shares * np.interp(places, np.arange(n_nodes), thetas)) @ to_bins / (shares @ to_bins)
    return Bins(point.counts @ (to_fine @ to_bins) * n_persons / point.people.sum(), positions)


def _history(
    model: CurveModel, to_splines: Floats, solution: Solution, shown: Expectation, full: Answers
) -> list[tuple[float, float]]:
    """Mean fit and scope in M-bits after each step of the EM, and after the regression if there was one.

    Scopes are measured on a few chords, and scaled so that the last one is exact.
    """
    likelihood = solution.likelihood
    steps = [(likelihood.answers, step) for step in solution.steps]
    if shown is not solution.point:
        with_blanks = replace(likelihood, answers=full, correction=None)
        log_likelihood = with_blanks.value(shown.coefficients, shown.parameters) / full.size
        steps.append((full, Step(log_likelihood, shown.coefficients)))

    design = to_splines @ model.basis.values(np.linspace(*model.basis.ends, HISTORY_POINTS))
    fits, lengths = [], []
    for answers, (log_likelihood, coefficients) in steps:
        layout = answers.layout
        nats_per_bit = layout.nats_per("M-bits")[layout.item_of]
        fits.append(-log_likelihood / np.average(nats_per_bit, weights=answers.counts))
        curve = layout.log_softmax(coefficients @ design) * ((answers.counts > 0) / nats_per_bit)[:, None]
        lengths.append(arc_lengths(curve)[-1])
    scopes = model.scope * np.array(lengths) / max(lengths[-1], 1e-12)
    return [(float(fit), float(scope)) for fit, scope in zip(fits, scopes, strict=True)]
