"""Slips in a form map, which says where each version, or form, of a test has each item and option.

Where a column names the forms, an item's answers on one form should look like its answers on the others. A
slip makes them look like another item's, or like its own with two options exchanged. Each such account is
weighed by its prior odds times a Dirichlet-multinomial Bayes factor,

    P(both sets of counts | one distribution) / P(both sets of counts | two distributions),

so that every account is measured against the item's simply differing between the forms.

Counts are (items, bands, options), in bands of score. Those called `here` are from the form that is being
checked, and those called `elsewhere` from all the other forms.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from foilscope.arrays import Codes, Floats, Indices, LogProbabilities
from foilscope.notes import listing
from foilscope.responses import Item, Missing, Responses

# The number of bands of score within which forms are compared, since one may have had abler people.
_N_BANDS = 3
# Counts are scaled down to this many people. With more, the order of the items would show as a difference.
_MOST_COMPARED = 300
# The prior odds against an item or an option being misplaced. A slip always misplaces two or more.
_ODDS_AGAINST_A_SLIP = 20
# A key *fails* on a form where it gets under this share of the choices that it gets on the others.
_FAILING_SHARE = 0.5
# The whole map is doubted if keys fail on over this share of a form's items, and no slip accounts for them.
_MOST_UNEXPLAINED_SHARE = 0.1
# They must also be more than this many, which one slip that went unseen would give.
_MOST_UNEXPLAINED = 2
# The most forms that are checked. Beyond it they are booklets or draws from a bank, and too thin to compare.
_MOST_FORMS = 30


class Slip(NamedTuple):
    """A fault in the map of one form.

    rows     the rows of the people on that form
    items    the positions of the items concerned
    message  what to tell the user
    """

    rows: Indices
    items: Indices
    message: str


class _Finding(NamedTuple):
    """The positions of some items among those that are checked, and a clause that says what is wrong."""

    items: Indices
    wording: str


def find_slips(responses: Responses, checked: list[int]) -> Iterator[Slip]:
    """Yield the slips in the map of each form. There are none unless a column names the forms.

    responses  the answers, as the map has arranged them
    checked    the positions of the keyed items to check
    """
    if responses.form_column not in responses.people.columns or len(checked) < 2:
        return
    forms, form_names = pd.factorize(responses.people[responses.form_column].fillna(""), sort=True)
    if not 2 <= len(form_names) <= _MOST_FORMS:
        return
    items = [responses.items[index] for index in checked]
    counts = _counts_by_form(items, responses.codes[:, checked], forms, len(form_names))
    for form, name in enumerate(form_names):
        here = _scaled_down(counts[form])
        elsewhere = _scaled_down(counts.sum(axis=0) - counts[form])
        for finding in _check_form(items, here, elsewhere):
            message = (
                f"On version {name}, {finding.wording}. Check the form map there: until it is right, those "
                "answers are graded by the wrong key. The items were checked without them."
            )
            yield Slip(np.flatnonzero(forms == form), np.array(checked)[finding.items], message)


def _counts_by_form(items: Sequence[Item], codes: Codes, forms: Indices, n_forms: int) -> Floats:
    """Return the counts (forms, items, bands, options), in bands that hold equally many people."""
    n_right = np.zeros(len(codes))
    for item, column in zip(items, codes.T, strict=True):
        points_by_code = np.append(item.points, np.zeros(len(Missing)))
        n_right += points_by_code.take(column)
    shares_right = n_right / np.maximum((codes >= 0).sum(axis=1), 1)
    band_limits = np.quantile(shares_right, np.arange(1, _N_BANDS) / _N_BANDS)
    bands = np.searchsorted(band_limits, shares_right)

    most_options = max(len(item.options) for item in items)
    shape = (n_forms, _N_BANDS, most_options)
    first_cells = (forms * _N_BANDS + bands) * most_options
    counts = np.zeros((n_forms, len(items), _N_BANDS, most_options))
    for index, column in enumerate(codes.T):
        cells = (first_cells + column)[column >= 0]
        counts[:, index] = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    return counts


def _scaled_down(counts: Floats) -> Floats:
    """Return the counts with no item above `_MOST_COMPARED` answers."""
    n_answers = counts.sum(axis=(1, 2), keepdims=True)
    return counts * _MOST_COMPARED / np.maximum(n_answers, _MOST_COMPARED)


def _check_form(items: Sequence[Item], here: Floats, elsewhere: Floats) -> list[_Finding]:
    """Return one form's single slips, or else the one finding that its whole map is wrong."""
    slips = list(_single_slips(items, here, elsewhere))
    failing = _failing_keys(items, here, elsewhere)
    unexplained = set(failing).difference(*(slip.items for slip in slips))
    shown = np.flatnonzero(here.any(axis=(1, 2)))
    if len(unexplained) <= max(_MOST_UNEXPLAINED_SHARE * len(shown), _MOST_UNEXPLAINED):
        return slips
    # A map that is wrong throughout makes some items resemble others by chance, so its slips mean nothing.
    return [_Finding(shown, f"the keys of {len(failing)} items are chosen far less than on other versions")]


def _failing_keys(items: Sequence[Item], here: Floats, elsewhere: Floats) -> Indices:
    """Return the items that differ between the forms, with a key that far fewer choose here."""
    points = np.zeros((len(items), here.shape[2]))
    for index, item in enumerate(items):
        points[index, : len(item.options)] = item.points
    n_right = np.einsum("ibo,io->i", here, points)
    right_elsewhere = np.einsum("ibo,io->ib", elsewhere, points) / np.maximum(elsewhere.sum(axis=2), 1)
    n_expected = (here.sum(axis=2) * right_elsewhere).sum(axis=1)
    differs = _log_bayes_factor(here, elsewhere) < -np.log(len(items))
    return np.flatnonzero(differs & (n_right < _FAILING_SHARE * n_expected))


def _single_slips(items: Sequence[Item], here: Floats, elsewhere: Floats) -> Iterator[_Finding]:
    """Yield the items that have changed places on one form, and the keys exchanged with another option.

    The evidence for an account of an item is its log Bayes factor plus its log prior odds. With n items:

    account                             prior odds
    it is in its place                  1
    it is, but differs between forms    1 / n, since about one item in a test does
    it is one particular other item     1 / (_ODDS_AGAINST_A_SLIP n)
    its key and an option are swapped   1 / (_ODDS_AGAINST_A_SLIP² n options)
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import, and few tests have named versions.

    log_n_items = np.log(len(items))
    in_place = _log_bayes_factor(here, elsewhere)
    no_slip = np.logaddexp(in_place, -log_n_items)
    is_on_both_sides = here.any(axis=(1, 2)) & elsewhere.any(axis=(1, 2))
    doubted = np.flatnonzero(is_on_both_sides & (in_place < log_n_items))

    # Each doubted item here is matched with one doubted item elsewhere, which may be itself.
    match_evidence = np.empty((len(doubted), len(doubted)))
    for row, index in enumerate(doubted):
        log_factors = _log_bayes_factor(here[index], elsewhere[doubted])
        match_evidence[row] = log_factors - np.log(_ODDS_AGAINST_A_SLIP) - log_n_items
    np.fill_diagonal(match_evidence, no_slip[doubted])
    _, matches = linear_sum_assignment(match_evidence, maximize=True)

    for cycle in _cycles(matches):
        members = doubted[cycle]
        names = [items[index].name for index in members]
        evidence = match_evidence[cycle, matches[cycle]].sum()
        if len(members) == 1:
            (index,) = members
            item = items[index]
            option, log_factor = _best_exchange(item, here[index], elsewhere[index])
            evidence = log_factor - np.log(_ODDS_AGAINST_A_SLIP**2 * len(item.options)) - log_n_items
            wording = f"options {item.key[0]} and {option} of {item.name} seem to be swapped"
        elif len(members) == 2:
            wording = f"{names[0]} and {names[1]} seem to be swapped"
        else:
            wording = f"{listing(names)} seem to have changed places"

        # A slip shows between two forms from either side. It lies on the one where the key is chosen less.
        is_on_this_form = _mean_score(items, here, members) < _mean_score(items, elsewhere, members)
        if evidence > no_slip[members].sum() and is_on_this_form:
            yield _Finding(members, wording)


def _cycles(permutation: Indices) -> Iterator[list[int]]:
    """Yield the cycles of a permutation, each as a list of its members."""
    seen: set[int] = set()
    for member in range(len(permutation)):
        cycle = []
        while member not in seen:
            seen.add(member)
            cycle.append(member)
            member = int(permutation[member])
        if cycle:
            yield cycle


def _mean_score(items: Sequence[Item], counts: Floats, members: Indices) -> float:
    """Return the mean score on the items at the positions `members`, which is their shares right added up."""
    score = 0.0
    for index in members:
        item = items[index]
        choosers = counts[index].sum(axis=0)[: len(item.options)]
        score += choosers @ item.points / choosers.sum()
    return score


def _best_exchange(item: Item, here: Floats, elsewhere: Floats) -> tuple[str, float]:
    """Return the option whose exchange with the key makes the forms most alike, and the log Bayes factor.

    `here` and `elsewhere` are this item's counts (bands, options).
    """
    key = item.options.index(item.key[0])
    log_factors = {}
    for option in np.flatnonzero(~item.is_key).tolist():
        exchanged = here.copy()
        exchanged[:, [key, option]] = here[:, [option, key]]
        log_factors[item.options[option]] = float(_log_bayes_factor(exchanged, elsewhere))
    return max(log_factors.items(), key=lambda entry: entry[1])


def _log_bayes_factor(first: Floats, second: Floats) -> Floats:
    """Return the evidence that two sets of counts (..., bands, options) share a distribution in each band."""
    return _log_marginal(first + second) - _log_marginal(first) - _log_marginal(second)


def _log_marginal(counts: Floats) -> LogProbabilities:
    """Return the Dirichlet-multinomial log-likelihood of `counts` (..., bands, options), over all bands.

    The prior is Jeffreys', of half a person on each of the k options. A band's counts c, n in all, then have

        Gamma(k / 2) / Gamma(n + k / 2) * product of Gamma(c + 1/2) / Gamma(1/2)
    """
    prior_people = counts.shape[-1] / 2
    option_terms = (gammaln(counts + 0.5) - gammaln(0.5)).sum(axis=-1)
    by_band = option_terms + gammaln(prior_people) - gammaln(counts.sum(axis=-1) + prior_people)
    return by_band.sum(axis=-1)
