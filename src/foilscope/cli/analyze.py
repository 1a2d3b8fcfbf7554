"""`foilscope analyze` and `foilscope demo`."""

import warnings
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foilscope.cli.output import folder_option
from foilscope.cli.reading import read_from_options, reading_options
from foilscope.errors import ConvergenceWarning, InputError

if TYPE_CHECKING:
    from foilscope.diagnostics import Thresholds
    from foilscope.responses import Responses

_ROTATIONS = ["bigeomin", "biquartimin", "geomin", "quartimin", "varimax"]


def _choice(name: str, choices: list[str], text: str) -> Callable:
    return click.option(name, type=click.Choice(choices), default=choices[0], show_default=True, help=text)


_seed = click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="For all random draws.")


@click.command()
@click.argument("responses", type=click.Path(dir_okay=False, path_type=Path))
@folder_option("foilscope-results")
@reading_options
@click.option("--order", metavar="LABELS", help="The occasions, earliest first, with commas.")
@click.option("--known", metavar="FILE", help="Misconceptions to test and score: columns name,item,option.")
@click.option(
    "--name", "names", metavar="M1=NAME", multiple=True, help="Name a misconception that was found."
)
@click.option(
    "--threshold", "thresholds", metavar="NAME=VALUE", multiple=True, help="Adjust a flag's threshold."
)
@click.option(
    "--shareable", is_flag=True, help="Write nothing that shows stems, options, the key or a person."
)
@_choice("--misconceptions", ["sparse", "rotation"], "How misconceptions are sought.")
@_choice("--curves", ["marginal", "cycle", "nominal"], "The option curves' estimator.")
@_choice("--blanks", ["option", "ignore"], "Whether a blank is an option in the curves.")
@_choice("--engine", ["newton", "svi"], "The nominal model's engine.")
@_choice("--rotation", _ROTATIONS, "The criterion for the sparse vectors.")
@click.option(
    "--oblique/--orthogonal", default=None, help="The rotation's form.  [default: oblique if it exists]"
)
@click.option("--max-dims", type=click.IntRange(1), metavar="N", help="Cap the nominal model's dimensions.")
@click.option("--max-steps", type=click.IntRange(1), metavar="N", help="Cut the nominal model's fit short.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the heaviest fits over this Dask cluster.")
@_seed
def analyze(responses: Path, output: Path, **options: Any) -> None:
    """Turn a file of answers into a report, tables and a saved model."""
    from foilscope.analysis import Settings

    options["names"] = _pairs("--name", options["names"])
    options["thresholds"] = _thresholds(_pairs("--threshold", options["thresholds"]))
    answers = read_from_options(responses, options)
    _run(answers, output, responses.name, {field.name: options[field.name] for field in fields(Settings)})


@click.command()
@folder_option("foilscope-demo")
@_seed
def demo(output: Path, seed: int) -> None:
    """Analyse a mechanics quiz taken by simulated students."""
    from foilscope.demo import demo_responses

    _run(demo_responses(seed=seed), output, "Mechanics quiz (simulated)", {"seed": seed, "group": "section"})


def _run(responses: "Responses", output: Path, title: str, settings: dict[str, Any]) -> None:
    from foilscope import analysis, report
    from foilscope.cli.bars import progress_bars

    report.check_folder(output)
    with progress_bars() as progress, warnings.catch_warnings():
        # The same words are printed below, without a file name and line number.
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            done = analysis.analyze(responses, progress=progress, **settings)
        except InputError as error:
            raise InputError(f"{title}: {error}") from error
        page = report.write_report(done, output, title=title, progress=progress)
    for note in (*done.responses.notes, *done.notes):
        if note.kind in report.WARNING_KINDS:
            click.echo(f"Warning: {note.message}", err=True)
        elif note in done.responses.notes:
            click.echo(f"Note: {note.message}", err=True)
    click.echo("\n".join([*report.headlines(done), f"Report: {page}"]))


def _pairs(option: str, texts: tuple[str, ...]) -> dict[str, str]:
    if unpaired := [text for text in texts if "=" not in text]:
        raise InputError(f"{option} {unpaired[0]} lacks an equals sign.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}


def _thresholds(given: dict[str, str]) -> "Thresholds":
    from foilscope.diagnostics import Thresholds

    names = [field.name for field in fields(Thresholds)]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"There is no threshold {unknown[0]}. Choose from {', '.join(names)}.")
    try:
        values = {name: float(value) for name, value in given.items()}
    except ValueError as error:
        raise InputError(f"--threshold needs a number: {error}.") from error
    return Thresholds(**values)
