"""The panels that compare the arms' variances and counts."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from tsna_sdk import Checkpoint, Design, Status
from tsna_sdk.model.formatting import format_count, format_list, format_number
from tsna_tui.charts import Line, Point, Scale, draw_line_chart
from tsna_tui.console.dashboard.stage import MAX_NAMED_ARMS
from tsna_tui.console.variables import get_label
from tsna_tui.console.widgets.controls import format_arm_label, get_arm_color, get_arm_marker
from tsna_tui.console.widgets.panels import Section
from tsna_tui.console.widgets.text_layout import COLUMN_GAP, Cell, format_table, wrap_text
from tsna_tui.messages import get_secondary_counts, sort_arms_active_first

# The arms are called about equal while the largest SD is under this many times the smallest.
MAX_EQUAL_SD_RATIO = 13 / 12
MIN_BAR_WIDTH = 6
MIN_PLOTTED_POINTS = 10
_VARIANCE_EXPLANATION = (
    "The SD (standard deviation) says how much an arm's outcomes vary, and the variance is its square. Neither says "
    "which arm is better. Neyman allocation gives a noisier arm more subjects, since its mean is harder to measure. "
    "The confidence intervals are Bonett's approximation, which allows for outcomes that are not normal."
)


def _format_label(design: Design, status: Status, name: str, width: int) -> Text:
    if status.blinded:
        return Text(name, "bold")
    label = format_arm_label(design.arms, name, max(width // 4, 12))
    return label.append(" dropped", "not bold dim") if status.arms[name].dropped else label


def _format_range(interval: Point | None, power: int = 1) -> str:
    return " to ".join(format_number(end**power, 3) for end in interval) if interval else "-"


def _draw_sd_bar(sd: float, interval: Point | None, scale: Scale, color: str) -> Text:
    """Draw a bar up to `sd`, and a whisker up to the end of its `interval`."""
    end = scale.get_column(sd) + 1
    whisker_width = scale.get_column(interval[1]) + 1 - end if interval else 0
    whisker = "┤".rjust(whisker_width, "─") if whisker_width > 0 else ""
    return Text("■" * end + whisker, color)


def _find_noisiest_arm(sds: Mapping[str, float]) -> str | None:
    """Return the arm with the largest SD, or None if the `sds` are about equal."""
    name = max(sds, key=sds.__getitem__)
    return name if sds[name] > MAX_EQUAL_SD_RATIO * min(sds.values()) else None


def _describe_pilot_difference(design: Design, status: Status, noisiest_name: str | None) -> str:
    """Say what the pilot's SDs showed, if they disagree with the current `noisiest_name`."""
    pilot_sds = {name: sd for name, sd in (status.pilot_sds or {}).items() if sd}
    if len(pilot_sds) < len(status.arms) or (pilot_name := _find_noisiest_arm(pilot_sds)) == noisiest_name:
        return ""
    kind = "adjusted SDs" if design.baseline or design.strata else "SDs"
    finding = f"highest in {pilot_name}" if pilot_name else "about equal"
    return f"The shares follow the pilot's {kind}, which were {finding}."


def build_variance_section(design: Design, status: Status, intervals: Mapping[str, Point | None]) -> Section | None:
    """Build each arm's variance and SD, beside the pilot's SD that set its share."""
    sds = {name: arm.sd for name, arm in status.arms.items() if arm.sd is not None}
    if not sds or status.blinded or design.primary_model.variance_reveals_mean:
        return None
    names, noisiest_name = sort_arms_active_first(status), _find_noisiest_arm(sds)
    pilot_sds = status.pilot_sds or {}
    title = f"Variance of {get_label(design.primary)}{' between clusters' if design.clustered else ''}"
    if len(sds) == len(names):
        comparative = "noisier" if len(names) == 2 else "noisiest"
        title += f": {noisiest_name} is the {comparative} arm" if noisiest_name else ": about equal now"
    note = _describe_pilot_difference(design, status, noisiest_name)
    max_value = max([*sds.values(), *(interval[1] for interval in intervals.values() if interval)])

    def format_rows(headings: Sequence[str], rows: Sequence[Sequence[Cell]], width: int) -> list[Text]:
        labeled_rows = (
            [_format_label(design, status, name, width), *row] for name, row in zip(names, rows, strict=True)
        )
        return format_table(("", *headings), labeled_rows, width)

    def draw(width: int, height: int) -> list[Text]:
        rows: list[list[Cell]] = [
            [
                *([format_number(pilot_sds[name], 3)] if pilot_sds else []),
                format_number(status.arms[name].variance, 3),
                Text(format_number(status.arms[name].sd, 3), "bold"),
                _format_range(intervals.get(name)),
            ]
            for name in names
        ]
        heading, *lines = format_rows(
            [*(["Pilot SD"] if pilot_sds else []), "Variance now", "SD now", "95% CI of SD"], rows, width
        )
        scale = Scale(0, max_value, width - heading.cell_len - COLUMN_GAP)
        for name, line in zip(names, lines, strict=True):
            if name in sds and scale.width >= MIN_BAR_WIDTH:
                bar = _draw_sd_bar(sds[name], intervals.get(name), scale, get_arm_color(design.arms, name))
                line.append(" " * COLUMN_GAP).append_text(bar)
        return [heading, *lines, *wrap_text(note, width, "dim")]

    def draw_details(width: int, height: int) -> list[Text]:
        rows = [
            [f"{arm.observed:,}", format_number(arm.variance, 3), _format_range(intervals.get(name), power=2)]
            for name in names
            if (arm := status.arms[name])
        ]
        return [*draw(width, height), Text(), *format_rows(("Outcomes", "Variance", "95% CI of variance"), rows, width)]

    return Section(title, draw, _VARIANCE_EXPLANATION, draw_details)


def build_counts_section(design: Design, status: Status) -> Section | None:
    """Build each arm's counts. A column of zeros about attrition or amendments is left out."""
    if not (status.allocated and status.arms):
        return None
    arms = {name: status.arms[name] for name in sort_arms_active_first(status)}
    fields = {"Allocated": "allocated", "Observed": "observed", "Pending": "pending", "Missing": "missing"}
    fields |= {
        heading: field
        for heading, field in (("Withdrew", "withdrawn"), ("Void", "void"))
        if any(getattr(arm, field) for arm in arms.values())
    }
    columns = {heading: [f"{getattr(arm, field):,}" for arm in arms.values()] for heading, field in fields.items()}
    unit_counts = [arm.members or arm for arm in arms.values()]
    if any(counts.missing for counts in unit_counts):
        columns["Attrition"] = [
            f"{counts.missing / (counts.observed + counts.missing + counts.pending or 1):.0%}" for counts in unit_counts
        ]
    if len(arms) > MAX_NAMED_ARMS and status.stage in ("pilot", "adaptive"):
        columns["Next chance"] = [f"{status.shares[name]:.0%}" for name in arms]
    notes = []
    if counts_by_name := get_secondary_counts(status):
        # In a clustered trial the first counts are of the members' primary outcomes.
        names = ([design.primary.name] if design.clustered else []) + list(status.other_outcomes)
        parts = (f"{name} for {counts.observed:,}" for name, counts in zip(names, counts_by_name.values(), strict=True))
        counts = next(iter(counts_by_name.values()))
        total_text = format_count(
            counts.observed + counts.missing + counts.pending, "member" if design.clustered else "subject"
        )
        notes.append(f"Of {total_text}, the trial has {format_list(parts, 6)}.")
    if (status.pooled or status.blinded) and (pooled_sd := next(iter(arms.values())).sd) is not None:
        notes.append(f"All arms pooled: SD {format_number(pooled_sd, 3)}, variance {format_number(pooled_sd**2, 3)}")

    def draw(width: int, height: int) -> list[Text]:
        labels = [_format_label(design, status, name, width) for name in arms]
        table = format_table(("", *columns), zip(labels, *columns.values(), strict=True), width)
        if table[0].cell_len > width:
            # These two follow from the other counts.
            kept = {heading: cells for heading, cells in columns.items() if heading not in ("Allocated", "Attrition")}
            table = format_table(("", *kept), zip(labels, *kept.values(), strict=True), width)
        return [*table, *wrap_text("\n".join(notes), width)]

    missing_count = sum(arm.missing for arm in arms.values())
    units = ("Clusters" if design.clustered else "Subjects") + ("" if status.blinded else " by arm")
    title = f"{units}: {status.pending:,} pending"
    explanation = (
        "A pending outcome is still due, and a missing one is not expected. Attrition is the share of "
        f"{'members' if design.clustered else 'subjects'} whose outcome is missing."
    )
    if design.primary_model.is_censorable:
        explanation += " A time with no event is pending until the horizon. If it is marked missing, it still counts."
    elif status.pooled:
        explanation += " An arm's own SD would reveal its rate, so only the pooled SD is shown until the finish."
    return Section(f"{title}, {missing_count:,} missing", draw, explanation)


def build_sd_chart_section(design: Design, checkpoints: Sequence[Checkpoint]) -> Section | None:
    """Build the chart of each arm's SD against the number allocated."""
    lines = [
        Line(
            [(point.allocated, sd) for point in checkpoints if (sd := point.sds[index]) is not None],
            get_arm_color(design.arms, arm),
            get_arm_marker(design.arms, arm),
        )
        for index, arm in enumerate(design.arms)
    ]
    if design.primary_model.variance_reveals_mean or all(len(line.points) < MIN_PLOTTED_POINTS for line in lines):
        return None
    return Section(
        f"Each arm's SD, by {design.randomization_unit}s allocated",
        lambda width, height: list(draw_line_chart(lines, width, height).split()),
        "Each point is the SD of the outcomes of those who were allocated up to then. A jump often means a typo.",
        is_chart=True,
    )
