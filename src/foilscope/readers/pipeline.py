"""The steps from a layout's draft to `Responses`, the same for every layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from foilscope.notes import listing
from foilscope.readers import (
    checks,
    coding,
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
from foilscope.readers.text import select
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
    draft = screening.usable_only(draft, {item.name for item in settings.expect})
    draft, items = _items(draft, settings, given)
    draft, labels, people = persons.label_people(draft, settings)
    codes = coding.as_codes(draft.questions, items, len(draft))
    responses = Responses(codes, tuple(items), labels, people, any(item.weights for item in items), layout)
    if settings.expect:
        found = [
            note for note in checks.data_notes(responses, draft.people.rows) if note.kind == "no_answers"
        ]
    else:
        checks.refuse_unlinked(responses)
        found = list(checks.data_notes(responses, draft.people.rows))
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
    draft = screening.usable_only(
        screening.drop_items(draft, given.drop), {item.name for item in settings.expect}
    )
    return spelling.merge_spellings(draft, labels)


def _declared(draft: Draft, settings: Settings, given: Companions) -> Draft:
    if settings.expect:
        return options.name_as_expected(draft, settings.expect)
    if given.n_options:
        draft = draft.having(
            options.with_count(question, given.n_options, draft) for question in draft.questions
        )
    entries = [entry for entry in given.key if not entry.form]
    return keys.attach(draft, entries) if entries else draft


def _keyed(draft: Draft, settings: Settings, given: Companions) -> Draft:
    if settings.expect:
        known = {item.name: item for item in settings.expect}
        return draft.having(
            options.spell_as_expected(q, known[q.name]) if q.name in known else q for q in draft.questions
        )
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
        known = {item.name: item for item in settings.expect}
        return draft, [
            k if (k := known.get(item.name)) and k.options == item.options else item for item in items
        ]
    if not settings.scale:
        return draft, items
    names = [item.name for item in items]
    turned = select(names, given.reverse)
    items = scales.as_ratings(
        items, scales.weigh(draft, given.weights), map(names.index, turned), given.weights
    )
    widest = max(items, key=lambda item: (not item.reversed, len(item.options)))
    points = listing(
        (f"{label} = {weight:g}" for label, weight in zip(widest.options, widest.weights, strict=True)), 12
    )
    draft = draft.noting("scale", f"Read as a rating scale. On item {widest.name} the points are {points}.")
    return draft.noting_items("scale", {"The points are turned round on {items}.": turned}), items
