"""The `foilscope` command: the group of subcommands, its exit status, and the way into the app.

analyze   the subcommands that fit or apply models: analyze, demo, check and score
inspect   the subcommand that shows what was understood of a file
simulate  the subcommands on simulated answers: simulate and study
reading   the options by which a file of answers is read
options   the other options that several subcommands share
terminal  progress, notes and warnings on standard error

No module here imports numerics at its top. Each subcommand does so when it runs, so that --help is instant.
"""

import atexit
import gc
from pathlib import Path
from typing import Any

import click

from foilscope import __version__
from foilscope.cli.analyze import analyze, check, demo, score
from foilscope.cli.inspect import inspect
from foilscope.cli.simulate import simulate, study
from foilscope.cli.terminal import plain_output
from foilscope.errors import InputError, explained

# The new objects after which Python searches for garbage. Imports make a million that all stay alive, and
# searching after every few hundred, as is the default, would take a tenth of a small analysis.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Refusal(click.ClickException):
    """Input or usage that the user can mend."""

    exit_code = 2


class _Commands(click.Group):
    """A group that turns the errors that users are meant to see into one message and an exit status."""

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        """Run the command line, with few searches for garbage and none at Python's exit."""
        # On Windows, Click would turn the * of `--items Q*` or `--missing *` into names of files.
        keywords["windows_expand_args"] = False
        usual_thresholds = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        try:
            return super().main(*arguments, **keywords)
        finally:
            gc.set_threshold(*usual_thresholds)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand. An InputError gives status 2, and an error of the system's gives 1."""
        try:
            with plain_output():
                return super().invoke(ctx)
        except InputError as error:
            raise _Refusal(str(error)) from error
        except BrokenPipeError:
            # Click ends quietly when the reader of a pipe, such as `head`, has seen enough.
            raise
        except OSError as error:
            raise click.ClickException(explained(error)) from error


@click.group(
    cls=_Commands,
    commands=[analyze, check, demo, inspect, score, simulate, study],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="foilscope")
def main() -> None:
    """Find out what the wrong answers on a multiple-choice test reveal."""


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), required=False)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
def app(folder: Path | None, no_browser: bool, port: int) -> None:
    """Check, regrade and give feedback in your browser. Only this computer can reach it.

    Analyses are kept in FOLDER, by default foilscope-analyses in your home folder.
    """
    from foilscope.app import serve

    def print_address(address: str) -> None:
        click.echo(address)
        click.echo("foilscope is running at this address. Keep this window open; Ctrl+C stops it.", err=True)

    folder = folder or Path.home() / "foilscope-analyses"
    serve(folder, port=port, open_browser=not no_browser, on_ready=print_address)
