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

    can_pass = False  # whether trying again later may work, with no person's help
    culprit: tuple[str, str] | None = None  # see `blaming`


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
    """What a step waited for has not come. It has waited already, so it does not retry at once."""

    can_pass = True


class StaleError(InputError):
    """What a form opened on has changed since."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} has changed since this form was opened, so nothing was saved.")


class UnconfirmedError(InputError):
    """The change has effects, listed as its problems, that the user has yet to see."""


class ForbiddenError(BynineError):
    """The caller's role or sites do not allow this."""


def can_pass(error: BaseException | None) -> bool:
    """Whether trying again later may work: the error says so, or a full disk is behind it."""
    while error is not None:
        if error.can_pass if isinstance(error, BynineError) else _is_full_disk(error):
            return True
        error = error.__cause__
    return False


def _is_full_disk(error: BaseException) -> bool:
    """DuckDB gives no code, but quotes the system's words for it."""
    code = error.errno if isinstance(error, OSError) else None
    return any(code == full or os.strerror(full) in str(error) for full in _FULL_DISK)


def check_confirmed(effects: Sequence[str], confirmed: Collection[str] | None) -> None:
    """With None there is nobody to ask, as in a script."""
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
    """Put an error down to a server that many steps share, so that they make one problem."""
    try:
        yield
    except BynineError as error:
        error.culprit = error.culprit or (kind, name)
        raise


@contextmanager
def log_errors(what: str) -> Iterator[None]:
    """Log a failure in place of raising it, once for as long as it keeps happening."""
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
