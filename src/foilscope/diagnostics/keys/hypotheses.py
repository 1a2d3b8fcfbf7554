"""What may be true of each item's key."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.responses import Item

# With fewer answers to an item, or fewer keyed items, the posterior would only repeat the prior.
MIN_PERSONS = 10
MIN_ITEMS = 5
# Only this many of the most chosen distractors can be proposed, since the cost grows with its fourth power.
_MOST_CANDIDATES = 6


class Kind(IntEnum):
    """What a hypothesis says of the key."""

    SOUND = 0  # The key is right.
    OTHER_KEY = 1  # Another option is right instead.
    TWO_KEYS = 2  # Another option is right as well.


@dataclass(frozen=True)
class Hypotheses:
    """The hypotheses about all items that can be judged, item after item.

    An item's options are gathered into categories: first its key or keys, then each candidate for another
    key, then the pool of all other wrong answers.

    item, kind  (hypotheses,)
    option      (hypotheses,) the option proposed, or 0 where none is
    share       (hypotheses,) its part of the prior of its kind, which the item's candidates divide equally
    chance      (hypotheses,) that a blind guess is right
    right, wrong, pool  (hypotheses, categories); `wrong` includes the pool
    categories  (items, options) each option's category, or -1
    """

    item: Ints
    kind: Ints
    option: Ints
    share: Floats
    chance: Floats
    right: Mask
    wrong: Mask
    pool: Mask
    categories: Ints

    @classmethod
    def about(cls, items: Sequence[Item], counts: Floats) -> "Hypotheses":
        """The hypotheses about these items, given how many chose each option, as `counts` (items, options).

        The pooled answers of a typed item are never proposed.
        """
        categories = np.full(counts.shape, -1)
        pools = np.zeros(len(items), dtype=int)
        # For each hypothesis: its item, kind and option, that option's category, and how many are right.
        rows = []
        enough_items = sum(bool(item.key) for item in items) >= MIN_ITEMS
        for place, item in enumerate(items):
            distractors = [c for c, label in enumerate(item.options) if label not in (*item.key, item.pooled)]
            if not (enough_items and item.key and distractors and counts[place].sum() >= MIN_PERSONS):
                continue
            by_count = np.argsort(-counts[place, distractors], kind="stable")
            candidates = np.array(distractors)[by_count[:_MOST_CANDIDATES]]
            pools[place] = len(candidates) + 1
            own = categories[place, : len(item.options)]
            own[:] = np.where(item.is_key, 0, pools[place])
            own[candidates] = 1 + np.arange(len(candidates))

            n_keys = len(item.key)
            rows += [(place, Kind.SOUND, 0, 0, n_keys)]
            rows += [(place, Kind.OTHER_KEY, c, own[c], 1) for c in candidates]
            if n_keys + 1 < len(item.options):
                rows += [(place, Kind.TWO_KEYS, c, own[c], n_keys + 1) for c in candidates]

        places, kind, option, category, n_right = np.array(rows, dtype=int).reshape(-1, 5).T
        every_category = np.arange(max(categories.max(), 0) + 1)
        right = every_category == category[:, None]
        right[:, 0] = kind != Kind.OTHER_KEY
        wrong = ~right & (every_category <= categories.max(axis=1)[places, None])
        pool = wrong & (every_category == pools[places, None])
        chance = n_right / np.array([len(item.options) for item in items])[places]
        share = np.where(kind == Kind.SOUND, 1, 1 / (pools[places] - 1))
        return cls(places, kind, option, share, chance, right, wrong, pool, categories)

    def keeping(self, kept: Mask | slice) -> "Hypotheses":
        """Some of the hypotheses."""
        by_row = (field.name for field in fields(self) if field.name != "categories")
        return replace(self, **{name: getattr(self, name)[kept] for name in by_row})

    def by_category(self, counts: Floats) -> Floats:
        """Counts (items, strata, options) as (items, strata, categories)."""
        members = self.categories[:, :, None] == np.arange(self.right.shape[1])
        return counts @ members
