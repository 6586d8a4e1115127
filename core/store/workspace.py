"""One installation: its folder, store, clock and current definitions."""

import os
from contextlib import closing
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlmodel import Session

from core import libpq
from core.errors import BynineError, InputError
from core.model.definitions import Definitions
from core.model.secrets import DatabaseUrl
from core.model.sources import DEFAULT_LOCK_TIMEOUT, Connection
from core.store import definitions, instance, key_values, schema
from core.store.database import Store
from core.store.vault import Vault
from core.timing.clock import Clock, DatabaseClock, system_clock

STORE_FILE = "bynine.sqlite"
MOVED_FILE = "before-the-move.sqlite"
DEMO_FOLDER = "demo"


def default_home() -> Path:
    from platformdirs import user_data_path

    return Path(os.environ.get("BYNINE_HOME") or user_data_path("bynine", appauthor=False))


def _has_store(home: Path) -> bool:
    return bool(os.environ.get("BYNINE_DATABASE_URL")) or (home / STORE_FILE).exists()


def is_in_use(home: Path) -> bool:
    return _has_store(home) or (home / MOVED_FILE).exists()


def parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InputError("That is not a database URL, such as postgresql://user@host/db.") from None
    # The rest of such a password would be taken for the host, and shown in every error.
    if url.password and "@" in f"{url.host}{url.database}":
        raise InputError("In a database URL, write an @ in the password as %40.")
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def anchored(url: str) -> str:
    """Make a file URL's path absolute, so that every process opens the same file."""
    if not url.startswith(("sqlite", "duckdb")) or not (path := parse_url(url).database):
        return url
    if Path(path).is_absolute():
        return url
    options = "".join(url.partition("?")[1:])
    return f"{url.partition(':')[0]}:///{Path(path).expanduser().resolve().as_posix()}{options}"


class Workspace:
    """A workspace, safe to share between threads. Opening one creates or migrates its store."""

    def __init__(
        self, home: Path, clock: Clock = system_clock, database_url: str | None = None
    ) -> None:
        self.home = home.resolve()
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.vault = Vault(self.home)
        self.store = Store(
            parse_url(database_url)
            if database_url
            else URL.create("sqlite", database=str(self.home / STORE_FILE))
        )
        # Machines that share a store use the store's clock, so their own clocks need not agree.
        is_shared = clock is system_clock and not self.store.is_sqlite
        self.now: Clock = DatabaseClock(lambda: _time_at(self.store.url)) if is_shared else clock
        self._store_place = database_at(self.store.url)
        self._cached: tuple[str | None, Definitions] | None = None
        try:
            schema.migrate(self.store)
        except DatabaseError as error:
            raise BynineError(f"The store in {self.home} cannot be read: {error.orig}") from error

    @classmethod
    def open(cls, home: Path | None = None, *, create: bool = False) -> "Workspace":
        """The workspace that the environment points at."""
        home = home or default_home()
        if not _has_store(home):
            if (home / MOVED_FILE).exists():
                raise InputError("This workspace has moved to PostgreSQL. Set BYNINE_DATABASE_URL.")
            if not create:
                raise InputError(f"There is no workspace in {home}. {_ways_to_start(home)}")
        return cls(home, database_url=os.environ.get("BYNINE_DATABASE_URL"))

    def definitions(self, session: Session | None = None) -> Definitions:
        """The current definitions: the same object until someone changes them."""
        if session is None:
            with self.store.read() as own:
                return self.definitions(own)
        revision, cached = definitions.revision(session), self._cached
        if cached is None or cached[0] != revision:
            cached = self._cached = (revision, definitions.load(session, self.vault))
        return cached[1]

    @cached_property
    def id(self) -> str:
        """The workspace's id.

        A backup or a move keeps it, but a workspace file does not hold it.
        """
        with self.store.read() as session:
            return key_values.get(session, instance.WORKSPACE_ID) or ""

    @cached_property
    def instance(self) -> instance.Instance:
        """What tells this workspace from a copy that has the same id. It may write to the store."""
        return instance.current(self.store)

    @property
    def is_upgraded(self) -> bool:
        """Whether it was in use with bynine 0.1."""
        return self.id.startswith(instance.UPGRADED)

    @cached_property
    def is_demo(self) -> bool:
        with self.store.read() as session:
            return key_values.get(session, "demo") is not None

    @property
    def package_folder(self) -> Path:
        return Path(self.definitions().settings.package_folder or self.home / "packages")

    @property
    def warehouse_url(self) -> URL:
        return self.warehouse_of(self.definitions())

    def warehouse_of(self, defined: Definitions) -> URL:
        """The warehouse's URL, which carries its other settings too."""
        settings = defined.warehouse
        if not settings.url:
            return URL.create("duckdb", database=str(self.home / "warehouse.duckdb"))
        url, options = parse_url(settings.url.reveal()), {}
        if url.get_backend_name() != "postgresql":
            if settings.schema:
                raise InputError("Only a PostgreSQL warehouse takes a schema.")
            return url
        if settings.schema:
            options[libpq.SCHEMA] = settings.schema
        if settings.lock_timeout != DEFAULT_LOCK_TIMEOUT:
            options[libpq.LOCK_SECONDS] = str(settings.lock_timeout.total_seconds())
        return url.update_query_dict(options)

    def source_url(self, connection: Connection) -> URL:
        """The connection's URL with its secret in place. The store itself is refused."""
        url = parse_url(connection.url.reveal())
        if database_at(url) == self._store_place:
            raise InputError("The workspace's own store cannot be a connection.")
        return url

    def source_address(self, connection: Connection) -> str:
        """The connection's resolved URL, without its user name and password."""
        url = self.source_url(connection)._replace(username=None, password=None)
        return str(DatabaseUrl(str(url)))

    def close(self) -> None:
        self.store.close()


def _ways_to_start(home: Path) -> str:
    if (home / DEMO_FOLDER / STORE_FILE).exists():
        return f'Make one with `bynine up`, or use the demo\'s: --home "{home / DEMO_FOLDER}"'
    return (
        "Make one with `bynine apply FILE`, `bynine mirror URL` or `bynine up`, "
        "or try `bynine demo`."
    )


def _time_at(url: URL) -> datetime:
    # Use a new connection: the caller may hold the write lock while every pooled connection waits
    # for it.
    with closing(Store(url)) as store, store.read() as session:
        now: datetime = (
            session.connection().exec_driver_sql("SELECT clock_timestamp()").scalar_one()
        )
    return now.astimezone(UTC)


def database_at(url: URL) -> object:
    """A value that is equal for two URLs that name the same file, or host, port and database."""
    if url.get_backend_name() == "sqlite":
        return Path((url.database or "").removeprefix("file:")).resolve()
    host = "localhost" if url.host in (None, "127.0.0.1", "::1") else str(url.host).lower()
    return (url.get_backend_name(), host, url.port or 5432, url.database)
