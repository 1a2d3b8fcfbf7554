"""Options that a key or a model declares, and answers that lie outside them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MARK, Draft, Question
from foilscope.readers.keyfile import Entry
from foilscope.readers.naming import find_items
from foilscope.readers.text import Matcher, natural
from foilscope.responses import MAX_OPTIONS, Item, Missing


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
        first = 0 if draft.counts_from_zero else 1
        labels = [str(first + place) for place in range(count)]
    elif len(commonest) == 1 and "a" <= commonest.lower() < chr(ord("a") + min(count, 26)):
        labels = [chr(ord("A" if commonest.isupper() else "a") + place) for place in range(min(count, 26))]
    else:
        return question
    return _with_options(question, dict.fromkeys(labels, ""), closed=True)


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
    """An answer outside a complete list of options is invalid. Many such answers mean that the list is wrong."""
    questions, found = [], defaultdict(list)
    for question in draft.questions:
        tally = question.tally
        outside = sorted(
            (label for label in tally if question.closed and label not in question.options), key=natural
        )
        if sum(tally[label] for label in outside) > max(3, sum(tally.values()) / 4):
            raise InputError(
                f"Item {question.name} should have the options {listing(question.options)}, but many answered "
                f"{listing(outside)}. Mend its options, or name missing codes with --missing."
            )
        for label in outside:
            found[label].append(question.name)
        questions.append(question.recode(dict.fromkeys(outside, MARK[Missing.INVALID])))
    message = (
        f"Read {listing(sorted(found, key=natural))} as invalid where it is no declared option: {{items}}."
    )
    return draft.having(questions).noting_items(
        "missing_codes", {message: [n for ns in found.values() for n in ns]}
    )


def name_as_expected(draft: Draft, expected: Sequence[Item]) -> Draft:
    """Give the questions that a model knows its names and options. Others stay as they are."""
    if draft.naming == "none" and len(draft.questions) == len(expected):
        draft, _ = find_items(draft, [item.name for item in expected], "The model")
    known = {item.name: item for item in expected}
    matcher = Matcher(known)
    questions = []
    for question in draft.questions:
        item = known.get(matcher.find(question.name) or matcher.find(question.stem) or "")
        if item is not None:
            question = replace(question, name=item.name, options=item.options, closed=False, unusable="")
        questions.append(replace(question, right=None, earned=None))
    return draft.having(questions)


def spell_as_expected(question: Question, item: Item) -> Question:
    """A code may come with the text that the model has as its label, or the other way round."""
    by_text = dict(zip(item.texts, item.options, strict=False))
    labels, texts = Matcher(item.options, case_can_matter=True), Matcher(filter(None, by_text))

    def known(label: str) -> str:
        found = labels.find(label) or labels.find(question.texts.get(label, ""))
        return found or by_text.get(texts.find(label) or "", label)

    return replace(question.recode({label: known(label) for label in question.tally}), key=item.key)
