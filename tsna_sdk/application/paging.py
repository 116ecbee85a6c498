"""Pagination of long sequences."""

from collections.abc import Callable, Iterator, Sequence

from tsna_sdk.store.protocol import PAGE_SIZE
lazy from tsna_sdk.model.job_results import Progress

FIRST_PAGE_SIZE = 128
# Small enough that a batch is freed in the youngest generation. A larger one makes the garbage collector rescan it.
SUBJECT_BATCH_SIZE = 200


def iter_pages[T](items: Sequence[T], progress: Progress | None = None, size: int = PAGE_SIZE) -> Iterator[Sequence[T]]:
    """Yield `items` in slices of `size`, and report `progress` after each."""
    for start in range(0, len(items), size):
        yield items[start : start + size]
        if progress:
            progress(min(start + size, len(items)), len(items))


def fetch_in_pages[T](fetch: Callable[[int, int], list[T]], get_number: Callable[[T], int], after: int) -> Iterator[T]:
    """Yield the rows numbered above `after`, a page at a time, since an open cursor would block writers."""
    size = FIRST_PAGE_SIZE
    while True:
        page = fetch(after, size)
        yield from page
        if len(page) < size:
            return
        after, size = get_number(page[-1]), min(4 * size, PAGE_SIZE)
