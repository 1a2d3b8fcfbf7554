"""The misconceptions found, under the user's labels."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from foilscope.arrays import Floats, Probabilities
from foilscope.misconceptions.model import MEASURES, MisconceptionModel, share_right
from foilscope.notes import Note
from foilscope.responses import Responses
from foilscope.summary import Summarised


@dataclass(frozen=True, eq=False, repr=False)
class Misconceptions(Summarised):
    """What `find_misconceptions` found. docs/misconceptions.md explains each table's columns.

    responses       the answers that were searched
    method          "sparse" or "rotation"
    summary         a row per misconception
    options         a row per option of a misconception; holding it favours an option by its slope
    leads           as `options`, with `probability`, for sets that are worth a look but uncertain
    common_errors   the wrong answers that many people gave, whether or not they go with any other
    lookalikes      a row for each other reason why answers go together
    detectable      what a test and sample of this size could have shown
    person_scores   what `model.score` gives for the people analysed
    similar_pairs   pairs of people who share too many wrong answers for chance, which is no proof of copying
    sheet_groups    each person's group of similar sheets, from 1; 0 for none
    model           the tables that score people
    notes           what the search left out, and what it could not show
    holding_shapes  (misconceptions, 4) how each holding is distributed, for fits within groups
    """

    responses: Responses
    method: str
    summary: pd.DataFrame
    options: pd.DataFrame
    leads: pd.DataFrame
    common_errors: pd.DataFrame
    lookalikes: pd.DataFrame
    detectable: pd.DataFrame
    person_scores: pd.DataFrame
    similar_pairs: pd.DataFrame
    sheet_groups: pd.Series
    model: MisconceptionModel
    notes: tuple[Note, ...]
    holding_shapes: Floats

    @property
    def names(self) -> list[str]:
        """The misconceptions' names, in the order of `summary`."""
        return self.model.names.tolist()

    @property
    def scores(self) -> pd.DataFrame:
        """Persons by misconceptions: how strongly each is held, in SDs among people of equal ability."""
        return self._measure("score")

    @property
    def score_errors(self) -> pd.DataFrame:
        """Persons by misconceptions: the posterior SD of each score."""
        return self._measure("se")

    @property
    def shares(self) -> pd.DataFrame:
        """Persons by misconceptions: of its items that were answered, the share with one of its options."""
        return self._measure("share")

    @property
    def expected_shares(self) -> pd.DataFrame:
        """Persons by misconceptions: that share among people with the same total score."""
        return self._measure("expected")

    @property
    def excess(self) -> pd.DataFrame:
        """Persons by misconceptions: the share less the expected share."""
        return self.shares - self.expected_shares

    @property
    def holders(self) -> pd.DataFrame:
        """Persons by misconceptions: the chance that the person holds it."""
        return self._measure("holds")

    @cached_property
    def shares_right(self) -> Probabilities:
        """Each person's share right of the keyed items shown, by which `expected_shares` compares people."""
        return share_right(self.responses)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return flat tables by name. Only `misconception_scores` and the `similar_` ones have persons."""
        in_groups = self.sheet_groups[self.sheet_groups.to_numpy() > 0]
        return {
            "misconceptions": self.summary,
            "misconception_options": self.options,
            "misconception_leads": self.leads,
            "common_errors": self.common_errors,
            "lookalikes": self.lookalikes,
            "detectable": self.detectable,
            "misconception_scores": self.person_scores.reset_index(),
            "similar_sheets": in_groups.sort_values(kind="stable").reset_index(),
            "similar_pairs": self.similar_pairs,
        }

    def _measure(self, measure: str) -> pd.DataFrame:
        columns = slice(MEASURES.index(measure), None, len(MEASURES))
        return self.person_scores.iloc[:, columns].set_axis(self.names, axis=1)

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        """Return the lines and the table that are printed."""
        n_rows = self.responses.n_persons
        n_people = self.responses.persons.nunique()
        sittings = f"{n_rows:,} sittings of " if n_people < n_rows else ""
        size = f"{sittings}{n_people:,} people, {self.responses.n_items:,} items"
        n_found = self.summary["supported"].sum()
        lines = [f"Misconceptions in {size}: {n_found or 'none'} ({self.method} method)"]

        if n_leads := self.leads["misconception"].nunique():
            lines.append(f"Leads, worth a look but uncertain: {n_leads}")
        if len(self.lookalikes):
            counts = self.lookalikes["kind"].value_counts(sort=False)
            lines.append("Reported apart: " + ", ".join(f"{kind} ({n})" for kind, n in counts.items()))
        lines += [note.message for note in self.notes]
        columns = ["kind", "probability", "holders", "slope", "options"]
        return lines, self.summary.set_index("misconception")[columns]
