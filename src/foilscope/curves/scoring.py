"""Summaries of functions tabulated per person on an even grid.

Nothing here multiplies matrices: BLAS rounds a row differently according to its neighbours, and a person's
score must not depend on who else is scored.
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Mask

# A rival minimum counts if it is worse by less than the surprise of one blind guess, and lies well away.
RIVAL_GAP = 1.0
RIVAL_DISTANCE = 10.0


def normalise(joint: Floats) -> tuple[Floats, Floats]:
    """Turn log densities (persons, nodes) into posteriors in place; also give each person's log evidence."""
    top = joint.max(axis=1, keepdims=True)
    joint -= top
    np.maximum(joint, -40, out=joint)  # Subnormal numbers would slow every later product.
    evidence = np.exp(joint, out=joint).sum(axis=1, keepdims=True)
    joint /= evidence
    return joint, (top + np.log(evidence))[:, 0]


def quantiles(posterior: Floats, nodes: Floats, shares: tuple[float, ...]) -> list[Floats]:
    """Each node's weight is spread evenly over the cell around it."""
    persons, cumulative, found = np.arange(len(posterior)), posterior.cumsum(axis=1), []
    for share in shares:
        cell = (cumulative >= share).argmax(axis=1)
        beyond = (cumulative[persons, cell] - share) / posterior[persons, cell]
        found.append(np.clip(nodes[cell] + (0.5 - beyond) * (nodes[1] - nodes[0]), nodes[0], nodes[-1]))
    return found


def spread(posterior: Floats, values: Floats, estimate: Floats) -> Floats:
    """Root mean square error of an estimate under the posterior."""
    errors = values - estimate[:, None]
    errors *= errors
    errors *= posterior
    return np.sqrt(errors.sum(axis=1))


@dataclass(frozen=True)
class Minima:
    """Where the lowest minimum lies and its value; where the next lies and how much higher, or NaN."""

    best: Floats
    fit: Floats
    rival: Floats
    gap: Floats


def refine(fits: Floats, nodes: Floats, cell: Floats) -> tuple[Floats, Floats]:
    """The bottom of the parabola through a local minimum and its neighbours. An end stays an end."""
    persons, middle = np.arange(len(fits)), np.clip(cell, 1, len(nodes) - 2)
    left, centre, right = (fits[persons, middle + step] for step in (-1, 0, 1))
    bend = left - 2 * centre + right
    shift = np.where(cell == middle, np.clip((left - right) / np.maximum(2 * bend, 1e-12), -0.5, 0.5), 0)
    return nodes[cell] + shift * (nodes[1] - nodes[0]), fits[persons, cell] - bend * shift**2 / 2


def minima(fits: Floats, nodes: Floats) -> Minima:
    persons, lowest = np.arange(len(fits)), fits.argmin(axis=1)
    dips = np.ones(fits.shape, dtype=bool)
    dips[:, 1:] = fits[:, 1:] < fits[:, :-1]
    dips[:, :-1] &= fits[:, :-1] <= fits[:, 1:]
    dips[persons, lowest] = False
    first, first_fit = refine(fits, nodes, lowest)
    second, second_fit = refine(fits, nodes, np.where(dips, fits, np.inf).argmin(axis=1))
    second_fit = np.where(dips.any(axis=1), second_fit, np.nan)
    swap = second_fit < first_fit  # Between the nodes, the runner-up can turn out to be lower.
    rival = np.where(np.isnan(second_fit), np.nan, np.where(swap, first, second))
    return Minima(
        np.where(swap, second, first), np.fmin(first_fit, second_fit), rival, abs(second_fit - first_fit)
    )


def is_close_rival(gap: Floats, distance: Floats) -> Mask:
    return (gap < RIVAL_GAP) & (distance >= RIVAL_DISTANCE)
