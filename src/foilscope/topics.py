"""A score, scope and reliability for each topic of a test, and whether its subscore adds to the total.

The last is Haberman's question: which tells a person's true score on the topic better, their subscore S or
their total X? Each is judged by its proportional reduction in mean squared error (PRMSE). With E the error
variance of S,

    PRMSE of S = 1 - E / var S,  which is alpha
    PRMSE of X = (cov(S, X) - E)² / ((var S - E) var X)
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.curves import CurveModel, Curves, fit_curves, item_points, sampling_weights
from foilscope.errors import InputError, naming
from foilscope.jackknife import as_columns, jackknife
from foilscope.notes import Note, listing
from foilscope.readers import describe, load_rows
from foilscope.responses import Missing, Responses
from foilscope.summary import Summarised

# Each topic costs a fit and adds five columns to the scores.
MAX_TOPICS = 50
# The headings under which a topics file may give its two columns.
_ITEM_HEADINGS, _TOPIC_HEADINGS = ("item", "question"), ("topic", "scale", "subscale", "skill", "cluster")


@dataclass(frozen=True, eq=False, repr=False)
class Topics(Summarised):
    """The analysis by topic.

    summary  a row per topic; `adds_value` is "yes", "no" or "unclear", by the interval of `prmse_gain`
    curves   each topic's own fit, to its items alone
    """

    summary: pd.DataFrame
    curves: dict[str, Curves]
    notes: tuple[Note, ...]

    def tables(self) -> dict[str, pd.DataFrame]:
        """What goes into the tables folder, by file stem."""
        return {"topics": self.summary.reset_index()}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        shown = self.summary[["items", "mean", "alpha", "central_scope", "adds_value"]]
        return [f"Topics: {listing(self.summary.index)}", *(note.message for note in self.notes)], shown


def read_topics(source: Any, responses: Responses) -> dict[str, list[int]]:
    """The places of each topic's items.

    source     a file or frame with the columns item and topic; or a dict of item -> topic or topic -> items
    responses  the answers whose items are named
    """
    with naming(describe(source, "The topics")):
        places = {name.casefold(): place for place, name in enumerate(responses.item_names)}
        places |= {name: place for place, name in enumerate(responses.item_names)}
        spellings: dict[str, str] = {}
        topics: dict[str, set[int]] = {}
        unknown = []
        for item, topic in _pairs(source, places):
            place = places.get(item, places.get(item.casefold()))
            if place is None:
                unknown.append(item or "(no name)")
            else:
                first_spelling = spellings.setdefault(_plain(topic), topic)
                topics.setdefault(first_spelling, set()).add(place)
        if unknown:
            raise InputError(
                f"The answers have no item {listing(unknown)}. The items are {listing(responses.item_names)}."
            )
        if not 1 <= len(topics) <= MAX_TOPICS:
            raise InputError(f"There are {len(topics):,} topics; from 1 to {MAX_TOPICS} are allowed.")
    return {topic: sorted(own) for topic, own in topics.items()}


def _plain(topic: str) -> str:
    """What two spellings of one topic have in common."""
    return unicodedata.normalize("NFKC", topic).casefold().rstrip(".")


def _pairs(source: Any, items: Mapping[str, int]) -> list[tuple[str, str]]:
    """(item, topic). An item with an empty topic belongs to none."""
    if isinstance(source, Mapping):
        if all(isinstance(value, str) for value in source.values()):
            return [(str(item), topic) for item, topic in source.items() if topic]
        return [(str(item), str(topic)) for topic, own in source.items() for item in own]
    rows = load_rows(source)
    for start, row in enumerate(rows, 1):
        headings = [cell.casefold().removesuffix("s") for cell in row]
        item_columns = [headings.index(name) for name in _ITEM_HEADINGS if name in headings]
        topic_columns = [headings.index(name) for name in _TOPIC_HEADINGS if name in headings]
        if item_columns and topic_columns:
            pairs = [(entry[item_columns[0]], entry[topic_columns[0]]) for entry in rows[start:]]
            return [(item, topic) for item, topic in pairs if topic]
    # Two columns that start with a known item need no header.
    if rows and len(rows[0]) == 2 and rows[0][0].casefold() in items:
        return [(item, topic) for item, topic in rows if topic]
    raise InputError("A header must name the columns item and topic.")


def fit_topics(
    responses: Responses,
    topics: Mapping[str, list[int]],
    anchors: Mapping[str, CurveModel] | None = None,
    **keywords: Any,
) -> Topics:
    """Fit each topic's curves, and compare its subscore with the total.

    responses  the answers to the whole test
    topics     as `read_topics` gives them
    anchors    a saved model's curves by topic, if the analysis has an anchor
    keywords   go to `fit_curves`
    """
    fits, rows, unanchored, notes = {}, [], [], []
    total = _centred_sums(responses)[0]
    for name, places in topics.items():
        own = _only(responses, places)
        if own.answered.sum() < 2:
            notes.append(Note("empty_topic", f"Topic {name} is left out: under two people answered it."))
            continue
        anchor = (anchors or {}).get(name)
        try:
            fits[name] = fit_curves(own, anchor=anchor, **keywords)
        except InputError:  # The topic's items are no longer those of the saved one.
            fits[name], anchor = fit_curves(own, **keywords), None
        if anchors is not None and anchor is None:
            unanchored.append(name)
        row = {"topic": name, "items": len(places), "n": int(own.answered.sum())}
        rows.append(row | _subscore_figures(own, total) | _curve_figures(fits[name]))
        notes += [
            replace(note, message=f"Topic {name}: {note.message}")
            for note in fits[name].notes
            if note.kind in ("not_converged", "undeclared_reversed", "wrongly_reversed")
        ]
    if unanchored:
        message = f"The anchor has no scale for these topics, so they have their own: {listing(unanchored)}."
        notes.append(Note("topics_not_anchored", message))
    if not rows:
        raise InputError("Nobody answered the items of any topic.")
    return Topics(pd.DataFrame(rows).set_index("topic"), fits, tuple(notes))


def topic_scores(name: str, responses: Responses, scores: pd.DataFrame) -> pd.DataFrame:
    """A topic's columns of scores.csv, from the answers to its items and their `scores` on its curves."""
    kept = scores[[column for column in ("index", "index_se", "theta", "theta_se") if column in scores]]
    was_shown = (responses.codes != Missing.NOT_SHOWN).any(axis=1)
    sums = pd.DataFrame({"sum": np.where(was_shown, _subscores(responses), np.nan)}, index=scores.index)
    return pd.concat([sums, kept], axis=1).add_prefix(f"topic_{name}_")


def _only(responses: Responses, places: list[int]) -> Responses:
    """The answers to the items at `places`."""
    items = tuple(responses.items[place] for place in places)
    return replace(responses, codes=responses.codes[:, places], items=items, marks=None, notes=())


def _subscores(responses: Responses) -> Floats:
    if responses.scale:
        return responses.prorated_scores
    return responses.sum_scores if responses.scored else np.full(responses.n_persons, np.nan)


def _centred_sums(responses: Responses) -> tuple[Floats, Floats, Floats]:
    """For each person: their summed points above the items' means, the summed squares, and the count.

    Centring lets people have met different items.
    """
    sums, squares, lengths = np.zeros((3, responses.n_persons))
    weights = sampling_weights(responses)
    for place in range(responses.n_items):
        points = item_points(responses, place)
        counts = np.isfinite(points)
        if counts.any():
            centred = np.where(counts, points - np.average(points[counts], weights=weights[counts]), 0)
            sums, squares, lengths = sums + centred, squares + centred**2, lengths + counts
    return sums, squares, lengths


def _subscore_figures(responses: Responses, total: Floats) -> dict[str, Any]:
    """The subscore's mean and spread, and the two PRMSEs of the module's formula, with intervals.

    `responses` holds the topic's items, and `total` (persons,) is the centred sum on the whole test.
    """
    rows = responses.answered
    weights, subscores = sampling_weights(responses)[rows], _subscores(responses)[rows]
    sums, squares, lengths = (values[rows] for values in _centred_sums(responses))
    # Products of two different items hold no error. Scaled up to all k² products, they are the true variance.
    true_squares = (sums**2 - squares) * lengths / np.maximum(lengths - 1, 1)
    terms = np.c_[sums**2, true_squares, sums * total[rows], total[rows] ** 2]
    # A topic of one item has no such products, and so no reliability.
    if_not_positive = 0 if lengths.max() > 1 else np.nan

    def figures(moments: Floats) -> Floats:
        variance, true_variance, covariance, total_variance = moments
        true_variance = np.where(true_variance > 1e-9, true_variance, if_not_positive)
        error_variance = variance - true_variance
        alpha = true_variance / variance
        by_total = np.minimum((covariance - error_variance) ** 2 / (true_variance * total_variance), 1)
        return np.stack([alpha, by_total, alpha - by_total])

    row = as_columns(("alpha", "prmse_total", "prmse_gain"), jackknife(figures, terms, weights))
    verdict = "yes" if row["prmse_gain_low"] > 0 else "no" if row["prmse_gain_high"] < 0 else "unclear"
    mean = np.average(subscores, weights=weights)
    mean_square = np.average((subscores - mean) ** 2, weights=weights)
    spread = np.sqrt(mean_square * len(weights) / (len(weights) - 1))
    return {"mean": mean, "sd": spread, **row, "adds_value": verdict}


def _curve_figures(curves: Curves) -> dict[str, float]:
    """The model-based reliability is the scores' variance over that plus their mean error variance."""
    name, responses = curves.model.position_name, curves.responses
    scores, errors = curves.scores[[name, f"{name}_se"]].to_numpy()[responses.answered].T
    weights = sampling_weights(responses)[responses.answered]
    variance = float(np.cov(scores, aweights=weights, ddof=0))
    low, high = curves.scope_interval(central=True)
    return {
        "reliability": variance / (variance + np.average(errors**2, weights=weights)),
        "scope": curves.scope,
        "central_scope": curves.central_scope,
        "central_scope_low": low,
        "central_scope_high": high,
    }
