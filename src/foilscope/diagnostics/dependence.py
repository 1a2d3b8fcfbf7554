"""What pairs of items share: mutual information, and the part of it that ability does not explain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import is_spoilt
from foilscope.core.pairs import pair_counts
from foilscope.curves import CurveModel, Curves, fit_curves
from foilscope.diagnostics.pairs import deviances, entropies
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Missing, Responses
from foilscope.screening import Routing, find_routing
from foilscope.summary import Summarised

# The table of option pairs takes 0.6 GB at this many options.
MAX_OPTIONS_IN_ALL = 12_000
# The most pairs that are written to a table, besides the dependent ones. These are all pairs of 200 items.
MOST_TABULATED = 20_000
# A pair that fewer people answered is not tested, since G² is then far from chi-square.
_FEWEST_PEOPLE = 20
# The least effect that is named. Below it, a very large sample would report the curves' own slight misfit.
_SMALLEST_EFFECT = 0.05
# Two items nearly repeat each other if their effect is this large. They also do if their mutual information
# is this share of their joint entropy, and adds up to this many nats over people, which chance cannot give.
_TWIN_EFFECT = 0.5
_TWIN_OVERLAP = 0.3
_TWIN_NATS = 30.0
# When over this share of the pairs depend on each other, and over this number, the whole test is the cause.
_WIDESPREAD_SHARE = 1 / 3
_WIDESPREAD_PAIRS = 10
_EVERYONE = (0, 100)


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
    source: Curves | Responses, band: tuple[float, float] = _EVERYONE, level: float = 0.05
) -> Dependence:
    """Entropy and mutual information for all pairs, and the pairs that depend on each other given the score.

    source  fitted curves, or responses to fit them to
    band    the percentiles of the score between which people count; (80, 100) is the top fifth
    level   the most that the chance may be of naming any pair when all are independent given the score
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
    return measure_pairs(curves, find_routing(curves), band, level)


def measure_pairs(
    curves: Curves, routing: Routing | None, band: tuple[float, float] = _EVERYONE, level: float = 0.05
) -> Dependence:
    """`item_dependence` for a caller that has checked the arguments, and knows the test's `routing`."""
    responses, layout = curves.responses, curves.model.layout
    counts = pair_counts(_codes_in_band(curves, band), layout.n_options)
    entropy, measures = entropies(layout, counts)

    # The test is of real answers. With everyone in the band, their tables are a part of the same counts.
    if layout.blank_option:
        counts = counts[layout.without_blanks].compress(layout.without_blanks, axis=1)
    observed = counts if tuple(band) == _EVERYONE else None
    # Straight lines leave bends to pose as dependence, and the cycle's curves have absorbed some of it.
    splines = curves if curves.method == "marginal" else fit_curves(responses, blanks="ignore")
    model = splines.model.without_blanks()
    first, second = np.triu_indices(responses.n_items, 1)
    # Routing selects people by their answers, which alone would make a pair look dependent.
    testable = ~routing.linked_items[first, second] if routing else np.ones(len(first), dtype=bool)
    measures |= _test_pairs(deviances(model, responses.codes, band, observed), testable, level)
    if (twins := _twins(measures)).any():
        measures |= _test_pairs(_deviances_despite(twins, model, responses, band), testable, level)

    names = pd.Index(responses.item_names, name="item")
    pairs = pd.DataFrame({"item_1": names[first], "item_2": names[second], **measures})
    return Dependence(pd.Series(entropy, names, name="entropy"), pairs, band, tuple(_notes(pairs)))


def _codes_in_band(curves: Curves, band: tuple[float, float]) -> Ints:
    """(persons, items) the answers of those in the band. A blank is the last option if the curves have it."""
    codes, layout, kept = curves.responses.codes, curves.model.layout, curves.responses.answered
    if tuple(band) != _EVERYONE:
        index = curves.scores["index"]
        percentiles = (100 * (index.rank() - 0.5) / index.count()).to_numpy()
        kept = (percentiles >= band[0]) & (percentiles < band[1])
    codes = codes if kept.all() else codes[kept]
    if layout.blank_option:
        codes = np.where(is_spoilt(codes), (layout.n_options - 1).astype(np.int8), codes)
    return codes


def _test_pairs(found: Floats, testable: Mask, level: float) -> dict[str, np.ndarray]:
    """The last four columns of `Dependence.pairs`, from the people, degrees of freedom and G² (3, pairs).

    The excess is (G² - df) / 2n nats. Two normal variables with a correlation r share -log(1 - r²) / 2 nats,
    and the effect is the r at which that equals the excess.
    """
    tested = testable & (found[0] >= _FEWEST_PEOPLE) & (found[1] > 0)
    people, freedom, deviance = found[:, tested]
    excess, p_value = np.full((2, len(tested)), np.nan)
    excess[tested] = np.maximum(deviance - freedom, 0) / (2 * people)
    p_value[tested] = holm(chdtrc(freedom, deviance))
    effect = np.sqrt(1 - np.exp(-2 * excess))
    dependent = (p_value < level) & (effect >= _SMALLEST_EFFECT)
    return {"excess": excess, "effect": effect, "p_value": p_value, "dependent": dependent}


def holm(p_values: Floats) -> Floats:
    """Holm's adjusted p-values: the k-th smallest of n is multiplied by n - k + 1, and none may fall."""
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _twins(measures: dict[str, np.ndarray]) -> Mask:
    """(pairs,) whether two items nearly repeat each other.

    If they have captured the score, it explains their dependence, and only their raw overlap shows it.
    """
    mutual = measures["mutual_information"]
    overlap = (mutual > _TWIN_OVERLAP * measures["joint_entropy"]) & (
        mutual * measures["people"] > _TWIN_NATS
    )
    return overlap | (measures["dependent"] & (measures["effect"] >= _TWIN_EFFECT))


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
        has_people = part[0] > 0
        found = np.where(has_people, part, found)
    return found


def _notes(pairs: pd.DataFrame) -> Iterator[Note]:
    named, tested = pairs["dependent"].sum(), pairs["p_value"].count()
    if named > max(_WIDESPREAD_SHARE * tested, _WIDESPREAD_PAIRS):
        yield Note(
            "widespread_dependence",
            f"{named:,} of {tested:,} item pairs depend on each other given the score. So many point to the "
            "whole test, such as a second trait or copied answer sheets, more than to single pairs.",
        )
