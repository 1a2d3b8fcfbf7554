"""The subcommands that fit or apply models: `analyze`, `demo`, `check` and `score`.

A subcommand's docstring is its text under --help, and its arguments are described by their options.
"""

from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foilscope import files
from foilscope.cli.options import (
    FILE,
    choice_option,
    engine_option,
    folder_option,
    parse_pairs,
    parse_thresholds,
    seed_option,
    threshold_option,
    was_typed,
)
from foilscope.cli.reading import keywords_from_options, read_from_options, reading_options
from foilscope.cli.terminal import print_notes, progress_bars
from foilscope.errors import InputError, naming
from foilscope.notes import Note, counted, listing

if TYPE_CHECKING:
    from foilscope.analysis import Analysis
    from foilscope.runs import Run

# The library has these lists too, but importing them would import NumPy.
_ROTATIONS = ["bigeomin", "biquartimin", "geomin", "quartimin", "varimax"]
_GRADEBOOKS = ["canvas", "moodle", "blackboard", "brightspace", "csv"]


@click.command()
@click.argument("responses", type=FILE, nargs=-1)
@click.option("--run", "run_file", type=FILE, help="Repeat the analysis that this run.toml describes.")
@folder_option("foilscope-results", "The results' folder; with --run, that file's own.")
@reading_options
@click.option("--credit", metavar="ITEM", multiple=True, help="Give everyone this item's points.")
@click.option(
    "--grades",
    type=click.Choice(_GRADEBOOKS),
    multiple=True,
    help="Write old and new grades, with names, for this gradebook.",
)
@click.option("--feedback", is_flag=True, help="Write a sheet to print for each student, with names.")
@click.option("--anchor", type=FILE, metavar="MODEL", help="Put the scores on this saved model's scale.")
@click.option("--topics", type=FILE, help="Score each topic too: columns item,topic.")
@click.option(
    "--reference", metavar="GROUP", help="The group that others are set against.  [default: the largest]"
)
@click.option("--order", metavar="LABELS", help="The occasions, earliest first, with commas.")
@click.option("--known", type=FILE, help="Misconceptions to test and score: columns name,item,option.")
@click.option(
    "--name", "names", metavar="M1=NAME", multiple=True, help="Name a misconception that was found."
)
@threshold_option
@click.option(
    "--shareable", is_flag=True, help="Write nothing that shows stems, options, the key or a person."
)
@choice_option("--misconceptions", ["sparse", "rotation"], "How misconceptions are sought.")
@choice_option("--curves", ["marginal", "cycle", "nominal"], "The option curves' estimator.")
@choice_option("--blanks", ["option", "ignore"], "Whether a blank is an option in the curves.")
@engine_option
@choice_option("--rotation", _ROTATIONS, "The criterion for the sparse vectors.")
@click.option(
    "--oblique/--orthogonal", default=None, help="The rotation's form.  [default: oblique if it exists]"
)
@click.option("--max-dims", type=click.IntRange(1), metavar="N", help="Cap the nominal model's dimensions.")
@click.option("--max-steps", type=click.IntRange(1), metavar="N", help="Cut the nominal model's fit short.")
@click.option("--folds", type=click.IntRange(0), metavar="N", help="Cross-validate the number of dimensions.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the heaviest fits over this Dask cluster.")
@seed_option
def analyze(
    responses: tuple[Path, ...],
    run_file: Path | None,
    output: Path,
    grades: tuple[str, ...],
    feedback: bool,
    shareable: bool,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Turn files of answers into a report, tables and a saved model. Several files are pooled."""
    from foilscope import report, runs

    if shareable and (grades or feedback):
        raise InputError("Grades and feedback name people, so they cannot go into a --shareable folder.")

    keep_run_file = False
    if run_file:
        _refuse_beside_run_file(responses, options)
        run = runs.load_run(run_file)
        if not was_typed("output"):
            output = run_file.parent / "shareable" if shareable else run_file.parent
        lies_in_output = run_file.resolve() == (output / report.RUN).resolve()
        keep_run_file = lies_in_output and not shareable
    else:
        run = _run_from_options(responses, options)

    reading_notes: list[Note] = []

    def print_reading_notes(notes: Iterable[Note]) -> None:
        reading_notes.extend(notes)
        print_notes(note for note in reading_notes if note.is_warning or not shareable)

    with progress_bars() as progress:
        analysis = runs.execute(
            run,
            output,
            keep_run_file=keep_run_file,
            shareable=shareable,
            scheduler=scheduler,
            gradebooks=grades,
            feedback=feedback,
            on_read=print_reading_notes,
            progress=progress,
        )
    _print_results(analysis, output, already_printed=reading_notes)
    if grades:
        click.echo(f"Grades: {output / runs.GRADES}")
    if feedback:
        click.echo(f"Feedback sheets: {output / runs.FEEDBACK}")


def _refuse_beside_run_file(responses: tuple[Path, ...], options: dict[str, Any]) -> None:
    """Refuse answers or settings given with --run, since the run file's would silently take their place."""
    superfluous = [str(path) for path in responses]
    for parameter in click.get_current_context().command.params:
        if parameter.name in options and was_typed(parameter.name):
            superfluous.append(parameter.opts[0])
    if superfluous:
        raise InputError(f"With --run, {listing(superfluous)} must be set in the run file instead.")


def _run_from_options(responses: tuple[Path, ...], options: dict[str, Any]) -> "Run":
    """Return the run that the command line describes, with each option in its part of the run file."""
    from foilscope.runs import Decisions, Run
    from foilscope.runs.file import FILE_OPTIONS, SETTINGS, names_a_file

    if not responses:
        raise click.UsageError("Give a file of answers, or --run with a run.toml.")

    reading = keywords_from_options(options)
    for name in FILE_OPTIONS["reading"]:
        if name in reading and names_a_file(name, str(reading[name]), folder=Path()):
            reading[name] = Path(reading[name]).expanduser()

    # Corrections are decisions and not part of the reading, so that the old grades stay as they were marked.
    decisions = Decisions(
        rekey=reading.pop("rekey", {}),
        accept=reading.pop("accept", {}),
        drop=reading.pop("drop", ()),
        credit=options["credit"],
    )

    names = {label: name.strip() for label, name in parse_pairs("--name", options["names"])}
    thresholds = asdict(parse_thresholds(options["thresholds"])) if options["thresholds"] else None
    parsed = options | {"names": names, "thresholds": thresholds}
    settings = {name: parsed[name] for name in SETTINGS if parsed.get(name) is not None}

    title = listing([path.name for path in responses], most=3)
    return Run(title=title, inputs=responses, reading=reading, settings=settings, decisions=decisions)


def _print_results(analysis: "Analysis", output: Path, already_printed: list[Note]) -> None:
    """Print the warnings that are new, the headlines, and where the results are."""
    from foilscope import report
    from foilscope.report.headlines import headlines

    print_notes(note for note in analysis.notes if note.is_warning and note not in already_printed)
    click.echo("\n".join(headlines(analysis)))
    if not analysis.settings.shareable:
        click.echo(f"Each person's scores: {output / 'tables' / 'scores.csv'}")
    elif other_files := report.other_files(output):
        message = f"{output} also holds {listing(other_files)}, which may not be fit to share."
        click.echo(f"Warning: {message}", err=True)
    click.echo(f"Report: {output / report.PAGE}")


@click.command()
@folder_option("foilscope-demo")
@seed_option
def demo(output: Path, seed: int) -> None:
    """Analyse a mechanics quiz taken by simulated students.

    For their answers as files, run: foilscope simulate --design quiz
    """
    from foilscope import report
    from foilscope.analysis import analyze as analyze_responses
    from foilscope.demo import demo_responses

    report.check_folder(output)
    responses = demo_responses(seed=seed)
    with progress_bars() as progress:
        analysis = analyze_responses(responses, seed=seed, group="section", progress=progress)
        report.write_report(analysis, output, title="Mechanics quiz (simulated)", progress=progress)
    _print_results(analysis, output, already_printed=[])


@click.command()
@click.argument("responses", type=FILE, nargs=-1, required=True)
@reading_options
@threshold_option
def check(responses: tuple[Path, ...], **options: Any) -> None:
    """Look for wrong keys and faulty items, as analyze does, but sooner and without writing anything."""
    from foilscope.curves import fit_curves
    from foilscope.diagnostics import diagnose
    from foilscope.readers import find_name
    from foilscope.report.headlines import describe_size, items_to_check

    thresholds = parse_thresholds(options["thresholds"])
    file_names = listing(responses)
    answers = read_from_options(responses, options)
    if not answers.scored:
        raise InputError(f"{file_names} has no key to check. Give one with --key.")
    group = find_name(list(answers.people), options["group"]) if options["group"] else None
    print_notes(answers.notes)

    with progress_bars() as progress, naming(file_names):
        curves = fit_curves(answers, group=group, progress=progress)
        diagnosis = diagnose(answers, curves, group, thresholds, progress=progress)

    curve_warnings = [note for note in curves.notes if note.is_warning]
    print_notes([*diagnosis.notes, *curve_warnings])
    click.echo(describe_size(answers, options["occasion"]))
    click.echo("\n".join(items_to_check(answers, diagnosis, detailed=True)))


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
    checksum_file = f".{output.name}.foilscope"
    files.check(output.parent, checksum_file, [output.name])

    saved = load(model)
    file_names = listing(responses)
    if saved.form_map and not (options["forms"] or options["pool_forms"]):
        raise InputError(
            f"{model} was fitted through a form map, so give --forms here too. If {file_names} already has "
            "the map's own items and options, give --pool-forms."
        )
    answers = read_from_options(responses, options, expect=saved.items)
    with naming(file_names):
        print_notes([*saved.conformed(answers).notes, *saved.differences(answers)])
        scores = saved.score(answers)

    write_scores = partial(write_csv, scores.reset_index())
    files.publish(output.parent, {output.name: write_scores}, checksum_file)
    click.echo(f"Scores of {counted(len(scores), 'person', 'people')}: {output}")
