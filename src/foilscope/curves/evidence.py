"""What each answer says about ability: the log-likelihoods that add up to a person's score."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.layout import Layout

# A right answer's log-likelihood rises by at least this much more than a wrong one's, per unit of theta.
LEAST_CREDIT = 0.1


def evidence_table(layout: Layout, logits: Floats, nodes: Floats, monotone: bool) -> Floats:
    """(rows of `layout`, nodes), from the `logits` of the real options on an even grid of `nodes`.

    A blank counts as some wrong answer, and says nothing where there is no key. With `monotone`, putting an
    answer right can only raise a score, and in a keyed test an item that has no key counts for nothing.
    """
    real = Layout(layout.items, blank_option=False)
    probabilities, log_sums = real.softmax(logits)
    table = real.log_chance_wrong(probabilities)[layout.item_of]
    table[layout.without_blanks] = logits - log_sums[real.item_of]
    if not monotone or not layout.is_key.any():
        return table
    weights = np.zeros_like(table)
    weights[layout.without_blanks] = probabilities
    rises = _ordered_rises(layout, np.diff(table), weights[:, 1:] + weights[:, :-1], nodes[1] - nodes[0])
    counts = layout.is_rating | (layout.item_maxima(layout.is_wrong))[layout.item_of]
    return np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0))) * counts[:, None]


def _ordered_rises(layout: Layout, rises: Floats, weights: Floats, spacing: float) -> Floats:
    """The nearest `rises` (rows, steps) in which no wrong answer gains on the key between two nodes.

    Then the likelihood ratio of right to wrong increases in theta, so the whole posterior moves up. This is
    isotonic regression: the keys, and the wrong answers that outrun them, are pooled to their mean, weighted
    by chance.
    """
    margins = LEAST_CREDIT * spacing * layout.is_wrong[:, None]
    raised, keys = rises + margins, layout.is_key[:, None]
    pooled = np.broadcast_to(keys, rises.shape)
    for _ in range(layout.n_options.max()):
        shares = weights * pooled
        level = (layout.item_sums(shares * raised) / layout.item_sums(shares).clip(min=1e-300))[
            layout.item_of
        ]
        before, pooled = pooled, keys | (layout.is_wrong[:, None] & (raised > level))
        if (pooled == before).all():
            break
    return np.where(pooled, level - margins, rises)
