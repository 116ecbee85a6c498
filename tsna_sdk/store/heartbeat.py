"""Lets a call wait for a lock for as long as its holder makes progress.

The holder signals its progress with a `Heartbeat`. Each store turns that into a marker that other clients can read
without the lock, and they pass it to a `ProgressTimeout`.
"""

from collections.abc import Callable
from time import monotonic

HEARTBEAT_INTERVAL_SECONDS = 0.1


class Heartbeat:
    """Calls `send_signal` at most once in each interval, so that a short transaction never does."""

    def __init__(self, send_signal: Callable[[], object]) -> None:
        self._send_signal = send_signal
        self._last_signal_time = monotonic()

    def report_progress(self) -> None:
        if (now := monotonic()) - self._last_signal_time >= HEARTBEAT_INTERVAL_SECONDS:
            self._last_signal_time = now
            self._send_signal()


class ProgressTimeout:
    """A timeout of `seconds` that restarts whenever the marker of the holder's progress changes."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._start_time = seconds, monotonic()
        self._marker: object = None

    def has_expired(self, marker: object) -> bool:
        """Note the current `marker`, which is never None, and return whether it has been the same for too long."""
        if self._marker not in (None, marker):
            self._start_time = monotonic()
        self._marker = marker
        return monotonic() - self._start_time >= self._seconds
