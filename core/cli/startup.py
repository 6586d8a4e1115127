"""Setting up the process: the encoding of its streams, and a faster start for short commands."""

import atexit
import gc
import io
import os
import sys

_WITHOUT_PANDAS = (
    *("extract", "mirror", "run", "rerun", "backfill", "verify", "sql", "replay"),
    *("doctor", "apply"),
)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command does without pandas.", name=name)


def use_utf8_in_pipes() -> None:
    """Use UTF-8 for piped streams. Windows would use a code page that lacks many characters."""
    if os.environ.get("PYTHONIOENCODING"):
        return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig")  # PowerShell may send a byte order mark


def tune(command: str) -> None:
    # Imports make many objects and little garbage. Together these save a third of a short command.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    if command in _WITHOUT_PANDAS:  # pyarrow and DuckDB would spend half a second importing it
        sys.meta_path.insert(0, _NoPandas())
    if command in ("extract", "mirror", "verify"):  # or NumPy starts a busy thread per core
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
