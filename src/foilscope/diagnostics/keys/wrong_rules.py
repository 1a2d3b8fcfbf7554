"""Wrong rules that many people follow, whatever their ability.

The key model has one ability. A rule that is followed on several items gives a second trait, and the two
blend: whoever avoids the rule looks able, so on the rule's items every other option gains with ability, and a
popular distractor passes for the key. The holders' answers to those items say nothing of ability or of the
key, so the key model leaves them out.

Only a widely followed rule does this harm, so its option on an item is taken to be the *common error*, the
most chosen distractor. A rule is then a model of two latent classes:

    P(holds the rule) = share
    P(common error on item i | holder) = if_holder[i]        P(common error on item i | other) = if_other[i]

The rule's items are those on which the two chances differ widely. Once the holders are known, any further
item on which they favour one option joins them. That option may be the key, if its author held the rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from foilscope.arrays import Codes, Floats, Indices, Mask, Probabilities
from foilscope.diagnostics.keys.priors import distractors
from foilscope.responses import Item

# An item belongs to a rule if holding the rule raises the chance of an option by this much.
_LEAST_GAP = 0.4
# The fewest items on which a rule can blend with ability.
_FEWEST_ITEMS = 3
# The lowest correlation of holding a rule with the score on the other items. Below it, the "rule" is low
# ability, which the key model has already.
_LOWEST_CORRELATION = -0.6
# The highest such correlation. Above it, the "rule" is the right answers to miskeyed items.
_HIGHEST_CORRELATION = 0.2
# The most people on whom rules are fitted. A rule that matters is plain among far fewer.
_MOST_PEOPLE = 2_000
# The number of starts that are tried, and so the most rules that are found.
_MOST_TRIES = 3
# The steps of EM from each start.
_EM_STEPS = 15


class _Errors(NamedTuple):
    """Who made each item's common error. Both arrays are (persons, items).

    made      whether the person chose the common error
    answered  whether they answered, on an item that has a key and a distractor
    """

    made: Mask
    answered: Mask


class _Rule(NamedTuple):
    """A fitted wrong rule.

    items      (its items,) their positions in the test
    if_holder  (its items,) the chance that a holder makes the common error
    if_other   (its items,) the chance that anyone else does
    share      the share of the people who hold it
    """

    items: Indices
    if_holder: Probabilities
    if_other: Probabilities
    share: float

    def log_odds(self, errors: _Errors) -> Floats:
        """Return each person's posterior log odds of holding the rule, given their `errors`."""
        log_ratio_if_made = np.log(self.if_holder / self.if_other)
        log_ratio_if_avoided = np.log((1 - self.if_holder) / (1 - self.if_other))
        if_all_avoided = errors.answered[:, self.items] @ log_ratio_if_avoided
        from_errors = errors.made[:, self.items] @ (log_ratio_if_made - log_ratio_if_avoided)
        return logit(self.share) + (from_errors + if_all_avoided)


def answers_by_rule(items: Sequence[Item], codes: Codes, counts: Floats) -> Mask:
    """Return the cells (persons, items) in which the holders of a wrong rule meet its items.

    items   the test's items
    codes   (persons, items) the answers, in a random order of people
    counts  (items, options) how many chose each option
    """
    is_key, is_distractor = np.zeros((2, *counts.shape), dtype=bool)
    for index, item in enumerate(items):
        is_key[index, : len(item.options)] = item.is_key
        is_distractor[index, distractors(item)] = True
    # An item is available to a rule until a start or another rule has taken it.
    is_available = is_key.any(axis=1) & is_distractor.any(axis=1)
    answered = (codes >= 0) & is_available
    common_errors = np.where(is_distractor, counts, -1).argmax(axis=1).astype(np.int8)
    everyone = _Errors((codes == common_errors) & answered, answered)

    fitted = _Errors(everyone.made[:_MOST_PEOPLE], answered[:_MOST_PEOPLE])
    fitted_codes = np.where(fitted.answered, codes[:_MOST_PEOPLE], -1)
    is_right = is_key[np.arange(len(items)), np.maximum(fitted_codes, 0)]
    item_scores = _standardised(is_right, fitted.answered)
    standardised_errors = _standardised(fitted.made, fitted.answered)
    error_correlations = standardised_errors.T @ standardised_errors
    np.fill_diagonal(error_correlations, 0)

    follows_rule = np.zeros(codes.shape, dtype=bool)
    for _ in range(_MOST_TRIES):
        # There must be items for a rule, and as many others to tell it from ability.
        if is_available.sum() < 2 * _FEWEST_ITEMS:
            break
        start = _most_correlated_items(error_correlations, is_available)
        rule = _fit_rule(fitted, start, is_available)
        is_available[start] = False
        if rule is None:
            continue
        is_available[rule.items] = False
        if _beats_one_class(rule, fitted) and _is_apart_from_ability(rule, fitted, item_scores):
            is_holder = rule.log_odds(everyone) > 0
            further_items = _items_that_set_holders_apart(is_holder[:_MOST_PEOPLE], fitted_codes)
            follows_rule[np.ix_(is_holder, np.union1d(rule.items, further_items))] = True
    return follows_rule


def _standardised(values: Mask, answered: Mask) -> Floats:
    """Return `values` (persons, items) less each item's mean, scaled to length one; zero where unanswered."""
    means = (values & answered).sum(axis=0) / np.maximum(answered.sum(axis=0), 1)
    deviations = (values - means.astype(np.float32)) * answered
    return deviations / np.maximum(np.linalg.norm(deviations, axis=0), 1)


def _most_correlated_items(correlations: Floats, is_available: Mask) -> Indices:
    """Return a start for a rule: the item whose common error goes most with two others', and those two."""
    available = np.flatnonzero(is_available)
    correlations = correlations[np.ix_(available, available)]
    n_partners = _FEWEST_ITEMS - 1
    highest = np.partition(correlations, -n_partners, axis=1)[:, -n_partners:]
    first = highest.sum(axis=1).argmax()
    partners = correlations[first].argsort()[-n_partners:]
    return available[np.append(first, partners)]


def _fit_rule(errors: _Errors, start: Indices, is_available: Mask) -> _Rule | None:
    """Fit a rule by EM, choosing its items anew at each step. Return None if too few of them stay.

    A person's first chance of holding it is the share of the `start` items on which they made the error.
    Every chance is estimated with half a person added to each outcome, which keeps it off 0 and 1.
    """
    n_answered = errors.answered[:, start].sum(axis=1)
    holds = errors.made[:, start].sum(axis=1) / np.maximum(n_answered, 1)
    made = errors.made.astype(np.float32)
    answered = errors.answered.astype(np.float32)
    for _ in range(_EM_STEPS):
        classes = np.array([holds, 1 - holds], dtype=np.float32)
        if_holder, if_other = (classes @ made + 0.5) / (classes @ answered + 1)
        items = np.flatnonzero(is_available & (if_holder - if_other >= _LEAST_GAP))
        if len(items) < _FEWEST_ITEMS:
            return None
        share = (holds.sum() + 0.5) / (len(holds) + 1)
        rule = _Rule(items, if_holder[items], if_other[items], share)
        holds = expit(rule.log_odds(errors))
    return rule


def _beats_one_class(rule: _Rule, errors: _Errors) -> bool:
    """Return whether two classes beat one by Schwarz's criterion.

    A person's likelihood under two classes is (1 - share) P(answers | other) (1 + odds of holding). Each of
    the rule's items costs log(persons) / 2 for its further chance, and log(items) for having been picked.
    """
    n_persons, n_items = errors.made.shape
    n_errors = errors.made[:, rule.items].sum(axis=0)
    n_answers = errors.answered[:, rule.items].sum(axis=0)
    if_one_class = (n_errors + 0.5) / (n_answers + 1)

    log_ratio = n_errors @ np.log(rule.if_other / if_one_class)
    log_ratio += (n_answers - n_errors) @ np.log((1 - rule.if_other) / (1 - if_one_class))
    log_ratio += np.logaddexp(0, rule.log_odds(errors)).sum() + n_persons * np.log(1 - rule.share)
    cost = len(rule.items) * (np.log(n_persons) / 2 + np.log(n_items))
    return bool(log_ratio > cost)


def _is_apart_from_ability(rule: _Rule, errors: _Errors, item_scores: Floats) -> bool:
    """Return whether holding the rule says little of the `item_scores` (persons, items) on other items."""
    other_scores = np.delete(item_scores, rule.items, axis=1).sum(axis=1)
    if not other_scores.any():
        return False
    holds = expit(rule.log_odds(errors))
    correlation = np.corrcoef(holds, other_scores)[0, 1]
    return bool(_LOWEST_CORRELATION < correlation < _HIGHEST_CORRELATION)


def _items_that_set_holders_apart(is_holder: Mask, codes: Codes) -> Indices:
    """Return the items on which holders choose some option far more often than other people do.

    is_holder  (persons,) who holds the rule
    codes      (persons, items) the answers, negative where none counts
    """
    n_items = codes.shape[1]
    n_options = int(codes.max()) + 1
    shape = (2, n_items, n_options)
    cells = (is_holder[:, None] * n_items + np.arange(n_items)) * n_options + codes
    counts = np.bincount(cells[codes >= 0], minlength=np.prod(shape)).reshape(shape)
    sizes = np.maximum(counts.sum(axis=2, keepdims=True), 1)
    other_shares, holder_shares = counts / sizes
    return np.flatnonzero((holder_shares - other_shares >= _LEAST_GAP).any(axis=1))
