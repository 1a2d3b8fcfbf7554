"""Arc length along surprisal curves, and the directions in which the test curve spreads."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats


def arc_lengths(curve: Floats) -> Floats:
    """Distance travelled along a curve (coordinates, points) up to each point.

    It is a sum of chords, so it needs no index at all and cannot depend on one.
    """
    return np.append(0.0, np.sqrt((np.diff(curve, axis=1) ** 2).sum(axis=0)).cumsum())


@dataclass(frozen=True)
class Directions:
    """`coordinates` (points, 3) of a curve, and the share of its variance that each direction explains."""

    coordinates: Floats
    explained: Floats


def singular_directions(curve: Floats) -> Directions:
    """The first three singular directions of the centred curve, each signed to end above its start."""
    centred = (curve - curve.mean(axis=1, keepdims=True)).T
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    leading = np.maximum(variances[:-4:-1], 0)
    coordinates = vectors[:, :-4:-1] * np.sqrt(leading)
    coordinates *= np.where(coordinates[-1] < coordinates[0], -1, 1)
    return Directions(coordinates, leading / max(variances.sum(), 1e-300))
