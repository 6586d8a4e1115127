"""Where the dashboard is reached, and so which Host and Origin it answers."""

import ipaddress
import os
import re
import socket
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

from core.errors import InputError


@dataclass(frozen=True)
class PublicAddress:
    """BYNINE_PUBLIC_URL in parts. All are empty when it is not set."""

    origin: str = ""
    host: str = ""
    prefix: str = ""

    @property
    def is_secure(self) -> bool:
        return self.origin.startswith("https:")


@cache
def public() -> PublicAddress:
    if not (text := os.environ.get("BYNINE_PUBLIC_URL")):
        return PublicAddress()
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w.-]+)*/?", text, re.I):
        raise InputError(f"'{text}' is not a public URL, such as https://bi.example.com/bynine.")
    url = urlsplit(text)
    default_port = {"http": ":80", "https": ":443"}[url.scheme]
    origin = f"{url.scheme}://{url.netloc.lower().removesuffix(default_port)}"
    return PublicAddress(origin, url.hostname or "", url.path.rstrip("/"))


def path(route: str = "") -> str:
    """One of our routes or pages, under the path prefix."""
    return f"{public().prefix}/{route}"


def home_url(host: str | None, port: int) -> str:
    """Where to open a server that listens on this host and port."""
    if not host or ((listening := _ip_address(host)) and listening.is_unspecified):
        host = "127.0.0.1"
    return (public().origin or f"http://{f'[{host}]' if ':' in host else host}:{port}") + path()


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _ip_address(host)) and address.is_loopback)


def is_our_host(header: str, *, loopback_only: bool) -> bool:
    """A name that someone else controls could be pointed at us; a bare IP address cannot."""
    match = re.fullmatch(r"(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?", header.lower())
    if not match:
        return False
    host = match[1] or match[2]
    if loopback_only or is_loopback(host):
        return is_loopback(host)
    return host in (public().host, socket.gethostname().lower()) or _ip_address(host) is not None


def is_our_origin(origin: str, host_header: str) -> bool:
    ours = (public().origin, f"http://{host_header}", f"https://{host_header}")
    return bool(origin) and origin.lower() in map(str.lower, ours)


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
