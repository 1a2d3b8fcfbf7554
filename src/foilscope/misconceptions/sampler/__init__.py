"""Draws from the posterior of the joint model, which docs/misconceptions-method.md states.

A person who works an item out chooses option o with a chance proportional to the weight

    exp(curve_o(ability) + sum over factors k of slope_ko * holding_k)

and most slopes are zero. `chain` runs the sweeps. Each other module draws one part given the rest.
"""
