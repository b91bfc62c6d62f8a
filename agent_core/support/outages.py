"""Tells transient database errors, which are worth a retry, from errors that are mistakes."""

from __future__ import annotations

import sqlite3

import sqlalchemy as sa

_READ_ONLY = "25006"
_NO_PRIVILEGE = "42501"
_CONNECTION_ENDED = ("08", "57P", "25P03", "25P04")
"""SQLSTATE prefixes: a broken connection or a pooler's error, a shutdown, and two timeouts that end the session."""
_UNDEFINED = ("42P01", "42703", "3F000")
"""The SQLSTATEs of a missing table, column and schema."""
_UNDEFINED_IN_SQLITE = ("no such table", "no such column", "has no column named")
_LOCK_LOST = ("55P03", "40P01")
"""The SQLSTATEs of a lock timeout and a deadlock."""


class TablesLost(sa.exc.SQLAlchemyError):
    """A store's tables are missing, and its next use will create them again, so a retry helps.

    A table that is missing anywhere else is a mistake.
    """


def is_transient(error: BaseException) -> bool:
    """Whether trying again later may help. That includes a deadlock and a full pool."""
    if isinstance(error, sa.exc.OperationalError | sa.exc.TimeoutError | TablesLost):
        return not (lacks_schema(error) or is_too_large(error))
    if isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated:
        return True
    return needs_new_connection(error)


def needs_new_connection(error: BaseException) -> bool:
    """Whether a retry needs a new connection. A read-only connection may stay so after the database has recovered."""
    return is_read_only(error) or _sqlstate(error).startswith(_CONNECTION_ENDED)


def is_read_only(error: BaseException) -> bool:
    return _sqlstate(error) == _READ_ONLY


def is_refusal_to_write(error: BaseException) -> bool:
    return _sqlstate(error) in (_READ_ONLY, _NO_PRIVILEGE)


def is_too_large(error: BaseException) -> bool:
    """Whether a value is over one of PostgreSQL's own limits. Drivers class that with the outages."""
    return _sqlstate(error).startswith("54")


def is_lock_conflict(error: BaseException) -> bool:
    return _sqlstate(error) in _LOCK_LOST


def lacks_schema(error: BaseException) -> bool:
    """Whether a table or column is missing, as after a restore from an earlier backup."""
    if isinstance(cause := driver_error(error), sqlite3.OperationalError):
        return any(words in str(cause) for words in _UNDEFINED_IN_SQLITE)
    return _sqlstate(error) in _UNDEFINED


def driver_error(error: BaseException) -> BaseException:
    """The error without SQLAlchemy's wrapping, which adds the statement to its text."""
    return getattr(error, "orig", None) or error


def _sqlstate(error: BaseException) -> str:
    cause = driver_error(error)
    return str(getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or "")  # psycopg 3, then 2
