"""One summary of a result, shown as text in a terminal and as HTML in a notebook."""

from html import escape

import pandas as pd


class Summarised:
    """Results inherit this and supply `_summary`. Dataclasses among them need `repr=False`."""

    def _summary(self) -> tuple[list[str], pd.DataFrame | None]:
        """Return a heading and further lines, then a small table or None."""
        raise NotImplementedError

    def __repr__(self) -> str:
        lines, table = self._summary()
        if table is not None and len(table):
            lines = [*lines, table.to_string(float_format="{:.3f}".format, max_rows=30)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        """Return the summary as HTML, which notebooks ask for by this name."""
        (heading, *lines), table = self._summary()
        text = "<br>".join([f"<b>{escape(heading)}</b>", *map(escape, lines)])
        grid = ""
        if table is not None and len(table):
            grid = table.to_html(float_format="{:.3f}".format, max_rows=30)
        # These classes stop notebooks from typesetting users' dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{grid}</div>'
