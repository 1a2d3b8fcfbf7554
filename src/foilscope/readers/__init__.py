"""From a file or a data frame to `Responses`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.responses import Item, Responses


def read(
    source: str | Path | pd.DataFrame, key: str | Path | Mapping | None = None, *, scale: bool = False
) -> Responses:
    """Read a table with a column per item."""
    if not isinstance(source, pd.DataFrame):
        source = pd.read_csv(source, dtype=str, keep_default_na=False, na_values=[""])
    if isinstance(key, str | Path):
        key = dict(pd.read_csv(key, dtype=str, keep_default_na=False).to_numpy()[:, :2])
    keys = {str(name): v if isinstance(v, list | tuple) else [v] for name, v in (key or {}).items()}
    if unknown := set(keys) - set(map(str, source.columns)):
        raise InputError(f"The key names items that match no column: {listing(sorted(unknown))}.")
    items, columns = [], []
    for name in source.columns:
        cells = source[name].map(str, na_action="ignore")
        right = tuple(map(str, keys.get(str(name), ())))
        options = tuple(sorted({*cells.dropna(), *right}))
        items.append(Item(str(name), options, right, weights=tuple(map(float, options)) if scale else ()))
        columns.append(pd.Index(options).get_indexer(cells))
    return Responses.from_codes(np.column_stack(columns), items, scale=scale)
