"""Answers that people typed or drew. Frequent ones are options, and rare wrong ones are pooled into one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from foilscope.readers import privacy
from foilscope.readers.draft import MARK, Draft, Question
from foilscope.readers.text import fold, folded, natural, number
from foilscope.responses import MAX_OPTIONS, Missing

POOLED, RIGHT = "(other answers)", "(right answer)"
_POOLING = f"Wrong answers that few people gave are pooled as {POOLED} on {{items}}."
# Questions in words seldom offer more options than this.
_MOST_OFFERED = 6
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def mark_typed(draft: Draft) -> Draft:
    """Mark the questions whose answers were typed: more than a question offers, some of them given by few.

    Labels that most items share are a list of options, however few chose them on one item. Where most
    questions are typed, one stray answer shows that another is too.
    """
    undeclared = [q for q in draft.questions if not (q.options or q.is_set)]
    uses = Counter(label for question in undeclared for label in folded(question.tally))
    shared = {label for label, count in uses.items() if count >= max(3, len(undeclared) / 2)}
    n_stray = {question: _n_stray_answers(question, shared) for question in undeclared}
    typed = {q for q, count in n_stray.items() if count >= 2 and len(folded(q.tally)) > _MOST_OFFERED}
    if 2 * len(typed) > len(undeclared):
        typed |= {question for question, count in n_stray.items() if count}
    return draft.having(replace(q, typed=True) if q in typed else q for q in draft.questions)


def _n_stray_answers(question: Question, shared: set[str]) -> int:
    """How many rare answers belong to no list of options, such as the labels `shared` by most items."""
    counts: Counter[str] = Counter()
    for label, count in question.tally.items():
        counts[fold(label)] += count
    numbers = [int(label) for label in counts if label.isdecimal() and len(label) < 4]
    counts_up = len(numbers) == len(counts) and max(numbers, default=0) <= 1.2 * len(numbers)
    if counts_up or _share_of(question, str.isalpha) > 0.5:
        return 0
    rare = [label for label, count in counts.items() if count <= privacy.FEW and label not in shared]
    return sum(len(label) > 1 for label in rare) + max(0, len(counts) - MAX_OPTIONS)


def _share_of(question: Question, kind: Callable[[str], bool]) -> float:
    """The share of the answers that are one character of a kind."""
    single = sum(count for label, count in question.tally.items() if len(label) == 1 and kind(label))
    return single / max(1, question.n_answered)


def values(question: Question) -> dict[str, float]:
    """The answers and keys that are numbers. In 3,000 the comma groups digits, unless others write 3,5."""
    labels = [*question.tally, *question.key]
    decimal = any("," in label and number(label) and not _THOUSANDS.fullmatch(label) for label in labels)
    plain = [text.replace(",", "") if _THOUSANDS.fullmatch(text) and not decimal else text for text in labels]
    found = zip(labels, map(number, plain), strict=True)
    return {label: value for label, value in found if value is not None}


def with_tolerance(question: Question) -> Question:
    """With every typed number in its key whose value is the key's, give or take the tolerance."""
    numbers = values(question) if question.typed else {}
    targets = np.array([numbers[c] for c in question.key if c in numbers and c not in question.credited])
    others = [label for label in numbers if label not in question.key]
    near = [c for c in others if np.isclose(numbers[c], targets, rtol=1e-12, atol=question.tolerance).any()]
    return replace(question, key=(*question.key, *near), credited=(*question.credited, *near))


def pool_rare(draft: Draft) -> Draft:
    """Pool the answers that are someone's own words, and those past the limit. What was right stays right."""
    wording, questions, found = privacy.Wording.of(draft), [], defaultdict(list)
    for question in draft.questions:
        coded = not (question.typed or draft.joiner) and _share_of(question, str.isalnum) > 0.75
        hidden = privacy.own_words(question, wording, coded)
        if question.typed or question.is_set:
            wrong = sorted(set(question.tally) - set(question.key), key=natural)
            wrong.sort(key=question.tally.__getitem__, reverse=True)
            room = MAX_OPTIONS - 1 - min(len(question.key), MAX_OPTIONS // 2)
            hidden |= set(wrong[room:])
        hidden -= {*question.options, *question.key} - set(question.credited)
        question = _with_right_answers_joined(question, hidden)
        hidden &= set(question.tally) - set(question.key)
        if hidden and coded:
            question = question.recode(dict.fromkeys(hidden, MARK[Missing.INVALID]))
            found["Text among the letters or digits of {items} is read as invalid."].append(question.name)
        elif hidden or (question.typed and not question.options):
            question = replace(question.recode(dict.fromkeys(hidden, POOLED)), pooled=POOLED)
            found[_POOLING] += [question.name] if hidden else []
        questions.append(question)
    return draft.having(questions).noting_items("pooled_answers", found)


def _with_right_answers_joined(question: Question, hidden: set[str]) -> Question:
    """Numbers that count as right are one answer, and a rare right text joins the commonest."""
    numbers = set(values(question)) if question.typed else set()
    joining = [label for label in question.key if label in hidden or label in numbers]
    if not joining:
        return question
    fit = [label for label in question.key if label not in hidden or label in numbers]
    ranks = {label: (label not in question.credited, question.tally.get(label, 0)) for label in fit}
    best = max(sorted(fit), key=ranks.__getitem__, default=RIGHT)
    joining = [label for label in joining if label in question.credited]
    key = dict.fromkeys(best if label in joining else label for label in question.key)
    return replace(question.recode(dict.fromkeys(joining, best)), key=tuple(key))
