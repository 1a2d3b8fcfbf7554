"""Simulated answers with known truth, and measures of how well a fit recovers it."""

from foilscope.simulate.paper import Simulation, draw_responses, nominal
from foilscope.simulate.planted import Design, Planted, match_planted, planted, planted_course
from foilscope.simulate.recovery import align, procrustes, r_squared, recovery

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
