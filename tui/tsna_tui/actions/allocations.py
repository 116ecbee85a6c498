"""The action that allocates one subject."""

from collections.abc import Mapping, Sequence
from typing import Any

from tsna_sdk import Allocation, Experiment
from tsna_sdk.model.formatting import describe_former_id
from tsna_tui.actions import ActionResult


def allocate_subject(
    trial: Experiment,
    subject: str | None,
    stratum_levels: Sequence[str],
    baselines: Mapping[str, Any] | None,
    extend_pilot: bool,
    members: Sequence[str] = (),
) -> ActionResult[Allocation]:
    """Allocate `subject` in the stratum that crosses `stratum_levels`. The message warns of a former id, if any."""
    allocation = trial.allocate(
        subject,
        stratum="/".join(stratum_levels) or None,
        baseline=baselines,
        members=members,
        extend_pilot=extend_pilot,
    )
    return ActionResult(allocation, describe_former_id(subject, allocation.subject) if subject else "")
