"""Temporary folders are cleared after a kill, but never under their owner."""

import os

from core import scratch


def left_behind(parent, name, *files):
    folder = parent / f".bynine-compare-{name}"
    folder.mkdir()
    for file in ("in-use.lock", *files):
        (folder / file).touch()
    return folder


def test_only_abandoned_folders_are_cleared(tmp_path):
    about_to_be_locked = left_behind(tmp_path, "new")
    left_behind(tmp_path, "killed", "rows")
    os.utime(left_behind(tmp_path, "old"), (0, 0))
    with scratch.folder_in(tmp_path, "compare") as in_use:
        (in_use / "rows").touch()
        scratch.clear_abandoned(tmp_path, "compare")
        assert set(tmp_path.iterdir()) == {about_to_be_locked, in_use}
