"""Draws from the posterior of the joint model, which docs/misconceptions-method.md states.

A person who works an item out chooses option o with a chance proportional to the weight

    exp(curve_o(ability) + sum over factors k of slope_ko * holding_k)

and most slopes are zero. `draws` runs the chains, `burn_in` and `starts` bring one to the posterior, and
`chain` makes a sweep over the `state`. Each other module draws one part given the rest.
"""

from foilscope.misconceptions.sampler.chain import Chain, Sample
from foilscope.misconceptions.sampler.draws import Draws, run_chains
from foilscope.misconceptions.sampler.factors import log_bayes_factor, remove_factor
from foilscope.misconceptions.sampler.habits import FARTHEST_LINK
from foilscope.misconceptions.sampler.holdings import GRADED, N_LEVELS, POLARITY, SKEW, level_prior
from foilscope.misconceptions.sampler.kinds import (
    FEWEST_ITEMS,
    LEAST_SLOPE,
    USUAL_SHARING,
    Kind,
    log_prior_odds,
)
from foilscope.misconceptions.sampler.starts import start_factor
from foilscope.misconceptions.sampler.state import BARRED, MOST_FACTORS, REQUIRED, ability_terms

__all__ = [
    "BARRED",
    "FARTHEST_LINK",
    "FEWEST_ITEMS",
    "GRADED",
    "LEAST_SLOPE",
    "MOST_FACTORS",
    "N_LEVELS",
    "POLARITY",
    "REQUIRED",
    "SKEW",
    "USUAL_SHARING",
    "Chain",
    "Draws",
    "Kind",
    "Sample",
    "ability_terms",
    "level_prior",
    "log_bayes_factor",
    "log_prior_odds",
    "remove_factor",
    "run_chains",
    "start_factor",
]
