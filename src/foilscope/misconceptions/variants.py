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


def without_variants(findings: list[Pattern], item: Ints) -> list[Pattern]:
    """Join each variant to its larger finding, and leave out the subgroups with a second rule.

    A variant lies mostly in the larger set, or has an option of it and other answers to the same items. A
    subgroup has two of its options or more, and answers to other items, which are then listed on their own.
    `item` (categories,) says which item each category is of.
    """
    by_size = sorted(findings, key=lambda own: -own.inclusion.sum())
    hosts: dict[Pattern, Pattern] = {}
    for part in by_size:
        related = [(_overlap(part, whole, item), whole) for whole in hosts]
        overlap, whole = max(related, key=lambda pair: pair[0], default=(0, part))
        if overlap >= _IN_COMMON:
            hosts[whole] = _merged(hosts[whole], part)
        elif not any((part.members & own.members).sum() >= 2 and _strays(part, own) for own in hosts):
            hosts[part] = part
    return list(hosts.values())


def _overlap(part: Pattern, whole: Pattern, item: Ints) -> float:
    """How surely the two have an option in common, if `part` could be a variant of `whole`; otherwise 0."""
    shares = whole.inclusion / whole.probability
    own = part.members & (shares < _IN_COMMON)
    on_its_items = (own & np.isin(item, item[whole.members])).sum() > own.sum() / 2
    is_within = 4 * (part.members & ~whole.members).sum() <= part.members.sum()
    return shares[part.members].max() if is_within or (on_its_items and _strays(part, whole)) else 0.0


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
        members=first.members | second.members,
        probability=max(first.probability, second.probability),
        rows=np.r_[first.rows, second.rows],
        inclusion=np.maximum(first.inclusion, second.inclusion),
    )
