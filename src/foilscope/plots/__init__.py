"""Figures. Each function takes a result and returns a Plotly figure; none estimates anything."""

from foilscope.plots.curve_groups import populations, score_means
from foilscope.plots.curve_scores import (
    density_panels,
    fit_function,
    pulls,
    score_comparison,
    score_density,
)
from foilscope.plots.curve_summaries import (
    history,
    information_curve,
    item_measure,
    item_scopes,
    pair_grid,
    precision,
    score_scale,
)
from foilscope.plots.curves import item_curves, item_panels, item_slopes
from foilscope.plots.diagnostics import group_difference, item_map, score_distribution, sum_scores
from foilscope.plots.misconceptions import (
    changes,
    comparison,
    gain_by_band,
    option_slopes,
    prevalence,
    share_by_score,
)
from foilscope.plots.nominal import dimension_strength, dot_grid
from foilscope.plots.study import study_dimensions, study_recovery

__all__ = [
    "changes",
    "comparison",
    "density_panels",
    "dimension_strength",
    "dot_grid",
    "fit_function",
    "gain_by_band",
    "group_difference",
    "history",
    "information_curve",
    "item_curves",
    "item_map",
    "item_measure",
    "item_panels",
    "item_scopes",
    "item_slopes",
    "option_slopes",
    "pair_grid",
    "populations",
    "precision",
    "prevalence",
    "pulls",
    "score_comparison",
    "score_density",
    "score_distribution",
    "score_means",
    "score_scale",
    "share_by_score",
    "study_dimensions",
    "study_recovery",
    "sum_scores",
]
