"""When the user is told that a fit is doubtful, and when not."""

from dataclasses import replace

import numpy as np
import pytest
from curves.simulated import kinds, truth

import foilscope as fs


@pytest.mark.parametrize(
    ("method", "n_persons", "n_items", "expected"),
    [
        ("nominal", 99, 20, ["few_people"]),
        ("nominal", 100, 20, []),
        ("cycle", 999, 20, ["cycle_overfits"]),
        ("cycle", 1_000, 19, ["cycle_overfits"]),
        ("cycle", 1_000, 20, []),
    ],
)
def test_too_few_people_or_items_are_pointed_out(method, n_persons, n_items, expected):
    responses, _ = truth("lines", 1, n_items).draw(n_persons, 1)
    assert kinds(fs.fit_curves(responses, method, cycles=1 if method == "cycle" else None)) == expected


def test_an_index_that_follows_a_guessing_habit_is_called_weak():
    """People who do not know choose either always B or always C, and Bock's model sorts them by that."""
    responses, _ = truth("lines", 2, n_items=20).draw(300, 2)
    favourites = 1 + np.arange(300, dtype=np.int8)[:, None] % 2
    habitual = replace(responses, codes=np.where(responses.codes > 0, favourites, responses.codes))
    assert "weak_trait" in kinds(fs.fit_curves(habitual, "nominal"))


def test_unrelated_ratings_are_not_called_reversed():
    responses, _ = truth("ratings", 3, n_items=16).draw(200, 3)
    responses.codes[:, :6] = np.random.default_rng(0).integers(4, size=(200, 6))
    assert "undeclared_reversed" not in kinds(fs.fit_curves(responses))


def test_a_half_reversed_scale_is_told_of_the_cause_alone():
    responses, _ = truth("ratings", 4, n_items=12).draw(200, 4)
    responses.codes[:, ::2] = 3 - responses.codes[:, ::2]
    assert kinds(fs.fit_curves(responses)) == ["undeclared_reversed"]


def test_an_anchor_gives_answers_with_no_key_their_direction():
    responses, _ = truth("lines", 5, n_items=12).draw(200, 5)
    unkeyed = replace(responses, items=tuple(replace(item, key=()) for item in responses.items))
    assert "direction_unknown" not in kinds(fs.fit_curves(unkeyed, anchor=fs.fit_curves(unkeyed)))
