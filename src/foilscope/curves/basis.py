"""The functions of theta from which logits are built, and the grid on which a fit evaluates them.

Finished curves are stored as B-splines. The marginal estimator fits them on K = 8 functions, each of which is
itself such a spline: the constant, theta, and six *bends*, which are the nonlinear terms. So an option's
logit is

    x(theta) = intercept + slope * theta + sum over k of c_k bend_k(theta)

Bock's nominal model has only the first two functions.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, softmax

from foilscope.arrays import Floats, Probabilities
from foilscope.core.vectors import RUN

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

# The grid on which people are scored, and the standard normal's share at each of its nodes.
SCORING_NODES = np.linspace(-5, 5, 201)
SCORING_WEIGHTS = softmax(-(SCORING_NODES**2) / 2)

# The number of bends that are cosine waves. One more bend is a soft corner.
N_WAVES = 5
# The factors of the waves and of the corner. They give the first two waves and the corner a standard
# deviation near 0.5 under the normal, so that one prior suits them all.
WAVE_HEIGHT = 2.8
CORNER_HEIGHT = 1.5

# The fit's grid has this many nodes times the root of the number of answers per person. Nodes are then about
# one posterior standard deviation apart, which integrates a normal density almost exactly.
NODES_PER_ROOT_ANSWER = 5.6
# The limits on the number of nodes. The compiled loops take `RUN` nodes at a time, and fewer than two such
# runs would save little.
FEWEST_NODES = 2 * RUN
MOST_NODES = 200


@dataclass(frozen=True, eq=False)
class Basis:
    """B-splines that carry on as straight lines past their ends.

    SciPy evaluates them. It would carry on the end polynomials, whose cubic terms soon run wild.

    breaks  the distinct knots, both ends included
    degree  of the polynomial pieces: 1 for straight lines, 3 for cubics
    """

    breaks: Floats
    degree: int

    @property
    def size(self) -> int:
        """The number of splines."""
        return len(self.breaks) + self.degree - 1

    @property
    def ends(self) -> tuple[float, float]:
        """The first and the last of the breaks."""
        return float(self.breaks[0]), float(self.breaks[-1])

    @cached_property
    def _splines(self) -> "BSpline":
        # This import takes a fifth of a second, which a command that evaluates no curve should not pay.
        from scipy.interpolate import BSpline

        knots = np.pad(self.breaks, self.degree, mode="edge")
        return BSpline(knots, np.eye(self.size), self.degree)

    def values(self, at: Floats) -> Floats:
        """Return the splines' values `at` some points (points,), as (splines, points)."""
        inside = np.clip(at, *self.ends)
        return self._splines(inside).T + self.derivative(inside) * (at - inside)

    def derivative(self, at: Floats) -> Floats:
        """Return the splines' slopes `at` some points (points,), as (splines, points)."""
        inside = np.clip(at, *self.ends)
        return self._splines(inside, nu=1).T

    def project(self, curves: Floats, nodes: Floats, weights: Probabilities) -> Floats:
        """Return the coefficients (curves, splines) of the splines that are nearest to some curves.

        curves   (curves, nodes) their values
        nodes    (nodes,) where those were taken
        weights  (nodes,) the share of people at each node
        """
        return _least_squares(self.values(nodes), curves, weights)


# The bases of Bock's model and of the marginal curves. Both end three standard deviations from the mean.
LINES = Basis(np.array([-3.0, 3.0]), degree=1)
SPLINES = Basis(np.array([-3.0, -2.2, -1.5, -0.9, -0.3, 0.3, 0.9, 1.5, 2.2, 3.0]), degree=3)


@dataclass(frozen=True)
class Grid:
    """The quadrature of a fit, and its K functions: the constant, theta, and then any bends.

    nodes       (nodes,) evenly spaced values of theta
    weights     (nodes,) the standard normal's share at each
    design      (K, nodes) the functions at the nodes, so that logits are `coefficients @ design`
    to_splines  (K, splines) the functions' spline coefficients
    """

    nodes: Floats
    weights: Probabilities
    design: Floats
    to_splines: Floats

    @classmethod
    def for_test(cls, basis: Basis, answers_per_person: float) -> "Grid":
        """Return a grid fine enough for so many `answers_per_person`, with bends unless `basis` is lines."""
        wanted = NODES_PER_ROOT_ANSWER * np.sqrt(answers_per_person)
        n_nodes = int(np.clip(wanted, FEWEST_NODES, MOST_NODES))
        nodes = np.linspace(SCORING_NODES[0], SCORING_NODES[-1], n_nodes)

        functions = line_functions(SCORING_NODES)
        if basis.degree > 1:
            functions = np.vstack([functions, _bends()])
        to_splines = basis.project(functions, SCORING_NODES, SCORING_WEIGHTS)
        return cls(
            nodes=nodes,
            weights=softmax(-(nodes**2) / 2),
            design=to_splines @ basis.values(nodes),
            to_splines=to_splines,
        )

    @property
    def n_bends(self) -> int:
        """The number of functions besides the constant and theta."""
        return len(self.design) - 2

    def project(self, logits: Floats) -> Floats:
        """Return the coefficients (..., K) whose curves are nearest to `logits` (..., nodes)."""
        return _least_squares(self.design, logits, self.weights)


def line_functions(theta: Floats) -> Floats:
    """Return the constant 1 and `theta` (nodes,) itself, as (2, nodes)."""
    return np.stack([np.ones_like(theta), theta])


def _bends() -> Floats:
    """Return the bends at the `SCORING_NODES`, as (bends, nodes).

        wave k = cos(pi k Phi(theta)) / max(k, 2)²        corner = sqrt(1 + theta²)

    The waves run over the percentile Phi, so they put detail where people are and none in the tails. As they
    shrink with k², equal priors on them penalise the squared second derivative. The corner lets the two tails
    differ in slope. Each bend is made uncorrelated with 1 and theta under the normal, so that level, slope
    and shape can have separate priors.
    """
    theta = SCORING_NODES
    order = np.arange(1, N_WAVES + 1)[:, None]
    cosines = np.cos(np.pi * order * ndtr(theta))
    waves = WAVE_HEIGHT * cosines / np.maximum(order, 2) ** 2
    corner = CORNER_HEIGHT * np.sqrt(1 + theta**2)
    bends = np.vstack([waves, corner])

    line = line_functions(theta)
    weighted_line = line * SCORING_WEIGHTS
    straight_parts = bends @ weighted_line.T @ np.linalg.solve(weighted_line @ line.T, line)
    return bends - straight_parts


def _least_squares(design: Floats, targets: Floats, weights: Probabilities) -> Floats:
    """Regress `targets` (..., nodes) on `design` (functions, nodes), giving (..., functions).

    Squared errors are weighted by the root of the nodes' `weights`, so that the tails count a little too.
    """
    factors = weights**0.25
    return (targets * factors) @ np.linalg.pinv(design * factors)
