from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from foilscope import InputError
from foilscope.demo import demo_responses, miskeyed, planted
from foilscope.responses import Missing


@pytest.fixture(scope="module")
def crowd():
    return demo_responses(6000, seed=1)


def chose(responses, item, option):
    column = responses.codes[:, responses.item_names.index(item)]
    return column == responses.item(item).options.index(option)


def test_quiz_is_complete_and_its_keys_are_spread():
    demo = demo_responses()
    assert (demo.n_persons, demo.n_items) == (800, 24)
    assert all(item.stem and len(set(item.texts)) in (4, 5) for item in demo.items)
    keys = Counter(key for (key,) in demo.key.values())
    assert sorted(keys) == list("ABCDE")
    assert max(keys.values()) <= 6
    assert set(demo.people["section"]) == {"Morning", "Afternoon"}
    assert 0.005 < (demo.codes == Missing.BLANK).mean() < 0.02


def test_misconceptions_sit_on_distractors_of_different_items(crowd):
    assert len(planted()) == 5
    for options in planted().values():
        assert 4 <= len(dict(options)) == len(options) <= 6
        assert not any(option in crowd.key[item] for item, option in options)


def test_options_of_one_misconception_go_together_at_equal_score(crowd):
    owners = {pair: name for name, options in planted().items() for pair in options}
    choices = np.column_stack([chose(crowd, *pair) for pair in owners]).astype(float)
    trend = np.vander(crowd.sum_scores, 4)
    links = np.corrcoef((choices - trend @ np.linalg.lstsq(trend, choices)[0]).T)
    within, between = [], []
    for (first, one), (second, other) in combinations(enumerate(owners.values()), 2):
        (within if one == other else between).append(links[first, second])
    assert min(within) > max(between)


def test_the_best_students_disagree_with_the_spoilt_key(crowd):
    ((item, right),) = miskeyed().items()
    assert right not in crowd.key[item]
    assert chose(crowd, item, right)[crowd.sum_scores >= 18].mean() > 0.8


def test_note_says_what_was_planted(crowd):
    (note,) = crowd.notes
    assert note.kind == "simulated"
    assert all(name in note.message for name in [*planted(), *miskeyed(), "simulated"])


def test_seed_decides_the_students():
    assert np.array_equal(demo_responses(50, seed=3).codes, demo_responses(50, seed=3).codes)
    assert not np.array_equal(demo_responses(50, seed=3).codes, demo_responses(50, seed=4).codes)
    with pytest.raises(InputError, match="at least one student"):
        demo_responses(0)
