"""From questions to items: finding them by name, setting aside those that are none, and coding the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foilscope.arrays import Codes
from foilscope.errors import InputError
from foilscope.notes import counted, listing
from foilscope.readers.draft import DROPPED, MISSING_KIND, Draft, Naming, Question
from foilscope.readers.roles import identifying_role, is_free_text
from foilscope.readers.settings import Settings
from foilscope.readers.text import Matcher, fold, mention, natural_order, select, unique
from foilscope.responses import MAX_OPTIONS, Item

# Numbers in names give the items' order if none is larger than so many times the number of items. Larger ones
# are a system's ids.
_MOST_NUMBERS_PER_ITEM = 3
# A typed answer of up to so many words is a short answer, and no essay.
_MOST_WORDS_IN_SHORT_ANSWER = 2


# Finding questions by the names in a key, a form map or a model.


def find_items(draft: Draft, names: Sequence[str], subject: str = "The key") -> list[int]:
    """Return each name's position among the draft's questions. A name that matches none is refused.

    draft    the draft whose questions are meant
    names    as a key has them. If all are empty, they go by position
    subject  what the message calls the source of the names
    """
    if names and not any(names):
        return _by_position(draft, len(names))
    positions = match_items(draft, names)
    unknown = [name for name, position in zip(names, positions, strict=True) if position is None]
    if unknown:
        raise InputError(
            f"{subject} names items that the file lacks: {listing(unknown, 20)}. "
            f"Its items are {listing(draft.names)}."
        )
    return [position for position in positions if position is not None]


def match_items(draft: Draft, names: Sequence[str]) -> list[int | None]:
    """Return each of the `names`' position among the `draft`'s questions, or None where it matches none.

    A name matches a question's name, else its stem, else its number. Where that fails and the file gives no
    names, a name for each question matches in order.
    """
    positions = _by_name_or_stem(draft.questions, names)
    # Q7 and 7 are one item only where one side has bare numbers.
    has_bare_numbers = draft.naming in (Naming.NUMBERS, Naming.NONE) or all(map(str.isdecimal, names))
    if None in positions and has_bare_numbers:
        by_number = _positions_by_number(draft.questions)
        for index, name in enumerate(names):
            if positions[index] is None:
                positions[index] = by_number.get(_number_in(name))

    is_one_name_each = len(set(names)) == len(names) == len(draft.questions)
    if None in positions and draft.naming is Naming.NONE and is_one_name_each:
        return list(range(len(names)))
    return positions


def adopt_names(draft: Draft, names: Sequence[str], positions: Sequence[int]) -> Draft:
    """Return a `draft` without names under the `names` found at these `positions`, if all have one."""
    name_at = dict(zip(positions, names, strict=True))
    if draft.naming is not Naming.NONE or not any(names) or len(name_at) < len(draft.questions):
        return draft
    draft = draft.with_names(name_at[position] for position in range(len(draft.questions)))
    return replace(draft, naming=Naming.NUMBERS)


def _by_name_or_stem(questions: list[Question], names: Sequence[str]) -> list[int | None]:
    """Return the position of the question that has each name as its name, its stem, or `name: stem`."""
    by_name = {question.name: position for position, question in enumerate(questions)}
    by_stem = {f"{question.name}: {question.stem}": position for position, question in enumerate(questions)}
    n_with_stem = Counter(question.stem for question in questions)
    for position, question in enumerate(questions):
        if question.stem and n_with_stem[question.stem] == 1:
            by_stem[question.stem] = position

    name_matcher, stem_matcher = Matcher(by_name), Matcher(by_stem)
    positions: list[int | None] = []
    for name in names:
        if match := name_matcher.find(name):
            positions.append(by_name[match])
        else:
            positions.append(by_stem.get(stem_matcher.find(name) or ""))
    return positions


def _positions_by_number(questions: list[Question]) -> dict[str, int]:
    """Return the position of each question by the number in its name, if no other has that number."""
    positions = defaultdict(list)
    for position, question in enumerate(questions):
        # A stem that ends in a number does not give that item's number.
        is_sentence = question.name == question.stem and question.name.count(" ") > 1
        if not is_sentence:
            positions[_number_in(question.name)].append(position)
    return {number: at[0] for number, at in positions.items() if number and len(at) == 1}


def _number_in(name: str) -> str:
    """Return the number in a name such as Q07, as "7", or "" if it has not exactly one."""
    match = re.fullmatch(r"\D*0*(\d{1,18})\D{0,8}", fold(name))
    return match[1] if match else ""


def _by_position(draft: Draft, n_entries: int) -> list[int]:
    """Return the questions that a key without names speaks of: all of them, or all the usable ones."""
    if _is_order_in_doubt(draft):
        raise InputError(
            f"The key goes by position, but the items' order is in doubt: {listing(draft.names, 12)}. "
            "Give a key file with the columns item and key."
        )
    if n_entries == len(draft.questions):
        return list(range(n_entries))
    if n_entries == len(draft.usable):
        return [position for position, question in enumerate(draft.questions) if not question.unusable]
    raise InputError(
        f"The key has {n_entries:,} entries, but the file has {counted(len(draft.questions), 'item')}: "
        f"{listing(draft.names, 12)}. Choose the items with --items or --ignore."
    )


def _is_order_in_doubt(draft: Draft) -> bool:
    """Return whether the questions have no one order. In Q1, Q10, Q2 the second key could be either's."""
    names = draft.names
    is_one_family = len({re.sub(r"\d+", "#", fold(name)) for name in names}) == 1
    if is_one_family and all(map(_number_in, names)):
        numbers = [int(_number_in(name)) for name in names]
        if max(numbers) <= _MOST_NUMBERS_PER_ITEM * len(names):
            return numbers != sorted(numbers)
    return draft.is_shuffled


# Setting aside the questions that are no items.


def mark_non_items(draft: Draft, settings: Settings, headings: list[str]) -> Draft:
    """Return the draft with a reason on each question that is no item.

    draft     as the layout gave it
    settings  may choose or ignore questions, by their names or by their columns' headings
    headings  those of all the file's columns
    """
    # This refuses any pattern that matches nothing.
    select([*draft.names, *headings, *draft.people.names], [*settings.items, *settings.ignore])
    chosen, ignored = set(), set()
    for names in (draft.names, headings):
        chosen.update(select(names, settings.items, strict=False))
        ignored.update(select(names, settings.ignore, strict=False))
    # The wide layout has judged its columns already.
    is_judged = draft.naming is Naming.HEADINGS and not draft.has_option_texts

    def reason(question: Question) -> str:
        names = {question.name, question.answers.name}
        if names & ignored or (settings.items and not names & chosen):
            return DROPPED
        if names & chosen:
            return ""
        if question.unusable or is_judged:
            return question.unusable
        return _why_no_item(question)

    return draft.with_questions(replace(question, unusable=reason(question)) for question in draft.questions)


def _why_no_item(question: Question) -> str:
    """Return why a question of an export is no item, or "" if it is one."""
    if role := identifying_role(question):
        return role.value
    if question.options or question.is_select_all:
        return ""
    # Short answers that were marked right and wrong make an item, however they scatter.
    are_short = all(len(text.split()) <= _MOST_WORDS_IN_SHORT_ANSWER for text in question.answers.sample)
    are_marked = question.stated_keys or (question.earned and question.earned.n_distinct > 1)
    if are_short and are_marked:
        return ""
    return "the answers are free text" if is_free_text(question.answers) else ""


def drop_items(draft: Draft, patterns: Sequence[str]) -> Draft:
    """Return the `draft` with the questions marked that the user's names, ranges or wildcards drop."""
    names = draft.names
    dropped = set()
    for pattern in patterns:
        if matches := select(names, [pattern], strict=False):
            dropped.update(matches)
        # A column that was not taken for an item needs no dropping.
        elif not select(draft.people.names, [pattern], strict=False):
            dropped.update(names[position] for position in find_items(draft, [pattern], "--drop"))
    return draft.with_questions(
        replace(question, unusable=DROPPED) if question.name in dropped else question
        for question in draft.questions
    )


def set_aside_unusable(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` without the questions that are unusable or unanswered, with a note for each reason.

    An item of a saved model in the `settings` stays even if nobody answered it: a blank is not "not shown".
    """
    in_model = {item.name for item in settings.expect}
    kept = []
    set_aside = list(draft.set_aside)
    names_by_reason = defaultdict(list)
    for question in draft.questions:
        if not question.unusable and not question.tally and question.name not in in_model:
            question = replace(question, unusable="nobody answered")
        if question.unusable:
            set_aside.append(question)
            names_by_reason[question.unusable].append(question.name)
        else:
            kept.append(question)

    if not kept:
        reasons = "; ".join(
            f"{mention('item', names)}: {reason}" for reason, names in names_by_reason.items()
        )
        raise InputError(f"No multiple-choice item is left ({reasons}).")
    messages = {f"Left out {{items}}: {reason}.": names for reason, names in names_by_reason.items()}
    return replace(draft, questions=kept, set_aside=set_aside).with_item_notes("items_left_out", messages)


# The items, and the codes of their answers.


def as_item(question: Question) -> Item:
    """Return a settled `question` as an item."""
    options = _options_in_order(question)
    texts = tuple(question.option_texts.get(label, "") for label in options)
    # A system's id, or a whole stem, does not tell a teacher which question is meant.
    is_opaque = question.stem and (question.name.isdecimal() or question.name.startswith(question.stem))
    needs_number = is_opaque and question.name != str(question.number)
    return Item(
        name=question.name,
        options=options,
        key=tuple(label for label in options if label in question.key),
        stem=question.stem,
        texts=texts if any(texts) else (),
        pooled=question.pooled,
        tolerance=question.tolerance,
        credit=_points_by_option(question, options),
        number=question.number if needs_number else 0,
    )


def _options_in_order(question: Question) -> tuple[str, ...]:
    """Return the declared options, then the others in natural order, and last the one for rare answers."""
    labels = unique([*question.labels, *question.key])
    if len(labels) > MAX_OPTIONS:
        raise InputError(
            f"Item {question.name} has {len(labels):,} different answers; the limit is {MAX_OPTIONS} "
            "options. If it is no multiple-choice item, leave it out with --drop."
        )
    undeclared = labels[len(question.options) :]
    options = [*question.options, *sorted(undeclared, key=natural_order)]
    if question.pooled:
        options = [*(label for label in options if label != question.pooled), question.pooled]
    return tuple(options)


def _points_by_option(question: Question, options: Sequence[str]) -> tuple[float, ...]:
    """Return what a key with points gives for each option. An export brings its own points every time."""
    if question.earned is not None or question.possible is None:
        return ()
    points = []
    for label in options:
        if label in question.key or question.credits_everyone:
            points.append(question.possible.largest)
        else:
            # Subtracting from zero keeps a penalty of nothing from showing as -0.0.
            points.append(question.partial_credit.get(label, 0.0 - question.penalty))
    return tuple(points)


def as_codes(draft: Draft, items: Sequence[Item]) -> Codes:
    """Return the `draft`'s answers as (persons, items): positions in the `items`' options, or `Missing`."""
    codes = np.empty((len(items), len(draft)), dtype=np.int8)
    for item_codes, question, item in zip(codes, draft.questions, items, strict=True):
        code_of = {label: position for position, label in enumerate(item.options)} | MISSING_KIND
        value_codes = np.array([code_of[value] for value in question.answers.values], dtype=np.int8)
        item_codes[:] = value_codes.take(question.answers.codes)
    return np.ascontiguousarray(codes.T)
