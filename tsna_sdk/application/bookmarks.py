"""Each named consumer's position in the log, as stored with the trial."""

from tsna_sdk.model.records import Frozen
from tsna_sdk.model.results import ConsumerStatus
from tsna_sdk.store.protocol import Transaction

CONSUMER = "consumer"


class Bookmark(Frozen):
    position: int = 0
    types: tuple[str, ...] = ()
    """The event types that the consumer handles. Empty means all."""
    problem: str | None = None


def read_bookmarks(transaction: Transaction) -> dict[str, Bookmark]:
    return {name: Bookmark.model_validate_json(data) for name, data in transaction.get_bookmarks(CONSUMER).items()}


def get_consumer_statuses(transaction: Transaction) -> dict[str, ConsumerStatus]:
    """Return each consumer's position, backlog and last error, by name."""
    statuses = {}
    for name, bookmark in read_bookmarks(transaction).items():
        backlog = transaction.head.sequence - bookmark.position
        if backlog and bookmark.types:
            backlog = transaction.count_events(bookmark.position, bookmark.types)
        statuses[name] = ConsumerStatus(name, bookmark.position, backlog, bookmark.problem)
    return statuses


def rewind_consumers(transaction: Transaction, sequence: int) -> None:
    """Move each consumer that is past the event `sequence` back to it, since the later events were replaced."""
    for name, bookmark in read_bookmarks(transaction).items():
        if bookmark.position > sequence:
            rewound = bookmark.model_copy(update={"position": sequence})
            transaction.set_bookmark(CONSUMER, name, rewound.model_dump_json())
