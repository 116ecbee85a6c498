"""Planned interim analyses in words, for the protocol and the reports."""

from tsna_sdk.application.closed_reader import ClosedReader
from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.amendments import BudgetChanged
from tsna_sdk.model.design import Design
from tsna_sdk.model.formatting import format_exact, join_words
from tsna_sdk.model.interim_events import Conclusion, InterimAnalysisRun
from tsna_sdk.model.interim_schedule import compute_look_size
from tsna_sdk.stats import spending
from tsna_sdk.stats.multiplicity import compute_comparison_level

_CONCLUSION_TEXTS: dict[Conclusion, str] = {
    "benefit": "crossed the boundary for benefit",
    "harm": "crossed the boundary for harm",
    "futility": "met the futility criterion",
    "continue": "crossed no boundary",
    "no_estimate": "could not be tested",
}
FUTILITY_RULE = (
    f"A treatment is futile if its conditional power is under {spending.MIN_CONDITIONAL_POWER:.0%}, at the effect for "
    f"which the sample size has {spending.DESIGN_POWER:.0%} power (Lan, Simon and Halperin 1982). Futility is "
    "non-binding: the boundaries do not assume a stop for it."
)


def format_look_shares(design: Design) -> str:
    """Format the design's `interim_looks` as percentages."""
    return join_words(f"{format_exact(round(100 * share, 2))}%" for share in design.interim_looks)


def list_monitoring_rules(design: Design) -> list[str]:
    """Describe the schedule, the boundaries and their consequences, as they were planned."""
    shares, treatment_count = tuple(design.interim_looks), len(design.treatments)
    level = compute_comparison_level(treatment_count, correlation=0.5)
    *boundaries, final_boundary = spending.compute_boundaries(spending.SpendingSchedule.from_shares(shares), level)
    sizes = join_words(f"{compute_look_size(share, design.budget):,}" for share in shares)
    analyses = "Interim analyses are" if len(shares) > 1 else "An interim analysis is"
    multiplicity = (
        f" Each comparison with the control is at Dunnett's level, which is {level:.4f} at a correlation of 0.5."
        if treatment_count > 1
        else ""
    )
    return [
        f"{analyses} planned at {format_look_shares(design)} of the sample size, when {sizes} "
        f"{design.randomization_unit}s have their primary outcome or have it marked missing. Each "
        "uses all data so far.",
        "The two-sided 5% is spent by Lan and DeMets' O'Brien-Fleming function, at the information that is actually "
        f"reached.{multiplicity} On schedule, the boundaries for |z| are "
        f"{join_words(f'{boundary:.3f}' for boundary in boundaries)}, and {final_boundary:.3f} at the end.",
        FUTILITY_RULE,
        "A monitoring committee gets a closed report with coded arms, and advises whether to stop. A trial that ends "
        "short of its sample size after an interim analysis spends only the alpha that its information allows.",
    ]


def describe_analysis(reader: TrialReader, event: InterimAnalysisRun) -> str:
    """Describe one analysis for the timeline. Only a finished trial whose arms are visible gives its result."""
    text = f"Planned interim analysis {event.look} was run, at {event.information:.1%} of the information."
    shows_result = reader.finished_at is not None and not reader.is_blinded
    if shows_result:
        event = next(stored for stored in ClosedReader(reader).analyses if stored.sequence == event.sequence)
    if event.boundary is not None:
        text += f" Its boundary was |z| = {event.boundary:.3f}, with {event.alpha_spent:.2g} of alpha spent."
    results = []
    for treatment, conclusion in event.conclusions.items():
        z = event.comparisons[treatment].z if event.comparisons else None
        results.append(f"{treatment} {_CONCLUSION_TEXTS[conclusion]}" + ("" if z is None else f" (z = {z:.2f})"))
    return f"{text} Result: {'; '.join(results)}." if results else text


def describe_monitoring_conduct(reader: TrialReader) -> list[str]:
    """Say how many planned analyses were run, and whether the sample size changed after one."""
    planned_count = len(reader.design.interim_looks)
    if not planned_count:
        return []
    events = list(reader.iter_events(["interim_analysis_run", "budget_changed"]))
    analyses = [event for event in events if isinstance(event, InterimAnalysisRun)]
    numbers = {event.look for event in analyses}
    sentences = [f"Planned interim analyses that were run: {len(numbers)} of {planned_count}."]
    if skipped := sorted(set(range(1, max(numbers, default=0))) - numbers):
        sentences.append(f"Skipped, because a later one was due: number {join_words(skipped)}.")
    increases = [event for event in events if isinstance(event, BudgetChanged) and event.budget > event.previous]
    if any(analysis.time <= increase.time for analysis in analyses for increase in increases):
        sentences.append(
            "The sample size was raised after an interim analysis. The error rate holds if its result did not "
            "prompt that."
        )
    return sentences
