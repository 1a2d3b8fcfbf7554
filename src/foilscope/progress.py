"""How long computations report their progress."""

from collections.abc import Callable

# Called with the stage's name, the steps done, and the steps in all (None while unknown).
Progress = Callable[[str, int, int | None], None]


def silent(stage: str, done: int, total: int | None) -> None:
    """The default: report nothing."""
