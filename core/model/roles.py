"""What an account may do."""

import re
from enum import StrEnum

from core.errors import InputError
from core.model.fields import Frozen, Names


class Role(StrEnum):
    ADMIN = "admin"
    SUPER_USER = "super_user"


class Grants(Frozen):
    """A role and, for a super user, whose sites are theirs."""

    role: Role
    sites: Names = ()
    regions: Names = ()
    indicators: bool = False


def account_name(text: str) -> str:
    name = text.strip().lower()
    # "scheduler" signs the engine's own runs in the history.
    if not re.fullmatch(r"\w[\w.@+'-]{0,199}", name) or name == "scheduler":
        raise InputError(f"'{text}' cannot be an account's name. Use one word or an email address.")
    return name
