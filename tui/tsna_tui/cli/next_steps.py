"""Suggests the commands to run next."""

from pathlib import Path

from tsna_sdk import Design, Experiment, Status
from tsna_sdk.model.formatting import describe_pilot_limit, format_count, format_lines
from tsna_tui.actions import ActionResult
from tsna_tui.cli.output import print_json, print_text
from tsna_tui.cli.shell import format_command
from tsna_tui.messages import BACKUP_ADVICE, describe_next_step, has_default_wave, has_sealed_sites

MAX_LISTED_ADVERSE_EVENTS = 5
MAX_LISTED_PENDING_IDS = 10


def print_next_steps(trial: Experiment, file: Path, uses_tables: bool = False) -> None:
    """Print the next step and its commands, in their table forms if `uses_tables` or after a roster."""
    status = trial.status()
    _print_open_items(trial, status, file)
    print_text(f"Next: {BACKUP_ADVICE if trial.is_backup else describe_next_step(status)}", "dim")
    _print_commands(trial, status, file, uses_tables or _is_last_allocation_a_batch(trial, status))
    if trial.design.factors and status.recommendation and not (status.blinded or status.site):
        print_text(f"For the main effects and interactions:\n  {format_command('analyze', file)}", "dim")


def _print_open_items(trial: Experiment, status: Status, file: Path) -> None:
    """Print any adverse events that await acknowledgment, and the pending ids if only a few remain."""
    if status.unacknowledged_adverse_events:
        _print_unacknowledged_events(trial, file)
    if status.stage in ("waiting", "follow_up") and 0 < status.pending <= MAX_LISTED_PENDING_IDS:
        pending_ids = sorted(subject.subject for subject in trial.subjects(state="pending"))
        print_text(f"Pending: {', '.join(pending_ids)}")


def _print_commands(trial: Experiment, status: Status, file: Path, uses_tables: bool) -> None:
    """Print the commands that apply now, after any limits on a roster."""
    table_commands = _format_table_commands(trial.design, status, file)
    allocate_command, record_command = table_commands if uses_tables else _format_single_commands(trial.design, file)
    if trial.is_backup:
        commands = [record_command, format_command("merge", "TRIAL", file)]
    else:
        commands = _list_commands(status, file, allocate_command, record_command)
    if uses_tables and allocate_command in commands:
        _print_roster_limits(trial.design, status)
    elif not status.allocated and commands == [allocate_command]:
        commands.append(table_commands[0])
    for command in commands:
        print_text(f"  {command}", "dim")


def _print_roster_limits(design: Design, status: Status) -> None:
    if has_default_wave(design, status):
        print_text("A roster takes a quarter of the budget at a time, unless --count is given.", "dim")
    if status.adapts and not (status.allocated or status.site or status.sites):
        print_text(describe_pilot_limit(status.pilot_size), "dim")


def _print_unacknowledged_events(trial: Experiment, file: Path) -> None:
    """Print the serious adverse events that await acknowledgment, and the command for the first."""
    records = [record for record in trial.list_adverse_events() if record.needs_acknowledgment]
    if records:
        print_text(f"To acknowledge: {format_count(len(records), 'serious adverse event')}", "bold")
        print_text(format_lines([f"  {record}" for record in records], MAX_LISTED_ADVERSE_EVENTS))
        options = "--number", str(records[0].number), "--acknowledge"
        print_text(f"  {format_command('adverse-event', file, records[0].subject, *options)}", "dim")


def print_written_path(trial: Experiment, file: Path, result: ActionResult[Path], as_json: bool) -> None:
    """Print the path that an action wrote, and what to do with it."""
    if as_json:
        return print_json({"path": str(result.data)})
    print_text(result.message)
    if result.data.suffix == ".html" and trial.status().stage != "follow_up":
        print_text("Next: open it in a browser, where you can also print it to PDF.", "dim")
    elif result.data.is_dir():
        print_text("Next: check it. In that directory, with R and estimatr, run: Rscript analysis.R", "dim")
    else:
        print_next_steps(trial, file)


def _is_last_allocation_a_batch(trial: Experiment, status: Status) -> bool:
    last_subjects = list(trial.subjects(after=max(status.allocated - 2, 0)))
    return len(last_subjects) > 1 and last_subjects[-1].allocated_at == last_subjects[-2].allocated_at


def _format_table_commands(design: Design, status: Status, file: Path) -> tuple[str, str]:
    """Format the commands that allocate a roster and import outcomes."""
    # Without early stopping or a count, an extended pilot or a wave would take the rest of the budget.
    needs_waves = design.looks and not design.early_stop
    needs_count = status.stage == "waiting" or (needs_waves and status.stage == "adaptive")
    count_option = ["--count", "N"] if needs_count else []
    allocate_command = format_command("allocate", file, "--roster", "TABLE", *count_option, "--out", "LIST.csv")
    return allocate_command, format_command("import", file, "EXPORT")


def _format_single_commands(design: Design, file: Path) -> tuple[str, str]:
    """Format the commands that allocate one subject and record one outcome."""
    allocate_options = ["--stratum", "NAME"] if design.strata else []
    if design.baseline:
        allocate_options += ["--baseline", "NAME=VALUE" if len(design.baselines) > 1 else "VALUE"]
    record_options = ["--member", "ID"] if design.clustered else []
    allocate_command = format_command("allocate", file, "ID", *allocate_options)
    return allocate_command, format_command("record", file, "ID", "VALUE", *record_options)


def _list_commands(status: Status, file: Path, allocate_command: str, record_command: str) -> list[str]:
    """List the commands that apply at the trial's current stage."""
    if status.monitoring and status.monitoring.is_due:
        return [format_command("monitor", file, file.parent / f"{file.stem}-interim-{status.monitoring.completed + 1}")]
    if status.site:
        commands = [allocate_command] if status.site.slots else []
        return [*commands, record_command] if status.pending else commands
    if status.shared_ids:
        return [format_command("amend", file, status.shared_ids[0], "--id", "ID", "--reason", "WHY")]
    if any(site.slots for site in status.sites.values()):
        return [format_command("merge", file, "SITE-FILE")]
    if status.held_up_by:
        return [record_command, format_command("missing", file, status.held_up_by, "--reason", "WHY")]
    match status.stage:
        case "pilot" | "adaptive" if has_sealed_sites(status):
            return [format_command("site", file, "SITE-FILE", "--name", "NAME", "--slots", "N")]
        case "waiting":
            return [
                record_command,
                format_command("missing", file, "ID", "--reason", "WHY"),
                format_command("close-pilot", file, "--reason", "WHY"),
                *([] if status.blinded else [f"{allocate_command} --extend-pilot"]),
            ]
        case "follow_up":
            return [record_command, format_command("finish", file, "--reason", "WHY")]
        case "finished" if status.blinded:
            return [format_command("reveal", file, "--all", "--reason", "WHY")]
        case "finished":
            report_path = file.parent / f"{file.stem}.html"
            overwrite_option = ["--overwrite"] if report_path.exists() else []
            return [format_command("report", file, report_path, *overwrite_option)]
    return [allocate_command, record_command] if status.pending else [allocate_command]
