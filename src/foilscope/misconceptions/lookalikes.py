"""Look-alikes: the reasons other than a misconception why answers go together."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from foilscope.arrays import Indices, Mask, Probabilities
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.posterior import FINDING, Pattern, cluster
from foilscope.misconceptions.sampler import FARTHEST_LINK, FEWEST_ITEMS, PAIR, Draws, Kind
from foilscope.notes import counted
from foilscope.screening.sheets import join_groups

# A liking with a lower slope than this hardly changes any answer, and is not reported.
_LEAST_LIKING = 0.25
# A sheet counts as filled from this probability up.
_SURELY_FILLED = 0.8
# Filling is reported from this many sheets and this share of them, since a few look filled by chance.
_FEWEST_FILLED = 3
_LEAST_SHARE_FILLED = 0.01
# A look-alike explains a set if it covers more than this share of the set's options.
_COVERING = 2 / 3


class Reason(StrEnum):
    """The kinds of look-alike, under the names that users see."""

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
    """One reason why some answers go together.

    reason       its kind
    members      (categories,) the answers that it covers
    label        what the table says in place of listing those answers, or None to list them
    slope        the mean of its slopes, if it has any
    probability  the share of the draws that hold it, if it comes from the model
    sentence     what to tell the user, where the kind's usual sentence will not do
    """

    reason: Reason
    members: Mask
    label: str | None = None
    slope: float = np.nan
    probability: float = np.nan
    sentence: str = ""

    @classmethod
    def of(cls, reason: Reason, pattern: Pattern) -> "Lookalike":
        """Put a `pattern` of distractors down to this `reason`."""
        return cls(reason, pattern.members, slope=pattern.slope, probability=pattern.probability)

    @property
    def detail(self) -> str:
        """The sentence for the user."""
        return self.sentence or _DETAILS[self.reason]

    def covers(self, members: Mask) -> bool:
        """Whether it accounts for most of a set's `members` (categories,)."""
        return bool((self.members & members).sum() > _COVERING * members.sum())


def topics(draws: Draws, categories: Categories) -> list[Lookalike]:
    """Return the sets of three items or more that the same people miss, by these `draws` on `categories`."""
    items = categories.items_of(draws.slopes != 0)
    is_topic = (draws.kind == Kind.TOPIC) & (draws.span >= FEWEST_ITEMS)
    lookalikes = []
    for topic in cluster(draws, items, is_topic, FINDING, item_of=np.arange(items.shape[1])):
        members = topic.members[categories.modelled_item]
        lookalikes.append(Lookalike(Reason.TOPIC, members, "any wrong", topic.slope, topic.probability))
    return lookalikes


def item_pairs(draws: Draws, categories: Categories) -> list[Lookalike]:
    """Return the runs of linked items, and the pairs further apart, by these `draws` on `categories`."""
    together = _chances_together(draws, categories)
    later, earlier = np.nonzero(together >= FINDING)
    pairs = np.column_stack([earlier, later])
    are_neighbours = later - earlier <= FARTHEST_LINK

    lookalikes = []
    run_of_item = join_groups(list(pairs[are_neighbours]), len(together))
    for run in range(1, run_of_item.max() + 1):
        in_run = run_of_item == run
        probability = min(together[in_run].max(), 1)
        lookalikes.append(
            Lookalike(Reason.LINKED, in_run[categories.modelled_item], "", probability=probability)
        )
    for first, second in pairs[~are_neighbours]:
        members = np.isin(categories.modelled_item, (first, second))
        lookalikes.append(Lookalike(Reason.PAIR, members, "", probability=together[second, first]))
    return lookalikes


def _chances_together(draws: Draws, categories: Categories) -> Probabilities:
    """Return the share of the draws in which two items go together, as (later item, earlier item).

    A draw can explain that by a link between the two, or by a factor that lies on just them.
    """
    is_pair = draws.span == PAIR
    _, items = np.nonzero(categories.items_of(draws.slopes[is_pair] != 0))
    draw_and_items = np.column_stack([draws.draw[is_pair], items.reshape(-1, 2)])
    _, earlier, later = np.unique(draw_and_items, axis=0).T
    together = draws.linked.copy()
    np.add.at(together, (later, earlier), 1 / draws.n_draws)
    return together


def likings(draws: Draws, categories: Categories) -> list[Lookalike]:
    """Return those of the `categories`' likings, for a letter or a kind of wording, that the `draws` hold."""
    lookalikes = []
    for kind, (name, members) in enumerate(categories.likings.items(), start=Kind.LIKING):
        rows = draws.kind == kind
        probability = len(np.unique(draws.draw[rows])) / draws.n_draws
        if probability < FINDING:
            continue
        slope = draws.slopes[rows][:, members].mean()
        # The names of wordings are phrases, and a letter is a label of one or two characters.
        reason = Reason.WORDING if " " in name else Reason.LETTER
        if slope >= _LEAST_LIKING:
            lookalikes.append(Lookalike(reason, members, name, slope, probability))
    return lookalikes


def filled_endings(draws: Draws, categories: Categories) -> list[Lookalike]:
    """Return a look-alike that counts the sheets which the `draws` take as filled, if they are many.

    It covers none of the `categories`.
    """
    n_filled = int(np.count_nonzero(draws.filling >= _SURELY_FILLED))
    if n_filled < max(_FEWEST_FILLED, _LEAST_SHARE_FILLED * len(draws.filling)):
        return []
    sentence = (
        f"About {counted(n_filled, 'sheet')} had a stretch of one letter or of random marks, as when "
        "time runs out. Those marks were no evidence in the search."
    )
    return [Lookalike(Reason.FILLED, np.zeros_like(categories.is_key), "", sentence=sentence)]


def similar_sheets(sheet_group: Indices, categories: Categories) -> list[Lookalike]:
    """Return a look-alike that counts the sheets with a `sheet_group` (sheets,), if there are any.

    It covers none of the `categories`.
    """
    n_groups = int(sheet_group.max(initial=0))
    if not n_groups:
        return []
    sentence = (
        f"{np.count_nonzero(sheet_group):,} answer sheets, in {counted(n_groups, 'group')}, are more "
        "alike than chance allows. A row entered twice looks the same as a copy."
    )
    return [Lookalike(Reason.SHEETS, np.zeros_like(categories.is_key), "", sentence=sentence)]
