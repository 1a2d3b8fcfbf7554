"""Anchors: the items that a new form shares with a saved model. Their curves are held, to carry its scale.

An anchor has drifted if it has become easier or harder than the other anchors, by more than chance and by
enough to matter. It is then fitted afresh, like a new item.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout
from foilscope.curves.basis import SPLINES, spline_coefficients
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.curves.linking import line_information
from foilscope.curves.model import CurveModel
from foilscope.errors import InputError
from foilscope.notes import Note, counted, listing
from foilscope.responses import Item, Responses

# The chance of calling any sound anchor drifted if the model were exact. Real items vary a little more than
# it allows, which takes the rate to about 1 test in 25.
DRIFT_LEVEL = 0.01
# The least shift that matters, in standard deviations of theta.
LEAST_DRIFT = 0.3
# An item whose logit rises by less than this per unit of theta hardly has a place on the scale to drift from.
LEAST_SLOPE = 0.4
# The least share of an anchor's wrong answers that must have gone to other distractors for that to matter.
LEAST_MOVED_SHARE = 0.2
# A distractor counts as expected to take at least this share, so that a few stray choices prove nothing.
RAREST_DISTRACTOR = 0.05
# With fewer anchors than this, a link rests on the quirks of single items.
FEW_ANCHORS = 5
# The anchors' shifts count as scattered if their spread is this many times what chance explains.
SCATTER_OVER_CHANCE = 2.0
# In a bank, the logit of a blank that nobody left, against the item's first option. It is all but impossible.
UNSEEN_BLANK = -12.0


@dataclass(frozen=True)
class Anchors:
    """The saved curves, and which of the new items are held to them.

    saved   the saved curves, over `SPLINES`
    places  (items,) each new item's place among the saved ones; -1 unless it is an anchor that is still held
    """

    saved: CurveModel
    places: Ints

    @property
    def held(self) -> Mask:
        """(items,) the anchors that are still held."""
        return self.places >= 0

    @property
    def takers(self) -> Floats:
        """(items,) on how many people each held anchor's curves were fitted, and 0 for the other items."""
        return np.where(self.held, self.saved.takers[self.places], 0)

    def without(self, items: Mask) -> "Anchors":
        """With these `items` (items,) set free."""
        return replace(self, places=np.where(items, -1, self.places))

    def rows(self, layout: Layout, saved: Layout) -> Ints:
        """For each row of `layout`, the same option's row in `saved`, or -1."""
        found = np.full(layout.n_rows, -1)
        for place in np.flatnonzero(self.held).tolist():
            source = self.places[place]
            labels = pd.Index(saved.labels(saved.items[source]))
            within = labels.get_indexer(layout.labels(layout.items[place]))
            found[layout.rows(place)] = np.where(within >= 0, saved.starts[source] + within, -1)
        return found

    def restore(self, model: CurveModel) -> CurveModel:
        """Put the anchors' saved coefficients in place of the nearest ones that the fit could hold."""
        saved = self.saved
        rows = self.rows(model.layout, saved.layout)
        real = self.rows(Layout(model.items, blank_option=False), Layout(saved.items, blank_option=False))
        return replace(
            model,
            coefficients=np.where(rows[:, None] >= 0, saved.coefficients[rows], model.coefficients),
            chosen=model.chosen | ((rows >= 0) & saved.chosen[rows]),
            scoring=np.where(real[:, None] >= 0, np.asarray(saved.scoring)[real], np.asarray(model.scoring)),
            takers=np.where(self.held, self.takers, model.takers),
            tempering=min(model.tempering, saved.tempering),
        )


def match_anchors(responses: Responses, saved: CurveModel) -> tuple[Anchors, list[Note]]:
    """The items that `responses` shares with the `saved` curves, and a note on any that have changed.

    An anchor has the same name, key and weights in both, and the same option texts if both have any.
    """
    if saved.method == "cycle":
        raise InputError(
            "A model of the cycle cannot be an anchor. Analyse its answers with the default curves."
        )
    known = {item.name: place for place, item in enumerate(saved.items) if saved.seen_items[place]}
    places = np.array([known.get(name, -1) for name in responses.item_names])
    places[[not counts.any() for counts in responses.counts]] = -1
    shared = np.flatnonzero(places >= 0)
    if not len(shared):
        raise InputError(
            f"The anchor shares no item with these answers. Its items are {listing(known)}, and these are "
            f"{listing(responses.item_names)}. Items are matched by name."
        )
    changed = [place for place in shared if not _is_same(responses.items[place], saved.items[places[place]])]
    names = listing(responses.item_names[place] for place in changed)
    if 2 * len(changed) > len(shared):
        raise InputError(
            f"Of the {len(shared)} items that have a name in the anchor, {len(changed)} have another key or "
            f"options there: {names}. Use a name only for one question, with the same option labels."
        )
    places[changed] = -1
    message = (
        f"These items have another key or other options in the anchor, so they are fitted as new: {names}."
    )
    return Anchors(_over_splines(saved), places), [Note("anchors_changed", message)] if changed else []


def _is_same(item: Item, saved: Item) -> bool:
    """Whether the key is the same, and the options in common have the same points and texts."""
    common = [label for label in item.options if label in saved.options]
    for label in common:
        if item.points[item.options.index(label)] != saved.points[saved.options.index(label)]:
            return False
        words, saved_words = item.text(label).casefold().split(), saved.text(label).casefold().split()
        if words and saved_words and words != saved_words:
            return False
    return bool(common) and set(item.key) == set(saved.key)


def aligned_with(responses: Responses, saved: CurveModel) -> Responses:
    """The same answers, with each shared item under its saved name and with all of its saved options.

    Items are matched by wording where both have any. A typed item takes the saved options alone, since which
    answers are common enough to be options differs from one class to the next.
    """
    responses = responses.named_as(saved.items)
    sources = {item.name: item for item in saved.items}
    items, codes = list(responses.items), responses.codes
    for place, item in enumerate(responses.items):
        source = sources.get(item.name)
        if source is None or source == item:
            continue
        if source.is_typed and set(source.key) & set(item.key):
            codes = codes.copy() if codes is responses.codes else codes
            codes[:, place] = Responses.from_codes(codes[:, [place]], [item]).conform([source]).codes[:, 0]
            items[place] = replace(source, number=item.number)
        elif _is_same(item, source):
            absent = [at for at, label in enumerate(source.options) if label not in item.options]
            items[place] = replace(
                item,
                options=item.options + tuple(source.options[at] for at in absent),
                texts=item.texts and item.texts + tuple(source.text(source.options[at]) for at in absent),
                weights=item.weights and item.weights + tuple(source.weights[at] for at in absent),
                credit=item.credit and item.credit + (0.0,) * len(absent),
            )
    if tuple(items) == responses.items:
        return responses
    return replace(responses, items=tuple(items), codes=codes)


def _over_splines(saved: CurveModel) -> CurveModel:
    """The same curves on the default basis, with scoring curves made up for a model that has none."""

    def convert(logits: Floats) -> Floats:
        return spline_coefficients(SPLINES, logits, saved.nodes, saved.weights)

    values = saved.basis.values(saved.nodes)
    scoring = real_logits(saved, saved.nodes, True) if saved.scoring is None else saved.scoring @ values
    return replace(
        saved, basis=SPLINES, coefficients=convert(saved.coefficients @ values), scoring=convert(scoring)
    )


def real_logits(model: CurveModel, thetas: Floats, blank_is_wrong: bool) -> Floats:
    """(real options, points): the logits of `model` at `thetas`, without the blanks' rows.

    If `blank_is_wrong`, a blank's chance is shared among its item's distractors.
    """
    layout, logits = model.layout, model.coefficients @ model.basis.values(thetas)
    if blank_is_wrong:
        chances = model.probabilities(thetas)
        with_blank = layout.log_chance_wrong(chances)
        without_blank = layout.log_chance_wrong(chances * ~layout.is_blank[:, None])
        logits = logits + layout.is_wrong[:, None] * (with_blank - without_blank)[layout.item_of]
    return logits[layout.without_blanks]


def measure_drift(
    likelihood: Likelihood, point: Expectation, points: Floats, anchors: Anchors
) -> tuple[Floats, Floats]:
    """For each item, how much harder it is than its curves say, in units of theta; and that shift's variance.

    `point` is the last E step of `likelihood`, and `points` (rows,) is what each option earns. The shift is
    one Newton step on

        points earned = points expected at (theta - shift)

    Its variance comes from these people, and from the saved curves' error at the place where these people
    are. An item that is nearly flat there has an infinite variance.
    """
    grid, layout = likelihood.grid, point.layout
    expected, variances = point.moments(points)
    slopes = np.gradient(expected, grid.nodes, axis=1)
    earned = layout.item_sums(likelihood.answers.counts * points)
    shortfall = (point.totals * expected).sum(axis=1) - earned
    derivative = (point.totals * slopes).sum(axis=1)
    derivative = np.where(np.abs(derivative) > 1e-6, derivative, 1e-6)
    shortfall_variance = (point.totals * variances).sum(axis=1)
    is_flat = np.abs(derivative) < LEAST_SLOPE * shortfall_variance

    # The saved curve may be off by a shift and a stretch, which count where these people are.
    information = slopes**2 / variances.clip(min=1e-9) + 1e-12
    moments_here = line_information(point.totals * information + 1e-12, grid.nodes)[:, 0]
    centre = moments_here / moments_here[:, :1]
    saved_people = np.outer(anchors.takers + 1e-3, grid.weights)
    saved_covariance = np.linalg.pinv(line_information(saved_people * information, grid.nodes))
    of_curves = np.einsum("ia,iab,ib->i", centre, saved_covariance, centre)
    of_people = shortfall_variance / derivative**2
    return shortfall / derivative, np.where(is_flat, np.inf, of_people + of_curves + 1e-9)


def distractors_moved(likelihood: Likelihood, point: Expectation, anchors: Anchors) -> Mask:
    """(items,) the held anchors whose wrong answers divide among the distractors unlike their curves.

    The number right cannot show that distractors were reordered or rewritten. With n wrong answers, observed
    shares o and expected shares e, an item has moved if sum |o - e| / 2 is large and Pearson's

        n sum (o - e)² / e

    is significant, once it is scaled down for the saved curves' own sampling error.
    """
    layout = point.layout
    observed = likelihood.answers.counts * layout.is_wrong
    expected = (point.totals[layout.item_of] * point.probabilities).sum(axis=1) * layout.is_wrong
    n_wrong = layout.item_sums(observed)
    observed_shares = observed / n_wrong.clip(min=1e-9)[layout.item_of]
    expected_shares = expected / layout.item_sums(expected).clip(min=1e-9)[layout.item_of]
    gaps = observed_shares - expected_shares

    pearson = n_wrong * layout.item_sums(gaps**2 / expected_shares.clip(min=RAREST_DISTRACTOR))
    inflation = 1 + point.totals.sum(axis=1) / anchors.takers.clip(min=1)
    freedom = np.maximum(layout.item_sums(layout.is_wrong.astype(float)) - 1, 1)
    is_significant = chdtrc(freedom, pearson / inflation) < DRIFT_LEVEL / anchors.held.sum()
    return anchors.held & is_significant & (layout.item_sums(np.abs(gaps)) / 2 > LEAST_MOVED_SHARE)


def against_the_rest(shifts: Floats, variances: Floats, held: Mask) -> tuple[Floats, Floats]:
    """Each of the `shifts` less the mean of the other `held` anchors', and its standard error.

    All are (items,). The mean is weighted by the inverse `variances`.
    """
    weights = held / variances
    others = (weights.sum() - weights).clip(min=1e-12)
    mean = (weights @ shifts - weights * shifts) / others
    errors = np.sqrt(variances + 1 / others)
    known = np.isfinite(errors) & (others > 1e-12)
    return np.where(known, shifts - mean, np.nan), np.where(known, errors, np.nan)


def scatter(shifts: Floats, variances: Floats, held: Mask) -> float:
    """The variance of the anchors' true shifts, where most of them move, as between countries or curricula.

    It comes from the median absolute deviation, which a few drifted anchors do not raise. That is a rough
    figure among ten items, so it counts only where it is over twice what chance explains.
    """
    known = held & np.isfinite(variances)
    if known.sum() < FEW_ANCHORS:
        return 0.0
    deviations = np.abs(shifts[known] - np.median(shifts[known])) / np.sqrt(variances[known])
    times_chance = np.median(deviations) / ndtri(0.75)
    return (
        float((times_chance**2 - 1) * np.median(variances[known]))
        if times_chance > SCATTER_OVER_CHANCE
        else 0.0
    )


def find_drifted(shifts: Floats, variances: Floats, held: Mask, n_anchors: int) -> Mask:
    """(items,) the `held` anchors that have drifted, from the `shifts` and `variances` of `measure_drift`.

    The clearest case is set free and the rest are judged again, while most of the `n_anchors` remain.
    """
    variances = variances + scatter(shifts, variances, held)
    critical = -ndtri(DRIFT_LEVEL / n_anchors / 2)
    remaining = held.copy()
    while remaining.sum() - 1 > n_anchors / 2:
        drift, error = against_the_rest(shifts, variances, remaining)
        z_scores = np.where(remaining & (np.abs(drift) > LEAST_DRIFT), np.abs(drift) / error, 0)
        if z_scores.max() < critical:
            break
        remaining[z_scores.argmax()] = False
    return held & ~remaining


def link_scatter(table: pd.DataFrame) -> float:
    """The `scatter` of the anchors that are held, from the table of `Curves.anchors`."""
    return scatter(table["drift"].to_numpy(), table["drift_se"].to_numpy() ** 2, table["held"].to_numpy())


def anchor_notes(table: pd.DataFrame) -> list[Note]:
    """What the user should know of the link, from the table of `Curves.anchors`."""
    held, drifted = table[table["held"]], table.index[~table["held"]]
    notes = [
        Note("anchored", f"Scores are on the anchor's scale, through {counted(len(held), 'shared item')}.")
    ]
    if len(drifted):
        message = (
            "These shared items have become easier or harder than the others, so they were fitted afresh and "
            f"do not carry the scale: {listing(drifted, len(drifted))}."
        )
        notes.append(Note("anchors_drifted", message))
    if len(moved := held.index[held["distractors_moved"]]):
        message = (
            f"On these shared items, people chose other wrong options than in the anchor: {listing(moved)}. "
            "If the options were reordered or rewritten, the saved curves and the scores credit the wrong "
            "ones. Restore their order with a form map, or give the items new names."
        )
        notes.append(Note("distractors_moved", message))
    if len(held) < FEW_ANCHORS or (len(drifted) and len(held) - 1 <= len(table) / 2):
        message = (
            f"The link to the anchor rests on only {len(held)} of {counted(len(table), 'shared item')}. "
            "Scores may be off its scale by more than their errors say."
        )
        notes.append(Note("weak_link", message))
    if (spread := np.sqrt(link_scatter(table))) > LEAST_DRIFT:
        message = (
            f"The shared items disagree on the link to the anchor, by about {spread:.1f} standard deviations "
            "each. Other shared items would give another link; the intervals of the means allow for that."
        )
        notes.append(Note("weak_link", message))
    return notes


def extend_bank(saved: CurveModel, new: CurveModel) -> CurveModel:
    """One model of all items: the saved ones that `new` lacks, then those of `new`, which was anchored."""
    saved = _over_splines(saved)
    if saved.layout.blank_option or new.layout.blank_option:
        saved, new = _with_blanks(saved), _with_blanks(new)
    fitted = {item.name for item in compress(new.items, new.seen_items)}
    kept = {item.name for item in saved.items} - fitted
    from_saved = np.array([item.name in kept for item in saved.items])
    from_new = np.array([item.name not in kept for item in new.items])

    items, takers, coefficients, chosen, scoring = list[Item](), [], [], [], []
    for model, taken in ((saved, from_saved), (new, from_new)):
        rows = taken[model.layout.item_of]
        items += compress(model.items, taken)
        takers.append(model.takers[taken])
        coefficients.append(model.coefficients[rows])
        chosen.append(model.chosen[rows])
        scoring.append(np.asarray(model.scoring)[rows[model.layout.without_blanks]])
    return replace(
        new,
        layout=Layout(tuple(items), new.layout.blank_option),
        coefficients=np.vstack(coefficients),
        chosen=np.concatenate(chosen),
        scoring=np.vstack(scoring),
        takers=np.concatenate(takers),
    )


def _with_blanks(model: CurveModel) -> CurveModel:
    """The same curves, with a row for each item's blank."""
    if model.layout.blank_option:
        return model
    layout = Layout(model.items, blank_option=True)
    coefficients = model.coefficients[model.layout.starts[layout.item_of]] + UNSEEN_BLANK
    chosen = np.zeros(layout.n_rows, dtype=bool)
    coefficients[layout.without_blanks], chosen[layout.without_blanks] = model.coefficients, model.chosen
    return replace(model, layout=layout, coefficients=coefficients, chosen=chosen)
