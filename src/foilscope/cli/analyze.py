"""`foilscope analyze` and `foilscope demo`."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from foilscope.cli.options import (
    FILE,
    choice_option,
    engine_option,
    folder_option,
    pairs,
    read_thresholds,
    seed_option,
    threshold_option,
)
from foilscope.cli.reading import keywords_from_options, reading_options
from foilscope.cli.terminal import print_notes, progress_bars
from foilscope.errors import InputError
from foilscope.notes import Note, listing

if TYPE_CHECKING:
    from foilscope.analysis import Analysis
    from foilscope.runs import Run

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
    stored = False
    if run_file:
        _refuse_beside_run(responses, options)
        run = runs.load_run(run_file)
        if not _is_given("output"):
            output = run_file.parent / ("shareable" if shareable else "")
        stored = not shareable and (output / report.RUN).resolve() == run_file.resolve()
    else:
        run = _run_from_options(responses, options)
    told: list[Note] = []

    def tell(notes: Iterable[Note]) -> None:
        told.extend(notes)
        print_notes(note for note in told if note.is_warning or not shareable)

    with progress_bars() as progress:
        done = runs.execute(
            run,
            output,
            stored=stored,
            shareable=shareable,
            scheduler=scheduler,
            gradebooks=grades,
            feedback=feedback,
            tell=tell,
            progress=progress,
        )
    _conclude(done, output, told)
    if grades:
        click.echo(f"Grades: {output / 'grades'}")
    if feedback:
        click.echo(f"Feedback sheets: {output / runs.FEEDBACK}")


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def _refuse_beside_run(responses: tuple[Path, ...], options: dict[str, Any]) -> None:
    """A run file holds all the settings, so one given beside it would be passed over."""
    parameters = click.get_current_context().command.params
    given = [option.opts[0] for option in parameters if option.name in options and _is_given(option.name)]
    if responses or given:
        raise InputError(f"With --run, {listing([*responses, *given])} must be set in the run file instead.")


def _run_from_options(responses: tuple[Path, ...], options: dict[str, Any]) -> "Run":
    from foilscope.runs import Decisions, Run
    from foilscope.runs.file import FILE_OPTIONS, SETTINGS, is_file_option

    if not responses:
        raise click.UsageError("Give a file of answers, or --run with a run.toml.")
    reading = keywords_from_options(options)
    for name in FILE_OPTIONS["reading"]:
        if name in reading and is_file_option(name, reading[name], Path()):
            reading[name] = Path(reading[name]).expanduser()
    corrections = {name: reading.pop(name) for name in ("rekey", "accept", "drop") if name in reading}
    options["names"] = {label: name.strip() for label, name in pairs("--name", options["names"])}
    options["thresholds"] = asdict(read_thresholds(options["thresholds"])) if options["thresholds"] else None
    settings = {name: options[name] for name in SETTINGS if options.get(name) is not None}
    title = listing((path.name for path in responses), 3)
    return Run(title, responses, reading, settings, Decisions(**corrections, credit=options["credit"]))


@click.command()
@folder_option("foilscope-demo")
@seed_option
def demo(output: Path, seed: int) -> None:
    """Analyse a mechanics quiz taken by simulated students.

    For their answers as files, run: foilscope simulate --design quiz
    """
    from foilscope import analysis, report
    from foilscope.demo import demo_responses

    report.check_folder(output)
    with progress_bars() as progress:
        done = analysis.analyze(demo_responses(seed=seed), seed=seed, group="section", progress=progress)
        report.write_report(done, output, title="Mechanics quiz (simulated)", progress=progress)
    _conclude(done, output, [])


def _conclude(done: "Analysis", output: Path, told: list[Note]) -> None:
    """Print the headlines, where the results are, and the warnings that have not been `told` yet."""
    from foilscope import report
    from foilscope.report.headlines import headlines

    print_notes(note for note in done.notes if note.is_warning and note not in told)
    click.echo("\n".join(headlines(done)))
    if not done.settings.shareable:
        click.echo(f"Each person's scores: {output / 'tables' / 'scores.csv'}")
    elif others := report.other_files(output):
        message = f"{output} also holds {listing(others)}, which may not be fit to share."
        click.echo(f"Warning: {message}", err=True)
    click.echo(f"Report: {output / report.PAGE}")
