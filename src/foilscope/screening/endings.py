"""Marks made to fill a sheet or a section, as when time runs out. They are not answers.

The model is a hidden Markov chain along each sheet. At each answer the person is in one of three states:

    ANSWERING   the mark has the chance that the caller's model gives it
    ONE_LETTER  the mark repeats the last letter; the first letter of a stretch has chances that are learnt
    AT_RANDOM   every option is equally likely

Everyone starts out answering, and items left blank are passed over. The chances of changing state are learnt
for each item, so a stretch may end where a section does, and one that starts at the first item is a careless
sheet. The caller's model is fitted along with this one, so hard last items stay hard items.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Indices, Mask, Probabilities
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import f32, kernel, uniforms

ANSWERING, ONE_LETTER, AT_RANDOM = range(3)
# The Dirichlet prior of the state at an item (columns) given the state before (rows), as counts. Filling is
# rare, mostly goes on to the end, and does not change from one sort to the other.
_TRANSITION_PRIOR = np.array([[120.0, 0.2, 0.1], [0.5, 9.0, 0.0], [0.1, 0.0, 20.0]])
# The transitions from which a chain starts. Filling is commoner in them than in the prior, since a rate that
# starts too high falls quickly, and one that starts too low is slow to rise.
_FIRST_TRANSITIONS = np.array([[0.975, 0.02, 0.005], [0.02, 0.98, 0.0], [0.005, 0.0, 0.995]])
# A sheet is reported as filled from this many marks of one letter, or at random. Fewer look the same as
# guesses on some hard items.
_SHORTEST_RUN = 4
_SHORTEST_RANDOM = 7
# A floor under the weight of answering, so that some state can explain every mark.
_TINY = 1e-20


class FillingRates(NamedTuple):
    """How people fill their sheets.

    transitions     (items, 3, 3) the chance of each state at the item (last axis), given the state before
    letter_chances  (letters,) the chance that a stretch is of each letter
    """

    transitions: Probabilities
    letter_chances: Probabilities


class Filling(NamedTuple):
    """A draw of the hidden states.

    states         (places,) the state at each answer
    n_transitions  (items, 3, 3) how often each transition was made
    n_stretches    (letters,) how many stretches of each letter began
    """

    states: Indices
    n_transitions: Floats
    n_stretches: Floats


class _Filtered(NamedTuple):
    """The result of the forward pass.

    before       (places, 3) the chances of the states at the person's previous answer, given all up to that
    same_letter  (places,) whether the mark has the letter of that previous answer
    at_end       (persons, 3) the chances of the states at the last answer, given the whole sheet
    """

    before: Probabilities
    same_letter: Mask
    at_end: Probabilities


def first_filling_rates(n_items: int, letters: Indices) -> FillingRates:
    """Return the rates from which a chain starts. `letters` (options,) is as in `draw_filling`."""
    n_letters = max(letters.max(), 0) + 1
    return FillingRates(np.tile(_FIRST_TRANSITIONS, (n_items, 1, 1)), np.full(n_letters, 1 / n_letters))


def draw_filling(
    answers: AnswersByItem, chances: Probabilities, letters: Indices, rates: FillingRates, n_persons: int
) -> Filling:
    """Draw the states along every sheet at once, by filtering forwards and sampling backwards.

    answers    the marks, item by item
    chances    (places,) the chance of each mark from someone who is answering
    letters    (options,) a number for each option's label, or -1 where labels are not letters
    rates      as last drawn
    n_persons  the number of sheets
    """
    filtered = _filter_forwards(answers, chances, letters, rates, n_persons)
    return _sample_backwards(answers, filtered, letters, rates)


def draw_filling_rates(filling: Filling, rng: np.random.Generator) -> FillingRates:
    """Draw the rates from their Dirichlet posteriors, given the states. The letters have a flat prior."""
    gammas = rng.gamma(filling.n_transitions + _TRANSITION_PRIOR)
    transitions = gammas / gammas.sum(axis=2, keepdims=True)
    return FillingRates(transitions, rng.dirichlet(filling.n_stretches + 1))


def has_stretch(answers: AnswersByItem, states: Indices, n_persons: int) -> Mask:
    """Return whether enough of each sheet was filled to say so, as (persons,). `states` is (places,)."""
    n_one_letter = np.bincount(answers.person[states == ONE_LETTER], minlength=n_persons)
    n_at_random = np.bincount(answers.person[states == AT_RANDOM], minlength=n_persons)
    return (n_one_letter >= _SHORTEST_RUN) | (n_at_random >= _SHORTEST_RANDOM)


@kernel
def _filter_forwards(
    answers: AnswersByItem, chances: Probabilities, letters: Indices, rates: FillingRates, n_persons: int
) -> _Filtered:
    """Run the forward recursion α(state) ∝ sum_before α(before) T(before, state) P(mark | both)."""
    transitions, letter_chances = rates
    n_places = len(answers.choice)
    before, same_letter = np.empty((n_places, 3), f32), np.empty(n_places, np.bool_)
    latest, last_letter = np.zeros((n_persons, 3), f32), np.empty(n_persons, np.int64)
    for person in range(n_persons):
        latest[person, ANSWERING] = 1
        last_letter[person] = -1

    for item in range(len(transitions)):
        move = transitions[item]
        first_option = answers.first_option[item]
        blind_chance = 1 / (answers.first_option[item + 1] - first_option)
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            if answers.choice[place] < 0:
                continue
            person = answers.person[place]
            letter = letters[first_option + answers.choice[place]]
            same_letter[place] = letter == last_letter[person]
            last_letter[person] = letter
            was_answering = before[place, ANSWERING] = latest[person, ANSWERING]
            was_one_letter = before[place, ONE_LETTER] = latest[person, ONE_LETTER]
            was_at_random = before[place, AT_RANDOM] = latest[person, AT_RANDOM]

            answering = was_answering * move[ANSWERING, ANSWERING]
            answering += was_one_letter * move[ONE_LETTER, ANSWERING]
            answering += was_at_random * move[AT_RANDOM, ANSWERING]
            answering = answering * chances[place] + _TINY

            one_letter = was_one_letter * move[ONE_LETTER, ONE_LETTER] * same_letter[place]
            if letter >= 0:
                one_letter += was_answering * move[ANSWERING, ONE_LETTER] * letter_chances[letter]

            at_random = was_answering * move[ANSWERING, AT_RANDOM]
            at_random += was_at_random * move[AT_RANDOM, AT_RANDOM]
            at_random *= blind_chance

            scale = 1 / (answering + one_letter + at_random)
            latest[person, ANSWERING] = answering * scale
            latest[person, ONE_LETTER] = one_letter * scale
            latest[person, AT_RANDOM] = at_random * scale
    return _Filtered(before, same_letter, latest)


@kernel
def _sample_backwards(
    answers: AnswersByItem, filtered: _Filtered, letters: Indices, rates: FillingRates
) -> Filling:
    """Draw each sheet's last state, and then each earlier one in proportion to α(before) T(before, state)."""
    before, same_letter, at_end = filtered
    transitions, letter_chances = rates
    n_items, n_places, n_persons = len(transitions), len(before), len(at_end)
    quantiles = uniforms(n_places + n_persons)
    current = np.empty(n_persons, np.int8)
    for person in range(n_persons):
        last = at_end[person]
        quantile = quantiles[n_places + person]
        current[person] = _pick_state(last[ANSWERING], last[ONE_LETTER], last[AT_RANDOM], quantile)

    states = np.zeros(n_places, np.int8)
    n_transitions, n_stretches = np.zeros((n_items, 3, 3)), np.zeros(len(letter_chances))
    for item in range(n_items - 1, -1, -1):
        move = transitions[item]
        first_option = answers.first_option[item]
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            if answers.choice[place] < 0:
                continue
            person = answers.person[place]
            letter = letters[first_option + answers.choice[place]]
            state = states[place] = current[person]

            answering = before[place, ANSWERING] * move[ANSWERING, state]
            one_letter = before[place, ONE_LETTER] * move[ONE_LETTER, state]
            at_random = before[place, AT_RANDOM] * move[AT_RANDOM, state]
            # Only in a stretch of one letter does the chance of the mark depend on the state before.
            if state == ONE_LETTER:
                answering *= letter_chances[letter]
                one_letter *= same_letter[place]
            previous = current[person] = _pick_state(answering, one_letter, at_random, quantiles[place])

            n_transitions[item, previous, state] += 1
            if state == ONE_LETTER and previous == ANSWERING:
                n_stretches[letter] += 1
    return Filling(states, n_transitions, n_stretches)


@kernel
def _pick_state(answering: float, one_letter: float, at_random: float, quantile: float) -> int:
    """Return the state at this quantile of the three weights."""
    point = quantile * (answering + one_letter + at_random)
    return int(point > answering) + int(point > answering + one_letter)
