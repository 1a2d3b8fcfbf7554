"""Cells that hold several answers: a double mark by mistake, or the set that a question asks for."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from foilscope.readers.draft import MARK, Draft, Question
from foilscope.readers.text import fold, letters_in, natural, ticks
from foilscope.responses import Missing


def mark_several(draft: Draft) -> Draft:
    """Double marks are rare. Where combinations are common or right, the question asks for them."""
    questions, marked = [], []
    for question in draft.questions:
        combined = {} if question.unusable else _combinations(question, draft.joiner)
        if combined and (question.is_set or _are_meant(question, combined)):
            question = _as_sets(question, combined)
        elif combined:
            question = question.recode(dict.fromkeys(combined, MARK[Missing.MULTIPLE]))
            marked.append(question.name)
        # Canvas escapes the commas inside an option.
        questions.append(question.recode({c: c.replace("\\,", ",") for c in question.tally if draft.joiner}))
    sets = [question.name for question in questions if question.is_set]
    messages = {
        "Cells with several marks count as no answer on {items}.": marked,
        "Several answers are asked for on {items}, so each set of them is an option, in any order.": sets,
    }
    return draft.having(questions).noting_items("several_marks", messages)


def _combinations(question: Question, joiner: str) -> dict[str, list[str]]:
    """The answers that consist of several options, each with those options."""
    labels = [label for label in question.tally if label not in question.options]
    known = {fold(label) for label in question.labels}
    singles = {label for label in known if len(label) == 1}
    if not joiner and (singles or question.right is not None) and singles <= set("abcdefghij"):
        return {label: letters_in(label.upper()) for label in labels if letters_in(label)}
    reordered = len({*map(ticks, labels)}) < len({*map(fold, labels)})
    pattern = joiner or (r"[,;|& ]+" if singles else r"[,;|]" if reordered else r"[;|]")
    parts = {label: [part.strip() for part in re.split(pattern, label) if part.strip()] for label in labels}
    sets = {label: frozenset(map(fold, found)) for label, found in parts.items()}
    # In an export, an option may have been ticked only together with others. Numbers have their own commas.
    if joiner and not question.options and not any(re.search(r"\d,\d|[([]", label) for label in labels):
        uses = Counter(part for found in set(sets.values()) for part in found)
        known = set(uses) if max(uses.values(), default=0) > 1 else known
    return {
        label: parts[label]
        for label in labels
        if len(sets[label]) > 1 and (question.is_set or sets[label] <= known)
    }


def _are_meant(question: Question, combined: dict[str, list[str]]) -> bool:
    rows = question.answers.where(combined.__contains__)
    share = rows.sum() / sum(question.tally.values())
    stated = [*question.key, *(question.right.sample if question.right else ())]
    is_keyed = bool({ticks(text) for text in stated if "|" not in text} & {*map(ticks, combined)})
    if (rows.sum() >= 4 and share >= 0.2) or (is_keyed and rows.sum() >= 2 and share >= 0.05):
        return True
    points = np.zeros(1) if question.earned is None else question.earned.numbers()
    most = np.nanmax(points, initial=0)
    return bool(most and rows[points == most].all())


def _as_sets(question: Question, combined: dict[str, list[str]]) -> Question:
    """Answers that all hold the same parts are rankings, whose order is their meaning."""
    if len({*map(ticks, question.tally)}) == 1 and not question.is_set:
        return question
    sample = max(sorted(combined), key=question.tally.__getitem__)
    is_coded = all(len(part) == 1 for parts in combined.values() for part in parts)
    joiner = "".join(re.findall(r"[^\w()]", sample)[:1]).replace(" ", ",") if is_coded else "; "
    labels = {label: joiner.join(sorted(parts, key=natural)) for label, parts in combined.items()}
    return replace(question.recode(labels), is_set=True, options=())
