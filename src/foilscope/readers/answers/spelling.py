"""Merge the spellings of one option, and nothing else."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from foilscope.notes import listing
from foilscope.readers.answers.typed import values
from foilscope.readers.draft import Draft, Question
from foilscope.readers.privacy import quoted, rare_texts
from foilscope.readers.text import fold, level, natural, number, same_but_for_case, tidy

# How data frames and spreadsheets write a whole number. 2.00 is left alone: it may test significant figures.
_WHOLE = re.compile(r"-?\d+([.,]0|(\.\d+)?e\+?\d\d?)?", re.IGNORECASE)


def tidy_answers(draft: Draft) -> Draft:
    return draft.having(q if q.unusable else _tidied(q, verbatim=bool(draft.joiner)) for q in draft.questions)


def _tidied(question: Question, verbatim: bool) -> Question:
    question = replace(question, answers=question.answers.map(tidy))
    numbers = {label: value for label in question.tally if (value := number(label)) is not None}
    codes = all(_WHOLE.fullmatch(level(label)) and value.is_integer() for label, value in numbers.items())
    if (
        verbatim
        or question.typed
        or not codes
        or any(label in numbers and not label.isdecimal() for label in question.key)
    ):
        return question
    respelled = [label for label in numbers if not label.isdecimal() and label not in question.options]
    return question.recode(
        {label: str(int(numbers[label])) for label in respelled if abs(numbers[label]) < 1000}
    )


def merge_spellings(draft: Draft, key_labels: Iterable[str]) -> Draft:
    preferred = set(key_labels)
    questions, merged, apart = [], defaultdict(list), defaultdict(list)
    for question in draft.questions:
        groups = [] if question.unusable else _groups(question)
        changes = _to_one_spelling(question, groups, preferred)
        private = rare_texts(question.recode(changes).answers) if changes else set()
        for spelling, label in changes.items():
            merged["rare answers as one another" if label in private else f"{spelling} as {label}"].append(
                question.name
            )
        alike = defaultdict(list)
        for group in groups:
            alike[fold(group[0])].append(changes.get(group[0], group[0]))
        for labels in (labels for labels in alike.values() if len(labels) > 1):
            message = (
                f"Kept {quoted(question.answers, labels)} apart on {{items}}: their case may carry meaning."
            )
            apart[message].append(question.name)
        questions.append(question.recode(changes))
    names = [name for changed in merged.values() for name in changed]
    message = f"Merged spellings on {{items}}, reading {listing(sorted(merged, key=natural), 12)}."
    return draft.having(questions).noting_items("merged", {message: names}).noting_items("kept_apart", apart)


def _groups(question: Question) -> list[list[str]]:
    """Spellings of the same option. Those that the file lists or credits differently stay apart."""
    candidates, numbers = defaultdict(list), values(question) if question.typed else {}
    for label in sorted(question.labels):
        candidates[numbers.get(label, fold(label))].append(label)
    groups: list[list[str]] = []
    for labels in candidates.values():
        found: list[list[str]] = []
        for label in labels:
            home = next((g for g in found if all(_same(question, label, other) for other in g)), None)
            if home is None:
                found.append([label])
            else:
                home.append(label)
        groups += found
    return groups


def _same(question: Question, first: str, second: str) -> bool:
    if first in question.options and second in question.options:
        return False
    if level(first) == level(second):
        return True
    earnings = {_earns(question, first), _earns(question, second)}
    # Spellings that differ in more than case are here because they are one number.
    return (fold(first) != fold(second) or same_but_for_case(first, second)) and earnings != {True, False}


def _earns(question: Question, label: str) -> bool | None:
    if question.earned is None:
        return None
    points = question.earned.take(question.answers.where(label.__eq__)).numbers()
    points = points[~np.isnan(points)]
    return bool((points > 0).mean() > 0.5) if len(points) else None


def _to_one_spelling(question: Question, groups: list[list[str]], preferred: set[str]) -> dict[str, str]:
    """The declared spelling, else the key's, else the commonest. Letters in mixed case become capitals."""
    tally = question.tally
    letters = [group for group in groups if len(group[0]) == 1 and group[0].isalpha()]
    mixed = len({label.isupper() for group in letters for label in group}) > 1
    if len({group[0].upper() for group in letters}) < len(letters) or question.options:
        mixed = False
    changes: dict[str, str] = {}
    for group in groups:
        best = max(
            group, key=lambda label: (label in question.options, label in preferred, tally.get(label, 0))
        )
        best = best.upper() if mixed and group in letters else best
        changes |= {label: best for label in group if label != best}
    return changes
