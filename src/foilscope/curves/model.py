"""Fitted curves with no person data: all that scoring needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout, Unit, person_blocks
from foilscope.core.quadrature import Choices, GridModel
from foilscope.curves import density, scoring
from foilscope.curves.basis import Basis
from foilscope.errors import InputError
from foilscope.parallel import block_threads
from foilscope.responses import Item, Responses

Over = Literal["index", "information"]
# The points along which arc lengths and expected scores are tabulated.
PATH_POINTS = 241
# The posterior quantiles that make a score and its 95% interval.
SCORE_QUANTILES = (0.025, 0.5, 0.975)


def arc_lengths(curve: Floats) -> Floats:
    """(points,) the distance travelled along `curve` (coordinates, points) up to each point.

    It is a sum of chords, so it needs no index at all and cannot depend on one.
    """
    chords = np.linalg.norm(np.diff(curve, axis=1), axis=0)
    return np.append(0.0, chords.cumsum())


def check_over(over: Over) -> Over:
    """Return `over`, or refuse it if it names no score scale."""
    if over not in ("index", "information"):
        raise InputError(f'`over` must be "index" or "information", not {over!r}.')
    return over


@dataclass(frozen=True, eq=False)
class CurveModel:
    """P(option | position) is the softmax, within the item, of `coefficients @ basis(position)`.

    A position is the index itself for `cycle`. For the other methods it is a standard normal theta, and the
    index is theta's percentile between the ends of the basis.

    Methods take `position` as (points,), and `unit` as in `Curves`.

    coefficients    (rows, splines), with the rows of `layout`
    chosen          (rows,) whether anyone in the fit chose the option
    nodes, weights  the distribution of positions, on an even grid
    takers          (items,) the effective number of people on whom each item's curves were fitted
    tempering       the power to which a person's likelihood is raised for scoring: under one, because the
                    curves are themselves estimates
    scoring         (real options, splines): the curves by which people are scored (see scoring.py). The
                    cycle and models of format 1 have none, and score by the curves that are shown
    blank_is_wrong  whether the scoring curves take a blank for a wrong answer, or leave it out
    """

    method: str
    layout: Layout
    basis: Basis
    coefficients: Floats
    chosen: Mask
    nodes: Floats
    weights: Floats
    takers: Floats
    tempering: float = 1.0
    scoring: Floats | None = None
    blank_is_wrong: bool = False

    @property
    def items(self) -> tuple[Item, ...]:
        """The items that have curves."""
        return self.layout.items

    @property
    def position_name(self) -> str:
        """The column of the scores that holds the position."""
        return "index" if self.method == "cycle" else "theta"

    @cached_property
    def seen_items(self) -> Mask:
        """Whether anyone in the fit answered each item. The others have no curves."""
        return self.layout.item_maxima(self.chosen)

    @cached_property
    def seen(self) -> Mask:
        """The same for each row."""
        return self.seen_items[self.layout.item_of]

    def without_blanks(self) -> "CurveModel":
        """The curves of the real options, given that one of them was chosen."""
        kept = self.layout.without_blanks
        layout, chosen = Layout(self.items, blank_option=False), self.chosen & ~self.layout.is_blank
        coefficients = self.coefficients[kept]
        return replace(
            self, layout=layout, coefficients=coefficients, chosen=chosen[kept], blank_is_wrong=False
        )

    def index_at(self, position: Floats) -> Floats:
        """The score index, from 0 to 100."""
        if self.method == "cycle":
            return position
        low, high = ndtr(self.basis.ends)
        return np.clip(100 * (ndtr(position) - low) / (high - low), 0, 100)

    def position_at(self, index: Floats) -> Floats:
        """The inverse of `index_at`."""
        if self.method == "cycle":
            return index
        low, high = ndtr(self.basis.ends)
        return ndtri(low + (high - low) * index / 100)

    def log_probabilities(self, position: Floats) -> Floats:
        """(rows, points), in nats."""
        return self.layout.log_softmax(self.coefficients @ self.basis.values(position))

    def probabilities(self, position: Floats) -> Floats:
        """(rows, points)"""
        return self.layout.softmax(self.coefficients @ self.basis.values(position))[0]

    def surprisals(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """(rows, points): S = -log P, to the base of the unit."""
        return -self.log_probabilities(position) / self.layout.nats_per(unit)[self.layout.item_of, None]

    def surprisal_slopes(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """(rows, points), per unit of position. For logits x, S'_m = sum over n of P_n x'_n - x'_m."""
        layout = self.layout
        logit_slopes = self.coefficients @ self.basis.derivative(position)
        means = layout.item_sums(self.probabilities(position) * logit_slopes)
        return (means[layout.item_of] - logit_slopes) / layout.nats_per(unit)[layout.item_of, None]

    def slopes_over(self, position: Floats, unit: Unit, over: Over) -> Floats:
        """(rows, points): surprisal slopes per point of index or, `over` information, per M-bit of length."""
        if check_over(over) == "information":
            speed = np.linalg.norm(self.surprisal_slopes(position)[self.chosen], axis=0)
        elif self.method == "cycle":
            speed = np.ones_like(position)
        else:
            normal_density = np.exp(-(position**2) / 2) / np.sqrt(2 * np.pi)
            speed = 100 * normal_density / np.diff(ndtr(self.basis.ends))
        return self.surprisal_slopes(position, unit) / np.maximum(speed, 1e-12)

    def curve(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """(rows, points): the test information curve, whose coordinates are all options' surprisals.

        An option that nobody chose is left at zero and adds no length, since its curve is a guess.
        """
        return self.surprisals(position, unit) * self.chosen[:, None]

    @cached_property
    def path(self) -> Floats:
        """Close positions from one end of the curve to the other."""
        return np.linspace(*self.basis.ends, PATH_POINTS)

    @cached_property
    def _lengths(self) -> Floats:
        return arc_lengths(self.curve(self.path))

    @cached_property
    def _expected_scores(self) -> Floats:
        return (self.layout.points * self.seen) @ self.probabilities(self.path)

    @property
    def scope(self) -> float:
        """The length of the whole test information curve, in M-bits."""
        return float(self._lengths[-1])

    def information_at(self, position: Floats) -> Floats:
        """Arc length from the start of the curve, in M-bits."""
        return np.interp(position, self.path, self._lengths)

    def position_along(self, information: Floats) -> Floats:
        """The inverse of `information_at`."""
        return np.interp(information, self._lengths, self.path)

    def expected_score_at(self, position: Floats) -> Floats:
        """The expected sum score on all items; missing if there is no key."""
        scores = np.interp(position, self.path, self._expected_scores)
        return scores if self.layout.points.any() else np.full_like(scores, np.nan)

    def quantiles(self, shares: Floats) -> Floats:
        """Positions below which these shares of the score distribution lie."""
        if self.method != "cycle":
            return np.clip(ndtri(shares), *self.basis.ends)
        return density.quantiles(self.weights, self.nodes, shares)

    @cached_property
    def _log_curves(self) -> Floats:
        """(rows, nodes) of the curves shown. An item without curves adds nothing."""
        return self.log_probabilities(self.nodes) * self.seen[:, None]

    @cached_property
    def _scoring_model(self) -> GridModel:
        """What gives the posteriors of the scores, in double precision so that equal sums tie."""
        layout, log_curves = self.layout, self._log_curves
        if self.scoring is not None:
            layout = Layout(self.items, blank_option=self.blank_is_wrong)
            logits = self.scoring @ self.basis.values(self.nodes)
            log_curves = scoring.answer_log_likelihoods(layout, logits, self.nodes, self.method == "marginal")
            log_curves *= self.seen_items[layout.item_of, None]
        return GridModel(layout.lookup, self.tempering * log_curves, np.log(self.weights))

    @cached_property
    def _fit_table(self) -> tuple[Floats, Floats]:
        """The nodes between the ends of the basis, and the surprisals (rows, those nodes) in M-bits."""
        low, high = self.basis.ends
        inside = self.nodes[(self.nodes > low - 1e-9) & (self.nodes < high + 1e-9)]
        return inside, self.surprisals(inside) * self.seen[:, None]

    def log_likelihood(self, responses: Responses) -> pd.Series:
        """For each person of `responses`, in nats, integrated over the score distribution."""
        codes = self._codes_of(responses)
        model = GridModel(self.layout.lookup, self._log_curves, np.log(self.weights))
        values = [model.posterior(codes[rows]).log_likelihoods for rows in person_blocks(codes)]
        return pd.Series(np.concatenate(values), index=responses.persons, name="log_likelihood")

    def score(self, responses: Responses) -> pd.DataFrame:
        """A row for each person of `responses`, with the columns of `Curves.scores`.

        The responses must be coded as the model's items, as by `responses.conform(model.items)`. Someone who
        chose no option of any fitted item has missing scores.
        """
        codes = self._codes_of(responses)
        # Scoring nobody gives the columns' types, and fills the cached tables before any thread needs them.
        columns = {name: np.empty(len(codes), empty.dtype) for name, empty in self._score(codes[:0]).items()}

        def fill(rows: slice) -> None:
            for name, values in self._score(codes[rows]).items():
                columns[name][rows] = values

        with block_threads() as mapper:
            list(mapper(fill, list(person_blocks(codes))))
        return pd.DataFrame(columns, index=responses.persons, copy=False)

    def _codes_of(self, responses: Responses) -> Ints:
        if [(i.name, i.options) for i in responses.items] != [(i.name, i.options) for i in self.items]:
            raise InputError("These responses are not coded as the model's items; call conform(model.items).")
        return responses.codes

    def _score(self, codes: Ints) -> dict[str, np.ndarray]:
        """The columns of `score` for one block of people."""
        posterior = self._scoring_model.posterior(codes)
        low, median, high = scoring.quantiles(posterior, self.nodes, SCORE_QUANTILES)
        # Where the score is the sum, rounding errors must not break its ties.
        median = median.round(9)
        fit_nodes, surprisals = self._fit_table
        minima = scoring.minima(Choices(codes, self.layout.lookup).sum_by_person(surprisals), fit_nodes)

        position = minima.best if self.method == "cycle" else median
        index, information = self.index_at(position), self.information_at(position)
        best, rival = self.index_at(minima.best), self.index_at(minima.rival)
        error = partial(scoring.root_mean_square_error, posterior)
        columns = {
            "index": index,
            "index_se": error(self.index_at(self.nodes), index),
            "index_low": self.index_at(np.minimum(low, position)),
            "index_high": self.index_at(np.maximum(high, position)),
            "information": information,
            "information_se": error(self.information_at(self.nodes), information),
            "expected_score": self.expected_score_at(position),
            "best_index": best,
            "best_fit": minima.fit,
            "rival_index": rival,
            "rival_gap": minima.gap,
        }
        if self.method != "cycle":
            columns |= {"theta": median, "theta_se": error(self.nodes, median)}
        answered = ((codes >= 0) & self.seen_items).any(axis=1)
        has_rival = answered & scoring.is_close_rival(minima.gap, np.abs(rival - best))
        scored = {name: np.where(answered, values, np.nan) for name, values in columns.items()}
        return {**scored, "has_rival": has_rival}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The arrays that model.zip holds. The tempering keeps its name of format 1, `trust`."""
        arrays: dict[str, np.ndarray] = {
            "method": np.array(self.method),
            "blank_option": np.array(self.layout.blank_option),
            "breaks": self.basis.breaks,
            "degree": np.array(self.basis.degree),
            "coefficients": self.coefficients,
            "chosen": self.chosen,
            "nodes": self.nodes,
            "weights": self.weights,
            "takers": self.takers,
            "trust": np.array(self.tempering),
        }
        if self.scoring is not None:
            arrays |= {"scoring": self.scoring, "blank_is_wrong": np.array(self.blank_is_wrong)}
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], items: Sequence[Item], n_persons: int = 1
    ) -> "CurveModel":
        """The inverse of `to_arrays`, for a model of `items`.

        Format 1 did not count each item's takers, so its `n_persons` stand for those of every item.
        """
        model = cls(
            method=str(arrays["method"]),
            layout=Layout(tuple(items), bool(arrays["blank_option"])),
            basis=Basis(arrays["breaks"], int(arrays["degree"])),
            coefficients=arrays["coefficients"],
            chosen=arrays["chosen"].astype(bool),
            nodes=arrays["nodes"],
            weights=arrays["weights"],
            takers=arrays.get("takers", np.full(len(items), float(n_persons))),
            tempering=float(arrays["trust"]),
            scoring=arrays.get("scoring"),
            blank_is_wrong=bool(arrays.get("blank_is_wrong", False)),
        )
        n_rows = model.layout.n_rows
        shapes = (model.coefficients.shape, model.chosen.shape, model.takers.shape)
        if shapes != ((n_rows, model.basis.size), (n_rows,), (len(items),)):
            raise InputError("The saved curves do not match the saved items.")
        return model
