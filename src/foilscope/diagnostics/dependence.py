"""What pairs of items share: mutual information, and the part of it that the score does not explain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from foilscope.arrays import Floats, Ints, Mask
from foilscope.curves import CurveModel, Curves, fit_curves
from foilscope.curves.density import shares_of_nodes
from foilscope.curves.layout import Layout, person_blocks
from foilscope.curves.start import percent_ranks
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Missing, Responses
from foilscope.summary import Summarised

MAX_ROWS = 12_000
# Below this, a very large sample would report the curves' own slight misfit.
SMALLEST_EFFECT = 0.05
TWIN_EFFECT = 0.5
TWIN_OVERLAP = 0.3
TWIN_NATS = 30.0
FEWEST_PEOPLE = 20
NEGLIGIBLE = 1e-4
WIDESPREAD = 1 / 3
MARGIN_SWEEPS = 4
PRODUCT_PEOPLE = 4_096
# With fewer ones than this in U, a sparse product is the faster.
SPARSE_SHARE = 0.04


@dataclass(frozen=True, eq=False, repr=False)
class Dependence(Summarised):
    """Entropies are in nats, as in the paper's Table 1.

    entropy  of each item, among the people in the band who answered it
    pairs    a row per pair of items, among those who answered both:
             people, joint_entropy, mutual_information;
             excess, the mutual information beyond what the score and chance explain;
             effect, the correlation that two normal variables sharing that much would have;
             p_value, adjusted for the number of pairs by Holm's method; dependent
    """

    entropy: pd.Series
    pairs: pd.DataFrame
    band: tuple[float, float]
    notes: tuple[Note, ...] = ()

    @property
    def dependent(self) -> pd.DataFrame:
        """The pairs that depend on each other beyond chance, strongest first."""
        return self.pairs[self.pairs["dependent"]].sort_values("effect", ascending=False, ignore_index=True)

    def matrix(self, measure: str = "mutual_information") -> pd.DataFrame:
        """Items by items. The diagonal of the two entropy measures holds each item's own entropy."""
        if measure not in (measures := ("mutual_information", "joint_entropy", "excess", "effect")):
            raise InputError(f"The measure must be one of {', '.join(measures)}, not {measure!r}.")
        names = self.entropy.index
        values = np.diag(self.entropy.to_numpy() * (1 if measure in measures[:2] else np.nan))
        first, second = np.triu_indices(len(names), 1)
        values[first, second] = values[second, first] = self.pairs[measure]
        return pd.DataFrame(values, names, names)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"item_pairs": self.pairs}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        heading = f"Item pairs, percentiles {self.band[0]:g} to {self.band[1]:g} of the score"
        count = f"{len(self.dependent):,} of {len(self.pairs):,} depend on each other given the score"
        return [heading, count, *(note.message for note in self.notes)], self.dependent.head(10)


def item_dependence(
    source: Curves | Responses, band: tuple[float, float] = (0, 100), level: float = 0.05
) -> Dependence:
    """Entropy and mutual information for all pairs, and the pairs that depend on each other given the score.

    band   the percentiles of the score between which people count; (80, 100) is the top fifth
    level  the most that the chance may be of naming any pair when all are independent given the score
    """
    if not 0 <= band[0] < band[1] <= 100:
        raise InputError(f"A band runs upwards between percentiles 0 and 100, unlike {band}.")
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, not {level}.")
    responses = source if isinstance(source, Responses) else source.responses
    if (size := int(responses.n_options.sum())) > MAX_ROWS:
        raise InputError(f"Item pairs are limited to {MAX_ROWS:,} options in all; these items have {size:,}.")
    curves = fit_curves(source) if isinstance(source, Responses) else source
    layout = curves.model.layout
    counts = _cross_counts(layout, _in_band(curves, band))
    entropy, measures = _entropies(layout, counts)
    # With everyone in the band, the same tables serve for the test.
    reused = counts[layout.without_blanks][:, layout.without_blanks] if tuple(band) == (0, 100) else None
    # Straight lines leave bends to pose as dependence, and the cycle's curves have absorbed some of it.
    model = (curves if curves.method == "marginal" else fit_curves(responses, blanks="ignore")).model
    model = model.without_blanks()
    measures |= _judge(_deviances(model, responses.codes, band, reused), level)
    if (twins := _twins(measures)).any():
        measures |= _judge(_deviances_despite(twins, model, responses, band), level)
    names = pd.Index(responses.item_names, name="item")
    first, second = np.triu_indices(len(names), 1)
    pairs = pd.DataFrame({"item_1": names[first], "item_2": names[second], **measures})
    return Dependence(pd.Series(entropy, names, name="entropy"), pairs, band, tuple(_notes(pairs)))


def _notes(pairs: pd.DataFrame) -> Iterator[Note]:
    named, tested = pairs["dependent"].sum(), pairs["p_value"].count()
    if named > max(WIDESPREAD * tested, 10):
        yield Note(
            "widespread_dependence",
            f"{named:,} of {tested:,} item pairs depend on each other given the score. So many point to the "
            "whole test, such as a second trait or copied answer sheets, more than to single pairs.",
        )


def _in_band(curves: Curves, band: tuple[float, float]) -> Ints:
    rows = np.flatnonzero(curves.responses.answered)
    if tuple(band) != (0, 100):
        ranks = 100 * percent_ranks(curves.scores["index"].to_numpy()[rows])
        rows = rows[(ranks >= band[0]) & (ranks < band[1])]
    return curves.responses.codes[rows]


def _cross_counts(layout: Layout, codes: Ints, weights: Floats | None = None) -> Floats:
    """U'U, which holds every pair's two-way table."""
    counts = np.zeros((layout.n_rows, layout.n_rows), dtype=np.float32 if len(codes) < 2**24 else float)
    for start in range(0, len(codes), PRODUCT_PEOPLE):
        part = slice(start, start + PRODUCT_PEOPLE)
        chosen = layout.one_hot(codes[part], np.float32)
        if weights is not None:
            chosen.data *= np.sqrt(weights[part], dtype=np.float32).repeat(np.diff(chosen.indptr))
        if chosen.nnz > SPARSE_SHARE * chosen.shape[0] * layout.n_rows:
            dense = chosen.toarray()
            counts += dense.T @ dense
            continue
        by_option = chosen.T.tocsr()
        for first in range(0, layout.n_rows, 256):
            counts[first : first + 256] += (by_option[first : first + 256] @ chosen).toarray()
    return counts


@dataclass(frozen=True)
class _Strip:
    """One item's two-way tables with all later items, side by side: `counts` is (options, later options)."""

    item: int
    counts: Floats
    starts: Ints
    sizes: Ints

    def margins(self, table: Floats) -> Floats:
        """The first item's margin in each table: (options, later items)."""
        return np.add.reduceat(table, self.starts, axis=1)

    def totals(self, table: Floats) -> Floats:
        return self.margins(table).sum(axis=0)


def _strips(layout: Layout, counts: Floats) -> Iterator[_Strip]:
    for item, after in enumerate(layout.starts[1:]):
        table = counts[layout.rows(item), after:].astype(float)
        yield _Strip(item, table, layout.starts[item + 1 :] - after, layout.sizes[item + 1 :])


def _entropy(people: Floats, terms: Floats) -> Floats:
    """From the total n and the sum of count x log count; missing if there is nobody."""
    people = np.where(people > 0, people, np.nan)
    return np.maximum(np.log(people) - terms / people, 0)


def _entropies(layout: Layout, counts: Floats) -> tuple[Floats, dict[str, Floats]]:
    columns = [np.empty((3, 0))]
    for strip in _strips(layout, counts):
        people = strip.totals(strip.counts)
        first, second = strip.margins(strip.counts), strip.counts.sum(axis=0, keepdims=True)
        joint = _entropy(people, strip.totals(xlogy(strip.counts, strip.counts)))
        apart = _entropy(people, xlogy(first, first).sum(axis=0)) + _entropy(
            people, strip.totals(xlogy(second, second))
        )
        columns.append(np.stack([people, joint, np.maximum(apart - joint, 0)]))
    people, joint, mutual = np.hstack(columns)
    own = counts.diagonal().astype(float)
    entropy = _entropy(layout.item_sums(own), layout.item_sums(xlogy(own, own)))
    return entropy, {"people": people.astype(int), "joint_entropy": joint, "mutual_information": mutual}


def _exposure(model: CurveModel, codes: Ints, inside: Floats) -> tuple[Floats, Floats]:
    """The expected number at each node who answered both items (nodes, items, items); and people's weights.

    A person counts by the posterior chance of being in the band. A band of estimated scores would select on
    the very answers being tested, and so make them look dependent.
    """
    exposure = np.zeros((len(model.nodes), codes.shape[1], codes.shape[1]), dtype=np.float32)
    everywhere, weights = np.zeros(len(model.nodes)), []
    for rows in person_blocks(codes):
        posterior, answered = model.posterior(codes[rows])[0] * inside, codes[rows] >= 0
        weights.append(posterior.sum(axis=1))
        complete = answered.all(axis=1)
        everywhere += posterior[complete].sum(axis=0)
        roots, answered = np.sqrt(posterior[~complete].T, dtype=np.float32), answered[~complete]
        for node in np.flatnonzero(roots.max(axis=1, initial=0) ** 2 > NEGLIGIBLE):
            near = roots[node] ** 2 > NEGLIGIBLE
            weighted = answered[near] * roots[node, near, None]
            exposure[node] += weighted.T @ weighted
    exposure += everywhere[:, None, None]
    return exposure, np.concatenate(weights)


def _deviances(
    model: CurveModel, codes: Ints, band: tuple[float, float], counts: Floats | None = None
) -> Floats:
    """For each pair: people, degrees of freedom, and G² against independence given the score."""
    model = replace(model, nodes=model.nodes[::4], weights=model.weights[::4] / model.weights[::4].sum())
    layout, probabilities = model.layout, np.exp(model.log_probabilities(model.nodes)).astype(np.float32)
    exposure, weights = _exposure(model, codes, shares_of_nodes(model.weights, np.array(band) / 100)[:, 0])
    columns = [np.empty((3, 0))]
    for strip in _strips(layout, _cross_counts(layout, codes, weights) if counts is None else counts):
        own, after = layout.rows(strip.item), layout.starts[strip.item + 1]
        people = exposure[:, strip.item, strip.item + 1 :].T.repeat(strip.sizes, axis=0)
        people *= probabilities[after:]
        expected = (probabilities[own] @ people.T).astype(float) + 1e-30
        first, second = strip.margins(strip.counts), strip.counts.sum(axis=0, keepdims=True)
        for _ in range(MARGIN_SWEEPS):  # Only the association is on trial, so the margins are made to agree.
            expected *= (first / strip.margins(expected)).repeat(strip.sizes, axis=1)
            expected *= second / (expected.sum(axis=0) + 1e-30)
            expected += 1e-30
        freedom = ((first > 0).sum(axis=0) - 1) * (strip.totals((second > 0).astype(int)) - 1)
        deviance = 2 * strip.totals(xlogy(strip.counts, strip.counts / expected))
        columns.append(np.stack([first.sum(axis=0), freedom, np.maximum(deviance, 0)]))
    return np.hstack(columns)


def _twins(measures: dict[str, Floats]) -> Mask:
    """Pairs that nearly repeat each other. If they have captured the score, only raw overlap shows it."""
    mutual = measures["mutual_information"]
    overlap = (mutual > TWIN_OVERLAP * measures["joint_entropy"]) & (mutual * measures["people"] > TWIN_NATS)
    return overlap | (measures["dependent"] & (measures["effect"] >= TWIN_EFFECT))


def _deviances_despite(
    twins: Mask, model: CurveModel, responses: Responses, band: tuple[float, float]
) -> Floats:
    """Twins pull the score towards themselves, which hides their own dependence and invents others.

    So pairs are tested under curves fitted without the earlier twins, or without the later. The twins
    themselves are tested with the curves that each had in the other's absence.
    """
    coefficients, partial = model.coefficients.copy(), []
    for side in np.triu_indices(responses.n_items, 1):
        codes = responses.codes.copy()
        codes[:, side[twins]] = Missing.NOT_SHOWN
        if (codes >= 0).any(axis=0).sum() > 2:
            refit = fit_curves(replace(responses, codes=codes), blanks="ignore").model
            coefficients[refit.seen] = refit.coefficients[refit.seen]
            partial.append(_deviances(refit, codes, band))
    deviances = _deviances(replace(model, coefficients=coefficients), responses.codes, band)
    for part in partial:
        deviances = np.where(part[0] > 0, part, deviances)
    return deviances


def _judge(deviances: Floats, level: float) -> dict[str, Floats]:
    people, freedom, deviance = deviances
    tested = (people >= FEWEST_PEOPLE) & (freedom > 0)
    excess, p_value = np.full((2, len(people)), np.nan)
    excess[tested] = np.maximum(deviance - freedom, 0)[tested] / (2 * people[tested])
    p_value[tested] = holm(chdtrc(freedom[tested], deviance[tested]))
    effect = np.sqrt(1 - np.exp(-2 * excess))
    dependent = (p_value < level) & (effect >= SMALLEST_EFFECT)
    return {"excess": excess, "effect": effect, "p_value": p_value, "dependent": dependent}


def holm(p_values: Floats) -> Floats:
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
