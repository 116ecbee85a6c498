"""The titles and availability of the console's actions."""

from typing import NamedTuple

from tsna_sdk import Status
from tsna_tui.console.session import Session


class ActionInfo(NamedTuple):
    title: str
    help: str
    key: str = ""
    """Its shortcut in the Files tab: a capital letter other than F."""


FILE_ACTION_GROUPS = {
    "Import": {
        "roster": ActionInfo("Allocate a roster", "Randomize a table of subjects, and write their arms", "R"),
        "import": ActionInfo("Import outcomes", "From ODK, Kobo, REDCap, Excel, Stata, SPSS and more", "I"),
        "baselines": ActionInfo("Import baselines", "Measured before treatment, but entered later", "N"),
        "link": ActionInfo("Link a form", "On ODK Central, KoboToolbox or REDCap, once", "L"),
        "sync": ActionInfo("Sync", "Pull the linked forms' submissions", "Y"),
    },
    "Export and publish": {
        "export": ActionInfo("Export the data", "The subjects, as CSV, xlsx or Stata; the log", "E"),
        "describe": ActionInfo("Describe the study", "Title, question, eligibility, ethics and more", "D"),
        "protocol": ActionInfo("Write the protocol", "The study and its rules, as registries ask", "P"),
        "report": ActionInfo("Write the report", "One web page, fit to print and send to a funder", "W"),
        "analyze": ActionInfo("Write tables, figures", "For LaTeX and Word, with R and Stata scripts", "A"),
        "package": ActionInfo("Package the results", "Data, tables, figures and an R script, to publish", "K"),
    },
    "Sites and copies": {
        "site": ActionInfo("Issue a site file", "For another laptop to enroll or record in, offline", "S"),
        "merge": ActionInfo("Merge a file", "Add the entries from a site's file, or from a copy", "M"),
        "kits": ActionInfo("Print the kits", "A sealed site's packing list, or its envelope cards", "T"),
    },
    "Back up and verify": {
        "backup": ActionInfo("Save a backup", "A verified copy, to keep on another disk", "B"),
        "verify": ActionInfo("Verify the trial", "Check every allocation and result against the log", "V"),
        "restore": ActionInfo("Restore this backup", "Replace a lost or damaged trial", "O"),
    },
}
FILE_ACTIONS = {name: action for group in FILE_ACTION_GROUPS.values() for name, action in group.items()}
ACTIONS = {
    "undo": ActionInfo("Undo the last entry", "Offers the amendment that reverts it"),
    "amend": ActionInfo("Amend: rename a subject, or fix a baseline", "Its arm stays"),
    "void": ActionInfo("Void: delete a subject allocated in error", "Its slot returns to the budget"),
    "withdraw": ActionInfo("Withdraw a subject", "Permanently, as when consent is withdrawn"),
    "exclude": ActionInfo("Exclude someone at screening", "Counted in the report, and never allocated"),
    "readmit": ActionInfo("Readmit someone who was excluded", "So that the id can be allocated"),
    "amend_design": ActionInfo("Amend the design", "Add or change an outcome, a covariate or subgroups"),
    "set_budget": ActionInfo("Change the budget", "Change the sample size or the funds, or reopen enrollment"),
    "close_enrollment": ActionInfo("Close enrollment", "Stop allocating, and continue with follow-up"),
    "reveal": ActionInfo("Unblind a subject, in an emergency", "At a sealed site. It is logged"),
    "reveal_all": ActionInfo("End the blinding", "Permanently, once its data are final. It is logged"),
    "write_off": ActionInfo("Write off a site's file", "When it is lost. Its slots return to the budget"),
    "interim": ActionInfo(
        "Show or hide the interim analysis", "The effect so far. Viewing it is logged, and can bias enrollment"
    ),
    "monitor": ActionInfo("Run a planned interim analysis", "Write the monitoring committee's closed and open reports"),
    "close_pilot": ActionInfo("Close the pilot", "Set the allocation from the outcomes so far"),
    "extend_pilot": ActionInfo("Extend the pilot", "Keep enrolling at equal shares while its outcomes are due"),
    "finish": ActionInfo("Finish the trial", "Finish now, and mark the pending outcomes as missing"),
    "confirm_restore": ActionInfo("Confirm the restore", "No arm was given out after the backup"),
    "open_output": ActionInfo("Open the last written file", "In the program for its type"),
    "adverse_event": ActionInfo("Record an adverse event", "A harm to a subject, serious or not"),
    "adverse_events": ActionInfo("List the adverse events", "To acknowledge, correct, retract or export them"),
    "due_visits": ActionInfo("List who is due or overdue", "By site, with an export for the field team"),
    "note": ActionInfo("Add a note", "A remark or a protocol deviation, for the log and the report"),
} | FILE_ACTIONS
_HOME_ONLY_ACTIONS = (
    "interim",
    "monitor",
    "amend_design",
    "report",
    "protocol",
    "describe",
    "analyze",
    "package",
    "merge",
    "site",
    "kits",
    "write_off",
)
_ACTIONS_BY_ARM = ("interim", "analyze", "package")
_ALLOCATING_ACTIONS = ("site", "write_off")


def get_unavailable_reason(name: str, session: Session, status: Status | None) -> str | None:
    """Return why the action `name` is unavailable, or None if it is available."""
    if status is None:
        return None if name == "verify" else "The trial's file cannot be read just now."
    if status.site and name in _HOME_ONLY_ACTIONS:
        return status.unavailable["finish"]
    if name == "reveal_all" and not status.blinded:
        return "Only a blinded trial's home file can be unblinded."
    if status.blinded and name == "interim" and status.monitoring and not status.recommendation:
        return "The trial is blinded. For a planned interim analysis, press ctrl+p, and type planned."
    if status.blinded and name in _ACTIONS_BY_ARM:
        return "The trial is blinded, so it shows nothing by arm. End the blinding is under ctrl+p."
    if session.is_backup and name in _ALLOCATING_ACTIONS:
        return "A backup allocates only once it is restored."
    if name == "open_output" and not session.written_paths:
        return "No file has been written since the console was opened. 7 Files lists the earlier ones."
    if name == "baselines" and not session.design.baselines:
        return "The design has no baseline. Add one with Amend the design, under ctrl+p."
    if name == "write_off" and not status.sites:
        return "No site's file has been issued."
    if name in ("kits", "reveal") and not any(site and site.sealed for site in (status.site, *status.sites.values())):
        return "No site is sealed."
    if name == "restore" and not session.is_backup:
        return "This file is the trial itself. To restore a backup, open that."
    if name == "confirm_restore" and not session.restore_warning:
        return "This trial has no restore to confirm."
    if name == "monitor" and not (status.monitoring and (status.monitoring.is_due or status.monitoring.completed)):
        return str(status.monitoring or "The design has no planned interim analyses.")
    if name == "package" and not status.recommendation:
        return "A replication package is for a finished trial."
    if name == "interim" and status.recommendation:
        return "The trial has finished. Press 6 for its result."
    return next((reason for action, reason in status.unavailable.items() if action == name), None)
