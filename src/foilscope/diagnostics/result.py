"""The labelled result of `diagnose`."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from foilscope.diagnostics.dependence import Dependence
from foilscope.diagnostics.groups import serious_dif
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.notes import Note, listing
from foilscope.responses import Item
from foilscope.summary import Summarised


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Summarised):
    """Classical statistics and flags. A figure that the data do not define is NaN.

    questions             the items themselves
    items                 a row per item: its key, classical figures, flags, key probability and fit
    options               a row per item and option: its classical figures and the probability of being right
    flags                 item, flag, option, detail, action, probability; most urgent first
    worth_a_look          the same columns, for keys in doubt that miss the bar of a flag; likeliest first
    rewrite               rank, item, reasons, advice: the questions to improve before the next use
    person_fit            a row per person: answers, lz, p_value, surprise
    other_version         person, sum_score, probability: who seems to have sat a version without a key
    n_persons             the number of rows with at least one answer, which the figures describe
    in_points             whether mean, sd, alpha, sem and the distribution are of the points as graded
    mean, sd              the mean and the standard deviation of the total score
    alpha                 Cronbach's alpha
    alpha_interval        Feldt's 95% interval for it
    sem                   the standard error of measurement of the total score
    reliability           the reliability of the scores that the curves give
    reliability_interval  a rough 95% interval for it, by Feldt's formula
    forms_differ          whether people saw different items, so that `reliability` says more than alpha
    score_distribution    how many people have each total score
    percentiles           the total score at the five marker percentiles
    dependence            what every pair of items shares; None if there are too many
    group_differences     a row per item, option and group; None unless groups were compared
    group_bands           the groups' shares by band of ability; None unless groups were compared
    dif                   a row per keyed item and focal group, with the Mantel-Haenszel delta and its class;
                          None unless groups were compared on a keyed test
    scale                 whether the items are those of a rating scale
    thresholds            the thresholds by which the flags were raised
    notes                 warnings about the key and the versions, and what was left out or not checked
    """

    questions: tuple[Item, ...]
    items: pd.DataFrame
    options: pd.DataFrame
    flags: pd.DataFrame
    worth_a_look: pd.DataFrame
    rewrite: pd.DataFrame
    person_fit: pd.DataFrame
    other_version: pd.DataFrame
    n_persons: int
    in_points: bool
    mean: float
    sd: float
    alpha: float
    alpha_interval: tuple[float, float]
    sem: float
    reliability: float
    reliability_interval: tuple[float, float]
    forms_differ: bool
    score_distribution: pd.Series
    percentiles: pd.Series
    dependence: Dependence | None
    group_differences: pd.DataFrame | None
    group_bands: pd.DataFrame | None
    dif: pd.DataFrame | None
    scale: bool
    thresholds: Thresholds
    notes: tuple[Note, ...]

    @cached_property
    def serious_dif(self) -> pd.DataFrame:
        """The rows of `dif` that call for a review, the largest first, each with a sentence as `detail`."""
        return serious_dif(self.dif)

    @property
    def figures(self) -> dict[str, float]:
        """The figures for the test as a whole."""
        low, high = self.alpha_interval
        return {
            "mean": self.mean,
            "sd": self.sd,
            "alpha": self.alpha,
            "alpha_low": low,
            "alpha_high": high,
            "sem": self.sem,
            "reliability": self.reliability,
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return flat tables by name. `person_fit` and `other_version` have a row per person."""
        tables = {
            "items": self.items.reset_index(),
            "options": self.options.reset_index(),
            "flags": self.flags,
            "worth_a_look": self.worth_a_look,
            "rewrite": self.rewrite,
            "person_fit": self.person_fit.reset_index(),
            "test": pd.DataFrame([{"people": self.n_persons, **self.figures}]),
            "score_distribution": self.score_distribution.reset_index(),
        }
        if self.group_differences is not None:
            tables["group_differences"] = self.group_differences
        if self.dif is not None:
            tables["dif"] = self.dif
        if len(self.other_version):
            tables["other_version"] = self.other_version
        if self.dependence:
            tables |= self.dependence.tables()
        return tables

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        """Return the lines and the table that are shown when the result is printed."""
        figures = {
            "mean score": self.mean,
            "alpha": self.alpha,
            "standard error of measurement": self.sem,
            "model-based reliability": self.reliability,
        }
        defined = [f"{name} {value:.2f}" for name, value in figures.items() if pd.notna(value)]
        n_flagged = self.flags["item"].nunique()
        lines = [
            f"Diagnosis: {self.n_persons:,} people, {len(self.items):,} items, {n_flagged:,} with a flag",
            ", ".join(defined).capitalize(),
        ]
        if len(self.worth_a_look):
            lines.append(f"Worth a look: {listing(self.worth_a_look['item'])}")
        lines += [note.message for note in self.notes]
        return lines, self.flags.drop(columns="detail")
