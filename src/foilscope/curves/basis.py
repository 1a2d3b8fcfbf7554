"""B-splines that carry on as straight lines past their ends."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats


@dataclass(frozen=True, eq=False)
class Basis:
    """`breaks` are the distinct knots, both ends included."""

    breaks: Floats
    degree: int

    @property
    def size(self) -> int:
        return len(self.breaks) + self.degree - 1

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.breaks[0]), float(self.breaks[-1])

    def values(self, at: Floats) -> Floats:
        """(functions, points)"""
        inside = np.clip(at, *self.ends)
        return self.derivative(inside, 0) + self.derivative(inside, 1) * (at - inside)

    def derivative(self, at: Floats, order: int = 1) -> Floats:
        """The recursion of Cox and de Boor, whose last `order` stages differentiate."""
        at = np.clip(at, *self.ends)
        knots = np.pad(self.breaks, self.degree, mode="edge")[:, None]
        interval = np.searchsorted(self.breaks[1:-1], at, side="right") + self.degree
        table = (np.arange(len(knots) - 1)[:, None] == interval).astype(float)
        for degree in range(1, self.degree + 1):
            widths = knots[degree:] - knots[:-degree]
            scaled = table / np.where(widths > 0, widths, 1)
            if degree > self.degree - order:
                table = degree * (scaled[:-1] - scaled[1:])
            else:
                table = (at - knots[: -degree - 1]) * scaled[:-1] + (knots[degree + 1 :] - at) * scaled[1:]
        return table


def line_and_bends(basis: Basis, nodes: Floats, weights: Floats) -> Floats:
    """Recombine the splines into 1, z and bends of unit roughness; a row holds one function's coefficients.

    Roughness is the integral of the squared second derivative. The bends are uncorrelated with 1 and z
    under `weights`, so that independent priors on the new coefficients treat level, slope and shape apart.
    """
    values = basis.values(nodes)
    line = np.linalg.lstsq(values.T, np.stack([np.ones_like(nodes), nodes], axis=1))[0].T
    if basis.degree == 1:
        return line
    edges = np.linspace(*basis.ends, 401)
    curvature = basis.derivative((edges[1:] + edges[:-1]) / 2, 2)
    roughness, shapes = np.linalg.eigh(curvature @ curvature.T * (edges[1] - edges[0]))
    bends = (shapes[:, 2:] / np.sqrt(roughness[2:])).T
    gram = (values * weights) @ values.T
    return np.vstack([line, bends - bends @ gram @ line.T @ np.linalg.solve(line @ gram @ line.T, line)])
