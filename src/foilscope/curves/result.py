"""The result of `fit_curves`, which puts labels on the arrays of model.py and estimate.py."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Floats, Indices, Probabilities
from foilscope.core.layout import N_MISSING_CODES, Unit
from foilscope.curves import density
from foilscope.curves.answers import encode_answers
from foilscope.curves.cycle import equal_bins
from foilscope.curves.estimate import Band, Bins, Estimate, choose_n_bins, confidence_band, scope_interval
from foilscope.curves.model import CurveModel, ScoreScale, check_score_scale
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Responses
from foilscope.summary import Summarised

# The percentiles that are marked on every figure over the score.
MARKERS = (5, 25, 50, 75, 95)
# The values of the index at which curves are tabulated: by default, and in the tables that are written.
GRID = np.linspace(0, 100, 101)
TABLE_GRID = np.linspace(0, 100, 21)
# The number of points at which the scores' density is given.
DENSITY_POINTS = 201
# The columns that hold the test curve's leading singular directions.
DIRECTIONS = ["direction_1", "direction_2", "direction_3"]


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Summarised):
    """Option curves over a score index from 0 to 100, and all that follows from them.

    responses  the answers that were fitted
    estimate   the curves and their errors, as arrays
    notes      what the user should know of the fit

    Methods share these arguments:

    index   one value of the index or several, by default 0 to 100 in steps of 1; each gets a column
    unit    of lengths and surprisals: "M-bits", "2-bits" or "nats". An M-bit is a logarithm to the base of
            the item's number of options.
    over    the scale of slopes and densities: "index", or "information" for arc length
    item    an item's name
    person  a person's label or, as an int, a row's position from 0
    level   the confidence level of an interval
    """

    responses: Responses
    estimate: Estimate
    notes: tuple[Note, ...]

    # The fit.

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
        """The effective number of parameters per curve. A well-measured straight line has two."""
        return self.estimate.flexibility

    @cached_property
    def history(self) -> pd.DataFrame:
        """The mean fit and the scope in M-bits, with a row for each cycle, or for each step of the EM.

        The cycle's mean fit is the mean of `fit_function`. The EM's is minus the log-likelihood per person.
        """
        cycles = pd.RangeIndex(1, len(self.estimate.history) + 1, name="cycle")
        return pd.DataFrame(self.estimate.history, index=cycles, columns=["mean_fit", "scope"])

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
            columns = ["drift", "drift_se", "held", "distractors_moved"]
            return pd.DataFrame(columns=columns).rename_axis("item")
        return self.estimate.anchors

    def log_likelihood(self, other: Responses | None = None) -> pd.Series:
        """Return each person's log-likelihood in nats, with the score integrated out.

        The people are those of `other`, or by default those of the fit.
        """
        responses = self.responses if other is None else other.conform(self.model.items)
        return self.model.log_likelihood(responses)

    # Options and items.

    def probabilities(self, index: ArrayLike = GRID) -> pd.DataFrame:
        """Return the chance that each option is chosen, with a row per item and option."""
        return self._by_option(self.model.probabilities(self._positions(index)), index)

    def surprisals(self, index: ArrayLike = GRID, unit: Unit = "M-bits") -> pd.DataFrame:
        """Return minus the log of each option's chance, with a row per item and option."""
        return self._by_option(self.model.surprisals(self._positions(index), unit), index)

    def slopes(
        self, index: ArrayLike = GRID, unit: Unit = "M-bits", over: ScoreScale = "index"
    ) -> pd.DataFrame:
        """Return the derivative of each option's surprisal, with a row per item and option."""
        return self._by_option(self.model.slopes_over(self._positions(index), unit, over), index)

    def power(
        self, index: ArrayLike = GRID, unit: Unit = "M-bits", over: ScoreScale = "index"
    ) -> pd.DataFrame:
        """Return the length of each item's vector of slopes. Its integral is the item's scope."""
        slopes = self.model.slopes_over(self._positions(index), unit, over)
        chosen_slopes = slopes * self.model.chosen[:, None]
        return np.sqrt(self._summed_by_item(chosen_slopes**2, index))

    def entropy(self, index: ArrayLike = GRID, unit: Unit = "M-bits") -> pd.DataFrame:
        """Return the expected surprisal of each item's answer, which is the sum of P S over its options."""
        position = self._positions(index)
        surprisals = self.model.surprisals(position, unit)
        return self._summed_by_item(self.model.probabilities(position) * surprisals, index)

    def fisher_information(self, index: ArrayLike = GRID, over: ScoreScale = "index") -> pd.DataFrame:
        """Return each item's sum of P S'², with S in nats. The test's information is the sum of a column."""
        position = self._positions(index)
        slopes = self.model.slopes_over(position, "nats", over)
        return self._summed_by_item(self.model.probabilities(position) * slopes**2, index)

    def bands(self, item: str, index: ArrayLike = GRID, level: float = 0.95) -> pd.DataFrame:
        """Return one item's probabilities with their pointwise limits, with a row per option and index."""
        item_position = self.responses.position(item)
        limits = confidence_band(self.estimate, self._positions(index), level, item_position)
        rows = pd.MultiIndex.from_product([self.options(item), _as_array(index)], names=["option", "index"])
        frame = pd.DataFrame(_band_columns(limits), index=rows)
        return frame if self.model.seen_items[item_position] else frame * np.nan

    @cached_property
    def bins(self) -> Bins:
        """The counts behind `binned`. The cycle's are those of its final scores."""
        if self.estimate.bins is not None:
            return self.estimate.bins
        is_scored = self.responses.answered
        weights = self.responses.person_weights[is_scored]
        answers = encode_answers(self.responses.codes[is_scored], self.model.layout, weights=weights)
        index = self.scores["index"].to_numpy()[is_scored]
        bins = equal_bins(answers, index, choose_n_bins(answers.n_persons))
        return replace(bins, counts=bins.counts * answers.n_persons / answers.effective_size)

    def binned(self) -> pd.DataFrame:
        """Return the observed points, with a row per item, option and bin of equal frequency.

        `people` is how many in the bin answered the item, and `share` the share of them who chose the option.
        """
        bins, layout = self.bins, self.model.layout
        totals = layout.item_sums(bins.counts)[layout.item_of]
        frame = self._long_frame(self.model.index_at(bins.positions), bins.positions)
        frame["people"] = totals.ravel()
        frame["share"] = (bins.counts / np.where(totals > 0, totals, np.nan)).ravel()
        return frame

    # The test curve.

    @property
    def scope(self) -> float:
        """The length of the whole test information curve, in M-bits."""
        return self.model.scope

    @property
    def central_scope(self) -> float:
        """The length from the 5th to the 95th percentile of the scores, in M-bits."""
        start, stop = self.model.information_at(self.model.central_range)
        return float(stop - start)

    def scope_between(self, low: float = 0, high: float = 100, unit: Unit = "M-bits") -> float:
        """Return the test curve's length between the values `low` and `high` of the index."""
        squared_chords = self._squared_steps(low, high, unit).sum(axis=0)
        return float(np.sqrt(squared_chords).sum())

    def item_scopes(self, low: float = 0, high: float = 100, unit: Unit = "M-bits") -> pd.Series:
        """Return each item curve's length between the values `low` and `high` of the index."""
        squared_chords = self.model.layout.item_sums(self._squared_steps(low, high, unit))
        lengths = np.sqrt(squared_chords).sum(axis=1)
        return pd.Series(lengths, self._item_index, name="scope").where(self.model.seen_items)

    def scope_interval(self, level: float = 0.95, *, central: bool = False) -> tuple[float, float]:
        """Return confidence limits for `scope` or, if `central`, for `central_scope`."""
        start, stop = self.model.central_range if central else self.model.basis.ends
        return scope_interval(self.estimate, start, stop, level)

    @cached_property
    def markers(self) -> pd.DataFrame:
        """The index, information and expected sum score at the five marker percentiles of the scores."""
        position = self.model.quantiles(np.array(MARKERS) / 100)
        return self._scales(position).set_axis(pd.Index(MARKERS, name="percentile"))

    def scales(self, index: ArrayLike = GRID) -> pd.DataFrame:
        """Return the information score and the expected sum score, with a row for each index."""
        return self._scales(self._positions(index))

    @property
    def manifold(self) -> pd.DataFrame:
        """The test information curve in its first three singular directions."""
        return self._directions[0]

    @property
    def variance_explained(self) -> pd.Series:
        """The share of the curve's variance in each direction of `manifold`."""
        return self._directions[1]

    @cached_property
    def _directions(self) -> tuple[pd.DataFrame, pd.Series]:
        """The `manifold` and the `variance_explained`."""
        # Points evenly spaced along the curve keep the directions free of the choice of index.
        position = self.model.position_along(np.linspace(0, self.scope, len(GRID)))
        coordinates, explained = singular_directions(self.model.curve(position))
        curve = self._scales(position)[["index", "information"]]
        curve[DIRECTIONS] = coordinates
        return curve, pd.Series(explained, index=DIRECTIONS, name="explained")

    # People.

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per person: the index and information scores with their errors, and the best fits."""
        return self.model.score(self.responses)

    def density(self, over: ScoreScale = "index") -> pd.Series:
        """Return a smooth density of the people's scores."""
        highest = 100 if check_score_scale(over) == "index" else max(self.scope, 1e-6)
        nodes = np.linspace(0, highest, DENSITY_POINTS)
        scores = self.scores[over].to_numpy()
        case_weights = self.responses.person_weights
        person_weights = np.isfinite(scores) * case_weights / case_weights.mean()
        counts = density.tally(np.nan_to_num(scores), nodes, person_weights)
        heights = density.heights(density.kernel_weights(counts), nodes)
        return pd.Series(heights, index=pd.Index(nodes, name=over), name="density")

    def fit_function(self, person: str | int, index: ArrayLike = GRID) -> pd.Series:
        """Return F, the summed surprisal of one person's choices, in M-bits."""
        surprisals = self.surprisals(index).iloc[self._chosen_rows(person)]
        return surprisals.sum().rename("fit")

    def pulls(self, person: str | int, index: float | None = None) -> pd.DataFrame:
        """Return how hard each of a person's choices pulls one index up, by default their best index.

        The pull is minus the slope of the choice's surprisal. At an inner minimum the pulls sum to zero.
        """
        if index is None:
            best_index = self.scores["best_index"].iloc[self.row(person)]
            # Someone who answered nothing has no best index.
            index = np.nan_to_num(best_index, nan=50)
        surprisals = self.surprisals(index).iloc[:, 0]
        slopes = self.slopes(index).iloc[:, 0]
        frame = pd.DataFrame({"surprisal": surprisals, "pull": -slopes})
        return frame.iloc[self._chosen_rows(person)].dropna().reset_index("option")

    # Tables and labels.

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return what goes into the tables folder, by file stem."""
        central = self.model.index_at(self.model.central_range)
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

    def options(self, item: str) -> tuple[str, ...]:
        """Return an item's option labels, and then the blank's if blanks count."""
        return self.model.layout.labels(self.responses.item(item))

    def row(self, person: str | int) -> int:
        """Return a person's position among the people, from 0."""
        n_persons = self.responses.n_persons
        if not isinstance(person, str):
            if not 0 <= person < n_persons:
                raise InputError(f"There is no row {person}; rows run from 0 to {n_persons - 1}.")
            return person
        rows = np.flatnonzero(self.responses.persons == person)
        if len(rows) != 1:
            raise InputError(
                f"{len(rows)} rows have the label {person}. Give a row's position as an int instead."
            )
        return int(rows[0])

    def _chosen_rows(self, person: str | int) -> Indices:
        """Return the layout's rows of the options that a person chose."""
        columns = self.responses.codes[self.row(person)].astype(int) + N_MISSING_CODES
        rows = self.model.layout.lookup[np.arange(len(columns)), columns]
        return rows[rows >= 0]

    def _positions(self, index: ArrayLike) -> Floats:
        """Return the model's positions at these values of the index, which are checked."""
        values = _as_array(index)
        if not ((values >= 0) & (values <= 100)).all():
            raise InputError("The index runs from 0 to 100.")
        return self.model.position_at(values)

    def _squared_steps(self, low: float, high: float, unit: Unit) -> Floats:
        """Return each surprisal's squared changes along the model's path between two values of the index."""
        start, stop = self._positions([low, high])
        if start > stop:
            raise InputError(f"An interval must run upwards, not from {low} to {high}.")
        curve = self.model.curve(np.clip(self.model.path, start, stop), unit)
        return np.diff(curve, axis=1) ** 2

    def _scales(self, position: Floats) -> pd.DataFrame:
        """Return a row for each position, with its value on the three score scales."""
        columns = {
            "index": self.model.index_at(position),
            "information": self.model.information_at(position),
            "expected_score": self.model.expected_score_at(position),
        }
        return pd.DataFrame(columns)

    @property
    def _item_index(self) -> pd.Index:
        return pd.Index(self.responses.item_names, name="item")

    @cached_property
    def _option_index(self) -> pd.MultiIndex:
        layout = self.model.layout
        pairs = [(item.name, label) for item in layout.items for label in layout.labels(item)]
        return pd.MultiIndex.from_tuples(pairs, names=["item", "option"])

    def _by_option(self, values: Floats, index: ArrayLike) -> pd.DataFrame:
        """Label `values` (rows, points). An item that nobody answered gets NaN."""
        values = np.where(self.model.seen[:, None], values, np.nan)
        return pd.DataFrame(values, self._option_index, pd.Index(_as_array(index), name="index"))

    def _summed_by_item(self, values: Floats, index: ArrayLike) -> pd.DataFrame:
        """Add `values` (rows, points) within each item, and label the sums as `_by_option` does."""
        sums = self.model.layout.item_sums(values)
        sums[~self.model.seen_items] = np.nan
        return pd.DataFrame(sums, self._item_index, pd.Index(_as_array(index), name="index"))

    def _long_frame(self, index: Floats, position: Floats) -> pd.DataFrame:
        """Return a row per item, option and point, with the point's index and information."""
        n_rows = self.model.layout.n_rows
        frame = self._option_index.repeat(len(index)).to_frame(index=False)
        frame["index"] = np.tile(index, n_rows)
        frame["information"] = np.tile(self.model.information_at(position), n_rows)
        return frame

    def _curve_table(self) -> pd.DataFrame:
        """Return the curves of all answered items with their 95% bands, in one long table."""
        position = self._positions(TABLE_GRID)
        limits = confidence_band(self.estimate, position, level=0.95)
        frame = self._long_frame(TABLE_GRID, position).assign(**_band_columns(limits))
        frame["surprisal"] = self.model.surprisals(position).ravel()
        return frame[self.model.seen.repeat(len(position))].reset_index(drop=True)

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        """Return the lines and the table that are printed."""
        low, high = self.scope_interval(central=True)
        lines = [
            f"Curves ({self.method}): {self.responses.n_persons:,} people, {self.responses.n_items:,} items",
            f"Scope {self.scope:.1f} M-bits",
            f"Central scope {self.central_scope:.1f} (95% interval {low:.1f} to {high:.1f})",
        ]
        return [*lines, *(note.message for note in self.notes)], self.markers


def singular_directions(curve: Floats) -> tuple[Floats, Probabilities]:
    """Project the centred `curve` (coordinates, points) on its first three singular directions.

    Returns its coordinates (points, 3), each signed to end above its start, and the share of the curve's
    variance in each direction.
    """
    centred = (curve - curve.mean(axis=1, keepdims=True)).T
    # A test can have far more options than the curve has points, so this is cheaper than a full SVD.
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    leading_variances = np.maximum(variances[::-1][:3], 0)
    leading_vectors = vectors[:, ::-1][:, :3]
    coordinates = leading_vectors * np.sqrt(leading_variances)
    coordinates *= np.where(coordinates[-1] < coordinates[0], -1, 1)
    return coordinates, leading_variances / max(variances.sum(), 1e-300)


def _band_columns(limits: Band) -> dict[str, Probabilities]:
    return {name: values.ravel() for name, values in vars(limits).items()}


def _as_array(index: ArrayLike) -> Floats:
    return np.asarray(index, dtype=float).ravel()
