"""`foilscope inspect`: what was understood of a file, with no fitting."""

import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foilscope.cli.options import FILE
from foilscope.cli.reading import read_from_options, reading_options

if TYPE_CHECKING:
    from foilscope.responses import Item, Responses

# The most items that are listed. The others are only counted.
_MOST_ITEMS = 200
# The most characters of an option that stands on one line with its item's other options.
_LONGEST_SHORT_OPTION = 12
# The most characters of an item's title, and of its key, in the table of short options.
_COLUMN_WIDTH = 40
# The fewest characters to which lines are cut, however narrow the terminal is.
_LEAST_WIDTH = 60


@click.command()
@click.argument("responses", nargs=-1, required=True, type=FILE)
@reading_options
def inspect(responses: tuple[Path, ...], **options: Any) -> None:
    """Show what is understood of files of answers, and what is left out."""
    answers = read_from_options(responses, options)
    terminal = shutil.get_terminal_size(fallback=(110, 24))
    width = max(_LEAST_WIDTH, terminal.columns)
    lines = [*_summary_lines(answers), "", *_item_lines(answers, width), "", *_note_lines(answers, width)]
    click.echo("\n".join(lines))


def _summary_lines(responses: "Responses") -> list[str]:
    """Return a line each on the layout, the people, the items, the cells and any points."""
    scoring = "a rating scale" if responses.scale else f"{len(responses.key):,} with a key"
    lines = [
        f"Layout:  {responses.layout}",
        f"People:  {responses.n_persons:,}",
        f"Items:   {responses.n_items:,} ({scoring})",
        f"Cells:   {responses.describe_cells()}",
    ]
    if marks := responses.marks:
        graded = f"{len(marks.questions):,} questions worth {marks.worth.sum():g} in all"
        lines.append(f"Points:  mean {responses.points.mean():.4g}, on {graded}")
    return lines


def _item_lines(responses: "Responses", width: int) -> list[str]:
    """Return the items with their keys and counts, in the form that suits the length of their options."""
    options = [option for item in responses.items[:_MOST_ITEMS] for option in item.options]
    has_long_options = any(len(option) > _LONGEST_SHORT_OPTION for option in options)
    if has_long_options and not responses.scale:
        lines = _line_per_option(responses, width)
    else:
        lines = _line_per_item(responses)
    if responses.n_items > _MOST_ITEMS:
        lines.append(f"and {responses.n_items - _MOST_ITEMS:,} more")
    return lines


def _line_per_option(responses: "Responses", width: int) -> list[str]:
    """Return each item's title, and under it a line for each option."""
    from foilscope.readers import shortened

    lines = ["Each item, with how many chose each option; * marks the key."]
    for item, counts in zip(responses.items[:_MOST_ITEMS], responses.counts, strict=False):
        lines.append(_title(item))
        for option, count in zip(item.options, counts, strict=True):
            key_mark = "*" if option in item.key else " "
            lines.append(f"{count:9,} {key_mark} {option}")
    return [shortened(line, width) for line in lines]


def _line_per_item(responses: "Responses") -> list[str]:
    """Return an aligned table of each item's title, its key or points, and its options."""
    from foilscope.readers import shortened

    rows = [("Item", "Points" if responses.scale else "Key", "Options (times chosen)")]
    for item, counts in zip(responses.items[:_MOST_ITEMS], responses.counts, strict=False):
        title = shortened(_title(item), _COLUMN_WIDTH)
        points = " ".join(f"{weight:g}" for weight in item.weights)
        scoring = shortened(points or " | ".join(item.key) or "-", _COLUMN_WIDTH)
        options = [f"{option} ({count:,})" for option, count in zip(item.options, counts, strict=True)]
        rows.append((title, scoring, ", ".join(options)))

    title_width = max(len(title) for title, _, _ in rows)
    scoring_width = max(len(scoring) for _, scoring, _ in rows)
    return [f"{title:{title_width}}  {scoring:{scoring_width}}  {chosen}" for title, scoring, chosen in rows]


def _note_lines(responses: "Responses", width: int) -> list[str]:
    """Return the reader's notes as a list. No line breaks at a hyphen, so that flags stay whole."""
    wrapper = textwrap.TextWrapper(width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
    return [wrapper.fill(note.message) for note in responses.notes]


def _title(item: "Item") -> str:
    return item.name if item.stem in ("", item.name) else f"{item.name}: {item.stem}"
