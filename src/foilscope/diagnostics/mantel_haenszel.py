"""Options that groups choose differently at equal ability, by Mantel and Haenszel's method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout
from foilscope.diagnostics.fit import upper_tail
from foilscope.diagnostics.matching import Matching, match
from foilscope.diagnostics.thresholds import Thresholds

MIN_GROUP = 10
N_BANDS = 5
# A band is cut into at most this many strata, of at least this many people.
_MOST_STRATA_A_BAND = 20
_PEOPLE_A_STRATUM = 20
MOST_STRATA = N_BANDS * _MOST_STRATA_A_BAND


@dataclass(frozen=True)
class Contrast:
    """One item: each group against everyone else, as (groups, options) arrays, missing if not comparable.

    `counts` (strata, groups, options) is what they come from.
    `band_counts` (bands, groups, options) and `band_percentiles` (bands, groups) are for display.
    """

    share: Floats
    others_share: Floats
    odds_ratio: Floats
    p_value: Floats
    counts: Ints
    band_counts: Ints
    band_percentiles: Floats

    @property
    def gap(self) -> Floats:
        return self.share - self.others_share


def compare_groups(
    layout: Layout, probabilities: Floats, codes: Ints, groups: Ints, n_groups: int, thresholds: Thresholds
) -> tuple[list[Contrast], list[Mask]]:
    """Each item's contrast, and which of its cells are flagged. `groups` numbers the rows' groups from 0."""
    anchors = np.ones(codes.shape[1], dtype=bool)
    contrasts = _contrasts(match(layout, probabilities, codes, groups, anchors), codes, groups, n_groups)
    flagged = _flagged(contrasts, thresholds)
    # Items that differ distort the matching, so the worst of them, up to a third of all, are taken out of it.
    worst = np.array(
        [np.abs(one.gap[cells]).max(initial=0) for one, cells in zip(contrasts, flagged, strict=True)]
    )
    anchors = worst <= np.quantile(worst, 2 / 3, method="higher")
    if not anchors.all():
        contrasts = _contrasts(match(layout, probabilities, codes, groups, anchors), codes, groups, n_groups)
        flagged = _flagged(contrasts, thresholds)
    return contrasts, flagged


def mantel_haenszel(counts: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """From (strata, groups, options): the two matched shares, the common odds ratio and a two-sided p.

    Each group is set against all others. A stratum weighs inside * outside / everyone, and a count varies
    hypergeometrically about its expected value, given the stratum's margins.
    """
    inside = counts.sum(axis=2, keepdims=True).astype(float)
    everyone, chose = inside.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
    outside, others, size = everyone - inside, chose - counts, np.maximum(everyone, 1)
    weight = (inside * outside / size).sum(axis=0)
    # Groups that barely overlap in ability, or in having seen the item, cannot be compared.
    weight[weight < MIN_GROUP / 3] = np.nan
    share = (counts * outside / size).sum(axis=0) / weight
    others_share = (others * inside / size).sum(axis=0) / weight
    favour = (counts * (outside - others) / size).sum(axis=0)
    against = ((inside - counts) * others / size).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        odds_ratio = np.where(np.isnan(weight), np.nan, favour / against)
    variances = inside * outside * chose * (everyone - chose) / (size**2 * np.maximum(everyone - 1, 1))
    thirds = variances * (everyone - 2 * chose) * (outside - inside) / (size * np.maximum(everyone - 2, 1))
    p_value = _two_sided((share - others_share) * weight, variances.sum(axis=0), thirds.sum(axis=0))
    return share, others_share, odds_ratio, p_value


def _two_sided(excess: Floats, variance: Floats, third_moment: Floats) -> Floats:
    """Corrected for continuity and, after Wilson and Hilferty, for the long tail of a rare option's count."""
    variance = np.maximum(variance, 1e-12)
    z = np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(variance)
    skew = np.sign(excess) * third_moment / variance**1.5
    return 2 * np.maximum(ndtr(-z), upper_tail(z, skew))


def _contrasts(matching: Matching, codes: Ints, groups: Ints, n_groups: int) -> list[Contrast]:
    contrasts = []
    for place, column in enumerate(codes.T):
        rows = np.flatnonzero(column >= 0)
        choices, n_options = column[rows], len(matching.layout.items[place].options)
        ability = matching.ability(place, rows, choices)
        contrasts.append(_contrast(ability, groups[rows], choices, n_groups, n_options))
    return contrasts


def _contrast(ability: Floats, groups: Ints, choices: Ints, n_groups: int, n_options: int) -> Contrast:
    per_band = int(np.clip(len(ability) // (_PEOPLE_A_STRATUM * N_BANDS), 1, _MOST_STRATA_A_BAND))
    n_strata = per_band * N_BANDS
    # Rounding makes equal abilities tie, whatever the order of the rows.
    ability = ability.round(3)
    cuts = np.quantile(ability, np.arange(1, n_strata) / n_strata) if len(ability) else ability
    cells = (np.searchsorted(cuts, ability) * n_groups + groups) * n_options + choices
    shape = (n_strata, n_groups, n_options)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    people = counts.sum(axis=2)
    sizes = people.sum(axis=1)
    percentiles = 100 * (sizes.cumsum() - sizes / 2) / max(len(ability), 1)
    bands = np.arange(0, n_strata, per_band)
    in_bands = np.maximum(np.add.reduceat(people, bands), 1)
    centres = np.add.reduceat(people * percentiles[:, None], bands) / in_bands
    return Contrast(*mantel_haenszel(counts), counts, np.add.reduceat(counts, bands), centres)


def _flagged(contrasts: list[Contrast], thresholds: Thresholds) -> list[Mask]:
    n_tests = sum(int(np.isfinite(contrast.p_value).sum()) for contrast in contrasts)
    # Two groups make each comparison twice.
    n_tests //= 2 if len(contrasts[0].p_value) == 2 else 1
    odds = thresholds.group_odds
    return [
        (contrast.p_value * n_tests < thresholds.group_significance)
        & (np.abs(contrast.gap) >= thresholds.group_gap)
        & ((contrast.odds_ratio >= odds) | (contrast.odds_ratio <= 1 / odds))
        for contrast in contrasts
    ]
