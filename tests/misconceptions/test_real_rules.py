"""Real answers, some with wrong rules that are known independently."""

import numpy as np
import pandas as pd
import pytest

import foilscope as fs


def read(shared, folder):
    return fs.read(shared / folder / "responses.csv", key=shared / folder / "key.csv")


def rules_of(shared, name):
    truth = pd.read_csv(shared / "known-rules" / name / "truth.csv", dtype=str)
    return [
        set(zip(rows["item"], rows["option"], strict=True)) for _, rows in truth.groupby("name", sort=False)
    ]


def n_showing(rule, table):
    """A set shows a rule if three or more of its options, and 60% of them, are the rule's."""
    sets = [set(zip(rows["item"], rows["option"], strict=True)) for _, rows in table.groupby("misconception")]
    return sum(len(own & rule) >= max(3, 0.6 * len(own)) for own in sets)


def test_each_rule_on_fractions_is_listed_once(shared):
    # With 120 pupils the edges of the rarer rules vary with the draws, and so with the order of the items.
    responses, rng = read(shared, "known-rules/fractions"), np.random.default_rng(0)
    separately, keeping, inverting = rules_of(shared, "fractions")
    n_listed_once = np.zeros(3)
    for order in (np.arange(16), *(rng.permutation(16) for _ in range(4))):
        found = fs.find_misconceptions(responses.conform([responses.items[place] for place in order]))
        n_listed_once[0] += n_showing(separately, found.options) == 1
        n_listed_once[1] += n_showing(keeping, found.options) == 1
        n_listed_once[2] += n_showing(inverting, found.options) + n_showing(inverting, found.leads) == 1
        assert np.count_nonzero(found.sheet_groups) <= 2, "pupils who share a rule did not copy"
    assert (n_listed_once >= [4, 3, 2]).all()


@pytest.mark.parametrize("name", ["kids_arc", "probability"])
def test_a_rule_among_typed_or_drawn_answers_is_found(shared, name):
    found = fs.find_misconceptions(read(shared, f"known-rules/{name}"))
    assert n_showing(rules_of(shared, name)[0], found.options) >= 1
    assert "(other answers)" not in {*found.options["option"], *found.common_errors["option"]}


def test_a_rule_that_is_low_ability_is_a_common_error(shared):
    found = fs.find_misconceptions(read(shared, "known-rules/balance"))
    top = found.common_errors.head(4)
    assert set(zip(top["item"], top["option"], strict=True)) == rules_of(shared, "balance")[0]
    assert not found.sheet_groups.any()


def test_repeated_rows_of_a_short_test_make_no_finding(shared):
    found = fs.find_misconceptions(read(shared, "data/spm"))
    assert found.options.empty
    assert np.count_nonzero(found.sheet_groups) > 100


def test_hard_last_items_are_no_filled_ending_and_prevalence_is_a_direct_count(shared):
    responses = read(shared, "data/icar16")
    found, frame = fs.find_misconceptions(responses), responses.to_frame()
    assert len(found.summary) >= 2
    for row in found.summary.itertuples():
        own = found.options[found.options["misconception"] == row.misconception]
        chosen = sum(frame[item] == option for item, option in zip(own["item"], own["option"], strict=True))
        answered = frame[own["item"].unique()].notna().sum(axis=1)
        assert row.prevalence == pytest.approx((chosen >= np.maximum(2, answered / 2))[answered >= 2].mean())
    filled = found.lookalikes["detail"][found.lookalikes["kind"] == "filled endings"]
    assert all(int(detail.split()[1]) < 0.05 * len(frame) for detail in filled)


def test_copied_sheets_in_a_real_class_are_listed(shared):
    assert np.count_nonzero(fs.find_misconceptions(read(shared, "data/sphere_fci")).sheet_groups) > 80
