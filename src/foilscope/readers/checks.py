"""What is odd about a set of responses, however it was made."""

import re
from collections import Counter, defaultdict

import numpy as np

from foilscope.arrays import Ints, Mask, row_patterns
from foilscope.errors import InputError
from foilscope.notes import Note, counted, listing
from foilscope.readers.text import named, natural, unique
from foilscope.responses import Missing, Responses

# Another alphabet read as Western text gives whole words of accented letters.
_GARBLED = re.compile("[À-ÖØ-öø-ÿ]{4}")
# Forms that share fewer items than this with the rest are weakly linked.
_FEW_LINKS = 4
# More patterns of items shown than this are no fixed forms, but items drawn for each person.
_MOST_FORMS = 200
_MOST_NOTES = 10


def data_notes(responses: Responses, rows: Ints | None = None) -> tuple[Note, ...]:
    """Options that nobody chose, items that everyone got right, people with no answers, and weak links.

    `rows` are the numbers by which to name the rows; by default they count from 1.
    """
    rows = np.arange(1, responses.n_persons + 1) if rows is None else rows
    notes = [*_unchosen(responses), *_keys(responses), *_weak_links(responses)]
    labels = " ".join(label for item in responses.items[:200] for label in item.options)
    if _GARBLED.search(labels):
        notes.append(Note("export", "The options look garbled. Name the text's --encoding, such as cp1251."))
    silent = ~responses.answered
    if silent.any():
        message = f"{named('row', rows[silent]).capitalize()}: no answers at all; kept."
        notes.append(Note("no_answers", message))
    return tuple(notes)


def _usual_labels(responses: Responses) -> set[str]:
    """The letters or digits that nearly every item has, and that make up over 3% of all answers."""
    uses, chosen = Counter[str](), Counter[str]()
    for item, counts in zip(responses.items, responses.counts, strict=True):
        uses.update(item.options)
        chosen.update(dict(zip(item.options, counts.tolist(), strict=True)))
    nearly_all = max(2, min(responses.n_items - 2, 0.93 * responses.n_items))
    widespread = [label for label, count in uses.items() if len(label) == 1 and count >= nearly_all]
    return {label for label in widespread if chosen[label] > 0.03 * chosen.total()}


def _unchosen(responses: Responses) -> list[Note]:
    """Notes on declared options that nobody chose, and on letters that an item lacks and the others have."""
    usual = _usual_labels(responses)
    known, supposed = defaultdict(list), defaultdict(list)
    for item, counts in zip(responses.items, responses.counts, strict=True):
        for label in np.array(item.options, dtype=object)[counts == 0]:
            if label == item.pooled:
                continue
            known[f"{label} (the key)" if label in item.key else f"option {label}"].append(item.name)
        lacking = usual - set(item.options)
        if len(item.options) > 2 and len(lacking) < len(usual) - 1:
            for label in lacking:
                supposed[f"option {label}, if it was offered,"].append(item.name)
    found = sorted({**known, **supposed}.items(), key=lambda pair: natural(pair[0]))
    notes = [
        Note("unchosen_option", f"Nobody chose {what} on {named('item', names)}.") for what, names in found
    ]
    if len(notes) <= _MOST_NOTES + 2:
        return notes
    others = named("item", unique(name for _, names in found[_MOST_NOTES:] for name in names))
    return [*notes[:_MOST_NOTES], Note("unchosen_option", f"Nobody chose some other options on {others}.")]


def _keys(responses: Responses) -> list[Note]:
    """Notes on items that everyone got right, on a missing key, and on answers that are scores already."""
    pairs = zip(responses.items, responses.counts, strict=True)
    easy = [item.name for item, counts in pairs if counts.any() and not counts[~item.is_key].any()]
    unscored = [item.name for item in responses.items if not item.key]
    notes = [Note("all_correct", f"Everyone who answered got {named('item', easy)} right.")] if easy else []
    if not responses.scored:
        message = "There is no key, so only the analyses that need none can run. Give one with --key."
        notes.append(Note("no_key", message))
    elif unscored and not responses.scale:
        message = f"There is no key for {named('item', unscored)}: analysed, but not scored."
        notes.append(Note("unscored", message))
    if not responses.scale and all(set(item.options) <= {"0", "1"} for item in responses.items):
        message = "Every answer is 0 or 1. These look like scores, which have lost the options chosen."
        notes.append(Note("scored_already", message))
    return notes


def _linked_sets(answered: Mask) -> list[Ints]:
    """Sets of columns, joined wherever one row is true in two of them.

    This is a breadth-first search. It needs no graph of all pairs, which would be too large for an item bank.
    """
    free_items, free_rows = np.asarray(answered.any(axis=0)), np.ones(len(answered), dtype=bool)
    found: list[Ints] = []
    while free_items.any():
        before, front = free_items.copy(), np.flatnonzero(free_items)[:1]
        while len(front):
            free_items[front] = False
            if not free_items.any():
                break
            rows = answered[:, front].any(axis=1) & free_rows
            free_rows &= ~rows
            front = np.flatnonzero(answered[rows].any(axis=0) & free_items)
        found.append(np.flatnonzero(before & ~free_items))
    return found


def refuse_unlinked(responses: Responses) -> None:
    """Refuse responses whose items fall into sets that no person connects."""
    # One person who answered everything connects all the items.
    if (responses.codes[:1000] >= 0).all(axis=1).any():
        return
    sets = [places for places in _linked_sets(responses.codes >= 0) if len(places) > 1]
    if len(sets) > 1:
        parts = [f"({listing((responses.items[place].name for place in places), 4)})" for places in sets]
        raise InputError(
            "Nobody answered items from more than one of these sets, so no common scale exists: "
            f"{listing(parts, 4)}. Analyse each alone, with --only or --items."
        )


def _weak_links(responses: Responses) -> list[Note]:
    """A note if some forms share few items with the rest. A form is a set of items shown to 2% or more."""
    step = max(1, responses.n_persons // 20_000)
    shown = responses.codes[::step] != Missing.NOT_SHOWN
    if shown.all():
        return []
    patterns, which = row_patterns(shown)
    forms = patterns[np.bincount(which) >= max(3, 0.02 * len(shown))].astype(int)
    n_shared, lengths = forms @ forms.T, forms.sum(axis=1)
    enough = np.minimum(_FEW_LINKS, np.minimum.outer(lengths, lengths))
    sets = _linked_sets(n_shared >= enough)
    if len(sets) < 2 or len(patterns) > _MOST_FORMS:
        return []
    most = counted(int(np.delete(n_shared[sets[0]], sets[0], axis=1).max()), "item")
    message = f"Some forms share at most {most} with the rest, so their common scale is uncertain."
    return [Note("weak_link", message)]
