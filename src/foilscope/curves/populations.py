"""The populations of ability: who belongs to which, and the table that compares them.

People who met different items are seldom equally able. If all were drawn from one distribution, the model
would pull their means together and blame the items that they share for the difference. So each combination of
a form with a file or group gets its own normal distribution, which the EM fits with the curves.

`find_membership` runs before the fit, and `population_table` after it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

from foilscope.arrays import Floats, Indices, Mask, row_patterns
from foilscope.core.layout import person_blocks
from foilscope.curves.basis import line_functions
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.errors import InputError
from foilscope.groups import EVERYONE, MAX_GROUPS
from foilscope.jackknife import FEWEST_PEOPLE, Z_95
from foilscope.notes import Note
from foilscope.responses import Missing, Responses

# The label of the people whose group is blank.
NO_GROUP = "(none)"

# The most combinations of a group with a form. The time for the link's errors grows with their square.
MOST_POPULATIONS = 300
# A set of items is a form if this many people were shown just those. Rarer sets are mostly accidents, such as
# a missing page, and their people join the nearest form.
FEWEST_ON_A_FORM = 8
# A test has forms if this share of its people are on one. In an adaptive test few are.
SHARE_ON_FORMS = 0.8
# Two forms count as routed if someone on one outscores someone on the other, on the items that they share,
# with this chance. Cohorts reach it only when some 3 standard deviations apart, while routing makes it 1.
ROUTED_SEPARATION = 0.98
# The fewest people of a form on whom that chance is measured. Of many small classes, two may well lie that
# far apart.
FEWEST_TO_SHOW_ROUTING = 20
# The most people of a form on whom it is measured. More would only cost time.
MOST_TO_SHOW_ROUTING = 500

# Added to the populations' information. With no anchor, a shift and a stretch of them all is undetermined,
# and no reported figure depends on it.
LINK_RIDGE = 1e-3
# The step of the central differences in the delta method.
DIFFERENCE_STEP = 1e-5

_UNLINKED = Note(
    "unlinked",
    "Some forms or groups share no items with the rest, so their people are taken to be equally "
    "able. Scores compare across them only if that is so.",
)


@dataclass(frozen=True)
class Membership:
    """Who belongs to which population, and how the populations are reported.

    members   (persons,) each person's population in the fit, which crosses forms with groups
    reported  (populations,) the position among `labels` under which each is reported
    labels    the rows of the table
    notes     what the user should know of this division
    """

    members: Indices
    reported: Indices
    labels: list[str]
    notes: tuple[Note, ...] = ()


def find_membership(responses: Responses, group: str | None, anchors: Mask | None) -> Membership:
    """Return the finest division of the people whose populations are all linked by common items.

    Groups crossed with forms are tried first, then the groups alone, and then everyone together.

    responses  the answers and the person columns
    group      the person column by which results are reported. Without one they are reported by file, and
               failing that by form.
    anchors    (items,) the items that a saved model links, if there is one
    """
    shown = responses.codes != Missing.NOT_SHOWN
    forms = _find_forms(responses, shown)
    if group is None and "file" in responses.people and responses.people["file"].nunique() <= MAX_GROUPS:
        group = "file"
    if group is None:
        groups, labels = forms, _form_labels(responses, forms)
    else:
        groups, labels = _read_groups(responses, group)

    undivided = np.zeros(responses.n_persons, dtype=int)
    notes: tuple[Note, ...] = ()
    for subgroups in (forms, undivided):
        n_subgroups = subgroups.max() + 1
        members, cells = pd.factorize(groups * n_subgroups + subgroups, sort=True)
        if len(cells) > MOST_POPULATIONS:
            continue
        if len(cells) == 1 or _are_linked(shown, members, anchors):
            return Membership(members, reported=cells // n_subgroups, labels=labels, notes=notes)
        notes = (_UNLINKED,)
    return Membership(undivided, reported=np.zeros(1, dtype=int), labels=[EVERYONE], notes=notes)


def _find_forms(responses: Responses, shown: Mask) -> Indices:
    """Number each person's form in order of appearance, from the items `shown` (persons, items).

    Everyone is on form 0 if there are no forms, or if people's answers chose them.
    """
    one_form = np.zeros(responses.n_persons, dtype=int)
    if shown.all():
        return one_form
    patterns, pattern_of_person = row_patterns(shown)
    sizes = np.bincount(pattern_of_person)
    is_form = sizes >= FEWEST_ON_A_FORM
    form_items = patterns[is_form]
    most_are_on_forms = sizes[is_form].sum() >= SHARE_ON_FORMS * responses.n_persons
    if not (most_are_on_forms and 1 < len(form_items) <= MAX_GROUPS):
        return one_form

    # People whose set of items is rare join the nearest form.
    nearest = [_nearest_forms(patterns[block], form_items) for block in person_blocks(patterns)]
    forms, order = pd.factorize(np.concatenate(nearest)[pattern_of_person])
    return one_form if _is_routed(responses, forms, form_items[order]) else forms


def _nearest_forms(patterns: Mask, form_items: Mask) -> Indices:
    """For each of `patterns` (patterns, items), return the row of `form_items` that differs least from it."""
    overlaps = patterns.astype(np.float32) @ form_items.T.astype(np.float32)
    # The two differ in (form's items + pattern's items - 2 overlap). The middle term is alike for all forms.
    return (form_items.sum(axis=1) - 2 * overlaps).argmin(axis=1)


def _is_routed(responses: Responses, forms: Indices, form_items: Mask) -> bool:
    """Return whether the answers to shared items decided who got which of two forms, as in a multistage test.

    The likelihood already allows for such routing, so a population for each route would count it twice.
    `forms` (persons,) are positions in `form_items` (forms, items).
    """
    points = {}
    for form in range(len(form_items)):
        persons = np.flatnonzero(forms == form)[:MOST_TO_SHOW_ROUTING]
        if len(persons) >= FEWEST_TO_SHOW_ROUTING:
            sample = responses.take(persons)
            by_item = [sample.item_points(item) for item in range(sample.n_items)]
            points[form] = np.nan_to_num(by_item).T

    for first, second in combinations(points, 2):
        shared = form_items[first] & form_items[second]
        chance = _chance_ahead(points[first] @ shared, points[second] @ shared)
        if max(chance, 1 - chance) > ROUTED_SEPARATION:
            return True
    return False


def _chance_ahead(scores: Floats, other_scores: Floats) -> float:
    """Return the chance that one of `scores` exceeds one of `other_scores`, with ties counting half."""
    ordered = np.sort(other_scores)
    below = np.searchsorted(ordered, scores, side="left")
    up_to = np.searchsorted(ordered, scores, side="right")
    return float((below + up_to).mean() / (2 * len(ordered)))


def _form_labels(responses: Responses, forms: Indices) -> list[str]:
    """Name the forms by a person column that tells them apart, or else by number."""
    if not forms.any():
        return [EVERYONE]
    for name in responses.people:
        values, labels = pd.factorize(responses.people[name])
        if np.array_equal(values, forms):
            return [str(label) for label in labels]
    return [f"form {form + 1}" for form in range(forms.max() + 1)]


def _read_groups(responses: Responses, name: str) -> tuple[Indices, list[str]]:
    """Return each person's position among the labels of a person column, and those labels."""
    column = responses.person_column(name).astype("string").fillna("")
    labels = list(column.unique())
    if len(labels) > MAX_GROUPS + ("" in labels):
        raise InputError(f"Column {name} has {len(labels):,} different values; the limit is {MAX_GROUPS}.")
    # Files stay in the order in which they were given.
    if name != "file":
        labels.sort(key=_label_order)
    return pd.Index(labels).get_indexer(column), [label or NO_GROUP for label in labels]


def _label_order(label: str) -> tuple[bool, str]:
    """Sort the blank label last, and whole numbers by their size, so that grade 10 follows grade 9."""
    return not label, label.zfill(20) if label.isdigit() else label


def _are_linked(shown: Mask, members: Indices, anchors: Mask | None) -> bool:
    """Return whether a chain of common items joins all populations. The saved model joins the anchors."""
    item_sets = [shown[members == population].any(axis=0) for population in range(members.max() + 1)]
    if anchors is not None:
        item_sets.append(anchors)
    indicators = np.array(item_sets, dtype=np.float32)
    return connected_components(indicators @ indicators.T, directed=False, return_labels=False) == 1


def population_table(
    likelihood: Likelihood,
    e_step: Expectation,
    membership: Membership,
    thetas: Floats,
    *,
    anchor_takers: Floats | None,
    anchor_scatter: float,
) -> pd.DataFrame:
    """Return the table of `Curves.populations`: means, spreads and effect sizes, with 95% intervals.

    The errors follow by the delta method from the covariance of the populations' means and log standard
    deviations, which includes the error of the link between forms.

    likelihood      of the fit
    e_step          its last E step
    membership      the labels, and the populations that each covers
    thetas          (nodes,) where the grid's nodes lie on the final scale
    anchor_takers   (items,) on how many people each anchor's curves were fitted, and 0 for the other items;
                    None with no anchor
    anchor_scatter  the variance of the anchors' true shifts, whose mean moves all populations alike
    """
    densities = e_step.population_counts / e_step.population_counts.sum(axis=1, keepdims=True)
    means = densities @ thetas
    variances = (densities * (thetas - means[:, None]) ** 2).sum(axis=1)
    # Flattened, the moments have the means at the even positions and the log sds at the odd ones.
    moments = np.column_stack([means, np.log(variances) / 2])

    is_under_label = np.eye(len(membership.labels))[membership.reported].T
    sizes = is_under_label * likelihood.populations.sizes
    counts = np.bincount(membership.reported[membership.members])
    is_reported = (counts >= FEWEST_PEOPLE) | (len(counts) == 1)
    reference = int(is_reported.argmax()) if anchor_takers is None else None

    def figures(flat_moments: Floats) -> Floats:
        return _label_figures(flat_moments[::2], flat_moments[1::2], sizes, reference)

    errors = np.zeros((3, len(counts)))
    if likelihood.populations.are_free:
        covariance = _moment_covariance(likelihood, e_step, moments, anchor_takers)
        if anchor_takers is not None:
            covariance[::2, ::2] += anchor_scatter / np.count_nonzero(anchor_takers)
        jacobian = _jacobian(figures, moments.ravel())
        error_variances = ((jacobian @ covariance) * jacobian).sum(axis=-1).clip(min=0)
        if anchor_takers is not None:
            # An effect size is the gap to the saved model's people, who were a sample too.
            error_variances[2] += 1 / anchor_takers.max()
        errors = np.sqrt(error_variances)

    mean, log_sd, effect = figures(moments.ravel())
    mean_se, log_sd_se, effect_se = errors
    columns = {
        "n": counts,
        "mean": mean,
        "mean_se": mean_se,
        "mean_low": mean - Z_95 * mean_se,
        "mean_high": mean + Z_95 * mean_se,
        "sd": np.exp(log_sd),
        "sd_se": np.exp(log_sd) * log_sd_se,
        "sd_low": np.exp(log_sd - Z_95 * log_sd_se),
        "sd_high": np.exp(log_sd + Z_95 * log_sd_se),
        "effect_size": effect,
        "effect_size_se": effect_se,
        "effect_size_low": effect - Z_95 * effect_se,
        "effect_size_high": effect + Z_95 * effect_se,
    }
    table = pd.DataFrame(columns, index=pd.Index(membership.labels, name="population"))
    return table[is_reported]


def _label_figures(means: Floats, log_sds: Floats, sizes: Floats, reference: int | None) -> Floats:
    """Return each label's mean, log standard deviation and effect size, as (3, labels).

    means, log_sds  (populations,)
    sizes           (labels, populations) each population's size, in the row of its label
    reference       the label from which effect sizes are measured, in pooled standard deviations. With None
                    they are measured from the anchor's standard normal people, and the scale stays as it is.
    """
    within = sizes / sizes.sum(axis=1, keepdims=True)
    mean = within @ means
    mean_squares = np.exp(2 * log_sds) + means**2
    variance = within @ mean_squares - mean**2
    if reference is None:
        effect = mean / np.sqrt((1 + variance) / 2)
        return np.stack([mean, np.log(variance) / 2, effect])

    shares = sizes.sum(axis=1) / sizes.sum()
    mean = mean - shares @ mean
    total_variance = shares @ (variance + mean**2)
    effect = (mean - mean[reference]) / np.sqrt(shares @ variance)
    return np.stack([mean / np.sqrt(total_variance), np.log(variance / total_variance) / 2, effect])


def _jacobian(function: Callable[[Floats], Floats], at: Floats) -> Floats:
    """Differentiate `function` by central differences. The variables are in the result's last axis."""
    moves = DIFFERENCE_STEP * np.eye(len(at))
    differences = [function(at + move) - function(at - move) for move in moves]
    return np.stack(differences, axis=-1) / (2 * DIFFERENCE_STEP)


def _moment_covariance(
    likelihood: Likelihood, e_step: Expectation, moments: Floats, anchor_takers: Floats | None
) -> Floats:
    """Return the covariance of the populations' means and log standard deviations, one pair after another.

    `moments` (populations, 2) are those pairs. Two errors add. The people are a sample: their mean has the
    variance sd² / n, and their log sd 1 / 2n. And their place on the scale is known only through items, whose
    places are estimates too.
    """
    populations = likelihood.populations
    squared_weights = np.bincount(populations.members, likelihood.answers.weights**2)
    effective_sizes = populations.sizes**2 / squared_weights
    means, log_sds = moments.T
    sampling = np.column_stack([np.exp(2 * log_sds) / effective_sizes, 0.5 / effective_sizes])

    information = _link_information(likelihood, e_step, effective_sizes, anchor_takers)
    link = np.linalg.inv(information + LINK_RIDGE * np.eye(len(information)))
    # A move by a + b theta adds a + b * mean to a population's mean, and b to its log sd.
    to_moments = block_diag(*[[[1, mean], [0, 1]] for mean in means])
    return to_moments @ link @ to_moments.T + np.diag(sampling.ravel())


def _link_information(
    likelihood: Likelihood, e_step: Expectation, effective_sizes: Floats, anchor_takers: Floats | None
) -> Floats:
    """Return what the answers tell of each population's shift and stretch, one pair after another.

    Let population g and item i each move along the scale by a shift and a stretch, a + b theta. The answers
    tell only the difference between the two moves, with the information

        W_gi = sum over nodes of (people of g on item i) * (the item's information) * [1, theta]' [1, theta]

    This is a two-way layout. The items' moves are eliminated from it, as in a Schur complement. An anchor's
    place is also known from the people of the saved model.
    """
    answers, populations, grid = likelihood.answers, likelihood.populations, likelihood.grid
    n_populations = len(populations.sizes)
    takers = answers.item_totals(answers.cross_table(populations.members, n_populations)).T
    takers *= (effective_sizes / populations.sizes)[:, None]

    slopes = np.gradient(e_step.probabilities, grid.nodes, axis=1)
    fisher = e_step.layout.item_sums(slopes**2 / e_step.probabilities.clip(min=1e-12)) + 1e-9
    densities = np.exp(populations.log_densities(e_step.population_parameters, grid.nodes))
    per_person = np.stack([line_information(fisher * density, grid.nodes) for density in densities])
    cells = per_person * takers[:, :, None, None]  # W, as (populations, items, 2, 2).

    by_item = cells.sum(axis=0) + 1e-9 * np.eye(2)
    if anchor_takers is not None:
        saved_counts = np.outer(anchor_takers, grid.weights)
        by_item += line_information(saved_counts * fisher, grid.nodes)
    by_population = block_diag(*cells.sum(axis=1))
    eliminated = np.einsum("giab,ibc,hicd->gahd", cells, np.linalg.inv(by_item), cells, optimize=True)
    return by_population - eliminated.reshape(by_population.shape)


def line_information(information: Floats, nodes: Floats) -> Floats:
    """Turn `information` about theta (..., nodes) at the `nodes` into that about a shift and a stretch.

    The result (..., 2, 2) is the sum over nodes of information * [1, theta]' [1, theta].
    """
    line = line_functions(nodes)
    return np.tensordot(information, line[:, None] * line, (-1, -1))
