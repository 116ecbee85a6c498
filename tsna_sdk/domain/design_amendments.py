"""Amending the design: the command, the validator, the reducer and the rule for merging."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from tsna_sdk.domain import stages
from tsna_sdk.domain.blinding import is_blinded
from tsna_sdk.domain.commands import (
    Command,
    CommandContext,
    Context,
    Decision,
    check_not_blank,
    check_written_at_home,
    decide,
    is_site_history,
)
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.model.baselines import Value, unpack_baseline, unpack_member_baselines
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.design import Design
from tsna_sdk.model.design_amendments import DesignAmended, DesignChange, apply_checked, index_by_key, resolve_change
from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import format_exact, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome import Outcome


@dataclass(frozen=True)
class AmendDesign(Command):
    """Its declarations are parsed in the transaction, since they may complete stored ones."""

    outcomes: Any
    baselines: Any
    subgroups: Any
    reason: str
    after_view: bool = False
    """Whether it followed a view in the copy that it is merged from."""


@decide.register(AmendDesign)
def _decide_amendment(command: AmendDesign, context: CommandContext) -> Decision:
    """Log only the declarations that differ from the stored ones."""
    design, state = context.design, context.state
    stages.check_at_home(state)
    change = resolve_change(design, command.outcomes, command.baselines, command.subgroups)
    if change == DesignChange():
        return Decision()
    metadata = context.create_metadata()
    views = context.iter_events_of_type("comparison_viewed") if state.view_count else ()
    view_times = [
        *(view.time for view in views),
        *filter(None, [None if is_blinded(context.design, state) else state.finished_at]),
    ]
    if metadata.get("merged_from"):
        view_times = [time for time in view_times if time <= metadata["time"]]
    event = DesignAmended(
        **metadata,
        outcomes=change.outcomes,
        covariates=change.covariates,
        subgroups=change.subgroups,
        previous_outcomes=_list_replaced(design.outcomes, change.outcomes),
        previous_covariates=_list_replaced(design.covariates, change.covariates),
        after_view=command.after_view or bool(view_times),
        reason=command.reason,
    )
    _check_stored_values(context, event)
    return Decision([event])


def _list_replaced[V: Outcome | Covariate](declared: Sequence[V], changed: Sequence[V]) -> tuple[V, ...]:
    changed_keys = index_by_key(changed)
    return tuple(variable for variable in declared if match_key(variable.name) in changed_keys)


def _check_stored_values(context: CommandContext, event: DesignAmended) -> None:
    """Raise if a changed declaration would not allow a value that the trial has."""
    source, through = context.data_source, context.state.last_position
    previous_models = {outcome.name: outcome.model for outcome in event.previous_outcomes}
    for outcome in event.outcomes:
        if outcome.name in previous_models and not outcome.components and outcome.name != context.design.primary.name:
            values = [value for _, _, value in source.read_values(through, outcome.name)]
            if values and outcome.model.is_censorable != previous_models[outcome.name].is_censorable:
                raise InvalidDesign(
                    f"horizon_days of {quote_text(outcome.name)} cannot be added or removed, since it has values. Add "
                    "an outcome of another name instead.",
                    "outcome",
                )
            _check_values(outcome, map(abs, values) if outcome.model.is_censorable else values)
    changed_names = {covariate.name for covariate in event.previous_covariates}
    for covariate in event.covariates:
        if covariate.name in changed_names:
            _check_values(covariate, _iter_baseline_values(context, covariate.name))


def _iter_baseline_values(context: CommandContext, name: str) -> Iterator[Value]:
    """Yield the subjects' and the members' values of the baseline `name`."""
    design, source, through = context.design, context.data_source, context.state.last_position
    names = design.baselines
    rows = [unpack_baseline(names, baseline) for baseline in source.read_baselines(through)]
    members = source.read_member_baselines(through, design.primary.name)
    rows += [unpack_member_baselines(names, packed) for _, _, packed in members]
    return (values[name] for values in rows if name in values)


def _check_values(variable: Outcome | Covariate, values: Iterable[Value]) -> None:
    def is_allowed(value: Value) -> bool:
        try:
            return type(variable.check(value)) is type(value)
        except InvalidInput:
            return False

    if invalid_values := [value for value in dict.fromkeys(values) if not is_allowed(value)]:
        raise InvalidDesign(
            f"The new declaration of {quote_text(variable.name)} does not allow its stored values "
            f"{format_list(map(format_exact, invalid_values), 5)}. Correct those first, or change the declaration.",
            "outcome" if isinstance(variable, Outcome) else "baseline",
        )


def validate_amendment(event: DesignAmended, context: Context, aggregate: object) -> None:
    """Check that home made the amendment, that the design allows it, and that it names what it replaces."""
    design, state = context.design, context.state
    check_written_at_home(event)
    if not is_site_history(event, context):
        stages.check_at_home(state)
    if not (event.outcomes or event.covariates or event.subgroups):
        raise InvalidInput("An amendment must have outcomes, covariates or subgroups.")
    apply_checked(design, event.change)
    previous = _list_replaced(design.outcomes, event.outcomes), _list_replaced(design.covariates, event.covariates)
    if (event.previous_outcomes, event.previous_covariates) != previous:
        raise InvalidInput("previous_outcomes and previous_covariates must hold the declarations that are replaced.")
    shows_result = state.recommendation and not is_blinded(design, state)
    if (state.view_count or shows_result) and not (event.after_view or event.merged_from):
        raise InvalidInput("after_view must be true, since the comparison has been viewed.")
    check_not_blank(event.reason)


def apply_amendment(setup: Setup, state: State, event: DesignAmended, aggregate: object) -> None:
    """Add the change to the state, from which `Setup.amend` derives the design."""
    state.design_changes += (event.change,)
    primary = setup.design.primary
    affects_primary = any(outcome.name in (primary.name, *primary.components) for outcome in event.outcomes)
    if state.recommendation and (affects_primary or event.previous_covariates):
        state.recommendation_outdated = True


def reconcile_amendment(event: DesignAmended, context: Context) -> tuple[AmendDesign, list[str]]:
    """Return the command for the part of a copy's amendment that applies here, and the names that conflict."""
    design = context.design
    conflicts: list[str] = []
    superseded = [
        variable for change in context.state.design_changes for variable in (*change.outcomes, *change.covariates)
    ]

    def select_changes[V: Outcome | Covariate](
        local: Sequence[V], previous: Sequence[V], remote: Sequence[V]
    ) -> Iterator[dict[str, Any]]:
        local_by_key, previous_by_key = index_by_key(local), index_by_key(previous)
        for key, variable in index_by_key(remote).items():
            if local_by_key.get(key) in (None, previous_by_key.get(key)):
                yield asdict(variable)
            elif variable not in superseded:
                conflicts.append(variable.name)

    outcomes = list(select_changes(design.outcomes, event.previous_outcomes, event.outcomes))
    covariates = list(select_changes(design.covariates, event.previous_covariates, event.covariates))
    return AmendDesign(outcomes, covariates, event.subgroups, event.reason, event.after_view), conflicts


def select_additions(command: AmendDesign, design: Design) -> AmendDesign:
    """Return the `command` from `reconcile_amendment` without its changes to declared variables."""
    outcome_keys, baseline_keys = index_by_key(design.outcomes), index_by_key(design.covariates)
    return replace(
        command,
        outcomes=[fields for fields in command.outcomes if match_key(fields["name"]) not in outcome_keys],
        baselines=[fields for fields in command.baselines if match_key(fields["name"]) not in baseline_keys],
    )
