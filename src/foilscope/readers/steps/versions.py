"""Versions of a test, also called forms, which may order their items and options differently.

Pooling such versions by position gives wrong results without any sign, so it never happens unasked. Instead:

    with a form map                   `apply_form_map` joins each item from its places on all the versions
    with a key for each version       `keep_apart` gives every version its own items
    with neither                      `pool_or_refuse` pools only if the columns are clearly the same items
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foilscope.arrays import Indices
from foilscope.errors import InputError
from foilscope.readers.draft import MISSING_KIND, Draft, Naming, Question, join_pieces
from foilscope.readers.key_file import KeyEntry
from foilscope.readers.privacy import quote, rare_texts
from foilscope.readers.settings import FormMap, Placement, Settings
from foilscope.readers.steps.items import find_items, match_items
from foilscope.readers.steps.marking import key_on_rows
from foilscope.readers.steps.missing import groups_answering
from foilscope.readers.table import Column
from foilscope.readers.text import Matcher, fold, folded, mention, natural_order, ticked_letters, tidy

# A version is a booklet if `_FEWEST_IN_BOOKLET` people or more all skipped `_FEWEST_GAPS` columns or more.
# One column, or a person or two, can be empty by chance.
_FEWEST_IN_BOOKLET = 3
_FEWEST_GAPS = 2


def attach_keys_by_form(draft: Draft, key: Sequence[KeyEntry]) -> Draft:
    """Return the `draft` with each form's entries of the `key` on its own rows, as an export states a key."""
    entries = [entry for entry in key if entry.form]
    if not entries:
        return draft
    versions = draft.versions
    if versions is None:
        raise InputError("The key is given by form, but no column names each person's form. Give --form.")
    matcher = Matcher({entry.form for entry in entries})
    forms = [matcher.find(version) for version in versions.values]
    if None in forms:
        unknown = [version for version, form in zip(versions.values, forms, strict=True) if form is None]
        raise InputError(f"The key has nothing for form {quote(versions, unknown)}.")

    positions = find_items(draft, [entry.item for entry in entries])
    entry_at: dict[tuple[int, str | None], KeyEntry] = {}
    for position, entry in zip(positions, entries, strict=True):
        entry_at[position, entry.form] = entry

    questions = []
    for position, question in enumerate(draft.questions):
        by_version = [entry_at.get((position, form), KeyEntry("", [])) for form in forms]
        keys = ["|".join(entry.labels) for entry in by_version]
        worths = ["" if entry.points is None else str(entry.points) for entry in by_version]
        penalty = max(entry.penalty for entry in by_version)
        question = replace(question, stated_keys=Column.from_codes(versions.codes, keys), penalty=penalty)
        if any(worths):
            question = replace(question, possible=Column.from_codes(versions.codes, worths), earned=None)
        questions.append(question)
    return draft.with_questions(questions)


# Without a form map.


def keep_apart(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` with items such as Q1 (A) and Q1 (B), if its versions have keys of their own."""
    if draft.versions is None or not _needs_own_items(draft, draft.versions, settings):
        return draft
    versions = draft.versions.in_one_spelling()
    questions = []
    for version in sorted(versions.values, key=natural_order):
        rows = np.flatnonzero(versions.among([version]))
        for question in draft.questions:
            on_version = join_pieces([(rows, question.take(rows))], len(draft))
            questions.append(replace(on_version, name=f"{question.name} ({version or 'no version'})"))
    return replace(draft, questions=questions, naming=Naming.CELLS).with_note(
        "versions_apart",
        f"The versions in column {versions.name} are each graded by their own key. Their "
        "items are analysed apart: to join them, and to compare versions, give a form map with --forms.",
    )


def _needs_own_items(draft: Draft, versions: Column, settings: Settings) -> bool:
    """Return whether each version needs its own items, as its key differs or a saved model has them."""
    has_one_key_for_all = any(not entry.form for entry in settings.key)
    if settings.pool_forms or has_one_key_for_all:
        return False
    if settings.expect:
        names_apart = {f"{name} ({version})" for name in draft.names for version in versions.sample}
        return any(item.name in names_apart for item in settings.expect)
    if versions.n_distinct < 2 or draft.naming is Naming.CELLS:
        return False
    return any(len(key_on_rows(question)) > 1 for question in draft.questions)


def pool_or_refuse(draft: Draft, is_allowed: bool) -> Draft:
    """Return the `draft` with a note if its versions can be pooled or that `is_allowed`; else refuse it."""
    versions = draft.versions
    if versions is None or len(folded(versions.sample)) < 2 or draft.naming is Naming.CELLS:
        return draft
    seen = f"Column {versions.name} names the versions {quote(versions, versions.sample)}"
    example = min(versions.sample, key=len)
    advice = f'Give a form map with --forms, or read one version with --only "{versions.name}={example}"'
    key_columns = [question.stated_keys for question in draft.questions if question.stated_keys]
    if any(len(folded(keys.sample)) > 1 for keys in key_columns):
        raise InputError(f"{seen}, and their keys differ. {advice}.")

    # An export states the key on every row, while a wide table's one key row says nothing of other versions.
    # Every question must have its stated key still, since the user's key removes those that differ.
    states_all_keys = all(question.stated_keys for question in draft.usable)
    if is_allowed:
        why = "asked"
    elif states_all_keys and draft.naming is Naming.NUMBERS:
        why = "their keys agree"
    elif _is_booklet_design(draft.usable, versions):
        why = "each leaves out some columns"
    else:
        raise InputError(
            f"{seen}, which may order items or options differently. {advice}. "
            "If each column is the same item in all versions, give --pool-forms."
        )
    return draft.with_note("pooled", f"{seen}. Each column is taken for the same item in all, as {why}.")


def _is_booklet_design(questions: list[Question], versions: Column) -> bool:
    """Return whether a version skips columns. Mere positions would be filled from the left."""
    # (questions, versions)
    is_answered = np.array([groups_answering(question, versions) for question in questions if question.tally])
    if not len(is_answered):
        return False
    is_any_later_answered = np.logical_or.accumulate(is_answered[::-1])[::-1]
    n_gaps = (is_any_later_answered & ~is_answered).sum(axis=0)
    return bool(np.any((n_gaps >= _FEWEST_GAPS) & (versions.counts >= _FEWEST_IN_BOOKLET)))


# With a form map.


def apply_form_map(draft: Draft, form_map: FormMap) -> Draft:
    """Return the `draft` with a question for each item of the `form_map`, joined from all the forms."""
    if draft.versions is None and len(form_map) > 1:
        raise InputError("No column names each person's form. Give it with --form.")
    versions = draft.versions or Column.constant(next(iter(form_map)), len(draft), name="form")

    pieces_by_item: dict[str, list[tuple[Indices, Question]]] = defaultdict(list)
    matcher = Matcher(form_map)
    for code, version in enumerate(versions.values):
        rows = np.flatnonzero(versions.codes == code)
        form = matcher.find(version)
        if form is None:
            where = draft.people.mention_rows(rows)
            raise InputError(f"The form map lacks the form {quote(versions, [version])} of {where}.")
        for question in _questions_on_form(draft, rows, form, form_map[form]):
            pieces_by_item[question.name].append((rows, question))

    # The items keep the map's order, whichever form the first person took.
    names = dict.fromkeys(placement.item for form in form_map.values() for placement in form.values())
    questions = [join_pieces(pieces_by_item[name], len(draft)) for name in names if name in pieces_by_item]
    forms = mention("form", sorted(versions.values, key=natural_order))
    draft = replace(draft, questions=questions, naming=Naming.HEADINGS, is_shuffled=False)
    return draft.with_note("versions", f"The form map brings together {forms}.")


def _questions_on_form(
    draft: Draft, rows: Indices, form: str, placements: dict[str, Placement]
) -> list[Question]:
    """Return the questions of one form, whose people are on `rows`, under the map's names and options."""
    positions = _find_positions(draft, list(placements))
    for position, question in enumerate(draft.questions):
        if position not in positions and not question.unusable and question.take(rows).tally:
            raise InputError(
                f"The form map says nothing of position {question.name} on form {form}, which has answers."
            )
    return [
        _as_mapped(draft.questions[position].take(rows), placement, form)
        for position, placement in zip(positions, placements.values(), strict=True)
    ]


def _find_positions(draft: Draft, names: list[str]) -> list[int]:
    """Return the questions that a form's positions name. Bare numbers that name none count the columns."""
    could_count_columns = all(name.isdecimal() and 1 <= int(name) <= len(draft.questions) for name in names)
    if could_count_columns and draft.naming is not Naming.NUMBERS and None in match_items(draft, names):
        return [int(name) - 1 for name in names]
    return find_items(draft, names, "The form map")


def _as_mapped(question: Question, placement: Placement, form: str) -> Question:
    """Return the question with its answers and key turned from a form's letters into the item's options."""
    matcher = Matcher(placement.options)
    # A rare text is left for the step that hides it, since the error below would quote it.
    unmapped = {*MISSING_KIND, *rare_texts(question.answers)}

    def map_answer(answer: str) -> str:
        """Return the option that a letter stands for, or the options of a set of letters."""
        if answer in unmapped or not placement.options:
            return answer
        if question.is_select_all and ticked_letters(answer):
            return "".join(sorted(map(map_answer, ticked_letters(answer))))
        letter = matcher.find(answer)
        if letter is None:
            raise InputError(
                f"The form map has no letter {answer} for position {question.name} on form {form}. "
                "Add it, or name it with --missing."
            )
        return placement.options[letter]

    def map_key(text: str) -> str:
        """Return the options that a stated key stands for, with bars between them. X annuls an item."""
        if fold(text) == "x":
            return ""
        right_answers = tidy(text).split("|")
        if not question.is_select_all:
            right_answers = ticked_letters(tidy(text)) or right_answers
        return "|".join(sorted(map(map_answer, right_answers)))

    options = () if question.is_select_all else sorted(placement.options.values(), key=natural_order)
    return replace(
        question,
        name=placement.item,
        stated_keys=question.stated_keys.map(map_key) if question.stated_keys else None,
        answers=question.answers.map(map_answer),
        options=tuple(options),
    )
