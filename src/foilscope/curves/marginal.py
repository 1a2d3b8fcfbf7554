"""The estimator that integrates the score out: penalised splines, or Bock's straight lines.

An option's logit is b + a theta + bends (basis.py), its chance is the softmax of its item's logits, and theta
is normal in each population. A fit has four steps:

1. The EM (em.py) sets the scale. With anchors it runs again until none has drifted (drift.py).
2. Its curves, drawn towards the key's as far as a second trait demands (second_trait.py), score people.
3. One last M step on its posteriors gives the curves that are shown, the blank's among them.
4. Unless anchors fix the scale, all curves are restated over a theta on which the people are standardised.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr, softmax

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves import density
from foilscope.curves.anchors import Anchors
from foilscope.curves.answers import Answers
from foilscope.curves.basis import LINES, SCORING_NODES, SCORING_WEIGHTS, SPLINES, Basis, Grid
from foilscope.curves.drift import fit_without_drifted, link_scatter
from foilscope.curves.em import LONGEST_STEP, Solution, largest_changes, maximise, newton_solver
from foilscope.curves.estimate import Bins, Estimate, choose_n_bins, coefficient_errors
from foilscope.curves.likelihood import Expectation, Likelihood, Populations
from foilscope.curves.model import CurveModel, arc_lengths
from foilscope.curves.populations import Membership, population_table
from foilscope.curves.prior import Prior, keyed_prior, line_prior
from foilscope.curves.second_trait import departure_weight
from foilscope.curves.start import PSEUDO_COUNT, Start, find_start, percent_ranks
from foilscope.progress import Progress, silent

# The factor on the prior's variance for the curves that are shown. The prior that predicts best shortens the
# curves. With twice its variance, the length that noise adds makes up for that, to first order.
WIDENING = 2.0
# The last M step ends when a Newton step promises less than this many nats per item.
REGRESSION_TOLERANCE = 2e-4
# The most Newton steps that it takes, and the most lengths that are tried for each.
MOST_REGRESSION_STEPS = 100
MOST_HALVINGS = 12

# The scale is standardised by quantiles up to this many standard deviations out. Few people lie further.
STANDARDISED_RANGE = 2.0
# The width of the normal kernel that smooths those quantiles. It is the distance between the splines' knots,
# which could follow no finer detail.
QUANTILE_BANDWIDTH = 0.6

# How much each parameter per person widens a score's interval. This value brought intervals nearest to their
# stated coverage over simulated classes of 40 to 150.
ERROR_PER_PARAMETER = 1 / 12
# The variance, times N, that a score gets from being standardised on N people: 1 from their mean and, on
# average, a half from their spread.
SCALE_VARIANCE = 1.5

# The most steps of a nominal fit that only has to rank people.
MOST_RANKING_STEPS = 100
# The number of points on which the history measures each step's scope.
HISTORY_POINTS = 31
# The most bins that are drawn beside a curve. The cycle's limit is higher, since it fits its curves to them.
MOST_DRAWN_BINS = 20
# For binning, the grid is made this many times finer, since the central bins are narrower than its cells.
BIN_REFINEMENT = 4


@dataclass(frozen=True)
class Problem:
    """What is to be fitted.

    method          "marginal" or "nominal"
    answers         on a layout with no rows for blanks. They set the scale.
    with_blanks     the same with a row for each item's blank, or `answers` itself if no blank counts
    blank_is_wrong  whether blanks count, in the fit or in scoring
    membership      the people's populations
    smoothing       the bends' prior precision, or None if the data are to choose it
    max_steps       the most steps of the EM
    """

    method: str
    answers: Answers
    with_blanks: Answers
    blank_is_wrong: bool
    membership: Membership
    smoothing: float | None
    max_steps: int

    @property
    def basis(self) -> Basis:
        """The splines in which the curves are stored, which for Bock's model are straight lines."""
        return LINES if self.method == "nominal" else SPLINES

    @property
    def learns_prior(self) -> bool:
        """Whether the data choose the smoothing, since the user has not."""
        return self.method == "marginal" and self.smoothing is None


def fit_marginal(problem: Problem, anchors: Anchors | None, progress: Progress) -> Estimate:
    """Fit the curves by the four steps of this module.

    problem   the answers and the settings
    anchors   the items whose curves a saved model fixes, if there is one
    progress  is told of each step of the EM
    """
    answers, with_blanks = problem.answers, problem.with_blanks
    grid = Grid.for_test(problem.basis, answers.answers_per_person)
    members = problem.membership.members
    populations = Populations.from_members(members, answers.weights, anchored=anchors is not None)
    start = find_start(answers, with_blanks)

    # 1. Set the scale.
    run_em = partial(_run_em, problem, Likelihood(answers, grid, populations), start, progress)
    if anchors:
        solution, anchors, anchor_table = fit_without_drifted(run_em, anchors, start.keying)
    else:
        solution, anchor_table = run_em(None), None

    # 2. Find the curves that score people.
    scoring = _scoring_curves(solution, start.keying)

    # 3. Find the curves that are shown. Bock's lines are shown as the EM left them, unless blanks need some.
    learnt_prior = solution.learnt_prior.with_blank_rows(with_blanks.layout)
    if anchors:
        learnt_prior = anchors.hold_shown_curves(learnt_prior, with_blanks.layout, grid)
    shown_prior = learnt_prior.widened(WIDENING) if problem.learns_prior else learnt_prior
    shown, shown_converged = solution.e_step, True
    if problem.method == "marginal" or with_blanks is not answers:
        shown, shown_converged = _fit_shown_curves(solution, with_blanks, shown_prior)

    # 4. Standardise the scale.
    to_splines, thetas = grid.to_splines, grid.nodes
    if problem.method == "marginal" and not anchors:
        to_splines, thetas = _standardise(solution)

    errors = coefficient_errors(shown, grid, used=shown_prior, learnt=learnt_prior)
    estimated_parameters = errors.n_parameters[~anchors.held] if anchors else errors.n_parameters
    model = CurveModel(
        method=problem.method,
        layout=with_blanks.layout,
        basis=problem.basis,
        coefficients=shown.coefficients @ to_splines,
        chosen=with_blanks.counts > 0,
        nodes=SCORING_NODES,
        weights=SCORING_WEIGHTS,
        takers=solution.e_step.takers,
        tempering=_tempering(solution, estimated_parameters.sum()),
        scoring=scoring @ to_splines,
        blank_is_wrong=problem.blank_is_wrong,
    )
    if anchors:
        model = anchors.restore(model)
    return Estimate(
        model=model,
        history=_history(model, to_splines, solution),
        to_splines=to_splines,
        covariance=errors.covariance,
        noise=errors.noise,
        # The squared scores average to the reliability, which is a person's worth against a known theta.
        scale_information=max(answers.effective_size * shown.mean_square_score, 1.0),
        flexibility=float(errors.n_parameters.sum() / max(model.layout.n_free, 1)),
        bins=_posterior_bins(shown, thetas, answers.n_persons),
        populations=population_table(
            solution.likelihood,
            solution.e_step,
            problem.membership,
            thetas,
            anchor_takers=anchors.takers if anchors else None,
            anchor_scatter=link_scatter(anchor_table) if anchors else 0.0,
        ),
        anchors=anchor_table,
        converged=solution.converged and shown_converged,
        tightened=solution.tightenings > 0,
    )


def _run_em(
    problem: Problem, likelihood: Likelihood, start: Start, progress: Progress, anchors: Anchors | None
) -> Solution:
    """Run the EM under the method's prior, with any anchors held at their saved curves."""
    layout, grid = problem.answers.layout, likelihood.grid
    if problem.method == "nominal":
        prior = line_prior(layout.n_rows)
    else:
        prior = keyed_prior(start.keying, layout.is_rating, grid.n_bends, problem.smoothing)
    if anchors:
        prior = anchors.hold_real_options(prior, layout, grid, problem.blank_is_wrong)
    return maximise(
        likelihood, start, prior, learn=problem.learns_prior, max_steps=problem.max_steps, progress=progress
    )


def _scoring_curves(solution: Solution, keying: Floats) -> Floats:
    """Return the EM's coefficients (rows, K), with their departures from the key's curve shrunk if needed."""
    likelihood, e_step = solution.likelihood, solution.e_step
    if not solution.used_prior.has_bends:
        return e_step.coefficients
    departures = solution.used_prior.departures(e_step.coefficients)

    # The departures' intercepts are set so that each averages zero over its item's takers. Then an item keeps
    # its level among them, however far its slopes are shrunk.
    densities = e_step.item_counts / e_step.takers[:, None].clip(min=1e-9)
    function_means = (densities @ likelihood.grid.design.T)[e_step.layout.item_of]
    departures[:, 0] = -(departures * function_means)[:, 1:].sum(axis=1)

    weight = 0.0
    if not solution.follows_sum_alone:
        weight = departure_weight(likelihood.answers.pilot, departures[:, 1], keying)
    return e_step.coefficients - (1 - weight) * departures


def _fit_shown_curves(solution: Solution, answers: Answers, prior: Prior) -> tuple[Expectation, bool]:
    """Fit the curves that are shown, and return them with whether the fit converged.

    This is one last M step, taken to convergence by Newton's method, with people's posteriors held as the EM
    left them. With n_r(q) the expected counts of `answers`, it is the multinomial regression that maximises

        sum over rows r and nodes q of n_r(q) log P_r(q)  -  the penalty of `prior`

    Here a blank is an option with its own curve, and curves that were tightened towards the key are free
    again. Neither can move the scale or anyone's score.
    """
    likelihood, grid, layout = solution.likelihood, solution.likelihood.grid, answers.layout
    counts = solution.e_step.counts
    if answers is not likelihood.answers:
        model = likelihood.model_at(solution.e_step)
        counts = answers.outcome_sums(lambda block: likelihood.posterior(model, block).probabilities)
    item_counts = layout.item_sums(counts)

    def evaluate(coefficients: Floats) -> Expectation:
        """Return the EM's last E step, with the regression's counts, curves and log-likelihood put in."""
        logits = coefficients @ grid.design
        probabilities, log_sums = layout.softmax(logits)
        residuals = counts - probabilities * item_counts[layout.item_of]
        return replace(
            solution.e_step,
            layout=layout,
            coefficients=coefficients,
            log_likelihood=float(np.vdot(counts, logits) - np.vdot(item_counts, log_sums)),
            gradient=residuals @ grid.design.T,
            probabilities=probabilities,
            counts=counts,
            item_counts=item_counts,
        )

    first_coefficients = _with_flat_blanks(solution.e_step, counts, layout, grid)
    fit = evaluate(np.where(prior.fixed[:, None], prior.offset, first_coefficients))
    for _ in range(MOST_REGRESSION_STEPS):
        gradient = fit.gradient - prior.gradient(fit.coefficients)
        step = newton_solver(fit, grid.design, prior)(gradient)
        if np.vdot(gradient, step) / 2 < REGRESSION_TOLERANCE * len(layout.items):
            return fit, True

        # Items are independent here, so a step that is too long for one is cut for that item alone.
        largest = layout.item_maxima(largest_changes(step, grid))
        cuts = LONGEST_STEP / np.maximum(largest, LONGEST_STEP)
        step *= cuts[layout.item_of, None]
        objective = fit.log_likelihood - prior.penalty(fit.coefficients)
        for length in 0.5 ** np.arange(MOST_HALVINGS):
            trial = evaluate(fit.coefficients + length * step)
            if trial.log_likelihood - prior.penalty(trial.coefficients) >= objective:
                break
        fit = trial
    return fit, False


def _with_flat_blanks(e_step: Expectation, counts: Floats, layout: Layout, grid: Grid) -> Floats:
    """Return the EM's coefficients on the rows of `layout`, with a flat logit for each blank at its odds."""
    is_added = ~layout.without_blanks
    choosers = counts.sum(axis=1) + PSEUDO_COUNT
    odds = choosers / layout.item_sums(choosers * ~is_added)[layout.item_of]
    item_levels = e_step.layout.log_sums(e_step.coefficients @ grid.design) @ grid.weights
    intercepts = np.log(odds) + item_levels[layout.item_of]

    coefficients = np.zeros((layout.n_rows, len(grid.design)))
    coefficients[layout.without_blanks] = e_step.coefficients
    coefficients[is_added, 0] = intercepts[is_added]
    return coefficients


def _standardise(solution: Solution) -> tuple[Floats, Floats]:
    """Find a new theta on which the people are distributed as their populations say.

    With many items to few people, or a tightened prior, the priors on the curves outweigh that on theta: they
    shift, stretch and skew the scale. The map matches the quantiles of the people's pooled posterior to those
    of the populations, smoothed. So the index is a percentile among the people fitted.

    Returns the grid's functions as splines in the new theta (K, splines), and the new theta at each of the
    grid's nodes (nodes,).
    """
    grid, populations = solution.likelihood.grid, solution.likelihood.populations
    new_thetas = np.clip(SCORING_NODES, -STANDARDISED_RANGE, STANDARDISED_RANGE)
    shares_below = ndtr(new_thetas)
    if populations.are_free:
        log_densities = populations.log_densities(solution.e_step.population_parameters, grid.nodes)
        mixture = populations.shares @ np.exp(log_densities)
        shares_below = np.interp(new_thetas, grid.nodes, mixture.cumsum() - mixture / 2)

    # The map is a stretch to the posterior's spread, plus the quantiles' smoothed departures from that.
    pooled = solution.e_step.density
    centred = grid.nodes - pooled @ grid.nodes
    spread = float(np.sqrt(pooled @ centred**2))
    departures = density.quantiles(pooled, grid.nodes, shares_below) - spread * new_thetas
    distances = (SCORING_NODES[:, None] - SCORING_NODES) / QUANTILE_BANDWIDTH
    smoother = softmax(-(distances**2) / 2, axis=1)
    old_thetas = spread * SCORING_NODES + smoother @ departures

    functions = grid.to_splines @ SPLINES.values(old_thetas)
    to_splines = SPLINES.project(functions, SCORING_NODES, SCORING_WEIGHTS)
    return to_splines, np.interp(grid.nodes, old_thetas, SCORING_NODES)


def _tempering(solution: Solution, n_parameters: float) -> float:
    """Return the power to which a person's likelihood is raised, so that intervals allow for two more errors.

        1 / (1 + (p / 12 + 1.5 r / (1 - r)) / N)

    The first error is that of the curves, with their p effective parameters. The second is that of the scale,
    if the N people set it: their mean and spread add a variance of 1.5 / N to a score's own. That is measured
    against the likelihood's variance (1 - r) / r, for the reliability r.
    """
    likelihood, e_step = solution.likelihood, solution.e_step
    extra_variance = ERROR_PER_PARAMETER * n_parameters
    if not likelihood.populations.anchored:
        theta_variance = float(e_step.density @ likelihood.grid.nodes**2)
        reliability = e_step.mean_square_score / theta_variance
        extra_variance += SCALE_VARIANCE * reliability / max(1 - reliability, 0.005)
    return float(1 / (1 + extra_variance / likelihood.answers.effective_size))


def _posterior_bins(e_step: Expectation, thetas: Floats, n_persons: int) -> Bins:
    """Gather the expected counts at the nodes, which lie at `thetas` (nodes,), into bins of equal frequency.

    So a person is shared among bins by their posterior. Bins of estimated scores would show steeper points
    than any true curve.
    """
    nodes = np.arange(len(thetas))
    fine_nodes = np.linspace(0, nodes[-1], BIN_REFINEMENT * len(nodes))
    # Each node's people are spread over the fine nodes around it, by a triangular kernel.
    distances = np.abs(fine_nodes - nodes[:, None])
    to_fine = np.maximum(1 - distances, 0)
    to_fine /= to_fine.sum(axis=1, keepdims=True)
    fine_shares = e_step.density @ to_fine + 1e-12
    fine_thetas = np.interp(fine_nodes, nodes, thetas)

    n_bins = min(choose_n_bins(n_persons), MOST_DRAWN_BINS)
    to_bins = density.shares_of_nodes(fine_shares, np.linspace(0, 1, n_bins + 1))
    effective_counts = e_step.counts @ (to_fine @ to_bins)
    return Bins(
        counts=effective_counts * n_persons / e_step.population_counts.sum(),
        positions=(fine_shares * fine_thetas) @ to_bins / (fine_shares @ to_bins),
    )


def _history(model: CurveModel, to_splines: Floats, solution: Solution) -> list[tuple[float, float]]:
    """Return the mean fit and the scope after each step of the EM, in M-bits of the real options.

    The mean fit is minus the log-likelihood per person. The scopes are those of the EM's curves, measured on
    a few chords, and all are scaled by one factor so that the last is the `model`'s.
    """
    answers = solution.likelihood.answers
    layout = answers.layout
    nats_per_bit = layout.nats_per("M-bits")[layout.item_of]
    log_likelihoods = np.array([step.log_likelihood for step in solution.steps])
    fits = -log_likelihoods / np.average(nats_per_bit, weights=answers.counts)

    thetas = np.linspace(*model.basis.ends, HISTORY_POINTS)
    design = to_splines @ model.basis.values(thetas)
    # As in `CurveModel.curve`, an option that nobody chose adds no length.
    row_factors = (answers.counts > 0) / nats_per_bit
    lengths = []
    for step in solution.steps:
        curve = layout.log_softmax(step.coefficients @ design) * row_factors[:, None]
        lengths.append(arc_lengths(curve)[-1])
    scopes = model.scope * np.array(lengths) / max(lengths[-1], 1e-12)
    return list(zip(fits.tolist(), scopes.tolist(), strict=True))


def nominal_ranks(answers: Answers) -> Floats:
    """Return the percent ranks (persons,) of the posterior means under Bock's model, to start the cycle from.

    The `answers` have no rows for blanks. The ranks run from 0 to 100.
    """
    grid = Grid.for_test(LINES, answers.answers_per_person)
    everyone = Populations.from_members(np.zeros(answers.n_persons, dtype=int), answers.weights)
    likelihood = Likelihood(answers, grid, everyone)
    start = find_start(answers, with_blanks=answers)
    prior = line_prior(answers.layout.n_rows)
    solution = maximise(likelihood, start, prior, learn=False, max_steps=MOST_RANKING_STEPS, progress=silent)

    model = likelihood.model_at(solution.e_step)
    means = [likelihood.posterior(model, block).probabilities @ grid.nodes for block in answers.blocks]
    return 100 * percent_ranks(np.concatenate(means))
