"""Candidates the paper's way: the dense model, a bi-factor rotation, and each vector's prominent options."""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.misconceptions.categories import Categories
from foilscope.nominal import fit_nominal
from foilscope.progress import Progress
from foilscope.responses import Responses


def prominent(slopes: Floats, sds: Floats) -> Mask:
    """Sign each column so that its largest slope is positive; keep those over half of that and 2 SDs."""
    credible = slopes * (np.abs(slopes) > 2 * sds)
    largest = np.take_along_axis(credible, np.abs(credible).argmax(axis=0)[None], axis=0)
    return credible * np.sign(largest) > np.abs(largest) / 2


def rotated_candidates(
    responses: Responses, categories: Categories, seed: int, progress: Progress
) -> list[Mask]:
    """A (categories,) mask for each vector but the general one, if it spans two items or more."""
    rotated = fit_nominal(responses, seed=seed, progress=progress).rotate("bigeomin", oblique=True, seed=seed)
    if rotated.n_dims < 2 or not categories.is_distractor.any():
        return []
    first_row = responses.n_options.cumsum() - responses.n_options
    rows = (first_row[categories.item] + categories.option)[categories.is_distractor]
    sets = np.zeros((len(categories.item), rotated.n_dims - 1), dtype=bool)
    sets[categories.is_distractor] = prominent(
        *(frame.to_numpy()[rows, 1:] for frame in (rotated.slopes, rotated.slope_sds))
    )
    return [members for members in sets.T.copy() if len(set(categories.item[members])) >= 2]
