"""The paper's identification constraints, imposed after the fit."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.nominal.posterior import Posterior
from foilscope.nominal.symmetric import places

DEAD_SLOPE_NORM = 0.005


def identify(posterior: Posterior) -> Posterior:
    """Centre within items, whiten abilities, and turn to the slopes' principal axes, largest first.

    Both covariances count the posterior variance. Probabilities do not change.
    """
    centred = posterior.referenced([np.ones(len(w), dtype=bool) for w in posterior.weights])
    origin = centred.abilities.mean(axis=0)
    deviations, basis = centred.abilities - origin, centred.basis
    uncertainty = centred.packed_covariances.mean(axis=1, dtype=float)[places(len(basis))]
    ability_covariance = deviations.T @ deviations / len(deviations) + basis.T @ uncertainty @ basis
    slope_uncertainty = sum(np.einsum("cdce->de", c)[:-1, :-1] for c in centred.weight_covariances)
    slope_moment = centred.slopes.T @ centred.slopes + slope_uncertainty
    whitening = square_root(ability_covariance)
    return centred.transformed(whitening @ principal_axes(whitening @ slope_moment @ whitening), origin)


def square_root(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(variances) @ axes.T


def principal_axes(moments: Floats) -> Floats:
    """Eigenvectors as columns, largest first."""
    return np.linalg.eigh(moments)[1][:, ::-1]


def prune(posterior: Posterior) -> Posterior:
    """Drop the dimensions that the fit switched off."""
    return posterior.selected(np.flatnonzero(np.linalg.norm(posterior.slopes, axis=0) > DEAD_SLOPE_NORM))
