"""Makes a store's tables, unless the database has other tables of those names."""

from __future__ import annotations

import sqlalchemy as sa

from agent_core.support.engine import lock_name, writing


def check_tables(connection: sa.Connection, metadata: sa.MetaData, upgrade: bool) -> list[sa.Column[object]]:
    """Raises if a table exists with another layout, and writes nothing. Returns the columns that `upgrade` may add."""
    inspector, to_add = sa.inspect(connection), []
    for table in metadata.tables.values():
        if not inspector.has_table(table.name, table.schema):
            continue
        found = {column["name"] for column in inspector.get_columns(table.name, table.schema)}
        missing = [column for column in table.columns if column.name not in found]
        can_add = all(column.nullable for column in missing)
        if missing and not (can_add and upgrade):
            names = ", ".join(sorted(column.name for column in missing))
            cure = "Pass auto_upgrade_schema=True, or choose" if can_add else "Choose"
            raise ValueError(
                f"Table {table.fullname!r} exists with another layout (it lacks {names}), "
                f"and was left as it is. {cure} another table_name."
            )
        to_add += missing
    return to_add


def create_tables(engine: sa.Engine, metadata: sa.MetaData, upgrade: bool) -> None:
    """Creates what is missing, in one transaction. Safe from many processes at once."""
    with writing(engine) as connection:
        lock_name(connection, "schema")
        _add_columns(connection, check_tables(connection, metadata, upgrade))
        if metadata.schema and not sa.inspect(connection).has_schema(metadata.schema):
            connection.execute(sa.schema.CreateSchema(metadata.schema))
        metadata.create_all(connection)


def _add_columns(connection: sa.Connection, columns: list[sa.Column[object]]) -> None:
    for column in columns:
        table = connection.dialect.identifier_preparer.format_table(column.table)
        definition = sa.schema.CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {definition}")
    for index in {index for column in columns for index in column.table.indexes}:
        index.create(connection, checkfirst=True)
