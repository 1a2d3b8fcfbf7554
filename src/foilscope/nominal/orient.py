"""What the key and the score say about a basis: reference options, signs and order."""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.responses import Missing, Responses

# Values are ranked by counting, after rounding to this many levels of their range. That takes no sorting.
_RANK_LEVELS = 2**16


def reference_options(responses: Responses) -> list[Mask]:
    """For each item: the keys; on a rating scale, the top category; with neither, the most chosen option."""
    merits = [
        item.points if item.points.any() else counts
        for item, counts in zip(responses.items, responses.counts, strict=True)
    ]
    return [merit == merit.max(initial=0) for merit in merits]


def chosen_distractors(responses: Responses) -> Mask:
    """Over all options: the wrong ones that somebody chose. The slopes of the others are only the prior."""
    pairs = zip(reference_options(responses), responses.counts, strict=True)
    return np.concatenate([~reference & (counts > 0) for reference, counts in pairs])


def mean_scores(responses: Responses) -> Floats:
    """Points for each item shown or rated; with no key, the share of most chosen options picked."""
    if responses.scored:
        total = responses.sum_scores
    else:
        columns = zip(reference_options(responses), responses.codes.T, strict=True)
        total = np.sum([np.append(top, [False] * len(Missing))[column] for top, column in columns], axis=0)
    counted = responses.codes >= 0 if responses.scale else responses.codes != Missing.NOT_SHOWN.value
    return total / np.maximum(np.count_nonzero(counted, axis=1), 1)


def unit_ranks(values: Floats) -> Floats:
    """Mid-ranks, centred and scaled to length one, so that a dot product of two is Spearman's correlation."""
    levels = ((values - values.min()) * (_RANK_LEVELS / (np.ptp(values) or 1))).round().astype(np.intp)
    counts = np.bincount(levels)
    ranks = np.cumsum(counts) - counts / 2 - len(values) / 2
    return (ranks / (np.sqrt(counts @ ranks**2) or 1))[levels]
