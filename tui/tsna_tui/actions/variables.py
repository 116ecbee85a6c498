"""Actions that amend the design, or import baselines after the allocation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tsna_sdk
from tsna_sdk import Design, DesignAmended, Experiment, Intake, Progress
from tsna_sdk.model.formatting import format_count
from tsna_tui.actions import ActionResult
from tsna_tui.import_options import ImportValues, parse_import_options


def amend_design(trial: Experiment, changes: Mapping[str, Any], reason: str) -> ActionResult[Design]:
    """Call `amend_design` with the arguments in `changes`, and say what changed."""
    sequence = trial.status().sequence
    design = trial.amend_design(**changes, reason=reason)
    event = next((event for event in trial.events(sequence) if isinstance(event, DesignAmended)), None)
    if event is None:
        return ActionResult(design, "Nothing changed: the design already declares that.")
    sentences = [f"Amended the design, {event.summary}."]
    if event.after_view:
        sentences.append("The results had been viewed, and the report will say so.")
    if trial.status().sites:
        sentences.append("Each site learns of it when its file is reissued.")
    return ActionResult(design, " ".join(sentences))


def import_baselines(
    trial: Experiment,
    path: Path,
    import_values: ImportValues,
    *,
    reason: str | None,
    correct: str | None,
    skip_problems: bool,
    dry_run: bool,
    progress: Progress | None = None,
) -> ActionResult[Intake]:
    """Import a table of baselines. The message has the counts, without the notes or the problems."""
    intake = tsna_sdk.tables.import_baselines(
        trial,
        path,
        parse_import_options(trial.design, import_values),
        reason=reason,
        correct=correct,
        dry_run=dry_run,
        skip_problems=skip_problems,
        progress=progress,
    )
    counts = [f"{intake.new:,} new", f"{intake.unchanged:,} unchanged", format_count(len(intake.problems), "problem")]
    if intake.corrected:
        counts.insert(1, f"{intake.corrected:,} corrected")
    return ActionResult(intake, f"{'Imported' if intake.written else 'Would import'} baselines: {', '.join(counts)}.")
