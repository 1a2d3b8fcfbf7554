"""A simulated class unlike the model: some people follow one wrong rule outright, whatever their ability."""

import numpy as np
from scipy.special import expit, ndtri

from foilscope.arrays import Mask
from foilscope.responses import Item, Responses


def class_with_rule(
    n_persons: int,
    n_rule_items: int,
    *,
    n_items: int = 30,
    share: float = 0.25,
    link: float = 0.0,
    one_letter: bool = False,
    seed: int = 0,
) -> tuple[Responses, set[tuple[str, str]], Mask]:
    """Returns the responses, the rule's (item, option) pairs, and who holds it.

    Others know an answer with a three-parameter logistic chance, and otherwise pick among the distractors.
    A `share` of the people hold the rule, and follow it on 85% of its items. With `one_letter`, its options
    are all B. `link` is the correlation of holding the rule with low ability.
    """
    rng = np.random.default_rng(seed)
    ability, key = rng.standard_normal(n_persons), rng.integers(4, size=n_items)
    chances = 0.1 + 0.9 * expit(
        rng.uniform(0.8, 1.8, n_items) * (ability[:, None] - rng.normal(-0.3, 0.9, n_items))
    )
    offsets = 1 + (rng.normal(0, 0.7, (n_items, 3)) + rng.gumbel(size=(n_persons, n_items, 3))).argmax(axis=2)
    codes = (key + offsets * (rng.random(chances.shape) > chances)) % 4
    holds = link * ability + np.sqrt(1 - link**2) * rng.standard_normal(n_persons) < ndtri(share)
    rule = set()
    for item in rng.permutation(np.flatnonzero(key != 1) if one_letter else n_items)[:n_rule_items]:
        option = 1 if one_letter else (key[item] + rng.integers(1, 4)) % 4
        codes[holds & (rng.random(n_persons) < 0.85), item] = option
        rule.add((f"Q{item + 1}", "ABCD"[option]))
    items = [Item(f"Q{item + 1}", tuple("ABCD"), ("ABCD"[right],)) for item, right in enumerate(key)]
    return Responses.from_codes(codes, items), rule, holds
