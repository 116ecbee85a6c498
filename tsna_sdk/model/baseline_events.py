"""The event that stores baselines apart from an allocation."""

from collections.abc import Mapping
from typing import Literal

from tsna_sdk.model.baselines import Value
from tsna_sdk.model.events import ERASED_TEXT, SubjectEvent
from tsna_sdk.model.formatting import format_count, format_exact, format_list
from tsna_sdk.model.ids import get_member_key

BaselinesByMember = dict[str, dict[str, Value | None]]
"""Baselines by name, under each member's id, or under "" for the subject itself."""


class BaselinesRecorded(SubjectEvent):
    """Baselines were stored for an allocated subject, or for the members of a cluster.

    Attributes:
        subject: The subject's id.
        baselines: The values by name, under each member's id, or under an empty id for the subject itself.
        previous: The values that they replaced, in the same form.
        reason: The reason that the user gave, or None if the values came with a roster.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, baseline="kg"), operator="team-a")
        >>> _ = trial.record_baselines({trial.allocate("plot-1").subject: 380}, reason="late data entry")
        >>> print(trial.last_saved())
        team-a recorded the baselines of plot-1 (kg 380): late data entry
    """

    type: Literal["baselines_recorded"] = "baselines_recorded"
    baselines: BaselinesByMember = {}
    previous: BaselinesByMember = {}
    reason: str | None = None

    personal_fields = {"baselines": {}, "previous": {}, "reason": ERASED_TEXT}

    def retain_fields(self, member: str | None) -> Mapping[str, object] | None:
        """Keep the other members' values, and the names of the erased ones, which tell a replay what changed."""
        erased_ids = {key for key in self.baselines if get_member_key(member) in ("", get_member_key(key))}
        if not erased_ids:
            return None
        return {
            field: {key: dict.fromkeys(values) if key in erased_ids else values for key, values in by_member.items()}
            for field, by_member in (("baselines", self.baselines), ("previous", self.previous))
        }

    def _describe_action(self) -> str:
        member_count = sum(map(bool, self.baselines))
        owner = f"{format_count(member_count, 'member')} of {self.subject}" if member_count else self.subject
        values = format_list(f"{name} {format_exact(value)}" for name, value in self.baselines.get("", {}).items())
        action = f"{'corrected' if self.previous else 'recorded'} the baselines of {owner}"
        return action + (f" ({values})" if values else "") + (f": {self.reason}" if self.reason else "")
