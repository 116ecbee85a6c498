"""The stage line, and the panel that leads the dashboard at each stage."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from tsna_sdk import Design, Recommendation, Status
from tsna_sdk.model.formatting import format_count, format_number, format_split
from tsna_tui.charts import Segment, draw_bar, draw_stacked_bar
from tsna_tui.console.widgets.controls import get_arm_color, get_arm_marker
from tsna_tui.console.widgets.panels import Section
from tsna_tui.console.widgets.text_layout import format_key_hints, format_table, wrap_text
from tsna_tui.messages import describe_w_hat_source, format_site_counts, get_stage_names
lazy from tsna_tui.console import result_text

MAX_NAMED_ARMS = 5
MAX_ID_LINES = 3
MIN_BAR_WIDTH = 10
UNBLIND_HINT = format_key_hints(("ctrl+p", "End the blinding", "screen.execute('reveal_all')"))


def has_equal_fixed_shares(design: Design, status: Status) -> bool:
    """Return whether every arm has had the same share, and no pilot will change that."""
    return not status.adapts and len(set(status.shares.values())) == 1


def draw_stage_lines(design: Design, status: Status, width: int) -> list[Text]:
    """Draw the stages with the current one marked, and the progress of enrollment and of spending."""
    names, current_name = get_stage_names(status)
    current_index = names.index(current_name)
    connector = "─" * max(1, min((width - 69) // 4, 8))
    track = Text.assemble(("Stage ", "dim"))
    for index, name in enumerate(names):
        track.append(f" {connector} " if index else " ", "dim")
        if index == current_index:
            track.append(f" ▶ {name} ", "bold reverse")
        else:
            track.append(f"{'✓' if index < current_index else '·'} {name}", "dim")
    counts_text = f" {status.allocated:,} of {'about ' if status.funds else ''}{status.budget:,}"
    counts_text += " clusters allocated" if design.clustered else " allocated"
    if status.adapts:
        counts_text += f", pilot of {status.pilot_size:,}"
    elif has_equal_fixed_shares(design, status):
        counts_text += f", split {format_split(design.first_shares)}"
    if status.excluded:
        counts_text += f", {status.excluded:,} excluded"
    progress = draw_bar(status.allocated / max(status.budget, 1), width - len(counts_text)) + Text(counts_text)
    lines = [track, progress, *_draw_spending(status, width)]
    if (monitoring := status.monitoring) and monitoring.next_size:
        lines += wrap_text(str(monitoring), width, "bold" if monitoring.is_due else "dim")
    return lines


def _draw_spending(status: Status, width: int) -> list[Text]:
    """Draw the money that is spent and committed, with a bar if the trial has funds and the line has room."""
    spending_text = f" {status.spending}".removesuffix(".")
    if status.funds and not status.overspent and width - len(spending_text) >= MIN_BAR_WIDTH:
        return [draw_bar((status.spent or 0) / status.funds, width - len(spending_text)) + Text(spending_text)]
    return wrap_text(status.spending or "", width, "bold" if status.overspent else "")


def build_lead_section(
    design: Design, status: Status, pending_ids: Sequence[str], secondary_results: Mapping[str, Recommendation]
) -> Section | None:
    """Build the panel for what matters most at this stage."""
    if status.site:
        return _build_site_section(design, status)
    if status.blinded and status.stage not in ("waiting", "follow_up"):
        return _build_blinded_section(status)
    if status.recommendation:
        return _build_recommendation_section(design, status.recommendation, secondary_results)
    if status.stage in ("waiting", "follow_up"):
        return _build_pending_section(design, status, pending_ids)
    return None if has_equal_fixed_shares(design, status) else _build_shares_section(design, status)


def round_to_percents(shares: Mapping[str, float]) -> dict[str, int]:
    """Round `shares` to percentages that sum to 100, by largest remainders. Equal shares stay equal."""
    percents = {name: round(100 * share) for name, share in shares.items()}
    excess = sum(percents.values()) - 100
    if len(set(shares.values())) == len(shares):
        names = sorted(shares, key=lambda name: 100 * shares[name] - percents[name], reverse=excess < 0)
        for name in names[: abs(excess)]:
            percents[name] -= 1 if excess > 0 else -1
    return percents


def _build_shares_section(design: Design, status: Status) -> Section:
    """Build the next subject's chances, as a sentence and one bar."""
    shares = {name: share for name, share in status.shares.items() if share}
    unit = design.randomization_unit
    percents = round_to_percents(shares)
    chances = ", ".join(f"{percent}% {name}" for name, percent in percents.items())
    if len(shares) > MAX_NAMED_ARMS:
        chances = f"{min(shares.values()):.0%} to {max(shares.values()):.0%} for each of {len(shares)} arms"
    segments = []
    for name, percent in percents.items():
        marker = get_arm_marker(design.arms, name)
        labels = f"{marker} {name} {percent}%", f"{marker} {percent}%", marker
        segments.append(Segment(shares[name], labels, get_arm_color(design.arms, name)))

    def draw(width: int, height: int) -> list[Text]:
        headline = wrap_text(f"Next {unit}: {chances}", width, "bold")
        return [*headline, draw_stacked_bar(segments, width), *wrap_text(status.explanation, width, "dim")]

    def draw_details(width: int, height: int) -> list[Text]:
        w_hat, qualifier = (status.w_hat_so_far, " so far") if status.w_hat is None else (status.w_hat, "")
        rows = [
            ("π̂, the second stage's probability of a treatment", status.pi_hat),
            (f"ŵ, the Neyman share of the treatments{qualifier}", w_hat if status.adapts else None),
            ("Treated so far", status.treated_share),
        ]
        table = format_table((), ((label, format_number(share, 3)) for label, share in rows if share), width)
        return [*draw(width, height), *([Text(), *table] if table else [])]

    title = "Allocation in the pilot" if status.adapts else "Allocation"
    if status.adapts and status.pi_hat is not None:
        target = "the treatments together" if len(design.arms) > 2 else design.arms[0]
        title = f"Adaptive (second) stage: π̂ = {1 - percents.get(design.control, 0) / 100:.2f} for {target}"
    explanation = (
        f"{describe_w_hat_source(design, status)} These are the chances over many {unit}s. Permuted blocks or "
        "minimization keep the actual counts close to them."
    )
    return Section(title, draw, explanation.strip(), draw_details)


def _build_pending_section(design: Design, status: Status, pending_ids: Sequence[str]) -> Section:
    """Build the list of the outcomes that the pilot or the trial waits for, with the keys that apply."""
    noun = "cluster" if design.clustered else "outcome"
    hints = [("r", "Record them", "screen.show('record')")]
    if status.stage == "waiting":
        title, headline = "Waiting", f"The pilot is full. Allocation waits for {format_count(status.pilot_due, noun)}."
        hints.append(("c", "Close the pilot now", "screen.execute('close_pilot')"))
        if not status.blinded:
            hints.append(("x", "Keep enrolling", "screen.execute('extend_pilot')"))
    else:
        title, headline = "Follow-up", f"Enrollment is over. The result waits for {format_count(status.pending, noun)}."
        hints.append(("F", "Finish without them", "screen.execute('finish')"))

    def format_ids(width: int, line_count: int) -> list[Text]:
        free_cells = width * line_count - 16 - 8 * line_count
        listed_ids: list[str] = []
        for name in pending_ids:
            free_cells -= len(name) + 2
            if free_cells > 0 or not listed_ids:
                listed_ids.append(name)
        other_count = status.pending - len(listed_ids) if listed_ids else 0
        return wrap_text(", ".join(listed_ids) + (f" and {other_count:,} more" if other_count > 0 else ""), width)

    def draw(width: int, height: int) -> list[Text]:
        return [*wrap_text(headline, width, "bold"), *format_ids(width, MAX_ID_LINES), format_key_hints(*hints)]

    return Section(title, draw, draw_details=lambda width, height: [Text(headline, "bold"), *format_ids(width, height)])


def _build_recommendation_section(
    design: Design, result: Recommendation, secondary_results: Mapping[str, Recommendation]
) -> Section:
    def draw(width: int, height: int) -> list[Text]:
        lines = [
            *wrap_text(result_text.format_verdict(result), width),
            *result_text.format_estimate_lines(design, result, width),
            *wrap_text(result_text.format_harm_warning(design, secondary_results, result.arm), width),
            *wrap_text(result.confidence_text, width),
        ]
        if result.interval and 0 < len(result.comparisons) <= MAX_NAMED_ARMS:
            lines += [Text(), *result_text.draw_forest_plot(design, result.comparisons, width)]
        return lines

    return Section("Recommendation", draw, action="screen.show('result')", is_full_width=True)


def _build_blinded_section(status: Status) -> Section:
    """Build the panel that stands for the shares or the recommendation of a blinded trial."""
    headline = status.recommendation.sentence if status.recommendation else "Subjects are enrolled at sites, with kits."

    def draw(width: int, height: int) -> list[Text]:
        lines = [*wrap_text(headline, width, "bold"), *wrap_text(status.explanation, width, "dim")]
        return [*lines, UNBLIND_HINT] if status.recommendation else lines

    explanation = (
        "No screen, export or report shows an arm until the trial is unblinded, apart from the packing list and a "
        "logged emergency. Whoever holds this file can still read the arms with an SQLite tool."
    )
    return Section("Blinded", draw, explanation, is_full_width=True)


def _build_site_section(design: Design, status: Status) -> Section:
    """Build a site's summary, in which nothing depends on an arm."""
    assert status.site
    site, unit = status.site, design.randomization_unit
    if not site.slots:
        headline = "No slots are left. This file only records outcomes."
    elif site.sealed:
        headline = f"Next {unit}: gets a numbered kit. This site is sealed, so it shows no arm, and no arm's chances."
    else:
        headline = f"Next {unit}: gets an arm from the list that home drew for this site."
    counts_text = format_site_counts(site, status.pending)

    def draw(width: int, height: int) -> list[Text]:
        return [*wrap_text(headline, width, "bold"), *wrap_text(f"{counts_text}.\n{status.explanation}", width)]

    return Section(f"Site {site.name}", draw, "Only home can compare the arms. Send it this file to be merged.")
