"""Writes a site file, which never contains the seed and never replaces a file with events that home lacks."""

import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tsna_sdk.application import sites
from tsna_sdk.application.restores import warn_if_unconfirmed
from tsna_sdk.application.trial_service import TrialService
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import issuing
from tsna_sdk.domain.sites import IssueSite, normalize_site_name
from tsna_sdk.domain.status import build_site_status
from tsna_sdk.model.errors import FileError
from tsna_sdk.model.formatting import format_count
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.model.sites import SiteIssued, SiteOpened, SiteStatus
from tsna_sdk.replication.home_log import write_home_log
from tsna_sdk.replication.journals import remove_stale_journal
from tsna_sdk.replication.replay import read_setup
from tsna_sdk.replication.site_history import SiteHistory
from tsna_sdk.replication.site_reader import read_trial_id
from tsna_sdk.replication.verify import audit_recovery, rebuild
from tsna_sdk.store import create_trial_file, open_store
from tsna_sdk.store.codec import Head
from tsna_sdk.store.protocol import Fill, Transaction


class _SiteFile(NamedTuple):
    """The opening event and the head of an existing site file, and the id of its trial's first event."""

    opened: SiteOpened
    head: Head
    trial_id: str


def issue_site(
    service: TrialService, path: Path, name: str, slots: int, sealed: bool, strata: Sequence[str]
) -> SiteStatus:
    """Reserve `slots` for the site `name`, and write its file to `path`.

    The file is renamed into place only after home has committed, so a crash can leave slots reserved but never issues
    them twice.
    """
    service.read(UnitOfWork.check_at_home)
    existing = _read_site_file(path)

    def write_site_file(fill: Fill, unit: UnitOfWork) -> SiteStatus:
        unit.check_may_draw()
        if slots:
            warn_if_unconfirmed(unit.transaction)
        site_name = normalize_site_name(unit.state, name)
        _check_replaceable(unit, path, site_name, existing)
        previous = sites.find_issue(unit, site_name)
        unit.execute(IssueSite(site_name, slots, sealed, strata, previous))
        issued = sites.find_issue(unit, site_name)
        assert issued
        sites.mark_kits_unlisted(unit, issued)
        # Releasing the last slots can finish the trial, and the file's copy of the log must have that result.
        unit.append_derived_events()
        fill(partial(_write_site_file, unit, issued))
        remove_stale_journal(path)
        _check_unchanged(path, existing)
        return build_site_status(unit.state, site_name)

    with create_trial_file(path, secret=None, overwrite=existing is not None) as fill:
        return service.write(partial(write_site_file, fill))


def _read_site_file(path: Path) -> _SiteFile | None:
    """Return the site file at `path`, or None if nothing is there. Raise for any other file."""
    if not os.path.lexists(path):
        return None
    try:
        with closing(open_store(path, audit_recovery)) as store:
            opened, head, trial_id = store.read(lambda log: (read_setup(log).site, log.head, read_trial_id(log)))
    except FileError as error:
        raise FileError(f"{path} cannot be read as a site file, and was not changed. Choose another name.") from error
    if opened is None:
        raise FileError(f"{path} is a trial or a backup, and was not changed. Choose another name for the site file.")
    return _SiteFile(opened, head, trial_id)


def _check_unchanged(path: Path, existing: _SiteFile | None) -> None:
    if _read_site_file(path) != existing:
        raise FileError(f"Someone wrote to {path} just now, so it was not changed. Merge it, and try again.")


def _check_replaceable(unit: UnitOfWork, path: Path, name: str, existing: _SiteFile | None) -> None:
    """Raise if issuing to `path` would lose events, or leave the site's slots in two files."""
    site = unit.state.sites.get(name)
    issued = sites.find_issue_by_id(unit, name, existing.opened.id) if existing else None
    if existing:
        opened, head, trial_id = existing
        if opened.name != name or trial_id != read_trial_id(unit.transaction):
            raise FileError(f"{path} is the file of another site or trial, and was not changed. Choose another name.")
        last_merged, digest = site.merged.get(issued.issue, (0, "")) if site and issued else (0, "")
        # A format-2 file's history has events that recovering its issue does not bring.
        is_unused = issued and head.sequence == opened.history_through and not (opened.escrow and issued.merged_from)
        if not is_unused and head != Head(last_merged, bytes.fromhex(digest)):
            raise FileError(
                f"{path} has events that home lacks, or is an older copy, and was not changed. Merge the site's "
                "latest file with ",
                suggest_call("merge"),
                ", and then reissue that file.",
            )
    if site and site.slots and not (issued and issued.issue == site.issue):
        raise FileError(
            f"The latest file of {name} still holds {format_count(site.slots, 'slot')}, and is not at {path}. "
            "Reissue that file, so that no slot is in two files. If it is lost, first use ",
            suggest_call("write_off", reason=...),
            ".",
        )


def _write_site_file(unit: UnitOfWork, issued: SiteIssued, site_file: Transaction) -> None:
    """Write the trial's creation, the opening event, the redacted history, and home's encrypted log."""
    history = SiteHistory(unit, issued).build_events()
    created = unit.transaction.read_events(0, limit=1)[0].decode()
    opened = issuing.build_opening_event(unit.setup, unit.state, issued, len(history))
    for sequence, event in enumerate([created, opened, *history], 1):
        site_file.append(event.model_copy(update={"sequence": sequence}))
    # The replay runs no statement at home, whose lock is held.
    rebuild(site_file, lambda *_: unit.transaction.report_progress(), subject_count=unit.state.last_position)
    write_home_log(unit.transaction, site_file, opened, len(unit.design.arms))
