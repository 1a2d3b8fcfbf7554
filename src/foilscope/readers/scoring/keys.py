"""Match a key to the items and options. What matches nothing is an error, unless nobody chose it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.answers.options import declare
from foilscope.readers.answers.right import stated
from foilscope.readers.answers.typed import with_tolerance
from foilscope.readers.draft import DROPPED, Draft, Question
from foilscope.readers.items.naming import find_items
from foilscope.readers.privacy import quoted
from foilscope.readers.scoring.keyfile import DROP_WORDS, UNSCORED_WORDS, as_labels
from foilscope.readers.settings import Entry, Settings
from foilscope.readers.table import Column, Role
from foilscope.readers.text import Matcher, fold, letters_in, number, ticks

_NO_KEY = {"-", "--", "?", ".", "*", "x", "na", "n/a", "none", *UNSCORED_WORDS}
_FOR_ALL = {"all", "any", "everyone", "bonus", "credit", "full credit"}
_SEPARATORS = re.compile(r"\s*(?:[|;,/&+]|\bor\b|\band\b)\s*|\s+", re.IGNORECASE)


def attach(draft: Draft, entries: Sequence[Entry]) -> Draft:
    """Give each question its entry's stem, options and labels, the labels still as the key spells them."""
    draft, places = find_items(draft, [entry.item for entry in entries])
    questions = list(draft.questions)
    for place, entry in zip(places, entries, strict=True):
        if questions[place].key:
            if {*map(fold, questions[place].key)} == {*map(fold, entry.labels)}:
                continue
            raise InputError(f"The key has two different entries for item {questions[place].name}.")
        question = declare(questions[place], entry, draft)
        dropped = entry.dropped or bool(
            {*map(fold, entry.labels)} & DROP_WORDS - {*map(fold, question.labels)}
        )
        # An entry with a key insists that its column is an item, whatever the answers look like.
        unusable = DROPPED if dropped else "" if entry.labels else question.unusable
        is_free = bool({*map(fold, entry.labels)} & _FOR_ALL - {*map(fold, question.labels)})
        if entry.points is not None or entry.penalty:
            worth = Column.constant(str(1 if entry.points is None else entry.points), len(draft))
            question = replace(
                question, possible=worth, earned=None, penalty=entry.penalty, credit=entry.credit
            )
            draft = draft.with_people(draft.people.without(draft.people.with_role(Role.GRADE)))
        questions[place] = replace(
            question,
            stem=entry.stem or question.stem,
            key=() if is_free else tuple(entry.labels),
            is_keyed=True,
            is_free=is_free,
            typed=entry.tolerance is not None,
            tolerance=entry.tolerance or 0.0,
            unusable=unusable,
            right=question.right if len(stated(question)) == 1 else None,
        )
    return draft.having(questions)


def resolve(draft: Draft) -> Draft:
    """Spell each key as its options are spelt."""
    everywhere = {fold(label) for question in draft.questions for label in question.labels}
    questions, faults = [], []
    for question in draft.questions:
        labels = [found for text in question.key for found in _meant_by(text, question)]
        faults += [
            _fault(question, label) for label in labels if not _is_possible(label, question, everywhere)
        ]
        marked = tuple(found for text in question.marked_key for found in _meant_by(text, question))
        credit = {_meant_by(text, question)[0]: points for text, points in question.credit.items()}
        question = replace(question, key=tuple(dict.fromkeys(labels)), marked_key=marked, credit=credit)
        questions.append(with_tolerance(question))
    faults = faults or _shifted(questions, everywhere, len(draft))
    if faults:
        raise InputError(
            f"The key has entries that match no option: {listing(faults, 6)}. "
            "If an entry is right and nobody chose it, list the item's options in the key file."
        )
    return draft.having(questions)


def _fault(question: Question, label: str) -> str:
    return f"{label} for item {question.name} (its options are {quoted(question.answers, question.labels)})"


def _meant_by(text: str, question: Question) -> list[str]:
    """A whole label first, so that an option with a comma or a slash in it is not taken for two."""
    if label := _option(text, question):
        return [label]
    if question.is_set and "|" not in text:
        return [next((label for label in question.labels if ticks(label) == ticks(text)), text)]
    if fold(text) in _NO_KEY and (fold(text) not in ("none", "na", "n/a") or _is_coded(question)):
        return []
    if _is_coded(question) and not (question.typed or question.is_set):
        is_fraction = re.fullmatch(r"\d/\d", text) and not all(
            _option(part, question) for part in text.split("/")
        )
        parts = [text] if is_fraction else letters_in(text) or list(filter(None, _SEPARATORS.split(text)))
        return [_option(part, question) or _in_style(part, question) for part in parts] or [text]
    for separator in (r"\|", ";", " or ", ","):
        parts = [part.strip() for part in re.split(separator, text)]
        found = [_option(part, question) for part in parts]
        if len(parts) > 1 and (all(found) or (separator == r"\|" and (any(found) or question.is_set))):
            return [label for part in parts for label in _meant_by(part, question)]
    return [text]


def _option(text: str, question: Question) -> str | None:
    by_text = {words: label for label, words in [*question.texts.items(), *question.aliases.items()]}
    label = Matcher(question.labels, case_can_matter=True).find(text)
    return label or by_text.get(Matcher(by_text).find(text) or "")


def _is_coded(question: Question) -> bool:
    single = sum(len(label) == 1 and label.isalnum() for label in question.labels)
    return 2 * single > len(question.labels)


def _in_style(label: str, question: Question) -> str:
    if (value := number(label)) is not None and value.is_integer():
        return str(int(value))
    lower = any(other.islower() for other in question.labels if len(other) == 1)
    return label if len(label) > 1 else label.lower() if lower else label.upper()


def _is_possible(label: str, question: Question, everywhere: set[str]) -> bool:
    """Whether a label that nobody chose could be an option all the same."""
    labels = question.labels
    if label in labels or not labels or question.is_set or (question.typed and number(label) is not None):
        return True
    if question.closed:
        return False
    if _is_coded(question):
        return _continues(fold(label), {fold(other) for other in labels}, everywhere)
    if len(label) == 1 and (label.isalpha() or all(number(other) is None for other in labels)):
        return any(len(other) == 1 for other in labels)
    return fold(label) in everywhere or not any(_is_slip(label, other) for other in labels)


def _continues(label: str, own: set[str], everywhere: set[str]) -> bool:
    if len(label) > 1:
        return any(len(other) > 1 for other in own) or (
            label.isdecimal() and str(int(label) - 1) in everywhere
        )
    alike = {other for other in everywhere if len(other) == 1 and other.isdigit() == label.isdigit()}
    if not alike & own:
        return False
    return (
        label in alike
        or label in "abcde012345"
        or chr(ord(label) - 1) in alike
        or {label, *own} in ({"t", "f"}, {"y", "n"})
    )


def _is_slip(label: str, option: str) -> bool:
    """One letter off, or the same but for spaces and full stops. Other digits make another option."""
    label, option = fold(label), fold(option)
    if re.findall(r"\d+|[-+]", label) != re.findall(r"\d+|[-+]", option) or min(len(label), len(option)) < 3:
        return False
    shared = sum(
        block.size for block in SequenceMatcher(None, label, option, autojunk=False).get_matching_blocks()
    )
    bare = {re.sub(r"[ .]", "", text) for text in (label, option)}
    return shared >= max(len(label), len(option), 4) - 1 or len(bare) == 1


def _shifted(questions: list[Question], everywhere: set[str], n_persons: int) -> list[str]:
    """A key that counts from 0 where answers count from 1, or is another test's, often matches nothing."""
    unchosen = [(q, label) for q in questions if q.tally for label in q.key if label not in q.labels]
    foreign = Counter(fold(label) for _, label in unchosen if fold(label) not in everywhere)
    most = len(unchosen) >= max(3, len(questions) / 2)
    return [
        _fault(q, label) for q, label in unchosen if n_persons >= 20 and (most or foreign[fold(label)] > 1)
    ]


def key_scores(draft: Draft) -> Draft:
    """Where there is no key and every answer is 0 or 1, these are scores, and 0 pools the wrong options."""
    if any(question.key or not set(question.labels) <= {"0", "1"} for question in draft.questions):
        return draft
    return draft.having(replace(q, options=("0", "1"), key=("1",), pooled="0") for q in draft.questions)


def amend(draft: Draft, settings: Settings) -> Draft:
    """The user's corrections for this run: a key replaced, or a further option counted as right."""
    questions, done = list(draft.questions), defaultdict(list)
    for changes, replacing in ((settings.rekey, True), (settings.accept, False)):
        pairs = _by_item(draft, changes)
        _, places = find_items(draft, list(pairs), "The correction")
        for place, labels in zip(places, pairs.values(), strict=True):
            old = questions[place]
            new = resolve(draft.having([replace(old, key=tuple(labels))])).questions[0].key
            key = new if replacing else tuple(dict.fromkeys([*old.key, *new]))
            questions[place] = replace(old, key=key, credited=tuple(set(old.credited) - set(labels)))
            was, now = (quoted(old.answers, shown) or "none" for shown in (old.key, key))
            done[f"As asked, the key of {{items}} is {now}; it was {was}."].append(old.name)
    return draft.having(questions).noting_items("key_changed", done)


def _by_item(draft: Draft, changes: Mapping[Any, Any]) -> dict[str, list[str]]:
    """The command splits ITEM=OPTION at the first equals sign, but an item named by its stem may hold one."""
    stems = [question.name for question in draft.questions if "=" in question.name]
    pairs: dict[str, list[str]] = defaultdict(list)
    for name, given in changes.items():
        for label in as_labels(given) or [""]:
            whole = f"{name}={label}".replace(" ", "")
            item = next((stem for stem in stems if whole.startswith(stem.replace(" ", "") + "=")), None)
            if item is not None and "=" not in str(name):
                label = label.split("=", item.count("="))[-1]
            pairs[item or str(name)] += as_labels(label)
    return pairs
