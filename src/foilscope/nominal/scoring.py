"""New people under a fitted model: their abilities, and how likely their answers are.

Everything here is in the principal basis, where the abilities' prior is a standard normal.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from foilscope.arrays import Floats, Ints
from foilscope.nominal import persons
from foilscope.nominal.layout import Layout
from foilscope.nominal.posterior import Posterior
from foilscope.nominal.symmetric import places

_PERSONS_IN_A_BLOCK = 1_000
_MOST_SWEEPS = 100
# Sweeps stop when no ability moves by more than this.
_TOLERANCE = 1e-3
# Draws for each person's integral, from a normal this much wider than their posterior, to cover its tails.
_DRAWS = 64
_WIDENING = 1.1


def ability_normals(posterior: Posterior, codes: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Blocks of `codes`, each with its means (persons, dims) and covariances (persons, dims, dims).

    These are the fit's own steps for persons, repeated with the items held at their posterior.
    """
    n_dims, n_options = posterior.n_dims, np.array([len(weights) for weights in posterior.weights])
    layout = Layout.of(n_options, (codes >= 0).sum(axis=0) / max(len(codes), 1))
    weights = np.concatenate(posterior.weights)[layout.natural]
    terms = persons.ItemTerms.of(layout, weights, _pair_covariances(layout, posterior), np.eye(n_dims + 1))
    for own in np.array_split(codes, len(codes) // _PERSONS_IN_A_BLOCK + 1):
        block = persons.Block.at(own, layout, np.zeros((len(own), n_dims)))
        for _ in range(_MOST_SWEEPS if n_dims and len(own) else 0):
            before, block = block.means, persons.sweep(block, layout, terms)[0]
            if np.abs(block.means - before).max() < _TOLERANCE:
                break
        covariances = np.moveaxis(block.covariances()[places(n_dims)], 2, 0)
        yield own, block.means[:-1].T.astype(float), covariances.astype(float)


def log_likelihoods(posterior: Posterior, codes: Ints) -> Floats:
    """(persons,): log of the integral of P(answers | theta) N(theta), the items at their posterior means.

    By importance sampling: the mean over draws of P(answers | theta) N(theta) / proposal(theta).
    """
    half = np.random.default_rng(0).standard_normal((_DRAWS // 2, posterior.n_dims))
    if posterior.n_dims <= _DRAWS // 4:
        # Draws with exactly the right mean and covariance leave no error where the posterior is normal.
        half = np.linalg.qr(half)[0] * np.sqrt(len(half))
    draws, found = np.concatenate([half, -half]), []
    for own, means, covariances in ability_normals(posterior, codes):
        roots = _WIDENING * np.linalg.cholesky(covariances)
        abilities = means[:, None] + draws @ roots.swapaxes(1, 2)
        logs = ((draws**2).sum(axis=1) - (abilities**2).sum(axis=2)) / 2
        logs += np.log(np.einsum("pdd->pd", roots)).sum(axis=1, keepdims=True)
        for weights, column in zip(posterior.weights, own.T, strict=True):
            rows = np.flatnonzero(column >= 0)
            if len(rows):
                tendencies = (
                    np.tensordot(weights[:, :-1], abilities[rows], (1, 2)) + weights[:, -1, None, None]
                )
                logs[rows] += tendencies[column[rows], np.arange(len(rows))] - np.log(
                    np.exp(tendencies).sum(axis=0)
                )
        found.append(logsumexp(logs, axis=1, b=1 / _DRAWS))
    return np.concatenate(found)


def _pair_covariances(layout: Layout, posterior: Posterior) -> Floats:
    """(pairs, dims + 1, dims + 1): the covariance of the difference between two options' weights."""
    size = posterior.n_dims + 1
    pairs = np.empty((layout.n_pairs, size, size))
    for group in layout.groups:
        group.pairs_of(pairs)[:] = group.difference_covariances(
            np.array([posterior.weight_covariances[item] for item in group.items])
        )
    return pairs
