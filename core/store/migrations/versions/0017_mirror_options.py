"""Move each mirror's options into its connection, where the workspace file has them."""

import json
from fnmatch import fnmatchcase

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_VALUES = sa.table("workspace_value", sa.column("name"), sa.column("text"))
_DEFINITIONS = sa.table(
    "definition", sa.column("section"), sa.column("name"), sa.column("body", sa.JSON)
)


def upgrade() -> None:
    store, entry = op.get_bind(), _DEFINITIONS.c
    entries = store.execute(sa.select(entry.section, entry.name, entry.body)).all()
    connections = {name: body for section, name, body in entries if section == "connections"}
    datasets = [body for section, _, body in entries if section == "datasets"]
    mirrors = sa.select(_VALUES.c.name, _VALUES.c.text).where(_VALUES.c.name.startswith("mirror "))
    for key, text in store.execute(mirrors).all():
        name, told = key.removeprefix("mirror "), json.loads(text)
        tables = {each.get("table") for each in datasets if each["connection"] == name}
        if not tables:  # the options of a mirror that had lost its datasets were forgotten
            op.execute(_VALUES.delete().where(_VALUES.c.name == key))
            continue
        # A table that was left out by name was remembered only as one that had been seen.
        left_out = [
            each
            for each in told["seen"]
            if each not in tables
            and not any(fnmatchcase(each.lower(), pattern.lower()) for pattern in told["skip"])
        ]
        options = {
            "skip": [*told["skip"], *left_out],
            "views": told["views"],
            "slice_column": told["slice_column"],
            "cursor": told["cursors"],
            "exclude": told["exclude"],
        }
        if options := {option: value for option, value in options.items() if value}:
            row = _DEFINITIONS.update().where(entry.section == "connections", entry.name == name)
            op.execute(row.values(body=connections[name] | {"mirror": options}))
        seen = json.dumps(told["seen"])
        op.execute(_VALUES.update().where(_VALUES.c.name == key).values(text=seen))
