"""Stores a trial. Higher packages never name a database: they use `protocol`, and these functions to open a store."""

from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

from tsna_sdk.domain.state import State
from tsna_sdk.model.errors import FileError
from tsna_sdk.model.results import Secret
from tsna_sdk.model.trial_events import ExperimentCreated
from tsna_sdk.store.location import Location, ServerAddress
from tsna_sdk.store.protocol import Audit, Store, Transaction
lazy from tsna_sdk.store.postgres import store as postgres_store
lazy from tsna_sdk.store.sqlite.copies import create_scratch_tables, create_scratch_trial, create_trial_file
lazy from tsna_sdk.store.sqlite.journals import list_sidecar_files
lazy from tsna_sdk.store.sqlite.store import SqliteStore

__all__ = [
    "LOCK_TIMEOUT",
    "create_scratch_tables",
    "create_scratch_trial",
    "create_store",
    "create_trial_file",
    "is_occupied",
    "list_sidecar_files",
    "open_store",
    "put_on_server",
]

LOCK_TIMEOUT = 10.0


def create_store(location: Location, created: ExperimentCreated, secret: Secret) -> None:
    """Create a trial at `location`, which must not exist."""

    def append_creation(transaction: Transaction) -> None:
        transaction.state = State.create_initial(created.design)
        transaction.append(created)

    if isinstance(location, Path):
        with create_trial_file(location, secret) as fill:
            fill(append_creation)
    else:
        with create_scratch_trial(secret) as trial:
            append_creation(trial)
            put_on_server(location, trial)


def open_store(location: Location, audit: Audit, lock_timeout: float = LOCK_TIMEOUT) -> Store:
    """Open a trial. In a file, a transaction left by a crash is rolled back only if the result passes `audit`."""
    if isinstance(location, Path):
        return SqliteStore(location, audit, lock_timeout)
    _check_driver()
    return postgres_store.PostgresStore(location, lock_timeout)


def is_occupied(location: Location) -> bool:
    """Return whether `location` is an existing file, or a reachable trial on a server."""
    if isinstance(location, Path):
        return location.exists()
    with suppress(FileError), closing(open_store(location, lambda _: None)) as store:
        return store.read(lambda transaction: True)
    return False


def put_on_server(address: ServerAddress, trial: Transaction) -> None:
    """Copy the verified `trial` to `address`, which must not exist."""
    _check_driver()
    postgres_store.create_trial(address, trial)


def _check_driver() -> None:
    if not find_spec("psycopg"):
        raise FileError('A PostgreSQL URL needs the postgres extra. In a clone of TSNA, run: pip install ".[postgres]"')
