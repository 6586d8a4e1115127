"""The folders of packages: their names, and how they come and go."""

import hashlib
import re
import shutil
from pathlib import Path

from core.filesystem import rename

# On the same disk as the packages, so that moving one into place is a single rename.
STAGING = ".staging"
# The row versions of each series and table. Every machine that extracts sees them here.
SERIES = ".series"

_PLAIN = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,39}")


def slice_folder(slice_id: str) -> str:
    """A name that is this slice's alone on any file system, those that ignore case included."""
    if _PLAIN.fullmatch(slice_id):
        return slice_id
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", slice_id)[:30]
    return f"{readable}~{hashlib.sha256(slice_id.encode()).hexdigest()[:12]}"


def version_file(root: Path, destination: str, dataset: str, fence: int) -> Path:
    return root / SERIES / slice_folder(destination) / dataset / f"{fence}.parquet"


def remove(folder: Path) -> None:
    """Delete a package. It loses its name first, so nobody finds half of one."""
    if not folder.exists():
        return
    doomed = folder.parents[1] / STAGING / f"removed.{folder.parent.name}.{folder.name}"
    doomed.parent.mkdir(exist_ok=True)
    rename(folder, doomed)
    shutil.rmtree(doomed, ignore_errors=True)
