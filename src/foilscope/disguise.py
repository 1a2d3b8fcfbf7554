"""Responses that can be shown without giving a secret test away.

Curves and shares would show the key even if it were not marked. So the options lose their labels and their
order: they become "key", and then "foil 1", "foil 2" and so on, by how often they were chosen.
"""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from foilscope.arrays import Ints
from foilscope.misconceptions import Misconceptions, Reason, read_known
from foilscope.notes import Note, listing
from foilscope.responses import Item, Marks, Responses
from foilscope.simulate.paper import SIMULATED

# Names such as Q7, Item.12 or FCI3b say nothing. Any other name may be the question itself.
_CODE = re.compile(r"[A-Za-z_.]{0,10}[ -]?\d[\w.]{0,9}")
# A misconception's row of the summary lists at most this many of its options.
_MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class Disguise:
    """The same answers at each step from the secret test to what may be shown.

    original    as they were read
    lettered    without the items' wording. The options keep their labels and texts, which the search needs
                to tell a liking for one letter or phrase from a misconception
    relabelled  with the options' new labels, still in the old order
    hidden      with the options in the order of their new labels. Only this one may be shown
    """

    original: Responses
    lettered: Responses
    relabelled: Responses
    hidden: Responses

    @classmethod
    def of(cls, responses: Responses) -> "Disguise":
        """Disguise `responses`. Items keep their names only if all of those are codes."""
        are_codes = all(_CODE.fullmatch(name) for name in responses.item_names)
        unworded = tuple(
            replace(item, name=item.name if are_codes else f"Item {place}", stem="")
            for place, item in enumerate(responses.items, 1)
        )
        lettered = replace(responses, items=unworded)
        in_old_order, in_new_order = zip(*map(_relabel, unworded, responses.codes.T), strict=True)
        new_names = dict(zip(responses.item_names, lettered.item_names, strict=True))
        marks = _renamed(responses.marks, new_names) if responses.marks else None
        relabelled = replace(responses, items=in_old_order, notes=_withheld(responses.notes), marks=marks)
        return cls(responses, lettered, relabelled, hidden=relabelled.conform(in_new_order))

    def known(self, source: Any) -> dict[str, list[tuple[str, str]]] | None:
        """The user's known misconceptions in `source`, as (item, option) pairs under the names of `lettered`.

        Returns None if there are none.
        """
        items, known = self.lettered.items, {}
        for name, members in read_known(source, self.original).items():
            known[name] = [(items[item].name, items[item].options[option]) for item, option in members]
        return known or None

    def hide(self, found: Misconceptions) -> Misconceptions:
        """What was `found` in `lettered`, without the options' own labels and texts."""
        options = self._with_new_labels(found.options)
        members = options["item"].astype(str) + ": " + options["option"].astype(str)
        listed = [
            listing(members[options["misconception"] == name], _MOST_LISTED)
            for name in found.summary["misconception"]
        ]
        # Errors that are equally common would otherwise stay in the order of their old labels.
        common_errors = self._with_new_labels(found.common_errors).sort_values(
            ["share", "item", "option"], ascending=[False, True, True], ignore_index=True
        )
        # The items on which a favoured letter or phrase is wrong would tell on which it is right.
        is_liking = found.lookalikes["kind"].isin([Reason.LETTER.value, Reason.WORDING.value])
        lookalike_items = found.lookalikes["items"].mask(is_liking, "")
        return replace(
            found,
            responses=self.relabelled,
            options=options,
            leads=self._with_new_labels(found.leads),
            common_errors=common_errors,
            summary=found.summary.assign(options=listed, suggested=""),
            lookalikes=found.lookalikes.assign(items=lookalike_items, options=""),
        )

    def _with_new_labels(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with the columns item and option, under the new labels and with empty texts."""
        new_labels = self.relabelled.option_index.get_level_values(1)
        label_of = dict(zip(self.lettered.option_index, new_labels, strict=True))
        pairs = zip(table["item"], table["option"], strict=True)
        return table.assign(option=[label_of[pair] for pair in pairs], text="")


def _relabel(item: Item, codes: Ints) -> tuple[Item, Item]:
    """The item with new labels, in its own order and in the order of those labels.

    `codes` (persons,) are the answers to it.
    """

    def rank(place: int) -> tuple[float, int, bytes]:
        choosers = codes == place
        # Ties are broken by who chose the option, since its place is the secret.
        return -item.points[place], -choosers.sum(), hashlib.sha256(choosers.tobytes()).digest()

    # The old places in the new order. A rating scale runs from its lowest rating to its highest.
    order = sorted(range(len(item.options)), key=rank, reverse=bool(item.weights))
    keys = ("key",) if len(item.key) == 1 else _numbered("key", len(item.key))
    labels = (*keys, *_numbered("foil" if keys else "option", len(order) - len(keys)))
    in_old_order = tuple(labels[order.index(place)] for place in range(len(order)))
    pooled = in_old_order[item.options.index(item.pooled)] if item.pooled in item.options else ""
    weights = tuple(item.weights[place] for place in order) if item.weights else ()

    bare = replace(item, key=(), texts=(), credit=(), tolerance=0.0, pooled="")
    return (
        replace(bare, options=in_old_order, key=keys, pooled=pooled),
        replace(bare, options=labels, key=keys, pooled=pooled, weights=weights),
    )


def _numbered(word: str, count: int) -> tuple[str, ...]:
    return tuple(f"{word} {number}" for number in range(1, count + 1))


def _renamed(marks: Marks, new_names: dict[str, str]) -> Marks:
    """The marks under the items' `new_names`. A question that is no item, such as an essay, is numbered."""
    questions = tuple(
        new_names.get(name, f"Other question {place}") for place, name in enumerate(marks.questions, 1)
    )
    return replace(marks, questions=questions)


def _withheld(notes: tuple[Note, ...]) -> tuple[Note, ...]:
    """The reader's notes quote labels, keys and headings, so only their kinds are told."""
    kinds = dict.fromkeys(note.kind for note in notes)
    shown = [SIMULATED] if "simulated" in kinds else []
    if words := ", ".join(kind.replace("_", " ") for kind in kinds if kind != "simulated"):
        shown.append(Note("withheld", f"The reader's notes are withheld. Their kinds were: {words}."))
    return tuple(shown)
