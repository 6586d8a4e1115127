"""The layout of the package folder, and the safe removal of a package."""

import hashlib
import re
import shutil
from pathlib import Path

from core.filesystem import rename

# Packages are written here, on the same disk, so that moving one into place is a single rename.
STAGING = ".staging"
# Holds the row versions of each series and table, where every worker machine can read them.
SERIES = ".series"

_PLAIN = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,39}")


def slice_folder(slice_id: str) -> str:
    """Return a folder name that is unique to the slice, even where letter case is ignored."""
    if _PLAIN.fullmatch(slice_id):
        return slice_id
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", slice_id)[:30]
    return f"{readable}~{hashlib.sha256(slice_id.encode()).hexdigest()[:12]}"


def version_file(root: Path, destination: str, dataset: str, fence: int) -> Path:
    return root / SERIES / slice_folder(destination) / dataset / f"{fence}.parquet"


def remove(folder: Path) -> None:
    """Delete a package. It is renamed first, so that no reader finds it half deleted."""
    if not folder.exists():
        return
    renamed = folder.parents[1] / STAGING / f"removed.{folder.parent.name}.{folder.name}"
    renamed.parent.mkdir(exist_ok=True)
    rename(folder, renamed)
    shutil.rmtree(renamed, ignore_errors=True)
