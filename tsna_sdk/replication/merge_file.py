"""Opens and checks the file of a merge, and chooses the sources that its events are read from."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from tsna_sdk.application import sites
from tsna_sdk.application.restores import get_backup_sequence
from tsna_sdk.application.trial_service import TrialService
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.filesystem.files import is_same_file
from tsna_sdk.model.errors import MergeRefused, TrialDamaged
from tsna_sdk.model.ids import printable
from tsna_sdk.model.job_results import Merge, Progress
from tsna_sdk.model.sites import SiteEvent, SiteOpened
from tsna_sdk.replication.copy_source import CopySource, count_shared_events
from tsna_sdk.replication.format_2_recovery import Format2RecoverySource, decrypt_issues
from tsna_sdk.replication.merge import Merger
from tsna_sdk.replication.merge_source import build_altered_file_error
from tsna_sdk.replication.recovery import load_log, recover_events
from tsna_sdk.replication.replay import read_setup
from tsna_sdk.replication.site_reader import read_trial_id
from tsna_sdk.replication.site_source import SiteSource
from tsna_sdk.replication.verify import audit, audit_recovery
from tsna_sdk.store import open_store
from tsna_sdk.store.location import Location
from tsna_sdk.store.protocol import Transaction, iter_events
lazy from tsna_sdk.replication import home_log


def merge_file(service: TrialService, path: Location, progress: Progress | None) -> Merge:
    """Verify the copy or site file at `path`, and merge it in one transaction."""
    if is_same_file(path, service.store.path):
        raise MergeRefused(f"{path} is the trial itself. Give the path of a copy.")
    file_name = printable(path.name)
    service.read(UnitOfWork.check_at_home)
    with closing(open_store(path, audit_recovery)) as store:
        with _translate_damage_errors(file_name):
            opened, has_valid_state = store.read(lambda remote: (read_setup(remote).site, remote.state is not None))

        def merge_events(remote: Transaction, unit: UnitOfWork) -> Merge:
            if opened:
                return _merge_site_file(unit, remote, opened, file_name)
            return _merge_copy(unit, remote, file_name)

        # Each new event of a site is checked as it is merged, so its file is replayed only if another tool changed it.
        if opened and has_valid_state:
            return store.read(lambda remote: service.write(partial(merge_events, remote)))
        with store.open_snapshot() as snapshot:
            with _translate_damage_errors(file_name):
                audit(snapshot, progress)
            return service.write(partial(merge_events, snapshot))


@contextmanager
def _translate_damage_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except TrialDamaged as error:
        raise MergeRefused(f"{file_name} fails verification, so nothing was merged. ", error) from None


def _merge_copy(unit: UnitOfWork, remote: Transaction, file_name: str) -> Merge:
    """Merge a copy, as another home if it is a later backup or has issued or merged site files."""
    if not (fork_sequence := count_shared_events(unit.transaction, remote)):
        raise MergeRefused(f"{file_name} is another trial, not a copy of this one. Check the path.")
    local_ids = {event.id for event in iter_events(unit.transaction, fork_sequence)}
    new_events = (event for event in iter_events(remote, fork_sequence) if event.id not in local_ids)
    home_through = max(
        (event.sequence for event in new_events if event.site or isinstance(event, SiteEvent)), default=0
    )
    if remote.is_backup:
        home_through = max(home_through, get_backup_sequence(remote))
    elif home_through:
        home_through = remote.last_sequence
    if home_through <= fork_sequence:
        return Merger(unit, CopySource(unit, remote, file_name)).merge_events()
    unit.setup.check_has_seed()
    return recover_events(unit, remote, file_name, home_through)


def _merge_site_file(unit: UnitOfWork, remote: Transaction, opened: SiteOpened, file_name: str) -> Merge:
    """Merge a site's events, after recovering any of home's own that its file has and home lacks."""
    unit.check_may_draw()
    secret, recovery = unit.transaction.get_secret(), Merge()
    assert secret
    if read_trial_id(unit.transaction) != read_trial_id(remote):
        raise MergeRefused(f"{file_name} is a site file of another trial. Check the path.")
    issued = sites.find_issue_by_id(unit, opened.name, opened.id)
    if opened.escrow and (not issued or issued.merged_from):
        if not (issues := decrypt_issues(secret, opened)):
            raise build_altered_file_error(file_name, "This trial's seed did not issue it.")
        source = Format2RecoverySource(unit, remote, opened, issues, file_name)
        return Merger(unit, source).merge_events() + Merge(unrecovered=source.unrecovered)
    if not issued:
        try:
            with load_log(unit, home_log.read_home_log(remote, opened, secret)) as log:
                recovery = recover_events(unit, log, f"the home log in {file_name}", log.last_sequence)
        except home_log.DecryptionError:
            raise build_altered_file_error(file_name, "Its copy of home's log cannot be decrypted.") from None
        if not (issued := sites.find_issue_by_id(unit, opened.name, opened.id)):
            raise build_altered_file_error(file_name, "This trial's seed did not issue it.")
    return recovery + Merger(unit, SiteSource(unit, remote, opened, issued, file_name)).merge_events()
