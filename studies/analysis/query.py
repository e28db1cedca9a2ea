"""A user's SQL over the store's views."""

import duckdb
import pyarrow as pa

from core.errors import InputError
from studies.store.store import Store
from studies.store.views import connect
from studies.store.wide import as_spelt

READING = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
"""A PIVOT counts as MULTI."""


def query(store: Store, sql: str) -> pa.Table:
    """One statement that reads. It runs on a snapshot in memory, which can reach no file."""
    if not store.exists:
        raise InputError(f"there is no store at {store.uri}")
    with connect(store, curves="curves" in sql.lower(), sql=sql) as database:
        try:
            sql = as_spelt(database, sql)
            statements = database.extract_statements(sql)
            if len(statements) != 1:
                raise InputError("give one SQL statement")
            if statements[0].type not in READING or (result := database.sql(sql)) is None:
                raise InputError("queries only read: give a SELECT")
            return result.to_arrow_table()
        except duckdb.Error as error:
            raise InputError(str(error)) from None
