"""Amendments to a locked design: what they may change, and their event."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Literal

from tsna_sdk.model import design_fields
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidDesign
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_list, join_words, pluralize, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.variables import as_list

type Declaration[V] = str | V | Mapping[str, Any]
"""A variable's name, the variable, or a mapping of its fields."""

# An `Outcome` or a `Covariate` that leaves one of these empty keeps the stored value.
_FIELDS_KEPT_IF_EMPTY = ("label", "unit", "baseline", "family", "components", "per_member", "horizon_days", "due_days")
_PRIMARY_FIXED_FIELDS = ("goal", "binary", "minimum", "maximum", "cap", "horizon_days")


@dataclass(frozen=True)
class DesignChange:
    """The new or changed declarations of one amendment, as `State` stores them."""

    outcomes: tuple[Outcome, ...] = ()
    covariates: tuple[Covariate, ...] = ()
    subgroups: tuple[str, ...] = ()
    time: datetime | None = None
    after_view: bool = False

    def apply_to(self, design: Design) -> Design:
        """Return `design` with each declaration replacing the one of its name, or else appended."""
        return design.replace(
            outcome=list(index_by_key([*design.outcomes, *self.outcomes]).values()),
            baseline=list(index_by_key([*design.covariates, *self.covariates]).values()),
            subgroups=list({match_key(name): name for name in (*design.subgroups, *self.subgroups)}.values()),
        )


class DesignAmended(Event):
    """Outcomes, baselines or subgroups were added to the design, or their declarations were changed.

    Attributes:
        outcomes: The new or changed outcomes.
        covariates: The new or changed baselines.
        subgroups: The new subgroups.
        previous_outcomes: The changed outcomes, as they were.
        previous_covariates: The changed baselines, as they were.
        after_view: Whether anyone had viewed the comparison, or the trial had finished.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.amend_design(add_outcomes=["income"], reason="a second survey")
        >>> print(trial.last_saved())
        team-a amended the design, adding the outcome income: a second survey
    """

    type: Literal["design_amended"] = "design_amended"
    outcomes: tuple[Outcome, ...] = ()
    covariates: tuple[Covariate, ...] = ()
    subgroups: tuple[str, ...] = ()
    previous_outcomes: tuple[Outcome, ...] = ()
    previous_covariates: tuple[Covariate, ...] = ()
    after_view: bool = False
    reason: str

    @property
    def change(self) -> DesignChange:
        """Its declarations, as the trial's state stores them."""
        return DesignChange(self.outcomes, self.covariates, self.subgroups, self.time, self.after_view)

    @property
    def summary(self) -> str:
        """What changed, as in `adding the outcome income`."""
        phrases = []
        for noun, variables, previous in (
            ("outcome", self.outcomes, self.previous_outcomes),
            ("baseline", self.covariates, self.previous_covariates),
        ):
            previous_by_name = {variable.name: variable for variable in previous}
            if added := [variable.name for variable in variables if variable.name not in previous_by_name]:
                phrases.append(f"adding the {pluralize(noun, len(added))} {format_list(added)}")
            phrases += [
                f"changing the {format_list(list_changed_fields(previous_by_name[variable.name], variable))} of the "
                f"{noun} {variable.name}"
                for variable in variables
                if variable.name in previous_by_name
            ]
        if self.subgroups:
            phrases.append(f"adding subgroups by {format_list(self.subgroups)}")
        return join_words(phrases)

    def _describe_action(self) -> str:
        return f"amended the design, {self.summary}: {self.reason}"


def index_by_key[V: Outcome | Covariate](variables: Sequence[V]) -> dict[str, V]:
    """Return `variables` by the match keys of their names. A later one replaces an earlier one in its position."""
    return {match_key(variable.name): variable for variable in variables}


def list_changed_fields(previous: Outcome | Covariate, variable: Outcome | Covariate) -> list[str]:
    return [field for field, value in asdict(previous).items() if getattr(variable, field) != value]


def resolve_change(design: Design, outcomes: Any, baselines: Any, subgroups: Any) -> DesignChange:
    """Return what the arguments of `amend_design` change in `design`. Raise InvalidDesign if they may not."""
    raw_outcomes = _complete_declarations(outcomes, design.outcomes)
    requested = DesignChange(
        tuple(design_fields.parse_outcomes(raw_outcomes) if raw_outcomes else ()),
        tuple(design_fields.parse_covariates(_complete_declarations(baselines, design.covariates))),
        tuple(clean_name(name, "subgroup") for name in as_list(subgroups)),
    )
    amended = apply_checked(design, requested)
    return DesignChange(
        tuple(outcome for outcome in amended.outcomes if outcome not in design.outcomes),
        tuple(covariate for covariate in amended.covariates if covariate not in design.covariates),
        tuple(name for name in amended.subgroups if name not in design.subgroups),
    )


def _complete_declarations(raw_value: Any, declared: Sequence[Outcome] | Sequence[Covariate]) -> list[Any]:
    """Return the declarations in `raw_value`, with the stored fields that one of an existing name does not give."""
    stored_by_key = {match_key(variable.name): variable for variable in declared}
    completed = []
    for item in as_list(raw_value):
        fields = item if isinstance(item, Mapping) else {"name": item}
        if isinstance(item, Outcome | Covariate):
            fields = asdict(item)
            for name in _FIELDS_KEPT_IF_EMPTY:
                if name in fields and (fields[name] is False or fields[name] in (None, ())):
                    del fields[name]
            if not fields.get("components"):
                fields.pop("aggregate", None)
        stored = stored_by_key.get(match_key(clean_name(fields["name"], "name"))) if "name" in fields else None
        completed.append(asdict(stored) | dict(fields) | {"name": stored.name} if stored else item)
    return completed


def apply_checked(design: Design, change: DesignChange) -> Design:
    """Return `design` with `change`. Raise InvalidDesign if that would alter what the trial decides by."""
    stored_outcomes, stored_covariates = index_by_key(design.outcomes), index_by_key(design.covariates)
    for outcome in change.outcomes:
        if stored := stored_outcomes.get(match_key(outcome.name)):
            _check_outcome_change(design, stored, outcome)
    for covariate in change.covariates:
        if stored_covariates.get(match_key(covariate.name), covariate).per_member != covariate.per_member:
            raise InvalidDesign(f"per_member of {quote_text(covariate.name)} cannot change.", "baseline")
    return change.apply_to(design)


def _check_outcome_change(design: Design, stored: Outcome, outcome: Outcome) -> None:
    primary, fixed_fields, role = design.primary, ["components", "aggregate"], "a declared outcome"
    if stored == primary:
        fixed_fields, role = [*fixed_fields, *_PRIMARY_FIXED_FIELDS], "the primary outcome"
    elif stored.name in primary.components and primary.aggregate == "index":
        fixed_fields, role = [*fixed_fields, "goal"], "a component of the primary index"
    elif stored.name == design.take_up:
        fixed_fields, role = [*fixed_fields, "binary"], "the take-up outcome"
    if changed := [field for field in list_changed_fields(stored, outcome) if field in fixed_fields]:
        raise InvalidDesign(
            f"{join_words(changed)} of {quote_text(stored.name)} cannot change, since it is {role}. Add an outcome of "
            "another name instead.",
            "outcome",
        )


def mark_after_view(changes: Sequence[DesignChange], viewed_at: datetime) -> tuple[DesignChange, ...]:
    """Return `changes`, with those from `viewed_at` on marked. A copy's view can be merged after them."""
    return tuple(
        replace(change, after_view=True) if change.time and change.time > viewed_at else change for change in changes
    )
