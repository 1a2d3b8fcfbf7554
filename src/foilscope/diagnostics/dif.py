"""Differential item functioning as testing agencies report it: the Mantel-Haenszel delta and the ETS class.

In each stratum of ability, let a and b be the reference group's right and wrong answers, c and d the focal
group's, and n their sum. The common odds ratio is sum(a d / n) / sum(b c / n), and delta is -2.35 times its
logarithm. A negative delta means that the item is harder for the focal group.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from foilscope.arrays import Ints
from foilscope.diagnostics.option_differences import MOST_STRATA, Contrast
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.responses import Item, Missing

# The scale of delta, the level of its tests and the limits of its classes are those of ETS.
_DELTA_PER_LOGIT = -2.35
_LEVEL = 0.05
# Class B begins at this size of delta. Class C begins at the larger, and must be significantly above B's.
_MODERATE = 1.0
_LARGE = 1.5


def dif_table(
    items: Sequence[Item],
    codes: Ints,
    groups: Ints,
    group_names: Sequence[str],
    reference: int,
    contrasts: Sequence[Contrast],
    thresholds: Thresholds,
) -> pd.DataFrame:
    """A row per keyed item and focal group.

    codes      (persons, items) the answers
    groups     (persons,) each one's place among `group_names`; `reference` is such a place too
    contrasts  each item's answers, counted by estimated ability

    Matching on the total score is the field's standard, but on a short test it overstates the DIF of good
    items between unequal groups, and among many items some reach class C by chance. So C is `serious` only
    if matching on estimated ability gives at least B the same way, after Bonferroni's correction.
    """
    keyed = [place for place, item in enumerate(items) if item.key]
    names = np.array(group_names, dtype=object)
    # Tables are (keyed items, strata, groups, 2), with the numbers wrong and right.
    by_ability = np.zeros((len(keyed), MOST_STRATA, len(names), 2), dtype=int)
    for table, place in zip(by_ability, keyed, strict=True):
        counts, is_key = contrasts[place].counts, items[place].is_key
        table[: len(counts)] = counts @ np.column_stack([~is_key, is_key])
    # Totals on different forms cannot be compared.
    one_form = (codes.min(axis=0)[keyed] > Missing.NOT_SHOWN).all()
    by_total = _tables_by_total(items, keyed, codes, groups, len(names)) if one_form else by_ability

    # On an item that the reference group did not meet, the largest group that did takes its place.
    sizes = by_ability.sum(axis=(1, 3))
    references = np.where(sizes[:, reference] > 0, reference, sizes.argmax(axis=1))
    item, focal = np.nonzero(np.arange(len(names)) != references[:, None])
    against = references[item]
    found = deltas(by_total[item, :, against], by_total[item, :, focal])
    check = deltas(by_ability[item, :, against], by_ability[item, :, focal])
    significant = check["p_value"] * check["p_value"].count() < thresholds.group_significance
    confirmed = significant & (check["class"] != "A") & (check["delta"] * found["delta"] > 0)

    item_names = np.array([items[place].name for place in keyed], dtype=object)
    labels = pd.DataFrame({"item": item_names[item], "group": names[focal], "reference": names[against]})
    return labels.join(found).assign(serious=(found["class"] == "C") & confirmed)


def _tables_by_total(
    items: Sequence[Item], keyed: list[int], codes: Ints, groups: Ints, n_groups: int
) -> Ints:
    """(keyed items, total scores, groups, 2): the numbers wrong and right. A missing answer is wrong."""
    right = [np.append(items[place].is_key, [False] * len(Missing)).take(codes[:, place]) for place in keyed]
    totals = np.sum(right, axis=0)
    shape = (totals.max() + 1, n_groups, 2)
    cells = 2 * (totals * n_groups + groups)
    return np.array([np.bincount(cells + own, minlength=np.prod(shape)).reshape(shape) for own in right])


def deltas(reference: Ints, focal: Ints) -> pd.DataFrame:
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
    # The letters are Robins, Breslow and Greenland's.
    r, s = a * d / n, b * c / n
    p, q = (a + d) / n, (b + c) / n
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


def serious_dif(table: pd.DataFrame | None) -> pd.DataFrame:
    """The serious rows of a table of deltas, the largest first, each with a sentence as `detail`."""
    if table is None:
        return pd.DataFrame(columns=["item", "group", "reference", "delta", "detail"])
    serious = table[table["serious"]].sort_values("delta", key=abs, ascending=False, ignore_index=True)
    return serious.assign(detail=[_describe(row) for _, row in serious.iterrows()])


def _describe(row: pd.Series) -> str:
    return (
        f"At equal ability it is much {'harder' if row['delta'] < 0 else 'easier'} for group {row['group']} "
        f"than for group {row['reference']} (Mantel-Haenszel delta {row['delta']:+.2f}, from "
        f"{row['delta_low']:+.2f} to {row['delta_high']:+.2f}: class C). Have it reviewed for fairness."
    )
