"""Versions of a test: brought together through a form map, and never pooled by position unasked."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.readers.draft import KIND, Draft, Question, assemble
from foilscope.readers.items import find_items, match_items
from foilscope.readers.keys import stated
from foilscope.readers.missing import groups_answering
from foilscope.readers.privacy import quoted, rare_texts
from foilscope.readers.settings import Entry, FormMap, Placement, Settings
from foilscope.readers.sources import load_tables
from foilscope.readers.table import Column
from foilscope.readers.text import Matcher, fold, folded, letters_in, named, natural, tidy

_MAP_COLUMNS = "A form map has the columns form, position and item, and perhaps both letter and option."


def load_map(source: Any) -> FormMap:
    """The form map in a file or a data frame with the columns form, position, item, letter and option."""
    table = load_tables(source)[0]
    table = table.take(~table.empty_rows())
    form = table.find("form", "version", "booklet")
    position, item, letter, option = map(table.find, ("position", "item", "letter", "option"))
    if form is None or position is None or item is None or (letter is None) != (option is None):
        raise InputError(_MAP_COLUMNS)
    forms: FormMap = defaultdict(dict)
    for row, line in enumerate(table.rows):
        name = tidy(item[row])
        placement = forms[tidy(form[row])].setdefault(tidy(position[row]), Placement(name))
        if not name or placement.item != name:
            raise InputError(f"Row {line} names no item, or a second item for one position.")
        if letter is not None and option is not None and tidy(letter[row]):
            _add_letter(placement, tidy(letter[row]), tidy(option[row]), line)
    for name, placements in forms.items():
        if len({placement.item for placement in placements.values()}) < len(placements):
            raise InputError(f"Form {name} has the same item at two positions.")
    return forms


def _add_letter(placement: Placement, letter: str, option: str, line: int) -> None:
    taken = letter not in placement.options and option in placement.options.values()
    if not option or taken or placement.options.setdefault(letter, option) != option:
        raise InputError(f"Row {line} must pair its letter with one option, which no other letter there has.")


def with_keys_by_form(draft: Draft, entries: list[Entry]) -> Draft:
    """Put each form's key on its own rows, as an export with a key on every row has it."""
    versions = draft.versions
    if versions is None:
        raise InputError("The key is given by form, but no column names each person's form. Give --form.")
    matcher = Matcher({entry.form for entry in entries})
    if unknown := [value for value in versions.values if matcher.find(value) is None]:
        raise InputError(f"The key has nothing for form {quoted(versions, unknown)}.")
    _, places = find_items(draft, [entry.item for entry in entries])
    keys: dict[int, dict[str | None, Entry]] = defaultdict(dict)
    for place, entry in zip(places, entries, strict=True):
        keys[place][entry.form] = entry
    forms = [matcher.find(value) for value in versions.values]
    questions = []
    for place, question in enumerate(draft.questions):
        own = [keys[place].get(form, Entry("", [])) for form in forms]
        right = Column.coded("", versions.codes, ["|".join(entry.labels) for entry in own])
        possible = Column.coded("", versions.codes, ["" if e.points is None else str(e.points) for e in own])
        question = replace(question, right=right, penalty=max(entry.penalty for entry in own))
        questions.append(replace(question, possible=possible, earned=None) if possible.sample else question)
    return draft.having(questions)


def keep_apart(draft: Draft, settings: Settings) -> Draft:
    """Versions with keys of their own can be graded without a map, if each keeps its own items."""
    versions = draft.versions
    if versions is None or settings.pool_forms or any(not entry.form for entry in settings.key):
        return draft
    known = {item.name for item in settings.expect}
    # A saved model whose versions were kept apart has items such as Q1 (A).
    is_expected = any(f"{q.name} ({form})" in known for q in draft.questions[:9] for form in versions.sample)
    keys_differ = versions.n_distinct > 1 and any(len(stated(question)) > 1 for question in draft.questions)
    if not is_expected and (known or not keys_differ or draft.naming == "identities"):
        return draft
    versions, questions = versions.in_one_spelling(), []
    for version in sorted(versions.values, key=natural):
        rows = np.flatnonzero(versions.where(version.__eq__))
        pieces = [assemble([(rows, question.take(rows))], len(draft)) for question in draft.questions]
        questions += [replace(q, name=f"{q.name} ({version or 'no version'})") for q in pieces]
    message = (
        f"The versions in column {versions.name} are each graded by their own key. Their "
        "items are analysed apart: to join them, and to compare versions, give a form map with --forms."
    )
    return replace(draft, questions=questions, naming="identities").noting("versions_apart", message)


def refuse_pooling(draft: Draft, allowed: bool) -> Draft:
    """Without a map, versions pass only if that is `allowed` or a column is clearly one item in all."""
    versions = draft.versions
    if versions is None or len(folded(versions.sample)) < 2 or draft.naming == "identities":
        return draft
    names = f"Column {versions.name} names the versions {quoted(versions, versions.sample)}"
    keys = [len(folded(q.right.sample)) for q in draft.questions if q.right is not None]
    one = f'"{versions.name}={min(versions.sample, key=len)}"'
    advice = f"Give a form map with --forms, or read one version with --only {one}"
    if max(keys, default=0) > 1:
        raise InputError(f"{names}, and their keys differ. {advice}.")
    # One key row for all says nothing of the other versions.
    same_keys = bool(keys) and draft.naming == "numbers"
    if allowed or same_keys or _is_booklet_design(draft, versions):
        why = "asked" if allowed else "their keys agree" if same_keys else "each leaves out some columns"
        return draft.noting("pooled", f"{names}. Each column is taken for the same item in all, as {why}.")
    raise InputError(
        f"{names}, which may order items or options differently. {advice}. "
        "If each column is the same item in all versions, give --pool-forms."
    )


def _is_booklet_design(draft: Draft, versions: Column) -> bool:
    """Columns by position are filled from the left, so a version with a gap shows columns that are items."""
    seen = np.array([groups_answering(q, versions) for q in draft.questions if q.tally and not q.unusable])
    seen_later = np.logical_or.accumulate(seen[::-1])[::-1]
    gaps = ~seen & seen_later
    return bool(((gaps.sum(axis=0) >= 2) & (versions.counts >= 3)).any()) if len(seen) else False


def apply_map(draft: Draft, forms: FormMap) -> Draft:
    """A question for each of the map's items, joined from its positions on all the forms."""
    versions = draft.versions
    if versions is None and len(forms) > 1:
        raise InputError("No column names each person's form. Give it with --form.")
    versions = versions or Column.constant(next(iter(forms)), len(draft), "form")
    names = [placement.item for form in forms.values() for placement in form.values()]
    parts: dict[str, list[tuple[Ints, Question]]] = {name: [] for name in names}
    matcher = Matcher(forms)
    for code, version in enumerate(versions.values):
        rows = np.flatnonzero(versions.codes == code)
        if (form := matcher.find(version)) is None:
            where = named("row", draft.people.rows[rows])
            raise InputError(f"The form map lacks the form {quoted(versions, [version])} of {where}.")
        for question in _on_form(draft, rows, form, forms[form]):
            parts[question.name].append((rows, question))
    questions = [assemble(pieces, len(draft)) for pieces in parts.values() if pieces]
    message = f"The form map brings together {named('form', sorted(versions.values, key=natural))}."
    return replace(draft, questions=questions, naming="own", shuffled=False).noting("versions", message)


def _on_form(draft: Draft, rows: Ints, form: str, placements: dict[str, Placement]) -> list[Question]:
    """The questions as they stand on one form, whose people are on `rows`, under the map's names."""
    places = _places(draft, list(placements))
    for place, question in enumerate(draft.questions):
        if place not in places and not question.unusable and question.take(rows).tally:
            raise InputError(
                f"The form map says nothing of position {question.name} on form {form}, which has answers."
            )
    return [
        _translated(draft.questions[place].take(rows), placement, form)
        for place, placement in zip(places, placements.values(), strict=True)
    ]


def _places(draft: Draft, positions: list[str]) -> list[int]:
    """The columns that a form's positions name. Bare numbers that name no column count the columns."""
    are_places = all(p.isdecimal() and 1 <= int(p) <= len(draft.questions) for p in positions)
    if are_places and draft.naming != "numbers" and None in match_items(draft, positions):
        return [int(position) - 1 for position in positions]
    return find_items(draft, positions, "The form map")[1]


def _translated(question: Question, placement: Placement, form: str) -> Question:
    """The question with its answers and its key turned from a form's letters into the item's own options."""
    matcher, rare = Matcher(placement.options), rare_texts(question.answers)

    def option(letter: str) -> str:
        if letter in KIND or letter in rare or not placement.options:
            return letter
        if question.is_set and letters_in(letter):
            return "".join(sorted(map(option, letters_in(letter))))
        if (found := matcher.find(letter)) is None:
            raise InputError(
                f"The form map has no letter {letter} for position {question.name} on form {form}. "
                "Add it, or name it with --missing."
            )
        return placement.options[found]

    def key(text: str) -> str:
        letters = ([] if question.is_set else letters_in(tidy(text))) or tidy(text).split("|")
        return "" if fold(text) == "x" else "|".join(sorted(map(option, letters)))

    right = None if question.right is None else question.right.map(key)
    options = () if question.is_set else tuple(sorted(placement.options.values(), key=natural))
    answers = question.answers.map(option)
    return replace(question, name=placement.item, answers=answers, right=right, options=options)
