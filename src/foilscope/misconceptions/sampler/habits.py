"""Answers that were not worked out: filled in, repeated from another sitting, guessed, or following a link.

Filled stretches come from the hidden Markov chain of `screening.endings`. Any other answer has the chance

    r [as in the earlier sitting] + (1 - r) (g / options + (1 - g) (f [as the link implies] + (1 - f) P_ic))

where r is the rate of repeating, g that of guessing, and f that of following. The rate r is zero without an
earlier answer, and f is zero without a link. An item may be *linked* to one of the two before it, its
*source*. Each answer to the source then implies an answer to the item, as when one result is used in the
next.

The way in which each answer came about is drawn, and the rest of the sampler sees only those worked out.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Codes, Floats, Indices, Mask, Probabilities
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import draw_index, f32, kernel, kernel_step, log, uniforms
from foilscope.misconceptions.sampler.state import Sample, State, chances_of_answers
from foilscope.screening.endings import (
    ANSWERING,
    Filling,
    draw_filling,
    draw_filling_rates,
    first_filling_rates,
)

# How many items back a source may lie.
FARTHEST_LINK = 2
# The rates f that a link can have. A lower one would fit any two items a little.
_FOLLOWING = np.array([0.3, 0.5, 0.75], dtype=f32)
# The prior odds of a link that the burn-in has offered. It does so where factors lay within neighbouring
# items, which few misconceptions do.
_LINK_ODDS = 3.0
# The Beta prior of g, as counts of guessed and of other answers. About 3% are guessed.
_PRIOR_GUESSED = 0.5
_PRIOR_NOT_GUESSED = 15.0
# The Beta prior of r, as counts of repeated and of fresh answers. About a quarter are repeated.
_PRIOR_REPEATED = 1.0
_PRIOR_FRESH = 3.0
# The g and r from which a chain starts, near their prior means.
_FIRST_GUESSING = 0.03
_FIRST_REPEATING = 0.3


class Links(NamedTuple):
    """Which items follow from an earlier one, and how.

    source     (items,) the item that each follows from, or -1
    following  (items,) the rate f
    implied    (items, most options) the answer that follows from each answer to the source
    offered    (items, FARTHEST_LINK) whether the item may follow from each of those before it, nearest first
    reserved   (items, most options) answers from which nothing follows, since a wider factor explains them
    """

    source: Indices
    following: Probabilities
    implied: Codes
    offered: Mask
    reserved: Mask


class _RunningChances(NamedTuple):
    """The chance of each answer as a running sum over the four ways of giving it; each is (places,).

    The ways are working it out, following a link, guessing, and repeating the earlier sitting.
    """

    worked: Probabilities
    or_followed: Probabilities
    or_guessed: Probabilities
    total: Probabilities


class _WayCounts(NamedTuple):
    """How many answers came about in each way, and how many had an earlier answer that they could repeat."""

    worked: int
    followed: int
    guessed: int
    repeated: int
    repeatable: int


class Habits:
    """The ways of answering other than working an item out, as one chain last drew them.

    guessing, repeating  the rates g and r
    links                between neighbouring items
    filling_rates        of the filled stretches
    states               (places,) each answer's state in the hidden Markov chain
    """

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._choices_by_item = np.ascontiguousarray(sample.choices.T)
        n_items, most_options = sample.choices.shape[1], sample.categories.n_options.max()

        self.guessing = _FIRST_GUESSING
        self.repeating = _FIRST_REPEATING
        self.links = Links(
            source=np.full(n_items, -1),
            following=np.zeros(n_items),
            implied=np.zeros((n_items, most_options), np.int8),
            offered=np.zeros((n_items, FARTHEST_LINK), bool),
            reserved=np.zeros((n_items, most_options), bool),
        )
        self.filling_rates = first_filling_rates(n_items, sample.categories.letters)
        self.states: Indices = np.full(len(sample.answers.choice), ANSWERING, np.int8)

    def take_rates(self, other: "Habits") -> None:
        """Take over the rates and links that `other` has learnt from other people's answers."""
        self.guessing = other.guessing
        self.repeating = other.repeating
        self.links = other.links
        self.filling_rates = other.filling_rates

    def draw(self, state: State, rng: np.random.Generator) -> None:
        """Draw the links, then how each answer came about, which sets `state.worked`, and then the rates."""
        answers = self._sample.answers
        chances = chances_of_answers(answers, state)
        if self.links.offered.any():
            _draw_links(answers, self._choices_by_item, chances, self.states, self.guessing, self.links)
        filling, counts = self._draw_ways(chances, state.worked)

        self.filling_rates = draw_filling_rates(filling, rng)
        n_not_guessed = counts.worked + counts.followed
        self.guessing = rng.beta(_PRIOR_GUESSED + counts.guessed, _PRIOR_NOT_GUESSED + n_not_guessed)
        n_fresh = counts.repeatable - counts.repeated
        self.repeating = rng.beta(_PRIOR_REPEATED + counts.repeated, _PRIOR_FRESH + n_fresh)

    def draw_ways(self, state: State) -> None:
        """Draw how each answer came about, which sets `state.worked`, and leave the links and rates alone."""
        self._draw_ways(chances_of_answers(self._sample.answers, state), state.worked)

    def _draw_ways(self, chances: Probabilities, worked: Floats) -> tuple[Filling, _WayCounts]:
        """Draw the filled stretches with the four ways summed out, and then the way of every other answer."""
        sample, answers = self._sample, self._sample.answers
        running = _running_chances(
            answers,
            self._choices_by_item,
            sample.earlier_choice,
            chances,
            self.links,
            self.guessing,
            self.repeating,
        )
        letters, n_persons = sample.categories.letters, len(sample.rows)
        filling = draw_filling(answers, running.total, letters, self.filling_rates, n_persons)
        self.states = filling.states
        return filling, _pick_ways(answers.choice, sample.earlier_choice, running, self.states, worked)


@kernel
def _running_chances(
    answers: AnswersByItem,
    choices_by_item: Codes,
    earlier_choice: Codes,
    chances: Probabilities,
    links: Links,
    guessing: float,
    repeating: float,
) -> _RunningChances:
    """Return the running sums of the four terms in the module's formula.

    choices_by_item  (items, persons)
    earlier_choice   (places,) the answer in the earlier sitting, or -1
    chances          (places,) P_ic of each answer
    """
    sums = np.empty((4, len(chances)), f32)
    worked, or_followed, or_guessed, total = sums[0], sums[1], sums[2], sums[3]
    for item in range(len(choices_by_item)):
        blind_chance = 1 / (answers.first_option[item + 1] - answers.first_option[item])
        source = links.source[item]
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            choice = answers.choice[place]
            following = if_following = 0.0
            source_choice = choices_by_item[max(source, 0), answers.person[place]]
            if source >= 0 and source_choice >= 0 and not links.reserved[source, source_choice]:
                following = links.following[item]
                if_following = following * (links.implied[item, source_choice] == choice)
            has_earlier = earlier_choice[place] >= 0
            fresh = 1 - repeating if has_earlier else 1.0
            considered = fresh * (1 - guessing)

            worked[place] = considered * (1 - following) * chances[place]
            or_followed[place] = worked[place] + considered * if_following
            or_guessed[place] = or_followed[place] + fresh * guessing * blind_chance
            total[place] = or_guessed[place] + repeating * (has_earlier and earlier_choice[place] == choice)
    return _RunningChances(worked, or_followed, or_guessed, total)


@kernel
def _pick_ways(
    choice: Codes, earlier_choice: Codes, running: _RunningChances, states: Indices, worked: Floats
) -> _WayCounts:
    """Draw the way of each answer that is no filled mark, and set `worked`. All arrays are (places,)."""
    if_worked, or_followed, or_guessed, total = running
    quantiles = uniforms(len(choice))
    n_by_way = np.zeros(4, np.int64)
    n_repeatable = 0
    for place in range(len(choice)):
        worked[place] = 0
        if choice[place] >= 0 and states[place] == ANSWERING:
            point = quantiles[place] * total[place]
            way = int(point > if_worked[place]) + int(point > or_followed[place])
            way += int(point > or_guessed[place])
            worked[place] = way == 0
            n_by_way[way] += 1
            n_repeatable += earlier_choice[place] >= 0
    return _WayCounts(n_by_way[0], n_by_way[1], n_by_way[2], n_by_way[3], n_repeatable)


@kernel
def _draw_links(
    answers: AnswersByItem,
    choices_by_item: Codes,
    chances: Probabilities,
    states: Indices,
    guessing: float,
    links: Links,
) -> None:
    """Draw each item's source and rate f with its implied answers summed out, and then those answers.

    If answer d to the source implies answer c, the likelihood is multiplied by

        (1 - f)^(the number who gave d) × the product over those who gave d and c of 1 + f / ((1 - f) P_c)

    Beforehand every c is equally likely. One wrong answer leading to another is just what a misconception
    would show, so the strongest such pairing earns a link nothing.
    """
    n_rates, most_options = len(_FOLLOWING), links.implied.shape[1]
    for item in range(1, len(choices_by_item)):
        n_lags = min(FARTHEST_LINK, item)
        is_offered = False
        for lag in range(n_lags):
            is_offered |= links.offered[item, lag]
        if not is_offered:
            continue

        # Sum the logarithms of the product for every source, d, f and c.
        n_options = answers.first_option[item + 1] - answers.first_option[item]
        log_products = np.zeros((FARTHEST_LINK, most_options, n_rates, n_options))
        n_giving = np.zeros((FARTHEST_LINK, most_options))
        log_terms = np.empty(n_rates, f32)
        for place in range(answers.first_place[item], answers.first_place[item + 1]):
            choice = answers.choice[place]
            if choice < 0 or states[place] != ANSWERING:
                continue
            rarity = f32(1 / (chances[place] + guessing / n_options))
            for rate in range(n_rates):
                log_terms[rate] = log(f32(1) + rarity * _FOLLOWING[rate] / (f32(1) - _FOLLOWING[rate]))
            for lag in range(n_lags):
                source = item - 1 - lag
                d = choices_by_item[source, answers.person[place]]
                if d >= 0 and not links.reserved[source, d]:
                    n_giving[lag, d] += 1
                    for rate in range(n_rates):
                        log_products[lag, d, rate, choice] += log_terms[rate]

        # The last entry stands for no link, and weighs as much as all the rates of one source.
        log_posterior = np.full(FARTHEST_LINK * n_rates + 1, -np.inf)
        log_posterior[-1] = np.log(n_rates)
        for lag in range(n_lags):
            for rate in range(n_rates if links.offered[item, lag] else 0):
                evidence = strongest = 0.0
                for d in range(most_options):
                    log_not_following = n_giving[lag, d] * np.log1p(-_FOLLOWING[rate])
                    from_answer = _log_mean_exp(log_products[lag, d, rate]) + log_not_following
                    evidence += from_answer
                    if d > 0:
                        strongest = max(strongest, from_answer)
                log_posterior[lag * n_rates + rate] = np.log(_LINK_ODDS) + evidence - strongest

        drawn = draw_index(log_posterior)
        drawn_lag, drawn_rate = drawn // n_rates, drawn % n_rates
        if drawn_lag == FARTHEST_LINK:
            links.source[item] = -1
            continue
        links.source[item] = item - 1 - drawn_lag
        links.following[item] = _FOLLOWING[drawn_rate]
        for d in range(most_options):
            links.implied[item, d] = draw_index(log_products[drawn_lag, d, drawn_rate])


@kernel_step
def _log_mean_exp(values: Floats) -> float:
    """Return log(mean(exp(values))) for values of zero or more."""
    top = mean = 0.0
    for value in values:
        top = max(top, value)
    for value in values:
        mean += np.exp(value - top) / len(values)
    return top + np.log(mean)
