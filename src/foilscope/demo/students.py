"""Simulated students, drawn from the multidimensional nominal model."""

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints
from foilscope.demo.quiz import Question, miskeyed, planted, questions
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Missing, Responses

_SECTIONS = ("Morning", "Afternoon")
_RARER_IN_THE_AFTERNOON = "The bigger or more active partner pushes harder"
_SECTION_GAP = 0.8
_MISCONCEPTION_CORRELATION = 0.15
_GUESSING = 0.03
_BLANKS = 0.01


def demo_responses(n_persons: int = 800, seed: int = 0) -> Responses:
    """Simulated answers to the demo quiz. The seed draws the students; the items are always the same."""
    if n_persons < 1:
        raise InputError(f"The demo needs at least one student, not {n_persons}.")
    rng = np.random.default_rng(seed)
    names = list(planted())
    sections = np.arange(n_persons) % len(_SECTIONS)
    traits = _traits(sections, names, rng)
    columns = [
        _answers(traits, *_parameters(question, names, np.random.default_rng(position)), rng)
        for position, question in enumerate(questions())
    ]
    return Responses(
        np.column_stack(columns).astype(np.int8),
        tuple(question.item for question in questions()),
        pd.Index([f"Student {row + 1}" for row in range(n_persons)], name="person"),
        pd.DataFrame({"section": np.array(_SECTIONS)[sections]}),
        layout="simulated",
        notes=(_what_was_planted(),),
    )


def _traits(sections: Ints, names: list[str], rng: np.random.Generator) -> Floats:
    """(persons, 1 + misconceptions): ability, then how strongly each misconception is held."""
    ability, shared, *own = rng.standard_normal((2 + len(names), len(sections)))
    held = np.sqrt(_MISCONCEPTION_CORRELATION) * shared + np.sqrt(1 - _MISCONCEPTION_CORRELATION) * np.array(
        own
    )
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
    intercepts -= rng.uniform(-0.3, 1.2)  # some items are easier than others
    right = options.index(question.right)
    slopes[right], intercepts[right] = 0, 0
    return slopes, intercepts


def _answers(traits: Floats, slopes: Floats, intercepts: Floats, rng: np.random.Generator) -> Ints:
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
