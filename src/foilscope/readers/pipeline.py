"""The steps from a layout's draft to `Responses`, the same for every layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from foilscope.readers import (
    checks,
    coding,
    expected,
    forms,
    keys,
    missing,
    options,
    persons,
    scales,
    screening,
    sittings,
    spelling,
)
from foilscope.readers.draft import Draft
from foilscope.readers.keyfile import Entry
from foilscope.readers.marks import mark_several
from foilscope.readers.points import own_key
from foilscope.readers.rare_codes import note_rare_codes
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table
from foilscope.readers.unseen import mark_not_shown
from foilscope.responses import Item, Responses


@dataclass(frozen=True)
class Companions:
    """What comes with the answers: the other files, already loaded, and the user's word on scoring."""

    key: list[Entry]
    form_map: forms.FormMap | None
    people: Table | None
    n_options: int | None
    weights: scales.Weights | None
    reverse: Sequence[str]
    rekey: Mapping[Any, Any]
    accept: Mapping[Any, Any]
    drop: Sequence[str]


def settle(draft: Draft, table: Table, layout: str, settings: Settings, given: Companions) -> Responses:
    draft = persons.describe_people(draft, settings, given.people)
    draft = sittings.choose_rows(draft, settings)
    draft = _answers(screening.screen(draft, settings, table.names), layout, settings, given)
    draft = _keyed(draft, settings, given)
    draft = sittings.one_attempt(draft, settings)
    draft = screening.usable_only(draft, settings)
    draft, items = _items(draft, settings, given)
    draft, labels = persons.label_people(draft, settings)
    draft, people = persons.keep_columns(draft, settings)
    codes = coding.as_codes(draft.questions, items, len(draft))
    responses = Responses(codes, tuple(items), labels, people, any(item.weights for item in items), layout)
    found = checks.data_notes(responses, draft.people.rows)
    if settings.expect:
        # A model has its scale and its key, and a few new people leave most options unchosen.
        found = tuple(note for note in found if note.kind == "no_answers")
    else:
        checks.refuse_unlinked(responses)
    return replace(responses, notes=(*draft.people.notes, *found))


def _answers(draft: Draft, layout: str, settings: Settings, given: Companions) -> Draft:
    """Cells become options or kinds of missing answer, under the items that they belong to."""
    by_form = [entry for entry in given.key if entry.form]
    draft = forms.with_keys_by_form(draft, by_form) if by_form else draft
    if given.form_map is None:
        draft = _declared(draft, settings, given)
    draft = spelling.tidy_answers(draft)
    labels = [label for entry in given.key for label in entry.labels]
    stated = [label for q in draft.questions if q.right is not None for label in q.right.sample]
    draft = mark_several(missing.mark_missing(draft, settings.missing, [*labels, *stated]))
    if given.form_map is None:
        draft = forms.refuse_pooling(draft, settings.pool_forms)
    else:
        draft = _declared(forms.apply_map(draft, given.form_map), settings, given)
    if layout == "wide" and "" not in settings.missing:
        draft = mark_not_shown(draft)
    draft = screening.usable_only(screening.drop_items(draft, given.drop), settings)
    return spelling.merge_spellings(draft, labels)


def _declared(draft: Draft, settings: Settings, given: Companions) -> Draft:
    if settings.expect:
        return expected.name_as_expected(draft, settings.expect)
    if given.n_options:
        draft = draft.having(
            options.with_count(question, given.n_options, draft) for question in draft.questions
        )
    entries = [entry for entry in given.key if not entry.form]
    return keys.attach(draft, entries) if entries else draft


def _keyed(draft: Draft, settings: Settings, given: Companions) -> Draft:
    if settings.expect:
        return expected.spell_as_expected(draft, settings.expect)
    draft = options.close(draft)
    if settings.scale:
        return draft
    draft = own_key(draft)
    spelt = [question.key for question in draft.questions]
    draft = note_rare_codes(keys.amend(keys.resolve(draft), given.rekey, given.accept))
    return draft.having(map(coding.with_value_labels, draft.questions, spelt))


def _items(draft: Draft, settings: Settings, given: Companions) -> tuple[Draft, list[Item]]:
    items = [coding.as_item(question) for question in draft.questions]
    if settings.expect:
        return draft, expected.as_expected(items, settings.expect)
    return scales.rate(draft, items, given.weights, given.reverse) if settings.scale else (draft, items)
