"""The classical statistics and the flags as labelled tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.curves.result import MARKERS
from foilscope.diagnostics.classical import ItemStatistics, case_weights
from foilscope.diagnostics.flags import FLAGS, Flag
from foilscope.diagnostics.keys import KeyPosterior
from foilscope.diagnostics.totals import effective_size
from foilscope.responses import Responses

_ITEM_COLUMNS = ("shown", "difficulty", "item_rest", "alpha_if_dropped", "omitted", "not_reached", "spoilt")


def flag_table(flags: Sequence[Flag]) -> pd.DataFrame:
    types = dict.fromkeys(Flag._fields, str) | {"probability": float}
    return pd.DataFrame(flags, columns=Flag._fields).astype(types)


def by_urgency(responses: Responses, flags: Sequence[Flag]) -> list[Flag]:
    places = {name: place for place, name in enumerate(responses.item_names)}
    return sorted(flags, key=lambda flag: (FLAGS.index(flag.flag), places[flag.item]))


def item_table(
    responses: Responses,
    stats: Sequence[ItemStatistics],
    keys: KeyPosterior,
    fit: pd.DataFrame,
    flags: pd.DataFrame,
) -> pd.DataFrame:
    table = pd.DataFrame(
        {name: [getattr(one, name) for one in stats] for name in _ITEM_COLUMNS},
        index=pd.Index(responses.item_names, name="item"),
    )
    if responses.scale:
        table.insert(0, "mean", [one.mean for one in stats])
    else:
        table.insert(0, "key", [", ".join(item.key) for item in responses.items])
    kinds = flags.drop_duplicates(["item", "flag"]).groupby("item")["flag"].agg(", ".join)
    table = table.assign(
        flags=kinds.reindex(table.index, fill_value=""), key_probability=keys.key_probability
    )
    return table.join(fit.set_axis(table.index))


def option_table(responses: Responses, stats: Sequence[ItemStatistics], keys: KeyPosterior) -> pd.DataFrame:
    columns = {
        "is_key": [item.is_key for item in responses.items],
        "count": [one.counts for one in stats],
        "share": [one.shares for one in stats],
        "item_rest": [one.option_rest for one in stats],
        "lower_share": [one.lower_shares for one in stats],
        "upper_share": [one.upper_shares for one in stats],
        "right_probability": [keys.right(place, item.is_key) for place, item in enumerate(responses.items)],
    }
    return pd.DataFrame(
        {name: np.concatenate(parts) for name, parts in columns.items()}, responses.option_index
    )


@dataclass(frozen=True)
class TotalScores:
    """The scores of those who answered anything, and their case weights."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, responses: Responses) -> "TotalScores":
        """The points as graded; none if nothing is scored. A missing rating is not a low one."""
        if responses.scale:
            values, counted = responses.prorated_scores, np.isfinite(responses.prorated_scores)
        else:
            values, counted = responses.points, responses.answered & bool(responses.scored or responses.marks)
        return cls(values[counted], case_weights(responses)[counted])

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights)) if len(self.values) else np.nan

    @property
    def sd(self) -> float:
        size = effective_size(self.weights)
        if size <= 1:
            return np.nan
        variance = np.average((self.values - self.mean) ** 2, weights=self.weights)
        return float(np.sqrt(variance * size / (size - 1)))

    @property
    def distribution(self) -> pd.Series:
        """How many people have each score: whole numbers, unless they are weighted."""
        values, which = np.unique(self.values.round(6), return_inverse=True)
        people = np.bincount(which, None if (self.weights == 1).all() else self.weights)
        return pd.Series(people, index=pd.Index(values, name="score"), name="people")

    @property
    def percentiles(self) -> pd.Series:
        values = np.full(len(MARKERS), np.nan)
        if len(self.values):
            values = np.percentile(self.values, MARKERS, weights=self.weights, method="inverted_cdf")
        return pd.Series(values, index=pd.Index(MARKERS, name="percentile"), name="score")
