"""Simulated answers with known truth, and measures of how well a fit recovers it."""

from foilscope.simulate.paper import Simulation, draw_responses, nominal
from foilscope.simulate.recovery import align, procrustes, r_squared, recovery

__all__ = ["Simulation", "align", "draw_responses", "nominal", "procrustes", "r_squared", "recovery"]
