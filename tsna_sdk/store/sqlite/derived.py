"""Creates the tables that are derived from the log, and the triggers that detect external edits."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Literal

lazy from sqlite_utils import Database

from tsna_sdk.store.sql.tables import DERIVED_DEFINITIONS, KEY_INDEX, PENDING_INDEX

Schema = Literal["main", "temp"]


def create_tables(db: Database, schema: Schema = "main") -> None:
    """Create empty derived tables. Those in `temp` shadow the stored ones, and leave the file unchanged."""
    for name, (columns, key) in DERIVED_DEFINITIONS.items():
        sql = db.create_table_sql(name, columns, pk=key[0] if len(key) == 1 else key).strip().rstrip(";")
        db.execute(f"DROP TABLE IF EXISTS {schema}.{name}")
        # A subject's position is its row id.
        if name != "subjects":
            sql += " WITHOUT ROWID"
        db.execute(sql.replace("CREATE TABLE ", f"CREATE TABLE {schema}.", 1))


def create_subject_indexes(db: Database, schema: Schema) -> None:
    db.execute(f"CREATE UNIQUE INDEX {schema}.{KEY_INDEX}")
    db.execute(f"CREATE INDEX {schema}.{PENDING_INDEX}")


def create_state_table(db: Database) -> None:
    """Create the state table, and triggers that clear its `seal` checksum when a derived table changes.

    TSNA's transactions write the checksum again before they commit, and other programs' do not.
    """
    db.create_table("state", {"sequence": int, "data": str, "seal": bytes}, replace=True)
    for table, operation in product(DERIVED_DEFINITIONS, ("insert", "update", "delete")):
        db.execute(f"DROP TRIGGER IF EXISTS {table}_{operation}")
        db.execute(
            f"CREATE TRIGGER {table}_{operation} AFTER {operation.upper()} ON {table} "
            "BEGIN UPDATE state SET seal = NULL WHERE seal IS NOT NULL; END"
        )


@contextmanager
def defer_index_and_trigger(connection: sqlite3.Connection) -> Iterator[None]:
    """Drop the subjects' indexes and insert trigger, and then recreate them. On error, the caller must roll back."""
    schema_objects = connection.execute(
        "SELECT type, name, sql FROM sqlite_master "
        "WHERE name IN ('idx_subjects_key', 'idx_subjects_pending', 'subjects_insert')"
    ).fetchall()
    for object_type, name, _ in schema_objects:
        connection.execute(f"DROP {object_type} {name}")
    yield
    for *_, sql in schema_objects:
        connection.execute(sql)
