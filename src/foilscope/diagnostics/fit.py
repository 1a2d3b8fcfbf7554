"""How well the curves fit each item and each person. Only answers that chose an option count."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout, person_blocks
from foilscope.diagnostics.strata import NODES, Strata, likelihoods

ITEM_COLUMNS = ("fit_chi2", "fit_df", "fit_p", "fit_rmsd")
# Cells that expect fewer answers than this are joined within their stratum, as chi-square needs.
_LEAST_EXPECTED = 3.0
_RAKING_STEPS = 8
_FEWEST_ANSWERS = 5
_PERSONS_AT_ONCE = 100_000


def item_fit(layout: Layout, probabilities: Floats, strata: Strata, flexibility: float) -> pd.DataFrame:
    """A row per item: Pearson's chi-square over strata and options, and the size of the misfit.

    probabilities  (rows, nodes) the curves
    flexibility    their effective number of parameters, which is taken off the degrees of freedom

    The root mean square deviation is between observed and expected shares, over options and people, less
    the part that chance explains: RMSD² = mean((observed - expected)²) * (1 - df / chi-square).
    """
    rows = []
    for place, n_options in enumerate(layout.n_options):
        filled = strata.sizes[place] > 0
        observed = strata.counts[place, filled, :n_options]
        shares = strata.densities[place, filled] @ probabilities[layout.rows(place)].T
        chosen = observed.any(axis=0)
        rows.append(_pearson(observed[:, chosen], shares[:, chosen], flexibility))
    return pd.DataFrame(rows, columns=ITEM_COLUMNS)


def _pearson(observed: Floats, shares: Floats, flexibility: float) -> tuple[float, ...]:
    """Both arrays are (strata, options)."""
    undefined = (np.nan,) * len(ITEM_COLUMNS)
    if observed.shape[1] < 2:
        return undefined
    # Only the curves' shapes are on trial, so each option's total is made to agree.
    sizes, expected = observed.sum(axis=1, keepdims=True), shares + 1e-12
    for _ in range(_RAKING_STEPS):
        expected *= observed.sum(axis=0) / expected.sum(axis=0)
        expected *= sizes / expected.sum(axis=1, keepdims=True)

    large = expected >= _LEAST_EXPECTED
    joined_observed, joined_expected = (cells.sum(axis=1, where=~large) for cells in (observed, expected))
    joined = (joined_expected >= 1) & large.any(axis=1)
    chi2 = ((observed - expected) ** 2 / expected).sum(where=large)
    chi2 += ((joined_observed - joined_expected)[joined] ** 2 / joined_expected[joined]).sum()

    free_cells = np.maximum(large.sum(axis=1) + joined - 1, 0).sum()
    # A curve cannot use more parameters than it has cells, and one option's follows from the others'.
    parameters = np.minimum(large.sum(axis=0), flexibility)
    freedom = free_cells - (parameters.sum() - parameters.max())
    if freedom < 1:
        return undefined
    mean_square = ((observed - expected) ** 2 / sizes).sum() / (sizes.sum() * observed.shape[1])
    rmsd = np.sqrt(mean_square * (1 - freedom / max(chi2, freedom)))
    return chi2, freedom, chdtrc(freedom, chi2), rmsd


def person_fit(layout: Layout, probabilities: Floats, codes: Ints) -> pd.DataFrame:
    """A row per person: whether their answers are less likely than their ability leads one to expect.

    answers    how many options they chose; under five, the rest is missing
    lz         the standardised log-likelihood, with Snijders' correction for ability being estimated
    p_value    the chance of so low an lz, allowing for its skew
    surprise   the effect size: their answers' surprisal over its expected value, so 1 is typical

    At the person's ability, let l be each answer's log-probability less its mean, and s the derivative of
    that log-probability by ability. The statistic is W = sum of (l - c s), with c = cov(l, s) / var(s), which
    an error in ability does not move. lz is W over its standard deviation, and the surprise is
    1 - W / the summed entropies.
    """
    terms = _person_terms(layout, probabilities)
    parts = np.array_split(codes, len(codes) // _PERSONS_AT_ONCE + 1)
    sums = np.concatenate([_person_sums(layout, probabilities, terms, part) for part in parts])
    answers, entropy, l, s, ll, ls, ss, lll, lls, lss, sss = sums.T  # noqa: E741 (as in the formula)

    c = ls / np.maximum(ss, 1e-12)
    variance = ll - c * ls
    variance[(answers < _FEWEST_ANSWERS) | (variance < 1e-9)] = np.nan
    statistic = l - c * s
    lz = statistic / np.sqrt(variance)
    skew = (lll - 3 * c * lls + 3 * c**2 * lss - c**3 * sss) / variance**1.5
    surprise = np.where(np.isnan(lz), np.nan, 1 - statistic / np.maximum(entropy, 1e-12))
    p_value = upper_tail(-lz, -skew)
    return pd.DataFrame({"answers": answers.astype(int), "lz": lz, "p_value": p_value, "surprise": surprise})


def upper_tail(z: Floats, skew: Floats) -> Floats:
    """The chance of exceeding z, for a standardised variable with a long upper tail (Wilson and Hilferty)."""
    skew = np.maximum(skew, 1e-6)
    return ndtr(-(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6))


def _person_terms(layout: Layout, probabilities: Floats) -> Floats:
    """(nodes, rows, terms): what choosing each option adds to the sums that `person_fit` unpacks."""

    def mean(values: Floats) -> Floats:
        return layout.item_sums(probabilities * values)[layout.item_of]

    logs = np.log(probabilities.clip(min=1e-12))
    slopes = np.gradient(logs, NODES, axis=1)
    l, s = logs - mean(logs), slopes - mean(slopes)  # noqa: E741
    moments = [mean(l**a * s ** (order - a)) for order in (2, 3) for a in range(order, -1, -1)]
    return np.ascontiguousarray(np.array([np.ones_like(l), -mean(logs), l, s, *moments]).T)


def _person_sums(layout: Layout, probabilities: Floats, terms: Floats, codes: Ints) -> Floats:
    """(persons, terms), each at the node nearest the person's expected ability."""
    posteriors = likelihoods(layout, probabilities, codes) * np.exp(-(NODES**2) / 2)
    nearest = np.round(posteriors @ np.arange(len(NODES)) / posteriors.sum(axis=1))
    sums = np.empty((len(codes), terms.shape[2]))
    for node in np.unique(nearest).astype(int):
        persons = np.flatnonzero(nearest == node)
        for block in person_blocks(codes[: len(persons)]):
            sums[persons[block]] = layout.one_hot(codes[persons[block]]) @ terms[node]
    return sums
