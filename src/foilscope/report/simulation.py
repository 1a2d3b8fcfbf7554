"""Simulated answers as a folder of files, with the truth behind them."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from foilscope import __version__, demo, files, simulate
from foilscope.report.tables import write_csv
from foilscope.responses import Responses

Tables = dict[str, pd.DataFrame]


def write_simulation(folder: Path, design: str, settings: dict[str, Any]) -> None:
    """Draw answers from a `design` ("paper", "planted" or "quiz") with its `settings`, into `folder`.

    No file is ever replaced by a different one, since an analysis may rest on an earlier simulation.
    """
    files.check_writable(folder)
    designs: dict[str, Callable[..., Tables]] = {"paper": _paper, "planted": _planted, "quiz": _quiz}
    tables = designs[design](**settings)
    record = {"simulated": True, "program": "foilscope", "version": __version__, "design": design}
    record |= dict(sorted(settings.items()))
    with files.swapping(folder) as swap:
        for name, table in tables.items():
            swap.add(f"{name}.csv", partial(write_csv, table))
        swap.add("simulation.json", json.dumps(record, indent=2) + "\n")
        swap.commit()


def _paper(people: int, items: int, options: int, dims: int, gamma: float, seed: int) -> Tables:
    truth = simulate.nominal(people, n_dims=dims, gamma=gamma, n_items=items, n_options=options, seed=seed)
    slopes = truth.intercepts.to_frame().join(truth.slopes).reset_index()
    return _answers_and_scores(truth.responses, truth.abilities) | {"true_slopes": slopes}


def _planted(people: int, items: int, options: int, misconceptions: int, seed: int) -> Tables:
    truth = simulate.planted(
        people, n_items=items, n_options=options, n_misconceptions=misconceptions, seed=seed
    )
    sets = {
        f"planted{place}": [pair for pair in truth.responses.option_index if pair in own]
        for place, own in enumerate(truth.sets, 1)
    }
    holdings = pd.DataFrame(truth.holdings, columns=list(sets))
    return _answers_and_scores(truth.responses, holdings) | {"true_misconceptions": _members(sets)}


def _quiz(people: int, seed: int) -> Tables:
    responses = _marked(demo.demo_responses(people, seed))
    answers = responses.to_frame().reset_index()
    answers.insert(1, "section", responses.people["section"])
    return {
        "responses": answers,
        "key": demo.key_table(responses),
        "canvas-export": demo.canvas_table(responses),
        "true_misconceptions": _members(demo.planted()),
    }


def _answers_and_scores(responses: Responses, scores: pd.DataFrame) -> Tables:
    responses = _marked(responses)
    return {
        "responses": responses.to_frame().reset_index(),
        "key": pd.DataFrame([(item.name, *item.key) for item in responses.items], columns=["item", "key"]),
        "true_scores": scores.set_axis(responses.persons).reset_index(),
    }


def _members(sets: Mapping[str, Iterable[tuple[str, str]]]) -> pd.DataFrame:
    rows = [(name, *pair) for name, pairs in sets.items() for pair in pairs]
    return pd.DataFrame(rows, columns=["name", "item", "option"])


def _marked(responses: Responses) -> Responses:
    """With ids that say simulated, so that the word survives copying and reaches every table of scores."""
    persons = pd.Index([f"simulated-{row + 1}" for row in range(responses.n_persons)], name="id")
    return replace(responses, persons=persons)
