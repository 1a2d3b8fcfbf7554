"""`foilscope app`: the instructor's whole job, in a browser."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), required=False)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
def app(folder: Path | None, no_browser: bool, port: int) -> None:
    """Check, regrade and give feedback in your browser. Only this computer can reach it.

    Analyses are kept in FOLDER, by default foilscope-analyses in your home folder.
    """
    from foilscope.app import serve

    def tell(address: str) -> None:
        click.echo(address)
        click.echo("foilscope is running at this address. Keep this window open; Ctrl+C stops it.", err=True)

    serve(folder or Path.home() / "foilscope-analyses", port=port, browser=not no_browser, tell=tell)
