"""The options of an import, which the SDK, the commands, the console and sync links share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list

ColumnNames = str | Sequence[str] | None
"""One column's name, or the names of several columns that are read together."""
ColumnMapping = str | Mapping[str, str | None] | None
"""The column of a design's only outcome or baseline, or columns by name, where None or "" omits one."""
MissingCodes = Collection[object] | Mapping[str, object]
"""Missing codes, each as `CODE` or `COLUMN=CODE`; or a code or a list of codes by column."""
RowFilter = Mapping[str, object]
"""By column, the value or the list of values that a row must have."""


class CommonKeywords(TypedDict, total=False):
    """The fields of `ImportOptions` that apply to every table."""

    id: ColumnNames
    missing: MissingCodes | None
    where: RowFilter | None
    sheet: str | None
    accept: Collection[object] | None
    decimal: str | None
    member: ColumnNames


class OutcomeKeywords(CommonKeywords, total=False):
    """The fields of `ImportOptions` that apply to a table of outcomes."""

    outcome: ColumnMapping
    event: ColumnMapping
    date: ColumnMapping
    yes: object
    no: object
    average: bool


class BaselineKeywords(CommonKeywords, total=False):
    """The fields of `ImportOptions` that apply to a table of baselines."""

    baseline: ColumnMapping


class RosterKeywords(CommonKeywords, total=False):
    """The fields of `ImportOptions` that apply to a roster."""

    stratum: ColumnNames
    baseline: ColumnMapping
    extend_pilot: bool


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """How to read a roster or a table of outcomes. `import_roster`, `import_outcomes` and `sync.link` take it.

    Those functions also take each field as a keyword argument, which overrides the field.

    Attributes:
        id: The column of ids, if it cannot be inferred. Several columns are joined, as in `North/12`.
        outcome: Outcomes only. The column of outcomes, if it cannot be inferred. With several outcomes, columns by
            outcome name, where None omits one; or the name of the only outcome to import.
        event: Outcomes only. For a time to event, the column that is yes for an event and no for a censored time, if
            it is not named `event` or `NAME_event`. With several, columns by outcome name. "" says none is censored.
        date: Outcomes only. The column of the dates of measurement, as dates or YYYY-MM-DD. If a row has several
            visits, columns by the name of one outcome of each.
        stratum: Rosters only. The column of strata, if it cannot be inferred. Several are joined, as in `f/north`.
        baseline: Not for outcomes. The column of baselines, if its name differs from the design's. With several
            baselines, columns by baseline name, where None omits one.
        member: The column or columns that identify a cluster's members, or `none` if each row is a member with no id.
        missing: Codes or labels for a missing value, each as `CODE` or `COLUMN=CODE`; or codes by column. A subject
            whose outcome has such a code is marked missing.
        accept: Values to accept although they look like missing codes or outliers, and ids that differ in form from
            the others. A column's name accepts a baseline that is entirely blank, or areas that differ in a cluster.
        where: Read only the rows that have these values, by column. A list of values matches any of them.
        sheet: The sheet, if several have the required columns.
        decimal: The decimal mark, `.` or `,`, if a column is ambiguous.
        yes: Outcomes only. The code or label for yes.
        no: Outcomes only. The code or label for no.
        average: Outcomes only. In a trial that is not clustered, record the mean of each subject's rows.
        extend_pilot: Rosters only. Keep enrolling at equal shares while the pilot's outcomes are pending.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = Path("plots.csv").write_text("plot,kg\\nplot-1,412\\nplot-2,-999\\n", "utf-8")
        >>> options = tables.ImportOptions(id="plot", missing=[-999])
        >>> _ = tables.import_roster(trial, "plots.csv", options)
        >>> print(tables.import_outcomes(trial, "plots.csv", options, outcome="kg"))
        1 new, 0 unchanged, 1 missing, 0 still pending, 0 problems
    """

    id: ColumnNames = None
    outcome: ColumnMapping = None
    event: ColumnMapping = None
    date: ColumnMapping = None
    stratum: ColumnNames = None
    baseline: ColumnMapping = None
    member: ColumnNames = None
    missing: MissingCodes | None = None
    accept: Collection[object] | None = None
    where: RowFilter | None = None
    sheet: str | None = None
    decimal: str | None = None
    yes: object = None
    no: object = None
    average: bool = False
    extend_pilot: bool = False

    def to_keywords(self) -> dict[str, Any]:
        """List the options that are set.

        Returns:
            The fields that have neither their default nor an empty collection, by name.

        Example:
            >>> tables.ImportOptions(id="plot", missing=[]).to_keywords()
            {'id': 'plot'}
        """
        return {
            field.name: value
            for field in fields(self)
            if (value := getattr(self, field.name)) is not field.default and not _is_empty(value)
        }


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, list | tuple | dict) and not value)


def list_option_names(roster: bool) -> list[str]:
    """List the fields of `ImportOptions` that apply to a roster or, if `roster` is false, to outcomes."""
    return list((RosterKeywords if roster else OutcomeKeywords).__annotations__)


def merge_options(options: ImportOptions | None, overrides: Mapping[str, Any], *, roster: bool) -> ImportOptions:
    """Return `options` with `overrides` applied. Raise if an option is unknown, or is for the other kind of table."""
    if not isinstance(options, ImportOptions | None):
        raise InvalidInput(f"options must be an ImportOptions, got {options!r}. Give single options by keyword.")
    field_names = {field.name for field in fields(ImportOptions)}
    known_overrides = {name: value for name, value in overrides.items() if name in field_names}
    merged = replace(options or ImportOptions(), **known_overrides)
    allowed_names = list_option_names(roster)
    used_names = {*merged.to_keywords(), *(overrides.keys() - field_names)}
    if invalid_names := sorted(used_names.difference(allowed_names)):
        raise InvalidInput(
            f"An import of {'a roster' if roster else 'outcomes'} has no option {format_list(invalid_names)}. "
            f"Its options are {format_list(allowed_names, 20)}."
        )
    return merged


def list_column_names(names: ColumnNames) -> list[str]:
    """List the names in an option such as `id`, without blanks."""
    if isinstance(names, str) or not isinstance(names, Iterable | None):
        return [str(names)] if names != "" else []
    return [str(name) for name in names or () if name]


def list_mapped_columns(mapping: ColumnMapping) -> list[str]:
    """List the column names in `outcome` or `baseline`."""
    return list_column_names(list(filter(None, mapping.values())) if isinstance(mapping, Mapping) else mapping)
