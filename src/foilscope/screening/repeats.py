"""Rows that repeat another exactly, more often than people who think alike would bring about.

On a short test many people hand in the same sheet honestly, so no repeat can be judged alone. In the model, t
people gave a pattern of answers independently, with t geometric about the number expected, and each of their
rows was entered again with a chance that is learnt from the whole file.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from foilscope.arrays import Floats, Ints
from foilscope.screening.sheets import Sheets, hash_codes

# The chances of a row being entered again that are compared.
_RATES = np.geomspace(1e-4, 0.5, 25)
# The file must show repeats by this much log-likelihood, in this many patterns, before any row is called one.
# A single pattern that several people gave may be a rare rule.
_LEAST_GAIN, _FEWEST_PATTERNS = 6.0, 3
# More equal sheets than this are enough to be judged as a group, by the model of misconceptions.
_MOST_ROWS = 12
# Only patterns that would seldom turn up at all are judged. For common ones, a surplus says more about the
# fit of the curves than about the rows.
_MOST_EXPECTED = 0.25


@dataclass(frozen=True)
class Repeats:
    """groups, the rows of each pattern that was probably repeated; surplus, the rows that add no evidence."""

    groups: list[Ints]
    surplus: Ints


def find_repeats(sheets: Sheets) -> Repeats:
    """With m rows of a pattern and rate r, t has the weight q^t * C(m - 1, t - 1) * (1 - r)^t * r^(m - t),
    where q = expected / (1 + expected).
    """
    codes = hash_codes(sheets.choices.shape[1])
    by_item = codes[np.arange(len(codes)), sheets.choices]
    hashes = by_item.sum(axis=1)
    # One person may well answer the same way twice.
    _, rows = np.unique(np.c_[hashes, sheets.person.astype(np.uint64)], axis=0, return_index=True)
    _, first, pattern, counts = np.unique(hashes[rows], True, True, True)
    if counts.max() == 1:
        return Repeats([], np.empty(0, dtype=int))

    expected = _expected_counts(sheets, rows[first], counts, by_item)
    judged = np.flatnonzero((counts <= _MOST_ROWS) & (expected < _MOST_EXPECTED))
    m, t = counts[judged, None], np.arange(1, min(counts.max(), _MOST_ROWS) + 1)
    log_fresh = (t - 1) * np.log(expected / (1 + expected))[judged, None]
    log_fresh += np.where(t <= m, gammaln(m) - gammaln(t) - gammaln(np.maximum(m - t, 0) + 1), -np.inf)

    def log_weights(rate: float) -> Floats:
        return log_fresh + t * np.log1p(-rate) + (m - t) * np.log(rate)

    fits = [np.logaddexp.reduce(log_weights(rate), axis=1).sum() for rate in _RATES]
    if max(fits) - fits[0] < _LEAST_GAIN:
        return Repeats([], np.empty(0, dtype=int))
    n_independent = t[log_weights(_RATES[np.argmax(fits)]).argmax(axis=1)]
    repeated = np.flatnonzero(n_independent < counts[judged])
    if len(repeated) < _FEWEST_PATTERNS:
        return Repeats([], np.empty(0, dtype=int))
    groups = [np.sort(rows[pattern == judged[at]]) for at in repeated]
    surplus = [group[n_independent[at] :] for at, group in zip(repeated, groups, strict=True)]
    return Repeats(groups, np.concatenate([np.empty(0, dtype=int), *surplus]))


def _expected_counts(sheets: Sheets, examples: Ints, counts: Ints, by_item: Ints) -> Floats:
    """How many people would give each pattern: by ability alone, plus what its neighbours suggest.

    People who share an idea also hand in sheets that differ from the pattern in one answer, and a repeated
    row has no such neighbours. For each person with the pattern, (1 - p) / p would differ on an item whose
    answer has chance p.
    """
    hashes = by_item[examples].sum(axis=1)
    n_neighbours, odds = np.zeros((2, len(examples)))
    posterior = sheets.posterior[examples]
    for item, choice in enumerate(sheets.choices[examples].T):
        _, alike = np.unique(hashes - by_item[examples, item], return_inverse=True)
        n_neighbours += np.bincount(alike, counts)[alike] - counts
        inverse_chance = (posterior * np.exp(-sheets.log_curves[item, choice].clip(-9))).sum(axis=1)
        odds += (inverse_chance - 1) * (choice >= 0)
    return counts.sum() * np.exp(sheets.log_chances[examples]) + n_neighbours / (odds + 1) + 1e-100
