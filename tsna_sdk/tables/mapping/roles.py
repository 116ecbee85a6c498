"""Assigns each role in an outcome table or a roster to its columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tsna_sdk.experiment import Experiment
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.columns import find_baseline_columns, find_outcome_columns, find_stratum_columns
from tsna_sdk.tables.mapping.event_columns import find_event_columns
from tsna_sdk.tables.mapping.id_columns import (
    find_id_columns,
    find_member_columns,
    has_duplicate_ids,
)
from tsna_sdk.tables.options import ImportOptions, list_column_names, list_mapped_columns


class OutcomeColumns(NamedTuple):
    """The column indexes of an outcome table."""

    ids: Sequence[int]
    outcomes: Mapping[Outcome, int]
    members: Sequence[int]
    """Empty if the rows are not members, if members have no ids, or if an average must infer their column."""
    events: Mapping[Outcome, int] = {}
    """For each time to event that can be censored, the column that says whether the event occurred."""


class RosterColumns(NamedTuple):
    """The column indexes of a roster."""

    ids: Sequence[int]
    strata: Sequence[int]
    baselines: Mapping[str, int]
    members: Sequence[int] | None
    """The columns of member ids, which is empty if members have none. None unless each row is a member."""


def check_options(options: ImportOptions, design: Design, *, roster: bool) -> None:
    """Raise if an option does not apply to `design`."""
    members = format_list(map(quote_text, list_column_names(options.member)))
    if options.stratum and not design.strata:
        raise InvalidInput(
            f"stratum is {format_list(map(quote_text, list_column_names(options.stratum)))}, but this trial declares "
            "no strata. Omit that option."
        )
    if options.baseline and not design.baseline:
        raise InvalidInput(
            f"baseline is {quote_text(options.baseline)}, but this trial declares no baseline. Omit that option."
        )
    if options.average and design.clustered:
        raise InvalidInput(
            "A clustered trial stores each member's own outcome. Omit ", suggest_options(average=True), "."
        )
    if members and not design.clustered and roster:
        raise InvalidInput(
            f"member is {members}, but this trial is not clustered, so its subjects have no members. Omit that option."
        )
    if members and not design.clustered and not options.average:
        raise InvalidInput(
            f"member is {members}, but this trial is not clustered. To record the members' mean, add ",
            suggest_options(average=True),
            ".",
        )


def list_expected_names(options: ImportOptions, design: Design, *, roster: bool) -> list[str]:
    """List the column names that help to detect the header."""
    id_names = list_column_names(options.id)
    if roster:
        return [*id_names, *list_column_names(options.stratum), *list_mapped_columns(options.baseline)]
    if options.outcome:
        return [*id_names, *list_mapped_columns(options.outcome)]
    return [*id_names, *(outcome.name for outcome in design.entered_outcomes)]


def map_outcome_columns(table: Table, options: ImportOptions, trial: Experiment) -> OutcomeColumns:
    """Find the columns of an outcome table, or raise TableError."""
    design, member_names = trial.design, list_column_names(options.member)
    id_columns = find_id_columns(table, list_column_names(options.id), design.clustered, trial)
    outcome_columns = find_outcome_columns(table, options.outcome, design, id_columns)
    if options.average and not all(outcome.model.is_closed_under_mean for outcome in outcome_columns):
        raise InvalidInput(
            "average does not apply to a binary outcome, since the mean is a proportion, nor to a time to event. Use "
            "a clustered trial."
        )
    event_columns = find_event_columns(table, options, design, outcome_columns, id_columns)
    member_columns = []
    if design.clustered:
        reserved_columns = [*id_columns, *outcome_columns.values(), *event_columns.values()]
        member_columns = find_member_columns(table, member_names, reserved_columns)
    elif member_names:
        # An average stores no member ids, so they may include the subject's id.
        member_columns = find_member_columns(table, member_names, reserved_columns=())
    return OutcomeColumns(id_columns, outcome_columns, member_columns, event_columns)


def map_roster_columns(
    table: Table, options: ImportOptions, design: Design, added_baselines: Sequence[str]
) -> RosterColumns:
    """Find the columns of a roster, or raise TableError. It may predate `added_baselines`, so they are optional."""
    member_names = list_column_names(options.member)
    id_columns = find_id_columns(table, list_column_names(options.id), design.clustered)
    stratum_columns = find_stratum_columns(table, list_column_names(options.stratum), design)
    has_member_rows = bool(member_names) or (design.clustered and has_duplicate_ids(table, id_columns))
    per_member_names = [covariate.name for covariate in design.covariates if covariate.per_member]
    # A list of clusters alone cannot have their members' baselines.
    optional_names = [*added_baselines, *(() if has_member_rows else per_member_names)]
    baseline_columns = find_baseline_columns(table, options.baseline, design, optional_names)
    member_columns = None
    if has_member_rows or not baseline_columns.keys().isdisjoint(per_member_names):
        reserved_columns = [*id_columns, *stratum_columns, *baseline_columns.values()]
        member_columns = find_member_columns(table, member_names, reserved_columns)
    return RosterColumns(id_columns, stratum_columns, baseline_columns, member_columns)


def map_baseline_columns(table: Table, options: ImportOptions, trial: Experiment) -> RosterColumns:
    """Find the columns of a table that has some of the baselines of allocated subjects, or raise TableError."""
    design, member_names = trial.design, list_column_names(options.member)
    id_columns = find_id_columns(table, list_column_names(options.id), design.clustered, trial)
    baseline_columns = find_baseline_columns(table, options.baseline, design, optional_names=design.baselines)
    if not baseline_columns:
        raise TableError(
            f"No column is named like a baseline ({format_list(design.baselines)}). Map one to its column, as in ",
            suggest_options(baseline={"NAME": "COLUMN"}),
            f": {table.format_headings(table.user_columns)}.",
        )
    is_per_member = any(covariate.per_member and covariate.name in baseline_columns for covariate in design.covariates)
    member_columns = None
    if member_names or is_per_member or (design.clustered and has_duplicate_ids(table, id_columns)):
        member_columns = find_member_columns(table, member_names, [*id_columns, *baseline_columns.values()])
        if not member_columns:
            raise TableError(
                "Members' baselines require their ids. Name that column with ", suggest_options(member=...), "."
            )
    return RosterColumns(id_columns, (), baseline_columns, member_columns)
