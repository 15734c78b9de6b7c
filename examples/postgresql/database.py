"""PostgreSQL tools. The server, not a look at the SQL, keeps a read from writing."""

import os
from contextlib import closing

import psycopg
from psycopg.rows import TupleRow

MAX_ROWS = 500


def read_rows(query: str) -> dict[str, object]:
    """Run one SELECT in a read-only transaction. Values come back as text.

    Args:
        query: The SELECT. Tables and columns are listed in information_schema.
    """
    # Closed without a commit, so the transaction is always rolled back.
    with closing(_connect("POSTGRES_READ_URL")) as connection:
        if connection.info.parameter_status("is_superuser") != "off":
            raise PermissionError("POSTGRES_READ_URL names a superuser. Use a role that can only SELECT.")
        connection.read_only = True
        # A named cursor takes exactly one query, and leaves the rows that are not fetched on the server.
        with connection.cursor("reading") as cursor:
            rows = cursor.execute(query).fetchmany(MAX_ROWS + 1)
            return {
                "columns": [column.name for column in cursor.description or ()],
                "rows": [[None if value is None else str(value) for value in row] for row in rows[:MAX_ROWS]],
                "more": len(rows) > MAX_ROWS,
            }


def execute_statement(statement: str) -> str:
    """Run one SQL statement that changes the database, and commit it."""
    with _connect("POSTGRES_WRITE_URL") as connection:
        # The server refuses to prepare more than one statement.
        return connection.execute(statement, prepare=True).statusmessage or "Done."


def _connect(variable: str) -> psycopg.Connection[TupleRow]:
    try:
        return psycopg.connect(os.environ[variable], connect_timeout=10, options="-c statement_timeout=30s")
    except psycopg.Error as error:
        # Its text quotes the pieces of a faulty address, which may be too short for Nod to mask.
        raise ConnectionError(
            f"Cannot connect with {variable} ({type(error).__name__}). Try that address with psql to see why."
        ) from None
