"""Values that may hold a secret. Printing one shows its masked form."""

import os
import re
from typing import Any
from urllib.parse import unquote

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from core.errors import InputError
from core.model.connection_strings import as_url

MASK = "***"

_PASSWORD = re.compile(r"^(\w[\w+.-]*://[^:/]*:)(.+)(?=@[^@]*$)")
_SECRET_OPTION = re.compile(
    r"([?&;](?:\w*(?:pass|pwd|secret|token)\w*|private_key|service_account_key|odbc_connect|dsn)=)"
    r"([^&]+)",
    re.I,
)


class Secret:
    """A secret, given either as the value itself or as `env:NAME` for an environment variable."""

    def __init__(self, given: str) -> None:
        self.given = given

    @property
    def variable(self) -> str | None:
        return self.given.removeprefix("env:") if self.given.startswith("env:") else None

    def reveal(self) -> str:
        if self.variable is None:
            return self.given
        if not (value := os.environ.get(self.variable)):
            raise InputError(f"The environment variable {self.variable} is not set.")
        return value

    def scrub(self, text: str) -> str:
        """The text with this secret masked wherever it appears."""
        value = self.given if self.variable is None else os.environ.get(self.variable, "")
        for part in self._secret_parts(value):
            for spelling in filter(None, (part, unquote(part))):
                # A short password such as "a" must not blank out letters inside other words.
                edge = r"\w" if len(spelling) < 8 else r"\Z."
                text = re.sub(
                    rf"(?<!{edge}){re.escape(spelling)}(?!{edge})", MASK, text, flags=re.S
                )
        return text

    def _secret_parts(self, value: str) -> list[str]:
        return [value, value.partition("://")[2]]

    def _masked(self) -> str:
        scheme, found, _ = self.given.partition("://")
        return f"{scheme}://{MASK}" if found else MASK

    def __str__(self) -> str:
        return self._masked() if self.variable is None else self.given

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other.given == self.given

    def __hash__(self) -> int:
        return hash(self.given)

    @classmethod
    def _read(cls, value: object) -> "Secret":
        given = value.given if isinstance(value, Secret) else value
        if not isinstance(given, str) or given.strip() in ("", "env:"):
            raise ValueError("Give the value, or env:NAME to read it from the environment.")
        return cls(given.strip())

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls._read, serialization=core_schema.to_string_ser_schema()
        )


class DatabaseUrl(Secret):
    """A database URL, of which only the credentials are secret.

    A SQL Server connection string is accepted too, and converted to a URL.
    """

    def __init__(self, given: str) -> None:
        super().__init__(as_url(given))

    def reveal(self) -> str:
        return as_url(super().reveal())

    def _secret_parts(self, value: str) -> list[str]:
        value = as_url(value)
        return [m[2] for pattern in (_PASSWORD, _SECRET_OPTION) for m in pattern.finditer(value)]

    def _masked(self) -> str:
        return _SECRET_OPTION.sub(rf"\1{MASK}", _PASSWORD.sub(rf"\1{MASK}", self.given))

    @classmethod
    def _read(cls, value: object) -> Secret:
        url = super()._read(value)
        if url.variable is None and not re.match(r"\w[\w+]*://", url.given):
            raise ValueError("Give a URL such as postgresql://user@host/db, or env:NAME.")
        return url
