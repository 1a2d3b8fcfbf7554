"""New people under a fitted model: their abilities, and how likely their answers are.

Everything here is in the principal basis, where the abilities' prior is a standard normal.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from foilscope.arrays import Floats, Ints
from foilscope.nominal import symmetric
from foilscope.nominal.persons import Block, ItemTerms, Normals, block_rows
from foilscope.nominal.posterior import Posterior

# Steps go on until no ability moves by more than the tolerance.
_TOLERANCE = 1e-3
_MOST_STEPS = 100
# Each person's integral takes this many draws, from a normal a little wider than their posterior, to cover
# its tails.
_DRAWS = 64
_WIDENING = 1.1


def ability_normals(posterior: Posterior, codes: Ints) -> Iterator[tuple[Ints, Normals]]:
    """Blocks of `codes` (persons, items), each with its people's posteriors.

    These are the default engine's steps for persons, repeated with the items held at their posterior.
    """
    size = posterior.n_dims + 1
    covariances = posterior.covariances[:, *symmetric.triangle(size)]
    terms = ItemTerms.of(posterior.weights, covariances, np.eye(size))
    for rows in block_rows(codes, posterior.layout.n_options):
        own = codes[rows]
        block = Block(own, posterior.layout.n_options, np.zeros((len(own), posterior.n_dims)))
        for _ in range(_MOST_STEPS):
            before = block.means.copy()
            block.step(terms)
            if np.abs(block.means - before).max() < _TOLERANCE:
                break
        yield own, block.normals()


def log_likelihoods(posterior: Posterior, codes: Ints) -> Floats:
    """(persons,): the log of the integral of P(answers | theta) N(theta), with the items at their means.

    By importance sampling, it is the mean over draws of P(answers | theta) N(theta) / proposal(theta).
    """
    draws = _standard_draws(posterior.n_dims)
    found = [np.zeros(0)]
    for own, (means, packed_covariances) in ability_normals(posterior, codes):
        covariances = packed_covariances.T[:, symmetric.places(posterior.n_dims)].astype(float)
        roots = _WIDENING * np.linalg.cholesky(covariances)
        abilities = means.T[:, None] + draws @ roots.mT

        # (persons, draws): the log of N(theta) / proposal(theta), to which each answer adds its log chance.
        logs = ((draws**2).sum(axis=1) - (abilities**2).sum(axis=2)) / 2
        logs += np.log(np.einsum("pdd->pd", roots)).sum(axis=1, keepdims=True)
        for item, column in enumerate(own.T):
            rows = np.flatnonzero(column >= 0)
            weights = posterior.weights[posterior.layout.rows(item)]
            tendencies = np.tensordot(weights[:, :-1], abilities[rows], (1, 2)) + weights[:, -1, None, None]
            chosen = tendencies[column[rows], np.arange(len(rows))]
            logs[rows] += chosen - np.log(np.exp(tendencies).sum(axis=0))
        found.append(logsumexp(logs, axis=1, b=1 / _DRAWS))
    return np.concatenate(found)


def _standard_draws(n_dims: int) -> Floats:
    """(draws, dims): fixed standard normal draws, in opposite pairs."""
    half = np.random.default_rng(0).standard_normal((_DRAWS // 2, n_dims))
    if n_dims <= _DRAWS // 4:
        # Draws with exactly the right covariance leave no error where the posterior is normal.
        half = np.linalg.qr(half)[0] * np.sqrt(len(half))
    return np.concatenate([half, -half])
