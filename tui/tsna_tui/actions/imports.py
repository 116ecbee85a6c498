"""Actions that import a roster or outcomes, or that link a survey form to import from."""

from collections.abc import Sequence
from pathlib import Path

import tsna_sdk
from tsna_sdk import Experiment, Intake, Message, Problem, Progress
from tsna_sdk.model.design_syntax import parse_pairs
from tsna_sdk.model.formatting import format_lines, quote_text
from tsna_tui.actions import ActionResult
from tsna_tui.import_options import ImportValues, parse_import_options
from tsna_tui.parsing import parse_kept_columns


def import_roster(
    trial: Experiment,
    path: Path,
    import_values: ImportValues,
    *,
    count: int | None,
    output_path: Path | None,
    keep: Sequence[str] | None,
    overwrite: bool,
    dry_run: bool,
    assigned: str | None = None,
    kit: str | None = None,
    reason: str | None = None,
    assigned_on: str | None = None,
    progress: Progress | None = None,
) -> ActionResult[tsna_sdk.tables.RosterResult]:
    """Allocate a roster or record its arms, and write the allocation list to any `output_path`."""
    result = tsna_sdk.tables.import_roster(
        trial,
        path,
        parse_import_options(trial.design, import_values),
        count=count,
        assigned=assigned,
        kit=kit,
        reason=reason,
        assigned_on=assigned_on,
        out=output_path,
        keep=parse_kept_columns(keep),
        overwrite=overwrite,
        dry_run=dry_run,
        progress=progress,
    )
    return ActionResult(result, str(result))


def import_outcomes(
    trial: Experiment,
    path: Path,
    import_values: ImportValues,
    *,
    correct: str | None,
    skip_problems: bool,
    dry_run: bool,
    progress: Progress | None = None,
) -> ActionResult[Intake]:
    """Import a table of outcomes. The message has the counts, without the notes or the problems."""
    intake = tsna_sdk.tables.import_outcomes(
        trial,
        path,
        parse_import_options(trial.design, import_values),
        correct=correct,
        dry_run=dry_run,
        skip_problems=skip_problems,
        progress=progress,
    )
    return ActionResult(intake, f"{'Imported' if intake.written else 'Would import'}: {intake}.")


def _get_shared_message(problem: Problem) -> str:
    """Return the message without its leading id, if it suggests an option, which would fix every such row."""
    message = problem.message
    if not (problem.subject and isinstance(message, Message) and message.remedies):
        return message
    label, *parts = message.parts
    is_label = isinstance(label, str) and quote_text(problem.subject) in label and label.endswith(": ")
    return Message(*parts) if is_label else message


def format_problems(intake: Intake, max_count: int = 30) -> Message:
    """List the problems, with the rows that share a message on one line, so that they do not hide the others."""
    groups: dict[str, list[Problem]] = {}
    for problem in intake.problems:
        groups.setdefault(_get_shared_message(problem), []).append(problem)
    problems = []
    for message, group in groups.items():
        rows = tuple(sorted({row for problem in group for row in problem.rows}))
        problems.append(Problem(rows, None, message) if len(group) > 1 else group[0])
    return format_lines(problems, max_count)


def link_form(
    trial: Experiment, url: str, import_values: ImportValues, *, name: str | None, roster: bool, renamed: Sequence[str]
) -> ActionResult[tsna_sdk.sync.Link]:
    """Store a link to a survey form. `renamed` has an `OLD=NEW` pair for each renamed question."""
    options = parse_import_options(trial.design, import_values)
    link = tsna_sdk.sync.link(trial, url, options, name=name, roster=roster, renamed=parse_pairs(renamed, "OLD=NEW"))
    return ActionResult(link, f"Linked {link}.")
