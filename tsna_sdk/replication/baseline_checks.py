"""Reports merged baselines that an amended declaration does not allow, since the other file had the earlier one."""

from collections.abc import Iterator

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import SubjectAmended
from tsna_sdk.model.baseline_events import BaselinesRecorded
from tsna_sdk.model.baselines import unpack_baseline, unpack_member_baselines
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import quote_subject
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.subjects import INACTIVE_STATES, Subject
from tsna_sdk.replication.merge_source import MergeSource


class BaselineChecker:
    """Checks the values as they are after the merge. They are kept, since an allocation cannot be rejected."""

    def __init__(self, unit: UnitOfWork, source: MergeSource) -> None:
        self._unit, self._source = unit, source
        self._positions: set[int] = set()

    def add_event(self, event: Event) -> None:
        """Select the subject of the merged `event` for the check, if the event can have a baseline."""
        setup = self._unit.setup
        is_amended = setup.original and setup.baseline_schema.typed
        if is_amended and isinstance(event, SubjectAllocated | SubjectAmended | BaselinesRecorded):
            self._positions.add(self._source.resolve_subject(event.subject).position)

    def iter_problems(self) -> Iterator[Problem]:
        for subject in map(self._source.get_local_subject, sorted(self._positions)):
            if subject.state not in INACTIVE_STATES:
                yield from self._check_subject(subject)

    def _check_subject(self, subject: Subject) -> Iterator[Problem]:
        """Yield a problem for each invalid value of `subject` or its members, apart from a mean or mode of theirs."""
        unit = self._unit
        entries = unit.load_aggregate(subject).list_member_entries() if unit.design.clustered else []
        names = unit.design.baselines
        values_by_member = {entry.member: unpack_member_baselines(names, entry.baselines) for entry in entries}
        member_level_names = set[str]().union(*values_by_member.values())
        own_values = unpack_baseline(names, subject.baseline)
        values_by_member[None] = {name: own_values[name] for name in own_values.keys() - member_level_names}
        for member, values in values_by_member.items():
            for name, covariate in unit.setup.baseline_schema.typed.items():
                try:
                    if (value := values.get(name)) is not None:
                        covariate.check(value)
                except InvalidInput as error:
                    message = (
                        f"{quote_subject(subject.subject, member)} was merged with a value that the amended design "
                        f"does not allow: {error} Correct it."
                    )
                    yield Problem((), subject.subject, message)
