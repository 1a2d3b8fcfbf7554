"""Answers that people typed or drew. Frequent ones are options, and rare wrong ones are pooled into one.

Pooling keeps an item's options few enough to model, and keeps what one person wrote out of every output.
"""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from foilscope.readers.draft import MISSING_TEXT, Draft, Question
from foilscope.readers.privacy import FEW, Vocabulary, personal_answers
from foilscope.readers.roles import MOST_OPTIONS_OFFERED
from foilscope.readers.text import fold, folded, natural_order, parse_number
from foilscope.responses import MAX_OPTIONS, Missing

# The labels of the option for all rare wrong answers, and of that for right ones if all of those are rare.
POOLED = "(other answers)"
RIGHT = "(right answer)"

# Whole numbers are the codes of options if the largest is at most so many times their count.
_MOST_NUMBERS_PER_CODE = 1.2
# If more than this share of the answers are single letters or digits, any text among them is invalid.
_MOSTLY_CODES = 0.75

_GROUPED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def mark_typed(draft: Draft) -> Draft:
    """Return the `draft` with a question marked as typed if it has many different answers, some rare."""
    undeclared = [
        question for question in draft.questions if not question.options and not question.is_select_all
    ]
    # Labels that most items share are a list of options, however few chose them on one item.
    n_items_with = Counter(label for question in undeclared for label in folded(question.tally))
    shared = {label for label, n_items in n_items_with.items() if n_items >= max(3, len(undeclared) / 2)}

    typed, with_strays = set(), set()
    for question in undeclared:
        n_strays = _n_stray_answers(question, shared)
        if n_strays:
            with_strays.add(question)
        if n_strays >= 2 and len(folded(question.tally)) > MOST_OPTIONS_OFFERED:
            typed.add(question)
    # Where most questions are typed, one stray answer shows that another is too.
    if len(typed) > len(undeclared) / 2:
        typed = with_strays
    return draft.with_questions(
        replace(question, is_typed=True) if question in typed else question for question in draft.questions
    )


def _n_stray_answers(question: Question, shared: set[str]) -> int:
    """Return how many rare answers belong to no list of options, such as that `shared` by most items."""
    counts: Counter[str] = Counter()
    for label, count in question.tally.items():
        counts[fold(label)] += count
    are_small_numbers = all(label.isdecimal() and len(label) < 4 for label in counts)
    if are_small_numbers and max(map(int, counts), default=0) <= _MOST_NUMBERS_PER_CODE * len(counts):
        return 0
    n_letters = sum(count for label, count in counts.items() if len(label) == 1 and label.isalpha())
    if n_letters > question.n_answered / 2:
        return 0
    n_rare = sum(count <= FEW and len(label) > 1 and label not in shared for label, count in counts.items())
    # Answers past the limit of options cannot be on a list either, however many gave them.
    return n_rare + max(0, len(counts) - MAX_OPTIONS)


def typed_numbers(question: Question) -> dict[str, float]:
    """Return the value of each answer and key of a typed `question` that is a number. Any other has none."""
    if not question.is_typed:
        return {}
    labels = [*question.tally, *question.key]
    # In 3,000 the comma groups digits, unless others write 3,5.
    with_comma = [label for label in labels if "," in label and parse_number(label)]
    has_decimal_commas = not all(map(_GROUPED_THOUSANDS.fullmatch, with_comma))

    numbers = {}
    for label in labels:
        is_grouped = not has_decimal_commas and _GROUPED_THOUSANDS.fullmatch(label)
        value = parse_number(label.replace(",", "") if is_grouped else label)
        if value is not None:
            numbers[label] = value
    return numbers


def accept_close_numbers(question: Question) -> Question:
    """Return the `question` with typed numbers within the tolerance of a stated key added to its key."""
    numbers = typed_numbers(question)
    stated = [label for label in question.key if label in numbers and label not in question.inferred_key]
    targets = np.array([numbers[label] for label in stated])
    close = []
    for label, value in numbers.items():
        is_close = np.isclose(value, targets, rtol=1e-12, atol=question.tolerance).any()
        if is_close and label not in question.key:
            close.append(label)
    return replace(question, key=(*question.key, *close), inferred_key=(*question.inferred_key, *close))


def pool_rare_answers(draft: Draft) -> Draft:
    """Return the `draft` with answers that are someone's own words, or past the limit, made one option.

    What was right stays right. Among letters or digits such an answer is invalid instead.
    """
    vocabulary = Vocabulary.from_draft(draft)
    questions = []
    messages = defaultdict(list)
    for question in draft.questions:
        could_be_coded = not question.is_typed and not draft.has_option_texts
        is_coded = could_be_coded and question.n_coded > _MOSTLY_CODES * question.n_answered
        hidden = personal_answers(question, vocabulary, is_coded) | _answers_past_limit(question)
        # What the file or the key spells out is no secret.
        hidden -= {*question.options, *question.key} - set(question.inferred_key)
        question = _with_right_answers_joined(question, hidden)
        hidden &= set(question.tally) - set(question.key)

        if hidden and is_coded:
            question = question.merge(hidden, MISSING_TEXT[Missing.INVALID])
            messages["Text among the letters or digits of {items} is read as invalid."].append(question.name)
        elif hidden:
            question = replace(question.merge(hidden, POOLED), pooled=POOLED)
            message = f"Wrong answers that few people gave are pooled as {POOLED} on {{items}}."
            messages[message].append(question.name)
        elif question.is_typed and not question.options:
            # A saved model needs this option for the answers that new people will type.
            question = replace(question, pooled=POOLED)
        questions.append(question)
    return draft.with_questions(questions).with_item_notes("pooled_answers", messages)


def _answers_past_limit(question: Question) -> set[str]:
    """Return the rarest wrong answers, for which a typed or select-all item has no options left."""
    if not question.is_typed and not question.is_select_all:
        return set()
    wrong = sorted(set(question.tally) - set(question.key), key=natural_order)
    wrong.sort(key=question.tally.__getitem__, reverse=True)
    # One option is the pool. Many right answers are soon joined, so they get at most half of the room.
    room = MAX_OPTIONS - 1 - min(len(question.key), MAX_OPTIONS // 2)
    return set(wrong[room:])


def _with_right_answers_joined(question: Question, hidden: set[str]) -> Question:
    """Return the question with the inferred right answers that are numbers or `hidden` made one option."""
    numbers = typed_numbers(question)
    inferred = [label for label in question.key if label in question.inferred_key]
    joining = [label for label in inferred if label in hidden or label in numbers]
    if not joining:
        return question

    def rank(label: str) -> tuple[bool, int]:
        return label not in question.inferred_key, question.tally.get(label, 0)

    # They go under a stated right answer if there is one, and else under the commonest that may be shown.
    showable = [label for label in question.key if label not in hidden or label in numbers]
    best = max(sorted(showable), key=rank, default=RIGHT)
    key = dict.fromkeys(best if label in joining else label for label in question.key)
    return replace(question.merge(joining, best), key=tuple(key))
