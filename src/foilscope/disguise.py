"""Responses that can be shown without giving a secret test away, as `--shareable` asks.

Curves and shares would show the key even if it were not marked. So the options lose their labels and their
order: they become "key", and then "foil 1", "foil 2" and so on, by how often they were chosen. The items lose
their wording, and the reader's notes are withheld.
"""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from foilscope.arrays import Codes
from foilscope.misconceptions import Misconceptions, Reason, read_known
from foilscope.notes import Note, listing
from foilscope.responses import Item, Marks, Responses
from foilscope.screening import check_relabelled
from foilscope.simulate.paper import SIMULATED

# An item's name that is only a code, such as Q7, Item.12 or FCI3b. Any other name may be the question itself.
_CODE = re.compile(r"[A-Za-z_.]{0,10}[ -]?\d[\w.]{0,9}")
# The most options that a misconception's row of the summary lists.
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
        """Take the `responses` through each of those steps."""
        lettered = replace(responses, items=_without_wording(responses.items))

        in_old_order = []
        in_new_order = []
        for item, codes in zip(lettered.items, responses.codes.T, strict=True):
            order = _new_order(item, codes)
            in_old_order.append(_relabelled(item, order))
            in_new_order.append(_reordered(in_old_order[-1], order))

        new_names = dict(zip(responses.item_names, lettered.item_names, strict=True))
        relabelled = replace(
            responses,
            items=tuple(in_old_order),
            notes=_withheld(responses.notes),
            marks=_renamed(responses.marks, new_names) if responses.marks else None,
        )
        hidden = relabelled.conform(in_new_order)
        check_relabelled(hidden, as_printed=lettered)
        return cls(responses, lettered, relabelled, hidden)

    def known(self, source: Any) -> dict[str, list[tuple[str, str]]] | None:
        """Return the user's known misconceptions as (item, option) pairs of `lettered`, or None for none.

        source  the known misconceptions under the original names, in any form that `read_known` takes
        """
        known: dict[str, list[tuple[str, str]]] = {}
        for name, members in read_known(source, self.original).items():
            known[name] = []
            for position, option in members:
                item = self.lettered.items[position]
                known[name].append((item.name, item.options[option]))
        return known or None

    def hide(self, found: Misconceptions) -> Misconceptions:
        """Return what was `found` in `lettered`, without the options' own labels and texts."""
        options = self._with_new_labels(found.options)
        members = options["item"].astype(str) + ": " + options["option"].astype(str)
        member_lists = [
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
            summary=found.summary.assign(options=member_lists, suggested=""),
            lookalikes=found.lookalikes.assign(items=lookalike_items, options=""),
        )

    def _with_new_labels(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table that has the columns item and option, under the new labels and with empty texts."""
        new_labels = self.relabelled.option_index.get_level_values("option")
        new_label_of = dict(zip(self.lettered.option_index, new_labels, strict=True))
        pairs = zip(table["item"], table["option"], strict=True)
        return table.assign(option=[new_label_of[pair] for pair in pairs], text="")


def _without_wording(items: tuple[Item, ...]) -> tuple[Item, ...]:
    """Return the `items` without their stems. They keep their names only if all of those are codes."""
    names = [item.name for item in items]
    if not all(_CODE.fullmatch(name) for name in names):
        names = _numbered("Item", len(items))
    return tuple(replace(item, name=name, stem="") for item, name in zip(items, names, strict=True))


def _new_order(item: Item, codes: Codes) -> list[int]:
    """Return the positions of an item's options in their new order, given the answers to it (persons,).

    The keys come first, and then the foils from the most chosen down. A rating scale runs the other way,
    from its lowest rating to its highest.
    """

    def rank(option: int) -> tuple[float, int, bytes]:
        choosers = codes == option
        # Ties are broken by who chose the option, since its position is the secret.
        tie_breaker = hashlib.sha256(choosers.tobytes()).digest()
        return -item.points[option], -choosers.sum(), tie_breaker

    return sorted(range(len(item.options)), key=rank, reverse=bool(item.weights))


def _relabelled(item: Item, order: list[int]) -> Item:
    """Return the `item` with each option labelled by its rank in `order`, and no trace of the old labels."""
    keys = ["key"] if len(item.key) == 1 else _numbered("key", len(item.key))
    foils = _numbered("foil" if keys else "option", len(order) - len(keys))
    old_labels = [item.options[option] for option in order]
    new_label_of = dict(zip(old_labels, keys + foils, strict=True))
    return replace(
        item,
        options=tuple(new_label_of[label] for label in item.options),
        key=tuple(keys),
        pooled=new_label_of.get(item.pooled, ""),
        texts=(),
        credit=(),
        tolerance=0.0,
    )


def _reordered(item: Item, order: list[int]) -> Item:
    """Return the `item` with its options, and any weights of a rating scale, in this `order`."""
    options = tuple(item.options[option] for option in order)
    weights = tuple(item.weights[option] for option in order) if item.weights else ()
    return replace(item, options=options, weights=weights)


def _numbered(word: str, count: int) -> list[str]:
    return [f"{word} {number}" for number in range(1, count + 1)]


def _renamed(marks: Marks, new_names: dict[str, str]) -> Marks:
    """Return the marks under the items' new names. Any other question, such as an essay, is numbered."""
    questions = tuple(
        new_names.get(name, f"Other question {number}") for number, name in enumerate(marks.questions, 1)
    )
    return replace(marks, questions=questions)


def _withheld(notes: tuple[Note, ...]) -> tuple[Note, ...]:
    """Return what may be shown of the reader's notes. They quote labels and keys, so that is their kinds.

    A warning stays one, since it still casts doubt on the results. That the answers are simulated is no
    secret, and is still said.
    """
    shown = []
    other_kinds = []
    for kind, note in {note.kind: note for note in notes}.items():
        in_words = kind.replace("_", " ")
        if kind == SIMULATED.kind:
            shown.append(SIMULATED)
        elif note.is_warning:
            message = f'Reading the file gave a warning of the kind "{in_words}", whose text is withheld.'
            shown.append(Note(kind, message))
        else:
            other_kinds.append(in_words)
    if other_kinds:
        in_words = ", ".join(other_kinds)
        shown.append(Note("withheld", f"The reader's notes are withheld. Their kinds were: {in_words}."))
    return tuple(shown)
