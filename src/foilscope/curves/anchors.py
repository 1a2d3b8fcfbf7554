"""Anchors: the items that a new form shares with a saved model. Their curves are held, to carry its scale.

Before the fit, `aligned_with` gives shared items their saved names and options, and `match_anchors` finds
them. `Anchors` then holds their curves fixed, unless drift.py sets some free. After the fit, `extend_bank`
joins the saved items and the new ones into one model, the bank.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Indices, Mask
from foilscope.core.layout import Layout
from foilscope.curves.basis import SPLINES, Grid
from foilscope.curves.model import CurveModel
from foilscope.curves.prior import Prior
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.responses import Item, Responses

# An anchor is refused if over this share of the items with a saved name have changed. It is then another test
# that happens to number its items alike.
MOST_CHANGED = 0.5
# In a bank, the logit of a blank that nobody left, against the item's first option. It is all but impossible.
UNSEEN_BLANK_LOGIT = -12.0


@dataclass(frozen=True)
class Anchors:
    """The saved curves, and which of the new items are held to them.

    saved            the saved curves, over `SPLINES` and with scoring curves
    saved_positions  (items,) each new item's position among the saved ones; -1 unless it is a held anchor
    """

    saved: CurveModel
    saved_positions: Indices

    @property
    def held(self) -> Mask:
        """Which items are anchors that are still held, as (items,)."""
        return self.saved_positions >= 0

    @property
    def takers(self) -> Floats:
        """On how many people each held anchor's curves were fitted, as (items,), with 0 for other items."""
        return np.where(self.held, self.saved.takers[self.saved_positions], 0)

    def without(self, items: Mask) -> "Anchors":
        """Return the anchors that remain when the marked `items` (items,) are set free."""
        return replace(self, saved_positions=np.where(items, -1, self.saved_positions))

    def hold_real_options(self, prior: Prior, layout: Layout, grid: Grid, blank_is_wrong: bool) -> Prior:
        """Return the EM's prior, with the anchors' options fixed at their saved curves.

        prior           on the rows of `layout`
        layout          of the new items, with no rows for blanks
        grid            on whose functions the curves are restated
        blank_is_wrong  whether the EM takes a blank for a wrong answer
        """
        rows = self._saved_rows(layout, _without_blanks(self.saved))
        logits = _real_logits(self.saved, grid.nodes, blank_is_wrong)
        return prior.holding(rows >= 0, grid.project(logits[rows]))

    def hold_shown_curves(self, prior: Prior, layout: Layout, grid: Grid) -> Prior:
        """Do as `hold_real_options` for the curves that are shown, whose `layout` may have blanks' rows."""
        rows = self._saved_rows(layout, self.saved.layout)
        logits = self.saved.coefficients[rows] @ SPLINES.values(grid.nodes)
        return prior.holding(rows >= 0, grid.project(logits))

    def restore(self, model: CurveModel) -> CurveModel:
        """Return the new `model` with the anchors' exact saved curves.

        The fit could hold only their nearest curves on its own K functions. Scores are tempered at least as
        much as the saved ones were, since the anchors' curves are no better known than they were then.
        """
        saved = self.saved
        rows = self._saved_rows(model.layout, saved.layout)
        is_held = rows >= 0
        real_rows = self._saved_rows(_without_blanks(model), _without_blanks(saved))
        saved_scoring = np.asarray(saved.scoring)[real_rows]
        return replace(
            model,
            coefficients=np.where(is_held[:, None], saved.coefficients[rows], model.coefficients),
            chosen=model.chosen | (is_held & saved.chosen[rows]),
            scoring=np.where(real_rows[:, None] >= 0, saved_scoring, np.asarray(model.scoring)),
            takers=np.where(self.held, self.takers, model.takers),
            tempering=min(model.tempering, saved.tempering),
        )

    def _saved_rows(self, layout: Layout, saved_layout: Layout) -> Indices:
        """For each row of `layout`, return the same option's row in `saved_layout`, or -1 if not held."""
        rows = np.full(layout.n_rows, -1)
        for item in np.flatnonzero(self.held).tolist():
            saved_item = self.saved_positions[item]
            saved_labels = pd.Index(saved_layout.labels(saved_layout.items[saved_item]))
            options = saved_labels.get_indexer(layout.labels(layout.items[item]))
            first_row = saved_layout.starts[saved_item]
            rows[layout.rows(item)] = np.where(options >= 0, first_row + options, -1)
        return rows


def aligned_with(responses: Responses, saved: CurveModel) -> Responses:
    """Return `responses` with each item that the `saved` model has under its saved name and options.

    Items are matched by wording where both have any. An option that nobody chose this time is added, so that
    the item's curves can be held whole. A typed item takes the saved options alone, since which answers are
    common enough to be options differs from one class to the next.
    """
    responses = responses.named_as(saved.items)
    saved_items = {item.name: item for item in saved.items}
    items = list(responses.items)
    codes = responses.codes
    for column, item in enumerate(responses.items):
        saved_item = saved_items.get(item.name)
        if saved_item is None or saved_item == item:
            continue
        if saved_item.is_typed and set(saved_item.key) & set(item.key):
            if codes is responses.codes:
                codes = codes.copy()
            one_item = Responses.from_codes(codes[:, [column]], [item])
            codes[:, column] = one_item.conform([saved_item]).codes[:, 0]
            items[column] = replace(saved_item, number=item.number)
        elif _is_same_item(item, saved_item):
            items[column] = _with_saved_options(item, saved_item)
    if tuple(items) == responses.items:
        return responses
    return replace(responses, items=tuple(items), codes=codes)


def _with_saved_options(item: Item, saved: Item) -> Item:
    """Append to `item` the saved options that it lacks. Its texts, weights and credit may each be empty."""
    added = tuple(label for label in saved.options if label not in item.options)
    texts, weights, credit = item.texts, item.weights, item.credit
    if texts:
        texts += tuple(saved.text(label) for label in added)
    if weights:
        weights += tuple(saved.weights[saved.options.index(label)] for label in added)
    if credit:
        credit += (0.0,) * len(added)
    return replace(item, options=item.options + added, texts=texts, weights=weights, credit=credit)


def match_anchors(responses: Responses, saved: CurveModel) -> tuple[Anchors, list[Note]]:
    """Return the items that `responses` shares with the `saved` curves, and a note on any that have changed.

    An anchor was answered both times. It has the same name, key and weights in both, and the same option
    texts if both have any.
    """
    if saved.method == "cycle":
        raise InputError(
            "A model of the cycle cannot be an anchor. Analyse its answers with the default curves."
        )
    position_of = {
        item.name: position for position, item in enumerate(saved.items) if saved.seen_items[position]
    }
    saved_positions = np.array([position_of.get(name, -1) for name in responses.item_names])
    is_unanswered = [not counts.any() for counts in responses.counts]
    saved_positions[is_unanswered] = -1
    shared = np.flatnonzero(saved_positions >= 0)
    if not len(shared):
        raise InputError(
            f"The anchor shares no item with these answers. Its items are {listing(position_of)}, and these "
            f"are {listing(responses.item_names)}. Items are matched by name."
        )

    is_same = [_is_same_item(responses.items[item], saved.items[saved_positions[item]]) for item in shared]
    changed = shared[np.logical_not(is_same)]
    names = listing(responses.item_names[item] for item in changed)
    if len(changed) > MOST_CHANGED * len(shared):
        raise InputError(
            f"Of the {len(shared)} items that have a name in the anchor, {len(changed)} have another key or "
            f"options there: {names}. Use a name only for one question, with the same option labels."
        )
    saved_positions[changed] = -1
    message = (
        f"These items have another key or other options in the anchor, so they are fitted as new: {names}."
    )
    notes = [Note("anchors_changed", message)] if len(changed) else []
    return Anchors(_over_splines(saved), saved_positions), notes


def _is_same_item(item: Item, saved: Item) -> bool:
    """Return whether the key is the same, and the options in common have the same points and texts."""
    points = dict(zip(item.options, item.points, strict=True))
    saved_points = dict(zip(saved.options, saved.points, strict=True))
    common = points.keys() & saved_points.keys()
    if not common or set(item.key) != set(saved.key):
        return False
    for label in common:
        if points[label] != saved_points[label]:
            return False
        words = item.text(label).casefold().split()
        saved_words = saved.text(label).casefold().split()
        if words and saved_words and words != saved_words:
            return False
    return True


def _over_splines(saved: CurveModel) -> CurveModel:
    """Restate the curves on the default basis. A model with no scoring curves gets the ones that it shows."""
    values = saved.basis.values(saved.nodes)
    if saved.scoring is None:
        scoring_logits = _real_logits(saved, saved.nodes, blank_is_wrong=True)
    else:
        scoring_logits = saved.scoring @ values
    return replace(
        saved,
        basis=SPLINES,
        coefficients=SPLINES.project(saved.coefficients @ values, saved.nodes, saved.weights),
        scoring=SPLINES.project(scoring_logits, saved.nodes, saved.weights),
    )


def _real_logits(model: CurveModel, thetas: Floats, blank_is_wrong: bool) -> Floats:
    """Return the logits of the model's real options at `thetas` (points,), as (real options, points).

    If `blank_is_wrong`, a blank's chance is shared among its item's distractors, in proportion to theirs.
    """
    layout = model.layout
    logits = model.coefficients @ model.basis.values(thetas)
    if blank_is_wrong:
        chances = model.probabilities(thetas)
        with_blank = layout.log_chance_wrong(chances)
        without_blank = layout.log_chance_wrong(chances * ~layout.is_blank[:, None])
        logits += layout.is_wrong[:, None] * (with_blank - without_blank)[layout.item_of]
    return logits[layout.without_blanks]


def _without_blanks(model: CurveModel) -> Layout:
    return Layout(model.items, blank_option=False)


def extend_bank(saved: CurveModel, new: CurveModel) -> CurveModel:
    """Return one model of all items: first the saved ones that were not fitted anew, and then the new ones.

    saved  the model that served as the anchor
    new    the curves that were fitted on its scale
    """
    saved = _over_splines(saved)
    if saved.layout.blank_option or new.layout.blank_option:
        saved, new = _with_blank_rows(saved), _with_blank_rows(new)
    refitted = {item.name for item in compress(new.items, new.seen_items)}
    kept = {item.name for item in saved.items} - refitted
    saved = _select_items(saved, np.array([item.name in kept for item in saved.items]))
    new = _select_items(new, np.array([item.name not in kept for item in new.items]))
    return replace(
        new,
        layout=Layout(saved.items + new.items, new.layout.blank_option),
        coefficients=np.vstack([saved.coefficients, new.coefficients]),
        chosen=np.concatenate([saved.chosen, new.chosen]),
        scoring=np.vstack([np.asarray(saved.scoring), np.asarray(new.scoring)]),
        takers=np.concatenate([saved.takers, new.takers]),
    )


def _select_items(model: CurveModel, items: Mask) -> CurveModel:
    """Return the model of only the marked `items` (items,)."""
    layout = model.layout
    rows = items[layout.item_of]
    return replace(
        model,
        layout=Layout(tuple(compress(model.items, items)), layout.blank_option),
        coefficients=model.coefficients[rows],
        chosen=model.chosen[rows],
        scoring=np.asarray(model.scoring)[rows[layout.without_blanks]],
        takers=model.takers[items],
    )


def _with_blank_rows(model: CurveModel) -> CurveModel:
    """Return the same curves, with a row for each item's blank."""
    if model.layout.blank_option:
        return model
    layout = Layout(model.items, blank_option=True)
    first_options = model.layout.starts[layout.item_of]
    # B-splines add up to one, so a constant added to their coefficients is added to the logit.
    coefficients = model.coefficients[first_options] + UNSEEN_BLANK_LOGIT
    coefficients[layout.without_blanks] = model.coefficients
    chosen = np.zeros(layout.n_rows, dtype=bool)
    chosen[layout.without_blanks] = model.chosen
    return replace(model, layout=layout, coefficients=coefficients, chosen=chosen)
