"""The one error and the one warning that users are meant to see."""


class InputError(ValueError):
    """Input or usage that the user can mend. The message names the file, the place and the cause."""


class ConvergenceWarning(UserWarning):
    """A fit reached its limit of iterations before its stopping rule was met."""
