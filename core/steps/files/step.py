"""Loading the files that arrive in a folder: oldest first, and each exactly once."""

import json
import re
import shutil
import time
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from zlib import crc32

from core.errors import BynineError, InputError, OverdueError
from core.model.problems import Hold, ProblemKind
from core.model.steps import READING_KEYS, FilesStep
from core.planning.advice import FILE_DELAY
from core.steps import checks, connect, integrity
from core.steps.context import Outcome, RescheduleError, StepContext
from core.steps.files import inbox, set_aside
from core.steps.files.inbox import InboxFile
from core.steps.files.load import StillWritingError, load
from core.store import job_state, runs
from core.store.set_aside import ACCEPTED, DISMISSED, SetAsideFile, of_step
from core.text import counted
from core.timing.durations import about
from core.timing.windows import BEGINNING
from core.warehouse import files
from core.warehouse.columns import ColumnError
from core.warehouse.files import FileRecord

_MAX_REPORTED = 20
# Increase this when the reader accepts more files, so that those set aside are tried again.
_READER_VERSION = 2
_PACKED = re.compile(r"\.(gz|zip)$", re.I)


def run(context: StepContext, step: FilesStep) -> Outcome:
    with context.workspace.store.read() as session:
        own_run = runs.get(session, context.run_id)
        began = own_run.started_at or context.workspace.now()
        last_success = job_state.of_job(session, context.job).succeeded_at
        earlier = of_step(session, context.name)
    accepted = {(row.file, row.version) for row in earlier.values() if row.decision == ACCEPTED}
    scan, found = _FolderScan(context, step, began, accepted), inbox.matching(step)
    for file in found:
        context.stop.check()
        if scan.is_new(file):
            scan.process(file)

    refused = [file for file in found if scan.is_refused(file)]
    every = set_aside.sync(context, refused, scan.records) if refused or earlier else []
    waiting = [row for row in every if row.decision != DISMISSED]
    _report(context, scan, waiting)
    loads = [each.loaded_at for each in scan.records.values() if each.loaded_at]
    has_news = scan.loaded or any(not last_success or at > last_success for at in loads)
    # After a file is dismissed, the run can advance data-through without waiting for a new file.
    is_released = any(row.decision == DISMISSED and row.held_back(last_success) for row in every)
    if step.wait and not (has_news or is_released):
        raise _not_found(context, scan, waiting, is_recovery=bool(own_run.recovers))
    outcome = Outcome(
        rows=scan.rows,
        data_through=set_aside.data_through(scan.records.values(), waiting),
        warnings=tuple(
            f"{row.file} is set aside. {row.reason}" for row in waiting[-_MAX_REPORTED:]
        ),
        held_back=_held_back(context.name, waiting),
        details={
            "loaded": scan.loaded,
            "set_aside": scan.set_aside[:_MAX_REPORTED],
            "still_set_aside": len(waiting),
            "waited_seconds": context.waits * step.wait.pause.total_seconds() if step.wait else 0,
            "earlier_files": scan.earlier_files,
            "earlier_seconds": round(scan.earlier_seconds, 3),
        },
    )
    if scan.loaded:
        with connect.warehouse(context) as warehouse:
            outcome = checks.reported(outcome, scan.checks, files.count(warehouse, context.name))
            columns = list(warehouse.columns(context.name).items())
        outcome.details["columns"] = {context.name: columns}
    loaded = {name for name, record in scan.records.items() if record.digest}
    return integrity.with_lost_files(context, loaded, [file.name for file in found], outcome)


class _FolderScan:
    """One pass over the folder, and what came of it."""

    def __init__(
        self, context: StepContext, step: FilesStep, began: datetime, accepted: set[tuple[str, str]]
    ) -> None:
        self.context, self.step, self._began, self._accepted = context, step, began, accepted
        with connect.warehouse(context) as warehouse:
            self.records = files.records(warehouse, context.name)
        self._by_digest = defaultdict(list)
        for record in self.records.values():
            self._by_digest[record.digest].append(record.file)
        reading = [_READER_VERSION, *(getattr(step, key) for key in READING_KEYS)]
        self._options = str(crc32(json.dumps(reading).encode()))
        self._scratch = context.workspace.home / "unpacking" / context.name
        shutil.rmtree(self._scratch, ignore_errors=True)  # what a killed run left
        self.rows = self.loaded = 0
        # Files that came so long before the run that a delay job would have loaded them.
        self.earlier_files, self.earlier_seconds = 0, 0.0
        self.checks: list[checks.CheckResult] = []
        self.unfinished: list[str] = []
        self.set_aside: list[dict[str, str]] = []

    def is_new(self, file: InboxFile) -> bool:
        if self.is_refused(file):
            return (file.name, file.version) in self._accepted
        return file.name not in self.records or self.records[file.name].seen != _version_seen(file)

    def is_refused(self, file: InboxFile) -> bool:
        record = self.records.get(file.name)
        return record is not None and record.seen == _version_seen(file, self._options)

    def process(self, file: InboxFile) -> None:
        """Load a new or changed file, or record why not, or leave it for later."""
        context, old = self.context, self.records.get(file.name, FileRecord(file.name))
        record = replace(old, seen=_version_seen(file), problem=None)
        try:
            if not _is_complete(context, self.step, file):
                raise StillWritingError
            with file.content(self._scratch, context.stop.check) as content:
                digest = inbox.digest(content)
                if (original := self._already_loaded_as(file, digest)) is None:
                    self._load(file, content, record, digest)
                    return
            context.log(f"{file.name} is {original} delivered again, so it is not loaded twice.")
        except StillWritingError:
            self.unfinished.append(file.name)
            return
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != str(file.path):
                raise
            # Windows refuses a file that its writer still has open.
            context.log(f"{file.name} cannot be opened yet: {error.strerror}.")
            self.unfinished.append(file.name)
            return
        except (InputError, ColumnError) as error:
            if file.has_changed():
                self.unfinished.append(file.name)
                return
            reason = context.definitions.scrub(str(error)).replace("\0", "")
            record = replace(record, seen=_version_seen(file, self._options), problem=reason)
            self.set_aside.append({"file": file.name, "reason": reason})
        with connect.warehouse(context) as warehouse, warehouse.transaction(context.name):
            files.put(warehouse, context.name, record)
        self.records[file.name] = record

    def _already_loaded_as(self, file: InboxFile, digest: str) -> str | None:
        """Return the name under which this same file was already loaded, or None.

        An identical file whose name does not look like a resend raises InputError, so that an admin
        decides.
        """
        equal = [name for name in self._by_digest[digest] if self.records[name].digest == digest]
        if file.name in equal:
            return file.name
        if original := next((name for name in equal if _is_named_as_copy(file.name, name)), None):
            return original
        if equal and (file.name, file.version) not in self._accepted:
            with connect.warehouse(self.context) as warehouse:
                # Empty files from quiet days are identical, but they duplicate no rows.
                if files.has_rows(warehouse, self.context.name, equal[-1]):
                    raise InputError(set_aside.copy_reason(equal[-1]))
        return None

    def _load(self, file: InboxFile, content: Path, old: FileRecord, digest: str) -> None:
        started, now = time.monotonic(), self.context.workspace.now()
        new = replace(old, digest=digest, file_time=min(file.time, now), loaded_at=now)
        loaded = (each for each in self.records.values() if each.file_time)
        latest = (
            max(loaded, key=lambda each: each.file_time or now, default=None)
            if self.step.checks.max_drop is not None
            else None
        )
        rows, results = load(
            self.context,
            self.step,
            file,
            content,
            new,
            replacing=old.digest is not None,
            rows_before=self.rows,
            previous=file.name if old.digest else latest.file if latest else None,
            since=self._changed_since(new, old),
        )
        self.rows += rows
        # Keep the last file's results, and any warnings from earlier files.
        self.checks = [
            each for each in self.checks if each.status != "passed" and each not in results
        ][-_MAX_REPORTED:] + results
        self.records[file.name] = new
        self._by_digest[digest].append(file.name)
        self.loaded += 1
        if file.time < self._began - FILE_DELAY:
            self.earlier_files += 1
            self.earlier_seconds += time.monotonic() - started

    def _changed_since(self, new: FileRecord, old: FileRecord) -> datetime | None:
        """Return how far back the windows of the table's readers must go to include this file.

        A file's rows have no cursor, so they are dated from the previous file: the previous one in
        time or, if the name shows that this one came late, the previous one by name.
        """
        if self.context.name not in self.context.definitions.graph.change_readers:
            return None
        times = {n: r.file_time for n, r in self.records.items() if r.file_time and n != new.file}
        at = min(filter(None, (new.file_time, old.file_time)))
        start = max((each for each in times.values() if each < at), default=BEGINNING)
        name, names = _natural_sort_key(new.file), {_natural_sort_key(each): each for each in times}
        if max(names, default=name) > name:
            before = max((each for each in names if each < name), default=None)
            start = min(start, times[names[before]] if before else BEGINNING)
        return start


def _natural_sort_key(name: str) -> str:
    """Pad the numbers in a name, so that `9.csv` sorts before `10.csv`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _is_complete(context: StepContext, step: FilesStep, file: InboxFile) -> bool:
    if step.marker:
        marked = inbox.marked_at(file, step.marker)
        # An older marker may belong to the delivery before, so the file must settle too.
        if marked is None or marked >= file.modified_ns:
            return marked is not None
    age = context.workspace.now() - file.time
    if age < -step.settle:  # the sender's clock is ahead, so the file's time proves nothing
        context.stop.pause(step.settle.total_seconds())
        return not file.has_changed()
    return age >= step.settle or not step.settle


def _is_named_as_copy(name: str, original: str) -> bool:
    """Whether the name marks a resend, as `a (1).csv`, `a_resent.csv` or `a.csv.gz` of `a.csv`."""
    name, original = _PACKED.sub("", name), _PACKED.sub("", original)
    stem = re.escape(str(PurePosixPath(original).with_suffix("")))
    again = rf"{stem}($|[ _.-]*(\(\d+\)|copy|re-?sen[dt]|again|dup))"
    return name == original or bool(re.match(again, name, re.I))


def _version_seen(file: InboxFile, options: str = "") -> str:
    return f"{file.version} {file.changed_ns} {options}".strip()


def _report(context: StepContext, scan: _FolderScan, waiting: list[SetAsideFile]) -> None:
    step = scan.step
    for row in waiting[-_MAX_REPORTED:]:
        context.log(f"{row.file} is set aside. {row.reason}")
    until = (
        f"has its {step.marker} marker" if step.marker else f"is unchanged for {about(step.settle)}"
    )
    for name in scan.unfinished[:_MAX_REPORTED]:
        context.log(f"{name} is left alone until it {until}.")
    if not (folder := inbox.folder_of(step.files)).is_dir():
        context.log(f"The folder {folder} does not exist.")
    elif not scan.loaded:
        context.log(f"No new file was loaded from {step.files}.")


def _held_back(step: str, waiting: list[SetAsideFile]) -> Hold | None:
    if not waiting:
        return None
    files = counted(len(waiting), "file")
    text = f"{step} could not load {files}, which an admin must mend or dismiss."
    newest = max(waiting, key=lambda row: (row.found_at, row.file_time))
    return Hold(ProblemKind.SET_ASIDE, step, text, f"{newest.file}: {newest.reason}")


def _not_found(
    context: StepContext, scan: _FolderScan, waiting: list[SetAsideFile], *, is_recovery: bool
) -> BynineError:
    step = scan.step
    assert step.wait
    # A recovery run looks once, since recovery has pauses of its own.
    looks, tries, pause = context.waits + 1, 1 if is_recovery else step.wait.tries, step.wait.pause
    if looks < tries:
        return RescheduleError(
            f"That was look {looks} of {tries}. The next is in {about(pause)}.", pause
        )
    message = f"No new file matching {step.files} could be loaded in {counted(tries, 'look')}."
    if scan.unfinished:
        message += f" {scan.unfinished[0]} may still be being written."
    if waiting:  # only a person can fix a set-aside file, so do not retry
        return BynineError(f"{message} {waiting[-1].file} is set aside. {waiting[-1].reason}")
    return OverdueError(message)
