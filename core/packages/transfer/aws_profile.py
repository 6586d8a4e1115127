"""Credentials from the user's AWS profile, which the object store's client does not read."""

import configparser
import json
import os
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any

_SIGN_IN_KEYS = {"role_arn", "sso_session", "sso_start_url", "credential_process", "login_session"}
_CLI_SECONDS = 45


def credential() -> dict[str, Any] | None:
    """Return the profile's credentials. None if it has none, or if the environment has keys."""
    if os.environ.get("AWS_ACCESS_KEY_ID"):
        return None
    name = os.environ.get("AWS_PROFILE") or "default"
    section = name if name == "default" else f"profile {name}"
    profile = _section("AWS_CONFIG_FILE", "~/.aws/config", section)
    profile |= _section("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", name)
    if profile.keys() & _SIGN_IN_KEYS:
        return _from_the_cli(name)
    if "aws_access_key_id" not in profile:
        return None
    return {
        "access_key_id": profile["aws_access_key_id"],
        "secret_access_key": profile.get("aws_secret_access_key", ""),
        "token": profile.get("aws_session_token"),
    }


def _section(variable: str, default_path: str, section: str) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    path = Path(os.environ.get(variable) or default_path).expanduser()
    try:
        parser.read(path, "utf-8")
    except configparser.Error:  # its text would quote the line, which may hold a secret
        raise OSError(f"{path} is not a valid AWS profile file.") from None
    return dict(parser[section]) if section in parser else {}


def _from_the_cli(name: str) -> dict[str, Any]:
    if not (program := shutil.which("aws")):
        raise PermissionError(
            f"The AWS profile '{name}' signs in by a role, SSO or a program, which needs version 2 "
            "of the AWS CLI. Install it, or give keys in the URL or the environment."
        )
    done = subprocess.run(
        [program, "configure", "export-credentials", "--format", "process"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_CLI_SECONDS,
        check=False,
    )
    if done.returncode:
        stderr = done.stderr.decode(errors="replace").strip()
        raise PermissionError(f"The AWS profile '{name}' could not sign in: {stderr}")
    found = json.loads(done.stdout)
    expiry = found.get("Expiration")
    return {
        "access_key_id": found["AccessKeyId"],
        "secret_access_key": found["SecretAccessKey"],
        "token": found.get("SessionToken"),
        "expires_at": datetime.fromisoformat(expiry) if expiry else None,
    }
