"""Smooth densities of scores on a closed interval.

A density is held as `weights` (nodes,), the shares of people in the cells around evenly spaced `nodes`. The
two end cells stop at the ends, and so are half as wide.
"""

import numpy as np

from foilscope.arrays import Floats, Indices, Probabilities

# A penalty on a log-spline's squared coefficients, which keeps the density finite where it has nobody.
RIDGE = 0.01
# The kernel's width over sd n^(-1/5). Silverman's 0.9 would merge the clusters that scores often form.
BANDWIDTH_FACTOR = 0.6


def nearest(values: Floats, nodes: Floats) -> Indices:
    """Return the position of the nearest of the evenly spaced `nodes` to each of the `values`."""
    spacing = max(nodes[1] - nodes[0], 1e-12)
    cells = np.rint((values - nodes[0]) / spacing)
    return np.clip(cells, 0, len(nodes) - 1).astype(int)


def tally(values: Floats, nodes: Floats, weights: Floats | None = None) -> Floats:
    """Return how many of the `values` are nearest to each of the `nodes`, counted by their case `weights`."""
    return np.bincount(nearest(values, nodes), weights, minlength=len(nodes)).astype(float)


def kernel_weights(counts: Floats, least: float = 1.0) -> Probabilities:
    """Return a normal kernel estimate of the density, reflected at both ends, as (nodes,).

    counts  (nodes,) the number of people at each node
    least   the least bandwidth, in nodes
    """
    cells = np.arange(len(counts))
    total = counts.sum()
    mean = counts @ cells / total
    sd = np.sqrt(np.average((cells - mean) ** 2, weights=counts))
    bandwidth = max(BANDWIDTH_FACTOR * sd * total**-0.2, least)

    kernel = np.zeros((len(cells), len(cells)))
    for mirrored in (cells, -cells, 2 * cells[-1] - cells):
        distances = (cells[:, None] - mirrored) / bandwidth
        kernel += np.exp(-(distances**2) / 2)
    weights = _cell_widths(len(counts)) * (kernel @ counts + 1e-6)
    return weights / weights.sum()


def log_spline_weights(counts: Floats, design: Floats) -> Probabilities:
    """Return the density (nodes,) whose log is the spline that fits best.

    It is a Poisson regression of the counts, with the cells' widths as exposure.

    counts  (nodes,) the number of people at each node
    design  (splines, nodes) the splines at the nodes
    """
    # Only the cycle needs this import, which takes a fifth of a second.
    from scipy.optimize import minimize

    widths = _cell_widths(len(counts))
    shares = counts / counts.sum()
    ridge = RIDGE / counts.sum()

    def expected(coefficients: Floats) -> Floats:
        return widths / widths.sum() * np.exp(coefficients @ design)

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        fitted = expected(coefficients)
        penalty = ridge * coefficients @ coefficients / 2
        loss = fitted.sum() - coefficients @ design @ shares + penalty
        return float(loss), design @ (fitted - shares) + ridge * coefficients

    def hessian(coefficients: Floats) -> Floats:
        return (design * expected(coefficients)) @ design.T + ridge * np.eye(len(design))

    uniform = np.zeros(len(design))
    best = minimize(loss_and_gradient, uniform, method="trust-exact", jac=True, hess=hessian, tol=1e-8)
    weights = expected(best.x)
    return weights / weights.sum()


def heights(weights: Probabilities, nodes: Floats) -> Floats:
    """Return the density's height at each of the `nodes`, from their `weights` (nodes,)."""
    spacing = nodes[1] - nodes[0]
    return weights / (_cell_widths(len(nodes)) * spacing)


def quantiles(weights: Probabilities, nodes: Floats, shares: Probabilities) -> Floats:
    """Return the values below which lie these `shares` of the density with `weights` at `nodes`."""
    midpoints = (nodes[1:] + nodes[:-1]) / 2
    edges = np.concatenate([nodes[:1], midpoints, nodes[-1:]])
    return np.interp(shares, np.append(0, weights.cumsum()), edges)


def shares_of_nodes(weights: Probabilities, edges: Probabilities) -> Probabilities:
    """Return how much of each node's cell falls in each bin, as (nodes, bins).

    weights  (nodes,) the density, with none of them zero
    edges    (bins + 1,) the share of the density below each edge of the bins
    """
    below_cell = weights.cumsum() - weights
    below_edge = np.clip((edges - below_cell[:, None]) / weights[:, None], 0, 1)
    return np.diff(below_edge, axis=1)


def _cell_widths(n_nodes: int) -> Floats:
    widths = np.ones(n_nodes)
    widths[[0, -1]] = 0.5
    return widths
