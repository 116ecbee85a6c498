"""Runs each call as one unit of work on a store, and then notifies the subscribers."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from operator import attrgetter
lazy from asyncio import to_thread

from tsna_sdk.application.paging import FIRST_PAGE_SIZE, fetch_in_pages
from tsna_sdk.application.subscriptions import Subscriptions
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.commands import Command, decide
from tsna_sdk.domain.setup import Setup, generate_origin
from tsna_sdk.domain.state import State
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import FileError, InvalidInput, TrialBusy
from tsna_sdk.model.events import Event
from tsna_sdk.model.subjects import Subject, SubjectState
from tsna_sdk.model.visits import has_due_days
from tsna_sdk.store.codec import Head, StoredEvent
from tsna_sdk.store.protocol import Store, Transaction
lazy from tsna_sdk.application.masking import mask_result
lazy from tsna_sdk.application.reader import TrialReader
lazy from tsna_sdk.application.redaction import EventRedactor
lazy from tsna_sdk.domain.annotations import LogView
lazy from tsna_sdk.domain.blinding import is_blinded
lazy from tsna_sdk.model.censored_records import decode_subject
lazy from tsna_sdk.store.due_index import update_due_index


def _mask_if_blinded[T](unit: UnitOfWork, result: T) -> T:
    if unit.design.blinded and is_blinded(unit.design, unit.state):
        return mask_result(result, unit.design, unit.state)
    return result


class TrialService:
    """An open trial. `recover_state` derives the state from the log when the stored state cannot be trusted.

    While the trial is blinded, the result of each transaction is returned without its arms.
    """

    def __init__(
        self, store: Store, setup: Setup, operator: str, recover_state: Callable[[Transaction], State]
    ) -> None:
        self.store, self.operator = store, operator
        self.setup = setup
        """With the amendments that the latest transaction saw."""
        self.subscriptions, self._redactor = Subscriptions(), EventRedactor(setup.original_design)
        self._recover_state, self._origin = recover_state, generate_origin()
        # Noted before each commit, since Ctrl-C can come just after one. Only the latest can be in doubt.
        self._heads_written: deque[Head] = deque(maxlen=2)

    @property
    def design(self) -> Design:
        return self.setup.design

    def read_design(self) -> Design:
        """Return the design with every amendment, including those that other programs have just made."""
        return self.read(lambda unit: unit.design)

    def parse_arguments[T](self, parse: Callable[[Design], T]) -> T:
        """Run `parse` on the known design or, if that rejects the arguments, on one that was amended since.

        A write validates its events against the current design, so only a rejection needs the extra read.
        """
        design = self.design
        try:
            return parse(design)
        except InvalidInput:
            if self.read_design() is design:
                raise
        return parse(self.design)

    def read[T](self, work: Callable[[UnitOfWork], T]) -> T:
        """Run `work` in a read transaction."""
        return self.store.read(lambda transaction: self._run_read(transaction, work))

    def read_snapshot[T](self, work: Callable[[UnitOfWork], T]) -> T:
        """Like `read`, but on a copy, so that no writer waits for it."""
        with self.store.open_snapshot() as copy:
            return self._run_read(copy, work)

    def _run_read[T](self, transaction: Transaction, work: Callable[[UnitOfWork], T]) -> T:
        unit = self._create_unit_of_work(transaction)
        return _mask_if_blinded(unit, work(unit))

    def query[T](self, query: Callable[[TrialReader], T]) -> T:
        """Run `query` on the read model, in one read transaction."""
        return self.read(lambda unit: query(TrialReader(unit, self._redactor)))

    @contextmanager
    def open_snapshot(self) -> Iterator[TrialReader]:
        """Yield the read model of a private copy, so that long work blocks no writer."""
        with self.store.open_snapshot() as copy:
            yield TrialReader(self._create_unit_of_work(copy), EventRedactor(self.design))

    def write[T](self, work: Callable[[UnitOfWork], T], *, reveals_arms: bool = False) -> T:
        """Run `work` and append the events that it makes due, in one transaction. Then notify the subscribers."""
        before = after = Head()
        setup = self.setup

        def run_work(transaction: Transaction) -> T:
            nonlocal before, after, setup
            unit, before = self._create_unit_of_work(transaction), transaction.head
            previous_design = unit.design
            result = work(unit)
            unit.append_derived_events()
            if has_due_days(unit.design.outcomes) or has_due_days(previous_design.outcomes):
                update_due_index(transaction, unit.design, previous_design, before)
            after, setup = transaction.head, unit.setup
            if after != before:
                self._heads_written.append(after)
            return result if reveals_arms else _mask_if_blinded(unit, result)

        def handle_commit() -> None:
            self.setup = setup
            if self.subscriptions:
                self.subscriptions.enqueue(
                    islice(self.iter_events(before.sequence), max(after.sequence - before.sequence, 0))
                )

        result = self.store.write(run_work, committed=handle_commit)
        self.subscriptions.deliver()
        return result

    def execute(self, *commands: Command) -> list[Subject]:
        """Execute `commands` in one transaction, and return the subjects that they concern."""
        subjects = self.write(lambda unit: [subject for command in commands for subject in unit.execute(command)])
        return [decode_subject(self.design, subject) for subject in subjects]

    def log_view(self, secondary_only: bool = False) -> None:
        """Log that the arms are being compared, unless the file cannot be written."""
        command = LogView(secondary_only)
        if not self.read(lambda unit: decide(command, unit).events):
            return
        try:
            self.write(lambda unit: unit.execute(command))
        except TrialBusy:
            raise
        except FileError:
            return

    def get_last_saved(self) -> Event | None:
        """Return the last event that this service committed, redacted."""

        def find(transaction: Transaction) -> Event | None:
            for head in reversed(self._heads_written):
                if transaction.get_head_at(head.sequence) == head:
                    return self._redactor.redact_event(self._read_page(transaction, head.sequence - 1, 1)[0].decode())
            return None

        return self.store.read(find) if self._heads_written else None

    def iter_events(self, after: int) -> Iterator[Event]:
        """Yield the redacted events whose sequence number exceeds `after`, with a transaction for each page."""

        def fetch(start: int, size: int) -> list[StoredEvent]:
            return self.store.read(lambda transaction: self._read_page(transaction, start, size))

        pages = fetch_in_pages(fetch, attrgetter("sequence"), after)
        return (self._redactor.redact_event(stored.decode()) for stored in pages)

    def _read_page(self, transaction: Transaction, after: int, size: int) -> list[StoredEvent]:
        self._redactor.update(transaction)
        return transaction.read_events(after, size)

    def iter_changes(self, on_poll: Callable[[], None] = lambda: None) -> Iterator[int]:
        """Yield the last sequence number whenever it changes. `on_poll` is called between waits, and may raise."""
        last_head = None
        with self.store.watch_changes() as wait, self._suppress_error_if_closed():
            while True:
                if (head := self.store.read(lambda transaction: transaction.head)) != last_head:
                    last_head = head
                    yield head.sequence
                on_poll()
                while not wait() and not self.store.closed:
                    on_poll()

    def follow(self, after: int, on_poll: Callable[[], None] = lambda: None) -> Iterator[Event]:
        """Yield the events after `after`, including later ones, until the store is closed."""
        with self._suppress_error_if_closed():
            for _ in self.iter_changes(on_poll):
                for event in self.iter_events(after):
                    after = event.sequence
                    yield event

    async def watch(self, after: int) -> AsyncIterator[Event]:
        """Yield what `follow` yields. Each step is short and runs in a thread, so the task can be canceled."""
        with self.store.watch_changes() as wait, self._suppress_error_if_closed():
            while True:
                page = await to_thread(list, islice(self.iter_events(after), FIRST_PAGE_SIZE))
                for event in page:
                    after = event.sequence
                    yield event
                while not page and not await to_thread(wait) and not self.store.closed:
                    continue

    @contextmanager
    def _suppress_error_if_closed(self) -> Iterator[None]:
        try:
            yield
        except FileError:
            if not self.store.closed:
                raise

    def iter_subjects(self, state: SubjectState | None, search: str, after: int) -> Iterator[Subject]:
        """Yield the matching subjects past the position `after`, with a transaction for each page."""

        def fetch(start: int, size: int) -> list[Subject]:
            return self.read(lambda unit: unit.transaction.read_subjects(start, size, state, search))

        return (decode_subject(self.design, row) for row in fetch_in_pages(fetch, attrgetter("position"), after))

    def _create_unit_of_work(self, transaction: Transaction) -> UnitOfWork:
        if transaction.state is None:
            transaction.state = self._recover_state(transaction)
        unit = UnitOfWork(transaction, transaction.state, self.setup, self.operator, self._origin)
        self.setup = unit.setup
        return unit
