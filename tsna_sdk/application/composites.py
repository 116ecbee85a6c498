"""Adds the composite outcomes that are not stored to a subject's entries, with the values that the analysis uses."""

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.subject_aggregate import Entry, ObservationKey, SubjectAggregate
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.subjects import SubjectState
lazy from tsna_sdk.domain.trial_data import TrialData


class CompositeValues:
    """The values of the secondary composites, and of a primary index. A site's file lacks the data for them."""

    def __init__(self, unit: UnitOfWork) -> None:
        design = unit.design
        self._primary_name = design.primary.name
        self._composites = [
            outcome
            for outcome in design.outcomes
            if outcome.components and (outcome.name != self._primary_name or outcome.aggregate == "index")
        ]
        self._values: dict[ObservationKey, float] = {}
        if self._composites and not unit.state.local_site:
            data = TrialData(design, unit.state, unit.data_source)
            for outcome in self._composites:
                rows, member_keys, values = (column.tolist() for column in data.read_observations(outcome)[:3])
                keys = (ObservationKey(row + 1, key, outcome.name) for row, key in zip(rows, member_keys, strict=True))
                self._values.update(zip(keys, values, strict=True))

    def add_entries(self, aggregate: SubjectAggregate) -> None:
        """Put an entry for each composite in `aggregate`, which has every outcome loaded."""
        for outcome in self._composites:
            for member in aggregate.list_members() or [None]:
                key = aggregate.get_key(outcome.name, member)
                aggregate.entries[key] = self._build_entry(aggregate, outcome, member, self._values.get(key))

    def _build_entry(
        self, aggregate: SubjectAggregate, outcome: Outcome, member: str | None, value: float | None
    ) -> Entry:
        stored = aggregate.get_entry(outcome.name, member)
        if outcome.name == self._primary_name:
            return stored if stored.value is None else stored._replace(value=value)
        components = [aggregate.get_entry(name, member) for name in outcome.components]
        states = {entry.state for entry in components}
        precedence: tuple[SubjectState, ...] = ("void", "withdrawn", "observed", "pending", "missing")
        recorded_at = max(filter(None, (entry.recorded_at for entry in components)), default=None)
        return Entry(member, next(filter(states.__contains__, precedence)), value, recorded_at)
