"""Compares the cost of one page of a due list at two trial sizes. Run it as `python -m tests.benchmarks.due_lists`."""

from datetime import date, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.measuring import measure_interleaved
from tsna_sdk import Design, Experiment, Outcome

SIZES = (1_000, 100_000)
PAGE_SIZE = 50
OUTCOMES = [Outcome("sbp", due_days=(80, 100)), Outcome("pain", due_days=(25, 35))]


def create_trial(directory, size):
    """Create a trial whose first visit is pending only for its last subjects, which a scan would find last."""
    trial = Experiment.create(directory / f"due-{size}.tsna", Design(budget=size, method="balanced", outcome=OUTCOMES))
    allocations = trial.allocate_roster(range(size))
    pending_ids = {subject.subject for subject in trial.subjects(after=size - 2 * PAGE_SIZE)}
    done_ids = (allocation.subject for allocation in allocations if allocation.subject not in pending_ids)
    trial.record_many(dict.fromkeys(done_ids, 1), outcome="pain")
    return trial


def measure_page_growth(directory):
    """Return the worst ratio of a page's time at the two sizes, with nobody, a few subjects and everybody due."""
    with create_trial(directory, SIZES[0]) as small, create_trial(directory, SIZES[1]) as large:
        ratios = []
        for day in (0, 40, 110):
            options = {"as_of": date.today() + timedelta(days=day), "limit": PAGE_SIZE}
            times = measure_interleaved(
                50, small=partial(small.list_due_outcomes, **options), large=partial(large.list_due_outcomes, **options)
            )
            ratios.append(times["large"] / times["small"])
        return max(ratios)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        print(f"{measure_page_growth(Path(name)):.2f}")
