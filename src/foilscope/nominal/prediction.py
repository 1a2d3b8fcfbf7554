"""New people under a fitted model: their abilities, how likely their answers are, and cross-validation.

Everything here is in the principal basis, where the abilities' prior is a standard normal.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from foilscope.arrays import Codes, Floats, LogProbabilities
from foilscope.nominal import matrices
from foilscope.nominal.persons import Block, ItemTerms
from foilscope.nominal.posterior import Normals, Posterior
from foilscope.nominal.workers import block_rows
from foilscope.progress import Progress
from foilscope.responses import Missing, Responses

# Steps go on until no ability moves by more than this, in prior standard deviations.
_TOLERANCE = 1e-3
_MOST_STEPS = 100
# The importance draws for each person's likelihood.
_DRAWS = 64
# The count added to every option in the model without dimensions, so that an unseen choice stays possible.
_PRIOR_COUNT = 0.5


def ability_normals(posterior: Posterior, codes: Codes) -> Normals:
    """Return the posteriors of new people.

    posterior  a fit in its principal basis
    codes      (persons, items) their answers to its items
    """
    blocks = (normals for _, normals in _scored_blocks(posterior, codes))
    return Normals.joined(blocks, len(codes), posterior.n_dims)


def log_likelihoods(posterior: Posterior, codes: Codes) -> LogProbabilities:
    """Return the log-likelihood (persons,) of each person's answers, with the items at their means.

    The likelihood is the integral of P(answers | theta) N(theta). By importance sampling, it is the mean of
    P(answers | theta) N(theta) / proposal(theta) over draws from the proposal, the person's normal. The
    arguments are those of `ability_normals`.
    """
    draws = _standard_draws(posterior.n_dims)
    logs = np.empty(len(codes))
    for rows, normals in _scored_blocks(posterior, codes):
        covariances = matrices.unpack(normals.covariances.T).astype(float)
        roots = np.linalg.cholesky(covariances)
        abilities = normals.means.T[:, None] + draws @ roots.mT

        # The log of N(theta) / proposal(theta), as (persons, draws).
        log_weights = ((draws**2).sum(axis=1) - (abilities**2).sum(axis=2)) / 2
        log_weights += np.log(np.einsum("pdd->pd", roots)).sum(axis=1, keepdims=True)
        _add_log_chances(log_weights, posterior, codes[rows], abilities)
        logs[rows] = logsumexp(log_weights, axis=1, b=1 / _DRAWS)
    return logs


def _scored_blocks(posterior: Posterior, codes: Codes) -> Iterator[tuple[slice, Normals]]:
    """Yield the rows of each block and its posteriors, by repeating the person step with the items held."""
    n_options = posterior.layout.n_options
    terms = ItemTerms.from_normals(posterior.weights, matrices.pack(posterior.covariances))
    for rows in block_rows(codes, n_options):
        prior_means = np.zeros((rows.stop - rows.start, posterior.n_dims))
        block = Block(codes[rows], n_options, prior_means)
        for _ in range(_MOST_STEPS):
            block.step(terms)
            if np.abs(block.moves).max(initial=0) < _TOLERANCE:
                break
        yield rows, block.normals()


def _standard_draws(n_dims: int) -> Floats:
    """Return fixed standard normal draws (draws, dims), in opposite pairs."""
    half = np.random.default_rng(0).standard_normal((_DRAWS // 2, n_dims))
    if n_dims <= _DRAWS // 4:
        # Draws with exactly the right covariance leave no error where the posterior is normal.
        half = np.linalg.qr(half).Q * np.sqrt(len(half))
    return np.concatenate([half, -half])


def _add_log_chances(total: Floats, posterior: Posterior, codes: Codes, abilities: Floats) -> None:
    """Add log P(answers | theta) to `total` (persons, draws), at the `abilities` (persons, draws, dims)."""
    for item, answers in enumerate(codes.T):
        persons = np.flatnonzero(answers >= 0)
        weights = posterior.weights[posterior.layout.rows(item)]
        tendencies = np.tensordot(weights[:, :-1], abilities[persons], axes=(1, 2))
        tendencies += weights[:, -1, None, None]
        chosen = tendencies[answers[persons], np.arange(len(persons))]
        total[persons] += chosen - np.log(np.exp(tendencies).sum(axis=0))


class Predictor(Protocol):
    """What cross-validation needs of a fit, such as a `Nominal`."""

    @property
    def n_dims(self) -> int:
        """The number of dimensions that it kept."""

    def log_likelihood(self, responses: Responses) -> pd.Series:
        """Return the log-likelihood of each person in `responses`."""


def cross_validate(
    responses: Responses,
    fit: Callable[[Responses, int], Predictor],
    *,
    most_dims: int,
    folds: int,
    seed: int,
    progress: Progress,
) -> pd.DataFrame:
    """Measure how well fits of each number of dimensions predict people whom they have not seen.

    responses  the answers. Rows with one id share a fold.
    fit        takes the training rows and the number of dimensions to allow
    most_dims  the largest such number
    folds      the number of folds
    seed       for dealing the people to the folds
    progress   is told of each fit

    The result has a row for each number of dimensions allowed, from none up, and these columns:

    kept            how many of them the fits kept, on average over the folds
    log_likelihood  per held-out person, in nats
    gain, gain_se   over the row before, with the standard error of that paired difference
    """
    responses = responses.take(responses.answered)
    person_of_row, ids = pd.factorize(responses.persons)
    fold_of_person = np.random.default_rng(seed).permutation(len(ids)) % folds

    logs = np.empty((most_dims + 1, responses.n_persons))
    kept = np.zeros((most_dims + 1, folds))
    for fold in range(folds):
        held_out = fold_of_person[person_of_row] == fold
        training = responses.take(~held_out)
        test = responses.take(held_out)
        logs[0, held_out] = _log_likelihoods_without_dimensions(training, test)
        for dims in range(1, most_dims + 1):
            model = fit(training, dims)
            logs[dims, held_out] = model.log_likelihood(test)
            kept[dims, fold] = model.n_dims
            progress("Held-out fits", fold * most_dims + dims, folds * most_dims)

    gains = np.diff(logs, axis=0, prepend=np.nan)
    columns = {
        "kept": kept.mean(axis=1),
        "log_likelihood": logs.mean(axis=1),
        "gain": gains.mean(axis=1),
        "gain_se": gains.std(axis=1, ddof=1) / np.sqrt(responses.n_persons),
    }
    return pd.DataFrame(columns, pd.RangeIndex(most_dims + 1, name="dims"))


def _log_likelihoods_without_dimensions(training: Responses, test: Responses) -> LogProbabilities:
    """Return the log-likelihood of each person in `test`, if everyone has the chances seen in `training`."""
    logs = np.zeros(test.n_persons)
    for counts, answers in zip(training.counts, test.codes.T, strict=True):
        smoothed = counts + _PRIOR_COUNT
        # The negative codes of missing answers index from the end, where they find zeros.
        log_chances = np.append(np.log(smoothed / smoothed.sum()), np.zeros(len(Missing)))
        logs += log_chances[answers]
    return logs
