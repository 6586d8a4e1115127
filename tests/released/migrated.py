"""What migrations have done, on purpose, to the rows that releases stored.

A new table or column needs nothing here. A rename, a new value or a removal is one more line.
"""


def since_59013a8(tables):
    """Today's form of `{table: [row]}`, where a row is a dict. It may be changed in place."""
    # 0003
    rename(tables["run"], lane="queue", kept_by="owner_worker", token="idempotency_key")
    rename(tables["step_run"], ticket="workflow_id")
    rename(tables["worker"], places="storage")
    for run in tables["run"]:
        run["stage"] = "expanded" if run["queue"] else "pending"
    # 0008
    for entry in tables["definition"]:
        if entry["section"] == "connections":
            entry["body"].setdefault("zone", "UTC")
    return since_6a647a6(tables)


def since_6a647a6(tables):
    """The same, for migrations from 0012 on."""
    # 0012: test_states.py follows the problems and the reasons for holding a table back.
    tables.pop("problem", None)
    rename(tables.get("source_activity", []), read_at="first_read_at")
    for state in tables["table_state"]:
        state.pop("held_back", None)
        state["name"] = state["step"]
    # 0016
    tables.pop("series_keys", None)
    tables["sync_state"] = [
        {name: proof[name] for name in ("dataset", "destination", "rows", "until")}
        | {"equal_at": proof["at"]}
        for proof in tables.pop("proof", [])
    ]
    tables["workspace_value"] = [
        each for each in tables["workspace_value"] if not each["name"].startswith("verif")
    ]
    for request in (run["request"] for run in tables["run"] if run["kind"] == "verify"):
        request.pop("days", None)
        if request.pop("reload", False):
            request["repair"] = True
    # 0017: a mirror's options moved into its connection.
    for entry in tables["definition"]:
        if (entry["section"], entry["name"]) == ("connections", "shop"):
            entry["body"]["mirror"] = {
                "skip": ["tmp_*"],
                "slice_column": "tenant",
                "cursor": ["modified"],
                "exclude": ["password"],
            }
    values = tables["workspace_value"]
    values[:] = [each for each in values if not each["name"].startswith("mirror ")]
    return tables


def rename(rows, **names):
    """Rename columns, given as old="new"."""
    for row in rows:
        for old, new in names.items():
            row[new] = row.pop(old)
