"""A trial's conduct as tidy tables. They omit free text, which could name a subject or an operator."""

from dataclasses import asdict, replace
from typing import Any

from tsna_sdk.report.findings import Findings


def build_conduct_tables(findings: Findings) -> dict[str, list[dict[str, Any]]]:
    """Return the tables that have rows, by name."""
    flow = findings.flow
    tables: dict[str, list[dict[str, Any]]] = {
        "flow": [
            {"arm": arm, "randomized": counts.randomized, **asdict(counts), "excluded_in_all": flow.excluded}
            for arm, counts in flow.arms.items()
        ],
        "members": [{"arm": arm, **asdict(counts)} for arm, counts in findings.members.items()],
        "timeline": [
            {"date": entry.date, "allocated": entry.allocated, "event": entry.summary, "count": entry.repeat_count}
            for entry in findings.timeline
        ],
        "deviations": [
            {"kind": kind, "arm": arm, "count": count}
            for kind, counts_by_arm in findings.deviations.reported_counts.items()
            for arm, count in counts_by_arm.items()
        ],
    }
    # The first rows of the harms are totals, and the others have free-text terms.
    harms = findings.harms and replace(findings.harms, rows=tuple(row for row in findings.harms.rows if not row.group))
    for name, table in (("harms", harms), ("visit_windows", findings.visit_windows)):
        if table:
            fields, *records = table.iter_records()
            tables[name] = [dict(zip(map(str, fields), record, strict=True)) for record in records]
    return {name: rows for name, rows in tables.items() if rows}
