"""Which options a question has: those that a key declares, the spellings of one, and sets of several."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MISSING_TEXT, Draft, Question
from foilscope.readers.key_file import KeyEntry
from foilscope.readers.privacy import quote, rare_texts
from foilscope.readers.steps.typed import typed_numbers
from foilscope.readers.text import (
    Matcher,
    answer_set,
    differ_only_in_style,
    first_labels,
    fold,
    folded,
    natural_order,
    numbers_among,
    plain_typography,
    ticked_letters,
    tidy,
    unique,
)
from foilscope.responses import MAX_OPTIONS, Missing

# If more than this share of a question's answers, and more than three, are undeclared, the list is wrong.
_MOST_UNDECLARED = 0.25
# A whole number from this size up is a quantity and no code, so 1e3 is not respelt as 1000.
_SMALLEST_QUANTITY = 1000
# A question asks for sets if this share of its answers, and so many, are sets. Double marks are far rarer.
_COMMON_SETS = 0.2
_FEWEST_SETS = 4
# Where the key is a set that somebody chose, this share and so many are enough.
_COMMON_SETS_IF_KEYED = 0.05
_FEWEST_SETS_IF_KEYED = 2

# How data frames and spreadsheets write a whole number. 2.00 is left alone: it may test significant figures.
_WHOLE_NUMBER = re.compile(r"-?\d+([.,]0|(\.\d+)?e\+?\d\d?)?", re.IGNORECASE)


# Declared options.


def declare_options(question: Question, entry: KeyEntry, draft: Draft) -> Question:
    """Return a `question` of the `draft` with the options that its `entry` in the key lists or counts."""
    if entry.options:
        return _with_options(question, entry.options)
    if entry.n_options:
        return _with_counted_options(question, entry.n_options, draft)
    return question


def declare_count_for_all(draft: Draft, n_options: int) -> Draft:
    """Return the `draft` in which every question with letters or digits has the first `n_options` of them."""
    return draft.with_questions(
        _with_counted_options(question, n_options, draft) for question in draft.questions
    )


def _with_counted_options(question: Question, n_options: int, draft: Draft) -> Question:
    """Return the question with the first letters or digits as its options, if its answers are such."""
    if not 2 <= n_options <= MAX_OPTIONS:
        raise InputError(
            f"Item {question.name} cannot have {n_options} options; the limits are 2 and {MAX_OPTIONS}."
        )
    commonest = max(question.tally, key=question.tally.__getitem__, default="")
    labels = first_labels(n_options, like=commonest, first_number=0 if draft.counts_from_zero else 1)
    # Letters such as T and F do not count up from A.
    if not commonest.isdecimal() and commonest not in labels:
        return question
    return _with_options(question, dict.fromkeys(labels, ""))


def _with_options(question: Question, texts: dict[str, str]) -> Question:
    """Return the question with the options of `texts`, which is label -> wording.

    The answers keep their own spelling. They may give an option by its label or by its wording.
    """
    # A key with a row for only the right option does not list them all.
    question = replace(question, has_all_options=len(texts) > 1)
    label_matcher = Matcher(question.labels, case_can_matter=True)
    text_matcher = Matcher(question.labels)
    by_label = {label: label_matcher.find(label) for label in texts}
    by_text = {label: text_matcher.find(text) for label, text in texts.items() if text}

    are_given_by_text = sum(map(bool, by_text.values())) > sum(map(bool, by_label.values()))
    if are_given_by_text:
        key_spellings = {by_text.get(label) or text or label: label for label, text in texts.items()}
        return replace(question, options=tuple(key_spellings), key_spellings=key_spellings)

    options = []
    option_texts = dict(question.option_texts)
    for label, text in texts.items():
        # If the key lists both a and A, an answer A is not also the option a.
        option = label if by_label[label] in texts else by_label[label] or label
        options.append(option)
        if text:
            option_texts[option] = text
    return replace(question, options=tuple(unique(options)), option_texts=option_texts)


def invalidate_undeclared(draft: Draft) -> Draft:
    """Return the `draft` with answers outside a complete list of options as invalid. Many are refused."""
    questions = []
    changed = []
    quoted_labels = set()
    for question in draft.questions:
        undeclared = set(question.tally) - set(question.options) if question.has_all_options else set()
        n_undeclared = sum(question.tally[label] for label in undeclared)
        if n_undeclared > max(3, _MOST_UNDECLARED * question.n_answered):
            raise InputError(
                f"Item {question.name} should have the options {listing(question.options)}, but many "
                f"answered {quote(question.answers, undeclared)}. "
                "Mend its options, or name missing codes with --missing."
            )
        if undeclared:
            rare = rare_texts(question.answers)
            quoted_labels |= {"text" if label in rare else label for label in undeclared}
            changed.append(question.name)
        questions.append(question.merge(undeclared, MISSING_TEXT[Missing.INVALID]))
    labels = listing(sorted(quoted_labels, key=natural_order))
    message = f"Read {labels} as invalid where it is no declared option: {{items}}."
    return draft.with_questions(questions).with_item_notes("missing_codes", {message: changed})


def use_value_labels(question: Question, key_as_written: Sequence[str]) -> Question:
    """Return a statistics file's `question` under its value labels, unless `key_as_written` has codes."""
    value_labels = question.answers.value_labels
    codes = unique([*question.labels, *question.key])
    labels = {value_labels.get(code, "") for code in codes}
    has_label_for_each = "" not in labels and len(labels) == len(codes)
    is_keyed_by_code = any(text in value_labels and text not in labels for text in key_as_written)
    if not has_label_for_each or is_keyed_by_code:
        return question
    return replace(
        question.recode(value_labels),
        options=tuple(value_labels[code] for code in question.options),
        key=tuple(value_labels[code] for code in question.key),
        partial_credit={
            value_labels.get(code, code): points for code, points in question.partial_credit.items()
        },
        option_texts={},
    )


# Spellings of one option.


def tidy_answers(draft: Draft) -> Draft:
    """Return the `draft` without stray spaces in the answers, and with a code such as 2.0 written as 2."""
    questions = []
    for question in draft.questions:
        if not question.unusable:
            question = replace(question, answers=question.answers.map(tidy))
            # Among the options' own texts, 2.0 and 2 may differ on purpose.
            if not draft.has_option_texts:
                question = _with_whole_numbers(question)
        questions.append(question)
    return draft.with_questions(questions)


def _with_whole_numbers(question: Question) -> Question:
    """Return the question with 2.0 as 2, if all its numbers are whole and no key declares that spelling."""
    numbers = numbers_among(question.tally)
    changes = {}
    for label, value in numbers.items():
        if not value.is_integer() or not _WHOLE_NUMBER.fullmatch(plain_typography(label)):
            return question
        if label.isdecimal():
            continue
        if label in (*question.key, *question.options):
            return question
        if abs(value) < _SMALLEST_QUANTITY:
            changes[label] = str(int(value))
    return question.recode(changes)


def merge_spellings(draft: Draft, key_labels: Iterable[str]) -> Draft:
    """Return the `draft` with one spelling for each option, preferring those among the `key_labels`."""
    preferred = set(key_labels)
    questions = []
    merged_names = []
    merges = set()
    kept_apart = defaultdict(list)
    for question in draft.questions:
        options = _group_spellings(question)
        changes = _choose_spellings(question, options, preferred)
        respelt = question.recode(changes)
        questions.append(respelt)

        if changes:
            merged_names.append(question.name)
            rare = rare_texts(respelt.answers)
            for spelling, label in changes.items():
                merges.add("rare answers as one another" if label in rare else f"{spelling} as {label}")
        by_folded_label = defaultdict(list)
        for first_spelling, *_ in options:
            by_folded_label[fold(first_spelling)].append(changes.get(first_spelling, first_spelling))
        for labels in by_folded_label.values():
            if len(labels) > 1:
                shown = quote(question.answers, labels)
                message = f"Kept {shown} apart on {{items}}: their case may carry meaning."
                kept_apart[message].append(question.name)

    message = f"Merged spellings on {{items}}, reading {listing(sorted(merges, key=natural_order), 12)}."
    draft = draft.with_questions(questions).with_item_notes("merged", {message: merged_names})
    return draft.with_item_notes("kept_apart", kept_apart)


def _group_spellings(question: Question) -> list[list[str]]:
    """Return the spellings of each option. Only labels that fold alike or are one typed number can be one."""
    numbers = typed_numbers(question)
    alike: dict[str | float, list[list[str]]] = defaultdict(list)
    for label in sorted(question.labels):
        options = alike[numbers.get(label, fold(label))]
        for spellings in options:
            if all(_are_one_option(label, other, question) for other in spellings):
                spellings.append(label)
                break
        else:
            options.append([label])
    return [spellings for options in alike.values() for spellings in options]


def _are_one_option(first: str, second: str, question: Question) -> bool:
    """Return whether two labels that are alike, by their letters or by their value, are one option."""
    if first in question.options and second in question.options:
        return False
    if plain_typography(first) == plain_typography(second):
        return True
    if fold(first) == fold(second) and not differ_only_in_style(first, second):
        return False
    return {_earns_points(first, question), _earns_points(second, question)} != {True, False}


def _earns_points(label: str, question: Question) -> bool | None:
    """Return whether most who gave an answer earned points, or None if the file does not say."""
    if question.earned is None:
        return None
    points = question.earned.take(question.answers.among([label])).numbers()
    points = points[~np.isnan(points)]
    return bool((points > 0).mean() > 0.5) if len(points) else None


def _choose_spellings(question: Question, options: list[list[str]], preferred: set[str]) -> dict[str, str]:
    """Return spelling -> the one that replaces it: the declared one, else the key's, else the commonest."""
    letters = [spellings for spellings in options if len(spellings[0]) == 1 and spellings[0].isalpha()]
    # Letters in mixed case all become capitals, unless options are declared or case tells two of them apart.
    has_mixed_case = len({letter.isupper() for spellings in letters for letter in spellings}) > 1
    case_matters = len({spellings[0].upper() for spellings in letters}) < len(letters)
    to_capitals = has_mixed_case and not case_matters and not question.options

    def rank(spelling: str) -> tuple[bool, bool, int]:
        return spelling in question.options, spelling in preferred, question.tally.get(spelling, 0)

    changes: dict[str, str] = {}
    for spellings in options:
        best = max(spellings, key=rank)
        if to_capitals and spellings in letters:
            best = best.upper()
        changes |= {spelling: best for spelling in spellings if spelling != best}
    return changes


# Several options in one cell.


def settle_several_marks(draft: Draft) -> Draft:
    """Return the `draft` with cells of several options as sets if asked for, or else as no answer."""
    questions = []
    double_marked = []
    for question in draft.questions:
        combinations = {} if question.unusable else _find_combinations(question, draft.joiner)
        if combinations and (question.is_select_all or _asks_for_sets(question, combinations)):
            question = _as_select_all(question, combinations)
        elif combinations:
            question = question.merge(combinations, MISSING_TEXT[Missing.MULTIPLE])
            double_marked.append(question.name)
        if draft.has_option_texts:
            # Canvas escapes the commas inside an option, which are now no longer in the way.
            question = question.recode({label: label.replace("\\,", ",") for label in question.tally})
        questions.append(question)

    sets = [question.name for question in questions if question.is_select_all]
    messages = {
        "Cells with several marks count as no answer on {items}.": double_marked,
        "Several answers are asked for on {items}, so each set of them is an option, in any order.": sets,
    }
    return draft.with_questions(questions).with_item_notes("several_marks", messages)


def _find_combinations(question: Question, joiner: str) -> dict[str, list[str]]:
    """Return the answers that consist of several options, each with those options."""
    answers = [label for label in question.tally if label not in question.options]
    options = folded(question.labels)
    codes = {label for label in options if len(label) == 1}
    is_lettered = (codes or question.stated_keys) and codes <= set("abcdefghij")
    if is_lettered and not joiner:
        return {answer: ticked_letters(answer.upper()) for answer in answers if ticked_letters(answer)}

    separator = joiner or _likely_separator(answers, has_codes=bool(codes))
    parts = {}
    for answer in answers:
        parts[answer] = [part.strip() for part in re.split(separator, answer) if part.strip()]
    part_sets = {answer: frozenset(folded(parts[answer])) for answer in answers}

    # In an export, an option may have been ticked only together with others. It then shows by being in
    # several sets. That does not hold where commas may be those of numbers or coordinates.
    has_own_commas = any(re.search(r"\d,\d|[([]", answer) for answer in answers)
    if joiner and not question.options and not has_own_commas:
        n_sets_with = Counter(part for part_set in set(part_sets.values()) for part in part_set)
        if max(n_sets_with.values(), default=0) > 1:
            options = set(n_sets_with)

    combinations = {}
    for answer, part_set in part_sets.items():
        if len(part_set) > 1 and (question.is_select_all or part_set <= options):
            combinations[answer] = parts[answer]
    return combinations


def _likely_separator(answers: list[str], has_codes: bool) -> str:
    """Return the pattern of what may join several options, in a table that no known system wrote."""
    if has_codes:
        return r"[,;|& ]+"
    # Among options in words, a comma joins answers only if the same parts occur in different orders.
    are_reordered = len(set(map(answer_set, answers))) < len(folded(answers))
    return r"[,;|]" if are_reordered else r"[;|]"


def _asks_for_sets(question: Question, combinations: dict[str, list[str]]) -> bool:
    """Return whether combinations are too common to be double marks, are the key, or alone earn points."""
    is_combination = question.answers.among(combinations)
    n_combinations = is_combination.sum()
    share = n_combinations / question.n_answered
    if n_combinations >= _FEWEST_SETS and share >= _COMMON_SETS:
        return True

    keys = [*question.key, *(question.stated_keys.sample if question.stated_keys else ())]
    key_sets = {answer_set(text) for text in keys if "|" not in text}
    is_key_a_set = not key_sets.isdisjoint(map(answer_set, combinations))
    if is_key_a_set and n_combinations >= _FEWEST_SETS_IF_KEYED and share >= _COMMON_SETS_IF_KEYED:
        return True

    if not question.earned or not question.earned.largest:
        return False
    has_full_points = question.earned.numbers() == question.earned.largest
    return bool(is_combination[has_full_points].all())


def _as_select_all(question: Question, combinations: dict[str, list[str]]) -> Question:
    """Return the question with each set of options in one order, and so as one option."""
    # Answers that all hold the same parts are rankings, whose order is their meaning.
    if len(set(map(answer_set, question.tally))) == 1 and not question.is_select_all:
        return question
    joiner = "; "
    if all(len(part) == 1 for parts in combinations.values() for part in parts):
        # Letters are joined as the commonest set joins them.
        commonest = max(sorted(combinations), key=question.tally.__getitem__)
        separator = re.search(r"[^\w()]", commonest)
        joiner = separator[0].replace(" ", ",") if separator else ""
    labels = {answer: joiner.join(sorted(parts, key=natural_order)) for answer, parts in combinations.items()}
    return replace(question.recode(labels), is_select_all=True, options=())
