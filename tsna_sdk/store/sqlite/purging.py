"""Removes every copy of deleted data from a database's pages, inside the transaction that deleted it.

`secure_delete` overwrites only what it deletes. Copies stay where SQLite has moved a row between pages, and in pages
that were freed without it. VACUUM would remove them, but only in a second transaction, which a crash could skip.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlite_utils import Database

from tsna_sdk.store.sql.tables import TABLES

_PURGED_TABLES = (*TABLES, "state", "secret", "this_file", "_sqlite_migrations")
# Each overflow page starts with the number of the next.
_OVERFLOW_HEADER_BYTES = 4
_MAX_PAGES_PER_BLOB = 10_000


@contextmanager
def disable_triggers(db: Database, tables: Sequence[str]) -> Iterator[None]:
    """Drop the triggers on `tables`, and recreate them afterward. On error, the caller must roll back."""
    triggers = [trigger for trigger in db.triggers if trigger.table in tables]
    for trigger in triggers:
        db.execute('DROP TRIGGER main."{}"'.format(trigger.name.replace('"', '""')))
    yield
    for trigger in triggers:
        db.execute(trigger.sql)


def purge_deleted_data(db: Database) -> None:
    """Free every page of the trial's tables, which zeroes it, and write their rows again."""
    _overwrite_free_pages(db)
    tables = [name for name in db.table_names() if name in _PURGED_TABLES]
    with disable_triggers(db, tables):
        for name in tables:
            db.execute(f"CREATE TEMP TABLE purged AS SELECT * FROM main.{name}")
            db.execute(f"DELETE FROM main.{name}")
            db.execute(f"INSERT OR FAIL INTO main.{name} SELECT * FROM temp.purged")
            db.execute("DROP TABLE temp.purged")


def _overwrite_free_pages(db: Database) -> None:
    """Fill the free pages with a blob of zeros, and free them again."""
    (page_size,) = db.execute("PRAGMA page_size").fetchone()
    db.execute("CREATE TABLE main.tsna_filler (zeros)")
    while free_count := db.execute("PRAGMA freelist_count").fetchone()[0]:
        size = min(free_count, _MAX_PAGES_PER_BLOB) * (page_size - _OVERFLOW_HEADER_BYTES)
        db.execute("INSERT INTO tsna_filler VALUES (zeroblob(?))", [size])
    db.execute("DROP TABLE main.tsna_filler")
