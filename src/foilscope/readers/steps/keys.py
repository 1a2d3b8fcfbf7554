"""The user's key, matched with the questions and their options, and the corrections made to it for one run.

An entry that matches no option is an error, unless it could be an option that nobody chose. Grading by a
mistyped entry would mark everyone wrong without any sign. `marking` finds the key that a file itself holds.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import DROPPED, Draft, Question
from foilscope.readers.key_file import DROP_WORDS, UNSCORED_WORDS, KeyEntry
from foilscope.readers.privacy import quote
from foilscope.readers.settings import Settings
from foilscope.readers.steps.items import adopt_names, find_items
from foilscope.readers.steps.marking import key_on_rows
from foilscope.readers.steps.options import declare_options
from foilscope.readers.steps.typed import accept_close_numbers
from foilscope.readers.table import Role
from foilscope.readers.text import (
    Matcher,
    answer_set,
    as_labels,
    fold,
    folded,
    parse_number,
    ticked_letters,
    unique,
)

# In a class smaller than this, keys that nobody chose are no rarity, and prove nothing about the key.
_FEWEST_PEOPLE_TO_JUDGE = 20

# What a key may hold for an item that is not scored.
_NO_KEY = {"-", "--", "?", ".", "*", "x", *UNSCORED_WORDS}
# These mean the same among letters or digits, but can be options among words.
_NO_KEY_AMONG_CODES = {"none", "na", "n/a"}
# What a key may hold for an item that gives everyone its points.
_CREDIT_FOR_ALL = {"all", "any", "everyone", "bonus", "credit", "full credit"}
_DIGITS_OR_SIGN = re.compile(r"\d+|[-+]")
# What stands between several right letters or digits.
_CODE_SEPARATORS = re.compile(r"\s*(?:[|;,/&+]|\bor\b|\band\b)\s*|\s+", re.IGNORECASE)


def attach_key(draft: Draft, entries: Sequence[KeyEntry]) -> Draft:
    """Return the `draft` with what the `entries` say of each question, the right answers still as written."""
    names = [entry.item for entry in entries]
    positions = find_items(draft, names)
    draft = adopt_names(draft, names, positions)

    questions = list(draft.questions)
    for position, entry in zip(positions, entries, strict=True):
        question = questions[position]
        if not question.key:
            questions[position] = _with_entry(declare_options(question, entry, draft), entry)
        elif folded(question.key) != folded(entry.labels):
            raise InputError(f"The key has two different entries for item {question.name}.")
    # A key's points replace the export's, so the export's total no longer holds.
    if any(entry.sets_points for entry in entries):
        draft = draft.with_people(draft.people.without(draft.people.by_role(Role.GRADE)))
    return draft.with_questions(questions)


def _with_entry(question: Question, entry: KeyEntry) -> Question:
    """Return the question with the right answers, the stem and the points of its entry in the key."""
    # A word such as "drop" or "all" is an instruction only if it is none of the options.
    instructions = folded(entry.labels) - folded(question.labels)
    credits_everyone = bool(instructions & _CREDIT_FOR_ALL)
    if entry.is_dropped or instructions & DROP_WORDS:
        question = replace(question, unusable=DROPPED)
    elif entry.labels:
        # An entry with a key insists that its column is an item, whatever the answers look like.
        question = replace(question, unusable="")
    if entry.sets_points:
        question = question.with_worth(1 if entry.points is None else entry.points)
        question = replace(question, earned=None, penalty=entry.penalty, partial_credit=entry.partial_credit)
    return replace(
        question,
        stem=entry.stem or question.stem,
        key=() if credits_everyone else tuple(entry.labels),
        has_user_key=True,
        credits_everyone=credits_everyone,
        is_typed=entry.tolerance is not None,
        tolerance=entry.tolerance or 0.0,
        # The file's own key is kept, to tell whose points change, unless it differs between rows.
        stated_keys=question.stated_keys if len(key_on_rows(question)) == 1 else None,
    )


def key_binary_scores(draft: Draft) -> Draft:
    """Return a `draft` that has no key and only the answers 0 and 1 as scores, and any other as it is."""
    if any(question.key or not set(question.labels) <= {"0", "1"} for question in draft.questions):
        return draft
    return draft.with_questions(
        replace(question, options=("0", "1"), key=("1",), pooled="0") for question in draft.questions
    )


# Which options an entry means.


def match_keys_to_options(draft: Draft) -> Draft:
    """Return the `draft` with each key spelt as its options are. Refuse entries that can be no option."""
    test_labels = {fold(label) for question in draft.questions for label in question.labels}
    questions = []
    faults = []
    for question in draft.questions:
        key = _options_meant_by_all(question.key, question)
        faults += [(question, label) for label in key if not _could_be_option(label, question, test_labels)]
        partial_credit = {
            _options_meant(text, question)[0]: points for text, points in question.partial_credit.items()
        }
        marked_key = _options_meant_by_all(question.marked_key, question)
        question = replace(question, key=key, marked_key=marked_key, partial_credit=partial_credit)
        questions.append(accept_close_numbers(question))

    if not faults and len(draft) >= _FEWEST_PEOPLE_TO_JUDGE:
        faults = _signs_of_another_key(questions, test_labels)
    if faults:
        described = [
            f"{label} for item {question.name} (its options are {quote(question.answers, question.labels)})"
            for question, label in faults
        ]
        raise InputError(
            f"The key has entries that match no option: {listing(described, 6)}. "
            "If an entry is right and nobody chose it, list the item's options in the key file."
        )
    return draft.with_questions(questions)


def _options_meant_by_all(texts: Sequence[str], question: Question) -> tuple[str, ...]:
    return tuple(unique(label for text in texts for label in _options_meant(text, question)))


def _options_meant(text: str, question: Question) -> list[str]:
    """Return the options that one text in a key means: none, one, or several of which each is right."""
    # The whole text is tried first, so that an option with a comma or a slash in it is not taken for two.
    if label := _find_option(text, question):
        return [label]
    if question.is_select_all and "|" not in text:
        same_set = [label for label in question.labels if answer_set(label) == answer_set(text)]
        return same_set[:1] or [text]

    has_codes = _has_codes(question)
    if fold(text) in _NO_KEY or (has_codes and fold(text) in _NO_KEY_AMONG_CODES):
        return []
    if has_codes and not question.is_typed and not question.is_select_all:
        codes = _split_codes(text, question)
        return [_find_option(code, question) or _in_style_of(code, question) for code in codes] or [text]

    # Among words, a bar may also join an option that nobody chose. Other separators need every part known.
    for separator in ("|", ";", " or ", ","):
        parts = [part.strip() for part in text.split(separator)]
        is_known = [_find_option(part, question) is not None for part in parts]
        is_bar_list = separator == "|" and (any(is_known) or question.is_select_all)
        if len(parts) > 1 and (all(is_known) or is_bar_list):
            return [label for part in parts for label in _options_meant(part, question)]
    return [text]


def _find_option(text: str, question: Question) -> str | None:
    """Return the option that has `text` as its label, as its wording, or as the key's name for it."""
    if label := Matcher(question.labels, case_can_matter=True).find(text):
        return label
    by_other_name = {name: label for label, name in question.option_texts.items()}
    by_other_name |= {name: label for label, name in question.key_spellings.items()}
    return by_other_name.get(Matcher(by_other_name).find(text) or "")


def _has_codes(question: Question) -> bool:
    """Return whether most of the question's options are single letters or digits."""
    n_codes = sum(len(label) == 1 and label.isalnum() for label in question.labels)
    return n_codes > len(question.labels) / 2


def _split_codes(text: str, question: Question) -> list[str]:
    """Return the letters or digits in a text such as `AC` or `1 or 3`."""
    # 1/2 is a fraction, unless both 1 and 2 are options.
    if re.fullmatch(r"\d/\d", text) and not all(_find_option(digit, question) for digit in text.split("/")):
        return [text]
    return ticked_letters(text) or [code for code in _CODE_SEPARATORS.split(text) if code]


def _in_style_of(code: str, question: Question) -> str:
    """Return a code that nobody chose as a whole number, or in the case of the question's other letters."""
    value = parse_number(code)
    if value is not None and value.is_integer():
        return str(int(value))
    if len(code) > 1:
        return code
    uses_lower_case = any(len(label) == 1 and label.islower() for label in question.labels)
    return code.lower() if uses_lower_case else code.upper()


# Whether an entry that nobody chose can be right.


def _could_be_option(label: str, question: Question, test_labels: set[str]) -> bool:
    """Return whether a label is an option, or could be one that nobody chose, given the test's labels."""
    options = question.labels
    if label in options or question.is_select_all:
        return True
    if question.is_typed and parse_number(label) is not None:
        return True
    if question.has_all_options:
        return False
    if _has_codes(question):
        return _fits_among_codes(fold(label), folded(options), test_labels)

    # A key in letters or digits does not fit answers in words. A digit may fit among longer numbers.
    has_numbers = any(parse_number(option) is not None for option in options)
    if len(label) == 1 and (label.isalpha() or not has_numbers):
        return any(len(option) == 1 for option in options)
    return fold(label) in test_labels or not any(_is_misspelling(label, option) for option in options)


def _fits_among_codes(code: str, options: set[str], test_labels: set[str]) -> bool:
    """Return whether a folded code fits a question's `options`: other items have it, or it comes next."""
    if len(code) > 1:
        is_next_number = code.isdecimal() and str(int(code) - 1) in test_labels
        return is_next_number or any(len(option) > 1 for option in options)
    same_kind = {label for label in test_labels if len(label) == 1 and label.isdigit() == code.isdigit()}
    if not same_kind & options:
        return False
    is_customary = code in "abcde012345" or {code, *options} in ({"t", "f"}, {"y", "n"})
    comes_next = chr(ord(code) - 1) in same_kind
    return code in same_kind or is_customary or comes_next


def _is_misspelling(label: str, option: str) -> bool:
    """Return whether a label is one letter off an option, or the same but for spaces and full stops."""
    label, option = fold(label), fold(option)
    # Other digits or signs make another option.
    if _DIGITS_OR_SIGN.findall(label) != _DIGITS_OR_SIGN.findall(option):
        return False
    if re.sub(r"[ .]", "", label) == re.sub(r"[ .]", "", option):
        return True
    shared_runs = SequenceMatcher(None, label, option, autojunk=False).get_matching_blocks()
    n_shared = sum(run.size for run in shared_runs)
    # In a very short label, one other letter makes another option.
    return n_shared >= max(3, len(label) - 1, len(option) - 1)


def _signs_of_another_key(questions: list[Question], test_labels: set[str]) -> list[tuple[Question, str]]:
    """Return the entries that nobody chose, if they show that the key is another test's or counts from 0.

    That takes such entries on half of the items, or one label that occurs nowhere as the key of several.
    """
    unchosen = []
    for question in questions:
        unchosen += [(question, label) for label in question.key if label not in question.labels]
    if len(unchosen) >= max(3, len(questions) / 2):
        return unchosen
    n_uses = Counter(fold(label) for _, label in unchosen if fold(label) not in test_labels)
    return [(question, label) for question, label in unchosen if n_uses[fold(label)] > 1]


# Corrections.


def apply_corrections(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` with the keys that the `settings` replace, and the further options they accept."""
    questions = list(draft.questions)
    messages = defaultdict(list)
    for corrections, keeps_old_key in ((settings.rekey, False), (settings.accept, True)):
        labels_by_item = _labels_by_item(corrections, draft.names)
        positions = find_items(draft, list(labels_by_item), "The correction")
        for position, labels in zip(positions, labels_by_item.values(), strict=True):
            question = questions[position]
            alone = draft.with_questions([replace(question, key=tuple(labels))])
            key = match_keys_to_options(alone).questions[0].key
            if keeps_old_key:
                key = tuple(unique([*question.key, *key]))
            inferred_key = tuple(set(question.inferred_key) - set(labels))
            questions[position] = replace(question, key=key, inferred_key=inferred_key)

            before = quote(question.answers, question.key) or "none"
            after = quote(question.answers, key) or "none"
            messages[f"As asked, the key of {{items}} is {after}; it was {before}."].append(question.name)
    return draft.with_questions(questions).with_item_notes("key_changed", messages)


def _labels_by_item(corrections: Mapping[Any, Any], names: list[str]) -> dict[str, list[str]]:
    """Return the corrections as item -> labels, given the `names` of the questions.

    The command splits ITEM=OPTION at the first equals sign, but an item named by its stem may hold one. Such
    a pair is put together and split again after that name.
    """
    with_equals_sign = [name for name in names if "=" in name]
    labels_by_item: dict[str, list[str]] = defaultdict(list)
    for asked, labels in corrections.items():
        for label in as_labels(labels) or [""]:
            item = str(asked)
            whole = f"{asked}={label}".replace(" ", "")
            matches = [name for name in with_equals_sign if whole.startswith(name.replace(" ", "") + "=")]
            if matches and "=" not in item:
                item = matches[0]
                label = label.split("=", item.count("="))[-1]
            labels_by_item[item] += as_labels(label)
    return labels_by_item
