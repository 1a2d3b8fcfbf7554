"""What the key and the score say about a basis: reference options, signs and order."""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.responses import Missing, Responses


def reference_options(responses: Responses) -> list[Mask]:
    """Per item, the keys; on a rating scale the top category; with neither, the most chosen option."""
    merits = [
        item.points if item.points.any() else counts
        for item, counts in zip(responses.items, responses.counts, strict=True)
    ]
    return [merit == merit.max(initial=0) for merit in merits]


def chosen_distractors(responses: Responses) -> Mask:
    """Over all options: the wrong ones that somebody chose. The others' slopes are only the prior."""
    pairs = zip(reference_options(responses), responses.counts, strict=True)
    return np.concatenate([~reference & (counts > 0) for reference, counts in pairs])


def mean_scores(responses: Responses) -> Floats:
    """Points per item shown, or per item rated; with no key, the share of most chosen options picked."""
    if responses.scored:
        total = responses.sum_scores
    else:
        columns = zip(reference_options(responses), responses.codes.T, strict=True)
        total = np.sum([np.append(top, [False] * len(Missing))[column] for top, column in columns], axis=0)
    counted = responses.codes >= 0 if responses.scale else responses.codes != Missing.NOT_SHOWN
    return total / np.maximum(counted.sum(axis=1), 1)


def score_correlations(responses: Responses, abilities: Floats) -> Floats:
    """Spearman's correlation of each dimension with the score, among people who answered."""
    answered = responses.answered
    scores = _unit_ranks(mean_scores(responses)[answered])
    return np.array([_unit_ranks(column[answered]) @ scores for column in abilities.T])


def _unit_ranks(values: Floats) -> Floats:
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - ties / 2 - len(values) / 2)[place]
    return ranks / (np.linalg.norm(ranks) or 1)
