"""Which questions to rewrite before the test is used again, and why."""

from collections.abc import Collection, Sequence

import pandas as pd

from foilscope.diagnostics.dependence import holm

# Reasons by rank, the weightiest first. A wrong key is none: the question only needs its right key.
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
# An item misfits when its test is significant after Holm's correction, and its shares are off by this much.
_MISFIT_LEVEL = 0.05
_MISFIT_RMSD = 0.05
# A second answer that misses its flag is still a reason from this probability.
_CLOSE_RIVAL = 0.25


def rewrite_list(
    items: pd.DataFrame,
    flags: pd.DataFrame,
    worth_a_look: pd.DataFrame,
    serious_dif: pd.DataFrame,
    together: Sequence[Collection[str]],
) -> pd.DataFrame:
    """A row per item: rank, item, reasons and advice.

    items, flags, worth_a_look, serious_dif  the tables of `Diagnosis`
    together                                 the item names of each known misconception

    Items go by their weightiest reason, then by the number of reasons, then from the least discriminating.
    Groups may hold a known misconception unequally, which is no fault of its items.
    """
    tested = items.dropna(subset="fit_p")
    is_significant = holm(tested["fit_p"].to_numpy()) < _MISFIT_LEVEL
    misfits = tested[is_significant & (tested["fit_rmsd"] >= _MISFIT_RMSD)]
    second_answers = worth_a_look[worth_a_look["flag"] == "two_answers"]
    rivals = second_answers[second_answers["probability"] >= _CLOSE_RIVAL]
    # A rating item that runs the wrong way needs other scoring, like a question with a wrong key.
    is_contrary = (flags["flag"] == "no_discrimination") & (flags["action"] != "drop")
    rescored = set(flags["item"][is_contrary | (flags["flag"] == "wrong_key")])
    findings = [
        *zip(flags["item"], flags["flag"], flags["option"], strict=True),
        *((row.item, "close_rival", row.option) for row in rivals.itertuples()),
        *((name, "dif", "") for name in serious_dif["item"]),
        *((name, "misfit", "") for name in misfits.index),
    ]
    # For each item and reason, the options concerned.
    options: dict[str, dict[str, list[str]]] = {}
    for name, reason, option in findings:
        explained = reason == "group_difference" and any(name in names for names in together)
        if name not in rescored and not explained:
            options.setdefault(name, {}).setdefault(reason, []).append(option)

    ranks, discrimination, rows = list(_ADVICE), items["item_rest"].fillna(0), []
    for name, by_reason in options.items():
        reasons = sorted(by_reason, key=ranks.index)
        advice = " ".join(_ADVICE[reason].format(" or ".join(by_reason[reason])) for reason in reasons)
        order = (ranks.index(reasons[0]), -len(reasons), discrimination[name])
        rows.append((order, name, ", ".join(reasons), advice))
    ranked = [(rank, *row[1:]) for rank, row in enumerate(sorted(rows), 1)]
    return pd.DataFrame(ranked, columns=["rank", "item", "reasons", "advice"])
