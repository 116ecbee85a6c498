"""The charts and tables of enrollment, pending outcomes and sites."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.text import Text

from tsna_sdk import DueVisit, Fieldwork, SiteStatus, Status
from tsna_sdk.model.formatting import format_count
from tsna_tui.charts import Line, draw_line_chart
from tsna_tui.console.widgets.text_layout import Cell, format_short_time, format_table

DATE_AXIS_MIN_SECONDS = 2 * 24 * 3600


def draw_enrollment_chart(fieldwork: Fieldwork, status: Status, width: int, height: int) -> list[Text]:
    """Plot the cumulative enrollment, of which `fieldwork` has at least one step, against the budget."""
    steps = fieldwork.enrollment
    times = [step.time.timestamp() for step in steps]
    # During enrollment the axis extends to the current time, so that a stall is visible.
    is_enrolling = status.stage not in ("follow_up", "finished")
    end_time = max(times[-1], datetime.now().timestamp()) if is_enrolling else times[-1]
    counts = [step.allocated for step in steps]
    line = Line([(times[0], 0), *zip(times, counts, strict=True), (end_time, counts[-1])], "bold")
    has_time = end_time - times[0] <= DATE_AXIS_MIN_SECONDS

    def format_tick(timestamp: float) -> str:
        time = datetime.fromtimestamp(timestamp)
        return format_short_time(time) if has_time else f"{time.day} {time:%b %Y}"

    return list(draw_line_chart([line], width, height, (0, max(status.budget, 1)), x_label=format_tick).split())


def format_strata_bars(fieldwork: Fieldwork | None, strata: Sequence[str], width: int, height: int) -> list[Text]:
    """Draw the enrollment of each of `strata`. If they do not all fit, draw the smallest."""
    if not (fieldwork and fieldwork.enrollment):
        return []
    counts = {name: fieldwork.enrollment[-1].by_stratum[name] for name in strata}
    names = list(counts) if len(counts) <= height else sorted(counts, key=counts.__getitem__)[: max(height - 1, 1)]
    max_count = max(counts.values())
    labels = format_table((), ([name, f"{counts[name]:,}"] for name in names), width // 2)
    lines = [
        Text.assemble(label, " ", ("■" * round(counts[name] / (max_count or 1) * (width // 2 - 1)), "dim"))
        for name, label in zip(names, labels, strict=True)
    ]
    if hidden_count := len(counts) - len(names):
        lines.append(Text(f"and {hidden_count:,} more, with up to {max_count:,}", "dim"))
    return lines


def format_pending_line(name: str, days: int, fieldwork: Fieldwork | None) -> Text:
    """Format a pending id and its wait. The arm is omitted, so that the outcome assessor stays blinded."""
    wait_text = f"  {format_count(days, 'day')}" if days else ""
    if fieldwork and fieldwork.usual_wait is not None and days > fieldwork.usual_wait:
        return Text.assemble(name, (f"{wait_text}, overdue", "bold"))
    return Text.assemble(name, (wait_text, "dim"))


def format_due_line(visit: DueVisit) -> Text:
    """Format a due visit's id and its timing."""
    return Text.assemble(visit.subject, (f"  {visit.timing}", "bold" if visit.days_overdue else "dim"))


def sort_sites(status: Status) -> list[SiteStatus]:
    """List the sites, with those that need attention first."""
    return sorted(status.sites.values(), key=lambda site: not site.remark)


def format_sites_table(sites: Iterable[SiteStatus], width: int) -> list[Text]:
    """Format a heading, and then a line for each of `sites`."""
    rows: Iterable[list[Cell]] = (
        [
            Text.assemble((site.name, "bold"), " sealed" if site.sealed else ""),
            *(f"{count:,}" for count in (site.slots, site.allocated, site.pending)),
            format_short_time(site.last_merge) if site.last_merge else "none yet",
            Text(site.remark, "bold"),
        ]
        for site in sites
    )
    return format_table(("Site", "Slots left", "Allocated", "Pending", "Last merge", ""), rows, width)
