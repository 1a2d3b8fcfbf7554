"""`foilscope score`: new people on a saved model."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from foilscope import files
from foilscope.cli.options import FILE
from foilscope.cli.reading import read_from_options, reading_options
from foilscope.cli.terminal import print_notes
from foilscope.errors import InputError, naming
from foilscope.notes import counted, listing


@click.command()
@click.argument("model", type=FILE)
@click.argument("responses", type=FILE, nargs=-1, required=True)
@click.option(
    "-o", "--output", type=FILE, default="scores.csv", show_default=True, help="The table to write."
)
@reading_options
def score(model: Path, responses: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Score the people in RESPONSES on a model.zip, with the key that it holds."""
    from foilscope.report.tables import write_csv
    from foilscope.storage import load

    if options["rekey"] or options["accept"]:
        raise InputError(
            "Scoring uses the model's key. Give --rekey or --accept to analyze, and score on its model."
        )
    # The table's checksum is kept beside it, so that the next run can tell whether it has been edited.
    record = f".{output.name}.foilscope"
    files.check(output.parent, record, [output.name])
    saved, source = load(model), listing(responses)
    if saved.form_map and not (options["forms"] or options["pool_forms"]):
        raise InputError(
            f"{model} was fitted through a form map, so give --forms here too. If {source} already has "
            "the map's own items and options, give --pool-forms."
        )
    answers = read_from_options(responses, options, expect=saved.items)
    with naming(source):
        print_notes([*saved.conformed(answers).notes, *saved.differences(answers)])
        scores = saved.score(answers)
    files.publish(output.parent, {output.name: partial(write_csv, scores.reset_index())}, record)
    click.echo(f"Scores of {counted(len(scores), 'person', 'people')}: {output}")
