"""The functions of theta from which logits are built, and the grid on which a fit evaluates them.

Curves are stored as B-splines. They are fitted on fewer functions, each itself such a spline: the constant,
theta, and six *bends*, which are the nonlinear terms.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, softmax

from foilscope.arrays import Floats
from foilscope.core.vectors import RUN

# The grid on which people are scored, with the standard normal's weights.
SCORING_NODES = np.linspace(-5, 5, 201)
SCORING_WEIGHTS = softmax(-(SCORING_NODES**2) / 2)

N_WAVES = 5
# The factors of the waves and of the corner. They give the first two waves and the corner a standard
# deviation near 0.5 under the normal, so that one prior suits them all.
WAVE_HEIGHT, CORNER_HEIGHT = 2.8, 1.5
# The fit's grid has this many nodes times the root of the number of answers per person. Nodes are then about
# one posterior standard deviation apart, which integrates a normal density almost exactly.
NODES_PER_ROOT_ANSWER, FEWEST_NODES, MOST_NODES = 5.6, 2 * RUN, 200


@dataclass(frozen=True, eq=False)
class Basis:
    """B-splines that carry on as straight lines past their ends.

    `breaks` are the distinct knots, both ends included.
    """

    breaks: Floats
    degree: int

    @property
    def size(self) -> int:
        """The number of basis functions, K."""
        return len(self.breaks) + self.degree - 1

    @property
    def ends(self) -> tuple[float, float]:
        """The first and the last of the breaks."""
        return float(self.breaks[0]), float(self.breaks[-1])

    @cached_property
    def _splines(self) -> Any:
        # This import takes a fifth of a second, which a command that evaluates no curve should not pay.
        from scipy.interpolate import BSpline

        return BSpline(np.pad(self.breaks, self.degree, mode="edge"), np.eye(self.size), self.degree)

    def values(self, at: Floats) -> Floats:
        """(functions, points), from `at` (points,)."""
        inside = np.clip(at, *self.ends)
        return self._splines(inside).T + self.derivative(inside) * (at - inside)

    def derivative(self, at: Floats) -> Floats:
        """(functions, points), from `at` (points,)."""
        return self._splines(np.clip(at, *self.ends), nu=1).T


LINES = Basis(np.array([-3.0, 3.0]), 1)
SPLINES = Basis(np.array([-3.0, -2.2, -1.5, -0.9, -0.3, 0.3, 0.9, 1.5, 2.2, 3.0]), 3)


@dataclass(frozen=True)
class Grid:
    """The quadrature of a fit, and its K functions: the constant, theta, and then any bends.

    nodes, weights  (nodes,) evenly spaced values of theta, and their standard normal shares
    design          (K, nodes) the functions at the nodes
    to_splines      (K, splines) the functions' own spline coefficients
    """

    nodes: Floats
    weights: Floats
    design: Floats
    to_splines: Floats

    @classmethod
    def of(cls, basis: Basis, answers_per_person: float) -> "Grid":
        """A grid fine enough for a test of that length, with bends unless `basis` is straight."""
        n_nodes = np.clip(NODES_PER_ROOT_ANSWER * np.sqrt(answers_per_person), FEWEST_NODES, MOST_NODES)
        nodes = np.linspace(SCORING_NODES[0], SCORING_NODES[-1], int(n_nodes))
        to_splines = spline_coefficients(basis, _line_and_bends(basis), SCORING_NODES, SCORING_WEIGHTS)
        return cls(nodes, softmax(-(nodes**2) / 2), to_splines @ basis.values(nodes), to_splines)

    def project(self, logits: Floats) -> Floats:
        """The coefficients (..., K) whose curves are nearest to `logits` (..., nodes)."""
        return _least_squares(self.design, logits, self.weights)


def _line_and_bends(basis: Basis) -> Floats:
    """(K, scoring nodes): 1, theta and, unless the basis is straight, the bends.

        wave k = cos(pi k Phi(theta)) / max(k, 2)²        corner = sqrt(1 + theta²)

    The waves run over the percentile, so they put detail where people are and none in the tails. As they
    shrink with k², equal priors on them penalise the squared second derivative. The corner lets the two tails
    differ in slope. Each bend is made uncorrelated with 1 and theta under the normal, so that level, slope
    and shape can have priors of their own.
    """
    theta = SCORING_NODES
    line = np.stack([np.ones_like(theta), theta])
    if basis.degree == 1:
        return line
    order = np.arange(1, N_WAVES + 1)[:, None]
    waves = WAVE_HEIGHT * np.cos(np.pi * order * ndtr(theta)) / np.maximum(order, 2) ** 2
    bends = np.vstack([waves, CORNER_HEIGHT * np.sqrt(1 + theta**2)])
    weighted_line = line * SCORING_WEIGHTS
    straight_parts = bends @ weighted_line.T @ np.linalg.solve(weighted_line @ line.T, line)
    return np.vstack([line, bends - straight_parts])


def spline_coefficients(basis: Basis, functions: Floats, nodes: Floats, weights: Floats) -> Floats:
    """(functions, splines): the splines nearest to `functions` (functions, nodes), by the nodes' shares."""
    return _least_squares(basis.values(nodes), functions, weights)


def _least_squares(design: Floats, targets: Floats, shares: Floats) -> Floats:
    """Squared errors are weighted by the root of the nodes' shares, so that the tails count a little too."""
    factors = shares**0.25
    return (targets * factors) @ np.linalg.pinv(design * factors)
