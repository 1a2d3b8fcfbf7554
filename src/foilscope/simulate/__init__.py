"""Simulated answers with known truth, and measures of how well a fit recovers it.

paper       the nominal model in the design of Segado et al. (2025)
planted     tests with planted misconceptions, and the things that can pose as one
wrong_rule  a class that follows neither model

Studies and tests rely on a seed always giving the same data, so the order of the draws must not change.
"""

from foilscope.simulate.paper import (
    Simulation,
    align,
    draw_responses,
    nominal,
    procrustes,
    r_squared,
    recovery,
)
from foilscope.simulate.planted import Design, Planted, match_planted, planted, planted_course

__all__ = [
    "Design",
    "Planted",
    "Simulation",
    "align",
    "draw_responses",
    "match_planted",
    "nominal",
    "planted",
    "planted_course",
    "procrustes",
    "r_squared",
    "recovery",
]
