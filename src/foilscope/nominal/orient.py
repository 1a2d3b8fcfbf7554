"""What the key and the score say about a basis: the options to measure from, and the dimensions' signs."""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.nominal.posterior import Posterior
from foilscope.responses import Missing, Responses

# Values are ranked by counting, after rounding to this many levels of their range. For a million people that
# is many times faster than the sorting in SciPy's `rankdata`.
_RANK_LEVELS = 2**16


def reference_options(responses: Responses) -> Mask:
    """Mark, among all options, those from which rotated slopes are measured.

    They are each item's keys, on a rating scale its top category, and with neither its most chosen option.
    """
    return np.concatenate(_item_references(responses))


def chosen_distractors(responses: Responses) -> Mask:
    """Mark, among all options, the wrong ones that somebody chose. The others' slopes are only the prior."""
    return ~reference_options(responses) & (np.concatenate(responses.counts) > 0)


def score_ranks(responses: Responses) -> Floats:
    """Return the `unit_ranks` of the mean score per item, for the people who gave any answer.

    With no key, the score counts the most chosen options that a person picked.
    """
    if responses.scored:
        totals = responses.sum_scores
    else:
        totals = np.zeros(responses.n_persons)
        for is_reference, answers in zip(_item_references(responses), responses.codes.T, strict=True):
            # The negative codes of missing answers index from the end, where they find zeros.
            totals += np.append(is_reference, np.zeros(len(Missing)))[answers]

    # A blank counts as wrong in a test, but a statement that was not rated is left out.
    counted = responses.codes >= 0 if responses.scale else responses.codes != Missing.NOT_SHOWN.value
    mean_scores = totals / np.maximum(np.count_nonzero(counted, axis=1), 1)
    return unit_ranks(mean_scores[responses.answered])


def rank_correlations(posterior: Posterior, answered: Mask, ranks: Floats) -> Floats:
    """Return Spearman's correlation of each dimension with the score, as (dims,).

    posterior  holds the abilities
    answered   (persons,) who gave any answer
    ranks      their `score_ranks`
    """
    abilities = posterior.basis.T.astype(np.float32) @ posterior.persons.means
    return np.array([unit_ranks(dimension[answered]) @ ranks for dimension in abilities])


def unit_ranks(values: Floats) -> Floats:
    """Return mid-ranks, centred and of length one, so that a dot product of two is Spearman's correlation."""
    levels_a_unit = _RANK_LEVELS / (np.ptp(values) or 1)
    levels = ((values - values.min()) * levels_a_unit).round().astype(np.intp)
    counts = np.bincount(levels)
    ranks = np.cumsum(counts) - counts / 2 - len(values) / 2
    length = np.sqrt(counts @ ranks**2) or 1
    return (ranks / length)[levels]


def _item_references(responses: Responses) -> list[Mask]:
    """Return the `reference_options` item by item."""
    references = []
    for item, counts in zip(responses.items, responses.counts, strict=True):
        merits = item.points if item.points.any() else counts
        references.append(merits == merits.max(initial=0))
    return references
