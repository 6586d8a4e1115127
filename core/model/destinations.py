"""Where packages are sent: a folder, or the URL of a server or a bucket."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from core.errors import InputError
from core.model.secrets import DatabaseUrl, Secret
from core.text import listed

SLICE = "{slice}"
# Each scheme, and the options that it takes after a question mark.
OPTIONS = {
    "sftp": ("host_key", "known_hosts", "key_file", "private_key", "passphrase"),
    "s3": ("region", "endpoint", "session_token"),
    "az": ("sas_token", "endpoint"),
    "gs": ("service_account_key", "access_token", "endpoint"),
}
# A cloud's secret key may hold a slash, so the credentials run to the last @.
_URL = re.compile(r"(\w+)://(?:([^:/]*)(?::(.*))?@)?([^/?]*)([^?]*)\??(.*)")


@dataclass(frozen=True)
class Server:
    """A destination without its path. For a local folder, the scheme is empty."""

    scheme: str = ""
    host: str = ""  # or the bucket
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Address:
    server: Server
    path: str

    def __str__(self) -> str:
        """The address for display, with no secret in it."""
        server = self.server
        if not server.scheme:
            return self.path
        user = f"{server.user}@" if server.scheme in ("sftp", "az") else ""
        port = f":{server.port}" if server.port else ""
        return f"{server.scheme}://{user}{server.host}{port}{self.path}"

    def url(self) -> str:
        """Return the address as a `to` key would give it, secrets included."""
        server = self.server
        if not server.scheme:
            return self.path
        user = quote(server.user or "", safe="")
        password = f":{quote(server.password, safe='')}" if server.password else ""
        credentials = f"{user}{password}@" if user else ""
        host = f"[{server.host}]" if ":" in server.host else server.host
        port = f":{server.port}" if server.port else ""
        path = quote(self.path, safe="/{}")
        query = "&".join(f"{name}={quote(value, safe=':/')}" for name, value in server.options)
        return f"{server.scheme}://{credentials}{host}{port}{path}?{query}".removesuffix("?")


class Destination(DatabaseUrl):
    """A destination as the user gave it. Only its credentials are secret."""

    def address(self) -> Address:
        return _parsed(self.reveal().strip())

    @classmethod
    def _read(cls, value: object) -> Secret:
        destination = super(DatabaseUrl, cls)._read(value)
        if destination.variable is None:
            _parsed(destination.given)
        return destination


def is_url(text: str) -> bool:
    """Whether the text is a URL. A single letter before the colon is a Windows drive."""
    return bool(re.match(r"[A-Za-z][\w+.-]+:/", text))


def is_full_path(text: str) -> bool:
    return bool(re.match(r"/|\\\\|[A-Za-z]:[/\\]", text))


def _parsed(text: str) -> Address:
    if not is_url(text):
        if not is_full_path(text):
            raise InputError("Give a folder's full path, or a URL such as sftp://user@host/out.")
        return Address(Server(), text.replace("\\", "/").rstrip("/") or "/")
    found = _URL.fullmatch(text)
    if not found or (scheme := found[1].lower()) not in OPTIONS:
        schemes = listed((f"{each}://" for each in OPTIONS), len(OPTIONS))
        raise InputError(f"Besides folders, packages can be sent to {schemes}.")
    _, user, password, authority, path, query = found.groups()
    if re.search(r"@.*[/?]", f"{user}:{password}"):  # what follows the last @ may not be the host
        raise InputError(
            "It is not clear where the URL's host is. Write each @ as %40, but for the one "
            "before the host."
        )
    try:
        parts = urlsplit(f"//{authority}")
        host, port = parts.hostname if scheme == "sftp" else authority, parts.port
    except ValueError:
        raise InputError("The host or the port of the URL is not valid.") from None
    if not host or SLICE in authority:
        raise InputError(f"The URL needs a host or a bucket, and {SLICE} can only be in its path.")
    if not user and scheme in ("sftp", "az"):
        example = "sftp://USER@HOST/PATH" if scheme == "sftp" else "az://ACCOUNT:KEY@CONTAINER/PATH"
        raise InputError(f"Write it as {example}.")
    options = dict(each.partition("=")[::2] for each in query.split("&") if each)
    if not options.keys() <= set(OPTIONS[scheme]):
        raise InputError(f"The options of {scheme}:// are {listed(OPTIONS[scheme], 5)}.")
    decoded = tuple((name, unquote(value)) for name, value in options.items())
    server = Server(
        scheme, host, port, user and unquote(user), password and unquote(password), decoded
    )
    return Address(server, unquote(path).rstrip("/"))
