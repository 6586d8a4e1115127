"""SQL Server's tables."""

from collections import defaultdict
from contextlib import ExitStack

from sqlalchemy import URL

from core.sources.mssql import catalog
from core.sources.mssql.connection import Connection
from core.sources.survey.model import Catalogue, ForeignKey, Kind, SourceTable

_COLUMNS = f"""
    SELECT c.object_id, c.name, c.is_nullable, TYPE_NAME(c.system_type_id), generated_always_type
    FROM sys.columns c JOIN sys.objects o ON o.object_id = c.object_id
    WHERE o.is_ms_shipped = 0 AND {catalog.CAN_BE_SELECTED} AND {{}}
    ORDER BY c.object_id, c.column_id"""
_FOREIGN_KEYS = """
    SELECT constraint_object_id, parent_object_id, referenced_object_id,
        COL_NAME(parent_object_id, parent_column_id),
        COL_NAME(referenced_object_id, referenced_column_id)
    FROM sys.foreign_key_columns ORDER BY constraint_object_id, constraint_column_id"""
_KINDS = {
    "datetimeoffset": Kind.INSTANT,
    **dict.fromkeys(("datetime", "datetime2", "smalldatetime"), Kind.NAIVE_TIME),
    "date": Kind.DATE,
    **dict.fromkeys(("int", "bigint"), Kind.INTEGER),
}
_PERIOD = (1, 2)  # the start and end of a temporal table's row, which are in UTC


class MssqlCatalogue(Catalogue):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._connection = Connection(url, closing)

    def quote(self, name: str) -> str:
        return catalog.quote(name)

    def names(self) -> list[str]:
        return catalog.tables(self._connection)

    def table(self, name: str) -> SourceTable:
        found = catalog.find(self._connection, name)
        [table] = self._described({name: found}, f"c.object_id = {found.id}").values()
        if not table.kinds:  # a synonym has no columns of its own
            sql = f"SELECT * FROM {found.name.sql(self.quote)}"
            for each in catalog.columns_of_query(self._connection, sql):
                table.add_column(each.name, _KINDS.get(each.kind, Kind.OTHER), is_required=False)
        return table

    def tables(self) -> list[SourceTable]:
        known = {name: catalog.find(self._connection, name) for name in self.names()}
        found = self._described(known, "1 = 1")
        ((schema,),) = self._connection.ask("SELECT SCHEMA_NAME()")
        for name, each in known.items():
            found[each.id].qualified = name if each.name.schema else f"{schema}.{name}"
        pairs = defaultdict(list)
        for constraint, id, other, own, referred in self._connection.ask(_FOREIGN_KEYS):
            pairs[constraint, id, other].append((own, referred))
        for (_, id, other), columns in pairs.items():
            if id in found and other in found:
                own, referred = zip(*columns, strict=True)
                found[id].foreign_keys.append(ForeignKey(own, found[other].name, referred))
        return list(found.values())

    def _described(
        self, known: dict[str, catalog.TableEntry], condition: str
    ) -> dict[int, SourceTable]:
        """Describe the tables, by id. `condition` selects their rows of `sys.columns c`."""
        connection = self._connection
        found = {
            each.id: SourceTable(name, place=each.name, is_view=each.is_view)
            for name, each in known.items()
        }
        for id, name, is_nullable, declared, generated in connection.ask(
            _COLUMNS.format(condition)
        ):
            if table := found.get(id):
                kind = Kind.INSTANT if generated in _PERIOD else _KINDS.get(declared, Kind.OTHER)
                table.add_column(name, kind, is_required=not is_nullable)
        for each in known.values():
            if not each.is_view:
                for names, is_unique in catalog.indexes(connection, each):
                    found[each.id].add_index(names, is_unique=is_unique)
                found[each.id].rows = catalog.row_count(connection, each)
        return found
