"""Which options a question has: those that a key declares, the spellings of one, and sets of several."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MARK, Draft, Question
from foilscope.readers.privacy import quoted, rare_texts
from foilscope.readers.settings import Entry
from foilscope.readers.text import (
    Matcher,
    fold,
    folded,
    letters_in,
    natural,
    number,
    plain_typography,
    same_but_for_case,
    ticks,
    tidy,
    unique,
)
from foilscope.readers.typed import values
from foilscope.responses import MAX_OPTIONS, Missing

# How data frames and spreadsheets write a whole number. 2.00 is left alone: it may test significant figures.
_WHOLE = re.compile(r"-?\d+([.,]0|(\.\d+)?e\+?\d\d?)?", re.IGNORECASE)


def declare(question: Question, entry: Entry, draft: Draft) -> Question:
    """The question with the options that its entry in the key lists or counts."""
    if entry.options:
        return _with_options(question, entry.options, closed=len(entry.options) > 1)
    if entry.n_options:
        return with_count(question, entry.n_options, draft)
    return question


def with_count(question: Question, count: int, draft: Draft) -> Question:
    """With the first `count` letters or digits as its options. Digits start at 0 if zeros are common."""
    if not 2 <= count <= MAX_OPTIONS:
        limits = f"the limits are 2 and {MAX_OPTIONS}"
        raise InputError(f"Item {question.name} cannot have {count} options; {limits}.")
    commonest = max(question.tally, key=question.tally.__getitem__, default="")
    if commonest.isdecimal():
        first = "0" if draft.counts_from_zero else "1"
    elif len(commonest) == 1 and "a" <= commonest.lower() < chr(ord("a") + min(count, 26)):
        first = "A" if commonest.isupper() else "a"
    else:
        return question
    return _with_options(question, dict.fromkeys(first_labels(count, first), ""), closed=True)


def first_labels(count: int, first: str) -> tuple[str, ...]:
    """So many digits or letters, counting up from `first`."""
    if first.isdecimal():
        return tuple(str(int(first) + place) for place in range(count))
    return tuple(chr(ord(first) + place) for place in range(min(count, 26)))


def _with_options(question: Question, texts: dict[str, str], closed: bool) -> Question:
    """With the options of `texts` (label -> text), and no others if `closed`.

    The answers keep their own spelling. They may give an option by its label or by its text.
    """
    by_label = Matcher(question.labels, case_can_matter=True)
    by_text = Matcher(question.labels)
    as_text = sum(bool(by_text.find(text)) for text in texts.values() if text)
    if as_text > sum(bool(by_label.find(label)) for label in texts):
        spelt = {label: by_text.find(text) or text or label for label, text in texts.items()}
        aliases = {option: label for label, option in spelt.items()}
        return replace(question, options=tuple(aliases), aliases=aliases, closed=closed)
    found = {label: by_label.find(label) for label in texts}
    spelt = {label: label if found[label] in texts else found[label] or label for label in texts}
    all_texts = {**question.texts} | {spelt[label]: text for label, text in texts.items() if text}
    return replace(question, options=tuple(unique(spelt.values())), texts=all_texts, closed=closed)


def invalidate_undeclared(draft: Draft) -> Draft:
    """An answer outside a complete list of options is invalid. Many of them mean that the list is wrong."""
    questions, labels, names = [], set(), []
    for question in draft.questions:
        outside = set(question.tally) - set(question.options) if question.closed else set()
        if sum(question.tally[label] for label in outside) > max(3, question.n_answered / 4):
            raise InputError(
                f"Item {question.name} should have the options {listing(question.options)}, but many "
                f"answered {quoted(question.answers, outside)}. "
                "Mend its options, or name missing codes with --missing."
            )
        if outside:
            rare = rare_texts(question.answers)
            labels |= {"text" if label in rare else label for label in outside}
            names.append(question.name)
        questions.append(question.recode(dict.fromkeys(outside, MARK[Missing.INVALID])))
    shown = listing(sorted(labels, key=natural))
    message = f"Read {shown} as invalid where it is no declared option: {{items}}."
    return draft.having(questions).noting_items("missing_codes", {message: names})


def tidy_answers(draft: Draft) -> Draft:
    """Without stray spaces in the answers, and with a code such as 2.0 written as 2."""
    return draft.having(q if q.unusable else _tidied(q, verbatim=bool(draft.joiner)) for q in draft.questions)


def _tidied(question: Question, verbatim: bool) -> Question:
    """With `verbatim`, the cells are an export's texts, in which 2.0 and 2 may be different options."""
    question = replace(question, answers=question.answers.map(tidy))
    numbers = {label: value for label in question.tally if (value := number(label)) is not None}
    are_codes = all(_WHOLE.fullmatch(plain_typography(c)) and n.is_integer() for c, n in numbers.items())
    respelt = [label for label in numbers if not label.isdecimal()]
    if verbatim or question.typed or not are_codes or set(respelt) & set(question.key):
        return question
    respelt = [label for label in respelt if label not in question.options and abs(numbers[label]) < 1000]
    return question.recode({label: str(int(numbers[label])) for label in respelt})


def merge_spellings(draft: Draft, key_labels: Iterable[str]) -> Draft:
    """Give each option one spelling, preferring those among `key_labels`."""
    preferred = set(key_labels)
    questions, merged, apart = [], defaultdict(list), defaultdict(list)
    for question in draft.questions:
        groups = [] if question.unusable else _groups(question)
        changes = _to_one_spelling(question, groups, preferred)
        private = rare_texts(question.recode(changes).answers) if changes else set()
        for spelling, label in changes.items():
            change = "rare answers as one another" if label in private else f"{spelling} as {label}"
            merged[change].append(question.name)
        alike = defaultdict(list)
        for group in groups:
            alike[fold(group[0])].append(changes.get(group[0], group[0]))
        for labels in (labels for labels in alike.values() if len(labels) > 1):
            shown = quoted(question.answers, labels)
            apart[f"Kept {shown} apart on {{items}}: their case may carry meaning."].append(question.name)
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
    """Whether two labels that are alike, by their case or their value, are one option."""
    if first in question.options and second in question.options:
        return False
    if plain_typography(first) == plain_typography(second):
        return True
    earnings = {_earns(question, first), _earns(question, second)}
    # Spellings that differ in more than case are here because they are one number.
    return (fold(first) != fold(second) or same_but_for_case(first, second)) and earnings != {True, False}


def _earns(question: Question, label: str) -> bool | None:
    """Whether most who gave this answer earned points, or None if the file does not say."""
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
        ranks = {text: (text in question.options, text in preferred, tally.get(text, 0)) for text in group}
        best = max(group, key=ranks.__getitem__)
        best = best.upper() if mixed and group in letters else best
        changes |= {label: best for label in group if label != best}
    return changes


def mark_several(draft: Draft) -> Draft:
    """Settle the cells with several options: double marks if rare, and sets if common or right."""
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
    # Among options in words, a comma joins answers only if the same parts occur in different orders.
    reordered = len(set(map(ticks, labels))) < len(folded(labels))
    among_words = r"[,;|]" if reordered else r"[;|]"
    pattern = joiner or (r"[,;|& ]+" if singles else among_words)
    parts = {label: [part.strip() for part in re.split(pattern, label) if part.strip()] for label in labels}
    sets = {label: frozenset(map(fold, found)) for label, found in parts.items()}
    # In an export, an option may have been ticked only together with others. Numbers have their own commas.
    if joiner and not question.options and not any(re.search(r"\d,\d|[([]", label) for label in labels):
        uses = Counter(part for found in set(sets.values()) for part in found)
        known = set(uses) if max(uses.values(), default=0) > 1 else known
    several = [label for label in labels if len(sets[label]) > 1]
    return {label: parts[label] for label in several if question.is_set or sets[label] <= known}


def _are_meant(question: Question, combined: dict[str, list[str]]) -> bool:
    """Whether a question asks for sets.

    It does if a fifth of the answers are sets, if the key is a set that one in twenty chose, or if only sets
    earned full points.
    """
    rows = question.answers.where(combined.__contains__)
    share = rows.sum() / question.n_answered
    stated = [*question.key, *(question.right.sample if question.right else ())]
    is_keyed = bool({ticks(text) for text in stated if "|" not in text} & {*map(ticks, combined)})
    if (rows.sum() >= 4 and share >= 0.2) or (is_keyed and rows.sum() >= 2 and share >= 0.05):
        return True
    earned = question.earned
    return bool(earned and earned.largest and rows[earned.numbers() == earned.largest].all())


def _as_sets(question: Question, combined: dict[str, list[str]]) -> Question:
    """Answers that all hold the same parts are rankings, whose order is their meaning."""
    if len({*map(ticks, question.tally)}) == 1 and not question.is_set:
        return question
    sample = max(sorted(combined), key=question.tally.__getitem__)
    is_coded = all(len(part) == 1 for parts in combined.values() for part in parts)
    joiner = "".join(re.findall(r"[^\w()]", sample)[:1]).replace(" ", ",") if is_coded else "; "
    labels = {label: joiner.join(sorted(parts, key=natural)) for label, parts in combined.items()}
    return replace(question.recode(labels), is_set=True, options=())
