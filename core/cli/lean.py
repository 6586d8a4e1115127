"""Sparing a short command the work that it has no use for."""

import atexit
import gc
import sys


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command does without pandas.", name=name)


def without_pandas() -> None:
    """pyarrow and DuckDB import pandas whenever they can, which costs half a second."""
    sys.meta_path.insert(0, _NoPandas())


def collect_seldom() -> None:
    """Imports make many objects and no garbage. Searching them was a quarter of a small extract."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # so close the workspace, and do not wait for its finaliser
