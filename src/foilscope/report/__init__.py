"""An analysis as a folder: one offline page, CSV tables, a summary for scripts and the saved model.

review      which items and misconceptions are put before the reader, as plain data that the app shares
headlines   the analysis in a few sentences, for the terminal and the page's first screen
page        report.html and methods.txt: what their templates are told
rendering   what every template can use: filters, figures and embedded files
tables      the writer of CSV
simulation  simulated answers as a folder of files
templates/  a template for each section of the page, with the style sheet and the script
"""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

from foilscope import __version__, files
from foilscope.analysis import PERSON_TABLES, Analysis, Settings
from foilscope.progress import Progress, silent
from foilscope.report.page import methods_text, report_page
from foilscope.report.review import supported_misconceptions
from foilscope.report.tables import write_csv

__all__ = ["check_folder", "write_report"]

PAGE = "report.html"
METHODS = "methods.txt"
MODEL = "model.zip"
SUMMARY = "summary.json"
RUN = "run.toml"
# These files show a person or the key, and so must not lie beside a shareable page.
_PRIVATE_FILES = [MODEL, RUN, *(f"tables/{name}.csv" for name in PERSON_TABLES)]
# Which other tables there will be is known only after the fits.
_TABLES_OF_EVERY_RUN = ("items", "options", "flags", "test", "curves", "notes")
_PLAIN_TITLE = "Item analysis"


def write_report(
    analysis: Analysis,
    directory: str | os.PathLike,
    *,
    title: str = _PLAIN_TITLE,
    progress: Progress = silent,
    extra_files: Mapping[str, files.Content] | None = None,
    untouched: Collection[str] = (),
) -> Path:
    """Write all results to a folder, replacing those of an earlier run, and return the page's path.

    analysis     as `analyze` returns it
    directory    the folder, which is made if need be
    title        the page's heading; a shareable page has a plain one
    progress     is called with the stage, the steps done and the steps in all
    extra_files  further files by name, which appear together with the results
    untouched    names of files that stay as they are, even if the user has edited them
    """
    progress("Drawing the report", 0, None)
    shareable = analysis.settings.shareable
    contents: dict[str, files.Content] = {
        PAGE: report_page(analysis, _PLAIN_TITLE if shareable else title),
        METHODS: methods_text(analysis),
    }
    if not shareable:
        contents[MODEL] = analysis.model.save
    for name, table in analysis.tables().items():
        contents[f"tables/{name}.csv"] = partial(write_csv, table)
    contents |= extra_files or {}

    files.publish(
        Path(directory),
        contents,
        SUMMARY,
        _summary(analysis),
        untouched=untouched,
        forbidden=_PRIVATE_FILES if shareable else (),
        progress=progress,
    )
    return Path(directory) / PAGE


def check_folder(
    directory: str | os.PathLike, untouched: Collection[str] = (), extra_names: Collection[str] = ()
) -> None:
    """Refuse now, rather than after the fits, a folder that cannot be written or has files in the way.

    directory    the folder
    untouched    as for `write_report`
    extra_names  the names of the `extra_files` that `write_report` will be given
    """
    tables = [f"tables/{name}.csv" for name in _TABLES_OF_EVERY_RUN]
    names = [PAGE, METHODS, *_PRIVATE_FILES, *tables, *extra_names]
    files.check(Path(directory), SUMMARY, names, untouched)


def other_files(directory: Path) -> list[str]:
    """Return the names of what lies in `directory` without being a result. A whole folder counts as one."""
    results = {SUMMARY, "tables", *files.recorded(directory, SUMMARY)}
    paths = [*directory.iterdir(), *directory.glob("tables/*")]
    present = {path.relative_to(directory).as_posix() for path in paths}
    return sorted(present - results)


def _summary(analysis: Analysis) -> dict[str, Any]:
    """Return the contents of summary.json, to which `files.publish` adds its list of files."""
    responses = analysis.responses
    curves = analysis.curves
    diagnosis = analysis.diagnosis
    flag_counts = diagnosis.flags["flag"].value_counts()
    figures = {**diagnosis.figures, "scope": curves.scope, "central_scope": curves.central_scope}
    return {
        "version": __version__,
        "n_persons": responses.n_persons,
        "n_items": responses.n_items,
        "layout": responses.layout,
        "converged": analysis.converged,
        "n_dims": analysis.nominal.n_dims if analysis.nominal else None,
        "misconceptions": supported_misconceptions(analysis)["misconception"].tolist(),
        "serious_dif": diagnosis.serious_dif["item"].unique().tolist(),
        "flags": {flag: int(count) for flag, count in flag_counts.items()},
        # JSON has no NaN.
        **{name: value if math.isfinite(value) else None for name, value in figures.items()},
        "settings": _public_settings(analysis.settings),
        "notes": [asdict(note) for note in analysis.notes],
    }


def _public_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings without what may be private: a cluster's address, files, and the test's options."""
    values = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    del values["scheduler"]
    for name in ("known", "anchor", "topics"):
        values[name] = values[name] is not None
    # An entry of `names` is either label -> name, or name -> the options that it follows.
    names = settings.names or {}
    values["names"] = {label: name for label, name in names.items() if isinstance(name, str)}
    values["thresholds"] = asdict(settings.thresholds)
    return values
