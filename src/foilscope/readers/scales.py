"""The points of a rating scale's options: given, or read from the labels. Never from the alphabet."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft, Question
from foilscope.readers.privacy import quoted
from foilscope.readers.settings import Weights
from foilscope.readers.sources.frames import cell_text
from foilscope.readers.text import Matcher, fold, number, select, tidy
from foilscope.responses import Item

# Common scales in words, lowest first. Words of the same rank are joined by a slash.
_SCALES = [
    """strongly disagree/disagree strongly/completely disagree/totally disagree,
    disagree/moderately disagree/mostly disagree, somewhat disagree/slightly disagree/disagree somewhat,
    neutral/undecided/neither/neither agree nor disagree/neither disagree nor agree,
    somewhat agree/slightly agree/agree somewhat, agree/moderately agree/mostly agree,
    strongly agree/agree strongly/completely agree/totally agree""",
    """never, almost never/very rarely, rarely/seldom, occasionally, sometimes, about half the time,
    fairly often, often/frequently, very often/very frequently/usually/most of the time, almost always,
    always""",
    "not at all, a little/a little bit/slightly, somewhat, moderately, quite a bit, very/a lot, extremely",
    """very dissatisfied, dissatisfied, somewhat dissatisfied, neutral/neither satisfied nor dissatisfied,
    somewhat satisfied, satisfied, very satisfied""",
    """very unlikely, unlikely, somewhat unlikely, neutral/neither likely nor unlikely, somewhat likely,
    likely, very likely""",
    "very poor, poor, fair/average, good, very good, excellent",
    "no/false, yes/true",
]
_RANKS = [
    {tidy(word): rank for rank, words in enumerate(scale.split(",")) for word in words.split("/")}
    for scale in _SCALES
]
_GLOSSED = re.compile(r"^(-?\d+) ?[-=.:)(] ?[^\d\s].*")
_HOW = 'Give the options from low to high, as in --weights "cold,warm,hot", and non-answers with --missing.'


def parse_weights(weights: Mapping[Any, Any] | Sequence[Any] | str) -> Weights:
    """Label -> points, from a mapping, from labels in rising order, or from either as text with commas."""
    if isinstance(weights, str):
        entries = weights.split("|" if "|" in weights else ",")
        pairs = [entry.rpartition("=") for entry in entries]
        has_points = all(label for label, _, _ in pairs)
        weights = {label: points for label, _, points in pairs} if has_points else entries
    if not isinstance(weights, Mapping):
        weights = {label: place for place, label in enumerate(weights, 1)}
    parsed = {tidy(cell_text(label)): number(str(points)) for label, points in weights.items()}
    if faulty := [label for label, points in parsed.items() if points is None]:
        raise InputError(f"The weight of {listing(faulty)} is no number.")
    return {label: points for label, points in parsed.items() if points is not None}


def rate(
    draft: Draft, items: list[Item], given: Weights | None, reverse: Sequence[str]
) -> tuple[Draft, list[Item]]:
    """The draft with its notes, and the items with their options' points.

    given    the user's weights, or None to read them from the labels
    reverse  names, ranges or wildcards of the items whose points are turned round
    """
    turned, weights = select([item.name for item in items], reverse), _weigh(draft, given)
    ends = _usual_ends([given] if given else weights)
    items = [
        _rated(item, found, ends if item.name in turned else None)
        for item, found in zip(items, weights, strict=True)
    ]
    shown = max(items, key=lambda item: (not item.reversed, len(item.options)))
    points = listing((f"{label} = {shown.weights[place]:g}" for place, label in enumerate(shown.options)), 12)
    draft = draft.noting("scale", f"Read as a rating scale. On item {shown.name} the points are {points}.")
    return draft.noting_items("scale", {"The points are turned round on {items}.": turned}), items


def _weigh(draft: Draft, given: Weights | None) -> list[Weights]:
    """Each question's weights: those given, or else its numbers, its declared order or its known words."""
    everywhere = {fold(label) for question in draft.questions for label in question.labels}
    if given is not None:
        return [_given(question, given) for question in draft.questions]
    found = [_numbers(q) or _declared(q) or _known_words(q, everywhere) for q in draft.questions]
    for question, weights in zip(draft.questions, found, strict=True):
        if not weights:
            labels = quoted(question.answers, question.labels, 12)
            raise InputError(f"The order of item {question.name}'s options is unknown: {labels}. {_HOW}")
    _refuse_stray_codes(draft.questions, found)
    return found


def _given(question: Question, given: Weights) -> Weights:
    matcher = Matcher(given)
    found = {c: matcher.find(c) or matcher.find(question.texts.get(c, "")) for c in question.labels}
    if lacking := [label for label, match in found.items() if match is None]:
        shown = quoted(question.answers, lacking)
        raise InputError(f"Item {question.name} has answers without a weight: {shown}. {_HOW}")
    return {label: given[match] for label, match in found.items() if match is not None}


def _numbers(question: Question) -> Weights:
    """Plain numbers, or numbers with a gloss, as in `5 - Always`."""
    values = {label: number(_GLOSSED.sub(r"\1", fold(label))) for label in question.labels}
    found = {label: value for label, value in values.items() if value is not None}
    return found if len(found) == len(values) else {}


def _declared(question: Question) -> Weights:
    order = question.answers.order
    if not {*question.labels} <= {*order}:
        return {}
    return {label: float(order.index(label) + 1) for label in question.labels}


def _known_words(question: Question, everywhere: set[str]) -> Weights:
    """Ranks among the words that the whole test uses, so that an option nobody chose here keeps its place."""
    own = {fold(label) for label in question.labels}
    fitting = [ranks for ranks in _RANKS if own <= set(ranks)]
    if not fitting:
        return {}
    ranks = max(fitting, key=lambda ranks: len(everywhere & set(ranks)))
    used = sorted({ranks[word] for word in everywhere & set(ranks)})
    weights = {label: float(used.index(ranks[fold(label)]) + 1) for label in question.labels}
    return weights if len(set(weights.values())) == len(weights) else {}


def _refuse_stray_codes(questions: list[Question], weights: list[Weights]) -> None:
    """A 9 among ratings of 1 to 5 would add nine points."""
    values = sorted({points for found in weights for points in found.values()})
    steps = [high - low for low, high in pairwise(values)]
    if len(values) < 4 or not all(points.is_integer() for points in values):
        return
    # Ratings go up in steps of 1. One value at either end, or two at the top, may lie beyond a wide gap.
    strays = []
    if steps[0] == 1 and steps[-1] > 2:
        strays = values[-1:]
    elif steps[0] > 2 and steps[-1] == 1:
        strays = values[:1]
    elif len(values) > 4 and steps[-2] > 2 and steps[0] == steps[-1] == 1:
        strays = values[-2:]
    if strays and sum(q.n_answered for q in questions) >= 50:
        codes = ",".join(f"{value:g}" for value in strays)
        raise InputError(
            f"The ratings {codes} lie apart from the rest and look like missing codes. "
            f"Give --missing={codes}, or every option's points with --weights."
        )


def _usual_ends(weights: list[Weights]) -> tuple[float, float]:
    """The ends of the scale that most items share, since one item's ends may have gone unchosen."""
    ranges = Counter((min(found.values()), max(found.values())) for found in weights)
    return max(ranges, key=lambda ends: (ranges[ends], ends[1] - ends[0]))


def _rated(item: Item, weights: Weights, ends: tuple[float, float] | None) -> Item:
    """With its options in rising order, and its points mirrored between `ends`, if any are given."""
    options = tuple(sorted(item.options, key=weights.__getitem__))
    points = tuple(weights[label] for label in options)
    if ends:
        points = tuple(min(ends[0], points[0]) + max(ends[1], points[-1]) - value for value in points)
    texts = tuple(map(item.text, options)) if item.texts else ()
    return replace(item, options=options, key=(), texts=texts, weights=points, reversed=bool(ends))
