"""Typed and drawn answers: frequent ones are options, and rare wrong ones are pooled."""

import pandas as pd
import pytest

import foilscope as fs
from foilscope import demo
from foilscope.responses import MAX_OPTIONS

COMMON = ["7/12"] * 12 + ["2/7"] * 6 + ["1/12"] * 3
RARE = ["5/9", "5/9", "13", "8/3", "ask Zebulon"]


def typed(cells, key="7/12", **options):
    frame = pd.DataFrame({"Q1": cells, "Q2": (list("ABC") * len(cells))[: len(cells)]})
    return fs.read(frame, None if key is None else {"Q1": key, "Q2": "A"}, **options)


@pytest.mark.parametrize("key", ["7/12", None])
def test_rare_answers_are_pooled(key):
    r = typed(COMMON + RARE, key)
    item = r.items[0]
    assert dict(zip(item.options, r.counts[0], strict=True)) == {
        "1/12": 3,
        "2/7": 6,
        "7/12": 12,
        item.pooled: 5,
    }
    assert not r.items[1].pooled


def test_a_key_that_few_typed_stays_an_option():
    r = typed(COMMON + RARE, "8/3")
    assert (r.key["Q1"], r.to_frame()["Q1"].tolist().count("8/3")) == (("8/3",), 1)


def test_answers_beyond_the_limit_are_pooled():
    r = typed(["right"] * 50 + [f"wrong {n}" for n in range(150)] * 3, "right")
    assert (r.n_options[0], r.counts[0][-1]) == (MAX_OPTIONS, 3 * (150 - 98))


def test_a_letter_that_few_chose_is_not_pooled():
    r = typed(list("A" * 30 + "BCDEFGHJ"), "A")
    assert (r.items[0].options, r.items[0].pooled) == (tuple("ABCDEFGHJ"), "")


@pytest.mark.parametrize("n_people", [8, 15, 30, 60])
def test_options_in_words_that_few_chose_are_not_pooled(n_people):
    quiz = demo.demo_responses(n_people)
    r = fs.read(demo.canvas_table(quiz))
    assert [sorted(counts) for counts in r.counts] == [sorted(counts[counts > 0]) for counts in quiz.counts]
    assert not any(item.pooled for item in r.items)


def test_new_rare_answers_fall_into_the_pooled_option():
    items = typed(COMMON + RARE).items
    new = ["2/7", "99/4", "7/12"]
    for r in (typed(new, None, expect=items), typed(new)):
        assert r.conform(items).to_frame()["Q1"].tolist() == ["2/7", items[0].pooled, "7/12"]


@pytest.mark.parametrize("name", ["fractions", "kids_arc", "probability", "balance"])
def test_real_open_answers(shared, name):
    folder = shared / "known-rules" / name
    cells, key, truth = (
        pd.read_csv(folder / f"{part}.csv", dtype=str) for part in ("responses", "key", "truth")
    )
    r = fs.read(folder / "responses.csv", folder / "key.csv")
    assert r.item_names == fs.read(folder / "responses.csv").item_names == list(cells)
    assert (
        r.sum_scores.tolist() == (cells.to_numpy(object) == key["key"].to_numpy(object)).sum(axis=1).tolist()
    )
    assert set(zip(truth["item"], truth["option"], strict=True)) <= set(r.option_index)
