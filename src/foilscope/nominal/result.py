"""A fitted nominal model, under the user's labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope import rotation
from foilscope.arrays import Floats, Ints, Mask
from foilscope.nominal import orient, scoring
from foilscope.nominal.persons import Normals
from foilscope.nominal.posterior import Estimate, Posterior
from foilscope.notes import Note
from foilscope.responses import Responses
from foilscope.summary import Summarised

# A dimension shows a set of options if belonging to the set explains this share of its slopes' variance.
_SHOWING = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Nominal(Summarised):
    """Posterior means and standard deviations, in the principal basis or in a rotated one.

    Principal slopes and intercepts sum to zero within an item; rotated ones are measured from the key.
    `held_out` is the cross-validation of the number of dimensions, if `fit_nominal` was given `folds`.
    """

    responses: Responses
    engine: str
    converged: bool
    history: pd.DataFrame
    notes: tuple[Note, ...]
    rotation: str | None
    _dims: list[str]
    _principal: Posterior
    _posterior: Posterior
    _correlations: Floats
    _score_correlations: Floats
    _score_ranks: Floats
    held_out: pd.DataFrame | None = None

    @classmethod
    def principal(
        cls, responses: Responses, estimate: Estimate, engine: str, notes: tuple[Note, ...]
    ) -> "Nominal":
        """Label an identified estimate, with each dimension signed to correlate positively with the score."""
        score_ranks = orient.unit_ranks(orient.mean_scores(responses)[responses.answered])
        with_score = _rank_correlations(estimate.posterior, responses.answered, score_ranks)
        signed = estimate.posterior.transformed(np.diag(np.where(with_score < 0, -1.0, 1.0)))
        return cls(
            responses=responses,
            engine=engine,
            converged=estimate.converged,
            history=estimate.history,
            notes=notes,
            rotation=None,
            _dims=[f"dim{d + 1}" for d in range(signed.n_dims)],
            _principal=signed,
            _posterior=signed,
            _correlations=np.eye(signed.n_dims),
            _score_correlations=np.abs(with_score),
            _score_ranks=score_ranks,
        )

    def rotate(self, criterion: str = "bigeomin", oblique: bool | None = None, *, seed: int = 0) -> "Nominal":
        """Measure the slopes from the key and turn them to simple structure. The abilities turn with them.

        Every dimension correlates positively with the score, and the one that does so most comes first.

        Args:
            criterion: bigeomin, biquartimin, geomin, quartimin or varimax.
            oblique: Whether the dimensions may correlate. Left out, they may unless the criterion is varimax.
            seed: For the random starts of the search.
        """
        responses = self.responses
        referenced = self._principal.referenced(np.concatenate(orient.reference_options(responses)))
        distractor_slopes = referenced.slopes[orient.chosen_distractors(responses)]
        turn = rotation.rotate(distractor_slopes, criterion, oblique, seed=seed)

        turned = referenced.transformed(turn.transform)
        with_score = _rank_correlations(turned, responses.answered, self._score_ranks)
        sizes = np.abs(with_score)
        order = np.argsort(sizes < sizes.max(initial=0), kind="stable")
        transform = (turn.transform * np.where(with_score < 0, -1, 1))[:, order]

        dims = [f"sparse{d + 1}" for d in range(self.n_dims)]
        if criterion.lower().startswith("bi"):
            dims = ["general", *dims][: self.n_dims]
        notes = [note for note in self.notes if note != _UNSETTLED]
        if not turn.converged:
            notes.append(_UNSETTLED)
        return replace(
            self,
            notes=tuple(notes),
            rotation=criterion,
            _dims=dims,
            _posterior=referenced.transformed(transform),
            _correlations=np.linalg.inv(transform.T @ transform),
            _score_correlations=sizes[order],
        )

    @property
    def n_dims(self) -> int:
        """The number of dimensions kept, which may be none."""
        return len(self._dims)

    @property
    def slopes(self) -> pd.DataFrame:
        """(options, dims) posterior means, by item and option."""
        return pd.DataFrame(self._posterior.slopes, self.responses.option_index, self._dims, copy=True)

    @property
    def slope_sds(self) -> pd.DataFrame:
        """Posterior standard deviations of the slopes. They leave out the uncertainty of the basis itself."""
        return pd.DataFrame(self._posterior.weight_sds[:, :-1], self.responses.option_index, self._dims)

    @property
    def intercepts(self) -> pd.Series:
        """Each option's tendency for a person of mean abilities, in logits."""
        return pd.Series(
            self._posterior.weights[:, -1], self.responses.option_index, name="intercept", copy=True
        )

    @property
    def intercept_sds(self) -> pd.Series:
        """Posterior standard deviations of the intercepts."""
        return pd.Series(self._posterior.weight_sds[:, -1], self.responses.option_index, name="intercept_sd")

    @property
    def abilities(self) -> pd.DataFrame:
        """(persons, dims) posterior means. Someone who gave no answer keeps the prior mean of zero."""
        return pd.DataFrame(self._posterior.abilities, self.responses.persons, self._dims, copy=False)

    @property
    def ability_sds(self) -> pd.DataFrame:
        """Posterior standard deviations of the abilities."""
        return pd.DataFrame(self._posterior.ability_sds, self.responses.persons, self._dims, copy=False)

    @property
    def correlations(self) -> pd.DataFrame:
        """Of the abilities in the population, posterior variance included."""
        return pd.DataFrame(self._correlations, self._dims, self._dims, copy=True)

    @cached_property
    def strength(self) -> pd.DataFrame:
        """Per dimension: the root mean square of its slopes about their item's mean, its share of all
        squared slopes, the reliability of its abilities, and their rank correlation with the score."""
        slopes = self.slopes
        squares = ((slopes - slopes.groupby(level="item").transform("mean")) ** 2).mean()
        # People with no answers sit at the mean of the others, zero, and add nothing to the sum of squares.
        variances = self._posterior.ability_moments()[1].diagonal() / self.responses.answered.mean()
        columns = {
            "slope_rms": np.sqrt(squares),
            "share": squares / squares.sum(),
            "reliability": variances,
            "score_correlation": self._score_correlations,
        }
        return pd.DataFrame(columns, pd.Index(self._dims, name="dimension"))

    def probabilities(self, abilities: Floats | pd.DataFrame | None = None) -> pd.DataFrame:
        """Each option's probability, as a table with a column for each item and option.

        Args:
            abilities: (rows, dims) in this basis. Left out, they are each person's estimates.
        """
        at = self.abilities if abilities is None else pd.DataFrame(abilities)
        weights = self._posterior.weights
        tendencies = weights[:, :-1] @ at.to_numpy(dtype=float).T + weights[:, -1:]
        chances, _ = self._posterior.layout.softmax(tendencies)
        return pd.DataFrame(chances.T, at.index, self.responses.option_index, copy=False)

    def score(self, responses: Responses) -> pd.DataFrame:
        """New people's abilities in this basis, and their posterior SDs in columns that end in `_sd`.

        Args:
            responses: Their answers. Items and options are matched by name; an absent item is not shown.
        """
        codes = modelled_codes(responses.conform(self.responses.items))
        blocks = (normals for _, normals in scoring.ability_normals(self._principal, codes))
        scored = replace(
            self._posterior,
            persons=Normals.joined(blocks, len(codes), self.n_dims),
            basis=np.linalg.pinv(self._principal.basis) @ self._posterior.basis,
            offset=np.zeros(self.n_dims),
        )
        columns = [*self._dims, *(f"{dim}_sd" for dim in self._dims)]
        return pd.DataFrame(np.hstack([scored.abilities, scored.ability_sds]), responses.persons, columns)

    def log_likelihood(self, responses: Responses | None = None) -> pd.Series:
        """Each person's log-likelihood in nats, with the abilities integrated out.

        Args:
            responses: Answers, matched as in `score`. Left out, they are the fit's own.
        """
        people = self.responses if responses is None else responses.conform(self.responses.items)
        logs = scoring.log_likelihoods(self._principal, modelled_codes(people))
        return pd.Series(logs, people.persons, name="log_likelihood")

    def showing(self, options: pd.DataFrame) -> str | None:
        """The dimension that shows a set of options, or None.

        That is the one whose distractors' slopes correlate most with belonging to the set, if they do enough.

        Args:
            options: The set, as a table with the columns item and option.
        """
        distractors = self.slopes[orient.chosen_distractors(self.responses)]
        member = distractors.index.isin(list(zip(options["item"], options["option"], strict=True)))
        if not self.n_dims or member.all() or not member.any():
            return None
        shares = distractors.corrwith(pd.Series(member, distractors.index, dtype=float)) ** 2
        return str(shares.idxmax()) if shares.max() >= _SHOWING else None

    def leading(self, count: int = 6) -> pd.DataFrame:
        """For each dimension, the `count` distractors with the largest slopes, of those that were chosen."""
        rows = np.flatnonzero(orient.chosen_distractors(self.responses))
        slopes, sds = self._posterior.slopes, self._posterior.weight_sds
        found = [
            (dim, *self.responses.option_index[row], slopes[row, d], sds[row, d])
            for d, dim in enumerate(self._dims)
            for row in rows[np.argsort(-np.abs(slopes[rows, d]), kind="stable")[:count]]
        ]
        return pd.DataFrame(found, columns=["dimension", "item", "option", "slope", "sd"])

    def tables(self) -> dict[str, pd.DataFrame]:
        """Flat tables by name. `abilities` has a row per person."""
        slopes = [self.intercepts, self.intercept_sds, self.slopes, self.slope_sds.add_suffix("_sd")]
        return {
            "slopes": pd.concat(slopes, axis=1).reset_index(),
            "dimensions": self.strength.join(self.correlations.add_prefix("with_")).reset_index(),
            "abilities": pd.concat(
                [self.abilities, self.ability_sds.add_suffix("_sd")], axis=1
            ).reset_index(),
        } | ({} if self.held_out is None else {"held_out": self.held_out.reset_index()})

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        basis = f"rotated by {self.rotation}" if self.rotation else "principal basis"
        size = f"{self.responses.n_persons:,} people, {self.responses.n_items:,} items"
        heading = f"Nominal model of {size}: {self.n_dims} dimension{'s' * (self.n_dims != 1)}, {basis}"
        return [heading, *(note.message for note in self.notes)], self.strength


def modelled_codes(responses: Responses) -> Ints:
    """The codes of the items that have any option, which are the items of a fit's layout."""
    has_options = responses.n_options > 0
    return responses.codes if has_options.all() else responses.codes[:, has_options]


def _rank_correlations(posterior: Posterior, answered: Mask, score_ranks: Floats) -> Floats:
    """(dims,): Spearman's correlation of each dimension with the score, among the people who answered."""
    abilities = posterior.basis.T.astype(np.float32) @ posterior.persons.means
    return np.array([orient.unit_ranks(row[answered]) @ score_ranks for row in abilities])


_UNSETTLED = Note("not_converged", "The rotation did not converge. Do not rely on the sparse vectors.")
