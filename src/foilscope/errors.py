"""The errors and the warning that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input or usage that the user can mend. The message names the file, the place and the cause."""


class NotApplicable(InputError):
    """Sound responses on which one method cannot run. A whole analysis goes on without that method."""


class ConvergenceWarning(UserWarning):
    """A fit reached its limit of iterations before its stopping rule was met."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a `source`, such as a file, before the message of an InputError that arises inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def explained(error: Exception) -> str:
    """Return an `error`'s message for a user. For one of the system's, that is the file and its fault."""
    if not isinstance(error, OSError):
        return str(error)
    path = error.filename2 or error.filename
    if not path:
        return str(error)
    advice = " If another program has it open, close it there." if isinstance(error, PermissionError) else ""
    return f"{path}: {error.strerror}.{advice}"
