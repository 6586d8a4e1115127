"""manifest.json: what a package contains, with checksums to verify its files."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic_core import to_json

from core.timing.zones import RULES_VERSION

FILE = "manifest.json"
VERSION = 1
# A column of the deleted keys, if the dataset marks deletes. Null for a row that left the slice.
DELETED_AT = "_deleted_at"


@dataclass(frozen=True)
class Column:
    name: str
    type: str


@dataclass(frozen=True)
class Contents:
    """One dataset in a package. No `start` or no `end` means no limit on that side."""

    start: datetime | None
    end: datetime | None
    read_at: datetime
    rows: int
    key: tuple[str, ...]
    cursor: str | tuple[str, ...] | None
    columns: tuple[Column, ...]
    full: bool = False  # it replaces the recipient's table
    deleted: int = 0
    deletes: str = "remove"
    # Where a package holds every slice, this column is part of what identifies a row.
    slice_column: str | None = None

    @property
    def identity(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.key, self.slice_column])))


@dataclass(frozen=True)
class Link:
    """A package's place in its series."""

    series: str
    sequence: int
    # Sequence numbers can repeat after a backup is restored. Ids never do, so they link packages.
    id: int
    previous_id: int | None


@dataclass(frozen=True)
class Manifest:
    run: int
    slice: str
    slice_name: str | None
    zone: str
    format: str
    datasets: Mapping[str, Contents]
    link: Link | None = None  # a one-off extract has none

    @property
    def start(self) -> datetime | None:
        """The start of the window that every dataset in the package covers."""
        return max((each.start for each in self.datasets.values() if each.start), default=None)

    @property
    def end(self) -> datetime | None:
        return min((each.end for each in self.datasets.values() if each.end), default=None)


@dataclass(frozen=True)
class File:
    path: str
    bytes: int
    sha256: str


def seal(folder: Path, manifest: Manifest) -> int:
    """Flush the files to disk and write the manifest. Return the package's size in bytes."""
    files = []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        flush(path)
        files.append(File(path.relative_to(folder).as_posix(), path.stat().st_size, sha256(path)))
    body = vars(manifest) | {
        "datasets": {name: _with_iso_times(vars(c)) for name, c in manifest.datasets.items()}
    }
    document = {
        "version": VERSION,
        **_with_iso_times({"start": manifest.start, "end": manifest.end}),
        "zone_rules": RULES_VERSION,
        **(vars(link) if (link := body.pop("link")) else {}),
        **body,
        "files": files,
    }
    # Pydantic's encoder is used for speed: `json` indents in pure Python, and each slice has a
    # manifest.
    size = (folder / FILE).write_bytes(to_json(document, indent=2, ensure_ascii=True) + b"\n")
    flush(folder / FILE)
    return size + sum(each.bytes for each in files)


def file_names(folder: Path) -> list[str]:
    """A package's files, with the manifest last."""
    listed = json.loads((folder / FILE).read_bytes())["files"]
    return [*(each["path"] for each in listed), FILE]


def _with_iso_times(values: Mapping[str, object]) -> dict[str, object]:
    return {name: v.isoformat() if isinstance(v, datetime) else v for name, v in values.items()}


def flush(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only a file that is open for writing
        os.fsync(file.fileno())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
