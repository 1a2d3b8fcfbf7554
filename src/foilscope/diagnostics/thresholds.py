"""How much evidence a flag needs."""

from dataclasses import dataclass, fields

import numpy as np

from foilscope.errors import InputError

# The posterior odds that a flag on the key needs at the default significance. A new key takes points away
# from some people and a second answer from nobody, so the first needs more.
_KEY_ODDS = {"wrong_key": 2.0, "two_answers": 1.5}
# Where even the strongest miss much, a lure looks like a key and the probability leans on its prior. The odds
# needed then rise, to three times as much as the mastery falls from 0.72 to 0.6.
_CAUTION_BY_MASTERY = ((0.6, 0.72), (3.0, 1.0))
_DEFAULT_SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Thresholds:
    """A flag needs both a size that matters and a test that rules out chance.

    significance       the one-sided level of the tests on a single item; it also sets `key_bar`
    rival_share        the share of the strongest people that another option must draw for a flag on the key
    discrimination     the item-rest correlation under which an item of middling difficulty is flagged
    dead_share         the share of answers under which a distractor is flagged
    dependence         how far a pair's dependence, as a correlation, must exceed the median pair's
    group_gap          the least difference between groups in an option's share, at equal ability
    group_odds         the least odds ratio between groups, at equal ability
    group_significance the chance of any false group flag in the whole test
    """

    significance: float = _DEFAULT_SIGNIFICANCE
    rival_share: float = 0.25
    discrimination: float = 0.10
    dead_share: float = 0.02
    dependence: float = 0.20
    group_gap: float = 0.05
    group_odds: float = 1.5
    group_significance: float = 0.05

    def key_bar(self, flag: str, mastery: float = 1.0) -> float:
        """The probability that `wrong_key` or `two_answers` needs. Half the significance doubles the odds.

        `mastery` is the share of the test that the strongest people get right.
        """
        caution = float(np.interp(mastery, *_CAUTION_BY_MASTERY))
        odds = caution * _KEY_ODDS[flag] * _DEFAULT_SIGNIFICANCE / self.significance
        return odds / (1 + odds)

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if name == "group_odds":
                fits, wanted = value >= 1, "1 or more"
            elif name.endswith("significance"):
                fits, wanted = 0 < value < 0.5, "between 0 and 0.5"
            else:
                fits, wanted = 0 <= value < 1, "from 0 to under 1"
            if not fits:
                raise InputError(f"The threshold {name} must be {wanted}, not {value}.")
