"""A run's answers: as they were first marked, and as the user's decisions mark them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.readers import read, read_roster
from foilscope.responses import Marks, Missing, Responses
from foilscope.runs.file import Run


def first_marked(run: Run) -> tuple[Responses, pd.DataFrame]:
    """The answers before any decision, and each row's name and ids in the course system."""
    return read_roster(_source(run), **_keywords(run))


def decided(run: Run) -> Responses:
    """The answers with the decisions applied. The reader regrades, so this takes no fit."""
    decisions = run.decisions
    dropped = [*_as_list(run.reading.get("drop", [])), *decisions.drop]
    corrections = {
        "rekey": {**run.reading.get("rekey", {}), **decisions.rekey},
        "accept": {**run.reading.get("accept", {}), **decisions.accept},
    }
    responses = read(_source(run), **{**_keywords(run), **corrections, "drop": dropped})
    if not decisions.credit:
        return responses
    # Credited items leave the fits, but stay in the marks. The reader resolves their names as it drops them.
    rest = read(_source(run), **{**_keywords(run), **corrections, "drop": [*dropped, *decisions.credit]})
    marks, remaining = marks_of(responses), set(marks_of(rest).questions)
    credited = np.array([name not in remaining for name in marks.questions])
    earned = np.where(credited & ~np.isnan(marks.earned), marks.worth, marks.earned)
    return replace(rest, marks=replace(marks, earned=earned))


def marks_of(responses: Responses) -> Marks:
    """The export's own marks, or else a point for each right answer."""
    if responses.marks:
        return responses.marks
    scored = [
        (item, codes)
        for item, codes in zip(responses.items, responses.codes.T, strict=True)
        if item.points.any()
    ]
    earned = np.zeros((responses.n_persons, len(scored)))
    for column, (item, codes) in enumerate(scored):
        earned[:, column] = np.append(item.points, np.zeros(len(Missing)))[codes]
        earned[codes == Missing.NOT_SHOWN, column] = np.nan
    worth = np.array([item.points.max() for item, _ in scored])
    return Marks(tuple(item.name for item, _ in scored), worth, earned)


def _keywords(run: Run) -> dict[str, Any]:
    """An empty `cluster` is for the comparison alone, and names no column to read."""
    return {name: value for name, value in run.reading.items() if value != ""}


def _source(run: Run) -> Any:
    """What `read` takes: one file, or a list of them to pool."""
    if not run.inputs:
        raise InputError("There is no file of answers.")
    return list(run.inputs) if len(run.inputs) > 1 else run.inputs[0]


def _as_list(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
