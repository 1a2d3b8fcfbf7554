from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

import foilscope as fs
from foilscope.core.quadrature import NODES
from foilscope.screening.copying import judge_pairs
from foilscope.screening.sheets import Sheets
from foilscope.simulate import planted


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
    rng, responses = np.random.default_rng(0), planted(300, n_items=50, n_misconceptions=4).responses
    codes, weaker = responses.codes.copy(), np.argsort(responses.sum_scores)[20:120:10]
    sources, copiers = weaker[:5], weaker[5:]
    codes[copiers] = np.where(rng.random((5, 50)) < 0.95, codes[sources], codes[copiers])
    strong = np.setdiff1d(np.arange(300), weaker)[:40]
    key = [item.options.index(item.key[0]) for item in responses.items]
    codes[strong] = np.where(rng.random((40, 50)) < 0.95, key, codes[strong])
    found = fs.find_misconceptions(replace(responses, codes=codes))
    listed = {frozenset(pair) for pair in found.similar_pairs[["person", "other_person"]].to_numpy()}
    assert listed == {frozenset(responses.persons[list(pair)]) for pair in zip(sources, copiers, strict=True)}
    assert (found.similar_pairs["adjusted_p_value"] < 0.01).all()
    assert not found.sheet_groups.iloc[strong].any()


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
