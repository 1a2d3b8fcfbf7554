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
    """Simulate a class in which some people hold one wrong rule, and follow it on 85% of its items.

    Otherwise a person knows an answer with a three-parameter logistic chance, or picks among the distractors.

    Args:
        n_persons: The number of people.
        n_rule_items: The items on which the rule leads to a distractor.
        n_items: The number of items, each with four options.
        share: The share of the people who hold the rule.
        link: The correlation of holding the rule with low ability.
        one_letter: Whether the rule's options are all B.
        seed: For all draws.

    Returns:
        The responses, the rule's (item, option) pairs, and (persons,) who holds it.
    """
    rng = np.random.default_rng(seed)
    ability, key = rng.standard_normal(n_persons), rng.integers(4, size=n_items)
    discrimination = rng.uniform(0.8, 1.8, n_items)
    difficulty = rng.normal(-0.3, 0.9, n_items)
    chances = 0.1 + 0.9 * expit(discrimination * (ability[:, None] - difficulty))

    # A wrong answer lies one to three letters after the key.
    popularity = rng.normal(0, 0.7, (n_items, 3))
    offsets = 1 + (popularity + rng.gumbel(size=(n_persons, n_items, 3))).argmax(axis=2)
    wrong = rng.random(chances.shape) > chances
    codes = (key + offsets * wrong) % 4

    resistance = link * ability + np.sqrt(1 - link**2) * rng.standard_normal(n_persons)
    holds = resistance < ndtri(share)
    rule = set()
    for item in rng.permutation(np.flatnonzero(key != 1) if one_letter else n_items)[:n_rule_items]:
        option = 1 if one_letter else (key[item] + rng.integers(1, 4)) % 4
        codes[holds & (rng.random(n_persons) < 0.85), item] = option
        rule.add((f"Q{item + 1}", "ABCD"[option]))
    items = [Item(f"Q{item + 1}", tuple("ABCD"), ("ABCD"[right],)) for item, right in enumerate(key)]
    return Responses.from_codes(codes, items), rule, holds
