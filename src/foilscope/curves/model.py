"""Fitted curves with no person data: all that scoring needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout, Unit, person_blocks
from foilscope.curves import density, scoring
from foilscope.curves.basis import Basis
from foilscope.curves.evidence import evidence_table
from foilscope.curves.scope import arc_lengths
from foilscope.errors import InputError
from foilscope.parallel import block_threads
from foilscope.responses import Item, Responses

Over = Literal["index", "information"]
PATH_POINTS = 241
LINES = Basis(np.array([-3.0, 3.0]), 1)
SPLINES = Basis(np.array([-3.0, -2.2, -1.5, -0.9, -0.3, 0.3, 0.9, 1.5, 2.2, 3.0]), 3)


def check_over(over: Over) -> Over:
    if over not in ("index", "information"):
        raise InputError(f'`over` must be "index" or "information", not {over!r}.')
    return over


@dataclass(frozen=True, eq=False)
class CurveModel:
    """P(option | position) is the softmax, within the item, of `coefficients @ basis(position)`.

    A position is the index itself for `cycle`. For the other methods it is a standard normal theta, and the
    index is theta's percentile between the ends of the basis.

    chosen          (rows,) whether anyone in the fit chose the option
    nodes, weights  the distribution of positions, on an even grid
    takers          (items,) the effective number of people on whom each item's curves were fitted
    tempering       the power to which a person's likelihood is raised for scoring: under one, because the
                    curves are themselves estimates
    scoring         (real options, splines): the curves by which people are scored (see evidence.py). The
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
        return self.layout.items

    @property
    def position_name(self) -> str:
        """The column of the scores that holds the position."""
        return "index" if self.method == "cycle" else "theta"

    @cached_property
    def seen_items(self) -> Mask:
        """Whether anyone in the fit answered each item. The others have no curves."""
        return self.layout.item_sums(self.chosen.astype(int)) > 0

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
        if self.method == "cycle":
            return position
        low, high = ndtr(self.basis.ends)
        return np.clip(100 * (ndtr(position) - low) / (high - low), 0, 100)

    def position_at(self, index: Floats) -> Floats:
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
        return -self.log_probabilities(position) / self.layout.nats_per(unit)[self.layout.item_of, None]

    def surprisal_slopes(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """(rows, points), per unit of position."""
        layout, slopes = self.layout, self.coefficients @ self.basis.derivative(position)
        means = layout.item_sums(self.probabilities(position) * slopes)
        return (means[layout.item_of] - slopes) / layout.nats_per(unit)[layout.item_of, None]

    def slopes_over(self, position: Floats, unit: Unit, over: Over) -> Floats:
        """Surprisal slopes per point of index, or per M-bit along the test curve."""
        if check_over(over) == "information":
            speed = np.linalg.norm(self.surprisal_slopes(position)[self.chosen], axis=0)
        elif self.method == "cycle":
            speed = np.ones_like(position)
        else:
            speed = 100 * np.exp(-(position**2) / 2) / np.sqrt(2 * np.pi) / np.diff(ndtr(self.basis.ends))
        return self.surprisal_slopes(position, unit) / np.maximum(speed, 1e-12)

    def curve(self, position: Floats, unit: Unit = "M-bits") -> Floats:
        """The test information curve. An option that nobody chose adds no length: its curve is a guess."""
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
        return float(self._lengths[-1])

    def information_at(self, position: Floats) -> Floats:
        """Arc length from the start of the curve, in M-bits."""
        return np.interp(position, self.path, self._lengths)

    def position_along(self, information: Floats) -> Floats:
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
    def _log_table(self) -> Floats:
        return self.log_probabilities(self.nodes) * self.seen[:, None]

    @cached_property
    def _evidence(self) -> tuple[Layout, Floats]:
        """The rows that count in a score, and the log-likelihood (rows, nodes) that each adds."""
        if self.scoring is None:
            return self.layout, self.tempering * self._log_table
        layout = Layout(self.items, blank_option=self.blank_is_wrong)
        logits = self.scoring @ self.basis.values(self.nodes)
        table = evidence_table(layout, logits, self.nodes, monotone=self.method == "marginal")
        return layout, self.tempering * table * self.seen_items[layout.item_of, None]

    @cached_property
    def _fit_table(self) -> tuple[Floats, Floats]:
        low, high = self.basis.ends
        inside = self.nodes[(self.nodes > low - 1e-9) & (self.nodes < high + 1e-9)]
        return inside, self.surprisals(inside) * self.seen[:, None]

    def posteriors(self, codes: Ints) -> Iterator[tuple[slice, Floats]]:
        """Blocks of rows with their posteriors on the nodes under the curves shown, in single precision."""
        table, log_weights = self._log_table.astype(np.float32), np.log(self.weights).astype(np.float32)
        for rows in person_blocks(codes):
            yield (
                rows,
                scoring.normalise(self.layout.one_hot(codes[rows], np.float32) @ table + log_weights)[0],
            )

    def log_likelihood(self, responses: Responses) -> pd.Series:
        """Per person, in nats, integrated over the score distribution."""
        values = [
            scoring.normalise(self.layout.one_hot(codes) @ self._log_table + np.log(self.weights))[1]
            for codes in self._blocks(responses)
        ]
        return pd.Series(np.concatenate(values), index=responses.persons, name="log_likelihood")

    def score(self, responses: Responses) -> pd.DataFrame:
        """A row per person. Someone who chose no option of any fitted item has missing scores."""
        first, *others = self._blocks(responses)
        blocks = [self._score_block(first)]  # This fills the cached tables before the threads ask for them.
        with block_threads() as mapper:
            blocks += mapper(self._score_block, others)
        columns = {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}
        return pd.DataFrame(columns, index=responses.persons, copy=False)

    def _blocks(self, responses: Responses) -> list[Ints]:
        if [(i.name, i.options) for i in responses.items] != [(i.name, i.options) for i in self.items]:
            raise InputError("These responses are not coded as the model's items; call conform(model.items).")
        return [responses.codes[rows] for rows in person_blocks(responses.codes)]

    def _score_block(self, codes: Ints) -> dict[str, Floats]:
        layout, evidence = self._evidence
        counted = layout.one_hot(codes)
        chosen = counted if layout.blank_option == self.layout.blank_option else self.layout.one_hot(codes)
        posterior, _ = scoring.normalise(counted @ evidence + np.log(self.weights))
        low, median, high = scoring.quantiles(posterior, self.nodes, (0.025, 0.5, 0.975))
        median = median.round(9)  # Where the score is the sum, rounding errors must not break its ties.
        grid, table = self._fit_table
        minima = scoring.minima(chosen @ table, grid)
        position = minima.best if self.method == "cycle" else median
        index, information = self.index_at(position), self.information_at(position)
        best, rival = self.index_at(minima.best), self.index_at(minima.rival)
        columns = {
            "index": index,
            "index_se": scoring.spread(posterior, self.index_at(self.nodes), index),
            "index_low": self.index_at(np.minimum(low, position)),
            "index_high": self.index_at(np.maximum(high, position)),
            "information": information,
            "information_se": scoring.spread(posterior, self.information_at(self.nodes), information),
            "expected_score": self.expected_score_at(position),
            "best_index": best,
            "best_fit": minima.fit,
            "rival_index": rival,
            "rival_gap": minima.gap,
        }
        if self.method != "cycle":
            columns |= {"theta": median, "theta_se": scoring.spread(posterior, self.nodes, median)}
        answered = ((codes >= 0) & self.seen_items).any(axis=1)
        columns = {name: np.where(answered, values, np.nan) for name, values in columns.items()}
        return columns | {"has_rival": answered & scoring.is_close_rival(minima.gap, np.abs(rival - best))}

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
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
        """Format 1 did not count each item's takers, so its `n_persons` stand for those of every item."""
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
