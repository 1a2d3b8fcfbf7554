"""Rows that repeat another exactly, more often than people who think alike would bring about.

On a short test many people hand in the same sheet honestly, so no repeat can be judged alone. A *pattern* is
a distinct row of answers. In the model, t people gave a pattern independently, and each row was entered again
with a chance r that is learnt from the whole file. If e people are expected to give the pattern, t is
geometric with the ratio q = e / (1 + e). For a pattern with m rows,

    P(t, m) is proportional to q^(t - 1) C(m - 1, t - 1) (1 - r)^t r^(m - t).
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln, logsumexp

from foilscope.arrays import Counts, Floats, Indices, LogProbabilities
from foilscope.screening.sheets import Sheets, answer_hashes, hash_sheets

# The chances r that are compared. The first stands for a file without repeats.
_RATES = np.geomspace(1e-4, 0.5, 25)
# So many patterns must be repeated, since a single one that several people gave may be a rare rule.
_FEWEST_PATTERNS = 3
# A pattern with more rows is left to the model of misconceptions, which can judge so large a group.
_MOST_ROWS = 12
# A pattern is judged only if fewer people than this are expected to give it. For commoner ones, a surplus
# says more about the fit of the curves than about the rows.
_MOST_EXPECTED = 0.25


@dataclass(frozen=True)
class Repeats:
    """The repeats among some sheets.

    groups   the sheets of each pattern that was probably repeated
    surplus  those of them beyond the likeliest number of independent people, which add no evidence
    """

    groups: list[Indices] = field(default_factory=list)
    surplus: Indices = field(default_factory=lambda: np.empty(0, dtype=int))


def find_repeats(sheets: Sheets) -> Repeats:
    """Fit the rate r to `sheets` by maximum likelihood, and take each pattern's likeliest t at that rate."""
    hashes = hash_sheets(sheets.choices)
    # One person may well answer the same way twice, so only one of a person's equal sheets counts.
    with_person = np.column_stack([hashes, sheets.person.astype(np.uint64)])
    _, rows = np.unique(with_person, axis=0, return_index=True)
    patterns = np.unique_all(hashes[rows])
    if patterns.counts.max() == 1:
        return Repeats()

    expected = _expected_counts(sheets, rows[patterns.indices], patterns.counts)
    judged = np.flatnonzero((patterns.counts <= _MOST_ROWS) & (expected < _MOST_EXPECTED))
    if len(judged) < _FEWEST_PATTERNS:
        return Repeats()
    n_rows = patterns.counts[judged]
    log_joint = _log_joint(n_rows, expected[judged])
    log_likelihoods = logsumexp(log_joint, axis=2).sum(axis=1)
    at_best_rate = log_joint[log_likelihoods.argmax()]

    n_independent = at_best_rate.argmax(axis=1) + 1
    is_repeated = n_independent < n_rows
    if is_repeated.sum() < _FEWEST_PATTERNS:
        return Repeats()
    groups, surplus = [], []
    for pattern, n_kept in zip(judged[is_repeated], n_independent[is_repeated], strict=True):
        group = np.sort(rows[patterns.inverse_indices == pattern])
        groups.append(group)
        surplus.append(group[n_kept:])
    return Repeats(groups, np.concatenate(surplus))


def _log_joint(n_rows: Counts, expected: Floats) -> LogProbabilities:
    """Return the module's log P(t, m) as (rates, patterns, t), for t from 1 to the most rows.

    n_rows    (patterns,) m
    expected  (patterns,) e
    """
    m = n_rows[:, None]
    t = np.arange(1, n_rows.max() + 1)
    n_repeats = np.maximum(m - t, 0)
    log_binomial = gammaln(m) - gammaln(t) - gammaln(n_repeats + 1)
    log_ratio = np.log(expected / (1 + expected))[:, None]
    without_rate = np.where(t <= m, (t - 1) * log_ratio + log_binomial, -np.inf)

    rates = _RATES[:, None, None]
    return without_rate + t * np.log1p(-rates) + n_repeats * np.log(rates)


def _expected_counts(sheets: Sheets, examples: Indices, n_rows: Counts) -> Floats:
    """Return e, the number of people expected to give each pattern, as (patterns,).

    People who share an idea also hand in *neighbours*, sheets that differ from the pattern in one answer, and
    a repeated row has none. For each person with the pattern, (1 - p) / p would differ on an item whose
    answer has the chance p. So with N rows in all,

        e = N P(pattern | ability alone) + neighbours / (1 + sum over items of (1 - p) / p).

    examples  (patterns,) a sheet that has the pattern
    n_rows    (patterns,) how many have it
    """
    choices = sheets.choices[examples]
    posterior = sheets.posterior[examples]
    hashes = hash_sheets(choices)
    of_answer = answer_hashes(choices.shape[1])

    n_neighbours = np.zeros(len(examples))
    odds = np.zeros(len(examples))
    for item, choice in enumerate(choices.T):
        # Patterns that are equal but for this item form a family, and are each other's neighbours.
        without_item = hashes - of_answer[item, choice]
        _, family = np.unique(without_item, return_inverse=True)
        n_neighbours += np.bincount(family, n_rows)[family] - n_rows

        inverse_chance = (posterior * np.exp(-sheets.log_curves[item, choice])).sum(axis=1)
        odds += (inverse_chance - 1) * (choice >= 0)

    by_ability = n_rows.sum() * np.exp(sheets.log_chances[examples])
    # The chance of a long sheet underflows, and its logarithm is needed.
    return by_ability + n_neighbours / (odds + 1) + 1e-100
