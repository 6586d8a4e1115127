"""Single named values about the workspace."""

from sqlmodel import Field, Session, SQLModel


class Value(SQLModel, table=True):
    __tablename__ = "workspace_value"

    name: str = Field(primary_key=True)
    text: str


def get(session: Session, name: str) -> str | None:
    row = session.get(Value, name)
    return row.text if row else None


def put(session: Session, name: str, text: str) -> None:
    session.merge(Value(name=name, text=text))
