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

# Tables by the stem of their file.
Tables = dict[str, pd.DataFrame]


def write_simulation(folder: Path, design: str, settings: dict[str, Any]) -> None:
    """Draw answers, and write them with their key, the truth, and a simulation.json that says how.

    No file is ever replaced by a different one, since an analysis may rest on an earlier simulation.

    folder    where the files go
    design    "paper", "planted" or "quiz"
    settings  the options of `foilscope simulate` that apply to the design
    """
    files.check_writable(folder)
    tables = _DESIGNS[design](**settings)
    description = {"simulated": True, "program": "foilscope", "version": __version__, "design": design}
    description |= dict(sorted(settings.items()))
    with files.swapping(folder) as swap:
        for name, table in tables.items():
            swap.add(f"{name}.csv", partial(write_csv, table))
        swap.add("simulation.json", json.dumps(description, indent=2) + "\n")
        swap.commit()


def _paper_tables(people: int, items: int, options: int, dims: int, gamma: float, seed: int) -> Tables:
    """Draw from the nominal model of Segado et al. (2025). The truth is its abilities and slopes."""
    truth = simulate.nominal(people, n_dims=dims, gamma=gamma, n_items=items, n_options=options, seed=seed)
    tables = _answers_key_and_scores(truth.responses, truth.abilities)
    tables["true_slopes"] = truth.intercepts.to_frame().join(truth.slopes).reset_index()
    return tables


def _planted_tables(people: int, items: int, options: int, misconceptions: int, seed: int) -> Tables:
    """Draw answers with planted misconceptions. The truth is their options and each person's holdings."""
    truth = simulate.planted(
        people, n_items=items, n_options=options, n_misconceptions=misconceptions, seed=seed
    )
    options_by_name = {}
    for number, members in enumerate(truth.sets, 1):
        in_test_order = [pair for pair in truth.responses.option_index if pair in members]
        options_by_name[f"planted{number}"] = in_test_order

    holdings = pd.DataFrame(truth.holdings, columns=list(options_by_name))
    tables = _answers_key_and_scores(truth.responses, holdings)
    tables["true_misconceptions"] = _misconception_table(options_by_name)
    return tables


def _quiz_tables(people: int, seed: int) -> Tables:
    """Draw answers to the demo's quiz, both as a plain table and as Canvas would export them."""
    responses = _with_simulated_ids(demo.demo_responses(people, seed))
    answers = responses.to_frame().reset_index()
    answers.insert(1, "section", responses.people["section"])
    return {
        "responses": answers,
        "key": demo.key_table(responses),
        "canvas-export": demo.canvas_table(responses),
        "true_misconceptions": _misconception_table(demo.planted()),
    }


_DESIGNS: dict[str, Callable[..., Tables]] = {
    "paper": _paper_tables,
    "planted": _planted_tables,
    "quiz": _quiz_tables,
}


def _answers_key_and_scores(responses: Responses, true_scores: pd.DataFrame) -> Tables:
    """Return the tables of the answers, of their key, and of each person's true scores."""
    responses = _with_simulated_ids(responses)
    keys = [(item.name, *item.key) for item in responses.items]
    return {
        "responses": responses.to_frame().reset_index(),
        "key": pd.DataFrame(keys, columns=["item", "key"]),
        "true_scores": true_scores.set_axis(responses.persons).reset_index(),
    }


def _misconception_table(options_by_name: Mapping[str, Iterable[tuple[str, str]]]) -> pd.DataFrame:
    """Return a row for each option of each misconception, in the form that --known reads."""
    rows = [(name, *pair) for name, pairs in options_by_name.items() for pair in pairs]
    return pd.DataFrame(rows, columns=["name", "item", "option"])


def _with_simulated_ids(responses: Responses) -> Responses:
    """Label the people as simulated, so that the word survives copying and reaches every table of scores."""
    ids = [f"simulated-{number}" for number in range(1, responses.n_persons + 1)]
    return replace(responses, persons=pd.Index(ids, name="id"))
