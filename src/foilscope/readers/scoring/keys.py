"""Match a key to the items and options. What matches nothing is an error, unless nobody chose it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.answers.marks import letters_in
from foilscope.readers.answers.options import declare
from foilscope.readers.draft import Draft, Question
from foilscope.readers.items.naming import find_items
from foilscope.readers.scoring.keyfile import DROP_WORDS, UNSCORED_WORDS, as_labels
from foilscope.readers.settings import Entry
from foilscope.readers.text import Matcher, fold, natural, number

_NO_KEY = {"-", "--", "?", ".", "*", "x", "na", "n/a", "none", *UNSCORED_WORDS}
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
        unusable = "the key drops it" if dropped else "" if entry.labels else question.unusable
        questions[place] = replace(
            question,
            stem=entry.stem or question.stem,
            key=tuple(entry.labels),
            unusable=unusable,
            right=None,
            earned=None,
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
        questions.append(replace(question, key=tuple(dict.fromkeys(labels))))
    faults = faults or _shifted(questions, everywhere, len(draft))
    if faults:
        raise InputError(
            f"The key has entries that match no option: {listing(faults, 6)}. "
            "If an entry is right and nobody chose it, list the item's options in the key file."
        )
    return draft.having(questions)


def _fault(question: Question, label: str) -> str:
    return (
        f"{label} for item {question.name} (its options are {listing(sorted(question.labels, key=natural))})"
    )


def _meant_by(text: str, question: Question) -> list[str]:
    """A whole label first, so that an option with a comma or a slash in it is not taken for two."""
    if label := _option(text, question):
        return [label]
    if fold(text) in _NO_KEY and (fold(text) not in ("none", "na", "n/a") or _is_coded(question)):
        return []
    if _is_coded(question) and not question.typed:
        is_fraction = re.fullmatch(r"\d/\d", text) and not all(
            _option(part, question) for part in text.split("/")
        )
        parts = [text] if is_fraction else letters_in(text) or list(filter(None, _SEPARATORS.split(text)))
        return [_option(part, question) or _in_style(part, question) for part in parts] or [text]
    for separator in (r"\|", ";", " or ", ","):
        found = [_option(part, question) for part in re.split(separator, text)]
        if all(found) or (separator == r"\|" and any(found)):
            return [
                label or part.strip() for label, part in zip(found, re.split(separator, text), strict=True)
            ]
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
    if label in labels or not labels or (question.typed and number(label) is not None):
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


def amend(draft: Draft, rekey: Mapping[Any, Any], accept: Mapping[Any, Any]) -> Draft:
    """The user's corrections for this run: a key replaced, or a further option counted as right."""
    questions, done = list(draft.questions), defaultdict(list)
    for changes, replacing in ((rekey, True), (accept, False)):
        pairs = _by_item(draft, changes)
        _, places = find_items(draft, list(pairs), "The correction")
        for place, labels in zip(places, pairs.values(), strict=True):
            old = questions[place]
            new = resolve(draft.having([replace(old, key=tuple(labels))])).questions[0].key
            questions[place] = replace(old, key=new if replacing else tuple(dict.fromkeys([*old.key, *new])))
            was, now = (listing(key) or "none" for key in (old.key, questions[place].key))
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
