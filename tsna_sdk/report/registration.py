"""The protocol's items: the WHO registration data set, version 1.3.1, and the fields that the AEA registry requires."""

from dataclasses import dataclass

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.description import Description
from tsna_sdk.model.design import Design
from tsna_sdk.model.formatting import format_split
from tsna_sdk.model.results import Status
from tsna_sdk.report import methods
from tsna_sdk.report.blinding import list_blinding_rules
from tsna_sdk.report.design_amendments import list_exploratory_subgroups
from tsna_sdk.report.reasons import ReasonFilter
from tsna_sdk.report.statistical_methods import list_planned_methods
from tsna_sdk.report.timeline import TimelineEntry, build_timeline

# By a description's field: its label, and the registries' items that it answers.
_STUDY = {
    "title": ("Scientific title", "WHO 10, AEA"),
    "public_title": ("Public title", "WHO 9"),
    "investigators": ("Investigators", "WHO 8, AEA"),
    "question": ("Question and abstract", "AEA"),
    "condition": ("Condition or problem", "WHO 12"),
    "keywords": ("Keywords", "AEA"),
    "countries": ("Countries", "WHO 11, AEA"),
    "setting": ("Setting", ""),
    "eligibility": ("Eligibility", "WHO 14"),
    "interventions": ("Interventions", "WHO 13, AEA"),
    "measurement": ("Measurement, and its timing", "WHO 19, WHO 20"),
    "blinding": ("Who is blinded", "WHO 15"),
}
_DATES = {
    "start": ("Planned start", "WHO 16, AEA"),
    "intervention_start": ("Intervention starts", "AEA"),
    "intervention_end": ("Intervention ends", "AEA"),
    "end": ("Planned end", "WHO 22, AEA"),
}
_ADMINISTRATION = {
    "registry_id": ("Registry and number", "WHO 1"),
    "registered_on": ("Date of registration", "WHO 2"),
    "other_ids": ("Other numbers", "WHO 3"),
    "funding": ("Funding", "WHO 4"),
    "sponsor": ("Primary sponsor", "WHO 5"),
    "other_sponsors": ("Other sponsors", "WHO 6"),
    "contact": ("Contact", "WHO 7, WHO 8"),
    "ethics": ("Ethics approval", "WHO 21, AEA"),
    "data_sharing": ("Data sharing", "WHO 24"),
}
_DESIGN_REGISTRY_ITEMS = {
    "Primary outcome": "WHO 19, AEA",
    "Secondary outcomes": "WHO 20",
    "Sample size (budget)": "WHO 17, AEA",
}


@dataclass(frozen=True)
class Item:
    """`value` is None if it is not yet given."""

    label: str
    value: str | None
    registry_items: str = ""


@dataclass(frozen=True)
class Registration:
    title: str
    locked_on: str
    allocated: int
    sections: dict[str, list[Item]]
    rules: dict[str, list[str]]
    changes: list[TimelineEntry]
    empty_fields: list[str]
    """The names of the description's fields that are still empty."""
    seed_commitment: str


def build_registration(reader: TrialReader) -> Registration:
    """Collect the protocol's sections, its rules and its amendments."""
    design, description, status = reader.design, reader.get_description(), reader.get_status()
    timeline = build_timeline(reader, ReasonFilter(reader, details=False))
    created = reader.get_creation_event()
    field_values = dict(description)
    field_values["interventions"] = len(description.interventions) == len(design.arms)
    field_values["sample_size"] = methods.get_sample_size_rationale(design, description)
    return Registration(
        title=description.title or f"A randomized trial of {design.title}",
        locked_on=f"{created.time:%Y-%m-%d at %H:%M} UTC",
        allocated=status.allocated,
        sections={
            "The study": list_description_items(design, description),
            "Design": _list_design_items(design, description, status),
            "Dates and status": [*_list_items(design, description, _DATES), *_list_progress_items(reader, timeline)],
            "Administration": _list_items(design, description, _ADMINISTRATION),
        },
        rules={
            "Allocation": methods.list_allocation_rules(reader),
            **({"Blinding": list_blinding_rules(design)} if design.blinded else {}),
            "Analysis plan": list_planned_methods(design, list_exploratory_subgroups(reader)),
        },
        changes=[entry for entry in timeline if entry.is_protocol_change],
        empty_fields=[name for name, value in field_values.items() if not value],
        seed_commitment=created.seed_commitment,
    )


def list_description_items(design: Design, description: Description, all_sections: bool = False) -> list[Item]:
    return _list_items(design, description, _STUDY | _DATES | _ADMINISTRATION if all_sections else _STUDY)


def _list_items(design: Design, description: Description, fields: dict[str, tuple[str, str]]) -> list[Item]:
    """Return an item for each of the description's `fields`, and for each arm's intervention."""
    items = []
    for name, (label, registry_items) in fields.items():
        value = getattr(description, name)
        if name == "interventions":
            items += [Item(f"Arm: {arm}", value.get(arm), registry_items) for arm in design.arms]
        else:
            text = "\n".join(value) if isinstance(value, tuple) else str(value or "")
            items.append(Item(label, text or None, registry_items))
    return items


def _list_design_items(design: Design, description: Description, status: Status) -> list[Item]:
    """Return the registries' items on the design, with the current sample size."""
    kind = "a two-stage adaptive" if design.adapts else "an adaptive" if design.looks else "a fixed"
    if design.interim_looks:
        kind = f"{kind if design.adapts else 'a'} group sequential"
    kind += " factorial" if design.factors else ""
    shares = dict(zip(design.arms, design.first_shares, strict=True))
    by_arm = ", ".join(f"{arm} {status.budget * share:,.0f}" for arm, share in shares.items())
    if design.adapts:
        pilot_counts = (f"{arm} {design.pilot_size * share:,.0f}" for arm, share in shares.items())
        counts = (
            ", ".join(pilot_counts) if len(set(shares.values())) > 1 else f"{design.pilot_size // len(shares):,} each"
        )
        by_arm = f"{counts} in the pilot, whose outcomes set the split of the rest"
    elif design.drops:
        by_arm = f"Split {format_split(design.first_shares)} among the arms that have not been dropped"
    facts = methods.list_design_facts(design, status)
    facts.setdefault("Secondary outcomes", "none")
    return [
        Item(
            "Study type",
            f"Interventional{', blinded' if design.blinded else ''} and randomized, with {len(design.arms)} parallel "
            f"arms in {kind} design",
            "WHO 15, AEA",
        ),
        Item("Randomization", "By computer, as under Allocation", "WHO 15, AEA"),
        Item(
            "Unit of randomization",
            "Clusters, whose members are measured" if design.clustered else "Individual subjects, not clustered",
            "AEA",
        ),
        *(Item(label, value, _DESIGN_REGISTRY_ITEMS.get(label, "")) for label, value in facts.items()),
        Item("Sample size by arm", by_arm, "AEA"),
        Item("Sample size rationale", methods.get_sample_size_rationale(design, description), "AEA"),
    ]


def _list_progress_items(reader: TrialReader, timeline: list[TimelineEntry]) -> list[Item]:
    """Return the recruitment status, its dates and any result."""
    trial_status = reader.get_status()
    result = reader.build_analysis().recommendation if trial_status.recommendation else None
    first_date = next((entry.date for entry in timeline if entry.type == "first"), "Nobody is enrolled yet")
    status = "Recruiting" if trial_status.allocated else "Not yet recruiting"
    if trial_status.stage in ("follow_up", "finished"):
        status = "Complete" if result else "Enrollment is over, and outcomes are due"
    items = [Item("First enrollment", first_date, "WHO 16"), Item("Status", status, "WHO 18, AEA")]
    if reader.finished_at:
        items.append(Item("Completed", f"{reader.finished_at:%Y-%m-%d}", "WHO 22"))
    return [
        *items,
        Item("Results", "\n".join(result.headline) if result else "None until the trial finishes", "WHO 23"),
    ]
