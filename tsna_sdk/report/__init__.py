"""The protocol before a trial, and the report, the manuscript's files and the replication package after it."""

lazy from tsna_sdk.report.interim_pages import (
    write_arm_key,
    write_closed_report,
    write_interim_reports,
    write_open_report,
)
lazy from tsna_sdk.report.package import write_analysis, write_package
lazy from tsna_sdk.report.pages import protocol, write_cards, write_description, write_protocol, write_report

__all__ = [
    "protocol",
    "write_analysis",
    "write_arm_key",
    "write_cards",
    "write_closed_report",
    "write_description",
    "write_interim_reports",
    "write_open_report",
    "write_package",
    "write_protocol",
    "write_report",
]
