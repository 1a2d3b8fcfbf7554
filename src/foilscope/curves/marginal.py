"""Curves with the score integrated out: penalised splines, or Bock's straight lines.

An option's logit is b + a theta + bends, with theta standard normal and independent normal priors on all
coefficients. Nothing in the prior knows the key, so a wrong key cannot bend a curve.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.answers import Answers, Expectation, Quadrature, expect
from foilscope.curves.ascent import Ascent
from foilscope.curves.basis import Basis, line_and_bends
from foilscope.curves.curvature import ItemBlocks, multinomial_information, outer_products
from foilscope.curves.estimate import Estimate
from foilscope.curves.model import CurveModel
from foilscope.curves.scope import arc_lengths
from foilscope.curves.scoring import normalise
from foilscope.curves.start import first_lines, merit, percent_ranks
from foilscope.progress import Progress, silent

LINES = Basis(np.array([-3.0, 3.0]), 1)
SPLINES = Basis(np.array([-3.0, -1.5, -0.5, 0.5, 1.5, 3.0]), 3)
SCORING_NODES = np.linspace(-5, 5, 201)
INTERCEPT_SD = 5.0
NOMINAL_SLOPE_SD = 2.5
FIRST_SMOOTHING = 10.0
SMOOTHING_RANGE = (0.05, 1e4)
STEPS_PER_ROUND = 4
TOLERANCE = 0.005


@dataclass(frozen=True)
class _Climb:
    point: Expectation
    precision: Floats
    trail: list[tuple[float, Floats]]
    converged: bool


def normal_weights(nodes: Floats) -> Floats:
    density = np.exp(-(nodes**2) / 2)
    return density / density.sum()


def fit_marginal(
    answers: Answers, method: str, max_cycles: int, progress: Progress, smoothing: float | None = None
) -> Estimate:
    """`method` is "marginal" or "nominal". With no `smoothing` given, the data choose it."""
    basis = LINES if method == "nominal" else SPLINES
    nodes = _nodes(answers)
    transform = line_and_bends(basis, SCORING_NODES, normal_weights(SCORING_NODES))
    grid = Quadrature(nodes, normal_weights(nodes), transform @ basis.values(nodes))
    climb = _climb(answers, grid, smoothing, max_cycles, progress)
    point = climb.point
    if point.means[:, 1] @ merit(answers) < 0:
        point = expect(answers, grid, _mirrored(point.coefficients, grid))
    model = CurveModel(
        method,
        answers.layout,
        basis,
        point.coefficients @ transform,
        answers.counts > 0,
        SCORING_NODES,
        normal_weights(SCORING_NODES),
    )
    information = _observed_information(answers, grid, point)
    covariance = information.inverse(climb.precision)
    noise = [c @ h @ c for c, h in zip(covariance.blocks, information.blocks, strict=True)]
    return Estimate(
        model=model,
        history=_history(model, transform, climb.trail, answers),
        transform=transform,
        covariance=covariance,
        noise=ItemBlocks(answers.layout, noise),
        anchoring=max(float((point.means[:, 1].astype(float) ** 2).sum()), 1.0),
        smoothing=float(climb.precision[2]) if method == "marginal" else np.inf,
        converged=climb.converged,
    )


def nominal_ranks(answers: Answers) -> Floats:
    """Percent ranks of the nominal model's scores."""
    model = fit_marginal(answers, "nominal", 100, silent).model
    table = model.log_probabilities(model.nodes)
    posteriors = (normalise(block.chosen @ table + np.log(model.weights))[0] for block in answers.blocks)
    return 100 * percent_ranks(np.concatenate([posterior @ model.nodes for posterior in posteriors]))


def _nodes(answers: Answers) -> Floats:
    """Posteriors narrow with the root of the test's length, and the grid must keep up."""
    length = answers.counts.sum() / answers.n_persons
    return np.linspace(-5, 5, 2 * int(np.clip(2.8 * np.sqrt(length), 25, 100)) + 1)


def _climb(
    answers: Answers, grid: Quadrature, smoothing: float | None, max_cycles: int, progress: Progress
) -> _Climb:
    """Rounds of a few steps each; between rounds the curvature and the prior are brought up to date."""
    n_bends = len(grid.design) - 2
    start = np.pad(first_lines(answers), ((0, 0), (0, n_bends)))
    slope_sd = 1.0 if n_bends else NOMINAL_SLOPE_SD
    precision = np.array([INTERCEPT_SD**-2, slope_sd**-2, *[smoothing or FIRST_SMOOTHING] * n_bends])
    ascent = Ascent(partial(expect, answers, grid), start, grid.design[:, np.abs(grid.nodes) < 2])
    tolerance = TOLERANCE * max(1, answers.n_persons / 5_000)
    trail, gains, moments = [], [], outer_products(grid.design)
    settled = not n_bends
    while len(trail) < max_cycles:
        point = ascent.point
        if len(trail) % STEPS_PER_ROUND == 0:
            information = multinomial_information(answers.layout, point.probabilities, point.totals, moments)
            inverse = information.inverse(precision)
            if trail and not settled:
                updated, settled = _update_prior(point.coefficients, inverse, precision, smoothing is None)
                settled = settled and gains[-1] < 1
                precision, inverse = updated, information.inverse(updated)
        gains.append(ascent.step(precision, inverse))
        trail.append((ascent.point.log_likelihood, ascent.point.coefficients))
        progress("Fitting curves", len(trail), None)
        if settled and len(gains) > 2 and max(gains[-3:]) < tolerance:
            return _Climb(ascent.point, precision, trail, True)
    return _Climb(ascent.point, precision, trail, False)


def _update_prior(
    coefficients: Floats, inverse: ItemBlocks, precision: Floats, smooth: bool
) -> tuple[Floats, bool]:
    """MacKay's update: a precision is the number of well-determined coefficients over their sum of squares."""
    determined = (1 - precision * inverse.diagonal()).sum(axis=0)
    squares = (coefficients**2).sum(axis=0)
    updated = precision.copy()
    updated[1] = (determined[1] + 4) / (squares[1] + 4)
    if smooth:
        updated[2:] = np.clip((determined[2:].sum() + 2) / (squares[2:].sum() + 2 / 100), *SMOOTHING_RANGE)
    return updated, bool(np.abs(np.log(updated / precision)).max() < 0.03)


def _mirrored(coefficients: Floats, grid: Quadrature) -> Floats:
    """The same curves over minus theta. The knots are symmetric, so this is exact."""
    return coefficients @ np.linalg.lstsq(grid.design.T, grid.design[:, ::-1].T)[0].T


def _observed_information(answers: Answers, grid: Quadrature, point: Expectation) -> ItemBlocks:
    """Each item's information when scores are known only as well as the answers tell them.

    The basis enters through people's posterior means, whose products are averaged around each node.
    """
    means = point.means[np.argsort(point.means[:, 1])].astype(float)
    parts = np.array_split(means, min(len(means), 200))
    centres = np.array([part[:, 1].mean() for part in parts])
    products = np.array([part.T @ part / len(part) for part in parts])
    error = max(1 - (means[:, 1] ** 2).mean(), 0.02)
    nearness = -((grid.nodes[:, None] - centres) ** 2) / (2 * error)
    kernel = np.exp(nearness - nearness.max(axis=1, keepdims=True))
    moments = np.tensordot(kernel / kernel.sum(axis=1, keepdims=True), products, 1)
    return multinomial_information(answers.layout, point.probabilities, point.totals, moments)


def _history(
    model: CurveModel, transform: Floats, trail: list[tuple[float, Floats]], answers: Answers
) -> list[tuple[float, float]]:
    layout = answers.layout
    nats = np.average(layout.nats_per("M-bits")[layout.item_of], weights=answers.counts)
    path = model.path
    return [
        (
            -value / nats / answers.n_persons,
            arc_lengths(replace(model, coefficients=c @ transform).curve(path))[-1],
        )
        for value, c in trail
    ]
