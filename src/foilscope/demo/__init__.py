"""A mechanics quiz, read from quiz.toml, with simulated students who hold planted misconceptions.

Each student has *traits*: a general ability, and how strongly they hold each misconception. Answers follow
the nominal model, P(option c) = softmax over c of (slopes_c . traits + intercept_c).
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import ascii_uppercase

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Indices
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Item, Missing, Responses
from foilscope.simulate.paper import draw_choices

__all__ = ["canvas_table", "demo_responses", "key_table", "miskeyed", "planted"]

_SECTIONS = ("Morning", "Afternoon")
# One misconception differs between the sections, so that a comparison of groups has something to show.
_RARER_IN_THE_AFTERNOON = "The bigger or more active partner pushes harder"
# That difference, in standard deviations.
_SECTION_GAP = 0.8
# The correlation between any two misconceptions.
_MISCONCEPTION_CORRELATION = 0.15
# The share of all answers that are blind guesses.
_GUESSING = 0.03
# The share that are left blank.
_BLANKS = 0.01
# Canvas heads each question's column with an id of its own, which here counts up from this.
_FIRST_CANVAS_ID = 101


@dataclass(frozen=True)
class Question:
    """One question of the quiz.

    item   its texts, and the answer key's entry
    right  the option that is really right
    lures  for each misconception that it tests, the option that expresses it
    """

    item: Item
    right: str
    lures: dict[str, str]


def demo_responses(n_persons: int = 800, seed: int = 0) -> Responses:
    """Return the answers of `n_persons` simulated students. `seed` draws them; the items never change."""
    if n_persons < 1:
        raise InputError(f"The demo needs at least one student, not {n_persons}.")
    rng = np.random.default_rng(seed)
    misconceptions = list(planted())
    sections = np.arange(n_persons) % len(_SECTIONS)
    traits = _draw_traits(sections, misconceptions, rng)

    questions = _questions()
    codes = np.empty((n_persons, len(questions)), dtype=np.int8)
    for position, question in enumerate(questions):
        slopes, intercepts = _draw_parameters(question, misconceptions, np.random.default_rng(position))
        tendencies = traits @ slopes.T + intercepts
        tendencies[rng.random(n_persons) < _GUESSING] = 0
        codes[:, position] = draw_choices(tendencies, rng)
        codes[rng.random(n_persons) < _BLANKS, position] = Missing.BLANK

    return Responses(
        codes=codes,
        items=tuple(question.item for question in questions),
        persons=pd.Index([f"Student {row + 1}" for row in range(n_persons)], name="person"),
        people=pd.DataFrame({"section": np.array(_SECTIONS)[sections]}),
        layout="simulated",
        notes=(_what_was_planted(),),
    )


def planted() -> dict[str, list[tuple[str, str]]]:
    """Return each misconception that the students may hold, with the (item, option) pairs that it favours."""
    options: dict[str, list[tuple[str, str]]] = {}
    for question in _questions():
        for name, option in question.lures.items():
            options.setdefault(name, []).append((question.item.name, option))
    return options


def miskeyed() -> dict[str, str]:
    """Return the items whose key is wrong on purpose, with the right option of each."""
    questions = [question for question in _questions() if question.right not in question.item.key]
    return {question.item.name: question.right for question in questions}


@cache
def _questions() -> tuple[Question, ...]:
    """Read the quiz."""
    text = files("foilscope.demo").joinpath("quiz.toml").read_text(encoding="utf-8")
    quiz = tomllib.loads(text)
    full_names = quiz["misconceptions"]
    questions = []
    for number, entry in enumerate(quiz["items"], 1):
        item = Item(
            f"Q{number}",
            options=tuple(ascii_uppercase[: len(entry["options"])]),
            key=(entry.get("keyed", entry["right"]),),
            stem=entry["stem"],
            texts=tuple(entry["options"]),
        )
        lures = {full_names[name]: option for name, option in entry.get("lures", {}).items()}
        questions.append(Question(item, entry["right"], lures))
    return tuple(questions)


def _draw_traits(sections: Indices, misconceptions: list[str], rng: np.random.Generator) -> Floats:
    """Draw the traits (persons, 1 + misconceptions) of students who are in these `sections` (persons,)."""
    n_persons = len(sections)
    ability = rng.standard_normal(n_persons)
    common = rng.standard_normal(n_persons)
    specific = rng.standard_normal((len(misconceptions), n_persons))
    correlation = _MISCONCEPTION_CORRELATION
    holdings = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * specific
    holdings[misconceptions.index(_RARER_IN_THE_AFTERNOON)] += _SECTION_GAP * (0.5 - sections)
    return np.vstack([ability, holdings]).T


def _draw_parameters(
    question: Question, misconceptions: list[str], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw a question's slopes (options, traits) and intercepts, both zero for the right option."""
    options = question.item.options
    slopes = np.zeros((len(options), 1 + len(misconceptions)))
    discrimination = rng.uniform(1.0, 1.6)
    slopes[:, 0] = -discrimination * rng.uniform(0.8, 1.2, len(options))
    intercepts = rng.normal(-2.0, 0.4, len(options))

    # An option that expresses a misconception rises with it, and is more popular than the other distractors.
    for name, option in question.lures.items():
        lure = options.index(option)
        slopes[lure, 1 + misconceptions.index(name)] = rng.uniform(1.3, 1.8)
        intercepts[lure] = rng.normal(-0.7, 0.4)

    easiness = rng.uniform(-0.3, 1.2)
    intercepts -= easiness
    right = options.index(question.right)
    slopes[right] = 0
    intercepts[right] = 0
    return slopes, intercepts


def _what_was_planted() -> Note:
    """Return the note that tells a reader of the results what there is to find."""
    misconceptions = []
    for name, pairs in planted().items():
        options = ", ".join(f"{item} {option}" for item, option in pairs)
        misconceptions.append(f"“{name}” ({options})")
    wrong_keys = [f"{item}, whose right answer is {option}" for item, option in miskeyed().items()]
    return Note(
        "simulated",
        f"These students are simulated. The misconceptions planted in them are: {'; '.join(misconceptions)}. "
        f"“{_RARER_IN_THE_AFTERNOON}” is rarer in the afternoon section. "
        f"The key is wrong on purpose for {'; '.join(wrong_keys)}.",
    )


def key_table(responses: Responses) -> pd.DataFrame:
    """Return a key file for the demo's `responses`, which also carries the stems and the options' texts."""
    rows = []
    for item in responses.items:
        texts = dict(zip(item.options, item.texts, strict=True))
        rows.append({"item": item.name, "key": item.key[0], "stem": item.stem, **texts})
    return pd.DataFrame(rows)


def canvas_table(responses: Responses) -> pd.DataFrame:
    """Return the demo's `responses` as Canvas's Student Analysis: each answer's text, and then its points."""
    people = {"name": responses.persons, "id": responses.persons, "section": responses.people["section"]}
    columns = [pd.DataFrame(people).assign(attempt=1)]
    answers = responses.to_frame().reset_index(drop=True)
    for canvas_id, item in enumerate(responses.items, _FIRST_CANVAS_ID):
        # Canvas parts several marks by commas, and so escapes a comma within an option's text.
        texts = {label: item.text(label).replace(",", "\\,") for label in item.options}
        chosen = answers[item.name]
        columns.append(chosen.map(texts).rename(f"{canvas_id}: {item.stem}"))
        # The column of points is headed by the question's worth.
        columns.append(chosen.isin(item.key).astype(float).rename("1.0"))
    n_right = responses.sum_scores
    totals = {"n correct": n_right, "n incorrect": responses.n_items - n_right, "score": n_right}
    return pd.concat([*columns, pd.DataFrame(totals)], axis=1)
