"""Figures of the misconceptions found, and of how they differ between groups and occasions."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.misconceptions import BANDS, EVERYONE, Comparison, Misconceptions
from foilscope.notes import listing
from foilscope.plots.style import (
    INK,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    figure,
    item_label,
    plain,
    short,
)

_LONGEST_LABEL = 84

_LEGEND_ON_TOP = {"orientation": "h", "x": 0, "y": 1.0, "yanchor": "bottom"}
_SYMBOLS = ("circle-open", "circle", "diamond", "square", "triangle-up", "x")
_COLOURS = (MUTED, POSITIVE, *SERIES_COLOURS)
_SHARE = "Share with its options"


def option_slopes(found: Misconceptions, name: str) -> go.Figure:
    """One misconception's options, with each slope's 95% interval. Hollow marks are less sure to belong."""
    rows = _rows(found.options, name)
    labels = [
        plain(short(f"{item_label(found.responses.item(item), 20)}: {text or option}", 52), 26)
        for item, option, text in zip(rows["item"], rows["option"], rows["text"], strict=True)
    ]
    fig = _rows_figure(labels, "Slope (log odds per SD)")
    steady = rows["stability"] >= 0.85
    fig.add_scatter(
        **_intervals(rows, "slope"),
        y=list(range(len(rows))),
        marker={"color": NEGATIVE, "size": 11, "symbol": np.where(steady, "circle", "circle-open").tolist()},
        customdata=rows[["stability", "chosen"]].round(3).to_numpy().tolist(),
        hovertemplate="Slope %{x:.2f}<br>Chance that it belongs: %{customdata[0]:.0%}"
        "<br>Chosen by %{customdata[1]:.0%}<extra></extra>",
    )
    return fig.update_xaxes(rangemode="tozero", zeroline=True)


def prevalence(found: Misconceptions) -> go.Figure:
    """How many people show each misconception, beside how many ability alone would lead to its options."""
    rows = found.summary
    if rows.empty:
        raise InputError("There is no misconception to draw.")
    labels = [plain(short(name, _LONGEST_LABEL), 22) for name in rows["misconception"]]
    fig = _rows_figure(labels, "Chose it on half its items or more")
    shared = {"y": list(range(len(rows))), "hovertemplate": "%{x:.1%}"}
    fig.add_scatter(
        **_intervals(rows, "prevalence"), **shared, name="Observed", marker={"color": NEGATIVE, "size": 11}
    )
    fig.add_scatter(
        x=rows["prevalence_by_chance"].round(4).tolist(),
        **shared,
        mode="markers",
        name="From ability alone",
        marker={"color": INK, "size": 9, "symbol": "diamond-open"},
    )
    return _in_percent(fig)


def share_by_score(found: Misconceptions, name: str) -> go.Figure:
    """How many people chose how much of a misconception at each total score, and what is expected there."""
    _rows(found.summary, name)
    shares = found.person_scores[f"{name}_share"].to_numpy()
    expected_shares = found.person_scores[f"{name}_expected"].to_numpy()
    answered = ~np.isnan(shares)
    tenth = np.minimum(found.shares_right[answered] * 10, 9).astype(int)
    twentieth = (shares[answered] * 20).round().astype(int)
    table = np.bincount(tenth * 21 + twentieth, minlength=10 * 21).reshape(10, 21)
    tenths, twentieths = np.nonzero(table)
    counts = table[tenths, twentieths]
    occupied = np.unique(tenths)
    expected = np.bincount(tenth, expected_shares[answered])[occupied] / table.sum(axis=1)[occupied]
    fig = figure(height=380, x_title="Total score, in tenths of the test", y_title=plain(_SHARE, 26))
    fig.add_scatter(
        x=((tenths + 0.5) / 10).tolist(),
        y=(twentieths / 20).tolist(),
        mode="markers",
        name="People, by area",
        marker={
            "color": POSITIVE,
            "size": (3 + 30 * np.sqrt(counts / counts.max(initial=1))).round(1).tolist(),
        },
        customdata=counts.tolist(),
        hovertemplate="%{customdata:,} people<extra></extra>",
    )
    fig.add_scatter(
        x=((occupied + 0.5) / 10).tolist(),
        y=expected.round(3).tolist(),
        mode="lines",
        name="Expected at that score",
        line={"color": INK},
        hovertemplate="%{y:.0%}<extra></extra>",
    )
    fig.update_xaxes(tickformat=".0%", range=[0, 1]).update_yaxes(tickformat=".0%", range=[-0.09, 1.09])
    return fig.update_layout(legend=_LEGEND_ON_TOP)


def comparison(compared: Comparison, name: str) -> go.Figure:
    """One misconception's mean share in each group, on each occasion, with 95% intervals."""
    rows = _rows(compared.levels, name)
    groups, occasions = list(rows["group"].unique()), list(rows["occasion"].unique())
    title = _SHARE + ": all at each sitting" * (len(occasions) > 1)
    fig = _rows_figure([_group_label(group) for group in groups], title, 14 * len(occasions) + 20)
    for at, occasion in enumerate(occasions):
        own = rows[rows["occasion"] == occasion]
        style = at if len(occasions) > 1 else 1
        fig.add_scatter(
            **_intervals(own, "share"),
            y=_side_by_side(np.arange(len(own)), at, len(occasions)),
            name=plain(occasion),
            marker=_marker(style),
            customdata=own["n"].tolist(),
            hovertemplate="%{x:.1%}, %{customdata:,} people<extra></extra>",
        )
    return _in_percent(fig)


def changes(compared: Comparison, group: str = EVERYONE) -> go.Figure:
    """Every misconception's change from the first occasion to the last, as observed and at equal scores."""
    rows = _changes_of(compared, compared.headline, group)
    rows = rows[rows["to"] == compared.occasions[-1]]
    whom = "people with both sittings" if (rows["students"] == "matched").all() else "all at each sitting"
    labels = [plain(short(name, _LONGEST_LABEL), 22) for name in rows["misconception"]]
    span = f"{short(compared.occasions[0], 20)} to {short(compared.occasions[-1], 20)}"
    fig = _rows_figure(labels, plain(f"Change in share, {span}: {whom}", 60), 44)
    for at, (column, wording) in enumerate(
        {"change": "Observed", "adjusted": "At equal total scores"}.items()
    ):
        fig.add_scatter(
            **_intervals(rows, column),
            y=_side_by_side(np.arange(len(rows)), at, 2),
            name=wording,
            marker=_marker(at),
            hovertemplate="%{x:+.1%}<extra></extra>",
        )
    fig.add_vline(0, line={"color": MUTED, "width": 1})
    return _in_percent(fig)


def gain_by_band(compared: Comparison, name: str, group: str = EVERYONE) -> go.Figure:
    """The share of a misconception that is gone on a later occasion, by third of the first score."""
    rows = _rows(_changes_of(compared, compared.changes, group), name)
    # Beside the matched, the gain of all would add only the effect of who stayed away.
    paired = compared.headline.query("group == @group and students == 'matched'")["to"]
    rows = rows[(rows["students"] != "all") | ~rows["to"].isin(paired)]
    wording = {"all": "All students", "matched": "With both sittings"}
    wording |= {band: f"{band.capitalize()} at first" for band in BANDS}
    kinds, later = list(rows["students"].unique()), list(rows["to"].unique())
    fig = _rows_figure([wording[kind] for kind in kinds], "Gain: 1 − after / before", 14 * len(later) + 20)
    for at, occasion in enumerate(later):
        own = rows[rows["to"] == occasion]
        fig.add_scatter(
            **_intervals(own, "gain"),
            y=_side_by_side(own["students"].map(kinds.index).to_numpy(int), at, len(later)),
            name=plain(occasion),
            marker=_marker(at + 1),
            hovertemplate="%{x:.0%}<extra></extra>",
        )
    fig.add_vline(0, line={"color": MUTED, "width": 1})
    return _in_percent(fig)


def _changes_of(compared: Comparison, table: pd.DataFrame, group: str) -> pd.DataFrame:
    if table.empty:
        raise InputError("A change needs a misconception and two occasions.")
    rows = table[table["group"] == group]
    if rows.empty:
        raise InputError(f"There is no group {group}. The groups are {listing(compared.groups) or 'none'}.")
    return rows


def _side_by_side(places: Ints, series: int, n_series: int) -> list[float]:
    """Heights that set several series a little apart within each row."""
    return (places + 0.6 * (series + 0.5) / n_series - 0.3).round(2).tolist()


def _in_percent(fig: go.Figure) -> go.Figure:
    return fig.update_xaxes(rangemode="tozero", tickformat=".1~%").update_layout(legend=_LEGEND_ON_TOP)


def _rows(table: pd.DataFrame, name: str) -> pd.DataFrame:
    rows = table[table["misconception"] == name]
    if rows.empty:
        there = listing(table["misconception"].unique()) or "none"
        raise InputError(f"There is no misconception {name}. There are: {there}.")
    return rows


def _rows_figure(labels: list[str], x_title: str, row_height: int = 34) -> go.Figure:
    lines = max(label.count("<br>") + 1 for label in labels)
    fig = figure(height=100 + len(labels) * max(row_height, 17 * lines + 8), x_title=x_title)
    ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "ticklabelstandoff": 6}
    return fig.update_yaxes(**ticks, range=[len(labels) - 0.5, -0.5], showgrid=False)


def _intervals(rows: pd.DataFrame, column: str) -> dict:
    value = rows[column]
    above, below = (rows[f"{column}_high"] - value).round(4), (value - rows[f"{column}_low"]).round(4)
    bars = {
        "array": above.tolist(),
        "arrayminus": below.tolist(),
        "color": MUTED,
        "width": 0,
        "thickness": 1.5,
    }
    return {"x": value.round(4).tolist(), "error_x": bars, "mode": "markers"}


def _marker(style: int) -> dict:
    return {"color": _COLOURS[style % len(_COLOURS)], "symbol": _SYMBOLS[style % len(_SYMBOLS)], "size": 10}


def _group_label(group: str) -> str:
    return "Everyone" if group == EVERYONE else plain(short(group, _LONGEST_LABEL), 22)
