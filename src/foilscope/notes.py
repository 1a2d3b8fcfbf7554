"""Things the user should know about a file or a fit, which do not stop the analysis."""

from collections.abc import Iterable
from dataclasses import dataclass

# Notes of these kinds cast doubt on the results, so they are shown above them, as warnings.
_WARNINGS = {
    *("not_converged", "undeclared_reversed", "wrongly_reversed", "weak_trait", "direction_unknown"),
    *("rare_codes", "weak_link", "scored_already", "export", "sheet", "key_doubt", "attempts"),
    *("other_version", "form_map_slip", "edited", "versions_apart", "unused_items", "case_weights_unused"),
    *("wrong_version", "key_slip", "short_lines", "distractors_moved", "ids_respelt"),
}


@dataclass(frozen=True)
class Note:
    """One thing to know.

    kind     a stable name, for scripts
    message  a sentence for the user. It reaches the report, so it names rows and never people
    """

    kind: str
    message: str

    @property
    def is_warning(self) -> bool:
        """Whether the note casts doubt on the results."""
        return self.kind in _WARNINGS


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join the `names` for a message. Those past the first `most` are only counted."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, one: str, many: str = "") -> str:
    """Write a `count` with its noun, as in "1,200 items". `many` is the plural, if not `one` with an s."""
    plural = many or f"{one}s"
    return f"{count:,} {one if count == 1 else plural}"
