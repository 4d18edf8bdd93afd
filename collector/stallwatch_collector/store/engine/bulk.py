"""Reads and writes many rows in one call. Rows are written as tuples in their table's order."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from stallwatch_collector.store.engine import schema

Row = tuple[Any, ...]
WindowKey = tuple[int, int]
"""A window's start and id."""
WINDOW_KEY = itemgetter(0, 1)

# What a conflicting row does to a column; `{old}` and `{new}` stand for the two values.
ADD = "{old} + {new}"
REPLACE = "{new}"
LARGER = "CASE WHEN {old} IS NULL OR {new} > {old} THEN {new} ELSE {old} END"
SMALLER = "CASE WHEN {new} < {old} THEN {new} ELSE {old} END"

_ROWS_A_STATEMENT = (64, 8, 1)  # Few sizes, so that their statements stay prepared.
_POSTGRES = postgresql.dialect()  # type: ignore[no-untyped-call]


def is_postgres(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"


def insert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Row],
    columns: Sequence[str] = (),
    constants: Mapping[str, str | int] | None = None,
) -> None:
    """The rows hold `columns`, or else all. `constants` are values of ours for further ones."""
    if not rows:
        return
    fixed = tuple((constants or {}).values())
    names = [*(columns or table.columns.keys()), *(constants or ())]
    if not is_postgres(connection):
        values = ["?"] * len(rows[0]) + list(map(repr, fixed))
        _insert_into_sqlite(connection, _target(table, names), values, rows, "")
        return
    driver: Any = connection.connection.dbapi_connection
    statement = f"COPY {_target(table, names)} FROM STDIN (FORMAT BINARY)"
    with driver.cursor() as cursor, cursor.copy(statement) as copy:
        copy.set_types([_postgres_types(table)[name] for name in names])
        for row in rows:
            copy.write_row(row + fixed)


def upsert(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Row], merge: Mapping[str, str] | str
) -> None:
    """Inserts rows with distinct keys, merging into those that exist; no `merge` leaves them be.

    One rule is for every column after the key, which must be the table's first columns.
    Rows go in key order, so two transactions that write the same ones cannot deadlock.
    """
    if not rows:
        return
    key = [column.name for column in table.primary_key]
    if isinstance(merge, str):
        merge = dict.fromkeys(table.columns.keys()[len(key) :], merge)
    ordered = sorted(rows, key=itemgetter(slice(len(key))))
    changes = ", ".join(
        f"{name} = " + rule.format(old=f"{table.name}.{name}", new=f"excluded.{name}")
        for name, rule in merge.items()
    )
    action = f"DO UPDATE SET {changes}" if merge else "DO NOTHING"
    conflict = f"ON CONFLICT ({', '.join(key)}) {action}"
    target = _target(table, table.columns.keys())
    if is_postgres(connection):
        arrays = ", ".join(f"%b::{kind}[]" for kind in _postgres_types(table).values())
        columns = tuple(list(column) for column in zip(*ordered, strict=True))
        source = f"SELECT * FROM unnest({arrays})"
        connection.exec_driver_sql(f"INSERT INTO {target} {source} {conflict}", columns)
    else:
        _insert_into_sqlite(connection, target, ["?"] * len(table.columns), ordered, conflict)


def listed(connection: sa.Connection, keys: Sequence[WindowKey]) -> sa.Subquery:
    """The keys as a table, in one parameter."""
    if is_postgres(connection):
        item, source = "(value ->> {})::bigint", "json_array_elements(CAST(:keys AS json))"
    else:
        item, source = "json_extract(value, '$[{}]')", "json_each(:keys)"
    query = f"SELECT {item.format(0)} AS start_ms, {item.format(1)} AS window_id FROM {source}"
    text = sa.text(query).bindparams(keys=json.dumps(keys))
    return text.columns(start_ms=sa.BigInteger, window_id=sa.BigInteger).subquery("wanted")


def window_rows(
    connection: sa.Connection,
    table: sa.Table,
    keys: Sequence[WindowKey],
    query: sa.Select[Any] | None = None,
) -> Sequence[Any]:
    """A table's rows for some windows, at the cost of one index probe each.

    Or those of a query on the table. Each window's come in the order of their positions.
    """
    own = table.select() if query is None else query
    order = (it for it in own.selected_columns if it.key in ("position", "number"))
    return connection.execute(of_windows(connection, table, keys, own.order_by(*order))).all()


def of_windows(
    connection: sa.Connection, table: sa.Table, keys: Sequence[WindowKey], query: sa.Select[Any]
) -> sa.Select[Any]:
    wanted = listed(connection, keys)
    return for_each(connection, wanted, query.where(schema.same_window(wanted, table)))


def for_each(
    connection: sa.Connection, outer: sa.FromClause, query: sa.Select[Any]
) -> sa.Select[Any]:
    """Runs a query that refers to `outer` once for each of its rows, as SQLite does by itself."""
    if not is_postgres(connection):
        return query
    # OFFSET keeps the planner from trading an index probe for each row for a scan of the table.
    rows = query.correlate(outer).offset(0).lateral()
    return sa.select(rows).select_from(outer.join(rows, sa.true()))


def delete(connection: sa.Connection, table: sa.Table, keys: Sequence[Row]) -> None:
    """Deletes the rows whose first columns have these values."""
    names = table.columns.keys()[: len(keys[0])]
    statement = table.delete().where(*(table.c[name] == sa.bindparam(name) for name in names))
    connection.execute(statement, [dict(zip(names, key, strict=True)) for key in keys])


def delete_windows(
    connection: sa.Connection, tables: Sequence[sa.Table], keys: Sequence[WindowKey]
) -> None:
    for table in tables if keys else ():
        if is_postgres(connection):
            delete(connection, table, keys)
        else:
            # One statement: each has to win Python's lock back, and ingest waits meanwhile.
            key = sa.tuple_(table.c.start_ms, table.c.window_id)
            connection.execute(table.delete().where(key.in_(listed(connection, keys).select())))


def by_id(connection: sa.Connection, table: sa.Table, ids: Iterable[int]) -> dict[int, Any]:
    query = table.select().where(among(connection, table.c.id, ids))
    return {row.id: row for row in connection.execute(query).all()}


def among(
    connection: sa.Connection,
    column: sa.ColumnElement[int],
    ids: Iterable[int],
    name: str | None = None,
) -> sa.ColumnElement[bool]:
    """`column IN ids` as one parameter, so that the statement is the same for any number."""
    value = id_list(connection, ids)
    if is_postgres(connection):
        # A true array: text that is cast to one would be parsed again for every row.
        return column == sa.any_(sa.bindparam(name, value, postgresql.ARRAY(sa.BigInteger)))
    listed = sa.func.json_each(sa.bindparam(name, value, sa.Text))
    return column.in_(sa.select(sa.column("value")).select_from(listed))


def id_list(connection: sa.Connection, ids: Iterable[int]) -> list[int] | str:
    """A value for the parameter that `among` has named."""
    return list(ids) if is_postgres(connection) else "[" + ",".join(map(str, ids)) + "]"


def _target(table: sa.Table, columns: Sequence[str]) -> str:
    names = ", ".join(f'"{name}"' for name in columns)
    return f"{table.name} ({names})"


def _insert_into_sqlite(
    connection: sa.Connection, target: str, values: list[str], rows: Sequence[Row], conflict: str
) -> None:
    """Many rows a statement, since running one costs as much as several of its rows."""
    one_row = f"({', '.join(values)})"
    done = 0
    for size in _ROWS_A_STATEMENT:
        starts = range(done, len(rows) - size + 1, size)
        if chunks := [tuple(chain.from_iterable(rows[n : n + size])) for n in starts]:
            many = ", ".join([one_row] * size)
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES {many} {conflict}", chunks)
            done += size * len(chunks)


@cache
def _postgres_types(table: sa.Table) -> dict[str, str]:
    return {column.name: column.type.compile(_POSTGRES).lower() for column in table.columns}
