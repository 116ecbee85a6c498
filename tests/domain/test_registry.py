"""The event registry, and an event type that is added through it alone."""

from dataclasses import dataclass
from typing import Literal

import pytest

import tsna_sdk
from tsna_sdk import Event, EventBlinded, EventWithheld, Experiment, InvalidInput, Merge, get_event_label
from tsna_sdk.domain.commands import Command, Decision, decide
from tsna_sdk.domain.redaction import withhold_event
from tsna_sdk.domain.registry import EVENT_TYPES, REGISTRATIONS, EventType, MergeCategory
from tsna_sdk.model.events import SubjectEvent, get_reason


class VisitMade(SubjectEvent):
    type: Literal["visit_made"] = "visit_made"
    minutes: int

    def _describe_action(self):
        return f"visited {self.subject}"


@dataclass(frozen=True)
class RecordVisit(Command):
    subject_id: str
    minutes: int


@decide.register(RecordVisit)
def decide_visit(command, context):
    subject = context.resolve_subject(command.subject_id)
    event = VisitMade(**context.create_metadata(), subject=subject.subject, minutes=command.minutes)
    return Decision([event], context.load_aggregate(subject))


def validate_visit(event, context, aggregate):
    if event.minutes < 1:
        raise InvalidInput(f"minutes must be >= 1, got {event.minutes}.")


def redact_visit(event, erasures):
    return withhold_event(event) if erasures.has_erased_data(event.subject) else event


@pytest.fixture
def trial(create_trial, monkeypatch):
    """A trial with the subject `a`, while `VisitMade` is registered."""
    event_type = EventType(
        VisitMade,
        "Visit",
        MergeCategory.ANNOTATION,
        merge_counter="notes",
        validate=validate_visit,
        redact=redact_visit,
    )
    monkeypatch.setitem(REGISTRATIONS, "visit_made", lambda: event_type)
    trial = create_trial()
    trial.allocate("a")
    return trial


def test_each_event_type_is_registered_under_its_stored_name():
    assert [event_type.name for event_type in EVENT_TYPES.values()] == list(EVENT_TYPES)


def test_registry_has_every_public_stored_event_class():
    exports = (getattr(tsna_sdk, name) for name in tsna_sdk.__all__)
    event_classes = {export for export in exports if isinstance(export, type) and issubclass(export, Event)}
    stored_classes = event_classes - {Event, EventWithheld, EventBlinded}
    assert {event_type.event_class for event_type in EVENT_TYPES.values()} == stored_classes


def test_merge_counters_are_merge_fields():
    counters = {event_type.merge_counter for event_type in EVENT_TYPES.values()} - {None}
    assert counters <= Merge.model_fields.keys()


def test_labels_are_unique():
    assert len({event_type.label for event_type in EVENT_TYPES.values()}) == len(EVENT_TYPES)


def test_get_reason_is_none_for_type_without_reason(trial):
    trial.void("a", reason="typo")
    assert [get_reason(event) for event in trial.history("a")] == [None, "typo"]


def test_new_type_is_in_subject_history(trial):
    trial._service.execute(RecordVisit("a", 20))
    assert trial.history("a")[-1].minutes == 20


def test_new_type_has_label(trial):
    trial._service.execute(RecordVisit("a", 20))
    assert get_event_label(trial.last_saved()) == "Visit"


def test_new_type_is_validated_on_write(trial):
    with pytest.raises(InvalidInput, match="minutes must be"):
        trial._service.execute(RecordVisit("a", 0))


def test_new_type_is_validated_by_verify(trial):
    trial._service.execute(RecordVisit("a", 20))
    trial._service.write(lambda unit: unit.transaction.append(decide(RecordVisit("a", 0), unit).events[0]))
    assert trial.verify().first_bad_event == 4


def test_new_type_is_redacted(trial):
    trial._service.execute(RecordVisit("a", 20))
    trial.withdraw("a", reason="asked to")
    assert trial.history("a")[1].withheld == "visit_made"


def test_new_type_is_redacted_after_member_withdrawal(trial, create_trial):
    clustered_trial = create_trial(clustered=True)
    clustered_trial.allocate("village", members=["1", "2"])
    clustered_trial._service.execute(RecordVisit("village", 20))
    clustered_trial.withdraw("village", member="1", reason="asked to")
    assert isinstance(clustered_trial.history("village")[-2], EventWithheld)


def test_new_type_is_merged_from_copy(trial, tmp_path):
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy._service.execute(RecordVisit("a", 20))
    assert trial.merge(tmp_path / "copy.tsna").notes == 1
    assert trial.verify()


def test_new_type_survives_site_round_trip(trial, tmp_path):
    path = tmp_path / "north.tsna"
    trial.issue_site(path, "north", slots=2)
    with Experiment.open(path) as site:
        site._service.execute(RecordVisit(site.allocate("b").subject, 20))
    trial.merge(path)
    trial.issue_site(path, "north", slots=2)
    with Experiment.open(path) as site:
        assert site.history("b")[-1].type == "visit_made"
