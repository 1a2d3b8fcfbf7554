"""Options that groups choose differently at equal ability, by Mantel and Haenszel's method.

People with equal scores from unequal groups do not have equal ability: each score regresses towards its own
group's mean. Matching on the observed score therefore invents differences on every good item. Here people
are matched on their expected ability given their other answers and their group's distribution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, ndtr

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout
from foilscope.diagnostics.fit import upper_tail
from foilscope.diagnostics.strata import LEAST_PROBABILITY, NODES, ability_model
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.parallel import block_threads

# The smallest group that is compared.
MIN_GROUP = 10
# Figures show this many bands of ability. For the test, a band is cut into at most this many strata, of at
# least this many people.
N_BANDS = 5
_MOST_STRATA_A_BAND = 20
_PEOPLE_A_STRATUM = 20
MOST_STRATA = N_BANDS * _MOST_STRATA_A_BAND
# A group's distribution is fitted on at most about this many people, which gives its mean to 0.005.
_MOST_FITTED = 50_000
_MOST_EM_STEPS = 30
# Each group's variance is drawn towards one, as by this many people, so that it cannot collapse.
_PRIOR_PEOPLE = 2
_PERSONS_AT_ONCE = 25_000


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
        """How much more of the group than of the others chose each option, at equal ability."""
        return self.share - self.others_share


def compare_options(
    layout: Layout, probabilities: Floats, codes: Ints, groups: Ints, n_groups: int, thresholds: Thresholds
) -> tuple[list[Contrast], list[Mask]]:
    """Each item's contrast, and which of its cells (groups, options) are flagged.

    layout, probabilities  the items' options, and their curves (rows, nodes)
    codes                  (persons, items) the answers
    groups                 (persons,) each one's group, numbered from 0 to under `n_groups`
    thresholds             what a flag needs
    """
    contrasts = _contrasts(layout, probabilities, codes, groups, n_groups)
    flagged = _flagged(contrasts, thresholds)
    # Items that differ distort the matching, so the worst of them, up to a third of all, are taken out of it.
    gaps = [np.abs(contrast.gap[cells]) for contrast, cells in zip(contrasts, flagged, strict=True)]
    worst = np.array([gap.max(initial=0) for gap in gaps])
    anchors = worst <= np.quantile(worst, 2 / 3, method="higher")
    if not anchors.all():
        # A flat curve says nothing of ability.
        purified = np.where(anchors[layout.item_of, None], probabilities, 1)
        contrasts = _contrasts(layout, purified, codes, groups, n_groups)
        flagged = _flagged(contrasts, thresholds)
    return contrasts, flagged


def mantel_haenszel(counts: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """From (strata, groups, options): the two matched shares, the common odds ratio and a two-sided p.

    Each group is set against all others. A stratum weighs inside * outside / everyone, and a count varies
    hypergeometrically about its expected value, given the stratum's margins.
    """
    # The people of a stratum who are inside the group, and those who are outside it.
    inside = counts.sum(axis=2, keepdims=True).astype(float)
    everyone = inside.sum(axis=1, keepdims=True)
    outside, size = everyone - inside, np.maximum(everyone, 1)
    # Those of everyone who chose the option, and those of them who are outside the group.
    chose = counts.sum(axis=1, keepdims=True)
    others = chose - counts

    weight = (inside * outside / size).sum(axis=0)
    # Groups that barely overlap in ability, or in having seen the item, cannot be compared.
    weight[weight < MIN_GROUP / 3] = np.nan
    share = (counts * outside / size).sum(axis=0) / weight
    others_share = (others * inside / size).sum(axis=0) / weight
    # The two sides of the common odds ratio.
    favour = (counts * (outside - others) / size).sum(axis=0)
    against = ((inside - counts) * others / size).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        odds_ratio = np.where(np.isnan(weight), np.nan, favour / against)

    # The second and third central moments of a stratum's count.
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


def _contrasts(layout: Layout, curves: Floats, codes: Ints, groups: Ints, n_groups: int) -> list[Contrast]:
    """Each item's contrast, with people matched by these `curves` (rows, nodes) on the other items."""
    priors = [
        _group_prior(layout, curves, codes, np.flatnonzero(groups == group)) for group in range(n_groups)
    ]
    model = ability_model(layout, curves, np.array(priors))
    inverse_curves = (1 / curves.clip(min=LEAST_PROBABILITY)).astype(np.float32)
    posteriors = np.empty((len(codes), len(NODES)), dtype=np.float32)

    def fill_posteriors(start: int) -> None:
        rows = slice(start, start + _PERSONS_AT_ONCE)
        posteriors[rows] = model.posterior(codes[rows], groups[rows]).probabilities

    def contrast(place: int) -> Contrast:
        rows = np.flatnonzero(codes[:, place] >= 0)
        choices = codes[rows, place]
        abilities = _abilities_without(posteriors, rows, choices, inverse_curves[layout.rows(place)])
        return _contrast(abilities, groups[rows], choices, n_groups, len(layout.items[place].options))

    with block_threads() as mapper:
        list(mapper(fill_posteriors, range(0, len(codes), _PERSONS_AT_ONCE)))
        return list(mapper(contrast, range(len(layout.items))))


def _group_prior(layout: Layout, curves: Floats, codes: Ints, members: Ints) -> Floats:
    """(nodes,) the log of the normal distribution of ability that best explains a group's answers, by EM."""
    fitted = members[:: len(members) // _MOST_FITTED + 1]
    likelihoods = ability_model(layout, curves, np.zeros(len(NODES))).posterior(codes[fitted]).probabilities

    def log_normal(mean: float, variance: float) -> Floats:
        # The floor keeps every node within the range of single precision.
        return log_softmax(-((NODES - mean) ** 2) / (2 * variance)).clip(min=-25)

    mean, variance = 0.0, 1.0
    for _ in range(_MOST_EM_STEPS):
        prior = np.exp(log_normal(mean, variance), dtype=np.float32)
        people = prior * ((1 / (likelihoods @ prior)) @ likelihoods)
        last_mean, mean = mean, float(people @ NODES / people.sum())
        variance = float((people @ (NODES - mean) ** 2 + _PRIOR_PEOPLE) / (people.sum() + _PRIOR_PEOPLE))
        if abs(mean - last_mean) < 1e-4:
            break
    return log_normal(mean, variance)


def _abilities_without(posteriors: Floats, rows: Ints, choices: Ints, inverse_curves: Floats) -> Floats:
    """(rows,) these people's posterior means, once the curve of their choice on one item is divided out."""
    abilities, nodes = np.empty(len(rows)), NODES.astype(np.float32)
    for option, inverse in enumerate(inverse_curves):
        choosers = np.flatnonzero(choices == option)
        sums = posteriors.take(rows[choosers], axis=0) @ np.column_stack([inverse * nodes, inverse])
        abilities[choosers] = sums[:, 0] / sums[:, 1]
    return abilities


def _contrast(abilities: Floats, groups: Ints, choices: Ints, n_groups: int, n_options: int) -> Contrast:
    """Count one item's answers in strata of equal size, and test them."""
    n_answers = len(abilities)
    per_band = int(np.clip(n_answers // (_PEOPLE_A_STRATUM * N_BANDS), 1, _MOST_STRATA_A_BAND))
    n_strata = per_band * N_BANDS
    # Rounding to a thousandth makes equal abilities tie, whatever the order of the rows. People on one such
    # level share a stratum: that of the first of them, in the order of ability.
    levels = np.round(1000 * (abilities - NODES[0])).astype(int)
    on_level = np.bincount(levels)
    below = on_level.cumsum() - on_level
    strata = np.maximum((below * n_strata - 1) // max(n_answers - 1, 1), 0).take(levels)
    shape = (n_strata, n_groups, n_options)
    cells = (strata * n_groups + groups) * n_options + choices
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    people = counts.sum(axis=2)
    sizes = people.sum(axis=1)
    percentiles = 100 * (sizes.cumsum() - sizes / 2) / max(n_answers, 1)
    band_starts = np.arange(0, n_strata, per_band)
    in_bands = np.maximum(np.add.reduceat(people, band_starts), 1)
    centres = np.add.reduceat(people * percentiles[:, None], band_starts) / in_bands
    return Contrast(*mantel_haenszel(counts), counts, np.add.reduceat(counts, band_starts), centres)


def _flagged(contrasts: list[Contrast], thresholds: Thresholds) -> list[Mask]:
    """The cells that are significant after Bonferroni's correction, and large as a gap and as odds."""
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
