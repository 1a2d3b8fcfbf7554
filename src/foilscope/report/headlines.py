"""The analysis in a few words: the lines of the terminal, and the sentences that the page shares with it."""

import math
import re
import shlex
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from foilscope.analysis import Analysis
from foilscope.diagnostics import Diagnosis
from foilscope.groups import EVERYONE
from foilscope.misconceptions import Misconceptions
from foilscope.notes import counted, listing
from foilscope.plots.style import item_label, short
from foilscope.report import review
from foilscope.responses import Item, Responses

# The most lines under one heading. The others are only counted.
_MOST_LINES = 12
# The number of options of a typical misconception, for saying how many people it takes to show one.
_TYPICAL_N_OPTIONS = 4
# The most characters of an option that is shown bare, as a letter or a code is. Longer ones get quotes.
_LONGEST_BARE_OPTION = 6
# The most characters of an item and option together at which eight fit on a line. Of longer ones, two do.
_LONGEST_SHORT_ANSWER = 15
# Within double quotes, a shell still gives these characters a meaning.
_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'[$`!"\\]')


def headlines(analysis: Analysis) -> list[str]:
    """Return the lines that the terminal shows after `analysis`."""
    return [
        describe_size(analysis.responses, analysis.settings.occasion),
        *items_to_check(analysis.responses, analysis.diagnosis),
        *_unfair_item_lines(analysis),
        *_misconception_lines(analysis),
        *_change_lines(analysis),
        *score_sentences(analysis).values(),
    ]


def describe_size(responses: Responses, occasion: str | None = None) -> str:
    """Return how many people and items there are, as in "120 sittings of 60 people, 24 items".

    responses  the answers
    occasion   the column of occasions, if there is one. Only then are rows with one id the same person
    """
    n_persons = responses.persons.nunique() if occasion else responses.n_persons
    size = f"{counted(n_persons, 'person', 'people')}, {counted(responses.n_items, 'item')}"
    if n_persons < responses.n_persons:
        return f"{responses.n_persons:,} sittings of {size}"
    return size


def items_to_check(responses: Responses, diagnosis: Diagnosis, *, detailed: bool = False) -> list[str]:
    """Return the terminal's lines on the items with urgent flags, and on the keys that are worth a look.

    responses  the answers
    diagnosis  their diagnosis
    detailed   whether to list every such item, with its evidence and the option that acts on it
    """
    if not responses.scored:
        return ["Items to check: without a key, none could be checked"]

    urgent_lines = []
    doubt_lines = []
    for remark in review.remarks(diagnosis):
        if remark["level"] == "urgent":
            urgent_lines += _remark_lines(remark, responses.item(remark["item"]), detailed)
        elif remark["level"] == "doubt":
            doubt_lines += _remark_lines(remark, responses.item(remark["item"]), detailed)

    note_kinds = [note.kind for note in diagnosis.notes]
    if not urgent_lines:
        reasons = [review.CAVEAT_KINDS[kind] for kind in note_kinds if kind in review.CAVEAT_KINDS]
        lines = [", but ".join(["Items to check: none", *reasons])]
    else:
        if "keys_unchecked" in note_kinds:
            urgent_lines.insert(0, "(The key could not be checked, except where almost nobody chose it.)")
        lines = _under_heading("Items to check", urgent_lines, most=None if detailed else _MOST_LINES)
    if doubt_lines:
        lines += _under_heading("Worth a look", doubt_lines, most=None)
    return lines


def _remark_lines(remark: review.Remark, item: Item, detailed: bool) -> list[str]:
    """Return a line that names the item and its fault, and if `detailed` the evidence and what to do."""
    label = item_label(item, 60)
    first_line = label
    if remark["level"] == "urgent":
        first_line += f" ({remark['words'].lower()})"
    if item.stem not in ("", label):
        first_line += ": " + textwrap.shorten(item.stem, 70, placeholder=" ...")
    if not detailed:
        return [first_line]

    details = textwrap.wrap(remark["detail"], 96, break_on_hyphens=False)
    if remark["action"]:
        details.append(f"If you agree: {suggestion(remark)}")
    return [first_line, *_indented(details)]


def suggestion(flag: Mapping[str, Any]) -> str:
    """Return the command's option that acts on a flag, as in --rekey Q14=D, or "" if there is no action.

    flag  a row of the diagnosis's `flags`, or a remark
    """
    action = flag["action"]
    if not action:
        return ""
    argument = f"{flag['item']}={flag['option']}" if action in ("rekey", "accept") else flag["item"]
    quoted = shlex.quote(argument)
    # Windows knows only double quotes, so they serve wherever other shells allow.
    if quoted != argument and not _SPECIAL_IN_DOUBLE_QUOTES.search(argument):
        quoted = f'"{argument}"'
    return f"--{action} {quoted}"


def _unfair_item_lines(analysis: Analysis) -> list[str]:
    """Return a line that lists the items with serious differential functioning, if there are any."""
    names = analysis.diagnosis.serious_dif["item"].unique()
    labels = _short_labels(analysis.responses, names)
    if not labels:
        return []
    return [f"Items on which groups of equal ability differ: {listing(labels, 12)}"]


def _misconception_lines(analysis: Analysis) -> list[str]:
    """Return a line for each misconception, or one that says how much it means that there is none."""
    found = analysis.misconceptions
    if not found:
        return []
    names = review.supported_misconceptions(analysis)["misconception"]
    if len(names):
        return _under_heading("Misconceptions", [_misconception_line(found, name) for name in names])
    if found.detectable.empty or typical_need(found)["people_needed"] > found.responses.n_persons:
        return ["Misconceptions: none found, but so few answers can easily hide one"]
    return ["Misconceptions: none found"]


def _misconception_line(found: Misconceptions, name: str) -> str:
    """Return a misconception's name, with as many of its wrong answers as fit on a line."""
    answers = []
    for row in found.options[found.options["misconception"] == name].itertuples():
        item = item_label(found.responses.item(row.item), 20)
        option = row.option if len(row.option) <= _LONGEST_BARE_OPTION else f'"{short(row.option, 40)}"'
        answers.append(f"{item} {option}")
    are_short = max(map(len, answers)) <= _LONGEST_SHORT_ANSWER
    return f"{name}: {listing(answers, 8 if are_short else 2)}"


def typical_need(found: Misconceptions) -> pd.Series:
    """Return the row of `found.detectable` that says how many people it takes to show a misconception.

    It is the row for a typical number of options, or for fewer if the test is too short for that many.
    """
    detectable = found.detectable
    return detectable[detectable["n_options"] <= _TYPICAL_N_OPTIONS].iloc[-1]


def changes_of_everyone(analysis: Analysis) -> pd.DataFrame:
    """Return each misconception's changes among all people, as rows of the comparison's `headline`."""
    if not analysis.comparison or analysis.comparison.changes.empty:
        return pd.DataFrame(columns=["misconception"])
    changes = analysis.comparison.headline
    return changes[changes["group"] == EVERYONE]


def _change_lines(analysis: Analysis) -> list[str]:
    """Return a line on each misconception's change between occasions, and on whom the changes rest."""
    changes = changes_of_everyone(analysis)
    if not analysis.comparison or changes.empty:
        return []
    lines = []
    for _, row in changes.iterrows():
        subject = f"{row['misconception']}, {row['from']} to {row['to']}"
        observed = _with_interval(row, "change", scale=100)
        adjusted = _with_interval(row, "adjusted", scale=100)
        lines.append(f"{subject}: {observed}; at equal scores {adjusted}")
    heading = "Changes in percentage points, with 95% intervals"
    return [*_under_heading(heading, lines), *_indented(analysis.comparison.basis)]


def score_sentences(analysis: Analysis) -> dict[str, str]:
    """Return a sentence each on gains, linking and topics, where there are any, by its anchor on the page."""
    sentences = {
        "gains": _gain_sentence(analysis),
        "populations": _linking_sentence(analysis),
        "topics": _topic_sentence(analysis),
    }
    return {anchor: sentence for anchor, sentence in sentences.items() if sentence}


def _gain_sentence(analysis: Analysis) -> str:
    """Describe everyone's change from the first occasion to the last."""
    gains = analysis.gains
    if not gains or gains.changes.empty:
        return ""
    is_of_everyone = gains.changes["group"] == EVERYONE
    ends_last = gains.changes["to"] == gains.occasions[-1]
    changes = gains.changes[is_of_everyone & ends_last]
    if changes.empty:
        return ""

    row = changes.iloc[0]
    means = f"{row['before']:.1f} ({row['from']}) to {row['after']:.1f} ({row['to']})"
    return f"The mean total went from {means}, a change of {_with_interval(row, 'gain')}."


def _linking_sentence(analysis: Analysis) -> str:
    """Say how many shared items carry a saved model's scale, and which have drifted."""
    anchors = analysis.curves.anchors
    if anchors.empty:
        return ""
    n_held = int(anchors["held"].sum())
    sentence = f"Scores are on the earlier model's scale, through {counted(n_held, 'shared item')}."
    drifted = _short_labels(analysis.responses, anchors.index[~anchors["held"]])
    if drifted:
        sentence += f" These have drifted: {listing(drifted)}."
    return sentence


def _topic_sentence(analysis: Analysis) -> str:
    """Name the topics whose subscore adds value to the total."""
    if not analysis.topics:
        return ""
    verdicts = analysis.topics.summary["adds_value"]
    topics = listing(verdicts.index[verdicts == "yes"]) or "none, as far as these answers show"
    return f"Topics whose own score tells more than the total: {topics}."


def _short_labels(responses: Responses, item_names: Iterable[str]) -> list[str]:
    return [item_label(responses.item(name), 24) for name in item_names]


def _with_interval(row: pd.Series, name: str, scale: float = 1) -> str:
    """Return the row's figure `name` with its sign, and its interval if there is one, all times `scale`."""
    value = scale * row[name]
    low = scale * row[f"{name}_low"]
    high = scale * row[f"{name}_high"]
    if not math.isfinite(value):
        return "unknown"
    if not math.isfinite(low):
        return f"{value:+z.1f}"
    return f"{value:+z.1f} ({low:+z.1f} to {high:+z.1f})"


def _under_heading(heading: str, lines: list[str], most: int | None = _MOST_LINES) -> list[str]:
    """Return the heading and under it the lines, of which those past the first `most` are only counted."""
    shown = lines[:most]
    if len(shown) < len(lines):
        shown.append(f"and {len(lines) - len(shown):,} more")
    return [f"{heading}:", *_indented(shown)]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
