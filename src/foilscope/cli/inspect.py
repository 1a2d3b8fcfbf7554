"""`foilscope inspect`: what was understood of a file, with no fitting."""

import shutil
import textwrap
from typing import TYPE_CHECKING, Any

import click

from foilscope.cli.reading import read_from_options, reading_options

if TYPE_CHECKING:
    from foilscope.responses import Item, Marks, Responses

_MOST_ITEMS = 200


@click.command()
@click.argument("responses", nargs=-1, required=True, type=click.Path(dir_okay=False))
@reading_options
def inspect(responses: tuple[str, ...], **options: Any) -> None:
    """Show what is understood of files of answers, and what is left out."""
    click.echo("\n".join(_account(read_from_options(responses, options))))


def _account(responses: "Responses") -> list[str]:
    scoring = "a rating scale" if responses.scale else f"{len(responses.key):,} with a key"
    width = max(60, shutil.get_terminal_size((110, 24)).columns)
    notes = [
        textwrap.fill(
            note.message, width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
        )
        for note in responses.notes
    ]
    return [
        f"Layout:  {responses.layout}",
        f"People:  {responses.n_persons:,}",
        f"Items:   {responses.n_items:,} ({scoring})",
        f"Cells:   {responses.describe_cells()}",
        *([_points(responses.marks, responses.points.mean())] if responses.marks else []),
        "",
        *_items(responses, width),
        *([f"and {rest:,} more"] if (rest := responses.n_items - _MOST_ITEMS) > 0 else []),
        "",
        *notes,
    ]


def _points(marks: "Marks", mean: float) -> str:
    return (
        f"Points:  mean {mean:.4g}, on {len(marks.questions):,} questions worth {marks.worth.sum():g} in all"
    )


def _items(responses: "Responses", width: int) -> list[str]:
    """A line for each item if the options are short, and otherwise a line for each option."""
    from foilscope.readers import shortened

    shown = list(zip(responses.items[:_MOST_ITEMS], responses.counts, strict=False))
    if not responses.scale and any(len(label) > 12 for item, _ in shown for label in item.options):
        lines = ["Each item, with how many chose each option; * marks the key."]
        for item, counts in shown:
            lines.append(_title(item))
            for label, count in zip(item.options, counts, strict=True):
                lines.append(f"{count:9,} {'*' if label in item.key else ' '} {label}")
        return [shortened(line, width) for line in lines]
    rows = [("Item", "Points" if responses.scale else "Key", "Options (times chosen)")]
    for item, counts in shown:
        scoring = " ".join(f"{weight:g}" for weight in item.weights) or " | ".join(item.key) or "-"
        chosen = ", ".join(f"{label} ({count:,})" for label, count in zip(item.options, counts, strict=True))
        rows.append((shortened(_title(item), 40), shortened(scoring, 40), chosen))
    names, keys = (max(len(row[place]) for row in rows) for place in (0, 1))
    return [f"{name:{names}}  {key:{keys}}  {chosen}" for name, key, chosen in rows]


def _title(item: "Item") -> str:
    return item.name if item.stem in ("", item.name) else f"{item.name}: {item.stem}"
