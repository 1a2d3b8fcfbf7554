"""Draws from the posterior of the joint model, which docs/misconceptions-method.md states.

A *factor* is anything besides ability that makes answers go together. Someone with the general ability θ, and
the *holding* h_k of each factor k, who works item i out, chooses its option c with the chance

    P_ic ∝ exp(f_ic(θ) + sum_k a_ick h_k)

An "option" is here one of the `Categories`: each item's key comes first, and its rarest distractors are
pooled. Most slopes a are zero. These terms describe a factor:

    members   the options that have a slope; it *raises* or *lowers* each, by the slope's sign
    span      the number of items that have a member
    strength  the mean about which the sizes of its slopes scatter
    kind      what it stands for, such as a misconception or a topic, which decides its prior
    levels    the six values that its holding can take
    shape     the four parameters of its holding's distribution
    graded    held to any degree, as against *outright*, where people either hold it or do not

Read `Chain.sweep` first, which lists the conditional draws of one Gibbs sweep.

    draws       runs several chains and pools what they draw
    burn_in     the larger moves that bring a new chain to the posterior
    starts      the sets of options from which factors are started
    chain       one chain, and its sweep
    state       the answers and the unknowns as plain arrays, and the chances P_ic

    ability     draws the curves f, their prior, and each person's θ
    habits      draws which answers were worked out, and not guessed, repeated, filled in or implied
    kinds       the prior of each kind of factor; draws what the factors have in common
    factors     visits each factor in turn, and draws its shape, members, kind and holdings
    holdings    the distribution of h_k; draws its shape, each person's level, and the common part u
    members     draws which options are members, and their slopes
    regression  Laplace's method for one option's parameters, on which curves and members rest
"""

from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.draws import Draws, run_chains
from foilscope.misconceptions.sampler.factors import FEWEST_ITEMS, PAIR, log_bayes_factor
from foilscope.misconceptions.sampler.habits import FARTHEST_LINK
from foilscope.misconceptions.sampler.holdings import GRADED, N_LEVELS, POLARITY, SKEW, level_prior
from foilscope.misconceptions.sampler.kinds import LEAST_SLOPE, USUAL_SHARING, Kind, log_prior_odds
from foilscope.misconceptions.sampler.starts import start_factor
from foilscope.misconceptions.sampler.state import BARRED, MOST_FACTORS, REQUIRED, Sample, ability_terms

__all__ = [
    "BARRED",
    "FARTHEST_LINK",
    "FEWEST_ITEMS",
    "GRADED",
    "LEAST_SLOPE",
    "MOST_FACTORS",
    "N_LEVELS",
    "PAIR",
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
    "run_chains",
    "start_factor",
]
