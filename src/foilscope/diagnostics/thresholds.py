"""How much evidence a flag needs."""

from dataclasses import dataclass, fields

from foilscope.errors import InputError


@dataclass(frozen=True)
class Thresholds:
    """A flag needs both a size that matters and a test that rules out chance.

    significance       the one-sided level of the tests on a single item
    rival_share        the share of the strongest people that a second answer must draw
    discrimination     the item-rest correlation under which an item of middling difficulty is flagged
    dead_share         the share of answers under which a distractor is flagged
    dependence         how far a pair's dependence, as a correlation, must exceed the median pair's
    group_gap          the least difference between groups in an option's share, at equal ability
    group_odds         the least odds ratio between groups, at equal ability
    group_significance the chance of any false group flag in the whole test
    """

    significance: float = 0.01
    rival_share: float = 0.25
    discrimination: float = 0.10
    dead_share: float = 0.02
    dependence: float = 0.20
    group_gap: float = 0.05
    group_odds: float = 1.5
    group_significance: float = 0.05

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
