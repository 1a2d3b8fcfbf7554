"""Figures of the misconceptions found, and of how they differ between groups and occasions.

Most have labelled rows, with a mark and its 95% interval in each; `_rows_figure` lays those out.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foilscope.errors import InputError
from foilscope.groups import EVERYONE
from foilscope.misconceptions import BANDS, Comparison, Misconceptions
from foilscope.notes import listing
from foilscope.plots.style import (
    INK,
    LEGEND_ON_TOP,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    ZERO_LINE,
    Properties,
    Trace,
    axis,
    error_bars,
    figure,
    group_label,
    item_label,
    named_ticks,
    plain,
    rounded,
    scatter,
    short,
)

# The chance of belonging to its misconception from which an option's mark is filled and not hollow.
_SURE_TO_BELONG = 0.85
# The steps in which `share_by_score` counts people: tenths of the test, and twentieths of the share.
_SCORE_BINS = 10
_SHARE_STEPS = 20
# The share of a row's height over which its series are spread.
_SERIES_SPREAD = 0.6
# The marks of the series in a row. The first, hollow and grey, is for what the others are compared with.
_SYMBOLS = ("circle-open", "circle", "diamond", "square", "triangle-up", "x")
_COLOURS = (MUTED, POSITIVE, *SERIES_COLOURS)

_SHARE_TITLE = "Share with its options"
_STUDENTS = {
    "all": "All students",
    "matched": "With both sittings",
    **{band: f"{band.capitalize()} at first" for band in BANDS},
}


def option_slopes(found: Misconceptions, name: str) -> go.Figure:
    """Draw how much one misconception raises the log odds of each of its options, with 95% intervals.

    A hollow mark is an option whose chance of belonging is under 85%.

    found  a result of `find_misconceptions`
    name   the misconception's name
    """
    options = _rows_of(found.options, name)
    labels = []
    for item, option, text in zip(options["item"], options["option"], options["text"], strict=True):
        question = item_label(found.responses.item(item), 20)
        label = short(f"{question}: {text or option}", 52)
        labels.append(plain(label, width=26))
    symbols = np.where(options["stability"] >= _SURE_TO_BELONG, "circle", "circle-open")
    slopes = _marks_with_intervals(
        options,
        "slope",
        y=list(range(len(options))),
        marker={"color": NEGATIVE, "size": 11, "symbol": symbols.tolist()},
        customdata=rounded(options[["stability", "chosen"]], 3),
        hovertemplate=(
            "Slope %{x:.2f}<br>Chance that it belongs: %{customdata[0]:.0%}"
            "<br>Chosen by %{customdata[1]:.0%}<extra></extra>"
        ),
    )
    return _rows_figure([slopes], labels, axis("Slope (log odds per SD)", rangemode="tozero", **ZERO_LINE))


def prevalence(found: Misconceptions) -> go.Figure:
    """Draw the share of people who chose each misconception on half its items or more, with 95% intervals.

    Beside it is the share who would do so from their ability alone.

    found  a result of `find_misconceptions`
    """
    summary = found.summary
    if summary.empty:
        raise InputError("There is no misconception to draw.")
    rows = list(range(len(summary)))
    observed = _marks_with_intervals(
        summary,
        "prevalence",
        name="Observed",
        y=rows,
        marker={"color": NEGATIVE, "size": 11},
        hovertemplate="%{x:.1%}",
    )
    by_chance = scatter(
        "markers",
        name="From ability alone",
        x=rounded(summary["prevalence_by_chance"]),
        y=rows,
        marker={"color": INK, "size": 9, "symbol": "diamond-open"},
        hovertemplate="%{x:.1%}",
    )
    labels = [_row_label(name) for name in summary["misconception"]]
    return _rows_figure([observed, by_chance], labels, _percent_axis("Chose it on half its items or more"))


def share_by_score(found: Misconceptions, name: str) -> go.Figure:
    """Draw how many people chose how much of a misconception at each total score, as dots of that area.

    The line is the share that is expected at that score.

    found  a result of `find_misconceptions`
    name   the misconception's name
    """
    _check_name(found.summary, name)
    shares = found.person_scores[f"{name}_share"].to_numpy()
    answered = ~np.isnan(shares)
    expected_shares = found.person_scores[f"{name}_expected"].to_numpy()[answered]
    # A perfect score goes into the highest bin.
    bin_of = np.minimum(found.shares_right[answered] * _SCORE_BINS, _SCORE_BINS - 1).astype(int)
    step_of = (shares[answered] * _SHARE_STEPS).round().astype(int)
    bin_centres = (np.arange(_SCORE_BINS) + 0.5) / _SCORE_BINS

    shape = (_SCORE_BINS, _SHARE_STEPS + 1)
    dot_of = np.ravel_multi_index((bin_of, step_of), shape)
    people = np.bincount(dot_of, minlength=np.prod(shape)).reshape(shape)
    bins, steps = np.nonzero(people)
    counts = people[bins, steps]
    diameters = 3 + 30 * np.sqrt(counts / counts.max(initial=1))
    dots = scatter(
        "markers",
        name="People, by area",
        x=bin_centres[bins].tolist(),
        y=(steps / _SHARE_STEPS).tolist(),
        marker={"color": POSITIVE, "size": rounded(diameters, 1)},
        customdata=counts.tolist(),
        hovertemplate="%{customdata:,} people<extra></extra>",
    )

    filled = np.unique(bins)
    expected = np.bincount(bin_of, expected_shares)[filled] / people.sum(axis=1)[filled]
    line = scatter(
        "lines",
        name="Expected at that score",
        x=bin_centres[filled].tolist(),
        y=rounded(expected, 3),
        line={"color": INK},
        hovertemplate="%{y:.0%}<extra></extra>",
    )
    return figure(
        [dots, line],
        height=380,
        xaxis=axis("Total score, in tenths of the test", tickformat=".0%", range=[0, 1]),
        yaxis=axis(_SHARE_TITLE, tickformat=".0%", range=[-0.09, 1.09]),
        legend=LEGEND_ON_TOP,
    )


def comparison(compared: Comparison, name: str) -> go.Figure:
    """Draw one misconception's mean share in each group, on each occasion, with 95% intervals.

    Everyone at a sitting counts, whether or not they came to the others.

    compared  a result of `compare_misconceptions`
    name      the misconception's name
    """
    levels = _rows_of(compared.levels, name)
    occasions = list(levels["occasion"].unique())
    has_occasions = len(occasions) > 1
    traces = []
    for number, occasion in enumerate(occasions):
        rows = levels[levels["occasion"] == occasion]
        marks = _marks_with_intervals(
            rows,
            "share",
            name=plain(occasion),
            y=_heights(range(len(rows)), number, len(occasions)),
            marker=_marker(number if has_occasions else 1),
            customdata=rows["n"].tolist(),
            hovertemplate="%{x:.1%}, %{customdata:,} people<extra></extra>",
        )
        traces.append(marks)
    labels = [_row_label(group_label(group)) for group in levels["group"].unique()]
    title = f"{_SHARE_TITLE}: all at each sitting" if has_occasions else _SHARE_TITLE
    return _rows_figure(traces, labels, _percent_axis(title), row_height=14 * len(traces) + 20)


def changes(compared: Comparison, group: str = EVERYONE) -> go.Figure:
    """Draw each misconception's headline change from the first occasion to the last, with 95% intervals.

    Each row shows the change as observed and at equal total scores.

    compared  a result of `compare_misconceptions` with occasions
    group     a group's label; by default everyone
    """
    rows = _changes_in(compared, compared.headline, group)
    first, last = compared.occasions[0], compared.occasions[-1]
    rows = rows[rows["to"] == last]
    series = {"change": "Observed", "adjusted": "At equal total scores"}
    traces = []
    for number, (column, name) in enumerate(series.items()):
        marks = _marks_with_intervals(
            rows,
            column,
            name=name,
            y=_heights(range(len(rows)), number, len(series)),
            marker=_marker(number),
            hovertemplate="%{x:+.1%}<extra></extra>",
        )
        traces.append(marks)

    are_matched = (rows["students"] == "matched").all()
    whom = "people with both sittings" if are_matched else "all at each sitting"
    span = f"{short(first, 20)} to {short(last, 20)}"
    title = plain(f"Change in share, {span}: {whom}", width=60)
    labels = [_row_label(name) for name in rows["misconception"]]
    return _rows_figure(traces, labels, _percent_axis(title) | ZERO_LINE, row_height=44)


def gain_by_band(compared: Comparison, name: str, group: str = EVERYONE) -> go.Figure:
    """Draw the part of a misconception that is gone on each later occasion, with 95% intervals.

    There is a row for the students together, and one for each third of them by their first score on the
    other items, if those are enough to make thirds.

    compared  a result of `compare_misconceptions` with occasions
    name      the misconception's name
    group     a group's label; by default everyone
    """
    gains = _rows_of(_changes_in(compared, compared.changes, group), name)
    # Beside the matched students' gain, that of all would add only the effect of who stayed away.
    headline = _changes_in(compared, compared.headline, group)
    matched_occasions = headline["to"][headline["students"] == "matched"]
    is_superseded = (gains["students"] == "all") & gains["to"].isin(matched_occasions)
    is_empty_third = gains["students"].isin(BANDS) & (gains["n_before"] == 0)
    gains = gains[~is_superseded & ~is_empty_third]

    kinds = list(gains["students"].unique())
    occasions = list(gains["to"].unique())
    traces = []
    for number, occasion in enumerate(occasions):
        rows = gains[gains["to"] == occasion]
        positions = [kinds.index(kind) for kind in rows["students"]]
        marks = _marks_with_intervals(
            rows,
            "gain",
            name=plain(occasion),
            y=_heights(positions, number, len(occasions)),
            # A later occasion has the mark that it has in `comparison`.
            marker=_marker(number + 1),
            hovertemplate="%{x:.0%}<extra></extra>",
        )
        traces.append(marks)
    labels = [_STUDENTS[kind] for kind in kinds]
    xaxis = _percent_axis("Gain: 1 − after / before") | ZERO_LINE
    return _rows_figure(traces, labels, xaxis, row_height=14 * len(traces) + 20)


def _rows_of(table: pd.DataFrame, name: str) -> pd.DataFrame:
    _check_name(table, name)
    return table[table["misconception"] == name]


def _check_name(table: pd.DataFrame, name: str) -> None:
    names = list(table["misconception"].unique())
    if name not in names:
        raise InputError(f"There is no misconception {name}. There are: {listing(names) or 'none'}.")


def _changes_in(compared: Comparison, table: pd.DataFrame, group: str) -> pd.DataFrame:
    """Return one `group`'s rows of a `table` of changes, or say why there are none."""
    if table.empty:
        raise InputError("A change needs a misconception and two occasions.")
    rows = table[table["group"] == group]
    if rows.empty:
        raise InputError(f"There is no group {group}. The groups are {listing(compared.groups) or 'none'}.")
    return rows


def _rows_figure(
    traces: list[Trace], labels: list[str], xaxis: Properties, row_height: int = 34
) -> go.Figure:
    """Lay the `traces` out on rows with these `labels`, the first at the top.

    A row is `row_height` pixels high, or higher if the longest label needs it.
    """
    n_lines = max(label.count("<br>") + 1 for label in labels)
    row_height = max(row_height, 17 * n_lines + 8)
    downwards = [len(labels) - 0.5, -0.5]
    return figure(
        traces,
        height=100 + len(labels) * row_height,
        xaxis=xaxis,
        yaxis=named_ticks(labels) | {"range": downwards, "ticklabelstandoff": 6, "showgrid": False},
        legend=LEGEND_ON_TOP,
    )


def _marks_with_intervals(rows: pd.DataFrame, column: str, **properties: Any) -> Trace:
    intervals = error_bars(rows, column, MUTED, thickness=1.5)
    return scatter("markers", x=rounded(rows[column]), error_x=intervals, **properties)


def _heights(rows: Sequence[int], series: int, n_series: int) -> list[float]:
    """Return the heights of one of several `series` in these `rows`, a little apart from the others'."""
    offset = _SERIES_SPREAD * ((series + 0.5) / n_series - 0.5)
    return rounded(np.array(rows) + offset, 2)


def _marker(series: int) -> Properties:
    colour = _COLOURS[series % len(_COLOURS)]
    symbol = _SYMBOLS[series % len(_SYMBOLS)]
    return {"color": colour, "symbol": symbol, "size": 10}


def _percent_axis(title: str) -> Properties:
    return axis(title, rangemode="tozero", tickformat=".1~%")


def _row_label(name: str) -> str:
    return plain(short(name, 84), width=22)
