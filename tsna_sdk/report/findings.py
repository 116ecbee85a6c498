"""A trial's analysis and conduct, computed once from one snapshot so that all parts of a document agree."""

from dataclasses import dataclass

from tsna_sdk.analysis.study import add_sensitivity
from tsna_sdk.application.reader import GroupSummary, PilotSummary, TrialReader
from tsna_sdk.model.analysis import Analysis
from tsna_sdk.model.description import Description
from tsna_sdk.model.design import Design
from tsna_sdk.model.display.table import Table
from tsna_sdk.model.events import Event
from tsna_sdk.model.results import Status
from tsna_sdk.model.subjects import AllocationStage
from tsna_sdk.report import attrition, blinding, methods
from tsna_sdk.report.design_amendments import list_exploratory_subgroups
from tsna_sdk.report.deviations import Deviations, collect_deviations
from tsna_sdk.report.flow import Flow, build_flow
from tsna_sdk.report.harms import build_harms_table
from tsna_sdk.report.reasons import ReasonFilter
from tsna_sdk.report.timeline import TimelineEntry, build_timeline
from tsna_sdk.report.visit_windows import build_windows_table

_STAGE_LABELS: dict[AllocationStage, str] = {"pilot": "Pilot", "adaptive": "Second stage", "recorded": "Elsewhere"}


@dataclass(frozen=True)
class Findings:
    design: Design
    description: Description
    status: Status
    created: Event
    last: Event
    fingerprint: str
    analysis: Analysis | None
    """None if the arms are pooled."""
    pooled_baselines: Table | None
    exploratory_subgroups: list[str]
    shows_results: bool
    """If it is false, the arms must not be compared, and only the baseline balance of `analysis` is shown."""
    split: PilotSummary | None
    """None also after a withdrawal, since the pilot's SDs before and after it would reveal the withdrawn value."""
    split_explanation: str
    stage_summaries: dict[str, dict[str, GroupSummary]]
    missing_reasons: list[tuple[str, int]]
    members: dict[str, attrition.MemberCounts]
    harms: Table | None
    """Pooled unless `shows_results`, since harms by arm are a comparison."""
    visit_windows: Table | None
    flow: Flow
    deviations: Deviations
    timeline: list[TimelineEntry]
    facts: dict[str, str]
    methods: dict[str, list[str]]
    """The paragraphs on the sample size, the allocation and the conduct."""


def collect_findings(reader: TrialReader, interim: bool, details: bool, permutations: int = 0) -> Findings:
    """Analyze the trial and summarize its conduct. `interim` and `details` are those of `write_report`."""
    reader.check_at_home()
    design, pilot = reader.design, reader.get_pilot_summary()
    status, deviations = reader.get_status(), collect_deviations(reader)
    description, reason_filter = reader.get_description(), ReasonFilter(reader, details)
    shows_results = (bool(status.recommendation) or interim) and not reader.is_blinded
    analysis = None if reader.is_blinded else reader.build_analysis(permutations)
    stage_summaries = {label: reader.summarize_stage(stage) for stage, label in _STAGE_LABELS.items()}
    has_second_stage = any(group.allocated for group in stage_summaries[_STAGE_LABELS["adaptive"]].values())
    return Findings(
        design=design,
        description=description,
        status=status,
        created=reader.get_creation_event(),
        last=reader.get_last_event(),
        fingerprint=reader.fingerprint,
        analysis=add_sensitivity(analysis) if analysis and shows_results else analysis,
        pooled_baselines=None if analysis else blinding.build_baseline_table(design, reader.summarize_baselines()),
        exploratory_subgroups=list_exploratory_subgroups(reader),
        shows_results=shows_results,
        split=None if deviations.has_withdrawn_values else pilot,
        split_explanation=pilot.explanation if pilot and design.adapts and has_second_stage else status.explanation,
        stage_summaries=stage_summaries if design.adapts else {},
        missing_reasons=attrition.count_missing_reasons(reader, reason_filter),
        members=attrition.count_averaged_members(reader),
        harms=build_harms_table(reader if shows_results else reader.pool_arms(), details),
        visit_windows=build_windows_table(reader),
        flow=build_flow(
            reader, deviations, analysis.outcomes[0] if analysis and shows_results else None, reason_filter
        ),
        deviations=deviations,
        timeline=build_timeline(reader, reason_filter),
        facts=methods.list_design_facts(design, status),
        methods={
            "Sample size": (methods.get_sample_size_rationale(design, description) or "").splitlines(),
            "Allocation": methods.list_allocation_rules(
                reader, bool(status.recommendation), methods.has_ended_in_pilot(reader)
            ),
            "Blinding": blinding.describe_blinding(reader),
            "Conduct": methods.describe_conduct(reader, deviations, reason_filter),
        },
    )
