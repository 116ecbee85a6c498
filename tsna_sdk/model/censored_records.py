"""Subjects and observations with a censored time, as users see them. No other record has the field `censored`."""

from dataclasses import dataclass, fields

from tsna_sdk.model.censoring import decode_time
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import Observation, Subject


@dataclass(frozen=True, slots=True)
class CensoredSubject(Subject):
    censored: bool = True


@dataclass(frozen=True, slots=True)
class CensoredObservation(Observation):
    censored: bool = True


def decode_subject(design: Design, subject: Subject) -> Subject:
    """Return a stored subject with a `Censored` in place of a negative time."""
    if subject.outcome is None or subject.outcome >= 0 or not design.primary_model.is_censorable:
        return subject
    values = {field.name: getattr(subject, field.name) for field in fields(subject)}
    values["outcome"] = decode_time(subject.outcome)
    return CensoredSubject(**values)
