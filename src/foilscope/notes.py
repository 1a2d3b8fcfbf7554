"""Things the user should know about a file or a fit, which do not stop the analysis."""

from collections.abc import Iterable
from dataclasses import dataclass

# These kinds undermine results, so they stand above them.
_WARNINGS = {
    *("not_converged", "undeclared_reversed", "wrongly_reversed", "weak_trait", "direction_unknown"),
    *("rare_codes", "weak_link", "scored_already", "export", "sheet", "key_doubt", "attempts"),
    *("other_version", "form_map_slip", "edited", "versions_apart", "unused_items", "case_weights_unused"),
}


@dataclass(frozen=True)
class Note:
    """`kind` is a stable name for scripts. `message` reaches the report, so it names rows, never people."""

    kind: str
    message: str

    @property
    def is_warning(self) -> bool:
        return self.kind in _WARNINGS


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, counting those past the first few."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
