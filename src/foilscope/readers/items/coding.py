"""From settled questions to items and an array of codes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.readers.draft import KIND, Question
from foilscope.readers.text import natural
from foilscope.responses import MAX_OPTIONS, Item


def with_value_labels(question: Question, key_as_given: Sequence[str]) -> Question:
    """A statistics file's options go by their value labels, unless the key speaks in codes."""
    labels = question.answers.labels
    named = [labels.get(code, "") for code in dict.fromkeys([*question.labels, *question.key])]
    if not all(named) or len(set(named)) < len(named) or set(key_as_given) & (set(labels) - set(named)):
        return question
    options, key = (tuple(labels[code] for code in codes) for codes in (question.options, question.key))
    credit = {labels.get(code, code): points for code, points in question.credit.items()}
    return replace(question.recode(labels), options=options, key=key, credit=credit, texts={})


def as_item(question: Question) -> Item:
    """Declared options keep their order. Otherwise they are sorted, so that the rows' order has no say."""
    labels = list(dict.fromkeys([*question.labels, *question.key]))
    if len(labels) > MAX_OPTIONS:
        raise InputError(
            f"Item {question.name} has {len(labels):,} different answers; the limit is {MAX_OPTIONS} "
            "options. If it is no multiple-choice item, leave it out with --drop."
        )
    options = (*question.options, *sorted(labels[len(question.options) :], key=natural))
    if question.pooled:
        options = (*(label for label in options if label != question.pooled), question.pooled)
    texts = tuple(question.texts.get(label, "") for label in options)
    key = tuple(label for label in options if label in question.key)
    # A system's id, or a whole stem, does not tell a teacher which question is meant.
    is_opaque = question.stem and (question.name.isdecimal() or question.name.startswith(question.stem))
    return Item(
        question.name,
        options,
        key,
        question.stem,
        texts if any(texts) else (),
        pooled=question.pooled,
        number=question.number if is_opaque and question.name != str(question.number) else 0,
        credit=_credit(question, options),
        tolerance=question.tolerance,
    )


def _credit(question: Question, options: Sequence[str]) -> tuple[float, ...]:
    """What a key with points gives for each option. An export brings its own points every time."""
    if question.earned is not None or question.possible is None:
        return ()
    worth = float(np.nanmax(question.possible.numbers(), initial=0))
    wrong = 0.0 - question.penalty
    return tuple(
        worth if label in question.key or question.is_free else question.credit.get(label, wrong)
        for label in options
    )


def as_codes(questions: Sequence[Question], items: Sequence[Item], n_persons: int) -> Ints:
    codes = np.empty((len(items), n_persons), dtype=np.int8)
    for row, question, item in zip(codes, questions, items, strict=True):
        code_of = {label: place for place, label in enumerate(item.options)} | KIND
        recode = np.array([code_of[value] for value in question.answers.values], dtype=np.int8)
        row[:] = recode[question.answers.codes]
    return np.ascontiguousarray(codes.T)
