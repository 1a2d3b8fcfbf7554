"""One finding for one rule.

A rule can lead to different answers on the same item, and some of its holders can hold a second rule. The
model needs a factor for each such subgroup, and their sets overlap. A reader should see each idea once, so
such a *variant* is joined to the finding that it belongs to, its *host*.
"""

from dataclasses import replace

import numpy as np

from foilscope.arrays import Indices, Mask
from foilscope.misconceptions.posterior import Pattern

# A pattern *touches* an option that this share of its draws hold.
_TOUCHED = 0.15
# It has the option firmly from this share up.
_FIRM = 0.4
# Both patterns must be this uncertain. The subgroups of one rule trade options from draw to draw, whereas
# distinct ideas can share options but the draws then agree on where each ends.
_LEAST_UNCERTAINTY = 0.25
# A variant brings to its host only the options that this share of its draws hold.
_BROUGHT = 0.6


def join_variants(findings: list[Pattern], item_of: Indices) -> list[Pattern]:
    """Join each of the `findings` that is a variant to its host.

    If either of two could be the host, the larger is. `item_of` (categories,) gives each category's item.
    """
    # Findings are compared as they were drawn, so this maps each host as drawn to the host with its variants.
    # An option counts towards a finding's size by the square of its probability.
    grown: dict[Pattern, Pattern] = {}
    largest_first = sorted(findings, key=lambda pattern: -(pattern.inclusion**2).sum())
    for finding in largest_first:
        hosts = [larger for larger in grown if _is_variant(finding, larger, item_of)]
        if hosts:
            host = max(hosts, key=lambda larger: larger.membership[finding.members].max())
            grown[host] = _with_variant(grown[host], finding, _on_items_of(host, item_of))
            continue

        variants = [larger for larger in grown if _is_variant(larger, finding, item_of)]
        joined = finding
        for variant in variants:
            joined = _with_variant(joined, grown.pop(variant), _on_items_of(finding, item_of))
        grown[finding] = joined
    return list(grown.values())


def _is_variant(variant: Pattern, host: Pattern, item_of: Indices) -> bool:
    """Whether both patterns are uncertain and overlap, and are close enough to be one rule.

    They are if they share two options firmly, or if most of the variant's own options are on the host's
    items.
    """
    is_touched = host.membership >= _TOUCHED
    if not (variant.members & is_touched).any():
        return False
    if min(_uncertainty(variant), _uncertainty(host)) < _LEAST_UNCERTAINTY:
        return False

    is_firm_in_both = (host.membership >= _FIRM) & (variant.membership >= _FIRM)
    if is_firm_in_both.sum() >= 2:
        return True
    is_new = variant.members & ~is_touched
    is_on_other_items = is_new & ~_on_items_of(host, item_of)
    return bool(is_on_other_items.sum() < max(is_new.sum(), 1) / 2)


def _with_variant(host: Pattern, variant: Pattern, on_hosts_items: Mask) -> Pattern:
    """Return the host with those of the variant's options that are on its items.

    The variant's options on other items may be a second rule.
    """
    brought = (variant.membership >= _BROUGHT) & on_hosts_items
    return replace(
        host,
        members=host.members | brought,
        probability=max(host.probability, variant.probability),
        inclusion=np.maximum(host.inclusion, variant.inclusion * brought),
    )


def _on_items_of(pattern: Pattern, item_of: Indices) -> Mask:
    """Mark all categories of the items that the pattern touches."""
    touched_items = item_of[pattern.membership >= _TOUCHED]
    return np.isin(item_of, touched_items)


def _uncertainty(pattern: Pattern) -> float:
    """Return the expected number of options by which a draw differs from the likeliest set, over its size."""
    chances_of_differing = np.minimum(pattern.membership, 1 - pattern.membership)
    return float(chances_of_differing.sum() / pattern.membership.sum())
