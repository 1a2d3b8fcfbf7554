from dataclasses import replace

import numpy as np
import pytest

import foilscope as fs
from foilscope.misconceptions.sampler import habits
from foilscope.responses import Item, Responses
from foilscope.screening.endings import FillingRates
from foilscope.simulate import match_planted, planted

FOUR_OPTIONS = {"n_options": 4, "guessing": 0.2}


def moved(truth, places, letters):
    """The first misconception's items put at `places`, with its options under `letters`."""
    responses, members = truth.responses, sorted(truth.sets[0])
    order = [at for at, name in enumerate(responses.item_names) if name not in dict(members)]
    items, wanted = list(responses.items), set()
    for (name, label), place, letter in zip(members, places, letters, strict=True):
        at, swap = responses.item_names.index(name), {label: letter, letter: label}
        options, key = (
            tuple(swap.get(old, old) for old in own) for own in (items[at].options, items[at].key)
        )
        items[at] = Item(name, options, key)
        order.insert(place, at)
        wanted.add((name, letter))
    return Responses.from_codes(responses.codes[:, order], [items[at] for at in order]), wanted


def filled_with_c(responses, share):
    rng = np.random.default_rng(0)
    stop = np.where(
        rng.random((responses.n_persons, 1)) < share, rng.integers(20, 30, (responses.n_persons, 1)), 30
    )
    c = np.array([item.options.index("C") for item in responses.items], dtype=np.int8)
    return replace(responses, codes=np.where(np.arange(30) >= stop, c, responses.codes))


def test_filling_in_one_letter_is_no_misconception(monkeypatch):
    responses = planted(1000, seed=5, n_misconceptions=0, hurried=0.4, **FOUR_OPTIONS).responses
    found = fs.find_misconceptions(responses)
    assert found.options.empty
    assert "filled endings" in found.lookalikes["kind"].tolist()
    never = FillingRates(np.tile(np.eye(3), (30, 1, 1)), letter_chances=np.full(4, 0.25))
    monkeypatch.setattr(habits, "first_filling_rates", lambda *_: never)
    monkeypatch.setattr(habits, "draw_filling_rates", lambda *_: never)
    assert len(fs.find_misconceptions(responses).options), "these data no longer pose as a misconception"


def test_a_letter_of_ones_own_and_whole_sheets_are_filling_and_not_copies():
    responses = planted(600, n_misconceptions=0, hurried=0.4, ending="own letter").responses
    found = fs.find_misconceptions(
        replace(responses, codes=np.r_[responses.codes[:-20], np.full((20, 30), 2)])
    )
    assert found.options.empty
    assert "filled endings" in found.lookalikes["kind"].tolist()


@pytest.mark.parametrize(("places", "letters"), [((26, 27, 28, 29), "ACBD"), ((3, 14, 27), "CCC")])
def test_real_ones_on_late_items_or_of_one_letter_are_found_on_a_speeded_test(places, letters, option_sets):
    truth = planted(1200, n_misconceptions=1, sizes=(len(places),) * 2, strength=(1.5, 1.5))
    responses, wanted = moved(truth, places, letters)
    found = fs.find_misconceptions(filled_with_c(responses, 0.4))
    assert match_planted([wanted], list(option_sets(found).values())) == (1, 0)
