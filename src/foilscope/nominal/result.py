"""A fitted nominal model under the user's labels, and its rotation to simple structure."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope import rotation
from foilscope.arrays import Codes, Floats
from foilscope.nominal import orient, prediction
from foilscope.nominal.posterior import Estimate, Posterior
from foilscope.notes import Note
from foilscope.responses import Responses
from foilscope.summary import Summarised

# A dimension shows a set of options if belonging to the set explains this share of its slopes' variance.
_LEAST_SHARE_SHOWN = 0.3

_ROTATION_UNSETTLED = Note(
    "not_converged", "The rotation did not converge. Do not rely on the sparse vectors."
)


@dataclass(frozen=True, eq=False, repr=False)
class Nominal(Summarised):
    """Posterior means and standard deviations, in the principal basis or in a rotated one.

    Principal slopes and intercepts sum to zero within an item; rotated ones are measured from the key.

    responses            the answers that were fitted
    engine               "newton" or "svi"
    converged            whether the engine's stopping rule was met
    history              a row for each of its steps
    notes                what a reader of the result should know
    rotation             the criterion, or None in the principal basis
    held_out             the cross-validation of the number of dimensions, if `fit_nominal` was given `folds`
    _dims                the dimensions' names
    _principal           the posterior in the principal basis, from which every rotation starts
    _posterior           the posterior in this result's basis
    _correlations        (dims, dims) of the abilities
    _score_correlations  (dims,) the rank correlation of each dimension with the score
    _score_ranks         as `orient.score_ranks` gives them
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
        """Label an identified `estimate`, with each dimension signed to correlate positively with the score.

        The other arguments become the fields of the same names.
        """
        score_ranks = orient.score_ranks(responses)
        with_score = orient.rank_correlations(estimate.posterior, responses.answered, score_ranks)
        signs = np.where(with_score < 0, -1.0, 1.0)
        signed = estimate.posterior.transformed(np.diag(signs))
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

        criterion  bigeomin, biquartimin, geomin, quartimin or varimax
        oblique    whether the dimensions may correlate. Left out, they may unless the criterion is varimax.
        seed       for the random starts of the search
        """
        responses = self.responses
        referenced = self._principal.referenced(orient.reference_options(responses))
        distractor_slopes = referenced.slopes[orient.chosen_distractors(responses)]
        turn = rotation.rotate(distractor_slopes, criterion, oblique, seed=seed)

        turned = referenced.transformed(turn.transform)
        with_score = orient.rank_correlations(turned, responses.answered, self._score_ranks)
        signs = np.where(with_score < 0, -1, 1)
        sizes = np.abs(with_score)
        # The dimension nearest the score moves to the front, and the rest keep the rotation's order.
        order = np.argsort(sizes < sizes.max(initial=0), kind="stable")
        transform = (turn.transform * signs)[:, order]

        dims = [f"sparse{d + 1}" for d in range(self.n_dims)]
        if rotation.choose_criterion(criterion, oblique).bifactor:
            dims = ["general", *dims][: self.n_dims]
        notes = [note for note in self.notes if note != _ROTATION_UNSETTLED]
        if not turn.converged:
            notes.append(_ROTATION_UNSETTLED)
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
        """Posterior means of the slopes, with a row for each item and option and a column per dimension."""
        return pd.DataFrame(self._posterior.slopes, self.responses.option_index, self._dims, copy=True)

    @property
    def slope_sds(self) -> pd.DataFrame:
        """Posterior standard deviations of the slopes. They leave out the uncertainty of the basis itself."""
        return pd.DataFrame(self._posterior.weight_sds[:, :-1], self.responses.option_index, self._dims)

    @property
    def intercepts(self) -> pd.Series:
        """Each option's tendency for a person of mean abilities, in logits."""
        intercepts = self._posterior.weights[:, -1]
        return pd.Series(intercepts, self.responses.option_index, name="intercept", copy=True)

    @property
    def intercept_sds(self) -> pd.Series:
        """Posterior standard deviations of the intercepts."""
        return pd.Series(self._posterior.weight_sds[:, -1], self.responses.option_index, name="intercept_sd")

    @property
    def abilities(self) -> pd.DataFrame:
        """Posterior means of the abilities, by person. Someone with no answers keeps the prior mean of 0."""
        return pd.DataFrame(self._posterior.abilities, self.responses.persons, self._dims, copy=False)

    @property
    def ability_sds(self) -> pd.DataFrame:
        """Posterior standard deviations of the abilities."""
        return pd.DataFrame(self._posterior.ability_sds, self.responses.persons, self._dims, copy=False)

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlations of the abilities in the population, posterior variance included."""
        return pd.DataFrame(self._correlations, self._dims, self._dims, copy=True)

    @cached_property
    def strength(self) -> pd.DataFrame:
        """A table of how strong each dimension is.

        slope_rms          the root mean square of its slopes about their item's mean
        share              its share of all those squared slopes
        reliability        the variance of the posterior mean abilities of the people who answered
        score_correlation  the rank correlation of those abilities with the score
        """
        slopes = self.slopes
        centred = slopes - slopes.groupby(level="item").transform("mean")
        squares = (centred**2).mean()
        # People with no answers sit at the mean of the others, zero, and add nothing to the sum of squares.
        between = self._posterior.ability_moments().between
        variances = between.diagonal() / self.responses.answered.mean()
        columns = {
            "slope_rms": np.sqrt(squares),
            "share": squares / squares.sum(),
            "reliability": variances,
            "score_correlation": self._score_correlations,
        }
        return pd.DataFrame(columns, pd.Index(self._dims, name="dimension"))

    def probabilities(self, abilities: Floats | pd.DataFrame | None = None) -> pd.DataFrame:
        """Return each option's probability, as a table with a column for each item and option.

        abilities  (rows, dims) in this basis. Left out, they are each person's estimates.
        """
        points = self.abilities if abilities is None else pd.DataFrame(abilities)
        intercepts = self._posterior.weights[:, -1:]
        tendencies = self._posterior.slopes @ points.to_numpy(dtype=float).T + intercepts
        chances, _ = self._posterior.layout.softmax(tendencies)
        return pd.DataFrame(chances.T, points.index, self.responses.option_index, copy=False)

    def score(self, responses: Responses) -> pd.DataFrame:
        """Return new people's abilities in this basis, with their posterior SDs in columns that end in `_sd`.

        responses  their answers. Items and options are matched by name; an absent item counts as not shown.
        """
        codes = modelled_codes(responses.conform(self.responses.items))
        from_principal = np.linalg.pinv(self._principal.basis) @ self._posterior.basis
        scored = replace(
            self._posterior,
            persons=prediction.ability_normals(self._principal, codes),
            basis=from_principal,
            offset=np.zeros(self.n_dims),
        )
        columns = self._dims + [f"{dim}_sd" for dim in self._dims]
        return pd.DataFrame(np.hstack([scored.abilities, scored.ability_sds]), responses.persons, columns)

    def log_likelihood(self, responses: Responses | None = None) -> pd.Series:
        """Return each person's log-likelihood in nats, with the abilities integrated out.

        responses  answers, matched as in `score`. Left out, they are the fit's own.
        """
        people = self.responses if responses is None else responses.conform(self.responses.items)
        logs = prediction.log_likelihoods(self._principal, modelled_codes(people))
        return pd.Series(logs, people.persons, name="log_likelihood")

    def showing(self, options: pd.DataFrame) -> str | None:
        """Return the name of the dimension that shows a set of options, or None.

        That is the one whose distractors' slopes correlate most with belonging to the set, if they do enough.

        options  the set, as a table with the columns item and option
        """
        distractors = self.slopes[orient.chosen_distractors(self.responses)]
        pairs = list(zip(options["item"], options["option"], strict=True))
        is_member = distractors.index.isin(pairs)
        if not self.n_dims or is_member.all() or not is_member.any():
            return None
        membership = pd.Series(is_member, distractors.index, dtype=float)
        explained = distractors.corrwith(membership) ** 2
        return str(explained.idxmax()) if explained.max() >= _LEAST_SHARE_SHOWN else None

    def leading(self, count: int = 6) -> pd.DataFrame:
        """Return, for each dimension, the `count` chosen distractors whose slopes are largest in size."""
        distractors = np.flatnonzero(orient.chosen_distractors(self.responses))
        slopes = self._posterior.slopes
        sds = self._posterior.weight_sds
        rows = []
        for d, dim in enumerate(self._dims):
            order = np.argsort(-np.abs(slopes[distractors, d]), kind="stable")
            for row in distractors[order[:count]]:
                item, option = self.responses.option_index[row]
                rows.append((dim, item, option, slopes[row, d], sds[row, d]))
        return pd.DataFrame(rows, columns=["dimension", "item", "option", "slope", "sd"])

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return flat tables by name. `abilities` has a row per person."""
        by_option = [self.intercepts, self.intercept_sds, self.slopes, self.slope_sds.add_suffix("_sd")]
        by_person = [self.abilities, self.ability_sds.add_suffix("_sd")]
        tables = {
            "slopes": pd.concat(by_option, axis=1),
            "dimensions": self.strength.join(self.correlations.add_prefix("with_")),
            "abilities": pd.concat(by_person, axis=1),
        }
        if self.held_out is not None:
            tables["held_out"] = self.held_out
        return {name: table.reset_index() for name, table in tables.items()}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        size = f"{self.responses.n_persons:,} people, {self.responses.n_items:,} items"
        dims = "1 dimension" if self.n_dims == 1 else f"{self.n_dims} dimensions"
        basis = f"rotated by {self.rotation}" if self.rotation else "principal basis"
        heading = f"Nominal model of {size}: {dims}, {basis}"
        return [heading, *(note.message for note in self.notes)], self.strength


def modelled_codes(responses: Responses) -> Codes:
    """Return the codes of the items that have any option, which are the items of a fit's layout."""
    has_options = responses.n_options > 0
    codes = np.asarray(responses.codes, dtype=np.int8)
    return codes if has_options.all() else codes[:, has_options]
