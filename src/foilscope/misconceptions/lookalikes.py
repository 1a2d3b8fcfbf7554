"""The other reasons why answers go together, as the posterior and the screening of sheets give them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.posterior import FINDING, Pattern, cluster, items_of
from foilscope.misconceptions.sampler import FARTHEST_LINK, Draws, Kind
from foilscope.notes import counted
from foilscope.screening.copying import components

# A liking with a lower slope than this changes nobody's answers to speak of.
_LEAST_LIKING = 0.25


class Reason(StrEnum):
    TOPIC = "topic"
    LINKED = "linked items"
    PAIR = "pair of items"
    LETTER = "letter preference"
    WORDING = "liking for a kind of option"
    FILLED = "filled endings"
    SHEETS = "similar sheets"
    BROAD = "broad pattern"
    SMALL = "small effect"


_DETAILS = {
    Reason.TOPIC: "The same people get these items wrong, whichever wrong option they pick.",
    Reason.LINKED: "Answers to these neighbouring items go together, as when one follows from another.",
    Reason.PAIR: "Answers to these two items go together. Two items cannot tell an idea from shared wording.",
    Reason.LETTER: "Some people favour this label across items.",
    Reason.WORDING: "Some people favour this kind of option, whatever the question.",
    Reason.SHEETS: "These options go together because many sheets resemble one sheet.",
    Reason.BROAD: "This runs through much of the test, as a style of answering or a second ability would.",
    Reason.SMALL: "These options go together beyond chance, but too weakly to be read as a misconception.",
}


@dataclass(frozen=True, eq=False)
class Lookalike:
    """`items` is a mask of the modelled items. `options` is a mask of the categories, or words for them."""

    reason: Reason
    items: Mask
    options: Mask | str = ""
    slope: float = np.nan
    probability: float = np.nan
    words: str = ""

    @property
    def detail(self) -> str:
        return self.words or _DETAILS[self.reason]


def of_options(reason: Reason, pattern: Pattern, categories: Categories) -> Lookalike:
    """A set of distractors that is put down to this reason."""
    items = items_of(pattern.members, categories)
    return Lookalike(reason, items, pattern.members, pattern.slope, pattern.probability)


def of_the_posterior(draws: Draws, categories: Categories) -> list[Lookalike]:
    """Topics, linked items, pairs of items and likings, each as probable as a finding must be."""
    found, items = [], items_of(draws.slopes != 0, categories)
    places = np.arange(items.shape[1])
    for topic in cluster(draws, items, (draws.kind == Kind.TOPIC) & (draws.span > 2), FINDING, places):
        found.append(Lookalike(Reason.TOPIC, topic.members, "any wrong", topic.slope, topic.probability))

    # Two items that go together are linked if they are neighbours, by whichever means the draw explains it.
    together = draws.linked.copy()
    pairs = np.nonzero(items[draws.span == 2])[1].reshape(-1, 2)
    _, earlier, later = np.unique(np.c_[draws.draw[draws.span == 2], pairs], axis=0).T
    np.add.at(together, (later, earlier), 1 / draws.n_draws)
    later, earlier = np.nonzero(together >= FINDING)
    are_neighbours = later - earlier <= FARTHEST_LINK
    runs = components(list(np.c_[earlier, later][are_neighbours]), len(together))
    for run in range(1, runs.max() + 1):
        probability = min(together[runs == run].max(), 1)
        found.append(Lookalike(Reason.LINKED, runs == run, probability=probability))
    for pair in np.c_[later, earlier][~are_neighbours]:
        found.append(Lookalike(Reason.PAIR, np.isin(places, pair), probability=together[*pair]))

    for kind, (name, liked) in enumerate(categories.likings.items(), Kind.LIKING):
        own = draws.kind == kind
        probability = len(np.unique(draws.draw[own])) / draws.n_draws
        if probability >= FINDING and (slope := draws.slopes[own][:, liked].mean()) >= _LEAST_LIKING:
            reason = (
                Reason.LETTER if (categories.letters[liked] >= 0).all() and len(name) <= 2 else Reason.WORDING
            )
            found.append(Lookalike(reason, items_of(liked, categories), name, slope, probability))
    return found


def of_the_sheets(n_filled: int, sheet_group: Ints, n_items: int) -> list[Lookalike]:
    """Filled endings and groups of similar sheets, as counts that name nobody."""
    found, no_items = [], np.zeros(n_items, dtype=bool)
    if n_filled:
        words = (
            f"About {counted(n_filled, 'sheet')} had a stretch of one letter or of random marks, as when "
            "time runs out. Those marks were no evidence in the search."
        )
        found.append(Lookalike(Reason.FILLED, no_items, words=words))
    if n_groups := int(sheet_group.max(initial=0)):
        words = (
            f"{np.count_nonzero(sheet_group):,} answer sheets, in {counted(n_groups, 'group')}, are more "
            "alike than chance allows. A row entered twice looks the same as a copy."
        )
        found.append(Lookalike(Reason.SHEETS, no_items, words=words))
    return found
