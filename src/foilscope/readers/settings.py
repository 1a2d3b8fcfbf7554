"""What the user has said about a file, with the key and the other files that come with it loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from foilscope.readers.table import Table
from foilscope.responses import Item, Missing


@dataclass
class Entry:
    """One item of a key file.

    item       its name, or "" in a key that goes by position
    labels     the right answers as written; one may still hold several, as in `A|B`
    options    label -> text, where the key lists them; `n_options` where it only counts them
    form       the version to which the entry applies, or "" for all
    points     what a right answer earns, and `penalty` what a wrong one loses
    credit     the points of the options that are partly right
    tolerance  how far a typed number may be from the key
    """

    item: str
    labels: list[str]
    stem: str = ""
    options: dict[str, str] = field(default_factory=dict)
    n_options: int | None = None
    dropped: bool = False
    form: str = ""
    points: float | None = None
    penalty: float = 0.0
    credit: dict[str, float] = field(default_factory=dict)
    tolerance: float | None = None


@dataclass
class Placement:
    """An item on one form. `options` turns that form's letters into the item's own options."""

    item: str
    options: dict[str, str] = field(default_factory=dict)


# Form -> position on that form -> the item there.
FormMap = dict[str, dict[str, Placement]]
# The label of a rating scale's option -> its points.
Weights = dict[str, float]


@dataclass(frozen=True)
class Settings:
    """`read` documents each field, but for these two.

    first_row_is_key  None if the user has said nothing of a key
    form_items        the items in their order on this form, if a key that comes beside a model names them
    """

    key: Sequence[Entry]
    first_row_is_key: bool | None
    id: str | None
    group: str | None
    occasion: str | None
    cluster: str | None
    form: str | None
    case_weights: str | None
    columns: Mapping[str, str]
    layout: str | None
    people: Table | None
    items: Sequence[str]
    ignore: Sequence[str]
    only: Mapping[str, Sequence[str]]
    attempts: str | None
    missing: Mapping[str, Missing]
    n_options: int | None
    forms: FormMap | None
    pool_forms: bool
    positions: str | None
    area: str | None
    scale: bool
    weights: Weights | None
    reverse: Sequence[str]
    rekey: Mapping[Any, Any]
    accept: Mapping[Any, Any]
    drop: Sequence[str]
    expect: Sequence[Item]
    form_items: Sequence[str]

    @property
    def person_columns(self) -> list[str]:
        """The columns that the user has given a part other than that of an item."""
        chosen = [self.id, self.group, self.occasion, self.cluster, self.form, self.case_weights, *self.only]
        return [name for name in chosen if name is not None]

    @property
    def known_items(self) -> list[str]:
        """The columns that the key or the model names. Under a form map, the key names no columns."""
        keyed = [] if self.forms else [entry.item for entry in self.key if entry.item]
        return [*keyed, *(item.name for item in self.expect)]

    @property
    def key_length(self) -> int | None:
        """How many items everyone has, if the key tells."""
        if self.forms or any(entry.form for entry in self.key):
            return None
        return len(self.key) or len(self.form_items) or None
