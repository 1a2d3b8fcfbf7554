"""Items that tell nobody apart, and distractors that draw nobody.

A figure is flagged when it is under its threshold, and also significantly under an adequate value. So a small
class gets no flags by chance, and a huge sample none for trifles.
"""

import numpy as np
from scipy.special import bdtr, ndtri

from foilscope.arrays import Mask
from foilscope.diagnostics.classical import ItemStatistics
from foilscope.diagnostics.keys import MIN_PERSONS
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.responses import Item
from foilscope.screening.routing import Unrestricted

# An adequate value is this multiple of the threshold.
_ADEQUATE = 2.5
# The threshold for discrimination is meant for a test with this alpha or more.
_GOOD_ALPHA = 0.8
# People whose share right is this near to chance may only have guessed.
_NEAR_CHANCE = 0.1


def fails_to_discriminate(
    item: Item,
    stats: ItemStatistics,
    with_scale: float,
    alpha: float,
    widened: Unrestricted | None,
    thresholds: Thresholds,
) -> bool:
    """A rating item must also correlate little `with_scale`, and a routed one when `widened` to everyone."""
    if stats.counted < MIN_PERSONS or np.isnan(stats.mean):
        return False
    if stats.constant:
        return bool(_surely_rare(0, stats.counted, thresholds))
    if widened and item.key and abs(stats.difficulty - item.is_key.mean()) < _NEAR_CHANCE:
        # Guessing by these people says nothing of abler ones, unless the curve clearly falls.
        return bool(widened.correlation * np.sqrt(widened.people) < ndtri(thresholds.significance) - 1)

    # A noisy rest score and a lopsided item each lower the correlation that a good item can reach.
    limit = thresholds.discrimination * np.sqrt(np.clip(np.nan_to_num(alpha) / _GOOD_ALPHA, 0, 1))
    if not item.weights:
        share = np.clip(stats.difficulty, 1e-9, 1 - 1e-9)
        limit *= np.exp(-(ndtri(share) ** 2) / 2) / (2 * np.sqrt(share * (1 - share)))
    if not _surely_low(np.fmax(stats.item_rest, with_scale), stats.effective, limit, thresholds):
        return False
    return not widened or _surely_low(
        widened.correlation, widened.people, thresholds.discrimination, thresholds
    )


def runs_against_the_scale(with_scale: float, stats: ItemStatistics, thresholds: Thresholds) -> bool:
    """Whether a rating item would discriminate if it were reversed, and surely does not as it is."""
    if stats.counted < MIN_PERSONS or not with_scale < -_ADEQUATE * thresholds.discrimination:
        return False
    return _surely_low(with_scale, stats.effective, thresholds.discrimination, thresholds)


def dead_distractors(item: Item, stats: ItemStatistics, thresholds: Thresholds) -> Mask:
    """(options,). A typed item's answers were written by the people, so nobody can improve them."""
    answers = int(stats.counts.sum())
    if not item.key or item.pooled or stats.constant:
        return np.zeros(len(item.options), dtype=bool)
    rare = stats.counts < thresholds.dead_share * answers
    return ~item.is_key & rare & _surely_rare(stats.counts, answers, thresholds)


def _surely_low(correlation: float, people: float, limit: float, thresholds: Thresholds) -> bool:
    """By Fisher's z."""
    adequate, found = np.arctanh(np.clip([_ADEQUATE * limit, correlation], -0.999, 0.999))
    shortfall = (adequate - found) * np.sqrt(max(people - 3, 0))
    return bool(correlation < limit and shortfall > -ndtri(thresholds.significance))


def _surely_rare(counts: np.ndarray | int, total: int, thresholds: Thresholds) -> Mask:
    """By the binomial test."""
    return bdtr(counts, total, min(_ADEQUATE * thresholds.dead_share, 1)) < thresholds.significance
