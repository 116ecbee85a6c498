"""Waits for other clients' writes: by LISTEN on a direct connection, and by polling behind a pooler."""

import threading
import time

import psycopg

from tsna_sdk.store.location import ServerAddress
from tsna_sdk.store.postgres.connection import Connection, connect, get_schema_name, has_dedicated_backend

# The polling interval, and the longest that a caller takes to detect that its trial was closed.
WAIT_SECONDS = 0.25


class WriteListener:
    """Connects on the first wait. Another thread may close it during a wait."""

    def __init__(self, address: ServerAddress) -> None:
        self._address = address
        self._connection: Connection | None = None
        self._is_polling = False
        self._lock = threading.Lock()

    def wait_for_write(self) -> bool:
        """Wait up to `WAIT_SECONDS`, and return whether there may have been a write since the previous call."""
        with self._lock:
            if self._is_polling:
                time.sleep(WAIT_SECONDS)
                return True
            try:
                if self._connection:
                    return bool(list(self._connection.notifies(timeout=WAIT_SECONDS, stop_after=1)))
                self._listen()
            except psycopg.Error:
                self._disconnect()
                time.sleep(WAIT_SECONDS)
            # A write may have been committed before LISTEN took effect.
            return True

    def close(self) -> None:
        with self._lock:
            self._disconnect()
            # A wait that is already queued in another thread must not reconnect.
            self._is_polling = True

    def _listen(self) -> None:
        self._connection = connect(self._address)
        if has_dedicated_backend(self._connection):
            self._connection.execute(f"LISTEN {get_schema_name(self._address)}")
        else:
            # A transaction pooler accepts LISTEN, but delivers the notifications to other clients or to none.
            self._disconnect()
            self._is_polling = True

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
