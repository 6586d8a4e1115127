"""A connection that never commits a change, and whose statement another thread can cancel."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from types import ModuleType
from typing import Any

import pyarrow as pa
from sqlalchemy import URL

from core.errors import BynineError
from core.sources import dialects, rows
from core.sources.mssql import options
from core.sources.reader import Partition, missing_driver
from core.sources.values import Column

_UNTRUSTED = (
    "The certificate of the SQL Server on {} could not be verified. Have this machine trust its "
    "issuer, or add TrustServerCertificate=yes to encrypt without verifying. The driver said: {}"
)
# Windows' codes for an untrusted issuer, another host's name and an expired certificate. Elsewhere
# the driver passes on OpenSSL's words, which are never translated.
_BAD_CERTIFICATE = (-2146893019, -2146893022, -2146893016)
# A lost connection looks to the driver like the end of a result. So each query is followed by a
# second one, whose result proves that the first was complete.
_END_MARK = ";\nSELECT @@ERROR"
_CUT_SHORT = "the connection was lost before the last row."
# Error numbers for a view or query that reads something which a snapshot cannot include.
_NOT_IN_A_SNAPSHOT = (3952, 7420, 41332)


class Connection:
    def __init__(self, url: URL, closing: ExitStack) -> None:
        # Use Microsoft's driver unless the URL names another, which may be needed for its DSN, or
        # the user is DOMAIN\user, which only pymssql supports.
        is_microsofts = url.drivername in ("mssql", "mssql+mssqlpython")
        self.has_arrow = is_microsofts and "\\" not in (url.username or "")
        self._driver: Any
        if self.has_arrow:
            self._driver = _connect(url)
            closing.callback(self._driver.close)
        else:
            plain = url.difference_update_query(["snapshot"])
            self._driver = dialects.connect(plain, closing).connection.driver_connection
        self._cursor = self._driver.cursor()
        self._reader: Any = None
        self._is_cancelled = False

    def ask(self, sql: str) -> list[Sequence[Any]]:
        self._cursor.execute(sql + _END_MARK)
        found = list(self._cursor.fetchall())
        self._check_is_whole()
        return found

    def set(self, statement: str) -> None:
        """Run a SET between transactions, since an open one cannot switch to snapshot isolation."""
        self._driver.commit()
        self._cursor.execute(statement)
        self._driver.commit()

    def batches(self, sql: str, columns: Sequence[Column]) -> Partition:
        try:
            self._cursor.execute(sql if self.has_arrow else sql + _END_MARK)
        except Exception as error:
            if getattr(error, "native_error", None) in _NOT_IN_A_SNAPSHOT:
                raise BynineError(
                    "The dataset reads another database, a linked server or a memory-optimised "
                    "table, which a snapshot cannot hold. Add snapshot=no to the connection's URL."
                ) from error
            raise
        if self.has_arrow:
            yield from self._arrow_batches()
        else:
            # Asked for more after the last row, pymssql would go on to the end mark.
            each_row = iter(self._cursor.fetchone, None)
            yield from rows.fetched(lambda count: list(islice(each_row, count)), columns)
            self._check_is_whole()

    def _check_is_whole(self) -> None:
        if not self._cursor.nextset() or [tuple(r) for r in self._cursor.fetchall()] != [(0,)]:
            raise ConnectionError(_CUT_SHORT)

    def _arrow_batches(self) -> Partition:
        """Fetch through Arrow readers, whose fetches can be cancelled.

        A reader has a fixed batch size, so there is one for each size that is used.
        """
        readers: dict[int, Any] = {}  # all are kept, since freeing one would end the result
        small = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}

        def arrays(count: int) -> list[pa.Array]:
            size = 1 << (count.bit_length() - 1)
            if size not in readers:
                readers[size] = self._cursor.arrow_reader(size)
            self._reader = readers[size]
            batch = next(self._reader, None)
            found = [] if batch is None else batch.columns
            return [each.cast(small.get(each.type, each.type)) for each in found]

        try:
            yield from rows.sized(arrays)
        finally:
            self._reader = None
        # Arrow readers discard the end mark, so check the messages. SQLSTATE class 01 is only a
        # warning.
        if self._is_cancelled or any(state[1:3] != "01" for state, _ in self._cursor.messages):
            raise ConnectionError(_CUT_SHORT)
        self.ask("SELECT @@SPID")  # which fails too, if the connection was lost

    def cancel(self) -> None:
        """Cancel in a thread, since the call waits for the server. pymssql cannot cancel at all."""
        self._is_cancelled, reader = True, self._reader

        def ask_to_stop() -> None:
            with suppress(Exception):
                (self._cursor.cancel if reader is None else reader.close)()

        thread = threading.Thread(target=ask_to_stop, daemon=True)
        thread.start()
        thread.join(1)


def _connect(url: URL) -> Any:
    chosen, driver = options.of(url), _driver()
    try:
        return driver.connect(timeout=chosen.login_seconds, **chosen.keys)
    except Exception as error:
        message = str(error).rpartition("Provider: ")[2]
        if getattr(error, "native_error", None) in _BAD_CERTIFICATE or "certificate" in message:
            raise BynineError(_UNTRUSTED.format(chosen.keys["Server"], message)) from error
        raise


def _driver() -> ModuleType:
    try:
        import mssql_python
    except ModuleNotFoundError:
        raise missing_driver("mssql") from None
    mssql_python.pooling(enabled=False)  # a pooled session would keep our isolation level
    return mssql_python
