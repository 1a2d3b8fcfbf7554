"""What either engine returns, and the changes of basis that leave its probabilities alone."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.nominal.symmetric import pack_form


@dataclass(frozen=True, eq=False)
class Posterior:
    """A normal approximation to the posterior. Weights are an option's slopes, then its intercept.

    weights             per item, (options, dims + 1)
    weight_covariances  per item, (options, dims + 1, options, dims + 1)
    abilities           (persons, dims)
    packed_covariances  (packed, persons): abilities' covariances in the engine's own basis
    basis               (engine's dims, dims): carries that basis to this one, sparing a copy per rotation
    """

    weights: list[Floats]
    weight_covariances: list[Floats]
    abilities: Floats
    packed_covariances: Floats
    basis: Floats

    @property
    def n_dims(self) -> int:
        return self.abilities.shape[1]

    @property
    def slopes(self) -> Floats:
        return np.concatenate(self.weights)[:, :-1]

    @property
    def weight_sds(self) -> Floats:
        variances = [np.einsum("cdcd->cd", covariance) for covariance in self.weight_covariances]
        return np.sqrt(np.concatenate(variances).clip(0))

    @property
    def ability_sds(self) -> Floats:
        forms = pack_form(np.einsum("id,jd->dij", self.basis, self.basis).astype(np.float32))
        return np.sqrt((forms @ self.packed_covariances).clip(0)).T.astype(float)

    def referenced(self, references: list[Mask]) -> "Posterior":
        """Subtract from each item's options the average of that item's reference options."""
        contrasts = [np.eye(len(reference)) - reference / max(reference.sum(), 1) for reference in references]
        return replace(
            self,
            weights=[c @ w for c, w in zip(contrasts, self.weights, strict=True)],
            weight_covariances=[
                sandwich(c, covariance, (0, 2))
                for c, covariance in zip(contrasts, self.weight_covariances, strict=True)
            ],
        )

    def transformed(self, transform: Floats, origin: Floats | float = 0.0) -> "Posterior":
        """Slopes become `slopes @ transform`; abilities, measured from `origin`, change to match."""
        return self._mapped(transform, np.linalg.inv(transform).T, origin)

    def selected(self, dims: Ints) -> "Posterior":
        """Keep the given dimensions, in the given order."""
        selection = np.eye(self.n_dims)[:, dims]
        return self._mapped(selection, selection, 0.0)

    def _mapped(self, on_slopes: Floats, on_abilities: Floats, origin: Floats | float) -> "Posterior":
        matrix = weight_transform(on_slopes, origin)
        return replace(
            self,
            weights=[weights @ matrix for weights in self.weights],
            weight_covariances=[sandwich(matrix.T, c, (1, 3)) for c in self.weight_covariances],
            abilities=(self.abilities - origin) @ on_abilities,
            basis=self.basis @ on_abilities,
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """An engine's posterior, whether its stopping rule was met, and a row of history per step."""

    posterior: Posterior
    converged: bool
    history: pd.DataFrame = field(default_factory=pd.DataFrame)


def weight_transform(transform: Floats, origin: Floats | float = 0.0) -> Floats:
    """The matrix that turns slopes by `transform` and moves `slopes @ origin` into the intercept."""
    matrix = np.zeros((transform.shape[0] + 1, transform.shape[1] + 1))
    matrix[:-1, :-1], matrix[:-1, -1], matrix[-1, -1] = transform, origin, 1
    return matrix


def sandwich(matrix: Floats, covariance: Floats, axes: tuple[int, int]) -> Floats:
    """The covariance of `matrix @ x`, where x runs along each of the two axes."""
    for axis in axes:
        covariance = (covariance.swapaxes(axis, -1) @ matrix.T).swapaxes(axis, -1)
    return covariance
