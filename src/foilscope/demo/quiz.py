"""The demo's questions, read from quiz.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import ascii_uppercase

from foilscope.responses import Item


@dataclass(frozen=True)
class Question:
    """`item.key` is the answer key's entry, `right` the truth. `lures` maps misconceptions to options."""

    item: Item
    right: str
    lures: dict[str, str]


@cache
def questions() -> tuple[Question, ...]:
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
    for question in questions():
        for name, option in question.lures.items():
            options.setdefault(name, []).append((question.item.name, option))
    return options


def miskeyed() -> dict[str, str]:
    """The items whose key is wrong on purpose, and the right option of each."""
    return {entry.item.name: entry.right for entry in questions() if entry.right not in entry.item.key}
