"""`foilscope score`: new people on a saved model."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from foilscope.cli.reading import read_from_options, reading_options
from foilscope.errors import InputError

_FILE = click.Path(dir_okay=False, path_type=Path)
_HEADER = b"person,answered,sum_score,index,"


@click.command()
@click.argument("model", type=_FILE)
@click.argument("responses", type=_FILE)
@click.option(
    "-o", "--output", type=_FILE, default="scores.csv", show_default=True, help="The table to write."
)
@reading_options
def score(model: Path, responses: Path, output: Path, **options: Any) -> None:
    """Score the people in RESPONSES on a model.zip, with the key that it holds."""
    from foilscope.report.folder import write_whole
    from foilscope.report.tables import write_csv
    from foilscope.storage import load

    if options["rekey"] or options["accept"]:
        raise InputError(
            "Scoring uses the model's key. Give --rekey or --accept to analyze, and score on its model."
        )
    _check_output(output)
    saved = load(model)
    answers = read_from_options(responses, options, expect=saved.items)
    try:
        scores = saved.score(answers)
    except InputError as error:
        raise InputError(f"{responses}: {error}") from error
    write_whole(output, partial(write_csv, scores.reset_index()))
    for note in saved.compare(answers):
        click.echo(f"Note: {note.message}", err=True)
    click.echo(f"Scores of {len(scores):,} {'person' if len(scores) == 1 else 'people'}: {output}")


def _check_output(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(_HEADER)) != _HEADER:
                raise InputError(
                    f"{path} is no table of scores, so it is left alone. Choose another name with -o."
                )
