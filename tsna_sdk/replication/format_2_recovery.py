"""Recovers a restored home from a format-2 site file, which has its own issues and a redacted part of home's log."""

import hmac
from collections.abc import Iterator, Sequence
from hashlib import shake_256

from tsna_sdk.application import sites
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import SubjectWithdrawn
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_count, format_list
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.results import Secret
from tsna_sdk.model.sites import SiteIssued, SiteOpened
from tsna_sdk.replication.merge_source import MAX_LISTED_IDS, Conflict
from tsna_sdk.replication.site_source import SiteSource, is_erased_outcome
from tsna_sdk.store.protocol import Transaction

_TAG_BYTES = 32


class Format2RecoverySource(SiteSource):
    """Merges the file's history as well as its new events, and lists what the file cannot restore."""

    def __init__(
        self, unit: UnitOfWork, remote: Transaction, opened: SiteOpened, issues: list[SiteIssued], file_name: str
    ) -> None:
        super().__init__(unit, remote, opened, issues[-1], file_name)
        self._remote_issues = issues
        self._local_issues: dict[int, SiteIssued] = {}
        self._is_first_merge = sites.find_issue_by_id(unit, opened.name, opened.id) is None
        self._missing_ids: dict[str, None] = {}
        self._has_skipped_events = False
        self.unrecovered: list[str] = []

    @property
    def issue_sequence(self) -> int:
        issued = self._local_issues.get(self._opened.issue)
        return issued.sequence if issued else self._unit.transaction.last_sequence + 1

    def iter_new_events(self) -> Iterator[Event]:
        opened = self._opened
        self._should_log_merge = self._is_first_merge
        for event in self._reader.iter_unknown_events(opened.sequence):
            if event.sequence > opened.history_through:
                self._check_written_at_site(event)
                self._recover_issues(opened.issue)
            elif isinstance(event, SubjectAllocated) and event.site != opened.name:
                # The file has no arm for a subject that was allocated elsewhere.
                if self._unit.is_unused_id(event.subject):
                    self._missing_ids[event.subject] = None
                continue
            self._should_log_merge = True
            if not is_erased_outcome(event):
                yield event
        self._recover_issues(opened.issue)

    def skip_orphaned_event(self, event: Event) -> None:
        self._missing_ids[str(event.subject_id)] = None
        self._has_skipped_events |= event.site is not None or isinstance(event, SubjectWithdrawn)

    def _get_issue(self, event: SubjectAllocated) -> tuple[int, SiteIssued | None]:
        number = event.ticket.issue if event.ticket else 0
        self._recover_issues(number)
        return number, self._local_issues.get(number)

    def _recover_issues(self, last_number: int) -> None:
        """Append the site's issues that home lacks, up to `last_number`."""
        unit = self._unit
        for issued in self._remote_issues[len(self._local_issues) : last_number]:
            stored = sites.find_issue_by_id(unit, issued.name, issued.id)
            self._issued = stored or sites.append_remote_issue(unit, issued, self.file_name)
            self._local_issues[issued.issue] = self._issued

    def complete_merge(self, conflicts: Sequence[Conflict]) -> list[Problem]:
        """List what was not recovered. A file with skipped events is not logged as merged, so it is read again."""
        self._should_log_merge &= not self._has_skipped_events
        design = self._unit.design
        if self._is_first_merge:
            self.unrecovered.append(
                f"{self.file_name} is in format 2, so it lacks other sites' work, and home's outcomes, notes, plan "
                "changes, pilot closure, interim analyses and views since the backup"
            )
            if design.early_stop or design.drops:
                self._report(
                    "Any interim analyses since the backup are lost, so the intervals do not allow for them. Compare "
                    "the result with any earlier report."
                )
        if self._missing_ids:
            self.unrecovered.append(
                f"Home lacks {format_count(len(self._missing_ids), 'subject')} that {self.file_name} knows only by id: "
                f"{format_list(self._missing_ids, MAX_LISTED_IDS)}"
            )
        if self._has_skipped_events:
            self._report(
                f"{self.file_name} has entries for subjects that home lacks. Merge their sites' files or enter their "
                "arms, and then merge this file again."
            )
        return super().complete_merge(conflicts)


def decrypt_issues(secret: Secret, opened: SiteOpened) -> list[SiteIssued]:
    """Return the site's issues in order, or an empty list unless `secret` encrypted all of them."""
    issues = [issued for ciphertext in opened.escrow if (issued := _decrypt_issue(secret, ciphertext))]
    expected_keys = [(opened.name, number) for number in range(1, opened.issue + 1)]
    return issues if [(issued.name, issued.issue) for issued in issues] == expected_keys else []


def _decrypt_issue(secret: Secret, ciphertext: str) -> SiteIssued | None:
    """Decrypt an HMAC tag followed by the event, which was XORed with a keystream derived from that tag."""
    try:
        data = bytes.fromhex(ciphertext)
    except ValueError:
        return None
    key, tag, body = f"{secret.salt}:{secret.seed}".encode(), data[:_TAG_BYTES], data[_TAG_BYTES:]
    keystream = shake_256(tag + key).digest(len(body))
    plaintext = (int.from_bytes(body) ^ int.from_bytes(keystream)).to_bytes(len(body))
    is_authentic = hmac.compare_digest(tag, hmac.digest(b"escrow:" + key, plaintext, "sha256"))
    return SiteIssued.model_validate_json(plaintext) if is_authentic else None
