"""Figures of the classical statistics and the flags."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foilscope.diagnostics import Diagnosis
from foilscope.errors import InputError
from foilscope.plots.style import INK, MUTED, NEGATIVE, POSITIVE, SERIES_COLOURS, SERIES_DASHES, figure, plain

_MOST_BARS = 120
_MOST_LABELS = 15
# Flag, legend entry, colour and symbol. An item is drawn with the first of these that it has.
_KINDS = (
    ("wrong_key", "Key may be wrong", NEGATIVE, "x"),
    ("two_answers", "Two answers", "#6b4c9a", "diamond"),
    ("no_discrimination", "Does not discriminate", INK, "triangle-down"),
)
_LEGEND_ON_TOP = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}


def score_distribution(diagnosis: Diagnosis) -> go.Figure:
    """How many people have each sum score, with the five marker percentiles."""
    if diagnosis.score_distribution.empty:
        raise InputError("There are no sum scores to draw without a key or a rating scale.")
    people, width = _bars(diagnosis.score_distribution)
    fig = figure(x_title="Sum score, with percentiles marked", y_title="People")
    fig.add_bar(
        x=people.index.tolist(),
        y=people.tolist(),
        width=0.88 * width,
        marker_color=POSITIVE,
        hovertemplate="Score %{x}: %{y:,} people<extra></extra>",
    )
    for score, tied in diagnosis.percentiles.groupby(diagnosis.percentiles.to_numpy()):
        fig.add_vline(score, line={"color": INK, "width": 1, "dash": "dot"}, opacity=0.7)
        text = f"{tied.index[0]}%" if len(tied) == 1 else f"{tied.index[0]}–{tied.index[-1]}%"
        fig.add_annotation(
            x=score,
            y=1,
            yref="paper",
            yanchor="bottom",
            text=text,
            showarrow=False,
            font={"color": MUTED, "size": 11},
        )
    return fig.update_xaxes(showgrid=False).update_yaxes(dtick=1 if people.max() < 6 else None)


def item_map(diagnosis: Diagnosis) -> go.Figure:
    """Each item's difficulty against its discrimination, with the items to check named."""
    items = diagnosis.items.dropna(subset="difficulty")
    if items.empty:
        raise InputError("There is no item map without a key or a rating scale.")
    measure = "Mean rating, as a share of the range" if diagnosis.scale else "Share who got it right"
    fig = figure(height=400, x_title=measure, y_title="Item-rest correlation")
    rest, kinds = items, []
    for flag, name, colour, symbol in _KINDS:
        has_it = rest["flags"].str.contains(flag)
        kinds.append((rest[has_it], name, {"color": colour, "symbol": symbol, "size": 11}))
        rest = rest[~has_it]
    fig.add_trace(_item_points(rest, "Other items", {"color": POSITIVE, "size": 8, "opacity": 0.6}, False))
    for flagged, name, marker in kinds:
        if len(flagged):
            fig.add_trace(_item_points(flagged, name, marker, len(items) - len(rest) <= _MOST_LABELS))
    fig.update_xaxes(range=[-0.04, 1.04], tickformat=".0%")
    fig.update_yaxes(rangemode="tozero", zeroline=True, zerolinecolor=MUTED)
    return fig.update_layout(legend=_LEGEND_ON_TOP, showlegend=len(rest) < len(items))


def group_difference(diagnosis: Diagnosis, item: str, option: str) -> go.Figure:
    """The share of each group who chose an option, by ability. Of many groups, those that differ most."""
    bands, differences = diagnosis.group_bands, diagnosis.group_differences
    if bands is None or differences is None:
        raise InputError("No groups were compared. Pass `group` to diagnose.")
    if (item, option) not in diagnosis.options.index:
        raise InputError(f"There is no item {item} with an option {option}.")
    own = differences[(differences["item"] == item) & (differences["option"] == option)]
    order = own.assign(size=own["gap"].abs()).sort_values(["flagged", "size"], ascending=False, kind="stable")
    bands = bands[(bands["item"] == item) & (bands["option"] == option)]
    fig = figure(x_title="Percentile of ability, from the other items", y_title=f"Chose {plain(option, 30)}")
    for place, group in enumerate(sorted(order["group"][: len(SERIES_COLOURS)])):
        fig.add_trace(_group_line(bands[bands["group"] == group], group, place))
    fig.update_xaxes(range=[0, 100]).update_yaxes(rangemode="tozero", tickformat=".0%")
    return fig.update_layout(legend=_LEGEND_ON_TOP, showlegend=True)


def _bars(distribution: pd.Series) -> tuple[pd.Series, float]:
    """Counts on an even grid of scores, and its step. Long or fractional scales are binned."""
    scores = distribution.index.to_numpy()
    finest = np.diff(scores).min(initial=1.0)
    per_bar = np.ceil((np.ptp(scores) / finest + 1) / _MOST_BARS)
    bars = np.round((scores - scores[0]) / finest) // per_bar
    centres = scores[0] + finest * (bars * per_bar + (per_bar - 1) / 2)
    return distribution.groupby(centres.round(6)).sum(), finest * per_bar


def _item_points(items: pd.DataFrame, name: str, marker: dict, labelled: bool) -> go.Scatter:
    return go.Scatter(
        x=items["difficulty"].round(3).tolist(),
        # An item that everyone got right has no correlation, and tells nobody apart.
        y=items["item_rest"].fillna(0).round(3).tolist(),
        text=[plain(label, 24) for label in items.index],
        name=name,
        mode="markers+text" if labelled else "markers",
        textposition="bottom center",
        cliponaxis=False,
        marker=marker,
        hovertemplate="%{text}<br>%{x:.0%}, correlation %{y:.2f}<extra></extra>",
    )


def _group_line(bands: pd.DataFrame, group: str, place: int) -> go.Scatter:
    colour = SERIES_COLOURS[place]
    return go.Scatter(
        x=bands["percentile"].round(1).tolist(),
        y=bands["share"].round(3).tolist(),
        customdata=bands["people"].tolist(),
        name=plain(group, 30),
        mode="lines+markers",
        line={"color": colour, "dash": SERIES_DASHES[place % len(SERIES_DASHES)]},
        marker={"symbol": place, "size": 8},
        hovertemplate="%{y:.0%} of %{customdata:,} people",
    )
