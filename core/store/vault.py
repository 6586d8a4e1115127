"""Encryption of stored secrets, with a key that is kept outside the store."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import BynineError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEY_FILE = "secret.key"


class Vault:
    def __init__(self, home: Path) -> None:
        self._path = home / KEY_FILE

    def seal(self, secret: str) -> str:
        return self._cipher.encrypt(secret.encode()).decode()

    def unseal(self, sealed: str) -> str:
        from cryptography.fernet import InvalidToken

        try:
            if self._key():
                return self._cipher.decrypt(sealed).decode()
        except InvalidToken:
            pass
        raise BynineError(
            f"The stored secrets were encrypted with another key. Put the workspace's {KEY_FILE} "
            f"back in {self._path.parent}, or set BYNINE_SECRET_KEY to its contents."
        )

    def _key(self) -> str | None:
        if key := os.environ.get("BYNINE_SECRET_KEY"):
            return key
        return self._path.read_text("ascii") if self._path.exists() else None

    @cached_property
    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet

        key = self._key()
        if not key:
            key = Fernet.generate_key().decode()
            self._path.touch(mode=0o600)
            self._path.write_text(key, "ascii")
        try:
            return Fernet(key.strip())
        except ValueError:
            raise BynineError(f"The secret key is not the contents of a {KEY_FILE} file.") from None
