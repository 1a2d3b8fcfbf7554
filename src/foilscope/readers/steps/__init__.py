"""The third stage of reading: from a `Draft` to `Responses`, by steps that are the same for every layout.

Each step takes a draft and returns another, with notes on what it did. `to_responses` lists them in order.
Before it, `expand_counts` gives every person a row, and `pool` joins the drafts of several files.
"""

from dataclasses import replace

from foilscope.readers.draft import Draft
from foilscope.readers.settings import Settings
from foilscope.readers.steps import (
    checks,
    items,
    keys,
    marking,
    missing,
    options,
    people,
    saved_model,
    scales,
    sittings,
    typed,
    versions,
    wrong_version,
)
from foilscope.readers.steps.people import roster
from foilscope.readers.steps.pooling import pool
from foilscope.readers.steps.sittings import expand_counts
from foilscope.readers.table import Table
from foilscope.responses import Item, Responses

__all__ = ["expand_counts", "pool", "roster", "to_responses"]


def to_responses(
    draft: Draft, settings: Settings, headings: list[str], layout: str
) -> tuple[Responses, Table]:
    """Return the responses, and all the file's columns on people, with a row for each row of the responses.

    draft     as a layout gives it
    settings  what the user has said
    headings  the names of the file's columns, by which the user may choose or ignore items
    layout    the name of the layout that made the draft
    """
    # Which rows and which questions count.
    draft = people.assign_roles(draft, settings)
    draft = sittings.choose_rows(draft, settings)
    draft = sittings.separate_shared_ids(draft, settings)
    draft = items.mark_non_items(draft, settings, headings)
    marking.refuse_pasted_exports(draft)
    draft = wrong_version.note_wrong_versions(draft, settings)

    # What was answered, and what is right.
    draft = _settle_answers(draft, settings, layout)
    draft = _settle_keys(draft, settings)
    draft = sittings.choose_attempts(draft, settings)
    # An item may have lost its only answers with the attempts that do not count.
    draft = items.set_aside_unusable(draft, settings)
    marks = None
    if not settings.scale:
        draft, marks = marking.compute_marks(draft)
        draft = typed.pool_rare_answers(draft)
    draft, test_items = _make_items(draft, settings)

    # Who answered.
    draft, persons = people.label_people(draft, settings)
    draft, case_weights = sittings.case_weights(draft, settings)
    draft, person_columns = people.choose_columns(draft, settings, layout)
    form_column = draft.versions.name if draft.versions else ""

    responses = Responses(
        codes=items.as_codes(draft, test_items),
        items=tuple(test_items),
        persons=persons,
        people=person_columns,
        scale=any(item.weights for item in test_items),
        layout=layout,
        marks=marks,
        case_weights=case_weights,
        form_column=form_column if form_column in person_columns else "",
    )
    notes = checks.final_notes(responses, draft.people, is_for_saved_model=bool(settings.expect))
    return replace(responses, notes=(*draft.people.notes, *notes)), draft.people


def _settle_answers(draft: Draft, settings: Settings, layout: str) -> Draft:
    """Return the draft with each cell an option or a kind of missing answer, under the item it belongs to."""
    draft = versions.attach_keys_by_form(draft, settings.key)
    if settings.forms is None:
        draft = versions.keep_apart(draft, settings)
        draft = _declare(draft, settings)

    # A right answer is never taken for a code for a missing one.
    right_answers = settings.key_labels
    for question in draft.questions:
        right_answers += question.stated_keys.sample if question.stated_keys else []
    draft = options.tidy_answers(draft)
    draft = missing.mark_missing(draft, settings.missing, right_answers)
    draft = options.settle_several_marks(draft)
    if not settings.scale:
        draft = missing.blank_detached_digits(draft, right_answers)

    if settings.forms is None:
        draft = versions.pool_or_refuse(draft, settings.pool_forms)
    else:
        # The key speaks of the map's items, so it can be attached only now.
        draft = versions.apply_form_map(draft, settings.forms)
        draft = _declare(draft, settings)
    if layout == "wide" and "" not in settings.missing:
        draft = missing.mark_not_shown(draft)

    draft = items.drop_items(draft, settings.drop)
    draft = items.set_aside_unusable(draft, settings)
    if not settings.scale:
        draft = typed.mark_typed(draft)
    return options.merge_spellings(draft, settings.key_labels)


def _declare(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with the names, options and right answers that a saved model or the key declares."""
    if settings.expect:
        return saved_model.use_model_names(draft, settings.expect, settings.form_items)
    if settings.n_options:
        draft = options.declare_count_for_all(draft, settings.n_options)
    return keys.attach_key(draft, [entry for entry in settings.key if not entry.form])


def _settle_keys(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with the right answers, spelt as its options are and corrected as asked."""
    if settings.expect:
        return saved_model.use_model_spellings(draft, settings.expect)
    draft = options.invalidate_undeclared(draft)
    if settings.scale:
        return draft
    draft = marking.use_file_key(draft)
    draft = keys.key_binary_scores(draft)
    keys_as_written = [question.key for question in draft.questions]
    draft = keys.match_keys_to_options(draft)
    draft = keys.apply_corrections(draft, settings)
    draft = missing.note_rare_digits(draft)
    return draft.with_questions(map(options.use_value_labels, draft.questions, keys_as_written))


def _make_items(draft: Draft, settings: Settings) -> tuple[Draft, list[Item]]:
    """Return the draft with any further notes, and an item for each of its questions."""
    test_items = [items.as_item(question) for question in draft.questions]
    if settings.expect:
        return draft, saved_model.use_model_items(test_items, settings.expect)
    if settings.scale:
        return scales.weigh_options(draft, test_items, settings.weights, settings.reverse)
    return draft, test_items
