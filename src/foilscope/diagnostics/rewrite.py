"""Which questions to rewrite before the test is used again, and why."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from foilscope.diagnostics.dependence import holm

# The advice for each reason, the weightiest reason first. The options concerned go between the braces.
_ADVICE = {
    "two_answers": "Option {} can pass for a right answer: make it clearly wrong.",
    "no_discrimination": "It hardly follows the other items: check that it asks one clear thing.",
    "dif": "It is much harder for one group than for another: look for content that favours one.",
    "dependent_pair": "It overlaps with another item: keep one, or make them independent.",
    "close_rival": "Able people are drawn to option {}: make sure that it is clearly wrong.",
    "misfit": "Its answers do not follow its curves: it may be read in two ways.",
    "group_difference": "Groups differ on option {}: check the wording.",
    "dead_distractor": "Almost nobody chose option {}: replace it with an error that people make.",
}
# The level at which an item's test of fit must be significant, after Holm's correction.
_MISFIT_LEVEL = 0.05
# The least root mean square gap in its shares, since a large sample makes any misfit significant.
_MISFIT_RMSD = 0.05
# The probability from which a second answer that misses its flag is still a reason to rewrite.
_CLOSE_RIVAL = 0.25


def rewrite_list(
    items: pd.DataFrame,
    flags: pd.DataFrame,
    worth_a_look: pd.DataFrame,
    serious_dif: pd.DataFrame,
    together: Sequence[Collection[str]],
) -> pd.DataFrame:
    """Return a row for each item that should be rewritten: its rank, name, reasons and advice.

    items, flags, worth_a_look, serious_dif  the tables of `Diagnosis` with these names
    together                                 the item names of each known misconception

    Items go by their weightiest reason, then by the number of reasons, then from the least discriminating.
    """
    # A question with a wrong key, or a rating item that runs the wrong way, only needs other scoring.
    runs_wrong_way = (flags["flag"] == "no_discrimination") & (flags["action"] != "drop")
    only_misscored = set(flags["item"][runs_wrong_way | (flags["flag"] == "wrong_key")])
    # Groups may hold a known misconception unequally, which is no fault of its items.
    in_a_misconception = set().union(*together)

    # item -> reason -> the options concerned
    findings: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for item, reason, option in _reasons(items, flags, worth_a_look, serious_dif):
        is_explained = reason == "group_difference" and item in in_a_misconception
        if item not in only_misscored and not is_explained:
            findings[item][reason].append(option)

    reason_ranks = {reason: rank for rank, reason in enumerate(_ADVICE)}
    discrimination = items["item_rest"].fillna(0)

    def priority(item: str) -> tuple[int, int, float, str]:
        weightiest = min(reason_ranks[reason] for reason in findings[item])
        return weightiest, -len(findings[item]), discrimination[item], item

    rows = []
    for rank, item in enumerate(sorted(findings, key=priority), start=1):
        options = findings[item]
        reasons = [reason for reason in _ADVICE if reason in options]
        advice = [_ADVICE[reason].format(" or ".join(options[reason])) for reason in reasons]
        rows.append((rank, item, ", ".join(reasons), " ".join(advice)))
    return pd.DataFrame(rows, columns=["rank", "item", "reasons", "advice"])


def _reasons(
    items: pd.DataFrame, flags: pd.DataFrame, worth_a_look: pd.DataFrame, serious_dif: pd.DataFrame
) -> Iterator[tuple[str, str, str]]:
    """Yield the item, the reason and the option of every finding. The option is empty if it has none."""
    yield from zip(flags["item"], flags["flag"], flags["option"], strict=True)

    for doubt in worth_a_look.itertuples():
        if doubt.flag == "two_answers" and doubt.probability >= _CLOSE_RIVAL:
            yield doubt.item, "close_rival", doubt.option

    for item in serious_dif["item"]:
        yield item, "dif", ""

    tested = items.dropna(subset="fit_p")
    is_significant = holm(tested["fit_p"].to_numpy()) < _MISFIT_LEVEL
    for item in tested.index[is_significant & (tested["fit_rmsd"] >= _MISFIT_RMSD)]:
        yield item, "misfit", ""
