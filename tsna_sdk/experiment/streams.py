"""The methods of `Experiment` that read and follow the event log."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from tsna_sdk.application.subscriptions import check_handler
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.events import Event
from tsna_sdk.model.ids import clean_name
lazy from tsna_sdk.application import consumers


class StreamMethods(ExperimentBase):
    def events(self, after: int = 0) -> Iterator[Event]:
        """Iterate over the log. An `EventWithheld` replaces each event that could show a withdrawn value.

        Args:
            after: Start past the event that has this sequence number.

        Returns:
            The events, oldest first.

        Example:
            >>> [event.type for event in Experiment.create("maize.tsna", Design(budget=400)).events()]
            ['experiment_created']
        """
        return self._service.iter_events(after)

    def follow(self, after: int = 0) -> Iterator[Event]:
        """Iterate over the log, and then wait for events that any program appends.

        Args:
            after: Start past the event that has this sequence number.

        Returns:
            The events, until this object is closed.

        Example:
            >>> next(Experiment.create("maize.tsna", Design(budget=400)).follow()).sequence
            1
        """
        return self._service.follow(after)

    def watch(self, after: int = 0) -> AsyncIterator[Event]:
        """Follow the log with `async for`, without blocking the event loop.

        Args:
            after: Start past the event that has this sequence number.

        Returns:
            The events, until this object is closed.

        Example:
            >>> import asyncio
            >>> async def first(trial):
            ...     async for event in trial.watch():
            ...         return event.sequence
            >>> asyncio.run(first(Experiment.create("maize.tsna", Design(budget=400))))
            1
        """
        return self._service.watch(after)

    def consume(
        self, name: str, handler: Callable[[Any], object], *event_types: type[Event], follow: bool = False
    ) -> int:
        """Call a function with each event after this consumer's saved position, whichever program wrote it.

        The position is kept with the trial, and moves only after the function returns. So after a crash one event may
        come twice, and none is lost. Its `id` lets the function tell.

        Args:
            name: The consumer's name. A new one starts at the first event.
            handler: The function. It may call this trial. If it raises, so does this, and `status` says why.
            event_types: The event classes that it handles. The default is all of them.
            follow: At the end of the log, wait for more until this object is closed.

        Returns:
            How many events it handled.

        Raises:
            TrialBusy: Another thread or program is running this name.
            InvalidInput: The arguments are not a name, a plain function and event classes.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate("plot-17")
            >>> [trial.consume("texts", lambda event: print(event.subject), SubjectAllocated) for _ in range(2)]
            plot-17
            [1, 0]
        """
        check_handler(handler, event_types)
        return consumers.consume(self._service, clean_name(name, "consumer's name"), handler, event_types, follow)

    def forget_consumer(self, name: str) -> None:
        """Remove a consumer's position. If it runs again, it starts at the first event.

        Args:
            name: Its name.

        Raises:
            InvalidInput: There is none of that name.
            TrialBusy: It is running.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.consume("texts", print, NoteAdded)
            >>> trial.forget_consumer("texts")
        """
        consumers.delete_consumer(self._service, clean_name(name, "consumer's name"))

    def changes(self) -> Iterator[int]:
        """Wait for the log to grow, without reading it. A server sends notifications, and a file is polled.

        Returns:
            The last event's sequence number, at once and then whenever it has changed, until this object is closed.

        Example:
            >>> next(Experiment.create("maize.tsna", Design(budget=400)).changes())
            1
        """
        return self._service.iter_changes()

    def subscribe(self, handler: Callable[[Any], object], *event_types: type[Event]) -> Callable[[], None]:
        """Have a function called with each event that this object commits, in order and after the commit.

        An event is lost to it if the program dies or it raises. Where that matters, use `consume`.

        Args:
            handler: The function. It may call this trial. If it raises, that is logged and the rest go on.
            event_types: The event classes that it handles. The default is all of them.

        Returns:
            A function that ends the subscription.

        Raises:
            InvalidInput: The arguments are not a function and event classes, or the function is async.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400), operator="team-a")
            >>> unsubscribe = trial.subscribe(print, NoteAdded)
            >>> trial.add_note("sown")
            team-a noted: sown
        """
        return self._service.subscriptions.subscribe(handler, event_types)
