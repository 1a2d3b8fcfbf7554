"""The points of a rating scale's options: given by the user, or read from the labels.

They never come from the alphabet, which would put Agree below Disagree. An order that is unknown is refused.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft, Question
from foilscope.readers.privacy import quote
from foilscope.readers.settings import Weights
from foilscope.readers.text import Matcher, fold, folded, parse_number, select, tidy
from foilscope.responses import Item

# A step of more than this between two ratings parts them from a code for a missing answer.
_WIDEST_STEP = 2
# The most codes for missing answers that a survey is taken to have, as in 97, 98 and 99.
_MOST_CODES = 3
# With fewer ratings than this in all, such a gap may be chance.
_FEWEST_RATINGS = 50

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
# A number with a gloss, as in `5 - Always`.
_GLOSSED_NUMBER = re.compile(r"^(-?\d+) ?[-=.:)(] ?[^\d\s].*")
_GIVE_WEIGHTS = (
    'Give the options from low to high, as in --weights "cold,warm,hot", and non-answers with --missing.'
)


def _ranks_of_words(scale: str) -> dict[str, int]:
    """Return the rank of each word of one of `_SCALES`."""
    ranks: dict[str, int] = {}
    for rank, synonyms in enumerate(scale.split(",")):
        ranks |= dict.fromkeys(map(tidy, synonyms.split("/")), rank)
    return ranks


_WORD_RANKS = [_ranks_of_words(scale) for scale in _SCALES]


def weigh_options(
    draft: Draft, items: list[Item], user_weights: Weights | None, reverse: Sequence[str]
) -> tuple[Draft, list[Item]]:
    """Return the draft with its notes, and the items with their options' points.

    draft         has a question for each of the `items`
    user_weights  label -> points for all the items, or None to read them from the labels
    reverse       names, ranges or wildcards of the items whose points are turned round
    """
    reversed_names = select([item.name for item in items], reverse)
    if user_weights is None:
        weights = _weights_from_labels(draft.questions)
        lowest, highest = _usual_ends(weights)
    else:
        weights = [_match_user_weights(question, user_weights) for question in draft.questions]
        lowest, highest = _usual_ends([user_weights])

    items = list(map(_with_weights, items, weights))
    items = [_reversed(item, lowest, highest) if item.name in reversed_names else item for item in items]

    example = max(items, key=lambda item: (not item.reversed, len(item.options)))
    points = [f"{label} = {weight:g}" for label, weight in zip(example.options, example.weights, strict=True)]
    message = f"Read as a rating scale. On item {example.name} the points are {listing(points, 12)}."
    draft = draft.with_note("scale", message)
    return draft.with_item_notes("scale", {"The points are turned round on {items}.": reversed_names}), items


def _match_user_weights(question: Question, user_weights: Weights) -> Weights:
    """Return the weight of each of the question's options, which the user may give by label or by wording."""
    matcher = Matcher(user_weights)
    weights = {}
    for label in question.labels:
        match = matcher.find(label) or matcher.find(question.option_texts.get(label, ""))
        if match is not None:
            weights[label] = user_weights[match]
    if len(weights) < len(question.labels):
        lacking = quote(question.answers, set(question.labels) - set(weights))
        raise InputError(f"Item {question.name} has answers without a weight: {lacking}. {_GIVE_WEIGHTS}")
    return weights


def _weights_from_labels(questions: list[Question]) -> list[Weights]:
    """Return each question's weights: its numbers, else its declared order, else the ranks of known words."""
    test_labels = {fold(label) for question in questions for label in question.labels}
    all_weights = []
    for question in questions:
        weights = _by_numbers(question) or _by_declared_order(question) or _by_words(question, test_labels)
        if not weights:
            labels = quote(question.answers, question.labels, 12)
            raise InputError(
                f"The order of item {question.name}'s options is unknown: {labels}. {_GIVE_WEIGHTS}"
            )
        all_weights.append(weights)
    if sum(question.n_answered for question in questions) >= _FEWEST_RATINGS:
        _refuse_stray_codes(all_weights)
    return all_weights


def _by_numbers(question: Question) -> Weights:
    """Return the labels' own numbers, or nothing unless every label has one."""
    weights = {}
    for label in question.labels:
        number = parse_number(_GLOSSED_NUMBER.sub(r"\1", fold(label)))
        if number is None:
            return {}
        weights[label] = number
    return weights


def _by_declared_order(question: Question) -> Weights:
    """Return the labels' places in the order that the file declares, or nothing unless it lists them all."""
    order = question.answers.order
    if not set(question.labels) <= set(order):
        return {}
    return {label: float(order.index(label) + 1) for label in question.labels}


def _by_words(question: Question, test_labels: set[str]) -> Weights:
    """Return the labels' ranks on a known scale, or nothing unless one has them all, each at its own rank."""
    fitting_scales = [ranks for ranks in _WORD_RANKS if folded(question.labels) <= ranks.keys()]
    if not fitting_scales:
        return {}
    ranks = max(fitting_scales, key=lambda ranks: len(test_labels & ranks.keys()))
    # The ranks are counted among the whole test's words, so that an option nobody chose here keeps its place.
    ranks_in_use = sorted({ranks[word] for word in test_labels & ranks.keys()})
    weights = {label: float(ranks_in_use.index(ranks[fold(label)]) + 1) for label in question.labels}
    return weights if len(set(weights.values())) == len(weights) else {}


def _refuse_stray_codes(all_weights: list[Weights]) -> None:
    """Refuse a few numbers that lie apart from the rest: a 9 among ratings of 1 to 5 would add 9 points."""
    ratings = np.unique([rating for weights in all_weights for rating in weights.values()])
    runs = np.split(ratings, np.flatnonzero(np.diff(ratings) > _WIDEST_STEP) + 1)
    scale = max(runs, key=len)
    # A gap below the usual ratings is left by a few unhappy people. Codes are high, or negative.
    strays = ratings[(ratings > scale[-1]) | (ratings < min(scale[0], 0))]
    goes_up_by_one = len(scale) > 2 and np.diff(scale).min() == 1
    if not goes_up_by_one or not 0 < len(strays) <= _MOST_CODES:
        return
    codes = ",".join(f"{rating:g}" for rating in strays)
    raise InputError(
        f"The ratings {codes} lie apart from the rest and look like missing codes. "
        f"Give --missing={codes}, or every option's points with --weights."
    )


def _usual_ends(all_weights: list[Weights]) -> tuple[float, float]:
    """Return the ends of the scale that most items share, since one item's ends may have gone unchosen."""
    n_items = Counter((min(weights.values()), max(weights.values())) for weights in all_weights)
    return max(n_items, key=lambda ends: (n_items[ends], ends[1] - ends[0]))


def _with_weights(item: Item, weights: Weights) -> Item:
    """Return the item with its options in rising order, their weights, and no key."""
    options = tuple(sorted(item.options, key=weights.__getitem__))
    texts = tuple(map(item.text, options)) if item.texts else ()
    points = tuple(weights[label] for label in options)
    return replace(item, options=options, key=(), texts=texts, weights=points)


def _reversed(item: Item, lowest: float, highest: float) -> Item:
    """Return the item with its weights mirrored between the scale's ends, or its own if those are wider."""
    sum_of_ends = min(lowest, *item.weights) + max(highest, *item.weights)
    return replace(item, weights=tuple(sum_of_ends - weight for weight in item.weights), reversed=True)
