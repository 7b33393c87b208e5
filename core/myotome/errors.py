"""The errors that reach a user as one message, without a traceback."""

from collections.abc import Iterable


class MyotomeError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy."""


class Cancelled(Exception):
    """The user stopped the work."""


def unknown_choice(what: str, given: object, choices: Iterable[object]) -> MyotomeError:
    listed = ", ".join(str(choice) for choice in choices) or "there are none yet"
    return MyotomeError(f"There is no {what} called '{given}'. Choices: {listed}.")


def describe(error: MyotomeError | OSError) -> str:
    """The message to show for a user's mistake, or for trouble with the disk."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
