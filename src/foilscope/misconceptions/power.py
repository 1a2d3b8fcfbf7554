"""What could have been detected: an approximation from the number of people and the options' popularity."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from foilscope.arrays import Floats
from foilscope.misconceptions.sample import Searched
from foilscope.misconceptions.sampler import LEAST_SLOPE

SIZES = (3, 4, 6)
TYPICAL_SLOPE = 1.25
_SLOPES = np.arange(LEAST_SLOPE + 0.05, 3.01, 0.05).round(2)
# The log odds beforehand that a test has a misconception of one given size, where it shows no other.
_LOG_ODDS_OF_ONE = -3.5
# How far the root of twice the log-likelihood ratio must lie, on average, above what a finding needs.
# It was set by simulation, so that about two in three are found.
_MARGIN = 1.1


def detectable(searched: Searched) -> pd.DataFrame:
    """For a lone misconception on the most chosen distractors of typical items, and a chance of about 2 in 3:
    the least slope that these answers could show (NaN past 3), and the people needed for a slope of 1.25.

    A set is found when its log-likelihood ratio outweighs the prior odds against it. That ratio grows in
    proportion to the people who answered both of two items, by `_divergence` for each.
    """
    categories, sheets = searched.categories, searched.sheets
    usable = np.flatnonzero((categories.n_options > 2) & categories.by_item(categories.is_distractor)[:, 1])
    answered = (sheets.choices[:, usable] >= 0).sum(axis=1)
    chances = np.exp(sheets.log_curves[usable, 1])
    variances = np.sort(chances * (1 - chances) @ sheets.posterior.mean(axis=0))
    # An item's most chosen distractor is about twice as likely to be a member as the average one.
    log_weight = np.log(min(2 / max(categories.is_distractor.sum(), 1), 1 / max(len(usable), 1)))
    log_weight += np.log(categories.share_searched)
    rows = []
    for size in (size for size in SIZES if size <= len(usable)):
        variance = variances[(len(usable) - size) // 2 :][:size].mean()
        log_odds_against = size / 2 - _LOG_ODDS_OF_ONE - gammaln(size + 1) - size * log_weight
        ratio_needed = ((np.sqrt(2 * log_odds_against) + _MARGIN) ** 2 - size) / 2
        n_with_both = (answered * (answered - 1)).sum() / (len(usable) * (len(usable) - 1))
        enough = _SLOPES[n_with_both * _divergence(_SLOPES, variance, size) >= ratio_needed]
        typical = n_with_both * float(_divergence(np.array(TYPICAL_SLOPE), variance, size))
        people = ratio_needed * len(answered) / max(typical, 1e-6)
        rows.append((size, enough[0] if len(enough) else np.nan, int(float(f"{people:.2g}"))))
    return pd.DataFrame(rows, columns=["n_options", "least_slope", "people_needed"])


def _divergence(slope: Floats, variance: float, size: int) -> Floats:
    """The log-likelihood ratio per person, -log det(R) / 2, treating the options' residuals as normal.

    R is (size, size), with a common correlation of about variance * slope^2. The `variance` is p (1 - p) for
    an option's chance p, and the logistic curve flattens large slopes.
    """
    correlation = np.minimum(variance * slope**2 / (1 + 0.3 * slope**2), 0.9)
    return -((size - 1) * np.log1p(-correlation) + np.log1p((size - 1) * correlation)) / 2
