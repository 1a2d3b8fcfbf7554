"""Curves with the score integrated out: penalised splines, or Bock's straight lines.

An option's logit is b + a theta + bends, and theta is normal in each population. A fit has four steps:

1. The EM (em.py) sets the scale. With anchors it runs again until none has drifted (anchors.py).
2. Its curves, drawn towards the key's as far as a second trait demands (capture.py), are those that score
people. 3. A regression on its posteriors (regression.py) gives the curves that are shown, the blank's among
them. 4. Unless anchors fix the scale, all curves are restated over a theta on which the people are
standardised.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves import anchors as anchoring
from foilscope.curves import density, regression
from foilscope.curves.anchors import Anchors
from foilscope.curves.answers import Answers
from foilscope.curves.basis import Basis, line_and_bends, spline_coefficients
from foilscope.curves.capture import departure_weight
from foilscope.curves.em import Solution, maximise
from foilscope.curves.estimate import Estimate
from foilscope.curves.expectation import Expectation, Likelihood, Quadrature
from foilscope.curves.forms import Design
from foilscope.curves.information import ItemBlocks, information, observed_moments
from foilscope.curves.linking import population_table
from foilscope.curves.model import LINES, SPLINES, CurveModel
from foilscope.curves.populations import Populations
from foilscope.curves.prior import Prior, keyed_prior, line_prior
from foilscope.curves.scope import arc_lengths
from foilscope.curves.start import Start, percent_ranks
from foilscope.progress import Progress, silent

SCORING_NODES = np.linspace(-5, 5, 201)
SCORING_WEIGHTS = softmax(-(SCORING_NODES**2) / 2)
HISTORY_POINTS = 61
# The prior that predicts best shortens the curves. With twice its variance, the length that noise adds makes
# up for that, to first order.
WIDENING = 2.0
# The factor by which parameters per person blur a likelihood. It brought intervals nearest to their stated
# coverage over simulated classes of 40 to 150.
BLUR_PER_PARAMETER = 1 / 12
# Quantiles count between the 2nd and 98th percentiles, and are smoothed over about one span of the knots.
KNOWN_THETA, QUANTILE_BANDWIDTH = 2.0, 0.6


@dataclass(frozen=True)
class Problem:
    """
    real            the answers without rows for blanks, which set the scale
    full            the same with a row for each item's blank, if blanks count and there are any
    blank_is_wrong  whether blanks count, in the fit or in scoring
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
        return LINES if self.method == "nominal" else SPLINES

    @property
    def learns_prior(self) -> bool:
        return self.method == "marginal" and self.smoothing is None


def fit_marginal(problem: Problem, anchors: Anchors | None, progress: Progress) -> Estimate:
    real, full = problem.real, problem.full
    to_splines, grid = _quadrature(real, problem.basis)
    populations = Populations.of(problem.design.members, real.weights, anchored=anchors is not None)
    likelihood, start = Likelihood(real, grid, populations), Start.of(real, full)

    if anchors:
        solution, anchors, drift = _solve_without_drifted(problem, likelihood, start, anchors, progress)
    else:
        solution, drift = _solve(problem, likelihood, start, None, progress), None
    scoring = _scoring_curves(solution, start)

    learnt = regression.with_blank_rows(solution.prior, full.layout)
    if anchors:
        rows = anchors.rows(full.layout, anchors.saved.layout)
        logits = anchors.saved.coefficients[rows] @ SPLINES.values(grid.nodes)
        learnt = learnt.holding(rows >= 0, grid.project(logits))
    widened = learnt.widened(WIDENING) if problem.learns_prior else learnt
    shown, converged = solution.point, True
    if problem.method == "marginal" or full is not real:
        shown, converged = regression.regress(solution.likelihood, solution.point, full, widened)

    thetas = grid.nodes
    if problem.method == "marginal" and not anchors:
        old_thetas = _standardised(likelihood, solution.point)
        functions = to_splines @ SPLINES.values(old_thetas)
        to_splines = spline_coefficients(SPLINES, functions, SCORING_NODES, SCORING_WEIGHTS)
        thetas = np.interp(grid.nodes, old_thetas, SCORING_NODES)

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
    model = anchors.restore(model) if anchors else model
    saved_takers, scatter = (anchors.takers, anchoring.link_scatter(drift)) if anchors else (None, 0.0)
    return Estimate(
        model=model,
        history=_history(model, to_splines, solution, shown, full),
        to_splines=to_splines,
        covariance=covariance,
        noise=noise,
        scale_information=max(float(real.weights @ shown.means[:, 1] ** 2), 1.0),
        flexibility=float(n_parameters.sum() / max(full.layout.n_free, 1)),
        populations=population_table(
            likelihood, solution.point, problem.design, thetas, saved_takers, scatter
        ),
        anchors=drift,
        converged=solution.converged and converged,
        tightened=solution.tightenings > 0,
    )


def nominal_ranks(real: Answers) -> Floats:
    """Percent ranks of the nominal model's scores."""
    everyone = Populations.of(np.zeros(real.n_persons, dtype=int), real.weights)
    likelihood = Likelihood(real, _quadrature(real, LINES)[1], everyone)
    solution = maximise(likelihood, Start.of(real, real), line_prior(real.layout.n_rows), False, 100, silent)
    return 100 * percent_ranks(solution.point.means[:, 1])


def _quadrature(answers: Answers, basis: Basis) -> tuple[Floats, Quadrature]:
    """The K functions that are fitted, as spline coefficients (K, splines), and the grid.

    Posteriors narrow with the root of the test's length, and the grid must keep up.
    """
    length = answers.counts.sum() / answers.size
    nodes = np.linspace(-5, 5, 2 * int(np.clip(2.8 * np.sqrt(length), 25, 100)) + 1)
    to_splines = line_and_bends(basis, SCORING_NODES, SCORING_WEIGHTS)
    return to_splines, Quadrature(nodes, softmax(-(nodes**2) / 2), to_splines @ basis.values(nodes))


def _solve(
    problem: Problem, likelihood: Likelihood, start: Start, anchors: Anchors | None, progress: Progress
) -> Solution:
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
    """Also the anchors that are still held, and a table of all with their drift when it was last measured."""
    shared, layout = anchors.held, problem.real.layout
    keying = np.where(layout.is_key | layout.is_wrong, layout.points, start.keying)
    measured = np.zeros((2, len(shared)))
    while True:
        solution = _solve(problem, likelihood, start, anchors, progress)
        shifts, variances = anchoring.measure_drift(likelihood, solution.point, keying, anchors)
        drifted = anchoring.find_drifted(shifts, variances, anchors.held, int(shared.sum()))
        drift = anchoring.against_the_rest(shifts, variances, anchors.held & ~drifted)
        measured = np.where(anchors.held, drift, measured)
        if not drifted.any():
            break
        anchors = anchors.without(drifted)
    names = pd.Index([item.name for item in layout.items], name="item")
    table = pd.DataFrame({"drift": measured[0], "drift_se": measured[1], "held": anchors.held}, index=names)
    return solution, anchors, table[shared]


def _scoring_curves(solution: Solution, start: Start) -> Floats:
    """The EM's coefficients, with their departures from the key's curve weighted down if need be."""
    likelihood, point = solution.likelihood, solution.point
    if not solution.prior.has_bends:
        return point.coefficients
    departures = solution.used_prior.departures(point.coefficients)
    # An item keeps its level among the people who took it, whatever happens to its slopes.
    takers = point.totals / point.totals.sum(axis=1, keepdims=True).clip(min=1e-9)
    centres = (takers @ likelihood.grid.design.T)[point.layout.item_of]
    departures[:, 0] = -(departures * centres)[:, 1:].sum(axis=1)
    weight = (
        0 if solution.is_the_sum else departure_weight(likelihood.answers, departures[:, 1], start.keying)
    )
    return point.coefficients - (1 - weight) * departures


def _standardised(likelihood: Likelihood, point: Expectation) -> Floats:
    """The fit's theta at the `SCORING_NODES` of a new theta, on which people follow their populations.

    With many items to few people, or a tightened prior, the priors on the curves outweigh that on theta: they
    shift, stretch and skew the scale. The map matches the quantiles of the people's pooled posterior to those
    of the populations, smoothed. So the index is a percentile among the people fitted.
    """
    nodes, populations = likelihood.grid.nodes, likelihood.populations
    pooled = point.people.sum(axis=0) / point.people.sum()
    assumed = populations.shares @ np.exp(populations.log_weights(point.parameters, nodes))
    spread = np.sqrt(pooled @ (nodes - pooled @ nodes) ** 2)
    known = np.clip(SCORING_NODES, -KNOWN_THETA, KNOWN_THETA)
    levels = np.interp(known, nodes, assumed.cumsum() - assumed / 2) if populations.are_free else ndtr(known)
    departures = density.quantiles(pooled, nodes, levels) - spread * known
    kernel = softmax(-(((SCORING_NODES[:, None] - SCORING_NODES) / QUANTILE_BANDWIDTH) ** 2) / 2, axis=1)
    return spread * SCORING_NODES + kernel @ departures


def _errors(
    point: Expectation, grid: Quadrature, used: Prior, learnt: Prior
) -> tuple[ItemBlocks, ItemBlocks, Floats]:
    """The coefficients' error covariance, its part that is noise, and each item's effective parameters.

    With information H, the `used` prior's precision P and C = (H + P)^-1, the covariance is C (H + P S P) C,
    where S is the covariance that was `learnt`. H brings the noise and P S P the bias. An anchor is treated
    as if it were not fixed, so its bands show what these people alone could tell of its curves.
    """
    used = replace(used, fixed=np.zeros_like(used.fixed))
    bias = replace(used, precisions=used.precisions @ np.linalg.solve(learnt.precisions, used.precisions))
    observed = information(point, observed_moments(point.means, grid.nodes))
    inverse = observed.inverse(used)
    n_parameters = np.empty(len(point.layout.items))
    for group, left, right in zip(point.layout.groups, inverse.blocks, observed.blocks, strict=True):
        n_parameters[group.items] = (left * right).sum(axis=(1, 2))
    return inverse.around(observed.plus(bias)), inverse.around(observed), n_parameters


def _tempering(likelihood: Likelihood, point: Expectation, n_parameters: float) -> float:
    """The power to which a person's likelihood is raised, so that their interval allows for two more errors.

    One is that of the curves, which grows with the parameters per person. The other is that of the scale, if
    N people set it: their mean and spread add a variance of 1.5 / N to a score's own.
    """
    answers = likelihood.answers
    blur = BLUR_PER_PARAMETER * n_parameters
    if not likelihood.populations.anchored:
        reliability = (
            answers.weights @ point.means[:, 1] ** 2 / (point.people.sum(axis=0) @ likelihood.grid.nodes**2)
        )
        blur += 1.5 * reliability / max(1 - reliability, 0.005)
    return float(1 / (1 + blur / answers.size))


def _history(
    model: CurveModel, to_splines: Floats, solution: Solution, shown: Expectation, full: Answers
) -> list[tuple[float, float]]:
    """Mean fit and scope in M-bits after each step of the EM, and after the regression if there was one.

    Scopes are measured on a few chords, and scaled so that the last one is exact.
    """
    design = to_splines @ model.basis.values(np.linspace(*model.basis.ends, HISTORY_POINTS))
    likelihood = solution.likelihood
    steps = [(likelihood.answers, *step) for step in solution.steps]
    if shown is not solution.point:
        last = replace(likelihood, answers=full, tilt=0.0).expect(shown.coefficients, shown.parameters)
        steps.append((full, last.log_likelihood, shown.coefficients))
    fits, lengths = [], []
    for answers, log_likelihood, coefficients in steps:
        layout = answers.layout
        nats = layout.nats_per("M-bits")[layout.item_of]
        fits.append(-log_likelihood / np.average(nats, weights=answers.counts) / answers.size)
        lengths.append(
            arc_lengths(layout.log_softmax(coefficients @ design) * ((answers.counts > 0) / nats)[:, None])[
                -1
            ]
        )
    return [
        (float(fit), float(model.scope * length / max(lengths[-1], 1e-12)))
        for fit, length in zip(fits, lengths, strict=True)
    ]
