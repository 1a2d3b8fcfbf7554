"""Slips in a form map, which says where each version of a test has each item and option.

Where a column names the versions, an item's answers on one version should look like its answers on the
others. A slip makes them look like another item's, or like its own with two options exchanged. Each account
is weighed by a Dirichlet-multinomial Bayes factor, against the item's simply differing between versions.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from foilscope.arrays import Floats, Ints
from foilscope.notes import listing
from foilscope.responses import Item, Missing, Responses

# Versions are compared within this many bands of score, so that one may have had abler people.
_BANDS = 3
# Counts are scaled down to this many people. With more, the order of the items would show as a difference.
_MOST_COMPARED = 300
# The prior odds against an item's being misplaced. A slip always takes two things, items or options.
_ODDS_AGAINST_A_SLIP = 20
# A key fails on a form where it gets under this share of the choices that it gets on the others.
_FAILING_SHARE = 0.5
# If it does so on more than this share of the items, and no slip accounts for them, the whole map is doubted.
_MOST_UNEXPLAINED = 0.1
# Beyond this many, forms are booklets or a bank's draws, and too thin to compare.
_MOST_FORMS = 30


class Slip(NamedTuple):
    """The rows of the people on the version, the places of the items concerned, and what to tell the user."""

    rows: Ints
    places: Ints
    message: str


def find_slips(responses: Responses, places: list[int]) -> Iterator[Slip]:
    """The slips among the keyed items at these `places`; none unless a column names the versions."""
    if responses.form_column not in responses.people.columns or len(places) < 2:
        return
    forms, names = pd.factorize(responses.people[responses.form_column].fillna(""), sort=True)
    if not 2 <= len(names) <= _MOST_FORMS:
        return
    items = [responses.items[place] for place in places]
    counts = _counts_by_form(items, responses.codes[:, places], forms, len(names))
    for form, name in enumerate(names):
        own, others = _scaled(counts[form]), _scaled(counts.sum(axis=0) - counts[form])
        slips = list(_misplaced(items, own, others))
        failing = _failing_keys(items, own, others)
        in_slips = [member for members, _ in slips for member in members]
        shown = np.flatnonzero(own.any(axis=(1, 2)))
        # A map that is wrong throughout makes some items resemble others by chance.
        if len(np.setdiff1d(failing, in_slips)) > max(_MOST_UNEXPLAINED * len(shown), 2):
            slips = [(shown, f"the keys of {len(failing)} items are chosen far less than on other versions")]
        for members, finding in slips:
            message = (
                f"On version {name}, {finding}. Check the form map there: until it is right, those answers "
                "are graded by the wrong key. The items were checked without them."
            )
            yield Slip(np.flatnonzero(forms == form), np.array(places)[members], message)


def _failing_keys(items: list[Item], own: Floats, others: Floats) -> Ints:
    """The items that differ between forms, with a key that far fewer choose here at equal scores.

    `own` and `others` are the counts (items, bands, options) on one form and on the rest.
    """
    points = np.array([np.pad(item.points, (0, own.shape[2] - len(item.points))) for item in items])
    n_right = np.einsum("ibo,io->i", own, points)
    shares_elsewhere = np.einsum("ibo,io->ib", others, points) / np.maximum(others.sum(axis=2), 1)
    n_expected = (own.sum(axis=2) * shares_elsewhere).sum(axis=1)
    differs = _log_bayes_factor(own, others) < -np.log(len(items))
    return np.flatnonzero(differs & (n_right < _FAILING_SHARE * n_expected))


def _counts_by_form(items: list[Item], codes: Ints, forms: Ints, n_forms: int) -> Floats:
    """(forms, items, bands, options), in bands of the share right that hold equally many people."""
    right = np.zeros(len(codes))
    for item, column in zip(items, codes.T, strict=True):
        right += np.append(item.points, np.zeros(len(Missing))).take(column)
    scores = right / np.maximum((codes >= 0).sum(axis=1), 1)
    bands = np.searchsorted(np.quantile(scores, np.arange(1, _BANDS) / _BANDS), scores)

    width = max(len(item.options) for item in items)
    first_cells = (forms * _BANDS + bands) * width
    counts = np.zeros((n_forms, len(items), _BANDS, width))
    for place, column in enumerate(codes.T):
        tally = np.bincount((first_cells + column)[column >= 0], minlength=n_forms * _BANDS * width)
        counts[:, place] = tally.reshape(n_forms, _BANDS, width)
    return counts


def _scaled(counts: Floats) -> Floats:
    """Counts (items, bands, options), with no item above `_MOST_COMPARED` answers."""
    answers = counts.sum(axis=(1, 2), keepdims=True)
    return counts * _MOST_COMPARED / np.maximum(answers, _MOST_COMPARED)


def _misplaced(items: list[Item], own: Floats, others: Floats) -> Iterator[tuple[Ints, str]]:
    """One form's slips, as items and words, from its counts and the other forms' (items, bands, options)."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and few tests have named versions.

    # All evidence is a log Bayes factor, plus the log prior odds of the account.
    log_n_items = np.log(len(items))
    in_place = _log_bayes_factor(own, others)
    # An item in its place may also just differ between forms, as about one item in a test does.
    no_slip = np.logaddexp(in_place, -log_n_items)
    is_on_both = own.any(axis=(1, 2)) & others.any(axis=(1, 2))
    doubted = np.flatnonzero(is_on_both & (in_place < log_n_items))

    # The evidence that each doubted item of this form is each doubted item of the others, and the best match.
    as_another = np.empty((len(doubted), len(doubted)))
    for row, place in zip(as_another, doubted, strict=True):
        row[:] = _log_bayes_factor(own[place], others[doubted]) - np.log(_ODDS_AGAINST_A_SLIP) - log_n_items
    np.fill_diagonal(as_another, no_slip[doubted])
    partners = linear_sum_assignment(as_another, maximize=True)[1]

    for cycle in _cycles(partners):
        members = doubted[cycle]
        names = [items[place].name for place in members]
        if len(members) == 1:
            item = items[members[0]]
            option, evidence = _best_exchange(item, own[members[0]], others[members[0]])
            evidence -= np.log(_ODDS_AGAINST_A_SLIP**2 * len(item.options)) + log_n_items
            finding = f"options {item.key[0]} and {option} of {item.name} seem to be swapped"
        else:
            evidence = as_another[cycle, partners[cycle]].sum()
            finding = f"{listing(names)} seem to have changed places"
            if len(members) == 2:
                finding = f"{names[0]} and {names[1]} seem to be swapped"
        # A slip shows between two forms from either side. It lies on the one where the key is chosen less.
        is_on_this_form = _right(items, own, members) < _right(items, others, members)
        if evidence > no_slip[members].sum() and is_on_this_form:
            yield members, finding


def _right(items: list[Item], counts: Floats, places: Ints) -> float:
    """The shares right on the items at these places, added up, from `counts` (items, bands, options)."""
    total = 0.0
    for place in places:
        chosen = counts[place].sum(axis=0)[: len(items[place].options)]
        total += chosen @ items[place].points / chosen.sum()
    return total


def _best_exchange(item: Item, own: Floats, others: Floats) -> tuple[str, float]:
    """The option whose exchange with the key makes two forms most alike, and the log Bayes factor then."""
    key, distractors = item.options.index(item.key[0]), np.flatnonzero(~item.is_key)
    orders = np.tile(np.arange(own.shape[1]), (len(distractors), 1))
    orders[:, key] = distractors
    orders[np.arange(len(distractors)), distractors] = key
    factors = _log_bayes_factor(own[:, orders].swapaxes(0, 1), others)
    return item.options[distractors[factors.argmax()]], float(factors.max())


def _log_bayes_factor(first: Floats, second: Floats) -> Floats:
    """That two sets of counts (..., bands, options) come from one distribution in each band, and not two."""

    def log_marginal(counts: Floats) -> Floats:
        """Dirichlet-multinomial, with Jeffreys' prior of half a person on each option."""
        prior_people = counts.shape[-1] / 2
        cells = (gammaln(counts + 0.5) - gammaln(0.5)).sum(axis=-1)
        return (cells + gammaln(prior_people) - gammaln(counts.sum(axis=-1) + prior_people)).sum(axis=-1)

    return log_marginal(first + second) - log_marginal(first) - log_marginal(second)


def _cycles(partners: Ints) -> Iterator[list[int]]:
    """The cycles of a permutation."""
    seen: set[int] = set()
    for place in range(len(partners)):
        cycle = []
        while place not in seen:
            seen.add(place)
            cycle.append(place)
            place = int(partners[place])
        if cycle:
            yield cycle
