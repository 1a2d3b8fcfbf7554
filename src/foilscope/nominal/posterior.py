"""What either engine returns, and the changes of basis that leave its probabilities alone."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout
from foilscope.nominal import symmetric
from foilscope.nominal.persons import Normals

# The paper's threshold: a dimension whose slopes have no larger a norm was switched off by its prior.
DEAD_SLOPE_NORM = 0.005
# Products over the persons go through this many at a time, to spare a copy of them all in double precision.
_PERSONS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Posterior:
    """Independent normals for the options and the persons. An option's weights are its slopes and intercept.

    weights       (options, dims + 1) their means, measured from the reference
    reference     (options,) each option's part in its item's reference, a weighted mean of its options
    covariances   (options, dims + 1, dims + 1) of the weights before the reference is subtracted
    persons       their normals in the engine's own basis, which all rotations of a fit share
    basis, offset (engine's dims, dims) and (dims,): abilities = engine's abilities @ basis + offset
    """

    layout: Layout
    weights: Floats
    reference: Floats
    covariances: Floats
    persons: Normals
    basis: Floats
    offset: Floats

    @classmethod
    def of(cls, layout: Layout, weights: Floats, covariances: Floats, persons: Normals) -> "Posterior":
        """In the engine's basis, with no reference subtracted."""
        n_dims = len(persons.means)
        no_reference = np.zeros(layout.n_rows)
        return cls(layout, weights, no_reference, covariances, persons, np.eye(n_dims), np.zeros(n_dims))

    @property
    def n_dims(self) -> int:
        return self.basis.shape[1]

    @property
    def slopes(self) -> Floats:
        return self.weights[:, :-1]

    @property
    def weight_covariances(self) -> Floats:
        """(options, dims + 1, dims + 1): Var(w_c - sum_k r_k w_k) = (1 - 2 r_c) V_c + sum_k r_k^2 V_k."""
        reference = self.reference[:, None, None]
        of_reference = self.layout.item_sums(reference**2 * self.covariances)
        return (1 - 2 * reference) * self.covariances + of_reference[self.layout.item_of]

    @property
    def weight_sds(self) -> Floats:
        """(options, dims + 1)"""
        return np.sqrt(np.einsum("cdd->cd", self.weight_covariances).clip(0))

    @property
    def abilities(self) -> Floats:
        """(persons, dims), computed anew each time."""
        abilities = self.basis.T @ self.persons.means
        abilities += self.offset[:, None]
        return abilities.T

    @property
    def ability_sds(self) -> Floats:
        """(persons, dims): for a column b of the basis and a person's covariance S, the root of b' S b."""
        forms = symmetric.outer(self.basis).T * symmetric.multiplicities(len(self.basis))
        variances = forms.astype(np.float32) @ self.persons.covariances
        return np.sqrt(variances.clip(0, out=variances), dtype=float).T

    def ability_moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean and the covariance of the persons' mean abilities, and their mean covariance."""
        means, covariances = self.persons
        centre = means.mean(axis=1, dtype=float)
        between = np.zeros((len(means), len(means)))
        for start in range(0, means.shape[1], _PERSONS_AT_ONCE):
            deviations = means[:, start : start + _PERSONS_AT_ONCE] - centre[:, None]
            between += deviations @ deviations.T / means.shape[1]
        within = covariances.mean(axis=1, dtype=float)[symmetric.places(len(means))]
        basis = self.basis
        return centre @ basis + self.offset, basis.T @ between @ basis, basis.T @ within @ basis

    def referenced(self, options: Mask) -> "Posterior":
        """Subtract from each item's weights the mean of those of its `options` (options,) that are marked."""
        layout = self.layout
        reference = options / layout.item_sums(options.astype(float))[layout.item_of]
        levels = layout.item_sums(reference[:, None] * self.weights)
        return replace(self, weights=self.weights - levels[layout.item_of], reference=reference)

    def transformed(self, transform: Floats, origin: Floats | float = 0.0) -> "Posterior":
        """Slopes become `slopes @ transform`; abilities, measured from `origin`, change to match."""
        return self._mapped(transform, np.linalg.inv(transform).T, origin)

    def selected(self, dims: Ints) -> "Posterior":
        """Keep the given dimensions, in the given order."""
        selection = np.eye(self.n_dims)[:, dims]
        return self._mapped(selection, selection, 0.0)

    def identified(self) -> "Posterior":
        """Impose the paper's constraints, which change no probability, and drop the dead dimensions.

        Weights are centred within items, abilities are centred and whitened, and the dimensions are the
        slopes' principal axes, largest first. Both covariances count the posterior variance.
        """
        centred = self.referenced(np.ones(self.layout.n_rows, dtype=bool))
        origin, between, within = centred.ability_moments()
        whitening = square_root(between + within)
        slope_moments = centred.slopes.T @ centred.slopes + centred.weight_covariances.sum(axis=0)[:-1, :-1]
        axes = principal_axes(whitening @ slope_moments @ whitening)
        principal = centred.transformed(whitening @ axes, origin)
        return principal.selected(np.flatnonzero(np.linalg.norm(principal.slopes, axis=0) > DEAD_SLOPE_NORM))

    def with_silent_persons(self, answered: Mask) -> "Posterior":
        """Insert the people who gave no answer. They took no part in the fit, and keep the prior N(0, I)."""
        if answered.all():
            return self
        to_engine = np.linalg.pinv(self.basis)
        prior = Normals(
            -self.offset @ to_engine, (to_engine.T @ to_engine)[symmetric.triangle(len(self.basis))]
        )
        everyone = Normals(*(np.repeat(part[:, None].astype(np.float32), len(answered), 1) for part in prior))
        everyone.means[:, answered], everyone.covariances[:, answered] = self.persons
        return replace(self, persons=everyone)

    def _mapped(self, on_slopes: Floats, on_abilities: Floats, origin: Floats | float) -> "Posterior":
        matrix = weight_transform(on_slopes, origin)
        return replace(
            self,
            weights=self.weights @ matrix,
            covariances=matrix.T @ self.covariances @ matrix,
            basis=self.basis @ on_abilities,
            offset=(self.offset - origin) @ on_abilities,
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """An engine's posterior, whether its stopping rule was met, and a row of history for each step."""

    posterior: Posterior
    converged: bool
    history: pd.DataFrame


def weight_transform(transform: Floats, origin: Floats | float = 0.0) -> Floats:
    """The matrix on weights that turns slopes by `transform` and adds `slopes @ origin` to intercepts."""
    matrix = np.zeros((transform.shape[0] + 1, transform.shape[1] + 1))
    matrix[:-1, :-1] = transform
    matrix[:-1, -1] = origin
    matrix[-1, -1] = 1
    return matrix


def square_root(covariance: Floats) -> Floats:
    """The symmetric matrix whose square is `covariance`."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(variances) @ axes.T


def principal_axes(moments: Floats) -> Floats:
    """Eigenvectors as columns, that of the largest eigenvalue first."""
    return np.linalg.eigh(moments)[1][:, ::-1]
