"""Options that a key declares, and answers that lie outside them."""

from collections import defaultdict
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MARK, Draft, Question
from foilscope.readers.privacy import quoted, rare_texts
from foilscope.readers.settings import Entry
from foilscope.readers.text import Matcher, natural
from foilscope.responses import MAX_OPTIONS, Missing


def declare(question: Question, entry: Entry, draft: Draft) -> Question:
    if entry.options:
        return _with_options(question, entry.options, closed=len(entry.options) > 1)
    if entry.n_options:
        return with_count(question, entry.n_options, draft)
    return question


def with_count(question: Question, count: int, draft: Draft) -> Question:
    """The first so many letters or digits. Digits start at 0 if zeros are common anywhere in the test."""
    if not 2 <= count <= MAX_OPTIONS:
        raise InputError(
            f"Item {question.name} cannot have {count} options; the limits are 2 and {MAX_OPTIONS}."
        )
    commonest = max(question.tally, key=question.tally.__getitem__, default="")
    if commonest.isdecimal():
        first = "0" if draft.counts_from_zero else "1"
    elif len(commonest) == 1 and "a" <= commonest.lower() < chr(ord("a") + min(count, 26)):
        first = "A" if commonest.isupper() else "a"
    else:
        return question
    return _with_options(question, dict.fromkeys(first_labels(count, first), ""), closed=True)


def first_labels(count: int, first: str) -> tuple[str, ...]:
    if first.isdecimal():
        return tuple(str(int(first) + place) for place in range(count))
    return tuple(chr(ord(first) + place) for place in range(min(count, 26)))


def _with_options(question: Question, texts: dict[str, str], closed: bool) -> Question:
    """Answers keep their own spelling. They may be given as an option's label or as its text."""
    by_label = Matcher(question.labels, case_can_matter=True)
    by_text = Matcher(question.labels)
    as_text = sum(bool(by_text.find(text)) for text in texts.values() if text)
    if as_text > sum(bool(by_label.find(label)) for label in texts):
        spelt = {label: by_text.find(text) or text or label for label, text in texts.items()}
        aliases = {option: label for label, option in spelt.items()}
        return replace(question, options=tuple(aliases), aliases=aliases, closed=closed)
    found = {label: by_label.find(label) for label in texts}
    spelt = {label: label if found[label] in texts else found[label] or label for label in texts}
    given = {spelt[label]: text for label, text in texts.items() if text}
    return replace(
        question,
        options=tuple(dict.fromkeys(spelt.values())),
        texts={**question.texts, **given},
        closed=closed,
    )


def close(draft: Draft) -> Draft:
    """An answer outside a complete list of options is invalid. Many of them mean that the list is wrong."""
    questions, found = [], defaultdict(list)
    for question in draft.questions:
        tally = question.tally
        outside = sorted(
            (label for label in tally if question.closed and label not in question.options), key=natural
        )
        if sum(tally[label] for label in outside) > max(3, sum(tally.values()) / 4):
            raise InputError(
                f"Item {question.name} should have the options {listing(question.options)}, but many "
                f"answered {quoted(question.answers, outside)}. "
                "Mend its options, or name missing codes with --missing."
            )
        rare = rare_texts(question.answers) if outside else set()
        for label in outside:
            found["text" if label in rare else label].append(question.name)
        questions.append(question.recode(dict.fromkeys(outside, MARK[Missing.INVALID])))
    message = (
        f"Read {listing(sorted(found, key=natural))} as invalid where it is no declared option: {{items}}."
    )
    return draft.having(questions).noting_items(
        "missing_codes", {message: [n for ns in found.values() for n in ns]}
    )
