import numpy as np

from foilscope.misconceptions.posterior import Pattern
from foilscope.misconceptions.variants import join_variants

# Ten items with three distractors each, so that option 3 * i + c belongs to item i.
ITEM = np.arange(30) // 3


def pattern(membership):
    inclusion = np.zeros(30)
    inclusion[list(membership)] = list(membership.values())
    return Pattern(inclusion > 0.5, 1.0, 1.0, inclusion, inclusion, inclusion, 1.0, np.zeros(4))


def members_after_joining(*memberships):
    joined = join_variants([pattern(own) for own in memberships], ITEM)
    return [np.flatnonzero(own.members).tolist() for own in joined]


RULE = {0: 1, 3: 1, 6: 0.7, 9: 0.7, 12: 0.7, 1: 0.3, 15: 0.4}


def test_other_answers_to_the_same_items_are_the_same_rule():
    variant = {1: 0.7, 4: 0.7, 7: 0.7, 20: 0.3}
    assert members_after_joining(RULE, variant) == [[0, 1, 3, 4, 6, 7, 9, 12]]


def test_a_subgroups_second_rule_is_not_absorbed():
    subgroup = {6: 0.6, 9: 0.6, 21: 0.7, 24: 0.7, 27: 0.7}
    assert members_after_joining(RULE, subgroup) == [[0, 3, 6, 9, 12]]


def test_a_set_that_the_draws_agree_on_stays_apart_though_it_shares_options():
    assert members_after_joining(RULE, {6: 1, 9: 1, 21: 1}) == [[0, 3, 6, 9, 12], [6, 9, 21]]


def test_uncertain_sets_with_nothing_in_common_stay_apart():
    assert len(members_after_joining(RULE, {2: 0.7, 5: 0.7, 8: 0.7, 20: 0.3})) == 2


def test_a_larger_set_can_be_the_variant_of_a_smaller_one():
    smaller = {1: 0.7, 4: 0.7, 7: 0.7, 21: 0.7, 24: 0.7, 27: 0.7, 9: 0.2}
    larger = {0: 1, 3: 1, 6: 0.7, 9: 0.7, 2: 0.4, 5: 0.4, 8: 0.4}
    assert members_after_joining(larger, smaller) == [[0, 1, 3, 4, 6, 7, 9, 21, 24, 27]]
