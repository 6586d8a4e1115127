"""Publishing to a Delta table, in which every version is one Parquet file.

The file is uploaded like any other, and the Delta library only commits it to the log. The log gets
no minimum or maximum for any column: they cannot speed up reading a single file, and they would
keep values that are later masked.
"""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import quote
from uuid import uuid4

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction, create_table_with_add_actions
from pyarrow import parquet

from core.model.destinations import Address
from core.packages.transfer import TransferError, Transfers, clouds

T = TypeVar("T")

# A replaced version is kept this long, for readers that are still using it.
KEPT_HOURS = 24
_LOG_RETENTION = "delta.logRetentionDuration"
_OWN_FILE = re.compile(r"data\.[0-9a-f]{32}\.parquet")


def storable(schema: pa.Schema) -> pa.Schema:
    """Return the schema with each type replaced by the one that Delta stores it as."""
    fields = []
    for field in schema:
        try:
            [stored] = pa.schema(Schema.from_arrow(pa.schema([_in_utc(field)])).to_arrow())
        except Exception:  # the library raises a bare Exception for this
            raise TransferError(
                f"Column {field.name} is a {field.type}, which Delta cannot hold. "
                "Cast it to text in its query."
            ) from None
        fields.append(stored)
    return pa.schema(fields)


def _in_utc(field: pa.Field) -> pa.Field:
    """Make every timestamp UTC, nested ones too. Many Delta readers refuse those with no zone."""
    kind = field.type
    if pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", "UTC")
    elif pa.types.is_map(kind):
        kind = pa.map_(_in_utc(kind.key_field), _in_utc(kind.item_field))
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_in_utc, kind))
    elif hasattr(kind, "value_field"):  # any kind of list
        kind = pa.list_(_in_utc(kind.value_field))
    return field.with_type(kind)


class DeltaPublisher:
    def __init__(self, transfers: Transfers, address: Address) -> None:
        self._transfers, self._server, self._folder = transfers, address.server, address.path
        self._properties = {_LOG_RETENTION: f"interval {KEPT_HOURS} hours"}
        if self._server.scheme:
            self._uri = f"{self._server.scheme}://{self._server.host}{quote(address.path)}"
        else:
            self._uri = Path(address.path).as_uri()

    def replace(self, schema: pa.Schema, file: IO[bytes]) -> None:
        """Make the Parquet file the table's next version."""
        table = self._call_delta(self._opened)  # first, to fail on permissions before uploading
        name = f"data.{uuid4().hex}.parquet"
        statistics = json.dumps({"numRecords": parquet.read_metadata(file).num_rows})
        size, now = file.seek(0, os.SEEK_END), int(time.time() * 1000)
        added = AddAction(name, size, {}, now, data_change=True, stats=statistics)
        self._transfers.put_file(file, f"{self._folder}/{name}")
        self._call_delta(lambda: self._commit(table, Schema.from_arrow(schema), added))
        if table:
            with suppress(TransferError):  # the next publish retries the clean-up
                for orphan in self._call_delta(self._expire):
                    self._transfers.remove(f"{self._folder}/{orphan}")

    def _opened(self) -> DeltaTable | None:
        if not self._server.scheme and not Path(self._folder).exists():
            return None
        try:
            return DeltaTable(self._uri, storage_options=self._storage_options())
        except TableNotFoundError:
            return None

    def _commit(self, table: DeltaTable | None, schema: Schema, added: AddAction) -> None:
        if table:
            table.create_write_transaction([added], "overwrite", schema)
            return
        create_table_with_add_actions(
            self._uri,
            schema,
            [added],
            configuration=self._properties,
            storage_options=self._storage_options(),
        )

    def _expire(self) -> list[str]:
        """Delete old versions and their log. Return files that killed runs left uncommitted."""
        table = DeltaTable(self._uri, storage_options=self._storage_options())
        if _LOG_RETENTION not in table.metadata().configuration:
            table.alter.set_table_properties(self._properties)
        table.vacuum(KEPT_HOURS, dry_run=False, enforce_retention_duration=False)
        table.create_checkpoint()  # the log can only be trimmed up to a checkpoint
        table.cleanup_metadata()
        unused = table.vacuum(KEPT_HOURS, dry_run=True, enforce_retention_duration=False, full=True)
        return [name for name in unused if _OWN_FILE.fullmatch(name)]

    def _call_delta(self, work: Callable[[], T]) -> T:
        def explained() -> T:
            rights = clouds.errors_of(self._server, "read", "write", "list")
            with rights if self._server.scheme else nullcontext():
                return work()

        return self._transfers.watched(explained)

    def _storage_options(self) -> dict[str, str]:
        if not (server := self._server).scheme:
            return {}
        options = clouds.settings(server) | clouds.credential_settings(server)
        return options | clouds.client_settings(server) | {"max_retries": str(clouds.RETRIES)}
