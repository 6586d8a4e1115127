"""Which reader a URL gets, and its driver's errors in plain words."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sqlalchemy import URL

from core.errors import BynineError, InputError, TransientError
from core.model.secrets import DatabaseUrl
from core.sources.reader import FilteredError, Snapshot, has_native_reader
from core.sources.transient import can_pass, is_transient


def open_snapshot(url: URL, closing: ExitStack) -> Snapshot:
    """Open a snapshot. Readers are imported on use, since drivers are slow to load or optional."""
    backend = url.get_backend_name()
    if backend == "sqlite":
        from core.sources.sqlite import SqliteSnapshot

        return SqliteSnapshot(url, closing)
    if has_native_reader(url) and backend == "postgresql":
        from core.sources.postgres.snapshot import PostgresSnapshot

        return PostgresSnapshot(url, closing)
    if has_native_reader(url) and backend == "mssql":
        from core.sources.mssql.snapshot import MssqlSnapshot

        return MssqlSnapshot(url, closing)
    if has_native_reader(url):
        from core.sources.mysql.reader import MysqlSnapshot

        return MysqlSnapshot(url, closing)
    from core.sources.generic import GenericSnapshot

    return GenericSnapshot(url, closing)


@contextmanager
def translate_errors(url: URL) -> Iterator[None]:
    """Turn any driver's error into a BynineError, with the password masked."""
    try:
        yield
    except BynineError:
        raise
    except Exception as error:
        odd = re.search(r"unexpected keyword argument '(.*?)'", str(error))
        if odd and odd[1] in url.query:
            raise InputError(
                f"The driver knows no option '{odd[1]}'. Take it out of the URL."
            ) from None
        if _is_row_security(error):
            raise FilteredError(
                "Row-level security applies to the connection's user "
                f"({_driver_message(error, url)})",
                "Use a role that has BYPASSRLS",
            ) from error
        kind = TransientError if is_transient(error, url) else BynineError
        failure = kind(f"{_place(url)} could not be read: {_driver_message(error, url)}")
        failure.can_pass = failure.can_pass or can_pass(error, url)
        raise failure from error


def _is_row_security(error: Exception) -> bool:
    """Whether row security refused the query.

    The SQLSTATE is that of any missing privilege, and the message may be translated, so this goes
    by the server's source function.
    """
    details = getattr(getattr(error, "orig", None) or error, "diag", None)
    return getattr(details, "source_function", None) == "check_enable_rls"


def _place(url: URL) -> str:
    server = f" on {url.host}{f':{url.port}' if url.port else ''}" if url.host else ""
    return f"The database '{url.database}'{server}" if url.database else f"The database{server}"


def _driver_message(error: Exception, url: URL) -> str:
    cause = getattr(error, "orig", None) or error
    # PyMySQL gives a number and a message, and pymssql may nest the pair or give bytes.
    parts = cause.args[0] if cause.args and isinstance(cause.args[0], tuple) else cause.args
    message = parts[1] if len(parts) == 2 and isinstance(parts[0], int) else cause
    text = (
        message.decode(errors="replace") if isinstance(message, bytes) else str(message)
    ) or repr(cause)
    # Cut the part that quotes our own SQL, which the user never wrote.
    text = re.split(r"\n(?:LINE \d|Query was|query:)|\. Query was|\. SQLSTATE", text, flags=re.I)[0]
    text = re.sub(r"^(?:[A-Z_]+: )?(?:\[\w+\] )?(?:Failed to prepare query: )?", "", text)
    text = re.sub(r"^Driver Error: .*?DDBC Error: (?:\[[\w .]+\])*", "", text)
    return DatabaseUrl(url.render_as_string(hide_password=False)).scrub(" ".join(text.split()))
