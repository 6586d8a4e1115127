"""What dbt said of each model and test in a run."""

from collections.abc import Iterable

import streamlit as st

from core.services.runs import StepRun
from core.services.table_detail import DBT_STATUSES
from pages.widgets import cells, lists
from pages.widgets.text import plain


def show(steps: Iterable[StepRun]) -> None:
    for step in steps:
        if not (results := step.details.get("dbt")):
            continue
        st.subheader(f"Models and tests of {plain(step.step)}", anchor=False)
        rows = [
            {
                "Name": each["name"],
                "Status": cells.status(DBT_STATUSES.get(each["status"], each["status"])),
                "Kind": each["kind"],
                "Table": cells.table(each["table"]) if each.get("table") else None,
                "Took": f"{each['seconds']:.1f} s" if each["seconds"] else "",
                "Message": each["message"],
            }
            for each in results
        ]
        alt = f"Each model and test of {step.step}, with any that failed first"
        lists.show(rows, alt=alt, page_size=15)
