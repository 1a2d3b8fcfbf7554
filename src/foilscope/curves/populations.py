"""The populations of ability: one normal distribution for each form, file or group.

People who met different items are seldom equally able. If all were drawn from one distribution, the model
would pull their means together and blame the items that they share for the difference.

Population g has the parameters (m_g, log s_g). On a saved model's scale these are its mean and standard
deviation. Otherwise the scale is set by everyone together, who have mean 0 and variance 1:

    mean_g = (m_g - m) / t,   sd_g = s_g / t
    m = sum of share_g m_g,   t² = sum of share_g ((m_g - m)² + s_g²)
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax

from foilscope.arrays import Floats, Ints, Mask, row_patterns
from foilscope.core.layout import person_blocks
from foilscope.curves.answers import item_points
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.responses import Missing, Responses

EVERYONE, NO_GROUP = "(all)", "(none)"
# The prior standard deviations of m and of log s. They matter only for a population of a few people.
PRIOR_SDS = np.array([2.0, 0.4])
# The most groups or forms, and the most combinations of the two. The link's errors cost their square.
MAX_GROUPS, MAX_POPULATIONS = 100, 300
# A set of items is a form if this many people were shown just those.
FEWEST_ON_A_FORM = 8
# A test has forms if this share of its people are on one. In an adaptive test few are.
SHARE_ON_FORMS = 0.8
# Two forms count as routed if someone on one outscores someone on the other, on the items that they share,
# with this chance. Cohorts reach it only when some 3 standard deviations apart, while routing makes it 1.
ROUTED_SEPARATION = 0.98
# The fewest and the most people of a form on whom that chance is measured.
FEWEST_TO_SHOW_ROUTING, MOST_TO_SHOW_ROUTING = 20, 500


@dataclass(frozen=True)
class Populations:
    """The populations as a part of the likelihood. Methods take their `parameters` as (populations, 2).

    members   (persons,) each person's population
    sizes     (populations,) the weighted numbers of people
    anchored  whether a saved model sets the scale
    """

    members: Ints
    sizes: Floats
    anchored: bool = False

    @classmethod
    def of(cls, members: Ints, weights: Floats, anchored: bool = False) -> "Populations":
        """From each person's population and case weight."""
        return cls(members, np.bincount(members, weights).astype(float), anchored)

    @property
    def shares(self) -> Floats:
        """(populations,) each one's share of the people."""
        return self.sizes / self.sizes.sum()

    @property
    def are_free(self) -> bool:
        """Whether there is anything to estimate. A lone population that sets the scale is standard normal."""
        return self.anchored or len(self.sizes) > 1

    def start(self) -> Floats:
        """The parameters of standard normal populations."""
        return np.zeros((len(self.sizes), 2))

    def moments(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The means and standard deviations, each (populations,)."""
        origin, unit = self._scale(parameters)
        return (parameters[:, 0] - origin) / unit, np.exp(parameters[:, 1]) / unit

    def log_weights(self, parameters: Floats, nodes: Floats) -> Floats:
        """(populations, nodes): the log of each population's share at each node."""
        return log_softmax(-(self._standard_scores(parameters, nodes) ** 2) / 2, axis=1)

    def penalty(self, parameters: Floats) -> float:
        """Minus the log prior density of the parameters, up to a constant."""
        return float(((parameters / PRIOR_SDS) ** 2).sum() / 2)

    def gradient(self, parameters: Floats, nodes: Floats, people: Floats) -> Floats:
        """(populations, 2): the gradient of the log-likelihood less the penalty.

        `people` (populations, nodes) are the E step's counts. With z a node's standard score and e the
        surplus of its count over the population's share, the derivatives are the sums of e z / sd for the
        mean, and of e z² for the log standard deviation.
        """
        if not self.are_free:
            return np.zeros_like(parameters)
        means, sds = self.moments(parameters)
        standard = self._standard_scores(parameters, nodes)
        surplus = people - people.sum(axis=1, keepdims=True) * np.exp(self.log_weights(parameters, nodes))
        by_mean = (surplus * standard).sum(axis=1) / sds
        by_log_sd = (surplus * standard**2).sum(axis=1)
        if not self.anchored:
            # The chain rule through the origin m and the unit t.
            by_log_unit = -(by_mean @ means + by_log_sd.sum())
            by_mean = by_mean + self.shares * (by_log_unit * means - by_mean.sum())
            by_log_sd = by_log_sd + self.shares * by_log_unit * sds**2
        return np.c_[by_mean / self._scale(parameters)[1], by_log_sd] - parameters / PRIOR_SDS**2

    def information(self, parameters: Floats) -> Floats:
        """The diagonal of the information that known abilities would give, plus the prior's precision."""
        per_person = np.c_[np.exp(-2 * parameters[:, 1]), np.full(len(parameters), 2)]
        return self.sizes[:, None] * per_person + PRIOR_SDS**-2

    def _scale(self, parameters: Floats) -> tuple[float, float]:
        """The origin m and the unit t."""
        if self.anchored:
            return 0.0, 1.0
        origin = self.shares @ parameters[:, 0]
        variance = self.shares @ ((parameters[:, 0] - origin) ** 2 + np.exp(2 * parameters[:, 1]))
        return float(origin), float(np.sqrt(variance))

    def _standard_scores(self, parameters: Floats, nodes: Floats) -> Floats:
        means, sds = self.moments(parameters)
        return (nodes - means[:, None]) / sds[:, None]


@dataclass(frozen=True)
class Design:
    """Who belongs to which population, and how the populations are reported.

    members   (persons,) each person's population in the fit, which crosses forms with groups
    reported  (populations,) the place among `labels` under which each is reported
    """

    members: Ints
    reported: Ints
    labels: list[str]
    notes: tuple[Note, ...] = ()


def find_design(responses: Responses, group: str | None, anchors: Mask | None) -> Design:
    """The finest division whose populations are all linked by common items, or by `anchors` (items,).

    Results are reported by `group`; without one by file, and failing that by form.
    """
    shown = responses.codes != Missing.NOT_SHOWN
    forms, nobody = _find_forms(responses, shown), np.zeros(responses.n_persons, dtype=int)
    if group is None and "file" in responses.people and responses.people["file"].nunique() <= MAX_GROUPS:
        groups, labels = _read_groups(responses, "file")
    elif group is None:
        groups, labels = forms, _form_labels(responses, forms)
    else:
        groups, labels = _read_groups(responses, group)

    notes: tuple[Note, ...] = ()
    for within_groups in (forms, nobody):
        n_within = within_groups.max() + 1
        members, cells = pd.factorize(groups * n_within + within_groups, sort=True)
        if len(cells) > MAX_POPULATIONS:
            continue
        if len(cells) == 1 or _are_linked(shown, members, anchors):
            return Design(members, cells // n_within, labels, notes)
        message = (
            "Some forms or groups share no items with the rest, so their people are taken to be equally "
            "able. Scores compare across them only if that is so."
        )
        notes = (Note("unlinked", message),)
    return Design(nobody, np.zeros(1, dtype=int), [EVERYONE], notes)


def _read_groups(responses: Responses, name: str) -> tuple[Ints, list[str]]:
    """Each person's place among the labels of a person column, and those labels."""
    if name not in responses.people:
        known = listing(responses.people.columns) or "none"
        raise InputError(f"There is no person column {name}. The person columns are: {known}.")
    column = responses.people[name].astype("string").fillna("")
    labels = list(column.unique())
    if len(labels) > MAX_GROUPS + ("" in labels):
        raise InputError(f"Column {name} has {len(labels):,} different values; the limit is {MAX_GROUPS}.")
    if name != "file":
        # Numbers go in their own order, so that grade 10 follows grade 9.
        labels.sort(key=lambda label: (not label, label.zfill(20) if label.isdigit() else label))
    return pd.Index(labels).get_indexer(column), [label or NO_GROUP for label in labels]


def _find_forms(responses: Responses, shown: Mask) -> Ints:
    """Each person's form, in order of appearance. All are 0 if there are no forms, or answers chose them."""
    none = np.zeros(responses.n_persons, dtype=int)
    if shown.all():
        return none
    patterns, which = row_patterns(shown)
    sizes = np.bincount(which)
    common = sizes >= FEWEST_ON_A_FORM
    if not 1 < common.sum() <= MAX_GROUPS or sizes[common].sum() < SHARE_ON_FORMS * responses.n_persons:
        return none
    # Everyone else joins the form that differs least from the items that they were shown.
    nearest = np.concatenate([_nearest(patterns[rows], patterns[common]) for rows in person_blocks(patterns)])
    forms, order = pd.factorize(nearest[which])
    return none if _is_routed(responses, forms, patterns[common][order]) else forms


def _nearest(patterns: Mask, forms: Mask) -> Ints:
    """For each row of `patterns` (patterns, items), the row of `forms` that differs on fewest items."""
    overlaps = patterns.astype(np.float32) @ forms.T.astype(np.float32)
    return (forms.sum(axis=1) - 2 * overlaps).argmin(axis=1)


def _is_routed(responses: Responses, forms: Ints, items: Mask) -> bool:
    """Whether the answers to shared items decided who got which of two forms, as in a multistage test.

    `forms` (persons,) are places in `items` (forms, items). The likelihood already allows for such routing,
    so a population for each route would count it twice.
    """
    rows = [np.flatnonzero(forms == form)[:MOST_TO_SHOW_ROUTING] for form in range(len(items))]
    points = [_points(responses.take(own)) for own in rows]
    large = [form for form, own in enumerate(rows) if len(own) >= FEWEST_TO_SHOW_ROUTING]
    for place, first in enumerate(large):
        for second in large[:place]:
            shared = items[first] & items[second]
            ours, theirs = points[first] @ shared, np.sort(points[second] @ shared)
            ranks = (np.searchsorted(theirs, ours, "left") + np.searchsorted(theirs, ours, "right")) / 2
            chance_ahead = ranks.mean() / len(theirs)
            if max(chance_ahead, 1 - chance_ahead) > ROUTED_SEPARATION:
                return True
    return False


def _points(responses: Responses) -> Floats:
    """(persons, items), with no points where an item does not count."""
    return np.nan_to_num([item_points(responses, place) for place in range(responses.n_items)]).T


def _form_labels(responses: Responses, forms: Ints) -> list[str]:
    """The values of a person column that tells the forms apart, or else numbers."""
    if not forms.any():
        return [EVERYONE]
    for name in responses.people:
        values, labels = pd.factorize(responses.people[name])
        if np.array_equal(values, forms):
            return [str(label) for label in labels]
    return [f"form {number}" for number in range(1, forms.max() + 2)]


def _are_linked(shown: Mask, members: Ints, anchors: Mask | None) -> bool:
    """Whether a chain of common items joins all populations. The anchors are joined by the saved model."""
    items = np.array(
        [shown[members == member].any(axis=0) for member in range(members.max() + 1)], np.float32
    )
    if anchors is not None:
        items = np.vstack([items, anchors])
    return connected_components(items @ items.T, directed=False, return_labels=False) == 1
