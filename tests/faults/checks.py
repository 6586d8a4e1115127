"""What must be true whatever was killed."""

import hashlib
import json
from collections import defaultdict
from itertools import pairwise

import pyarrow.parquet as pq
from sqlmodel import select

from core.services import freshness
from core.steps.extract import staging
from core.store import locks
from core.store.packages import Package
from core.store.runs import Status, StepRun
from core.warehouse import opened
from core.warehouse.base import WriterLease
from tests.faults.world import FILE_ROWS, SLICES, slice_of
from tests.support.engine import all_runs
from tests.support.packages import manifest_of, replayed


def loaded(world, layer):
    """Each ticket's version, and the ids of the sales. Nothing may be doubled or half there."""
    with opened(world.workspace.warehouse_url, WriterLease()) as warehouse:
        tickets = warehouse.rows(f"select id, version from {layer}_tickets")
        sales = [int(id) for (id,) in warehouse.rows(f"select id from {layer}_sales")]
    assert len(dict(tickets)) == len(tickets), f"{layer}_tickets has a row twice"
    assert len(set(sales)) == len(sales), f"{layer}_sales has a row twice"
    assert len(sales) % FILE_ROWS == 0, f"{layer}_sales has part of a file"
    return dict(tickets), set(sales)


def site_has_what_it_is_told(world):
    """Every row that was committed before the site's data-through is in its marts, or deleted."""
    through = freshness.sites(world.admin)[0].freshness.data_through
    assert through, "the site has no data-through"
    tickets, sales = loaded(world, "mart")
    missing = [c for c in world.commits if c.at < through and tickets.get(c.id, 0) < c.version]
    missing = [each for each in missing if each.id not in world.deleted]
    assert not missing, f"data-through is {through}, but the mart lacks {missing[:3]}"
    extra = [id for id, at in list(world.deleted.items()) if at and at < through and id in tickets]
    assert not extra, f"data-through is {through}, but the mart still has {extra[:3]}"
    files = sum(arrived < through for arrived in world.files)
    assert sales >= set(range(files * FILE_ROWS)), f"a file from before {through} is missing"


def nothing_is_lost(world):
    for layer in ("ods", "mart"):
        tickets, sales = loaded(world, layer)
        assert tickets == world.versions, f"{layer}_tickets differs from the source"
        assert sales == set(range(len(world.files) * FILE_ROWS)), f"{layer}_sales lacks a file"


def packages_are_whole(world):
    """Each is as its manifest says, was sent once, and each slice's series is its rows."""
    workspace = world.workspace
    staging.recover(workspace)
    visible = set(workspace.package_folder.glob("[!.]*/*"))
    for folder in {*visible, *world.folder.glob("out/*/[!.]*")}:
        for file in json.loads((folder / "manifest.json").read_bytes())["files"]:
            digest = hashlib.sha256((folder / file["path"]).read_bytes()).hexdigest()
            assert digest == file["sha256"], f"{folder} is not whole"
    with workspace.store.read() as session:
        packages = session.exec(select(Package)).all()
    assert {workspace.home / each.folder for each in packages} == visible
    for package in packages:
        ids = pq.read_table(workspace.home / package.folder / "tickets")["id"].to_pylist()
        assert len(set(ids)) == len(ids) == package.rows["tickets"]
    for n in range(SLICES):
        made = sorted(p.sequence for p in packages if (p.step, p.slice) == ("delivery", str(n)))
        folder = world.folder / "out" / str(n)
        sent = sorted(manifest_of(each)["sequence"] for each in folder.iterdir())
        assert sent == made == list(range(1, len(made) + 1)), f"slice {n} has a gap or a repeat"
        copy = [(row["id"], row["version"]) for row in replayed(folder)["tickets"]]
        own = [each for each in sorted(world.versions.items()) if slice_of(*each) == n]
        assert copy == own, f"slice {n}'s series differs from the source"
    return len(packages)


def nothing_overlapped(world):
    assert not (world.folder / "overlap").exists(), "two copies of the command ran at once"
    spans = defaultdict(list)
    for run in all_runs(world.workspace):
        if run.kind == "job" and run.started_at:
            spans["job", run.job].append((run.started_at, run.finished_at))
    with world.workspace.store.read() as session:
        # The times of a step that was tried again span the gaps between its attempts.
        for step in session.exec(select(StepRun).where(StepRun.attempts == 1)):
            for table in step.tables if step.started_at else ():
                spans["table", table].append((step.started_at, step.finished_at))
    for name, each in spans.items():
        overlaps = [(a, b) for a, b in pairwise(sorted(each)) if a[1] > b[0]]
        assert not overlaps, f"overlap on {name}: {overlaps[:3]}"


def nothing_is_stuck(world):
    assert all(run.status.is_over for run in all_runs(world.workspace))
    with world.workspace.store.read() as session:
        assert locks.locked(session) == set()
        assert not session.exec(select(StepRun).where(StepRun.status == Status.RUNNING)).all()
