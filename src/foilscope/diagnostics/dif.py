"""Differential item functioning as testing agencies report it: the Mantel-Haenszel delta and the ETS class.

In each stratum of ability, let a and b be the reference group's right and wrong answers, c and d the focal
group's, and n their sum. The common odds ratio is sum(a d / n) / sum(b c / n), and delta is -2.35 times its
logarithm. A negative delta means that the item is harder for the focal group.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from foilscope.arrays import Floats, Ints, Mask

_DELTA_PER_LOGIT = -2.35
_LEVEL = 0.05
# Class B begins at this size of delta. Class C begins at the larger, and must be significantly above B's.
_MODERATE = 1.0
_LARGE = 1.5


def tables_by_total(right: Mask, groups: Ints, n_groups: int) -> Ints:
    """(items, total scores, groups, 2): the numbers wrong and right, from `right` (persons, items)."""
    totals = right.sum(axis=1)
    cells, shape = 2 * (totals * n_groups + groups), (totals.max() + 1, n_groups, 2)
    return np.array([np.bincount(cells + own, minlength=np.prod(shape)).reshape(shape) for own in right.T])


def deltas(reference: Floats, focal: Floats) -> pd.DataFrame:
    """A row per comparison, from two groups' tables (comparisons, strata, 2) of wrong and right answers.

    The 95% interval takes Robins, Breslow and Greenland's variance, and the p-value is that of the
    Mantel-Haenszel chi-square with its continuity correction. All is missing where no stratum tells.
    """
    (b, a), (d, c) = (np.moveaxis(table.astype(float), 2, 0) for table in (reference, focal))
    n = np.maximum(a + b + c + d, 1)
    variance = ((a + b) * (c + d) * (a + c) * (b + d) / (n**2 * np.maximum(n - 1, 1))).sum(axis=1)
    variance[variance == 0] = np.nan
    excess = (a - (a + b) * (a + c) / n).sum(axis=1)
    p_value = chdtrc(1, np.maximum(np.abs(excess) - 0.5, 0) ** 2 / variance)

    # Where one side of the ratio is empty, a stratum with half a person in each cell keeps it finite.
    half = 0.5 * ((a * d).sum(axis=1) * (b * c).sum(axis=1) == 0)
    a, b, c, d = (np.column_stack([cells, half]) for cells in (a, b, c, d))
    n = np.maximum(a + b + c + d, 1)
    r, s, p, q = a * d / n, b * c / n, (a + d) / n, (b + c) / n
    r_sum, s_sum = r.sum(axis=1), s.sum(axis=1)
    log_variance = (
        (p * r).sum(axis=1) / (2 * r_sum**2)
        + (p * s + q * r).sum(axis=1) / (2 * r_sum * s_sum)
        + (q * s).sum(axis=1) / (2 * s_sum**2)
    )
    delta = np.where(np.isnan(variance), np.nan, _DELTA_PER_LOGIT * np.log(r_sum / s_sum))
    error = np.abs(_DELTA_PER_LOGIT) * np.sqrt(log_variance)

    size, margin = np.abs(delta), ndtri(1 - _LEVEL / 2) * error
    negligible = (size < _MODERATE) | (p_value >= _LEVEL)
    large = (size >= _LARGE) & (size - _MODERATE > ndtri(1 - _LEVEL) * error)
    classes = np.select([np.isnan(delta), negligible, large], ["", "A", "C"], "B")
    columns = {"delta": delta, "delta_low": delta - margin, "delta_high": delta + margin}
    return pd.DataFrame(columns | {"p_value": p_value, "class": classes})


def describe(row: pd.Series) -> str:
    """A sentence on a row of the table of deltas."""
    return (
        f"At equal ability it is much {'harder' if row['delta'] < 0 else 'easier'} for group {row['group']} "
        f"than for group {row['reference']} (Mantel-Haenszel delta {row['delta']:+.2f}, from "
        f"{row['delta_low']:+.2f} to {row['delta_high']:+.2f}: class C). Have it reviewed for fairness."
    )
