"""Reading a dbt project when it has changed, and storing what its step builds."""

import json
import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from core.errors import BynineError, logger
from core.model.dbt_project import Project
from core.model.definitions import Definitions
from core.model.steps import Dbt, DbtStep
from core.steps import program
from core.steps.context import StepContext
from core.steps.dbt import invoke
from core.steps.dbt.manifest import Manifest
from core.steps.window import StepWindow
from core.store import dbt_projects
from core.store.workspace import Workspace

_MAX_SECONDS = 600
_WAIT_SECONDS = 30  # long enough for another process to read the project, but not to build it
_CODE = (".sql", ".py", ".yml", ".yaml", ".jinja")
_OUTPUT_FOLDERS = ("target", "logs")
_LIST = ("ls", "--quiet", "--log-format", "text", "--output", "json", "--output-keys", "unique_id")

# By step, the fingerprint of a project that dbt failed to parse, to avoid parsing it again.
_refused: dict[tuple[Path, str], str] = {}


def refresh_all(workspace: Workspace, steps: Iterable[str] | None = None) -> None:
    """Read the projects that have changed. One that cannot be read fails when its step runs."""
    definitions = workspace.definitions()
    known = definitions.steps_of(DbtStep)
    for name in known.keys() if steps is None else known.keys() & steps:
        context, dbt = _outside_a_run(workspace, definitions, name), known[name].dbt
        current = None
        try:
            current = fingerprint(context, dbt)
            if current not in (_stored_fingerprint(context), _refused.get((workspace.home, name))):
                with artifacts_lock(context, _WAIT_SECONDS):
                    refresh(context, dbt)
        except BynineError as error:
            logger.debug("The dbt project of %s was not read: %s", name, error)
            if current and isinstance(error, program.ExitStatusError):
                _refused[workspace.home, name] = current


def artifacts_lock(
    context: StepContext, most_seconds: float = math.inf
) -> AbstractContextManager[None]:
    """Lock the step's folder of artifacts, which only one dbt at a time may use."""
    return invoke.locked(context, invoke.folder_of(context) / "bynine.lock", most_seconds)


def refresh(context: StepContext, dbt: Dbt) -> None:
    """Read the project if it has changed. Call it inside `artifacts_lock`."""
    current = fingerprint(context, dbt)
    if current != _stored_fingerprint(context):
        context.log("Reading the project, which is new or has changed.")
        _save(context, _read(context, dbt, invoke.folder_of(context), current))


def forget_fingerprint(context: StepContext) -> None:
    """Make the next refresh read the project again, even if no file has changed."""
    if stored := context.definitions.dbt_projects.get(context.name):
        _save(context, stored.model_copy(update={"fingerprint": ""}))


def preview(workspace: Workspace, definitions: Definitions, name: str) -> Project:
    """Read the project for definitions that are not applied yet. Nothing is stored."""
    context = _outside_a_run(workspace, definitions, name)
    dbt = definitions.steps_of(DbtStep)[name].dbt
    current, stored = fingerprint(context, dbt), definitions.dbt_projects.get(name)
    if stored and stored.fingerprint == current:
        return stored
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return _read(context, dbt, Path(scratch), current)


def fingerprint(context: StepContext, dbt: Dbt) -> str:
    """Hash the project's files and settings, to tell when it must be read again.

    Contents are hashed because modification times differ between checkouts. For a seed, only the
    size counts.
    """
    root = Path(dbt.project)
    if not (root / "dbt_project.yml").is_file():
        raise BynineError(f"There is no dbt_project.yml in {root}.")
    settings = [dbt.written(), context.definitions.warehouse.written()]
    digest = sha256(json.dumps(settings, sort_keys=True).encode())
    for path in _files(root, context.workspace.home):
        digest.update(os.fsencode(path.relative_to(root).as_posix()))
        with suppress(OSError):  # dbt says what is wrong with a file that cannot be read
            is_seed = path.suffix == ".csv"
            digest.update(str(path.stat().st_size).encode() if is_seed else path.read_bytes())
    return digest.hexdigest()[:16]


def _files(root: Path, home: Path) -> Iterator[Path]:
    for folder, below, names in os.walk(root):
        place = Path(folder)
        if place != root and (place == home or "pyvenv.cfg" in names):
            below.clear()
            continue
        skipped = _OUTPUT_FOLDERS if place == root else ()
        below[:] = sorted(name for name in below if name[0] != "." and name not in skipped)
        for name in sorted(names):
            if name.endswith((*_CODE, ".csv")) or name == ".dbtignore":
                yield place / name


def _read(context: StepContext, dbt: Dbt, folder: Path, current: str) -> Project:
    """`dbt ls` writes the manifest, and says which nodes the step selects."""
    selected, deadline = [], time.monotonic() + _MAX_SECONDS

    def on_line(line: str) -> None:
        if line.startswith('{"unique_id"'):
            selected.append(json.loads(line)["unique_id"])
        else:
            context.log(line)

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise BynineError(f"dbt did not read the project in {_MAX_SECONDS // 60} minutes.")

    invoke.write_profile(context, dbt, folder)
    command = [*_LIST, *invoke.selection([dbt.select], [dbt.exclude])]
    window = StepWindow(None, context.workspace.now())
    invoke.run(replace(context, log=on_line), dbt, folder, command, window, check_time)
    manifest = invoke.artifact(folder / "manifest.json")
    variables = [dbt.vars, (Path(dbt.project) / "dbt_project.yml").read_bytes().hex()]
    try:
        return Project(fingerprint=current, models=Manifest(manifest, selected, variables).models())
    except KeyError as error:
        raise BynineError(f"This dbt's manifest.json has no {error}, which bynine needs.") from None


def _stored_fingerprint(context: StepContext) -> str:
    stored = context.workspace.definitions().dbt_projects.get(context.name)
    return stored.fingerprint if stored else ""


def _save(context: StepContext, project: Project) -> None:
    workspace = context.workspace
    with workspace.store.write() as session:
        dbt_projects.save(workspace, session, context.name, project)


def _outside_a_run(workspace: Workspace, definitions: Definitions, name: str) -> StepContext:
    return StepContext(
        workspace=workspace,
        definitions=definitions,
        run_id=0,
        job="",
        name=name,
        log=lambda line: None,
        progress=lambda rows, expected: None,
        fence=0,
        confirm_lock=lambda session: None,
    )
