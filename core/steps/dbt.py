"""A step that runs `dbt build`, with the user's own dbt, and reports each model and test."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from core.errors import BynineError
from core.model.graph import reachable
from core.model.steps import Dbt, DbtStep
from core.steps import connect, program, window
from core.steps.context import DetailedError, Outcome, StepContext
from core.text import counted, listed, shortened
from core.warehouse import dbt_profile, embedded_file

MAX_RESULTS = 5000

_PROFILE = "bynine"
_FAILED = ("error", "fail", "runtime error")
_MAX_NAMED = 10


def run(context: StepContext, step: DbtStep) -> Outcome:
    project, own = Path(step.dbt.project), context.workspace.home / "dbt" / context.name
    if not (project / "dbt_project.yml").is_file():
        raise BynineError(f"There is no dbt_project.yml in {project}.")
    own.mkdir(parents=True, exist_ok=True)
    (own / "run_results.json").unlink(missing_ok=True)  # the rest makes the next parse quick
    url, failure = context.workspace.warehouse_url, None
    with connect.warehouse(context) as warehouse:
        outputs = {_PROFILE: dbt_profile.target(url, warehouse)}
    profiles = {_PROFILE: {"target": _PROFILE, "outputs": outputs}}
    (own / "profiles.yml").write_text(json.dumps(profiles, ensure_ascii=False), "utf-8")
    given = window.of_step(context)
    arguments = _arguments(step.dbt, own)
    if context.backfill:
        days = context.backfill.window
        arguments += ["--event-time-start", days.start.date().isoformat()]
        arguments += ["--event-time-end", days.end.date().isoformat()]
    variables = given.variables | {
        dbt_profile.PASSWORD_VARIABLE: str(url.password or url.query.get("password", "")),
        "DO_NOT_TRACK": "1",
        "PYTHONUTF8": "1",
    }
    # dbt parses the project before it opens a DuckDB file, so it keeps its turn throughout.
    with _only_dbt(context), connect.released(context) as keep_turn:
        try:
            program.run(context, arguments, project, variables, meanwhile=keep_turn)
        except program.ExitStatusError as error:
            failure = error
    if not (own / "run_results.json").exists():
        raise BynineError(f"dbt built nothing. {failure or 'The log has its output.'}")
    outcome = _judged(context, step.dbt, own, failure)
    return replace(outcome, window_start=given.start, window_end=given.end)


def _arguments(dbt: Dbt, own: Path) -> list[str]:
    options = {
        "--project-dir": dbt.project,
        "--target-path": own,
        "--log-path": own,
        "--select": dbt.select,
        "--exclude": dbt.exclude,
        "--vars": dbt.vars and json.dumps(dbt.vars),
        "--target": dbt.target or _PROFILE,
        **({} if dbt.target else {"--profiles-dir": own, "--profile": _PROFILE}),
    }
    given = (str(part) for option in options.items() if option[1] for part in option)
    return [dbt.program, "build", "--no-use-colors", "--write-json", *given]


@contextmanager
def _only_dbt(context: StepContext) -> Iterator[None]:
    """Programs share a turn at a DuckDB file, but two of these cannot both open it."""
    file = embedded_file(context.workspace.warehouse_url)
    if file is None:
        yield
        return
    lock = FileLock(context.workspace.home / "dbt" / "duckdb.lock")
    while not lock.is_locked:
        context.stop.check()
        with suppress(Timeout):
            lock.acquire(timeout=0.2)
    try:
        yield
    finally:
        lock.release()


def _judged(context: StepContext, dbt: Dbt, own: Path, failure: BynineError | None) -> Outcome:
    results, manifest = _json(own / "run_results.json")["results"], _json(own / "manifest.json")
    rows = [_row(context, each, manifest) for each in results]
    rows.sort(key=lambda row: (row["status"] not in _FAILED, row["status"] != "warn"))
    details = {"dbt": rows[:MAX_RESULTS]}
    if failed := [row for row in rows if row["status"] in _FAILED]:
        names = listed((f"{row['kind']} {row['name']}" for row in failed), _MAX_NAMED)
        causes = (f"{row['name']}: {row['message']}" for row in failed[:_MAX_NAMED])
        raise DetailedError("\n".join([f"dbt failed at {names}.", *causes]), details)
    if failure:
        raise DetailedError(str(failure), details)
    if all(row["kind"] == "operation" for row in rows):
        raise BynineError(
            f"dbt found nothing to build{f' for {dbt.select}' if dbt.select else ''}."
        )
    if unlisted := _unlisted_inputs(context, manifest, [each["unique_id"] for each in results]):
        raise DetailedError(
            f"The models read {counted(len(unlisted), 'table')} that the step's needs leave out, "
            f"so their age is not known. Add {listed(unlisted, _MAX_NAMED)}.",
            details,
        )
    warned = [f"{row['name']}: {row['message']}" for row in rows if row["status"] == "warn"]
    return Outcome(details=details, warnings=tuple(warned[:_MAX_NAMED]))


def _row(context: StepContext, result: dict[str, Any], manifest: dict[str, Any]) -> dict[str, Any]:
    id, message = result["unique_id"], " ".join(str(result.get("message") or "").split())
    return {
        "name": manifest["nodes"].get(id, {}).get("name") or id.rpartition(".")[2],
        "kind": id.partition(".")[0].replace("_", " "),
        "status": result["status"],
        "seconds": round(result.get("execution_time") or 0, 2),
        "message": shortened(context.definitions.scrub(message)),
    }


def _unlisted_inputs(context: StepContext, manifest: dict[str, Any], built: list[str]) -> list[str]:
    """The steps whose tables are sources of what was built, and that are not among its inputs."""
    steps, inputs = context.definitions.steps, context.definitions.graph.inputs
    sources = reachable(built, manifest["parent_map"]) & manifest["sources"].keys()
    read = {manifest["sources"][each]["identifier"].lower() for each in sources}
    counted_already, layer = reachable([context.name], inputs), steps[context.name].layer
    return [
        name
        for name, step in steps.items()
        if name.lower() in read
        and name not in counted_already
        # What is built after this step cannot be needed by it.
        and step.layer.rank <= layer.rank
        and context.name not in reachable([name], inputs)
    ]


def _json(path: Path) -> dict[str, Any]:
    try:
        found: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BynineError(f"dbt's {path.name} cannot be read: {error}") from None
    return found
