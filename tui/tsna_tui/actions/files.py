"""Actions that write the trial's documents, or that verify, copy, restore and merge its file."""

from pathlib import Path

import tsna_sdk
from tsna_sdk import Experiment, Merge, Message, Progress, Restoration, ServerAddress, Status, Verification
from tsna_tui.actions import ActionResult, create_path_result
from tsna_tui.messages import ERASURE_ADVICE


def export_data(
    trial: Experiment, path: Path, overwrite: bool, progress: Progress | None, with_seed: bool = False
) -> ActionResult[Path]:
    tsna_sdk.tables.export(trial, path, with_seed=with_seed, overwrite=overwrite, progress=progress)
    return create_path_result(path)


def write_report(
    trial: Experiment, path: Path, overwrite: bool, details: bool, interim: bool = False
) -> ActionResult[Path]:
    tsna_sdk.report.write_report(trial, path, interim=interim, details=details, overwrite=overwrite)
    if interim or trial.status().stage == "finished":
        return create_path_result(path)
    return ActionResult(path, f"Wrote {path}. It has no recommendation, because the trial has not finished.")


def write_protocol(trial: Experiment, path: Path, overwrite: bool) -> ActionResult[Path]:
    return create_path_result(tsna_sdk.report.write_protocol(trial, path, overwrite=overwrite))


def write_package(trial: Experiment, path: Path) -> ActionResult[Path]:
    tsna_sdk.report.write_package(trial, path)
    return create_path_result(path)


def verify_trial(
    trial: Experiment, repair: bool, progress: Progress | None, fingerprint: str | None = None
) -> ActionResult[Verification]:
    """Verify the trial. A failure is returned, and its data are false."""
    verification = trial.verify(repair=repair, fingerprint=fingerprint, progress=progress)
    return ActionResult(verification, str(verification))


def write_backup(
    trial: Experiment, path: Path, overwrite: bool, progress: Progress | None
) -> ActionResult[Verification]:
    verification = trial.backup(path, overwrite=overwrite, progress=progress)
    return ActionResult(verification, Message(f"Wrote {path}. ", verification))


def restore_backup(
    backup: Path | ServerAddress, path: Path | ServerAddress, overwrite: bool, progress: Progress | None
) -> ActionResult[Restoration]:
    with Experiment.restore(backup, path, overwrite=overwrite, progress=progress) as trial:
        assert trial.restoration
        return ActionResult(trial.restoration, f"Wrote {path}. {trial.restoration}")


def confirm_restore(trial: Experiment) -> ActionResult[Status]:
    trial.confirm_restore()
    return ActionResult(trial.status(), "Confirmed that the trial lacks no arm that was given out.")


def merge_file(trial: Experiment, path: Path, progress: Progress | None) -> ActionResult[Merge]:
    """Merge a site's file or a copy, and warn if that changes a finished trial's result."""
    previous_recommendation = trial.status().recommendation
    merge = trial.merge(path, progress=progress)
    has_changed = previous_recommendation and previous_recommendation != trial.status().recommendation
    warning = " The result has changed, so write any report again." if has_changed else ""
    if merge.withdrawals:
        warning += f" If a withdrawal erased data, they are erased here too. {ERASURE_ADVICE}"
    return ActionResult(merge, Message(merge, ".", warning))
