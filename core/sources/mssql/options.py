"""Translating a URL's options, in any of their common spellings, for Microsoft's driver."""

from dataclasses import dataclass

from sqlalchemy import URL

from core.errors import InputError, suggestion
from core.model.connection_strings import pairs, plain_key
from core.sources.reader import CONNECT_SECONDS

_PASSED_ON = (
    *("Server", "Database", "UID", "PWD", "Authentication", "Trusted_Connection", "ServerSPN"),
    *("Encrypt", "TrustServerCertificate", "HostnameInCertificate", "ServerCertificate"),
    *("APP", "ApplicationIntent", "MultiSubnetFailover", "IpAddressPreference", "PacketSize"),
    *("ConnectRetryCount", "ConnectRetryInterval", "KeepAlive", "KeepAliveInterval"),
)
_KEYS = {plain_key(key): key for key in (*_PASSED_ON, "Port", "Login_Timeout", "Snapshot")} | {
    "integratedsecurity": "Trusted_Connection",
    "encryption": "Encrypt",
    "applicationname": "APP",
    "appname": "APP",
    "readonly": "ApplicationIntent",
    "connecttimeout": "Login_Timeout",
    "connectiontimeout": "Login_Timeout",
}
# These choose or tune another driver, and change nothing that is read.
_IGNORED = {
    *("driver", "provider", "charset", "tdsversion", "timeout", "commandtimeout", "autocommit"),
    *("multipleactiveresultsets", "marsconnection", "persistsecurityinfo", "enlist", "wsid"),
    *("pooling", "maxpoolsize", "minpoolsize", "connectionlifetime", "workstationid"),
}
_YES = dict.fromkeys(("yes", "true", "1"), "yes")
_NO = dict.fromkeys(("no", "false", "0"), "no")
_WORDS = {
    "Encrypt": _YES | _NO | {"strict": "strict", "mandatory": "yes", "optional": "no"},
    "TrustServerCertificate": _YES | _NO,
    "Trusted_Connection": _YES | _NO | {"sspi": "yes"},
    "MultiSubnetFailover": _YES | _NO,
    "Snapshot": _YES | _NO,
    "ApplicationIntent": {"readonly": "ReadOnly", "readwrite": "ReadWrite"}
    | dict.fromkeys(_YES, "ReadOnly")
    | dict.fromkeys(_NO, "ReadWrite"),
}
# pymssql's words for `encryption`. An empty one leaves the default, which is to encrypt.
_PYMSSQL_ENCRYPTION = {"off": "no", "request": "no", "require": "", "default": ""}


@dataclass(frozen=True)
class Options:
    keys: dict[str, str]  # the driver's own
    login_seconds: int


def wants_snapshot(url: URL) -> bool:
    given = {plain_key(key): values[-1] for key, values in url.normalized_query.items()}
    return _word("Snapshot", given.get("snapshot", "yes")) == "yes"


def of(url: URL) -> Options:
    given = _given(url)
    # The packet size is ADO.NET's default. Near 16 KB, the driver cannot encrypt a long statement.
    keys = {"APP": "bynine", "PacketSize": "8000", "Encrypt": "yes"} | given
    if not {"UID", "Authentication"} & keys.keys():
        keys.setdefault("Trusted_Connection", "yes")
    if "Authentication" in keys:  # ADO.NET writes it with spaces
        method = keys["Authentication"].replace(" ", "")
        keys["Authentication"] = method.replace("ManagedIdentity", "MSI")
    if "Server" not in keys:
        raise InputError("The URL names no server. Write it as mssql://user:password@host/db.")
    if port := keys.pop("Port", None):
        keys["Server"] += f",{port}"
    keys.pop("Snapshot", None)
    seconds = keys.pop("Login_Timeout", str(CONNECT_SECONDS))
    if not (seconds.isdecimal() and len(seconds) < 5):
        raise InputError(f"The connection's timeout is '{seconds}'. Give whole seconds.")
    return Options(keys, int(seconds))


def _given(url: URL) -> dict[str, str]:
    parts = {"server": url.host, "port": url.port, "database": url.database}
    parts |= {"uid": url.username, "pwd": url.password}
    written = {key: str(value) for key, value in parts.items() if value}
    written |= {plain_key(key): values[-1] for key, values in url.normalized_query.items()}
    if (whole := written.pop("odbcconnect", None)) is not None:
        if (inside := pairs(whole)) is None:
            raise InputError("odbc_connect is not a connection string, such as Server=x;UID=y.")
        written |= inside
    if (encryption := written.get("encryption", "").lower()) in _PYMSSQL_ENCRYPTION:
        written["encryption"] = _PYMSSQL_ENCRYPTION[encryption]
    if odd := [key for key in written if key not in _KEYS and key not in _IGNORED]:
        known = suggestion(odd[0], _KEYS.values())
        raise InputError(f"A SQL Server connection has no key '{odd[0]}'.{known}")
    return {
        _KEYS[key]: _word(_KEYS[key], value)
        for key, value in written.items()
        if value and key in _KEYS
    }


def _word(key: str, value: str) -> str:
    if key not in _WORDS:
        return value
    if value.lower() not in _WORDS[key]:
        choices = " or ".join(dict.fromkeys(_WORDS[key].values()))
        raise InputError(f"In a SQL Server connection, {key} is {choices}.")
    return _WORDS[key][value.lower()]
