"""Reads the arms or kits that a roster's subjects already have, and refuses to draw new arms over them."""

from collections.abc import Collection, Iterable
from datetime import date
from typing import NamedTuple

from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.model.assignments import Assignments, parse_arm, parse_kit_number
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_count, format_lines, format_list, quote_text
from tsna_sdk.model.ids import clean_text, match_key
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.model.roster import Roster
from tsna_sdk.tables.allocation_dates import AllocationDateReader
from tsna_sdk.tables.commands.consistency import ArmCheck
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.roles import RosterColumns
from tsna_sdk.tables.names import match_columns, simplify_name
from tsna_sdk.tables.options import ImportOptions
from tsna_sdk.tables.parsing.arms import ARM_HEADINGS, has_value
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.readers.sheet import Row

# A column with one of these headings holds arms if all of its values are arms. Under `arm`, any value counts.
_POSSIBLE_ARM_HEADINGS = (*ARM_HEADINGS, "assigned", "assignment", "allocation", "condition")
_IS_TREATED_BY_CODE = dict.fromkeys(("1", "yes", "true", "treatment", "treated", "intervention"), True)
_IS_TREATED_BY_CODE |= dict.fromkeys(("0", "no", "false", "control"), False)


class Recording(NamedTuple):
    """The request to record a roster's arms from a column, in place of drawing them."""

    column: str
    by_kit: bool
    reason: str
    assigned_on: str | date | None


def parse_recording(
    assigned: str | None, kit: str | None, reason: str | None, count: int | None, assigned_on: str | date | None = None
) -> Recording | None:
    """Validate the options of `import_roster` that record arms. None means that the arms are drawn."""
    if assigned and kit:
        raise InvalidInput("Give assigned or kit, not both.")
    if not (column := assigned or kit):
        if reason or assigned_on:
            option = "reason" if reason else "assigned_on"
            raise InvalidInput(
                f"{option} is for arms that were given elsewhere. Name their column with ",
                suggest_options(assigned=...),
                f", or omit {option}.",
            )
        return None
    if not reason:
        raise InvalidInput("Say where these arms came from with ", suggest_options(reason=...), ".")
    if count is not None:
        raise InvalidInput(f"count must be omitted, since everyone who has an arm is recorded, got {count:,}.")
    return Recording(str(column), bool(kit), clean_text(reason, "reason"), assigned_on)


class _ArmColumnReader(ArmCheck):
    """Also collects each subject's texts in the columns at `indexes`, which may hold arms or kits."""

    def __init__(self, table: Table, trial: Experiment, codes: ValueCodes, indexes: Iterable[int]) -> None:
        super().__init__(table, trial)
        self._design, self._codes = trial.design, codes
        self._texts_by_column: dict[int, dict[str, set[str]]] = {index: {} for index in indexes}
        """By column and then by subject key, the texts of the cells that have a value."""
        self.columns_used = [*self.columns_used, *self._texts_by_column]

    def add_row(self, subject_id: str, row: Row) -> None:
        super().add_row(subject_id, row)
        for index, texts_by_key in self._texts_by_column.items():
            if subject_id and has_value(row[index], self._table.get_labels(index), self._codes):
                texts_by_key.setdefault(match_key(subject_id), set()).add(self._table.format_label(row, index))

    def _is_indicator(self, index: int, texts: Collection[str]) -> bool:
        """Return whether `texts` say yes or no to the one treatment. A column named for the control is ambiguous."""
        heading, keys = simplify_name(self._table.columns[index]), set(map(match_key, texts))
        names_control = "control" in heading or simplify_name(self._design.control) == heading
        is_coded = keys <= _IS_TREATED_BY_CODE.keys() and not keys <= self._arms_by_key.keys()
        # A code that is also an arm's name must stand for that arm.
        contradicts_name = any(
            _IS_TREATED_BY_CODE.get(match_key(arm)) == (arm == self._design.control)
            for arm in self._design.arms
            if match_key(arm) in keys
        )
        return len(self._design.arms) == 2 and is_coded and not (names_control or contradicts_name)


def _get_role_columns(columns: RosterColumns) -> set[int]:
    return {*columns.ids, *columns.strata, *columns.baselines.values(), *(columns.members or ())}


class UnassignedCheck(_ArmColumnReader):
    """Reads each column whose heading suggests arms or kits, apart from accepted ones, before any arm is drawn."""

    def __init__(self, table: Table, trial: Experiment, columns: RosterColumns, options: ImportOptions) -> None:
        has_kits = any(site.sealed for site in trial.status().sites.values())
        names = (*_POSSIBLE_ARM_HEADINGS, "kit") if has_kits else _POSSIBLE_ARM_HEADINGS
        codes, role_columns = ValueCodes.from_options(options), _get_role_columns(columns)
        indexes = (
            index
            for name in names
            for index in match_columns(table.columns, name)
            if index not in role_columns and not codes.is_accepted(table.columns[index])
        )
        super().__init__(table, trial, codes, indexes)

    def check_unassigned(self, roster: Roster) -> None:
        """Raise if a column gives arms or kits to new subjects. No arm has been drawn, so this reveals none."""
        for index, texts_by_key in self._texts_by_column.items():
            keys = [key for key in roster.by_key if key in texts_by_key]
            new_keys = self._list_new_keys(keys) if self._contains_arms(index, keys) else []
            if not new_keys:
                continue
            heading = self._table.columns[index]
            noun, option = ("a kit", "kit") if self._has_heading(index, "kit") else ("an arm", "assigned")
            keep_remedy = Message("use ", suggest_options(**{option: heading}, reason=...))
            raise TableError(
                f"Nobody was allocated. The column {quote_text(heading)} already gives {noun} to "
                f"{format_count(len(new_keys), 'new subject')}: "
                f"{format_list((roster.by_key[key].subject for key in new_keys), 5)}. To keep those, ",
                "record them in the home file" if self._trial.site else keep_remedy,
                ". To ignore the column and draw new arms, use ",
                suggest_options(accept=[heading]),
                ".",
            )

    def _list_new_keys(self, keys: list[str]) -> list[str]:
        return list(query_trial(self._trial, lambda reader: reader.list_new_keys(keys)))

    def _has_heading(self, index: int, name: str) -> bool:
        return index in match_columns(self._table.columns, name)

    def _contains_arms(self, index: int, keys: Collection[str]) -> bool:
        if self._has_heading(index, "arm") or self._has_heading(index, "kit"):
            return True
        texts = {text for key in keys for text in self._texts_by_column[index][key]}
        return self._is_indicator(index, texts) or all(match_key(text) in self._arms_by_key for text in texts)


class AssignmentReader(_ArmColumnReader):
    """Reads the arms or kits in the column that `recording` names, and their dates."""

    def __init__(
        self, table: Table, trial: Experiment, columns: RosterColumns, options: ImportOptions, recording: Recording
    ) -> None:
        index = table.find_column(recording.column)
        if index in _get_role_columns(columns):
            raise TableError(
                f"The column {table.format_headings([index])} is read as the id, stratum or baseline, so it cannot "
                "also hold arms or kits. Name another column for one of them."
            )
        super().__init__(table, trial, ValueCodes.from_options(options), [index])
        self.recording = recording
        self._dates = AllocationDateReader(table, self._design, recording.assigned_on, self._codes)
        self.columns_used = [*self.columns_used, *self._dates.columns]

    def add_row(self, subject_id: str, row: Row) -> None:
        super().add_row(subject_id, row)
        self._dates.add_row(subject_id, row)

    def parse_assignments(self, roster: Roster) -> Assignments:
        """Return the arm or kit of each subject that has one. Raise TableError, naming each invalid value."""
        ((index, texts_by_key),) = self._texts_by_column.items()
        keys, heading = [key for key in roster.by_key if key in texts_by_key], self._table.format_headings([index])
        if not keys:
            raise TableError(f"Nobody was allocated. The column {heading} is blank for every subject.")
        values, problems = self._parse_texts(index, {text for key in keys for text in texts_by_key[key]})
        assignments = {}
        for key in keys:
            subject_values = {values[text] for text in texts_by_key[key] if text in values}
            if len(subject_values) > 1:
                texts = format_list(sorted(texts_by_key[key]))
                problems.append(f"The rows of {quote_text(roster.by_key[key].subject)} disagree: {texts}.")
            elif subject_values:
                assignments[key] = subject_values.pop()
        if problems:
            raise TableError(f"Nobody was allocated. Fix these in the column {heading}:\n", format_lines(problems))
        return assignments

    def parse_dates(self, roster: Roster, assignments: Assignments) -> dict[str, date]:
        """Return the date of allocation of each subject in `assignments` that has one."""
        return self._dates.parse_dates(roster, assignments.keys())

    def _parse_texts(self, index: int, texts: Collection[str]) -> tuple[dict[str, str | int], list[str]]:
        """Return the arm or kit that each valid text stands for, and a message for each other text."""
        design, by_kit = self._design, self.recording.by_kit
        if not by_kit and self._is_indicator(index, texts):
            treatment, control = design.arms
            arms = {text: treatment if _IS_TREATED_BY_CODE[match_key(text)] else control for text in sorted(texts)}
            self._table.notes.append(f"Read {format_list(f'{text} as {arm}' for text, arm in arms.items())}.")
            return dict(arms), []
        values: dict[str, str | int] = {}
        problems = []
        for text in sorted(texts):
            try:
                values[text] = parse_kit_number(text) if by_kit else parse_arm(design, text)
            except InvalidInput as error:
                problems.append(str(error))
        return values, problems
