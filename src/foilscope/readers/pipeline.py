"""The steps from a layout's draft to `Responses`, the same for every layout."""

from dataclasses import replace

from foilscope.readers import checks
from foilscope.readers.answers import missing, not_shown, options, right, several, spelling, typed
from foilscope.readers.draft import Draft
from foilscope.readers.items import coding, expected, forms, screening
from foilscope.readers.people import columns, sittings
from foilscope.readers.scoring import keys, marks, scales
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table
from foilscope.responses import Item, Responses


def settle(draft: Draft, headings: list[str], layout: str, settings: Settings) -> tuple[Responses, Table]:
    """The responses, and all the file's columns on people with a row for each of theirs."""
    draft = columns.describe_people(draft, settings)
    draft = sittings.choose_rows(draft, settings)
    draft = screening.screen(draft, settings, headings)
    right.refuse_pasted(draft)
    draft = _keyed(_answers(draft, layout, settings), settings)
    draft = screening.usable_only(sittings.one_attempt(draft, settings), settings)
    draft, graded = (draft, None) if settings.scale else marks.marks_of(draft)
    draft, items = _items(draft, settings)
    draft, labels = columns.label_people(draft, settings)
    draft, case_weights = sittings.case_weights(draft, settings)
    draft, people = columns.keep_columns(draft, settings, layout)
    responses = Responses(
        codes=coding.as_codes(draft.questions, items, len(draft)),
        items=tuple(items),
        persons=labels,
        people=people,
        scale=any(item.weights for item in items),
        layout=layout,
        marks=graded,
        case_weights=case_weights,
        form_column=draft.versions.name if draft.versions and draft.versions.name in people else "",
    )
    found = checks.data_notes(responses, draft.people.rows)
    if settings.expect:
        # A model has its scale and its key, and a few new people leave most options unchosen.
        found = tuple(note for note in found if note.kind == "no_answers")
    elif any(note.kind == "versions_apart" for note in draft.people.notes):
        found = tuple(note for note in found if note.kind != "weak_link")
    else:
        checks.refuse_unlinked(responses)
    return replace(responses, notes=(*draft.people.notes, *found)), draft.people


def _answers(draft: Draft, layout: str, settings: Settings) -> Draft:
    """Cells become options or kinds of missing answer, under the items that they belong to."""
    by_form = [entry for entry in settings.key if entry.form]
    draft = forms.with_keys_by_form(draft, by_form) if by_form else draft
    if settings.forms is None:
        draft = _declared(forms.keep_apart(draft, settings), settings)
    draft = spelling.tidy_answers(draft)
    labels = [label for entry in settings.key for label in entry.labels]
    stated = [label for q in draft.questions if q.right is not None for label in q.right.sample]
    draft = several.mark_several(missing.mark_missing(draft, settings.missing, [*labels, *stated]))
    if not settings.scale and not draft.joiner:
        draft = missing.blank_detached(draft, [*labels, *stated])
    if settings.forms is None:
        draft = forms.refuse_pooling(draft, settings.pool_forms)
    else:
        draft = _declared(forms.apply_map(draft, settings.forms), settings)
    if layout == "wide" and "" not in settings.missing:
        draft = not_shown.mark_not_shown(draft)
    draft = screening.usable_only(screening.drop_items(draft, settings.drop), settings)
    return spelling.merge_spellings(draft if settings.scale else typed.mark_typed(draft), labels)


def _declared(draft: Draft, settings: Settings) -> Draft:
    if settings.expect:
        return expected.name_as_expected(draft, settings.expect)
    if settings.n_options:
        draft = draft.having(options.with_count(q, settings.n_options, draft) for q in draft.questions)
    entries = [entry for entry in settings.key if not entry.form]
    return keys.attach(draft, entries) if entries else draft


def _keyed(draft: Draft, settings: Settings) -> Draft:
    if settings.expect:
        return expected.spell_as_expected(draft, settings.expect)
    draft = options.close(draft)
    if settings.scale:
        return draft
    draft = keys.key_scores(right.own_key(draft))
    spelt = [question.key for question in draft.questions]
    draft = missing.note_rare(keys.amend(keys.resolve(draft), settings))
    return draft.having(map(coding.with_value_labels, draft.questions, spelt))


def _items(draft: Draft, settings: Settings) -> tuple[Draft, list[Item]]:
    draft = draft if settings.scale else typed.pool_rare(draft)
    items = [coding.as_item(question) for question in draft.questions]
    if settings.expect:
        return draft, expected.as_expected(items, settings.expect)
    return scales.rate(draft, items, settings.weights, settings.reverse) if settings.scale else (draft, items)
