"""An analysis as a folder: one offline page, CSV tables, a summary and the saved model."""

import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from foilscope import files
from foilscope.analysis import PERSON_TABLES, Analysis
from foilscope.progress import Progress, silent
from foilscope.report.page import methods_text, report_page
from foilscope.report.record import record
from foilscope.report.tables import write_csv

__all__ = ["check_folder", "write_report"]

PAGE, METHODS, MODEL, SUMMARY = "report.html", "methods.txt", "model.zip", "summary.json"
RUN = "run.toml"
# What shows a person or the key, and so must not lie beside a shareable page.
_PRIVATE = [MODEL, RUN, *(f"tables/{name}.csv" for name in PERSON_TABLES)]
_TABLES_OF_EVERY_RUN = [
    f"tables/{name}.csv" for name in ("items", "options", "flags", "test", "curves", "notes")
]
_PLAIN_TITLE = "Item analysis"


def check_folder(
    directory: str | os.PathLike, untouched: Collection[str] = (), more: Collection[str] = ()
) -> None:
    """Refuse now, rather than after the fits, a folder that cannot be written or has files in the way.

    `untouched` and `more` are names of files, as for `write_report`.
    """
    names = [PAGE, METHODS, *_PRIVATE, *_TABLES_OF_EVERY_RUN, *more]
    files.check(Path(directory), SUMMARY, names, untouched)


def other_files(directory: Path) -> list[str]:
    """What lies among the results without being one of them. A folder of other files counts as one."""
    own = {SUMMARY, "tables", *files.recorded(directory, SUMMARY)}
    names = (
        path.relative_to(directory).as_posix() for path in [*directory.iterdir(), *directory.glob("tables/*")]
    )
    return sorted(name for name in names if name not in own)


def write_report(
    analysis: Analysis,
    directory: str | os.PathLike,
    *,
    title: str = _PLAIN_TITLE,
    progress: Progress = silent,
    more: Mapping[str, files.Content] | None = None,
    untouched: Collection[str] = (),
) -> Path:
    """Write all results to `directory`, replacing those of an earlier run, and return the page's path.

    analysis   as `analyze` returns it
    title      the page's heading; a shareable page has a plain one
    progress   is called with the stage, the steps done and the steps in all
    more       further files by name, which appear together with the results
    untouched  names of files that stay as they are
    """
    progress("Drawing the report", 0, None)
    shareable = analysis.settings.shareable
    contents: dict[str, files.Content] = {
        PAGE: report_page(analysis, _PLAIN_TITLE if shareable else title),
        METHODS: methods_text(analysis),
    }
    if not shareable:
        contents[MODEL] = analysis.model.save
    contents |= {f"tables/{name}.csv": partial(write_csv, table) for name, table in analysis.tables().items()}
    files.publish(
        Path(directory),
        contents | dict(more or {}),
        SUMMARY,
        record(analysis),
        untouched=untouched,
        forbidden=_PRIVATE if shareable else (),
        progress=progress,
    )
    return Path(directory) / PAGE
