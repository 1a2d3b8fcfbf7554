"""Wrong rules that many people follow, whatever their ability.

The key model has one ability. A rule that is followed on several items gives a second trait, and the two
blend: whoever avoids the rule looks able, so on the rule's items every other option gains with ability, and a
popular distractor passes for the key. The holders' answers to those items say nothing of ability or of the
key, so the key model leaves them out.

A rule is a model of two latent classes. Only a widely followed rule does this harm, so its option on an item
is the commonest wrong answer there. A holder gives it with the chance `held[item]`, and anyone else with the
chance `otherwise[item]`. The rule's items are those on which the two differ widely. Once the holders are
known, so is any other item on which they favour one option. That may be the key, if its author held the rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from foilscope.arrays import Floats, Ints, Mask
from foilscope.responses import Item

# An item belongs to a rule if holding it raises the chance of the option by this much.
_LEAST_GAP = 0.4
# On an item that was not fitted with the rule, that gap must also be this many standard errors.
_LEAST_Z = 3.5
# A rule needs this many items to blend with ability, and as many others to be told from it.
_FEWEST_ITEMS = 3
# The range in which holding a rule may correlate with the score on the other items. Above it, the "rule" is
# the right answers to miskeyed items. Below it, the rule is low ability, which the key model has already.
_CORRELATION_RANGE = (-0.6, 0.2)
# The people on whom rules are fitted. A rule that matters is plain among far fewer.
_MOST_PEOPLE = 2_000
# The starts that are tried, and so the most rules that are found; and the steps of EM from each.
_MOST_TRIES = 3
_EM_STEPS = 15


class _Rule(NamedTuple):
    """`held` and `otherwise` are (its items,), and `share` is the share of the people who hold it."""

    items: Ints
    held: Floats
    otherwise: Floats
    share: float

    def log_odds(self, gave: Mask, answered: Mask) -> Floats:
        """(persons,) of holding it, from who gave the commonest wrong answers (persons, all items)."""
        if_not_given = np.log((1 - self.held) / (1 - self.otherwise))
        if_given = np.log(self.held / self.otherwise)
        evidence = gave[:, self.items] @ (if_given - if_not_given) + answered[:, self.items] @ if_not_given
        return logit(self.share) + evidence


def answers_by_rule(items: Sequence[Item], codes: Ints, counts: Floats) -> Mask:
    """(persons, items): the cells in which a wrong rule's holders meet its items.

    items   the test's items
    codes   (persons, items) the answers, in a random order of people
    counts  (items, options) how many chose each option
    """
    is_distractor, is_key = np.zeros((2, *counts.shape), dtype=bool)
    for place, item in enumerate(items):
        is_key[place, : len(item.options)] = item.is_key
        is_distractor[place, : len(item.options)] = [c not in (*item.key, item.pooled) for c in item.options]
    is_open = is_key.any(axis=1) & is_distractor.any(axis=1)
    answered = (codes >= 0) & is_open
    gave = (codes == np.where(is_distractor, counts, -1).argmax(axis=1).astype(np.int8)) & answered

    some = slice(_MOST_PEOPLE)
    right = is_key[np.arange(len(items)), np.maximum(codes[some], 0)]
    scores = _standardised(right, answered[some])
    residuals = _standardised(gave[some], answered[some])
    links = residuals.T @ residuals
    np.fill_diagonal(links, 0)

    by_rule = np.zeros(codes.shape, dtype=bool)
    for _ in range(_MOST_TRIES):
        if is_open.sum() < 2 * _FEWEST_ITEMS:
            break
        start = _closest_items(links, is_open)
        rule = _fit_rule(gave[some], answered[some], start, is_open)
        is_open[start] = False
        if rule is None:
            continue
        is_open[rule.items] = False
        log_odds = rule.log_odds(gave, answered)
        if _is_real(rule, gave[some], answered[some]) and _is_apart_from_ability(
            rule, log_odds[some], scores
        ):
            holds = log_odds > 0
            reached = _items_reached(holds[some], np.where(answered[some], codes[some], -1), counts.shape[1])
            by_rule[np.ix_(holds, np.union1d(rule.items, reached))] = True
    return by_rule


def _standardised(values: Mask, answered: Mask) -> Floats:
    """(persons, items) centred on each item, with a sum of squares of one; zero where unanswered."""
    means = (values & answered).sum(axis=0) / np.maximum(answered.sum(axis=0), 1)
    deviations = (values - means.astype(np.float32)) * answered
    return deviations / np.maximum(np.linalg.norm(deviations, axis=0), 1)


def _closest_items(links: Floats, is_open: Mask) -> Ints:
    """The open item whose commonest wrong answer goes most with those of a few others, and those others."""
    places, n_partners = np.flatnonzero(is_open), _FEWEST_ITEMS - 1
    among_open = links[np.ix_(places, places)]
    strengths = np.partition(among_open, -n_partners, axis=1)[:, -n_partners:].sum(axis=1)
    first = strengths.argmax()
    return places[np.append(first, among_open[first].argsort()[-n_partners:])]


def _fit_rule(gave: Mask, answered: Mask, start: Ints, is_open: Mask) -> _Rule | None:
    """EM, from each person's share of the `start` items given by the rule. None if too few items stay."""
    holds = gave[:, start].sum(axis=1) / np.maximum(answered[:, start].sum(axis=1), 1)
    given, answers = gave.astype(np.float32), answered.astype(np.float32)
    for step in range(_EM_STEPS):
        classes = np.array([holds, 1 - holds], dtype=np.float32)
        held, otherwise = (classes @ given + 0.5) / (classes @ answers + 1)
        # The classes part slowly, so for the first steps the start stands in for the rule's items.
        items = start if step < _EM_STEPS // 3 else np.flatnonzero(is_open & (held - otherwise >= _LEAST_GAP))
        if len(items) < _FEWEST_ITEMS:
            return None
        rule = _Rule(items, held[items], otherwise[items], (holds.sum() + 0.5) / (len(holds) + 1))
        holds = expit(rule.log_odds(gave, answered))
    return rule


def _is_real(rule: _Rule, gave: Mask, answered: Mask) -> bool:
    """Whether two classes beat one by Schwarz's criterion, with a charge for picking the rule's items."""
    n_persons, n_items = gave.shape
    given, answers = gave[:, rule.items].sum(axis=0), answered[:, rule.items].sum(axis=0)
    overall = (given + 0.5) / (answers + 1)
    as_non_holders = given @ np.log(rule.otherwise / overall)
    as_non_holders += (answers - given) @ np.log((1 - rule.otherwise) / (1 - overall))
    as_either = np.logaddexp(0, rule.log_odds(gave, answered)).sum() + n_persons * np.log(1 - rule.share)
    charge = len(rule.items) * (np.log(n_persons) / 2 + np.log(n_items))
    return bool(as_non_holders + as_either > charge)


def _is_apart_from_ability(rule: _Rule, log_odds: Floats, scores: Floats) -> bool:
    """Whether holding the rule says little of the standardised `scores` (persons, items) on other items."""
    others = np.delete(scores, rule.items, axis=1)
    if others.any(axis=0).sum() < _FEWEST_ITEMS:
        return False
    lowest, highest = _CORRELATION_RANGE
    return bool(lowest < np.corrcoef(expit(log_odds), others.sum(axis=1))[0, 1] < highest)


def _items_reached(holds: Mask, codes: Ints, width: int) -> Ints:
    """The items with an option, of at most `width`, that holders choose far more often than others do."""
    n_items = codes.shape[1]
    cells = (holds[:, None] * n_items + np.arange(n_items)) * width + codes
    counts = np.bincount(cells[codes >= 0], minlength=2 * n_items * width).reshape(2, n_items, width)
    sizes = np.maximum(counts.sum(axis=2, keepdims=True), 1)
    otherwise, held = counts / sizes
    overall = counts.sum(axis=0) / sizes.sum(axis=0)
    errors = np.sqrt(overall * (1 - overall) * (1 / sizes).sum(axis=0))
    return np.flatnonzero((held - otherwise >= np.maximum(_LEAST_GAP, _LEAST_Z * errors)).any(axis=1))
