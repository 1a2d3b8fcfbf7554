"""Tests with planted misconceptions, with the things that can pose as one, and the rule for a match.

The key of an item has the tendency 0, and a distractor has

    intercept + general slope * ability + sum over misconceptions of slope * holding,

where a *holding* is how strongly the person holds a misconception, and the slope is zero except for its few
distractors. The chances are the softmax of the tendencies. A `Design` can add topics and likings for letters
to the tendencies, and can then spoil the answers in several ways.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Codes, Floats, Indices, Mask
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.responses import Missing, Responses
from foilscope.simulate.paper import SIMULATED, draw_choices, lettered_items

OptionSet = frozenset[tuple[str, str]]

# The mean and the standard deviation of the intercepts of distractors that no misconception raises.
_PLAIN_INTERCEPTS = (-1.6, 0.9)
# The standard deviation of the other distractors' intercepts, whose mean is the design's `popularity`.
_RAISED_INTERCEPT_SD = 0.5
# The range of a distractor's general slope, as a multiple of its item's discrimination.
_DISTRACTOR_FACTORS = (0.7, 1.3)
# The fewest and the most items of a topic.
_TOPIC_SIZES = (4, 7)
# The range of a topic's slopes, as a multiple of the general ones.
_TOPIC_FACTORS = (0.6, 0.9)
# The items in a linked run.
_LINKED_RUN = 3
# The chance that a later answer in such a run repeats the first.
_LINKED_CHANCE = 0.5
# The weights of a person's earlier traits and of fresh ones in the second sitting. Their squares add to one,
# so the first is the correlation between the sittings.
_RETEST_WEIGHTS = (0.8, 0.6)
# A report finds a planted set if their Jaccard index is at least this.
_FOUND_JACCARD = 0.6
# A report is false if its Jaccard index with every planted set is under this.
_FALSE_JACCARD = 0.3


@dataclass(frozen=True)
class Design:
    """The standard planted design, and departures from it. Pairs are the ends of a uniform range.

    n_items           the items, each of which has `n_options`
    n_misconceptions  the misconceptions that are planted
    sizes, strength   how many distractors a misconception raises, and by what slope
    discrimination    how fast general ability lowers an item's distractors, in logits
    correlation       between any two misconceptions
    popularity        mean intercept of a misconception's distractors; the others have -1.6
    overlap           chance that an option is taken over from an earlier misconception
    doubled           chance that a misconception raises a second distractor of one of its items
    holders           if above 0, this share of people hold each misconception outright and the rest do not
    ability_link      correlation of each misconception with general ability
    guessing          chance that an answer is picked at random
    careless          share of people who pick every answer at random
    skew              skewness of general ability
    n_topics          abilities that each move all distractors of four to seven items
    n_linked          runs of three items in which an answer often follows from the first
    letter_liking     SD of each person's liking for each letter, in logits
    copied            share of people who copy one of `n_sources` sheets, each answer with chance `fidelity`
    seen              chance that a person is shown an item
    hurried           share of people who run out of time, somewhere in the last `hurried_part` of the test
    ending            what they do from there on: "one letter" (the same for all), "own letter", "random"
                      or "blank"
    """

    n_items: int = 30
    n_options: int = 5
    n_misconceptions: int = 8
    sizes: tuple[int, int] = (3, 6)
    strength: tuple[float, float] = (0.9, 1.6)
    discrimination: tuple[float, float] = (0.8, 1.8)
    popularity: float = -0.7
    correlation: float = 0.2
    overlap: float = 0.0
    doubled: float = 0.0
    holders: float = 0.0
    ability_link: float = 0.0
    guessing: float = 0.0
    careless: float = 0.0
    skew: float = 0.0
    n_topics: int = 0
    n_linked: int = 0
    letter_liking: float = 0.0
    copied: float = 0.0
    n_sources: int = 4
    fidelity: float = 0.9
    seen: float = 1.0
    hurried: float = 0.0
    hurried_part: float = 0.35
    ending: str = "one letter"


@dataclass(frozen=True, eq=False)
class Planted:
    """Simulated answers with the truth behind them.

    responses  the answers
    sets       each misconception's (item, option) pairs
    holdings   (rows, misconceptions) how strongly each row of the answers holds each
    """

    responses: Responses
    sets: tuple[OptionSet, ...]
    holdings: Floats


@dataclass(frozen=True)
class _Test:
    """A test's parameters. Here each item's key is its first option, and `letters` shuffles them.

    intercepts      (items, options)
    general_slopes  (items, options) on general ability
    slopes          (items, options, misconceptions)
    topic_slopes    (items, options, topics)
    letters         (items, options) the position at which each option is shown
    linked_starts   the first item of each linked run
    """

    intercepts: Floats
    general_slopes: Floats
    slopes: Floats
    topic_slopes: Floats
    letters: Indices
    linked_starts: Indices


class _People(NamedTuple):
    """General `ability` (persons,) and `holdings` (persons, misconceptions), all standardised."""

    ability: Floats
    holdings: Floats


def planted(n_persons: int, *, seed: int = 0, **changes: Any) -> Planted:
    """Draw a test with planted misconceptions, and simulated answers to it.

    n_persons  the number of people
    seed       for all draws. A seed gives the same test at every size.
    changes    fields of `Design` that depart from the standard design
    """
    design = Design(**changes)
    rng = np.random.default_rng(seed)
    test = _draw_test(design, rng)
    people = _draw_people(design, n_persons, rng)
    return _draw_sitting(design, test, people, rng)


def planted_course(
    n_persons: int,
    *,
    change: float = -0.5,
    learning: float = 0.5,
    n_courses: int = 1,
    course_sd: float = 0.0,
    absent: float = 0.0,
    dropout: float = 0.0,
    seed: int = 0,
    **changes: Any,
) -> Planted:
    """Simulate two sittings of one test, with the person columns `occasion` (pre, post) and `course`.

    n_persons  the number of people, each of whom has up to two rows
    change     how far the first misconception moves between the sittings, in standard deviations
    learning   how far general ability moves
    n_courses  the courses among which the people are spread at random
    course_sd  the standard deviation of `change` between courses
    absent     the chance of missing a sitting
    dropout    a further share who miss the second, mostly the weaker on both occasions together
    seed       for all draws
    changes    fields of `Design` that depart from the standard design
    """
    design = Design(**changes)
    rng = np.random.default_rng(seed)
    test = _draw_test(design, rng)
    before = _draw_people(design, n_persons, rng)
    fresh = _draw_people(design, n_persons, rng)

    kept_weight, fresh_weight = _RETEST_WEIGHTS
    later_ability = kept_weight * before.ability + fresh_weight * fresh.ability
    later_holdings = kept_weight * before.holdings + fresh_weight * fresh.holdings
    course = rng.integers(n_courses, size=n_persons)
    course_changes = change + course_sd * rng.standard_normal(n_courses)
    later_holdings[:, :1] += course_changes[course, None]

    rows = _People(
        ability=np.concatenate([before.ability, later_ability + learning]),
        holdings=np.concatenate([before.holdings, later_holdings]),
    )
    both = _draw_sitting(design, test, rows, rng)
    person_of_row = np.tile(np.arange(n_persons), 2)
    columns = {
        "occasion": np.repeat(["pre", "post"], n_persons),
        "course": (course[person_of_row] + 1).astype(str),
    }
    ids = both.responses.persons[person_of_row]
    responses = replace(both.responses, persons=ids, people=pd.DataFrame(columns))

    present = rng.random(2 * n_persons) >= absent
    if dropout:
        persistence = before.ability + later_ability + 2 * rng.logistic(size=n_persons)
        present[n_persons:] &= persistence > np.quantile(persistence, dropout)
    return Planted(responses.take(present), both.sets, both.holdings[present])


def match_planted(sets: Sequence[Collection], reported: Sequence[Collection]) -> tuple[int, int]:
    """Count the planted sets that were found, and the false reports.

    A set is found if its Jaccard index with a report is 0.6 or more. A report is false if its index with
    every set is under 0.3.

    sets      the planted sets of (item, option) pairs
    reported  the sets that a method reported
    """
    n_found = sum(_best_jaccard(truth, reported) >= _FOUND_JACCARD for truth in sets)
    n_false = sum(_best_jaccard(report, sets) < _FALSE_JACCARD for report in reported)
    return n_found, n_false


def jaccard(first: Collection, second: Collection) -> float:
    """Return the members that `first` and `second` share, as a part of those in either."""
    return len(set(first) & set(second)) / len(set(first) | set(second))


def _best_jaccard(options: Collection, candidates: Sequence[Collection]) -> float:
    return max((jaccard(options, candidate) for candidate in candidates), default=0)


def _draw_test(design: Design, rng: np.random.Generator) -> _Test:
    """Draw the parameters of the items."""
    shape = (design.n_items, design.n_options)
    n_distractors = design.n_items * (design.n_options - 1)
    room = n_distractors // 2 if design.doubled > 0 else n_distractors
    if not 2 <= design.n_options <= 26 or design.n_misconceptions * design.sizes[1] > room:
        raise InputError("A planted design needs 2 to 26 options, and enough of them for its misconceptions.")

    discrimination = rng.uniform(*design.discrimination, (design.n_items, 1))
    general_slopes = -discrimination * rng.uniform(*_DISTRACTOR_FACTORS, shape)
    general_slopes[:, 0] = 0

    intercepts = rng.normal(*_PLAIN_INTERCEPTS, shape)
    slopes = _draw_misconceptions(design, rng)
    raised = slopes.any(axis=2)
    intercepts[raised] = rng.normal(design.popularity, _RAISED_INTERCEPT_SD, raised.sum())
    intercepts[:, 0] = 0

    topic_slopes = np.zeros((*shape, design.n_topics))
    for topic in range(design.n_topics):
        shuffled = rng.permutation(design.n_items)
        items = shuffled[: rng.integers(*_TOPIC_SIZES, endpoint=True)]
        topic_slopes[items, :, topic] = general_slopes[items] * rng.uniform(*_TOPIC_FACTORS)

    in_order = np.tile(np.arange(design.n_options), (design.n_items, 1))
    letters = rng.permuted(in_order, axis=1)
    linked_runs = rng.permutation(design.n_items // _LINKED_RUN)[: design.n_linked]
    return _Test(intercepts, general_slopes, slopes, topic_slopes, letters, _LINKED_RUN * linked_runs)


def _draw_misconceptions(design: Design, rng: np.random.Generator) -> Floats:
    """Draw the slopes (items, options, misconceptions) by which each misconception raises its distractors."""
    all_slopes = np.zeros((design.n_items, design.n_options, design.n_misconceptions))
    for misconception in range(design.n_misconceptions):
        slopes = all_slopes[:, :, misconception]
        for _ in range(rng.integers(*design.sizes, endpoint=True)):
            taken = all_slopes.sum(axis=2) > 0
            on_new_item = slopes.sum(axis=1, keepdims=True) == 0
            reuse = rng.random() < design.overlap and (taken & on_new_item).any()
            allowed = taken if reuse else ~taken
            _raise_one(slopes, allowed & on_new_item, design, rng)
        if rng.random() < design.doubled:
            untaken = all_slopes.sum(axis=2) == 0
            on_used_item = slopes.sum(axis=1, keepdims=True) > 0
            _raise_one(slopes, untaken & on_used_item, design, rng)
    return all_slopes


def _raise_one(slopes: Floats, allowed: Mask, design: Design, rng: np.random.Generator) -> None:
    """Give one of the `allowed` distractors (items, options) a slope, in place."""
    candidates = np.argwhere(allowed[:, 1:])
    if len(candidates):
        item, distractor = rng.choice(candidates)
        slopes[item, distractor + 1] = rng.uniform(*design.strength)


def _draw_people(design: Design, n_persons: int, rng: np.random.Generator) -> _People:
    """Draw each person's general ability, and how strongly they hold each misconception."""
    ability = rng.standard_normal(n_persons)
    if design.skew:
        # A gamma distribution of shape k has the mean k, the variance k and the skewness 2 / sqrt(k).
        shape = 4 / design.skew**2
        centred = rng.gamma(shape, size=n_persons) - shape
        ability = np.sign(design.skew) * centred / np.sqrt(shape)

    common = rng.standard_normal((n_persons, 1))
    specific = rng.standard_normal((n_persons, design.n_misconceptions))
    holdings = np.sqrt(design.correlation) * common + np.sqrt(1 - design.correlation) * specific
    link = design.ability_link
    holdings = link * ability[:, None] + np.sqrt(1 - link**2) * holdings

    share = design.holders
    if share:
        holds = holdings > np.quantile(holdings, 1 - share, axis=0)
        holdings = (holds - share) / np.sqrt(share * (1 - share))
    return _People(ability, holdings)


def _draw_sitting(design: Design, test: _Test, people: _People, rng: np.random.Generator) -> Planted:
    """Draw answers under the nominal model, and then apply the departures from it that `design` asks for."""
    codes = _draw_answers(design, test, people, rng)
    for first in test.linked_starts:
        for later in range(first + 1, first + _LINKED_RUN):
            repeats = rng.random(len(codes)) < _LINKED_CHANCE
            codes[repeats, later] = codes[repeats, first]

    # From here on a code is the position at which its option is shown.
    for item, letters in enumerate(test.letters):
        codes[:, item] = letters[codes[:, item]]
    if design.careless:
        careless = rng.random(len(codes)) < design.careless
        codes[careless] = rng.integers(design.n_options, size=(careless.sum(), design.n_items))
    if design.hurried:
        _run_out_of_time(codes, design, rng)
    _copy_sheets(codes, design, rng)
    if design.seen < 1:
        codes[rng.random(codes.shape) > design.seen] = Missing.NOT_SHOWN
    return _labelled(test, codes, people.holdings)


def _draw_answers(design: Design, test: _Test, people: _People, rng: np.random.Generator) -> Codes:
    """Draw answers (persons, items) with the key coded as 0, some of them blind guesses."""
    n_persons = len(people.ability)
    topics = rng.standard_normal((n_persons, design.n_topics))
    liking = design.letter_liking * rng.standard_normal((n_persons, design.n_options))
    codes = np.empty((n_persons, design.n_items), dtype=np.int8)
    for item, letters in enumerate(test.letters):
        tendencies = test.intercepts[item] + np.outer(people.ability, test.general_slopes[item])
        tendencies += liking[:, letters]
        from_misconceptions = people.holdings @ test.slopes[item].T
        tendencies += from_misconceptions + topics @ test.topic_slopes[item].T
        choices = draw_choices(tendencies, rng)
        guesses = rng.integers(design.n_options, size=n_persons)
        codes[:, item] = np.where(rng.random(n_persons) < design.guessing, guesses, choices)
    return codes


def _run_out_of_time(codes: Codes, design: Design, rng: np.random.Generator) -> None:
    """Replace the last answers of the hurried people by the design's ending, in place."""
    n_persons = len(codes)
    endings: dict[str, Indices | int] = {
        "one letter": design.n_options // 2,
        "own letter": rng.integers(design.n_options, size=(n_persons, 1)),
        "random": rng.integers(design.n_options, size=codes.shape),
        "blank": Missing.BLANK,
    }
    if design.ending not in endings:
        raise InputError(f"There is no ending {design.ending}. Choose from {listing(endings)}.")
    # Most hurried people miss only a few items.
    share_missed = rng.triangular(0, 0, 1, n_persons) * design.hurried_part
    is_hurried = rng.random(n_persons) < design.hurried
    n_missed = is_hurried * np.ceil(share_missed * design.n_items)
    missed = np.arange(design.n_items) >= design.n_items - n_missed[:, None]
    codes[:] = np.where(missed, endings[design.ending], codes)


def _copy_sheets(codes: Codes, design: Design, rng: np.random.Generator) -> None:
    """Replace most of each copier's answers by those of a source, in place."""
    order = rng.permutation(len(codes))
    n_copiers = round(design.copied * len(codes))
    sources = order[: design.n_sources]
    copiers = order[design.n_sources : design.n_sources + n_copiers]
    is_copied = rng.random((len(copiers), design.n_items)) < design.fidelity
    source_of_copier = rng.choice(sources, len(copiers))
    codes[copiers] = np.where(is_copied, codes[source_of_copier], codes[copiers])


def _labelled(test: _Test, codes: Codes, holdings: Floats) -> Planted:
    """Name the items and the options, in the answers and in each misconception's set."""
    _, n_options, n_misconceptions = test.slopes.shape
    items = lettered_items(keys=test.letters[:, 0], n_options=n_options)
    sets = []
    for misconception in range(n_misconceptions):
        pairs = []
        for item, option in np.argwhere(test.slopes[:, :, misconception]):
            letter = test.letters[item, option]
            pairs.append((items[item].name, items[item].options[letter]))
        sets.append(frozenset(pairs))
    responses = replace(Responses.from_codes(codes, items), notes=(SIMULATED,))
    return Planted(responses, tuple(sets), holdings)
