"""Erases a withdrawn subject's data from the log, in the transaction that appends the withdrawal."""

from collections.abc import Iterator, Sequence

from tsna_sdk.domain.commands import Context
from tsna_sdk.domain.subject_aggregate import SubjectAggregate
from tsna_sdk.model.baselines import unpack_member_baselines
from tsna_sdk.model.derived_events import PilotClosed
from tsna_sdk.model.errors import MergeRefused
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.subjects import INACTIVE_STATES
from tsna_sdk.store.protocol import Transaction
lazy from tsna_sdk.domain.erasure import erase_cluster_summary, erase_event, has_measurements, list_withdrawals
lazy from tsna_sdk.domain.explanations import describe_split
lazy from tsna_sdk.model.amendments import SubjectWithdrawn

_SCREENING_TYPES = "subject_excluded", "subject_readmitted"
_RESULT_TYPES = "pilot_closed", "interim_analysis_run", "recommendation_issued"


class Eraser:
    """Prepares the withdrawals and the merged events of one unit of work."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self.placeholders: dict[int, Event] = {}
        """By sequence number, the merged events whose values were erased by a withdrawal that is not merged yet."""

    def prepare_event(self, event: Event, aggregate: SubjectAggregate | None, context: Context) -> Event:
        """Return the validated `event` as it is to be appended. For a withdrawal, first erase what it lists."""
        if isinstance(event, SubjectWithdrawn):
            assert aggregate
            return event if event.keep_data else self._erase_subject(event, aggregate, context)
        if isinstance(event, PilotClosed):
            return self._round_merged_pilot(event, context)
        if event.type == "interim_analysis_run" and _has_erasure(context):
            # The other file may have had a value that is erased here.
            return erase_event(event) or event
        if not event.personal_fields:
            return event
        if event.is_erased and event.subject_id and has_measurements(event):
            self.placeholders[event.sequence] = event
        # An outcome for an erased subject or member fails validation.
        if aggregate and not isinstance(event, OutcomeEvent) and _may_have_withdrawal(aggregate):
            for earlier in context.read_history(aggregate.subject):
                if isinstance(earlier, SubjectWithdrawn) and not earlier.keep_data:
                    event = erase_event(event, earlier.member) or event
        return event

    def check_no_placeholders(self) -> None:
        """Raise if a merge would leave the placeholder of an erased outcome in the trial as a value."""
        for event in self.placeholders.values():
            if isinstance(event, OutcomeEvent):
                raise MergeRefused(
                    f"{event.merged_from} has an erased outcome of {quote_text(event.subject)} without its withdrawal, "
                    "so nothing was merged. Verify that file."
                )

    def _round_merged_pilot(self, event: PilotClosed, context: Context) -> PilotClosed:
        """Round another file's result if it may have used a value that is erased here."""
        if not _has_erasure(context):
            return event
        event = erase_event(event) or event
        explanation = describe_split(context.design, event.sds, event.w_hat, event.shares)
        return event.model_copy(update={"explanation": explanation})

    def _erase_subject(
        self, withdrawal: SubjectWithdrawn, aggregate: SubjectAggregate, context: Context
    ) -> SubjectWithdrawn:
        """Erase the rows of the subject or member, and the results that used them. Return the withdrawal's list."""
        member, history, erased = withdrawal.member, context.read_history(aggregate.subject), []
        if member and (packed := aggregate.get_entry(None, member).baselines):
            names = context.design.baselines
            erased += erase_cluster_summary(history, names, unpack_member_baselines(names, packed).keys())
        for event in history:
            is_placeholder = event.sequence in self.placeholders and event.retain_fields(member) is not None
            if erased_event := erase_event(event, member) or (event if is_placeholder else None):
                erased.append(erased_event)
                self.placeholders.pop(event.sequence, None)
        first_measured = min((event.sequence for event in erased if has_measurements(event)), default=None)
        # Results after an earlier erasing withdrawal were computed without the values.
        last_used = next((event for event in list_withdrawals(history, member) if not event.keep_data), withdrawal)
        erases_pilot = False
        for event in self._iter_related_events(history, member):
            is_affected = event.subject_id or (first_measured and first_measured < event.sequence < last_used.sequence)
            erased_event = erase_event(event) if is_affected else None
            if erased_event:
                erased.append(erased_event)
            if isinstance(event, PilotClosed):
                erases_pilot = erased_event is not None
        return withdrawal.model_copy(update={"erased": self._rewrite_rows(erased), "erases_pilot": erases_pilot})

    def _iter_related_events(self, history: Sequence[Event], member: str | None) -> Iterator[Event]:
        """Yield every logged result and, unless only a `member` withdraws, the screening of the subject's ids."""
        ids = [name for event in history for name in (event.subject_id, getattr(event, "new_id", None)) if name]
        keys = set() if member else set(map(match_key, ids))
        for stored in list(self._transaction.read_events_of_types([*_RESULT_TYPES, *_SCREENING_TYPES])):
            if stored.subject is None or match_key(stored.subject) in keys:
                yield stored.decode()

    def _rewrite_rows(self, erased: Sequence[Event]) -> dict[int, str]:
        """Store the `erased` events in place of the originals, and return each row's digest by sequence number."""
        events = {event.sequence: event for event in erased}
        stored_rows = self._transaction.get_events_at([*events, *(sequence - 1 for sequence in events)])
        hashes = {stored.sequence: stored.hash for stored in stored_rows}
        rows = [stored.erase(events[stored.sequence]) for stored in stored_rows if stored.sequence in events]
        self._transaction.erase_events(rows)
        return {row.sequence: row.compute_digest(hashes[row.sequence - 1]) for row in rows}


def _may_have_withdrawal(aggregate: SubjectAggregate) -> bool:
    return any(entry.state in INACTIVE_STATES for entry in aggregate.entries.values())


def _has_erasure(context: Context) -> bool:
    withdrawals = context.iter_events_of_type("subject_withdrawn")
    return any(isinstance(earlier, SubjectWithdrawn) and not earlier.keep_data for earlier in withdrawals)
