"""A mechanics quiz, read from quiz.toml, with simulated students who hold planted misconceptions."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import ascii_uppercase

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Item, Missing, Responses

__all__ = ["canvas_table", "demo_responses", "key_table", "miskeyed", "planted"]

_SECTIONS = ("Morning", "Afternoon")
# One misconception is weaker in the afternoon section, by so many standard deviations.
_RARER_IN_THE_AFTERNOON = "The bigger or more active partner pushes harder"
_SECTION_GAP = 0.8
_MISCONCEPTION_CORRELATION = 0.15
# The shares of all answers that are blind guesses, and that are left blank.
_GUESSING = 0.03
_BLANKS = 0.01
_FIRST_CANVAS_ID = 101


@dataclass(frozen=True)
class Question:
    """`item.key` is the answer key's entry, `right` the truth. `lures` maps misconceptions to options."""

    item: Item
    right: str
    lures: dict[str, str]


@cache
def _questions() -> tuple[Question, ...]:
    quiz = tomllib.loads(files("foilscope.demo").joinpath("quiz.toml").read_text(encoding="utf-8"))
    return tuple(
        Question(
            Item(
                f"Q{number}",
                options=tuple(ascii_uppercase[: len(entry["options"])]),
                key=(entry.get("keyed", entry["right"]),),
                stem=entry["stem"],
                texts=tuple(entry["options"]),
            ),
            entry["right"],
            {quiz["misconceptions"][name]: option for name, option in entry.get("lures", {}).items()},
        )
        for number, entry in enumerate(quiz["items"], 1)
    )


def planted() -> dict[str, list[tuple[str, str]]]:
    """Each misconception that the simulated students may hold, and the (item, option) pairs it favours."""
    options: dict[str, list[tuple[str, str]]] = {}
    for question in _questions():
        for name, option in question.lures.items():
            options.setdefault(name, []).append((question.item.name, option))
    return options


def miskeyed() -> dict[str, str]:
    """The items whose key is wrong on purpose, and the right option of each."""
    return {entry.item.name: entry.right for entry in _questions() if entry.right not in entry.item.key}


def demo_responses(n_persons: int = 800, seed: int = 0) -> Responses:
    """The answers of `n_persons` simulated students. `seed` draws them; the items are always the same."""
    if n_persons < 1:
        raise InputError(f"The demo needs at least one student, not {n_persons}.")
    rng = np.random.default_rng(seed)
    names = list(planted())
    sections = np.arange(n_persons) % len(_SECTIONS)
    traits = _traits(sections, names, rng)
    columns = [
        _answers(traits, *_parameters(question, names, np.random.default_rng(position)), rng)
        for position, question in enumerate(_questions())
    ]
    return Responses(
        np.column_stack(columns).astype(np.int8),
        tuple(question.item for question in _questions()),
        pd.Index([f"Student {row + 1}" for row in range(n_persons)], name="person"),
        pd.DataFrame({"section": np.array(_SECTIONS)[sections]}),
        layout="simulated",
        notes=(_what_was_planted(),),
    )


def _traits(sections: Ints, names: list[str], rng: np.random.Generator) -> Floats:
    """(persons, 1 + misconceptions): ability, then how strongly each misconception is held."""
    ability, shared, *own = rng.standard_normal((2 + len(names), len(sections)))
    correlation = _MISCONCEPTION_CORRELATION
    held = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * np.array(own)
    held[names.index(_RARER_IN_THE_AFTERNOON)] += _SECTION_GAP * (0.5 - sections)
    return np.vstack([ability, held]).T


def _parameters(question: Question, names: list[str], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Slopes (options, traits) and intercepts, both zero for the right option."""
    options = question.item.options
    slopes = np.zeros((len(options), 1 + len(names)))
    slopes[:, 0] = -rng.uniform(1.0, 1.6) * rng.uniform(0.8, 1.2, len(options))
    intercepts = rng.normal(-2.0, 0.4, len(options))
    for name, option in question.lures.items():
        slopes[options.index(option), 1 + names.index(name)] = rng.uniform(1.3, 1.8)
        intercepts[options.index(option)] = rng.normal(-0.7, 0.4)
    # Some items are easier than others.
    intercepts -= rng.uniform(-0.3, 1.2)
    right = options.index(question.right)
    slopes[right], intercepts[right] = 0, 0
    return slopes, intercepts


def _answers(traits: Floats, slopes: Floats, intercepts: Floats, rng: np.random.Generator) -> Ints:
    """(persons,) choices under the nominal model, with chances softmax(slopes traits + intercepts)."""
    tendencies = traits @ slopes.T + intercepts
    tendencies[rng.random(len(traits)) < _GUESSING] = 0
    choices = (tendencies + rng.gumbel(size=tendencies.shape)).argmax(axis=1)
    return np.where(rng.random(len(traits)) < _BLANKS, Missing.BLANK, choices)


def _what_was_planted() -> Note:
    ideas = "; ".join(
        f"“{name}” ({', '.join(f'{item} {option}' for item, option in options)})"
        for name, options in planted().items()
    )
    slips = "; ".join(f"{item}, whose right answer is {option}" for item, option in miskeyed().items())
    return Note(
        "simulated",
        f"These students are simulated. The misconceptions planted in them are: {ideas}. "
        f"“{_RARER_IN_THE_AFTERNOON}” is rarer in the afternoon section. "
        f"The key is wrong on purpose for {slips}.",
    )


def key_table(responses: Responses) -> pd.DataFrame:
    """A key file that also carries the stems and the options' texts."""
    return pd.DataFrame(
        {"item": item.name, "key": item.key[0], "stem": item.stem}
        | dict(zip(item.options, item.texts, strict=True))
        for item in responses.items
    )


def canvas_table(responses: Responses) -> pd.DataFrame:
    """In the layout of Canvas's Student Analysis, where each answer's text is followed by its points."""
    people = {"name": responses.persons, "id": responses.persons, "section": responses.people["section"]}
    columns = [pd.DataFrame(people).assign(attempt=1)]
    chosen = responses.to_frame().reset_index(drop=True)
    for number, item in enumerate(responses.items, _FIRST_CANVAS_ID):
        texts = {label: item.text(label).replace(",", "\\,") for label in item.options}
        columns.append(chosen[item.name].map(texts).rename(f"{number}: {item.stem}"))
        columns.append(chosen[item.name].isin(item.key).astype(float).rename("1.0"))
    right = responses.sum_scores
    totals = {"n correct": right, "n incorrect": responses.n_items - right, "score": right}
    return pd.concat([*columns, pd.DataFrame(totals)], axis=1)
