"""Smooth densities of scores on a closed interval."""

import numpy as np

from foilscope.arrays import Floats, Ints


def nearest(values: Floats, nodes: Floats) -> Ints:
    """The nearest of the evenly spaced nodes to each value."""
    cells = np.rint((values - nodes[0]) / max(nodes[1] - nodes[0], 1e-12))
    return np.clip(cells, 0, len(nodes) - 1).astype(int)


def tally(values: Floats, nodes: Floats, weights: Floats | None = None) -> Floats:
    return np.bincount(nearest(values, nodes), weights, minlength=len(nodes)).astype(float)


def _cell_widths(n_nodes: int) -> Floats:
    return np.array([0.5, *[1.0] * (n_nodes - 2), 0.5])


def log_spline_weights(counts: Floats, design: Floats) -> Floats:
    """The nodes' shares under the best density whose log is a spline; `design` is (functions, nodes)."""
    widths, coefficients = _cell_widths(len(counts)), np.zeros(len(design))
    ridge = 0.01 * np.eye(len(design))  # Keeps a stretch that holds nobody from sinking for ever.
    for _ in range(50):
        expected = widths * np.exp(coefficients @ design) * counts.sum() / widths.sum()
        gradient = design @ (counts - expected) - ridge @ coefficients
        step = np.linalg.solve((design * expected) @ design.T + ridge, gradient)
        coefficients += step / max(1, np.abs(step @ design).max())
        if step @ gradient < 1e-8:
            break
    weights = widths * np.exp(coefficients @ design)
    return weights / weights.sum()


def kernel_weights(counts: Floats, least: float = 1.0) -> Floats:
    """Shares of the nodes under a Gaussian kernel estimate, reflected at both ends.

    The bandwidth is two thirds of Silverman's, whose rule would merge the clusters that scores often form,
    and at least `least` nodes.
    """
    cells, total = np.arange(len(counts)), counts.sum()
    deviation = np.sqrt(np.average((cells - counts @ cells / total) ** 2, weights=counts))
    bandwidth = max(0.6 * deviation * total**-0.2, least)
    images = (cells, -cells, 2 * cells[-1] - cells)
    kernel = np.sum([np.exp(-(((cells[:, None] - image) / bandwidth) ** 2) / 2) for image in images], axis=0)
    weights = _cell_widths(len(counts)) * (kernel @ counts + 1e-6)
    return weights / weights.sum()


def quantiles(weights: Floats, nodes: Floats, shares: Floats) -> Floats:
    """Invert the distribution function. The end nodes' cells stop at the ends."""
    edges = np.concatenate([nodes[:1], (nodes[1:] + nodes[:-1]) / 2, nodes[-1:]])
    return np.interp(shares, np.append(0, weights.cumsum()), edges)


def heights(weights: Floats, nodes: Floats) -> Floats:
    """Turn the nodes' shares into a density."""
    return weights / (_cell_widths(len(nodes)) * (nodes[1] - nodes[0]))


def shares_of_nodes(weights: Floats, edges: Floats) -> Floats:
    """(nodes, bins): how much of each node falls in each bin. `edges` are cumulative shares."""
    below = weights.cumsum() - weights
    return np.diff(np.clip((edges - below[:, None]) / weights[:, None], 0, 1), axis=1)
