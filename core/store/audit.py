"""Who did what, when, and with which values."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel


class AuditEntry(SQLModel, table=True):
    __tablename__ = "audit"

    id: int | None = Field(default=None, primary_key=True)
    at: datetime = Field(index=True)
    who: str = Field(index=True)
    action: str = Field(index=True)
    target: str
    details: dict[str, Any] = Field(sa_type=JSON)
