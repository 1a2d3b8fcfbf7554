"""Responses that can be shown without giving a secret test away.

Curves and shares would show the key even unmarked, so options lose their labels and their order:
they become "key", then "foil 1", "foil 2", ... by how often they were chosen.
"""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from foilscope.arrays import Ints
from foilscope.misconceptions import Misconceptions
from foilscope.misconceptions.known import read_known
from foilscope.misconceptions.lookalikes import Reason
from foilscope.notes import Note, listing
from foilscope.responses import Item, Responses
from foilscope.simulate.paper import SIMULATED

# Names such as Q7, Item.12 or FCI3b say nothing; any other may be the question itself.
_CODE = re.compile(r"[A-Za-z_.]{0,10}[ -]?\d[\w.]{0,9}")


@dataclass(frozen=True, eq=False)
class Disguise:
    """lettered keeps the options' labels and texts, by which a liking is told from a misconception;
    relabelled has the new labels in the old order; hidden has them in the new order too."""

    original: Responses
    lettered: Responses
    relabelled: Responses
    hidden: Responses

    @classmethod
    def of(cls, responses: Responses) -> "Disguise":
        coded = all(_CODE.fullmatch(name) for name in responses.item_names)
        bare = [
            replace(item, name=item.name if coded else f"Item {place}", stem="")
            for place, item in enumerate(responses.items, 1)
        ]
        pairs = [_relabel(item, column) for item, column in zip(bare, responses.codes.T, strict=True)]
        marks = responses.marks
        if marks:
            names = dict(zip(responses.item_names, (item.name for item in bare), strict=True))
            questions = (
                names.get(name, f"Other question {place}") for place, name in enumerate(marks.questions, 1)
            )
            marks = replace(marks, questions=tuple(questions))
        relabelled = replace(
            responses, items=tuple(pair[0] for pair in pairs), notes=_notes(responses), marks=marks
        )
        hidden = relabelled.conform([pair[1] for pair in pairs])
        return cls(responses, replace(responses, items=tuple(bare)), relabelled, hidden)

    def known(self, source: Any) -> dict[str, list[tuple[str, str]]] | None:
        """The user's known misconceptions, under the names of `lettered`."""
        items, listed = self.lettered.items, read_known(source, self.original)
        return {
            name: [(items[i].name, items[i].options[c]) for i, c in at] for name, at in listed.items()
        } or None

    def hide(self, found: Misconceptions) -> Misconceptions:
        """Take the options' labels and texts out of what was found in `lettered`."""
        new = dict(
            zip(self.lettered.option_index, self.relabelled.option_index.get_level_values(1), strict=True)
        )

        def relabelled(table: pd.DataFrame) -> pd.DataFrame:
            return table.assign(
                option=[new[pair] for pair in zip(table["item"], table["option"], strict=True)], text=""
            )

        options = relabelled(found.options)
        listed = [
            listing(
                (f"{row.item}: {row.option}" for row in options.itertuples() if row.misconception == name), 30
            )
            for name in found.summary["misconception"]
        ]
        # The items on which a favoured kind of option is wrong would tell where it is right.
        is_liking = found.lookalikes["kind"].isin([Reason.LETTER.value, Reason.WORDING.value])
        return replace(
            found,
            responses=self.relabelled,
            options=options,
            leads=relabelled(found.leads),
            # Errors that are equally common would otherwise stay in the order of their labels.
            common_errors=relabelled(found.common_errors).sort_values(
                ["share", "item", "option"], ascending=[False, True, True], ignore_index=True
            ),
            summary=found.summary.assign(options=listed, suggested=""),
            lookalikes=found.lookalikes.assign(
                items=found.lookalikes["items"].mask(is_liking, ""), options=""
            ),
        )


def _relabel(item: Item, codes: Ints) -> tuple[Item, Item]:
    """The item with new labels in its own order, and in the order of those labels."""

    def rank(place: int) -> tuple:
        choosers = codes == place
        # Ties are broken by who chose the option, since its place is the secret.
        return -item.points[place], -choosers.sum(), hashlib.sha256(choosers.tobytes()).digest()

    order = sorted(range(len(item.options)), key=rank)
    keys = ("key",) if len(item.key) == 1 else tuple(f"key {n + 1}" for n in range(len(item.key)))
    word = "foil" if keys else "option"
    labels = (*keys, *(f"{word} {n + 1}" for n in range(len(order) - len(keys))))
    if item.weights:
        order = order[::-1]
    in_place = tuple(labels[order.index(place)] for place in range(len(order)))
    weights = tuple(item.weights[place] for place in order) if item.weights else ()
    pooled = in_place[item.options.index(item.pooled)] if item.pooled in item.options else ""
    item = replace(item, key=(), texts=(), credit=(), tolerance=0.0, pooled="")
    return (
        replace(item, options=in_place, key=keys, pooled=pooled),
        replace(item, options=labels, key=keys, pooled=pooled, weights=weights),
    )


def _notes(responses: Responses) -> tuple[Note, ...]:
    """The reader's notes quote labels, keys and headings, so only their kinds are told."""
    counts = Counter(note.kind for note in responses.notes)
    notes = [SIMULATED] if counts.pop("simulated", 0) else []
    if counts:
        kinds = ", ".join(kind.replace("_", " ") for kind in counts)
        notes.append(Note("withheld", f"The reader's notes are withheld. Their kinds were: {kinds}."))
    return tuple(notes)
