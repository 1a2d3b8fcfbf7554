"""A simulated class unlike the model: some people follow one wrong rule outright, and the rest never."""

import numpy as np
from scipy.special import expit, ndtri

from foilscope.arrays import Indices, Mask
from foilscope.responses import Responses
from foilscope.simulate.paper import draw_choices, lettered_items

_N_OPTIONS = 4
# The chance that the weakest person gets an item right.
_GUESSING = 0.1
# The chance that a person who holds the rule follows it on one of its items.
_CONSISTENCY = 0.85
# The position of option B, which is the rule's option on every item with `one_letter`.
_B = 1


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
    Returns the responses, the rule's (item, option) pairs, and who holds it, as (persons,).

    n_persons     the number of people
    n_rule_items  the items on which the rule leads to a distractor
    n_items       the number of items, each with four options
    share         the share of the people who hold the rule
    link          the correlation of low ability with the latent tendency to hold the rule
    one_letter    whether the rule's options are all B
    seed          for all draws
    """
    rng = np.random.default_rng(seed)
    ability = rng.standard_normal(n_persons)
    keys = rng.integers(_N_OPTIONS, size=n_items)
    items = lettered_items(keys, _N_OPTIONS)

    discrimination = rng.uniform(0.8, 1.8, n_items)
    difficulty = rng.normal(-0.3, 0.9, n_items)
    chances = _GUESSING + (1 - _GUESSING) * expit(discrimination * (ability[:, None] - difficulty))
    distractors = _draw_distractors(keys, n_persons, rng)
    codes = np.where(rng.random(chances.shape) > chances, distractors, keys)

    # The lowest on this standard normal variable hold the rule.
    resistance = link * ability + np.sqrt(1 - link**2) * rng.standard_normal(n_persons)
    holds = resistance < ndtri(share)
    eligible = np.flatnonzero(keys != _B) if one_letter else np.arange(n_items)
    rule = set()
    for item in rng.permutation(eligible)[:n_rule_items]:
        option = _B if one_letter else (keys[item] + rng.integers(1, _N_OPTIONS)) % _N_OPTIONS
        follows = holds & (rng.random(n_persons) < _CONSISTENCY)
        codes[follows, item] = option
        rule.add((items[item].name, items[item].options[option]))
    return Responses.from_codes(codes, items), rule, holds


def _draw_distractors(keys: Indices, n_persons: int, rng: np.random.Generator) -> Indices:
    """Draw the option (persons, items) that each person picks if wrong, by its popularity alone."""
    popularity = rng.normal(0, 0.7, (len(keys), _N_OPTIONS - 1))
    tendencies = np.broadcast_to(popularity, (n_persons, *popularity.shape))
    letters_after_key = 1 + draw_choices(tendencies, rng)
    return (keys + letters_after_key) % _N_OPTIONS
