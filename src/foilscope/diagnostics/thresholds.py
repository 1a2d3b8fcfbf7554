"""The settings that say how much evidence a flag needs."""

from dataclasses import asdict, dataclass

import numpy as np

from foilscope.errors import InputError

_DEFAULT_SIGNIFICANCE = 0.01
# The posterior odds that each flag on a key needs at the default significance. A new key takes points away
# from some people and a second answer from nobody, so the first needs more.
_KEY_ODDS = {"wrong_key": 2.0, "two_answers": 1.5}
# Those odds are multiplied by this on a hard test. Where even the strongest people miss much, a tempting
# distractor looks like a key, and the probability rests more on its prior than on the answers.
_HARD_TEST_FACTOR = 3.0
# A test is hard in full up to the first of these masteries, and not at all from the second.
_HARD_TEST_MASTERY = (0.6, 0.72)


@dataclass(frozen=True)
class Thresholds:
    """What it takes to raise each flag: both a size that matters and a test that rules out chance.

    significance        the one-sided level of the tests on a single item; it also sets `key_bar`
    rival_share         the share of the strongest people that another option must draw for a flag on the key
    discrimination      the item-rest correlation under which an item of middling difficulty is flagged
    dead_share          the share of answers under which a distractor is flagged
    dependence          how far a pair's dependence, as a correlation, must exceed the median pair's
    group_gap           the least difference between groups in an option's share, at equal ability
    group_odds          the least odds ratio between groups, at equal ability
    group_significance  the chance of any false group flag in the whole test
    """

    significance: float = _DEFAULT_SIGNIFICANCE
    rival_share: float = 0.25
    discrimination: float = 0.10
    dead_share: float = 0.02
    dependence: float = 0.20
    group_gap: float = 0.05
    group_odds: float = 1.5
    group_significance: float = 0.05

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name == "group_odds":
                is_valid, valid_range = value >= 1, "1 or more"
            elif name.endswith("significance"):
                is_valid, valid_range = 0 < value < 0.5, "between 0 and 0.5"
            else:
                is_valid, valid_range = 0 <= value < 1, "from 0 to under 1"
            if not is_valid:
                raise InputError(f"The threshold {name} must be {valid_range}, not {value}.")

    def key_bar(self, flag: str, mastery: float) -> float:
        """Return the probability that a flag on a key needs. Half the significance doubles its odds.

        flag     "wrong_key" or "two_answers"
        mastery  the share of the test that the strongest people get right
        """
        factor = float(np.interp(mastery, _HARD_TEST_MASTERY, (_HARD_TEST_FACTOR, 1.0)))
        odds = factor * _KEY_ODDS[flag] * _DEFAULT_SIGNIFICANCE / self.significance
        return odds / (1 + odds)
