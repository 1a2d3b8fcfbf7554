"""One finding for one rule.

A rule can lead to different answers on the same item, and some of its holders can hold a second rule. The
model needs a factor for each such subgroup, and their sets overlap. A reader should see each idea once.
"""

from dataclasses import replace

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.misconceptions.posterior import Pattern

# A set touches an option that this share of its draws hold, and has it firmly from the next share up.
_TOUCHED, _FIRM = 0.15, 0.4
# Distinct ideas can share options, but the draws then agree on where each set ends. The subgroups of one rule
# trade options from draw to draw, so that at least this share of each one's membership is uncertain.
_LEAST_UNCERTAINTY = 0.25
# A variant brings along only options that this share of its draws hold.
_BROUGHT = 0.6


def without_variants(findings: list[Pattern], item: Ints) -> list[Pattern]:
    """Join each of the `findings` that is a variant to the one that it belongs to, by choice a larger one.

    `item` (categories,) says which item each category is of.
    """
    joined: dict[Pattern, Pattern] = {}
    for part in sorted(findings, key=lambda pattern: -(pattern.inclusion**2).sum()):
        if hosts := [whole for whole in joined if _is_variant(part, whole, item)]:
            host = max(hosts, key=lambda whole: whole.membership[part.members].max())
            joined[host] = _with_variant(joined[host], part, _on_items_of(host, item))
            continue
        variants = [larger for larger in joined if _is_variant(larger, part, item)]
        joined[part] = part
        for variant in variants:
            joined[part] = _with_variant(joined[part], joined.pop(variant), _on_items_of(part, item))
    return list(joined.values())


def _with_variant(whole: Pattern, variant: Pattern, on_own_items: Mask) -> Pattern:
    """A variant's answers to other items may be a second rule, and are left to be listed by themselves."""
    brought = (variant.membership >= _BROUGHT) & on_own_items
    return replace(
        whole,
        members=whole.members | brought,
        probability=max(whole.probability, variant.probability),
        inclusion=np.maximum(whole.inclusion, variant.inclusion * brought),
    )


def _is_variant(part: Pattern, whole: Pattern, item: Ints) -> bool:
    """Whether both sets are uncertain, and `part` either shares two options or mostly the same items."""
    is_touched = whole.membership >= _TOUCHED
    if not (part.members & is_touched).any() or min(map(_uncertainty, (part, whole))) < _LEAST_UNCERTAINTY:
        return False
    n_shared = np.count_nonzero((whole.membership >= _FIRM) & (part.membership >= _FIRM))
    own = part.members & ~is_touched
    n_elsewhere = np.count_nonzero(own & ~_on_items_of(whole, item))
    return bool(n_shared >= 2 or 2 * n_elsewhere < max(own.sum(), 1))


def _on_items_of(pattern: Pattern, item: Ints) -> Mask:
    return np.isin(item, item[pattern.membership >= _TOUCHED])


def _uncertainty(pattern: Pattern) -> float:
    """The expected number of options by which a draw differs from the likeliest set, over its size."""
    return float(np.minimum(pattern.membership, 1 - pattern.membership).sum() / pattern.membership.sum())
