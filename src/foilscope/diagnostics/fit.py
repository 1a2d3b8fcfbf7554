"""How well the curves fit each item and each person. Only answers that chose an option count."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.core.quadrature import sum_by_person
from foilscope.diagnostics.strata import NODES, Strata, ability_model
from foilscope.parallel import block_threads

# Cells that expect fewer answers than this are joined within their stratum, as chi-square needs.
_LEAST_EXPECTED = 3.0
# Steps of iterative proportional fitting. The margins nearly agree from the start, so a few are enough.
_RAKING_STEPS = 8
# With fewer answers than this, a person's lz is too far from normal to report.
_FEWEST_ANSWERS = 5
_PERSONS_AT_ONCE = 25_000


def item_fit(layout: Layout, probabilities: Floats, strata: Strata, flexibility: float) -> pd.DataFrame:
    """A row per item: Pearson's chi-square over strata and options, and the size of the misfit.

    layout         the items' options
    probabilities  (rows, nodes) their curves
    strata         the answers, counted by ability on the other items
    flexibility    a curve's effective number of parameters, which is taken off the degrees of freedom

    The root mean square deviation is between observed and expected shares, over options and people, less
    the part that chance explains: RMSD² = mean((observed - expected)²) * (1 - df / chi-square).
    """
    # Tables are (items, strata, options).
    observed = strata.counts
    expected = _expected_counts(layout, probabilities, strata)
    squared_gaps = (observed - expected) ** 2
    is_large = expected >= _LEAST_EXPECTED
    chi2 = (squared_gaps / np.where(is_large, expected, np.inf)).sum(axis=(1, 2))

    joined_observed = observed.sum(axis=2, where=~is_large)
    joined_expected = expected.sum(axis=2, where=~is_large)
    has_joined = (joined_expected >= 1) & is_large.any(axis=2)
    chi2 += ((joined_observed - joined_expected) ** 2 / np.where(has_joined, joined_expected, np.inf)).sum(1)

    free_cells = np.maximum(is_large.sum(axis=2) + has_joined - 1, 0).sum(axis=1)
    # A curve cannot use more parameters than it has cells, and one option's follows from the others'.
    parameters = np.minimum(is_large.sum(axis=1), flexibility)
    freedom = free_cells - (parameters.sum(axis=1) - parameters.max(axis=1))
    freedom = np.where(freedom >= 1, freedom, np.nan)

    n_cells = strata.sizes.sum(axis=1) * observed.any(axis=1).sum(axis=1)
    mean_square = (squared_gaps.sum(axis=2) / np.maximum(strata.sizes, 1)).sum(axis=1) / np.maximum(
        n_cells, 1
    )
    rmsd = np.sqrt(mean_square * (1 - freedom / np.maximum(chi2, freedom)))
    chi2[np.isnan(freedom)] = np.nan
    return pd.DataFrame(
        {"fit_chi2": chi2, "fit_df": freedom, "fit_p": chdtrc(freedom, chi2), "fit_rmsd": rmsd}
    )


def _expected_counts(layout: Layout, probabilities: Floats, strata: Strata) -> Floats:
    """(items, strata, options). Only the curves' shapes are on trial, so the margins are made to agree."""
    n_items, _, width = strata.counts.shape
    curves = np.zeros((n_items, width, len(NODES)))
    curves[np.arange(width) < layout.n_options[:, None]] = probabilities + 1e-12
    expected = strata.densities @ curves.swapaxes(1, 2)
    for _ in range(_RAKING_STEPS):
        for axis in (1, 2):
            margin = strata.counts.sum(axis=axis, keepdims=True)
            expected *= margin / np.maximum(expected.sum(axis=axis, keepdims=True), 1e-300)
    return expected


def person_fit(layout: Layout, probabilities: Floats, codes: Ints) -> pd.DataFrame:
    """A row per person: whether their answers are less likely than their ability leads one to expect.

    layout         the items' options
    probabilities  (rows, nodes) their curves
    codes          (persons, items) the answers

    The columns are:

    answers    how many options they chose; under five, the rest is missing
    lz         the standardised log-likelihood, with Snijders' correction for ability being estimated
    p_value    the chance of so low an lz, allowing for its skew
    surprise   the effect size: their answers' surprisal over its expected value, so 1 is typical
    """
    model, terms = ability_model(layout, probabilities), _terms_by_option(layout, probabilities)
    node_numbers = np.arange(len(NODES), dtype=np.float32)
    figures = np.empty((4, len(codes)))

    def fit_block(start: int) -> None:
        block = codes[start : start + _PERSONS_AT_ONCE]
        # Each person is judged at the node nearest their expected ability.
        nearest = np.round(model.posterior(block).probabilities @ node_numbers).astype(np.uint8)
        sums = np.empty((len(block), terms.shape[2]))
        for node in np.unique(nearest):
            persons = np.flatnonzero(nearest == node)
            sums[persons] = sum_by_person(block[persons], layout.lookup, terms[node])
        figures[:, start : start + len(block)] = _snijders(sums)

    with block_threads() as mapper:
        list(mapper(fit_block, range(0, len(codes), _PERSONS_AT_ONCE)))
    answers, lz, p_value, surprise = figures
    columns = {"answers": answers.astype(int), "lz": lz, "p_value": p_value, "surprise": surprise}
    return pd.DataFrame(columns, copy=False)


def _terms_by_option(layout: Layout, probabilities: Floats) -> Floats:
    """(nodes, rows, 11): what choosing each option adds to the sums that `_snijders` takes."""

    def item_mean(values: Floats) -> Floats:
        return layout.item_sums(probabilities * values)[layout.item_of]

    logs = np.log(probabilities.clip(min=1e-12))
    slopes = np.gradient(logs, NODES, axis=1)
    entropy = -item_mean(logs)
    u, v = logs + entropy, slopes - item_mean(slopes)
    moments = [u * u, u * v, v * v, u * u * u, u * u * v, u * v * v, v * v * v]
    return np.ascontiguousarray(np.array([np.ones_like(u), entropy, u, v, *map(item_mean, moments)]).T)


def _snijders(sums: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Each person's number of answers, lz, p-value and surprise, from their sums (persons, 11).

    At the person's ability, let u be an answer's log-probability less its mean, and v the derivative of that
    log-probability by ability. The sums run over the answers: of one, the item's entropy, u, v, and the
    item's expected products of two and of three of u and v.

    The statistic is W = sum of (u - c v), with c = cov(u, v) / var(v), which an error in ability does not
    move (Snijders, 2001). lz is W over its standard deviation, and the surprise is 1 - W / the entropy.
    """
    answers, entropy, u, v, uu, uv, vv, uuu, uuv, uvv, vvv = sums.T
    c = uv / np.maximum(vv, 1e-12)
    statistic = u - c * v
    variance = uu - c * uv
    variance[(answers < _FEWEST_ANSWERS) | (variance < 1e-9)] = np.nan
    sd = np.sqrt(variance)
    third_moment = uuu - c * (3 * uuv - c * (3 * uvv - c * vvv))
    lz = statistic / sd
    p_value = upper_tail(-lz, -third_moment / (variance * sd))
    surprise = np.where(np.isnan(lz), np.nan, 1 - statistic / np.maximum(entropy, 1e-12))
    return answers, lz, p_value, surprise


def upper_tail(z: Floats, skew: Floats) -> Floats:
    """The chance that a standardised variable with this positive skew exceeds z (Wilson and Hilferty)."""
    skew = np.maximum(skew, 1e-6)
    return ndtr(-(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6))
