"""Delivers each event to a named consumer at least once, in order, across crashes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tsna_sdk.application.bookmarks import CONSUMER, Bookmark, read_bookmarks
from tsna_sdk.application.subscriptions import Handler, call_handler
from tsna_sdk.application.trial_service import TrialService
from tsna_sdk.domain.registry import EVENT_TYPES
from tsna_sdk.model.errors import FileError, InvalidInput, TrialBusy
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import printable
from tsna_sdk.store.protocol import Transaction

# The position after skipped events is saved only this often, since skipping them again has no effect.
MAX_UNSAVED_EVENTS = 1_000
MAX_PROBLEM_LENGTH = 300


def consume(
    service: TrialService, name: str, handler: Handler, event_types: tuple[type[Event], ...], follow: bool
) -> int:
    """Call `handler` on each event of `event_types` after the consumer's bookmark, and return how many it handled."""
    type_names = tuple(
        type_name for type_name, event_type in EVENT_TYPES.items() if issubclass(event_type.event_class, event_types)
    )
    with _lock_consumer(service, name) as is_lock_held:
        saved = service.store.read(read_bookmarks).get(name)
        position, handled_count = saved.position if saved else 0, 0

        def check_lock() -> None:
            if not is_lock_held():
                raise FileError(
                    f"The consumer {quote_text(name)} lost its lock when its connection to {service.store.path} ended, "
                    f"and stopped after event {position:,}, since another may be running. Start it again to continue."
                )

        def save_bookmark(problem: str | None = None) -> None:
            nonlocal saved
            bookmark = Bookmark(position=position, types=type_names, problem=problem)

            def write_bookmark(transaction: Transaction) -> None:
                # Without the lock, it must not overwrite the progress of a consumer that has taken over.
                if is_lock_held() or read_bookmarks(transaction).get(name) == saved:
                    transaction.set_bookmark(CONSUMER, name, bookmark.model_dump_json())

            if bookmark != saved:
                service.store.write(write_bookmark)
                saved = bookmark

        # Saving first ensures that no handler runs if the store is not writable.
        save_bookmark(saved.problem if saved else None)
        for event in service.follow(position, on_poll=check_lock) if follow else service.iter_events(position):
            is_selected = isinstance(event, event_types or Event)
            if is_selected:
                check_lock()
                try:
                    call_handler(handler, event)
                except Exception as error:
                    problem = printable(f"event {event.sequence:,}: {type(error).__name__}: {error}")
                    with suppress(FileError):
                        save_bookmark(problem[:MAX_PROBLEM_LENGTH])
                    raise
                handled_count += 1
            position = event.sequence
            if service.store.closed:
                return handled_count
            if is_selected or (follow and saved and position - saved.position >= MAX_UNSAVED_EVENTS):
                save_bookmark()
        if not service.store.closed:
            save_bookmark()
        return handled_count


def delete_consumer(service: TrialService, name: str) -> None:
    """Delete the bookmark of the consumer `name`, which must not be running."""
    with _lock_consumer(service, name):
        if name not in (bookmarks := service.store.read(read_bookmarks)):
            raise InvalidInput(
                f"{quote_text(name)} is not a consumer. The trial has: {format_list(bookmarks) or 'none'}."
            )
        service.store.write(lambda transaction: transaction.set_bookmark(CONSUMER, name, None))


@contextmanager
def _lock_consumer(service: TrialService, name: str) -> Iterator[Callable[[], bool]]:
    """Take the lock of the consumer `name`, and yield a function that returns whether it is still held."""
    with service.store.acquire_lock(name) as is_lock_held:
        if is_lock_held is None:
            raise TrialBusy(f"The consumer {quote_text(name)} is already running. Stop that one, or use another name.")
        yield is_lock_held
