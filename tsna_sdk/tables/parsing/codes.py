"""The codes that the options declare for missing values, yes and no, and their assignment to columns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import quote_text, split_list
from tsna_sdk.model.remedies import Remedy, suggest_options
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell, match_columns
from tsna_sdk.tables.options import ImportOptions
from tsna_sdk.tables.parsing.numbers import ParsedCell, normalize_code
from tsna_sdk.tables.readers.sheet import DeclaredMissing


@dataclass(frozen=True)
class ValueCodes:
    """The options that determine how a column's cells are parsed."""

    missing: list[object]
    accept: list[object]
    decimal: str | None = None
    yes: object = None
    no: object = None
    is_binary: bool = False
    column: str | None = None
    """The column's heading, if several columns are read."""
    shared: frozenset[str | float] = frozenset()
    """The missing codes that were declared for all of those columns, and not for this one by name."""

    @classmethod
    def from_options(cls, options: ImportOptions) -> Self:
        """Validate and collect the codes in `options`."""
        if options.decimal not in (None, ".", ","):
            raise InvalidInput(f"decimal must be '.' or ',', got {quote_text(options.decimal)}.")
        if len({normalize_code(code) for code in (options.yes, options.no) if code is not None}) == 1:
            raise InvalidInput(
                f"yes and no must be two different codes, got {options.yes!r} and {options.no!r}. Give both, as in ",
                suggest_options(yes=1, no=2),
                ".",
            )
        return cls(list_codes(options.missing), list_codes(options.accept), options.decimal, options.yes, options.no)

    def map_declared_codes(self) -> dict[str | float, ParsedCell]:
        """Return the value of each declared code, by its normalized form."""
        values: dict[str | float, ParsedCell] = {
            normalize_code(code): DeclaredMissing(format_cell(code)) for code in self.missing
        }
        if self.yes is not None:
            values |= {normalize_code(self.yes): 1.0, normalize_code(self.no): 0.0}
        return values

    def suggest_missing(self, code: str) -> Remedy:
        """Return the option that declares `code` for this column alone."""
        return suggest_options(missing=[f"{self.column}={code}" if self.column else code])

    def is_accepted(self, *values: object) -> bool:
        """Return whether the `accept` option has any of `values`."""
        return not set(map(normalize_code, self.accept)).isdisjoint(map(normalize_code, values))


def list_codes(option: Any) -> list[object]:
    """Flatten `missing` or `accept` to single codes. Only lists of numbers are split, since text may hold a comma."""
    if option is None:
        return []
    if isinstance(option, Mapping):
        return [f"{column}={format_cell(code)}" for column, value in option.items() for code in list_codes(value)]
    codes: list[object] = []
    for code in [option] if isinstance(option, str | int | float) else option:
        items = split_list(format_cell(code))
        is_number_list = len(items) > 1 and all(isinstance(normalize_code(item), float) for item in items)
        codes += items if is_number_list else [code]
    return codes


class CodeResolver:
    """Assigns missing codes to columns: `CODE` applies to every column that is read, and `COLUMN=CODE` to one.

    `columns` has the index of each outcome or baseline that is read, by its name among `declared_names`.
    """

    def __init__(
        self, codes: ValueCodes, table: Table, columns: Mapping[str, int], declared_names: Collection[str] = ()
    ) -> None:
        self._codes, self._table, self._columns = codes, table, columns
        self._declared_names = list(declared_names)
        self._bare_codes: list[object] = []
        self._codes_by_column: dict[int, list[object]] = defaultdict(list)
        for code in codes.missing:
            if not self._assign_to_column(format_cell(code)):
                self._bare_codes.append(code)

    def _assign_to_column(self, text: str) -> bool:
        """Return whether `text` is `COLUMN=CODE`. A heading or a code may itself contain an equals sign."""
        for offset in (offset for offset, character in enumerate(text) if character == "="):
            name, code = text[:offset], text[offset + 1 :].strip()
            indexes = self._find_columns(name)
            if not indexes and not match_columns(self._declared_names, name):
                continue
            if not code:
                raise TableError(
                    f"The missing code {quote_text(text)} has no code after the equals sign. Give COLUMN=CODE."
                )
            for index in indexes:
                self._codes_by_column[index] += list_codes(code)
            return True
        return False

    def _find_columns(self, name: str) -> list[int]:
        """Match `name` to a heading that is read, else to an outcome or baseline, else to any heading."""
        by_heading, read_indexes = match_columns(self._table.columns, name), list(self._columns.values())
        by_name = [read_indexes[position] for position in match_columns(list(self._columns), name)]
        return [index for index in by_heading if index in read_indexes] or by_name or by_heading

    def get_codes(self, index: int | None) -> ValueCodes:
        """Return the codes that apply to one column."""
        own_codes = [] if index is None else self._codes_by_column.get(index, [])
        codes = replace(self._codes, missing=[*self._bare_codes, *own_codes])
        if index is None or len(set(self._columns.values())) < 2:
            return codes
        shared = frozenset(map(normalize_code, self._bare_codes)) - set(map(normalize_code, own_codes))
        return replace(codes, column=self._table.columns[index], shared=shared)

    def check_column_names(self, cells: Iterable[Any]) -> None:
        """Raise for a `COLUMN=CODE` whose column does not exist, unless a cell or a label holds that very text."""
        texts = [text for text in map(format_cell, self._bare_codes) if "=" in text]
        unmatched = [text for text in texts if any(map(str.isalpha, text.partition("=")[0]))]
        if not unmatched:
            return
        labels = (label for index in self._columns.values() for label in self._table.get_labels(index).values())
        present = set(map(normalize_code, {*cells, *labels}))
        for text in unmatched:
            if normalize_code(text) not in present:
                raise TableError(
                    f"The missing code {quote_text(text)} names no column of the table. Choose from: "
                    f"{self._table.format_headings(self._columns.values())}."
                )
