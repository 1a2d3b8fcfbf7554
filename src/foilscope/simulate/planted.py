"""Tests with planted misconceptions, with the things that can pose as one, and the rule for a match."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.responses import Item, Missing, Responses
from foilscope.simulate.paper import SIMULATED

OptionSet = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Design:
    """The standard planted design, and departures from it. Pairs are the ends of a uniform range.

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
    """Simulated answers, each misconception's (item, option) pairs, and how strongly each row holds each."""

    responses: Responses
    sets: tuple[OptionSet, ...]
    holdings: Floats


@dataclass(frozen=True)
class _Test:
    """Parameters by (item, option), with the key first; `letters` then gives each option its place."""

    intercepts: Floats
    general: Floats
    slopes: Floats
    topics: Floats
    letters: Ints
    linked: Ints


def planted(n_persons: int, *, seed: int = 0, **changes: Any) -> Planted:
    """Draw a test with planted misconceptions, and simulated answers to it.

    Args:
        n_persons: The number of people.
        seed: For all draws. A seed gives the same test at every size.
        **changes: Fields of `Design` that depart from the standard design.
    """
    design, rng = Design(**changes), np.random.default_rng(seed)
    test = _draw_test(design, rng)
    return _sit(design, test, *_draw_people(design, n_persons, rng), rng)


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

    Args:
        n_persons: The number of people, each of whom has up to two rows.
        change: How far the first misconception moves between the sittings, in standard deviations.
        learning: How far general ability moves.
        n_courses: The courses among which the people are spread at random.
        course_sd: The standard deviation of `change` between courses.
        absent: The chance of missing a sitting.
        dropout: A further share who miss the second, mostly the weaker on both occasions together.
        seed: For all draws.
        **changes: Fields of `Design` that depart from the standard design.
    """
    design, rng = Design(**changes), np.random.default_rng(seed)
    test = _draw_test(design, rng)
    before = _draw_people(design, n_persons, rng)
    fresh = _draw_people(design, n_persons, rng)
    ability, holdings = (0.8 * old + 0.6 * new for old, new in zip(before, fresh, strict=True))
    course = rng.integers(n_courses, size=n_persons)
    holdings[:, :1] += (change + course_sd * rng.standard_normal(n_courses))[course, None]
    both = _sit(design, test, np.r_[before[0], ability + learning], np.r_[before[1], holdings], rng)
    responses = replace(
        both.responses,
        persons=both.responses.persons[np.tile(np.arange(n_persons), 2)],
        people=pd.DataFrame(
            {"occasion": np.repeat(["pre", "post"], n_persons), "course": np.tile(course + 1, 2).astype(str)}
        ),
    )
    present = rng.random(2 * n_persons) >= absent
    if dropout:
        staying = before[0] + ability + 2 * rng.logistic(size=n_persons)
        present[n_persons:] &= staying > np.quantile(staying, dropout)
    return Planted(responses.take(present), both.sets, both.holdings[present])


def jaccard(first: Collection, second: Collection) -> float:
    """The members that `first` and `second` share, as a part of those in either."""
    return len(set(first) & set(second)) / len(set(first) | set(second))


def match_planted(sets: Sequence[Collection], reported: Sequence[Collection]) -> tuple[int, int]:
    """Count the planted sets that were found, and the false reports.

    A set is found if its Jaccard index with a report is 0.6 or more. A report is false if its index with
    every set is under 0.3.

    Args:
        sets: The planted sets of (item, option) pairs.
        reported: The sets that a method reported.
    """
    found = sum(any(jaccard(truth, report) >= 0.6 for report in reported) for truth in sets)
    false = sum(all(jaccard(truth, report) < 0.3 for truth in sets) for report in reported)
    return found, false


def _draw_test(design: Design, rng: np.random.Generator) -> _Test:
    shape = (design.n_items, design.n_options)
    room = design.n_items * (design.n_options - 1) // (1 + (design.doubled > 0))
    if not 2 <= design.n_options <= 26 or design.n_misconceptions * design.sizes[1] > room:
        raise InputError("A planted design needs 2 to 26 options, and enough of them for its misconceptions.")
    general = -rng.uniform(*design.discrimination, (design.n_items, 1)) * rng.uniform(0.7, 1.3, shape)
    intercepts = rng.normal(-1.6, 0.9, shape)
    slopes = _draw_misconceptions(design, rng)
    raised = slopes.any(axis=2)
    intercepts[raised] = rng.normal(design.popularity, 0.5, raised.sum())
    general[:, 0] = intercepts[:, 0] = 0
    topics = np.zeros((*shape, design.n_topics))
    for topic in range(design.n_topics):
        items = rng.permutation(design.n_items)[: rng.integers(4, 8)]
        topics[items, :, topic] = general[items] * rng.uniform(0.6, 0.9)
    letters = rng.permuted(np.tile(np.arange(design.n_options), (design.n_items, 1)), axis=1)
    linked = 3 * rng.permutation(design.n_items // 3)[: design.n_linked]
    return _Test(intercepts, general, slopes, topics, letters, linked)


def _draw_misconceptions(design: Design, rng: np.random.Generator) -> Floats:
    """(items, options, misconceptions): the slopes by which each raises its distractors."""
    slopes = np.zeros((design.n_items, design.n_options, design.n_misconceptions))
    for own in np.moveaxis(slopes, 2, 0):
        for _ in range(rng.integers(design.sizes[0], design.sizes[1] + 1)):
            taken, on_new_item = slopes.sum(axis=2) > 0, own.sum(axis=1, keepdims=True) == 0
            reuse = rng.random() < design.overlap and (taken & on_new_item).any()
            _raise_one(own, (taken if reuse else ~taken) & on_new_item, design, rng)
        if rng.random() < design.doubled:
            _raise_one(own, (slopes.sum(axis=2) == 0) & (own.sum(axis=1, keepdims=True) > 0), design, rng)
    return slopes


def _raise_one(slopes: Floats, allowed: Floats, design: Design, rng: np.random.Generator) -> None:
    """Give one of the `allowed` distractors (items, options) a slope, in place."""
    if len(places := np.argwhere(allowed[:, 1:])):
        item, distractor = rng.choice(places)
        slopes[item, distractor + 1] = rng.uniform(*design.strength)


def _draw_people(design: Design, n_persons: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """General ability (persons,) and the misconceptions (persons, misconceptions), all standardised."""
    ability = rng.standard_normal(n_persons)
    if design.skew:
        shape = 4 / design.skew**2
        ability = np.sign(design.skew) * (rng.gamma(shape, size=n_persons) - shape) / np.sqrt(shape)
    common = rng.standard_normal((n_persons, 1))
    own = rng.standard_normal((n_persons, design.n_misconceptions))
    holdings = np.sqrt(design.correlation) * common + np.sqrt(1 - design.correlation) * own
    holdings = design.ability_link * ability[:, None] + np.sqrt(1 - design.ability_link**2) * holdings
    if share := design.holders:
        holds = holdings > np.quantile(holdings, 1 - share, axis=0)
        holdings = (holds - share) / np.sqrt(share * (1 - share))
    return ability, holdings


def _sit(design: Design, test: _Test, ability: Floats, holdings: Floats, rng: np.random.Generator) -> Planted:
    """Draw answers under the nominal model, and then apply the departures from it that `design` asks for."""
    n_persons = len(ability)
    topics = rng.standard_normal((n_persons, design.n_topics))
    liking = design.letter_liking * rng.standard_normal((n_persons, design.n_options))
    codes = np.empty((n_persons, design.n_items), dtype=np.int8)
    for item, letters in enumerate(test.letters):
        tendencies = test.intercepts[item] + np.outer(ability, test.general[item]) + liking[:, letters]
        tendencies += holdings @ test.slopes[item].T + topics @ test.topics[item].T
        choice = (tendencies + rng.gumbel(size=tendencies.shape)).argmax(axis=1)
        guess = rng.integers(design.n_options, size=n_persons)
        codes[:, item] = np.where(rng.random(n_persons) < design.guessing, guess, choice)
    for first in test.linked:
        for later in (first + 1, first + 2):
            codes[:, later] = np.where(rng.random(n_persons) < 0.5, codes[:, first], codes[:, later])
    for item, letters in enumerate(test.letters):
        codes[:, item] = letters[codes[:, item]]
    if design.careless:
        careless = rng.random(n_persons) < design.careless
        codes[careless] = rng.integers(design.n_options, size=(careless.sum(), design.n_items))
    if design.hurried:
        _run_out_of_time(codes, design, rng)
    _copy_sheets(codes, design, rng)
    if design.seen < 1:
        codes[rng.random(codes.shape) > design.seen] = Missing.NOT_SHOWN
    return _labelled(test, codes, holdings)


def _run_out_of_time(codes: Ints, design: Design, rng: np.random.Generator) -> None:
    """Replace the last answers of the hurried people by the design's ending, in place."""
    endings: dict[str, Ints | int] = {
        "one letter": design.n_options // 2,
        "own letter": rng.integers(design.n_options, size=(len(codes), 1)),
        "random": rng.integers(design.n_options, size=codes.shape),
        "blank": Missing.BLANK,
    }
    if design.ending not in endings:
        raise InputError(f"There is no ending {design.ending}. Choose from {listing(endings)}.")
    # Most miss only a few items.
    n_left = np.ceil(rng.triangular(0, 0, 1, len(codes)) * design.hurried_part * design.n_items)
    n_left *= rng.random(len(codes)) < design.hurried
    late = np.arange(design.n_items) >= design.n_items - n_left[:, None]
    codes[:] = np.where(late, endings[design.ending], codes)


def _copy_sheets(codes: Ints, design: Design, rng: np.random.Generator) -> None:
    """Replace most of each copier's answers by those of a source, in place."""
    order = rng.permutation(len(codes))
    sources, others = order[: design.n_sources], order[design.n_sources :]
    copiers = others[: round(design.copied * len(codes))]
    kept = rng.random((len(copiers), design.n_items)) < design.fidelity
    codes[copiers] = np.where(kept, codes[rng.choice(sources, len(copiers))], codes[copiers])


def _labelled(test: _Test, codes: Ints, holdings: Floats) -> Planted:
    labels = tuple(chr(ord("A") + place) for place in range(test.letters.shape[1]))
    items = [Item(f"Q{i + 1}", labels, (labels[letters[0]],)) for i, letters in enumerate(test.letters)]
    sets = tuple(
        frozenset((items[i].name, labels[test.letters[i, c]]) for i, c in np.argwhere(own))
        for own in np.moveaxis(test.slopes, 2, 0)
    )
    return Planted(replace(Responses.from_codes(codes, items), notes=(SIMULATED,)), sets, holdings)
