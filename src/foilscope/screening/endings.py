"""Marks made to fill a sheet or a section, as when time runs out. They are not answers.

Going through the test, a person is in one of three states: answering, marking one letter again and again, or
marking at random. The chances of changing state are learnt for each item, so a stretch may end where a
section does, and one that starts at the first item is a careless sheet. Items left blank are passed over.

The chance of an honest answer comes from the caller's model, which is fitted along with this one. Hard last
items therefore stay hard items.
"""

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import f32, kernel, uniforms

ANSWERING, ONE_LETTER, AT_RANDOM = range(3)
# Dirichlet counts for the state at an item (columns) given that at the one before (rows). Beforehand, filling
# is rare, and mostly goes on to the end.
_TRANSITION_PRIOR = np.array([[120.0, 0.2, 0.1], [0.5, 9.0, 0.0], [0.1, 0.0, 20.0]])
# Shorter stretches are not reported. Guessing on a few hard items looks the same as marking them at random.
_SHORTEST_RUN, _SHORTEST_RANDOM = 4, 7
# A chain starts with filling more common than that, since a rate falls to its level faster than it rises.
FIRST_TRANSITIONS = np.array([[0.975, 0.02, 0.005], [0.02, 0.98, 0.0], [0.005, 0.0, 0.995]])


@kernel
def draw_states(
    answers: AnswersByItem, honest: Floats, letters: Ints, transitions: Floats, favour: Floats, n_persons: int
) -> tuple[Ints, Floats, Floats]:
    """Draw the state at every answer, by filtering forwards and sampling backwards.

    honest       (places,) the chance of the answer from someone who is answering
    letters      (options,) a number for each option's label, or -1 where labels are not letters
    transitions  (items, 3, 3)
    favour       (letters,) the chance that a stretch is of each letter

    Returns the states (places,), and the counts of transitions and of stretches by letter.
    """
    n_items, n_places = len(answers.first_place) - 1, len(answers.choice)
    # For each answer, the chances of the states at the person's previous answer, given all up to that.
    earlier, same_letter = np.empty((n_places, 3), f32), np.empty(n_places, np.bool_)
    now, last_letter = np.zeros((n_persons, 3), f32), np.full(n_persons, -1)
    now[:, ANSWERING] = 1
    for item in range(n_items):
        first, move = answers.first_option[item], transitions[item]
        blind = 1 / (answers.first_option[item + 1] - first)
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            if answers.choice[place] < 0:
                continue
            s, letter = answers.person[place], letters[first + answers.choice[place]]
            a, b, c = now[s, 0], now[s, 1], now[s, 2]
            earlier[place, 0], earlier[place, 1], earlier[place, 2] = a, b, c
            same_letter[place], last_letter[s] = letter == last_letter[s], letter
            answering = (a * move[0, 0] + b * move[1, 0] + c * move[2, 0]) * honest[place] + 1e-20
            starting = a * move[0, 1] * favour[letter] if letter >= 0 else 0.0
            one_letter = starting + b * move[1, 1] * same_letter[place]
            at_random = (a * move[0, 2] + c * move[2, 2]) * blind
            scale = 1 / (answering + one_letter + at_random)
            now[s, 0], now[s, 1], now[s, 2] = answering * scale, one_letter * scale, at_random * scale

    states, state = np.zeros(n_places, np.int8), np.empty(n_persons, np.int8)
    quantiles = uniforms(n_places + n_persons)
    for s in range(n_persons):
        state[s] = _one_of_three(now[s, 0], now[s, 1], now[s, 2], quantiles[n_places + s])
    n_moves, n_stretches = np.zeros((n_items, 3, 3)), np.zeros(len(favour))
    for item in range(n_items - 1, -1, -1):
        first, move = answers.first_option[item], transitions[item]
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            if answers.choice[place] < 0:
                continue
            s, letter = answers.person[place], letters[first + answers.choice[place]]
            to = states[place] = state[s]
            a, b = earlier[place, 0] * move[0, to], earlier[place, 1] * move[1, to]
            if to == ONE_LETTER:
                a, b = a * favour[letter], b * same_letter[place]
            state[s] = _one_of_three(a, b, earlier[place, 2] * move[2, to], quantiles[place])
            n_moves[item, state[s], to] += 1
            if to == ONE_LETTER and state[s] == ANSWERING:
                n_stretches[letter] += 1
    return states, n_moves, n_stretches


@kernel
def _one_of_three(a: float, b: float, c: float, quantile: float) -> int:
    """0, 1 or 2, with chances in proportion to a, b and c if the quantile is uniform."""
    point = quantile * (a + b + c)
    return int(point > a) + int(point > a + b)


def draw_transitions(n_moves: Floats, rng: np.random.Generator) -> Floats:
    """(items, 3, 3) from the Dirichlet posterior."""
    draws = rng.gamma(n_moves + _TRANSITION_PRIOR)
    return draws / draws.sum(axis=2, keepdims=True)


def has_stretch(answers: AnswersByItem, states: Ints, n_persons: int) -> Mask:
    """(persons,) whether enough of the sheet was filled to say so."""
    counts = [
        np.bincount(answers.person[states == way], minlength=n_persons) for way in (ONE_LETTER, AT_RANDOM)
    ]
    return (counts[0] >= _SHORTEST_RUN) | (counts[1] >= _SHORTEST_RANDOM)
