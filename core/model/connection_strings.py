"""SQL Server's `Server=...;Database=...` connection strings, as ADO.NET and ODBC write them."""

import re
from urllib.parse import quote, urlencode

_PAIR = re.compile(
    r"""[\s;]*([A-Za-z][\w ]{0,40}?)\s*=\s*
    (?:\{((?:[^}]|\}\})*)\}|"((?:[^"]|"")*)"|'((?:[^']|'')*)'|([^;]*))\s*(?:;|\Z)""",
    re.X,
)
_SYNONYMS = {
    **dict.fromkeys(("datasource", "address", "addr", "networkaddress", "host"), "server"),
    **dict.fromkeys(("initialcatalog", "databasename"), "database"),
    **dict.fromkeys(("userid", "user"), "uid"),
    "password": "pwd",
}


def plain_key(key: str) -> str:
    """One spelling for all that a key goes by."""
    bare = re.sub(r"[\s_]", "", key).lower()
    return _SYNONYMS.get(bare, bare)


def pairs(text: str) -> dict[str, str] | None:
    """By plain key. None if the text is no connection string."""
    found, at, text = {}, 0, text.rstrip("; \r\n")
    while at < len(text):
        if not (pair := _PAIR.match(text, at)):
            return None
        style = pair.lastindex or 0
        closer = "}\"'"[style - 2 : style - 1]
        value = pair[style].replace(closer * 2, closer) if closer else pair[style].strip()
        found[plain_key(pair[1])], at = value, pair.end()
    return found


def as_url(text: str) -> str:
    """A connection string as an `mssql://` URL, and any other text as it is."""
    keys = pairs(text)
    # PostgreSQL's own strings say `host`, and are not to be taken for SQL Server's.
    if not keys or "server" not in keys or re.search(r"(?i)(^|;)\s*host\s*=", text):
        return text
    login = ("uid", "pwd") if keys.get("uid") else ()
    user = ":".join(quote(keys.pop(key), safe="") for key in login if key in keys)
    address = ""
    if server := re.fullmatch(r"(?i)(?:tcp:)?([\w.\\()-]+)(?:\s*,\s*(\d+))?", keys["server"]):
        address = ":".join(filter(None, server.groups()))
        del keys["server"]
    database = quote(keys.pop("database", ""), safe="")
    query = urlencode(keys, quote_via=quote)
    return f"mssql://{user}{'@' if user else ''}{address}/{database}?{query}".rstrip("?")
