"""Draws from the posterior of the joint model, which docs/misconceptions-method.md states.

A person who works an item out chooses option o with a chance proportional to the weight

    exp(curve_o(ability) + sum over factors k of slope_ko * holding_k)

and most slopes are zero. `draws` runs the chains, `burn_in` and `starts` bring one to the posterior, and
`chain` makes a sweep over the `state`. Each other module draws one part given the rest.
"""
