"""The results of tables' checks, with samples of the rows that failed them."""

from collections.abc import Iterable, Mapping
from typing import Any

import streamlit as st

from core.services.runs import StepRun
from pages.widgets import cells, lists
from pages.widgets.text import plain

Result = Mapping[str, Any]

_RANKS = {"failed": 0, "warning": 1}
_MAX_SAMPLES = 10


def worst_first(found: Iterable[Result]) -> list[Result]:
    return sorted(found, key=lambda each: _RANKS.get(each["status"], len(_RANKS)))


def results(steps: Iterable[StepRun]) -> None:
    found = worst_first(each for step in steps for each in step.details.get("checks", ()))
    if not found:
        return
    st.subheader("Checks", anchor=False)
    lists.show(
        [
            {
                "Table": cells.table(each["table"]),
                "Check": each["name"],
                "Status": cells.status(each["status"]),
                "Found": each["text"],
            }
            for each in found
        ],
        alt="Each check of each table, with any that failed first",
        page_size=15,
    )
    samples(found)


def samples(found: Iterable[Result]) -> None:
    sampled = [each for each in worst_first(found) if each["sample"]]
    for number, each in enumerate(sampled[:_MAX_SAMPLES], 1):
        title = f"{each['table']}, {each['name']}: {each['text']} Some of them:"
        with st.expander(plain(title), expanded=each["status"] == "failed"):
            lists.show_sample(each["sample"], alt=f"Rows that offend check {number}")
