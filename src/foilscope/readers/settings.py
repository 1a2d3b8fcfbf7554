"""What the user has said about a file. `read` documents each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from foilscope.responses import Item, Missing


@dataclass(frozen=True)
class Settings:
    id: str | None = None
    group: str | None = None
    occasion: str | None = None
    cluster: str | None = None
    form: str | None = None
    items: Sequence[str] = ()
    ignore: Sequence[str] = ()
    only: Mapping[str, Sequence[str]] = field(default_factory=dict)
    missing: Mapping[str, Missing] = field(default_factory=dict)
    positions: str | None = None
    area: str | None = None
    attempts: str | None = None
    pool_forms: bool = False
    scale: bool = False
    expect: Sequence[Item] = ()
    # What the key tells the layouts: the items that it names, and how many it has.
    keyed: Sequence[str] = ()
    key_length: int | None = None
    # Whether the first row is the key; None leaves that to the evidence.
    first_row_is_key: bool | None = None

    @property
    def person_columns(self) -> list[str]:
        """The columns that the user has given a part other than that of an item."""
        chosen = [self.id, self.group, self.occasion, self.cluster, self.form, *self.only]
        return [name for name in chosen if name is not None]

    @property
    def known_items(self) -> list[str]:
        return [*self.keyed, *(item.name for item in self.expect)]
