"""Formats the SDK's remedies as the console's keys and field labels."""

from collections.abc import Mapping

from tsna_sdk import Message, Remedy
from tsna_tui.import_options import IMPORT_OPTIONS
from tsna_tui.messages import sanitize_lines

FIELD_LABELS = {name: option.label for name, option in IMPORT_OPTIONS.items()} | {
    "count": "Wave size",
    "assigned": "Arm column",
    "assigned_on": "Date given",
    "kit": "Kit column",
    "reason": "Reason",
    "interim": "Interim",
    "correct": "Correct",
    "skip_problems": "Skip problems",
    "keep": "Keep columns",
    "overwrite": "Replace",
    "renamed": "Renamed",
    "out": "Save list as",
}
"""The labels of the dialogs' fields, by the SDK's keyword."""
_CALL_LABELS = {
    "record": "3 Record",
    "amend_design": "Amend the design, under ctrl+p",
    "record_baselines": "Import baselines with Correct, under 7 Files",
    "correct": "c under 4 Subjects",
    "close_pilot": "c on the dashboard",
    "mark_missing": "m under 4 Subjects",
    "amend": "e under 4 Subjects",
    "void": "v under 4 Subjects",
    "withdraw": "w under 4 Subjects",
    "readmit": "Readmit, under ctrl+p",
    "set_budget": "b on the dashboard",
    "set_funds": "b on the dashboard",
    "close_enrollment": "Close enrollment, under ctrl+p",
    "issue_site": "Issue a site file, under 7 Files",
    "reveal_all": "End the blinding, under ctrl+p",
    "write_off": "w under 8 Sites",
    "link": "Link a form, under 7 Files",
    "mark_pending": "p under 4 Subjects",
    "confirm_restore": "Confirm the restore, under ctrl+p",
    "record_allocations": "Allocate a roster with Arm column, under 7 Files",
    "merge": "Merge, under 7 Files",
    "restore": "Restore, under the backup's 7 Files",
    "verify": "Verify with Repair, under 7 Files",
}


def _format_option(name: str, value: object) -> str:
    """Format an option as its field's label and, unless the user must supply it, its value."""
    label = FIELD_LABELS.get(name, name)
    if isinstance(value, Mapping):
        return f"{label}: {'; '.join(f'{column}={item}' for column, item in value.items())}"
    if name == "id" and isinstance(value, list) and len(value) > 1:
        return f"{label}: {value[-1]} with Id prefix: {', '.join(value[:-1])}"
    if isinstance(value, list):
        return f"{label}: {', '.join(map(str, value))}"
    return label if value is ... or value is True else f"{label}: {value}"


def _format_remedy(remedy: Remedy) -> str:
    if remedy.call:
        return _CALL_LABELS.get(remedy.call, remedy.call)
    return " and ".join(_format_option(name, value) for name, value in remedy.options.items())


def format_for_console(text: object) -> str:
    """Convert `text` to a printable string, with its remedies as keys and field labels."""
    return sanitize_lines(Message(text).worded(_format_remedy))
