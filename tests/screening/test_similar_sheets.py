from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

import foilscope as fs
from foilscope.core.quadrature import NODES
from foilscope.screening.sheets import Sheets
from foilscope.screening.similar_pairs import closest_pairs, judge_pairs
from foilscope.simulate import match_planted, planted


def test_a_pairs_p_value_is_binomial_where_all_wrong_answers_are_equally_likely():
    choices = np.zeros((2, 20), dtype=np.int8)
    choices[0, :10], choices[1, :8], choices[1, 8:10] = 1, 1, 2
    sheets = Sheets(choices, np.arange(2), np.full((20, 4, len(NODES)), np.log(0.25)))
    no_letters, explained = np.full((20, 4), -1), np.zeros((20, 4), dtype=bool)
    pair = np.array([0]), np.array([1])
    assert judge_pairs(sheets, *pair, no_letters, explained).p_value[0] == pytest.approx(
        binom.sf(7, 10, 0.25)
    )
    explained[:3, 1] = True
    assert judge_pairs(sheets, *pair, no_letters, explained).p_value[0] == pytest.approx(binom.sf(4, 7, 0.25))


def test_pairs_who_copied_are_listed_and_strong_students_are_not():
    rng, truth = np.random.default_rng(0), planted(300, n_items=50, n_misconceptions=4)
    responses = truth.responses
    codes, weaker = responses.codes.copy(), np.argsort(responses.sum_scores)[20:120:10]
    sources, copiers = weaker[:5], weaker[5:]
    codes[copiers] = np.where(rng.random((5, 50)) < 0.95, codes[sources], codes[copiers])
    strong = np.setdiff1d(np.arange(300), weaker)[:40]
    key = [item.options.index(item.key[0]) for item in responses.items]
    codes[strong] = np.where(rng.random((40, 50)) < 0.95, key, codes[strong])
    found = fs.find_misconceptions(replace(responses, codes=codes))
    listed = {frozenset(pair) for pair in found.similar_pairs[["person", "other_person"]].to_numpy()}
    # The weakest source gives the wrong answers that anyone so weak would, so its pair is near the bar.
    assert listed <= {frozenset(responses.persons[list(pair)]) for pair in zip(sources, copiers, strict=True)}
    assert len(listed) >= 4
    assert (found.similar_pairs["adjusted_p_value"] < 0.01).all()
    assert not found.sheet_groups.iloc[strong].any()
    by_name = found.options.groupby("misconception")
    sets = [set(zip(rows["item"], rows["option"], strict=True)) for _, rows in by_name]
    assert match_planted(truth.sets, sets)[0] >= 2, "a few copies must not hide what their sources hold"


def test_repeated_rows_of_a_short_test_make_no_finding_and_still_count():
    responses = planted(400, n_items=10, n_options=6, n_misconceptions=0).responses
    again = np.flatnonzero(responses.sum_scores <= 5)
    codes = np.r_[responses.codes, responses.codes[again], responses.codes[again[::2]]]
    repeated = fs.Responses.from_codes(codes, responses.items)
    found = fs.find_misconceptions(repeated)
    assert found.options.empty
    assert np.count_nonzero(found.sheet_groups.iloc[400:]) > 0.85 * (len(codes) - 400)
    error = found.common_errors.iloc[0]
    assert error["share"] == pytest.approx((repeated.to_frame()[error["item"]] == error["option"]).mean())


def test_honest_sheets_that_happen_to_be_equal_are_no_repeats():
    responses = planted(2000, n_items=8, n_options=4, n_misconceptions=2).responses
    assert len(np.unique(responses.codes, axis=0)) < 1600
    assert not fs.find_misconceptions(responses).sheet_groups.any()


def test_the_closest_pairs_are_those_of_a_direct_comparison():
    rng = np.random.default_rng(1)
    choices = rng.integers(-1, 4, size=(600, 24)).astype(np.int8)
    choices[550:] = np.where(rng.random((50, 24)) < 0.9, choices[100:150], choices[550:])
    person = np.arange(600) // 2
    sources, copies = closest_pairs(Sheets(choices, person, np.full((24, 4, 25), np.log(0.25))))

    is_compared = (choices[:, None] > 0) & (choices >= 0)
    ratios = (np.log(0.2 + 0.8 * (choices[:, None] == choices) / 0.251) * is_compared).sum(axis=2)
    ratios[person[:, None] >= person] = -np.inf
    assert set(np.flatnonzero(ratios.max(axis=0) > 3.1)) <= set(copies) >= set(range(550, 600))
    assert ratios[sources, copies] == pytest.approx(ratios.max(axis=0)[copies], abs=0.1)
    assert ratios[sources, copies].min() > 2.9
