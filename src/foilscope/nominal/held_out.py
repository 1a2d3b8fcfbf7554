"""How well fits of each number of dimensions predict people whom they have not seen."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.nominal.result import Nominal
from foilscope.progress import Progress
from foilscope.responses import Missing, Responses


def cross_validate(
    responses: Responses,
    fit: Callable[[Responses, int], Nominal],
    most_dims: int,
    folds: int,
    seed: int,
    progress: Progress,
) -> pd.DataFrame:
    """A row for each number of dimensions allowed, from none to `most_dims`.

    kept            how many of them the fits kept, on average over the folds
    log_likelihood  per held-out person, in nats
    gain, gain_se   over the row before, with the standard error of that paired difference

    `fit` takes the training rows and the number of dimensions to allow. Rows with one id share a fold.
    """
    responses = responses.take(responses.answered)
    person, ids = pd.factorize(responses.persons)
    fold_of = np.random.default_rng(seed).permutation(len(ids))[person] % folds
    logs, kept = np.empty((most_dims + 1, responses.n_persons)), np.zeros((most_dims + 1, folds))
    for fold in range(folds):
        unseen = fold_of == fold
        training, test = responses.take(~unseen), responses.take(unseen)
        logs[0, unseen] = _independent(training, test)
        for dims in range(1, most_dims + 1):
            model = fit(training, dims)
            logs[dims, unseen], kept[dims, fold] = model.log_likelihood(test), model.n_dims
            progress("Held-out fits", fold * most_dims + dims, folds * most_dims)

    gains = np.diff(logs, axis=0, prepend=np.nan)
    columns = {
        "kept": kept.mean(axis=1),
        "log_likelihood": logs.mean(axis=1),
        "gain": gains.mean(axis=1),
        "gain_se": gains.std(axis=1, ddof=1) / np.sqrt(responses.n_persons),
    }
    return pd.DataFrame(columns, pd.RangeIndex(most_dims + 1, name="dims"))


def _independent(training: Responses, test: Responses) -> Floats:
    """(persons,): the log-likelihood if everyone had the same chances, with half a count added to each."""
    logs = np.zeros(test.n_persons)
    for counts, column in zip(training.counts, test.codes.T, strict=True):
        shares = (counts + 0.5) / (counts + 0.5).sum()
        logs += np.append(np.log(shares), np.zeros(len(Missing)))[column]
    return logs
