"""The steps from a layout's draft to `Responses`, which are the same for every layout.

Each step takes a draft and returns another, with notes on what it did.
"""

from dataclasses import replace

from foilscope.readers import (
    checks,
    expected,
    forms,
    items,
    keys,
    marks,
    missing,
    options,
    people,
    scales,
    sittings,
    typed,
    wrong_version,
)
from foilscope.readers.draft import Draft
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table
from foilscope.responses import Item, Responses


def to_responses(
    draft: Draft, headings: list[str], layout: str, settings: Settings
) -> tuple[Responses, Table]:
    """The responses, and all the file's columns on people, with a row for each row of the responses.

    headings  the names of the file's columns, by which the user may choose or ignore items
    layout    the name of the layout that made the draft
    """
    # Which rows and which questions count.
    draft = people.describe_people(draft, settings)
    draft = sittings.choose_rows(draft, settings)
    draft = items.mark_non_items(draft, settings, headings)
    keys.refuse_pasted(draft)
    draft = wrong_version.note_wrong_versions(draft, settings)

    # What was answered, and what is right.
    draft = _with_options(draft, layout, settings)
    draft = _with_keys(draft, settings)
    draft = sittings.one_attempt(draft, settings)
    draft = items.usable_only(draft, settings)
    draft, graded = (draft, None) if settings.scale else marks.marks_of(draft)
    draft, test_items = _as_items(draft, settings)

    # Who answered.
    draft, labels = people.label_people(draft, settings)
    draft, case_weights = sittings.case_weights(draft, settings)
    draft, person_columns = people.keep_columns(draft, settings, layout)
    form_column = draft.versions.name if draft.versions else ""

    responses = Responses(
        codes=items.as_codes(draft.questions, test_items, len(draft)),
        items=tuple(test_items),
        persons=labels,
        people=person_columns,
        scale=any(item.weights for item in test_items),
        layout=layout,
        marks=graded,
        case_weights=case_weights,
        form_column=form_column if form_column in person_columns else "",
    )
    return _checked(responses, draft, settings), draft.people


def _with_options(draft: Draft, layout: str, settings: Settings) -> Draft:
    """Cells become options or kinds of missing answer, under the items that they belong to."""
    if by_form := [entry for entry in settings.key if entry.form]:
        draft = forms.with_keys_by_form(draft, by_form)
    if settings.forms is None:
        draft = forms.keep_apart(draft, settings)
        draft = _with_declarations(draft, settings)
    draft = options.tidy_answers(draft)
    given_keys = [label for entry in settings.key for label in entry.labels]
    file_keys = [label for q in draft.questions if q.right is not None for label in q.right.sample]
    draft = missing.mark_missing(draft, settings.missing, given_keys + file_keys)
    draft = options.mark_several(draft)
    if not settings.scale and not draft.joiner:
        draft = missing.blank_detached(draft, given_keys + file_keys)

    # Under a form map the key speaks of the map's items, so it can be attached only now.
    if settings.forms is None:
        draft = forms.refuse_pooling(draft, settings.pool_forms)
    else:
        draft = forms.apply_map(draft, settings.forms)
        draft = _with_declarations(draft, settings)
    if layout == "wide" and "" not in settings.missing:
        draft = missing.mark_not_shown(draft)
    draft = items.drop_items(draft, settings.drop)
    draft = items.usable_only(draft, settings)
    if not settings.scale:
        draft = typed.mark_typed(draft)
    return options.merge_spellings(draft, given_keys)


def _with_declarations(draft: Draft, settings: Settings) -> Draft:
    """With the names, options and right answers that a saved model or the user's key declares."""
    if settings.expect:
        return expected.name_as_expected(draft, settings.expect, settings.form_items)
    if settings.n_options:
        draft = draft.having(options.with_count(q, settings.n_options, draft) for q in draft.questions)
    return keys.attach(draft, [entry for entry in settings.key if not entry.form])


def _with_keys(draft: Draft, settings: Settings) -> Draft:
    """With each question's right answers, spelt as its options are and corrected as the user asks."""
    if settings.expect:
        return expected.spell_as_expected(draft, settings.expect)
    draft = options.invalidate_undeclared(draft)
    if settings.scale:
        return draft
    draft = keys.with_file_key(draft)
    draft = keys.key_binary_scores(draft)
    keys_as_given = [question.key for question in draft.questions]
    draft = keys.resolve(draft)
    draft = keys.amend(draft, settings)
    draft = missing.note_rare(draft)
    return draft.having(map(items.with_value_labels, draft.questions, keys_as_given))


def _as_items(draft: Draft, settings: Settings) -> tuple[Draft, list[Item]]:
    if not settings.scale:
        draft = typed.pool_rare(draft)
    found = [items.as_item(question) for question in draft.questions]
    if settings.expect:
        return draft, expected.as_expected(found, settings.expect)
    if settings.scale:
        return scales.rate(draft, found, settings.weights, settings.reverse)
    return draft, found


def _checked(responses: Responses, draft: Draft, settings: Settings) -> Responses:
    """With the notes of all the steps, and those on what is odd about the result."""
    notes = checks.data_notes(responses, draft.people.rows)
    if settings.expect:
        # A model has its scale and its key, and a few new people leave most options unchosen.
        notes = tuple(note for note in notes if note.kind == "no_answers")
    elif any(note.kind == "versions_apart" for note in draft.people.notes):
        notes = tuple(note for note in notes if note.kind != "weak_link")
    else:
        checks.refuse_unlinked(responses)
    return replace(responses, notes=(*draft.people.notes, *notes))
