"""Commands that verify, back up, restore and merge trials."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, confirm

from tsna_sdk import Experiment
from tsna_sdk.model.formatting import format_lines
from tsna_tui.actions import files as file_actions
from tsna_tui.cli.contexts import guard_output_file, open_for_update
from tsna_tui.cli.next_steps import print_next_steps
from tsna_tui.cli.options import File, Json, Operator, declare_flag
from tsna_tui.cli.output import has_terminal, print_error, print_result, print_text, print_warning, show_progress
from tsna_tui.cli.shell import format_command


def verify_trial(
    file: File,
    fingerprint: Annotated[str | None, Option(help="Also check the log against this earlier fingerprint.")] = None,
    repair: Annotated[bool, declare_flag("--repair", "Rebuild the derived tables from the log.")] = False,
    json: Json = False,
) -> None:
    """Recompute every allocation and result from the seed and the log, and compare them.

    Example: tsna verify maize.tsna
    """
    with Experiment.open(file) as trial, show_progress("Verifying") as progress:
        result = file_actions.verify_trial(trial, repair, progress, fingerprint)
    if json or result.data:
        print_result(result, json)
    if not result.data:
        print_error(result.message)
        raise Exit(1)
    if not json:
        print_text("Next: send the fingerprint to a colleague. It identifies the log's current contents.", "dim")


def write_backup(
    file: File,
    out: Annotated[Path, Argument(help="The backup's path.")],
    overwrite: Annotated[bool, declare_flag("--overwrite", "Replace an earlier backup.")] = False,
    json: Json = False,
) -> None:
    """Write a verified backup. It cannot allocate until it is restored.

    Example: tsna backup maize.tsna maize-backup.tsna
    """
    with guard_output_file(out), Experiment.open(file) as trial, show_progress("Copying and checking") as progress:
        result = file_actions.write_backup(trial, out, overwrite, progress)
    print_result(result, json)
    if not json:
        print_text("Next: keep it on another disk. It holds the seed, so share work by `tsna site` instead.", "dim")


def restore_backup(
    backup: Annotated[Path, Argument(help="The backup.")],
    file: File,
    overwrite: Annotated[
        bool, declare_flag("--overwrite", "Replace a damaged trial, which is kept under another name.")
    ] = False,
    json: Json = False,
) -> None:
    """Restore a lost or damaged trial from a backup.

    Example: tsna restore maize-backup.tsna maize.tsna
    """
    with guard_output_file(file), show_progress("Verifying the backup") as progress:
        result = file_actions.restore_backup(backup, file, overwrite, progress)
    print_result(result, json)
    if json:
        return
    with Experiment.open(file) as trial:
        if trial.restore_warning:
            print_text("Next: merge each site's file, and enter any later arms. If there are none:", "dim")
            print_text(f"  {format_command('confirm-restore', file)}", "dim")
        else:
            print_next_steps(trial, file)


def confirm_restore(file: File, operator: Operator = None, json: Json = False) -> None:
    """Confirm that a restored trial lacks no arm that was given out after its backup.

    Example: tsna confirm-restore maize.tsna
    """
    with open_for_update(file, operator, json) as trial:
        print_result(file_actions.confirm_restore(trial), json)


def check_restore_confirmed(trial: Experiment) -> None:
    """Warn before an allocation in a restored trial that may lack arms. On a terminal, ask whether to continue."""
    if warning := trial.restore_warning:
        print_warning(warning)
        if has_terminal():
            confirm("Allocate anyway?", abort=True, err=True)


def merge_file(
    file: File,
    copy: Annotated[Path, Argument(help="A site's file, or a copy of the trial.")],
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Merge the entries from a site's file, or from a copy.

    Example: tsna merge maize.tsna north.tsna
    """
    with open_for_update(file, operator, json) as trial:
        with show_progress("Verifying the copy") as progress:
            result = file_actions.merge_file(trial, copy, progress)
        print_result(result, json)
    if conflicts := result.data.conflicts:
        print_error("These conflicts need review. Everything else was merged.\n", format_lines(conflicts, 200))
        raise Exit(1)
