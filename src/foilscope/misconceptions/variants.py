"""One finding for one rule.

A rule can lead to different answers on the same item, and some of its holders can hold a second rule. The
model needs a factor for each such subgroup, and their sets overlap. A reader should see each idea once.
"""

from dataclasses import replace

import numpy as np

from foilscope.arrays import Ints
from foilscope.misconceptions.posterior import Pattern

# A set has an option in common with another if it holds it in this share of its draws.
_IN_COMMON = 0.15
# Two distinct ideas can meet on a few options by chance, and with enough people the draws keep them cleanly
# apart. Between the subgroups of one rule, each option is in doubt in this share of the draws, on average.
_STRAYING = 0.05
# A variant brings along only the options that it surely has. The others may belong to a second rule.
_SURE = 0.6


def without_variants(findings: list[Pattern], item: Ints) -> list[Pattern]:
    """Join each of the `findings` that is a variant to the larger one that it belongs to.

    A variant lies mostly in the larger set. Or the draws are unsure where one of the two ends, and it has
    either two of that set's options, or one and other answers to the same items. `item` (categories,) says
    which item each category is of.
    """
    by_size = sorted(findings, key=lambda own: -own.inclusion.sum())
    hosts: dict[Pattern, Pattern] = {}
    for part in by_size:
        related = [(_overlap(part, whole, item), whole) for whole in hosts]
        overlap, whole = max(related, key=lambda pair: pair[0], default=(0, part))
        if overlap >= _IN_COMMON:
            hosts[whole] = _merged(hosts[whole], part)
        else:
            hosts[part] = part
    return list(hosts.values())


def _overlap(part: Pattern, whole: Pattern, item: Ints) -> float:
    """How surely the two have an option in common, if `part` could be a variant of `whole`; otherwise 0."""
    shares = whole.inclusion / whole.probability
    own = part.members & (shares < _IN_COMMON)
    on_its_items = (own & np.isin(item, item[whole.members])).sum() > own.sum() / 2
    is_within = 4 * (part.members & ~whole.members).sum() <= part.members.sum()
    shares_two = np.count_nonzero(np.minimum(shares, part.inclusion / part.probability) >= 0.4) >= 2
    is_variant = is_within or ((on_its_items or shares_two) and _strays(part, whole))
    return shares[part.members].max() if is_variant else 0.0


def _strays(first: Pattern, second: Pattern) -> bool:
    """Whether the draws are unsure where one set ends and the other begins."""
    either = first.members | second.members
    unsure = (
        np.minimum(own.inclusion, own.probability - own.inclusion)[either].sum() for own in (first, second)
    )
    return sum(unsure) >= _STRAYING * either.sum()


def _merged(first: Pattern, second: Pattern) -> Pattern:
    return replace(
        first,
        members=first.members | (second.inclusion >= _SURE * second.probability),
        probability=max(first.probability, second.probability),
        inclusion=np.maximum(first.inclusion, second.inclusion),
    )
