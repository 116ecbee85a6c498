"""The design, the allocation procedure and the trial's conduct in words, for the protocol and the report."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tsna_sdk.allocation import draws, minimization, pilot, rerandomization, rosters
from tsna_sdk.allocation.policies import RerandomizedRosterPolicy
from tsna_sdk.application.reader import AllocationProcedure, TrialReader
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.baseline_events import BaselinesRecorded
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.derived_events import ArmsDropped
from tsna_sdk.model.description import Description
from tsna_sdk.model.design import Design
from tsna_sdk.model.design_amendments import DesignAmended
from tsna_sdk.model.formatting import format_count, format_exact, format_list, format_split, join_words
from tsna_sdk.model.money import format_money
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.results import Status
from tsna_sdk.report import interim_methods
from tsna_sdk.report.design_amendments import describe_amendment
from tsna_sdk.report.deviations import LATE_BASELINES, Deviations
from tsna_sdk.report.reasons import ReasonFilter
from tsna_sdk.stats import interim

MAX_LISTED_STRATA = 200


def format_margins(design: Design) -> str:
    """Return the common margin or each treatment's, or "" if all are 0."""
    if len(set(design.margins)) == 1:
        return format_exact(design.margins[0]) if design.margins[0] else ""
    return join_words(
        f"{format_exact(margin)} for {name}" for name, margin in zip(design.treatments, design.margins, strict=True)
    )


def describe_variable(variable: Outcome | Covariate) -> str:
    """Return the variable's declaration, after its label if it has one."""
    parts = [f"{variable.label}: {variable}" if variable.label else str(variable)]
    if isinstance(variable, Outcome):
        parts += [f"measured at baseline as {variable.baseline}"] if variable.baseline else []
        parts += [f"in the family {variable.family}"] if variable.family else []
    return ", ".join(parts)


def _format_factors(factors: Mapping[str, Sequence[str]]) -> str:
    return " × ".join(f"{name} ({format_list(levels, MAX_LISTED_STRATA)})" for name, levels in factors.items())


def _format_costs(design: Design) -> str:
    costs = [format_money(cost) for cost in design.costs or ()]
    if len(set(costs)) == 1:
        return costs[0]
    return join_words(f"{cost} in {arm}" for arm, cost in zip(design.arms, costs, strict=True))


def list_design_facts(design: Design, status: Status) -> dict[str, str]:
    """Return the design's fields that are set, by label. `status` has the current sample size and funds."""
    unit, budget = f"{design.randomization_unit}s", status.budget
    sample_size = f"{budget:,} {unit}"
    if design.funds and budget > status.allocated:
        sample_size = f"about {sample_size}"
    elif not design.funds and budget != design.budget:
        sample_size += f", changed from {design.budget:,}"
    capped = [outcome.name for outcome in design.outcomes if outcome.cap]
    facts = {
        "Treatment" if len(design.arms) == 2 else "Treatments": ", ".join(design.treatments),
        "Control": design.control,
        "Factors": _format_factors(design.factors or {}),
        "Primary outcome": describe_variable(design.primary),
        "Secondary outcomes": "; ".join(
            describe_variable(outcome) for outcome in design.other_outcomes if outcome.name != design.take_up
        ),
        "Take-up": design.take_up,
        "Sample size (budget)": sample_size,
        "Cost": design.costs and f"{_format_costs(design)} for each {unit[:-1]}",
        "Funds": design.funds
        and format_money(status.funds or 0)
        + (f", changed from {format_money(design.funds)}" if status.funds != design.funds else ""),
        "Pilot": design.adapts and f"{design.pilot_size:,} {unit}{' planned' if status.recorded else ''}",
        "Method": f"{design.method}, with {'two-stage Neyman allocation' if design.adapts else 'fixed shares'}",
        "Ratio": design.ratio and ":".join(map(format_exact, design.ratio)),
        "Baselines" if len(design.baselines) > 1 else "Baseline": "; ".join(map(describe_variable, design.covariates)),
        "Strata": _format_factors(design.stratum_factors) or format_list(design.strata, MAX_LISTED_STRATA),
        "Subgroups": ", ".join(design.subgroups),
        "Ids": design.id_pattern,
        "Margin": format_margins(design),
        "Early stopping": design.early_stop and f"to {design.stop_rule}",
        "Interim analyses": design.interim_looks
        and f"at {interim_methods.format_look_shares(design)} of the sample size",
        "Cap": capped
        and "at the 1st and 99th percentiles" + (f" of {join_words(capped)}" if design.other_outcomes else ""),
    }
    return {name: str(value) for name, value in facts.items() if value}


def get_sample_size_rationale(design: Design, description: Description) -> str | None:
    return "\n".join(filter(None, (design.rationale, description.sample_size))) or None


def has_ended_in_pilot(reader: TrialReader) -> bool:
    """Return whether an adaptive trial's enrollment has ended with no subject in the second stage."""
    return (
        reader.design.adapts
        and reader.get_status().stage in ("follow_up", "finished")
        and not any(group.allocated for group in reader.summarize_stage("adaptive").values())
    )


def list_allocation_rules(
    reader: TrialReader, shows_block_sizes: bool = False, is_pilot_only: bool = False
) -> list[str]:
    """Describe the sequence generation, its concealment and any interim analyses.

    Block sizes would help a recruiter to predict the next arm, so only a finished trial's report gives them.
    `is_pilot_only` omits the rules of a second stage that did not run.
    """
    design, procedure, arm_count = reader.design, reader.procedure, len(reader.design.arms)
    rules = ["Each subject is a cluster, whose members all get the same arm."] if design.clustered else []
    if recorded_count := reader.get_status().recorded:
        rules.append(
            f"The arms of {format_count(recorded_count, 'subject')} were given elsewhere. The rules that follow apply "
            "only to arms that TSNA draws."
        )
    rules += _describe_shares(design, shows_block_sizes, is_pilot_only, has_recorded_arms=bool(recorded_count))
    rules += _describe_costs(design)
    if design.allocation == "minimization":
        rules.append(_describe_minimization(design, shows_block_sizes))
    elif procedure.splits_whole_rosters and (design.strata or design.baseline) and not design.blinded:
        neighbors = " that are matched on the first baseline" if design.baseline else ""
        rules.append(
            f"A roster is divided into blocks{neighbors}, and each block is split as near to the shares as its size "
            "allows. If there are too few slots, the seed selects the subjects, in groups within any strata."
        )
        if design.strata:
            size = f"stratum of under {2 * rosters.PART_SIZE * arm_count}" if shows_block_sizes else "small stratum"
            rules.append(f"A roster's {size} is allocated whole, with a subject in each arm if it has enough.")
        if reader.get_creation_event().allocator == RerandomizedRosterPolicy.name and len(design.baselines) > 1:
            rules.append(
                f"A roster of up to {rerandomization.MAX_WAVE_SIZE:,} is rerandomized: of up to "
                f"{rerandomization.MAX_DRAW_COUNT} draws, the one with the least Mahalanobis distance between the "
                "arms' baselines is kept."
            )
    seed = "a seed that was chosen by hand" if procedure.seed_by_hand else "a secret random seed"
    rules.append(f"Draws come from HMAC-SHA256 of {seed}, and no arm is shown before its subject is committed.")
    if procedure.seed_by_hand:
        rules.append("Whoever knew or guessed that seed could foresee every arm, so allocation may not be concealed.")
    if design.interim_looks:
        rules += interim_methods.list_monitoring_rules(design)
    return rules + (_describe_interim_analyses(design, procedure) if design.looks else [])


def _has_cost_weights(design: Design) -> bool:
    return len(set(design.costs or ())) > 1 and not design.ratio and design.method != "paper"


def _describe_costs(design: Design) -> list[str]:
    rules = []
    if _has_cost_weights(design):
        shares = "The pilot's shares" if design.adapts else "The shares"
        rules.append(f"{shares} are inversely proportional to the square roots of the arms' costs.")
    if design.funds:
        rules.append("Enrollment ends when the remaining funds cannot pay for a subject in the costliest open arm.")
    return rules


def _describe_minimization(design: Design, shows_bias: bool) -> str:
    """Describe the biased coin. Its strength, like a block size, would help to predict an arm."""
    variables = format_list(["stratum", *design.baselines] if design.strata else design.baselines, MAX_LISTED_STRATA)
    limit = f", by at most {minimization.MAX_RELATIVE_STEP} min(share, 1 - share)" if shows_bias else ""
    return (
        f"Minimization is a biased coin that balances the arms on: {variables}. It moves each arm's probability from "
        f"its share{limit}, and every allocation stays random."
    )


def _describe_shares(
    design: Design, shows_block_sizes: bool, is_pilot_only: bool, has_recorded_arms: bool
) -> list[str]:
    """Describe each stage's allocation shares and permuted blocks."""
    arm_count, initial_split = len(design.arms), format_split(design.first_shares)
    sizes = join_words((rounds * arm_count for rounds in draws.BLOCK_ROUNDS), "or")
    blocks = f"permuted blocks of {sizes if shows_block_sizes else 'randomly varying size'}"
    if design.strata:
        blocks += " within each stratum"
    procedure = "by minimization" if design.allocation == "minimization" else f"in {blocks}"
    if not design.adapts:
        return [f"Subjects are allocated {initial_split} {procedure}, without waiting for outcomes."]
    if is_pilot_only:
        return [
            f"Subjects are allocated {initial_split} {procedure}.",
            f"A second stage was planned after a pilot of {design.pilot_size:,}, but enrollment ended before it began.",
        ]
    sds = "residual standard deviations" if design.baseline or design.strata else "standard deviations"
    if design.method == "field":
        sds += " over the square roots of their costs" if _has_cost_weights(design) else ""
        second_stage = (
            f"The rest are allocated {procedure}, with each arm's share in proportion to the pilot's {sds} (Neyman "
            f"allocation; Kato 2025). The deviations are shrunk toward each other by their own uncertainty, and "
            + (
                "every share has a lower limit."
                if _has_cost_weights(design)
                else f"no share is under {pilot.MIN_RELATIVE_SHARE / arm_count:.2g}."
            )
        )
    else:
        second_stage = (
            f"The rest receive the treatment {procedure if design.strata else 'independently'}, with the "
            f"probability that brings the whole trial to the Neyman share from the pilot's {sds} (Kato 2025, "
            "Algorithm 1)."
        )
    pilot_subjects = (
        f"If those given elsewhere do not fill the planned pilot of {design.pilot_size:,}, its other subjects"
        if has_recorded_arms
        else f"The first {design.pilot_size:,} subjects form the pilot, and"
    )
    return [f"{pilot_subjects} are allocated {initial_split} {procedure}.", second_stage]


def _describe_interim_analyses(design: Design, procedure: AllocationProcedure) -> list[str]:
    """Describe the schedule and the boundary for dropping arms or stopping early."""
    boundary = procedure.boundary
    threshold = f"{boundary.height} (1 - t)^{boundary.power}" if boundary.power else f"{boundary.height}"
    rules = [
        f"Interim analyses are due when the first {format_list(design.looks, 20)} subjects have no pending outcome. "
        "A batch of outcomes that passes several of those counts gets one analysis.",
        f"At a fraction t of the sample size, an arm crosses the boundary if it trails the leading arm by a z-score "
        f"over {threshold} / sqrt(s), where s is that pair's information fraction. Each of the two must have at least "
        f"{interim.MIN_OUTCOMES_TO_STOP} outcomes, and {interim.OUTCOMES_PER_SQUARED_SKEWNESS} times its "
        "squared skewness.",
    ]
    if design.drops:
        protected_arms = "The control and the best treatment" if design.keep_control else "The best two arms"
        rules.append(
            f"An arm that crosses is dropped, and the others keep their ratios. {protected_arms} are never dropped."
        )
    if design.early_stop:
        rules.append("Enrollment stops early once all arms but one have crossed.")
    return [*rules, "Pending outcomes are still collected."]


def _format_reasons(reasons: Counter[str], reason_filter: ReasonFilter) -> str:
    return "; ".join(f"{reason} ({count:,})" for reason, count in reason_filter.list_most_common(reasons))


def _describe_late_baselines(deviations: Deviations, reason_filter: ReasonFilter) -> str:
    events = (event for event in deviations.events if isinstance(event, BaselinesRecorded) and not event.previous)
    reasons = Counter({event.subject: event.reason or "" for event in events}.values())
    subjects = format_count(reasons.total(), "subject")
    return f"Baselines of {subjects} were entered after allocation. Reasons: {_format_reasons(reasons, reason_filter)}."


def _describe_recorded_arms(deviations: Deviations, reason_filter: ReasonFilter) -> str:
    reasons = Counter(event.reason or "" for event in deviations.events if isinstance(event, SubjectAllocated))
    return (
        f"The arms of {format_count(reasons.total(), 'subject')} were given outside the trial's file and recorded "
        f"afterward, so their randomization is not verified. Reasons: {_format_reasons(reasons, reason_filter)}."
    )


def describe_conduct(reader: TrialReader, deviations: Deviations, reason_filter: ReasonFilter) -> list[str]:
    """Describe the pilot as it closed, and each later change to enrollment."""
    design, status, pilot_summary = reader.design, reader.get_status(), reader.get_pilot_summary()
    pilot_count = sum(group.allocated for group in reader.summarize_stage("pilot").values())
    enrolling_sites = [site for site in status.sites.values() if site.allocated]
    sentences = []
    if design.adapts and status.recorded:
        drawn = f", with {format_count(pilot_count, 'subject')} that TSNA allocated" if pilot_count else ""
        sentences.append(f"Subjects whose arms were given elsewhere count toward the pilot until it closes{drawn}.")
    elif design.adapts:
        sentences.append(
            f"Of {format_count(status.allocated, 'subject')} allocated, {pilot_count:,} were in the pilot."
        )
    if design.adapts and pilot_count > design.pilot_size:
        causes = "a roster's blocks or an extension"
        if enrolling_sites:
            causes = f"sites that enrolled before they learned that it had closed, {causes}"
        sentences.append(f"That is {pilot_count - design.pilot_size:,} more than planned, from {causes}.")
    if pilot_summary and design.adapts and not has_ended_in_pilot(reader):
        early = ", fewer than planned," if pilot_summary.closed_by_hand else ""
        sentences.append(
            f"It closed with {format_count(sum(pilot_summary.observed.values()), 'outcome')}{early} "
            f"and set the probability of a treatment at {pilot_summary.pi_hat:.2f}."
        )
    for event in reader.iter_events(["arms_dropped"]):
        if isinstance(event, ArmsDropped):
            sentences.append(f"The interim analysis at {event.information:.0%} dropped {join_words(event.arms)}.")
    sentences += interim_methods.describe_monitoring_conduct(reader)
    if status.recorded:
        sentences.append(_describe_recorded_arms(deviations, reason_filter))
    if status.spending:
        sentences.append(status.spending.rstrip(".") + ".")
    sentences += (describe_amendment(reader, event) for event in deviations.events if isinstance(event, DesignAmended))
    if LATE_BASELINES in deviations.counts:
        sentences.append(_describe_late_baselines(deviations, reason_filter))
    if status.budget != design.budget and not design.funds:
        moved = ", and the interim analyses moved with it" if design.looks or design.interim_looks else ""
        sentences.append(f"The sample size was changed from {design.budget:,} to {status.budget:,}{moved}.")
    if enrolling_sites:
        sealed_count = sum(site.sealed for site in enrolling_sites)
        sentences.append(
            f"Allocation at {format_count(len(enrolling_sites), 'site')} was from centrally drawn permuted blocks"
            + (f", at {sealed_count:,} of them by numbered kits that conceal the arms" if sealed_count else "")
            + (". Each site kept its shares until its file was issued again." if design.adapts or design.drops else ".")
        )
    if status.closed_by_hand:
        sentences.append(f"Enrollment was closed by hand, with {format_count(status.allocated, 'subject')}.")
    if any(arm.void for arm in status.arms.values()):
        sentences.append(
            "Subjects who were allocated in error and never treated are void, and are excluded from the analysis."
        )
    if any(arm.withdrawn for arm in status.arms.values()):
        sentences.append("Subjects who withdrew count as missing, unless their outcome was retained.")
    if status.stopped_early:
        sentences.append("The early-stopping rule ended enrollment.")
    if reader.interim_view_count:
        views = format_count(reader.interim_view_count, "unplanned view")
        sentences.append(f"The log has {views} of the comparison before the trial finished.")
    return sentences
