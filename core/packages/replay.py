"""`bynine replay`: verifying a series' packages and applying them in order, for a recipient."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from core.errors import BynineError, InputError, unknown
from core.model.sources import Format
from core.packages import manifest, readers, replay_source, replay_target
from core.packages.manifest import DELETED_AT, Contents, File
from core.packages.replay_source import PackageFolder
from core.packages.replay_target import Position, Target
from core.text import listed

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Replayed:
    applied: int  # packages
    sequence: int
    # The tables that now hold the kept and marked rows which full packages did not have.
    removed_tables: tuple[str, ...] = ()


class _Link(BaseModel):
    """The part of a manifest that orders a series. Only this is kept in memory for each package."""

    slice: str
    series: str | None = None
    sequence: int = 0
    id: int = 0
    previous_id: int | None = None


class _Manifest(BaseModel):
    version: Literal[1]
    format: Format
    datasets: dict[str, Contents]
    files: list[File]


def replay(place: str | Path, into: Path, series: str | None = None) -> Replayed:
    """Apply the packages that the database `into` does not have yet.

    `place` is a folder, or any destination's URL. Each package is applied in one transaction, so it
    is safe to run again.
    """
    with replay_source.opened(place, into.absolute().parent) as folder:
        return _replay(folder, into, series)


def _replay(folder: PackageFolder, into: Path, series: str | None) -> Replayed:
    links = _one_series(folder, series)
    with replay_target.opened(into) as target:
        positions = target.positions()
        at = max(positions.values(), key=lambda each: each.id, default=None)
        newest = max(links.values(), key=lambda each: each.id)
        if at and (at.series, at.slice) != (newest.series, newest.slice):
            raise InputError(
                f"{into} holds '{at.series}' for slice {at.slice}, and these packages are "
                f"'{newest.series}' for slice {newest.slice}. Give another file."
            )
        if at and at.id >= newest.id:
            return Replayed(0, at.sequence)
        chain = _chain(links, at.id if at else None)
        first = links[chain[0]]
        follows = at is not None and first.previous_id == at.id
        plan = _plan(folder, chain, positions if follows else (), first, at)
        if not at:
            names = {name for datasets in plan.values() for name in datasets}
            if taken := sorted(name for name in names if target.has(name)):
                raise InputError(
                    f"{into} has {listed(taken)}, which replay did not make and would replace. "
                    "Give another file."
                )
        removed_tables: list[str] = []
        for number, (package, datasets) in enumerate(plan.items()):
            link = links[package]
            position = Position(str(link.series), link.slice, link.sequence, link.id)
            starts_again = number == 0 and not follows
            with folder.with_files(package), target.transaction(start_again=starts_again):
                removed_tables += _apply(target, folder, package, datasets, position)
        return Replayed(len(plan), newest.sequence, tuple(removed_tables))


def _one_series(folder: PackageFolder, series: str | None) -> dict[Path, _Link]:
    found = {package: _parsed(_Link, folder, package) for package in folder.packages()}
    names = sorted({each.series for each in found.values() if each.series})
    if not names:
        what = "Its packages are one-off extracts." if found else "Unpack any zip files first."
        raise InputError(f"{folder} has no package of a series. {what}")
    if series is None and len(names) > 1:
        choices = listed([f"'{name}'" for name in names], 10)
        raise InputError(f"{folder} has several series: {choices}. Choose one with --series.")
    if series is not None and series not in names:
        raise unknown("series", series, names)
    links = {path: each for path, each in found.items() if each.series == (series or names[0])}
    if len(slices := sorted({each.slice for each in links.values()})) > 1:
        raise InputError(
            f"{folder} has packages of slices {listed(slices)}. Give one slice's folder."
        )
    return links


def _chain(links: Mapping[Path, _Link], applied: int | None) -> list[Path]:
    """Return the unbroken run of packages that ends with the newest, oldest first.

    It goes back as far as the last one applied, or as far as a missing one.
    """
    by_id, chain = {link.id: path for path, link in links.items()}, []
    id: int | None = max(by_id)
    while id is not None and id != applied and (path := by_id.pop(id, None)):
        chain.append(path)
        id = links[path].previous_id
    return chain[::-1]


def _plan(
    folder: PackageFolder,
    chain: Sequence[Path],
    up_to_date: Collection[str],
    first: _Link,
    at: Position | None,
) -> dict[Path, list[str]]:
    """Choose the datasets to apply from each package, or raise if a needed package is missing.

    After a gap, a dataset can only be applied from its next full extract onwards.
    """
    whole, lacking, plan = set(up_to_date), set[str](), {}
    for package in chain:
        datasets = _parsed(_Manifest, folder, package).datasets
        whole |= {name for name, each in datasets.items() if each.full}
        lacking |= datasets.keys()
        if taken := [name for name in datasets if name in whole]:
            plan[package] = taken
    if not (lacking := lacking - whole):
        return plan
    last = first.sequence - 1
    start = at.sequence + 1 if at else last
    if at and first.previous_id == at.id:
        what = f"A package with changes to {listed(sorted(lacking))} was missed earlier"
    else:
        which = f"Packages {start} to {last} are" if start < last else f"Package {last} is"
        what = f"{which} missing, before {chain[0].name}"
    raise BynineError(
        f"{what}. Nothing was applied. Ask the sender to resend, or to start again from full."
    )


def _apply(
    target: Target, folder: PackageFolder, package: Path, names: Sequence[str], position: Position
) -> list[str]:
    """Apply these datasets of one package. Returns the tables that it made for removed rows."""
    found = _parsed(_Manifest, folder, package)
    _check(folder, package, found.files, position.sequence)
    order = [(name, False) for name in found.datasets]
    order += [(name, True) for name, each in found.datasets.items() if each.deleted]

    def rows(name: str, is_deleted: bool, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        files, place = [each.path for each in found.files], order.index((name, is_deleted)) + 1
        table = readers.StoredTable(package, files, name, is_deleted, place, schema)
        return readers.read(found.format, table)

    removed_tables = []
    for name in names:
        contents = found.datasets[name]
        schema = pa.schema((each.name, readers.arrow_type(each.type)) for each in contents.columns)
        marks = []
        if contents.deletes == "mark":
            marks.append(pa.field(DELETED_AT, pa.timestamp("us", "UTC")))
        if contents.full and contents.deletes != "remove" and target.has(name):
            aside = f"_bynine_removed_{name}_{position.id}"
            if target.replace_keeping(name, contents, schema, rows(name, False, schema), aside):
                removed_tables.append(aside)
        elif contents.full:
            target.replace(name, contents, schema, rows(name, False, schema))
        if contents.deleted:
            keys = pa.schema([*map(schema.field, contents.identity), *marks])
            target.delete(name, contents, keys, rows(name, True, keys))
        if contents.rows and not contents.full:
            target.upsert(name, contents, schema, rows(name, False, schema))
        target.advance(name, position)
    return removed_tables


def _check(folder: PackageFolder, package: Path, files: Sequence[File], sequence: int) -> None:
    for each in files:
        path = package / each.path
        if not (path.resolve().is_relative_to(package.resolve()) and path.is_file()):
            problem = "is missing"
        elif manifest.sha256(path) != each.sha256:
            problem = "does not match its checksum"
        else:
            continue
        raise BynineError(
            f"Package {sequence} is damaged: {folder.shown(package)}/{each.path} {problem}. "
            "Ask the sender to resend it."
        )


def _parsed(model: type[Model], folder: PackageFolder, package: Path) -> Model:
    path = package / manifest.FILE
    try:
        return model.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError:
        raise BynineError(
            f"{folder.shown(path)} is damaged, or is not a manifest that this version of "
            "bynine reads."
        ) from None
