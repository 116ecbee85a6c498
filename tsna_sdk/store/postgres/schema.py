"""A trial's tables on a server, and the triggers that protect them."""

from dataclasses import replace

from tsna_sdk.model.errors import FileError
from tsna_sdk.store.location import ServerAddress
from tsna_sdk.store.postgres.connection import Connection, get_schema_name
from tsna_sdk.store.sql.tables import DERIVED_DEFINITIONS, FORMAT, KEY_INDEX, PENDING_INDEX, TABLES

# Text sorts by its bytes, as in SQLite.
_TYPES = {int: "bigint", float: "double precision", str: 'text COLLATE "C"', bytes: "bytea"}
_FIXED_DEFINITIONS = f"""
CREATE TABLE secret (seed text, salt text);
CREATE TABLE head (format integer, derived_version integer, sequence bigint, hash bytea, state text, is_sealed boolean);
INSERT INTO head VALUES ({FORMAT}, 0, 0, '', '', false);
CREATE FUNCTION instr(text, text) RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT pg_catalog.strpos($1, $2)';
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE EXCEPTION 'The % table of a TSNA trial is never changed', TG_TABLE_NAME;
END $$;
CREATE FUNCTION unseal() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE format('UPDATE %I.head SET is_sealed = false', TG_TABLE_SCHEMA);
    RETURN NULL;
END $$;
"""
_IS_OTHER_PROGRAM = "current_setting('tsna.client', true) IS DISTINCT FROM 'on'"
_PROTECT_EVENTS = (
    "CREATE TRIGGER refuse BEFORE UPDATE OR DELETE OR TRUNCATE ON events "
    f"WHEN ({_IS_OTHER_PROGRAM}) EXECUTE FUNCTION refuse()"
)
# Unlike VACUUM FULL, CLUSTER can run in a transaction, with its settings. It needs an index, which `head` lacks. Every
# transaction starts at `head`, so locking that first cannot deadlock.
PURGE = "; ".join(
    [
        "LOCK TABLE head",
        "CREATE INDEX head_order ON head (sequence)",
        "CLUSTER head USING head_order",
        "DROP INDEX head_order",
        *(f"CLUSTER {table} USING {table}_pkey; ANALYZE {table}" for table in TABLES),
    ]
)


def _build_table_definition(table: str) -> str:
    columns, key = TABLES[table]
    # A PostgreSQL column has one type, so every baseline is stored as JSON.
    definitions = (f"{name} {_TYPES[str if name == 'baseline' else type_]}" for name, type_ in columns.items())
    return f"{table} ({', '.join(definitions)}, PRIMARY KEY ({', '.join(key)}))"


def _build_unseal_trigger(table: str) -> str:
    """Return a trigger that clears `is_sealed` when another program edits `table`, so that TSNA replays the log."""
    return (
        f"CREATE TRIGGER unseal AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table} "
        f"WHEN ({_IS_OTHER_PROGRAM}) EXECUTE FUNCTION unseal()"
    )


def create_schema(connection: Connection, address: ServerAddress) -> None:
    """Create the trial's schema with all but its derived tables, and store its exact name as a comment on `head`."""
    statements = [
        f"CREATE SCHEMA {get_schema_name(address)}",
        f"CREATE TABLE {_build_table_definition('events')}",
        f"CREATE TABLE {_build_table_definition('bookmarks')}",
        _FIXED_DEFINITIONS,
        f"COMMENT ON TABLE head IS '{address.name}'",
        _build_unseal_trigger("events"),
        _PROTECT_EVENTS,
        "CREATE TRIGGER refuse BEFORE UPDATE OR DELETE OR TRUNCATE ON secret EXECUTE FUNCTION refuse()",
    ]
    connection.execute("; ".join(statements))


def upgrade_schema(connection: Connection) -> None:
    """Replace format 2's trigger on `events`, which refuses an erasure. Only the trial's owner may."""
    connection.execute(f"DROP TRIGGER IF EXISTS refuse ON events; {_PROTECT_EVENTS}")


def has_trial(connection: Connection, address: ServerAddress) -> bool:
    query = "SELECT to_regclass(%s) IS NOT NULL"
    return bool(connection.execute(query, [f"{get_schema_name(address)}.head"]).fetchall()[0][0])


def check_trial_name(connection: Connection, address: ServerAddress) -> None:
    """Raise if the schema belongs to a trial whose name differs from `address.name` only in hyphens and underscores.

    A trial that an earlier version created has no stored name, and a renamed schema has an unrelated one. Both pass.
    """
    (stored_name,) = connection.execute("SELECT obj_description('head'::regclass, 'pg_class')").fetchall()[0]
    if stored_name in (None, address.name):
        return
    if get_schema_name(replace(address, name=stored_name)) == get_schema_name(address):
        raise FileError(f"There is no trial at {address}. Did you mean #{stored_name}?")


def create_derived_tables(connection: Connection, schema_name: str, *, temporary: bool) -> None:
    """Create empty derived tables. `temporary` ones shadow the stored tables until the transaction ends."""
    if temporary:
        connection.execute(f"SET LOCAL search_path = pg_temp, {schema_name}")
    for table in DERIVED_DEFINITIONS:
        definition = _build_table_definition(table)
        # Either DROP also makes psycopg discard the statements that it prepared for the old tables.
        if temporary:
            connection.execute(f"DROP TABLE IF EXISTS pg_temp.{table}")
            connection.execute(f"CREATE TEMPORARY TABLE {definition} ON COMMIT DROP")
        else:
            grants = _list_grant_statements(connection, f"{schema_name}.{table}")
            connection.execute(f"DROP TABLE IF EXISTS {schema_name}.{table}")
            connection.execute("; ".join([f"CREATE TABLE {definition}", _build_unseal_trigger(table), *grants]))
    connection.execute(f"CREATE UNIQUE INDEX {KEY_INDEX}; CREATE INDEX {PENDING_INDEX}")


def _list_grant_statements(connection: Connection, table: str) -> list[str]:
    """Return the statements that restore the privileges on `table` after a repair or an upgrade recreates it."""
    rows = connection.execute(
        "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
        "FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass(%s)",
        [table],
    )
    return [f"GRANT {privilege} ON {table} TO {role}" for privilege, role in rows]
