"""Makes it safe for several threads to import the same library at once.

Heavy libraries are imported where they are first needed, which is often in a step's thread.
For `import a.b`, Python locks `a.b` and then `a`, while a thread that runs `import a` locks them
in the other order. Python breaks that deadlock by handing one thread a half-built module, and its
step fails with "cannot import name". So every thread here waits for `a` before it locks `a.b`.

CPython tracks this as gh-83065. This module can go once the oldest supported Python has that fix.
"""

from importlib import _bootstrap
from typing import Any

# No public hook runs before Python takes a module's lock. Every import of a module that is not
# loaded yet comes through this function, also one that a library or its C code makes.
_find_and_load = vars(_bootstrap)["_find_and_load"]


def load_parents_first() -> None:
    vars(_bootstrap)["_find_and_load"] = _find_and_load_after_parent


def _find_and_load_after_parent(name: str, *arguments: Any, **options: Any) -> Any:
    if parent := name.rpartition(".")[0]:
        __import__(parent)  # waits, if another thread is loading it
    return _find_and_load(name, *arguments, **options)
