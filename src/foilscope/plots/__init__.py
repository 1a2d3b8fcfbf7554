"""Figures. Each function takes a result and returns a Plotly figure; none estimates anything.

curves          one item's option curves
whole_test      the information curve, the items' scopes and the course of the fit
scores          the scores of everyone, of groups and of one person
diagnostics     the classical statistics, the flags and the dependence of items
misconceptions  the misconceptions found, and their comparison between groups and occasions
nominal, study  the multidimensional nominal model, and its simulation studies

All are built as plain data from the pieces in `style`. Those over a score share `score_axis`.
"""

from foilscope.plots.curves import item_curves, item_panels, item_slopes
from foilscope.plots.diagnostics import group_difference, item_map, pair_grid, score_distribution, sum_scores
from foilscope.plots.misconceptions import (
    changes,
    comparison,
    gain_by_band,
    option_slopes,
    prevalence,
    share_by_score,
)
from foilscope.plots.nominal import dimension_strength, dot_grid
from foilscope.plots.scores import (
    density_panels,
    fit_function,
    populations,
    pulls,
    score_comparison,
    score_density,
    score_means,
)
from foilscope.plots.study import study_dimensions, study_recovery
from foilscope.plots.whole_test import (
    history,
    information_curve,
    item_measure,
    item_scopes,
    precision,
    score_scale,
)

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
