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
    return replace(question.recode(labels), options=options, key=key, texts={})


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
    return Item(
        question.name, options, key, question.stem, texts if any(texts) else (), pooled=question.pooled
    )


def as_codes(questions: Sequence[Question], items: Sequence[Item], n_persons: int) -> Ints:
    codes = np.empty((len(items), n_persons), dtype=np.int8)
    for row, question, item in zip(codes, questions, items, strict=True):
        code_of = {label: place for place, label in enumerate(item.options)} | KIND
        recode = np.array([code_of[value] for value in question.answers.values], dtype=np.int8)
        row[:] = recode[question.answers.codes]
    return np.ascontiguousarray(codes.T)
