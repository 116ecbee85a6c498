"""Creates the non-derived tables, by format. A new file runs every migration, and stores each function's name."""

from sqlite_utils import Database, Migrations

from tsna_sdk.store.sql.tables import FORMAT, TABLES
from tsna_sdk.store.sqlite.connection import APPLICATION_ID

_migrations = Migrations("tsna")


@_migrations()
def format_1(db: Database) -> None:
    """Create the append-only log and seed tables. Format-1 files have them, but no record of this migration."""
    if db.table("events").exists():
        return
    db.create_table("events", TABLES["events"].columns, pk="sequence")
    db.create_table("secret", {"seed": str, "salt": str})
    for table in ("events", "secret"):
        for operation in ("update", "delete"):
            db.execute(
                f"CREATE TRIGGER {table}_no_{operation} BEFORE {operation.upper()} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, 'The {table} table of a TSNA trial is never changed'); END"
            )


@_migrations()
def format_2(db: Database) -> None:
    """Create the tables that are outside the hash chain."""
    db.table("this_file").insert({"id": 1, "is_backup": False, "derived_version": 1}, pk="id")
    db.create_table("bookmarks", TABLES["bookmarks"].columns, pk=TABLES["bookmarks"].key)


def upgrade(db: Database) -> None:
    """Migrate a file to the current format, inside the caller's transaction."""
    _migrations.apply(db)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT}")
