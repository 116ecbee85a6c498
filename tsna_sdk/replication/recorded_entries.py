"""Reconciles a subject that was entered from paper with its site's allocation, whichever is merged later."""

from collections.abc import Iterator, Sequence

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import baselines
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.baselines import unpack_baseline
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_exact, quote_text
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.subjects import Subject


def reconcile_recorded_entry(
    unit: UnitOfWork, subject: Subject, remote_history: Sequence[Event], file_name: str
) -> Iterator[Problem]:
    """Fill the blank baselines of `subject` from its remote allocation, and yield a problem for each difference."""
    allocation = remote_history[0]
    assert isinstance(allocation, SubjectAllocated)
    name = quote_text(subject.subject)
    if allocation.stratum != subject.stratum:
        message = (
            f"{name} has the stratum {quote_text(subject.stratum)}, which stays, and is in "
            f"{quote_text(allocation.stratum)} in {file_name}."
        )
        yield Problem((), subject.subject, message)
    elif not subject.site and not allocation.merged_from and _is_from_current_file(unit, allocation):
        message = (
            f"{name} was recorded here and also allocated at {allocation.site}, with the same arm, so the two were "
            "merged as one subject. If they are two people, record the other's arm under another id, and check this "
            "one's values."
        )
        yield Problem((), subject.subject, message)
    # The site's later events bring its members' values, and its corrections.
    skipped_names = {*allocation.summarized}
    skipped_names.update(name for member, name, _ in baselines.iter_replaced_values(remote_history) if not member)
    values = unpack_baseline(unit.design.baselines, allocation.baseline)
    values = {name: value for name, value in values.items() if name not in skipped_names}
    aggregate = unit.load_aggregate(subject)
    changes = baselines.compare_baselines(unit, aggregate, {"": values})
    unit.execute(baselines.RecordBaselines(aggregate, changes, f"from its allocation in {file_name}"))
    for _, baseline_name, remote_value, local_value in changes.conflicts:
        message = (
            f"The baseline {baseline_name} of {name} is {format_exact(local_value)} here and "
            f"{format_exact(remote_value)} in {file_name}. Amend it if it is wrong here."
        )
        yield Problem((), subject.subject, message)


def _is_from_current_file(unit: UnitOfWork, allocation: SubjectAllocated) -> bool:
    """Return whether a site's latest file has `allocation`, and has not been written off."""
    site = unit.state.sites[str(allocation.site)]
    return not site.written_off and allocation.ticket is not None and allocation.ticket.issue == site.issue
