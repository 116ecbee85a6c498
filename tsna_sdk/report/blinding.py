"""Describes a trial's blinding, and builds the parts of a report that pools its arms."""

from collections.abc import Sequence

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.blinding import BlindingEnded
from tsna_sdk.model.design import Design
from tsna_sdk.model.display import notes
from tsna_sdk.model.display.cells import build_count_cell, build_summary_cell, build_text_cell, build_text_column
from tsna_sdk.model.display.sample import BASELINES_NOTE
from tsna_sdk.model.display.table import Column, Row, Table
from tsna_sdk.model.events import Event
lazy from tsna_sdk.analysis.pooled_baselines import BaselineSummary


def pool_sealed_trial(reader: TrialReader) -> TrialReader:
    """Return a reader that pools the arms while a site is sealed and the trial is unfinished, or else `reader`.

    A count by arm, such as that of the one withdrawal, would tell a site the arm of its subject.
    """
    status = reader.get_status()
    has_sealed_site = any(site.sealed for site in status.sites.values())
    return reader.pool_arms() if has_sealed_site and not status.recommendation else reader


def list_blinding_rules(design: Design) -> list[str]:
    """Describe who is blinded and how, if the design is blinded."""
    if not design.blinded:
        return []
    return [
        "Sites give out numbered kits, and their files hold no arm.",
        "Until the trial is unblinded, the coordinator's screens, exports and reports show no subject's arm and "
        "nothing by arm, apart from the packing list of unused kits. Each emergency unblinding is logged.",
        "The arms are not encrypted, so whoever holds the coordinator's file can read them with a database tool.",
    ]


def describe_blinding(reader: TrialReader) -> list[str]:
    """Describe the blinding, and when it ended."""
    rules = list_blinding_rules(reader.design)
    if event := next(reader.iter_events(["blinding_ended"]), None):
        timing = "before" if is_early_unblinding(reader, event) else "after"
        return [*rules, f"The trial was unblinded on {event.time:%Y-%m-%d}, {timing} it finished."]
    return rules


def is_early_unblinding(reader: TrialReader, event: Event) -> bool:
    """Return whether `event` ended the blinding before the finish."""
    return isinstance(event, BlindingEnded) and (reader.finished_at is None or event.time < reader.finished_at)


def build_baseline_table(design: Design, summaries: Sequence[BaselineSummary]) -> Table:
    """Return the baselines of all arms together."""
    rows = []
    for baseline, category, summary in summaries:
        label = notes.format_baseline_label(design, baseline, category)
        cells = build_text_cell(label), build_summary_cell(summary, bool(category)), build_count_cell(summary.count)
        rows.append(Row(cells))
    columns = build_text_column("Baseline"), Column("All arms", ("count", "mean", "sd")), Column("n", ("n",))
    return Table("Baseline characteristics", columns, tuple(rows), (BASELINES_NOTE,), "baseline")
