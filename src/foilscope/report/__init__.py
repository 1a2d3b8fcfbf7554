"""An analysis as a folder: one offline page, CSV tables, a summary and the saved model."""

import os
from functools import partial
from pathlib import Path

from foilscope.analysis import Analysis
from foilscope.progress import Progress, silent
from foilscope.report import folder
from foilscope.report.overview import WARNING_KINDS, headlines, summary
from foilscope.report.page import render
from foilscope.report.tables import write_csv

__all__ = ["WARNING_KINDS", "check_folder", "headlines", "write_report"]

PAGE, MODEL = "report.html", "model.zip"


def check_folder(directory: str | os.PathLike) -> None:
    """Refuse now, rather than after the fits, a folder where another's files are in the way."""
    folder.check(Path(directory), [PAGE, MODEL])


def write_report(
    analysis: Analysis,
    directory: str | os.PathLike,
    *,
    title: str = "Item analysis",
    progress: Progress = silent,
) -> Path:
    """Write all results to `directory`, replacing those of an earlier run, and return the page's path."""
    progress("Drawing the report", 0, None)
    page = render(analysis, "Item analysis" if analysis.settings.shareable else title)
    files: dict[str, folder.Writer] = {PAGE: lambda path: path.write_text(page, "utf-8")}
    if not analysis.settings.shareable:
        files[MODEL] = analysis.model.save
    files |= {f"tables/{name}.csv": partial(write_csv, table) for name, table in analysis.tables().items()}
    folder.publish(Path(directory), files, summary(analysis), progress)
    return Path(directory) / PAGE
