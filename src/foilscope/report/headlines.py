"""The analysis in a few words, for the terminal and the page's first screen."""

import math
import re
import shlex
import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from foilscope.analysis import Analysis
from foilscope.diagnostics import Diagnosis
from foilscope.misconceptions import Misconceptions
from foilscope.notes import counted, listing
from foilscope.plots.style import item_label, short
from foilscope.responses import Responses

FLAG_WORDS = {
    "wrong_key": "Key may be wrong",
    "two_answers": "Two answers",
    "no_discrimination": "Does not discriminate",
    "group_difference": "Groups differ",
    "dependent_pair": "Linked to another",
    "dead_distractor": "Unused distractor",
}
# These can make scores wrong; the other flags only inform.
URGENT_FLAGS = ("wrong_key", "two_answers", "no_discrimination")
# After a note of one of these kinds, a lack of flags proves little. Each has the words to follow "none".
_DOUBTS = {
    "keys_unchecked": ", but the key could not be checked",
    "weak_trait": ", but most could not be checked",
    "few_people_for_flags": ", but so few people show only glaring faults",
}
_MOST_LINES = 12
# So many unflagged keys are shown as worth a look. Past the first few, nearly all are sound.
_MOST_DOUBTS = 3


def remarks(diagnosis: Diagnosis) -> list[dict[str, Any]]:
    """All that is said of items, most pressing first: item, flag, option, action, detail, words and level.

    `level` is "urgent", "doubt" for a key in doubt that is not flagged, or "minor".
    """
    flags = diagnosis.flags.to_dict("records")
    levels = {
        "urgent": [flag for flag in flags if flag["flag"] in URGENT_FLAGS],
        "doubt": diagnosis.worth_a_look.head(_MOST_DOUBTS).to_dict("records"),
        "minor": [flag for flag in flags if flag["flag"] not in URGENT_FLAGS],
    }
    return [
        {**flag, "level": level, "words": _words(flag, level, diagnosis.scale)}
        for level, listed in levels.items()
        for flag in listed
    ]


def _words(flag: Mapping[str, Any], level: str, scale: bool) -> str:
    if level == "doubt":
        return "Worth a look"
    if scale and flag["flag"] == "no_discrimination":
        return "May need reversing" if flag["action"] == "reverse" else "Out of step"
    return FLAG_WORDS[flag["flag"]]


def caveats(diagnosis: Diagnosis) -> list[str]:
    """Why a lack of flags proves little. Warnings are left out, since they stand above everything."""
    return [note.message for note in diagnosis.notes if note.kind in _DOUBTS and not note.is_warning]


def suggestion(flag: Mapping[str, Any]) -> str:
    """The option of the command that acts on a flag, as in --rekey Q14=D."""
    if not flag["action"]:
        return ""
    argument = f"{flag['item']}={flag['option']}" if flag["action"] in ("rekey", "accept") else flag["item"]
    quoted = shlex.quote(argument)
    # Windows knows only double quotes, so they serve wherever other shells allow.
    if quoted != argument and not re.search(r'[$`!"\\]', argument):
        quoted = f'"{argument}"'
    return f"--{flag['action']} {quoted}"


def overall_changes(analysis: Analysis) -> pd.DataFrame:
    """For each misconception, everyone's change from the first occasion to the last."""
    if not analysis.comparison or analysis.comparison.changes.empty:
        return pd.DataFrame(columns=["misconception"])
    changes = analysis.comparison.headline.query("group == '(all)'")
    first = changes[changes["from"] == changes["from"].iloc[0]] if len(changes) else changes
    return first.drop_duplicates("misconception", keep="last")


def findings(analysis: Analysis) -> pd.DataFrame:
    """The misconceptions that the answers support."""
    found = analysis.misconceptions
    return found.summary[found.summary["supported"]] if found else pd.DataFrame(columns=["misconception"])


def common_errors(analysis: Analysis) -> pd.DataFrame:
    """The commonest wrong answers, without those that are flagged as probably right."""
    if not (found := analysis.misconceptions):
        return pd.DataFrame(columns=["item", "option", "share"])
    flags, errors = analysis.diagnosis.flags, found.common_errors
    regraded = flags[flags["action"].isin(["rekey", "accept"])]
    probably_right = set(zip(regraded["item"], regraded["option"], strict=True))
    pairs = zip(errors["item"], errors["option"], strict=True)
    return errors.loc[[pair not in probably_right for pair in pairs]]


def why_none_found(analysis: Analysis) -> list[str]:
    """Sentences that say why no misconception is listed."""
    if not analysis.responses.key:
        return ["Without a key there is no telling which answers are wrong, so none was sought."]
    kinds = ("nothing_found", "not_searched", "known_unsupported")
    return [note.message for note in analysis.notes if note.kind in kinds]


def typical_need(found: Misconceptions) -> pd.Series:
    """What it takes to show a misconception on four options, or on three in a very short test."""
    return found.detectable[found.detectable["n_options"] <= 4].iloc[-1]


def size(responses: Responses, occasion: str | None = None) -> str:
    """How many people and items there are. With an `occasion` column, rows with one id are one person."""
    n_persons = responses.persons.nunique() if occasion else responses.n_persons
    sittings = f"{responses.n_persons:,} sittings of " if n_persons < responses.n_persons else ""
    return f"{sittings}{counted(n_persons, 'person', 'people')}, {counted(responses.n_items, 'item')}"


def headlines(analysis: Analysis) -> list[str]:
    """The lines that the terminal shows after an analysis."""
    responses = analysis.responses
    return [
        size(responses, analysis.settings.occasion),
        *items_to_check(responses, analysis.diagnosis),
        *_unfair_items(analysis),
        *_misconceptions(analysis),
        *_changes(analysis),
        *(sentence for _, sentence in on_scores(analysis)),
    ]


def items_to_check(responses: Responses, diagnosis: Diagnosis, *, detailed: bool = False) -> list[str]:
    """The terminal's lines. `detailed` adds the evidence, and the option that acts on it."""
    if not responses.scored:
        return ["Items to check: without a key, none could be checked"]
    lines: dict[str, list[str]] = {"urgent": [], "doubt": []}
    for flag in remarks(diagnosis):
        if flag["level"] not in lines:
            continue
        item = responses.item(flag["item"])
        line = label = item_label(item, 60)
        if flag["level"] == "urgent":
            line += f" ({flag['words'].lower()})"
        if item.stem not in ("", label):
            line += ": " + textwrap.shorten(item.stem, 70, placeholder=" ...")
        lines[flag["level"]].append(line)
        if detailed:
            evidence = textwrap.wrap(flag["detail"], 96, break_on_hyphens=False)
            advice = [f"If you agree: {suggestion(flag)}"] if flag["action"] else []
            lines[flag["level"]] += [f"  {line}" for line in [*evidence, *advice]]
    if lines["urgent"] and any(note.kind == "keys_unchecked" for note in diagnosis.notes):
        lines["urgent"].insert(0, "(The key could not be checked, except where almost nobody chose it.)")
    nothing = "none" + "".join(_DOUBTS.get(note.kind, "") for note in diagnosis.notes)
    most = len(lines["urgent"]) if detailed else _MOST_LINES
    doubts = _section("Worth a look", lines["doubt"], "", len(lines["doubt"])) if lines["doubt"] else []
    return [*_section("Items to check", lines["urgent"], nothing, most), *doubts]


def on_scores(analysis: Analysis) -> list[tuple[str, str]]:
    """A sentence each on gains, linking and topics, where there are any, with its section of the page."""
    said = {
        "gains": _on_gains(analysis),
        "populations": _on_linking(analysis),
        "topics": _on_topics(analysis),
    }
    return [(section, sentence) for section, sentence in said.items() if sentence]


def _on_gains(analysis: Analysis) -> str:
    """Everyone's change up to the last occasion, from the first if that was measured."""
    if not analysis.gains or analysis.gains.changes.empty:
        return ""
    changes, occasions = analysis.gains.changes, analysis.gains.occasions
    overall = changes[(changes["group"] == "(all)") & (changes["to"] == occasions[-1])]
    if overall.empty:
        return ""
    row = overall.iloc[(overall["from"] == occasions[0]).argmax()]
    means = f"{row['before']:.1f} ({row['from']}) to {row['after']:.1f} ({row['to']})"
    return f"The mean total went from {means}, a change of {_with_interval(row, 'gain')}."


def _on_linking(analysis: Analysis) -> str:
    if analysis.curves.anchors.empty:
        return ""
    held = analysis.curves.anchors["held"]
    drifted = [item_label(analysis.responses.item(name), 24) for name in held.index[~held]]
    sentence = f"Scores are on the earlier model's scale, through {counted(int(held.sum()), 'shared item')}."
    return f"{sentence} These have drifted: {listing(drifted)}." if drifted else sentence


def _on_topics(analysis: Analysis) -> str:
    if not analysis.topics:
        return ""
    verdicts = analysis.topics.summary["adds_value"]
    telling = listing(verdicts.index[verdicts == "yes"]) or "none, as far as these answers show"
    return f"Topics whose own score tells more than the total: {telling}."


def _unfair_items(analysis: Analysis) -> list[str]:
    names = analysis.diagnosis.serious_dif["item"].unique()
    labels = [item_label(analysis.responses.item(name), 24) for name in names]
    return [f"Items on which groups of equal ability differ: {listing(labels, 12)}"] if labels else []


def _misconceptions(analysis: Analysis) -> list[str]:
    if not (found := analysis.misconceptions):
        return []
    lines = []
    for name in findings(analysis)["misconception"]:
        options = found.options[found.options["misconception"] == name]
        labels = [
            f"{item_label(found.responses.item(row.item), 20)} {_quoted(row.option)}"
            for row in options.itertuples()
        ]
        lines.append(f"{name}: {listing(labels, 8 if max(map(len, labels)) < 16 else 2)}")
    too_few = found.detectable.empty or typical_need(found)["people_needed"] > found.responses.n_persons
    nothing = "none found, but so few answers can easily hide one" if too_few else "none found"
    return _section("Misconceptions", lines, nothing)


def _quoted(option: str) -> str:
    return f'"{short(option, 40)}"' if len(option) > 6 else option


def _changes(analysis: Analysis) -> list[str]:
    if not analysis.comparison or analysis.comparison.changes.empty:
        return []
    changes = analysis.comparison.headline.query("group == '(all)'")
    lines = [
        f"{row['misconception']}, {row['from']} to {row['to']}: {_with_interval(row, 'change', 100)}; "
        f"at equal scores {_with_interval(row, 'adjusted', 100)}"
        for _, row in changes.iterrows()
    ]
    section = _section("Changes in percentage points, with 95% intervals", lines, "none")
    return section + [f"  {sentence}" for sentence in analysis.comparison.basis]


def _with_interval(row: pd.Series, name: str, scale: float = 1) -> str:
    """The row's figure `name` with its sign, and its interval if there is one, all times `scale`."""
    value, low, high = (scale * row[name + end] for end in ("", "_low", "_high"))
    interval = f" ({low:+z.1f} to {high:+z.1f})" if math.isfinite(low) else ""
    return f"{value:+z.1f}{interval}" if math.isfinite(value) else "unknown"


def _section(heading: str, lines: list[str], nothing: str, most: int = _MOST_LINES) -> list[str]:
    """Indented lines under a heading, or the heading with `nothing` if there are none."""
    if not lines:
        return [f"{heading}: {nothing}"]
    rest = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return [f"{heading}:", *(f"  {line}" for line in [*lines[:most], *rest])]
