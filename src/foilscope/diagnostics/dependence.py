"""What pairs of items share: mutual information, and the part of it that the score does not explain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from foilscope.arrays import Floats, Ints, Mask
from foilscope.curves import CurveModel, Curves, fit_curves
from foilscope.curves.start import percent_ranks
from foilscope.diagnostics.pairs import cross_counts, deviances, entropies
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Missing, Responses
from foilscope.screening.routing import routed_pairs
from foilscope.summary import Summarised

MAX_OPTIONS_IN_ALL = 12_000
MOST_TABULATED = 20_000
# Below this, a very large sample would report the curves' own slight misfit.
SMALLEST_EFFECT = 0.05
TWIN_EFFECT = 0.5
TWIN_OVERLAP = 0.3
TWIN_NATS = 30.0
FEWEST_PEOPLE = 20
WIDESPREAD = 1 / 3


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
        """Of a long test's pairs, only the dependent and the strongest others."""
        rank = self.pairs["effect"].rank(method="first", ascending=False, na_option="bottom")
        return {"item_pairs": self.pairs[self.pairs["dependent"] | (rank <= MOST_TABULATED)]}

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
    if (size := int(responses.n_options.sum())) > MAX_OPTIONS_IN_ALL:
        raise InputError(
            f"Item pairs are limited to {MAX_OPTIONS_IN_ALL:,} options in all; these items have {size:,}."
        )
    curves = fit_curves(source) if isinstance(source, Responses) else source
    layout = curves.model.layout
    counts = cross_counts(layout, _in_band(curves, band))
    entropy, measures = entropies(layout, counts)
    # With everyone in the band, the same tables serve for the test.
    counts = counts[np.ix_(layout.without_blanks, layout.without_blanks)] if layout.blank_option else counts
    reused = counts if tuple(band) == (0, 100) else None
    # Straight lines leave bends to pose as dependence, and the cycle's curves have absorbed some of it.
    model = (curves if curves.method == "marginal" else fit_curves(responses, blanks="ignore")).model
    model = model.without_blanks()
    routed = routed_pairs(curves)
    measures |= _judge(deviances(model, responses.codes, band, reused), routed, level)
    if (twins := _twins(measures)).any():
        measures |= _judge(_deviances_despite(twins, model, responses, band), routed, level)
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
            partial.append(deviances(refit, codes, band))
    found = deviances(replace(model, coefficients=coefficients), responses.codes, band)
    for part in partial:
        found = np.where(part[0] > 0, part, found)
    return found


def _judge(found: Floats, routed: Mask, level: float) -> dict[str, Floats]:
    """Routing selects people by their answers, which alone would make a pair look dependent."""
    people, freedom, deviance = found
    tested = (people >= FEWEST_PEOPLE) & (freedom > 0) & ~routed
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
