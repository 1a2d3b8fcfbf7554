"""Read new people in the words of a saved model. What the model lacks is kept, for `conform` to settle."""

from collections.abc import Sequence
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.readers.draft import Draft, Question
from foilscope.readers.items import find_items, match_items
from foilscope.readers.keys import credited, stated
from foilscope.readers.table import Column
from foilscope.readers.text import Matcher, ticks
from foilscope.readers.typed import with_tolerance
from foilscope.responses import Item, names_by_wording


def name_as_expected(draft: Draft, expected: Sequence[Item], form_items: Sequence[str]) -> Draft:
    """Give the questions that the model knows its names and options.

    Answers without names stand in the order of `form_items`, or failing those in that of the `expected`.
    """
    if draft.naming == "none" and form_items:
        draft = find_items(draft, form_items)[0]
    names = names_by_wording([(q.name, q.stem) for q in draft.questions], expected)
    questions = [replace(q, name=name) for q, name in zip(draft.questions, names, strict=True)]
    places = match_items(draft.having(questions), [item.name for item in expected])
    n_given = len(questions)
    if draft.naming == "none" and n_given < len(expected) and places[:n_given] != list(range(n_given)):
        raise InputError(
            f"The answers fill {n_given:,} unnamed positions, but the model has {len(expected):,} items. "
            "Give a key that names this form's items in their order, or a form map."
        )
    for place, item in zip(places, expected, strict=True):
        if place is not None:
            question = replace(questions[place], name=item.name, options=item.options, closed=False)
            questions[place] = replace(question, typed=item.is_typed, tolerance=item.tolerance, unusable="")
    return draft.having(questions)


def spell_as_expected(draft: Draft, expected: Sequence[Item]) -> Draft:
    """Spell the answers as the model does. The key is the model's, but the points stay the file's."""
    known = {item.name: item for item in expected}
    questions = [_spelt(q, known[q.name]) if q.name in known else q for q in draft.questions]
    message = "The model's key is used. The file was marked by another on {items}."
    other = [q.name for q in questions if q.key and set(q.marked_key) & set(q.options) - set(q.key)]
    draft = draft.having(replace(question, marked_key=question.key) for question in questions)
    return draft.noting_items("other_key", {message: other})


def _spelt(question: Question, item: Item) -> Question:
    """The question in the words of a model's item. A code may come with the text that is a label there."""
    by_text = dict(zip(item.texts, item.options, strict=False))
    by_ticks = {ticks(label): label for label in item.options}
    labels, texts = Matcher(item.options, case_can_matter=True), Matcher(filter(None, by_text))

    def known(label: str) -> str:
        found = labels.find(label) or labels.find(question.texts.get(label, ""))
        as_set = by_ticks.get(ticks(label)) if len(ticks(label)) > 1 else None
        return found or by_text.get(texts.find(label) or "") or as_set or label

    question = with_tolerance(replace(question.recode({c: known(c) for c in question.tally}), key=item.key))
    earning = credited(question)[0] or [known(label) for label in stated(question)[:1]]
    if item.is_typed and item.key:
        right = [label for label in (*earning, *question.key) if label not in item.options]
        question = question.recode(dict.fromkeys(right, item.key[0]))
        earning = [label for label in earning if label in item.options]
        question = question.recode(dict.fromkeys(set(question.tally) - set(item.options), item.pooled))
    if item.credit and not (question.earned or question.possible):
        worth = Column.constant(str(max(item.credit)), len(question.answers))
        question = replace(question, possible=worth, credit=dict(zip(item.options, item.credit, strict=True)))
    return replace(question, key=item.key, credited=(), marked_key=tuple(earning))


def as_expected(items: Sequence[Item], expected: Sequence[Item]) -> list[Item]:
    """The model's own items in place of those that have the same name and options."""
    known = {(item.name, item.options): item for item in expected}
    return [known.get((item.name, item.options), item) for item in items]
