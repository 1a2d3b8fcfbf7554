"""Fitted curves with no person data, and the quantities that Ramsay, Li, Wallmark and Wiberg define on them.

Option m of item i has a logit x that is a spline in the position t. Its item has M options.

    chance     P_im(t) = softmax over m of x_im(t)
    surprisal  S_im(t) = -log_M P_im(t), in M-bits
    length     d(t)    = the integral up to t of sqrt(sum over i and m of S'_im²)

All surprisals together trace the *test curve*. The length along it is the *information* at t, and its whole
length is the test's *scope*.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from foilscope.arrays import Codes, Floats, LogProbabilities, Mask, Probabilities
from foilscope.core.layout import Layout, Unit, person_blocks
from foilscope.core.quadrature import GridModel
from foilscope.curves import density
from foilscope.curves.basis import Basis
from foilscope.curves.scoring import Scorer
from foilscope.errors import InputError
from foilscope.responses import Item, Responses

# The scale over which slopes and densities are taken.
ScoreScale = Literal["index", "information"]
# The number of points along which arc lengths and expected scores are tabulated.
PATH_POINTS = 241
# The shares of people below the two ends of the central scope. Beyond them the curves rest on few people.
CENTRAL_SHARES = np.array([0.05, 0.95])


@dataclass(frozen=True, eq=False)
class CurveModel:
    """The curves of all options. Their logits are `coefficients @ basis.values(position)`.

    A *position* is the index itself for the cycle. For the other methods it is a standard normal theta, and
    the index is theta's percentile between the ends of the basis.

    method          the estimator: "marginal", "nominal" or "cycle"
    layout          the options that the rows stand for
    basis           the splines
    coefficients    (rows, splines)
    chosen          (rows,) whether anyone in the fit chose the option
    nodes, weights  (nodes,) evenly spaced positions, and the share of people at each
    takers          (items,) the effective number of people on whom each item's curves were fitted
    tempering       the power to which a person's likelihood is raised for scoring. It is under one, because
                    the curves are themselves estimates.
    scoring         (real options, splines) the curves by which people are scored (scoring.py). The cycle and
                    models of format 1 have none, and score by the curves that are shown.
    blank_is_wrong  whether the scoring curves take a blank for a wrong answer, or leave it out

    Methods share these arguments:

    position  (points,) where the curves are evaluated
    unit      of surprisals and lengths: "M-bits", "2-bits" or "nats"
    """

    method: str
    layout: Layout
    basis: Basis
    coefficients: Floats
    chosen: Mask
    nodes: Floats
    weights: Probabilities
    takers: Floats
    tempering: float = 1.0
    scoring: Floats | None = None
    blank_is_wrong: bool = False

    @property
    def items(self) -> tuple[Item, ...]:
        """The items of the model."""
        return self.layout.items

    @cached_property
    def seen_items(self) -> Mask:
        """Whether anyone in the fit answered each item, as (items,). The others have no curves."""
        return self.layout.item_maxima(self.chosen)

    @cached_property
    def seen(self) -> Mask:
        """Whether anyone in the fit answered each option's item, as (rows,)."""
        return self.seen_items[self.layout.item_of]

    def without_blanks(self) -> "CurveModel":
        """Return the curves of the real options, given that one of them was chosen."""
        kept = self.layout.without_blanks
        return replace(
            self,
            layout=Layout(self.items, blank_option=False),
            coefficients=self.coefficients[kept],
            chosen=(self.chosen & ~self.layout.is_blank)[kept],
            blank_is_wrong=False,
        )

    # The score scale.

    @property
    def position_name(self) -> str:
        """The column of the scores that holds the position."""
        return "index" if self.method == "cycle" else "theta"

    def index_at(self, position: Floats) -> Floats:
        """Return the score index at each position, from 0 to 100."""
        if self.method == "cycle":
            return position
        low, high = ndtr(self.basis.ends)
        return np.clip(100 * (ndtr(position) - low) / (high - low), 0, 100)

    def position_at(self, index: Floats) -> Floats:
        """Return the position at each `index`, which is the inverse of `index_at`."""
        if self.method == "cycle":
            return index
        low, high = ndtr(self.basis.ends)
        return ndtri(low + (high - low) * index / 100)

    def quantiles(self, shares: Probabilities) -> Floats:
        """Return the positions below which these `shares` of the people lie."""
        if self.method == "cycle":
            return density.quantiles(self.weights, self.nodes, shares)
        return np.clip(ndtri(shares), *self.basis.ends)

    @property
    def central_range(self) -> Floats:
        """The two positions between which the central scope is measured."""
        return self.quantiles(CENTRAL_SHARES)

    # The options' curves.

    def log_probabilities(self, position: Floats) -> LogProbabilities:
        """Return the natural log of each option's chance, as (rows, points)."""
        return self.layout.log_softmax(self.coefficients @ self.basis.values(position))

    def probabilities(self, position: Floats) -> Probabilities:
        """Return each option's chance, as (rows, points)."""
        probabilities, _ = self.layout.softmax(self.coefficients @ self.basis.values(position))
        return probabilities

    def surprisals(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """Return S = -log P to the base of the unit, as (rows, points)."""
        return -self.log_probabilities(position) / self._nats_per(unit)

    def surprisal_slopes(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """Return the surprisals' slopes per unit of position, as (rows, points).

        In nats, S'_m = sum over the item's options n of P_n x'_n - x'_m.
        """
        logit_slopes = self.coefficients @ self.basis.derivative(position)
        mean_slopes = self.layout.item_sums(self.probabilities(position) * logit_slopes)
        return (mean_slopes[self.layout.item_of] - logit_slopes) / self._nats_per(unit)

    def slopes_over(self, position: Floats, unit: Unit, over: ScoreScale) -> Floats:
        """Return the surprisals' slopes (rows, points) `over` a point of index or an M-bit of information."""
        # The speed is how fast that scale moves with the position.
        if check_score_scale(over) == "information":
            speed = np.linalg.norm(self.surprisal_slopes(position)[self.chosen], axis=0)
        elif self.method == "cycle":
            speed = np.ones_like(position)
        else:
            normal_density = np.exp(-(position**2) / 2) / np.sqrt(2 * np.pi)
            low, high = ndtr(self.basis.ends)
            speed = 100 * normal_density / (high - low)
        return self.surprisal_slopes(position, unit) / np.maximum(speed, 1e-12)

    def _nats_per(self, unit: Unit) -> Floats:
        return self.layout.nats_per(unit)[self.layout.item_of, None]

    # The test curve.

    def curve(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """Return the test curve (rows, points), whose coordinates are all options' surprisals.

        An option that nobody chose is left at zero and adds no length, since its curve is a guess.
        """
        return self.surprisals(position, unit) * self.chosen[:, None]

    @cached_property
    def path(self) -> Floats:
        """Closely spaced positions from one end of the curve to the other."""
        return np.linspace(*self.basis.ends, PATH_POINTS)

    @cached_property
    def _path_lengths(self) -> Floats:
        return arc_lengths(self.curve(self.path))

    @cached_property
    def _path_scores(self) -> Floats:
        return (self.layout.points * self.seen) @ self.probabilities(self.path)

    @property
    def scope(self) -> float:
        """The length of the whole test curve, in M-bits."""
        return float(self._path_lengths[-1])

    def information_at(self, position: Floats) -> Floats:
        """Return the length of the test curve from its start to each position, in M-bits."""
        return np.interp(position, self.path, self._path_lengths)

    def position_along(self, information: Floats) -> Floats:
        """Return the position at each length of `information`, which is the inverse of `information_at`."""
        return np.interp(information, self._path_lengths, self.path)

    def expected_score_at(self, position: Floats) -> Floats:
        """Return the expected sum score on all items at each position, or NaN if there is no key."""
        scores = np.interp(position, self.path, self._path_scores)
        return scores if self.layout.points.any() else np.full_like(scores, np.nan)

    # People.

    def score(self, responses: Responses) -> pd.DataFrame:
        """Return a row for each person of `responses`, with the columns of `Curves.scores`.

        The responses must be coded as the model's items, as by `responses.conform(model.items)`. Someone who
        chose no option of any fitted item has missing scores.
        """
        columns = self._scorer.score(self._checked_codes(responses))
        return pd.DataFrame(columns, index=responses.persons, copy=False)

    def log_likelihood(self, responses: Responses) -> pd.Series:
        """Return the log-likelihood of each person of `responses`, in nats, with the score integrated out."""
        codes = self._checked_codes(responses)
        model = GridModel(self.layout.lookup, self.log_curves, np.log(self.weights))
        values = [model.posterior(codes[block]).log_likelihoods for block in person_blocks(codes)]
        return pd.Series(np.concatenate(values), index=responses.persons, name="log_likelihood")

    @cached_property
    def log_curves(self) -> LogProbabilities:
        """The log chances at the nodes, as (rows, nodes). They are zero for an item that has no curves."""
        return self.log_probabilities(self.nodes) * self.seen[:, None]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self)

    def _checked_codes(self, responses: Responses) -> Codes:
        coding = [(item.name, item.options) for item in responses.items]
        if coding != [(item.name, item.options) for item in self.items]:
            raise InputError("These responses are not coded as the model's items; call conform(model.items).")
        return responses.codes

    # Storage.

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that model.zip holds. The tempering keeps its name of format 1, `trust`."""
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
        """Rebuild a saved model.

        arrays     as `to_arrays` gave them
        items      the model's items
        n_persons  on how many people it was fitted. Format 1 did not count each item's takers, so this stands
                   for those of every item.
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
        if (
            model.coefficients.shape != (n_rows, model.basis.size)
            or model.chosen.shape != (n_rows,)
            or model.takers.shape != (len(items),)
        ):
            raise InputError("The saved curves do not match the saved items.")
        return model


def arc_lengths(curve: Floats) -> Floats:
    """Return the distance travelled along `curve` (coordinates, points) up to each point, as (points,).

    It is a sum of chords, so it needs no index at all and cannot depend on one.
    """
    chords = np.linalg.norm(np.diff(curve, axis=1), axis=0)
    return np.append(0.0, chords.cumsum())


def check_score_scale(over: ScoreScale) -> ScoreScale:
    """Return `over`, or refuse it if it names no score scale."""
    if over not in ("index", "information"):
        raise InputError(f'`over` must be "index" or "information", not {over!r}.')
    return over
