"""Password hashes, with argon2."""

import threading
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from core.errors import InputError

SHORTEST, LONGEST = 10, 1000

# Each hash takes 64 MB, so a burst of sign-ins must queue.
_TURNS = threading.Semaphore(2)


def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise InputError(f"A password has {SHORTEST} to {LONGEST:,} characters.")
    with _TURNS:
        return PasswordHasher().hash(password)


def matches(stored: str | None, password: str) -> bool:
    """With no hash it takes just as long, so timing does not show which accounts exist."""
    against = stored or _decoy()
    try:
        with _TURNS:
            return PasswordHasher().verify(against, password[:LONGEST]) and stored is not None
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    return hashed("never accepted")
