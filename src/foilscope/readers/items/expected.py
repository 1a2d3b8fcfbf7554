"""Read new people in the words of a saved model. What the model lacks is kept, for `conform` to refuse."""

from collections.abc import Sequence
from dataclasses import replace

from foilscope.readers.draft import Draft, Question
from foilscope.readers.items.naming import match_items
from foilscope.readers.text import Matcher
from foilscope.responses import Item


def name_as_expected(draft: Draft, expected: Sequence[Item]) -> Draft:
    """Give the questions that the model knows its names and options. The file's own key plays no part."""
    known = dict(zip(match_items(draft, [item.name for item in expected]), expected, strict=True))
    questions = [replace(question, right=None, earned=None) for question in draft.questions]
    for place, item in known.items():
        if place is not None:
            questions[place] = replace(questions[place], name=item.name, options=item.options, closed=False)
    return draft.having(questions)


def spell_as_expected(draft: Draft, expected: Sequence[Item]) -> Draft:
    known = {item.name: item for item in expected}
    return draft.having(_spelt(q, known[q.name]) if q.name in known else q for q in draft.questions)


def _spelt(question: Question, item: Item) -> Question:
    """A code may come with the text that the model has as its label, or the other way round."""
    by_text = dict(zip(item.texts, item.options, strict=False))
    labels, texts = Matcher(item.options, case_can_matter=True), Matcher(filter(None, by_text))

    def known(label: str) -> str:
        found = labels.find(label) or labels.find(question.texts.get(label, ""))
        return found or by_text.get(texts.find(label) or "") or item.pooled or label

    return replace(question.recode({label: known(label) for label in question.tally}), key=item.key)


def as_expected(items: Sequence[Item], expected: Sequence[Item]) -> list[Item]:
    known = {(item.name, item.options): item for item in expected}
    return [known.get((item.name, item.options), item) for item in items]
