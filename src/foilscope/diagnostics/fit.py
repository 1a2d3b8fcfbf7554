"""How well the curves fit each item and each person. Only answers that chose an option count.

An item is tested by Pearson's chi-square over strata of ability, and a person by the standardised
log-likelihood lz with Snijders' (2001) correction. Each test comes with an effect size, since a large sample
makes any misfit significant.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from foilscope.arrays import Codes, Floats, Probabilities
from foilscope.core.quadrature import sum_by_person
from foilscope.diagnostics.strata import NODES, OptionCurves, Strata
from foilscope.parallel import block_threads

# Cells that expect fewer answers than this are joined within their stratum, as chi-square needs.
_LEAST_EXPECTED = 3.0
# The joined cell is left out if it still expects fewer answers than this.
_LEAST_EXPECTED_JOINED = 1.0
# The steps of iterative proportional fitting. The margins nearly agree from the start, so a few are enough.
_RAKING_STEPS = 8
# The fewest answers for which a person's lz is reported. With fewer it is too far from normal.
_FEWEST_ANSWERS = 5
_PERSONS_AT_ONCE = 25_000


def item_fit(curves: OptionCurves, strata: Strata, flexibility: float) -> pd.DataFrame:
    """Test each item's counts, by stratum and option, against its curves.

    curves       the curves on trial
    strata       the answers, counted by ability on the other items
    flexibility  a curve's effective number of parameters, which is taken off the degrees of freedom

    Returns a row per item, which is missing where no degree of freedom is left:

    fit_chi2, fit_df, fit_p  Pearson's chi-square, sum((observed - expected)² / expected), and its test
    fit_rmsd                 the root mean square gap between observed and expected shares, over options and
                             people, less the part that chance explains: sqrt(mean(gap²) * (1 - df / chi2))
    """
    # These tables are (items, strata, options).
    observed = strata.counts
    expected = _expected_counts(curves, strata)
    squared_gaps = (observed - expected) ** 2
    is_large = expected >= _LEAST_EXPECTED
    chi2 = (squared_gaps / np.where(is_large, expected, np.inf)).sum(axis=(1, 2))

    # The small cells of a stratum make one more cell, so these are (items, strata).
    joined_observed = observed.sum(axis=2, where=~is_large)
    joined_expected = expected.sum(axis=2, where=~is_large)
    has_joined = (joined_expected >= _LEAST_EXPECTED_JOINED) & is_large.any(axis=2)
    joined_squares = (joined_observed - joined_expected) ** 2
    chi2 += (joined_squares / np.where(has_joined, joined_expected, np.inf)).sum(axis=1)

    cells_by_stratum = is_large.sum(axis=2) + has_joined
    free_cells = np.maximum(cells_by_stratum - 1, 0).sum(axis=1)
    # A curve cannot use more parameters than it has cells, and one option's curve follows from the others'.
    parameters_by_option = np.minimum(is_large.sum(axis=1), flexibility)
    n_parameters = parameters_by_option.sum(axis=1) - parameters_by_option.max(axis=1)
    freedom = free_cells - n_parameters
    freedom = np.where(freedom >= 1, freedom, np.nan)

    # A stratum of n people adds n (gap in counts / n)² for each option that anyone chose.
    squared_share_gaps = squared_gaps.sum(axis=2) / np.maximum(strata.sizes, 1)
    n_chosen_options = observed.any(axis=1).sum(axis=1)
    n_terms = strata.sizes.sum(axis=1) * n_chosen_options
    mean_square = squared_share_gaps.sum(axis=1) / np.maximum(n_terms, 1)
    rmsd = np.sqrt(mean_square * (1 - freedom / np.maximum(chi2, freedom)))

    chi2[np.isnan(freedom)] = np.nan
    p_values = chdtrc(freedom, chi2)
    return pd.DataFrame({"fit_chi2": chi2, "fit_df": freedom, "fit_p": p_values, "fit_rmsd": rmsd})


def _expected_counts(curves: OptionCurves, strata: Strata) -> Floats:
    """Return the counts (items, strata, options) that the curves lead one to expect.

    Only the curves' shapes are on trial, so each item's table is scaled to both of its observed margins.
    """
    n_items, _, most_options = strata.counts.shape
    is_option = np.arange(most_options) < curves.layout.n_options[:, None]
    curves_by_item = np.zeros((n_items, most_options, len(NODES)))
    curves_by_item[is_option] = curves.probabilities + 1e-12
    expected = strata.densities @ curves_by_item.swapaxes(1, 2)
    for _ in range(_RAKING_STEPS):
        for axis in (1, 2):
            observed_margin = strata.counts.sum(axis=axis, keepdims=True)
            expected_margin = expected.sum(axis=axis, keepdims=True)
            expected *= observed_margin / np.maximum(expected_margin, 1e-300)
    return expected


def person_fit(curves: OptionCurves, codes: Codes) -> pd.DataFrame:
    """Test whether each person's answers are less likely than their ability leads one to expect.

    curves  the curves of the options
    codes   (persons, items) the answers

    Returns a row per person:

    answers   how many options they chose; under five, the other columns are missing
    lz        the standardised log-likelihood, with Snijders' correction for ability being estimated
    p_value   the chance of so low an lz, allowing for its skew
    surprise  the effect size: their answers' surprisal over its expected value, so 1 is typical
    """
    model = curves.ability_model()
    terms = _terms_by_option(curves)
    node_numbers = np.arange(len(NODES), dtype=np.float32)
    figures = np.empty((4, len(codes)))

    def fit_block(start: int) -> None:
        """Fill in the figures of a block of people, each at the node nearest their expected ability."""
        rows = slice(start, start + _PERSONS_AT_ONCE)
        block = codes[rows]
        nearest_nodes = np.round(model.posterior(block).probabilities @ node_numbers).astype(np.uint8)
        sums = np.empty((len(block), len(_Terms._fields)))
        for node in np.unique(nearest_nodes):
            persons = np.flatnonzero(nearest_nodes == node)
            sums[persons] = sum_by_person(block[persons], curves.layout.lookup, terms[node])
        figures[:, rows] = _snijders(_Terms(*sums.T))

    with block_threads() as mapper:
        list(mapper(fit_block, range(0, len(codes), _PERSONS_AT_ONCE)))
    answers, lz, p_value, surprise = figures
    columns = {"answers": answers.astype(int), "lz": lz, "p_value": p_value, "surprise": surprise}
    return pd.DataFrame(columns, copy=False)


class _Terms(NamedTuple):
    """What one answer adds to the sums behind lz, or those sums over a person's answers.

    answers  one
    entropy  the item's entropy, which is the mean of minus the log-probability of its answer
    u        the answer's log-probability, less its mean over the item's options
    v        the derivative of that log-probability by ability, less its mean
    uu ...   the means over the item's options of these products of u and v
    """

    answers: Floats
    entropy: Floats
    u: Floats
    v: Floats
    uu: Floats
    uv: Floats
    vv: Floats
    uuu: Floats
    uuv: Floats
    uvv: Floats
    vvv: Floats


def _terms_by_option(curves: OptionCurves) -> Floats:
    """Return the `_Terms` of choosing each option at each ability, as (nodes, rows, terms)."""
    layout = curves.layout

    def item_mean(values: Floats) -> Floats:
        return layout.item_sums(curves.probabilities * values)[layout.item_of]

    log_curves = np.log(curves.probabilities.clip(min=1e-12))
    derivatives = np.gradient(log_curves, NODES, axis=1)
    entropy = -item_mean(log_curves)
    u = log_curves + entropy
    v = derivatives - item_mean(derivatives)
    terms = _Terms(
        answers=np.ones_like(u),
        entropy=entropy,
        u=u,
        v=v,
        uu=item_mean(u * u),
        uv=item_mean(u * v),
        vv=item_mean(v * v),
        uuu=item_mean(u * u * u),
        uuv=item_mean(u * u * v),
        uvv=item_mean(u * v * v),
        vvv=item_mean(v * v * v),
    )
    return np.ascontiguousarray(np.array(terms).T)


def _snijders(sums: _Terms) -> tuple[Floats, Floats, Probabilities, Floats]:
    """Return each person's number of answers, lz, p-value and surprise, from their `sums` (persons,).

    The log-likelihood's departure from its mean, u, moves with any error in the person's ability. Snijders
    (2001) takes out its regression on the derivative v, which leaves

        W = u - c v,  with c = uv / vv        lz = W / sqrt(uu - c uv)        surprise = 1 - W / entropy
    """
    c = sums.uv / np.maximum(sums.vv, 1e-12)
    statistic = sums.u - c * sums.v
    variance = sums.uu - c * sums.uv
    variance[(sums.answers < _FEWEST_ANSWERS) | (variance < 1e-9)] = np.nan
    sd = np.sqrt(variance)
    lz = statistic / sd

    # The mean of (u - c v)³. Improbable answers make a long lower tail, so -W has the positive skew.
    third_moment = sums.uuu - c * (3 * sums.uuv - c * (3 * sums.uvv - c * sums.vvv))
    p_value = skewed_upper_tail(-lz, skew=-third_moment / (variance * sd))
    surprise = 1 - statistic / np.maximum(sums.entropy, 1e-12)
    surprise[np.isnan(lz)] = np.nan
    return sums.answers, lz, p_value, surprise


def skewed_upper_tail(z: Floats, skew: Floats) -> Probabilities:
    """Return the chance that a standardised variable with this `skew` exceeds `z`.

    The variable is taken to be gamma, whose cube root is nearly normal (Wilson and Hilferty). A skew that is
    not positive gives the normal tail.
    """
    skew = np.maximum(skew, 1e-6)
    cube_root = np.cbrt(1 + skew * z / 2)
    normal_z = 6 / skew * (cube_root - 1) + skew / 6
    return ndtr(-normal_z)
