"""Signing in to an SSH server, once its host key has been verified."""

import errno
import os
from typing import Any

import asyncssh
from asyncssh.public_key import get_default_public_key_algs

from core.model.destinations import Server
from core.packages.transfer import progress

# A cache, by fingerprint, of the algorithms that make a server present that host key.
_ALGORITHMS_OF: dict[str, list[str]] = {}


async def connect(server: Server) -> asyncssh.SSHClientConnection:
    """Connect, verifying the host key against the URL's fingerprint or the known hosts.

    A server has keys of several types, and presents one to each connection. A fingerprint does not
    reveal its key's type, so each type is requested in turn.
    """
    wanted = dict(server.options).get("host_key", "")
    every = [each.decode() for each in get_default_public_key_algs()]
    algorithms = list(dict.fromkeys([*_ALGORITHMS_OF.get(wanted, []), *every]))
    shown: list[asyncssh.SSHKey] = []

    class Client(asyncssh.SSHClient):
        def validate_host_public_key(
            self, host: str, addr: str, port: int, key: asyncssh.SSHKey
        ) -> bool:
            """asyncssh calls this for any key that is not among the known hosts."""
            shown.append(key)
            return key.get_fingerprint() == wanted

    while algorithms:
        count = len(shown)
        try:
            connection = await _signed_in(server, Client, algorithms if wanted else ())
        except asyncssh.HostKeyNotVerifiable:
            if not wanted or len(shown) == count:
                break
            algorithms = [each for each in algorithms if each not in _algorithms_of(shown[-1])]
        except (asyncssh.KeyExchangeFailed, asyncssh.ConnectionLost, ConnectionResetError):
            if not shown or len(shown) > count:
                raise
            break  # the server has no key of the remaining types; some just hang up
        else:
            if wanted:
                _ALGORITHMS_OF[wanted] = _algorithms_of(shown[-1])
            return connection
    fingerprint = f", {shown[0].get_fingerprint()}," if shown else ""
    raise PermissionError(
        f"The host key of {server.host}{fingerprint} is not trusted. Check it with the "
        "server's owner. Then add ?host_key=SHA256:... to the URL, or the key to known_hosts."
    )


def _algorithms_of(key: asyncssh.SSHKey) -> list[str]:
    return [each.decode() for each in key.sig_algorithms]


async def _signed_in(
    server: Server, client: type[asyncssh.SSHClient], algorithms: Any
) -> asyncssh.SSHClientConnection:
    options = dict(server.options)
    # To asyncssh, an empty tuple means the user's own known_hosts. None would accept any key.
    known_hosts: Any = ([], [], []) if "host_key" in options else options.get("known_hosts") or ()
    credentials: dict[str, Any] = {}
    keys = _client_keys(options)
    if keys or server.password:  # then the user's other keys are not offered
        credentials = {"client_keys": keys or None, "agent_path": None, "password": server.password}
    try:
        return await asyncssh.connect(
            server.host,
            port=server.port or (),
            username=server.user,
            passphrase=options.get("passphrase"),
            known_hosts=known_hosts,
            server_host_key_algs=algorithms,
            client_factory=client,
            connect_timeout=progress.CONNECT_SECONDS,
            **credentials,
        )
    except TimeoutError:
        seconds = progress.CONNECT_SECONDS
        raise TimeoutError(f"{server.host} did not answer in {seconds} seconds.") from None
    except OSError as error:
        if error.filename or isinstance(error, ConnectionResetError):  # a key file, or a hang-up
            raise
        cause = (
            os.strerror(error.errno) if error.errno and error.errno in errno.errorcode else error
        )
        raise ConnectionError(f"{server.host} cannot be reached: {cause}") from error


def _client_keys(options: dict[str, str]) -> list[asyncssh.SSHKey | str]:
    keys: list[asyncssh.SSHKey | str] = [options["key_file"]] if "key_file" in options else []
    if "private_key" in options:
        try:
            text, passphrase = options["private_key"], options.get("passphrase")
            keys.append(asyncssh.import_private_key(text, passphrase))
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
            raise PermissionError(f"The private key cannot be read: {error}.") from None
    return keys
