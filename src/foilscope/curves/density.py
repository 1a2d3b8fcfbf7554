"""Smooth densities of scores on a closed interval.

A density is held as `weights` (nodes,), the shares of the cells around evenly spaced `nodes`. The two end
cells stop at the ends, and so are half as wide.
"""

import numpy as np

from foilscope.arrays import Floats, Ints

# A penalty on a log-spline's squared coefficients, which keeps the density finite where it has nobody.
RIDGE = 0.01
# The kernel's width over sd n^(-1/5). Silverman's 0.9 would merge the clusters that scores often form.
BANDWIDTH_FACTOR = 0.6


def nearest(values: Floats, nodes: Floats) -> Ints:
    """The nearest of the evenly spaced nodes to each value."""
    cells = np.rint((values - nodes[0]) / max(nodes[1] - nodes[0], 1e-12))
    return np.clip(cells, 0, len(nodes) - 1).astype(int)


def tally(values: Floats, nodes: Floats, weights: Floats | None = None) -> Floats:
    """(nodes,) how many of the `values` are nearest to each node, each counting by its case weight."""
    return np.bincount(nearest(values, nodes), weights, minlength=len(nodes)).astype(float)


def _cell_widths(n_nodes: int) -> Floats:
    return np.array([0.5, *[1.0] * (n_nodes - 2), 0.5])


def log_spline_weights(counts: Floats, design: Floats) -> Floats:
    """The density whose log is a spline that best fits `counts` (nodes,); `design` is (functions, nodes).

    It is a Poisson regression of the counts, with the cells' widths as exposure.
    """
    # Only the cycle needs this import, which takes a fifth of a second.
    from scipy.optimize import minimize

    widths, total = _cell_widths(len(counts)), counts.sum()
    shares, ridge = counts / total, RIDGE / total

    def expected(coefficients: Floats) -> Floats:
        return widths / widths.sum() * np.exp(coefficients @ design)

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        fitted = expected(coefficients)
        value = fitted.sum() - coefficients @ design @ shares + ridge * coefficients @ coefficients / 2
        return float(value), design @ (fitted - shares) + ridge * coefficients

    def hessian(coefficients: Floats) -> Floats:
        return (design * expected(coefficients)) @ design.T + ridge * np.eye(len(design))

    best = minimize(loss, np.zeros(len(design)), method="trust-exact", jac=True, hess=hessian, tol=1e-8)
    weights = expected(best.x)
    return weights / weights.sum()


def kernel_weights(counts: Floats, least: float = 1.0) -> Floats:
    """A normal kernel estimate from `counts` (nodes,), reflected at both ends.

    The kernel is at `least` that many nodes wide.
    """
    cells, total = np.arange(len(counts)), counts.sum()
    deviation = np.sqrt(np.average((cells - counts @ cells / total) ** 2, weights=counts))
    bandwidth = max(BANDWIDTH_FACTOR * deviation * total**-0.2, least)
    images = (cells, -cells, 2 * cells[-1] - cells)
    kernel = np.sum([np.exp(-(((cells[:, None] - image) / bandwidth) ** 2) / 2) for image in images], axis=0)
    weights = _cell_widths(len(counts)) * (kernel @ counts + 1e-6)
    return weights / weights.sum()


def quantiles(weights: Floats, nodes: Floats, shares: Floats) -> Floats:
    """The values below which these `shares` of the density lie."""
    edges = np.concatenate([nodes[:1], (nodes[1:] + nodes[:-1]) / 2, nodes[-1:]])
    return np.interp(shares, np.append(0, weights.cumsum()), edges)


def heights(weights: Floats, nodes: Floats) -> Floats:
    """Turn the nodes' shares into a density."""
    return weights / (_cell_widths(len(nodes)) * (nodes[1] - nodes[0]))


def shares_of_nodes(weights: Floats, edges: Floats) -> Floats:
    """(nodes, bins): how much of each node falls in each bin, whose `edges` are cumulative shares."""
    below = weights.cumsum() - weights
    return np.diff(np.clip((edges - below[:, None]) / weights[:, None], 0, 1), axis=1)
