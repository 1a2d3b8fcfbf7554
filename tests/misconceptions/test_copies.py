"""How copied sheets are kept out of the search and its findings."""

from dataclasses import replace

import numpy as np

import foilscope as fs
from foilscope.misconceptions import discovery
from foilscope.misconceptions.likeness import Likeness
from foilscope.misconceptions.posterior import Pattern
from foilscope.misconceptions.sample import sheets_to_search
from foilscope.screening.copy_groups import copy_group
from foilscope.simulate import planted
from foilscope.simulate.wrong_rule import class_with_rule


def test_the_model_is_sampled_again_without_the_copies(monkeypatch):
    sizes, run_chains = [], discovery.run_chains

    def counting(sample, *arguments):
        sizes.append(len(sample.rows))
        return run_chains(sample, *arguments)

    monkeypatch.setattr(discovery, "run_chains", counting)
    found = fs.find_misconceptions(planted(300, n_misconceptions=0, copied=0.15, n_sources=1).responses)
    assert sizes[0] > 285 > 265 > sizes[1]
    assert found.options.empty


def test_one_sheet_of_a_pair_is_searched_and_all_of_a_larger_group():
    rng, responses = np.random.default_rng(0), planted(300, n_items=50, n_misconceptions=0).responses
    codes, (first, second) = responses.codes.copy(), np.argsort(responses.sum_scores)[[100, 110]]
    copiers = np.setdiff1d(np.arange(10), [first, second])[:7]
    codes[copiers] = np.where(rng.random((7, 50)) < 0.9, codes[[first] + [second] * 6], codes[copiers])
    rows = Likeness(sheets_to_search(replace(responses, codes=codes))).independent_sample().rows
    assert np.isin([first, copiers[0]], rows).sum() == 1
    assert np.isin([second, *copiers[1:]], rows).sum() >= 6


def test_a_long_set_is_put_down_to_copying_only_where_people_copied():
    responses, rule, _ = class_with_rule(400, n_rule_items=13, n_items=40)
    searched = sheets_to_search(responses)
    pairs = zip(searched.categories.item, searched.categories.option, strict=True)
    members = np.array(
        [c >= 0 and (responses.item_names[i], responses.items[i].options[c]) in rule for i, c in pairs]
    )
    pattern = Pattern(members, 1.0, 1.0, members * 1.0, members * 1.0, members * 0.1, 1.0, np.zeros(4))
    likeness = Likeness(searched)
    assert likeness.find_copies([pattern]) == []
    likeness.copy_groups.append(np.arange(5))
    assert likeness.find_copies([pattern]) == [pattern]


def test_a_further_group_of_copies_needs_less_evidence_than_the_first():
    n_groups = {False: 0, True: 0}
    for seed in range(12):
        rng, responses = (
            np.random.default_rng(seed),
            planted(200, seed=seed, n_items=16, n_misconceptions=0).responses,
        )
        codes = responses.codes.copy()
        codes[:6] = np.where(
            rng.random((6, 16)) < 0.9, codes[np.argsort(responses.sum_scores)[80]], codes[:6]
        )
        searched = sheets_to_search(replace(responses, codes=codes))
        suspects = np.flatnonzero(searched.rows < 6)
        for others_copied in n_groups:
            copies = copy_group(searched.sheets, suspects, np.zeros(16, bool), others_copied=others_copied)
            n_groups[others_copied] += len(copies) >= 4
    assert n_groups[True] >= n_groups[False] + 4
