"""The classical statistics and the flags as labelled tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from foilscope.diagnostics.classical import ItemStatistics
from foilscope.diagnostics.flags import FLAGS, Flag
from foilscope.diagnostics.keys import KeyPosterior
from foilscope.responses import Responses

_ITEM_COLUMNS = ("shown", "difficulty", "item_rest", "alpha_if_dropped", "omitted", "not_reached", "spoilt")


def flag_table(flags: Sequence[Flag]) -> pd.DataFrame:
    """A row per flag, with the same columns and types if there is none."""
    types = dict.fromkeys(Flag._fields, str) | {"probability": float}
    return pd.DataFrame(flags, columns=Flag._fields).astype(types)


def by_urgency(responses: Responses, flags: Sequence[Flag]) -> list[Flag]:
    """In the order of `FLAGS`, and then of the items."""
    places = {name: place for place, name in enumerate(responses.item_names)}
    return sorted(flags, key=lambda flag: (FLAGS.index(flag.flag), places[flag.item]))


def item_table(
    responses: Responses,
    stats: Sequence[ItemStatistics],
    keys: KeyPosterior,
    fit: pd.DataFrame,
    flags: pd.DataFrame,
) -> pd.DataFrame:
    """A row per item: its key, classical figures, flags, key probability and `fit`."""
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
    """A row per option: its classical figures, and the probability that it is a right answer."""
    columns: dict[str, list[np.ndarray]] = {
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
