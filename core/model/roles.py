from enum import StrEnum


class Role(StrEnum):
    ADMIN = "admin"
    SUPER_USER = "super_user"
