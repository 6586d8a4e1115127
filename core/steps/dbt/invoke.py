"""The command line, profile and environment that dbt is started with."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from core.errors import BynineError
from core.model.steps import Dbt
from core.steps import connect, program
from core.steps.context import StepContext
from core.steps.window import StepWindow
from core.warehouse import dbt_profile

_PROFILE = "bynine"


def folder_of(context: StepContext) -> Path:
    """Return the folder for this step's dbt artifacts and log. Keeping them speeds up parsing."""
    folder = context.workspace.home / "dbt" / context.name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_profile(context: StepContext, dbt: Dbt, folder: Path) -> None:
    if dbt.target:
        return
    url = context.workspace.warehouse_of(context.definitions)
    outputs = {_PROFILE: dbt_profile.target(url, lambda: connect.warehouse(context))}
    profiles = {_PROFILE: {"target": _PROFILE, "outputs": outputs}}
    (folder / "profiles.yml").write_text(json.dumps(profiles, ensure_ascii=False), "utf-8")


def run(
    context: StepContext,
    dbt: Dbt,
    folder: Path,
    command: Sequence[str],
    window: StepWindow,
    meanwhile: Callable[[], None],
) -> None:
    """Run a dbt command. Raises ExitStatusError if dbt fails."""
    options = {
        "--project-dir": dbt.project,
        "--target-path": folder,
        "--log-path": folder,
        "--vars": dbt.vars and json.dumps(dbt.vars),
        "--target": dbt.target or _PROFILE,
        **({} if dbt.target else {"--profiles-dir": folder, "--profile": _PROFILE}),
    }
    given = (str(part) for option in options.items() if option[1] for part in option)
    arguments = [dbt.program, *command, "--no-use-colors", "--write-json", *given]
    url = context.workspace.warehouse_of(context.definitions)
    variables = window.variables | {
        dbt_profile.PASSWORD_VARIABLE: str(url.password or url.query.get("password", "")),
        "DO_NOT_TRACK": "1",
        "PYTHONUTF8": "1",
        # Put dbt's sessions in UTC, like bynine's. DuckDB reads TZ, and libpq reads PGTZ.
        "TZ": "UTC",
        "PGTZ": "UTC",
    }
    program.run(context, arguments, Path(dbt.project), variables, meanwhile=meanwhile)


def selection(select: Sequence[str | None], exclude: Sequence[str | None]) -> list[str]:
    """dbt's options for these selectors. Empty ones are left out."""
    arguments = []
    for option, selectors in (("--select", select), ("--exclude", exclude)):
        if given := [each for each in selectors if each]:
            arguments += [option, *given]
    return arguments


@contextmanager
def locked(context: StepContext, path: Path, most_seconds: float = math.inf) -> Iterator[None]:
    """Hold a lock file. The wait for it ends if the step is stopped."""
    lock, deadline = FileLock(path), time.monotonic() + most_seconds
    while not lock.is_locked:
        context.stop.check()
        if time.monotonic() > deadline:
            raise BynineError("Another dbt is at work on this step.")
        with suppress(Timeout):
            lock.acquire(timeout=0.2)
    try:
        yield
    finally:
        lock.release()


def artifact(path: Path) -> dict[str, Any]:
    try:
        found: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BynineError(f"dbt's {path.name} cannot be read: {error}") from None
    return found
