"""The panels on the trial's conduct: its sites, harms, due outcomes, enrollment, design and latest events."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import islice

from rich.text import Text

from tsna_sdk import AdverseEvent, Design, DueCounts, Event, Fieldwork, Status, printable
from tsna_sdk.model.formatting import format_count, format_list
from tsna_tui.console.remedies import format_for_console
from tsna_tui.console.widgets import fieldwork as fieldwork_text
from tsna_tui.console.widgets.panels import Section
from tsna_tui.console.widgets.text_layout import format_short_time, format_table, limit_lines, wrap_text
from tsna_tui.messages import format_event

MAX_LISTED_OVERDUE = 6
MAX_LISTED_SERIOUS_EVENTS = 3
MAX_LISTED_STRATA = 6
MIN_PLOTTED_STEPS = 10
MIN_PLOTTED_DURATION = timedelta(minutes=10)
_METHOD_NAMES = {"field": "Neyman allocation", "paper": "Kato's Algorithm 1", "balanced": "fixed shares"}


def build_restore_section(warning: object) -> Section | None:
    """Build a restored trial's `warning`, if it has one."""
    if not warning:
        return None
    text = format_for_console(warning)
    return Section(
        "RESTORED: arms may be missing", lambda width, height: wrap_text(text, width, "bold"), is_full_width=True
    )


def build_sites_section(status: Status) -> Section | None:
    if not status.sites:
        return None
    sites = fieldwork_text.sort_sites(status)
    outdated_count = sum(site.outdated for site in sites)
    title = f"{format_count(len(sites), 'site')}, as last merged"
    return Section(
        f"{title}: {outdated_count} to reissue" if outdated_count else title,
        lambda width, height: fieldwork_text.format_sites_table(sites, width),
        action="screen.show('sites')",
    )


def build_serious_events_section(status: Status, events: Sequence[AdverseEvent]) -> Section | None:
    """Build the list of the serious adverse `events` that await acknowledgment, if the status has any."""
    if not status.unacknowledged_adverse_events:
        return None
    lines = [Text(printable(str(event)), "bold") for event in events] or [Text("Loading…", "dim")]
    return Section(
        f"{format_count(status.unacknowledged_adverse_events, 'SERIOUS adverse event')}: press h to acknowledge",
        lambda width, height: limit_lines(lines, MAX_LISTED_SERIOUS_EVENTS),
        action="screen.execute('adverse_events')",
        is_full_width=True,
    )


def build_overdue_section(fieldwork: Fieldwork | None) -> Section | None:
    """Build the summary of the visits that are overdue and, if their days are not an estimate, due this week."""
    if not fieldwork or not (fieldwork.overdue if fieldwork.usual_wait else fieldwork.due_by_site):
        return None
    overdue_visits = [visit for visit in fieldwork.urgent_visits if visit.days_overdue]
    if fieldwork.usual_wait:
        usual_wait_text = format_count(fieldwork.usual_wait, "day")
        title = f"Overdue: {format_count(fieldwork.overdue, 'outcome')}, pending for over {usual_wait_text}"
        total_count = fieldwork.overdue
        items = [
            f"{visit.subject} ({format_count(fieldwork.usual_wait + visit.days_overdue, 'day')})"
            for visit in overdue_visits
        ]
    else:
        due_count = sum(counts.due for counts in fieldwork.due_by_site.values())
        title = f"Visits: {DueCounts(due_count, fieldwork.overdue)}. d lists them"
        total_count = due_count + fieldwork.overdue
        items = [
            f"{visit.subject} ({visit.timing if visit.days_overdue else 'due'})" for visit in fieldwork.urgent_visits
        ]
    other_count = total_count - len(items[:MAX_LISTED_OVERDUE])
    paragraphs = [", ".join(items[:MAX_LISTED_OVERDUE]) + (f" and {other_count:,} more" if other_count > 0 else "")]
    if len(fieldwork.due_by_site) > 1 and not fieldwork.usual_wait:
        paragraphs.append(
            ". ".join(f"{site}: {counts}" for site, counts in islice(fieldwork.due_by_site.items(), MAX_LISTED_OVERDUE))
        )
    return Section(
        title,
        lambda width, height: [line for paragraph in paragraphs for line in wrap_text(paragraph, width)],
        action="screen.execute('due_visits')",
    )


def build_enrollment_section(fieldwork: Fieldwork | None, status: Status) -> Section | None:
    if not fieldwork or len(fieldwork.enrollment) < MIN_PLOTTED_STEPS:
        return None
    if fieldwork.enrollment[-1].time - fieldwork.enrollment[0].time < MIN_PLOTTED_DURATION:
        return None
    title = f"Enrollment over time: {status.allocated:,} of {status.budget:,}"
    return Section(title, partial(fieldwork_text.draw_enrollment_chart, fieldwork, status), is_chart=True)


def build_strata_section(fieldwork: Fieldwork | None, strata: Sequence[str]) -> Section | None:
    if not (strata and fieldwork and fieldwork.enrollment):
        return None
    draw = partial(fieldwork_text.format_strata_bars, fieldwork, strata)
    return Section(
        "Allocated in each stratum",
        lambda width, height: draw(width, min(height, MAX_LISTED_STRATA)),
        draw_details=draw,
    )


def build_events_section(events: Sequence[Event]) -> Section | None:
    """Build the list of `events`, which are newest first."""
    lines = [Text.assemble((format_short_time(event.time), "dim"), "  ", format_event(event)) for event in events]
    if len(lines) < 2:
        return None
    return Section("Latest events", lambda width, height: lines[:height], action="screen.show('log')", is_chart=True)


def build_design_section(design: Design) -> Section:
    method_name = _METHOD_NAMES[design.method if design.adapts else "balanced"]
    rows = [
        ("Arms", design.title),
        ("Primary outcome", str(design.primary)),
        ("Secondary", format_list(outcome.name for outcome in design.other_outcomes)),
        ("Covariates", format_list(design.baselines)),
        ("Strata", format_list(design.stratum_factors or design.strata, 6)),
        ("Allocation", f"{method_name}, with early stopping" if design.early_stop else method_name),
    ]
    cells = [(Text(label, "dim"), text) for label, text in rows if text]
    return Section(
        "Design",
        lambda width, height: format_table((), cells, width, left_columns=(0, 1)),
        "For the whole design, write the protocol under 7 Files.",
    )
