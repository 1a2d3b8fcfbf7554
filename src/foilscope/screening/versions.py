"""Answers that belong to another version of the test than the one that they were graded by.

Where a column names the versions, `form_slips` checks the map between them. This module looks for a version
that no column names, in two steps.

First, people are fitted as a mixture of latent classes: blind guessers, those who sat the keyed version, and
those who sat one of a few other versions, each with an unknown key. With a standard normal ability theta,

    P(the key of one's own version | theta) = logistic(slope * theta + easiness)

Second, each further class is judged. It may be a shared misconception, a ring of copiers or a liking for one
letter. But a shuffled key is a random answer sheet, and those are not. So the class counts as a version only
if its key is likelier as a random sheet than as any of them.

Lines of a file that have lost a character pass that test too, since every later answer stands one item early.
Such a class is *shifted*: from some item on, its key is the given key of the next item.

Arrays have a *row* for each option of the items that are searched, as `Layout` orders them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logsumexp, xlogy

from foilscope.arrays import Codes, Floats, LogProbabilities, Mask, Probabilities
from foilscope.core.layout import Layout, person_blocks
from foilscope.notes import Note
from foilscope.responses import Item, Missing, Responses
from foilscope.screening.form_slips import Slip, find_slips

# The most people and items on which the mixture is fitted. A version shows plainly on far fewer.
_MOST_PEOPLE = 2_000
_MOST_ITEMS = 100
# The fewest items, and people on a version, with which a random sheet can be told from a student's.
_FEWEST_ITEMS = 8
_FEWEST_ON_A_VERSION = 4
# The most options on a bubble sheet. Items with more are typed or select-all, and nobody shuffles those.
_MOST_OPTIONS = 10

# The most versions that are sought beside the keyed one.
_MOST_OTHER_VERSIONS = 4
# The grid of abilities, and the standard normal distribution on it.
_NODES = np.linspace(-3, 3, 13)
_LOG_NORMAL = log_softmax(-(_NODES**2) / 2)
# The slope of every key, in logits per standard deviation. It is that of a typical item.
_SLOPE = 1.2
# The prior variance of an item's easiness, which keeps it finite if everyone is right.
_EASINESS_VARIANCE = 4.0
# The share of guessers with which EM starts.
_START_GUESSERS = 0.02
# A new class starts from each of these shares of the lowest scorers, since a version may be small or large.
_START_SHARES = (0.12, 0.5)
_MOST_EM_STEPS = 40
# EM stops when the log evidence changes by less than this, plus so much for each person.
_TOLERANCE = 0.1
_TOLERANCE_PER_PERSON = 1e-4
# The gain in log evidence that a further class must bring, which is odds of 3,000 to 1.
_LEAST_GAIN = 8.0

# Copiers follow their source far more closely than a class follows its key, so they seem to be very able.
# This is the ability, in standard deviations, from which a person counts as such.
_VERY_ABLE = 2.0
# A class is a ring of copiers if its share of very able people exceeds the keyed version's by this much.
_RING_EXCESS = 0.2
# The prior odds, against a version, of each other thing that a class may follow.
_ODDS_OF_A_STUDENTS_SHEET = 2.0
_ODDS_OF_A_WRONG_RULE = 1.0
_ODDS_OF_ALL_WRONG = 0.1
_ODDS_OF_ONE_LETTER = 0.3
# Those odds are multiplied by 1 + this / the size of the class. A small class is more often a few people who
# share a sheet.
_SMALL_CLASS = 20
# The shares of the items on which a wrong rule may leave the right answer, all equally likely.
_SHARES_LEFT_RIGHT = np.linspace(0.1, 0.95, 10)
# The shares of the items on which a liking for one letter may give that letter, all equally likely.
_SHARES_OF_ONE_LETTER = np.linspace(0.65, 0.95, 4)
# The share of right answers on a sheet that is meant to be all wrong.
_SHARE_RIGHT_IF_ALL_WRONG = np.array([0.01])
# The share of the items on which a shifted class's key is the one that the shift would give it. It is under
# one, since the lines lose their characters at different items.
_SHARE_AS_SHIFTED = np.array([0.8])
# An option that takes over this share of its item's errors may be that of a widely held wrong rule.
_RULE_SHARE = 0.75
# How nearly the holders of a wrong rule choose the key whenever they do not follow the rule, from 0 to 1.
_FALL_BACK = 0.7

# The guessers are class 0 of the mixture. The keyed version comes next, and then the other versions.
_KEYED = 1
_FIRST_OTHER = 2


@dataclass(frozen=True)
class Versions:
    """What is wrong with the versions of a test.

    elsewhere  (persons,) the probability of having sat a version that the key is not for
    shifted    (persons,) whether the answers are shifted, in a file whose reader has warned of short lines
    slips      the slips in the form map
    notes      a warning for each finding that the reader has not warned of
    """

    elsewhere: Probabilities
    shifted: Mask
    slips: list[Slip]
    notes: tuple[Note, ...]

    def usable(self, responses: Responses) -> Responses:
        """Return the `responses` with the answers concerned marked as not shown; the same object if none."""
        if not self.notes and not self.shifted.any():
            return responses
        codes = responses.codes.copy()
        codes[(self.elsewhere > 0.5) | self.shifted] = Missing.NOT_SHOWN
        for slip in self.slips:
            codes[np.ix_(slip.rows, slip.items)] = Missing.NOT_SHOWN
        return replace(responses, codes=codes, marks=None)

    def table(self, responses: Responses) -> pd.DataFrame:
        """Return a row for each person of the `responses` who probably sat another version."""
        rows = np.flatnonzero(self.elsewhere > 0.5)
        return pd.DataFrame(
            {
                "person": responses.persons[rows],
                "sum_score": responses.take(rows).sum_scores,
                "probability": self.elsewhere[rows],
            }
        )


# The verdicts are kept, since the search for misconceptions and the checks of items both ask for them.
_CHECKED: WeakKeyDictionary[Responses, Versions] = WeakKeyDictionary()


def check_versions(responses: Responses) -> Versions:
    """Look for people on a version that no column names, and for slips between the versions that one does."""
    if responses not in _CHECKED:
        _CHECKED[responses] = _check(responses, as_printed=responses)
    return _CHECKED[responses]


def check_relabelled(responses: Responses, as_printed: Responses) -> None:
    """Settle what `check_versions` says of `responses` whose options have lost their letters and their order.

    A shifted line and a liking for one letter show only in the letters, so they would pass for a version.

    as_printed  the same answers, with the options as they were on the test
    """
    _CHECKED[responses] = _check(responses, as_printed)


def _check(responses: Responses, as_printed: Responses) -> Versions:
    """Look for an unnamed version, and for slips only if there is none, since its people would hide them."""
    items = [index for index, item in enumerate(responses.items) if _can_be_shuffled(item)]
    shuffled, shifted = _version_probabilities(as_printed, items)
    if any(note.kind == "short_lines" for note in responses.notes):
        # The reader has named the cause and the rows, so these people need no second warning.
        elsewhere = shuffled
        is_explained = shifted > 0.5
    else:
        # Without that, they may also have sat a version that starts one item later.
        elsewhere = shuffled + shifted
        is_explained = np.zeros(responses.n_persons, dtype=bool)

    is_elsewhere = elsewhere > 0.5
    if is_elsewhere.sum() >= _FEWEST_ON_A_VERSION:
        n_shifted = int((shifted[is_elsewhere] > 0.5).sum())
        note = _other_version_note(responses, is_elsewhere, n_shifted)
        return Versions(elsewhere, is_explained, slips=[], notes=(note,))
    slips = list(find_slips(responses, items))
    notes = tuple(Note("form_map_slip", slip.message) for slip in slips)
    return Versions(np.zeros(responses.n_persons), is_explained, slips, notes)


def _can_be_shuffled(item: Item) -> bool:
    return not item.pooled and 0 < len(item.key) < len(item.options) <= _MOST_OPTIONS


def _other_version_note(responses: Responses, is_elsewhere: Mask, n_shifted: int) -> Note:
    """Word the warning that these people (persons,) sat another version, of whom some seem shifted."""
    their_mean = responses.sum_scores[is_elsewhere].mean()
    others_mean = responses.sum_scores[responses.answered & ~is_elsewhere].mean()
    message = (
        f"{is_elsewhere.sum():,} of {responses.answered.sum():,} people seem to have sat another version of "
        "the test, with its items or options in another order. They agree with each other on answers that "
        f"have nothing to do with the key, and got {their_mean:.1f} right where the others got "
        f"{others_mean:.1f}. Their scores are wrong until each version has its own key or a form map. The "
        "table other_version lists them, and the items were checked without them."
    )
    if n_shifted:
        message += (
            f" The answers of {n_shifted:,} of them follow the key of the next item, so first check whether "
            "their lines in the file have lost a character."
        )
    return Note("other_version", message)


def _version_probabilities(responses: Responses, items: list[int]) -> Probabilities:
    """Return each person's probability of being in a shuffled class and in a shifted one, as (2, persons).

    `items` holds the positions of the items to judge by.
    """
    probabilities = np.zeros((2, responses.n_persons))
    # Each of three classes needs people: the guessers, the keyed version and another.
    if len(items) < _FEWEST_ITEMS or responses.answered.sum() < 3 * _FEWEST_ON_A_VERSION:
        return probabilities

    persons = np.random.default_rng(0).permutation(np.flatnonzero(responses.answered))[:_MOST_PEOPLE]
    # A repeated sheet is no further evidence.
    sheets = np.unique(responses.codes[persons], axis=0)
    n_answers = (sheets[:, items] >= 0).sum(axis=0)
    most_answered = np.argsort(-n_answers, kind="stable")[:_MOST_ITEMS]
    items = sorted(items[position] for position in most_answered)
    layout = Layout(tuple(responses.items[index] for index in items), blank_option=False)
    chosen = _one_hot(layout, sheets[:, items])

    fit = _fit_classes(layout, chosen)
    is_version = _which_are_versions(layout, chosen, fit)
    if not is_version.any():
        return probabilities
    is_shifted = _which_are_shifted(responses, items, layout, fit.mixture)
    for block in person_blocks(responses.codes):
        codes = responses.codes[block][:, items]
        posterior, _ = fit.mixture.posterior(_one_hot(layout, codes))
        by_class = posterior.sum(axis=2)
        probabilities[0, block] = by_class @ (is_version & ~is_shifted)
        probabilities[1, block] = by_class @ (is_version & is_shifted)
    return probabilities * responses.answered


def _one_hot(layout: Layout, codes: Codes) -> Floats:
    """Return `codes` (persons, items) as (persons, rows), with a one for each option that a person chose."""
    return (codes[:, layout.item_of] == layout.option_of).astype(np.float32)


def _item_totals(layout: Layout, values: Floats) -> Floats:
    """Return, for each row of `values` (rows, ...), the sum over all rows of its item."""
    return layout.item_sums(values)[layout.item_of]


# The mixture


@dataclass(frozen=True)
class _Mixture:
    """The parameters of the mixture.

    shares      (classes,) the share of the people in each class
    log_curves  (classes, rows, nodes) the log-probability of each option
    keys        (other versions, rows) the probability that each option is the key of that version
    """

    shares: Probabilities
    log_curves: LogProbabilities
    keys: Probabilities

    def posterior(self, chosen: Floats) -> tuple[Probabilities, float]:
        """Return the posterior (persons, classes, nodes) of one-hot answers, and their log-likelihood."""
        n_classes, n_rows, n_nodes = self.log_curves.shape
        log_curves = self.log_curves.swapaxes(0, 1).reshape(n_rows, -1).astype(np.float32)
        log_prior = np.log(self.shares)[:, None] + _LOG_NORMAL
        log_joint = chosen @ log_curves + log_prior.ravel()

        # The floor keeps the posterior within the normal range of single precision, in which EM sums it.
        peaks = log_joint.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(log_joint - peaks, -40))
        totals = weights.sum(axis=1, keepdims=True)
        log_likelihood = float((peaks + np.log(totals)).sum())
        return (weights / totals).reshape(-1, n_classes, n_nodes), log_likelihood


class _Fit(NamedTuple):
    """A fitted mixture.

    mixture    its parameters
    posterior  (persons, classes, nodes) each person's class and ability
    evidence   a lower bound on the log-likelihood with the unknown keys integrated out
    """

    mixture: _Mixture
    posterior: Probabilities
    evidence: float


def _fit_classes(layout: Layout, chosen: Floats) -> _Fit:
    """Fit the one-hot answers `chosen` (persons, rows), adding classes while each gains evidence enough."""
    normal = np.exp(_LOG_NORMAL)
    start = np.outer([_START_GUESSERS, 1 - _START_GUESSERS], normal)
    fit = _em(layout, chosen, np.tile(start, (len(chosen), 1, 1)))

    shares_right = chosen @ layout.points / np.maximum(chosen.sum(axis=1), 1)
    for _ in range(_MOST_OTHER_VERSIONS):
        # A new class draws on the people who are in no other version yet.
        is_free = fit.posterior[:, :_FIRST_OTHER].sum(axis=(1, 2)) > 0.5
        if is_free.sum() < 2 * _FEWEST_ON_A_VERSION:
            break
        trials = []
        for share in _START_SHARES:
            is_low = shares_right <= np.quantile(shares_right[is_free], share)
            is_moved = (is_free & is_low)[:, None, None]
            start = np.concatenate([fit.posterior * ~is_moved, is_moved * normal], axis=1)
            trials.append(_em(layout, chosen, start))
        best = max(trials, key=lambda trial: trial.evidence)
        if best.evidence < fit.evidence + _LEAST_GAIN:
            break
        fit = best
    return fit


def _em(layout: Layout, chosen: Floats, posterior: Probabilities) -> _Fit:
    """Fit the mixture by variational EM, from a first `posterior` (persons, classes, nodes).

    The evidence is the expected log-likelihood over the unknown keys, less the Kullback-Leibler divergence
    of the keys' posteriors from their uniform prior.
    """
    n_options = layout.n_options[layout.item_of]
    guessing = np.broadcast_to(-np.log(n_options)[:, None], (layout.n_rows, len(_NODES)))
    tolerance = _TOLERANCE + _TOLERANCE_PER_PERSON * len(chosen)
    easiness: Floats = np.zeros(len(layout.items))
    evidence = -np.inf
    for _ in range(_MOST_EM_STEPS):
        # The expected counts are (classes, rows, nodes).
        counts = chosen.T @ posterior.reshape(len(chosen), -1).astype(np.float32)
        counts = counts.reshape(layout.n_rows, -1, len(_NODES)).swapaxes(0, 1).astype(float)
        easiness, keyed = _update_keyed_version(layout, counts[_KEYED], easiness)
        typical_easiness = float(np.median(easiness))
        keys, other_versions = _update_other_versions(layout, counts[_FIRST_OTHER:], typical_easiness)
        # Half a person more in each class keeps an empty one's share off zero.
        sizes = posterior.sum(axis=(0, 2)) + 0.5
        log_curves = np.array([guessing, keyed, *other_versions])
        mixture = _Mixture(shares=sizes / sizes.sum(), log_curves=log_curves, keys=keys)

        posterior, log_likelihood = mixture.posterior(chosen)
        last_evidence = evidence
        evidence = log_likelihood - xlogy(keys, keys * n_options).sum()
        if abs(evidence - last_evidence) < tolerance:
            break
    return _Fit(mixture, posterior, evidence)


def _update_keyed_version(
    layout: Layout, counts: Floats, easiness: Floats
) -> tuple[Floats, LogProbabilities]:
    """Take one Newton step on each item's `easiness`, given the expected `counts` (rows, nodes).

    Returns the new easiness (items,) and log-curves (rows, nodes). The wrong options divide the wrong answers
    by their popularity at any ability, and so do several keys the right ones.
    """
    is_key = layout.is_key
    choosers = counts.sum(axis=1)
    n_answers = layout.item_sums(counts)
    n_right = layout.item_sums(choosers * is_key)
    right = expit(_SLOPE * _NODES + easiness[:, None])
    gradient = n_right - (n_answers * right).sum(axis=1) - easiness / _EASINESS_VARIANCE
    information = (n_answers * right * (1 - right)).sum(axis=1) + 1 / _EASINESS_VARIANCE
    easiness = easiness + np.clip(gradient / information, -1, 1)

    right = expit(_SLOPE * _NODES + easiness[:, None])[layout.item_of]
    popularity = choosers + 1
    keys_total = _item_totals(layout, popularity * is_key)
    distractors_total = _item_totals(layout, popularity * ~is_key)
    shares = popularity / np.where(is_key, keys_total, distractors_total)
    right_or_wrong = np.where(is_key[:, None], right, 1 - right)
    return easiness, np.log(shares[:, None] * right_or_wrong)


def _update_other_versions(
    layout: Layout, counts: Floats, easiness: float
) -> tuple[Probabilities, LogProbabilities]:
    """Update the unknown keys, given the expected `counts` (versions, rows, nodes).

    Returns the keys' posteriors (versions, rows) and the expected log-curves (versions, rows, nodes). Nothing
    is fitted but the key: every item has this `easiness`, and its wrong options are equally popular.
    """
    n_options = layout.n_options[layout.item_of, None]
    right = expit(_SLOPE * _NODES + easiness)
    # However weak people are, the key is as likely as a blind guess, and as likely as any wrong option.
    log_if_key = np.maximum(np.log(right), -np.log(n_options))
    log_if_wrong = np.minimum(np.log((1 - right) / (n_options - 1)), log_if_key)

    log_ratios = log_if_key - log_if_wrong
    key_log_odds = (counts * log_ratios).sum(axis=2)
    keys = layout.softmax(key_log_odds.T)[0].T
    return keys, log_if_wrong + keys[:, :, None] * log_ratios


# Whether a class is a version


def _which_are_versions(layout: Layout, chosen: Floats, fit: _Fit) -> Mask:
    """Return whether each class of the `fit` to the one-hot answers `chosen` is another version."""
    sizes = fit.posterior.sum(axis=(0, 2))
    counts = fit.posterior.sum(axis=2).T @ chosen
    very_able_shares = fit.posterior.sum(axis=0) @ (_NODES >= _VERY_ABLE) / np.maximum(sizes, 1e-9)
    is_ring = very_able_shares > very_able_shares[_KEYED] + _RING_EXCESS
    keyed_curves = np.exp(fit.mixture.log_curves[_KEYED])
    is_version = np.zeros(len(sizes), dtype=bool)
    for index, key in enumerate(fit.mixture.keys, start=_FIRST_OTHER):
        if sizes[index] >= _FEWEST_ON_A_VERSION and not is_ring[index]:
            is_version[index] = _is_random_sheet(layout, key, counts[index], sizes[index], keyed_curves)
    return is_version


def _is_random_sheet(
    layout: Layout, key: Probabilities, counts: Floats, size: float, keyed_curves: Probabilities
) -> bool:
    """Return whether a class's key is likelier as a random sheet than as anything else that people share.

    key           (rows,) the probability that each option is the class's key
    counts        (rows,) how many of the class chose each option
    size          the number of people in the class
    keyed_curves  (rows, nodes) the curves of the keyed version
    """
    # A sheet that a student could hand in: the source of copies, or a holder of common misconceptions.
    as_any_student = _log_bayes_factor(layout, key, keyed_curves, _LOG_NORMAL)
    as_free_of_rules = _log_bayes_factor(
        layout, key, _without_common_rules(layout, keyed_curves), _LOG_NORMAL
    )
    as_student = max(as_any_student, as_free_of_rules)

    # The right answers, but for a wrong rule on some of the items.
    as_wrong_rule = _log_bayes_factor(layout, key, _favouring(layout, layout.is_key, _SHARES_LEFT_RIGHT))
    as_wrong_rule += _evidence_of_falling_back(layout, key, counts)

    as_all_wrong = _log_bayes_factor(
        layout, key, _favouring(layout, layout.is_key, _SHARE_RIGHT_IF_ALL_WRONG)
    )

    letters = layout.option_of
    habits = [_favouring(layout, letters == letter, _SHARES_OF_ONE_LETTER) for letter in np.unique(letters)]
    as_one_letter = _log_bayes_factor(layout, key, np.hstack(habits))

    log_factors = [as_student, as_wrong_rule, as_all_wrong, as_one_letter]
    odds = np.array(
        [_ODDS_OF_A_STUDENTS_SHEET, _ODDS_OF_A_WRONG_RULE, _ODDS_OF_ALL_WRONG, _ODDS_OF_ONE_LETTER]
    )
    log_odds_against = logsumexp(log_factors, b=odds * (1 + _SMALL_CLASS / size))
    return bool(log_odds_against < 0)


def _which_are_shifted(responses: Responses, items: list[int], layout: Layout, mixture: _Mixture) -> Mask:
    """Return whether each class's key is likelier as the given key shifted than as a random sheet.

    `items` holds the positions in the `responses` of the items in the `layout`.
    """
    next_keys = [item.key for item in responses.items[1:]] + [()]
    is_next_key = np.concatenate([np.isin(responses.items[i].options, next_keys[i]) for i in items])
    # There is a case for each item at which the shift may begin.
    is_past_the_loss = layout.item_of[:, None] >= np.arange(len(items))
    sheets = np.where(
        is_past_the_loss,
        _favouring(layout, is_next_key, _SHARE_AS_SHIFTED),
        _favouring(layout, layout.is_key, _SHARE_AS_SHIFTED),
    )
    is_shifted = np.zeros(len(mixture.shares), dtype=bool)
    is_shifted[_FIRST_OTHER:] = [_log_bayes_factor(layout, key, sheets) > 0 for key in mixture.keys]
    return is_shifted


def _log_bayes_factor(
    layout: Layout, key: Probabilities, sheets: Probabilities, log_prior: LogProbabilities | None = None
) -> float:
    """Return the log of how much likelier a `key` (rows,) is under some account than as a random sheet.

    sheets     (rows, cases) the chance of each option under each case of the account
    log_prior  (cases,) the log-probabilities of the cases; by default they are equally likely
    """
    ratios_by_item = layout.item_sums(key[:, None] * sheets) * layout.n_options[:, None]
    log_ratios = np.log(ratios_by_item).sum(axis=0)
    if log_prior is None:
        return float(logsumexp(log_ratios, b=1 / len(log_ratios)))
    return float(logsumexp(log_ratios + log_prior))


def _favouring(layout: Layout, is_favoured: Mask, shares: Probabilities) -> Probabilities:
    """Return sheets (rows, cases) that give a favoured option on each of these `shares` of the items.

    Otherwise they give any other option with equal chances, as they do on an item with no favoured one.
    """
    n_favoured = _item_totals(layout, is_favoured.astype(float))[:, None]
    n_unfavoured = layout.n_options[layout.item_of, None] - n_favoured
    if_favoured = shares / np.maximum(n_favoured, 1)
    if_unfavoured = np.where(n_favoured > 0, 1 - shares, 1) / np.maximum(n_unfavoured, 1)
    return np.where(is_favoured[:, None], if_favoured, if_unfavoured)


def _without_common_rules(layout: Layout, curves: Probabilities) -> Probabilities:
    """Return the `curves` (rows, nodes) of a student who does not hold the wrong rules that most others do.

    An option that takes most of its item's errors is made as popular as the average of the other distractors.
    """
    errors = curves * layout.is_wrong[:, None]
    all_errors = _item_totals(layout, errors)
    n_other_distractors = _item_totals(layout, layout.is_wrong.astype(float))[:, None] - 1
    is_rule = (errors > _RULE_SHARE * all_errors) & (n_other_distractors > 0)
    average_distractor = (all_errors - errors) / np.maximum(n_other_distractors, 1)
    weights = np.where(is_rule, average_distractor, curves)
    return weights / _item_totals(layout, weights)


def _evidence_of_falling_back(layout: Layout, key: Probabilities, counts: Floats) -> float:
    """Return the log likelihood ratio that a class's second choice is the right answer, as under a rule.

    Take the items on which the class's `key` is not the given key. On each, set the given key's count against
    the mean count of the options that are not the class's key. Let z be the sum of those excesses, over its
    standard deviation under permutation of the options.

    On another version the given key is just one of those options, so z is standard normal. If it were always
    the second choice, z would be sqrt(sum(options - 2)). A wrong rule gives a mean m of `_FALL_BACK` times
    that, and the log of the ratio of the two normal densities is z m - m² / 2.
    """
    is_alternative = key < 0.5
    n_alternatives = np.maximum(layout.item_sums(is_alternative.astype(float)), 1)
    mean_counts = layout.item_sums(counts * is_alternative) / n_alternatives
    excess = is_alternative * (counts - mean_counts[layout.item_of])
    keys_differ = layout.item_sums(layout.points * is_alternative) > 0

    variance = keys_differ @ (layout.item_sums(excess**2) / n_alternatives)
    z = layout.points @ excess / np.sqrt(variance + 1e-9)
    mean_under_a_rule = _FALL_BACK * np.sqrt(keys_differ @ (n_alternatives - 1))
    return float(z * mean_under_a_rule - mean_under_a_rule**2 / 2)
