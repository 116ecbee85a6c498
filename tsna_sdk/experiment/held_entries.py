"""Keeps the console's unsaved entries across restarts, and deletes a subject's when it withdraws.

They are stored beside the trial and not in it, since an entry can be held because the trial cannot be written.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import time_ns
from typing import Literal
from uuid import uuid4

from pydantic import Field, ValidationError

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.filesystem.files import create_file
from tsna_sdk.model.errors import FileError, TsnaError
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.records import Frozen

EntryKind = Literal["allocate", "record"]
HoldCause = Literal["incomplete", "review", "warning", "error"]


class Entry(Frozen):
    """An allocation or some outcomes of one subject, as typed.

    Attributes:
        kind: `allocate` or `record`.
        subject: The subject's id.
        member: The member's id, for an outcome in a clustered trial.
        stratum: The stratum, for an allocation.
        date: The date of measurement, for outcomes that have due days.
        values: The baselines or the outcomes, by name.
        pasted_as: `row` or `column`, if it was pasted from a spreadsheet.
        is_confirmed: Whether the user has accepted its details and any warning.
    """

    kind: EntryKind
    subject: str
    member: str = ""
    stratum: str = ""
    date: str = ""
    values: dict[str, str] = {}
    pasted_as: Literal["row", "column"] | None = None
    is_confirmed: bool = False


class HeldEntry(Frozen):
    """An entry that is not in the trial.

    Attributes:
        entry: What was typed.
        cause: It is `incomplete`, awaits a `review` or the confirmation of a `warning`, or met an `error`.
        message: The warning or the error.
        field_index: The index of the form's field that is most likely wrong.
        is_typing_error: Whether a missed Enter could have caused the error.
        id: Its file's name, which sorts by time.
    """

    entry: Entry
    cause: HoldCause
    message: str = ""
    field_index: int = 0
    is_typing_error: bool = False
    id: str = Field(default_factory=lambda: f"{time_ns():020}-{uuid4().hex[:8]}", pattern=r"^[\w-]+$")


class HeldEntryStore:
    """A private directory with a file for each held entry, so that several consoles need no lock."""

    def __init__(self, trial: ExperimentBase) -> None:
        self._trial = trial

    @cached_property
    def directory(self) -> Path:
        """The directory, which is named after the trial's id so that renaming the trial does not orphan it."""
        trial = self._trial
        trial_id = trial._service.query(TrialReader.get_creation_event).id
        role = "backup" if trial.is_backup else f"site-{trial.site}" if trial.site else "home"
        return (trial.path.parent if isinstance(trial.path, Path) else Path.home()) / f".tsna-held-{role}-{trial_id}"

    def save(self, held_entry: HeldEntry) -> bool:
        """Store `held_entry`, and return whether that succeeded."""
        with suppress(OSError, FileError):
            self.directory.mkdir(0o700, exist_ok=True)
            with create_file(self.directory / f"{held_entry.id}.json", overwrite=True, private=True) as path:
                path.write_text(held_entry.model_dump_json(), encoding="utf-8")
            return True
        return False

    def delete(self, held_entry: HeldEntry) -> None:
        """Delete the file of `held_entry`, and the directory if that empties it."""
        with suppress(OSError):
            (self.directory / f"{held_entry.id}.json").unlink()
            self.directory.rmdir()

    def load(self) -> list[HeldEntry]:
        """Return the stored entries, oldest first."""
        held_entries = []
        with suppress(OSError):
            for path in sorted(self.directory.glob("*.json")):
                with suppress(OSError, ValidationError):
                    held_entries.append(HeldEntry.model_validate_json(path.read_bytes()))
        return held_entries

    def has_withdrawn(self, entry: Entry) -> bool:
        """Return whether the subject or the member of `entry` has withdrawn."""

        def check_subject(reader: TrialReader) -> bool:
            subject = reader.find_subject(entry.subject)
            if subject is None or subject.state == "withdrawn":
                return subject is not None
            return bool(entry.member) and any(
                observation.state == "withdrawn" and match_key(str(observation.member)) == match_key(entry.member)
                for _, observation in reader.iter_observations([subject])
            )

        return self._trial._service.query(check_subject)

    def delete_withdrawn(self) -> None:
        """Delete the entries of the subjects and members that have withdrawn."""
        with suppress(TsnaError):
            for held_entry in self.load():
                if self.has_withdrawn(held_entry.entry):
                    self.delete(held_entry)
