"""Things the user should know about a file or a fit, which do not stop the analysis."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """`kind` is a stable name for scripts. `message` reaches the report, so it names rows, never people."""

    kind: str
    message: str


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, counting those past the first few."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
