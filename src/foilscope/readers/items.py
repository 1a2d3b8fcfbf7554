"""From questions to items: finding them by name, setting aside those that are none, and coding the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foilscope.arrays import Codes
from foilscope.errors import InputError
from foilscope.notes import counted, listing
from foilscope.readers.draft import DROPPED, KIND, Draft, Question
from foilscope.readers.roles import is_free_text, role_by_name, role_by_values
from foilscope.readers.settings import Settings
from foilscope.readers.table import Role
from foilscope.readers.text import Matcher, fold, named, natural, select, unique
from foilscope.responses import MAX_OPTIONS, Item


def find_items(draft: Draft, names: Sequence[str], subject: str = "The key") -> tuple[Draft, list[int]]:
    """The draft and each name's place among its questions. A name that matches none is refused.

    Empty names go by position. Items that the file left unnamed take the names given. `subject` is what the
    message calls the source of the names.
    """
    if not names:
        return draft, []
    if not any(names):
        return draft, _by_position(draft, len(names))
    places = match_items(draft, names)
    if unknown := [name for name, place in zip(names, places, strict=True) if place is None]:
        known = listing(question.name for question in draft.questions)
        raise InputError(
            f"{subject} names items that the file lacks: {listing(unknown, 20)}. Its items are {known}."
        )
    found = [place for place in places if place is not None]
    return _renamed(draft, dict(zip(found, names, strict=True))) if draft.naming == "none" else draft, found


def match_items(draft: Draft, names: Sequence[str]) -> list[int | None]:
    """Each name's place among the questions, or None. Items that the file left unnamed may match by order."""
    places = _by_name(draft, names)
    in_order = draft.naming == "none" and len(set(names)) == len(names) == len(draft.questions)
    return list(range(len(names))) if None in places and in_order else places


def _by_position(draft: Draft, length: int) -> list[int]:
    every = list(range(len(draft.questions)))
    usable = [place for place in every if not draft.questions[place].unusable]
    names = [question.name for question in draft.questions]
    if _is_order_in_doubt(names, draft.shuffled):
        raise InputError(
            f"The key goes by position, but the items' order is in doubt: {listing(names, 12)}. "
            "Give a key file with the columns item and key."
        )
    if length in (len(every), len(usable)):
        return every if length == len(every) else usable
    raise InputError(
        f"The key has {length:,} entries, but the file has {counted(len(every), 'item')}: "
        f"{listing(names, 12)}. Choose the items with --items or --ignore."
    )


def _is_order_in_doubt(names: list[str], shuffled: bool) -> bool:
    """In Q1, Q10, Q2 the second key could be that of either. A system's long ids give no order."""
    numbers = [int(number) for name in names if (number := _number(name))]
    one_family = len({re.sub(r"\d+", "#", fold(name)) for name in names}) == 1
    if one_family and len(numbers) == len(names) and max(numbers) <= 3 * len(names):
        return numbers != sorted(numbers)
    return shuffled


def _by_name(draft: Draft, names: Sequence[str]) -> list[int | None]:
    """Matches by name, else by stem, else by the number in the name."""
    place_of = {question.name: place for place, question in enumerate(draft.questions)}
    stems = Counter(question.stem for question in draft.questions)
    aliases = {f"{q.name}: {q.stem}": place for place, q in enumerate(draft.questions)}
    aliases |= {q.stem: place for place, q in enumerate(draft.questions) if q.stem and stems[q.stem] == 1}
    by_name, by_alias = Matcher(place_of), Matcher(aliases)
    places = [place_of.get(by_name.find(n) or "", aliases.get(by_alias.find(n) or "")) for n in names]
    if None not in places:
        return places
    # Q7 and 7 are one item only where one side has bare numbers.
    if draft.naming not in ("numbers", "none") and not all(name.isdecimal() for name in names):
        return places
    # A stem that ends in a number is not that item's number.
    numbers = ["" if q.name == q.stem and q.name.count(" ") > 1 else _number(q.name) for q in draft.questions]
    uses = Counter(numbers)
    by_number = {number: place for place, number in enumerate(numbers) if number and uses[number] == 1}
    pairs = zip(names, places, strict=True)
    return [by_number.get(_number(name)) if place is None else place for name, place in pairs]


def _number(name: str) -> str:
    """The number in a name such as Q07, as "7"."""
    found = re.fullmatch(r"\D*0*(\d{1,18})\D{0,8}", fold(name))
    return found[1] if found else ""


def _renamed(draft: Draft, names: dict[int, str]) -> Draft:
    if len(names) < len(draft.questions):
        return draft
    questions = [replace(question, name=names[place]) for place, question in enumerate(draft.questions)]
    return replace(draft, questions=questions, naming="numbers")


def mark_non_items(draft: Draft, settings: Settings, columns: list[str]) -> Draft:
    """Mark the questions that are no items. `columns` are the file's, by whose names the user may also go."""
    names = [question.name for question in draft.questions]
    # Every pattern must match something.
    select([*names, *columns, *draft.people.names], [*settings.items, *settings.ignore])
    chosen, ignored = (
        {name for known in (names, columns) for name in select(known, patterns, strict=False)}
        for patterns in (settings.items, settings.ignore)
    )
    expected = {item.name for item in settings.expect}
    # The wide layout has looked at its columns already.
    settled = draft.naming == "own" and not draft.joiner

    def reason(question: Question) -> str:
        called = {question.name, question.answers.name}
        if called & ignored or (settings.items and not called & chosen):
            return DROPPED
        if called & chosen or question.name in expected:
            return ""
        return question.unusable or ("" if settled else _not_an_item(question))

    return draft.having(replace(question, unusable=reason(question)) for question in draft.questions)


def _not_an_item(question: Question) -> str:
    """Why a question of an export is no item, or "" if it is one."""
    role = role_by_values(question.answers) or role_by_name(question.stem)
    if role in (Role.ACCOUNT, Role.PRIVATE, Role.ID):
        return role.value
    # Short answers that were marked right and wrong make an item, however they scatter.
    is_short = all(len(text.split()) <= 2 for text in question.answers.sample)
    is_marked = question.right is not None or (question.earned is not None and question.earned.n_distinct > 1)
    is_item = question.options or question.is_set or (is_short and is_marked)
    return "the answers are free text" if not is_item and is_free_text(question.answers) else ""


def drop_items(draft: Draft, patterns: Sequence[str]) -> Draft:
    """Mark the questions that the user's names, ranges or wildcards drop."""
    names, places = [question.name for question in draft.questions], set()
    for pattern in patterns:
        if found := select(names, [pattern], strict=False):
            places |= set(map(names.index, found))
        elif not select(draft.people.names, [pattern], strict=False):
            places |= set(find_items(draft, [pattern], "--drop")[1])
    numbered = enumerate(draft.questions)
    return draft.having(replace(q, unusable=DROPPED) if place in places else q for place, q in numbered)


def usable_only(draft: Draft, settings: Settings) -> Draft:
    """Set aside the questions that are unusable or that nobody answered, with a note for each reason.

    An item of a saved model stays even if nobody answered it, since a blank differs from not shown.
    """
    expected = {item.name for item in settings.expect}
    kept, aside, left_out = [], list(draft.aside), defaultdict(list)
    for question in draft.questions:
        if question.unusable or not (question.tally or question.name in expected):
            left_out[question.unusable or "nobody answered"].append(question.name)
            aside.append(replace(question, unusable=question.unusable or "nobody answered"))
        else:
            kept.append(question)
    if not kept:
        reasons = "; ".join(f"{named('item', names)}: {reason}" for reason, names in left_out.items())
        raise InputError(f"No multiple-choice item is left ({reasons}).")
    messages = {f"Left out {{items}}: {reason}.": names for reason, names in left_out.items()}
    return replace(draft, questions=kept, aside=aside).noting_items("items_left_out", messages)


def with_value_labels(question: Question, key_as_given: Sequence[str]) -> Question:
    """A statistics file's options go by their value labels, unless the key speaks in codes."""
    labels = question.answers.labels
    named = [labels.get(code, "") for code in dict.fromkeys([*question.labels, *question.key])]
    if not all(named) or len(set(named)) < len(named) or set(key_as_given) & (set(labels) - set(named)):
        return question
    options, key = (tuple(labels[code] for code in codes) for codes in (question.options, question.key))
    credit = {labels.get(code, code): points for code, points in question.credit.items()}
    return replace(question.recode(labels), options=options, key=key, credit=credit, texts={})


def as_item(question: Question) -> Item:
    """The question as an item. Undeclared options are sorted, so that the rows' order has no say."""
    labels = unique([*question.labels, *question.key])
    if len(labels) > MAX_OPTIONS:
        raise InputError(
            f"Item {question.name} has {len(labels):,} different answers; the limit is {MAX_OPTIONS} "
            "options. If it is no multiple-choice item, leave it out with --drop."
        )
    options = (*question.options, *sorted(labels[len(question.options) :], key=natural))
    if question.pooled:
        options = (*(label for label in options if label != question.pooled), question.pooled)
    texts = tuple(question.texts.get(label, "") for label in options)
    key = tuple(label for label in options if label in question.key)
    # A system's id, or a whole stem, does not tell a teacher which question is meant.
    is_opaque = question.stem and (question.name.isdecimal() or question.name.startswith(question.stem))
    return Item(
        question.name,
        options,
        key,
        question.stem,
        texts if any(texts) else (),
        pooled=question.pooled,
        number=question.number if is_opaque and question.name != str(question.number) else 0,
        credit=_credit(question, options),
        tolerance=question.tolerance,
    )


def _credit(question: Question, options: Sequence[str]) -> tuple[float, ...]:
    """What a key with points gives for each option. An export brings its own points every time."""
    if question.earned is not None or question.possible is None:
        return ()
    worth = question.possible.largest
    wrong = 0.0 - question.penalty
    return tuple(
        worth if label in question.key or question.is_free else question.credit.get(label, wrong)
        for label in options
    )


def as_codes(questions: Sequence[Question], items: Sequence[Item], n_persons: int) -> Codes:
    """(persons, items) each answer's place among its item's options, or its kind of missing answer."""
    codes = np.empty((len(items), n_persons), dtype=np.int8)
    for row, question, item in zip(codes, questions, items, strict=True):
        code_of = {label: place for place, label in enumerate(item.options)} | KIND
        recode = np.array([code_of[value] for value in question.answers.values], dtype=np.int8)
        row[:] = recode.take(question.answers.codes)
    return np.ascontiguousarray(codes.T)
