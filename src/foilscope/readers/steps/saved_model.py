"""Read new people in the words of a saved model, whose items stand in place of a key.

A file of new people may have one row, so nothing about the test can be learnt from it. Whatever the model
lacks is kept as it is, for `Responses.conform` to refuse or leave out.
"""

from collections.abc import Sequence
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.readers.draft import Draft, Naming, Question
from foilscope.readers.steps.items import adopt_names, find_items, match_items
from foilscope.readers.steps.marking import key_from_points, key_on_rows
from foilscope.readers.steps.typed import accept_close_numbers
from foilscope.readers.text import Matcher, answer_set
from foilscope.responses import Item, names_by_wording


def use_model_names(draft: Draft, model_items: Sequence[Item], form_items: Sequence[str]) -> Draft:
    """Return the draft with the model's names and options on the questions that it knows.

    draft        the new people's answers
    model_items  the items of the saved model
    form_items   the names of the answers' positions, if they have none and are not in the model's order
    """
    if draft.naming is Naming.NONE and form_items:
        draft = adopt_names(draft, form_items, find_items(draft, form_items))
    wordings = [(question.name, question.stem) for question in draft.questions]
    draft = draft.with_names(names_by_wording(wordings, model_items))
    positions = match_items(draft, [item.name for item in model_items])

    n_questions = len(draft.questions)
    is_shorter = draft.naming is Naming.NONE and n_questions < len(model_items)
    if is_shorter and positions[:n_questions] != list(range(n_questions)):
        raise InputError(
            f"The answers fill {n_questions:,} unnamed positions, but the model has {len(model_items):,} "
            "items. Give a key that names this form's items in their order, or a form map."
        )

    questions = list(draft.questions)
    for position, item in zip(positions, model_items, strict=True):
        if position is not None:
            questions[position] = replace(
                questions[position],
                name=item.name,
                options=item.options,
                has_all_options=False,
                is_typed=item.is_typed,
                tolerance=item.tolerance,
                unusable="",
            )
    return draft.with_questions(questions)


def use_model_spellings(draft: Draft, model_items: Sequence[Item]) -> Draft:
    """Return the `draft` with the spellings and the keys of the `model_items`. The points stay the file's."""
    items = {item.name: item for item in model_items}
    questions = []
    marked_otherwise = []
    for question in draft.questions:
        if question.name in items:
            question = _in_model_words(question, items[question.name])
        wrong_options = set(question.options) - set(question.key)
        if question.key and wrong_options.intersection(question.marked_key):
            marked_otherwise.append(question.name)
        # With the two keys made equal, no answer is marked again.
        questions.append(replace(question, marked_key=question.key))
    message = "The model's key is used. The file was marked by another on {items}."
    return draft.with_questions(questions).with_item_notes("other_key", {message: marked_otherwise})


def _in_model_words(question: Question, item: Item) -> Question:
    """Return the question with the labels, the key and any points of the model's item."""
    stated_key = key_on_rows(question)[:1]
    spellings = _model_spellings([*question.tally, *stated_key], question, item)
    question = accept_close_numbers(replace(question.recode(spellings), key=item.key))
    marked_key = key_from_points(question).labels or [spellings[label] for label in stated_key]

    if item.is_typed and item.key:
        # A typed answer that is new to the model joins its right option or its pool.
        new_right_answers = {*marked_key, *question.key} - set(item.options)
        question = question.merge(new_right_answers, item.key[0])
        question = question.merge(set(question.tally) - set(item.options), item.pooled)
        marked_key = [label for label in marked_key if label in item.options]
    if item.credit and not question.earned and not question.possible:
        points = dict(zip(item.options, item.credit, strict=True))
        question = replace(question.with_worth(max(item.credit)), partial_credit=points)
    return replace(question, key=item.key, inferred_key=(), marked_key=tuple(marked_key))


def _model_spellings(labels: list[str], question: Question, item: Item) -> dict[str, str]:
    """Return the item's option for each of the question's labels, or the label itself if it matches none.

    Either side may have a code where the other has that option's wording, and a set may be in another order.
    """
    label_matcher = Matcher(item.options, case_can_matter=True)
    by_text = {text: option for text, option in zip(item.texts, item.options, strict=False) if text}
    text_matcher = Matcher(by_text)
    by_set = {answer_set(option): option for option in item.options if len(answer_set(option)) > 1}

    spellings = {}
    for label in labels:
        same_label = label_matcher.find(label) or label_matcher.find(question.option_texts.get(label, ""))
        same_text = by_text.get(text_matcher.find(label) or "")
        spellings[label] = same_label or same_text or by_set.get(answer_set(label), label)
    return spellings


def use_model_items(items: Sequence[Item], model_items: Sequence[Item]) -> list[Item]:
    """Return the `items`, with the model's own in place of those that have the same name and options."""
    known = {(item.name, item.options): item for item in model_items}
    return [known.get((item.name, item.options), item) for item in items]
