"""Bringing a store up to this version's tables."""

import pkgutil
from importlib import import_module
from pathlib import Path

from sqlalchemy import Connection, MetaData, inspect
from sqlmodel import SQLModel

from core.errors import BynineError
from core.store.database import Store

_MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(store: Store) -> None:
    """Apply any migration that the store lacks. Alembic is imported only when there is one."""
    revisions = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
    with store.read() as session:
        current = _revision(session.connection())
    if current == revisions[-1]:
        return
    if current is not None and current not in revisions:
        raise BynineError(
            f"This workspace was written by a newer bynine (store format {current}; this one reads "
            f"up to {revisions[-1]}). Upgrade bynine to open it."
        )

    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    with store.write() as session:
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "head")


def all_tables() -> MetaData:
    for module in pkgutil.iter_modules([str(_MIGRATIONS.parent)]):
        import_module(f"core.store.{module.name}")
    return SQLModel.metadata


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
