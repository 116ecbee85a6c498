"""Asynchronous access to an open trial."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from tsna_sdk import Design, Experiment, Status, TsnaError
from tsna_tui.console.held_entries import HeldEntries

RETRY_SECONDS = 0.3


class Session:
    """Runs each SDK call in a thread, so that a locked file never blocks the event loop."""

    def __init__(self, trial: Experiment) -> None:
        self.trial, self.is_backup = trial, trial.is_backup
        self.site = trial.site
        self.extend_pilot = False
        self.interim = False
        self.restore_warning = trial.restore_warning
        self.written_paths: list[Path] = []
        """The files that the console has written, oldest first."""
        self.job_queue: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        """The entries of all tabs share one queue, so that an outcome cannot overtake its subject's allocation."""
        self._write_lock = asyncio.Lock()
        self.change_event, self._closing = asyncio.Event(), threading.Event()
        # A second connection serves reads while a long write occupies the first.
        self._reader = Experiment.open(trial.path, operator=trial.operator, lock_timeout=trial.lock_timeout)
        self.held_entries = HeldEntries(self._reader, self.change_event.set)
        # This job comes first, since an entry replaces any held one for the same subject.
        self.job_queue.put_nowait(self.held_entries.load)

    @property
    def design(self) -> Design:
        """The design, with any amendments up to the latest read."""
        return self._reader.design

    def watch(self) -> None:
        """Start a thread that sets `change_event` whenever any process writes, or the trial cannot be read."""
        notify_change = partial(asyncio.get_running_loop().call_soon_threadsafe, self.change_event.set)

        def watch_changes() -> None:
            # `notify_change` raises RuntimeError if the event loop has closed.
            with suppress(RuntimeError):
                while not self._closing.is_set():
                    with suppress(TsnaError):
                        for _ in self._reader.changes():
                            notify_change()
                    notify_change()
                    self._closing.wait(RETRY_SECONDS)

        threading.Thread(target=watch_changes, daemon=True).start()

    async def run_jobs(self) -> None:
        """Run the jobs of `job_queue` in order, until canceled."""
        while True:
            job = await self.job_queue.get()
            await job()
            self.job_queue.task_done()

    async def wait_for_writes(self) -> None:
        """Wait until each queued entry is saved or held, and any dialog's write has ended."""
        await self.job_queue.join()
        async with self._write_lock:
            pass

    def set_operator(self, name: str) -> None:
        self.trial.operator = self._reader.operator = name

    async def read[T](self, operation: Callable[[Experiment], T]) -> T:
        return await asyncio.to_thread(operation, self._reader)

    async def read_status(self) -> Status:
        """Read the status. A restored trial's warning can only end, so it is read again only while it stands."""
        if self.restore_warning:
            self.restore_warning = await self.read(lambda trial: trial.restore_warning)
        return await self.read(Experiment.status)

    async def write[T](self, operation: Callable[[Experiment], T]) -> T:
        try:
            async with self._write_lock:
                return await asyncio.to_thread(operation, self.trial)
        finally:
            self.change_event.set()

    def close(self) -> None:
        self._closing.set()
        self._reader.close()
        self.trial.close()
