"""The fields of a destination, and its Test button.

A destination is stored as one URL. This module splits that URL into fields, and joins the fields
again. Stored passwords and keys are never sent to the browser.
"""

import json
import re
from typing import Any, NamedTuple

import streamlit as st

from core.errors import InputError
from core.model.destinations import Address, Destination, Server, is_full_path
from core.services import deliveries
from pages.widgets import viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_MAX_KEY_BYTES = 32_768
_HOST_OR_IPV6 = re.compile(r"[\w.-]*|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*")
_NOWHERE, _FOLDER, _VARIABLE = "nowhere", "folder", "env"
_KINDS = {
    _FOLDER: "A folder on this server",
    "sftp": "An SFTP server",
    "s3": "Amazon S3, or a store like it",
    "az": "Azure Blob Storage",
    "gs": "Google Cloud Storage",
    _VARIABLE: "A URL in an environment variable",
}


class Field(NamedTuple):
    key: str  # a part of the URL, or one of its options
    label: str
    placeholder: str = ""
    is_required: bool = False


_PATH = Field("path", "Folder", "out/{slice}")
_ENDPOINT = Field("endpoint", "Endpoint", "The cloud's own")
_FIELDS = {
    _FOLDER: [Field("path", "Folder", "/srv/out/{slice}", is_required=True)],
    _VARIABLE: [Field("variable", "Variable", "ACME_DESTINATION", is_required=True)],
    "sftp": [
        Field("host", "Host", "sftp.example.com", is_required=True),
        Field("port", "Port", "22"),
        Field("user", "User", is_required=True),
        Field("path", "Folder", "in/{slice}, or /a/full/path"),
        Field("host_key", "Host key fingerprint", "SHA256:... Test shows it"),
    ],
    "s3": [
        Field("host", "Bucket", is_required=True),
        _PATH,
        Field("region", "Region", "The bucket's"),
        _ENDPOINT,
        Field("user", "Access key id", "This server's own"),
    ],
    "az": [
        Field("user", "Account", is_required=True),
        Field("host", "Container", is_required=True),
        _PATH,
        _ENDPOINT,
    ],
    "gs": [Field("host", "Bucket", is_required=True), _PATH, _ENDPOINT],
}
_SECRETS = {
    "sftp": {"password": "Password", "passphrase": "Passphrase of the key"},
    "s3": {"password": "Secret access key", "session_token": "Session token"},
    "az": {"password": "Account key", "sas_token": "SAS token"},
    "gs": {"access_token": "Access token"},
}
# The kinds that take an uploaded key: its option in the URL, and its field's label.
_KEY_FILES = {
    "sftp": ("private_key", "Private key"),
    "gs": ("service_account_key", "Service account key"),
}


class TypedDestination(NamedTuple):
    """What the fields hold, which may not be a valid destination yet."""

    kind: str
    values: dict[str, str]
    stored: Destination | None

    def destination(self) -> Destination | None:
        if self.kind == _NOWHERE:
            return None
        _check(self.kind, self.values)
        if (self.kind, self.values) == _values_of(self.stored):
            return self.stored
        if self.kind == _VARIABLE:
            return Destination(f"env:{self.values['variable']}")
        return Destination(_address(self.kind, self.values).url())


def fields(form: Form[Any], stored: Destination | None, nowhere: str) -> TypedDestination:
    """Draw the fields for the chosen kind of destination. The form must be live.

    `nowhere` is the label of the choice to have no destination.
    """
    kinds = {_NOWHERE: nowhere} | _KINDS
    stored_kind, old = _values_of(stored)
    kind = form.field(st.selectbox, "to")(
        "Destination", kinds, list(kinds).index(stored_kind), format_func=kinds.__getitem__
    )
    old = old if kind == stored_kind else {}
    shown, values = _FIELDS.get(kind, []), {}
    for at, each in enumerate(shown):
        if at % 2 == 0:
            row = st.columns(min(2, len(shown) - at))
        values[each.key] = form.field(row[at % 2].text_input, each.key)(
            each.label,
            old.get(each.key, ""),
            key=f"{kind} {each.key}",
            placeholder=each.placeholder,
            autocomplete="off",
        ).strip()
    if kind in _SECRETS:
        kept = _credentials_to_keep(form, kind, old, values)
        values |= _credentials(form, kind, kept)
    return TypedDestination(kind, {key: value for key, value in values.items() if value}, stored)


def test(form: Form[Any], typed: TypedDestination, slice_id: str | None = None) -> None:
    """What the Test button does. Nothing is saved."""
    with form.errors_shown(), st.spinner("Sending a test file"):
        if (to := typed.destination()) is None:
            raise InputError("to: Choose a destination to test.")
        st.success(plain(deliveries.check_destination(viewer.caller(), to, slice_id)))


def _credentials_to_keep(
    form: Form[Any], kind: str, old: dict[str, str], new: dict[str, str]
) -> dict[str, str]:
    """The stored credentials, unless they would now be sent to another server or user.

    They are the parts of the `old` URL that have no visible field among the `new` values.
    """
    hidden = {key: value for key, value in old.items() if key not in new}
    if not hidden:
        return {}
    identity = ("host", "port", "user") if kind == "sftp" else ("endpoint", "user")
    if any(old.get(key, "") != new.get(key, "") for key in identity):
        st.warning("The stored credentials are for another server or user. Give them again.")
        return {}
    return {} if form.field(st.checkbox)("Forget the stored credentials") else hidden


def _credentials(form: Form[Any], kind: str, kept: dict[str, str]) -> dict[str, str]:
    """Draw the secret fields and the upload. Whatever is given replaces the `kept` value."""
    found, labels = dict(kept), _SECRETS[kind]
    for column, (key, label) in zip(st.columns(len(labels)), labels.items(), strict=True):
        with column:
            if secret := form.secret(label, is_stored=key in kept, name=key):
                found[key] = secret
    if kind in _KEY_FILES:
        key, label = _KEY_FILES[kind]
        is_stored = key in kept or "key_file" in kept
        file = st.file_uploader(
            f"{label}, to replace the stored one" if is_stored else label,
            key=form.key(key),
            max_upload_size=1,
        )
        form.error_place(key, label)
        if file:
            # A stored access token or path to a key would be used in place of the upload.
            found.pop("key_file", None)
            found.pop("access_token", None)
            found[key] = file.getvalue().decode("utf-8-sig", errors="replace") or "empty"
    st.caption("Credentials are stored encrypted. With none, this server's own are used.")
    return found


def _values_of(stored: Destination | None) -> tuple[str, dict[str, str]]:
    """The kind of a stored destination, and its parts as the fields spell them."""
    if stored is None:
        return _NOWHERE, {}
    if stored.variable:
        return _VARIABLE, {"variable": stored.variable}
    address = stored.address()
    server, path = address.server, address.path
    if server.scheme == "sftp":
        # The URL writes the user's home as /~/, and the field as a path with no leading slash.
        is_in_home = f"{path}/".startswith("/~/")
        path = path[len("/~/") :] if is_in_home else path or "/"
    elif server.scheme:
        path = path.lstrip("/")
    parts = {"host": server.host, "port": server.port, "user": server.user, "path": path}
    parts |= {"password": server.password, **dict(server.options)}
    return server.scheme or _FOLDER, {key: str(value) for key, value in parts.items() if value}


def _address(kind: str, values: dict[str, str]) -> Address:
    """The reverse of `_values_of`. A value that is no part of a URL becomes one of its options."""
    options = dict(values)
    path, host, port = (options.pop(key, "") for key in ("path", "host", "port"))
    user, password = options.pop("user", None), options.pop("password", None)
    if kind == _FOLDER:
        return Address(Server(), path)
    if not path.startswith("/"):
        path = f"/~/{path.removeprefix('~/')}" if kind == "sftp" else f"/{path}"
    server = Server(kind, host, int(port) if port else None, user, password, tuple(options.items()))
    return Address(server, path)


def _check(kind: str, values: dict[str, str]) -> None:
    """Refuse bad values, each by its key, so that the form shows it under that field."""
    required = [each.key for each in _FIELDS[kind] if each.is_required]
    if kind == "s3" and values.keys() & {"user", "password"}:
        required += ["user", "password"]
    problems = [f"{key}: This is required." for key in required if key not in values]
    port, path, key = values.get("port", "22"), values.get("path"), values.get("private_key")
    if not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65_536):
        problems.append("port: It must be a number from 1 to 65535.")
    if not _HOST_OR_IPV6.fullmatch(values.get("host", "")):
        problems.append("host: Give the name alone, with no scheme, user, port or folder.")
    if kind == _FOLDER and path and not is_full_path(path):
        problems.append("path: Give the folder's full path.")
    if not re.fullmatch(r"\w*", values.get("variable", "")):
        problems.append("variable: Give the variable's name, and not its value.")
    if key and (len(key) > _MAX_KEY_BYTES or "PRIVATE KEY-----" not in key):
        problems.append(
            "private_key: This is not a private key in OpenSSH or PEM format. "
            "A file that ends in .pub is the public half."
        )
    if "service_account_key" in values and not _is_google_key(values["service_account_key"]):
        problems.append(
            "service_account_key: This is not a service account's key. "
            "In Google Cloud, add a key of type JSON to the account, and upload that file."
        )
    if problems:
        raise InputError(*problems)


def _is_google_key(text: str) -> bool:
    if len(text) > _MAX_KEY_BYTES:
        return False
    try:
        key = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(key, dict) and key.keys() >= {"client_email", "private_key", "private_key_id"}
