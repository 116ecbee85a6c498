"""The dialogs that write the trial's documents, or that verify, copy and merge its file."""

from datetime import date
from pathlib import Path
from typing import Any

from tsna_sdk import Experiment, Merge, MergeRefused, Message, Progress, Status, TrialDamaged, Verification
from tsna_sdk.model.formatting import format_lines
from tsna_tui.actions import ActionResult
from tsna_tui.actions import files as file_actions
from tsna_tui.console.dialogs.analysis import create_analysis_dialog
from tsna_tui.console.dialogs.factories import create_action_dialog, create_save_dialog, resolve_path
from tsna_tui.console.dialogs.forms import ActionDialog, CautiousDialog, Row
from tsna_tui.console.dialogs.trial import INTERIM_VIEW_COST, create_interim_row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import TextField, create_yes_no_choice

MAX_LISTED_CONFLICTS = 6


def create_export_dialog(session: Session, status: Status) -> ActionDialog:
    intro = "Use .csv, .xlsx or .dta for the subjects, or .jsonl for the log."
    return create_save_dialog(
        session, "Export the data", intro, ".csv", file_actions.export_data, reports_progress=True
    )


def create_report_dialog(session: Session, status: Status) -> ActionDialog:
    """Create the report dialog, which offers an interim analysis until the trial has finished."""
    rows: dict[str, Any] = {}
    intro = "The report is one web page, to print or send."
    if status.blinded:
        intro += " It pools the arms while the trial is blinded."
    elif not status.recommendation:
        rows["interim"] = create_interim_row()
        intro = f"{INTERIM_VIEW_COST}\n\n{intro}"
    hints = {False: "Corrections are only counted", True: "Corrections have their ids and values"}
    rows["details"] = Row("Details", create_yes_no_choice(), hints)
    return create_save_dialog(session, "Write the report", intro, ".html", file_actions.write_report, **rows)


def create_protocol_dialog(session: Session, status: Status) -> ActionDialog:
    intro = "Use .md for text, or .html for a page to print."
    return create_save_dialog(session, "Write the protocol", intro, "-protocol.md", file_actions.write_protocol)


def create_package_dialog(session: Session, status: Status) -> ActionDialog:
    def write_package(trial: Experiment, name: str) -> ActionResult[Path]:
        return file_actions.write_package(trial, resolve_path(trial, name))

    intro = "The data under neutral ids, with the protocol, tables, figures and an R script that reproduces them."
    rows = {"name": Row("New directory", TextField(f"{session.trial.path.stem}-replication"))}
    return create_action_dialog(session, "Package the results", intro, rows, write_package)


def create_backup_dialog(session: Session, status: Status) -> ActionDialog:
    intro = "A verified copy, best kept on another disk. It cannot allocate."
    suffix = f"-{date.today()}.tsna"
    return create_save_dialog(session, "Save a backup", intro, suffix, file_actions.write_backup, reports_progress=True)


def create_restore_dialog(session: Session, status: Status) -> ActionDialog:
    def restore_backup(backup: Experiment, path: Path, overwrite: bool, progress: Progress) -> ActionResult[Any]:
        return file_actions.restore_backup(backup.path, path, overwrite, progress)

    intro = "This makes a trial that can allocate. Do it only if the trial itself is lost or damaged."
    suffix = "-restored.tsna"
    return create_save_dialog(session, "Restore this backup", intro, suffix, restore_backup, reports_progress=True)


def create_confirm_restore_dialog(session: Session, status: Status) -> ActionDialog:
    intro = "Confirm this only if no arm was given out after the backup was made, or if all such arms are entered."
    return create_action_dialog(session, "Confirm the restore", intro, {}, file_actions.confirm_restore, CautiousDialog)


def create_verify_dialog(session: Session) -> ActionDialog:
    """Create the verification dialog, which stays open to show a failure."""

    def verify_trial(trial: Experiment, repair: bool, progress: Progress) -> ActionResult[Verification]:
        result = file_actions.verify_trial(trial, repair, progress)
        if not result.data:
            raise TrialDamaged(result.data)
        return result

    intro = "This recomputes every allocation and result from the seed and the log."
    hints = {False: "Nothing is changed", True: "Rebuild the derived tables from the log"}
    rows = {"repair": Row("Repair", create_yes_no_choice(), hints)}
    return create_action_dialog(session, "Verify the trial", intro, rows, verify_trial, reports_progress=True)


def create_merge_dialog(session: Session, path: Path) -> ActionDialog:
    """Create the merge dialog. It stays open to show any conflicts, and submitting it again only closes it."""
    result: ActionResult[Merge] | None = None

    def merge_once(trial: Experiment, progress: Progress) -> ActionResult[Merge]:
        nonlocal result
        if result is None:
            result = file_actions.merge_file(trial, path, progress)
            if result.data.conflicts:
                conflicts = format_lines(result.data.conflicts, MAX_LISTED_CONFLICTS)
                raise MergeRefused(Message(result.message, " Esc closes. These conflicts need review:\n", conflicts))
        return result

    intro = f"This merges the entries in {path.name}, and cannot be undone."
    return create_action_dialog(session, "Merge a file", intro, {}, merge_once, reports_progress=True)


FILE_DIALOGS = {
    "export": create_export_dialog,
    "report": create_report_dialog,
    "protocol": create_protocol_dialog,
    "analyze": create_analysis_dialog,
    "package": create_package_dialog,
    "backup": create_backup_dialog,
    "restore": create_restore_dialog,
    "confirm_restore": create_confirm_restore_dialog,
}
