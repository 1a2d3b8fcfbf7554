"""The `foilscope` command. Subcommands import numerics only when they run, so that --help is instant."""

import atexit
import gc
from typing import Any

import click

from foilscope import __version__
from foilscope.cli.analyze import analyze, demo
from foilscope.cli.app import app
from foilscope.cli.check import check
from foilscope.cli.inspect import inspect
from foilscope.cli.score import score
from foilscope.cli.simulate import simulate
from foilscope.cli.study import study
from foilscope.cli.terminal import plain_output
from foilscope.errors import InputError, explained

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        # On Windows, Click would turn the * of `--items Q*` or `--missing *` into names of files.
        keywords["windows_expand_args"] = False
        # Imports make a million objects that all stay alive. Searching them for garbage, as Python does after
        # every few hundred and again at its exit, would take a tenth of a small analysis.
        thresholds = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        try:
            return super().main(*arguments, **keywords)
        finally:
            gc.set_threshold(*thresholds)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with plain_output():
                return super().invoke(ctx)
        except InputError as error:
            raise _Refusal(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(explained(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="foilscope")
def main() -> None:
    """Find out what the wrong answers on a multiple-choice test reveal."""


for command in (analyze, app, check, demo, inspect, score, simulate, study):
    main.add_command(command)
