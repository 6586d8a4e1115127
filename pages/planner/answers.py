"""The answers of searches that the page starts by itself, shared by all sessions.

Each takes a second or more, and depends only on the plan and the sites.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


def remembered(question: Hashable, search: Callable[[], T]) -> T:
    """The answer to a recent equal question, or else that of `search`."""
    known = _entry(question)
    if "answer" not in known:
        known["answer"] = search()
    answer: T = known["answer"]
    return answer


@lru_cache(maxsize=32)
def _entry(question: Hashable) -> dict[str, Any]:
    return {}
