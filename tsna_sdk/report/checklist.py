"""CONSORT 2025's items and those of its extensions: where a report covers each, and what its authors must add."""

from collections.abc import Container
from typing import NamedTuple

from tsna_sdk.report.findings import Findings
from tsna_sdk.report.methods import get_sample_size_rationale

_STUDY, _METHODS, _TIMELINE, _FLOW, _OUTCOMES = "The study", "Methods", "Timeline", "Flow", "Treatment effects"
# What the authors must write, by the description's field.
_FIELD_TASKS = {
    "title": "Give the title",
    "registry_id": "Name the registry and the trial's number",
    "registered_on": "Give the date of registration",
    "data_sharing": "Say whether and how the data will be shared",
    "funding": "Name the funders and their role",
    "question": "State the research question",
    "setting": "Describe the setting",
    "eligibility": "State the eligibility criteria",
    "interventions": "Describe what each arm received",
    "measurement": "Say how and when they were measured",
    "sample_size": "Justify the sample size",
    "blinding": "Say who was blinded, and how",
}


class Item(NamedTuple):
    number: str
    topic: str
    covered_in: str = ""
    to_add: str = ""


def list_items(findings: Findings, table_names: Container[str]) -> list[Item]:
    """Return CONSORT's items, and those of each extension that applies to the design."""
    design = findings.design
    items = [
        *_list_methods_items(findings),
        *_list_results_items(findings, table_names),
        Item("29, 30", "Interpretation and limitations", "", "Discuss them"),
    ]
    if design.adapts or design.looks or design.interim_looks:
        items += [
            Item("Adaptive", "The planned adaptations and their rules", _METHODS),
            Item("Adaptive", "Each adaptation, and how inference is adjusted for it", f"{_TIMELINE}, {_METHODS}"),
            Item("Adaptive", "Who could see interim results", _TIMELINE, "Say who held the trial's file"),
        ]
    if len(design.arms) > 2:
        items += [
            Item("Multi-arm", "Each comparison, and the adjustment for multiplicity", f"{_OUTCOMES}, {_METHODS}"),
            Item("Multi-arm", "Arms that stopped, and why", _TIMELINE, "Say why these arms were compared"),
        ]
    if design.clustered:
        has_icc = "effects" in table_names and findings.analysis and findings.analysis.outcomes[0].icc is not None
        items += [
            Item("Cluster", "Clusters and members at each step", _FLOW),
            Item("Cluster", "The intraclass correlation", _OUTCOMES if has_icc else "", "" if has_icc else "Report it"),
            Item(
                "Cluster",
                "Rationale for clusters, and consent",
                "",
                "Give the reasons, and say whether members were listed before allocation",
            ),
        ]
    return items


def _list_methods_items(findings: Findings) -> list[Item]:
    """Return items 1 to 21, which cover the title, open science, the introduction and the methods."""
    design, description = findings.design, findings.description

    def build_described_item(number: str, topic: str, *fields: str, remaining_task: str = "") -> Item:
        """Return an item that the description's `fields` answer."""
        empty_fields = [name for name in fields if not getattr(description, name)]
        if "interventions" in fields and len(description.interventions) < len(design.arms):
            empty_fields = ["interventions"]
        to_add = ". ".join(_FIELD_TASKS[name] for name in empty_fields) or remaining_task
        return Item(number, topic, _STUDY if any(getattr(description, name) for name in fields) else "", to_add)

    rationale = get_sample_size_rationale(design, description)
    return [
        build_described_item("1", "Title and abstract", "title", remaining_task="Write a structured abstract"),
        build_described_item("2", "Registration", "registry_id", "registered_on"),
        Item("3", "Access to the protocol", "", "Publish it, and say where"),
        build_described_item("4", "Data sharing", "data_sharing"),
        build_described_item(
            "5", "Funding and conflicts of interest", "funding", remaining_task="Declare any conflicts"
        ),
        build_described_item("6, 7", "Background and objectives", "question", remaining_task="Give the background"),
        Item("8", "Public involvement", "", "Say how subjects or the public shaped the trial"),
        Item("9", "Design", _METHODS),
        Item("10", "Changes to the protocol", _TIMELINE, "Add any that were not logged"),
        build_described_item("11", "Setting", "setting"),
        build_described_item("12", "Eligibility", "eligibility"),
        build_described_item("13", "Intervention and comparator", "interventions"),
        build_described_item("14", "How outcomes were measured", "measurement"),
        Item(
            "15, 27",
            "Harms",
            "Harms" if findings.harms else "",
            "Say how they were sought" if findings.harms else "Say how they were sought, and report them",
        ),
        Item(
            "16",
            "Sample size, interim analyses and stopping rules",
            _METHODS,
            "" if rationale else _FIELD_TASKS["sample_size"],
        ),
        Item(
            "17, 18",
            "Sequence generation and allocation concealment",
            _METHODS,
            "Describe both for the arms that were given elsewhere" if findings.status.recorded else "",
        ),
        Item("19", "Who enrolled subjects", "", "Say who, and whether they could reach the seed"),
        build_described_item("20", "Blinding", "blinding"),
        Item("21", "Statistical methods", _METHODS),
    ]


def _list_results_items(findings: Findings, table_names: Container[str]) -> list[Item]:
    """Return items 22 to 28, which cover the results."""
    pending_task = "" if findings.status.recommendation else "Finish the trial"
    results_task = pending_task or ("Unblind the trial" if findings.status.blinded else "")
    baselines_section = "Baseline balance" if findings.analysis else "Baseline characteristics"
    further_sections = (
        "Effects by subgroup, Sensitivity analyses" if "subgroups" in table_names else "Sensitivity analyses"
    )
    return [
        Item(
            "22",
            "Participant flow and attrition",
            f"{_FLOW}, Attrition" if "attrition" in table_names else _FLOW,
            "" if findings.flow.excluded else "Add how many were screened",
        ),
        Item("23", "Dates, and why the trial ended", _TIMELINE, pending_task),
        Item(
            "24",
            "Delivery of the interventions",
            "Effects of take-up" if "take_up" in table_names else "",
            "Report what was delivered, and any other care",
        ),
        Item(
            "25",
            "Baselines",
            baselines_section if "balance" in table_names else "",
            "" if findings.design.baselines else "Tabulate who took part",
        ),
        Item("26", "Outcomes and estimates", _OUTCOMES if "effects" in table_names else "", results_task),
        Item("28", "Ancillary analyses", further_sections if "sensitivity" in table_names else "", results_task),
    ]
