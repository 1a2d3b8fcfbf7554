"""Answers that were not worked out: filled in, repeated from another sitting, guessed, or following a link.

An answer that is no filled mark has the chance

    repeating * [as in the other sitting] + (1 - repeating) * (guessing / options + (1 - guessing) * rest)
    rest = following * [as the linked answer implies] + (1 - following) * chance if worked out

An item may be linked to one of the two before it. Each answer to that one then implies an answer to this.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import draw_index, f32, kernel, log, uniforms
from foilscope.screening.endings import ANSWERING, FIRST_TRANSITIONS, draw_states, draw_transitions

FARTHEST_LINK = 2
# The chances of following a link that are compared. A lower one would fit any two items a little.
_FOLLOWING = np.array([0.3, 0.5, 0.75], dtype=f32)
# Beta priors, as counts for and against: about 3% of answers are guessed, and a quarter repeated.
_GUESSING_PRIOR, _REPEATING_PRIOR = (0.5, 15.0), (1.0, 3.0)
# A link is considered only where a factor lay within neighbouring items, which few misconceptions do.
_LINK_ODDS = 3.0


class Links(NamedTuple):
    """source     (items,) the item that each follows from, or -1
    following  (items,) the chance that it does
    implied    (items, most options) the answer that follows from each answer to the source
    reserved   (items, most options) answers from which nothing follows, since a wider factor explains them
    """

    source: Ints
    following: Floats
    implied: Ints
    reserved: Mask


class Habits:
    """The rates of these ways of answering, and the state in which each answer was last drawn.

    choices  (items, persons)
    letters  (options,) a number for each option's label, or -1
    as_before  (places,) 1 where the answer equals that in the person's other sitting, 0 where not, else -1
    """

    def __init__(self, answers: AnswersByItem, choices: Ints, letters: Ints, as_before: Ints) -> None:
        self.answers, self.choices, self.letters, self.as_before = answers, choices, letters, as_before
        n_items, most_options = len(choices), np.diff(answers.first_option).max()
        self.guessing, self.repeating = 0.03, 0.3
        self.may_link = np.zeros((n_items, FARTHEST_LINK), dtype=bool)
        self.links = Links(
            np.full(n_items, -1),
            np.zeros(n_items),
            np.zeros((n_items, most_options), np.int8),
            np.zeros((n_items, most_options), bool),
        )
        self.transitions = np.tile(FIRST_TRANSITIONS, (n_items, 1, 1))
        self.favour = np.full(max(letters.max(), 0) + 1, 1 / (max(letters.max(), 0) + 1))
        self.states = np.zeros(len(answers.choice), np.int8)

    def draw(self, chances: Floats, worked: Floats, rng: np.random.Generator) -> None:
        """Draw the rates, and set `worked` (places,). `chances` are those of the answers if worked out."""
        if self.may_link.any():
            log_odds = np.where(self.may_link, np.log(_LINK_ODDS), -np.inf)
            _draw_links(self.answers, self.choices, chances, self.states, self.guessing, log_odds, self.links)
        counts, n_moves, n_stretches = self.draw_ways(chances, worked)
        self.transitions, self.favour = draw_transitions(n_moves, rng), rng.dirichlet(n_stretches + 1)
        n_worked, n_followed, n_guessed, n_repeated, n_repeatable = counts
        self.guessing = rng.beta(_GUESSING_PRIOR[0] + n_guessed, _GUESSING_PRIOR[1] + n_worked + n_followed)
        n_changed = n_repeatable - n_repeated
        self.repeating = rng.beta(_REPEATING_PRIOR[0] + n_repeated, _REPEATING_PRIOR[1] + n_changed)

    def draw_ways(self, chances: Floats, worked: Floats) -> tuple[Ints, Floats, Floats]:
        """Draw how each answer came about, at the present rates, and return the counts that teach those."""
        rates = self.guessing, self.repeating
        ways = _chances_by_way(self.answers, self.choices, self.as_before, chances, self.links, *rates)
        self.states, n_moves, n_stretches = draw_states(
            self.answers, ways[3], self.letters, self.transitions, self.favour, self.choices.shape[1]
        )
        counts = _draw_ways(self.answers.choice, self.as_before, ways, self.states, worked)
        return counts, n_moves, n_stretches

    def take_rates(self, other: "Habits") -> None:
        """Go on from what `other` has learnt of the same items from other people."""
        for name in ("guessing", "repeating", "may_link", "links", "transitions", "favour"):
            setattr(self, name, getattr(other, name))


@kernel
def _chances_by_way(
    answers: AnswersByItem,
    choices: Ints,
    as_before: Ints,
    chances: Floats,
    links: Links,
    guessing: float,
    repeating: float,
) -> Floats:
    """(4, places): running sums of the answer's chance if worked out, implied, guessed and repeated."""
    ways = np.empty((4, len(chances)), f32)
    for item in range(len(choices)):
        blind, source = 1 / (answers.first_option[item + 1] - answers.first_option[item]), links.source[item]
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            following = implied = 0.0
            lead = choices[max(source, 0), answers.person[place]]
            if source >= 0 and lead >= 0 and not links.reserved[source, lead]:
                following = links.following[item]
                implied = following * (links.implied[item, lead] == answers.choice[place])
            afresh = 1 - repeating if as_before[place] >= 0 else 1.0
            ways[0, place] = afresh * (1 - guessing) * (1 - following) * chances[place]
            ways[1, place] = ways[0, place] + afresh * (1 - guessing) * implied
            ways[2, place] = ways[1, place] + afresh * guessing * blind
            ways[3, place] = ways[2, place] + repeating * (as_before[place] == 1)
    return ways


@kernel
def _draw_ways(choice: Ints, as_before: Ints, ways: Floats, states: Ints, worked: Floats) -> Ints:
    """Returns how many answers came about in each of the four ways, and how many could have been repeated."""
    counts, quantiles = np.zeros(5, np.int64), uniforms(len(choice))
    for place in range(len(choice)):
        worked[place] = 0
        if choice[place] >= 0 and states[place] == ANSWERING:
            point = quantiles[place] * ways[3, place]
            way = int(point > ways[0, place]) + int(point > ways[1, place]) + int(point > ways[2, place])
            worked[place] = way == 0
            counts[way] += 1
            counts[4] += as_before[place] >= 0
    return counts


@kernel
def _draw_links(
    answers: AnswersByItem,
    choices: Ints,
    chances: Floats,
    states: Ints,
    guessing: float,
    log_odds: Floats,
    links: Links,
) -> None:
    """Draw each item's source, rate of following and implied answers, all at once.

    Given the rate f, implying answer c after answer d multiplies the likelihood of the people who gave d by
    (1 - f), and of those who gave both by 1 + f / ((1 - f) * chance of c). One wrong answer leading to
    another is just what a misconception would show, so the strongest such pairing earns a link nothing.
    """
    n_rates, most_options = len(_FOLLOWING), links.implied.shape[1]
    for item in range(1, len(choices)):
        if log_odds[item].max() == -np.inf:
            continue
        n_options = answers.first_option[item + 1] - answers.first_option[item]
        gains = np.zeros((FARTHEST_LINK, most_options, n_options, n_rates))
        n_leading = np.zeros((FARTHEST_LINK, most_options))
        ratios = np.empty(n_rates, f32)
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            if answers.choice[place] < 0 or states[place] != ANSWERING:
                continue
            rarity = f32(1 / (chances[place] + guessing / n_options))
            for j in range(n_rates):
                ratios[j] = log(f32(1) + rarity * _FOLLOWING[j] / (f32(1) - _FOLLOWING[j]))
            for lag in range(min(FARTHEST_LINK, item)):
                lead = choices[item - 1 - lag, answers.person[place]]
                if lead >= 0 and not links.reserved[item - 1 - lag, lead]:
                    n_leading[lag, lead] += 1
                    for j in range(n_rates):
                        gains[lag, lead, answers.choice[place], j] += ratios[j]

        evidence = np.full(FARTHEST_LINK * n_rates + 1, -np.inf)
        evidence[-1] = np.log(n_rates)
        for lag in range(min(FARTHEST_LINK, item)):
            for j in range(n_rates):
                total = strongest = 0.0
                for lead in range(most_options):
                    top, spread = 0.0, 0.0
                    for c in range(n_options):
                        top = max(top, gains[lag, lead, c, j])
                    for c in range(n_options):
                        spread += np.exp(gains[lag, lead, c, j] - top) / n_options
                    row = top + np.log(spread) + n_leading[lag, lead] * np.log1p(-_FOLLOWING[j])
                    total, strongest = total + row, max(strongest, row if lead > 0 else 0.0)
                evidence[lag * n_rates + j] = log_odds[item, lag] + total - strongest
        drawn = draw_index(evidence)
        back, rate = drawn // n_rates, drawn % n_rates
        links.source[item] = item - 1 - back if back < FARTHEST_LINK else -1
        if back < FARTHEST_LINK:
            links.following[item] = _FOLLOWING[rate]
            for answer in range(most_options):
                links.implied[item, answer] = draw_index(gains[back, answer, :, rate].copy())
