"""`foilscope check`: the items that need a look, before anyone is scored."""

from pathlib import Path
from typing import Any

import click

from foilscope.cli.options import FILE, read_thresholds, threshold_option
from foilscope.cli.reading import read_from_options, reading_options
from foilscope.cli.terminal import print_notes, progress_bars
from foilscope.errors import InputError, naming
from foilscope.notes import listing


@click.command()
@click.argument("responses", type=FILE, nargs=-1, required=True)
@reading_options
@threshold_option
def check(responses: tuple[Path, ...], **options: Any) -> None:
    """Look for wrong keys and faulty items, as analyze does, but sooner and without writing anything."""
    from foilscope.curves import fit_curves
    from foilscope.diagnostics import diagnose
    from foilscope.readers import find_name
    from foilscope.report.headlines import items_to_check, size

    thresholds = read_thresholds(options["thresholds"])
    files = listing(responses)
    answers = read_from_options(responses, options)
    if not answers.scored:
        raise InputError(f"{files} has no key to check. Give one with --key.")
    group = find_name(list(answers.people), options["group"]) if options["group"] else None
    print_notes(answers.notes)
    with progress_bars() as progress, naming(files):
        curves = fit_curves(answers, group=group, progress=progress)
        diagnosis = diagnose(answers, curves, group, thresholds, progress=progress)
    print_notes([*diagnosis.notes, *(note for note in curves.notes if note.is_warning)])
    click.echo(
        "\n".join([size(answers, options["occasion"]), *items_to_check(answers, diagnosis, detailed=True)])
    )
