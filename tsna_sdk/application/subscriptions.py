"""Subscribers, called in the log's order after each commit."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from inspect import isasyncgenfunction, iscoroutine, iscoroutinefunction, isgeneratorfunction
from typing import Any
lazy import logging

from tsna_sdk.model.errors import InvalidInput, TsnaError
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import quote_text

_LOGGER_NAME = "tsna_sdk"
Handler = Callable[[Any], object]
_ASYNC_HANDLER_MESSAGE = (
    "This handler is async, and nothing here would await it. Use `async for event in trial.watch()`."
)


def check_handler(handler: Handler, event_types: tuple[type[Event], ...]) -> None:
    """Raise unless `handler` is a synchronous function and `event_types` are event classes."""
    if not callable(handler):
        raise InvalidInput(f"handler must be a function, got {quote_text(handler)}. Pass it before any event classes.")
    for event_type in event_types:
        if not (isinstance(event_type, type) and issubclass(event_type, Event)):
            raise InvalidInput(f"event_types must be event classes, such as PilotClosed, got {quote_text(event_type)}.")
    if iscoroutinefunction(handler) or iscoroutinefunction(type(handler).__call__):
        raise InvalidInput(_ASYNC_HANDLER_MESSAGE)
    if isgeneratorfunction(handler) or isasyncgenfunction(handler):
        raise InvalidInput("This handler yields, so calling it would do none of its work. Pass a plain function.")


def call_handler(handler: Handler, event: Event) -> None:
    """Call `handler`. Raise if it returns a coroutine, which would never be awaited. A task is accepted."""
    if iscoroutine(result := handler(event)):
        result.close()
        raise InvalidInput(_ASYNC_HANDLER_MESSAGE)


class Subscriptions:
    """A call blocks only for its own events' handlers. Events queued after those are delivered in a new thread."""

    def __init__(self) -> None:
        self._handlers: dict[object, tuple[Handler, tuple[type[Event], ...]]] = {}
        self._queue: deque[tuple[int, Iterator[Event]]] = deque()
        """Each commit's thread id, and its events."""
        self._delivery_lock = threading.Lock()
        self._delivery_thread_id: int | None = None

    def __bool__(self) -> bool:
        return bool(self._handlers)

    def subscribe(self, handler: Handler, event_types: tuple[type[Event], ...]) -> Callable[[], None]:
        check_handler(handler, event_types)
        token = object()
        self._handlers[token] = handler, event_types or (Event,)

        def unsubscribe() -> None:
            self._handlers.pop(token, None)

        return unsubscribe

    def enqueue(self, events: Iterator[Event]) -> None:
        self._queue.append((threading.get_ident(), events))

    def deliver(self) -> None:
        """Deliver the calling thread's queued events, unless a delivery is in progress."""
        # A handler's own writes only join the queue, so that every handler sees events in order.
        if self._queue and self._delivery_lock.acquire(blocking=False):
            self._flush_queue(thread_id=threading.get_ident())
            if self._queue:
                threading.Thread(target=self.finish, name="tsna handlers").start()

    def finish(self) -> None:
        """Return once the queue is empty, unless this is called from a handler."""
        while self._delivery_thread_id != threading.get_ident():
            self._delivery_lock.acquire()
            self._flush_queue(thread_id=None)
            if not self._queue:
                return

    def _flush_queue(self, thread_id: int | None) -> None:
        """Deliver the leading commits of `thread_id`, or all if it is None. Release the caller's delivery lock."""
        try:
            self._delivery_thread_id = threading.get_ident()
            while self._queue and thread_id in (None, self._queue[0][0]):
                for event in self._queue.popleft()[1]:
                    self._call_handlers(event)
        except TsnaError:
            logging.getLogger(_LOGGER_NAME).exception(
                "Events were saved, but could not be read back for their handlers"
            )
        finally:
            self._delivery_thread_id = None
            self._delivery_lock.release()

    def _call_handlers(self, event: Event) -> None:
        for token, (handler, event_types) in list(self._handlers.items()):
            if token in self._handlers and isinstance(event, event_types):
                try:
                    call_handler(handler, event)
                except Exception:
                    logging.getLogger(_LOGGER_NAME).exception(
                        "A handler failed on event %d, which is already saved", event.sequence
                    )
