"""A named lock that lasts until it is released or its process ends, with or without a pooler."""

import threading

import psycopg

from tsna_sdk.store.location import ServerAddress
from tsna_sdk.store.postgres.connection import Client

_DISABLE_TRANSACTION_TIMEOUTS = (
    "SELECT set_config(name, '0', true) FROM pg_settings "
    "WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"
)


class AdvisoryLock:
    """A transaction-level advisory lock, in a transaction that stays open on its own connection.

    A pooler would pass a session-level lock on to other clients. The idle transaction has no snapshot and no
    transaction id, so it does not delay vacuum.
    """

    def __init__(self, address: ServerAddress, lock_timeout: float) -> None:
        self._client = Client(address, lock_timeout)
        self._mutex = threading.Lock()

    def try_acquire(self, name: str) -> bool:
        """Take the lock `name` of this trial, and return False if another client holds it."""
        self._client.begin("READ COMMITTED", _DISABLE_TRANSACTION_TIMEOUTS)
        sql = "SELECT pg_try_advisory_xact_lock(hashtext(%s), hashtext(%s))"
        (is_acquired,) = self._client.connection.execute(sql, [self._client.schema_name, name]).fetchall()[0]
        # A query with parameters keeps its snapshot until the next statement, which is_held sends.
        return is_acquired and self.is_held()

    def is_held(self) -> bool:
        """Return whether the transaction that took the lock is still open."""
        with self._mutex:
            try:
                self._client.connection.execute("SELECT 1", prepare=False)
            except psycopg.Error:
                return False
            return True

    def close(self) -> None:
        """Release the lock. Without the rollback, the server would release it only after this returns."""
        with self._mutex:
            self._client.rollback()
            self._client.close()
