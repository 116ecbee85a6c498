"""Reads REDCap checkboxes, which are exported as unchecked even if their form was never opened."""

import re
from typing import Any

from tsna_sdk.model.formatting import format_count, quote_text
from tsna_sdk.model.outliers import looks_like_code
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.tables.cells import is_blank
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell, simplify_name
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.parsing.labels import is_nonresponse_label
from tsna_sdk.tables.parsing.numbers import InvalidCell, normalize_code
from tsna_sdk.tables.readers.sheet import DeclaredMissing, Row
from tsna_sdk.tables.survey_tools import CHECKBOX_PATTERNS, MISSING_CHOICES

_UNCHECKED_VALUES = {"0", "unchecked"}
_INCOMPLETE_STATUSES = {"", "0", "incomplete"}
_ABANDONED_TIMESTAMP = "notcompleted"
_CHOICE_HEADING = re.compile(r"(?P<field>.+?)(?:___(?P<code>\w+)| \(choice=(?P<label>.*)\))")


class AnswerReader:
    """Reads one column's cells. A checkbox on a form that was not filled in is read as a blank.

    An unchecked checkbox whose field is marked with a missing-data code has that code.
    """

    def __init__(self, table: Table, index: int, codes: ValueCodes) -> None:
        self._table, self._index = table, index
        self._status_column: int | None = None
        self._checkbox_columns: list[int] = []
        self._other_field_columns: list[int] = []
        self._blanked_count = 0
        for checkbox, form_status in CHECKBOX_PATTERNS:
            if re.fullmatch(checkbox, table.columns[index]):
                self._find_form(checkbox, form_status)
        self._choices = _find_other_choices(table, index, codes)
        self.columns_used = {
            index,
            *self._choices,
            *self._checkbox_columns,
            *self._other_field_columns,
            *filter(None, [self._status_column]),
        }

    def _find_form(self, checkbox: str, form_status: str) -> None:
        """Find the status column, the checkboxes and the other fields of this column's form."""
        columns = self._table.columns
        ends = [index for index, name in enumerate(columns) if re.fullmatch(form_status, name)]
        self._status_column = next((end for end in ends if end > self._index), None)
        if self._status_column is None:
            self._table.notes.append(
                "The table has no form status column, so an unchecked box is read as no even on an empty form. "
                "Export the form's status too."
            )
            return
        previous_end = max((end for end in ends if end < self._index), default=0)
        events = self._table.find_tool_columns(tool.events for tool in self._table.tools)
        for index in range(previous_end + 1, self._status_column):
            name = columns[index]
            # Without an earlier form's end, the columns before the box may belong to another form.
            is_on_form = previous_end > 0 or index > self._index
            is_question = index not in events and not _is_redcap_metadata(name)
            if re.fullmatch(checkbox, name):
                self._checkbox_columns.append(index)
            elif name.casefold().endswith("timestamp") or (is_on_form and is_question):
                self._other_field_columns.append(index)

    def read_cell(self, row: Row) -> Any:
        """Return the row's cell, or the missing code or blank that an unchecked checkbox stands for."""
        cell = row[self._index]
        if self._choices and not _is_checked(cell):
            # REDCap clears a field's other choices when it is marked with a missing-data code.
            checked = [parsed for index, parsed in self._choices.items() if _is_checked(row[index])]
            if checked and all(checked):
                return checked[0]
        if (
            self._status_column is not None
            and simplify_name(cell) in _UNCHECKED_VALUES
            and self._is_unfilled(row, self._status_column)
        ):
            self._blanked_count += 1
            return None
        return cell

    def _is_unfilled(self, row: Row, status: int) -> bool:
        """Return whether the form is incomplete, and either abandoned or empty."""
        if simplify_name(row[status]) not in _INCOMPLETE_STATUSES:
            return False
        if any(simplify_name(row[index]) == _ABANDONED_TIMESTAMP for index in self._other_field_columns):
            return True
        # A calculated field is 0 on an empty form.
        return {simplify_name(row[index]) for index in self._checkbox_columns + self._other_field_columns} <= {
            "",
            *_UNCHECKED_VALUES,
        }

    def add_note(self) -> None:
        if self._blanked_count:
            rows = format_count(self._blanked_count, "row")
            self._table.notes.append(f"Read the unchecked box as blank in {rows}, whose form is not filled in.")


def _is_checked(cell: Any) -> bool:
    return not is_blank(cell) and simplify_name(cell) not in (*_UNCHECKED_VALUES, "false")


def _find_other_choices(table: Table, index: int, codes: ValueCodes) -> dict[int, DeclaredMissing | InvalidCell | None]:
    """Return, by column, what each other choice of a checkbox field means for this one. None is a real choice."""
    if not (own_match := _CHOICE_HEADING.fullmatch(table.columns[index])):
        return {}
    return {
        other_index: _interpret_choice(match, codes)
        for other_index, heading in enumerate(table.columns)
        if other_index != index
        and (match := _CHOICE_HEADING.fullmatch(heading))
        and match["field"] == own_match["field"]
    }


def _interpret_choice(heading: re.Match[str], codes: ValueCodes) -> DeclaredMissing | InvalidCell | None:
    """Return None for a real choice, and otherwise its declared missing code or an error."""
    # REDCap writes a code in lower case, with an underscore for a minus sign or a decimal point.
    name = heading["label"] or re.sub(r"(?<=\d)_(?=\d)", ".", re.sub(r"^_(?=\d)", "-", heading["code"] or ""))
    key = normalize_code(name)
    if isinstance(key, float):
        is_typical_code = looks_like_code(key)
    else:
        is_typical_code = is_nonresponse_label(name) if heading["label"] else key in MISSING_CHOICES
    declared = next((code for code in codes.missing if normalize_code(code) == key), None)
    could_be_real_choice = key in codes.shared and isinstance(key, float) and key >= 0 and not is_typical_code
    if declared is not None and not could_be_real_choice:
        return DeclaredMissing(format_cell(declared))
    if (declared is None and not is_typical_code) or codes.is_accepted(name):
        return None
    return InvalidCell(
        Message(
            f"Only {quote_text(heading[0])} is checked, which may be a missing-data code. Declare it with ",
            codes.suggest_missing(name),
            ", or confirm that it is a real choice with ",
            suggest_options(accept=[name]),
            ".",
        )
    )


def _is_redcap_metadata(name: str) -> bool:
    labeled = ("dataaccessgroup", "surveyidentifier", "repeatinstrument", "repeatinstance")
    return name.startswith("redcap_") or simplify_name(name) in labeled
