"""Encodes events as hash-chained rows, and decodes rows of any format into current events.

A row's `data` is one JSON object. Any personal fields are on its second line, after a random salt, and the row's hash
covers only that line's SHA-256, its commitment. An erasure replaces the line and stores the commitment, so every hash
stays valid. docs/reference/file-format.md is the specification.
"""

import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256
from itertools import groupby
from typing import Annotated, Any, NamedTuple, TypedDict

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from tsna_sdk.domain.registry import EVENT_TYPES
from tsna_sdk.model.errors import FileError, InvalidDesign, TrialDamaged
from tsna_sdk.model.events import Event, format_timestamp
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.trial_events import ExperimentCreated
from tsna_sdk.store import format_1
lazy from tsna_sdk.domain.value_batches import ValueBatch
lazy from tsna_sdk.store.baseline_columns import pack_baselines, unpack_baselines

# These have their own columns, except `is_erased`, which only an erasure writes, and `number`, which is usually absent.
_FIELDS_EXCLUDED_FROM_DATA = {"sequence", "time", "operator", "type", "subject", "is_erased", "number"}
# Base64 characters, for 132 random bits.
_SALT_LENGTH = 22
_ERASED_PREFIX = '"is_erased":true'
_ERASED_LINE_START = f"\n{_ERASED_PREFIX}"
# A personal line with only a value, in a notation that is valid JSON and certainly finite.
_VALUE_LINE = re.compile(r'\n"salt":"[A-Za-z0-9+/]*","value":(-?(?:0|[1-9][0-9]{0,30})\.[0-9]+)\}')
_UNKNOWN_NAME_ERRORS = {"extra_forbidden", "unexpected_keyword_argument", "literal_error"}


class NewerVersionError(FileError):
    """An event has a type, a field or an option that this version does not know."""

    def __init__(self, sequence: int, unknown_name: str) -> None:
        super().__init__(
            f"Event {sequence} was written by a newer version of TSNA: this version does not know its "
            f"{quote_text(unknown_name)}. Upgrade TSNA to use this trial."
        )


class Head(NamedTuple):
    """The sequence number and hash of a log's last event."""

    sequence: int = 0
    hash: bytes = b""

    @property
    def fingerprint(self) -> str:
        return f"{self.sequence}-{self.hash.hex()[:16]}"


class StoredEvent(NamedTuple):
    """A row of the log. Only an erasure rewrites it, so a log may hold rows of several formats."""

    sequence: int
    time: str
    operator: str
    type: str
    subject: str | None
    data: str
    hash: bytes

    @property
    def is_erased(self) -> bool:
        return _ERASED_LINE_START in str(self.data)

    @property
    def commitment(self) -> str | None:
        """The hash of the row's original personal line. None if it has no such line, as in formats 1 and 2."""
        personal_line = str(self.data).partition("\n")[2]
        return _get_commitment(personal_line) if personal_line else None

    def follows(self, head: Head | StoredEvent) -> bool:
        """Return whether this row is the valid successor of `head` in the hash chain.

        An erased row with no commitment cannot be hashed again. Only its withdrawal's digest of it can be checked.
        """
        if self.sequence != head.sequence + 1:
            return False
        return self.hash == self.compute_hash(head.hash) or (self.is_erased and not self.commitment)

    def compute_hash(self, previous_hash: bytes) -> bytes:
        """Return the hash that this row has if it follows `previous_hash`."""
        sequence, time, operator, event_type, subject, data, _ = self
        public_line, newline, personal_line = str(data).partition("\n")
        hashed_data = f"{public_line}\n{_get_commitment(personal_line)}" if newline else public_line
        return _hash_columns(previous_hash, sequence, time, operator, event_type, subject, hashed_data)

    def compute_digest(self, previous_hash: bytes) -> str:
        """Return the digest by which a withdrawal pins this erased row as it stands, and the row before it."""
        return _hash_columns(previous_hash, *self[:6]).hex()[:32]

    def fields(self) -> dict[str, Any]:
        """Return the non-default fields of `data` without validation, for a fast scan of many events."""
        fields: dict[str, Any] = from_json(self.data)
        fields.setdefault("number", self.sequence)
        return fields

    def decode(self) -> Event:
        """Return the validated event. Raise NewerVersionError or TrialDamaged if the row is invalid."""
        sequence, time, operator, type_name, subject, data, _ = self
        if type_name not in EVENT_TYPES:
            raise NewerVersionError(sequence, str(type_name))
        event_class: type[Event] = EVENT_TYPES[type_name].event_class
        try:
            fields = from_json(data)
            fields.pop("salt", None)
            if "is_erased" in fields:
                _fill_placeholders(event_class, data, fields)
            if type_name == "baselines_recorded":
                unpack_baselines(fields)
            fields["sequence"], fields["time"], fields["operator"] = sequence, time, operator
            if subject is not None:
                fields["subject"] = subject
            if "origin" not in fields:
                format_1.add_missing_fields(type_name, fields)
            fields.setdefault("number", sequence)
            event: Event = event_class.__pydantic_validator__.validate_python(fields)
            return event
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if isinstance(error, ValidationError) and (unknown_name := _find_unknown_name(error)):
                raise NewerVersionError(sequence, unknown_name) from None
            raise TrialDamaged(f"Event {sequence} cannot be read. Restore the trial from a backup.") from error

    def erase(self, erased: Event) -> StoredEvent:
        """Return this row with the personal fields of `erased`, where null stands for a placeholder."""
        values = vars(erased)
        remaining = {
            name: None if values[name] == erased.personal_fields[name] else values[name]
            for name in erased.list_personal_fields()
        }
        if self.type == "baselines_recorded":
            pack_baselines(remaining)
        personal_line: dict[str, object] = {"is_erased": True}
        if commitment := self.commitment:
            public_line = self.data.partition("\n")[0]
            personal_line["commitment"] = commitment
            if any(remaining.values()):
                # A later erasure may delete what remains, which must then not be guessable from this row's digest.
                personal_line["salt"] = _generate_salts(1)[0]
        else:
            # This also stores the id of a format-1 row, which was derived from its value.
            public_line = _serialize_public_fields(erased) + ","
        return self._replace(data=f"{public_line}\n{to_json(personal_line | remaining).decode()[1:]}")


def _hash_columns(
    previous_hash: bytes, sequence: int, time: str, operator: str, event_type: str, subject: str | None, data: str
) -> bytes:
    text = f"{sequence}\n{time}\n{operator}\n{event_type}\n{subject or ''}\n{data}"
    return sha256(previous_hash + text.encode()).digest()


def _get_commitment(personal_line: str) -> str | None:
    """Return the hash of `personal_line` or, if it is erased, the one that it stores."""
    if not personal_line.startswith(_ERASED_PREFIX):
        return sha256(personal_line.encode()).hexdigest()
    try:
        return str(from_json("{" + personal_line)["commitment"])
    except ValueError, KeyError:
        return None


def _find_unknown_name(error: ValidationError) -> str | None:
    """Return the path of a field if all that `error` rejects are unknown fields, options or designs."""
    names = []
    for detail in error.errors():
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, InvalidDesign):
            names.append(f"design.{cause.field}")
        elif detail["type"] in _UNKNOWN_NAME_ERRORS:
            names.append(".".join(map(str, detail["loc"])))
        else:
            return None
    return names[0]


def _fill_placeholders(event_class: type[Event], data: str, fields: dict[str, Any]) -> None:
    """Replace each null of an erased row. Raise LookupError if the row is not erased in the specified form."""
    fields.pop("commitment", None)
    fields["is_erased"] = True
    _, personal_line = data.split("\n")
    if not personal_line.startswith(_ERASED_PREFIX):
        raise KeyError("is_erased")
    for name, value in from_json("{" + personal_line).items():
        if name not in ("is_erased", "commitment", "salt"):
            placeholder = event_class.personal_fields[name]
            fields[name] = placeholder if value is None else value


class RowRun(NamedTuple):
    """Consecutive rows that differ only in their sequence numbers, subjects and personal lines."""

    rows: list[StoredEvent]
    values: list[float | None]
    """Each row's value, if it has a subject and no other personal field, and if it is not alone in the run."""


def iter_runs(rows: Iterable[StoredEvent]) -> Iterator[RowRun]:
    """Split `rows` into runs, without decoding them."""
    for (*_, public_line), group in groupby(rows, _get_shared_columns):
        run_rows, start = list(group), len(public_line)
        if len(run_rows) == 1 or '"number"' in public_line:
            yield RowRun(run_rows, [None] * len(run_rows))
            continue
        matches = [type(row.subject) is str and _VALUE_LINE.fullmatch(str(row.data), start) for row in run_rows]
        yield RowRun(run_rows, [float(match[1]) if match else None for match in matches])


def _get_shared_columns(row: StoredEvent) -> tuple[str, str, str, str]:
    _, time, operator, event_type, _, data, _ = row
    return time, operator, event_type, str(data).partition("\n")[0]


def encode(new_events: Sequence[Event], previous: Head) -> list[StoredEvent]:
    """Return the rows that append `new_events` to a log whose head is `previous`. Each call draws new salts."""
    rows, last_hash = [], previous.hash
    for event, salt in zip(new_events, _generate_salts(len(new_events)), strict=True):
        # Reading a pydantic model's `__dict__` is several times faster than reading its attributes.
        values, public_json = vars(event), _serialize_public_fields(event)
        defaults = _get_personal_defaults(type(event))
        personal = {name: values[name] for name, default in defaults if values[name] != default}
        # A salt in the first row keeps anyone from testing guessed arms against a later fingerprint.
        is_salted = type(event) is ExperimentCreated and event.design.blinded
        if personal or is_salted or values["is_erased"]:
            if values["type"] == "baselines_recorded":
                pack_baselines(personal)
            data, hashed_data = _join_lines(public_json, to_json({"salt": salt, **personal}).decode()[1:])
        else:
            data = hashed_data = public_json + "}"
        time, subject = format_timestamp(values["time"]), values.get("subject")
        columns = values["sequence"], time, values["operator"], values["type"], subject
        last_hash = _hash_columns(last_hash, *columns, hashed_data)
        rows.append(StoredEvent(*columns, data, last_hash))
    return rows


def encode_batch(batch: ValueBatch, previous: Head) -> list[StoredEvent]:
    """Return what `encode` returns for the events of `batch`."""
    rows, last_hash, template = [], previous.hash, batch.template
    time, operator, event_type = format_timestamp(template.time), template.operator, template.type
    public_json, value_texts = _serialize_public_fields(template), to_json(batch.values).decode()[1:-1].split(",")
    salts = _generate_salts(len(value_texts))
    for sequence, aggregate, value, salt in zip(batch.sequences, batch.aggregates, value_texts, salts, strict=True):
        subject = aggregate.subject.subject
        data, hashed_data = _join_lines(public_json, f'"salt":"{salt}","value":{value}}}')
        last_hash = _hash_columns(last_hash, sequence, time, operator, event_type, subject, hashed_data)
        rows.append(StoredEvent(sequence, time, operator, event_type, subject, data, last_hash))
    return rows


def _join_lines(public_json: str, personal_line: str) -> tuple[str, str]:
    """Return a row's `data`, and the form of it that is hashed."""
    return f"{public_json},\n{personal_line}", f"{public_json},\n{sha256(personal_line.encode()).hexdigest()}"


def _generate_salts(count: int) -> list[str]:
    text = b64encode(os.urandom(count * _SALT_LENGTH * 3 // 4 + 1)).decode()
    return [text[start : start + _SALT_LENGTH] for start in range(0, count * _SALT_LENGTH, _SALT_LENGTH)]


def _serialize_public_fields(event: Event) -> str:
    """Return the JSON of the public fields, without its closing brace. `number` defaults to the sequence number."""
    values = vars(event)
    # A design stores every field, so that a changed default cannot alter it. Other defaults mean "absent".
    exclude_defaults = type(event) is not ExperimentCreated
    text = _build_public_serializer(type(event))(values, exclude_defaults=exclude_defaults).decode()[:-1]
    return text if values["number"] == values["sequence"] else f'{text},"number":{values["number"]}'


@cache
def _build_public_serializer(event_class: type[Event]) -> Callable[..., bytes]:
    """Build a serializer of only the public fields, which is faster than excluding the others in each call."""
    public_fields = {
        name: Annotated[field.rebuild_annotation(), Field(default=field.default)]
        for name, field in event_class.model_fields.items()
        if name not in _FIELDS_EXCLUDED_FROM_DATA and name not in event_class.personal_fields
    }
    return TypeAdapter(TypedDict("PublicFields", public_fields)).serializer.to_json  # type: ignore[operator]


@cache
def _get_personal_defaults(event_class: type[Event]) -> list[tuple[str, object]]:
    return [(name, event_class.model_fields[name].default) for name in event_class.personal_fields]
