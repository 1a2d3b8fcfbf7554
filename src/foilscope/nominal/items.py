"""The items' half of a variational sweep: a normal over each item's options x (dims + 1) weights."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats
from foilscope.nominal.layout import Group, Layout
from foilscope.nominal.persons import Sums
from foilscope.nominal.symmetric import places

HYPERPRIOR_SCALE = 5.0


@dataclass(frozen=True, eq=False)
class ItemNormals:
    """means (rows, dims + 1); pair_covariances (pairs, dims + 1, dims + 1), of two options' difference.

    `uncertainty` sums the covariances of the centred weights over all options. `log_determinant` is that
    of the whole covariance over the contrasts, the only directions on which the answers bear.
    """

    means: Floats
    pair_covariances: Floats
    uncertainty: Floats
    log_determinant: float


def solve(layout: Layout, sums: Sums, prior_variances: Floats) -> ItemNormals:
    """Maximise the persons' quadratic plus the prior, for all items of a group at once."""
    size = len(prior_variances)
    means, pair_covariances = np.empty((layout.n_rows, size)), np.empty((layout.n_pairs, size, size))
    uncertainty, log_determinant = np.zeros((size, size)), 0.0
    for group in layout.groups:
        covariance, group_log_determinant = _covariances(group, sums, prior_variances)
        group.pairs_of(pair_covariances)[:] = group.difference_covariances(covariance)
        targets = group.options_of(sums.targets).swapaxes(0, 1).reshape(len(group.items), -1, 1)
        solution = covariance.reshape(len(targets), targets.shape[1], -1) @ targets
        group.options_of(means)[:] = solution.reshape(len(targets), -1, size).swapaxes(0, 1)
        uncertainty += group.pairs_of(pair_covariances).sum(axis=(0, 1)) / group.n_options
        log_determinant += group_log_determinant
    return ItemNormals(layout.centre(means), pair_covariances, uncertainty, log_determinant)


def _covariances(group: Group, sums: Sums, prior_variances: Floats) -> tuple[Floats, float]:
    """(items, options, dims + 1, options, dims + 1) for weights measured from the item's last option."""
    size, n_items, n_options = len(prior_variances), len(group.items), group.n_options
    first, second = group.pairs
    links = np.zeros((n_items, n_options, size, n_options, size))
    links[:, first, :, second] = links[:, second, :, first] = group.pairs_of(sums.pair_curvatures)[
        ..., places(size)
    ] + np.diag(1 / (n_options * prior_variances))
    own = links.sum(axis=3)
    np.einsum("icdce->icde", links)[:] = -own
    free = (n_options - 1) * size
    precision = -links[:, :-1, :, :-1].reshape(n_items, free, free)
    covariance = np.zeros_like(links)
    covariance[:, :-1, :, :-1] = np.linalg.inv(precision).reshape(links[:, :-1, :, :-1].shape)
    log_determinant = -2 * np.log(np.einsum("ijj->ij", np.linalg.cholesky(precision))).sum()
    return covariance, float(log_determinant - n_items * size * np.log(n_options))


def item_covariances(layout: Layout, sums: Sums, prior_variances: Floats) -> list[Floats]:
    """Each item's covariance, in the items' own order; zeros for an item with a single option."""
    size = len(prior_variances)
    found = [np.zeros((n, size, n, size)) for n in layout.n_options]
    for group in layout.groups:
        for item, covariance in zip(group.items, _covariances(group, sums, prior_variances)[0], strict=True):
            found[item] = covariance
    return found


def prior_variances(second_moments: Floats, n_free: int) -> Floats:
    """The posterior mode of each alpha_d^2 and of beta^2 under the half-Cauchy hyperprior."""
    plain = second_moments / n_free
    return second_moments / (n_free + 2 * plain / (HYPERPRIOR_SCALE**2 + plain))
