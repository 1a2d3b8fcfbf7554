"""What the reader should know of a search."""

import numpy as np
import pandas as pd

from foilscope.misconceptions.power import TYPICAL_SLOPE
from foilscope.misconceptions.sample import Searched
from foilscope.misconceptions.sampler import FEWEST_ITEMS, MOST_FACTORS
from foilscope.notes import Note, counted, listing
from foilscope.responses import Responses


def sample_notes(responses: Responses, searched: Searched, is_full: bool) -> list[Note]:
    """What the search left out: people, items, or patterns for which it had no factor left."""
    notes, categories = [], searched.categories
    if n_drawn := searched.n_drawn:
        message = (
            f"Misconceptions and similar sheets were sought in a random {n_drawn:,} people; all are scored."
        )
        notes.append(Note("sampled", message))
    if categories.share_searched < 1:
        message = (
            f"Misconceptions and similar sheets were sought on the {len(categories.items)} items, of "
            f"{categories.n_usable:,}, whose wrong answers go together most."
        )
        notes.append(Note("items_shortlisted", message))
    if unkeyed := [item.name for item in responses.items if not item.key]:
        notes.append(Note("not_searched", f"Without a key, {listing(unkeyed)} took no part in the search."))
    if is_full:
        notes.append(
            Note("factor_limit", f"The search stopped at {MOST_FACTORS} patterns; there may be more.")
        )
    return notes


def finding_notes(summary: pd.DataFrame, n_leads: int, limits: pd.DataFrame) -> list[Note]:
    """Known sets that are not borne out and, if nothing was found, what would have been."""
    notes = []
    if doubtful := summary["misconception"][~summary["supported"]].tolist():
        message = f"These answers do not show that the options of {listing(doubtful)} belong together."
        notes.append(Note("known_unsupported", f"{message} The scores are given, but may mean little."))
    if not (summary["kind"] == "misconception").any():
        opening = "No further misconception" if len(summary) else "No misconception"
        instead = f"{counted(n_leads, 'lead')} and the" if n_leads else "The"
        message = f"{opening} was found. {instead} commonest errors are listed. {_what_could_show(limits)}"
        notes.append(Note("nothing_found", message))
    return notes


def _what_could_show(limits: pd.DataFrame) -> str:
    if limits.empty:
        return f"One shows only across {FEWEST_ITEMS} items or more that have several wrong answers."
    size, slope, people = limits[limits["n_options"] <= 4].iloc[-1]
    moderate = f"a moderate one (slope {TYPICAL_SLOPE}) needs about {people:,.0f} people"
    if np.isnan(slope):
        return (
            f"Even a strong one on {size:.0f} popular wrong options could be missed at this size; {moderate}."
        )
    return (
        f"One on {size:.0f} popular wrong options would probably have shown if its slope were {slope:.2f} "
        f"or more, unless nearly everyone or just the weakest hold it; {moderate}."
    )
