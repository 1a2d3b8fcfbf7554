"""A score, scope and reliability for each topic of a test, and whether its subscore adds to the total.

The last is Haberman's question: which tells a person's true score on the topic better, their subscore S or
their total X? Each is judged by its proportional reduction in mean squared error (PRMSE). With E the error
variance of S,

    PRMSE of S = 1 - E / var S,  which is alpha
    PRMSE of X = (cov(S, X) - E)² / ((var S - E) var X)

The subscore adds value if the first is the larger.
"""

import unicodedata
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.curves import CurveModel, Curves, fit_curves
from foilscope.errors import InputError, naming
from foilscope.jackknife import jackknife
from foilscope.notes import Note, listing
from foilscope.readers import describe, load_rows
from foilscope.responses import Missing, Responses
from foilscope.summary import Summarised

# The most topics. Each costs a fit and adds five columns to the scores.
MAX_TOPICS = 50
# The headings under which a topics file may give its two columns, in order of preference.
_ITEM_HEADINGS = ("item", "question")
_TOPIC_HEADINGS = ("topic", "scale", "subscale", "skill", "cluster")
# The kinds of note that are passed on from a topic's fit. The others would repeat the whole test's.
_NOTES_PASSED_ON = ("not_converged", "undeclared_reversed", "wrongly_reversed")
# The columns of a topic's own scores that go into scores.csv, as far as its estimator gives them.
_SCORE_COLUMNS = ("index", "index_se", "theta", "theta_se")


@dataclass(frozen=True, eq=False, repr=False)
class Topics(Summarised):
    """The analysis by topic.

    summary  a row per topic; `adds_value` is "yes", "no" or "unclear", by the interval of `prmse_gain`
    curves   each topic's own fit, to its items alone
    notes    what the user should know about those fits
    """

    summary: pd.DataFrame
    curves: dict[str, Curves]
    notes: tuple[Note, ...]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return what goes into the tables folder, by file stem."""
        return {"topics": self.summary.reset_index()}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        shown = self.summary[["items", "mean", "alpha", "central_scope", "adds_value"]]
        return [f"Topics: {listing(self.summary.index)}", *(note.message for note in self.notes)], shown


def read_topics(source: Any, responses: Responses) -> dict[str, list[int]]:
    """Return the positions of each topic's items, by the topic's name as it is first spelt.

    source     a file or frame with the columns item and topic; or a dict of item -> topic or topic -> items
    responses  the answers whose items are named
    """
    # An item may be named in any case, but its exact name comes first.
    position_of = {name.casefold(): position for position, name in enumerate(responses.item_names)}
    position_of |= {name: position for position, name in enumerate(responses.item_names)}

    first_spellings: dict[str, str] = {}
    topics: dict[str, set[int]] = {}
    unknown = []
    with naming(describe(source, "The topics")):
        for item, spelling in _items_with_topics(source, position_of):
            position = position_of.get(item, position_of.get(item.casefold()))
            if position is None:
                unknown.append(item or "(no name)")
                continue
            topic = first_spellings.setdefault(_normalised(spelling), spelling)
            topics.setdefault(topic, set()).add(position)
        if unknown:
            raise InputError(
                f"The answers have no item {listing(unknown)}. The items are {listing(responses.item_names)}."
            )
        if not 1 <= len(topics) <= MAX_TOPICS:
            raise InputError(f"There are {len(topics):,} topics; from 1 to {MAX_TOPICS} are allowed.")
    return {topic: sorted(positions) for topic, positions in topics.items()}


def _normalised(topic: str) -> str:
    """Return what two spellings of one topic have in common."""
    return unicodedata.normalize("NFKC", topic).casefold().rstrip(".")


def _items_with_topics(source: Any, item_names: Container[str]) -> list[tuple[str, str]]:
    """Return the pairs (item, topic) of any `source`. An item with an empty topic belongs to none."""
    if not isinstance(source, Mapping):
        pairs = _pairs_in_table(load_rows(source), item_names)
    elif all(isinstance(value, str) for value in source.values()):
        pairs = [(str(item), topic) for item, topic in source.items()]
    else:
        return [(str(item), str(topic)) for topic, items in source.items() for item in items]
    return [(item, topic) for item, topic in pairs if topic]


def _pairs_in_table(rows: list[list[str]], item_names: Container[str]) -> list[tuple[str, str]]:
    """Return the pairs (item, topic) below the first row that names both columns."""
    for n_header_rows, row in enumerate(rows, 1):
        headings = [cell.casefold().removesuffix("s") for cell in row]
        item_column = _first_column(headings, _ITEM_HEADINGS)
        topic_column = _first_column(headings, _TOPIC_HEADINGS)
        if item_column is not None and topic_column is not None:
            return [(entry[item_column], entry[topic_column]) for entry in rows[n_header_rows:]]
    # Two columns that start with a known item need no header.
    if rows and len(rows[0]) == 2 and rows[0][0].casefold() in item_names:
        return [(item, topic) for item, topic in rows]
    raise InputError("A header must name the columns item and topic.")


def _first_column(headings: list[str], wanted: tuple[str, ...]) -> int | None:
    return next((headings.index(name) for name in wanted if name in headings), None)


def fit_topics(
    responses: Responses,
    topics: Mapping[str, list[int]],
    anchors: Mapping[str, CurveModel] | None = None,
    **keywords: Any,
) -> Topics:
    """Fit each topic's curves, and compare its subscore with the total.

    responses  the answers to the whole test
    topics     the positions of each topic's items, as `read_topics` gives them
    anchors    a saved model's curves by topic, if the analysis has an anchor
    keywords   go to `fit_curves`
    """
    totals = _centred_points(responses).sums
    fits: dict[str, Curves] = {}
    rows = []
    notes = []
    unanchored = []
    for name, positions in topics.items():
        topic_responses = _only_items(responses, positions)
        n_people = int(topic_responses.answered.sum())
        if n_people < 2:
            notes.append(Note("empty_topic", f"Topic {name} is left out: under two people answered it."))
            continue

        anchor = anchors.get(name) if anchors else None
        try:
            fits[name] = fit_curves(topic_responses, anchor=anchor, **keywords)
        except InputError:
            # The anchor is refused when the topic's items are no longer those of the saved one.
            anchor = None
            fits[name] = fit_curves(topic_responses, **keywords)
        if anchors is not None and anchor is None:
            unanchored.append(name)
        notes += _notes_passed_on(name, fits[name])

        sizes = {"topic": name, "items": len(positions), "n": n_people}
        rows.append(sizes | _subscore_figures(topic_responses, totals) | _curve_figures(fits[name]))

    if not rows:
        raise InputError("Nobody answered the items of any topic.")
    if unanchored:
        message = f"The anchor has no scale for these topics, so they have their own: {listing(unanchored)}."
        notes.append(Note("topics_not_anchored", message))
    return Topics(pd.DataFrame(rows).set_index("topic"), fits, tuple(notes))


def _only_items(responses: Responses, positions: list[int]) -> Responses:
    items = tuple(responses.items[position] for position in positions)
    return replace(responses, codes=responses.codes[:, positions], items=items, marks=None, notes=())


def _notes_passed_on(topic: str, curves: Curves) -> Iterator[Note]:
    for note in curves.notes:
        if note.kind in _NOTES_PASSED_ON:
            yield replace(note, message=f"Topic {topic}: {note.message}")


class _CentredPoints(NamedTuple):
    """Each person's points less the items' means, over the items that count for them. Each is (persons,).

    sums, sums_of_squares  of those deviations
    n_items                how many there are
    """

    sums: Floats
    sums_of_squares: Floats
    n_items: Floats


def _centred_points(responses: Responses) -> _CentredPoints:
    """Sum each person's points about the items' means, so that people may have met different items."""
    sums, sums_of_squares, n_items = np.zeros((3, responses.n_persons))
    weights = responses.person_weights
    for position in range(responses.n_items):
        points = responses.item_points(position)
        is_counted = np.isfinite(points)
        if not is_counted.any():
            continue
        item_mean = np.average(points[is_counted], weights=weights[is_counted])
        deviations = np.where(is_counted, points - item_mean, 0)
        sums += deviations
        sums_of_squares += deviations**2
        n_items += is_counted
    return _CentredPoints(sums, sums_of_squares, n_items)


def _subscore_figures(responses: Responses, totals: Floats) -> dict[str, float | str]:
    """Return the subscore's mean and spread, the module's two PRMSEs with intervals, and the verdict.

    The product of a person's deviations on two different items holds no error. Of the k² products in S²
    there are k (k - 1) such, so the true variance var S - E is the mean of

        (S² - the sum of the squared deviations) k / (k - 1)

    responses  the answers to the topic's items
    totals     (persons,) X, the centred sum on the whole test
    """
    rows = responses.answered
    weights = responses.person_weights[rows]
    totals = totals[rows]
    sums, sums_of_squares, n_items = (values[rows] for values in _centred_points(responses))
    true_squares = (sums**2 - sums_of_squares) * n_items / np.maximum(n_items - 1, 1)
    if n_items.max() <= 1:
        # A topic of one item has no such products, and so no reliability.
        true_squares[:] = np.nan
    terms = np.c_[sums**2, true_squares, sums * totals, totals**2]
    prmses = jackknife(_prmses_from_sums, terms, weights, clusters=np.arange(len(terms)))
    columns = prmses.columns("alpha", "prmse_total", "prmse_gain")

    verdict = "unclear"
    if columns["prmse_gain_low"] > 0:
        verdict = "yes"
    elif columns["prmse_gain_high"] < 0:
        verdict = "no"

    subscores = _subscores(responses)[rows]
    mean = np.average(subscores, weights=weights)
    mean_square = np.average((subscores - mean) ** 2, weights=weights)
    deviation = np.sqrt(mean_square * len(weights) / (len(weights) - 1))
    return {"mean": mean, "sd": deviation, **columns, "adds_value": verdict}


def _prmses_from_sums(sums: Floats) -> Floats:
    """Return the PRMSEs of the subscore and of the total, and the first less the second, as (3, samples).

    `sums` (4, samples) is var S, var S - E, cov(S, X) and var X, each times the summed weights, which cancel.
    """
    variance, true_variance, covariance, total_variance = sums
    # In a sample the true variance can come out below zero, and the total's PRMSE above one.
    true_variance = np.where(true_variance <= 1e-9, 0, true_variance)
    error_variance = variance - true_variance
    of_subscore = true_variance / variance
    of_total = np.minimum((covariance - error_variance) ** 2 / (true_variance * total_variance), 1)
    return np.stack([of_subscore, of_total, of_subscore - of_total])


def _curve_figures(curves: Curves) -> dict[str, float]:
    """Return the scope of a topic's curves, and the reliability of its scores under them.

    That reliability is v / (v + e), for the scores' variance v and their mean squared standard error e.
    """
    rows = curves.responses.answered
    weights = curves.responses.person_weights[rows]
    column = curves.model.position_name
    scores = curves.scores[column].to_numpy()[rows]
    errors = curves.scores[f"{column}_se"].to_numpy()[rows]
    variance = float(np.cov(scores, aweights=weights, ddof=0))
    error_variance = np.average(errors**2, weights=weights)
    low, high = curves.scope_interval(central=True)
    return {
        "reliability": variance / (variance + error_variance),
        "scope": curves.scope,
        "central_scope": curves.central_scope,
        "central_scope_low": low,
        "central_scope_high": high,
    }


def topic_scores(name: str, responses: Responses, scores: pd.DataFrame) -> pd.DataFrame:
    """Return a topic's columns of scores.csv. Someone who was shown none of its items has no sum.

    name       the topic's name
    responses  the answers to its items
    scores     the scores of those answers on its curves
    """
    was_shown = (responses.codes != Missing.NOT_SHOWN).any(axis=1)
    sums = np.where(was_shown, _subscores(responses), np.nan)
    kept = {column: scores[column].to_numpy() for column in _SCORE_COLUMNS if column in scores}
    return pd.DataFrame({"sum": sums, **kept}, index=scores.index).add_prefix(f"topic_{name}_")


def _subscores(responses: Responses) -> Floats:
    """Return each person's number right or prorated ratings on a topic; NaN if it has no key or weights."""
    if responses.scale:
        return responses.prorated_scores
    return responses.sum_scores if responses.scored else np.full(responses.n_persons, np.nan)
