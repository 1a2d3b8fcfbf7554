"""Answers that people typed or drew. Frequent ones are options, and rare wrong ones are pooled into one."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median_high

from foilscope.readers import privacy
from foilscope.readers.draft import MARK, Draft, Question
from foilscope.readers.text import fold, natural, number, ticks, words
from foilscope.responses import MAX_OPTIONS, Missing

POOLED, RIGHT = "(other answers)", "(right answer)"
# Questions in words seldom offer more options than this.
_MOST_OFFERED = 6
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def mark_typed(draft: Draft) -> Draft:
    """Typing shows by a tail: more answers than a question offers, some of them given by few.

    Labels that most items share are a list of options, however few chose them on one item.
    """
    open_ = [q for q in draft.questions if not (q.options or q.is_set)]
    uses = Counter(label for question in open_ for label in {*map(fold, question.tally)})
    shared = {label for label, count in uses.items() if count >= max(3, len(open_) / 2)}
    tails = {question: _tail(question, shared) for question in open_}
    typed = {q for q, tail in tails.items() if tail >= 2 and len({*map(fold, q.tally)}) > _MOST_OFFERED}
    if 2 * len(typed) > len(open_):
        typed |= {question for question, tail in tails.items() if tail}
    return draft.having(replace(q, typed=True) if q in typed else q for q in draft.questions)


def _tail(question: Question, shared: set[str]) -> int:
    """How many rare answers belong to no list of options."""
    counts: Counter[str] = Counter()
    for label, count in question.tally.items():
        counts[fold(label)] += count
    numbers = [int(label) for label in counts if label.isdecimal() and len(label) < 4]
    counts_up = len(numbers) == len(counts) and max(numbers, default=0) <= 1.2 * len(numbers)
    if counts_up or _is_lettered(question):
        return 0
    rare = [label for label, count in counts.items() if count <= privacy.FEW and label not in shared]
    return sum(len(label) > 1 for label in rare) + max(0, len(counts) - MAX_OPTIONS)


def _is_lettered(question: Question) -> bool:
    letters = sum(count for label, count in question.tally.items() if len(label) == 1 and label.isalpha())
    return 2 * letters > sum(question.tally.values())


def values(question: Question) -> dict[str, float]:
    """The answers and keys that are numbers. In 3,000 the comma groups digits, unless others write 3,5."""
    labels = [*question.tally, *question.key]
    decimal = any("," in label and number(label) and not _THOUSANDS.fullmatch(label) for label in labels)
    plain = [text.replace(",", "") if _THOUSANDS.fullmatch(text) and not decimal else text for text in labels]
    found = zip(labels, map(number, plain), strict=True)
    return {label: value for label, value in found if value is not None}


def with_tolerance(question: Question) -> Question:
    """A typed number is right if its value is the key's, give or take the tolerance."""
    numbers = values(question) if question.typed else {}
    targets = [
        numbers[label] for label in question.key if label in numbers and label not in question.credited
    ]
    near = [
        label
        for label, value in numbers.items()
        if label not in question.key
        and any(abs(value - t) <= question.tolerance + 1e-12 * abs(t) for t in targets)
    ]
    return replace(question, key=(*question.key, *near), credited=(*question.credited, *near))


def pool_rare(draft: Draft) -> Draft:
    """No answer that is someone's own words stays an option. What was right stays right."""
    offered = [question.tally for question in draft.questions if not (question.typed or question.is_set)]
    frequent = [sum(count > privacy.FEW for count in tally.values()) for tally in offered]
    usual = max([4, *frequent, median_high(map(len, offered or [()]))])
    names, questions, found = privacy.names_in(draft.people), [], defaultdict(list)
    for question in draft.questions:
        coded = not (question.typed or draft.joiner) and _share_of_codes(question) > 0.75
        hidden = _rare(question) if question.typed else _strays(question, coded, usual, names)
        hidden -= {*question.options, *question.key} - set(question.credited)
        question = _with_right_answers_joined(question, hidden)
        hidden &= set(question.tally) - set(question.key)
        if hidden and coded:
            question = question.recode(dict.fromkeys(hidden, MARK[Missing.INVALID]))
            found["Text among the letters or digits of {items} is read as invalid."].append(question.name)
        elif hidden or (question.typed and not question.options):
            question = replace(question.recode(dict.fromkeys(hidden, POOLED)), pooled=POOLED)
            message = f"Wrong answers that few people gave are pooled as {POOLED} on {{items}}."
            found[message] += [question.name] * bool(hidden)
        questions.append(question)
    return draft.having(questions).noting_items("pooled_answers", found)


def _rare(question: Question) -> set[str]:
    few = {
        label for label, count in question.tally.items() if count <= privacy.FEW or privacy.is_address(label)
    }
    return few | _beyond_limit(question)


def _beyond_limit(question: Question) -> set[str]:
    wrong = sorted(set(question.tally) - set(question.key), key=lambda c: (-question.tally[c], natural(c)))
    return set(wrong[MAX_OPTIONS - 1 - min(len(question.key), MAX_OPTIONS // 2) :])


def _share_of_codes(question: Question) -> float:
    codes = sum(count for label, count in question.tally.items() if len(label) == 1)
    return codes / max(1, sum(question.tally.values()))


def _strays(question: Question, coded: bool, usual: int, names: set[str]) -> set[str]:
    """Rare texts on a question that offers options, where something shows that they are none of those."""
    rare = privacy.rare_texts(question.answers) - set(question.options)
    others = set(question.labels) - rare
    large = sum(question.tally.values()) >= privacy.SMALL_CLASS
    if question.is_set and large:
        uses = Counter(part for label in question.answers.cells() for part in ticks(label))
        own = {label for label in rare if any(uses[part] <= privacy.FEW for part in ticks(label))}
        return own | _beyond_limit(question)
    is_unused = len(question.answers) >= privacy.SMALL_CLASS and sum(question.tally.values()) <= privacy.FEW
    if coded or is_unused or (large and question.options):
        return rare
    surplus = large and len(question.labels) > usual
    names_are_options = any(map(privacy.looks_like_name, others)) or not others
    return {
        label
        for label in rare
        if (surplus and question.tally[label] == 1)
        or privacy.is_address(label)
        or (
            not names_are_options
            and (privacy.looks_like_name(label) or names.issuperset(words(label) or "-"))
        )
    }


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
