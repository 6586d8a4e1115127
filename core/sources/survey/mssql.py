"""SQL Server's tables."""

from collections import defaultdict

from core.sources.mssql import catalog
from core.sources.mssql.connection import Connection
from core.sources.survey.model import ForeignKey, Table, best_key

_COLUMNS = f"""
    SELECT c.object_id, c.name, c.is_nullable, TYPE_NAME(c.system_type_id) FROM sys.columns c
    JOIN sys.objects o ON o.object_id = c.object_id
    WHERE o.is_ms_shipped = 0 AND {catalog.CAN_BE_SELECTED}
    ORDER BY c.object_id, c.column_id"""
_FOREIGN_KEYS = """
    SELECT constraint_object_id, parent_object_id, referenced_object_id,
        COL_NAME(parent_object_id, parent_column_id),
        COL_NAME(referenced_object_id, referenced_column_id)
    FROM sys.foreign_key_columns ORDER BY constraint_object_id, constraint_column_id"""
_NAIVE = ("datetime", "datetime2", "smalldatetime")


def tables(connection: Connection) -> list[Table]:
    known = {name: catalog.find(connection, name) for name in catalog.tables(connection)}
    ((schema,),) = connection.ask("SELECT SCHEMA_NAME()")
    found = {
        each.id: Table(name, name if each.name.schema else f"{schema}.{name}", each.is_view)
        for name, each in known.items()
    }
    for id, name, is_nullable, kind in connection.ask(_COLUMNS):
        if table := found.get(id):
            table.columns.append(name)
            table.required.update([] if is_nullable else [name])
            table.times += [name] * (kind in (*_NAIVE, "datetimeoffset"))
            table.naive += [name] * (kind in _NAIVE)
            table.tracked += [name] * (kind in ("timestamp", "rowversion"))
    for each in known.values():
        if not (table := found[each.id]).is_view:
            unique = [names for names, is_unique in catalog.indexes(connection, each) if is_unique]
            table.key = best_key(unique, table.required)
            table.rows = catalog.row_count(connection, each)
    pairs = defaultdict(list)
    for constraint, id, other, own, referred in connection.ask(_FOREIGN_KEYS):
        pairs[constraint, id, other].append((own, referred))
    for (_, id, other), columns in pairs.items():
        if id in found and other in found:
            own, referred = zip(*columns, strict=True)
            found[id].foreign_keys.append(ForeignKey(own, found[other].name, referred))
    return list(found.values())
