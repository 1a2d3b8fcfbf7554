"""What the search does differently with many people or many items."""

import numpy as np

import foilscope as fs
from foilscope.misconceptions.sample import sheets_to_search
from foilscope.misconceptions.shortlist import MOST_ITEMS
from foilscope.simulate import match_planted, planted, planted_course


def test_overlapping_sets_stay_apart_when_the_chains_move_on_to_more_people(option_sets):
    truth = planted(3000, seed=4, n_items=20, n_misconceptions=7, overlap=0.3)
    reported = list(option_sets(fs.find_misconceptions(truth.responses)).values())
    assert match_planted(truth.sets, reported) == (7, 0)


def test_a_thinned_sample_keeps_each_persons_sittings_together():
    responses = planted_course(90, n_items=8, n_misconceptions=1, absent=0.2).responses
    sample = sheets_to_search(responses).sample()
    parts = [sample.thinned(3, offset) for offset in range(3)]
    assert sorted(np.concatenate([part.rows for part in parts])) == sorted(sample.rows)
    for part in parts:
        persons, is_later = responses.persons[part.rows], part.earlier >= 0
        assert is_later.sum() == persons.duplicated().sum() > 10
        assert persons[is_later].equals(persons[part.earlier[is_later]])


def test_a_long_test_is_searched_on_the_items_that_matter_and_those_of_known_sets():
    truth = planted(1500, seed=2, n_items=400, n_misconceptions=4)
    names = np.array(truth.responses.item_names)
    searched = set(names[sheets_to_search(truth.responses).categories.items])
    assert len(searched) == MOST_ITEMS
    assert {item for own in truth.sets for item, _ in own} <= searched

    left_out = int(np.flatnonzero(~np.isin(names, list(searched)))[0])
    wrong = int(np.flatnonzero(~truth.responses.items[left_out].is_key)[0])
    assert left_out in sheets_to_search(truth.responses, {(left_out, wrong)}).categories.items


def test_choosing_the_items_makes_no_finding_of_noise():
    found = fs.find_misconceptions(planted(150, seed=5, n_items=600, n_misconceptions=0).responses)
    assert found.summary.empty
    assert found.leads["probability"].lt(0.4).all()
    (note,) = (note for note in found.notes if note.kind == "items_shortlisted")
    assert "120 items, of 600" in note.message
