import numpy as np
import pytest
from scipy.stats import skew

import foilscope as fs
from foilscope.simulate import match_planted, planted, planted_course


def test_the_standard_design():
    truth = planted(20_000, seed=1)
    keys = {(item, labels[0]) for item, labels in truth.responses.key.items()}
    assert [len(own) for own in truth.sets] == [len({item for item, _ in own}) for own in truth.sets]
    assert {len(own) for own in truth.sets} <= {3, 4, 5, 6}
    assert len(keys.union(*truth.sets)) == 30 + sum(map(len, truth.sets))
    assert np.corrcoef(truth.holdings.T)[np.triu_indices(8, 1)] == pytest.approx(0.2, abs=0.03)
    assert planted(50, seed=1).sets == truth.sets


def test_departures_have_their_effect():
    plain, skewed, guessed = (
        planted(4000, **d).responses.sum_scores for d in ({}, {"skew": 1.5}, {"guessing": 1})
    )
    assert skew(skewed) > skew(plain) + 0.2
    assert guessed.mean() == pytest.approx(6, abs=0.2)
    shared = planted(10, overlap=0.5).sets
    assert len(set().union(*shared)) < sum(map(len, shared))
    with pytest.raises(fs.InputError):
        planted(10, n_items=4)


def test_a_course_changes_only_its_first_misconception():
    course = planted_course(10_000, change=-0.7)
    assert np.subtract(*np.split(course.holdings, 2)).mean(axis=0) == pytest.approx([0.7] + [0] * 7, abs=0.03)


def test_the_matching_rule():
    assert match_planted([{1, 2, 3, 4, 5}, {6, 7, 8}], [{1, 2, 3}, {6, 7, 9, 10}, {8, 11, 12}]) == (1, 1)
