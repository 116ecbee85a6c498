"""Actions on the trial as a whole: its budget, stages, notes and description."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tsna_sdk import Description, Experiment, Recommendation, Status
from tsna_tui.actions import ActionResult


def set_budget(trial: Experiment, budget: int, reason: str) -> ActionResult[Status]:
    trial.set_budget(budget, reason=reason)
    return ActionResult(trial.status(), f"The budget is {budget:,}.")


def set_funds(trial: Experiment, funds: float, reason: str) -> ActionResult[Status]:
    trial.set_funds(funds, reason=reason)
    status = trial.status()
    return ActionResult(status, f"{status.spending} The funds pay for about {status.budget:,} subjects in all.")


def close_enrollment(trial: Experiment, reason: str) -> ActionResult[Status]:
    trial.close_enrollment(reason=reason)
    return ActionResult(trial.status(), "Enrollment is closed.")


def close_pilot(trial: Experiment, reason: str) -> ActionResult[Status]:
    trial.close_pilot(reason=reason)
    status = trial.status()
    return ActionResult(status, status.explanation)


def finish_trial(trial: Experiment, reason: str) -> ActionResult[Recommendation]:
    recommendation = trial.finish(reason=reason)
    return ActionResult(recommendation, recommendation.sentence)


def add_note(trial: Experiment, text: str, subject: str | None = None) -> ActionResult[Status]:
    trial.add_note(text, subject=subject)
    return ActionResult(trial.status(), "Noted.")


def describe_study(
    trial: Experiment,
    fields: Mapping[str, Any],
    interventions: Mapping[str, str],
    source: Path | None,
    reason: str | None,
) -> ActionResult[Description]:
    """Update the description from the TOML file `source`, overridden by `fields` and, by arm, by `interventions`."""
    file_fields = Description.read_toml(source) if source else {}
    merged_fields = {**file_fields, **fields}
    if interventions:
        file_interventions = file_fields.get("interventions")
        if not isinstance(file_interventions, dict):
            file_interventions = {}
        merged_fields["interventions"] = {**file_interventions, **interventions}
    previous_description = trial.describe()
    description = trial.describe(reason=reason, **merged_fields)
    has_changed = description != previous_description
    return ActionResult(description, "Saved the description." if has_changed else "Nothing changed.")
