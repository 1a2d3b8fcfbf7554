"""A last look at the finished responses, for what is odd about them whichever way they were read."""

import re
from collections import Counter, defaultdict

import numpy as np

from foilscope.arrays import Indices, Mask, row_patterns
from foilscope.errors import InputError
from foilscope.notes import Note, counted, listing
from foilscope.readers.table import Table
from foilscope.readers.text import mention, natural_order, unique
from foilscope.responses import Missing, Responses

# A letter is one of the test's usual options if this share of the items have it, or all but two, and if it
# makes up more than `_LEAST_USUAL_SHARE` of all answers.
_NEARLY_ALL_ITEMS = 0.93
_LEAST_USUAL_SHARE = 0.03
# So many notes on options that nobody chose are given, and one more for all the others.
_MOST_NOTES = 10
# Forms that share fewer items than this with the rest are weakly linked.
_FEWEST_LINKS = 4
# A form is a set of items that this share of the people, and three or more, were shown.
_SMALLEST_FORM = 0.02
# About so many people are enough to show the forms.
_PEOPLE_TRIED = 20_000

# Another alphabet read as Western text gives whole words of accented letters.
_GARBLED = re.compile("[À-ÖØ-öø-ÿ]{4}")


def final_notes(responses: Responses, people: Table, is_for_saved_model: bool = False) -> list[Note]:
    """Return notes on what is odd about the responses, and refuse them if they can have no common scale.

    responses           the result of reading
    people              has a row for each of theirs, with its number in the file, and the notes so far
    is_for_saved_model  whether the responses are of new people, to be scored on a saved model
    """
    # A model has its scale and its key, and a few new people leave most options unchosen.
    if is_for_saved_model:
        return _on_empty_sheets(responses, people)
    notes = [*_on_unchosen_options(responses), *_on_keys(responses)]
    # Versions that were kept apart share no items, as their own note says.
    if not people.has_note("versions_apart"):
        _refuse_unlinked(responses)
        notes += _on_weak_links(responses)
    return [*notes, *_on_garbled_text(responses), *_on_empty_sheets(responses, people)]


def _on_empty_sheets(responses: Responses, people: Table) -> list[Note]:
    if responses.answered.all():
        return []
    rows = people.mention_rows(~responses.answered)
    return [Note("no_answers", f"{rows.capitalize()}: no answers at all; kept.")]


def _on_garbled_text(responses: Responses) -> list[Note]:
    if not any(_GARBLED.search(label) for item in responses.items for label in item.options):
        return []
    return [Note("export", "The options look garbled. Name the text's --encoding, such as cp1251.")]


def _on_unchosen_options(responses: Responses) -> list[Note]:
    """Return notes on declared options that nobody chose, and on usual letters that an item lacks."""
    usual = _usual_letters(responses)
    items_by_option = defaultdict(list)
    for item, counts in zip(responses.items, responses.counts, strict=True):
        for label, count in zip(item.options, counts, strict=True):
            if count == 0 and label != item.pooled:
                option = f"{label} (the key)" if label in item.key else f"option {label}"
                items_by_option[option].append(item.name)
        # An item of two options, or with hardly any of the usual letters, is of another kind.
        if len(item.options) > 2 and len(usual.intersection(item.options)) > 1:
            for label in usual.difference(item.options):
                items_by_option[f"option {label}, if it was offered,"].append(item.name)

    options = sorted(items_by_option, key=natural_order)
    listed = {option: items_by_option[option] for option in options[:_MOST_NOTES]}
    other_items = [name for option in options[_MOST_NOTES:] for name in items_by_option[option]]
    if other_items:
        listed["some other options"] = unique(other_items)
    return [
        Note("unchosen_option", f"Nobody chose {option} on {mention('item', names)}.")
        for option, names in listed.items()
    ]


def _usual_letters(responses: Responses) -> set[str]:
    """Return the letters or digits that nearly every item has, and that are not rare among all answers."""
    n_items_with: Counter[str] = Counter()
    n_chosen: Counter[str] = Counter()
    for item, counts in zip(responses.items, responses.counts, strict=True):
        n_items_with.update(item.options)
        n_chosen.update(dict(zip(item.options, counts.tolist(), strict=True)))
    nearly_all = max(2, min(responses.n_items - 2, _NEARLY_ALL_ITEMS * responses.n_items))
    widespread = [
        label for label, n_items in n_items_with.items() if len(label) == 1 and n_items >= nearly_all
    ]
    return {label for label in widespread if n_chosen[label] > _LEAST_USUAL_SHARE * n_chosen.total()}


def _on_keys(responses: Responses) -> list[Note]:
    """Return notes on items that everyone got right, on a missing key, and on answers that are scores."""
    notes = []
    all_right = []
    for item, counts in zip(responses.items, responses.counts, strict=True):
        if counts.any() and not counts[~item.is_key].any():
            all_right.append(item.name)
    if all_right:
        notes.append(Note("all_correct", f"Everyone who answered got {mention('item', all_right)} right."))
    if responses.scale:
        return notes

    unscored = [item.name for item in responses.items if not item.key]
    if not responses.scored:
        message = "There is no key, so only the analyses that need none can run. Give one with --key."
        notes.append(Note("no_key", message))
    elif unscored:
        message = f"There is no key for {mention('item', unscored)}: analysed, but not scored."
        notes.append(Note("unscored", message))
    if all(set(item.options) <= {"0", "1"} for item in responses.items):
        message = "Every answer is 0 or 1. These look like scores, which have lost the options chosen."
        notes.append(Note("scored_already", message))
    return notes


def _refuse_unlinked(responses: Responses) -> None:
    """Refuse responses whose items fall into sets that no person connects."""
    # One person who answered everything connects all the items, and as a rule one is among the first.
    if (responses.codes[:1000] >= 0).all(axis=1).any():
        return
    linked_sets = [columns for columns in _linked_columns(responses.codes >= 0) if len(columns) > 1]
    if len(linked_sets) > 1:
        names = np.array(responses.item_names, dtype=object)
        described = [f"({listing(names[columns], 4)})" for columns in linked_sets]
        raise InputError(
            "Nobody answered items from more than one of these sets, so no common scale exists: "
            f"{listing(described, 4)}. Analyse each alone, with --only or --items."
        )


def _on_weak_links(responses: Responses) -> list[Note]:
    """Return a note if some forms share few items with the rest."""
    step = max(1, responses.n_persons // _PEOPLE_TRIED)
    shown = responses.codes[::step] != Missing.NOT_SHOWN
    if shown.all():
        return []
    patterns, pattern_of_row = row_patterns(shown)
    is_form = np.bincount(pattern_of_row) >= max(3, _SMALLEST_FORM * len(shown))
    forms = patterns[is_form].astype(int)

    n_shared = forms @ forms.T
    lengths = forms.sum(axis=1)
    # A form of fewer items is linked if it shares them all.
    enough = np.minimum(_FEWEST_LINKS, np.minimum.outer(lengths, lengths))
    linked_sets = _linked_columns(n_shared >= enough)
    if len(linked_sets) < 2:
        return []
    shared_with_rest = np.delete(n_shared[linked_sets[0]], linked_sets[0], axis=1)
    most_shared = counted(int(shared_with_rest.max()), "item")
    message = f"Some forms share at most {most_shared} with the rest, so their common scale is uncertain."
    return [Note("weak_link", message)]


def _linked_columns(mask: Mask) -> list[Indices]:
    """Return the sets of columns of a `mask` that are linked, two being linked if one row is true in both.

    This is a breadth-first search. It needs no graph of all pairs, which would be too large for an item bank.
    """
    is_unreached = np.asarray(mask.any(axis=0))
    is_unused_row = np.ones(len(mask), dtype=bool)
    linked_sets: list[Indices] = []
    while is_unreached.any():
        was_unreached = is_unreached.copy()
        frontier = np.flatnonzero(is_unreached)[:1]
        is_unreached[frontier] = False
        while len(frontier) and is_unreached.any():
            rows = mask[:, frontier].any(axis=1) & is_unused_row
            is_unused_row &= ~rows
            frontier = np.flatnonzero(mask[rows].any(axis=0) & is_unreached)
            is_unreached[frontier] = False
        linked_sets.append(np.flatnonzero(was_unreached & ~is_unreached))
    return linked_sets
