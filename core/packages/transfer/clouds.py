"""Each cloud's settings and errors, for the Rust client that handles files and Delta logs."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import Any

from obstore.store import AzureStore, GCSStore, S3Store

from core.model.destinations import Server
from core.packages.transfer import aws_profile, progress
from core.text import listed

PART_BYTES = 5 * 2**20  # the smallest part of a multipart upload that S3 accepts
RETRIES = 4  # for each request, after a lost connection or a status such as 503
FIRST_RETRY_SECONDS = 0.25
_RETRY_SECONDS = 30  # no request is tried again once it is this old

_RIGHTS = {
    "s3": {
        "write": "s3:PutObject",
        "read": "s3:GetObject",
        "list": "s3:ListBucket",
        "delete": "s3:DeleteObject",
    },
    "az": {"write": "write (w)", "read": "read (r)", "list": "list (l)", "delete": "delete (d)"},
    "gs": {
        "write": "storage.objects.create",
        "read": "storage.objects.get",
        "list": "storage.objects.list",
        "delete": "storage.objects.delete",
    },
}
_STATUS = re.compile(r"status code\W+((?P<number>\d{3})[A-Za-z ]*)")


def store(server: Server) -> S3Store | AzureStore | GCSStore:
    given: dict[str, Any] = settings(server)
    pause = timedelta(seconds=FIRST_RETRY_SECONDS)
    common: dict[str, Any] = {
        "client_options": client_settings(server),
        "retry_config": {
            "max_retries": RETRIES,
            "retry_timeout": timedelta(seconds=_RETRY_SECONDS),
            "backoff": {"init_backoff": pause},
        },
    }
    # Use a provider, since credentials given as settings get mixed with the environment's.
    if first := _credential(server):
        # The client asks again when one is about to expire.
        credentials = chain([first], iter(partial(_credential, server), None))
        common["credential_provider"] = lambda: {"expires_at": None} | next(credentials)
    if server.scheme == "s3":
        return S3Store(server.host, config=given, **common)  # type: ignore[arg-type]
    if server.scheme == "az":
        return AzureStore(server.host, config=given, **common)  # type: ignore[arg-type]
    if key := dict(server.options).get("service_account_key"):
        given["google_service_account_key"] = key  # the client signs its own tokens with it
    return GCSStore(server.host, config=given, **common)  # type: ignore[arg-type]


def settings(server: Server) -> dict[str, str]:
    """Return the client settings that locate the bucket: its region, account and endpoint."""
    endpoint = _endpoint(server)
    if server.scheme == "s3":
        found = {"aws_region": _s3_region(server), "aws_endpoint_url": endpoint}
    elif server.scheme == "az":
        found = {
            "azure_storage_account_name": server.user,
            "azure_storage_endpoint": endpoint and f"{endpoint}/{server.user}",
        }
    else:
        found = {"google_base_url": endpoint}
    return {name: value for name, value in found.items() if value}


def client_settings(server: Server) -> dict[str, str]:
    is_plain = (_endpoint(server) or "").startswith("http://")
    return {
        "allow_http": "true" if is_plain else "false",
        "connect_timeout": f"{progress.CONNECT_SECONDS}s",
        "timeout": f"{progress.seconds_for(PART_BYTES):.0f}s",
    }


def credential_settings(server: Server) -> dict[str, str]:
    """The URL's credentials, for a library that takes them only as settings."""
    options = dict(server.options)
    if server.scheme == "s3":
        found = {
            "aws_access_key_id": server.user,
            "aws_secret_access_key": server.password,
            "aws_session_token": options.get("session_token"),
        }
    elif server.scheme == "az":
        found = {
            "azure_storage_account_key": server.password,
            "azure_storage_sas_token": options.get("sas_token"),
        }
    else:
        found = {
            "google_service_account_key": options.get("service_account_key"),
            "google_bearer_token": options.get("access_token"),
        }
    return {name: value for name, value in found.items() if value}


@contextmanager
def errors_of(server: Server, *rights: str) -> Iterator[None]:
    """Turn the client's errors into OSErrors. `rights` are the permissions that the block needs."""
    try:
        yield
    except progress.AbandonedError:
        raise
    except Exception as error:
        raise _explained(server, rights, str(error)) from error


def _explained(server: Server, rights: Sequence[str], text: str) -> OSError:
    """Turn the client's error text into a short, safe message.

    The original has timings, request ids and URLs, and a URL may end with a SAS token.
    """
    text = re.split(r"\n\s*(?:Debug source:|0: )", text)[0]  # drop a repeat or a backtrace
    text = " ".join(re.sub(r"(https?://[^\s?]*)\?[^\s)]*|\x1b\[[\d;]*m", r"\1", text).split())
    if found := _STATUS.search(text):
        status = int(found["number"])
        reasons = re.findall(r"<(?:Code|Message)>(.*?)(?:<| RequestId:)", text)
        answer = f"The server answered {': '.join([found[1].strip(), *reasons]).rstrip('.')}."
        if status in (401, 403):
            needed = listed([_RIGHTS[server.scheme][each] for each in rights])
            return PermissionError(
                f"{answer} Check the credentials, and that they have the right to {needed}."
            )
        return ConnectionError(answer) if status >= 500 or status in (408, 429) else OSError(answer)
    if "HTTP error" in text:
        host = re.search(r"https?://([^/\s]+)", text)
        cause = re.split(r"[:↳] ", text)[-1]
        return ConnectionError(f"{host[1] if host else 'The server'} did not answer: {cause}.")
    return OSError(text)


def _credential(server: Server) -> dict[str, Any] | None:
    """Return the credentials to use. With None, the client tries the environment and machine."""
    options = dict(server.options)
    if server.scheme == "s3":
        if not server.user:
            return aws_profile.credential()
        keys = {"access_key_id": server.user, "secret_access_key": server.password or ""}
        return keys | {"token": options.get("session_token")}
    if token := options.get("sas_token"):
        return {"sas_token": token.removeprefix("?")}
    if token := options.get("access_token"):
        return {"token": token}
    return {"access_key": server.password} if server.password else None


def _endpoint(server: Server) -> str | None:
    endpoint = dict(server.options).get("endpoint")
    if server.scheme == "s3":
        variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        endpoint = next(filter(None, [endpoint, *map(os.environ.get, variables)]), None)
    if not endpoint:
        return None
    return (endpoint if "://" in endpoint else f"https://{endpoint}").rstrip("/")


def _s3_region(server: Server) -> str:
    if region := dict(server.options).get("region"):
        return region
    if _endpoint(server):
        return os.environ.get("AWS_REGION") or "us-east-1"
    from pyarrow import fs

    try:
        return str(fs.resolve_s3_region(server.host))
    except OSError as error:
        raise ConnectionError(f"The region of {server.host} is not known: {error}") from error
