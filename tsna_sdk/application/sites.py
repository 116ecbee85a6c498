"""Looks up a site's issues and kits, and unblinds a sealed subject."""

from collections.abc import Iterable, Iterator

from tsna_sdk.allocation.policies import draw_site_arm, get_stream_key
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import enrollment
from tsna_sdk.domain.annotations import RevealArm
from tsna_sdk.domain.sites import resolve_site_name
from tsna_sdk.model.errors import InvalidInput, UnknownSubject
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.sites import Kit, SiteIssued
from tsna_sdk.model.subjects import Allocation
from tsna_sdk.store.protocol import iter_subjects

# The kind of the bookmarks that name, by event id, the issues whose kits have not been listed.
_UNLISTED_KITS = "unlisted_kits"


def find_issue(unit: UnitOfWork, name: str, number: int | None = None) -> SiteIssued | None:
    """Return issue `number` of the site `name`, by default its latest."""
    site = unit.state.sites.get(name)
    sequence = site and site.issued_at.get(site.issue if number is None else number)
    event = unit.transaction.read_events(sequence - 1, limit=1)[0].decode() if sequence else None
    return event if isinstance(event, SiteIssued) else None


def find_issue_by_id(unit: UnitOfWork, name: str, event_id: str) -> SiteIssued | None:
    """Return the issue of the site `name` that has `event_id`. Two homes can give one issue different numbers."""
    site = unit.state.sites.get(name)
    issues = (find_issue(unit, name, number) for number in range(site.issue if site else 0, 0, -1))
    return next((issued for issued in issues if issued and issued.id == event_id), None)


def append_remote_issue(unit: UnitOfWork, issued: SiteIssued, merged_from: str) -> SiteIssued:
    """Append an issue that another home made, as the site's next one here, and return it as it is stored."""
    site = unit.state.sites.get(issued.name)
    changes = {"sequence": unit.transaction.last_sequence + 1, "issue": site.issue + 1 if site else 1}
    event = issued.model_copy(update=changes | {"merged_from": merged_from})
    unit.append_event(event)
    return event


def mark_kits_unlisted(unit: UnitOfWork, issued: SiteIssued) -> None:
    """Record that nobody has listed the kits of `issued`, and so that nobody can have packed its new ones."""
    if issued.sealed and issued.slots:
        unit.transaction.set_bookmark(_UNLISTED_KITS, issued.id, issued.name)


def list_unlisted_issues(unit: UnitOfWork, site_names: Iterable[str]) -> list[SiteIssued]:
    """Return the latest issue of each of `site_names`, if nobody has listed its kits."""
    unlisted_ids = unit.transaction.get_bookmarks(_UNLISTED_KITS)
    return [issued for name in site_names if (issued := find_issue(unit, name)) and issued.id in unlisted_ids]


def mark_kits_listed(unit: UnitOfWork, site_names: Iterable[str]) -> None:
    for issued in list_unlisted_issues(unit, site_names):
        unit.transaction.set_bookmark(_UNLISTED_KITS, issued.id, None)


def list_kits(unit: UnitOfWork, site_name: str | None) -> list[Kit]:
    """Return the kits of the site `site_name`, or of every site, that are not known to be used, by number."""
    unit.check_at_home()
    names = list(unit.state.sites) if site_name is None else [resolve_site_name(unit.state, site_name)]
    kits = [kit for name in names for kit in _iter_unused_kits(unit, name)]
    if not kits:
        prefix = "No site has" if site_name is None else f"The site {site_name} has no"
        raise InvalidInput(f"{prefix} sealed slots left, so there are no kits. Issue a sealed file first.")
    return sorted(kits, key=lambda kit: kit.number)


def _iter_unused_kits(unit: UnitOfWork, name: str) -> Iterator[Kit]:
    """Yield the kits of the site's latest issue that no merged allocation has used."""
    site, issued = unit.state.sites[name], find_issue(unit, name)
    if not issued or site.written_off:
        return
    unlisted_ids = unit.transaction.get_bookmarks(_UNLISTED_KITS)
    earlier_issues = (find_issue(unit, name, number) for number in range(issued.issue - 1, 0, -1))
    previous = next((earlier for earlier in earlier_issues if earlier and earlier.id not in unlisted_ids), None)
    previous_numbers = {kit for slot_list in previous.lists.values() for kit in slot_list.kits} if previous else set()
    for stratum, slot_list in issued.lists.items():
        next_offset = site.next_offsets.get(get_stream_key(issued.series, stratum), 0)
        for offset, number in enumerate(slot_list.kits, slot_list.first):
            if offset >= next_offset:
                arm = unit.design.arms[draw_site_arm(unit.setup.seed, issued, stratum, offset)]
                yield Kit(number, name, stratum or None, arm, is_new=number not in previous_numbers)


def reveal_arm(unit: UnitOfWork, subject_id: str, reason: str) -> Allocation:
    """Log the unblinding of a sealed subject, and return its allocation."""
    if subject_id.isdecimal() and not unit.find_subject(subject_id):
        # An envelope shows only its kit's number, so a user may give that.
        for subject in iter_subjects(unit.transaction):
            if str(subject.kit) == subject_id:
                raise UnknownSubject(
                    f"{subject_id} is a kit's number. It went to {quote_text(subject.subject)}, so give that id."
                )
    (subject,) = unit.execute(RevealArm(subject_id, reason))
    return enrollment.build_allocation(subject, repeat=True)
