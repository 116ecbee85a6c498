"""Compares a table with the trial: its column of arms, and the submissions that a cumulative source has lost."""

from collections.abc import Collection, Iterable, Iterator

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.model.formatting import format_count, format_list, quote_subject, quote_text
from tsna_sdk.model.ids import get_member_key, match_key
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.remedies import Message, suggest_call
from tsna_sdk.model.roster import Roster
from tsna_sdk.model.subjects import INACTIVE_STATES, Reading
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import match_columns
from tsna_sdk.tables.readers.sheet import Row


class ArmCheck:
    """Compares a column named `arm` with the trial's arms.

    A mismatch is only reported. Refusing the roster would let a user guess arms until the draws suited them.
    """

    def __init__(self, table: Table, trial: Experiment) -> None:
        self._table, self._trial = table, trial
        self.columns_used = self._arm_columns = match_columns(table.columns, "arm")[:1]
        self._arms_by_key = {match_key(arm): arm for arm in trial.design.arms}
        self._arms_by_subject: dict[str, set[str]] = {}

    def add_row(self, subject_id: str, row: Row) -> None:
        """Record the row's arm, if it is one of the design's."""
        for index in self._arm_columns:
            text = self._table.format_label(row, index)
            if subject_id and text and (arm := self._arms_by_key.get(match_key(text))):
                self._arms_by_subject.setdefault(match_key(subject_id), set()).add(arm)

    def list_notes(self) -> list[str]:
        return query_trial(self._trial, self._compare_arms) if self._arms_by_subject else []

    def _compare_arms(self, reader: TrialReader) -> list[str]:
        """Return a note on the comparison, or none if no active subject has a visible arm."""
        compared_count, mismatched_ids = 0, []
        for key, subject in reader.find_subjects(list(self._arms_by_subject)):
            if subject.arm and subject.state not in INACTIVE_STATES:
                compared_count += 1
                if self._arms_by_subject[key] != {subject.arm}:
                    mismatched_ids.append(subject.subject)
        if not compared_count:
            return []
        heading, subjects = self._table.format_headings(self._arm_columns), format_count(compared_count, "subject")
        if not mismatched_ids:
            return [f"The column {heading} agrees with the trial's arms for {subjects}."]
        return [
            f"Check the column {heading}. It differs from the trial's arms, which are unchanged, for "
            f"{len(mismatched_ids):,} of {subjects}: {format_list(mismatched_ids, 5)}. The rows may have been sorted "
            "without their ids, or a wave repeated differently after a restore. If someone got another arm's "
            "treatment, add a note."
        ]


def check_deleted_outcomes(
    reader: TrialReader, source: str, readings: Iterable[Reading], reported_keys: Collection[str]
) -> Iterator[Problem]:
    """Yield a problem for each current value from `source` that is not among `readings`.

    Subjects in `reported_keys` already have a problem, and are skipped.
    """
    present = {(match_key(reading.subject), reading.outcome, get_member_key(reading.member)) for reading in readings}
    absent = dict.fromkeys(
        (subject_id, outcome, member)
        for subject_id, outcome, member in reader.iter_imported_observations(source)
        if (match_key(subject_id), outcome, get_member_key(member)) not in present
    )
    for subject_id, outcome, member in absent:
        subject = reader.resolve_logged_id(subject_id)
        has_row = any(
            key in reported_keys or (key, outcome, get_member_key(member)) in present
            for key in reader.get_id_keys(subject)
        )
        stored = reader.get_stored_value(subject.subject, outcome, member)
        if not has_row and stored.is_active and stored.value is not None and stored.imported_from == source:
            message = Message(
                f"The {outcome or 'outcome'} of {quote_subject(subject.subject, member)} came from a submission that "
                "has since been deleted or edited. Restore that, or use ",
                suggest_call("mark_pending", reason=...),
                " or ",
                suggest_call("mark_missing", reason=...),
                ".",
            )
            yield Problem((), subject.subject, message)


def check_deleted_subjects(reader: TrialReader, source: str, roster: Roster) -> Iterator[Problem]:
    """Yield a problem for each subject from `source` that `roster` lacks, since an edited id would get a second arm."""
    absent_ids = [name for name in reader.list_imported_ids(source) if match_key(name) not in roster.by_key]
    listed_positions = set(reader.get_positions(list(roster.by_key))) if absent_ids else set()
    for subject in map(reader.resolve_logged_id, absent_ids):
        if subject.state not in INACTIVE_STATES and subject.position not in listed_positions:
            message = Message(
                f"{quote_text(subject.subject)} was allocated from a submission that has since been deleted, rejected "
                "or edited. If its id changed, use ",
                suggest_call("amend", reason=...),
                ". If it should not be in the trial, use ",
                suggest_call("void", reason=...),
                " or ",
                suggest_call("withdraw", reason=...),
                ".",
            )
            yield Problem((), subject.subject, message)
