"""The posterior that either engine returns, and the changes of basis that leave its probabilities alone.

An option's tendency is slopes . abilities + intercept. It stays the same if, for any invertible T and any
origin o,

    slopes -> slopes T,       abilities -> (abilities - o) inv(T)',       intercept -> intercept + slopes . o.

The probabilities also stay the same if one vector is subtracted from the weights of all options of an item.
`Posterior.identified` uses both freedoms to impose the constraints of Segado et al. (2025).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Mask
from foilscope.core.layout import Layout
from foilscope.nominal import matrices

# The paper's threshold: a dimension whose slopes have no larger a norm was switched off by its prior.
DEAD_SLOPE_NORM = 0.005
# Products over the people go through this many at a time, to spare a copy of them all in double precision.
_PERSONS_AT_ONCE = 20_000


class Normals(NamedTuple):
    """The people's normal posteriors, in single precision.

    means        (dims, persons)
    covariances  (packed, persons), packed as in `matrices`
    """

    means: Floats
    covariances: Floats

    @classmethod
    def empty(cls, n_persons: int, n_dims: int) -> "Normals":
        """Return arrays of the right shapes, yet to be filled."""
        means = np.empty((n_dims, n_persons), np.float32)
        covariances = np.empty((matrices.n_packed(n_dims), n_persons), np.float32)
        return cls(means, covariances)

    @classmethod
    def joined(cls, parts: Iterable["Normals"], n_persons: int, n_dims: int) -> "Normals":
        """Join `parts` as they come, since for millions of people a second copy would strain the memory."""
        whole = cls.empty(n_persons, n_dims)
        start = 0
        for part in parts:
            stop = start + part.means.shape[1]
            whole.means[:, start:stop] = part.means
            whole.covariances[:, start:stop] = part.covariances
            start = stop
        return whole


class AbilityMoments(NamedTuple):
    """The abilities in the population, whose covariance is between + within.

    mean     (dims,) of the people's posterior means
    between  (dims, dims) the covariance of those means
    within   (dims, dims) the mean of the people's posterior covariances
    """

    mean: Floats
    between: Floats
    within: Floats


@dataclass(frozen=True, eq=False)
class Posterior:
    """Independent normals for the options and the people. An option's weights are its slopes and intercept.

    layout       the options
    weights      (options, dims + 1) their means, measured from their item's reference
    reference    (options,) each option's part in that reference, which is a weighted mean of the options
    covariances  (options, dims + 1, dims + 1) of the weights before the reference is subtracted
    persons      the people in the engine's basis, so that all rotations of a fit share one copy
    basis        (engine's dims, dims), where abilities = engine's abilities @ basis + offset
    offset       (dims,)
    """

    layout: Layout
    weights: Floats
    reference: Floats
    covariances: Floats
    persons: Normals
    basis: Floats
    offset: Floats

    @classmethod
    def from_normals(
        cls, layout: Layout, weights: Floats, covariances: Floats, persons: Normals
    ) -> "Posterior":
        """Return the posterior in the engine's basis, with no reference subtracted."""
        n_dims = len(persons.means)
        return cls(
            layout=layout,
            weights=weights,
            reference=np.zeros(layout.n_rows),
            covariances=covariances,
            persons=persons,
            basis=np.eye(n_dims),
            offset=np.zeros(n_dims),
        )

    @property
    def n_dims(self) -> int:
        """The number of dimensions."""
        return self.basis.shape[1]

    @property
    def slopes(self) -> Floats:
        """The weights without the intercepts; (options, dims)."""
        return self.weights[:, :-1]

    @property
    def weight_covariances(self) -> Floats:
        """The covariances (options, dims + 1, dims + 1) of the weights as measured from the reference r.

        Var(w_c - sum_k r_k w_k) = (1 - 2 r_c) V_c + sum_k r_k^2 V_k
        """
        reference = self.reference[:, None, None]
        reference_covariances = self.layout.item_sums(reference**2 * self.covariances)
        return (1 - 2 * reference) * self.covariances + reference_covariances[self.layout.item_of]

    @property
    def weight_sds(self) -> Floats:
        """The standard deviations (options, dims + 1) of the weights as measured from the reference."""
        variances = np.einsum("cdd->cd", self.weight_covariances)
        return np.sqrt(variances.clip(0))

    @property
    def abilities(self) -> Floats:
        """The people's mean abilities (persons, dims), computed anew each time."""
        abilities = self.basis.T @ self.persons.means
        abilities += self.offset[:, None]
        return abilities.T

    @property
    def ability_sds(self) -> Floats:
        """Their standard deviations (persons, dims), sqrt(b' S b) for each column b of the basis."""
        forms = matrices.outer(self.basis).T * matrices.multiplicities(len(self.basis))
        variances = forms.astype(np.float32) @ self.persons.covariances
        return np.sqrt(variances.clip(0, out=variances), dtype=float).T

    def ability_moments(self) -> AbilityMoments:
        """Return the mean and the two parts of the covariance of the abilities, in this basis."""
        means, covariances = self.persons
        n_dims, n_persons = means.shape
        centre = means.mean(axis=1, dtype=float)
        between = np.zeros((n_dims, n_dims))
        for start in range(0, n_persons, _PERSONS_AT_ONCE):
            deviations = means[:, start : start + _PERSONS_AT_ONCE] - centre[:, None]
            between += deviations @ deviations.T / n_persons
        within = matrices.unpack(covariances.mean(axis=1, dtype=float))
        return AbilityMoments(
            mean=centre @ self.basis + self.offset,
            between=self.basis.T @ between @ self.basis,
            within=self.basis.T @ within @ self.basis,
        )

    def identified(self) -> "Posterior":
        """Impose the paper's constraints, which change no probability, and drop the dead dimensions.

        Weights are centred within items, abilities are centred and whitened, and the dimensions are the
        slopes' principal axes, largest first. Both covariances count the posterior variance.
        """
        centred = self.referenced(np.ones(self.layout.n_rows, dtype=bool))
        moments = centred.ability_moments()
        root = square_root(moments.between + moments.within)

        slope_uncertainty = centred.weight_covariances.sum(axis=0)[:-1, :-1]
        slope_moments = centred.slopes.T @ centred.slopes + slope_uncertainty
        axes = principal_axes(root @ slope_moments @ root)
        principal = centred.transformed(root @ axes, origin=moments.mean)

        alive = np.linalg.norm(principal.slopes, axis=0) > DEAD_SLOPE_NORM
        selection = np.eye(self.n_dims)[:, np.flatnonzero(alive)]
        return principal._mapped(selection, selection, origin=0.0)

    def referenced(self, options: Mask) -> "Posterior":
        """Subtract from each item's weights the mean of those of its `options` (options,) that are marked."""
        layout = self.layout
        n_marked = layout.item_sums(options.astype(float))
        reference = options / n_marked[layout.item_of]
        levels = layout.item_sums(reference[:, None] * self.weights)
        return replace(self, weights=self.weights - levels[layout.item_of], reference=reference)

    def transformed(self, transform: Floats, origin: Floats | float = 0.0) -> "Posterior":
        """Change the basis by the module's formula, with `transform` T (dims, dims) and `origin` o."""
        return self._mapped(transform, np.linalg.inv(transform).T, origin)

    def with_nonrespondents(self, answered: Mask) -> "Posterior":
        """Insert the people who gave no answer. They took no part in the fit, and keep the prior N(0, I).

        answered  (all persons,) marks the people who are already here
        """
        if answered.all():
            return self
        to_engine = np.linalg.pinv(self.basis)
        prior_mean = -self.offset @ to_engine
        prior_covariance = matrices.pack(to_engine.T @ to_engine)

        everyone = Normals.empty(len(answered), len(self.basis))
        everyone.means[:, ~answered] = prior_mean[:, None]
        everyone.covariances[:, ~answered] = prior_covariance[:, None]
        everyone.means[:, answered] = self.persons.means
        everyone.covariances[:, answered] = self.persons.covariances
        return replace(self, persons=everyone)

    def _mapped(self, on_slopes: Floats, on_abilities: Floats, origin: Floats | float) -> "Posterior":
        """Multiply the slopes by one matrix, and the abilities, measured from `origin`, by another."""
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
    """What an engine returns.

    posterior  where it ended
    converged  whether its stopping rule was met
    history    a row for each step, with at least the column `bound`
    """

    posterior: Posterior
    converged: bool
    history: pd.DataFrame


def weight_transform(transform: Floats, origin: Floats | float = 0.0) -> Floats:
    """Return the matrix on weights that multiplies slopes by `transform` and moves the abilities' `origin`.

    It is [[T, o], [0, 1]], for T (dims, new dims) and o (dims,).
    """
    n_dims, n_new_dims = transform.shape
    matrix = np.zeros((n_dims + 1, n_new_dims + 1))
    matrix[:-1, :-1] = transform
    matrix[:-1, -1] = origin
    matrix[-1, -1] = 1
    return matrix


def square_root(covariance: Floats) -> Floats:
    """Return the symmetric matrix whose square is `covariance`."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(variances) @ axes.T


def principal_axes(moments: Floats) -> Floats:
    """Return the eigenvectors of `moments` as columns, that of the largest eigenvalue first."""
    return np.linalg.eigh(moments).eigenvectors[:, ::-1]
