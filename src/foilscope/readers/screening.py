"""Which questions are multiple-choice items, and which the user wants."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.readers.draft import Draft, Question
from foilscope.readers.naming import find_items
from foilscope.readers.roles import is_free_text, role_by_name, role_by_values
from foilscope.readers.settings import Settings
from foilscope.readers.table import Role
from foilscope.readers.text import named, select

_ASKED = "as asked"


def screen(draft: Draft, settings: Settings, table_names: list[str]) -> Draft:
    """Mark the questions that are no items. The wide layouts have already applied the choice of columns."""
    names = [question.name for question in draft.questions]
    # A pattern must match something: a question, or a column of the file.
    select([*names, *table_names, *draft.people.names], [*settings.items, *settings.ignore])
    chosen, ignored = (
        set(select(names, patterns, strict=False)) for patterns in (settings.items, settings.ignore)
    )
    known = {item.name for item in settings.expect}

    def reason(question: Question) -> str:
        if question.name in ignored or (
            settings.items and not {question.name, question.answers.name} & (chosen | by_column)
        ):
            return _ASKED
        if question.name in chosen or question.name in known:
            return ""
        return question.unusable or (
            "" if draft.naming == "own" and not draft.joiner else _not_an_item(question)
        )

    by_column = set(select(table_names, settings.items, strict=False))
    return draft.having(replace(question, unusable=reason(question)) for question in draft.questions)


def _not_an_item(question: Question) -> str:
    role = role_by_values(question.answers) or role_by_name(question.stem)
    if role in (Role.ACCOUNT, Role.PRIVATE, Role.ID):
        return role.value
    return "the answers are free text" if not question.options and is_free_text(question.answers) else ""


def drop_items(draft: Draft, names: Sequence[str]) -> Draft:
    known = [question.name for question in draft.questions]
    places = set()
    for name in names:
        found = select(known, [name], strict=False)
        places |= {known.index(each) for each in found} or set(find_items(draft, [name], "--drop")[1])
    return draft.having(
        replace(q, unusable=_ASKED) if place in places else q for place, q in enumerate(draft.questions)
    )


def usable_only(draft: Draft, expected: Collection[str] = ()) -> Draft:
    kept, left_out = [], defaultdict(list)
    for question in draft.questions:
        if reason := question.unusable or (
            "" if question.tally or question.name in expected else "nobody answered"
        ):
            left_out[reason].append(question.name)
        else:
            kept.append(question)
    if not kept:
        reasons = "; ".join(f"{named('item', names)}: {reason}" for reason, names in left_out.items())
        raise InputError(f"No multiple-choice item is left ({reasons}).")
    messages = {f"Left out {{items}}: {reason}.": names for reason, names in left_out.items()}
    return draft.having(kept).noting_items("items_left_out", messages)
