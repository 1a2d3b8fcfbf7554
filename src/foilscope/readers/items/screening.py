"""Which questions are multiple-choice items, and which the user wants."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.readers.draft import DROPPED, Draft, Question
from foilscope.readers.items.naming import find_items
from foilscope.readers.roles import is_free_text, role_by_name, role_by_values
from foilscope.readers.settings import Settings
from foilscope.readers.table import Role
from foilscope.readers.text import named, select


def screen(draft: Draft, settings: Settings, columns: list[str]) -> Draft:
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
    role = role_by_values(question.answers) or role_by_name(question.stem)
    if role in (Role.ACCOUNT, Role.PRIVATE, Role.ID):
        return role.value
    # Short answers that were marked right and wrong make an item, however they scatter.
    is_short = all(len(text.split()) <= 2 for text in question.answers.sample)
    is_marked = question.right is not None or (question.earned is not None and question.earned.n_distinct > 1)
    is_item = (
        question.options or question.is_set or (is_short and is_marked) or not is_free_text(question.answers)
    )
    return "" if is_item else "the answers are free text"


def drop_items(draft: Draft, patterns: Sequence[str]) -> Draft:
    names, places = [question.name for question in draft.questions], set()
    for pattern in patterns:
        if found := select(names, [pattern], strict=False):
            places |= set(map(names.index, found))
        elif not select(draft.people.names, [pattern], strict=False):
            places |= set(find_items(draft, [pattern], "--drop")[1])
    return draft.having(
        replace(q, unusable=DROPPED) if place in places else q for place, q in enumerate(draft.questions)
    )


def usable_only(draft: Draft, settings: Settings) -> Draft:
    """An item of a model stays even if nobody answered it, since blank differs from not shown."""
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
