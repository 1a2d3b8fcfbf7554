"""The labelled result of `fit_curves`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import N_MISSING_CODES, Unit
from foilscope.curves import density
from foilscope.curves.answers import encode, sampling_weights
from foilscope.curves.cycle import equal_bins
from foilscope.curves.estimate import Bins, Estimate, band, choose_n_bins, scope_interval
from foilscope.curves.model import CurveModel, Over, check_over
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Responses
from foilscope.summary import Summarised

# The percentiles that are marked on every figure over the score.
MARKERS = (5, 25, 50, 75, 95)
# The values of the index at which curves are tabulated: by default, and in the tables that are written.
GRID = np.linspace(0, 100, 101)
TABLE_GRID = np.linspace(0, 100, 21)


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Summarised):
    """Option curves over a score index from 0 to 100, and all that follows from them.

    Methods share these arguments:

    index   one value of the index or several, by default 0 to 100 in steps of 1; each gets a column
    unit    of lengths and surprisals: "M-bits", "2-bits" or "nats"
    over    the scale of slopes and densities: "index", or "information" for arc length
    item    an item's name
    person  a person's label or, as an int, a row's place from 0
    level   the confidence level of an interval
    """

    responses: Responses
    estimate: Estimate
    notes: tuple[Note, ...]

    @property
    def model(self) -> CurveModel:
        """The curves alone, with no person data. It scores new people."""
        return self.estimate.model

    @property
    def method(self) -> str:
        """The estimator: "marginal", "nominal" or "cycle"."""
        return self.model.method

    @property
    def converged(self) -> bool:
        """Whether the fit met its stopping rule."""
        return self.estimate.converged

    @property
    def flexibility(self) -> float:
        """Effective parameters per curve; a well-measured straight line has two."""
        return self.estimate.flexibility

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row per cycle or step: the mean fit and the scope, in M-bits."""
        cycles = pd.RangeIndex(1, len(self.estimate.history) + 1, name="cycle")
        return pd.DataFrame(self.estimate.history, index=cycles, columns=["mean_fit", "scope"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per person: the index and information scores with their errors, and the best fits."""
        return self.model.score(self.responses)

    @property
    def populations(self) -> pd.DataFrame:
        """A row per group, file or form: `n`, and theta's `mean` and `sd` with errors and 95% intervals.

        `effect_size` is the gap to the first row, or to the anchor's people, in pooled standard deviations.
        The cycle fits no populations, and its table is empty.
        """
        if self.estimate.populations is None:
            return pd.DataFrame(columns=["n", "mean", "sd"]).rename_axis("population")
        return self.estimate.populations

    @property
    def anchors(self) -> pd.DataFrame:
        """A row per item shared with the anchor: its `drift`, and whether it was `held` to carry the scale.

        The drift is how much harder it has become than the other anchors, in units of theta.
        """
        if self.estimate.anchors is None:
            return pd.DataFrame(columns=["drift", "drift_se", "held", "distractors_moved"]).rename_axis(
                "item"
            )
        return self.estimate.anchors

    def log_likelihood(self, other: Responses | None = None) -> pd.Series:
        """For each person of `other`, or else of the fit: in nats, integrated over the score distribution."""
        return self.model.log_likelihood(self.responses if other is None else other.conform(self.model.items))

    def probabilities(self, index: ArrayLike = GRID) -> pd.DataFrame:
        """A row per item and option: the chance that it is chosen."""
        return self._by_option(self.model.probabilities(self._positions(index)), index)

    def surprisals(self, index: ArrayLike = GRID, unit: Unit = "M-bits") -> pd.DataFrame:
        """A row per item and option: minus the log of its probability."""
        return self._by_option(self.model.surprisals(self._positions(index), unit), index)

    def slopes(self, index: ArrayLike = GRID, unit: Unit = "M-bits", over: Over = "index") -> pd.DataFrame:
        """Derivatives of surprisal, per point of index or per M-bit of the test's arc length."""
        return self._by_option(self.model.slopes_over(self._positions(index), unit, over), index)

    def power(self, index: ArrayLike = GRID, unit: Unit = "M-bits", over: Over = "index") -> pd.DataFrame:
        """The length of each item's vector of slopes. Its integral is the item's scope."""
        slopes = self.model.slopes_over(self._positions(index), unit, over) * self.model.chosen[:, None]
        return self._by_item(np.sqrt(self.model.layout.item_sums(slopes**2)), index)

    def entropy(self, index: ArrayLike = GRID, unit: Unit = "M-bits") -> pd.DataFrame:
        """A row per item: the expected surprisal of its answer, the sum of P S."""
        position, model = self._positions(index), self.model
        terms = model.probabilities(position) * model.surprisals(position, unit)
        return self._by_item(model.layout.item_sums(terms), index)

    def fisher_information(self, index: ArrayLike = GRID, over: Over = "index") -> pd.DataFrame:
        """A row per item: the sum of P S'², with S in nats. The test's is the sum down a column."""
        position, model = self._positions(index), self.model
        terms = model.probabilities(position) * model.slopes_over(position, "nats", over) ** 2
        return self._by_item(model.layout.item_sums(terms), index)

    def bands(self, item: str, index: ArrayLike = GRID, level: float = 0.95) -> pd.DataFrame:
        """A row per option and index: the probability and its pointwise limits."""
        place = self.place(item)
        limits = band(self.estimate, self._positions(index), level, place)
        rows = pd.MultiIndex.from_product([self.options(item), _points(index)], names=["option", "index"])
        frame = pd.DataFrame({name: values.ravel() for name, values in vars(limits).items()}, index=rows)
        return frame if self.model.seen_items[place] else frame * np.nan

    @cached_property
    def bins(self) -> Bins:
        """The counts behind `binned`."""
        if self.estimate.bins is not None:
            return self.estimate.bins
        scored = self.responses.answered
        weights = sampling_weights(self.responses)[scored]
        answers = encode(self.responses.codes[scored], self.model.layout, weights=weights)
        bins = equal_bins(answers, self.scores["index"].to_numpy()[scored], choose_n_bins(answers.n_persons))
        return Bins(bins.counts * answers.n_persons / answers.size, bins.positions)

    def binned(self) -> pd.DataFrame:
        """A row per item, option and bin: its place, how many in it answered, and the share who chose."""
        counts, layout = self.bins.counts, self.model.layout
        totals = layout.item_sums(counts)[layout.item_of]
        frame = self._long_frame(self.model.index_at(self.bins.positions), self.bins.positions)
        frame["people"] = totals.ravel()
        frame["share"] = (counts / np.where(totals > 0, totals, np.nan)).ravel()
        return frame

    @property
    def scope(self) -> float:
        """The length of the whole test information curve, in M-bits."""
        return self.model.scope

    @property
    def central_scope(self) -> float:
        """The length from the 5th to the 95th percentile of the scores, in M-bits."""
        return float(self.markers["information"].iloc[-1] - self.markers["information"].iloc[0])

    def scope_between(self, low: float = 0, high: float = 100, unit: Unit = "M-bits") -> float:
        """The test curve's length between the values `low` and `high` of the index."""
        return float(np.sqrt(self._squared_chords(low, high, unit).sum(axis=0)).sum())

    def item_scopes(self, low: float = 0, high: float = 100, unit: Unit = "M-bits") -> pd.Series:
        """Each item curve's length between the values `low` and `high` of the index."""
        lengths = np.sqrt(self.model.layout.item_sums(self._squared_chords(low, high, unit))).sum(axis=1)
        return self._by_item(lengths[:, None], 0).iloc[:, 0].rename("scope")

    def scope_interval(self, level: float = 0.95, *, central: bool = False) -> tuple[float, float]:
        """Limits for `scope` or, if `central`, for `central_scope`."""
        start, stop = self.model.quantiles(np.array([0.05, 0.95])) if central else self.model.basis.ends
        return scope_interval(self.estimate, start, stop, level)

    @cached_property
    def markers(self) -> pd.DataFrame:
        """Where the five marker percentiles of the score distribution lie."""
        position = self.model.quantiles(np.array(MARKERS) / 100)
        return self._scales(position).set_axis(pd.Index(MARKERS, name="percentile"))

    def scales(self, index: ArrayLike = GRID) -> pd.DataFrame:
        """The information score and the expected sum score at each index."""
        return self._scales(self._positions(index))

    def density(self, over: Over = "index") -> pd.Series:
        """A smooth density of the people's scores."""
        check_over(over)
        nodes = np.linspace(0, 100 if over == "index" else max(self.scope, 1e-6), 201)
        scores, case_weights = self.scores[over].to_numpy(), sampling_weights(self.responses)
        counts = np.isfinite(scores) * case_weights / case_weights.mean()
        weights = density.kernel_weights(density.tally(np.nan_to_num(scores), nodes, counts))
        return pd.Series(density.heights(weights, nodes), index=pd.Index(nodes, name=over), name="density")

    @cached_property
    def _directions(self) -> tuple[pd.DataFrame, pd.Series]:
        # Points evenly spaced along the curve keep the directions free of the choice of index.
        position = self.model.position_along(np.linspace(0, self.scope, len(GRID)))
        coordinates, explained = singular_directions(self.model.curve(position))
        names = ["direction_1", "direction_2", "direction_3"]
        curve = self._scales(position)[["index", "information"]]
        curve[names] = coordinates
        return curve, pd.Series(explained, index=names, name="explained")

    @property
    def manifold(self) -> pd.DataFrame:
        """The test information curve in its first three singular directions."""
        return self._directions[0]

    @property
    def variance_explained(self) -> pd.Series:
        """The share of the curve's variance in each direction of `manifold`."""
        return self._directions[1]

    def fit_function(self, person: str | int, index: ArrayLike = GRID) -> pd.Series:
        """F: the summed surprisal of one person's choices, in M-bits."""
        surprisals = self.surprisals(index).iloc[self._choices(person)]
        return surprisals.sum().rename("fit")

    def pulls(self, person: str | int, index: float | None = None) -> pd.DataFrame:
        """How hard each choice pulls the index up or pushes it down, by default at the best index.

        The pull is minus the slope of the choice's surprisal. At an inner minimum the pulls sum to zero.
        """
        best = self.scores["best_index"].iloc[self.row(person)]
        at = np.nan_to_num(best, nan=50) if index is None else index
        columns = {"surprisal": self.surprisals(at).iloc[:, 0], "pull": -self.slopes(at).iloc[:, 0]}
        return pd.DataFrame(columns).iloc[self._choices(person)].dropna().reset_index("option")

    def tables(self) -> dict[str, pd.DataFrame]:
        """What goes into the tables folder, by file stem."""
        central = self.markers["index"].iloc[[0, -1]]
        scopes = {"scope": self.item_scopes(), "central_scope": self.item_scopes(*central)}
        tables = {
            "curves": self._curve_table(),
            "curve_bins": self.binned(),
            "curve_history": self.history.reset_index(),
            "item_scopes": pd.DataFrame(scopes).reset_index(),
            "test_curve": self.manifold,
        }
        if len(self.populations) > 1 or len(self.anchors):
            tables["populations"] = self.populations.reset_index()
        if len(self.anchors):
            tables["anchors"] = self.anchors.reset_index()
        return tables

    def place(self, item: str) -> int:
        """An item's place among the items, from 0."""
        return self.responses.item_names.index(self.responses.item(item).name)

    def options(self, item: str) -> tuple[str, ...]:
        """An item's option labels, then the blank's if blanks count."""
        return self.model.layout.labels(self.responses.item(item))

    def row(self, person: str | int) -> int:
        """A person's row, from 0."""
        if not isinstance(person, str):
            if not 0 <= person < self.responses.n_persons:
                raise InputError(
                    f"There is no row {person}; rows run from 0 to {self.responses.n_persons - 1}."
                )
            return person
        rows = np.flatnonzero(self.responses.persons == person)
        if len(rows) != 1:
            raise InputError(
                f"{len(rows)} rows have the label {person}. Give a row's place as an int instead."
            )
        return int(rows[0])

    def _choices(self, person: str | int) -> Ints:
        """The rows of the options that a person chose."""
        columns = self.responses.codes[self.row(person)].astype(int) + N_MISSING_CODES
        rows = self.model.layout.lookup[np.arange(len(columns)), columns]
        return rows[rows >= 0]

    def _positions(self, index: ArrayLike) -> Floats:
        points = _points(index)
        if not ((points >= 0) & (points <= 100)).all():
            raise InputError("The index runs from 0 to 100.")
        return self.model.position_at(points)

    def _squared_chords(self, low: float, high: float, unit: Unit) -> Floats:
        start, stop = self._positions([low, high])
        if start > stop:
            raise InputError(f"An interval must run upwards, not from {low} to {high}.")
        return np.diff(self.model.curve(np.clip(self.model.path, start, stop), unit), axis=1) ** 2

    def _scales(self, position: Floats) -> pd.DataFrame:
        model = self.model
        return pd.DataFrame(
            {
                "index": model.index_at(position),
                "information": model.information_at(position),
                "expected_score": model.expected_score_at(position),
            }
        )

    @cached_property
    def _option_index(self) -> pd.MultiIndex:
        pairs = [(item.name, label) for item in self.model.items for label in self.model.layout.labels(item)]
        return pd.MultiIndex.from_tuples(pairs, names=["item", "option"])

    def _by_option(self, values: Floats, index: ArrayLike) -> pd.DataFrame:
        values = np.where(self.model.seen[:, None], values, np.nan)
        return pd.DataFrame(values, self._option_index, pd.Index(_points(index), name="index"))

    def _by_item(self, values: Floats, index: ArrayLike) -> pd.DataFrame:
        values = np.where(self.model.seen_items[:, None], values, np.nan)
        names = pd.Index(self.responses.item_names, name="item")
        return pd.DataFrame(values, names, pd.Index(_points(index), name="index"))

    def _long_frame(self, index: Floats, position: Floats) -> pd.DataFrame:
        """A row per item, option and point."""
        frame = self._option_index.repeat(len(index)).to_frame(index=False)
        points = {"index": index, "information": self.model.information_at(position)}
        return frame.assign(**{name: np.tile(at, self.model.layout.n_rows) for name, at in points.items()})

    def _curve_table(self) -> pd.DataFrame:
        position = self._positions(TABLE_GRID)
        columns = vars(band(self.estimate, position, 0.95))
        columns = columns | {"surprisal": self.model.surprisals(position)}
        frame = self._long_frame(TABLE_GRID, position).assign(**{k: v.ravel() for k, v in columns.items()})
        return frame[self.model.seen.repeat(len(position))].reset_index(drop=True)

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        low, high = self.scope_interval(central=True)
        lines = [
            f"Curves ({self.method}): {self.responses.n_persons:,} people, {self.responses.n_items:,} items",
            f"Scope {self.scope:.1f} M-bits",
            f"Central scope {self.central_scope:.1f} (95% interval {low:.1f} to {high:.1f})",
        ]
        return [*lines, *(note.message for note in self.notes)], self.markers


def singular_directions(curve: Floats) -> tuple[Floats, Floats]:
    """The centred `curve` (coordinates, points) in its first three singular directions.

    Returns its coordinates (points, 3), each signed to end above its start, and the share of the curve's
    variance in each direction.
    """
    centred = (curve - curve.mean(axis=1, keepdims=True)).T
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    leading = np.maximum(variances[::-1][:3], 0)
    coordinates = vectors[:, ::-1][:, :3] * np.sqrt(leading)
    coordinates *= np.where(coordinates[-1] < coordinates[0], -1, 1)
    return coordinates, leading / max(variances.sum(), 1e-300)


def _points(index: ArrayLike) -> Floats:
    return np.asarray(index, dtype=float).ravel()
