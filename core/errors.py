"""Errors whose message is fit to show: what was wrong, where, and what to do next."""

import errno
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Literal

logger = logging.getLogger("bynine")

ABANDONED_READ = "bynine-abandoned-read"  # the name of a thread that waits for a driver to give up

_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)

_last_said: dict[str, str] = {}


class BynineError(Exception):
    """The work could not be done."""

    can_pass = False  # whether it is transient: a later try may work with no person's help
    # The kind and name of the server at fault; see `blaming`.
    culprit: tuple[str, str] | None = None


class InputError(BynineError, ValueError):
    """Bad input, with every problem found. Nothing was changed."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class NotFoundError(InputError):
    """A name or id that does not exist."""


class TransientError(BynineError):
    """The network, or a busy or restarting server, is to blame. A step retries it by default."""

    can_pass = True


class OverdueError(BynineError):
    """Something that a step waited for has not arrived. There is no quick retry after a wait."""

    can_pass = True


class StaleError(InputError):
    """The entry that a form was editing has changed since the form was opened."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} has changed since this form was opened, so nothing was saved.")


class UnconfirmedError(InputError):
    """The change has effects, listed as its problems, that the user has yet to see."""


class ForbiddenError(BynineError):
    """The caller's role or sites do not allow this."""


def can_pass(error: BaseException | None) -> bool:
    """Whether the error is transient: it or a cause says so, or a full disk caused it."""
    while error is not None:
        if error.can_pass if isinstance(error, BynineError) else _is_full_disk(error):
            return True
        error = error.__cause__
    return False


def _is_full_disk(error: BaseException) -> bool:
    """Whether it means a full disk. DuckDB gives no errno, but quotes the system's message."""
    code = error.errno if isinstance(error, OSError) else None
    return any(code == full or os.strerror(full) in str(error) for full in _FULL_DISK)


def check_confirmed(effects: Sequence[str], confirmed: Collection[str] | None) -> None:
    """Raise unless every effect is confirmed. None skips the check, as for a script."""
    if confirmed is not None and not set(effects) <= set(confirmed):
        raise UnconfirmedError(*effects)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_lower = {each.lower(): each for each in known}
    close = get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""


def unknown(kind: str, name: str, known: Iterable[str]) -> NotFoundError:
    return NotFoundError(f"There is no {kind} '{name}'.{suggestion(name, known)}")


@contextmanager
def blaming(kind: Literal["connection", "warehouse"], name: str) -> Iterator[None]:
    """Attribute errors to a shared server, so that every step's failure makes one problem."""
    try:
        yield
    except BynineError as error:
        error.culprit = error.culprit or (kind, name)
        raise


@contextmanager
def log_errors(what: str) -> Iterator[None]:
    """Log an exception instead of raising it. A repeat of the same error is not logged again."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        if _last_said.get(what) != cause:
            logger.warning("%s failed, and will be tried again. %s", what, cause)
            logger.debug("Its traceback", exc_info=True)
        _last_said[what] = cause
    else:
        _last_said.pop(what, None)
