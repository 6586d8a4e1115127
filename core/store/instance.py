"""Telling a workspace from a copy of it, although both have the same id.

The store remembers where it is. When it finds itself somewhere else, it works out whether it was
moved or copied. A store that is moved, or restored to take over, succeeds the earlier one and
inherits its warehouse tables. A copy starts a branch of its own, and owns none of them.
"""

import json
import socket
import time
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from sqlmodel import Session

from core.store import key_values
from core.store.database import Store

WORKSPACE_ID = "workspace_id"
UPGRADED = "upgraded-"  # starts the id of a workspace that was in use with bynine 0.1
_INSTANCE, _PLACE = "instance", "store_place"


class Instance(NamedTuple):
    """One of the stores that share a workspace id.

    A store owns what was written on its own branch, by itself or by an earlier instance.
    """

    branch: str  # empty if the store was restored from a backup that had no branch yet
    began: int  # in nanoseconds since 1970


class _Place(NamedTuple):
    machine: str
    name: str  # the path of a SQLite file, or the name of a PostgreSQL database
    # It differs in a copy, but survives renaming a folder, a new host name and a failover.
    serial: str


def current(store: Store) -> Instance:
    """This store's instance. A store that is new, moved or copied is given one."""
    with store.read() as session:
        place = _place(store, session)
        if (instance := _stored_instance(session)) and _stored_place(session) == place:
            return instance
    with store.write() as session:
        instance, last_place = _stored_instance(session), _stored_place(session)
        if instance is None or (last_place and _is_copy(store, session, last_place, place)):
            instance = _begin(session, _new_branch())
        elif last_place and last_place.serial != place.serial:
            instance = _begin(session, instance.branch)
        key_values.put(session, _PLACE, json.dumps(place))
    return instance


def succeed(session: Session) -> None:
    """For a store that bynine itself restores or moves."""
    earlier = _stored_instance(session)
    _begin_anywhere(session, earlier.branch if earlier else "")


def branch_off(session: Session, *, shares_warehouse: bool) -> None:
    """For a store that bynine restores as a copy."""
    _begin_anywhere(session, _new_branch())
    if shares_warehouse:  # an upgraded workspace would adopt the tables that have no owner yet
        id = key_values.get(session, WORKSPACE_ID) or ""
        key_values.put(session, WORKSPACE_ID, id.removeprefix(UPGRADED))


def _new_branch() -> str:
    return uuid4().hex[:8]


def _begin_anywhere(session: Session, branch: str) -> None:
    """Forget the store's place too, so that it is not taken for a copy where it is next opened."""
    _begin(session, branch)
    key_values.put(session, _PLACE, "")


def _begin(session: Session, branch: str) -> Instance:
    earlier = _stored_instance(session)
    instance = Instance(branch, max(time.time_ns(), earlier.began + 1 if earlier else 0))
    key_values.put(session, _INSTANCE, json.dumps(instance))
    return instance


def _is_copy(store: Store, session: Session, last: _Place, place: _Place) -> bool:
    """Whether the store that was at the last place may still exist, besides this one."""
    if last.serial == place.serial:
        return False
    if last.machine != place.machine:
        return True  # from here, a move to another machine looks the same as a copy
    if last.name == place.name:
        return False
    if store.is_sqlite:
        try:
            return Path(last.name).exists()
        except PermissionError:  # another user's folder
            return True
    query = "SELECT 1 FROM pg_database WHERE datname = %s"
    return session.connection().exec_driver_sql(query, (last.name,)).first() is not None


def _place(store: Store, session: Session) -> _Place:
    if store.is_sqlite:
        path = Path(str(store.url.database))
        return _Place(socket.gethostname(), str(path), str(path.stat().st_ino))
    # A dump gives a table a new oid, and `CREATE DATABASE ... TEMPLATE` needs a new name.
    query = "SELECT current_database(), 'workspace_value'::regclass::oid"
    database, oid = session.connection().exec_driver_sql(query).one()
    return _Place(f"{store.url.host}:{store.url.port or 5432}", database, f"{database} {oid}")


def _stored_instance(session: Session) -> Instance | None:
    text = key_values.get(session, _INSTANCE)
    return Instance(*json.loads(text)) if text else None


def _stored_place(session: Session) -> _Place | None:
    text = key_values.get(session, _PLACE)
    return _Place(*json.loads(text)) if text else None
