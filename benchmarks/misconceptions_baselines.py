"""Two simpler ways to find misconceptions, to measure the product against. Each returns sets of options."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

import foilscope as fs
from foilscope.nominal.orient import chosen_distractors


def dense_rotation(responses: fs.Responses) -> list[set]:
    """The dense fit, oblique bi-geomin, and each group factor's options above half its largest slope."""
    slopes = fs.fit_nominal(responses).rotate("bigeomin", oblique=True).slopes[chosen_distractors(responses)]
    vectors = (slopes[column] for column in slopes.columns[1:])
    return [set(vector.index[vector / vector[vector.abs().idxmax()] > 0.5]) for vector in vectors]


def network(responses: fs.Responses) -> list[set]:
    """A simplified module analysis: link distractors of different items whose partial correlation, given the
    sum score, is positive at a Bonferroni level of 0.05. Connected sets of three or more are the modules."""
    places = np.array([(i, c) for i, n in enumerate(responses.n_options) for c in range(n)])
    wrong = chosen_distractors(responses)
    items, options = places[wrong].T
    chosen = (responses.codes[:, items] == options).astype(float)
    score = np.c_[np.ones(responses.n_persons), responses.sum_scores]
    residuals = chosen - score @ np.linalg.lstsq(score, chosen)[0]
    z = np.arctanh(np.corrcoef(residuals.T).clip(-0.999, 0.999)) * np.sqrt(responses.n_persons - 4)
    apart = items[:, None] != items
    module = connected_components(apart & (z > -ndtri(0.025 / (apart.sum() / 2))))[1]
    labels = responses.option_index[wrong]
    return [set(labels[module == m]) for m in np.flatnonzero(np.bincount(module) >= 3)]
