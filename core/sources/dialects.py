"""Connections through SQLAlchemy, and the SQL that differs between databases."""

import re
from contextlib import ExitStack
from dataclasses import dataclass

from sqlalchemy import URL, Connection, Dialect, Inspector, NullPool, create_engine, literal, types
from sqlalchemy.exc import NoSuchModuleError

from core import libpq
from core.errors import InputError, unknown
from core.model.connection_strings import plain_key
from core.sources.reader import (
    CONNECT_SECONDS,
    TableName,
    has_native_reader,
    missing_driver,
    spellings,
)


@dataclass(frozen=True)
class SqlDialect:
    """The SQL for one kind of database. In the templates, `{}` stands for a column or value."""

    driver: str = ""
    extra: str = ""
    timeout_option: str = ""
    session: tuple[str, ...] = ()
    snapshot: tuple[str, ...] = ()  # begins the transaction that every read shares
    tables: str = ""  # a query for the schema and name of every table that the user may read
    server_zone: tuple[str, ...] = ()  # queries for the zone; they give no row for UTC
    replica: str = ""  # a query that gives a row if the server is a replica
    filtered_read: str = ""  # allows row-level security to filter rows
    time_literal: str = "TIMESTAMP '{:%Y-%m-%d %H:%M:%S}'"
    as_text: str = "CAST({} AS VARCHAR(32672))"
    # Drivers drop zones and digits past the microsecond, so known databases send times as text.
    naive_time: str = "{}"
    zoned_time: str = "{}"
    zoned_type: str = r"(?!)"  # matches the name or driver's code of a type that holds instants
    padded_type: str = r"(?!)"  # matches the driver's code of char(n)
    float_value: str = "{}"
    unsized_number: str = "{}"
    floats_are_decimal: bool = False
    first_rows: str = "SELECT {0} FROM {1} WHERE {2} LIMIT {3}"


# The settings that pg_dump uses. With row security off, a query that a policy would filter fails
# instead.
POSTGRES_WHOLE_READ = (
    "SET LOCAL row_security = off",
    "SET LOCAL statement_timeout = 0",
    "SET LOCAL lock_timeout = 0",
    "SET LOCAL idle_in_transaction_session_timeout = 0",
    "SELECT set_config('transaction_timeout', '0', true) "
    "WHERE current_setting('server_version_num')::int >= 170000",
)
POSTGRES_FILTERED_READ = "SET LOCAL row_security = on"
# Find the zone in which the application's sessions write `now()`, unless it is UTC all year. PGTZ
# or our role may override the zone for our session alone. In that case, use the database's own
# setting, or else the log's zone.
POSTGRES_ZONE_UNLESS_UTC = (
    "SET LOCAL timezone TO DEFAULT",
    """SELECT zone FROM pg_settings, LATERAL (VALUES (setting), (
        CASE WHEN source IN ('client', 'user', 'database user') THEN coalesce((
            SELECT substr(entry, length('TimeZone=') + 1)
            FROM pg_db_role_setting LEFT JOIN pg_database ON pg_database.oid = setdatabase,
                unnest(setconfig) AS entry
            WHERE setrole = 0 AND entry ILIKE 'TimeZone=%'
                AND (setdatabase = 0 OR datname = current_database())
            ORDER BY setdatabase DESC LIMIT 1
        ), current_setting('log_timezone')) END
    )) AS zones (zone), (VALUES (now()), (now() + '6 months')) AS seasons (at)
    WHERE name = 'TimeZone' AND timezone(zone, at) <> timezone('UTC', at)""",
    "SET LOCAL timezone = 'UTC'",
)
# An offset does not tell a server on UTC from one in London in winter.
UNNAMED_ZONE = "a zone that it does not name, now at UTC"
# The row limit is the maximum, since DEFAULT would copy the server's own limit. MariaDB and MySQL
# each skip the version comment that is meant for the other.
MYSQL_WHOLE_READ = (
    "SET sql_select_limit = 18446744073709551615, sql_big_selects = 1, "
    "sql_mode = REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '') "
    "/*M!100101 , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */"
)
MYSQL_SNAPSHOT = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT",
)
MYSQL_ZONE_UNLESS_UTC = """
    SELECT IF(@@global.time_zone = 'SYSTEM', @@system_time_zone, @@global.time_zone) AS zone
    FROM (SELECT now() AS at UNION SELECT now() + INTERVAL 6 MONTH) t
    WHERE convert_tz(at, '+00:00', @@global.time_zone) <> at"""
_TLS_MODES = {
    "DISABLED": ("disabled", "disable", "false", "0"),
    "PREFERRED": ("preferred", "prefer"),
    "REQUIRED": ("required", "require", "true", "1"),
    "VERIFY_CA": ("verify_ca", "verify-ca"),
    "VERIFY_IDENTITY": ("verify_identity", "verify-full"),
}
_MYSQL = SqlDialect(
    driver="pymysql",
    extra="mysql",
    timeout_option="connect_timeout",
    session=("SET time_zone = '+00:00'", MYSQL_WHOLE_READ, "SET SESSION TRANSACTION READ ONLY"),
    snapshot=MYSQL_SNAPSHOT,
    server_zone=(MYSQL_ZONE_UNLESS_UTC,),
    as_text="CAST({} AS CHAR)",
    naive_time="CAST({} AS CHAR)",
    zoned_time="CAST({} AS CHAR)",
    zoned_type="TIMESTAMP|7",
    float_value="{} + 0e0",
)
DIALECTS = {
    "postgresql": SqlDialect(
        driver="psycopg",
        timeout_option="connect_timeout",
        snapshot=(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            *libpq.settings(),
            *POSTGRES_WHOLE_READ,
        ),
        server_zone=POSTGRES_ZONE_UNLESS_UTC,
        filtered_read=POSTGRES_FILTERED_READ,
        as_text="CAST({} AS TEXT)",
        naive_time="CAST({} AS TEXT)",
        zoned_time="CAST({} AS TEXT)",
        padded_type="1042",
        float_value="CAST({} AS DOUBLE PRECISION)",
    ),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "mssql": SqlDialect(
        driver="pymssql",
        extra="mssql",
        timeout_option="login_timeout",
        first_rows="SELECT TOP {3} {0} FROM {1} WHERE {2}",
        time_literal="CAST('{:%Y-%m-%dT%H:%M:%S}' AS DATETIME2)",
        as_text="CAST({} AS NVARCHAR(MAX))",
        naive_time="CONVERT(VARCHAR(40), {}, 121)",
        zoned_time="CONVERT(VARCHAR(40), {}, 121)",
    ),
    "oracle": SqlDialect(
        driver="oracledb",
        extra="oracle",
        timeout_option="tcp_connect_timeout",
        session=(
            "ALTER SESSION SET NLS_NUMERIC_CHARACTERS = '.,'",
            "ALTER SESSION SET TIME_ZONE = '+00:00'",
        ),
        tables="SELECT owner, object_name FROM all_objects WHERE object_type IN ('TABLE', 'VIEW') "
        "AND oracle_maintained = 'N' AND generated = 'N' AND secondary = 'N' AND temporary = 'N'",
        server_zone=(f"SELECT '{UNNAMED_ZONE}' || TO_CHAR(SYSTIMESTAMP, 'TZH:TZM') FROM dual",),
        replica="SELECT 1 FROM dual WHERE SYS_CONTEXT('USERENV', 'DATABASE_ROLE') <> 'PRIMARY'",
        # A DATE column's index is not used in a comparison with a TIMESTAMP.
        time_literal="TO_DATE('{:%Y-%m-%d %H:%M:%S}', 'YYYY-MM-DD HH24:MI:SS')",
        # SQLAlchemy rounds FLOAT and NUMBER(9,-2) to a float, but keeps all of a plain NUMBER.
        unsized_number="CAST({} AS NUMBER)",
        floats_are_decimal=True,
        snapshot=("SET TRANSACTION READ ONLY",),
        first_rows="SELECT {0} FROM {1} WHERE {2} AND ROWNUM <= {3}",
        as_text="TO_CHAR({})",
        naive_time="TO_CHAR(CAST({} AS TIMESTAMP(9)), 'SYYYY-MM-DD HH24:MI:SS.FF9')",
        zoned_time="TO_CHAR(SYS_EXTRACT_UTC({}), 'SYYYY-MM-DD HH24:MI:SS.FF9')",
        zoned_type=".*_L?TZ.*",
        padded_type=".*DB_TYPE_N?CHAR.*",
    ),
}


def connect(url: URL, closing: ExitStack) -> Connection:
    """Open a connection in a snapshot. It never commits anything but its own settings."""
    backend = url.get_backend_name()
    dialect = DIALECTS.get(backend, SqlDialect())
    ignores_its_driver = has_native_reader(url) and backend != "mssql"
    if dialect.driver and ("+" not in url.drivername or ignores_its_driver):
        url = url.set(drivername=f"{backend}+{dialect.driver}")
    if dialect is _MYSQL:
        url = with_pymysql_tls(url) if url.get_driver_name() == "pymysql" else url
    if url.drivername == "mssql+pymssql":
        url = _with_pymssql_tls(url)
    is_ours = url.drivername == f"{backend}+{dialect.driver}"
    needs_timeout = is_ours and dialect.timeout_option not in url.query
    options: dict[str, object] = {dialect.timeout_option: CONNECT_SECONDS} if needs_timeout else {}
    if url.drivername == "postgresql+psycopg":
        options["prepare_threshold"] = None  # a prepared statement would outlive the transaction
    if url.drivername.endswith("+pymysql") and url.password:
        options["password"] = url.password.encode()  # else it is sent as Latin-1
    try:
        engine = create_engine(
            url.difference_update_query(["reader"]),
            poolclass=NullPool,
            connect_args=options,
        )
    except NoSuchModuleError:
        raise InputError(
            f"'{url.drivername}' is not a kind of database that is installed. Use postgresql, "
            "mysql, sqlite, mssql or oracle, or install its SQLAlchemy dialect."
        ) from None
    except ImportError as error:
        if is_ours and dialect.extra:
            raise missing_driver(dialect.extra) from None
        raise InputError(f"The driver for {url.drivername} is not installed: {error}.") from None
    connection = closing.enter_context(engine.connect())
    for statement in dialect.session:
        connection.exec_driver_sql(statement)
    connection.commit()
    for statement in dialect.snapshot:
        connection.exec_driver_sql(statement)
    return connection


def _with_pymssql_tls(url: URL) -> URL:
    """pymssql accepts any certificate, so the URL must say that none need be verified."""
    keys = {plain_key(key): key for key in url.query}
    names = [keys[name] for name in ("trustservercertificate", "encrypt") if name in keys]
    given = {plain_key(name): str(url.query[name]).lower() for name in names}
    is_off = given.get("encrypt") in ("no", "false", "0", "optional")
    # Unless it is required, pymssql encrypts only the password.
    encryption = str(url.query.get("encryption", "request" if is_off else "require"))
    is_trusted = given.get("trustservercertificate") in ("yes", "true", "1")
    if not (is_trusted or encryption in ("off", "request")):
        raise InputError(
            "This connection needs the driver pymssql, which cannot verify the server's "
            "certificate. Add TrustServerCertificate=yes to encrypt without verifying. To have it "
            "verified, use mssql:// with a SQL login or with bynine's own account."
        )
    return url.difference_update_query(names).update_query_dict({"encryption": encryption})


def with_pymysql_tls(url: URL) -> URL:
    """Translate TLS options such as `sslmode`, common in hosted URLs, into PyMySQL's own."""
    keys = [key for key in url.query if re.fullmatch(r"(?i)ssl([-_]?mode)?|usessl|tls", key)]
    given = str(url.query[keys[0]]) if keys else "preferred"
    mode = next((mode for mode, words in _TLS_MODES.items() if given.lower() in words), None)
    if mode is None:
        raise InputError(f"{keys[0]} may be one of {', '.join(_TLS_MODES)}.")
    if mode.startswith("VERIFY") and not {"ssl_ca", "ssl_capath"} & url.query.keys():
        raise InputError(f"{mode} needs the certificate of the issuer. Add ssl_ca=FILE.")
    added = {
        "DISABLED": {"ssl_disabled": "true"},
        "PREFERRED": {},
        # Any ssl_ option makes PyMySQL require TLS. Without a CA, it checks no host name.
        "REQUIRED": {"ssl_check_hostname": "true"},
        "VERIFY_CA": {"ssl_check_hostname": "false"},
        "VERIFY_IDENTITY": {"ssl_check_hostname": "true"},
    }[mode]
    return url.difference_update_query(keys).update_query_dict(
        {key: value for key, value in added.items() if key not in url.query}
    )


def find_table(inspector: Inspector, name: str) -> TableName:
    schemas = inspector.get_schema_names() if "." in name else []
    for table in spellings(name):
        if inspector.dialect.requires_name_normalize:  # SQLAlchemy knows Oracle's HR as hr
            schema = table.schema and _normalised(inspector.dialect, table.schema)
            table = TableName(schema, _normalised(inspector.dialect, table.name))
        if table.schema in (None, *schemas) and inspector.has_table(table.name, table.schema):
            return table
    known = listed_tables(inspector) or [*inspector.get_table_names(), *inspector.get_view_names()]
    raise unknown("table", name, known)


def listed_tables(inspector: Inspector) -> list[str] | None:
    """List the tables with the dialect's own query, or return None if it has none."""
    dialect, bind = inspector.dialect, inspector.bind
    if not (sql := DIALECTS.get(dialect.name, SqlDialect()).tables):
        return None
    assert isinstance(bind, Connection)
    found = ([_normalised(dialect, each) for each in row] for row in bind.exec_driver_sql(sql))
    own = inspector.default_schema_name
    named = sorted(("" if schema == own else f"{schema}.", name) for schema, name in found)
    return [prefix + name for prefix, name in named]


def _normalised(dialect: Dialect, name: str) -> str:
    return name if name == name.lower() else dialect.normalize_name(name)


def quoted_for(dialect: Dialect, name: str) -> str:
    return _unescaped(dialect, dialect.identifier_preparer.quote(name))


def literal_for(dialect: Dialect, text: str) -> str:
    # SQL Server cannot use a VARCHAR column's index for a literal that is marked as Unicode.
    value = literal(text, types.String() if text.isascii() else types.Unicode())
    return _unescaped(
        dialect, str(value.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
    )


def _unescaped(dialect: Dialect, sql: str) -> str:
    """Undo SQLAlchemy's doubling of %, which is only right when parameters are passed."""
    is_doubled = "%%" in dialect.identifier_preparer.quote_identifier("%")
    return sql.replace("%%", "%") if is_doubled else sql
