"""Text about a trial's state that the commands and the console share."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache

from tsna_sdk import Counts, Design, Event, Recommendation, SiteStatus, Status, printable
from tsna_sdk.model.formatting import format_count, format_list, format_number, join_words
lazy from tsna_sdk import Fieldwork

_STAGE_NAMES = {
    "pilot": "Pilot",
    "waiting": "Waiting",
    "adaptive": "Adaptive",
    "follow_up": "Follow-up",
    "finished": "Finished",
}
_STAGE_NAMES_WITHOUT_PILOT = {
    "pilot": "Enrolling",
    "adaptive": "Enrolling",
    "follow_up": "Follow-up",
    "finished": "Finished",
}
_MAX_LISTED_PILOT_SDS = 4
ERASURE_ADVICE = "Earlier backups, site files, exports and reports still hold them, so replace those."
BACKUP_ADVICE = "This is a backup. Keep it safe, and merge anything that you record in it."


def describe_design_field(field: str) -> str:
    return Design.model_fields[field].description or ""


def get_stage_names(status: Status) -> tuple[list[str], str]:
    """Return the names of the trial's stages in order, and the name of the current stage."""
    names = _STAGE_NAMES if status.adapts else _STAGE_NAMES_WITHOUT_PILOT
    return list(dict.fromkeys(names.values())), names[status.stage]


def describe_w_hat_source(design: Design, status: Status) -> str:
    """Name the pilot SDs that ŵ was computed from, which differ from the arms' current SDs."""
    if not status.pilot_sds or len(status.arms) > _MAX_LISTED_PILOT_SDS:
        return ""
    kind = "residual SDs" if design.baseline or design.strata else "SDs"
    return f"ŵ is from the pilot's {kind}, {join_words(format_number(sd, 3) for sd in status.pilot_sds.values())}."


def sort_arms_active_first(status: Status) -> list[str]:
    """List the arms with the dropped ones last, so that a small screen hides those first."""
    return sorted(status.arms, key=lambda name: status.arms[name].dropped)


def format_arm_share(status: Status, arm: str) -> str:
    return "dropped" if status.arms[arm].dropped else f"{status.shares[arm]:.0%}"


def get_secondary_counts(status: Status) -> dict[str, Counts]:
    """Return the counts of cluster members and of each secondary outcome, by label."""
    member_counts = [arm.members for arm in status.arms.values() if arm.members]
    if not member_counts:
        return dict(status.other_outcomes)
    total = Counts(
        observed=sum(counts.observed for counts in member_counts),
        missing=sum(counts.missing for counts in member_counts),
        pending=sum(counts.pending for counts in member_counts),
    )
    return {"Members": total, **status.other_outcomes}


def format_secondary_results(results: Mapping[str, Recommendation], take_up: str | None) -> Iterator[str]:
    """Yield a line for each treatment on each secondary outcome, except for the `take_up` outcome."""
    for outcome, result in results.items():
        if outcome == take_up:
            continue
        warning = f"; unreliable interval ({', '.join(result.doubts).replace('_', ' ')})" if result.doubts else ""
        for treatment, comparison in result.comparisons.items():
            label = f"{outcome}, {treatment}" if len(result.comparisons) > 1 else outcome
            yield f"{label}: {comparison}{warning}"


def has_sealed_sites(status: Status) -> bool:
    """Return whether this is a home file whose subjects should be enrolled at sealed sites."""
    return status.blinded or (not status.site and any(site.sealed for site in status.sites.values()))


def has_default_wave(design: Design, status: Status) -> bool:
    """Return whether a roster now takes a quarter of the budget, unless `count` is given."""
    is_limited_by_pilot = status.adapts and status.stage == "pilot"
    return design.early_stop and not status.site and not is_limited_by_pilot


def count_free_slots(status: Status) -> int:
    """Count the slots that are neither allocated nor reserved for a site."""
    return status.budget - status.allocated - sum(site.slots for site in status.sites.values())


def _describe_next_site_step(status: Status) -> str | None:
    """Describe the next step in a site's file, or in a home file whose sites need attention."""
    if status.site:
        if status.site.slots:
            return f"Allocate up to {status.site.slots:,} more."
        if status.pending:
            return f"Record {format_count(status.pending, 'outcome')}, then send this file home."
        return "Nothing is due, so send this file home."
    if status.shared_ids:
        return f"Two subjects were given the same id. Amend {printable(join_words(status.shared_ids[:2], 'or'))}."
    if outdated_names := [site.name for site in status.sites.values() if site.outdated]:
        return f"Merge and then reissue the file of {format_list(outdated_names, 2)}."
    reserved_count = sum(site.slots for site in status.sites.values())
    if reserved_count and ((status.adapts and status.stage == "pilot") or not count_free_slots(status)):
        return f"Sites hold {format_count(reserved_count, 'slot')}. Merge their files as they come in."
    if has_sealed_sites(status) and status.stage in ("pilot", "adaptive"):
        return f"Issue {format_count(count_free_slots(status), 'free slot')} to sites, or close enrollment."
    return None


def _describe_follow_up(status: Status, pending_noun: str) -> str:
    """Say why enrollment ended, and what remains to be recorded."""
    if status.closed_by_hand:
        ending = "Enrollment was closed"
    elif status.stopped_early:
        ending = "Enrollment stopped early"
    else:
        ending = "Enrollment is over"
    pending_text = format_count(status.pending, pending_noun)
    if member_count := sum(arm.members.pending for arm in status.arms.values() if arm.members):
        pending_text = f"{format_count(member_count, 'member')}, in {pending_text}"
    return f"{ending}. Record the remaining {pending_text}."


def describe_next_step(status: Status) -> str:
    """Describe what the user should do next, without naming a command or a key."""
    if status.monitoring and status.monitoring.is_due:
        return "Run the planned interim analysis."
    if site_step := _describe_next_site_step(status):
        return site_step
    if status.held_up_by:
        return f"An interim analysis waits for the outcome of {printable(status.held_up_by)}."
    is_clustered = any(arm.members for arm in status.arms.values())
    unit, pending_noun = ("cluster", "cluster") if is_clustered else ("subject", "outcome")
    unit = f"more {unit}" if status.allocated else unit
    match status.stage:
        case "pilot" if status.adapts:
            remaining_count = min(status.pilot_size, status.budget) - status.allocated
            return f"Allocate {format_count(remaining_count, unit)} to fill the pilot."
        case "waiting":
            return f"The pilot waits for {format_count(status.pilot_due, pending_noun)}."
        case "pilot" | "adaptive":
            about = "about " if status.funds else ""
            return f"Allocate {about}{format_count(count_free_slots(status), unit)}."
        case "follow_up":
            return _describe_follow_up(status, pending_noun)
    if status.blinded:
        return "The trial has finished. Once its data are final, unblind it."
    return "The trial has finished."


def format_site_counts(site: SiteStatus, pending_count: int) -> str:
    """Format the counts of a site's file. One that only records outcomes has no counts of slots."""
    pending_text = f"{format_count(pending_count, 'outcome')} pending"
    if site.slots or site.allocated:
        return f"{site.allocated:,} allocated here, {format_count(site.slots, 'slot')} left, {pending_text}"
    return pending_text


def describe_site(status: Status) -> str:
    """Summarize the status of a site's file."""
    assert status.site
    sealed_text = "It is sealed: it has kit numbers, and no arm. " if status.site.sealed else ""
    return f"{status.explanation}\n{sealed_text}{format_site_counts(status.site, status.pending)}."


def format_amendment_counts(status: Status) -> str:
    """List the nonzero counts of withdrawn, void and excluded subjects."""
    counts = {
        "withdrawn": sum(arm.withdrawn for arm in status.arms.values()),
        "void": sum(arm.void for arm in status.arms.values()),
        "excluded at screening": status.excluded,
    }
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)


def describe_overdue(fieldwork: Fieldwork) -> str:
    if fieldwork.usual_wait is None:
        counts = "; ".join(f"{site}: {counts}" for site, counts in fieldwork.due_by_site.items())
        return f"Visits at {counts}." if counts else "No outcome is known to be overdue."
    return (
        f"Overdue: {fieldwork.overdue:,}. 90% of outcomes arrived within {format_count(fieldwork.usual_wait, 'day')}."
    )


def describe_withdrawal(target: str, keep_data: bool) -> str:
    """Describe the consequences of withdrawing `target`, for a confirmation."""
    data_text = (
        "Its values so far stay in the analysis" if keep_data else "Its values and notes are erased from the trial"
    )
    return f"This withdraws {target} permanently. {data_text}, and no more are recorded."


def describe_enrollment_closure(status: Status) -> str:
    """Describe the consequences of closing enrollment, for a confirmation."""
    if status.pending:
        return f"Follow-up continues for {format_count(status.pending, 'subject')}."
    return "No outcome is pending, so this finishes the trial permanently."


def describe_finish(design: Design, status: Status) -> str:
    """Describe the consequences of finishing the trial, for a confirmation."""
    pending_text = format_count(status.pending, "pending subject")
    if design.primary.horizon_days:
        return (
            f"This permanently ends enrollment, and the follow-up of {pending_text}. A censored time still counts, "
            "and a subject with no time is marked as missing."
        )
    if status.stage == "follow_up":
        return f"This finishes the trial, and marks {pending_text} as missing."
    unused_text = format_count(status.budget - status.allocated, "slot")
    return f"This ends enrollment permanently, with {unused_text} unused, and marks {pending_text} as missing."


def format_event_time(event: Event) -> str:
    return _format_local_time(event.time)


# The events of a batch share one time.
@lru_cache(maxsize=1)
def _format_local_time(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M")


def format_event(event: Event) -> str:
    return printable(str(event))


def sanitize_lines(text: object) -> str:
    """Remove the control characters from `text`, except for its line breaks."""
    return "\n".join(map(printable, str(text).splitlines()))
